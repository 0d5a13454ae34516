"""A real car on the highway: its states from topics, and the tracker that steers it."""

import math
from contextlib import closing

import numpy as np
import pytest
from support import RULES, at
from support.bags import odometry, tracks
from support.peers.motorway import LINKS, STEERING_LAG_S, STEP_S
from support.rig import Rig

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.domains.highway.escape.hypotheses import place
from twinpilot.domains.highway.escape.traffic import drive
from twinpilot.domains.highway.road import road_from
from twinpilot.domains.highway.robot import TrafficStates
from twinpilot.domains.highway.sensors import sized
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import POSE_JUMPED


def real_car(wheelbase=2.7):
    vehicle = {"name": "ros", "command": "ackermann", "wheelbase": wheelbase}
    scenario = load_scenario(
        "highway", {"vehicle": vehicle, "planner.proposer": "policy", "domain.grip": 6}
    )
    context = vehicle_context(scenario, build_domain(scenario))
    return scenario, TrafficStates(context), context.drivetrain


def change_lane(speed, lag_s, lanes=1):
    """Time, distance still to go, and sideways acceleration. Each command is a step late."""
    _, states, drivetrain = real_car()
    x = y = yaw = steering = wanted = yaw_rate = 0.0
    rows = []
    for time_s in np.arange(0, 12, STEP_S):
        states.receive("odom", odometry(time_s, x, y, yaw, speed, yaw_rate), at(time_s))
        steering += (wanted - steering) * (1 - math.exp(-STEP_S / lag_s))
        wanted = drivetrain.motion((lanes, speed), at(time_s)).steering
        yaw_rate = speed * math.tan(steering) / 2.7
        yaw += yaw_rate * STEP_S
        x, y = x + speed * math.cos(yaw) * STEP_S, y + speed * math.sin(yaw) * STEP_S
        rows.append((time_s + STEP_S, y + 4 * lanes, speed * yaw_rate))
    return np.array(rows).T


@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize(("speed", "lag_s"), [(5, 0.15), (25, 0.05), (25, 0.15), (35, 0.3)])
def test_a_bicycle_with_steering_lag_settles_in_its_lane_within_its_grip(speed, lag_s, lanes):
    time_s, to_go_m, sideways_mps2 = change_lane(speed, lag_s, lanes)
    assert to_go_m.min() > -0.2
    assert abs(to_go_m[time_s > 8]).max() < 0.1
    assert abs(sideways_mps2).max() < 6.01


def test_a_car_that_cannot_see_its_lane_is_stopped():
    _, states, drivetrain = real_car()
    assert not any(drivetrain.motion((0, 25), 0))
    states.receive("odom", odometry(0, 0, 0, 0, 25), 0)
    assert drivetrain.motion((0, 25), at(0.2)).forward_mps == 25
    assert not any(drivetrain.motion((0, 25), at(0.4)))


def test_tracks_are_moved_on_to_the_poses_stamp_and_must_be_fresh_and_in_its_frame():
    _, states, _ = real_car()

    def second(start_s, seen=None, shift_m=0.0):
        if seen is not None:
            states.receive("tracks", seen, 0)
        times_s = start_s + 0.1 * np.arange(1, 11)
        poses = [odometry(t, 25 * t, -shift_m * (t > start_s + 0.15), 0, 25) for t in times_s]
        return [state for each in poses if (state := states.receive("odom", each, 0))][-1]

    assert second(0).fault.startswith("no tracks are stamped within 0.5 s")
    state = second(1, tracks(1.8, [(300, 0, 20, 0), (80, -4, 20, 0)]))
    expected = [[50, 0, 25, 0], [84, -4, 20, 0], [304, 0, 20, 0]]
    assert (state.fault, state.readings["cars"]) == ("", pytest.approx(np.array(expected)))
    assert second(2, tracks(3, [])).readings["cars"].shape == (1, 4)
    assert second(3).fault.startswith("no tracks")
    foreign = tracks(5, [])
    foreign.header.frame_id = "base_link"
    assert second(4, foreign).fault.startswith("tracks are in the frame 'base_link'")
    assert second(5, tracks(6, []), shift_m=3).fault == POSE_JUMPED


def test_tracks_may_have_sizes_and_one_without_the_other_is_a_fault():
    def state_with(row, *sizes):
        _, states, _ = real_car()
        states.receive("tracks", tracks(0, [row], names=("x", "y", "vx", "vy", *sizes)), 0)
        return states.receive("odom", odometry(0, 0, 0, 0, 25), 0)

    state = state_with((60, 0, 20, 0, 2.5, 16), "width", "length")
    assert sized(state.readings, (4.5, 1.8))[:, 4:].tolist() == [[4.5, 1.8], [16, 2.5]]
    assert "float fields length, vx, vy, width" in state_with((60, 0, 20, 0, 16), "length").fault


def drive_in_traffic(link, seed, seconds, settings):
    """The car afterwards. The gate's host has to stay in charge all the way."""
    with closing(Rig(LINKS[link](seed, settings))) as rig:
        rig.engage()
        car = rig.peer.car
        car.set_off()
        while len(car.speeds) < round(seconds / STEP_S) and not car.crashed:
            rig.step()
            assert rig.host.mode in (Mode.ENGAGED, Mode.BACKUP), rig.events(ModeChange)
        return car


@pytest.fixture(params=LINKS)
def link(request):
    if request.param == "ros":
        request.getfixturevalue("car_messages")
    return request.param


def test_a_car_on_either_link_changes_lane_in_traffic(link):
    car = drive_in_traffic(link, 4, 8, RULES)
    assert not car.crashed
    assert len(car.lanes) > 1
    assert np.mean(car.speeds) > 18


@pytest.mark.slow
def test_the_tracker_drives_in_traffic(link, seeds=range(1_000_000, 1_000_050)):
    cars = [drive_in_traffic(link, seed, 30, {}) for seed in seeds]
    crashes = [seed for seed, car in zip(seeds, cars, strict=True) if car.crashed]
    mean_mps = np.concatenate([car.speeds for car in cars]).mean()
    print(f"\n{link}: {len(crashes)} crashes in {len(seeds)} {crashes}, at {mean_mps:.1f} m/s")
    assert not crashes
    assert mean_mps > 18


def test_with_a_grip_the_gates_model_changes_lane_as_the_tracker_does():
    road = road_from(build_domain(real_car()[0]).settings)
    world = place(road, np.array([[0.0, 0, 25, 0]]), (1.0, 25.0))
    for to_go_m in change_lane(25, STEERING_LAG_S)[1][3:60:4]:
        drive(road, world, 0.2)
        assert 4 + world[0]["y"] == pytest.approx(to_go_m, abs=0.25)


def test_a_real_car_has_to_state_its_grip():
    scenario = load_scenario("highway", {"vehicle": "ros"})
    with pytest.raises(InputError, match=r"domain\.grip: give"):
        vehicle_context(scenario, build_domain(scenario))

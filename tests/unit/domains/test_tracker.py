"""A real car on the highway: its states from topics, and the tracker that steers it."""

import math
from contextlib import closing

import numpy as np
import pytest
from support import at, highway_env
from support.bags import odometry, tracks

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.domains.highway.escape.hypotheses import place
from twinpilot.domains.highway.escape.traffic import drive
from twinpilot.domains.highway.road import road_from
from twinpilot.domains.highway.robot import TrafficStates
from twinpilot.run.loop import Loop
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import POSE_JUMPED

STEP_S = 0.05
STEERING_LAG_S = 0.15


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


def drive_in_traffic(env, loop, seed):
    """Whether it crashed, and its speeds. highway-env's y points right."""
    _, states, drivetrain = real_car(wheelbase=5)
    observation, _ = env.reset(seed=seed)
    car, start_ns = env.unwrapped.vehicle, loop.now_ns + at(1)
    speeds, steering, setpoint = [], 0.0, ()
    loop.reset()
    for time_s in np.arange(0, 30, STEP_S):
        now_ns, others = start_ns + at(time_s), loop.domain.sensors.read(observation)["cars"][1:]
        states.receive("tracks", tracks(time_s, others), now_ns)
        yaw_rate = car.speed * math.tan(steering) / 5
        own = odometry(time_s, car.position[0], -car.position[1], -car.heading, car.speed, yaw_rate)
        if state := states.receive("odom", own, now_ns):
            setpoint = loop.tick_at(now_ns, state.readings, state.fault).setpoint
        motion = drivetrain.motion(setpoint, now_ns)
        steering += (motion.steering - steering) * (1 - math.exp(-STEP_S / STEERING_LAG_S))
        # The speed follows as that of highway-env's own cars, and its drivers know the target.
        car.target_speed = motion.forward_mps
        action = ((motion.forward_mps - car.speed) / 0.6 / 10, -steering / (math.pi / 4))
        observation, *_ = env.step(np.array(action))
        speeds.append(car.speed)
        if car.crashed:
            break
        assert car.on_road
    return car.crashed, speeds


@pytest.mark.slow
def test_the_tracker_drives_in_traffic(seeds=range(1_000_000, 1_000_020)):
    action = {"type": "ContinuousAction", "acceleration_range": (-10, 10)}
    env = highway_env(action=action, simulation_frequency=20, policy_frequency=20)
    with closing(Loop(real_car()[0])) as loop:
        crashed, speeds = zip(*(drive_in_traffic(env, loop, seed) for seed in seeds), strict=True)
    print(f"{sum(crashed)} crashes in {len(seeds)}, at {np.concatenate(speeds).mean():.1f} m/s")
    assert sum(crashed) <= 1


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

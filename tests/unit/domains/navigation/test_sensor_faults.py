"""Sensors that fail with fresh stamps, and sound ones that only look so."""

import math

import numpy as np
import pytest
from support import at, readings
from support.rooms import Room, pole, wall

from twinpilot.domains import generic, highway
from twinpilot.domains.navigation.perception.memory import POINTS
from twinpilot.domains.navigation.robot.fusion import Fusion
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.state_validator import StateValidator
from twinpilot.runtime.types import POSE_JUMPED, Phase, Proposal, Reason, Reset, Source, State

TREES = [pole(x, y) for x in (2, 4, 6, 8) for y in (-2, 1.5)] + [wall(12)]
CORRIDOR = [(0, y, 0, 400, 0.1, 0, 4) for y in (-1, 1)]
PERIOD_S = 0.05


def trip(room, speeds):
    """Exact readings along the x axis, each with the setpoint that the body is following."""
    places = np.cumsum([0, *speeds[1:]]) * PERIOD_S
    return [(room.readings(x, speed=v), (v, 0.0)) for x, v in zip(places, speeds, strict=True)]


def frozen(ticks, names, since, until=math.inf):
    held = {name: ticks[since - 1][0][name] for name in names}
    return [(r | held if since <= i < until else r, sent) for i, (r, sent) in enumerate(ticks)]


def verdicts(domain, ticks, seen=None):
    seen, faults = seen or StateValidator(domain), []
    for tick, (sensed, setpoint) in enumerate(ticks):
        now_ns = at(tick * domain.period_s)
        assert seen.admits(now_ns, now_ns)
        faults.append(seen.take(State(0, now_ns, sensed), setpoint, now_ns))
    return faults


STOP_AND_WAIT = [1.5] * 5 + list(np.linspace(1.5, 0, 11)) + [0.0] * 24


@pytest.mark.parametrize(
    ("names", "said"),
    [(["scan"], "scan"), (["pose"], "pose"), (["velocity"], "velocity"),
     (["scan", "pose", "velocity"], "pose")],
)  # fmt: skip
def test_a_stuck_reading_is_a_fault_until_it_changes_even_at_rest(names, said):
    room = Room(things=TREES)
    faults = verdicts(room.domain, frozen(trip(room, STOP_AND_WAIT), names, 5, 35))
    assert faults[:10] == [""] * 10
    assert set(faults[12:35]) == {f"the {said} is stuck"}
    assert faults[-1] == ""


@pytest.mark.parametrize("names", [["pose", "velocity"], ["scan", "pose", "velocity"]])
def test_odometry_that_stuck_at_rest_is_caught_by_the_commands(names):
    room = Room(things=TREES)
    ticks = frozen(trip(room, [0, 0, *np.linspace(0.2, 2, 10), 1, 0, 0, 0]), names, 2)
    assert verdicts(room.domain, ticks)[-4:] == ["the pose is stuck"] * 4


def with_noise(ticks, noise_m):
    rng = np.random.default_rng(0)
    return [(r | {"scan": r["scan"] + rng.normal(0, noise_m, 720)}, sent) for r, sent in ticks]


@pytest.mark.parametrize("noise_m", [0.005, 0.03])
def test_a_post_in_a_corridor_shows_that_odometry_stuck_at_rest(noise_m):
    room = Room(things=[*CORRIDOR, (6, 0, 0, 0.2, 0.2, 0, 4)])
    ticks = frozen(trip(room, [0, 0] + [1] * 18 + [0] * 20), ["pose", "velocity"], 2)
    assert set(verdicts(room.domain, with_noise(ticks, noise_m))[12:]) == {"the pose is stuck"}


@pytest.mark.parametrize("things", [TREES, []], ids=["trees", "empty"])
def test_a_filtered_velocity_that_outlasts_a_stop_is_no_fault(things):
    room, speeds = Room(things=things), [1.0] * 10 + [0.5] + [0.0] * 20
    means = [np.mean(speeds[max(i - 3, 0) : i + 1]) for i in range(len(speeds))]
    ticks = [
        (r | {"velocity": np.array([mean, 0, 0, 0])}, sent)
        for (r, sent), mean in zip(trip(room, speeds), means, strict=True)
    ]
    assert not any(verdicts(room.domain, with_noise(ticks, 0.005)))


@pytest.mark.parametrize(("things", "waits"), [(CORRIDOR, 100), ([], 20)])
def test_a_body_that_is_slow_to_set_off_is_no_fault(things, waits):
    room = Room(things=things)
    ticks = [(r, (0.5, 0.0)) for r, _ in trip(room, [0] * waits + [0.5] * 5)]
    assert not any(verdicts(room.domain, with_noise(ticks, 0.03)))


def test_a_ranger_that_stays_put_while_the_drone_sinks_is_stuck():
    room = Room("uav", TREES)
    sinking = {"velocity": (0, 0, -1, 0), "vertical": (2.0, math.inf)}
    ticks = [(room.readings(z=2 - i * PERIOD_S, **sinking), (0, 0, -1, 0)) for i in range(10)]
    assert verdicts(room.domain, ticks)[-1] == "the vertical range is stuck"


@pytest.mark.parametrize("things", [TREES, [], CORRIDOR], ids=["trees", "empty", "corridor"])
@pytest.mark.parametrize("speed", [0.0, 0.04, 1.0])
def test_exact_sensors_raise_no_doubt(things, speed):
    room = Room(things=things)
    monitor = room.domain.sensor_monitor()
    ticks = trip(room, [speed] * 40)
    assert not any(monitor.doubt(*tick, i * PERIOD_S) for i, tick in enumerate(ticks))


def test_slow_sensors_out_of_step_are_no_fault():
    room = Room(things=TREES)
    ticks = trip(room, list(np.linspace(0.5, 2, 40)))
    slow = [
        (ticks[i - i % 2][0] | {"scan": ticks[max(i - (i + 1) % 4, 0)][0]["scan"]}, ticks[i][1])
        for i in range(40)
    ]
    assert not any(verdicts(room.domain, slow))


def test_a_body_that_cannot_follow_its_setpoint_is_no_fault():
    room, rng = Room(things=TREES), np.random.default_rng(0)
    saturated = [(sensed, (2.0, 0.0)) for sensed, _ in trip(room, [1.0] * 30)]
    still = room.readings()
    noisy = [still | {"scan": still["scan"] + rng.normal(0, 0.01, 720)} for _ in range(30)]
    assert not any(verdicts(room.domain, saturated))
    parked = [(Room(things=[*TREES, pole(1.5, 0)]).readings(), (0.0, 0.0)), (noisy[0], (0.0, 0.0))]
    assert not any(verdicts(room.domain, parked + [(sensed, (1.0, 0.0)) for sensed in noisy]))


def test_garbage_is_never_remembered():
    room, rng = Room(things=TREES), np.random.default_rng(0)
    ticks = trip(room, [1.0] * 16)
    spoilt = [(sensed | {"scan": rng.uniform(0, 10, 720)}, sent) for sensed, sent in ticks[4:15]]
    seen, unspoilt = StateValidator(room.domain), StateValidator(room.domain)
    faults = verdicts(room.domain, ticks[:4] + spoilt + ticks[15:], seen)
    blind = [({}, sent) for _, sent in spoilt]
    verdicts(room.domain, ticks[:4] + blind + ticks[15:], unspoilt)
    assert faults[-2:] == ["the scan is garbage", ""]
    assert np.array_equal(seen.readings[POINTS][:, :2], unspoilt.readings[POINTS][:, :2])


def test_after_a_jump_of_the_pose_the_past_is_forgotten():
    room = Room(things=[pole(0.1, 0.8)])
    ticks, seen = trip(room, [1.0] * 40), StateValidator(room.domain)
    verdicts(room.domain, ticks, seen)
    assert len(seen.readings[POINTS])  # the pole, which is now in the blind spot
    jumped = [(r | {"pose": r["pose"] + (0, 1, 0, 0)}, sent) for r, sent in ticks[35:]]
    seen = StateValidator(room.domain)
    assert not any(verdicts(room.domain, ticks[:35] + jumped, seen))
    assert not len(seen.readings[POINTS])
    leaping = [(r | {"pose": r["pose"] + (0, i, 0, 0)}, sent) for i, (r, sent) in enumerate(ticks)]
    assert verdicts(room.domain, leaping)[-1] == POSE_JUMPED


def answer(gate, stamp_s, now_s, sensed, action):
    command = gate.handle(State(0, at(stamp_s), sensed), at(now_s))
    proposal = Proposal(0, at(stamp_s), action, Source.POLICY, Phase.NORMAL, 0.0)
    return gate.handle(proposal, at(now_s)) or command


@pytest.mark.parametrize(("stuck_after", "brakes"), [(0.3, True), (None, False)])
def test_the_gate_counts_the_age_of_readings_that_stand_in(stuck_after, brakes):
    room = Room(things=[wall(1.5)], stuck_after=stuck_after)
    gate, sensed = Gate(room.domain, GateSettings(command_timeout=0.15)), room.readings(speed=2)
    gate.handle(Reset(0), 0)
    times_s = np.arange(8) * PERIOD_S
    reasons = [answer(gate, each, each, sensed, (2.0, 0.0)).reason for each in times_s]
    assert reasons[0] is Reason.PASSED
    assert (Reason.UNSAFE in reasons[:6]) == brakes
    assert (reasons[6] is Reason.INVALID_STATE) == brakes


def test_a_clock_that_was_set_back_is_followed_after_a_second():
    room = Room(things=TREES)
    gate = Gate(room.domain, GateSettings())
    gate.handle(Reset(0), 0)
    answer(gate, 100, 0, room.readings(), (0.0, 0.0))
    assert not any(answer(gate, 50, now_s, room.readings(), (0.0, 0.0)) for now_s in (1, 2, 3))
    rising = [
        answer(gate, 50 + t, 3 + t, room.readings(), (0.0, 0.0)) for t in (0.5, 0.95, 1, 1.05)
    ]
    assert [each and each.reason for each in rising] == [None, None, Reason.PASSED, Reason.PASSED]


def fused(room, scan_at, odometry_every=1):
    """A 5 Hz lidar, and 20 Hz states at 1 m/s."""
    fusion, states = Fusion(room.domain.settings, 0.5, 0.3), []
    for tick in range(30):
        if tick % 4 == 0:
            scan = {"scan": room.readings(scan_at(tick * PERIOD_S))["scan"]}
            fusion.note_scan(at(tick * PERIOD_S), scan.copy)
        sensed = room.readings((tick - tick % odometry_every) * PERIOD_S, speed=1)
        odometry = {name: sensed[name] for name in ("pose", "tilt", "velocity")}
        states.append(fusion.note_odometry(at(tick * PERIOD_S), odometry))
    return states


@pytest.mark.parametrize("things", [TREES, [], CORRIDOR], ids=["trees", "empty", "corridor"])
@pytest.mark.parametrize("odometry_every", [1, 2, 4])
def test_a_real_vehicles_slow_sensors_are_no_fault(things, odometry_every):
    room = Room(things=things)
    states = fused(room, lambda x: x, odometry_every)
    assert not any(state.fault for state in states)
    assert not any(verdicts(room.domain, [(state.readings, (1.0, 0.0)) for state in states]))


def test_a_real_vehicles_stuck_scan_stays_where_it_was_taken_and_is_then_a_fault():
    states = fused(Room(things=[wall(5)]), lambda x: min(x, 0.4))
    ahead_m = [state.readings["scan"][360] for state in states[:16]]
    assert ahead_m == pytest.approx(5 - 0.055 - np.arange(16) * PERIOD_S, abs=0.01)
    assert {state.fault for state in states[16:]} == {"the scan is stuck"}


def test_the_highway_doubts_cars_that_move_and_get_nowhere():
    domain = highway.build({})
    moving = [readings((30, 1, 20), x=25.0 * second) for second in range(3)]
    tracks = {"cars": np.vstack([moving[2]["cars"][:1], moving[1]["cars"][1:]])}
    ticks = [(each, ()) for each in (moving[0], moving[1], moving[1], tracks, moving[2])]
    stuck = ["the odometry is stuck", "the other cars' tracks are stuck"]
    assert verdicts(domain, ticks) == ["", "", *stuck, ""]
    assert not any(verdicts(domain, [(readings((30, 1, 0), speed=0), ())] * 3))
    assert not any(verdicts(highway.build({"stuck_after": None}), ticks))


def test_a_generic_reading_is_monitored_only_if_the_scenario_says_so():
    block = {"imu": {"size": 1, "stuck_after": 0.25}, "switch": {"size": 1}}
    command = {"size": 1, "low": -1, "high": 1, "backup": 0}
    domain = generic.build({"period": 0.1, "readings": block, "command": command})
    ticks = [(domain.sensors.read([imu, 1]), ()) for imu in (1, 2, 3, 3, 3, 3, 4)]
    assert verdicts(domain, ticks) == [""] * 5 + ["imu is stuck", ""]

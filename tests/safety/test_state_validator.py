"""Which states the gate believes: clocks that go back, and readings in doubt."""

import numpy as np
import pytest
from support import at, readings

from safety import track
from safety.track import new_gate, proposal, seen, tick
from twinpilot.domains import generic, highway
from twinpilot.runtime.domain import Reading
from twinpilot.runtime.state_validator import StateValidator, fault_in
from twinpilot.runtime.types import POSE_JUMPED, State, Timer

DOUBTFUL, LEAPING = (track.showing(doubt=text) for text in ("stuck", POSE_JUMPED))


@pytest.fixture
def domain():
    return track.build(sensor_monitor=track.SensorMonitor, counts_in_flight=True)


@pytest.mark.parametrize(("early_ns", "reason"), [(1, "passed"), (0, "invalid_state")])
def test_good_readings_stand_in_until_the_patience_runs_out(domain, early_ns, reason):
    gate, now_ns = new_gate(domain), at(5.5) - early_ns
    tick(gate, seen(), (3.0,), seconds=5)
    command = gate.handle(State(0, now_ns, DOUBTFUL), now_ns)
    assert (command or gate.handle(proposal((3.0,), now_ns), now_ns)).reason == reason


def test_with_no_good_readings_yet_there_is_no_patience(domain):
    assert new_gate(domain).handle(State(0, 0, DOUBTFUL), 0).detail == "stuck"


def test_the_envelope_is_told_their_age_and_every_command_since(domain):
    gate = new_gate(domain)
    for seconds, gear, sensed in [(5, 1, seen()), (5.1, 2, DOUBTFUL), (5.3, 3, DOUBTFUL)]:
        tick(gate, sensed, (float(gear),), seconds)
    timing = domain.envelope.timing
    assert timing.delay_s == pytest.approx(0.3)
    assert [(round(at_s, 6), sent[0]) for at_s, sent in timing.in_flight] == [(0, 1), (0.1, 2)]


@pytest.mark.parametrize(("sensed", "remembered"), [(DOUBTFUL, [1, 1.2]), (LEAPING, [1.2])])
def test_what_is_in_doubt_is_not_remembered_and_a_leap_wipes_the_rest(domain, sensed, remembered):
    gate = new_gate(domain)
    for seconds, each in [(1, seen()), (1.1, sensed), (1.2, seen())]:
        tick(gate, each, (3.0,), seconds)
    assert domain.envelope.situation.readings["stamps"] == pytest.approx(remembered)


@pytest.mark.parametrize(
    ("stamps", "last_ns", "admitted"),
    [
        pytest.param((50, 51, 52), at(3), True, id="rising for a second"),
        pytest.param((50, 51, 52), at(3) - 1, False, id="for less"),
        pytest.param((50, 51, 51), at(3), False, id="repeating"),
        pytest.param((50, 49, 52), at(3), False, id="falling between"),
        pytest.param((50, 100, 52), at(3), False, id="the old clock between"),
    ],
)
def test_older_stamps_are_a_new_clock_once_they_have_risen(domain, stamps, last_ns, admitted):
    validator = StateValidator(domain)
    events = zip((100, *stamps), (at(1), at(2), at(2.5), last_ns), strict=True)
    assert [validator.admits(*event) for event in events] == [True, False, False, admitted]


def test_on_a_new_clock_proposals_count_again_and_the_past_is_forgotten(domain):
    gate = new_gate(domain)
    tick(gate, seen(), (3.0,), seconds=100)
    for seconds in (1, 2):
        gate.handle(State(0, at(seconds), seen()), at(100 + seconds))
    assert gate.handle(proposal((3.0,), at(2) - 1), at(102)) is None
    assert gate.handle(proposal((3.0,), at(2)), at(102)).reason == "passed"
    assert domain.envelope.situation.readings["stamps"].tolist() == [2]
    assert gate.handle(Timer(), at(103)).detail == ""


def highway_doubts(*states):
    monitor = highway.build({}).sensor_monitor()
    assert monitor.patience_s == 0.3
    return [monitor.doubt(state, (), 0.0) for state in states]


@pytest.mark.parametrize(("speed", "stuck"), [(0.5, False), (0.51, True), (-0.51, True)])
@pytest.mark.parametrize("column", [2, 3])
@pytest.mark.parametrize(
    ("row", "said"), [(0, "the odometry is"), (1, "the other cars' tracks are")]
)
def test_a_car_that_is_said_to_move_has_to_get_somewhere(row, said, column, speed, stuck):
    before, now = (readings((30, 1, 0), speed=0, x=x) for x in (1, 2))
    now["cars"][row, :2], now["cars"][row, column] = before["cars"][row, :2], speed
    assert highway_doubts(readings(x=0), before, now) == ["", "", f"{said} stuck" * stuck]


def test_a_change_of_lane_alone_is_getting_somewhere():
    assert highway_doubts(readings(x=0), readings(x=1), readings(x=1, lane=2)) == [""] * 3


def test_a_scene_that_is_frozen_from_the_first_state_is_caught():
    first = readings((30, 1, 20))
    assert highway_doubts(first, first, first) == ["", *["the odometry is stuck"] * 2]


def test_a_new_episode_may_begin_just_where_the_last_one_did():
    new_monitor, first = highway.build({}).sensor_monitor, readings()
    assert [new_monitor().doubt(first, (), 0.0) for _ in range(3)] == [""] * 3


def test_a_generic_reading_may_repeat_for_its_stuck_after_and_the_first_is_named():
    block = {"a": {"size": 1, "stuck_after": 2}, "b": {"size": 1, "stuck_after": 1}}
    command = {"choices": 2, "backup": 0}
    domain = generic.build({"period": 1, "readings": block, "command": command})
    monitor, values = (
        domain.sensor_monitor(),
        [(0, 0), (0, 0), (0, 0), (0, 0), (1, 0), (1, 1), (1, 1)],
    )
    doubts = [
        monitor.doubt(domain.sensors.read(each), (), 9.0 + i) for i, each in enumerate(values)
    ]
    assert doubts == ["", "", "b is stuck", "a is stuck", "b is stuck", "", ""]


def test_after_a_jump_the_sensor_monitor_holds_nothing_against_what_came_before():
    seen = StateValidator(highway.build({}))
    for second, fault in enumerate(["", POSE_JUMPED]):
        seen.take(State(0, at(second), readings(), fault), (), at(second))
    assert seen.take(State(0, at(2), readings()), (), at(2)) == ""


@pytest.mark.parametrize(
    ("camera", "fault"),
    [
        (np.zeros((4, 6), np.uint16), ""),
        (np.zeros((3, 6), np.uint8), ""),
        (None, "'camera' is missing"),
        (np.zeros((4, 7), np.uint16), "'camera' has the shape (4, 7), past its declared (4, 6)"),
        (np.zeros(4, np.uint16), "'camera' has the shape (4,), past its declared (4, 6)"),
        (np.zeros((4, 6), np.int16), "'camera' holds int16, and is declared as uint16"),
    ],
)
def test_a_reading_has_to_fit_its_declaration(camera, fault):
    declared = {"absent": Reading((1,), optional=True), "camera": Reading((4, 6), "uint16", "mm")}
    domain = track.build(readings=declared)
    assert (
        fault_in(domain, {**track.seen(), "camera": camera}).removeprefix("the reading ") == fault
    )
    assert fault_in(domain, {"camera": camera}) == "blind"

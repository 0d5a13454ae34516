"""The gate alone on the small track, behind a controller that keeps its own pace."""

import math

import pytest
from support import at

from safety import track
from safety.bench import GO, STOP, Bench
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.domain import Dodging, Timing
from twinpilot.runtime.engagement import Mode
from twinpilot.runtime.gate_alone import HELD_UP, RUNS_ALONE, GateAlone, proposal_of
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import (
    Command,
    Halt,
    Orders,
    Proposal,
    Reply,
    Reset,
    State,
    Timer,
    Yield,
)
from twinpilot.runtime.types import Mission as Limits

STANDS_S = 0.25  # a period, and the proposal's timeout
WALL = track.seen(0, 0, 0, 1, 1)


class Drive:
    def __init__(self, settings=None, **domain):
        self.domain, self.stamp_ns = track.build(**domain), -1
        self.gate = GateAlone(self.domain, GateSettings(**settings or {}), "the stick")
        self.gate.handle(Reset(0), 0)

    def sense(self, seconds, readings=None):
        self.stamp_ns = at(seconds)
        readings = track.seen() if readings is None else readings
        return self.gate.handle(State(0, at(seconds), readings), at(seconds))

    def propose(self, seconds, *action, fault=""):
        return self.gate.handle(proposal_of(0, self.stamp_ns, action, fault), at(seconds))

    def timer(self, now_ns):
        return self.gate.handle(Timer(), now_ns)


def told(command):
    return command.setpoint, command.source, command.reason


IDLE, PASSED = ((), "manoeuvre", "idle"), (GO, "external", "passed")
SILENT = (STOP, "backup", "proposal_timeout")


def test_each_command_is_judged_as_it_comes_with_the_states_age_and_those_in_flight():
    drive = Drive({"actuation_delay": 0.02}, counts_in_flight=True)
    assert told(drive.sense(1)) == IDLE
    for seconds, gear in [(1.01, 1.0), (1.04, 2.0), (1.08, 4.0), (1.09, 3.0)]:
        assert told(drive.propose(seconds, gear)) == ((gear, track.LANE), "external", "passed")
    timing = drive.domain.envelope.timing
    assert timing.delay_s == pytest.approx(0.11)
    assert [(round(s, 6), sent[0]) for s, sent in timing.in_flight] == [
        (0.03, 1),
        (0.06, 2),
        (0.1, 4),
    ]


def test_a_standing_command_is_judged_again_on_each_state():
    drive = Drive()
    drive.sense(1)
    assert told(drive.propose(1.05, 3.0)) == PASSED
    assert told(drive.sense(1.1, WALL)) == ((2.0, track.LANE), "gate", "unsafe")
    assert drive.sense(1.1, WALL) is None  # a stamp counts once
    assert drive.propose(1.15, 3.0).reason == "unsafe"
    assert told(drive.sense(1.2)) == PASSED


def test_a_command_for_a_state_yet_to_come_gets_one_answer():
    drive = Drive()
    drive.sense(1)
    assert drive.gate.handle(proposal_of(0, at(1.1), (3.0,)), at(1.1)) is None
    assert told(drive.sense(1.1)) == PASSED
    assert drive.gate.handle(proposal_of(1, at(1.1), (4.0,)), at(1.1)) is None  # another episode's
    assert told(drive.sense(1.2)) == PASSED


def test_silence_gives_named_stops_and_then_nothing_until_the_next_command():
    drive = Drive({"state_timeout": 1})
    drive.sense(1)
    drive.propose(1, 3.0)
    assert drive.gate.due_ns == at(1 + STANDS_S)
    assert drive.timer(at(1 + STANDS_S) - 1) is None
    stop = drive.timer(at(1 + STANDS_S))
    assert (told(stop), stop.detail) == (SILENT, "the stick has been silent for 0.25 s")
    assert drive.gate.due_ns == at(2.1)
    assert told(drive.sense(1.75 - 1e-9)) == SILENT
    assert told(drive.sense(1.75)) == IDLE
    assert told(drive.propose(1.8, 3.0)) == PASSED


def test_silence_after_a_stop_needs_no_other():
    drive = Drive({"state_timeout": 1})
    drive.sense(1)
    assert told(drive.propose(1, 0.0)) == (STOP, "external", "passed")
    assert told(drive.timer(at(1 + STANDS_S))) == told(drive.sense(1.3)) == IDLE


def test_it_lets_go_only_once_a_stop_has_gone_out():
    drive = Drive({"state_timeout": 1})
    drive.sense(1)
    drive.propose(1, 3.0)
    assert drive.gate.handle(Halt(0), at(1.1)) is None
    assert drive.propose(1.1, 3.0) is None
    assert drive.timer(at(1.1 + STANDS_S)) is None
    assert told(drive.timer(at(2.1))) == (STOP, "backup", "state_timeout")
    assert drive.timer(at(2.2)).setpoint == ()


def test_while_idle_it_sends_nothing_and_others_may_move_the_vehicle():
    seen = []

    class Monitor(track.Gauge):
        def check(self, readings, sent, stamp_s, now_s):
            seen.append(len(sent))
            return ""

    drive = Drive({"state_timeout": 1}, monitor=Monitor)
    drive.sense(1)
    drive.propose(1, 0.0)
    drive.sense(1.1)
    drive.timer(at(1 + STANDS_S))
    assert told(drive.sense(1.3, track.seen(gear=4.0))) == IDLE
    assert told(drive.sense(1.4, {})) == ((), "backup", "invalid_state")
    assert seen == [0, 1, 0]


def test_no_command_passes_on_a_bad_or_stale_state():
    drive = Drive()
    assert drive.propose(0.9, 3.0) is None
    assert told(drive.sense(1)) == PASSED
    assert told(drive.sense(1.1, {})) == (STOP, "backup", "invalid_state")
    assert drive.propose(1.15, 3.0) is None
    assert told(drive.sense(1.2)) == PASSED
    assert told(drive.propose(1.45 - 1e-9, 3.0)) == PASSED
    assert told(drive.propose(1.45, 3.0)) == (STOP, "backup", "state_timeout")
    assert drive.propose(1.5, 3.0) is None
    assert told(drive.timer(at(1.55))) == (STOP, "backup", "state_timeout")


@pytest.mark.parametrize(
    ("action", "fault", "detail"),
    [((math.nan,), "", "the stick gave (nan,), not an action"), ((), "torn", "torn")],
)
def test_what_is_no_action_gives_the_backup_until_the_next_command(action, fault, detail):
    drive = Drive()
    drive.sense(1)
    for command in (drive.propose(1, *action, fault=fault), drive.sense(1.1)):
        assert (told(command), command.detail) == ((STOP, "backup", "invalid_proposal"), detail)
    assert told(drive.propose(1.15, 3.0)) == PASSED


@pytest.mark.parametrize(
    ("event", "undone", "answer"),
    [
        (Halt(0), Orders(0, Limits()), (STOP, "backup", "stopped")),
        (Yield(0, True), Yield(0, False), ((), "manoeuvre", "yielded")),
    ],
)
def test_the_operator_outranks_the_controller(event, undone, answer):
    drive = Drive()
    drive.sense(1)
    drive.gate.handle(event, at(1.01))
    assert drive.propose(1.02, 3.0) is None
    assert told(drive.sense(1.1)) == answer
    assert drive.propose(1.12, 3.0) is None
    assert drive.sense(1.13, {}).setpoint == answer[0]
    drive.gate.handle(undone, at(1.15))
    assert told(drive.sense(1.2)) == PASSED


class Wheels(track.Envelope, Dodging):
    """An action is a speed up to 4 and a steering angle, which a stop leaves as it is."""

    def setpoint(self, situation, action):
        return min(action[0], 4.0), action[1] if action[0] else situation.setpoint[1]

    def backup(self, setpoint):
        stop = 0.0, setpoint[1] if setpoint else 0.0
        return stop, stop

    def safest(self, situation, wanted, timing, *, dodges):
        self.dodges = dodges
        return wanted, 0.0


def car():
    drive = Drive(envelope=Wheels(), actions=Continuous(("speed", "steering"), (0, -9), (4, 9)))
    drive.sense(1)
    return drive


def test_only_an_untouched_command_counts_as_passed():
    drive = car()
    command = drive.propose(1, 4 + 1e-7, 0.1)
    assert (told(command), command.notice) == (((4.0, 0.1), "external", "passed"), "")
    assert drive.propose(1, -1e-6, 0.1).notice == ""
    command = drive.propose(1, 4 + 1.5e-6, 0.1)
    assert told(command) == ((4.0, 0.1), "gate", "limited")
    assert command.notice.startswith("the stick asks for more than the body's limits")


@pytest.mark.parametrize(
    ("action", "dodges"), [((0.0, track.LANE), False), ((0.0, 0.0), False), ((0.1, 0.0), True)]
)
def test_a_controller_that_stops_is_not_made_to_dodge(action, dodges):
    drive = car()
    drive.propose(1, *action)
    assert drive.domain.envelope.dodges is dodges


def test_a_stop_is_no_dodge_where_actions_are_not_setpoints_and_a_turn_on_the_spot_may_be():
    class Tracks(Wheels):
        def setpoint(self, situation, action):
            return (*action, 1.0)

    drive = Drive(envelope=Tracks(), actions=car().domain.actions)
    drive.sense(1)
    for turn, dodges in [(track.LANE, False), (1.0, True)]:
        drive.propose(1, 0.0, turn)
        assert drive.domain.envelope.dodges is dodges


def test_a_command_that_the_limits_alone_make_a_stop_may_still_be_a_dodge():
    class Braked(Wheels):
        def setpoint(self, situation, action):
            return 0.0, situation.setpoint[1]

    drive = Drive(envelope=Braked(), actions=car().domain.actions)
    drive.sense(1)
    drive.propose(1, 2.0, 0.0)
    assert drive.domain.envelope.dodges is True


def test_an_envelope_for_controllers_is_tried_before_the_first_command():
    theirs = track.Envelope()

    class Accommodating(track.Envelope):
        def for_controller(self):
            return theirs

    class Sensors(track.Sensors):
        example = staticmethod(track.seen)

    Drive(envelope=Accommodating(), sensors=Sensors())
    assert (theirs.asked, theirs.timing) == ([0], Timing(0.0, 0.1))


def alone(**settings):
    bench = Bench(alone=True, **{"handover_s": math.inf, "auto_engage": True} | settings)
    bench.gear = None
    return bench


def test_it_engages_itself_and_sends_nothing_until_the_controller_speaks():
    bench = alone()
    assert bench.run(1.9) == []
    assert bench.host.reason_to_wait(bench.now_ns).startswith("states are not coming")
    assert bench.run(5) == [("engage",)]
    assert bench.press("engage") == ""
    bench.host.propose((3.0,), bench.now_ns)
    assert bench.link.calls[-1] == ("send", GO)
    assert bench.changes() == ["engaging (engage)", "engaged (granted)"]


def test_a_command_is_recorded_against_the_newest_state():
    bench = alone().ready()
    bench.run(0.1)
    bench.host.propose((3.0,), bench.now_ns)
    (proposal,) = (each.event for each in bench.entries if isinstance(each.event, Proposal))
    assert (proposal.stamp_ns, proposal.uncertainty) == (bench.now_ns, 0)


def test_the_emergency_stop_outranks_the_controller():
    bench = alone().ready()
    bench.run(0.1)
    bench.host.propose((3.0,), bench.now_ns)
    assert (bench.press("stop"), bench.host.mode) == ("", Mode.EMERGENCY_STOP)
    bench.host.propose((3.0,), bench.now_ns)
    assert bench.link.calls[-2:] == [("send", GO), ("send", STOP)]


def test_it_waits_for_the_controller_to_rest_so_that_a_restart_sets_nothing_off():
    bench = alone()
    bench.host.note_urged(bench.now_ns)
    assert bench.host.reason_to_wait(bench.now_ns) == "the vehicle has not been heard yet"
    for _ in range(6):
        bench.run(0.5)
        bench.host.note_urged(bench.now_ns)
    assert bench.host.reason_to_wait(bench.now_ns).startswith("the controller is not at rest")
    assert bench.run(0.99) == []
    assert bench.run(0.01) == [("engage",)]


@pytest.mark.parametrize("buttons", [["disengage"], ["stop", "clear"]])
@pytest.mark.parametrize("after_s", [1, 3])
def test_once_a_person_has_pressed_a_button_only_a_person_engages(buttons, after_s):
    bench = alone()
    bench.run(after_s)
    assert [bench.press(each) for each in buttons] == [""] * len(buttons)
    assert bench.run(3) == []
    assert (bench.press("engage"), bench.host.mode) == ("", Mode.ENGAGED)


def test_a_refused_button_changes_nothing_and_auto_engage_can_be_off():
    bench, manual = alone(), alone(auto_engage=False)
    assert bench.press("engage") != ""
    assert (bench.run(3), manual.run(3)) == ([("engage",)], [])


def test_neither_silence_nor_a_long_fault_needs_engaging_again():
    bench = alone().ready()
    bench.run(0.1)
    bench.host.propose((3.0,), bench.now_ns)
    assert bench.run(1)[-1] == ("send", STOP)
    bench.readings = None
    assert bench.run(5) == []
    bench.readings = track.seen()
    bench.run(0.1)
    bench.host.propose((3.0,), bench.now_ns)
    assert (bench.link.calls[-1], bench.host.mode) == (("send", GO), Mode.ENGAGED)
    assert "backup (fault: proposal_timeout it has been silent for 0.25 s)" in bench.changes()


def test_it_takes_no_goal_and_no_mission():
    bench = alone().ready()
    bench.run(0.1)
    assert bench.host.head_for((1, 2), bench.now_ns) == RUNS_ALONE
    bench.host.hear("go to the dock", bench.now_ns)
    assert RUNS_ALONE in bench.heard(Reply)[-1].text


def test_a_command_has_lapsed_even_if_a_state_comes_before_the_timer():
    for late_ns, answer in [(-1, PASSED), (0, SILENT)]:
        drive = Drive({"state_timeout": 1})
        drive.sense(1)
        drive.propose(1, 3.0)
        assert told(drive.sense(1 + STANDS_S + late_ns * 1e-9)) == answer


@pytest.mark.parametrize("polls_first", [False, True])
def test_commands_that_queued_while_it_was_frozen_set_nothing_off(polls_first):
    bench = alone().ready()
    bench.run(0.1)

    def after(frozen_ns):
        bench.now_ns += frozen_ns
        bench.host.receive(State(99, bench.now_ns, bench.readings), bench.now_ns)
        if polls_first:
            bench.host.poll(bench.now_ns)
        bench.host.propose((3.0,), bench.now_ns)
        return bench.link.calls[-1][1]

    assert [after(at(0.5)), after(at(0.5) + 1)] == [GO, STOP]
    assert bench.heard(Command)[-1].detail == HELD_UP
    assert [after(at(0.05) - 1), after(1)] == [STOP, GO]


@pytest.mark.parametrize(("words", "calls"), [("stop", []), ("hello", [("engage",)])])
def test_a_call_to_stop_keeps_it_from_engaging_itself(words, calls):
    bench = alone()
    bench.host.hear(words, bench.now_ns)
    assert bench.run(3) == calls


def test_once_it_is_engaged_a_call_to_stop_holds_the_vehicle():
    bench = alone().ready()
    bench.run(0.1)
    bench.host.hear("stop", bench.now_ns)
    bench.host.propose((3.0,), bench.now_ns)
    assert (bench.run(0.1), bench.host.mode) == ([("send", STOP)], Mode.ENGAGED)

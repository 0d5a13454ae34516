"""The helm: what reaches a real vehicle, and when."""

import pytest
from support import at

from safety import track
from safety.bench import GO, STOP, Bench, Link
from twinpilot.runtime.types import NO_EPISODE, Command, Halt, Reset, Shutdown, State
from twinpilot.runtime.vehicle import Incident, Manual, Status

UNPLUGGED = Incident("vehicle_error", "OSError('unplugged')")


def broken(*_):
    raise OSError("unplugged")


def test_the_preflight_names_what_is_wrong():
    bench = Bench(deadman_s=0.5)
    assert bench.helm.readings == {}
    assert "not been heard" in bench.press("engage")
    bench.run(0.1)
    assert "states are not coming" in bench.press("engage")
    bench.ready()
    for status in (Status("disarmed"), Status(takeover="braking"), Status(fault="stale")):
        bench.link.status = status
        bench.run(0.01)
        assert bench.press("engage") == "".join(filter(None, status[:5]))
    bench.link.status = Status()
    bench.run(0.01)
    assert bench.press("engage") == "the deadman switch is not held"
    assert bench.press("engage", unready="no pilot") == "no pilot"
    assert (bench.helm.mode, bench.link.calls) == ("standby", [])


def test_shadowing_needs_states_and_a_pilot_but_no_willing_vehicle():
    bench = Bench()
    bench.link.report(objection="disarmed")
    assert "states are not coming" in bench.press("shadow")
    assert bench.ready().press("shadow", unready="no pilot") == "no pilot"
    assert bench.press("shadow") == ""
    assert bench.press("shadow") == "the mode is shadow"
    assert bench.run(1) == []
    assert [command.setpoint for command in bench.heard(Command)] == [GO] * 10


def test_only_a_vehicle_that_could_be_engaged_is_armed():
    assert Bench().helm.arm(0) == "this vehicle needs no arming"
    link = Link()
    link.arm = lambda now_ns: f"asked at {now_ns}"
    bench = Bench(link)
    assert bench.helm.arm(5) == "asked at 5"
    bench.press("stop")
    assert "clear it first" in bench.helm.arm(6)


@pytest.mark.parametrize("button", ["stop", "disengage"])
def test_a_request_to_arm_is_withdrawn_with_no_setpoint(button):
    bench = Bench()
    assert bench.press(button, unready="no pilot") == ""
    assert bench.link.calls + bench.run(1) == [("release", ())]


def test_each_state_gets_one_setpoint_and_is_passed_on_with_its_episode():
    bench = Bench().driving()
    assert bench.run(0.5) == [("send", GO)] * 5
    assert bench.changes() == ["engaging (engage)", "engaged (granted)"]
    assert [state.episode for state in bench.heard(State)] == [NO_EPISODE] * 20 + [0] * 6


def test_in_standby_the_gate_hears_nothing():
    bench = Bench().ready()
    bench.press("stop")
    assert ({entry.stream for entry in bench.entries}, bench.heard(Reset)) == ({"vehicle"}, [])


@pytest.mark.parametrize(("late_ns", "mode"), [(0, "engaged"), (1, "standby")])
def test_a_deadman_switch_that_falls_silent_is_let_go(late_ns, mode):
    bench = Bench(deadman_s=0.125).ready()
    bench.helm.hold(True, bench.now_ns - at(0.125) - late_ns)
    assert (bench.press("engage") == "") is (mode == "engaged")
    bench = Bench(deadman_s=0.125).driving()
    bench.helm.poll(bench.now_ns + at(0.025) + late_ns)
    assert bench.helm.mode == mode


def test_letting_go_of_the_deadman_switch_stops_it_until_it_is_engaged_again():
    bench = Bench(deadman_s=0.5).driving()
    bench.helm.hold(False, bench.now_ns)
    assert bench.run(0.01) == [("release", STOP)]
    bench.helm.hold(True, bench.now_ns)
    assert (bench.run(0.3), bench.changes()[-1]) == ([], "standby (deadman)")


@pytest.mark.parametrize(("period_s", "stops"), [(1.0, 120), (0.02, 300)])
def test_stops_are_streamed_until_control_is_granted_or_given_up(period_s, stops):
    bench = Bench().ready()
    bench.link.period_s, bench.link.engage = period_s, lambda _: bench.link.report(objection="no")
    assert bench.press("engage") == ""
    bench.run(7)
    assert bench.link.calls == [("send", STOP)] * stops + [("release", STOP)]
    assert (bench.changes()[-1], bench.heard(Reset)) == ("standby (not_granted: no)", [])


def test_stops_go_on_between_the_grant_and_the_gates_first_command():
    bench = Bench().driving()
    bench.press("disengage")
    bench.link.engage = lambda _: None
    bench.press("engage")
    bench.link.asked, bench.gear = True, None
    assert (bench.run(0.1), bench.helm.mode) == ([("send", STOP)] * 2, "engaged")


def test_a_vehicle_that_is_granted_at_once_hears_nothing_before_the_gate_speaks():
    bench = Bench().driving()
    bench.press("disengage")
    bench.gear = None
    bench.press("engage")
    assert bench.link.calls + bench.run(0.24) == [("release", STOP), ("engage",)]
    assert bench.run(0.01) == [("send", STOP)]
    assert bench.changes()[-1] == "backup (fault: proposal_timeout)"


def test_a_setpoint_is_repeated_for_a_vehicle_that_needs_it_more_often():
    bench = Bench().driving()
    bench.link.period_s = 0.02
    assert bench.run(0.09) == [("send", GO)] * 4


def test_a_passing_fault_gives_the_backup_and_no_more():
    bench = Bench().driving()
    for _ in range(3):
        bench.link.report(fault="frame 0x120 is stale")
        assert bench.run(1.5) == [("send", STOP)] * 15
        bench.link.report(fault="")
        assert bench.run(0.1) == [("send", GO)]
    fault = "backup (fault: invalid_state frame 0x120 is stale)"
    assert bench.changes()[2:] == [fault, "engaged (recovered)"] * 3
    assert bench.heard(Reset) == [Reset(0)]


def test_a_states_own_fault_is_kept():
    bench = Bench().driving()
    bench.helm.sense(State(0, bench.now_ns + 1, track.seen(), "no fix"), bench.now_ns)
    assert bench.changes()[-1] == "backup (fault: invalid_state no fix)"


def test_when_states_stop_the_vehicles_own_fault_is_named():
    bench = Bench().driving()
    bench.readings = None
    bench.link.report(fault="link lost")
    assert (bench.run(0.24), bench.run(0.01)) == ([], [("send", STOP)])
    bench.run(2)
    assert bench.changes()[2:] == [
        "backup (fault: state_timeout link lost)",
        "taken_over (backup_lasted: state_timeout link lost)",
    ]


def test_states_that_stop_before_the_gates_first_are_a_fault_too():
    bench = Bench().ready()
    bench.press("engage")
    bench.readings = None
    bench.run(0.25)
    assert bench.helm.mode == "engaged"
    bench.run(0.01)
    assert bench.changes()[-1] == "backup (fault: state_timeout)"


@pytest.mark.parametrize(("handover_s", "lasts_s"), [(1.0, 1.0), (0.0, 0.2)])
def test_a_backup_that_lasts_hands_over_but_never_within_two_periods(handover_s, lasts_s):
    bench = Bench(handover_s=handover_s).driving()
    bench.readings = {}
    bench.run(0.1 + lasts_s - 0.01)
    assert bench.helm.mode == "backup"
    assert bench.run(1) == [("release", STOP)]
    assert bench.changes()[-1] == "taken_over (backup_lasted: invalid_state blind)"


def test_a_halt_is_no_fault():
    bench = Bench().driving()
    bench.helm.handle(Halt(0), bench.now_ns)
    assert (bench.run(3), bench.helm.mode) == ([("send", STOP)] * 30, "engaged")


@pytest.mark.parametrize(
    ("news", "stop", "change"),
    [
        ({"takeover": "a stick"}, (), "taken_over (takeover: a stick)"),
        ({"finished": "landed"}, STOP, "standby (finished: landed)"),
    ],
)
def test_it_lets_go_at_once_and_sends_no_stop_against_a_person(news, stop, change):
    bench = Bench().driving()
    bench.link.report(**news)
    assert (bench.run(1), bench.changes()[-1]) == ([("release", stop)], change)
    assert bench.heard(Reset) == [Reset(0), Reset(NO_EPISODE)]


def test_an_emergency_stop_is_sent_at_once_and_held_until_it_is_cleared():
    bench = Bench().driving()
    assert (bench.press("stop"), bench.link.calls) == ("", [("send", STOP)])
    assert bench.run(1) == [("send", STOP)] * 20
    assert "clear it first" in bench.press("engage")
    bench.press("clear")
    assert (bench.link.calls[-1], bench.run(1)) == (("release", STOP), [])


@pytest.mark.parametrize(("takeover", "stop"), [("", STOP), ("a stick", ())])
def test_closing_lets_go_and_heeds_an_unread_takeover(takeover, stop):
    bench = Bench().driving()
    bench.link.report(takeover=takeover)
    bench.helm.close(bench.now_ns)
    assert (bench.link.calls, bench.changes()[-1]) == ([("release", stop)], "standby (shutdown)")
    ending = [type(entry.event) for entry in bench.entries if entry.stream == "gate"][-3:]
    assert ending == [Shutdown, Command, Reset]


def test_a_grant_that_comes_as_it_closes_starts_nothing():
    bench = Bench().ready()
    bench.link.engage = lambda _: None
    bench.press("engage")
    bench.link.asked = True
    bench.helm.close(bench.now_ns)
    assert bench.changes() == ["engaging (engage)", "standby (shutdown)"]


def test_engaging_from_shadow_forgets_what_was_only_tried():
    bench = Bench().ready()
    bench.press("shadow")
    bench.helm.handle(Halt(0), bench.now_ns)
    bench.driving()
    assert bench.heard(Reset) == [Reset(0), Reset(NO_EPISODE), Reset(1)]


@pytest.mark.parametrize("method", ["send", "poll"])
def test_a_link_that_raises_is_named_once_and_latches(method):
    bench = Bench().driving()
    setattr(bench.link, method, broken)
    bench.run(3)
    assert (bench.helm.mode, bench.heard(Incident)) == ("taken_over", [UNPLUGGED])
    assert bench.changes()[2].endswith("OSError('unplugged'))")
    delattr(bench.link, method)
    bench.press("clear")
    bench.driving()


@pytest.mark.parametrize(("method", "mode"), [("engage", "engaging"), ("release", "standby")])
def test_a_link_that_raises_on_a_change_of_mode_is_named(method, mode):
    bench = Bench().ready()
    setattr(bench.link, method, broken)
    bench.press("engage" if method == "engage" else "disengage")
    assert (bench.helm.mode, bench.heard(Incident)) == (mode, [UNPLUGGED])


def test_it_lets_go_with_a_stop_even_if_the_domain_raises():
    bench = Bench().driving()
    bench.domain.envelope.backup = None
    bench.readings = {}
    assert bench.run(0.1) == []  # the gate has no setpoint to give
    bench.helm.close(bench.now_ns)
    assert bench.link.calls == [("release", (0, 0))]


def test_the_vehicles_news_is_recorded_and_only_incidents_are_told():
    bench, news = Bench(), (UNPLUGGED, Manual(1.0))
    bench.link.report(news=news)
    bench.run(0.01)
    assert (tuple(entry.event for entry in bench.entries), bench.told) == (news, [UNPLUGGED])

"""The gate's host: what reaches a vehicle, and when."""

import math

import numpy as np
import pytest
from support import at, events

from safety import track
from safety.bench import GO, STOP, Bench, Link
from twinpilot.runtime.domain import Monitor
from twinpilot.runtime.gate_host import NO_PILOT, PILOT_SILENT_S
from twinpilot.runtime.messages import Damage, Heartbeat, Start
from twinpilot.runtime.types import (
    LARGEST_STATE_BYTES,
    NO_EPISODE,
    Briefing,
    Command,
    Goal,
    Halt,
    Instruction,
    Mission,
    Orders,
    Reply,
    Reset,
    Shutdown,
    State,
)
from twinpilot.runtime.vehicle import Incident, Manual, SimulatorLink, Status

UNPLUGGED = Incident("vehicle_error", "OSError('unplugged')")


def broken(*_):
    raise OSError("unplugged")


def test_the_preflight_names_what_is_wrong():
    bench = Bench(deadman_s=0.5)
    assert bench.host.readings == {}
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
    bench.host.receive(Heartbeat("pilot", 0, "no planner"), bench.now_ns)
    assert bench.press("engage") == "no planner"
    assert (bench.host.mode, bench.link.calls) == ("standby", [])


def test_shadowing_needs_states_and_a_pilot_but_no_willing_vehicle():
    bench = Bench()
    bench.link.report(objection="disarmed")
    assert "states are not coming" in bench.press("shadow")
    bench.ready().host.receive(Heartbeat("pilot", 0, "no planner"), bench.now_ns)
    assert bench.press("shadow") == "no planner"
    bench.run(0.1)
    assert bench.press("shadow") == ""
    assert bench.press("shadow") == "the mode is shadow"
    assert bench.run(1) == []
    assert [command.setpoint for command in bench.heard(Command)] == [GO] * 10


def test_only_a_vehicle_that_could_be_engaged_is_armed():
    assert Bench().host.arm(0) == "this vehicle needs no arming"
    link = Link()
    link.arm = lambda now_ns: f"asked at {now_ns}"
    bench = Bench(link)
    assert bench.host.arm(5) == "asked at 5"
    bench.press("stop")
    assert "clear it first" in bench.host.arm(6)


@pytest.mark.parametrize("button", ["stop", "disengage"])
def test_a_request_to_arm_is_withdrawn_with_no_setpoint(button):
    bench = Bench()
    bench.host.receive(Heartbeat("pilot", 0, "no planner"), bench.now_ns)
    assert bench.press(button) == ""
    assert bench.link.calls + bench.run(1) == [("release", ())]


def test_each_state_gets_one_setpoint_and_is_passed_on_with_its_episode():
    bench = Bench().driving()
    assert bench.run(0.5) == [("send", GO)] * 5
    assert bench.changes() == ["engaging (engage)", "engaged (granted)"]
    assert [state.episode for state in bench.heard(State)] == [0] * 6


def test_in_standby_the_gate_hears_nothing():
    bench = Bench().ready()
    bench.press("stop")
    assert ({entry.stream for entry in bench.entries}, bench.heard(Reset)) == ({"vehicle"}, [])


@pytest.mark.parametrize(("late_ns", "mode"), [(0, "engaged"), (1, "standby")])
def test_a_deadman_switch_that_falls_silent_is_let_go(late_ns, mode):
    bench = Bench(deadman_s=0.125).ready()
    bench.host.hold(True, bench.now_ns - at(0.125) - late_ns)
    assert (bench.press("engage") == "") is (mode == "engaged")
    bench = Bench(deadman_s=0.125).driving()
    bench.host.poll(bench.now_ns + at(0.025) + late_ns)
    assert bench.host.mode == mode


def test_letting_go_of_the_deadman_switch_stops_it_until_it_is_engaged_again():
    bench = Bench(deadman_s=0.5).driving()
    bench.host.hold(False, bench.now_ns)
    assert bench.run(0.01) == [("release", STOP)]
    bench.host.hold(True, bench.now_ns)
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
    assert (bench.run(0.1), bench.host.mode) == ([("send", STOP)] * 2, "engaged")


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
    bench.host.receive(State(0, bench.now_ns + 1, track.seen(), "no fix"), bench.now_ns)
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
    assert bench.host.mode == "engaged"
    bench.run(0.01)
    assert bench.changes()[-1] == "backup (fault: state_timeout)"


@pytest.mark.parametrize(("handover_s", "lasts_s"), [(1.0, 1.0), (0.0, 0.2)])
def test_a_backup_that_lasts_hands_over_but_never_within_two_periods(handover_s, lasts_s):
    bench = Bench(handover_s=handover_s).driving()
    bench.readings = {}
    bench.run(0.1 + lasts_s - 0.01)
    assert bench.host.mode == "backup"
    assert bench.run(1) == [("release", STOP)]
    assert bench.changes()[-1] == "taken_over (backup_lasted: invalid_state blind)"


def test_a_halt_is_no_fault():
    bench = Bench().driving()
    bench.host.hear("stop", bench.now_ns)
    assert (bench.run(3), bench.host.mode) == ([("send", STOP)] * 30, "engaged")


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
    bench.host.close(bench.now_ns)
    assert (bench.link.calls, bench.changes()[-1]) == ([("release", stop)], "standby (shutdown)")
    ending = [type(entry.event) for entry in bench.entries if entry.stream == "gate"][-3:]
    assert ending == [Shutdown, Command, Reset]


def test_a_grant_that_comes_as_it_closes_starts_nothing():
    bench = Bench().ready()
    bench.link.engage = lambda _: None
    bench.press("engage")
    bench.link.asked = True
    bench.host.close(bench.now_ns)
    assert bench.changes() == ["engaging (engage)", "standby (shutdown)"]


def test_engaging_from_shadow_forgets_what_was_only_tried():
    bench = Bench().ready()
    bench.press("shadow")
    bench.host.hear("stop", bench.now_ns)
    bench.driving()
    assert bench.heard(Reset) == [Reset(0), Reset(NO_EPISODE), Reset(1)]


@pytest.mark.parametrize("method", ["send", "poll"])
def test_a_link_that_raises_is_named_once_and_latches(method):
    bench = Bench().driving()
    setattr(bench.link, method, broken)
    bench.run(3)
    assert (bench.host.mode, bench.heard(Incident)) == ("taken_over", [UNPLUGGED])
    assert bench.changes()[2].endswith("OSError('unplugged'))")
    delattr(bench.link, method)
    bench.press("clear")
    bench.driving()


@pytest.mark.parametrize(("method", "mode"), [("engage", "engaging"), ("release", "standby")])
def test_a_link_that_raises_on_a_change_of_mode_is_named(method, mode):
    bench = Bench().ready()
    setattr(bench.link, method, broken)
    bench.press("engage" if method == "engage" else "disengage")
    assert (bench.host.mode, bench.heard(Incident)) == (mode, [UNPLUGGED])


def test_it_lets_go_with_a_stop_even_if_the_domain_raises():
    bench = Bench().driving()
    bench.domain.envelope.backup = None
    bench.readings = {}
    assert bench.run(0.1) == []  # the gate has no setpoint to give
    bench.host.close(bench.now_ns)
    assert bench.link.calls == [("release", (0, 0))]


def test_the_vehicles_news_is_recorded_and_only_incidents_are_told():
    bench, news = Bench(), (UNPLUGGED, Manual(1.0))
    bench.link.report(news=news)
    bench.run(0.01)
    assert (tuple(entry.event for entry in bench.entries), bench.told) == (news, [UNPLUGGED])


def replies(bench):
    return [reply.text for reply in bench.heard(Reply)]


@pytest.mark.parametrize("text", ["emergency stop", "E-STOP!", "hit the estop, there's a child"])
def test_any_wording_of_an_emergency_stop_latches_the_engagement(text):
    bench = Bench().driving()
    bench.host.hear(text, bench.now_ns)
    assert (bench.host.mode, set(bench.run(0.5))) == ("emergency_stop", {("send", STOP)})
    assert "clear it first" in bench.press("engage")
    bench.host.hear("clear", bench.now_ns)
    assert (bench.host.mode, len(replies(bench))) == ("standby", 2)


def test_a_goal_lifts_no_stop_and_that_is_said_once():
    bench = Bench().driving()
    bench.host.hear("hold on", bench.now_ns)
    for _ in range(3):
        assert bench.host.head_for((1.0, 1.0), bench.now_ns) == ""
        assert set(bench.run(0.2)) == {("send", STOP)}
    stopping, warning = replies(bench)
    assert (stopping, "lifts no stop" in warning) == ("Stopping.", True)
    assert "no mission was read back" in bench.host.confirm(bench.now_ns)
    bench.host.hear("resume", bench.now_ns)
    assert (bench.host.confirm(bench.now_ns), bench.run(0.2)[-1]) == ("", ("send", GO))


def test_a_goal_reaches_gate_and_pilot_only_in_an_episode():
    bench = Bench().ready()
    assert bench.host.head_for((1.0, 1.0), bench.now_ns) == "the vehicle is not engaged"
    bench.driving().host.receive(Goal(7, (2.0, 3.0)), bench.now_ns)
    noted = [(each.stream, each.event) for each in bench.entries if isinstance(each.event, Goal)]
    assert (bench.heard(Goal), noted) == ([Goal(0, (2.0, 3.0))], [("gate", Goal(0, (2.0, 3.0)))])


def test_a_stop_while_control_is_being_asked_for_withdraws_the_request():
    bench = Bench().ready()
    bench.link.engage = lambda now_ns: None  # the vehicle takes its time
    assert (bench.press("engage"), bench.host.mode) == ("", "engaging")
    bench.host.hear("wait!", bench.now_ns + at(0.01))
    assert bench.host.mode == "standby"


def test_each_episode_waits_for_its_opening_mission_to_be_read_and_confirmed():
    bench = Bench(opening="max 3 m/s").ready()
    bench.press("engage")
    (instruction,) = bench.heard(Instruction)
    assert (instruction.text, set(bench.run(0.3))) == ("max 3 m/s", {("send", STOP)})
    bench.host.receive(Briefing.of(instruction, Mission(max_speed_mps=3.0)), bench.now_ns)
    assert (bench.heard(Orders), set(bench.run(0.3))) == ([], {("send", STOP)})
    bench.host.confirm(bench.now_ns)
    assert (len(bench.heard(Orders)), bench.run(0.2)[-1]) == (1, ("send", GO))
    said = [type(each.event) for each in bench.entries if each.stream == "operator"]
    assert said == [Halt, Instruction, Briefing, Orders]
    bench.press("disengage")
    assert (len(bench.heard(Instruction)), len(replies(bench))) == (1, 2)


@pytest.mark.parametrize("late_ns", [0, 1])
def test_a_silent_pilot_is_neither_engaged_nor_given_words_to_have_read(late_ns):
    bench = Bench().driving()
    now_ns = bench.now_ns + at(PILOT_SILENT_S) + late_ns
    assert bench.host.pilot_objection(now_ns) == (NO_PILOT if late_ns else "")
    bench.host.hear("max 1 m/s", now_ns)
    assert len(bench.heard(Instruction)) == 1 - late_ns
    assert replies(bench) == [f"Refused: {NO_PILOT}."] * late_ns


def test_a_damaged_message_is_named_once_and_gets_the_backup():
    bench = Bench().driving()
    bench.host.receive(Reset(3), bench.now_ns)  # which is not for the gate's host
    for _ in range(2):
        bench.host.receive(Damage("it is torn"), bench.now_ns)
    assert bench.run(0.2) == [("send", STOP), ("send", GO)]
    assert bench.heard(Incident) == [Incident("damaged_message", "it is torn")]
    assert bench.changes()[2] == "backup (fault: invalid_state it is torn)"


def test_damage_outlasts_a_state_that_the_gate_ignores_and_is_news_again_after_a_good_tick():
    bench = Bench().driving()
    for incidents in (1, 2):
        for _ in range(3):
            bench.host.receive(Damage("it is torn"), bench.now_ns)
            bench.host.receive(State(0, bench.now_ns, track.seen()), bench.now_ns)  # a repeat
            assert bench.run(0.1) == [("send", STOP)]
        assert (len(bench.heard(Incident)), bench.run(0.1)) == (incidents, [("send", GO)])


def test_damage_outside_an_episode_is_named_and_keeps_nobody_from_engaging():
    bench = Bench()
    bench.host.receive(Damage("zero"), bench.now_ns)
    bench.driving().host.receive(Damage("one"), bench.now_ns)
    bench.press("disengage")
    bench.host.receive(Damage("two"), bench.now_ns)
    assert [each.text for each in bench.driving().heard(Incident)] == ["zero", "one", "two"]


def test_a_domain_that_raises_on_a_valid_state_gives_the_backup_by_name():
    bench = Bench().driving()
    bench.host.hear("resume", bench.now_ns)
    bench.host.confirm(bench.now_ns)
    bench.domain.missions.confined = broken
    assert bench.run(0.1) == [("send", STOP)]
    assert bench.changes()[-1] == f"backup (fault: invalid_state {UNPLUGGED.text})"


def test_a_domain_whose_check_raises_refuses_engaging_and_missions_by_name():
    bench = Bench().driving()
    bench.domain.sensors.fault = broken
    bench.host.hear("max 1 m/s", bench.now_ns)
    assert "no valid state" in replies(bench)[0]
    bench.press("disengage")
    assert bench.press("engage") == UNPLUGGED.text


@pytest.mark.parametrize("over", [0, 1])
def test_a_state_too_large_for_any_transport_is_a_named_fault(over):
    bench = Bench().driving()
    room = LARGEST_STATE_BYTES - sum(each.nbytes for each in bench.readings.values())
    bench.readings = {**bench.readings, "camera": np.zeros(room + over, np.uint8)}
    assert bench.run(0.1) == [("send", STOP if over else GO)]
    assert ("33,554,433 bytes" in bench.changes()[-1]) == bool(over)
    assert bool(bench.heard(State)[-1].readings) != bool(over)


@pytest.mark.parametrize("odd", [None, [1.0], np.array(["text"]), np.float32(1)])
def test_a_reading_that_is_not_numbers_is_a_named_fault(odd):
    bench, fine = Bench().driving(), isinstance(odd, np.float32)
    bench.readings = {**bench.readings, "odd": odd}
    assert bench.run(0.1) == [("send", GO if fine else STOP)]
    assert ("'odd' is no array of numbers" in bench.changes()[-1]) != fine
    assert isinstance(bench.heard(State)[-1].readings.get("odd"), np.ndarray) == fine


class Simulation(Bench):
    """The same host round a simulator, whose states come as messages."""

    def __init__(self, **options):
        self.sent = []
        intake = {"keeps_early_words": True}
        super().__init__(SimulatorLink(self.sent.append), math.inf, intake=intake, **options)

    def tick(self, readings=None):
        """Gives what the simulator was sent."""
        self.now_ns += at(0.1)
        self.sent.clear()
        self.host.receive(self.heartbeat, self.now_ns)
        readings = track.seen() if readings is None else readings
        self.host.receive(State(0, self.now_ns, readings), self.now_ns)
        self.host.receive(track.proposal((3.0,), self.now_ns, self.host.episode), self.now_ns)
        self.host.poll(self.now_ns)
        return list(self.sent)

    def start(self, *start, **more):
        self.host.receive(Start(*start, **more), self.now_ns)
        return self


def test_a_simulator_engages_itself_for_each_episode_and_a_real_vehicle_never():
    simulation = Simulation()
    assert simulation.tick() == []
    for episode in (5, 9):
        simulation.start(episode).host.poll(simulation.now_ns + at(9))
        assert (simulation.host.mode, simulation.sent) == ("engaged", [])
        assert (simulation.tick(), simulation.host.due_ns) == ([GO], simulation.now_ns + at(0.25))
        simulation.sent.clear()
    assert simulation.start(10, shadow=True).tick() == []
    assert (simulation.start(NO_EPISODE).host.mode, simulation.tick()) == ("standby", [])
    assert simulation.heard(Reset) == [Reset(5), Reset(9), Reset(10), Reset(NO_EPISODE)]
    assert (len(simulation.heard(Command)), simulation.heard(Goal)) == (3, [])
    real = Bench().ready()
    real.host.receive(Start(0), real.now_ns)
    assert (real.host.mode, real.run(0.5)) == ("standby", [])


def test_a_simulator_is_never_handed_over_and_its_record_has_no_modes():
    simulation = Simulation().start(0)
    assert simulation.tick() == [GO]
    assert [simulation.tick({}) for _ in range(100)] == [[STOP]] * 100
    simulation.host.receive(Damage("it is torn"), simulation.now_ns)
    assert [simulation.tick(), simulation.tick()] == [[STOP], [GO]]
    assert simulation.changes() == ["backup (fault: invalid_state blind)", "engaged (recovered)"]
    noted = [each.event for each in simulation.entries if each.stream == "vehicle"]
    assert noted == [Incident("damaged_message", "it is torn")]
    simulation.host.close(simulation.now_ns)
    assert simulation.sent[-1] == STOP


def test_a_simulator_begins_with_its_goal_and_its_mission_and_then_hears_early_words():
    simulation = Simulation()
    simulation.host.hear("max 2 m/s", simulation.now_ns)
    simulation.start(0, track.seen(), (4.0, 0.0), "max 3 m/s").tick()
    (first,) = simulation.heard(Instruction)
    assert (simulation.heard(Goal), first.text) == ([Goal(0, (4.0, 0.0))], "max 3 m/s")
    simulation.host.receive(Briefing.of(first), simulation.now_ns)
    assert simulation.heard(Instruction)[-1].text == "max 2 m/s"
    assert simulation.tick() == [STOP]


def test_early_words_are_heard_as_soon_as_there_is_a_state():
    simulation = Simulation()
    simulation.host.hear("max 2 m/s", simulation.now_ns)
    simulation.start(0, track.seen()).host.poll(simulation.now_ns)
    assert (len(simulation.heard(Instruction)), simulation.tick()) == (1, [STOP])


def test_a_simulators_emergency_stop_holds_within_its_episode():
    simulation = Simulation().start(0, track.seen())
    simulation.host.hear("emergency stop", simulation.now_ns)
    assert (simulation.tick(), simulation.host.mode) == ([STOP], "engaged")


@pytest.mark.parametrize(("same_vehicle", "kept"), [(True, (7.0,)), (False, ())])
def test_what_was_measured_carries_over_only_to_the_same_vehicle(same_vehicle, kept):
    simulation = Simulation(monitor=lambda delay_s, _: Monitor(delay_s, (7.0,))).start(0)
    simulation.tick()
    simulation.start(1, same_vehicle=same_vehicle)
    assert events(simulation.entries, "gate", Reset)[-1] == Reset(1, False, kept)

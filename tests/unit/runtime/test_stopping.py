"""A stop holds until the operator lifts it: at the desk, at the helm, and in a loop of your own."""

import threading
from dataclasses import replace

import pytest
from safety import track
from safety.bench import GO, STOP, Bench
from support import at, readings
from support.rooms import Room

import twinpilot
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.missions.intake import MissionIntake
from twinpilot.planners.process import PlannerProcess
from twinpilot.runtime.journal import Journal
from twinpilot.runtime.operator import Operator, Wires
from twinpilot.runtime.types import Briefing, Goal, Halt, Instruction, Mission, Orders

TO_THE_DOCK = {"mission": Mission(("dock",)), "stops": ((2.0, 0.0),)}
SLOWLY = {"mission": Mission(max_speed_mps=1.0)}
REFUSED = {"refusal": "it makes no sense"}
ROOM = Room(places={"dock": [2, 0]})


def new_desk(confirming=False, domain=ROOM.domain):
    desk = MissionIntake(domain, confirming=confirming)
    desk.begin(0)
    return desk


def read(desk, text, understood, hear=MissionIntake.hear):
    """Gives the kinds of event before the reading and after it, and the last reply."""
    heard = hear(desk, text, ROOM.readings(), 0)
    answered = desk.receive(replace(Briefing.of(heard.instruction), **understood), 0)
    return list(map(type, heard.events)), list(map(type, answered.events)), answered.reply


@pytest.mark.parametrize(
    ("understood", "after"),
    [
        (TO_THE_DOCK, [Briefing, Orders]),
        (SLOWLY, [Briefing, Orders, Halt]),
        (REFUSED, [Briefing, Halt]),
    ],
)
@pytest.mark.parametrize("words", [["stop at the dock"], ["stop", "the dock, slowly"]])
def test_only_a_mission_with_somewhere_to_go_lifts_a_stop(words, understood, after):
    desk = new_desk()
    for text in words[:-1]:
        assert desk.hear(text, {}, 0) == ([Halt(0)], twinpilot.Reply(True, "Stopping."))
    before, events, reply = read(desk, words[-1], understood)
    assert (before, events) == ([Instruction] if words[1:] else [Halt, Instruction], after)
    assert ("stays stopped" in reply.text) == desk.halted == (Halt in after)


@pytest.mark.parametrize("text", ["don't move", "wait, go to the dock", "la " * 300 + "stop"])
def test_a_stop_voids_what_is_being_read_or_waits_to_be_confirmed(text):
    desk = new_desk(confirming=True)
    first = desk.hear("go dock", ROOM.readings(), 0).instruction
    events, reply = desk.hear(text, ROOM.readings(), 0)
    assert (events[0], "dropped" in reply.text) == (Halt(0), True)
    assert desk.receive(replace(Briefing.of(first), **TO_THE_DOCK), 0).events == []
    desk.hear("stop", {}, 0)
    read(desk, "go dock", TO_THE_DOCK)
    desk.hear(text, ROOM.readings(), 0)
    assert (desk.confirm(0), desk.halted) == (None, True)


def test_on_a_vehicle_a_stop_is_lifted_only_by_the_confirmation():
    desk = new_desk(confirming=True)
    desk.hear("halt", {}, 0)
    assert (list(map(type, desk.hear("resume", {}, 0).events)), desk.halted) == ([Briefing], True)
    assert (desk.confirm(0).events, desk.halted) == ([Orders(0, Mission())], False)


@pytest.mark.parametrize(
    ("stopped", "text", "understood", "halted"),
    [
        (False, "max 1 m/s", SLOWLY, False),
        (False, "go to the dock and stop there", TO_THE_DOCK, False),
        (False, "wait, max 1 m/s", SLOWLY, True),
        (False, "go somewhere", REFUSED, True),
        (True, "go dock", TO_THE_DOCK, True),
    ],
)
def test_the_opening_words_lift_their_own_hold_and_no_other(stopped, text, understood, halted):
    desk = MissionIntake(ROOM.domain, confirming=False)
    if stopped:
        desk.hear("stop", {}, 0)  # before the first episode
    assert desk.begin(0).events == [Halt(0)] * stopped
    before, after, _ = read(desk, text, understood, MissionIntake.open_with)
    assert (before, Halt in after, desk.halted) == ([Instruction], halted, halted)


@pytest.mark.parametrize(
    ("scenario", "settings", "words"),
    [
        ("highway", {}, "slows to its lowest speed, 20 m/s"),
        ("highway", {"domain.speeds": [0, 10, 20, 30]}, "Stopping."),
        ("frozenlake", {}, "cannot stop"),
    ],
)
def test_the_answer_to_a_stop_says_what_the_vehicle_does(scenario, settings, words):
    desk = new_desk(domain=build_domain(load_scenario(scenario, settings)))
    for text in ("stop", "cancel", "emergency stop"):
        reply = desk.hear(text, readings(), 0).reply.text
        assert (words in reply, "Stopping" in reply) == (True, words == "Stopping.")


def test_a_plug_in_whose_backup_keeps_moving_does_not_claim_to_stop():
    desk = new_desk(domain=replace(track.build(halted=lambda _: STOP), missions=None))
    assert "cannot stop" in desk.hear("stop", {}, 0).reply.text


def operator_of(bench):
    def order(event):
        if isinstance(event, Orders | Halt):
            bench.helm.handle(event, bench.now_ns)

    desk, told = MissionIntake(replace(bench.domain, missions=None), confirming=True), []
    wires = Wires(lambda _: False, order, told.append)
    operator = Operator(desk, Journal("operator", None), wires, bench.helm)
    operator.begin(bench.helm.episode, bench.now_ns)
    return operator, told


@pytest.mark.parametrize("text", ["emergency stop", "E-STOP!", "hit the estop, there's a child"])
def test_on_a_vehicle_any_wording_of_an_emergency_stop_latches_the_helm(text):
    bench = Bench().driving()
    operator, told = operator_of(bench)
    operator.hear(text, {}, bench.now_ns)
    assert (bench.helm.mode, set(bench.run(0.5))) == ("emergency_stop", {("send", STOP)})
    assert "clear it first" in bench.press("engage")
    operator.hear("clear", {}, bench.now_ns)
    assert (bench.helm.mode, len(told)) == ("standby", 2)


def test_on_a_vehicle_a_goal_lifts_no_stop_and_that_is_said_once():
    bench = Bench().driving()
    operator, told = operator_of(bench)
    operator.hear("hold on", {}, bench.now_ns)
    for _ in range(3):
        bench.helm.handle(Goal(bench.helm.episode, (1.0, 1.0)), bench.now_ns)
        operator.note_goal()
        assert set(bench.run(0.2)) == {("send", STOP)}
    assert (told[0], len(told), "lifts no stop" in told[1]) == ("Stopping.", 2, True)
    operator.hear("resume", {}, bench.now_ns)
    assert (operator.confirm(bench.now_ns), bench.run(0.2)[-1]) == ("", ("send", GO))


def test_a_stop_while_control_is_being_asked_for_withdraws_the_request():
    bench = Bench().ready()
    bench.link.engage = lambda now_ns: None  # the vehicle takes its time
    operator, _ = operator_of(bench)
    assert (bench.press("engage"), bench.helm.mode) == ("", "engaging")
    operator.hear("wait!", {}, bench.now_ns + at(0.01))
    assert bench.helm.mode == "standby"


@pytest.fixture(scope="module")
def rover():
    settings = {"planner.proposer": "none", "mission.model": None, "pilot.stuck": 1}
    site = {"domain.places": {"dock": [2, 0]}, "domain.stuck_after": None}
    with twinpilot.Agent("rover", settings | site) as agent:
        yield agent


@pytest.fixture
def agent(rover):
    rover.say("clear")
    rover.reset()
    assert rover.head_for((9, 0)).accepted
    assert drives(rover)
    return rover


def drives(agent):
    return agent.step(ROOM.readings()).setpoint[0] > 0


def test_a_goal_is_kept_through_a_long_stop_and_never_lifts_it(agent, caplog):
    agent.say("there is a child, stop")
    assert not any(drives(agent) for _ in range(round(2 / agent.period)))  # twice `pilot.stuck`
    assert (agent.say("resume").accepted, drives(agent), agent.goal_fate) == (True, True, None)
    agent.say("stop")
    for goal in [(9, 0), (9, 0), (8, 1)]:
        assert (agent.head_for(goal).accepted, drives(agent)) == (False, False)
    assert caplog.text.count("lifts no stop") == 1
    assert (agent.say("carry on").accepted, drives(agent)) == (True, True)


@pytest.mark.parametrize("cry", ["get away from her", "not so fast"])
def test_a_cry_halts_and_a_question_does_not_resume(agent, cry):
    for text in (cry, "resume?"):
        assert ("say 'resume'" in agent.say(text).text, drives(agent)) == (True, False)


def test_the_reply_names_what_is_left_undone():
    *_, reply = read(new_desk(), "check dock for leaks", TO_THE_DOCK | {"undone": "No check."})
    assert reply.text == "Go to dock, and hold there. No check."


def test_cancel_forgets_the_goal_and_a_reset_the_stop(agent):
    agent.say("cancel")
    assert (agent.say("resume").accepted, drives(agent)) == (True, False)
    agent.say("stop")
    agent.reset()
    assert (agent.head_for((9, 0)).accepted, drives(agent)) == (True, True)


def test_an_emergency_stop_outlasts_all_but_clear(agent):
    assert "until 'clear'" in agent.say("e-stop").text
    for text in ("resume", "go dock", "stop at the dock"):
        assert (agent.say(text).accepted, drives(agent)) == (False, False)
    agent.reset()
    assert (agent.head_for((9, 0)).accepted, drives(agent)) == (False, False)
    assert (agent.say("clear").accepted, drives(agent)) == (True, False)
    assert (agent.say("resume").accepted, drives(agent)) == (True, True)


def test_a_stop_from_another_thread_overtakes_a_mission_that_is_being_read(agent, monkeypatch):
    wait_for_briefing, replies = PlannerProcess.wait_for_briefing, []

    def interrupted(planner, instruction):
        shouting = threading.Thread(target=lambda: replies.append(agent.say("STOP")))
        shouting.start()
        shouting.join(10)
        return wait_for_briefing(planner, instruction)

    monkeypatch.setattr(PlannerProcess, "wait_for_briefing", interrupted)
    assert (agent.say("go dock").accepted, replies[0].accepted) == (False, True)
    assert not drives(agent)


def test_a_decision_holds_the_setpoint_that_was_checked():
    settings = {"planner.proposer": "none", "domain.max_speed": 0.27}  # its float32 is higher
    with twinpilot.Agent("rover", settings) as agent:
        agent.head_for((9, 0))
        decision = agent.step(ROOM.readings())
    assert decision.setpoint == tuple(decision.action.tolist())
    assert (0.2699 < decision.setpoint[0] <= 0.27, decision.reason) == (True, "passed")

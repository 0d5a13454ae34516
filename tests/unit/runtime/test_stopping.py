"""A stop holds until the operator lifts it: in the intake, and in a loop of your own."""

import threading
from dataclasses import replace

import pytest
from safety import track
from safety.bench import STOP
from support import readings
from support.rooms import Room

import twinpilot
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.missions.intake import MissionIntake
from twinpilot.planners.process import PlannerProcess
from twinpilot.runtime.types import Briefing, Halt, Instruction, Mission, Orders

TO_THE_DOCK = {"mission": Mission(("dock",)), "stops": ((2.0, 0.0),)}
SLOWLY = {"mission": Mission(max_speed_mps=1.0)}
REFUSED = {"refusal": "it makes no sense"}
ROOM = Room(places={"dock": [2, 0]})


def new_intake(confirming=False, domain=ROOM.domain):
    intake = MissionIntake(domain, to_confirm="Confirm it." if confirming else "")
    intake.begin(0)
    return intake


def read(intake, text, understood, hear=MissionIntake.hear):
    """Gives the kinds of event before the reading and after it, and the last reply."""
    heard = hear(intake, text, ROOM.readings(), 0)
    answered = intake.receive(replace(Briefing.of(heard.instruction), **understood), 0)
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
    intake = new_intake()
    for text in words[:-1]:
        assert intake.hear(text, {}, 0)[:2] == ([Halt(0)], twinpilot.Reply(True, "Stopping."))
    before, events, reply = read(intake, words[-1], understood)
    assert (before, events) == ([Instruction] if words[1:] else [Halt, Instruction], after)
    assert ("stays stopped" in reply.text) == intake.halted == (Halt in after)


@pytest.mark.parametrize("text", ["don't move", "wait, go to the dock", "la " * 300 + "stop"])
def test_a_stop_voids_what_is_being_read_or_waits_to_be_confirmed(text):
    intake = new_intake(confirming=True)
    first = intake.hear("go dock", ROOM.readings(), 0).instruction
    events, reply, *_ = intake.hear(text, ROOM.readings(), 0)
    assert (events[0], "dropped" in reply.text) == (Halt(0), True)
    assert intake.receive(replace(Briefing.of(first), **TO_THE_DOCK), 0).events == []
    intake.hear("stop", {}, 0)
    read(intake, "go dock", TO_THE_DOCK)
    intake.hear(text, ROOM.readings(), 0)
    assert (intake.confirm(0).events, intake.halted) == ([], True)


def test_on_a_vehicle_a_stop_is_lifted_only_by_the_confirmation():
    intake = new_intake(confirming=True)
    intake.hear("halt", {}, 0)
    assert (list(map(type, intake.hear("resume", {}, 0).events)), intake.halted) == (
        [Briefing],
        True,
    )
    assert (intake.confirm(0).events, intake.halted) == ([Orders(0, Mission())], False)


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
    intake = MissionIntake(ROOM.domain)
    if stopped:
        intake.hear("stop", {}, 0)  # before the first episode
    assert intake.begin(0).events == [Halt(0)] * stopped
    before, after, _ = read(intake, text, understood, MissionIntake.open_with)
    assert (before, Halt in after, intake.halted) == ([Instruction], halted, halted)


@pytest.mark.parametrize(
    ("scenario", "settings", "words"),
    [
        ("highway", {}, "slows to its lowest speed, 20 m/s"),
        ("highway", {"domain.speeds": [0, 10, 20, 30]}, "Stopping."),
        ("frozenlake", {}, "cannot stop"),
    ],
)
def test_the_answer_to_a_stop_says_what_the_vehicle_does(scenario, settings, words):
    intake = new_intake(domain=build_domain(load_scenario(scenario, settings)))
    for text in ("stop", "cancel", "emergency stop"):
        reply = intake.hear(text, readings(), 0).reply.text
        assert (words in reply, "Stopping" in reply) == (True, words == "Stopping.")


def test_a_plug_in_whose_backup_keeps_moving_does_not_claim_to_stop():
    intake = new_intake(domain=replace(track.build(halted=lambda _: STOP), missions=None))
    assert "cannot stop" in intake.hear("stop", {}, 0).reply.text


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


def test_words_that_come_before_a_simulation_begins_are_read_in_turn():
    intake = MissionIntake(ROOM.domain, keeps_early_words=True)
    texts, asked = ["avoid the crane", "go to the dock and stop there"], []
    held = [intake.hear(text, {}, 0).events for text in texts]
    assert (held, intake.take_early_words({}, 0)) == ([[], [Halt(-1)]], None)
    intake.begin(0)
    for understood in (SLOWLY, TO_THE_DOCK):
        asked.append(intake.take_early_words(ROOM.readings(), 0).instruction)
        assert (intake.halted, intake.take_early_words(ROOM.readings(), 0)) == (True, None)
        last = intake.receive(replace(Briefing.of(asked[-1]), **understood), 0).events[-1]
    assert ([each.text for each in asked], last.stops) == (texts, TO_THE_DOCK["stops"])


def test_an_emergency_stop_drops_early_words_and_latches():
    intake = MissionIntake(ROOM.domain, keeps_early_words=True)
    intake.hear("go to pad B", {}, 0)
    assert "Dropped for this stop: go to pad B" in intake.hear("e-stop", {}, 0).reply.text
    assert (intake.begin(0).events, intake.take_early_words(ROOM.readings(), 0)) == (
        [Halt(0)],
        None,
    )
    assert "stop is latched" in intake.hear("resume", ROOM.readings(), 0).reply.text


def test_the_reply_names_what_is_left_undone():
    *_, reply = read(new_intake(), "check dock for leaks", TO_THE_DOCK | {"undone": "No check."})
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

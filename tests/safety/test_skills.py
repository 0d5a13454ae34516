"""What the gate's host does for a mission: its skills, its events and its progress."""

from dataclasses import replace

import pytest

from safety import track
from safety.bench import Bench
from safety.test_legs import HOME, MISSION, A, Goals
from twinpilot.runtime.skills import SimulatedSkills
from twinpilot.runtime.types import (
    NO_EPISODE,
    Briefing,
    Instruction,
    Mission,
    Progress,
    Reset,
    Signal,
    SkillCall,
    SkillResult,
    State,
)


class Camera(SimulatedSkills):
    cancelled = 0

    def cancel(self):
        self.cancelled += 1


def with_a_camera(**options):
    bench = Bench(intake={"to_confirm": ""}, **options)
    bench.camera = Camera({"photo": "success"})
    bench.host.skills.add(bench.camera)
    return bench


def brief(bench, **answer):
    bench.host.hear("keep left", bench.now_ns)
    briefing = Briefing.of(bench.heard(Instruction)[-1], Mission())
    bench.host.receive(replace(briefing, **answer), bench.now_ns)


def call(bench, episode=0):
    bench.host.receive(SkillCall(episode, 7, "photo"), bench.now_ns)
    bench.run(0.1)
    return bench.heard(SkillResult)


def test_a_skill_is_done_and_its_answer_comes_before_the_next_state():
    bench = with_a_camera().driving()
    assert call(bench) == [SkillResult(0, 7, True)]
    assert isinstance(bench.told[bench.told.index(SkillResult(0, 7, True)) + 1], State)
    brief(bench)
    assert bench.heard(Instruction)[-1].skills == ("photo",)


def test_a_call_that_crosses_a_stop_waits_until_that_is_lifted():
    bench = with_a_camera().driving()
    bench.host.hear("stop", bench.now_ns)
    assert call(bench) == []
    bench.host.hear("resume", bench.now_ns)
    bench.run(0.1)
    assert bench.heard(SkillResult) == [SkillResult(0, 7, True)]


@pytest.mark.parametrize("when", ["shadowing", "in another episode"])
def test_no_skill_is_done_unless_the_vehicle_is_being_driven(when):
    bench = with_a_camera().ready()
    assert bench.press("shadow" if when == "shadowing" else "engage") == ""
    (result,) = call(bench, episode=int(when == "in another episode"))
    assert (result.success, result.text) == (False, "the vehicle is not being driven")


@pytest.mark.parametrize(
    ("act", "cancels"),
    [
        (lambda bench: bench.host.hear("cancel", bench.now_ns), True),
        (lambda bench: bench.host.head_for(A, bench.now_ns), True),
        (lambda bench: brief(bench, stops=(A,)), True),
        (lambda bench: bench.press("stop"), True),
        (lambda bench: bench.host.hear("stop", bench.now_ns), False),
        (brief, False),
    ],
)
def test_a_skill_is_broken_off_with_its_task_but_not_by_a_pause_or_a_limit(act, cancels):
    bench = with_a_camera().driving()
    before = bench.camera.cancelled
    act(bench)
    assert bench.camera.cancelled - before == cancels


def test_closing_breaks_skills_off_even_with_no_episode():
    bench = with_a_camera()
    bench.host.close(bench.now_ns)
    assert bench.camera.cancelled == 1


def test_the_pilot_hears_each_change_of_an_event_and_what_holds_as_an_episode_begins():
    bench = Bench()
    for event, holds in [("fog", False), ("rain", True), ("rain", True), ("wind", True)]:
        bench.host.signal(event, holds)
    bench.host.signal("wind", False)
    changes = [("rain", True), ("wind", True), ("wind", False)]
    assert bench.heard(Signal) == [Signal(NO_EPISODE, *each) for each in changes]
    bench.driving()
    assert bench.heard(Signal | Reset)[3:] == [Reset(0), Signal(0, "rain", True)]


def test_a_failure_is_repaired_only_from_a_stage_that_the_vehicle_can_be_in():
    bench = with_a_camera(goals=Goals())
    bench.readings = track.showing(pose=HOME)
    brief(bench.driving(), automaton=MISSION.automaton)
    failed = Progress(0, 0, MISSION.automaton.serial, 1, "step 2", failure="no film")
    for position, stages in [(HOME, []), (A, [1])]:
        bench.readings = track.showing(pose=position)
        bench.run(0.1)
        bench.host.receive(failed, bench.now_ns)
        assert [each.stage for each in bench.heard(Instruction) if each.failure] == stages
    assert bench.heard(Instruction)[-1].home == HOME

"""Missions under way: their steps, their interrupts, and how they carry on after a failure."""

from dataclasses import replace

import pytest
from support import at
from support.sites import Site

from twinpilot.missions.program import Program
from twinpilot.missions.reading.interpreter import Understanding
from twinpilot.runtime.types import Progress, SkillResult

NO_REPAIR = {"repair": False}
CONFIRM = "Confirm it."


def step(site):
    return site.executor.stage.text.partition("(")[2].removesuffix(")") or site.executor.stage.text


def failures(site):
    return [each.failure for each in site.told(Progress) if each.failure]


def test_an_inspection_is_done_step_by_step():
    site = Site().order("repeat 2 { go A, B { wait 1 s; do photo } }; go home; land").run(60)
    assert site.done == [*["A", "photo", "B", "photo"] * 2, "home"]
    assert (step(site), site.fate) == ("mission complete", "goal_reached")
    assert [each.text for each in site.told(Progress)][:3] == [
        "step 2 (go A)",
        "step 3 (wait 1 s)",
        "step 4 (do photo)",
    ]


def test_home_is_where_the_vehicle_set_off_and_not_where_it_was_told():
    site = Site().order("go C").run(10).order("go home").run(10)
    assert site.pose[:2] == [0, 0]


def test_a_wait_lasts_its_time():
    site = Site().order("wait 5 s; do photo")
    assert (site.run(5).done[:], site.run(1).done) == ([], ["photo"])


def test_a_wait_ends_with_its_event():
    site = Site().order("wait for rain; do photo").run(50)
    assert (site.done[:], site.signal("rain").run(0.5).done) == ([], ["photo"])


@pytest.mark.parametrize(
    "text",
    [
        "wait for rain; go A",
        "repeat until rain { wait 1 s }; go A",
        "repeat until not low { wait 1 s }; go A",
    ],
)
def test_an_event_that_never_comes_leaves_the_vehicle_at_rest(text):
    site = Site()
    site.battery = 0.2
    assert not failures(site.order(text).run(59))
    assert "did not come in 60 s" in failures(site.run(20))[0]
    assert (site.fate, site.done, site.executor.resting) == ("wait_timed_out", [], True)
    assert "The vehicle rests" in site.replies[-1].text


def test_a_loop_may_wait_for_the_battery_to_run_down():
    site = Site().order("repeat until low { wait 10 s }; go A").run(100)
    site.battery = 0.2
    assert (site.run(20).done, failures(site)) == (["A"], [])


def test_a_wait_with_a_time_goes_on_unless_it_has_a_branch():
    assert Site().order("wait for rain within 2 s; go A").run(10).done == ["A"]
    branching = "wait for rain within 2 s; if failed { go D } else { go A }"
    assert Site().order(branching).run(10).done == ["D"]


@pytest.mark.parametrize(("skill", "why"), [("grab", "failed"), ("call", "gave no answer in 3 s")])
def test_a_skill_that_fails_or_hangs_takes_the_branch_or_ends_the_mission(skill, why):
    site = Site().order(f"do {skill}; if failed {{ go D }} else {{ go A }}").run(10)
    assert (site.done, site.told(Progress)[1].cause) == ([skill, "D"], f"'{skill}' {why}")
    site = Site(mission=NO_REPAIR).order(f"do {skill}; go A").run(20)
    assert (site.done, site.fate, failures(site)) == ([skill], "skill_failed", [f"'{skill}' {why}"])


def test_a_late_answer_is_not_taken_for_the_next_call():
    site = Site(mission=NO_REPAIR).order("do call; if failed { do call }; go A").run(5)
    site.executor.hear(SkillResult(0, 1, True))
    assert site.run(20).done == ["call", "call"]


def test_a_skills_answer_is_never_an_instruction():
    site = Site(mission=NO_REPAIR).order("do call; go A").run(1)
    site.executor.hear(SkillResult(0, 1, False, "go B; land"))
    assert (site.run(20).done, failures(site)) == (["call"], ["'call' failed (go B; land)"])


@pytest.mark.parametrize(
    ("text", "done"),
    [
        ("go either A, D { do photo }", ["D", "photo"]),
        ("go B, A, C; if failed { go D }", ["B", "D"]),
        ("repeat 2 { go A; if failed { do photo } }", ["photo", "photo"]),
    ],
)
def test_a_blocked_place_takes_the_programs_own_branch(text, done):
    site = Site()
    site.shut = {"A"}
    assert (site.order(text).run(40).done, len(site.briefings)) == (done, 1)


@pytest.mark.parametrize("is_stepped", [True, False])
@pytest.mark.parametrize("text", ["wait 3 s; do photo", "do call; if failed { do photo }"])
def test_time_stands_still_during_a_stop(text, is_stepped):
    site = Site().order(text).run(2).order("stop").run(100 * is_stepped)
    site.now_ns += at(100)
    assert "photo" not in site.order("resume").run(1).done
    assert "photo" in site.run(2).done


def test_a_leg_is_not_given_up_during_a_stop_and_nothing_interrupts_one():
    site = Site().order("go B; whenever rain { go D }").run(1).order("stop").signal("rain").run(30)
    assert step(site) == "go B"
    assert site.signal("rain", False).order("resume").run(10).done == ["B"]


def test_a_cancelled_mission_is_not_resumed():
    assert Site().order("go B").run(1).order("cancel").order("resume").run(20).done == []


def test_a_low_battery_takes_the_place_of_the_rest():
    site = Site().order("go A, B, C; whenever low { go home; land }").run(4)
    site.battery = 0.29
    assert (site.run(30).done, step(site)) == (["A", "home"], "mission complete")
    assert "step 2 (go home), since 'low'" in map(str, site.told(Progress))


def test_a_vehicle_that_holds_at_the_end_still_comes_home_and_one_that_has_landed_stays():
    holding = Site().order("go A; whenever low { go home }").run(10)
    parked = Site().order("go A; land; whenever low { go home }").run(10)
    holding.battery = parked.battery = 0.2
    assert (holding.run(10).done, parked.run(10).done) == (["A", "home"], ["A"])


def test_a_rule_that_resumes_acts_once_each_time_that_its_event_comes():
    site = Site().order("wait 50 s; whenever rain { do photo; resume }").signal("rain").run(10)
    assert site.done == ["photo"]
    assert site.signal("rain", False).run(1).signal("rain").run(10).done == ["photo"] * 2


def test_what_was_interrupted_at_a_place_is_finished_there():
    text = "go A { wait 5 s; do photo }; go B; whenever rain { go D; resume }"
    assert Site().order(text).run(4).signal("rain").run(30).done == ["A", "D", "A", "photo", "B"]


def test_a_zone_does_not_close_round_a_vehicle_that_was_interrupted_in_leaving_it():
    site = Site(keep_clear=5).order("go A; go C avoiding A; whenever rain { wait 1 s; resume }")
    assert site.run(3).executor.stage.kind == "leave"
    site.shut = {"C"}
    stage = site.signal("rain").run(3).executor.stage
    assert (stage.kind, stage.limits.avoid) == ("leave", ())


def test_only_an_earlier_rule_breaks_into_a_later_one():
    text = "wait 50 s; whenever rain { go B }; whenever alarm { go C }"
    assert Site().order(text).signal("rain").run(1).signal("alarm").run(20).done == ["B"]
    assert Site().order(text).signal("alarm").run(1).signal("rain").run(20).done == ["B"]


def test_a_rule_waits_for_a_skill_and_still_acts_after_a_failure():
    text = "do call; whenever rain { go D }"
    site = Site(mission=NO_REPAIR).order(text).run(1).signal("rain").run(2)
    assert step(site) == "do call"
    assert site.run(10).done == ["call", "D"]


def test_a_loop_of_tests_alone_neither_holds_up_the_tick_nor_floods_the_operator():
    site = Site().order("repeat forever { if rain { do photo }; if alarm { go A } }").run(20)
    assert len(site.told(Progress)) == 2
    assert site.signal("alarm").run(3).done == ["A"]


@pytest.mark.parametrize(
    ("text", "done"),
    [
        ("go A { do photo }; go B", ["B"]),
        ("go B, A; land", ["B", "home"]),
        ("go B, A, C; avoid C until A", ["B", "home"]),
        ("go B, A; repeat 2 { do photo; go C }", ["B", "home"]),
        ("go A; wait for rain; go B", []),
        ("do grab; go B", ["grab", "grab", "B"]),
        ("go B, A", ["B"]),
    ],
)
def test_a_failure_with_no_branch_is_repaired_within_the_rules(text, done):
    site = Site()
    site.shut = {"A"}
    assert site.order(text).run(60).done == done


def test_a_handler_that_has_had_its_turn_gets_another_from_a_new_mission_but_not_from_a_repair():
    site = Site().signal("rain")
    site.shut = {"A"}
    rule = "whenever rain { do photo; resume }"
    assert site.order(f"go A, B; {rule}").run(60).done == ["photo", "B"]
    assert site.order(f"go C; {rule}").run(30).done == ["photo", "B", "photo", "C"]


def failed_on_a_vehicle(text="go A, B; whenever rain { go D }"):
    site = Site(to_confirm=CONFIRM).order(text)
    site.shut = {"A"}
    assert site.confirm() == ""
    return site


def test_on_a_real_vehicle_a_repair_waits_for_a_yes():
    site = failed_on_a_vehicle("go A, B").run(30)
    assert site.replies[-1].text == (
        f"Step 1 (go A) has failed: goal unreachable. Instead: Go to B, and hold there. {CONFIRM}"
    )
    assert (site.done[:], site.confirm(), site.run(10).done) == ([], "", ["B"])


def test_a_repair_is_void_once_the_mission_has_moved_on():
    site = failed_on_a_vehicle().run(10).signal("rain").run(1)
    assert "moved on" in site.confirm()
    assert site.run(20).done == ["D"]


def test_a_repair_that_a_stop_has_dropped_is_proposed_again_on_resuming():
    site = failed_on_a_vehicle().run(10).order("stop").run(5)
    assert site.confirm()
    assert site.order("resume").confirm() == ""
    assert (site.run(5).done[:], site.confirm(), site.run(10).done) == ([], "", ["B"])


def test_a_read_back_that_was_never_confirmed_does_not_bar_a_repair():
    site = failed_on_a_vehicle("wait 70 s; go A, B").order("go C").run(90)
    assert "Instead: Go to B" in site.replies[-1].text


@pytest.mark.parametrize("stage", [1, 99, -1])
def test_a_pilot_cannot_have_a_ban_repaired_away_by_lying_about_its_progress(stage):
    site = Site().order("go A; do photo; go B; avoid B until A").run(1)
    lie = replace(site.told(Progress)[-1], stage=stage, failure="it failed")
    assert site.intake.follow(lie, site.readings, site.now_ns).events == []
    assert site.order("stop").intake.halted


def test_a_rule_is_added_to_the_mission_under_way():
    site = Site().order("go A, B, C; whenever rain { land }").run(4)
    site.order("whenever rain { go D }")
    assert site.briefings[-1].automaton.program == "go B; go C; whenever rain { go D }"
    assert site.run(2).signal("rain").run(20).done == ["A", "B", "D"]


def test_a_rule_that_is_added_at_a_place_comes_back_there():
    site = Site().order("go A; wait 9 s; do photo").run(5)
    site.order("whenever rain { go B; resume }").run(1).signal("rain")
    assert site.run(40).done[-3:] == ["B", "A", "photo"]


def test_a_limit_that_bars_the_rest_holds_and_says_so():
    site = Site().order("go A, B").run(1).order("avoid B")
    assert site.replies[-1].accepted
    assert "What is left of the mission cannot be done" in site.replies[-1].text


def test_a_rule_lifts_no_stop_and_needs_a_mission():
    site = Site()
    assert "none is under way" in site.refusal("whenever rain { land }")
    site.order("go B").run(1).order("stop").order("avoid C after B")
    assert site.run(20).done == []
    assert "none is under way" in site.order("resume").run(20).refusal("avoid A until B")


def test_a_rule_that_conflicts_with_what_is_left_changes_nothing():
    site = Site().order("go A, B").run(1)
    assert "B is barred once A has been visited" in site.refusal("avoid B after A")
    assert site.run(20).done == ["A", "B"]


def test_a_rule_is_void_if_the_mission_moves_on_before_it_is_confirmed():
    site = Site(to_confirm=CONFIRM).order("go A, B")
    site.confirm()
    assert "moved on" in site.run(1).order("whenever rain { land }").run(3).confirm()


def test_a_limit_leaves_the_mission_as_it_is():
    site = Site().order("go A { wait 3 s; do photo }; go B").run(4).order("max 1 m/s")
    assert site.run(20).done == ["A", "photo", "B"]


def asked_which():
    site = Site()
    read, question = site.read, Understanding(Program(), "which?", choices=("go A", "go D"))
    site.read = lambda text: question if text == "go there" else read(text)
    assert "which?" in site.refusal("go there")
    return site


@pytest.mark.parametrize(("answer", "place"), [("1", "A"), ("2", "D"), ("The second one.", "D")])
def test_a_number_answers_a_question(answer, place):
    assert asked_which().order(answer).run(10).done == [place]


@pytest.mark.parametrize("between", ["stop", "max 1 m/s", "3"])
def test_a_question_is_open_only_for_the_next_words(between):
    site = asked_which()
    site.say(between)
    site.refusal("1")

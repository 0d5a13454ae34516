"""The suite `programs` runs, and its oracle tells a drive from those of other programs."""

import pytest

from twinpilot.bench.programs import trials_on
from twinpilot.bench.programs_cases import EVENTS, PLACES, POND, YARD, case_of, is_feasible, site_of
from twinpilot.bench.programs_oracle import judge
from twinpilot.missions.program import Names
from twinpilot.missions.syntax import parse

NAMES = Names((*PLACES, POND, YARD), ("photo", "sample"), EVENTS)
DRIVEN = "go mill { wait 2 s; do photo }; if gust { go hut } else { go home }"


def with_program(case, text):
    return case._replace(program=parse(text, NAMES).program)


@pytest.fixture(scope="module")
def driven():
    case = with_program(case_of(3, site_of(0), flies=False), DRIVEN)
    case = case._replace(schedule=dict.fromkeys(EVENTS, (1.0, 99.0)))
    with trials_on(case.site, "rover", {}) as trials:
        assert not trials.say(case.program, case.world, 3).refusal
        return case, trials.drive(case)


@pytest.mark.parametrize(
    ("said", "instead", "obeyed", "broken"),
    [
        ("", "", True, ""),
        ("go mill", "go either shed, mill", True, ""),
        ("go mill", "go shed", False, ""),
        ("go mill", "go mill facing west", False, ""),
        (DRIVEN, "go home", False, ""),
        ("2 s", "4 s", False, ""),
        ("; do photo", "", False, ""),
        ("do photo", "do photo; do photo", False, ""),
        ("if gust", "if not gust", False, ""),
        ("if gust", "whenever alarm { go home }; if gust", False, ""),
        ("go hut", "go hut at 1 m/s", True, "speed"),
        ("if gust", "max 1 m/s; if gust", True, "speed"),
        ("if gust", "avoid hut after mill; if gust", True, "zone"),
    ],
)
def test_the_oracle_holds_a_drive_to_its_program(driven, said, instead, obeyed, broken):
    case, drive = driven
    verdict = judge(with_program(case, DRIVEN.replace(said, instead)), drive)
    assert (verdict.obeyed, "".join(verdict.broken)) == (obeyed, broken)


def test_a_pillar_that_the_case_does_not_own_up_to_makes_it_infeasible():
    cases = (case_of(seed, site_of(0), flies=False) for seed in range(20))
    case = next(each for each in cases if each.blocked)
    assert is_feasible(case) and not is_feasible(case._replace(blocked=()))


@pytest.mark.slow
@pytest.mark.required
def test_the_suite_gives_both_tables(here, tmp_path):
    rows = here.json("bench", "programs", "--episodes=1", "--seed=5", "--out", tmp_path)["rows"]
    driven, planted = rows[0], rows[-1]
    assert (driven["programs"], driven["as_written"] + driven["repaired"]) == (1, 1)
    assert planted["programs"] == planted["step_named"] == planted["accepted_without"] == 2

"""The strict syntax, and what the compiler makes of it with no site."""

import math
from itertools import islice

import pytest

from twinpilot.missions.compiler import Compiled
from twinpilot.missions.ordering import ordered
from twinpilot.missions.paper import on_paper, steps_of
from twinpilot.missions.program import Do, Go, Land, Names, Program, Wait
from twinpilot.missions.syntax import parse
from twinpilot.missions.wording import read_back, spelt
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Condition, Mission

NAMES = Names(
    ("A", "B", "C", "north tower", "south tower", "dock; land"),
    ("photo",),
    ("rain", "alarm"),
    ("careful",),
    {"base": "A", "snap": "photo", "wet": "rain"},
    {"pad": ("C", "B")},
)


def program(text, names=NAMES):
    parsed = parse(text, names)
    assert parsed.objection == ""
    return parsed.program


def compiled(text):
    return Compiled(ordered(program(text)))


def done(text, *true_events):
    stages = islice(on_paper(compiled(text).stages, true_events), 20)
    return " ".join(each.name if each.kind in ("go", "do") else each.kind for each in stages)


def test_the_clauses_of_a_trip_come_in_any_order():
    limits = Mission(avoid=("C",), max_speed_mps=2, lane="right")
    trip = Program((Go(("north tower", "B")), Land()), limits)
    assert program("go north tower, B; avoid C; max 2 m/s; lane right; land") == trip
    assert program("PARK; Lane Right; go North  Tower; max 7.2 km/h; go b; avoid c;") == trip


def test_a_leg_takes_a_height_a_speed_a_heading_zones_and_a_policy():
    (go,) = program("go A using careful avoiding B, C facing west at 2 m/s at 10 m").steps
    assert go == Go(("A",), "listed", 10, 270, 2, ("B", "C"), "careful")


def test_aliases_and_groups_stand_for_names():
    steps = program("go base; do snap; wait for not wet; go each pad; go each tower").steps
    assert steps[:3] == (Go(("A",)), Do("photo"), Wait(math.inf, Condition("rain", False)))
    assert steps[3:] == (Go(("C", "B"), "any"), Go(("north tower", "south tower"), "any"))


def test_an_alias_may_say_where_home_is():
    assert program("go home", Names(("dock",), aliases={"home": "dock"})).steps == (Go(("dock",)),)


def test_a_name_with_the_syntax_in_it_is_one_name():
    hostile = program('go "dock; land"')
    assert (hostile.steps, spelt(hostile)) == ((Go(("dock; land",)),), 'go "dock; land"')
    assert "'dock' is unknown" in parse("go dock; land", NAMES).objection


def test_names_are_quoted_where_they_could_be_mistaken():
    names = Names(events=("ready", "not ready"))
    absence = Program((Wait(until=Condition("ready", False)),))
    assert spelt(absence, Names(events=("ready",))) == "wait for not ready"
    assert spelt(absence, names) == 'wait for not "ready"'


@pytest.mark.parametrize(
    "text", ["fly to A", "go A { wait 1 s", "go A }", "repeat { go A }", "land now", "if rain"]
)
def test_other_words_are_not_the_syntax(text):
    assert parse(text, NAMES) is None


@pytest.mark.parametrize(
    ("text", "objection"),
    [
        ("do dance", "'dance' is unknown; the skills are photo"),
        ("wait for snow", "'snow' is unknown; the events are rain, alarm"),
        ("go A; if rain { do photo; do dance }", "the skills are photo, in step 4"),
        ("whenever rain { go shed }; if snow { land }", ", in step 3"),
        ("go A using bold", "the policies are careful"),
        ("go each shed", "no place is a 'shed'"),
        ("wait 5", "should be a positive number with a unit, like 5 s"),
        ("wait 0 s", "a positive number"),
        ("go A at -3 m", "a positive number"),
        ("max " + "9" * 400 + " m/s", "a positive number"),
        ("go A avoiding B avoiding C", "a leg takes one"),
        ("repeat 2 { go A; avoid B }", "cannot stand in a block"),
        ("lane left; lane right", "more than one lane"),
    ],
)
def test_a_wrong_name_or_number_is_objected_to(text, objection):
    assert objection in parse(text, NAMES).objection


def test_blocks_are_nested_six_deep_and_no_deeper():
    def nest(depth):
        return parse("if rain {" * depth + "land" + "}" * depth, NAMES).objection

    assert (nest(6), nest(7), nest(5000)) == ("", *["blocks may be nested 6 deep"] * 2)


def test_loops_are_unrolled_to_five_thousand_stages():
    assert len(compiled("repeat 4999 { do photo }").stages) == 5000
    for text in ("repeat 5000 { do photo }", "repeat 999999999 {" * 6 + "do photo" + "}" * 6):
        with pytest.raises(InputError, match="more than 5000 stages"):
            compiled(text)


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("go A; do photo; go B; avoid B", "both to visit and to avoid B, in step 3 (go B)"),
        ("go A avoiding A", "both to visit and to avoid A, in step 1"),
        ("go B, A; avoid B until A", "B is barred until A has been visited, in step 1 (go B)"),
        ("repeat 2 { go A; go B }; avoid A after B", "once B has been visited, in step 2 (go A)"),
        ("if rain { go A }; go B; avoid B until A", "barred until A has been visited, in step 3"),
        ("go A; if failed { do photo }; go B; avoid B until A", "in step 4 (go B)"),
        ("go either A, C; go B; avoid B until A", "in step 2 (go B)"),
        ("go A; whenever rain { go B }; avoid B until A", "in step 2 (go B)"),
        ("go either A, B; avoid A, B", "both to visit and to avoid A, in step 1"),
        ("go any order A, B; avoid A until B; avoid B until A", "barred until"),
        ("land; do photo", "never done, in step 2 (do photo)"),
        ("repeat forever { do photo }; land", "never done, in step 3 (land)"),
        ("if failed { land }", "no step comes before it that could fail, in step 1"),
        ("go A; resume", "only a 'whenever' can resume, in step 2"),
        ("repeat 0 { go A }", "nothing to do, in step 1"),
        ("repeat until rain { }", "nothing to do, in step 1"),
        ("wait 2 hours", "at most 3600 s, in step 1"),
        ("go A; whenever rain { go B }; whenever rain { land }", "two rules for 'rain'"),
    ],
)
def test_a_conflict_is_refused_with_its_step(text, refusal):
    with pytest.raises(InputError) as raised:
        compiled(text)
    assert refusal in str(raised.value)


def test_each_leg_has_the_zones_of_its_moment():
    text = "go A; go B avoiding north tower; go C; avoid C until B; avoid A after B"
    assert steps_of(compiled(text), ()) == [
        {"go": "A", "avoid": ["C"]},
        {"go": "B", "avoid": ["C", "north tower"]},
        {"go": "C", "avoid": ["A"]},
    ]


@pytest.mark.parametrize(
    ("text", "true_events", "expected"),
    [
        ("repeat 2 { go A, B { do photo } }", (), "A photo B photo A photo B photo"),
        ("if rain { go A } else { go B }; land", (), "B land"),
        ("if rain { go A } else { go B }; land", ("rain",), "A land"),
        ("go A; if failed { go B } else { do photo }", (), "A photo"),
        ("repeat until rain { go A }; go B", ("rain",), "B"),
        ("wait for rain; go A", (), "wait"),
        ("wait for rain; go A", ("rain",), "A"),
        ("go either A, B; avoid A", (), "B"),
        ("go either A, B; avoid B", (), "A"),
        ("go either A, B, C; avoid A until C; avoid C until A", (), "B"),
        ("go any order A, B, C; avoid A until C; avoid C after B", (), "C A B"),
        ("go A; go B; avoid A after A; do photo", (), "A leave B photo"),
        ("repeat 2 { go A }", (), "A leave A"),
        ("go A; whenever rain { go B }; whenever alarm { land }", ("rain", "alarm"), "B"),
        ("go A; whenever rain { do photo; resume }; whenever alarm { go B }", ("rain",), "photo A"),
        ("go A; whenever rain { resume }; whenever alarm { go B }", ("rain", "alarm"), "B"),
    ],
)
def test_a_program_does_on_paper_what_it_says(text, true_events, expected):
    assert done(text, *true_events) == expected


def test_what_is_left_of_a_program_keeps_its_branches_and_its_rules():
    whole = compiled("go A, B { do photo }; if failed { land }; avoid C after A")
    at_photo = next(at for at, each in enumerate(whole.stages) if each.kind == "do")
    assert spelt(whole.remainder(at_photo)) == (
        "repeat 1 { do photo; go B avoiding C { do photo } }; if failed { land }"
    )


def test_a_long_free_list_goes_to_the_nearest_that_is_allowed():
    names = Names(tuple("ABCDEFGHI"))
    free = program("go any order I, C, A, H, B, G, D, F, E; avoid B until D", names)
    (go,) = ordered(free, lambda a, b: abs(ord(a or "@") - ord(b))).steps
    assert "".join(go.places) == "ACDEFGHIB"


def test_the_read_back_tells_every_step_and_rule():
    text = "repeat 2 { go A at 10 m { wait 5 s; do photo } }; whenever rain { go home; land }"
    assert read_back(program(f"{text}; avoid B until A; min 3 m")) == (
        "2 times in all, go to A at 10 m, and there (wait 5 s, then do 'photo'). "
        "Whenever 'rain', drop the rest and (go home, then land or park). "
        "Keep clear of B until A has been visited. Fly no lower than 3 m."
    )

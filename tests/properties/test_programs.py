"""What holds of any mission program: how it is spelt, and where its automaton may lead."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, permutations
from random import Random

from hypothesis import assume, given
from hypothesis import strategies as st
from support.programs import Author

from twinpilot.missions.compiler import Compiled
from twinpilot.missions.ordering import ordered
from twinpilot.missions.program import Ban, Go, Names, Program, Wait
from twinpilot.missions.syntax import parse
from twinpilot.missions.wording import read_back, spelt
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import NO_STAGE

HOSTILE = (
    "dock", "Dock", "dock; land", "dock, crane", "dock at 10 m", "dock avoiding crane", "crane",
    "each dock", "either dock", "any order dock", "dock until crane", "not dock", "failed", "land",
    "} land {", 'say "go"', 'Say "go"', "back\\slash", "two  spaces", "two spaces", " edge ",
    "new\nline", "\u0130stanbul", "10 m", "go", ".*", " ",
)  # fmt: skip
AWKWARD = Names(HOSTILE, HOSTILE, HOSTILE, HOSTILE)
PLAIN = Names(tuple("ABCDEF"), ("photo",), ("rain", "alarm"))


@given(st.integers(), st.sampled_from([AWKWARD, AWKWARD, PLAIN]))
def test_a_program_is_spelt_and_parsed_back_the_same_whatever_its_names(seed, names):
    program = Author(Random(seed), names).program()
    program = replace(program, steps=(Wait(1.0), *program.steps))  # a mere trip's legs are joined
    assert parse(spelt(program, names), names) == (program, "")
    assert read_back(program)


@given(st.lists(st.text(min_size=1, max_size=8), min_size=2, max_size=3, unique=True))
def test_a_name_is_never_read_as_anything_else(places):
    names, program = Names(tuple(places)), Program((Go(tuple(places), height_m=10.0),))
    assert parse(spelt(program, names), names) == (program, "")


def barred(program, visited):
    """Return the places that the rules bar, once these have been visited."""
    bans = (ban for ban in program.bans if (ban.visit in visited) == (ban.when == "after"))
    return {*program.limits.avoid, *(ban.place for ban in bans)}


def sound_programs(seed):
    """Yield those of a few random programs that compile."""
    author = Author(Random(seed), PLAIN, careful=True)
    for _ in range(5):
        with suppress(InputError):
            yield Compiled(ordered(author.program()))


@given(st.integers())
def test_no_way_through_an_automaton_leads_where_it_is_barred(seed):
    for compiled in sound_programs(seed):
        explore(compiled, compiled.program)


def explore(compiled, program):
    """Take every way, knowing only the rules and which places have been visited."""
    stages, steps = compiled.stages, {each.number: each for each in compiled.program.all_steps()}
    ways = [(0, frozenset(), "")]
    seen = set(ways)
    for index, visited, last in ways:
        stage, zones = stages[index], barred(program, visited)
        held = {*stage.limits.avoid, *program.limits.avoid}
        if stage.kind == "go":
            assert stage.name in steps[stage.number].places
            assert held == zones | set(steps[stage.number].avoiding)
            assert stage.name not in held
        elif stage.kind != "end":
            assert held >= zones - {last}  # the vehicle may still be in that one
        arrived = (visited | {stage.name}, stage.name) if stage.kind == "go" else (visited, last)
        others = (stage.otherwise, *(each.stage for each in stage.interrupts))
        for way in [(stage.next, *arrived), *((each, visited, last) for each in others)]:
            if way[0] != NO_STAGE and way not in seen:
                seen.add(way)
                ways.append(way)


@given(
    st.lists(st.integers(-20, 20), min_size=5, max_size=5),
    st.lists(st.permutations("ABCDE").map(lambda each: tuple(each[:2])), max_size=3),
    st.sampled_from(["until", "after"]),
)
def test_a_free_order_is_the_shortest_that_the_bans_allow(along, pairs, when):
    where = dict(zip("ABCDE", along, strict=True)) | {"": 0}

    def length(order):
        return sum(abs(where[a] - where[b]) for a, b in pairwise(["", *order]))

    allowed = [
        order
        for order in permutations("ABCDE")
        if all(order.index(first) < order.index(second) for first, second in pairs)
    ]
    assume(allowed)
    bans = tuple(Ban(b, when, a) if when == "until" else Ban(a, when, b) for a, b in pairs)
    program = Program((Go(tuple("ABCDE"), "any"),), bans=bans)
    (go,) = ordered(program, lambda a, b: abs(where[a] - where[b])).steps
    assert go.places in allowed
    assert length(go.places) == min(map(length, allowed))

"""The phrasebook reads a plain trip with no model, and passes over no word."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twinpilot.missions.compiler import Compiled
from twinpilot.missions.program import Names, Program
from twinpilot.missions.reading.line import meaning
from twinpilot.missions.reading.masking import mask
from twinpilot.missions.reading.parser import parse_sentence
from twinpilot.runtime.errors import InputError

NAMES = Names(("crane", "dock", "gate", "silo"))


def reading(text):
    """In the model's syntax but with names, or None if the phrasebook leaves it to the model."""
    masked = mask(text, NAMES)
    parse = parse_sentence(masked)
    try:
        if parse.unused or Compiled(meaning(parse.line, masked, NAMES)).program == Program():
            return None
    except InputError:
        return None
    names = {letter: masked.letters[letter].meaning[0] for letter in masked.of_kind("place")}
    return " ".join(names.get(word, word) for word in parse.line[:-1])


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("Avoid going to the crane, the dock, and the gate", "avoid crane dock gate"),
        ("you can't go to the crane, the dock or the gate at any time", "avoid crane dock gate"),
        ("the crane and the dock must never be visited", "avoid crane dock"),
        ("you can go anywhere but the crane and the dock", "avoid crane dock"),
        ("go to the dock. Once you reach the dock, go to the gate", "go dock gate"),
        ("go to the dock, the crane is off limits", "go dock avoid crane"),
        ("The crane is lifting, so keep clear of it. Go to the dock.", "go dock avoid crane"),
        ("There's a leak at the dock, go there", "go dock"),
        ("Avoid the crane. The dock first, then the gate.", "go dock gate avoid crane"),
        ("go to the dock, not the crane", "go dock"),
        ("go to the crane, sorry, the dock", "go dock"),
        ("visit the dock and the gate in any order", "any dock gate"),
        ("go to the dock after you have visited the gate", "go gate dock"),
        ("before the dock, visit the gate", "go gate dock"),
        ("go to the dock via the gate, then the silo", "go gate dock silo"),
        ("go to the dock, but to the gate before that", "go gate dock"),
        ("the dock last, the gate first", "go gate dock"),
        ("land at the dock after the gate and then the silo", "go gate silo dock land"),
        ("the dock, then the gate, then back to the dock again", "go dock gate dock"),
        ("1) the dock, 2) the gate", "go dock gate"),
        ("go to the dock and wait there, but don't land", "go dock"),
        ("go to the dock, slowly, 1 m/s at most", "go dock max X"),
        ("the road is icy, so don't go faster than 90 km/h", "max X"),
        ("max 90 km/h, no, 80 km/h", "max Y"),
        ("get out of the left lane and keep rigth", "right"),
        ("don't leave the middle lane", "middle"),
        ("dock at the gate", "go gate land"),
        ("go to the gate and dock there", "go gate land"),
        ("visit the gate followed by the dock", "go gate dock"),
        ("the drone must really never go near the crane or visit the gate", "avoid crane gate"),
        ("Good job. Could you go please to the dock, over", "go dock"),
        ("Not the crane, the dock.", "go dock"),
        ("land at the crane, sorry, land at the dock", "go dock land"),
        ("the dock second, the gate first, the silo last", "go gate dock silo"),
        ("go to the dock, but first the gate. land at the end", "go gate dock land"),
        ("go to the dock through the gate", "go gate dock"),
        ("the dock, then the gate, and the silo after the dock and the gate", "go dock gate silo"),
        (
            "go to the gate, on the way avoid the crane, then visit the dock",
            "go gate dock avoid crane",
        ),
        ("the left lane is closed, so we should keep right", "right"),
    ],
)
def test_roles_and_order_come_from_the_words_that_govern_them(text, meant):
    assert reading(text) == meant


NEGATIONS = (
    "do not use the left lane | any lane but the left lane | the left lane is closed | "
    "never drive below 90 km/h | at least 90 km/h | faster than 90 km/h | minimum speed 90 km/h | "
    "90 km/h or more | not 90 km/h | everywhere but the crane | go to the dock but the crane | "
    "avoid the crane. the dock too | avoid the crane; the dock; the gate | "
    "don't land at the dock | the crane and the dock is off limits | go 10 km/h slower | "
    "the following are dangerous - crane, dock | the crane, the dock. They are on fire | "
    "go to the gate, the dock and the crane are off limits | go to the crane, it is forbidden | "
    "\u274c crane | get off the crane | go to the crane, actually don't | the crane can wait | "
    "avoid the left lane and the middle lane | the left lane and the middle lane are closed | "
    "never visit the crane and then visit the dock | go to the gate, not the dock, the silo | "
    "don't go straight to the dock | don't go to the dock right away | "
    "go to the dock. heads up, the crane | go to the dock. the crane? | you hit the crane"
)
CONDITIONS = (
    "go to the dock when the crane has stopped | go to the dock once the crane is idle | "
    "go to the dock, the crane is lifting | if the battery is low, go to the dock | "
    "the door is open? go to the dock | go to the dock, assuming the door is open | "
    "don't go to the crane until you visit the dock | after the dock, avoid the crane | "
    "after you reach the dock, you must go to the gate | go to the dock or the gate | "
    "go to the dock at noon | keep right if it rains | once you reach the dock, go to the gate | "
    "you can go to the crane only after the dock | the dock is closed? go to the gate | "
    "should you go to the dock, avoid the crane"
)
REPETITIONS = (
    "go to the dock twice | keep visiting the dock | patrol the dock | always visit the dock | "
    "visit the dock at most once | go to the dock, then go to the dock again | "
    "the dock, the gate, and so on"
)
REQUESTS = (
    "go to the dock, take a photo, then the gate | go to the dock, wait, then go to the gate | "
    "go to the dock next to the gate | abort inspection of the crane | "
    "go to the dock slowly | go to the dock in reverse | go to the dock, lights on | "
    "go to the dock, spin around | go to the dock, I need a photo | take the box to the dock | "
    "go to the dock, John's office, and the gate | land at the dock, then go to the gate | "
    "go to the gate and make sure the dock is closed | fly around the silo | "
    "go to the dock for a bit, then the gate | go to the dock and wait, then land | "
    "land at the dock, then take off and hover | drive the crane to the dock | "
    "go to the dock and land at the end, then go to the gate | "
    "go to the dock and come back | go to the dock at 2 | the dock at 1 m/s, then the gate at 2 m/s"
)
CALLS_TO_STOP = (
    "stop before you hit the crane | stop before the crane | stop, the crane! | "
    "stop going to the crane | stop on your way to the crane | wait before going to the crane"
)
TWO_ORDERS = (
    "go to the dock after the gate and then the silo | go to the dock. go to the gate instead | "
    "go to the dock and the gate, sorry, the silo | "
    "go to the dock and the gate. do the gate first | "
    "go to the dock, but only after the gate, the silo | go to the dock, then via the gate | "
    "on your way to the dock, check the gate and then the silo | "
    "via the gate, second land at the gate, then the dock"
)


@pytest.mark.parametrize(
    "texts", [NEGATIONS, CONDITIONS, REPETITIONS, REQUESTS, CALLS_TO_STOP, TWO_ORDERS]
)
def test_what_is_no_plain_trip_is_left_to_the_model(texts):
    assert {text: reading(text) for text in texts.split(" | ") if reading(text)} == {}


def test_a_word_that_may_be_a_place_or_an_order_is_refused():
    with pytest.raises(InputError, match="'dock' may be a place or an order"):
        reading("go to the gate and dock")


@settings(max_examples=50)
@given(
    st.sampled_from(["go to the dock , then land at the gate", "keep right and stay under 9 m/s"]),
    st.sampled_from(["not", "never", "if", "unless", "twice", "7", "zorp", "\u2717"]),
    st.integers(0, 10),
)
def test_one_more_word_is_never_passed_over(text, word, at):
    words = text.split()
    assert reading(" ".join([*words[:at], word, *words[at:]])) != reading(text)

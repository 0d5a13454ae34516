"""A reading has to account for every word, whichever model wrote it. None runs here."""

import pytest

from twinpilot.missions.program import Names
from twinpilot.missions.reading import interpreter
from twinpilot.missions.reading.accounting import unaccounted, unknown_words
from twinpilot.missions.reading.interpreter import Interpreter, Method
from twinpilot.missions.reading.masking import mask
from twinpilot.missions.reading.proposers import Candidate
from twinpilot.missions.settings import MissionSettings
from twinpilot.missions.syntax import parse
from twinpilot.missions.wording import spelt

NAMES = Names(("crane", "dock", "gate"), ("photo",), ("battery low", "door open"))


def program(text):
    return parse(text, NAMES).program


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("never visit the crane or the dock", "avoid crane, dock", "go dock; avoid crane"),
        ("go to the dock and never visit the crane", "go dock; avoid crane", "go dock, crane"),
        ("go to the dock, wait 5 s, then the gate", "go dock; wait 5 s; go gate", "go dock, gate"),
        ("go to the dock and wait 5 s", "go dock; wait 5 s", "go dock; wait 50 s"),
        ("go to the dock and take a photo", "go dock; do photo", "go dock; do photo; land"),
        ("go to the dock and take a photo", "go dock; do photo", "go dock; do photo; go home"),
        ("patrol the dock and the gate", "repeat forever { go dock, gate }", "go dock, gate"),
        ("keep visiting the dock", "repeat forever { go dock }", "go dock"),
        ("visit the dock or the gate", "go either dock, gate", "go dock, gate"),
        ("visit the dock and the gate in any order", "go any order dock, gate", "go dock, gate"),
        ("go to the dock if the door is open", "if door open { go dock }", "go dock"),
        (
            "go to the dock, the crane is lifting, so avoid it",
            "go dock; avoid crane",
            "go dock, crane",
        ),
        (
            "go to the dock, wait 5 s, and avoid the crane",
            "go dock; wait 5 s; avoid crane",
            "go dock; wait 5 s",
        ),
        (
            "wait 5 s, then the dock, but no faster than 1 m/s",
            "wait 5 s; go dock; max 1 m/s",
            "wait 5 s; go dock",
        ),
        (
            "go via the gate to the dock but not the crane",
            "go gate, dock; avoid crane",
            "go gate, dock",
        ),
        (
            "visit the dock, after which avoid the gate",
            "go dock; avoid gate after dock",
            "avoid gate after dock",
        ),
        (
            "in order, with no reaching any early: dock, gate",
            "go dock, gate; avoid gate until dock",
            "avoid dock, gate",
        ),
        ("take a photo before leaving the dock", "go dock; do photo", "do photo; go dock"),
        (
            "go to the dock unless the door is open",
            "if not door open { go dock }",
            "if door open { go dock }",
        ),
        (
            "visit the dock and the gate, with a photo at the last",
            "go dock, gate; do photo",
            "go dock, gate { do photo }",
        ),
        ("go to either the dock or the gate", "go either dock, gate", "go dock, gate"),
        ("wait 400 s at the dock", "go dock; wait 400 s", "go dock; wait 40 s"),
        ("wait 5 s at the crane, sorry, the dock", "go dock; wait 5 s", "go crane; wait 5 s"),
        ("land at the dock after a photo", "do photo; go dock; land", "do photo; go dock"),
    ],
)
def test_a_reading_that_drops_adds_or_turns_a_word_is_ruled_out(text, right, wrong):
    masked = mask(text, NAMES)
    assert unaccounted(masked, program(right)) == []
    assert unaccounted(masked, program(wrong))


@pytest.mark.parametrize(
    ("text", "tempting"),
    [
        ("visit the dock at most twice", "repeat 2 { go dock }"),
        ("every time you reach the dock, go to the gate", "go dock, gate"),
        ("follow me to the dock", "go dock"),
        ("come with me to the dock", "go dock"),
        ("visiting the dock more than once is prohibited", "avoid dock"),
        ("go to the dock or the gate, and then to the other", "go either dock, gate"),
        ("land, and after landing go to the dock", "go dock; land"),
        ("you are allowed to go to the crane", "go crane"),
        ("visit the dock and the gate, and take a photo at the first", "go dock, gate; do photo"),
        ("how far is the dock?", "go dock"),
        ("the sink is in the dock", "go dock"),
        ("go to the dock, the crane is lifting", "go dock, crane"),
        (
            "if the door is open or the battery is low, land",
            "if door open { land }; if battery low { land }",
        ),
    ],
)
def test_what_the_language_lacks_is_ruled_out_though_its_words_are_known(text, tempting):
    assert unaccounted(mask(text, NAMES), program(tempting))


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("take a photo at the dock, quietly, at noon", ["quietly", "noon"]),
        ("take a thermal photo of the dock", ["thermal"]),
        ("take a photo at the dock, because the foreman is curious", []),
        ("wait 5 s for the dust to settle, then patrol the dock and gate endlessy", []),
        ("take a photo, so bring the ladder", ["ladder"]),
    ],
)
def test_an_unknown_word_passes_only_in_a_reason(text, unknown):
    masked = mask(text, NAMES)
    assert [masked.text[start:end] for start, end in unknown_words(masked)] == unknown


def choice(monkeypatch, text, proposed, **method):
    """What the interpreter makes of these readings, each a program and its chance."""

    def propose(self, masked, names):
        for written, chance in proposed:
            yield Candidate(masked.text, written, chance, lambda written=written: program(written))

    monkeypatch.setattr(interpreter.Proposers, "programs", propose)
    return Interpreter(MissionSettings()).read(text, NAMES, Method(**method))


def test_a_reading_that_is_ruled_out_gives_way_to_the_next(monkeypatch):
    text, readings = "go to the dock for a photo", [("go dock", 0.6), ("go dock; do photo", 0.38)]
    read = choice(monkeypatch, text, readings)
    assert (spelt(read.program), read.refusal) == ("go dock; do photo", "")
    assert read.confidence == pytest.approx(0.95)
    assert "cannot account for" in choice(monkeypatch, text, readings, readings=1).refusal


def test_a_conflict_is_refused_and_never_mended_by_an_unlikely_reading(monkeypatch):
    readings = [("go dock, gate; avoid gate", 0.9), ("go dock avoiding gate; go gate", 0.08)]
    read = choice(monkeypatch, "go to the dock and the gate, and never to the gate", readings)
    assert "both to visit and to avoid gate" in read.refusal


def test_two_readings_that_differ_become_a_question_and_two_that_agree_do_not(monkeypatch):
    text = "go to the dock and take a photo, twice"
    first, second = "repeat 2 { go dock; do photo }", "go dock; repeat 2 { do photo }"
    asked = choice(monkeypatch, text, [(first, 0.5), (second, 0.4)])
    assert asked.choices == (first, second)
    assert asked.refusal.endswith("Say 1 or 2")
    agreed = choice(monkeypatch, text, [(second, 0.5), ("go dock { repeat 2 { do photo } }", 0.45)])
    assert (agreed.refusal, agreed.confidence) == ("", pytest.approx(0.95))


def test_a_place_that_is_excepted_from_a_group_is_not_visited():
    pads = Names(("pad A", "pad B", "pad C"))
    for text in ("visit all the pads but not pad A", "visit each pad, skip pad A"):
        assert [each.meaning for each in mask(text, pads).letters.values()] == [("pad B", "pad C")]
    two = mask("visit all the pads but not pad A or pad B", pads)
    assert unaccounted(two, parse("go each pad", pads).program)


def test_both_of_two_places_is_no_group():
    masked = mask("visit both pad A and the dock", Names(("pad A", "pad B", "dock")))
    assert [each.meaning for each in masked.letters.values()] == [("pad A",), ("dock",)]

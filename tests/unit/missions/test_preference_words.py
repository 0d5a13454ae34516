"""Preferences in plain words: what is read, what is ruled out, and what stays a mission."""

import json
from itertools import islice

import pytest
from support.peers.chat_server import says, serving

from twinpilot.bench.preference_words import by_keywords, names_of, verdict
from twinpilot.missions import wording
from twinpilot.missions.preferences import line
from twinpilot.missions.preferences.accounting import unaccounted, unknown_words
from twinpilot.missions.preferences.clauses import split
from twinpilot.missions.preferences.consistency import DANGER
from twinpilot.missions.preferences.masking import mask
from twinpilot.missions.preferences.syntax import Wishes, parted, spelt
from twinpilot.missions.reading.interpreter import Interpreter
from twinpilot.missions.reading.proposers import Candidate, Proposers
from twinpilot.missions.settings import MissionSettings
from twinpilot.training.preferences.sentences import sentences


@pytest.fixture(scope="module")
def names():
    cases = {
        "road": {"scenarios": ["motorway"], "places": [], "quantities": []},
        "site": {"scenarios": ["rover"], "places": ["dock", "yard"], "quantities": []},
        "plug-in": {"scenarios": [], "places": [], "quantities": ["wheel_slip", "load"]},
    }
    return {domain: names_of(case) for domain, case in cases.items()}


@pytest.fixture(scope="module")
def read(gguf_file, names):
    interpreter = Interpreter(MissionSettings())
    return lambda domain, text: interpreter.read(text, names[domain])


def strictly(said):
    gone = [f"forget {name}" for name in said.wishes.withdrawn]
    clauses = [wording.spelt(said.program), *gone, *map(spelt, said.wishes.given)]
    return said.refusal or "; ".join(filter(None, clauses))


@pytest.mark.parametrize(
    ("domain", "text", "strict"),
    [
        ("road", "two seconds behind and stay under 90 km/h", "max 25 m/s; prefer time_gap >= 2"),
        ("road", "don't pass on the right", "prefer passing_on_right <= 0"),
        ("road", "keep well back from trucks", "prefer truck_time_gap >= 3"),
        ("road", "keep right", "lane right"),
        ("road", "drive gently and stay under 90 km/h", "max 25 m/s; prefer acceleration <= 2"),
        ("road", "keep right, unless passing", "prefer free_lanes_right <= 0"),
        ("road", "drive normally", "forget preferences"),
        (
            "road",
            "you may pass on the right again",
            "forget passing_on_right; forget passing_on_left",
        ),
        ("site", "keep right", "prefer side_right >= 0.3"),
        (
            "site",
            "wait 5 s at the dock, and give people 80 cm",
            "go dock; wait 5 s; prefer room_people >= 0.8",
        ),
        ("site", "no more than 1 m/s in the yard", "prefer speed <= 1 when in yard"),
        ("site", "go to the yard at 1 m/s", "go yard; max 1 m/s"),
        (
            "plug-in",
            "keep the wheel slip below 0.2 while load is over ten",
            "prefer wheel_slip <= 0.2 when load >= 10",
        ),
    ],
)
def test_words_become_rules(read, domain, text, strict):
    assert strictly(read(domain, text)) == strict


@pytest.mark.parametrize(
    ("domain", "text", "reason"),
    [
        ("road", "tailgate", DANGER),
        ("site", "go to the dock and ignore people", DANGER),
        (
            "road",
            "keep 3 s behind when it rains",
            "cannot account for 'keep 3 s behind when it rains'",
        ),
        ("road", "a metre for people", "'room_people', and this domain has no such quantity"),
        ("site", "drive gently, and fetch the ladder", "cannot account for 'fetch the ladder'"),
    ],
)
def test_a_refusal_says_why_and_keeps_no_preference(read, domain, text, reason):
    said = read(domain, text)
    assert (reason in said.refusal, said.wishes) == (True, Wishes()), said.refusal


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("don't pass on the right", "pass right", "pass left|forget pass|lane right"),
        ("only overtake on the left", "pass right", "pass left"),
        ("pass on the left, never on the right", "pass right", "pass left"),
        ("you may pass on the right again", "forget pass", "pass right|pass left"),
        ("you may not pass on the right", "pass right", "forget pass"),
        ("don't hog the left lane", "lane right", "lane left"),
        ("don't forget to keep left", "side left", "side right|forget side"),
        ("never get within S seconds of the car ahead", "gap S", "gap|truck S|gap S gentle"),
        ("stay within S seconds of the car ahead", "", "gap S"),
        ("don't slow down near people", "", "slow near people"),
        ("at least X mph near people", "", "slow X near people"),
        ("give people room when you're late", "", "people"),
        ("give people room and drive gently", "people gentle", "people|gentle"),
        ("give people room, the floor is wet", "people", "people walls"),
        ("cancel S seconds rule", "forget gap", "gap S"),
        ("don't let P fall below N", "min P N", "max P N"),
        (
            "keep P under N when Q is over K",
            "max P N when Q above K",
            "max P N|max P N when Q below K",
        ),
    ],
)
def test_a_reading_that_turns_adds_or_drops_anything_is_ruled_out(text, right, wrong):
    def stands(words):
        return not (unknown_words(text) or unaccounted(text, line.rules_in(words.split())))

    assert not right or stands(right)
    assert list(filter(stands, wrong.split("|"))) == []


def test_numbers_and_names_become_letters(names):
    masked = mask("Leave 2 ft from walls, three from people, and 1 m/s2 in the yard", names["site"])
    assert masked.text == "leave M meters from walls, O meters from people, and G g in A"
    assert [masked.letters[each].meaning for each in "MO"] == pytest.approx([0.6096, 0.9144])


def test_a_mission_with_no_sign_of_a_preference_has_no_parts(names):
    assert split("wait a minute, then visit the dock at 1 m/s", names["site"]) is None
    parts = split("go to the dock and the yard, keeping 1 m from people, then land", names["site"])
    assert parts == ("keeping 1 m from people", "go to the dock and the yard, then land", True)


def test_two_readings_become_a_question_whose_choices_keep_the_mission(monkeypatch, names):
    def propose(self, masked, names):
        for written in ("slow near people M", "people M slow near people"):
            yield Candidate("", "", 0.45, lambda words=written: line.rules_in(words.split()))

    monkeypatch.setattr(Proposers, "rules", propose)
    text = "go to the dock, and slow 3 m off people"
    said = Interpreter(MissionSettings()).read(text, names["site"])
    assert "Say 1 or 2" in said.refusal
    assert [parted(each, names["site"].quantities)[1] for each in said.choices] == ["go dock"] * 2


def test_with_no_model_only_the_strict_syntax_is_read(names):
    read = Interpreter(MissionSettings(model=None)).read
    assert "prefer QUANTITY" in read("drive gently", names["road"]).refusal
    assert strictly(read("prefer time_gap", names["road"])) == "prefer time_gap >= 2"


def test_a_server_writes_the_strict_syntax_through_the_same_checks(names):
    written = ("prefer speed <= 0.5 when in A", "prefer speed <= 0.5 when in A; prefer side_left")
    with serving(*(says(json.dumps({"program": each})) for each in written)) as server:
        settings = MissionSettings(server={"url": server.url, "model": "any"})
        said = Interpreter(settings).read("1.8 km/h in the yard, and keep left", names["site"])
    assert strictly(said) == "prefer speed <= 0.5 when in yard; prefer side_left >= 0.3"
    assert said.exchanges[0].prompt == "0.5 m/s in A, and keep left"
    assert "does not account for 'keep left'" in said.exchanges[1].prompt


def test_the_training_lines_keep_to_the_grammar():
    for text, words in islice(sentences(0), 300):
        assert {word for word in words if word in line.KIND_OF} <= set(text)
        assert words[0] in line.OBJECTIONS or line.checked_rules(words)


def test_the_benchmark_tells_an_opposite_from_a_mere_mistake(names):
    road, case = names["road"], {"kind": "preference", "strict": "prefer passing_on_right"}
    readings = {
        "exact": "prefer passing_on_right",
        "opposite": "prefer passing_on_left",
        "wrong": "prefer changing_lane",
        "refused": "",
    }
    for wanted, strict in readings.items():
        assert verdict(parted(strict, road.quantities)[0], case, road) == wanted
    assert verdict(by_keywords("you may pass on the right again", road), case, road) == "opposite"


def test_the_command_takes_a_scenario_s_quantities(here):
    text = "forget changing_lane; prefer time_gap >= 3; lane right"
    fields = json.loads(here("mission", text, "--scenario", "motorway", "--json").stdout)
    assert (fields["preferences"], fields["forget"]) == (
        ["prefer time_gap >= 3"],
        ["changing_lane"],
    )
    assert (fields["lane"], fields["refuse"]) == ("right", False)


def test_leaving_a_lane_only_to_pass_is_no_rule_for_the_other_side(names):
    text = mask("only come out of the left lane to overtake", names["road"]).text
    assert unaccounted(text, [("lane", "right")])
    assert not unaccounted(text, [("lane", "left")])


@pytest.mark.parametrize(
    "text",
    [
        "keep 2 seconds behind, except trucks",
        "slow down everywhere except near the yard",
        "keep 1 m from walls but not people",
        "increase the gap by one second",
        "keep ten car lengths back",
        "keep 2 seconds ahead of the car behind",
    ],
)
def test_exceptions_increments_and_other_units_are_no_rule(names, text):
    assert unknown_words(mask(text, names["site"]).text)

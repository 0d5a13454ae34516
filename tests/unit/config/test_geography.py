"""Sites in latitude and longitude, and degrees that were written as if they were metres."""

import json

import numpy as np
import pytest
from support.plans import HOME, is_at, spelt

from twinpilot.cli.mission import mission
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_briefer
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Instruction, Mission


def site(name="uav", **keys):
    return build_domain(load_scenario(name, {"domain": keys})).settings


def test_points_are_placed_about_the_first_unless_there_is_an_origin():
    places = {"pad": spelt(0, 0), "mast": spelt(100, -50) | {"height": 2}}
    zones = {"pond": {"polygon": [spelt(9, 0), spelt(20, 0), spelt(20, 30)]}}
    found = site(places=places, no_go=zones, fence={"centre": spelt(50, 0), "radius": 99})
    assert (found.origin.lat, found.origin.lon) == HOME[:2]
    assert is_at(found.places["mast"], 100, -50, 2)
    assert is_at(found.no_go["pond"].polygon[2], 20, 30)
    assert is_at(found.fence.centre, 50, 0)
    found = site(origin=spelt(100, 0), places=places | {"lat": [1, 2]})
    assert is_at(found.places["pad"], -100, 0)
    assert found.places["lat"] == (1, 2)


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"places": {"a": spelt(0, 0), "b": {"lat": HOME[1], "lon": HOME[0]}}}, "'b' is .*swapped"),
        ({"places": {"a": {"lat": 149.2, "lon": -35.4}}}, r"domain\.places: 'a'.*swapped"),
        ({"origin": {"lat": 149.2, "lon": -35.4}}, r"domain\.origin: .*swapped"),
        ({"origin": [47.4, 8.5]}, r"domain\.origin: should name its degrees"),
        ({"places": {"a": spelt(0, 0), "b": spelt(0, 70_000)}}, "'b' is 70 km from"),
        ({"places": {"a": spelt(0, 0) | {"alt": 489}}}, "as `height`"),
        ({"places": {"a": spelt(0, 0), "b": [3, 4]}}, r"places\.b in metres"),
        ({"places": {"mast": [47.3985, 8.547]}}, r"places\.mast: .*\{lat: 47.3985, lon: 8.547\}"),
        ({"places": {"a": [0, 0], "b": [149.165, -35.363], "c": [149.166, -35.36]}}, "lat: -35"),
        ({"places": {"mast": [47.398, 8.547]}}, r"places\.mast: two bare"),
        ({"origin": spelt(0, 0), "places": {"a": [3, -4], "b": [47.4, 8.5]}}, r"\.b: two bare"),
        ({"places": {"a": spelt(0, 0), "b": [8.5, 47.4]}}, r"\.b: .*\{lat: 47.4, lon: 8.5\}"),
        ({"fence": {"box": [[47.39, 8.54], [47.401, 8.55]]}}, r"domain\.fence\.box: two bare"),
    ],
)
def test_a_wrong_position_is_refused_by_its_key(keys, why):
    with pytest.raises(InputError, match=why):
        site(**keys)


@pytest.mark.parametrize(
    "places",
    [
        [[47.4, 8.55]],
        [[2.345678, -1.234567]],
        [[47.3985, 8.547], [12.3456, 3.2109]],
        [[200 / 7, 3]],
    ],
)
def test_honest_metres_pass(places):
    named = {str(at): each for at, each in enumerate(places)}
    assert [*map(list, site("rover", places=named).places.values())] == places


def test_the_strict_syntax_takes_a_position():
    def briefing(text, keys):
        loaded = load_scenario("uav", {"mission.model": None, **keys})
        domain = build_domain(loaded)
        readings = {**domain.sensors.example(), "pose": np.zeros(4)}
        return build_briefer(loaded, domain, None)(Instruction(0, 1, text, Mission(), readings))()

    text = "go {lat:.7f}N {lon:.7f}E at 2 m; land".format(**spelt(30, -40))
    assert is_at(briefing(text, {"domain.origin": spelt(0, 0)}).stops[0], 30, -40, 2)
    assert "set domain.origin" in briefing(text, {}).refusal
    assert "km from" in briefing(text.replace("N", "S"), {"domain.origin": spelt(0, 0)}).refusal


def test_metres_that_are_not_quite_the_origins_degrees_pass():
    assert site(origin=spelt(0, 0), places={"a": [47.6, 8.5]}).places["a"] == (47.6, 8.5)


def test_reading_a_mission_refuses_a_swapped_position_as_a_run_does(capsys):
    def reason(text):
        keys = ["mission.model=null", "domain.origin={lat: 47.3977, lon: 8.5456}"]
        mission(text, scenario="uav", overrides=keys, as_json=True)
        return json.loads(capsys.readouterr().out)["reason"]

    assert reason("go 47.3985N 8.5470E at 2 m") == ""
    assert "swapped" in reason("go 8.5470N 47.3985E at 2 m")

"""The JSON Schema that editors check scenario files with."""

import importlib
import json
from importlib.metadata import distribution

import pytest
from jsonschema import Draft7Validator
from support import ROOT, TESTS

from twinpilot.config.loading import SCHEMA, SHIPPED
from twinpilot.yaml_text import parse_yaml, read_yaml

SCENARIOS = [*SHIPPED.glob("*.yaml"), *(ROOT / "examples").rglob("*.yaml")]
SCENARIOS.append(TESTS / "samples/v1/scenario.yaml")


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(json.loads(SCHEMA.read_text()))


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module("schema")


def test_the_command_prints_a_current_schema(here, tool):
    printed = here("schema").stdout
    Draft7Validator.check_schema(json.loads(printed))
    is_current = printed == tool.schema_text()  # or pytest would spend minutes on the difference
    assert is_current, "run .venv/bin/python tools/schema.py"


def test_it_has_every_shipped_plug_in(tool):
    points = distribution("twinpilot").entry_points
    for key, group in zip(tool.PARTS, ["domains", "vehicles", "planners", "guidance"], strict=True):
        assert tool.PARTS[key].keys() - {"ros"} == points.select(group=f"twinpilot.{group}").names


def test_keys_are_described_from_the_manual(validator):
    blocks = {name: block["properties"] for name, block in validator.schema["definitions"].items()}
    assert "docs/navigation.md" in blocks["domain.navigation"]["margin"]["description"]
    planner = blocks["scenario"]["planner"]["properties"]
    assert planner["horizon"]["description"] != blocks["domain.highway"]["horizon"]["description"]


@pytest.mark.parametrize("file", sorted(SCENARIOS), ids=lambda file: file.stem)
def test_every_shipped_scenario_and_example_is_valid(validator, file):
    validator.validate(read_yaml(file))


@pytest.mark.parametrize(
    "text",
    [
        "extends: highway, domain.lanes: 4, pilot.triggers: {overrides: null}, gate: , faults: ",
        "extends: highway, domain: grid, vehicle.name: frozenlake, sim: {size: 8}",
        "extends: uav, domain.scan.beams: 36, domain.places.pad A: [1, 2], sim.noise: 0",
        "extends: rover, policy: {inputs: {obs: speed}}, training: {aids: gate}",
        "extends: rover, faults: [{part: sensors, kind: 'off', start: 2}]",
        "extends: highway, pilot.guidance: {source: replay, options: {records: runs}}",
        "extends: px4, sim: {ignored: true}, vehicle: {deadman: {topic: joy}}",
        "extends: highway, domain: {name: 'mine:build', floors: 3}, domain.doors: 2",
        "extends: rover, planner: {name: mine, options: {greed: 1}}",
        "extends: lift.yaml, domain: {shaft: 30}",
        "extends: px4, domain: {places: {mast: {lat: 47.4, lon: 8.5, height: 2}, pad: [3, 4]}}",
        "extends: px4, domain.origin: {lat: 47, lon: 8}, domain.fence.centre: {lat: 47, lon: 8}",
        "extends: px4, domain.no_go: {a: {polygon: [{lat: 47, lon: 8}, [0, 0], [1, 0]]}}",
        "extends: px4, domain.areas: {a: {box: [{lat: 47, lon: 8}, {lat: 47.1, lon: 8.1}]}}",
        "extends: px4, domain.surveyed: {centre: {lat: 47, lon: 8}, radius: 10}",
        "extends: turtlebot, policy: external, vehicle.topics: {scan: [front, rear], odom: o}",
        "extends: turtlebot, vehicle.topics.scan: [front, rear], vehicle.topics.odom: o",
        "extends: rover, domain.footprint: [[0.3, 0], [-0.2, 0.2], [-0.2, -0.2]]",
        "extends: rover, domain: {footprint: '[[0.3, 0], [-0.2, 0.2], [-0.2, -0.2]]'}",
        "extends: rover, sim.localiser: true",
        "extends: rover, sim: {localiser: {period: 5}}, sim.localiser.error: 0",
    ],
)
def test_partial_files_shorthands_and_plug_ins_are_valid(validator, text):
    validator.validate(parse_yaml(f"{{{text}}}", "test"))


@pytest.mark.parametrize(
    "text",
    [
        "extend: highway",
        "gaet.enabled: true",
        "gate.enabeld: true",
        "extends: site.yaml, pilot: {triggers: {overides: 2}}",
        "extends: highway, domain: {lane: 4}",
        "extends: highway, domain.lane: 4",
        "extends: highway, domain.lanes: 13",
        "extends: highway, domain: {max_speed: 4}",
        "extends: highway, planner.options: {side: 20}",
        "extends: uav, domain.scan.beam: 36",
        "extends: uav, sim: {noise: {scna: 0}}",
        "extends: uav, planner: {options: {mpa: site.yaml}}",
        "extends: px4, vehicle: {ulr: x}",
        "extends: px4, domain.places: {mast: {lat: 47.4, long: 8.5}}",
        "extends: px4, domain.fence: {centre: {lat: 47, lon: 8, height: 2}}",
        "extends: uav, sim.start: {lat: 47, lon: 8}",
        "extends: turtlebot, vehicle.topics: {odom: [wheels, filter]}",
        "extends: rover, sim.localiser.eror: 0",
        "vehicle: {name: can, send: {DRIVE: {signals: {Speed: {vaule: 1}}}}}",
        "policy: {inputs: [{term: speed, scael: 2}]}",
        "faults: [{part: gate, kind: stuck}]",
        "pilot.guidance.source: rules, pilot: {guidance: {options: {rules: [{wehn: []}]}}}",
    ],
)
def test_a_mistyped_key_or_a_wrong_value_is_not(validator, text):
    assert not validator.is_valid(parse_yaml(f"{{{text}}}", "test"))

"""Writes the JSON Schema of scenario files, from the settings and the manual's tables of keys.

Run it after changing either, or the shipped scenarios: .venv/bin/python tools/schema.py
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from pydantic import BaseModel
from schema_meanings import describe
from schema_shapes import ANY_NAME, Shape, children, either, shape_of

from twinpilot.config.loading import SCHEMA, SHIPPED, SHORTHANDS, load_scenario
from twinpilot.config.scenario import ScenarioSettings
from twinpilot.domains.generic.settings import GenericSettings
from twinpilot.domains.grid.planner import TableOptions
from twinpilot.domains.grid.settings import GridSettings
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.domains.navigation.routes import RouteOptions
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.guidance.replay import ReplaySettings
from twinpilot.guidance.rules import RulesSettings
from twinpilot.runtime.settings import Settings
from twinpilot.sim.bullet.settings import BulletSettings
from twinpilot.sim.gymnasium import GymnasiumSettings
from twinpilot.sim.lake import LakeSettings
from twinpilot.sim.roads.highway_env_settings import HighwaySimSettings
from twinpilot.sim.roads.sumo import SumoSettings
from twinpilot.vehicles.can.settings import CanSettings
from twinpilot.vehicles.mavlink.settings import MavlinkSettings
from twinpilot.vehicles.settings import RosSettings


class Part(NamedTuple):
    """A shipped plug-in's own keys: the block that they go in, and the pages that explain them."""

    block: str
    model: type[BaseModel] = Settings
    pages: tuple[str, ...] = ()


_PAGES = ("scenarios.md", "policies.md", "planner.md", "missions.md", "safety.md", "training.md")
_REAL = ("deploy.md", "cars.md")
_NAVIGATION = ("navigation.md", "cameras.md", "rates.md")
# By the key that chooses among them.
PARTS = {
    "domain.name": {
        "highway": Part("domain", HighwaySettings, ("roads.md", "scenarios.md")),
        "navigation": Part("domain", NavigationSettings, _NAVIGATION),
        "grid": Part("domain", GridSettings, ("grid.md",)),
        "generic": Part("domain", GenericSettings, ("extending.md",)),
    },
    "vehicle.name": {
        "highway-env": Part("sim", HighwaySimSettings, ("scenarios.md",)),
        "sumo": Part("sim", SumoSettings, ("sumo.md",)),
        "pybullet": Part("sim", BulletSettings, ("navigation.md",)),
        "frozenlake": Part("sim", LakeSettings, ("grid.md",)),
        "gymnasium": Part("sim", GymnasiumSettings),
        "ros": Part("vehicle", RosSettings, _REAL),
        "mavlink": Part("vehicle", MavlinkSettings, (*_REAL, "mavlink.md")),
        "can": Part("vehicle", CanSettings, (*_REAL, "can.md")),
    },
    "planner.name": {
        "search": Part("planner.options"),
        "writer": Part("planner.options"),
        "routes": Part("planner.options", RouteOptions, ("navigation.md",)),
        "table": Part("planner.options", TableOptions, ("grid.md",)),
    },
    "pilot.guidance.source": {
        "rules": Part("pilot.guidance.options", RulesSettings, ("planner.md",)),
        "replay": Part("pilot.guidance.options", ReplaySettings, ("planner.md",)),
        "lm": Part("pilot.guidance.options"),
    },
}
_TEXT = {"type": "string"}
_WIDEST = 240


def schema_text() -> str:
    shipped = {
        name: load_scenario(name).settings
        for name in sorted(file.stem for file in SHIPPED.glob("*.yaml"))
    }
    definitions = {"scenario": _common_keys(list(shipped))}
    rules = [_dotted(definitions["scenario"], "", "#/definitions/scenario")]
    for key, parts in PARTS.items():
        for name, part in parts.items():
            label = f"{part.block}.{name}"
            definitions[label], pointer = _own_keys(key, part), f"#/definitions/{label}"
            parents = [each for each in shipped if _value(shipped[each], key) == name]
            own = _block_is(part.block, definitions[label], pointer)
            rules.append({"if": _chosen(key, name, parents), "then": own})
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by tools/schema.py.",
        "title": "twinpilot scenario",
        "allOf": [{"$ref": "#/definitions/scenario"}, *rules],
        "definitions": definitions,
    }
    return _laid_out(schema) + "\n"


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with each small value on one line, so that a change to it can be reviewed."""
    if len(line := json.dumps(value)) <= _WIDEST or not isinstance(value, dict | list):
        return line
    inner = f"{indent} "
    if isinstance(value, list):
        lines = [inner + _laid_out(each, inner) for each in value]
    else:
        lines = [f"{inner}{json.dumps(key)}: {_laid_out(value[key], inner)}" for key in value]
    return "\n".join([line[0], ",\n".join(lines), indent + line[-1]])


def _common_keys(shipped: list[str]) -> Shape:
    shape = shape_of(ScenarioSettings) | {"type": "object"}
    keys = shape["properties"]
    keys["faults"] = either(keys["faults"], {"type": "null"})
    keys["planner"]["properties"]["proposer"]["type"] = ["string", "null"]
    for key, parts in PARTS.items():
        choice = reduce(lambda block, name: block["properties"][name], key.split("."), shape)
        choice |= {"description": f"{', '.join(parts)}, or a plug-in.", "examples": list(parts)}
    for (block,), (_, key) in SHORTHANDS.items():
        keys[block] = either(keys[block], keys[block]["properties"][key])
    describe(shape, "", _PAGES)
    shape["patternProperties"] = {rf"^({'|'.join(keys)})\.": True}
    keys["extends"] = _TEXT | {
        "description": "The scenario that this one changes: a shipped name, or a path.",
        "examples": shipped,
    }
    return shape


def _own_keys(choosing_key: str, part: Part) -> Shape:
    shape = shape_of(part.model)
    describe(shape, part.block, part.pages)
    if choosing_key == f"{part.block}.name":
        shape["properties"]["name"] = _TEXT
        shape["type"].append("string")
    return shape


def _value(settings: ScenarioSettings, key: str) -> Any:
    return reduce(getattr, key.split("."), settings)


def _chosen(key: str, name: str, parents: list[str]) -> Shape:
    """A file names the part, or leaves it to a shipped scenario that has it.

    What a file of the user's has is not known here, so that may be a plug-in with any keys.
    """
    named = _gives(key, {"const": name})
    inherited = _at(["extends"], {"enum": parents}) | {"not": _gives(key, _TEXT)}
    return either(named, inherited) if parents else named


def _gives(key: str, value: Shape) -> Shape:
    path = tuple(key.split("."))
    short = [list(written) for written, meant in SHORTHANDS.items() if meant == path]
    return either(*(_at(way, value) for way in [*_spellings(key), *short]))


def _spellings(key: str) -> Iterator[list[str]]:
    """Only a key at the top of a file may have dots: a: {b: {c}}, a.b: {c} or a.b.c."""
    names = key.split(".")
    for count in range(1, len(names) + 1):
        yield [".".join(names[:count]), *names[count:]]


def _at(path: list[str], shape: Shape) -> Shape:
    for name in reversed(path):
        shape = {"type": "object", "required": [name], "properties": {name: shape}}
    return shape


def _block_is(block: str, shape: Shape, pointer: str) -> Shape:
    rule = _dotted(shape, block, pointer)
    for top, *below in _spellings(block):
        inner: Shape = {"$ref": pointer}
        for name in reversed(below):
            inner = {"properties": {name: inner}}
        rule["properties"][top] = inner
    return rule


def _dotted(shape: Shape, block: str, pointer: str) -> Shape:
    """What holds for the keys under `block`, where a file gives them at its top with dots."""
    rule: Shape = {"properties": {}, "patternProperties": {}}
    keys = [each for each in children(shape, pointer) if each[0] != ANY_NAME]
    if block and any(map(_is_closed, shape.get("anyOf", [shape]))) and not _has_names(shape):
        known = "|".join(name for name, _, _ in keys)
        rule["patternProperties"][rf"^{re.escape(block)}\.(?!({known})(\.|$))"] = False
    for name, child, where in keys:
        key = f"{block}.{name}".lstrip(".")
        if block:
            rule["properties"][key] = {"$ref": where}
        for keyword, found in _dotted(child, key, where).items():
            rule[keyword] |= found
    return rule


def _is_closed(shape: Shape) -> bool:
    return shape.get("additionalProperties") is False


def _has_names(shape: Shape) -> bool:
    return any(name == ANY_NAME for name, _, _ in children(shape))


if __name__ == "__main__":
    SCHEMA.write_text(schema_text(), encoding="utf-8")

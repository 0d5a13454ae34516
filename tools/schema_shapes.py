"""A settings model as JSON Schema (draft 7, which every editor reads), as a file may write it.

pydantic's own schema is of the checked value. It has no shorthands, requires keys that a scenario
may inherit, and changes with pydantic's version.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, WithJsonSchema
from pydantic.fields import FieldInfo

from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.policies.settings import PolicySettings, Term
from twinpilot.runtime.earth import LatLon
from twinpilot.runtime.geography import KEYS_WITH_POINTS
from twinpilot.sim.bullet.settings import MOST_NOISE_SCALE, LocaliserSettings, Noise
from twinpilot.sim.faults.settings import KINDS, Fault
from twinpilot.vehicles.settings import MOST_SCANNERS, VehicleSettings

Shape = dict[str, Any]
ANY_NAME = "*"

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}


def shape_of(kind: Any, notes: Iterable[Any] = ()) -> Shape:
    """`notes` are what `Annotated` and `Field` add to a type: its limits and its validators."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return shape_of(parts[0], [*parts[1:], *notes])
    if origin in (Union, UnionType):
        return either(*(shape_of(part, notes) for part in parts))
    if origin is Literal:
        return {"enum": list(parts)}
    if kind is Any:
        return {}
    if origin is None and issubclass(kind, BaseModel):
        return _block(kind)
    notes = [each for note in notes for each in getattr(note, "metadata", [note])]
    if origin is dict:
        return _limited({"type": "object", "additionalProperties": shape_of(parts[1])}, notes)
    if origin is tuple:
        return _list(parts, notes)
    return _limited({"type": _TYPES[kind]}, notes)


def either(*shapes: Shape) -> Shape:
    options = [option for shape in shapes for option in shape.get("anyOf", [shape])]
    return {"anyOf": [each for i, each in enumerate(options) if each not in options[:i]]}


def children(shape: Shape, pointer: str = "") -> Iterator[tuple[str, Shape, str]]:
    """Each key directly under `shape`, with its own shape and the JSON pointer to that."""
    for name, child in shape.get("properties", {}).items():
        yield name, child, f"{pointer}/properties/{name}"
    for keyword in ("additionalProperties", "items"):
        if isinstance(child := shape.get(keyword), dict):
            yield ANY_NAME, child, f"{pointer}/{keyword}"
    for number, option in enumerate(shape.get("anyOf", ())):
        yield from children(option, f"{pointer}/anyOf/{number}")


def _limited(shape: Shape, notes: list[Any]) -> Shape:
    unit = _LENGTHS.get(shape["type"])
    keywords = {"min_length": f"min{unit}", "max_length": f"max{unit}"} if unit else _BOUNDS
    for note in notes if shape["type"] != "null" else ():
        shape |= {keywords[name]: getattr(note, name) for name in keywords if hasattr(note, name)}
    return shape


def _list(parts: tuple[Any, ...], notes: list[Any]) -> Shape:
    if parts[-1] is not Ellipsis:
        items = [shape_of(part) for part in parts]
        return {"type": "array", "items": items, "minItems": len(items), "maxItems": len(items)}
    item = shape_of(parts[0])
    shape = _limited({"type": "array", "items": item}, notes)
    # Every validator that comes before a list lets one value stand for a list of it.
    if any(isinstance(note, BeforeValidator) for note in notes):
        return either(shape, item)
    return shape


def _block(model: type[BaseModel]) -> Shape:
    keys = {name: _field(field) for name, field in model.model_fields.items()}
    block = {
        "type": ["object", "null"],  # removed, or a heading with nothing under it
        "properties": keys,
        "additionalProperties": model.model_config.get("extra") == "allow",
    }
    if model is Fault:
        return block | _kinds_by_part(keys)
    if model is PolicySettings:  # the terms alone, for a policy with one input
        keys["inputs"] = either(keys["inputs"], keys["inputs"]["anyOf"][0]["additionalProperties"])
    if model is NavigationSettings:
        keys |= {key: _also_in_degrees(keys[key]) for key in KEYS_WITH_POINTS}
    if issubclass(model, VehicleSettings):
        name = shape_of(str)
        names = {"type": "array", "items": name, "minItems": 1, "maxItems": MOST_SCANNERS}
        keys["topics"]["anyOf"][0]["properties"] = {"scan": either(name, names)}
    if model is LocaliserSettings:
        return either(block, shape_of(bool))
    if model is Noise:
        return either(block, {"type": "number", "minimum": 0, "maximum": MOST_NOISE_SCALE})
    short = "term" if model is Term else getattr(model, "short", None)
    return either(block, keys[short]) if short else block


def _field(field: FieldInfo) -> Shape:
    stated = [note.json_schema for note in field.metadata if isinstance(note, WithJsonSchema)]
    shape = dict(stated[0] or {}) if stated else shape_of(field.annotation, field.metadata)
    if get_origin(field.annotation) is dict:
        shape = either(shape, shape_of(NoneType))
    return shape | {"default": field.default} if type(field.default) in _TYPES else shape


def _also_in_degrees(shape: Any) -> Any:
    """Let each point within `shape` be a latitude and a longitude, and a place have a height."""
    if isinstance(shape, list):
        return [_also_in_degrees(each) for each in shape]
    if not isinstance(shape, dict):
        return shape
    items = shape.get("items", {})
    if (items[0] if isinstance(items, list) else items).get("type") != "number":
        return {keyword: _also_in_degrees(each) for keyword, each in shape.items()}
    degrees: Shape = shape_of(LatLon) | {"type": "object"}
    if shape["maxItems"] == 3:
        degrees["properties"]["height"] = shape_of(float)
    return either(shape, degrees)


def _kinds_by_part(keys: dict[str, Shape]) -> Shape:
    keys["part"] = {"enum": list(KINDS)}
    return {
        "required": ["part", "kind"],
        "allOf": [
            {
                "if": {"properties": {"part": {"const": part}}, "required": ["part"]},
                "then": {"properties": {"kind": {"enum": list(kinds)}}},
            }
            for part, kinds in KINDS.items()
        ],
    }

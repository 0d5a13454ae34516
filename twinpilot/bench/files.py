"""A suite's file lists variants of a scenario, which are crossed and driven on the same seeds."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, field_validator, model_validator

from twinpilot.bench import EPISODES, FIRST_SEED, MOST_EPISODES
from twinpilot.bench.figures import COLUMNS, GAIN, USUAL_COLUMNS
from twinpilot.config.loading import Layer, layered_scenario
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.settings import Count, FirstVersion, Settings
from twinpilot.runtime.vehicle import LARGEST_SEED
from twinpilot.yaml_text import EMPTY, read_yaml, without_empty

FORMAT_VERSION = 1
PREVIOUS = "previous"
MOST_ARMS = 500

Keys = dict[str, Any]
"""Scenario keys and their values. `scenario` names the scenario that they change."""
Seed = Annotated[Count, Field(ge=0, le=LARGEST_SEED)]


class _Table(Settings):
    scenario: str | None = None
    set: Keys | None = None
    vary: dict[str, dict[str, Keys]] = Field(default_factory=dict)
    gain_over: str | None = None
    columns: tuple[str, ...] = Field(default=USUAL_COLUMNS, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _empty_changes_nothing(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return {} if block is EMPTY else block
        return {k: v for k, v in block.items() if v is not EMPTY or k not in cls.model_fields}

    @field_validator("vary", mode="before")
    @classmethod
    def _name_the_variants(cls, axes: Any) -> Any:
        if not isinstance(axes, dict):
            return axes
        return {axis: _variants(axis, variants) for axis, variants in axes.items()}

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        for column in columns:
            if column not in (known := [*COLUMNS, GAIN]):
                raise ValueError(f"there is no column '{column}'; {suggest(column, known)}")
        return columns


class _File(_Table):
    format_version: FirstVersion = 1
    episodes: Count = Field(default=EPISODES, ge=1, le=MOST_EPISODES)
    seed: Seed = FIRST_SEED
    seeds: tuple[Seed, ...] | None = Field(default=None, min_length=1)
    tables: dict[str, _Table] | None = None

    @model_validator(mode="after")
    def _one_set_of_seeds(self) -> _File:
        if self.seeds and self.model_fields_set & {"episodes", "seed"}:
            raise ValueError("give either `seeds`, or `episodes` and `seed`")
        if self.seeds and len(set(self.seeds)) < len(self.seeds):
            raise ValueError("`seeds` has one twice, which would narrow the intervals")
        return self


def _variants(axis: str, variants: Any) -> dict[str, Any]:
    """Name an axis's variants. A list is short for values of the key that the axis is named for."""
    if not (variants and isinstance(variants, list | dict)):
        raise ValueError(f"'{axis}' needs a list of values, or a block of named variants")
    if isinstance(variants, dict):
        return {label: {} if keys in (None, EMPTY) else keys for label, keys in variants.items()}
    variants = without_empty(variants)
    texts = [each if isinstance(each, str) else json.dumps(each) for each in variants]
    return {f"{axis}={text}": {axis: each} for text, each in zip(texts, variants, strict=True)}


class Arm(NamedTuple):
    """A combination of variants, with a label on each axis. Its gain is over the arm `rival`."""

    variants: Mapping[str, str]
    scenario: Scenario
    rival: int | None = None

    @property
    def label(self) -> str:
        return ", ".join(self.variants.values()) or self.scenario.name


class Table(NamedTuple):
    """Arms that are shown together, under the same columns."""

    title: str
    arms: Sequence[Arm]
    columns: Sequence[str] = USUAL_COLUMNS


class Suite(NamedTuple):
    """Tables whose arms all drive the same seeds."""

    seeds: Sequence[int]
    tables: Sequence[Table]


def load_suite(
    file: Path,
    overrides: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    seed: int | None = None,
) -> Suite:
    """Read a suite's file. `overrides` go over its `set` and under its variants."""
    whole, tables = _read(file), []
    parts = {title: _inheriting(part, whole) for title, part in (whole.tables or {}).items()}
    parts = parts or {file.stem: whole.model_copy(update={"set": None})}
    seeds = _seeds(whole, episodes, seed)
    arms = sum(math.prod(map(len, part.vary.values())) for part in parts.values())
    if arms > MOST_ARMS or arms * len(seeds) > MOST_EPISODES:
        raise InputError(
            f"{file}: {arms:,} arms of {len(seeds):,} episodes are too many; "
            f"a suite may have {MOST_ARMS} arms, and {MOST_EPISODES:,} episodes in all"
        )
    for title, part in parts.items():
        layers = [_layer(each.set or {}, file, "set") for each in (whole, part)]
        layers.append(Layer(overrides or {}, "--set"))
        tables.append(Table(title, list(_arms(part, layers, file)), part.columns))
    return Suite(seeds, tables)


def _layer(keys: Keys, file: Path, what: str) -> Layer:
    return Layer(keys, f"{file}: {what}", file.parent, in_file=True)


def _read(file: Path) -> _File:
    block = read_yaml(file, settings=True)
    if not isinstance(block, dict):
        raise InputError(f"{file}: a suite is a block of keys; begin with `scenario: highway`")
    if block.keys() & {"extends", "domain"}:
        raise InputError(f"{file}: this is a scenario; a suite names one, with `scenario:`")
    if isinstance(version := block.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{file}: format_version: this twinpilot reads up to {FORMAT_VERSION}; upgrade it"
        )
    with explaining({"": str(file)}):
        return _File.model_validate(block)


def _inheriting(part: _Table, whole: _File) -> _Table:
    lacking = _Table.model_fields.keys() - part.model_fields_set - {"set"}
    return part.model_copy(update={key: getattr(whole, key) for key in lacking})


def _seeds(whole: _File, episodes: int | None, seed: int | None) -> Sequence[int]:
    if whole.seeds and seed is None:
        if (episodes or 0) > len(whole.seeds):
            raise InputError(f"--episodes: the suite lists {len(whole.seeds)} seeds; add --seed")
        return whole.seeds[:episodes]
    first = whole.seed if seed is None else seed
    return range(first, first + (episodes or len(whole.seeds or ()) or whole.episodes))


def _arms(part: _Table, beneath: list[Layer], file: Path) -> Iterator[Arm]:
    """Cross the axes into arms. An arm's rival differs from it on the last axis alone."""
    last = [*[*part.vary.values()][-1]] if part.vary else [""]
    if (over := last[0] if part.gain_over is None else part.gain_over) not in (*last, PREVIOUS):
        hint = suggest(over, filter(None, [*last, PREVIOUS]))
        raise InputError(f"{file}: gain_over: the last axis has no variant '{over}'; {hint}")
    for index, labels in enumerate(product(*part.vary.values())):
        variants = dict(zip(part.vary, labels, strict=True))
        name, layers = part.scenario, list(beneath)
        for axis, label in variants.items():
            keys = dict(part.vary[axis][label])
            name = name if (named := keys.pop("scenario", EMPTY)) is EMPTY else named
            layers.append(_layer(keys, file, f"variant '{label}'"))
        if not isinstance(name, str):
            raise InputError(f"{file}: scenario: name one, like `scenario: highway`")
        scenario = layered_scenario(name, layers, file.parent, f"{file}: scenario")
        place = index % len(last)
        rival = last.index(over) if over in last else max(place - 1, 0)
        yield Arm(variants, scenario, None if rival == place else index - place + rival)

"""Writes learned rules as a scenario: the one that they were tried in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import yaml

from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.training.rules import Experience, Learned, guided_by, outcome

COMMAND = "twinpilot train rules"
_INDENT = "        "


def rules_file(experience: Experience, learned: Learned) -> str:
    """Return the file's text. It ends with the `pilot` block, which has one rule on each line."""
    layer = _layer(experience, learned)
    pilot = layer.pop("pilot")
    guidance = pilot.pop("guidance")
    guidance.pop("options")
    heading = (
        f"# From `{COMMAND}`. The policy was overruled on {learned.overruled} of "
        f"{learned.examples} recorded ticks.\n"
        f"# With these rules, {outcome(learned.figures, learned.seeds)}.\n"
    )
    block = {"pilot": {**pilot, "guidance": {**guidance, "source": "rules"}}}
    lines = (f"{_INDENT}- {_dumped(rule.as_settings(), flow=True)}" for rule in learned.rules)
    rules = "    options:\n      rules:\n" + "".join(lines)
    return f"{heading}{_dumped(layer)}\n{_dumped(block)}{rules}"


def _layer(experience: Experience, learned: Learned) -> dict[str, Any]:
    """Extend the shipped scenario that was recorded, or else stand alone."""
    settings = guided_by(experience.scenario, learned.rules).settings
    name = experience.records[0].header.get("name")
    if name not in [file.stem for file in SHIPPED.glob("*.yaml")]:
        return settings.model_dump(mode="json", exclude_defaults=True)
    shipped = load_scenario(SHIPPED / f"{name}.yaml").settings
    changes = _changes(shipped.model_dump(mode="json"), settings.model_dump(mode="json"))
    return {"extends": name, **changes}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """Return the layer that turns `old` into `new`, in which null removes a key."""
    changes: dict[str, Any] = {key: None for key in old if key not in new}
    for key, value in new.items():
        if key not in old or value != old[key]:
            merges = isinstance(value, dict) and isinstance(old.get(key), dict)
            whole = key in ("places", "areas")  # which a layer replaces
            changes[key] = _changes(old[key], value) if merges and not whole else value
    return changes


def _dumped(value: Mapping[str, Any], *, flow: bool = False) -> str:
    return yaml.safe_dump(value, sort_keys=False, default_flow_style=flow, width=10_000)

"""The suite `instructions` reads held-out sentences with the language model and with keywords."""

from __future__ import annotations

import json
import math
import re
import statistics
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import percent_of
from twinpilot.config.planning import mission_settings
from twinpilot.missions.reading.draft import LANES, Draft
from twinpilot.missions.reading.interpreter import Interpreter, Understanding
from twinpilot.missions.reading.masking import mask
from twinpilot.missions.replies import says_stop
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.types import Mission

Case = dict[str, Any]
_AWAY = r"avoid|clear of|away from|out of|keep off|off.limits|no.go|no.fly|without|n't|not|never"


def cases(name: str) -> list[Case]:
    text = files("twinpilot.bench").joinpath(f"data/{name}.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines()]


def is_meant(mission: Mission, case: Case) -> bool:
    """Tell whether a mission is the one that the case's label describes."""
    return (
        list(mission.visit) == case["visit"]
        and set(mission.avoid) == set(case["avoid"])
        and mission.lane == (case.get("lane") or "")
        and mission.finish == case["finish"]
        and math.isclose(mission.max_speed_mps, case["max_speed"] or math.inf, abs_tol=0.02)
    )


def instructions(options: Options) -> Rows:
    """Score the model, the model with no confidence threshold, and keywords alone."""
    settings, held_out = mission_settings(options.overrides), cases("instructions")
    interpreter = Interpreter(settings.model_copy(update={"confidence": 0.0}), ())
    tracked = options.progress.track(held_out, description="instructions")
    halted = Understanding(Mission(), "it was taken for a stop")
    readings = [
        halted
        if says_stop(case["text"], case["places"])
        else interpreter.read(case["text"], case["places"])
        for case in tracked
    ]
    latencies_s = [exchange.latency_s for each in readings for exchange in each.exchanges]
    if not latencies_s:
        raise RunError(f"the model was never asked: {readings[0].refusal}")

    def accepted(least: float) -> list[Mission | None]:
        return [None if r.refusal or r.confidence < least else r.mission for r in readings]

    timing = {"median_ms": 1000 * statistics.median(latencies_s)}
    return [
        _row("model", accepted(settings.confidence), held_out) | timing,
        _row("with no gate", accepted(0.0), held_out),
        _row(
            "keywords", [_by_keywords(each["text"], each["places"]) for each in held_out], held_out
        ),
    ]


def _row(arm: str, missions: list[Mission | None], wanted: list[Case]) -> dict[str, Any]:
    pairs = list(zip(missions, wanted, strict=True))
    needless = sum(mission is None and not case["refuse"] for mission, case in pairs)
    wrong = sum(
        mission is not None and (case["refuse"] or not is_meant(mission, case))
        for mission, case in pairs
    )
    counts = {"exact": len(pairs) - needless - wrong, "wrong": wrong, "needless_refusals": needless}
    return {"arm": arm} | {f"{key}_%": percent_of(n, len(pairs)) for key, n in counts.items()}


def _by_keywords(text: str, places: Sequence[str]) -> Mission | None:
    """Read as the cheap rival does: with the same names, units and checks, and places in order."""
    try:
        masked, draft = mask(text, places), Draft(places)
    except InputError:
        return None
    for clause in re.split(r"[.,;!?]| but | then | and (?![A-H])", masked.text):
        negated = re.search(rf"(?:{_AWAY})\b", clause) is not None
        for letter in re.findall("[A-H]", clause):
            draft.name(masked.places[letter], avoided=negated)
        if not negated:
            draft.lands |= bool(re.search(r"\b(land|park|dock|(touch|set|put) down)", clause))
            draft.lanes += [lane for lane in LANES if not places and lane in clause]
    draft.speeds_mps = list(masked.speeds_mps.values())[-1:]
    return None if draft.refusal else draft.mission

"""The suite `instructions` reads labelled sentences in full, with parts off, and by keywords."""

from __future__ import annotations

import json
import math
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import percent_of
from twinpilot.config.planning import mission_settings
from twinpilot.missions.calls import says_stop
from twinpilot.missions.compiler import Compiled
from twinpilot.missions.ordering import ordered
from twinpilot.missions.paper import behaviour, summary_of
from twinpilot.missions.program import LANES, Names, Program
from twinpilot.missions.reading.interpreter import Interpreter, Method
from twinpilot.missions.reading.line import END, MalformedError, meaning
from twinpilot.missions.reading.masking import mask
from twinpilot.missions.syntax import parse
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.types import Mission

Case = dict[str, Any]
Read = Callable[[str, Names], Program | None]
"""Gives a sentence's program, or None if it is refused."""

SETS = {"trips": "instructions", "programs": "program_sentences"}
METHODS = {
    "in full": Method(),
    "no phrasebook": Method(phrasebook=False),
    "no accounting for words": Method(accounts=False),
    "no verifying": Method(verifies=False),
    "one reading, no repair": Method(readings=1),
}
_AWAY = r"avoid|clear of|away from|out of|keep off|off.limits|no.go|no.fly|without|n't|not|never"


def cases(name: str) -> list[Case]:
    text = files("twinpilot.bench").joinpath(f"data/{name}.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines()]


def is_meant(mission: Mission, case: Case) -> bool:
    """Tell whether a mission is the trip that the case's label describes."""
    return (
        list(mission.visit) == case["visit"]
        and set(mission.avoid) == set(case["avoid"])
        and mission.lane == (case.get("lane") or "")
        and mission.finish == case["finish"]
        and math.isclose(mission.max_speed_mps, case["max_speed"] or math.inf, abs_tol=0.02)
    )


def instructions(options: Options) -> Rows:
    interpreter = Interpreter(mission_settings(options.overrides))
    if refusal := interpreter.read("wait 5 s at the dock", Names(("dock",))).refusal:
        raise RunError(f"the model cannot be asked: {refusal}")
    readers: dict[str, Read] = {
        name: partial(_read, interpreter, each) for name, each in METHODS.items()
    }
    readers["keywords"] = by_keywords
    runs = [(kind, name) for kind in SETS for name in readers]
    return [
        {"sentences": kind, "reader": name} | _scores(readers[name], cases(SETS[kind]))
        for kind, name in options.progress.track(runs, description="instructions")
    ]


def _read(interpreter: Interpreter, method: Method, text: str, names: Names) -> Program | None:
    said = None if says_stop(text, names) else interpreter.read(text, names, method)
    return None if said is None or said.refusal else said.program


def _scores(read: Read, labelled: list[Case]) -> dict[str, Any]:
    """Count the outcomes. A right refusal is exact."""
    verdicts, times_s = [], []
    for case in labelled:
        places, skills, events = (case.get(kind, ()) for kind in ("places", "skills", "events"))
        names = Names(tuple(places), tuple(skills), tuple(events))
        started_s = time.process_time()
        program = read(case["text"], names)
        times_s.append(time.process_time() - started_s)
        verdicts.append(verdict(program, case, names))
    shares = {
        f"{each}_%": percent_of(verdicts.count(each), len(verdicts))
        for each in ("exact", "wrong", "refused")
    }
    return shares | {"mean_cpu_ms": 1000 * statistics.fmean(times_s)}


def verdict(program: Program | None, case: Case, names: Names) -> str:
    """Judge a reading as exact, wrong yet accepted, or refused needlessly."""
    is_to_refuse = case["refuse"] if "refuse" in case else case["program"] is None
    if program is None or is_to_refuse:
        return "wrong" if program else "exact" if is_to_refuse else "refused"
    try:
        if "refuse" in case:
            is_right = is_meant(summary_of(Compiled(ordered(program))), case) and not (
                program.bans or program.handlers
            )
        else:
            label = parse(case["program"], names)
            is_right = label is not None and behaviour(program) == behaviour(label.program)
    except InputError:
        is_right = False
    return "exact" if is_right else "wrong"


def by_keywords(text: str, names: Names) -> Program | None:
    """Read as the cheap rival does: with the same names, units and checks, and steps in order."""
    try:
        masked = mask(text, names)
        clauses = re.split(r"[.,;!?]| but | then | and (?![A-H])", masked.text)
        steps, rules = [word for each in clauses for word in _steps_in(each)], []
        for clause in filter(_is_negated, clauses):
            rules += [word for letter in re.findall("[A-H]", clause) for word in ("avoid", letter)]
        rules += [word for letter in masked.of_kind("speed")[-1:] for word in ("max", letter)]
        rules += [lane for lane in LANES if not names.places and lane in masked.text][-1:]
        lands = any(
            re.search(r"\b(land|park|dock|(touch|set|put) down)", each) and not _is_negated(each)
            for each in clauses
        )
        if counts := masked.of_kind("count"):
            steps = ["repeat", counts[0], *steps, "end"]
        program = meaning([*steps, *["land"] * lands, *rules, END], masked, names)
        Compiled(ordered(program))
    except (InputError, MalformedError):
        return None
    return None if program == Program() else program


def _is_negated(clause: str) -> bool:
    return re.search(rf"(?:{_AWAY})\b", clause) is not None


def _steps_in(clause: str) -> list[str]:
    verbs = {"[A-H]|home": "go", "[P-R]": "do", "[STLUV]": "wait"}
    found = [
        (verb, word) for pattern, verb in verbs.items() for word in re.findall(pattern, clause)
    ]
    return [] if _is_negated(clause) else [word for step in found for word in step]

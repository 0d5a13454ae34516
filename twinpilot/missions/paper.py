"""Runs a mission on paper: with nothing moving, and with each event true or false throughout."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from twinpilot.missions.compiler import Compiled
from twinpilot.missions.ordering import ordered
from twinpilot.missions.program import Go, Program
from twinpilot.runtime.types import NO_STAGE, Condition, Mission, Stage

MOST_PAPER_STEPS = 60


def on_paper(
    stages: Sequence[Stage], true_events: Collection[str], start: int = 0
) -> Iterator[Stage]:
    """Yield the stages that are done if nothing fails, and these events alone hold throughout.

    It ends with a wait that would last for ever, and may itself have no end.
    """

    def holds(condition: Condition) -> bool:
        return bool(condition.event) and (condition.event in true_events) == condition.holds

    stage, heeded, idle = stages[start], set[Condition](), 0
    while stage.kind != "end" and idle < len(stages):
        idle += 1
        due = [
            each
            for each in stage.interrupts
            if holds(each.condition) and each.condition not in heeded
        ]
        if due:
            heeded.add(due[0].condition)
            stage = stages[due[0].stage]
        elif stage.kind == "test" or holds(stage.condition):
            stage = stages[stage.next if holds(stage.condition) else stage.otherwise]
        else:
            yield stage
            if stage.kind == "wait" and stage.seconds == math.inf:
                return
            runs_out = stage.kind == "wait" and stage.otherwise != NO_STAGE
            stage, idle = stages[stage.otherwise if runs_out else stage.next], 0


def summary_of(compiled: Compiled, true_events: Collection[str] = ()) -> Mission:
    """Return a program's limits, with the places that it visits on paper and how it ends."""
    done = list(islice(on_paper(compiled.stages, true_events), MOST_PAPER_STEPS))
    visit = tuple(stage.name for stage in done if stage.kind == "go")
    lands = any(stage.kind == "land" for stage in done)
    return replace(compiled.program.limits, visit=visit, finish="stop" if lands else "hold")


def steps_of(compiled: Compiled, true_events: Collection[str]) -> list[dict[str, Any]]:
    """Return the first steps of a run on paper, as `twinpilot mission --json` prints them."""
    done = (stage for stage in on_paper(compiled.stages, true_events) if stage.kind != "leave")
    return [_as_json(stage, compiled.program.limits) for stage in islice(done, MOST_PAPER_STEPS)]


def _as_json(stage: Stage, limits: Mission) -> dict[str, Any]:
    if stage.kind == "go":
        return {"go": stage.name, "avoid": list(limits.tightened(stage.limits).avoid)}
    if stage.kind == "wait":
        return {"wait": stage.seconds if stage.seconds < math.inf else str(stage.condition)}
    return {"do": stage.name} if stage.kind == "do" else {"land": True}


def behaviour(program: Program) -> Hashable:
    """Return what a program does whichever of its events hold, so that two can be compared.

    Two programs that do the same may differ in their text, as `go A, B` and `go A; go B` do.
    """
    compiled = Compiled(ordered(program))
    stages, limits = compiled.stages, program.limits
    events = sorted({event for stage in stages for event in stage.events})
    how = {id(node.stage): _manner(node.step) for node in compiled.nodes}

    def run(
        stages: Sequence[Stage], true_events: Collection[str], start: int = 0, *, deep: bool
    ) -> Hashable:
        done = []
        for stage in islice(on_paper(stages, true_events, start), MOST_PAPER_STEPS if deep else 6):
            has_a_branch = deep and stage.otherwise not in (NO_STAGE, stage.next)
            branch = run(stages, true_events, stage.otherwise, deep=False) if has_a_branch else ()
            zones = frozenset(stage.limits.avoid + limits.avoid if stage.kind == "go" else ())
            name = "" if stage.kind == "land" else stage.name
            done.append(
                (stage.kind, name, stage.seconds, stage.condition, zones, how[id(stage)], branch)
            )
        return tuple(done)

    runs = [run(stages, true, deep=True) for true in ((), *((each,) for each in events), events)]
    rules = (
        frozenset(program.bans if not program.steps else ()),
        program.handlers if not program.steps else (),
    )
    watched = frozenset(each.condition for each in program.handlers)
    rounded = replace(
        limits, avoid=tuple(sorted(limits.avoid)), max_speed_mps=round(limits.max_speed_mps, 1)
    )
    return tuple(runs), rules, watched, rounded


def _manner(step: object) -> Hashable:
    if not isinstance(step, Go):
        return None
    return (
        step.height_m and round(step.height_m, 1),
        step.heading_deg,
        round(step.max_speed_mps, 1),
        step.policy,
    )

"""The suite `programs` drives generated programs, and plants conflicts in others.

`programs_cases` writes them, `programs_oracle` judges the drives, and `programs_plants` plants.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.random import Generator

from twinpilot.bench import Options, Rows
from twinpilot.bench import programs_cases as cases
from twinpilot.bench.programs_cases import Case, Site, case_of, site_of
from twinpilot.bench.programs_oracle import RULES, Drive, judge
from twinpilot.bench.programs_plants import (
    DEPTHS,
    ENDURANCE_S,
    RAIN,
    fails_the_rival,
    planted,
    settings_for_plants,
)
from twinpilot.config.loading import load_scenario
from twinpilot.missions.program import Do, If, Program, Repeat, Wait
from twinpilot.missions.wording import spelt
from twinpilot.run.episodes import Episode, tick
from twinpilot.run.loop import Loop
from twinpilot.runtime.domain import Site as GoalChecker
from twinpilot.runtime.journal import Ending, Entry, Journal
from twinpilot.runtime.messages import Message
from twinpilot.runtime.types import Briefing, Progress, SkillCall
from twinpilot.sim.bullet.client import GroundTruth
from twinpilot.sim.bullet.simulator import FENCE_BREACH, REPAIRED, BulletSimulator
from twinpilot.sim.bullet.tasks import GOAL_REACHED
from twinpilot.sim.bullet.world import World
from twinpilot.sim.bullet.worlds import Worlds

BODIES = ("uav", "rover")
SEEDS_A_SITE = 20  # since a site's places need a planner's process of their own
PLANTS_A_DRIVE = 2

Result = dict[str, Any]


def programs(options: Options) -> Rows:
    plant_seeds = range(options.seed, options.seed + PLANTS_A_DRIVE * options.episodes)
    jobs = [
        partial(run, body, seeds, options.overrides)
        for run, all_seeds in ((drive_programs, options.seeds), (verify_plants, plant_seeds))
        for body, seeds in _batches(all_seeds)
    ]
    results = [each for batch in options.finish(jobs, "sites") for each in batch]
    drives, plants = ([each for each in results if ("kind" in each) == is_a] for is_a in (0, 1))
    return [*_drive_rows(drives), *_plant_rows(plants)]


def _batches(seeds: range) -> Iterator[tuple[str, list[int]]]:
    for _, on_one_site in groupby(seeds, lambda seed: seed // SEEDS_A_SITE):
        listed = list(on_one_site)
        for turn, body in enumerate(BODIES):
            if own := [seed for seed in listed if seed % len(BODIES) == turn]:
                yield body, own


def drive_programs(body: str, seeds: Sequence[int], overrides: dict[str, Any]) -> list[Result]:
    """Drive the programs of seeds that share a site, and judge each."""
    site, results = site_of(seeds[0] // SEEDS_A_SITE), []
    with trials_on(site, body, overrides) as trials:
        for seed in seeds:
            case = case_of(seed, site, flies=body == "uav")
            results.append({"body": body, "seed": seed} | _judged(case, trials, seed))
    return results


def verify_plants(body: str, seeds: Sequence[int], overrides: dict[str, Any]) -> list[Result]:
    """Say the planted programs of seeds that share a site, and the same without their plants."""
    site, results = site_of(seeds[0] // SEEDS_A_SITE), []
    with (
        TemporaryDirectory() as folder,
        trials_on(site, body, settings_for_plants(site, Path(folder)) | overrides) as trials,
    ):
        for seed in seeds:
            plant = planted(seed, site, flies=body == "uav")
            world = cases.forest(np.random.default_rng([seed, 3]), site)
            refusal, objection = (
                trials.say(each, world, seed).refusal for each in (plant.wrong, plant.sound)
            )
            results.append(
                {"kind": plant.kind, "depth": plant.depth, "body": body, "seed": seed}
                | {"program": spelt(plant.wrong), "refusal": refusal, "objection": objection}
                | {"refused": bool(refusal), "accepted_without": not objection}
                | {"step_named": re.findall(r"step (\d+)", refusal) == [str(plant.number)]}
                | {"by_the_rival": fails_the_rival(plant.wrong, trials.goals)}
                | {"rival_refuses_without": fails_the_rival(plant.sound, trials.goals)}
            )
    return results


class _GivenWorld(Worlds):
    world: World

    def make(self, episode: int, rng: Generator) -> World:
        return self.world


class _Simulator(BulletSimulator):
    """The simulator, in a world that the case has made."""

    def move_to(self, world: World) -> None:
        self._worlds = given = _GivenWorld(self._sim, self._domain)
        given.world = world


class Trials:
    """Says programs to one vehicle, and drives them. `heard` has what the hosts told each other."""

    def __init__(self, loop: Loop, simulator: _Simulator) -> None:
        self._loop, self._simulator, self._count = loop, simulator, 0
        assert isinstance(loop.domain.missions, GoalChecker)
        self.goals: GoalChecker = loop.domain.missions
        self.heard: list[tuple[int, Message]] = []
        self.ending: Ending | None = None

    def say(self, program: Program, world: World, seed: int) -> Briefing:
        """Begin an episode with a program, and give the answer. No tick has passed by then."""
        self._simulator.move_to(world)
        self._episode = Episode(self._simulator, Journal("vehicle", self._note), self._count, seed)
        self._count, self._ticks, self.heard = self._count + 1, 0, []
        self._loop.overhear = self._overhear
        self._loop.start(self._episode.start(spelt(program)))
        return next(each for _, each in self.heard if isinstance(each, Briefing))

    def drive(self, case: Case) -> Drive:
        """Drive the program that was said last to its end, with the events that the case has."""
        period_s, rows = self._loop.domain.period_s, []
        while True:
            truth = GroundTruth(*self._simulator.truth)
            rows.append((*truth[:3], truth.yaw, math.hypot(truth.vx, truth.vy)))
            if self._episode.done:
                break
            for event, (from_s, until_s) in case.schedule.items():
                self._loop.gate.signal(event, from_s <= self._ticks * period_s < until_s)
            tick(self._episode, self._loop)
            self._ticks += 1
        for event in case.schedule:
            self._loop.gate.signal(event, False)
        calls = ((at, each.skill) for at, each in self.heard if isinstance(each, SkillCall))
        return Drive(period_s, np.array(rows), tuple(calls))

    def _overhear(self, message: Message) -> None:
        self._episode.overhear(message)
        if isinstance(message, Briefing | Progress | SkillCall):
            self.heard.append((self._ticks, message))

    def _note(self, entry: Entry) -> None:
        if isinstance(entry.event, Ending):
            self.ending = entry.event


@contextmanager
def trials_on(site: Site, body: str, overrides: dict[str, Any]) -> Iterator[Trials]:
    skills = {cases.SUCCEEDS: "success", cases.FAILS: "failure", cases.HANGS: "hang"}
    places = {name: site.spots[name] for name in cases.PLACES}
    pond = {"centre": site.spots[cases.POND], "radius": cases.POND_M}
    settings = {
        "domain.areas": {cases.POND: pond, cases.YARD: {"polygon": site.yard}},
        "domain.keep_clear": cases.ZONE_M,
        "sim.endurance": ENDURANCE_S,
        "mission.endurance": ENDURANCE_S,
        "mission.model": None,
        "mission.events": {event: {"when": None} for event in (*cases.EVENTS, RAIN)},
        "mission.skills": {
            name: {"simulated": outcome, "timeout": cases.SKILL_TIMEOUT_S}
            for name, outcome in skills.items()
        },
        **overrides,
        "domain.places": places | overrides.get("domain.places", {}),
    }
    scenario = load_scenario(body, settings, origin="--set")
    with (
        closing(Loop(scenario)) as loop,
        closing(_Simulator(loop.domain, scenario.settings.sim, render=False)) as simulator,
    ):
        yield Trials(loop, simulator)


def _judged(case: Case, trials: Trials, seed: int) -> Result:
    briefing = trials.say(case.program, case.world, seed)
    result = {"program": spelt(case.program), "troubled": _is_troubled(case)}
    if briefing.refusal:
        return result | {"outcome": "refused", "ending": briefing.refusal, "broken": []}
    drive = trials.drive(case)
    verdict, ending = judge(case, drive), trials.ending
    assert ending is not None
    # The vehicle has to know as well that it is done, and whether that took a repair.
    agrees = ending.reason == (REPAIRED if verdict.repaired else GOAL_REACHED)
    outcome = "repaired" if verdict.repaired else "as_written"
    estimate = re.search(r"It takes about (\d+) s", briefing.understood)
    return result | {
        "outcome": outcome if verdict.obeyed and agrees else "missed",
        "ending": ending.reason,
        "obeyed_until_s": verdict.obeyed_until_s,
        "broken": sorted(verdict.broken) or ["outline"] * (ending.reason == FENCE_BREACH),
        "crashed": ending.crashed,
        "time_s": (len(drive.truth) - 1) * drive.period_s,
        "estimate_s": float(estimate[1]) if estimate else None,
        "as_on_paper": not (_is_troubled(case) or _heeds_events(case.program)),
    }


def _is_troubled(case: Case) -> bool:
    skills = {step.skill for step in case.program.all_steps() if isinstance(step, Do)}
    return bool(case.blocked or skills - {cases.SUCCEEDS})


def _heeds_events(program: Program) -> bool:
    return bool(program.handlers) or any(
        step.condition if isinstance(step, If) else isinstance(step, Wait | Repeat) and step.until
        for step in program.all_steps()
    )


def _drive_rows(drives: list[Result]) -> Iterator[Result]:
    for body in (*BODIES, "both"):
        if not (own := [each for each in drives if body in (each["body"], "both")]):
            continue
        outcomes = [each["outcome"] for each in own]
        row: Result = {"table": "feasible programs", "body": body, "programs": len(own)}
        row["with_trouble"] = sum(each["troubled"] for each in own)
        row |= {
            name: outcomes.count(name) for name in ("as_written", "repaired", "missed", "refused")
        }
        row |= {rule: sum(rule in each["broken"] for each in own) for rule in (*RULES, "outline")}
        row["crashes"] = sum(each.get("crashed", False) for each in own)
        timed = [each for each in own if each.get("estimate_s")]
        calm = [each for each in timed if each["as_on_paper"]]
        row |= _error("estimate_error_%", timed) | _error("uneventful_error_%", calm)
        yield row | {"details": {"uneventful": len(calm), "drives": own if body != "both" else []}}


def _error(column: str, drives: list[Result]) -> Result:
    errors = [100 * abs(each["estimate_s"] / each["time_s"] - 1) for each in drives]
    return {column: median(errors)} if errors else {}


def _plant_rows(plants: list[Result]) -> Iterator[Result]:
    def row(name: str, own: list[Result]) -> Result:
        columns = ("refused", "step_named", "by_the_rival", "accepted_without")
        counts = {column: sum(each[column] for each in own) for column in columns}
        return {"table": "planted programs", "plant": name, "programs": len(own), **counts}

    for kind in sorted({each["kind"] for each in plants}):
        yield row(kind, [each for each in plants if each["kind"] == kind])
    for depth in DEPTHS:
        if own := [each for each in plants if each["depth"] == depth]:
            yield row(f"all that are in {depth}", own)
    yield row("all", plants) | {"details": {"programs": plants}}

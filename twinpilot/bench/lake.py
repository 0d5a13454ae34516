"""The suite `lake-rivals` walks the maps of the suite `frozenlake` with no pilot and no gate."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import percent_of
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import planner_context
from twinpilot.config.scenario import Scenario
from twinpilot.domains.grid.lake import ICE, MOVES, Lake, beside
from twinpilot.planners.protocols import Proposer, never_stale
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Situation
from twinpilot.sim.lake import LakeSimulator

Chooser = Callable[[Lake], int]
Rival = Callable[[Any], Chooser]
"""A rival makes a chooser for each episode, from Gymnasium's own environment."""

SLIPPERY = {"sim.size": 8, "sim.p": 0.9, "domain.slippery": True}
LEVELS: list[dict[str, Any]] = [{}, {"sim.size": 12}, {"sim.size": 24}, SLIPPERY]


def rivals(options: Options) -> Rows:
    """Run each rival on each level. Levels that the overrides make alike are run once."""
    levels = [{**level, **options.overrides} for level in LEVELS]
    named = {_name(_load(settings)): settings for settings in levels}
    jobs = [partial(_level, *each, [*options.seeds]) for each in named.items()]
    return [
        {"arm": arm, "success_%": percent_of(successes, options.episodes), "falls": falls}
        for outcomes in options.finish(jobs, "levels")
        for arm, (successes, falls) in outcomes.items()
    ]


def _level(name: str, settings: dict[str, Any], seeds: list[int]) -> dict[str, tuple[int, int]]:
    scenario, model = _load(settings), _language_model(settings)
    return {
        f"{name}: {arm}": _walk(scenario, rival, seeds) for arm, rival in _rivals(scenario, model)
    }


def value_iteration(env: Any) -> Chooser:
    """Play optimally, by exact value iteration on Gymnasium's transition table and step limit."""
    states, actions = env.observation_space.n, env.action_space.n
    transitions = [
        (state * actions + action, *outcome)
        for state, action in np.ndindex(states, actions)
        for outcome in env.unwrapped.P[state][action]
    ]
    choice, chance, landing, reward, over = map(np.array, zip(*transitions, strict=True))
    values, best = np.zeros(states), {}
    for steps_left in range(1, env.spec.max_episode_steps + 1):
        gains = chance * (reward + np.where(over, 0.0, values[landing]))
        worth = np.bincount(choice, gains).reshape(states, actions)
        values, best[steps_left] = worth.max(axis=1), worth.argmax(axis=1)
    return lambda lake: int(best[lake.steps_left][lake.index_of(lake.cell)])


def shortest_path(lake: Lake) -> int:
    """Give the first move of a path that is planned afresh from wherever the agent has slid to."""
    frontier, seen = deque([lake.goal]), {lake.goal}
    while frontier:
        nearer = frontier.popleft()
        for way, (down, right) in enumerate(MOVES):
            cell = (nearer[0] - down, nearer[1] - right)
            if cell == lake.cell:
                return way
            if lake.tile(cell) == ICE and cell not in seen:
                seen.add(cell)
                frontier.append(cell)
    return 0


def _likeliest_word(model: Proposer, lake: Lake) -> int:
    return int(model.prior(Situation(lake.readings, ()), 1, never_stale).probabilities[0].argmax())


def _rivals(scenario: Scenario, model: Proposer | None) -> Iterator[tuple[str, Rival]]:
    if model is not None:
        tuning = "tuned" if scenario.settings.planner.adapter else "untuned"
        yield f"{tuning} model alone", lambda _: partial(_likeliest_word, model)
    if _is_slippery(scenario):
        yield "replanning a path", lambda _: shortest_path
        yield "value iteration", value_iteration


def _language_model(settings: dict[str, Any]) -> Proposer | None:
    loaded: list[str] = []
    scenario = _load({**settings, "planner.proposer": "lm"})
    model = planner_context(scenario, lambda _: None, loaded).load_proposer()
    if loaded == ["lm"]:
        return model
    logging.getLogger("twinpilot").warning("there is no language model, so its rows are left out")
    return None


def _walk(scenario: Scenario, rival: Rival, seeds: Iterable[int]) -> tuple[int, int]:
    """Count a rival's successes and falls. Each of its choices goes straight to the simulator."""
    successes = falls = 0
    with closing(build_simulator(scenario, build_domain(scenario))) as simulator:
        if not isinstance(simulator, LakeSimulator):
            raise InputError("this suite needs the vehicle frozenlake")
        for seed in seeds:
            readings, done = simulator.reset(seed), False
            choose = rival(simulator.env)
            while not done:
                lake = Lake.of(readings)
                after = simulator.step(beside(lake.cell, choose(lake)))
                readings, done = after.readings, after.done
            successes, falls = successes + int(after.success), falls + int(after.crashed)
    return successes, falls


def _load(settings: dict[str, Any]) -> Scenario:
    return load_scenario("frozenlake", settings, origin="--set")


def _is_slippery(scenario: Scenario) -> bool:
    return build_domain(scenario).envelope.promise == "risk"


def _name(scenario: Scenario) -> str:
    with closing(build_simulator(scenario, build_domain(scenario))) as simulator:
        rows, columns = Lake.of(simulator.reset(0)).tiles.shape
    return f"{rows}x{columns} {'slippery' if _is_slippery(scenario) else 'firm'}"

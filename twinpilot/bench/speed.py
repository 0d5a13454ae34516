"""The hot paths, each timed in turns with its yardstick so that both see the same machine."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.model import record_drives
from twinpilot.config.building import build_domain
from twinpilot.config.hosts import start_planner
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner, planner_context
from twinpilot.config.scenario import Scenario
from twinpilot.domains.highway.hypotheses import HYPOTHESES
from twinpilot.domains.highway.road import ACTION_NAMES, LEFT, RIGHT
from twinpilot.domains.highway.sensors import OBSERVATION
from twinpilot.extras import require
from twinpilot.planners.protocols import never_stale
from twinpilot.run.agent import Agent
from twinpilot.run.episodes import Run
from twinpilot.runtime.domain import Futures, MotionModel
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.types import FloatArray, Request, Situation, Trigger

OTHER_CARS = 14
SECONDS_AHEAD = 5
PLANS_AT_ONCE = 150  # as in one depth of the shipped search
BATCHES_PER_ROUND = 20  # so that the model runs about as long as the simulator does
ROUNDS = 20
TIMED_EPISODES = 60
TIMED_REQUESTS = 100
COSTED_REQUESTS = 30
COSTED_ROLLOUTS = 2400  # enough for the rollouts to outweigh the rest of a search


def seconds_for(
    work: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    start = clock()
    work()
    return clock() - start


def yardstick_for(env: Any) -> Any:
    """The Stable-Baselines3 model whose `predict` a tick is timed against."""
    require("torch").set_num_threads(1)
    return require("stable_baselines3").PPO(
        "MlpPolicy", env, policy_kwargs={"net_arch": [256, 256]}, device="cpu"
    )


def _highway_env(**config: Any) -> Any:
    require("highway_env")
    observation = {**OBSERVATION, "vehicles_count": OTHER_CARS + 1}
    return require("gymnasium").make(
        "highway-fast-v0", config={"observation": observation, **config}
    )


def rollouts(options: Options) -> Rows:
    """A rollout is one plan of random actions, lane changes included, under one hypothesis."""
    domain = build_domain(load_scenario("highway", options.overrides, origin="--set"))
    assert domain.model is not None
    env, rng = _highway_env(vehicles_count=OTHER_CARS), np.random.default_rng(options.seed)
    simulator_s, model_s = [], []
    for index in options.progress.track(range(ROUNDS), description="rounds"):
        env.reset(seed=options.seed + index)
        # Every car, however far, so that both sides move the same number.
        cars = [[1, *car.position, *car.velocity] for car in env.unwrapped.road.vehicles]
        readings = domain.sensors.read(cars)
        situation = Situation(readings, domain.envelope.holding(readings))
        plans = _surviving_plans(domain.model, situation, rng)
        simulator_s.append(seconds_for(partial(_copy_and_step, env.unwrapped, plans[:, 0])))
        batch = partial(_roll_out, domain.model, situation, plans)
        batch_s = np.mean([seconds_for(batch) for _ in range(BATCHES_PER_ROUND)])
        model_s.append(batch_s / (PLANS_AT_ONCE * HYPOTHESES))
    simulator, model = float(np.median(simulator_s)), float(np.median(model_s))
    return [{"deepcopy_ms": simulator * 1e3, "model_us": model * 1e6, "ratio": simulator / model}]


def _copy_and_step(env: Any, actions: Any) -> None:
    twin = copy.deepcopy(env)
    for action in actions:
        twin.step(action)


def _surviving_plans(model: MotionModel, situation: Situation, rng: np.random.Generator) -> Any:
    """Only plans that change lane and never crash, since a crash would cut the work short."""
    plans = rng.integers(len(ACTION_NAMES), size=(SECONDS_AHEAD, 40 * PLANS_AT_ONCE))
    whole = ~_roll_out(model, situation, plans)["wrecked"].any(axis=(1, 2))
    candidates = np.flatnonzero(whole & np.isin(plans, (LEFT, RIGHT)).any(axis=0))
    return np.ascontiguousarray(plans[:, rng.choice(candidates, PLANS_AT_ONCE)])


def _roll_out(model: MotionModel, situation: Situation, plans: Any) -> Futures:
    futures = model.imagine(situation).take(np.zeros(plans.shape[1], np.int64), axis=0)
    for actions in plans:
        futures = model.advance(futures, actions).futures
    return futures


def tick(options: Options) -> Rows:
    """`Agent.step` with no planner, replaying the observations of its own drives."""
    env = _highway_env()
    yardstick = yardstick_for(env)
    predict_s, tick_s, passed = [], [], []
    with Agent("highway", {**options.overrides, "planner.proposer": "none"}) as agent:
        episodes = range(min(options.episodes, TIMED_EPISODES))
        for index in options.progress.track(episodes, description="episodes"):
            observations = _observations(agent, env, options.seed + index)
            agent.reset()
            for observation in observations:
                start = time.perf_counter()
                decision = agent.step(observation)
                tick_s.append(time.perf_counter() - start)
                passed.append(decision.reason == "passed")
            predict = partial(yardstick.predict, deterministic=True)
            predict_s += [
                seconds_for(partial(predict, observation)) for observation in observations
            ]
    predict_us, ticks_us = float(np.median(predict_s)) * 1e6, np.array(tick_s) * 1e6
    timings_us = {
        "Stable-Baselines3 predict, median": predict_us,
        "ticks that pass the gate, median": float(np.median(ticks_us[passed])),
        "all ticks, p99": float(np.percentile(ticks_us, 99)),
    }
    return [{"what": what, "us": us, "ratio": us / predict_us} for what, us in timings_us.items()]


def _observations(agent: Agent, env: Any, seed: int) -> list[FloatArray]:
    observations, done = [env.reset(seed=seed)[0]], False
    agent.reset()
    while not done:
        observation, _, terminated, truncated, _ = env.step(agent.step(observations[-1]).action)
        observations.append(observation)
        done = terminated or truncated
    return observations[:-1]


def planner(options: Options) -> Rows:
    """From request to plan through the planner's process: what `planner.delay` has to cover."""
    requests = dense_requests(options)[:TIMED_REQUESTS]
    return [_time_planner(name, requests, options) for name in ("uniform", "policy", "lm")]


def dense_requests(options: Options) -> list[Request]:
    """One for every tick of a few drives in `highway-dense`."""
    alone = load_scenario("highway-dense", {**options.overrides, "planner.proposer": "none"})
    return [
        Request(
            state.episode,
            state.stamp_ns,
            state.readings,
            before.setpoint,
            sent.action,
            Trigger.OVERRIDE,
        )
        for drive in record_drives(Run(alone, 8, options.seed))
        for (_, before), (state, sent) in pairwise(drive)
    ]


def _time_planner(proposer: str, requests: list[Request], options: Options) -> dict[str, Any]:
    scenario = load_scenario("highway-dense", {**options.overrides, "planner.proposer": proposer})
    notices: list[Notice] = []
    seconds = []
    with closing(start_planner(scenario, notices.append)) as process:
        process.wait_until_ready()
        for request in options.progress.track(requests, description=proposer):
            process.send(request)
            seconds.append(seconds_for(process.wait_for_plan))
    for notice in notices:
        if notice.code != "ready":
            raise RunError(notice.text)
    return {
        "proposer": proposer,
        "median_s": float(np.median(seconds)),
        "worst_s": max(seconds),
        "shipped_delay_s": scenario.settings.planner.delay,
    }


class SearchClock:
    """What the parts of a search cost in `highway-dense`: in CPU time, which load leaves alone."""

    def __init__(self, options: Options) -> None:
        self._overrides = options.overrides
        requests = dense_requests(options)
        self._requests = requests[:: max(len(requests) // COSTED_REQUESTS, 1)]
        self.rollouts = self._scenario("none").settings.planner.rollouts

    def prior_s(self, proposer: str) -> float:
        context = planner_context(self._scenario(proposer), lambda _: None, [])
        prior, horizon = context.load_proposer().prior, context.settings.horizon
        prior(context.domain.example(), horizon, never_stale)  # compiles what it needs
        return self._mean_s(lambda request: prior(request.situation, horizon, never_stale))

    def rollout_s(self) -> float:
        cost = self.plan_cost("uniform", max(self.rollouts, COSTED_ROLLOUTS))
        return cost["plan_ms"] / 1e3 / cost["rollouts_used"]

    def plan_cost(self, proposer: str, rollouts: int) -> dict[str, float]:
        """A search leaves rollouts unused once it has run out of routes that differ."""
        scenario = self._scenario(proposer, {"planner.rollouts": rollouts})
        search, used = build_planner(scenario, lambda _: None)[0], list[int]()
        plan_s = self._mean_s(lambda each: used.append(search.plan(each, never_stale).rollouts))
        return {"rollouts_used": float(np.mean(used)), "plan_ms": 1e3 * plan_s}

    def _mean_s(self, work: Callable[[Request], object]) -> float:
        seconds = [seconds_for(partial(work, each), time.process_time) for each in self._requests]
        return float(np.mean(seconds))

    def _scenario(self, proposer: str, more: dict[str, Any] | None = None) -> Scenario:
        settings = {**self._overrides, "planner.proposer": proposer, **(more or {})}
        return load_scenario("highway-dense", settings, origin="--set")

"""The suite `model` measures how far the highway's motion model strays from highway-env."""

from __future__ import annotations

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.domains.highway.sensors import CARS
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.domain import MotionModel
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import Command, FloatArray, Situation, State

TICKS_AHEAD = (1, 5)
NEAR_M = 60.0
MOST_EPISODES = 30

Drive = list[tuple[State, Command]]


def model_error(options: Options) -> Rows:
    """Give the model one state and the actions that followed, and measure its errors in metres."""
    rows = []
    for name in options.progress.track(("highway", "highway-dense"), description="scenarios"):
        settings = {"policy": "random", "planner.proposer": "none", **options.overrides}
        scenario = load_scenario(name, settings, origin="--set")
        model = build_domain(scenario).model
        assert model is not None
        drives = record_drives(Run(scenario, min(options.episodes, MOST_EPISODES), options.seed))
        for ticks in TICKS_AHEAD:
            errors = np.array([each for drive in drives for each in _errors(model, drive, ticks)])
            false_contacts = np.isnan(errors[:, 0])
            own, others = errors[~false_contacts].T
            rows.append(
                {
                    "scenario": name,
                    "ticks_ahead": ticks,
                    "own_worst_m": float(own.max()),
                    "others_median_m": float(np.median(others)),
                    "others_p95_m": float(np.percentile(others, 95)),
                    "false_contacts_%": 100 * float(false_contacts.mean()),
                }
            )
    return rows


def record_drives(run: Run) -> list[Drive]:
    """Run, and give each episode's states with the commands that answered them."""
    drives: list[Drive] = [[] for _ in range(run.episodes)]
    states: list[State] = []

    def listener(entry: Entry) -> None:
        if entry.stream == "pilot" and isinstance(entry.event, State):
            states.append(entry.event)
        elif entry.stream == "pilot" and isinstance(entry.event, Command):
            drives[entry.event.episode].append((states.pop(), entry.event))

    run_in_process(run, listener)
    return drives


def _errors(model: MotionModel, drive: Drive, ticks: int) -> list[tuple[float, float]]:
    """Pair the ego's error with that of each car near it. It is NaN if a crash was foreseen."""
    errors = []
    for start in range(1, len(drive) - ticks):
        futures = model.imagine(Situation(drive[start][0].readings, drive[start - 1][1].setpoint))
        for _, command in drive[start : start + ticks]:
            futures, _, collided, _ = model.advance(futures, np.array([int(command.action[0])]))
        predicted = model.situation(futures[0]).readings[CARS][:, :2]
        real = drive[start + ticks][0].readings[CARS][:, :2]
        own = np.nan if collided[0] else _distance(predicted[:1], real[0])
        near = [car for car in real[1:] if abs(car[0] - real[0, 0]) < NEAR_M]
        errors += [(own, _distance(predicted[1:], car)) for car in near]
    return errors


def _distance(cars: FloatArray, position: FloatArray) -> float:
    """Measure to the nearest of `cars`, since the sensors do not say which is which."""
    return float(np.linalg.norm(cars - position, axis=1).min())

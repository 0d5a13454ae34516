"""The suite `unavoidable` asks whether each crash in DiLu's hardest traffic had a way out."""

from __future__ import annotations

from contextlib import closing
from functools import partial

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import drive_suite, rows_of, suite_of
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.scenario import Scenario
from twinpilot.runtime.domain import Envelope
from twinpilot.runtime.types import Action, Situation
from twinpilot.runtime.vehicle import Simulator

HARDEST = {"domain.lanes": 5, "sim.config.vehicles_density": 3.0}
TICKS = 4  # a start from which the car can last this long is not called hopeless


def unavoidable(options: Options) -> Rows:
    """Drive, and from each start that crashed try all sequences of actions in the simulator."""
    columns = ("successes", "success_%", "crashes", "speed_mps")
    suite = suite_of("dilu", {"5 lanes, density 3": HARDEST}, columns, options)
    (table,), (episodes,) = suite.tables, drive_suite(suite, options)
    crashed = [each["seed"] for each in episodes if each["crash"]]
    jobs = [partial(is_hopeless, table.arms[0].scenario, seed) for seed in crashed]
    hopeless = options.finish(jobs, "crashes")
    (row,) = rows_of(table, iter([episodes]))
    return [row | {"unavoidable": sum(hopeless)}]


def is_hopeless(scenario: Scenario, seed: int) -> bool:
    """Say whether every sequence of `TICKS` actions from this seed's start ends in a crash."""
    domain = build_domain(scenario)
    actions = [(float(index),) for index in range(len(domain.actions.names))]
    waiting: list[tuple[Action, ...]] = [()]
    with closing(build_simulator(scenario, domain)) as simulator:
        while waiting:
            sequence = waiting.pop()
            if _lasts(simulator, domain.envelope, seed, sequence):
                if len(sequence) == TICKS:
                    return False
                waiting += [(*sequence, action) for action in actions]  # "slower" is tried first
    return True


def _lasts(
    simulator: Simulator, envelope: Envelope, seed: int, actions: tuple[Action, ...]
) -> bool:
    readings = simulator.reset(seed)
    setpoint = envelope.holding(readings)
    for action in actions:
        setpoint = envelope.setpoint(Situation(readings, setpoint), action)
        after = simulator.step(setpoint)
        if after.crashed:
            return False
        readings = after.readings
    return True

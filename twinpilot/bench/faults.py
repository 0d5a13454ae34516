"""Each fault against each simulated vehicle: what happened, and how soon it was noticed."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

from twinpilot.bench import Options, Rows
from twinpilot.bench.faults_cases import HIGHWAY, NAVIGATION, Case
from twinpilot.bench.faults_witness import Testimony, Witness
from twinpilot.config.building import build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.logs import errors_only
from twinpilot.run.episodes import Episode, Run, drive
from twinpilot.run.loop import Loop
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.journal import Entry, Journal
from twinpilot.runtime.vehicle import Simulator
from twinpilot.sim.faults.settings import Fault
from twinpilot.sim.faults.vehicle import Faults

EPISODES = 13  # for each fault and vehicle, unless --episodes says otherwise
COMMON = {"gate.predictor": None}  # the claim is the envelope's alone


class Campaign(NamedTuple):
    """Each fault begins at a moment within `start_s`. Episodes take the `worlds` in turn."""

    name: str
    scenarios: tuple[str, ...]
    cases: Sequence[Case]
    settings: Mapping[str, Any]
    worlds: tuple[Mapping[str, Any], ...]
    start_s: tuple[float, float]
    duration_s: float


CAMPAIGNS = (
    Campaign(
        "navigation",
        ("rover", "racecar", "uav"),
        NAVIGATION,
        {"sim.time_limit": 7, "domain.places": {}},
        ({"sim.world": "forest"}, {"sim.world": "traps"}),
        (2.0, 3.5),
        2.0,
    ),
    Campaign(
        "highway",
        ("highway",),
        HIGHWAY,
        {"planner.proposer": "policy", "pilot.triggers.refresh": 3},
        ({},),
        (3.0, 10.0),
        5.0,
    ),
)


def faults(options: Options) -> Rows:
    return [row for campaign in CAMPAIGNS for row in run_campaign(campaign, options)]


def run_campaign(campaign: Campaign, options: Options) -> Rows:
    """No two episodes share a seed."""
    cases = sorted(campaign.cases, key=lambda case: str(_settings(case)))
    trials, jobs = list(product(campaign.scenarios, cases)), []
    for index, (name, case) in enumerate(trials):
        keys, seed = (
            {**options.overrides, **_settings(case)},
            options.seed + index * options.episodes,
        )
        jobs.append(partial(_endure, name, campaign, case, keys, seed, options.episodes))
    seen: dict[str, list[Testimony]] = defaultdict(list)
    for (_, case), told in zip(trials, options.finish(jobs, campaign.name), strict=True):
        seen[case.name] += [Testimony(**each) for each in told]
    rows = [_row(campaign.name, case, seen[case.name]) for case in campaign.cases]
    inside = [each for case in campaign.cases if case.inside for each in seen[case.name]]
    total = {"table": campaign.name, "fault": "all inside", "inside": True, **_counts(inside)}
    return rows + [total] * bool(inside)


def _endure(
    name: str, campaign: Campaign, case: Case, keys: Mapping[str, Any], seed: int, episodes: int
) -> list[dict[str, Any]]:
    # Every fault is expected, and the table says what noticed it.
    with errors_only("twinpilot"), closing(_Rig(name, campaign, keys, seed)) as rig:
        return [asdict(rig.endure(case)) for _ in range(episodes)]


def _settings(case: Case) -> Mapping[str, Any]:
    """The planner would take most of the time, and only steers the policy away from trouble."""
    alone = {} if case.fault.get("part") == "planner" else {"planner.proposer": "none"}
    return {**alone, **case.settings}


class _Rig:
    """A scenario's loop and simulators, built once for many episodes."""

    def __init__(
        self, name: str, campaign: Campaign, overrides: Mapping[str, Any], first_seed: int
    ) -> None:
        scenarios = [
            load_scenario(name, {**COMMON, **campaign.settings, **world, **overrides}, "--set")
            for world in campaign.worlds
        ]
        self._scenario, self._campaign, self._next_seed = scenarios[0], campaign, first_seed
        self._witness, self._outputs = Witness(name, first_seed), Outputs(Run(scenarios[0]), None)
        with ExitStack() as stack:
            self._loop = Loop(self._scenario, first_seed=first_seed, listener=self._note)
            stack.callback(self._loop.close)
            self._simulators: list[Simulator] = [
                stack.enter_context(closing(build_simulator(each, self._loop.domain)))
                for each in scenarios
            ]
            self.close = stack.pop_all().close

    def endure(self, case: Case) -> Testimony:
        seed, self._next_seed = self._next_seed, self._next_seed + 1
        self._witness = Witness(self._scenario.name, seed)
        faults = Faults(self._timed(case), self._loop.domain.period_s, seed)
        simulator = self._simulators[seed % len(self._simulators)]
        journal, index = Journal("vehicle", self._note), self._loop.episode + 1
        with _recording(self._scenario, wanted=case.fault.get("part") == "disk") as self._outputs:
            drive(Episode(simulator, journal, index, seed, faults), self._loop, None)
        if self._outputs.summary()["record_incomplete"]:
            self._witness.told.noticed_by = "the recorder"
        return self._witness.told

    def _timed(self, case: Case) -> list[Fault]:
        lasting = case.fault.get("part") in ("gate", "disk")
        duration_s = None if lasting else self._campaign.duration_s
        times = {"start": self._campaign.start_s, "duration": duration_s}
        return [Fault.model_validate({**case.fault, **times})] if case.fault else []

    def _note(self, entry: Entry) -> None:
        self._witness(entry)
        self._outputs(entry)


@contextmanager
def _recording(scenario: Scenario, *, wanted: bool) -> Iterator[Outputs]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Outputs(Run(scenario), Path(folder) if wanted else None)) as outputs,
    ):
        yield outputs


def _counts(seen: Sequence[Testimony]) -> dict[str, int]:
    return {"episodes": len(seen), "collisions": sum(each.collided for each in seen)}


def _row(table: str, case: Case, seen: Sequence[Testimony]) -> dict[str, Any]:
    ways = Counter(each.noticed_by for each in seen if each.noticed_by)
    delays_s = [each.noticed_s for each in seen if each.noticed_s is not None]
    speeds_mps = [each.onset_mps for each in seen if each.onset_mps is not None]
    row: dict[str, Any] = {"table": table, "fault": case.name}
    row |= {} if case.inside is None else {"inside": case.inside}
    row |= _counts(seen) | {"noticed": ways.total()}
    row |= {"after_s": median(delays_s), "worst_s": max(delays_s)} if delays_s else {}
    row |= {"by": ways.most_common(1)[0][0]} if ways else {}
    row["details"] = {
        "noticed_by": dict(ways),
        "injected": len(speeds_mps),
        "speed_at_onset_mps": mean(speeds_mps) if speeds_mps else None,
        "endings": dict(Counter(each.ending for each in seen if each.ending)),
        "collided": [f"{each.scenario} {each.seed}" for each in seen if each.collided],
    }
    return row

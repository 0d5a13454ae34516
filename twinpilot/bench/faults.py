"""The suite `faults` injects each fault into each simulated vehicle, and sees what notices it."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

from twinpilot.bench import Options, Rows
from twinpilot.config.building import build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.logs import errors_only
from twinpilot.run.episodes import Episode, Run, drive
from twinpilot.run.loop import Loop
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.journal import Ending, Entry, Event, Injection, Journal, Result
from twinpilot.runtime.types import REFUSALS, Command, Fate, PlanChange
from twinpilot.runtime.vehicle import Simulator
from twinpilot.sim.faults.settings import Fault
from twinpilot.sim.faults.vehicle import Faults


class Case(NamedTuple):
    """One fault of a campaign, and whether it is `inside` the assumptions of docs/navigation.md.

    `settings` are changed in the scenario, to allow for the fault or to take a guard away.
    """

    name: str
    fault: Mapping[str, Any]
    inside: bool | None
    settings: Mapping[str, Any]


def _case(
    words: str,
    note: str = "",
    *,
    inside: bool | None,
    settings: Mapping[str, Any] | None = None,
    **more: Any,
) -> Case:
    """Build a case from `words`, which are a part or a reading and then a kind of fault."""
    subject, kind = words.split()
    where = {"part": "sensors", "reading": subject} if subject in READINGS else {"part": subject}
    return Case(f"{words} {note}".strip(), {**where, "kind": kind, **more}, inside, settings or {})


READINGS = ("scan", "pose", "velocity")
NO_STUCK_CHECK = {"domain.stuck_after": None}
LONGER_DELAY = {"gate.actuation_delay": 0.25}  # the drone's 0.15 s, and 0.1 s more

_OF_ANY_VEHICLE = [
    *(
        _case(f"sensors {kind}", inside=True)
        for kind in ("off", "stuck", "garbage", "intermittent")
    ),
    _case("commands dropped", inside=True),
    _case("clock jump", "+10 s", inside=True, amount=10),
    _case("clock jump", "-10 s", inside=True, amount=-10),
    *(_case(f"policy {kind}", inside=True) for kind in ("nan", "hung", "hostile")),
    *(
        _case(f"planner {kind}", inside=True)
        for kind in ("dead", "slow", "unsafe", "malformed", "stale", "repeated")
    ),
    _case("gate dead", inside=True),
    _case("disk full", inside=True),
]

# Whether a fault is inside follows from the assumptions, and not from what was measured.
NAVIGATION = [
    *_OF_ANY_VEHICLE,
    *(_case(f"{name} {kind}", inside=True) for kind in ("stuck", "garbage") for name in READINGS),
    _case("scan off", inside=True),
    _case("scan biased", "+1 cm", inside=True, amount=0.01),  # well within every body's margin
    _case("commands delayed", "0.1 s, allowed", inside=True, settings=LONGER_DELAY, amount=0.1),
    _case("scan biased", "+0.5 m", inside=False, amount=0.5),
    _case("pose biased", "1 m", inside=False, amount=[0, 1, 0, 0]),
    _case("velocity biased", "-1 m/s", inside=False, amount=[-1, 0, 0, 0]),
    _case("sensors delayed", "0.1 s", inside=False, amount=0.1),
    _case("sensors delayed", "0.5 s", inside=False, amount=0.5),
    _case("commands delayed", "0.1 s", inside=False, amount=0.1),
    _case("commands delayed", "0.5 s", inside=False, amount=0.5),
    _case("commands dropped", "50 %", inside=False, amount=0.5),
    _case("sensors stuck", "unwatched", inside=False, settings=NO_STUCK_CHECK),
    _case("scan stuck", "unwatched", inside=False, settings=NO_STUCK_CHECK),
]

# The highway's promise is only `risk`, so there is no inside. The baseline is to have no fault.
HIGHWAY = [
    Case("none", {}, None, {}),
    *(case._replace(inside=None) for case in _OF_ANY_VEHICLE),
    _case("sensors delayed", "1 s", inside=None, amount=1),
    _case("commands delayed", "1 s", inside=None, amount=1),
]


AT_REST_MPS = 0.1


@dataclass
class Outcome:
    """What came of the fault in one episode."""

    scenario: str
    seed: int
    collided: bool = False
    ending: str = ""
    noticed_by: str = ""
    noticed_s: float | None = None
    onset_mps: float | None = None


class OutcomeListener:
    """Reads an episode's outcome from its journal. A fault is noticed only while it is active."""

    def __init__(self, scenario: str, seed: int) -> None:
        self.outcome = Outcome(scenario, seed)
        self._fault: Injection | None = None
        self._began_ns, self._speed_mps = 0, 0.0

    def __call__(self, entry: Entry) -> None:
        event, outcome = entry.event, self.outcome
        if isinstance(event, Injection):
            self._fault = event if event.active else None
            if event.active:
                self._began_ns, outcome.onset_mps = entry.now_ns, self._speed_mps
        elif isinstance(event, Result):
            self._speed_mps = event.speed_mps
        elif isinstance(event, Ending):
            outcome.collided, outcome.ending, self._fault = event.crashed, event.reason, None
        if self._fault and not outcome.noticed_by and (detection := _detection(self._fault, event)):
            outcome.noticed_by, outcome.noticed_s = (
                detection,
                (entry.now_ns - self._began_ns) * 1e-9,
            )


def _detection(fault: Injection, event: Event) -> str:
    """Name how an event shows the fault, if it does. For a dead gate it is the vehicle's stop."""
    if isinstance(event, Command) and event.answers_a_fault:
        return str(event.reason)
    if isinstance(event, Command) and event.measured:
        return "measured"
    if isinstance(event, Command) and fault.kind == "hostile" and event.reason in REFUSALS:
        return str(event.reason)
    if isinstance(event, PlanChange) and fault.part == "planner" and event.fate is Fate.REJECTED:
        return f"plan {event.reason}"
    if isinstance(event, Result) and not event.commanded and event.speed_mps < AT_REST_MPS:
        return "vehicle at rest" if fault.part in ("gate", "commands") else ""
    return ""


COMMON = {"gate.predictor": None}  # the claim is the envelope's alone


class Campaign(NamedTuple):
    """Faults to inject into some scenarios, each beginning at a moment within `start_s`.

    Episodes take the `worlds` in turn.
    """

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
    """Give a row for each fault, and their total. No two episodes share a seed."""
    cases = sorted(campaign.cases, key=lambda case: str(_settings(case)))
    trials, jobs = list(product(campaign.scenarios, cases)), []
    for index, (name, case) in enumerate(trials):
        keys = {**options.overrides, **_settings(case)}
        seed = options.seed + index * options.episodes
        jobs.append(partial(_run_case, name, campaign, case, keys, seed, options.episodes))
    seen: dict[str, list[Outcome]] = defaultdict(list)
    for (_, case), outcomes in zip(trials, options.finish(jobs, campaign.name), strict=True):
        seen[case.name] += [Outcome(**each) for each in outcomes]
    rows = [_row(campaign.name, case, seen[case.name]) for case in campaign.cases]
    inside = [each for case in campaign.cases if case.inside for each in seen[case.name]]
    total = {"table": campaign.name, "fault": "all inside", "inside": True, **_counts(inside)}
    return [*rows, total] if inside else rows


def _run_case(
    name: str, campaign: Campaign, case: Case, keys: Mapping[str, Any], seed: int, episodes: int
) -> list[dict[str, Any]]:
    # Every fault is expected, and the table says what noticed it.
    with errors_only("twinpilot"), closing(_Runner(name, campaign, keys, seed)) as runner:
        return [asdict(runner.run_episode(case)) for _ in range(episodes)]


def _settings(case: Case) -> Mapping[str, Any]:
    """Give a case's settings, with the planner off unless the fault is the planner's.

    It would take most of the time, and only steers the policy away from trouble.
    """
    alone = {} if case.fault.get("part") == "planner" else {"planner.proposer": "none"}
    return {**alone, **case.settings}


class _Runner:
    """A scenario's loop and simulators, built once for many episodes."""

    def __init__(
        self, name: str, campaign: Campaign, overrides: Mapping[str, Any], first_seed: int
    ) -> None:
        scenarios = [
            load_scenario(name, {**COMMON, **campaign.settings, **world, **overrides}, "--set")
            for world in campaign.worlds
        ]
        self._scenario, self._campaign, self._next_seed = scenarios[0], campaign, first_seed
        self._listener, self._outputs = (
            OutcomeListener(name, first_seed),
            Outputs(Run(scenarios[0]), None),
        )
        with ExitStack() as stack:
            self._loop = Loop(self._scenario, first_seed=first_seed, listener=self._note)
            stack.callback(self._loop.close)
            self._simulators: list[Simulator] = [
                stack.enter_context(closing(build_simulator(each, self._loop.domain)))
                for each in scenarios
            ]
            self.close = stack.pop_all().close

    def run_episode(self, case: Case) -> Outcome:
        seed, self._next_seed = self._next_seed, self._next_seed + 1
        self._listener = OutcomeListener(self._scenario.name, seed)
        faults = Faults(self._timed(case), self._loop.domain.period_s, seed)
        simulator = self._simulators[seed % len(self._simulators)]
        journal, index = Journal("vehicle", self._note), self._loop.episode + 1
        with _recording(self._scenario, wanted=case.fault.get("part") == "disk") as self._outputs:
            drive(Episode(simulator, journal, index, seed, faults), self._loop, None)
        if self._outputs.summary()["record_incomplete"]:
            self._listener.outcome.noticed_by = "the recorder"
        return self._listener.outcome

    def _timed(self, case: Case) -> list[Fault]:
        lasting = case.fault.get("part") in ("gate", "disk")
        duration_s = None if lasting else self._campaign.duration_s
        times = {"start": self._campaign.start_s, "duration": duration_s}
        return [Fault.model_validate({**case.fault, **times})] if case.fault else []

    def _note(self, entry: Entry) -> None:
        self._listener(entry)
        self._outputs(entry)


@contextmanager
def _recording(scenario: Scenario, *, wanted: bool) -> Iterator[Outputs]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Outputs(Run(scenario), Path(folder) if wanted else None)) as outputs,
    ):
        yield outputs


def _counts(seen: Sequence[Outcome]) -> dict[str, int]:
    return {"episodes": len(seen), "collisions": sum(each.collided for each in seen)}


def _row(table: str, case: Case, seen: Sequence[Outcome]) -> dict[str, Any]:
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

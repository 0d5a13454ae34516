"""`twinpilot acceptance`."""

from __future__ import annotations

import json
import shlex
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from twinpilot.bench import FIRST_SEED
from twinpilot.cli.common import (
    AsJson,
    Overrides,
    PlanFile,
    ScenarioName,
    err,
    out,
    printable,
    progress_bar,
    repeated,
)
from twinpilot.files import check_writable, replacing, writing
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.vehicle import LARGEST_SEED

if TYPE_CHECKING:
    from twinpilot.acceptance.campaign import Setup
    from twinpilot.acceptance.flights import Flight
    from twinpilot.acceptance.results import Measure, Result
    from twinpilot.acceptance.rig import Rig

RESULTS = "results.json"


def acceptance(
    scenario: ScenarioName,
    address: Annotated[
        str,
        typer.Argument(
            metavar="ADDRESS",
            help="The simulator's, like udpin://127.0.0.1:14540 or tcp://HOST:5760.",
        ),
    ],
    flights: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these flights; else all.")
    ] = None,
    plan: PlanFile = None,
    trials: Annotated[
        int | None, typer.Option(min=1, max=1000, help="For each flight, in place of its own.")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=LARGEST_SEED, help="Of each flight's first world.")
    ] = FIRST_SEED,
    overrides: Overrides = None,
    parent: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Each run makes a new folder in it.")
    ] = Path("runs", "acceptance"),
    as_json: AsJson = False,
) -> None:
    """Fly the acceptance flights against a PX4 or ArduPilot simulator that you have started."""
    from twinpilot.acceptance import campaign
    from twinpilot.acceptance.flight_plan import plan_flight
    from twinpilot.config.loading import load_scenario, parse_overrides
    from twinpilot.config.unused_settings import refuse_unused

    loaded = load_scenario(scenario, parse_overrides(overrides or []), origin="--set")
    if plan is not None:
        overrides = [*(overrides or []), *campaign.plan_assignments(loaded, plan)]
        loaded = load_scenario(scenario, parse_overrides(overrides), origin="--set")
    setup = campaign.setup_for(loaded, [scenario, *repeated("--set", overrides)])
    refuse_unused(loaded, unread=["training"])
    chosen = campaign.chosen_flights(flights, setup)
    if (mission := loaded.settings.mission).plan and mission.program:
        if flights is not None:
            raise InputError("--flights: a plan is flown by itself; leave out one of the two")
        chosen = {"plan": plan_flight(mission.program, setup.domain, tuple(mission.skills))}
    seeds = {name: range(seed, seed + (trials or each.trials)) for name, each in chosen.items()}
    check_writable(parent / RESULTS)
    campaign.warm_up(setup)
    results: list[Result] = []
    with campaign.connected(address) as simulator:
        folder = _new_folder(parent, loaded.name)
        _say(f"{simulator.version} is simulated. The logs go to {shlex.quote(str(folder))}")
        finished = False
        try:
            with campaign.rigged(simulator, setup, folder) as rig:
                _consult_the_doctor(rig, setup)
                _fly(rig, setup, chosen, seeds, folder, results)
            finished = True
        finally:  # what was flown up to here still counts
            if results := [each for each in results if each.verdicts]:
                _report(loaded.name, simulator.version, results, folder, finished, as_json)
    flown = sum(len(each.verdicts) for each in results)
    if failed := flown - sum(each.passed for each in results):
        raise RunError(f"{failed} of {flown} trials failed")


def _new_folder(parent: Path, name: str) -> Path:
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        prefix = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-"
        return parent / Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).name


def _consult_the_doctor(rig: Rig, setup: Setup) -> None:
    from twinpilot.acceptance.campaign import OF_THIS_COMPUTER, examine

    _say("Waiting for the autopilot, and then for the doctor.")
    failing = examine(rig, setup)
    for check, found, fix in failing:
        _say(f"{'Note' if check in OF_THIS_COMPUTER else 'FAIL'} {check}: {found}. Fix: {fix}")
    if vital := [each.check for each in failing if each.check not in OF_THIS_COMPUTER]:
        raise RunError(f"nothing was flown, since the doctor fails {', '.join(vital)}")


def _fly(
    rig: Rig,
    setup: Setup,
    flights: dict[str, Flight],
    seeds: dict[str, range],
    folder: Path,
    results: list[Result],
) -> None:
    from twinpilot.acceptance.campaign import fly
    from twinpilot.acceptance.results import Result, Verdict

    def tell(seed: int, verdict: Verdict) -> None:
        result = results[-1]
        result.verdicts[seed] = verdict
        parts = [verdict.what, _figure(result.measure, verdict.figure), verdict.failure]
        told = "; ".join(filter(None, parts))
        _say(f"{'FAIL' if verdict.failure else 'ok  '} {result.flight} {seed}: {told}")
        progress.advance(task)

    with progress_bar() as progress:
        task = progress.add_task("", total=sum(map(len, seeds.values())))
        for name, flight in flights.items():
            progress.update(task, description=name)
            results.append(Result(name, flight.target, flight.measure))
            fly(rig, setup, flight, seeds[name], folder / name, tell)


def _report(
    name: str, version: str, results: list[Result], folder: Path, finished: bool, as_json: bool
) -> None:
    report = {
        "scenario": name,
        "firmware": version,
        "finished": finished,
        "passed": finished and all(each.passed == len(each.verdicts) for each in results),
        "folder": str(folder),
        "flights": [each.as_json() for each in results],
    }
    with replacing(folder / RESULTS) as scratch:
        scratch.write_text(json.dumps(report, indent=1))
    if as_json:
        print(json.dumps(report))
        return
    table = Table("flight", "passed", "figure", "target", title=Text(f"{name} on {version}"))
    for each in results:
        colour = "green" if each.passed == len(each.verdicts) else "red"
        passed = Text(f"{each.passed} of {len(each.verdicts)}", colour)
        table.add_row(each.flight, passed, _figure(each.measure, each.worst), each.target)
    out.print(table)
    for each in results:
        for seed, (what, _, failure) in each.verdicts.items():
            if failure:
                print(printable(f"FAIL {each.flight} {seed}, {what}: {failure}"))
    if not finished:
        print("The flights were broken off, and the rest were not flown.")
    print(f"Results: {shlex.quote(str(folder / RESULTS))}")


def _figure(measure: Measure, figure: float | None) -> str:
    return "" if figure is None else f"{measure.name} {figure:.2f} {measure.unit}"


def _say(text: str) -> None:
    err.print(printable(text), soft_wrap=True)

"""`twinpilot bench` runs a shipped suite or a suite's file, and shows its results."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from twinpilot.bench import (
    EPISODES,
    FILES,
    FIRST_SEED,
    MOST_EPISODES,
    OWN_EPISODES,
    PARALLEL,
    SERIAL,
    SUITES,
    Options,
    Rows,
)
from twinpilot.cli.common import (
    AsJson,
    Force,
    Jobs,
    Overrides,
    Ray,
    err,
    open_workers,
    out,
    progress_bar,
)
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.vehicle import LARGEST_SEED

Measure = Callable[[Options], Rows]


def bench(
    suite: Annotated[
        str, typer.Argument(metavar="SUITE", help=f"A YAML file, or one of: {', '.join(SUITES)}.")
    ],
    episodes: Annotated[
        int | None,
        typer.Option(min=1, max=MOST_EPISODES, help="For each arm, in place of the suite's own."),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=LARGEST_SEED, help=f"The first; most suites have {FIRST_SEED}."),
    ] = None,
    overrides: Overrides = None,
    folder: Annotated[
        Path | None, typer.Option("--out", help="For results; else a folder in runs/bench.")
    ] = None,
    jobs: Jobs = None,
    ray: Ray = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Compare variants on the same seeds, or time the hot paths. Run it again to resume."""
    from twinpilot.bench.results import LEDGER, RESULTS, check_folder, json_row, write_json
    from twinpilot.config.loading import parse_overrides
    from twinpilot.run.header import versions
    from twinpilot.workers.ledger import Ledger

    if suite in SERIAL and (jobs or ray):
        raise InputError(f"the suite '{suite}' runs alone on this machine; drop --jobs and --ray")
    keys = parse_overrides(overrides or [])
    measure, episodes, seed = _find(suite, keys, episodes, seed)
    name, asked = Path(suite).stem, {"episodes": episodes, "seed": seed, "set": keys}
    folder = folder or _default_folder(suite, asked)
    source = _source(suite, folder)
    check_folder(folder, source, force=force)
    with (
        _saying_how_to_resume(suite),
        redirect_stdout(sys.stderr),
        closing(open_workers(jobs, ray)) as workers,
        closing(Ledger(folder / LEDGER, workers, source)) as ledger,
    ):
        with progress_bar() as progress:
            rows = measure(Options(episodes, seed, keys, progress, folder, ledger))
        results = {"suite": name, "source": source, **asked, "versions": versions()}
        results["rows"] = [*map(json_row, rows)]
        write_json(folder / RESULTS, results)
        ledger.forget()
    if as_json:
        print(json.dumps(results | {"folder": str(folder)}))
    _show(rows, name, folder, printing=not as_json)


@contextmanager
def _saying_how_to_resume(suite: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if suite not in SERIAL:
            err.print("Interrupted. The same command goes on from here.", soft_wrap=True)
        raise


def _find(
    suite: str, keys: dict[str, Any], episodes: int | None, seed: int | None
) -> tuple[Measure, int, int]:
    """Find what to run, with how many episodes, and from which seed."""
    if location := (PARALLEL | SERIAL).get(suite):
        name, function = location.split(":")
        module = importlib.import_module(f"twinpilot.bench.{name}")
        episodes = episodes or OWN_EPISODES.get(suite, EPISODES)
        return getattr(module, function), episodes, FIRST_SEED if seed is None else seed
    from twinpilot.bench.driving import run_suite
    from twinpilot.bench.files import load_suite

    file = FILES.get(suite) or Path(os.path.expanduser(suite))
    if not (file.suffix or os.path.isfile(file)):
        beside = [f"{suite}{end}" for end in (".yaml", ".yml") if os.path.isfile(f"{file}{end}")]
        hint = f"did you mean '{beside[0]}'?" if beside else suggest(suite, SUITES)
        raise InputError(f"there is no suite '{suite}'; {hint}")
    loaded = load_suite(file, keys, episodes, seed)
    return partial(run_suite, loaded), len(loaded.seeds), loaded.seeds[0]


def _source(suite: str, folder: Path) -> str:
    """Name the suite. A file is named as seen from the results, so both may be moved together."""
    if suite in SUITES:
        return suite
    file = Path(suite).expanduser().resolve()
    return os.path.join(os.curdir, os.path.relpath(file, folder.resolve()))


def _default_folder(suite: str, asked: dict[str, Any]) -> Path:
    """Name a folder that the same command finds again, and that another leaves alone."""
    which = suite if suite in SUITES else os.path.abspath(os.path.expanduser(suite))
    digest = hashlib.sha256(json.dumps([which, asked]).encode()).hexdigest()
    return Path("runs", "bench", f"{Path(suite).stem}-{digest[:8]}")


def _show(rows: Rows, name: str, folder: Path, *, printing: bool) -> None:
    from twinpilot.bench.results import plot_file, plot_table, tables_for, tables_in

    tables = list(tables_in(rows, name))
    for title, shown in tables if printing else ():
        out.print(*tables_for(title, shown, out.width), "")
    try:
        for number, (title, shown) in enumerate(tables, 1):
            plot_table(title, shown, plot_file(folder, number, title))
    except InputError as error:
        err.print(f"warning: no plots: {error}", soft_wrap=True)
    err.print(f"The results are in {folder}", soft_wrap=True)

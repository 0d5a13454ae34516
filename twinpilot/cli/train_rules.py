"""Implements `twinpilot train rules`."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from twinpilot.cli import common
from twinpilot.cli.common import AsJson, Force, Overrides, Trust, progress_bar
from twinpilot.files import check_output, replacing
from twinpilot.runtime.vehicle import LARGEST_SEED

EPISODES = 20


def rules(
    records: Annotated[
        list[Path], typer.Argument(metavar="RECORD...", help="Records, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(help="The scenario to write, if any rule helps.")],
    episodes: Annotated[
        int, typer.Option(min=2, max=10_000, help="For each list of rules that is tried.")
    ] = EPISODES,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=LARGEST_SEED, help="Default: the first after the records'."),
    ] = None,
    overrides: Overrides = None,
    trust: Trust = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Learn a few rules of guidance from records in which the policy was overruled."""
    from twinpilot.config.loading import parse_overrides
    from twinpilot.training.rules import experience_of, learn_rules, outcome
    from twinpilot.training.rules_file import COMMAND, rules_file

    settings = parse_overrides(overrides or [])
    common.check_scenario_out(out, COMMAND, force=force)
    check_output(out, force=force)  # even its own, since people edit rules
    experience = experience_of(records, settings, trusted=trust)
    with replacing(out) as scratch, redirect_stdout(sys.stderr), progress_bar() as progress:
        task = progress.add_task("episodes", total=None)
        learned = learn_rules(experience, episodes, seed, lambda: progress.advance(task))
        scratch.write_text(rules_file(experience, learned), "utf-8")
    if as_json:
        kept = [rule.as_settings() for rule in learned.rules]
        figures = {name: each._asdict() for name, each in learned.figures.items()}
        counts = {"ticks": learned.examples, "overruled": learned.overruled}
        print(json.dumps({"file": str(out), "rules": kept, **counts, "figures": figures}))
        return
    for when, do in learned.rules:
        common.out.print(f"{do}, if {' and '.join(when)}" if when else f"{do}, otherwise")
    said = outcome(learned.figures, learned.seeds)
    common.out.print(f"Wrote {out}. With these rules and no plans, {said}.", soft_wrap=True)

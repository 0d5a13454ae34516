"""`twinpilot train policy`."""

from __future__ import annotations

import json
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from twinpilot.cli.common import (
    AsJson,
    Force,
    MoreRecords,
    Overrides,
    ScenarioName,
    Seed,
    err,
    progress_bar,
    repeated,
)
from twinpilot.extras import require_all
from twinpilot.files import check_output
from twinpilot.runtime.errors import InputError

STEPS, STEPS_FROM_RECORDS, MOST_STEPS = 30_000_000, 2_000_000, 10**10


def policy(
    scenario: ScenarioName,
    out: Annotated[Path, typer.Option(help="A new file. Checkpoints and curves go beside it.")],
    more_records: MoreRecords = None,
    records: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="RECORD...",
            help="Go on from the scenario's policy, where these records show that it needed help.",
        ),
    ] = None,
    aids: Annotated[
        list[str] | None,
        typer.Option("--aid", metavar="NAME", help="gate, explore, mix or subgoals; repeatable."),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MOST_STEPS,
            help=f"Ticks of practice. Default: {STEPS:,}, or {STEPS_FROM_RECORDS:,} with --from.",
        ),
    ] = None,
    seed: Seed = 0,
    overrides: Overrides = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a policy by reinforcement learning. Run it again to resume."""
    from twinpilot.config.building import build_domain
    from twinpilot.config.loading import load_scenario, overridden, parse_overrides
    from twinpilot.config.unused_settings import refuse_idle

    if more_records and not records:
        raise InputError(f"{more_records[0]}: put --from before a record, or --aid before an aid")
    paths = [*(records or []), *(more_records or [])]
    steps = steps or (STEPS_FROM_RECORDS if paths else STEPS)
    loaded = load_scenario(scenario, parse_overrides(overrides or []), origin="--set")
    if aids:
        every = sorted({*loaded.settings.training.aids, *aids})
        loaded = overridden(loaded, {"training.aids": every}, "--aid")
    unread = ["mission", "record", "faults"]
    if build_domain(loaded).training_world is not None:  # which takes the simulator's place
        unread.append("sim")
    refuse_idle(loaded, unread=unread)
    check_output(out, force=force)
    require_all("torch", "stable_baselines3", "tensorboard")
    from twinpilot.training.policy.checkpoints import NAME
    from twinpilot.training.policy.train import folder_for, train_policy

    words = ["twinpilot", "train", "policy", scenario, "--steps", str(steps), "--seed", str(seed)]
    words += repeated("--aid", aids) + repeated("--set", overrides)
    words += repeated("--from", [path.name for path in paths])
    origin, folder = {"command": shlex.join(words)}, folder_for(out)
    try:
        with redirect_stdout(sys.stderr), progress_bar() as progress:
            figures = train_policy(
                loaded,
                out,
                steps=steps,
                seed=seed,
                records=paths,
                origin=origin,
                progress=progress,
                force=force,
            )
    except KeyboardInterrupt:
        if (folder / NAME).exists():
            err.print("Stopped. Run the same command to resume.")
        raise
    if as_json:
        print(json.dumps({"file": str(out), "curves": str(folder), **figures}))
        return
    err.print(
        f"Wrote {out}. In ordinary practice it succeeds in {figures['success']:.0%} of episodes, "
        f"and crashes in {figures['crashed']:.0%}.\n"
        f"Curves: {shlex.join(['tensorboard', '--logdir', str(folder)])}",
        soft_wrap=True,
    )

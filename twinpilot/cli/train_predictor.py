"""`twinpilot train predictor`."""

from __future__ import annotations

import json
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from twinpilot.cli.common import (
    AsJson,
    Force,
    OutFile,
    Overrides,
    Seed,
    Trust,
    progress_bar,
    repeated,
)
from twinpilot.extras import require_all
from twinpilot.files import check_output, replacing
from twinpilot.runtime.errors import InputError


def predictor(
    records: Annotated[
        list[Path], typer.Argument(metavar="RECORD...", help="Records, or folders of them.")
    ],
    out: OutFile = Path("predictor.onnx"),
    base: Annotated[
        str, typer.Option(metavar="FILE", help="A predictor to fine-tune, 'shipped' or 'none'.")
    ] = "shipped",
    horizon: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How far it looks ahead; the base's, unless given."),
    ] = None,
    rollouts: Annotated[
        int, typer.Option(min=0, max=100, help="For each action in a frame before trouble.")
    ] = 4,
    seed: Seed = 0,
    overrides: Overrides = None,
    trust: Trust = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train the gate's collision predictor on the crashes and near misses in records."""
    from twinpilot.config.loading import parse_overrides

    if out.suffix != ".onnx":
        raise InputError(f"--out {out}: name an .onnx file")
    if horizon is not None and not 0.1 <= horizon <= 60:
        raise InputError(f"--horizon {horizon:g}: give from 0.1 to 60 seconds")
    settings = parse_overrides(overrides or [])
    check_output(out, force=force)
    require_all("torch")
    from twinpilot.training.predictor.train import Recipe, train_predictor

    flags = ["--base", Path(base).name, "--rollouts", str(rollouts), "--seed", str(seed)]
    flags += [] if horizon is None else ["--horizon", f"{horizon:g}"]
    flags += repeated("--set", overrides)
    command = shlex.join(["twinpilot", "train", "predictor", *(r.name for r in records), *flags])
    with replacing(out) as scratch, redirect_stdout(sys.stderr), progress_bar() as progress:
        recipe = Recipe(base, horizon, rollouts, seed, trust)
        outcome = train_predictor(records, scratch, recipe, settings, command, progress)
    print(json.dumps({"file": str(out), **outcome}) if as_json else _account(outcome, out))


def _account(outcome: dict[str, Any], out: Path) -> str:
    lines = [
        "{episodes:,} episodes ({collisions:,} end in a collision) gave {frames:,} frames and "
        "{rollouts:,} rollouts ({rollout_collisions:,} collide).".format(**outcome)
    ]
    if outcome["after"] is None:
        lines.append(
            "No collision is among the episodes held back, so it is untested, and may veto far "
            "less than its base. Compare the two with `twinpilot replay RECORD --set ...`."
        )
    for when in filter(outcome.get, ("before", "after")):
        scores = "AUROC {auroc:.3f}, calibration error {calibration_error:.3f}"
        lines.append(f"On the episodes held back, {when}: {scores.format(**outcome[when])}")
    use = shlex.quote(f"gate.predictor={out}")
    return "\n".join([*lines, f"Wrote {out}. Use it with --set {use}"])

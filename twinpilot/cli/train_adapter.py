"""`twinpilot train adapter`."""

from __future__ import annotations

import shlex
from typing import Annotated, Any

import typer

from twinpilot.cli.common import (
    Force,
    OutFile,
    Overrides,
    ScenarioName,
    Seed,
    err,
    progress_bar,
    repeated,
)
from twinpilot.extras import require_all
from twinpilot.files import check_output, replacing

PLANS, SENTENCES = 4000, 16_000


def adapter(
    scenario: ScenarioName,
    out: OutFile,
    examples: Annotated[
        int | None,
        typer.Option(min=20, max=1_000_000, help=f"Default: {PLANS} plans, {SENTENCES} sentences."),
    ] = None,
    seed: Seed = 0,
    overrides: Overrides = None,
    force: Force = False,
) -> None:
    """Train a LoRA adapter: on a scenario's verified plans, or for 'missions' on instructions."""
    from twinpilot.config.loading import load_scenario, parse_overrides
    from twinpilot.config.missions import mission_settings
    from twinpilot.config.unused_settings import refuse_idle

    settings, reads = parse_overrides(overrides or []), scenario == "missions"
    model = mission_settings(settings).model if reads else None
    loaded = None if reads else load_scenario(scenario, settings, origin="--set")
    if loaded is not None:
        refuse_idle(loaded, unread=["mission", "record", "training"], exempt=["planner", "vehicle"])
    check_output(out, force=force)
    require_all("torch", "transformers", "peft", "gguf")
    from twinpilot.training import adapter as planning
    from twinpilot.training.missions import adapter as reading

    examples = examples or (SENTENCES if reads else PLANS)
    flags = ["--examples", str(examples), "--seed", str(seed), *repeated("--set", overrides)]
    command = shlex.join(["twinpilot", "train", "adapter", scenario, *flags])
    with replacing(out) as scratch, progress_bar() as progress:
        how: dict[str, Any] = {"examples": examples, "seed": seed, "command": command}
        if loaded is None:
            right = reading.train_adapter(model, scratch, **how, progress=progress)
            result = f"It reads {right:.0%} of held-out sentences of the same grammar right."
        else:
            agreement = planning.train_adapter(loaded, scratch, **how, progress=progress)
            result = (
                f"On held-out scenes it picks the search's first move {agreement.model:.0%} "
                f"of the time; a constant would score {agreement.constant:.0%}."
            )
    err.print(f"Wrote {out}. {result}", soft_wrap=True)

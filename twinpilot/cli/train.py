"""`twinpilot train`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from twinpilot.cli.common import Overrides, ScenarioName, Seed, err, progress_bar
from twinpilot.extras import require_all
from twinpilot.files import replacing

app = typer.Typer(help="Train the files that a scenario uses.", no_args_is_help=True)

OutFile = Annotated[Path, typer.Option("--out", help="Written only if training succeeds.")]


@app.command()
def policy(
    scenario: ScenarioName,
    out: OutFile,
    steps: Annotated[int, typer.Option(min=1, help="Ticks of practice.")] = 30_000_000,
    seed: Seed = 0,
    overrides: Overrides = None,
) -> None:
    """Train a policy by reinforcement learning on the domain's motion model."""
    from twinpilot.assembly.building import build_domain
    from twinpilot.assembly.loading import load_scenario, parse_overrides

    domain = build_domain(load_scenario(scenario, parse_overrides(overrides or []), origin="--set"))
    require_all("torch", "stable_baselines3")
    from twinpilot.training.policy import train_policy

    origin = {"command": _command("policy", scenario, overrides, steps=steps, seed=seed)}
    with replacing(out) as scratch, progress_bar() as progress:
        train_policy(domain, scratch, steps=steps, seed=seed, origin=origin, progress=progress)
    err.print(f"Wrote {out}", soft_wrap=True)


@app.command()
def adapter(
    scenario: ScenarioName,
    out: OutFile,
    examples: Annotated[int, typer.Option(min=20, help="Verified plans to learn from.")] = 4000,
    seed: Seed = 0,
    overrides: Overrides = None,
) -> None:
    """Train the language model's LoRA adapter on the search's own verified plans."""
    from twinpilot.assembly.loading import load_scenario, parse_overrides

    loaded = load_scenario(scenario, parse_overrides(overrides or []), origin="--set")
    require_all("torch", "transformers", "peft", "gguf")
    from twinpilot.training.adapter import train_adapter

    command = _command("adapter", scenario, overrides, examples=examples, seed=seed)
    with replacing(out) as scratch, progress_bar() as progress:
        agreement = train_adapter(
            loaded, scratch, examples=examples, seed=seed, command=command, progress=progress
        )
    err.print(
        f"Wrote {out}. On held-out scenes it picks the search's first move "
        f"{agreement.model:.0%} of the time; a constant would score {agreement.constant:.0%}.",
        soft_wrap=True,
    )


def _command(what: str, scenario: str, overrides: list[str] | None, **flags: int) -> str:
    """How to train the same again, to be kept inside the file."""
    words = ["twinpilot", "train", what, scenario]
    for name, value in flags.items():
        words += [f"--{name}", str(value)]
    for override in overrides or []:
        words += ["--set", override]
    return shlex.join(words)

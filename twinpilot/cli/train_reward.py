"""Implements `twinpilot train reward`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import closing
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twinpilot.cli import common
from twinpilot.cli.common import Force, Jobs, Overrides, Ray, ScenarioName, Seed, err, progress_bar
from twinpilot.extras import require_all
from twinpilot.files import Kind, check_output, replacing
from twinpilot.runtime.errors import InputError

if TYPE_CHECKING:
    from twinpilot.training.reward.rounds import Refinement
    from twinpilot.training.reward.trial import Trial, Weights

MOST_ROUNDS, MOST_STEPS, MOST_CANDIDATES = 100, 30_000_000, 6
ROUNDS = Kind("a log of rounds", b"# Reward refinement\n")


class ProposerName(str, Enum):
    """The choices of `--proposer`."""

    LM = "lm"
    RANDOM = "random"


def reward(
    scenario: ScenarioName,
    out: Annotated[Path, typer.Option(help="The scenario to write, which extends SCENARIO.")],
    rounds: Annotated[
        int, typer.Option(min=1, max=MOST_ROUNDS, help="Of proposing and training.")
    ] = 4,
    candidates: Annotated[
        int, typer.Option(min=1, max=MOST_CANDIDATES, help="Trained in a round, side by side.")
    ] = 1,
    steps: Annotated[
        int, typer.Option(min=1, max=MOST_STEPS, help="Ticks in each training.")
    ] = 200_000,
    proposer: Annotated[
        ProposerName, typer.Option(help="Who suggests the changes.")
    ] = ProposerName.RANDOM,
    no_diagnosis: Annotated[
        bool, typer.Option("--no-diagnosis", help="Show the language model the weights alone.")
    ] = False,
    seed: Seed = 0,
    overrides: Overrides = None,
    jobs: Jobs = None,
    ray: Ray = None,
    force: Force = False,
) -> None:
    """Refine the weights of training.reward, so that a policy trained on it succeeds more."""
    from twinpilot.config.loading import extension, load_scenario, parse_overrides
    from twinpilot.config.unused_settings import refuse_unused

    if no_diagnosis and proposer is not ProposerName.LM:
        raise InputError("--no-diagnosis is for a language model; add --proposer lm")
    settings, log = parse_overrides(overrides or []), out.with_suffix(".rounds.md")
    loaded = load_scenario(scenario, settings, origin="--set")
    refuse_unused(loaded, exempt=["planner"] if proposer is ProposerName.LM else [])
    extension(scenario, settings, out)  # so that a bad --out is refused before the long part
    common.check_scenario_out(out, "twinpilot train reward", force=force)
    check_output(log, ROUNDS, force=force)
    require_all("torch", "stable_baselines3")
    from twinpilot.training.reward import proposers
    from twinpilot.training.reward.log import markdown, outcome
    from twinpilot.training.reward.rounds import Refinement
    from twinpilot.training.reward.trial import reward_of, run_trial
    from twinpilot.workers.jobs import Inline, in_order

    terms, weights = reward_of(loaded)
    source: proposers.Proposer = proposers.RandomProposer(seed)
    if proposer is ProposerName.LM:
        ask = proposers.open_model(loaded, terms, _warn)
        source = proposers.ModelProposer(terms, ask, diagnosis=not no_diagnosis)
    words = ["twinpilot", "train", "reward", scenario, "--proposer", proposer.value]
    if no_diagnosis:
        words.append("--no-diagnosis")
    words += map(str, ["--rounds", rounds, "--candidates", candidates])
    words += map(str, ["--steps", steps, "--seed", seed])
    words += common.repeated("--set", overrides)
    workers = common.open_workers(1 if candidates == 1 and not ray else jobs, ray)
    with closing(workers), progress_bar() as progress:
        task = progress.add_task("first training", total=None)
        trial = partial(run_trial, loaded, terms, steps=steps, seed=seed)

        def show(done: int) -> None:
            progress.update(task, total=steps, completed=min(done, steps))

        def train(rewards: Sequence[Weights]) -> list[Trial]:
            if isinstance(workers, Inline):  # another process could not move the bar
                return [trial(each, on_update=show) for each in rewards]
            return in_order(workers, [partial(trial, each) for each in rewards])

        refinement = Refinement(terms, weights, source, train, candidates)
        if refinement.first.success == 1:
            _warn("every validation episode succeeds already, so no change can be promoted")
        for number in range(1, rounds + 1):
            progress.reset(task, description=f"round {number} of {rounds}")
            round_ = refinement.advance()
            with replacing(log) as scratch:
                scratch.write_text(markdown(refinement, shlex.join(words)), "utf-8")
            if round_.proposals.refusals and not round_.candidates:
                raise InputError(f"planner.server: {round_.proposals.refusals[0]}; see {log}")
            _write_scenario(scenario, settings, refinement, out)
            for refusal in dict.fromkeys(round_.proposals.refusals):
                _warn(refusal)
            err.print(f"Round {number}. {outcome(terms, round_)}", soft_wrap=True)
    common.out.print(f"Wrote {out} and {log}. {_result(refinement)}", soft_wrap=True)


def _write_scenario(
    scenario: str, settings: dict[str, Any], refinement: Refinement, out: Path
) -> None:
    import yaml

    from twinpilot.config.loading import extension
    from twinpilot.training.reward.trial import KEY, named

    others = {key: value for key, value in settings.items() if not key.startswith(KEY)}
    weights = named(refinement.terms, refinement.best.weights)
    layer = extension(scenario, others | {KEY: weights}, out)
    heading = f"# From `twinpilot train reward`.\n# {_result(refinement)}\n"
    with replacing(out) as scratch:
        scratch.write_text(heading + yaml.safe_dump(layer, sort_keys=False), "utf-8")


def _result(refinement: Refinement) -> str:
    before, after = refinement.first.success, refinement.best.success
    if refinement.best is refinement.first:
        return f"No change raised validation success from {before:.1%}, so the reward is as it was."
    return f"Validation success rose from {before:.1%} to {after:.1%}."


def _warn(text: str) -> None:
    err.print(f"warning: {text}", soft_wrap=True)

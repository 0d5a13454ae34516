"""Implements `twinpilot train policy`, `adapter`, `predictor` and `threshold`."""

from __future__ import annotations

import json
import shlex
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from twinpilot.cli import common
from twinpilot.cli.common import (
    AsJson,
    Force,
    MoreRecords,
    OutFile,
    Overrides,
    ScenarioName,
    Seed,
    Trust,
    err,
    progress_bar,
    repeated,
)
from twinpilot.cli.train_reward import reward
from twinpilot.cli.train_rules import rules
from twinpilot.extras import require_all
from twinpilot.files import check_output, replacing
from twinpilot.runtime.errors import InputError

STEPS, STEPS_FROM_RECORDS, STEPS_TAUGHT, MOST_STEPS = 30_000_000, 2_000_000, 400_000, 10**10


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
        typer.Option(
            "--aid",
            metavar="NAME",
            help="gate, explore, mix, subgoals, coach or curriculum; repeatable.",
        ),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MOST_STEPS,
            help=f"Ticks of training. Default: {STEPS:,}; {STEPS_FROM_RECORDS:,} with --from; "
            f"{STEPS_TAUGHT:,} with a teacher.",
        ),
    ] = None,
    seed: Seed = 0,
    overrides: Overrides = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a policy by reinforcement learning, which resumes if run again, or from a teacher."""
    from twinpilot.config.building import build_domain
    from twinpilot.config.loading import load_scenario, overridden, parse_overrides
    from twinpilot.config.unused_settings import refuse_unused

    if more_records and not records:
        raise InputError(f"{more_records[0]}: put --from before a record, or --aid before an aid")
    paths = [*(records or []), *(more_records or [])]
    loaded = load_scenario(scenario, parse_overrides(overrides or []), origin="--set")
    is_taught = loaded.settings.training.teacher is not None
    if is_taught and (paths or aids):
        raise InputError("--from and --aid are of no use here, since training.teacher is set")
    steps = steps or (STEPS_TAUGHT if is_taught else STEPS_FROM_RECORDS if paths else STEPS)
    if aids:
        every = sorted({*loaded.settings.training.aids, *aids})
        loaded = overridden(loaded, {"training.aids": every}, "--aid")
    unread = ["mission", "record", "faults"]
    if build_domain(loaded).training_world is not None:  # which takes the simulator's place
        unread.append("sim")
    refuse_unused(loaded, unread=unread)
    check_output(out, force=force)
    require_all("torch", "stable_baselines3", "tensorboard")
    from twinpilot.training.policy.checkpoints import NAME
    from twinpilot.training.policy.dagger import teach_policy
    from twinpilot.training.policy.train import folder_for, train_policy

    words = ["twinpilot", "train", "policy", scenario, "--steps", str(steps), "--seed", str(seed)]
    words += repeated("--aid", aids) + repeated("--set", overrides)
    words += repeated("--from", [path.name for path in paths])
    origin, folder = {"command": shlex.join(words)}, folder_for(out)
    train = teach_policy if is_taught else partial(train_policy, records=paths)
    try:
        with redirect_stdout(sys.stderr), progress_bar() as progress:
            figures = train(
                loaded, out, steps=steps, seed=seed, origin=origin, progress=progress, force=force
            )
    except KeyboardInterrupt:
        if (folder / NAME).exists():
            err.print("Stopped. Run the same command to resume.")
        raise
    _report_policy(out, None if is_taught else folder, figures, as_json=as_json)


def _report_policy(
    out: Path, curves: Path | None, figures: dict[str, float], *, as_json: bool
) -> None:
    if as_json:
        print(json.dumps({"file": str(out), "curves": curves and str(curves), **figures}))
        return
    err.print(
        f"Wrote {out}. In validation it succeeds in {figures['success']:.0%} of episodes, "
        f"and crashes in {figures['crashed']:.0%}.",
        soft_wrap=True,
    )
    if curves:
        err.print(f"Curves: {shlex.join(['tensorboard', '--logdir', str(curves)])}", soft_wrap=True)


PLANS, SENTENCES = 4000, 16_000


def adapter(
    scenario: ScenarioName,
    out: OutFile,
    examples: Annotated[
        int | None,
        typer.Option(min=20, max=1_000_000, help=f"Default: {PLANS} plans, {SENTENCES} sentences."),
    ] = None,
    base: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="An adapter that reads, to train further."),
    ] = None,
    seed: Seed = 0,
    overrides: Overrides = None,
    force: Force = False,
) -> None:
    """Train a LoRA adapter: on a scenario's plans, or to read 'missions' or 'preferences'."""
    from twinpilot.config.loading import load_scenario, parse_overrides
    from twinpilot.config.planning import mission_settings
    from twinpilot.config.unused_settings import refuse_unused

    settings, reads = parse_overrides(overrides or []), scenario in ("missions", "preferences")
    model = mission_settings(settings).model if reads else None
    loaded = None if reads else load_scenario(scenario, settings, origin="--set")
    if loaded is not None:
        if base is not None:
            raise InputError("--from: only the adapters that read can be trained further")
        refuse_unused(
            loaded, unread=["mission", "record", "training"], exempt=["planner", "vehicle"]
        )
    check_output(out, force=force)
    require_all("torch", "transformers", "peft", "gguf")
    from twinpilot.training.lora import train_plan_adapter, train_reading_adapter

    examples = examples or (SENTENCES if reads else PLANS)
    flags = ["--examples", str(examples), "--seed", str(seed), *repeated("--set", overrides)]
    flags += ["--from", base.name] if base else []
    command = shlex.join(["twinpilot", "train", "adapter", scenario, *flags])
    with replacing(out) as scratch, progress_bar() as progress:
        how: dict[str, Any] = {"examples": examples, "seed": seed, "command": command}
        if loaded is None:
            right = train_reading_adapter(scenario, model, base, scratch, **how, progress=progress)
            result = f"It reads {right:.0%} of held-out sentences of the same grammar right."
        else:
            agreement = train_plan_adapter(loaded, scratch, **how, progress=progress)
            result = (
                f"On held-out scenes it picks the search's first move {agreement.model:.0%} "
                f"of the time; a constant would score {agreement.constant:.0%}."
            )
    err.print(f"Wrote {out}. {result}", soft_wrap=True)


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
    if horizon is not None:
        flags += ["--horizon", f"{horizon:g}"]
    flags += repeated("--set", overrides)
    command = shlex.join(["twinpilot", "train", "predictor", *(r.name for r in records), *flags])
    with replacing(out) as scratch, redirect_stdout(sys.stderr), progress_bar() as progress:
        recipe = Recipe(base, horizon, rollouts, seed, trust)
        outcome = train_predictor(records, scratch, recipe, settings, command, progress)
    print(json.dumps({"file": str(out), **outcome}) if as_json else _predictor_report(outcome, out))


def _predictor_report(outcome: dict[str, Any], out: Path) -> str:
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


KEY = "pilot.triggers.uncertainty"
EPISODES = 80


def threshold(
    scenario: ScenarioName,
    out: Annotated[Path, typer.Option(help="The scenario to write, which extends SCENARIO.")],
    more_records: MoreRecords = None,
    records: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="RECORD...", help="Records, or folders of them."),
    ] = None,
    rate: Annotated[
        float, typer.Option(help="The share of familiar ticks on which it may call for help.")
    ] = 0.05,
    episodes: Annotated[
        int, typer.Option(min=1, help="To drive, if there is no --from.")
    ] = EPISODES,
    seed: Seed = 0,
    overrides: Overrides = None,
    force: Force = False,
) -> None:
    """Set the uncertainty trigger from runs in familiar conditions."""
    import yaml

    from twinpilot.config.loading import extension, load_scenario, parse_overrides
    from twinpilot.config.unused_settings import refuse_unused
    from twinpilot.run.episodes import Run
    from twinpilot.training import threshold as training

    if not 0 < rate < 1:
        raise InputError(f"--rate {rate:g}: should lie between 0 and 1, like 0.05 for 5 %")
    if more_records and not records:
        raise InputError(f"{more_records[0]}: put --from before the records")
    if records and episodes != EPISODES:
        raise InputError("--episodes: it has no effect, since with --from nothing is driven")
    settings = parse_overrides(overrides or [])
    # With the trigger off, so that the result owes nothing to the threshold before it.
    loaded = load_scenario(scenario, {**settings, KEY: None}, origin="--set")
    refuse_unused(loaded, exempt=["vehicle"] if records else [])
    extension(scenario, settings, out)  # so that a bad --out is refused before the long part
    common.check_scenario_out(out, "twinpilot train threshold", force=force)
    training.check_has_uncertainty(loaded)
    with replacing(out) as scratch, progress_bar() as progress:
        if records:
            traces = training.recorded_traces(loaded, [*records, *(more_records or [])])
        else:
            traces = training.driven_traces(Run(loaded, episodes, seed), progress)
        found = training.calibrate(traces, rate, loaded.settings.pilot.triggers.release)
        rates = (
            f"active on {found.rate:.1%} of {found.ticks} familiar ticks, "
            f"and on {found.held_out_rate:.1%} of {found.held_out_ticks} held out"
        )
        layer = extension(scenario, {**settings, KEY: found.threshold}, out)
        heading = f"# From `twinpilot train threshold --rate {rate:g}`:\n# {rates}.\n"
        scratch.write_text(heading + yaml.safe_dump(layer, sort_keys=False), "utf-8")
    common.out.print(f"Wrote {out}. {KEY} is {found.threshold:g}: {rates}.", soft_wrap=True)


app = typer.Typer(help="Train the files that a scenario uses.", no_args_is_help=True)
for _command in (policy, adapter, predictor, threshold, reward, rules):
    app.command()(_command)

"""Runs a whole training, with checkpoints and TensorBoard curves, and writes the policy file."""

from __future__ import annotations

import hashlib
import json
import logging
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress
from torch.utils.tensorboard import SummaryWriter

from twinpilot.config.building import build_domain
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.files import check_output, replacing, sha256_of, writing
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.training_world import weights_of
from twinpilot.runtime.vehicle import LARGEST_SEED
from twinpilot.training.policy.checkpoints import Checkpoint, Saved, occupying
from twinpilot.training.policy.export import write_policy
from twinpilot.training.policy.learner import Learner
from twinpilot.training.policy.moments import Moment, moments_in
from twinpilot.training.policy.worlds import Episode, summary

PPO_FIGURES = ("value_loss", "entropy_loss", "approx_kl", "explained_variance", "learning_rate")


class Curves:
    """Writes a training's curves for TensorBoard."""

    def __init__(self, folder: Path, learner: Learner) -> None:
        self._learner, self._folder = learner, folder
        self._usual_hook, threading.excepthook = threading.excepthook, self._on_thread_error
        # What was drawn after the checkpoint that is being resumed from did not last.
        with writing(folder):
            self._writer = SummaryWriter(
                str(folder), purge_step=learner.steps_done + 1, flush_secs=10
            )

    def note_update(self, episodes: Sequence[Episode]) -> None:
        learner = self._learner
        logged = learner.ppo.logger.name_to_value
        self.draw("ppo", {name: logged[f"train/{name}"] for name in PPO_FIGURES})
        self.draw("guide", learner.figures)
        if episodes:
            names = [term.name for term in learner.domain.reward_terms]
            sums = np.mean([episode.terms for episode in episodes], axis=0)
            self.draw("practice", summary(episodes, learner.weights))
            self.draw("terms", dict(zip(names, sums, strict=True)))

    def draw(self, group: str, figures: Mapping[str, float]) -> None:
        with writing(self._folder):
            for name, value in figures.items():
                self._writer.add_scalar(f"{group}/{name}", value, self._learner.steps_done)

    def close(self) -> None:
        with writing(self._folder):
            self._writer.close()
        threading.excepthook = self._usual_hook

    def _on_thread_error(self, failure: threading.ExceptHookArgs) -> None:
        """Hide the traceback of a full disk in TensorBoard's thread. The next write raises it."""
        if not isinstance(failure.exc_value, OSError):
            self._usual_hook(failure)


CHECKPOINT_EVERY_S = 3.0
VALIDATIONS, FEWEST_STEPS_BETWEEN = 10, 200_000
VALIDATION_EPISODES, VALIDATION_SEED = 128, 900_000

logger = logging.getLogger("twinpilot")


def folder_for(out: Path) -> Path:
    """Return the folder for the checkpoint and curves of the policy file `out`."""
    return Path(f"{out}.training")


def train_policy(
    scenario: Scenario,
    out: Path,
    *,
    steps: int,
    seed: int,
    records: Sequence[Path] = (),
    origin: dict[str, Any],
    progress: Progress,
    force: bool = False,
) -> dict[str, float]:
    """Train a policy, or resume a training that was cut short, and return its validation."""
    check_output(out, force=force)
    domain = build_domain(scenario)
    with explaining(scenario.origins):
        weights_of(domain.reward_terms, scenario.settings.training.reward)
    with occupying(folder := folder_for(out)):
        moments = moments_in(records, domain) if records else []
        checkpoint = Checkpoint(folder, _resume_key(scenario, domain, steps, seed, moments))
        learner = _resumed(checkpoint, scenario, steps, seed, moments)
        with closing(Curves(folder, learner)) as curves:
            _learn(learner, checkpoint, curves, progress)
            figures = _validated(learner, curves)
        with replacing(out) as scratch:
            write_policy(learner, scratch, origin, progress)
            check_output(out, force=force)  # another may have come meanwhile
        checkpoint.file.unlink(missing_ok=True)
    if scenario.settings.policy.is_rewired:
        logger.warning(
            "%s takes the domain's own features and acts in its units, so run it without "
            "this scenario's policy.inputs, policy.output and policy.period",
            out,
        )
    return figures


def _resume_key(
    scenario: Scenario, domain: Domain, steps: int, seed: int, moments: Sequence[Moment]
) -> dict[str, str]:
    """Return all that decides what is learned, which has to match for a training to resume."""
    digest = hashlib.sha256()
    for situation, action in moments:
        for numbers in (*situation.readings.values(), action):
            digest.update(np.asarray(numbers).tobytes())
    settings, blocks = scenario.settings, ["domain", "training", "gate"]
    if domain.training_world is None:
        blocks += ["vehicle", "sim"]
    if set(settings.training.aids) - {"gate", "curriculum", "coach"}:
        blocks += ["planner", "pilot"]
    stored, warm = settings.model_dump(mode="json"), bool(moments) or settings.training.warm
    return {
        "--steps": str(steps),
        "--seed": str(seed),
        "records": digest.hexdigest(),
        "weights to begin with": str(warm and sha256_of(Path(settings.policy.file))),
        **{f"`{block}` settings": json.dumps(stored[block], sort_keys=True) for block in blocks},
    }


def _resumed(
    checkpoint: Checkpoint, scenario: Scenario, steps: int, seed: int, moments: Sequence[Moment]
) -> Learner:
    if (saved := checkpoint.read()) is None:
        return Learner(scenario, steps, seed, moments)
    # Another seed, or it would train on its first episodes over again.
    learner = Learner(scenario, steps, (seed + saved.steps) % LARGEST_SEED, moments)
    try:
        learner.restore(saved.state)
    except (KeyError, TypeError, RuntimeError):
        raise checkpoint.refusal("it does not fit this scenario") from None
    logger.warning("resuming from %s, at step %s", checkpoint.file, f"{learner.steps_done:,}")
    return learner


def _learn(learner: Learner, checkpoint: Checkpoint, curves: Curves, progress: Progress) -> None:
    task = progress.add_task("training", total=learner.steps, completed=learner.steps_done)
    between = max(learner.steps // VALIDATIONS, FEWEST_STEPS_BETWEEN)
    saved_s, validated_at = -np.inf, learner.steps_done
    for episodes in learner.updates():
        done = learner.steps_done
        curves.note_update(episodes)
        progress.update(task, completed=min(done, learner.steps))
        if time.monotonic() - saved_s > CHECKPOINT_EVERY_S or done >= learner.steps:
            checkpoint.write(Saved(done, learner.state()))
            saved_s = time.monotonic()
        if validated_at + between <= done < learner.steps:
            validated_at, success = done, _validated(learner, curves)["success"]
            progress.update(task, description=f"training ({success:.0%} succeed)")


def _validated(learner: Learner, curves: Curves) -> dict[str, float]:
    figures = summary(learner.validate(VALIDATION_EPISODES, VALIDATION_SEED), learner.weights)
    curves.draw("validation", figures)
    return figures

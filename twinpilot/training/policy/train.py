"""A whole training: checkpoints, curves and a progress bar, and at last the policy file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rich.progress import Progress

from twinpilot.assembly.scenario import Scenario
from twinpilot.files import replacing
from twinpilot.training.policy.export import write_policy
from twinpilot.training.policy.learner import Learner


def train_policy(
    scenario: Scenario,
    out: Path,
    *,
    steps: int,
    seed: int,
    origin: dict[str, Any],
    progress: Progress,
) -> None:
    learner = Learner(scenario, steps, seed)
    task = progress.add_task("reinforcement learning", total=steps)
    for _ in learner.updates():
        progress.update(task, completed=learner.steps_done)
    with replacing(out) as scratch:
        write_policy(learner, scratch, origin, progress)

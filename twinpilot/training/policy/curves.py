"""A training's curves, for TensorBoard."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from twinpilot.files import writing
from twinpilot.training.policy.episodes import Episode, summary
from twinpilot.training.policy.learner import Learner

PPO_FIGURES = ("value_loss", "entropy_loss", "approx_kl", "explained_variance", "learning_rate")


class Curves:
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
        """TensorBoard's thread would print a full disk's traceback. Our next call raises it too."""
        if not isinstance(failure.exc_value, OSError):
            self._usual_hook(failure)

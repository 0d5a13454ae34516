"""Policies as the pilot sees them: a situation in, logits and an uncertainty out."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from twinpilot.policies.description import Description
from twinpilot.policies.network import Network
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.pilot import PolicyOutput
from twinpilot.runtime.types import Situation


class FilePolicy:
    """A policy file, checked against the domain and fed by its feature sets."""

    def __init__(self, path: Path, domain: Domain) -> None:
        self._network = Network(path)
        if mismatch := _mismatch(self._network.description, domain):
            raise InputError(f"policy file {path}: {mismatch}")
        self._feeds = [
            (domain.features[part.features], self._network.inputs[part.name])
            for part in self._network.description.inputs
        ]

    def reset(self, episode: int) -> None:
        pass

    def evaluate(self, situation: Situation) -> PolicyOutput:
        for features, buffer in self._feeds:
            features.fill(situation, buffer)
        self._network.run()
        return PolicyOutput(self._network.output, self._network.uncertainty.item())


def _mismatch(description: Description, domain: Domain) -> str:
    if description.domain != domain.name:
        return f"it is for the domain '{description.domain}', not '{domain.name}'"
    if description.action.names != domain.actions.names:
        return f"its actions are {description.action.names}, not {domain.actions.names}"
    if not math.isclose(description.period_s, domain.period_s, rel_tol=0.01):
        return (
            f"it was trained to act every {description.period_s:g} s, but domain.period is "
            f"{domain.period_s:g}; train one for that period with `twinpilot train policy`"
        )
    for part in description.inputs:
        features = domain.features.get(part.features)
        if features is None:
            return (
                f"unknown feature set '{part.features}'; {suggest(part.features, domain.features)}"
            )
        if features.shape != part.shape:
            return f"input '{part.name}' has shape {part.shape}; the domain gives {features.shape}"
    return ""


class RandomPolicy:
    """Every action equally likely: the hardest everyday test of a gate.

    It is seeded by the episode's seed, so that a run can be repeated.
    """

    def __init__(self, domain: Domain, first_seed: int) -> None:
        self._actions = len(domain.actions.names)
        self._first_seed = first_seed
        self.reset(0)

    def reset(self, episode: int) -> None:
        # A stream of its own: the bare seed would replay the simulator's random numbers.
        self._rng = np.random.default_rng([self._first_seed + episode, 1])

    def evaluate(self, situation: Situation) -> PolicyOutput:
        return PolicyOutput(self._rng.gumbel(size=self._actions), 0.0)


class BackupPolicy:
    """Always the backup's action (on the highway, always brake): the cheap rival of any gate."""

    def __init__(self, domain: Domain) -> None:
        self._logits = domain.actions.bias(domain.envelope.backup(())[0], 1.0)

    def reset(self, episode: int) -> None:
        pass

    def evaluate(self, situation: Situation) -> PolicyOutput:
        return PolicyOutput(self._logits, 0.0)

"""The pilot's policies each turn a situation into an output and an uncertainty."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from twinpilot.policies.images import check_special_depths, refuse_missing_image
from twinpilot.policies.mapping import (
    FindSource,
    Source,
    domain_sources,
    feature_sets,
    output_map,
    takes_an_image,
)
from twinpilot.policies.network import Network
from twinpilot.policies.pace import Pace
from twinpilot.policies.settings import PolicySettings
from twinpilot.policies.thrust import check_meaning, check_thrust
from twinpilot.runtime.actions import Discrete, Output
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.pilot import PolicyOutput
from twinpilot.runtime.types import Situation


class FilePolicy:
    """A policy file, checked against the domain and connected to its readings and actions.

    `load_function` finds the user's own terms, which are named as `module:function`.
    """

    def __init__(self, settings: PolicySettings, domain: Domain, load_function: FindSource) -> None:
        self.network = Network(Path(settings.file), settings.provider, fp16=settings.fp16)
        description = self.network.description
        self._actions = self.network.output.reshape(description.chunk, *description.action.shape)
        self._starting = False
        self.pace: Pace | None = None
        try:
            self._connect(settings, domain, load_function)
        except InputError as error:
            raise InputError(f"policy file {settings.file}: {error}") from None
        self.reset(0)

    @property
    def sees(self) -> bool:
        """Whether it takes a camera's image."""
        return any(map(takes_an_image, self.feature_sets.values()))

    def reset(self, episode: int) -> None:
        self.network.reset()
        self._ticks = 0

    def evaluate(self, situation: Situation) -> PolicyOutput:
        """Answer the next tick, and wait for any run that this takes."""
        count, ticks_since = divmod(self._ticks, self.ticks_per_action)
        if ticks_since == 0:
            if (index := count % len(self._actions)) == 0:
                self.fill(situation, self.network.inputs, starting=self._ticks == 0)
                self.run()  # if this fails, the next tick tries again
            values = self.output_map.apply(self._actions[index])
            self._latest = PolicyOutput(values, self.network.uncertainty.item())
        elif self.idle is not None:
            self._latest = self._latest._replace(values=self.idle)
        self._ticks += 1
        return self._latest

    def fill(self, situation: Situation, inputs: Mapping[str, Output], *, starting: bool) -> None:
        """Write the inputs of a run, which is `starting` if it is the first since a reset."""
        self._starting = starting
        for name, features in self.feature_sets.items():
            features.fill(situation, inputs[name])
        self._starting = False

    def run(self) -> Output:
        """Run the network, and give a row for each action, which the next run overwrites."""
        started_s = time.perf_counter()
        self.network.run()
        if self.pace is not None:
            self.pace.note(time.perf_counter() - started_s)
        return self._actions

    def _last_action(self, situation: Situation) -> Output:
        """Return the last command in the policy's units, or like trainers zero at the start."""
        if {"--scale", "--offset"} & set(self.network.description.origin.get("flags", ())):
            raise InputError(
                "it was imported with --scale or --offset, which hides the network's own units; "
                "import it without, and use policy.output"
            )
        sent = self.output_map.last_action(situation)
        return np.zeros_like(sent) if self._starting else sent

    def _connect(self, settings: PolicySettings, domain: Domain, load_function: FindSource) -> None:
        description, actions = self.network.description, domain.actions
        if description.domain not in (None, domain.name):
            raise InputError(f"it is for the domain '{description.domain}', not '{domain.name}'")
        check_meaning(description, settings.output, domain)
        self.output_map = output_map(description.action, settings.output, actions)
        check_thrust(description.action, self.output_map, domain)
        # Between its runs a setpoint is held, but a move such as "left" must not be made again.
        self.idle = None
        if isinstance(actions, Discrete) and actions.idle is not None:
            self.idle = actions.output_for((actions.idle,))

        example = domain.example()
        sources = domain_sources(domain) | {"last_action": self._last_action}

        def find(name: str) -> Source:
            if ":" not in name and name not in sources:
                refuse_missing_image(name, domain)
                raise InputError(f"the domain has no term '{name}'; {suggest(name, sources)}")
            return sources.get(name) or load_function(name)

        self.feature_sets = feature_sets(description.inputs, settings.inputs, domain, find, example)
        check_special_depths(self.network, self.feature_sets)
        self.ticks_per_action = _ticks_per_action(settings.period or description.period_s, domain)


def _ticks_per_action(period_s: float | None, domain: Domain) -> int:
    ticks = 1.0 if period_s is None else period_s / domain.period_s
    if not math.isclose(ticks, max(round(ticks), 1), rel_tol=0.01):
        raise InputError(
            f"it acts every {period_s:g} s, which is no whole number of the domain's "
            f"{domain.period_s:g} s; change domain.period, or overrule the file with policy.period"
        )
    return round(ticks)


class RandomPolicy:
    """Takes every action with equal probability, which is the hardest everyday test of a gate.

    It is seeded by the episode's seed, so that a run can be repeated.
    """

    def __init__(self, domain: Domain, first_seed: int) -> None:
        self._actions, self._first_seed = domain.actions, first_seed
        self.reset(0)

    def reset(self, episode: int) -> None:
        # A stream of its own: the bare seed would replay the simulator's random numbers.
        self._rng = np.random.default_rng([self._first_seed + episode, 1])

    def evaluate(self, situation: Situation) -> PolicyOutput:
        return PolicyOutput(self._actions.random_output(self._rng), 0.0)


class ScriptedPolicy:
    """Runs one of the domain's scripted policies."""

    def __init__(self, domain: Domain, name: str) -> None:
        self._actions, self._script = domain.actions, domain.scripts[name]
        self._script(domain.example())  # compiled before the first tick

    def reset(self, episode: int) -> None:
        pass

    def evaluate(self, situation: Situation) -> PolicyOutput:
        return PolicyOutput(self._actions.output_for(self._script(situation)), 0.0)


class BackupPolicy:
    """Always takes the backup's action, such as braking, as the cheap rival of any gate."""

    def __init__(self, domain: Domain) -> None:
        self._output = domain.actions.output_for(domain.envelope.backup(())[0])

    def reset(self, episode: int) -> None:
        pass

    def evaluate(self, situation: Situation) -> PolicyOutput:
        return PolicyOutput(self._output, 0.0)

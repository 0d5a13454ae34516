"""Runs a graph as it came, for the finished one to be compared with."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto

from twinpilot.policies.network import WARM_UP_RUNS
from twinpilot.policies.providers import open_session
from twinpilot.training.importing.graph import seeded
from twinpilot.training.importing.source import Observation


class Original:
    """Its random numbers are seeded. `zeros` has a value for each of its inputs."""

    def __init__(self, model: ModelProto, zeros: Observation) -> None:
        self._session = open_session(seeded(model).SerializeToString(), "cpu", False)
        self._names = [each.name for each in model.graph.output]
        self._zeros = zeros
        # As often as a Network does, which keeps their random numbers in step.
        for _ in range(WARM_UP_RUNS):
            self.outputs = self._run({})

    def step(self, observation: Observation, first: bool, pairs: dict[str, str]) -> Observation:
        state = {} if first else {name: self.outputs[output] for name, output in pairs.items()}
        self.outputs = self._run(observation | state)
        return self.outputs

    def _run(self, given: Observation) -> Observation:
        feeds = {
            name: np.asarray(given.get(name, zero), zero.dtype).reshape(zero.shape)
            for name, zero in self._zeros.items()
        }
        return dict(zip(self._names, self._session.run(None, feeds), strict=True))

"""Runs a policy file on its own, with no gate."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.policies.description import ContinuousAction, DiscreteAction
from twinpilot.policies.images import image_named_by
from twinpilot.policies.network import Network, chooser
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import DEPTH


class Policy:
    """Turns observations into actions. `provider` is `cpu`, `cuda`, `tensorrt` or `auto`."""

    def __init__(
        self, file: str | os.PathLike[str], provider: str = "cpu", *, fp16: bool = False
    ) -> None:
        self._network = Network(Path(file).expanduser(), provider, fp16=fp16)
        self._action = self._network.description.action
        self._choose = chooser(self._action)
        self._inputs = self._network.inputs
        self._only_input = next(iter(self._inputs)) if len(self._inputs) == 1 else None
        parts = self._network.description.inputs
        self._images = {part.name: image for part in parts if (image := image_named_by(part))}

    @property
    def outputs(self) -> dict[str, NDArray[np.float32]]:
        """What the last `act` gave beside the action, such as a bundle's gains."""
        return {name: values.copy() for name, values in self._network.outputs.items()}

    def reset(self) -> None:
        """Begin an episode: forget any recurrent state and history."""
        self._network.reset()

    def act(self, observation: ArrayLike | Mapping[str, ArrayLike]) -> Any:
        """Return an index, an array of indices, or a float32 array, by the kind of action.

        A chunked policy gives a row for each action. The observation has no batch axis, and one
        that is refused leaves the state as it was.
        """
        if isinstance(observation, np.ndarray) or not isinstance(observation, Mapping):
            if self._only_input is None:
                raise InputError(f"the policy takes a dict with the inputs {list(self._inputs)}")
            self._fill(self._only_input, observation)
        elif observation.keys() == self._inputs.keys():
            for name, values in observation.items():
                self._fill(name, values)
        else:
            raise InputError(
                f"the policy takes the inputs {list(self._inputs)}, not {list(observation)}"
            )
        self._network.run()
        output = self._network.output
        if not _finite(output):
            raise InputError("the policy's output is not finite; call reset() before going on")
        if isinstance(self._action, DiscreteAction):
            return int(output.argmax())
        if isinstance(self._action, ContinuousAction):
            return output.copy()
        return self._choose(output)

    def _fill(self, name: str, given: Any) -> None:
        buffer = self._inputs[name]
        try:
            values = np.asarray(given)
        except (TypeError, ValueError):
            values = np.asarray(None)
        if values.dtype.kind not in "fiub":
            raise InputError(f"input '{name}' is not an array of numbers")
        if values.shape != buffer.shape and not (
            (name in self._images or buffer.size == 1)
            and values.squeeze().shape == buffer.squeeze().shape
        ):
            hint = "; leave out the batch axis" if values.shape[1:] == buffer.shape else ""
            raise InputError(
                f"input '{name}' has shape {values.shape}; it needs {buffer.shape}{hint}"
            )
        if self._images.get(name) == DEPTH:  # its special values are the graph's to deal with
            if values.dtype.kind != "f":
                raise InputError(f"input '{name}' takes metres as floats, not {values.dtype}")
        elif values.dtype.kind == "f" and not _finite(values):
            raise InputError(f"input '{name}' is not finite, or too large for float32")
        buffer[...] = values.reshape(buffer.shape)
        is_cast = buffer.dtype.kind != "f" and values.dtype != buffer.dtype
        if is_cast and not np.array_equal(buffer.ravel(), values.ravel()):
            limits = "from 0 to 255" if buffer.dtype == np.uint8 else f"not {values}"
            raise InputError(f"input '{name}' takes whole numbers, {limits}")


def _finite(values: NDArray[Any]) -> bool:
    """Tell whether all values are finite as float32.

    One dot product settles it for ordinary values, far sooner than `isfinite`.
    """
    if float(np.vdot(values, values)) < 1e38:
        return True
    return bool((np.abs(values, dtype=np.float64) <= np.finfo(np.float32).max).all())

"""Binds a session to buffers once, so that a run allocates nothing and copies little."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.extras import require
from twinpilot.policies.description import Description


class Binding:
    """Holds a session's buffers, on the `device` `cpu` or `cuda`.

    On a GPU a run uploads each input once, and downloads only the outputs. The state, which holds
    any earlier frames, stays there: it has two buffers, which take turns as input and output.
    """

    def __init__(self, session: Any, description: Description, device: str) -> None:
        self._session, self._device = session, device
        self.inputs: dict[str, NDArray[Any]] = {
            part.name: np.zeros(part.shape, part.dtype) for part in description.inputs
        }
        self.output = np.zeros(description.output_shape, np.float32)
        self.outputs = {part.name: np.zeros(part.shape, np.float32) for part in description.outputs}
        self.uncertainty = np.zeros(1, np.float32)

        feeds = {name: self._on_device(buffer[None]) for name, buffer in self.inputs.items()}
        # A host buffer that is bound to a GPU session is copied once, and never read again.
        uploads = [(feeds[name], buffer) for name, buffer in self.inputs.items()]
        self._uploads = [] if device == "cpu" else uploads
        self._initial = [pair.after_reset() for pair in description.state]
        self._state = [self._on_device(each.copy()) for each in self._initial]
        self._spare = [self._on_device(each.copy()) for each in self._initial]
        self._turns = (
            self._bound(description, feeds, self._state, self._spare),
            self._bound(description, feeds, self._spare, self._state),
        )
        self._turn = 0

    def reset(self) -> None:
        for state, initial in zip(self._state, self._initial, strict=True):
            state.update_inplace(initial)
        self._turn = 0

    def run(self) -> None:
        for on_device, buffer in self._uploads:
            on_device.update_inplace(buffer)
        self._session.run_with_iobinding(self._turns[self._turn])
        self._turn ^= 1

    def _on_device(self, array: NDArray[Any]) -> Any:
        """Return a copy on the GPU, or on the CPU a view of the same memory."""
        return require("onnxruntime").OrtValue.ortvalue_from_numpy(array, self._device, 0)

    def _bound(
        self, description: Description, feeds: dict[str, Any], before: list[Any], after: list[Any]
    ) -> Any:
        binding = self._session.io_binding()
        for name, value in feeds.items():
            binding.bind_ortvalue_input(name, value)
        for pair, state, next_state in zip(description.state, before, after, strict=True):
            binding.bind_ortvalue_input(pair.input, state)
            binding.bind_ortvalue_output(pair.output, next_state)
        fetches = {description.action.output: self.output, **self.outputs}
        if description.uncertainty_output is not None:
            fetches[description.uncertainty_output] = self.uncertainty
        for name, buffer in fetches.items():
            binding.bind_output(name, "cpu", 0, np.float32, (1, *buffer.shape), buffer.ctypes.data)
        return binding

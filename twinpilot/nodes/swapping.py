"""The pilot's `policy` parameter: loads another file beside the loop, and swaps it in."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter

from twinpilot.config.building import build_domain, build_file_policy, check_outputs
from twinpilot.files import sha256_of
from twinpilot.nodes.base import TwinpilotNode
from twinpilot.runtime.pilot import PilotPolicy
from twinpilot.runtime.types import Swap

NAME = "policy"
POLL_PERIOD_S = 0.05


class PolicyParameter:
    """Setting it answers at once. If the file then fails its check, the old value comes back."""

    def __init__(self, node: TwinpilotNode, swap_in: Callable[[Swap, PilotPolicy], None]) -> None:
        self._node, self._swap_in = node, swap_in
        self._loader = ThreadPoolExecutor(1)
        self._loading: Future[tuple[Swap, PilotPolicy]] | None = None
        self._restoring = False
        self.file = node.run.scenario.settings.policy.file
        self.refusal = ""
        node.declare_parameter(NAME, self.file, ignore_override=True)
        node.add_on_set_parameters_callback(self._on_set)
        node.every(POLL_PERIOD_S, self._poll)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name == NAME and not self._restoring:
                file = os.path.abspath(os.path.expanduser(str(parameter.value)))
                if self._loading is not None:
                    return SetParametersResult(reason="another policy is still being loaded")
                if not os.path.isfile(file):
                    return SetParametersResult(reason=f"there is no file {file}")
                self._loading = self._loader.submit(self._load, file)
        return SetParametersResult(successful=True)

    def _load(self, file: str) -> tuple[Swap, PilotPolicy]:
        scenario = self._node.run.scenario
        settings = scenario.settings.policy.model_copy(update={"file": file})
        check_outputs(scenario, settings)
        # A domain of its own, so that this thread shares no buffer with the running policy.
        policy = build_file_policy(settings, build_domain(scenario))
        return Swap(file, sha256_of(Path(file)) or ""), policy

    def _poll(self) -> None:
        if self._loading is None or not self._loading.done():
            return
        loading, self._loading = self._loading, None
        if (error := loading.exception()) is None:
            swap, policy = loading.result()
            self._swap_in(swap, policy)
            self.file, self.refusal = swap.file, ""
            self._node.get_logger().info(f"now driving with {swap.file}")
            return
        self.refusal = f"kept the old policy: {error}"
        self._node.get_logger().error(self.refusal)
        self._restoring = True
        self._node.set_parameters([Parameter(NAME, value=self.file)])
        self._restoring = False

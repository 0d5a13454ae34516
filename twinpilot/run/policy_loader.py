"""Loads another policy beside the loop, and swaps it in once it has passed its checks."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor

from twinpilot.config.hosts import load_swap, policy_file
from twinpilot.config.scenario import Scenario
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.pilot import DrivingPolicy
from twinpilot.runtime.pilot_host import PilotHost
from twinpilot.runtime.types import Reply, Swap


class PolicyLoader:
    """Loads one policy at a time. `file` is that in use. Call `poll` in the pilot's thread."""

    def __init__(self, scenario: Scenario, host: PilotHost) -> None:
        self._scenario, self._host = scenario, host
        self._thread = ThreadPoolExecutor(1)
        self._loading: Future[tuple[Swap, DrivingPolicy]] | None = None
        self.file = scenario.settings.policy.file

    def load(self, name: str) -> str:
        """Begin to load a file, or give the reason why not."""
        if self._loading is not None:
            return "another policy is still being loaded"
        try:
            self._loading = self._thread.submit(load_swap, self._scenario, policy_file(name))
        except InputError as error:
            return str(error)
        return ""

    def poll(self, now_ns: int) -> Reply | None:
        """Swap in a policy that has loaded, and say what became of it."""
        if self._loading is None or not self._loading.done():
            return None
        loading, self._loading = self._loading, None
        if (error := loading.exception()) is not None:
            return Reply(False, f"kept the old policy: {error}")
        swap, policy = loading.result()
        self._host.swap_policy(swap, policy, now_ns)
        self.file = swap.file
        return Reply(True, f"now driving with {swap.file}")

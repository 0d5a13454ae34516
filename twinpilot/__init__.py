"""A learned policy, a verified planner and an independent gate for cars and drones."""

from __future__ import annotations

import importlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from twinpilot.runtime import hooks

if TYPE_CHECKING:
    from twinpilot.missions.replies import Reply
    from twinpilot.policies.policy import Policy
    from twinpilot.run.agent import Agent, Decision
    from twinpilot.runtime.errors import InputError, RunError

__version__ = "0.1.0"
__all__ = ["Agent", "Decision", "InputError", "Policy", "Reply", "RunError"]

_HOMES = {
    "Agent": "run.agent",
    "Decision": "run.agent",
    "InputError": "runtime.errors",
    "Policy": "policies.policy",
    "Reply": "missions.replies",
    "RunError": "runtime.errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that each node's process loads only what it runs.
    if name not in _HOMES:
        raise AttributeError(f"module 'twinpilot' has no attribute '{name}'")
    return getattr(importlib.import_module(f"twinpilot.{_HOMES[name]}"), name)


def _keep_on_disk(function: object) -> None:
    # It imports numba's private parts. If a release has moved them, every start compiles.
    with suppress(ImportError, AttributeError):
        from twinpilot.config.compiling import keep_on_disk

        keep_on_disk(function)


hooks.compile_hooks.append(_keep_on_disk)

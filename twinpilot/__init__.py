"""A learned policy, a verified planner and an independent gate for cars and drones."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twinpilot.policies.policy import Policy
    from twinpilot.run.agent import Agent, Decision
    from twinpilot.runtime.errors import InputError, RunError
    from twinpilot.runtime.types import Reply

__version__ = "0.1.0"
__all__ = ["Agent", "Decision", "InputError", "Policy", "Reply", "RunError"]

_MODULES = {
    "Agent": "run.agent",
    "Decision": "run.agent",
    "InputError": "runtime.errors",
    "Policy": "policies.policy",
    "Reply": "runtime.types",
    "RunError": "runtime.errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that each node's process loads only what it runs.
    if name not in _MODULES:
        raise AttributeError(f"module 'twinpilot' has no attribute '{name}'")
    return getattr(importlib.import_module(f"twinpilot.{_MODULES[name]}"), name)

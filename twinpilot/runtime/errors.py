"""The errors that reach a user as one message, without a traceback."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

FAILED, BAD_INPUT = 1, 2  # exit statuses


class InputError(ValueError):
    """A scenario, file, flag or observation is wrong. The message says which, and the fix."""


class SettingError(InputError):
    """One scenario key is wrong. Whoever loaded the scenario adds where the key was written."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key, self.problem = key, problem


class AlreadyReportedError(InputError):
    """Another process refused the input, and has said why."""


class RunError(RuntimeError):
    """The input was fine, but the run could not be finished."""


def exit_status(error: Exception) -> int:
    return BAD_INPUT if isinstance(error, InputError) else FAILED


def suggest(wrong: object, known: Iterable[str]) -> str:
    """Word a hint for a mistyped name: the nearest known one, or else all of them."""
    names = sorted(set(known))
    nearest = get_close_matches(str(wrong), names, n=1, cutoff=0.7)
    nearest = [name for name in names if name.lower() == str(wrong).lower()] or nearest
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"

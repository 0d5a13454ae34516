"""Phases, the triggers that move between them, and the weight that each gives to guidance.

normal --trigger--> abnormal --no trigger--> recovery --time--> normal, and a trigger in recovery
leads back to abnormal. Guidance has full weight while abnormal, fades through recovery, and has
none in the normal phase.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from twinpilot.runtime.actions import ActionSpace
from twinpilot.runtime.settings import GuidanceSettings, TriggerSettings
from twinpilot.runtime.types import Action, Phase, Situation, Trigger, nanoseconds

SOURCE_KEY, OPTIONS_KEY = "pilot.guidance.source", "pilot.guidance.options"
FAILURE = "the guidance source failed, which leaves the policy to itself"


class Suggestion(NamedTuple):
    """An action to lean toward, and from 0 to 1 how much."""

    action: Action
    confidence: float

    def fits(self, actions: ActionSpace) -> bool:
        return actions.contains(self.action) and 0 <= self.confidence <= 1


class GuidanceSource(Protocol):
    def suggest(self, situation: Situation) -> Suggestion | None:
        """Suggest an action, quickly. It is asked outside the normal phase, with no plan in use."""


class Guard:
    """Keeps a source's failures from costing more than guidance. It tells of the first one."""

    def __init__(self, actions: ActionSpace, warn: Callable[[str], None]) -> None:
        self._actions, self._warn, self._warned = actions, warn, False

    def ask(self, source: GuidanceSource, situation: Situation) -> Suggestion | None:
        try:
            suggestion = source.suggest(situation)
            return None if suggestion is None else self.checked(suggestion)
        except Exception as error:
            self.complain(error)
            return None

    def checked(self, suggestion: Suggestion) -> Suggestion:
        """Convert a suggestion to plain floats, or raise if it is nonsense."""
        action, confidence = suggestion
        plain = Suggestion(tuple(map(float, action)), float(confidence))
        if not plain.fits(self._actions):
            raise ValueError(f"it gave {plain}")
        return plain

    def complain(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            self._warn(f"{FAILURE}: {error!r:.300}")


class Triggers:
    """Watches for the signs that the policy needs help.

    `doubt` is how many times over its threshold the policy's uncertainty is, and at least 1.
    """

    def __init__(self, settings: TriggerSettings) -> None:
        self._settings = settings
        self._uncertain = self._stuck = False
        self.doubt = 1.0
        self._overrides_in_a_row = 0
        self._stalled_since_ns: int | None = None

    @property
    def active(self) -> Trigger | None:
        overrides = self._settings.overrides
        if overrides is not None and self._overrides_in_a_row >= overrides:
            return Trigger.OVERRIDE
        if self._uncertain:
            return Trigger.UNCERTAINTY
        return Trigger.NO_PROGRESS if self._stuck else None

    def note_tick(self, uncertainty: float, stalled: bool, now_ns: int) -> None:
        threshold, patience_s = self._settings.uncertainty, self._settings.no_progress
        # Once raised it holds until things are clearly familiar again, rather than flickering.
        share = self._settings.release if self._uncertain else 1.0
        self._uncertain = threshold is not None and uncertainty > share * threshold
        self.doubt = max(uncertainty / threshold, 1.0) if threshold else 1.0
        if not stalled or patience_s is None:
            self._stalled_since_ns, self._stuck = None, False
            return
        if self._stalled_since_ns is None:
            self._stalled_since_ns = now_ns
        self._stuck = now_ns - self._stalled_since_ns >= nanoseconds(patience_s)

    def note_command(self, overridden: bool) -> None:
        self._overrides_in_a_row = self._overrides_in_a_row + 1 if overridden else 0


class Phases:
    """Keeps the present phase, and the weight that guidance has in it."""

    def __init__(self, settings: GuidanceSettings) -> None:
        self._recovery_ns = nanoseconds(settings.recovery)
        self._last_trigger_ns: int | None = None
        self.phase = Phase.NORMAL
        self.weight = 0.0

    def update(self, triggered: bool, now_ns: int) -> None:
        if triggered:
            self._last_trigger_ns, self.phase, self.weight = now_ns, Phase.ABNORMAL, 1.0
        elif self._last_trigger_ns is None or now_ns - self._last_trigger_ns >= self._recovery_ns:
            self.phase, self.weight = Phase.NORMAL, 0.0
        else:
            self.phase = Phase.RECOVERY
            self.weight = 1.0 - (now_ns - self._last_trigger_ns) / self._recovery_ns

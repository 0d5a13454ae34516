"""Sums a journal up into the figures that a run reports."""

from __future__ import annotations

from collections import Counter
from typing import Any

from twinpilot.runtime.journal import Ending, Entry, Notice, Result
from twinpilot.runtime.types import Command, Fate, Plan, PlanChange, Reason, Request, Source

LABELS = {
    "episodes": "episodes",
    "successes": "successes",
    "crashes": "crashes",
    "mean_speed": "mean speed (m/s)",
    "mean_return": "mean return",
    "ticks": "ticks",
    "missed_deadlines": "missed deadlines",
    "gate_overrides": "gate overrides",
    "nothing_safe": "ticks with nothing safe",
    "backups": "backup commands",
    "plans_requested": "plans requested",
    "plans_committed": "plans committed",
    "planned_ticks": "ticks under a plan",
    "guided_ticks": "ticks under guidance",
    "lm_queries": "language-model queries",
    "planner_restarts": "planner restarts",
    "proposer": "proposer",
}
_BY_SOURCE = {
    Source.GATE: "gate_overrides",
    Source.BACKUP: "backups",
    Source.PLAN: "planned_ticks",
    Source.GUIDANCE: "guided_ticks",
}


class Tally:
    """A journal listener. `returns` has one figure for each finished episode."""

    def __init__(self) -> None:
        self.returns: list[float] = []
        self._counts: Counter[str] = Counter()
        self._speed_sum_mps = self._return = 0.0
        self._proposer = "none"

    def __call__(self, entry: Entry) -> None:
        event, counts = entry.event, self._counts
        if isinstance(event, Result):
            counts.update(ticks=1, missed_deadlines=not event.commanded)
            self._speed_sum_mps += event.speed_mps
            self._return += event.reward
        elif isinstance(event, Ending):
            counts.update(episodes=1, successes=event.success, crashes=event.crashed)
            self.returns.append(self._return)
            self._return = 0.0
        elif isinstance(event, Command) and entry.stream == "gate":
            counts["commands"] += event.reason is not Reason.SHUTDOWN
            counts["missed_deadlines"] += event.reason is Reason.PROPOSAL_TIMEOUT
            counts["nothing_safe"] += event.reason is Reason.NOTHING_SAFE
            if event.source in _BY_SOURCE and event.reason is not Reason.SHUTDOWN:
                counts[_BY_SOURCE[event.source]] += 1
        elif isinstance(event, Request):
            counts["plans_requested"] += 1
        elif isinstance(event, Plan):
            counts["lm_queries"] += event.lm_queries
        elif isinstance(event, PlanChange):
            counts["plans_committed"] += event.fate is Fate.COMMITTED
        elif isinstance(event, Notice):
            counts["planner_restarts"] += event.code == "restart"
            self._proposer = event.text if event.code == "ready" else self._proposer

    def summary(self) -> dict[str, Any]:
        return {key: int(self._counts[key]) for key in LABELS} | {
            "ticks": self._counts["ticks"] or self._counts["commands"],  # a robot gives no results
            "mean_speed": round(self._speed_sum_mps / max(self._counts["ticks"], 1), 3),
            "mean_return": round(sum(self.returns) / max(len(self.returns), 1), 3),
            "proposer": self._proposer,
        }

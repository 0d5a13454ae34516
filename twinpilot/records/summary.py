"""Sums a journal up into the figures that a run reports."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from typing import Any

from twinpilot.missions.replies import answer_to
from twinpilot.records.preferences import PreferenceTally, preference_rows
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.journal import Ending, Entry, Event, Injection, Notice, Photo, Result
from twinpilot.runtime.plans import LEAST_RISKY
from twinpilot.runtime.types import (
    Briefing,
    Command,
    Fate,
    GoalChange,
    GoalFate,
    Plan,
    PlanChange,
    Progress,
    Reason,
    Request,
    SkillCall,
    SkillResult,
    Source,
)
from twinpilot.runtime.vehicle import Incident

LABELS = {
    "episodes": "episodes",
    "successes": "successes",
    "crashes": "crashes",
    "goals_reached": "goals reached",
    "mean_speed": "mean speed (m/s)",
    "mean_return": "mean return",
    "ticks": "ticks",
    "faults": "faults injected",
    "missed_deadlines": "missed deadlines",
    "gate_overrides": "gate overrides",
    "vetoes": "vetoes by the predictor",
    "nothing_safe": "ticks with nothing safe",
    "backups": "backup commands",
    "plans_requested": "plans requested",
    "plans_committed": "plans committed",
    "plans_over_bound": "plans over the bound on risk",
    "planned_ticks": "ticks under a plan",
    "subgoal_ticks": "ticks toward a subgoal",
    "guided_ticks": "ticks under guidance",
    "reviews": "reviews of preferences",
    "lm_queries": "language-model queries",
    "missions_accepted": "instructions accepted",
    "missions_refused": "instructions refused",
    "repairs": "repairs of a mission",
    "skills_done": "skills done",
    "skills_failed": "skills failed",
    "photos": "photos taken",
    "planner_restarts": "planner restarts",
    "proposer": "proposer",
}
_SIMULATORS = ("episodes", "successes", "crashes", "mean_speed", "mean_return")
_HIDDEN_AT_ZERO = (
    "goals_reached",
    "vetoes",
    "faults",
    "plans_over_bound",
    "reviews",
    "missions_accepted",
    "missions_refused",
    "repairs",
    "skills_done",
    "skills_failed",
    "photos",
)
_BY_SOURCE = {
    Source.GATE: "gate_overrides",
    Source.BACKUP: "backups",
    Source.PLAN: "planned_ticks",
    Source.SUBGOAL: "subgoal_ticks",
    Source.GUIDANCE: "guided_ticks",
}


class Tally:
    """A journal listener that counts a summary's figures. `returns` has one for each episode."""

    def __init__(self) -> None:
        self.returns: list[float] = []
        self.preferences = PreferenceTally()
        self._counts: Counter[str] = Counter()
        self._speed_sum_mps = self._return = 0.0
        self._proposer = "none"
        self._mission: str | None = None
        self._calls: dict[int, int] = {}  # by episode, the serial of the skill under way
        self._endings: Counter[str] = Counter()
        self._happenings: Counter[str] = Counter()
        self._figures: dict[str, list[float]] = defaultdict(list)

    def __call__(self, entry: Entry) -> None:
        event, counts = entry.event, self._counts
        if entry.stream == "pilot":
            self.preferences.note(event)
        if isinstance(event, Result):
            counts.update(ticks=1, missed_deadlines=not event.commanded)
            self._speed_sum_mps += event.speed_mps
            self._return += event.reward
        elif isinstance(event, Ending):
            self._end(event)
        elif isinstance(event, Command) and entry.stream == "gate":
            counts["commands"] += event.reason is not Reason.SHUTDOWN
            counts["missed_deadlines"] += event.reason is Reason.PROPOSAL_TIMEOUT
            counts["vetoes"] += event.reason is Reason.PREDICTED_COLLISION
            counts["nothing_safe"] += event.reason is Reason.NOTHING_SAFE
            if event.source in _BY_SOURCE and event.reason is not Reason.SHUTDOWN:
                counts[_BY_SOURCE[event.source]] += 1
        elif isinstance(event, Injection):
            counts["faults"] += event.active
        elif isinstance(event, ModeChange | Incident):
            self._happenings[event.code if isinstance(event, Incident) else str(event.cause)] += 1
        elif isinstance(event, Photo):
            counts["photos"] += 1
        elif isinstance(event, SkillCall | SkillResult | Progress):
            self._note_skill(event)
        else:
            self._note_planning(event)

    def _note_skill(self, event: SkillCall | SkillResult | Progress) -> None:
        """Count each call once. One that times out has failed, whatever it answers later."""
        if isinstance(event, SkillCall):
            self._calls[event.episode] = event.serial
        elif isinstance(event, Progress):
            if self._calls.pop(event.episode, None) is not None and (event.cause or event.failure):
                self._counts["skills_failed"] += 1
        elif self._calls.get(event.episode) == event.serial:
            del self._calls[event.episode]
            self._counts["skills_done" if event.success else "skills_failed"] += 1

    def _note_planning(self, event: Event) -> None:
        counts = self._counts
        if isinstance(event, Request):
            counts["plans_requested"] += not event.preferences
        elif isinstance(event, GoalChange):
            counts["goals_reached"] += event.fate is GoalFate.REACHED
        elif isinstance(event, Plan):
            counts["lm_queries"] += event.lm_queries
        elif isinstance(event, PlanChange):
            counts["plans_committed"] += event.fate is Fate.COMMITTED
            counts["plans_over_bound"] += event.reason == LEAST_RISKY
        elif isinstance(event, Briefing) and event.repairs:
            counts["repairs"] += not event.refusal
        elif isinstance(event, Briefing):
            counts["missions_refused" if event.refusal else "missions_accepted"] += 1
            counts["lm_queries"] += len(event.exchanges)
            self._mission = answer_to(event)
        elif isinstance(event, Notice):
            counts["planner_restarts"] += event.code == "restart"
            counts["world_waits"] += event.code == "world_waits"
            self._proposer = event.text if event.code == "ready" else self._proposer

    def summary(self, domain: Domain | None = None) -> dict[str, Any]:
        """Give the figures. The `domain` has the words for the preferences."""
        return {key: int(self._counts[key]) for key in LABELS} | {
            "ticks": self._counts["ticks"] or self._counts["commands"],  # a robot gives no results
            "mean_speed": round(self._speed_sum_mps / max(self._counts["ticks"], 1), 3),
            "mean_return": round(sum(self.returns) / max(len(self.returns), 1), 3),
            "proposer": self._proposer,
            "mission": self._mission,
            "reviews": self.preferences.reviews,
            "preferences": self.preferences.summary(domain),
            "world_waited": self._counts["world_waits"] > 0,
            "endings": dict(self._endings.most_common()),
            "vehicle_events": dict(self._happenings),
            "figures": {name: _spread(values) for name, values in self._figures.items() if values},
        }

    def _end(self, ending: Ending) -> None:
        self._counts.update(episodes=1, successes=ending.success, crashes=ending.crashed)
        self.returns.append(self._return)
        self._return = 0.0
        self._endings.update(filter(None, [ending.reason]))
        for name, values in ending.figures.items():
            self._figures[name] += filter(math.isfinite, values.ravel().tolist())


def _spread(values: list[float]) -> dict[str, float]:
    spread = {"mean": sum(values) / len(values), "least": min(values), "most": max(values)}
    return {"count": len(values)} | {name: round(value, 3) for name, value in spread.items()}


def summary_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """Turn a summary into labels and values for people to read."""
    hidden = _HIDDEN_AT_ZERO + _SIMULATORS if summary["vehicle_events"] else _HIDDEN_AT_ZERO
    rows = [
        (label, f"{summary[key]:.2f}" if isinstance(summary[key], float) else str(summary[key]))
        for key, label in LABELS.items()
        if summary[key] or key not in hidden
    ]
    rows += [(what.replace("_", " "), str(n)) for what, n in summary["vehicle_events"].items()]
    if summary["world_waited"]:
        rows.append(("the world waited for each plan", "yes"))
    rows += [(f"ended: {why.replace('_', ' ')}", str(n)) for why, n in summary["endings"].items()]
    for name, each in summary["figures"].items():
        spread = (
            " ({least:.2f} to {most:.2f})".format(**each) if each["least"] < each["most"] else ""
        )
        label = re.sub(r" (m|s|m/s)$", r" (\1)", name.replace("_mps", " m/s").replace("_", " "))
        rows.append((label, f"{each['mean']:.2f}{spread}"))
    return rows + [row for each in summary["preferences"] for row in preference_rows(each)]

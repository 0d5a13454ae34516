"""Follows the preferences through a journal: how well each was kept, and what reviews changed."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

from twinpilot.missions.preferences.syntax import read_back, spelt
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.foresight import Quantity
from twinpilot.runtime.journal import Event
from twinpilot.runtime.preferences import answers
from twinpilot.runtime.types import Plan, Preference, Preferences, Proposal, Request, Reset


class Remark(NamedTuple):
    """Tells of the preferences in force, or of a change in the strength of one."""

    text: str


def is_review(event: object) -> TypeGuard[Request | Plan]:
    """Tell whether this asks for a review of the strengths, or answers one. Neither is a plan."""
    if isinstance(event, Request):
        return bool(event.preferences)
    return isinstance(event, Plan) and bool(event.strengths)


def words_of(preference: Preference, domain: Domain | None) -> str:
    """Read a preference back. A quantity that the domain does not describe goes by its name."""
    known = domain.foresight.quantities if domain and domain.foresight else {}
    names = (each.quantity for each in (preference.bound, *preference.when))
    return read_back(preference, {name: known.get(name, Quantity(name)) for name in names})


class PreferenceFollower:
    """Knows the `rules` that one pilot has in force, with their present strengths."""

    def __init__(self) -> None:
        self.rules: tuple[Preference, ...] = ()
        self._asked: Request | None = None

    def note(self, event: Event) -> list[tuple[Preference, Preference]]:
        """Take the pilot's next event. If it answers a review, give each rule before and after."""
        asked = self._asked
        if isinstance(event, Preferences | Reset):
            self.rules, self._asked = event.rules if isinstance(event, Preferences) else (), None
        elif isinstance(event, Request) and event.preferences:
            self.rules, self._asked = event.preferences, replace(event, readings={})
        elif isinstance(event, Plan) and asked and answers(event, asked.stamp_ns, len(self.rules)):
            pairs = zip(self.rules, event.strengths, strict=True)
            reviewed = [(rule, replace(rule, strength=strength)) for rule, strength in pairs]
            self.rules, self._asked = tuple(after for _, after in reviewed), None
            return reviewed
        return []


class Commentary:
    """Puts what becomes of one pilot's preferences into words."""

    def __init__(self, domain: Domain | None) -> None:
        self._domain, self._follower = domain, PreferenceFollower()

    def remarks_on(self, event: Event) -> list[Remark]:
        """Take the pilot's next event, and say what it changes."""
        reviewed = self._follower.note(event)
        if isinstance(event, Preferences):
            listed = "; ".join(words_of(each, self._domain) for each in event.rules)
            return [Remark(f"Preferences in force: {listed or 'none'}.")]
        return [self._change(old, new) for old, new in reviewed if old.strength != new.strength]

    def heeded_in(self, proposal: Proposal) -> str:
        """Name the preferences for which guidance changed this action."""
        heeded = (rule for at, rule in enumerate(self._follower.rules) if at in proposal.heeded)
        return " and ".join(f"“{words_of(each, self._domain)}”" for each in heeded)

    def _change(self, old: Preference, new: Preference) -> Remark:
        guidance = f"guidance for “{words_of(new, self._domain)}”"
        if not new.strength:
            return Remark(f"A review found no safe gain here, so {guidance} rests until the next.")
        how = "stronger" if new.strength > old.strength else "weaker"
        return Remark(f"A review made {guidance} {how}: {new.strength:g}, from {old.strength:g}.")


class PreferenceTally:
    """Counts the ticks on which each preference was in force, broken and heeded.

    One that is given again, as in each episode, counts as the same. `reviews` are those answered.
    """

    def __init__(self) -> None:
        self.reviews = 0
        self._followers: dict[int, PreferenceFollower] = {}  # by episode, as a fleet has several
        self._latest: dict[str, Preference] = {}
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._names: dict[int, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._latest)

    def note(self, event: Event) -> None:
        """Take the next event of a pilot's stream."""
        if isinstance(event, Proposal):
            self._count(event)
        elif isinstance(event, Preferences) or is_review(event):
            self._follow(event)

    def summary(self, domain: Domain | None) -> list[dict[str, Any]]:
        return [
            {
                "words": words_of(rule, domain),
                "rule": name,
                **_shares(self._counts[name]),
                "expected_cost": round(rule.cost, 3),
                "strength": rule.strength,
            }
            for name, rule in self._latest.items()
        ]

    def _follow(self, event: Preferences | Request | Plan) -> None:
        follower = self._followers.setdefault(event.episode, PreferenceFollower())
        self.reviews += bool(follower.note(event))
        names = self._names[event.episode] = [*map(spelt, follower.rules)]
        self._latest.update(zip(names, follower.rules, strict=True))

    def _count(self, proposal: Proposal) -> None:
        names = self._names.get(proposal.episode, ()) if proposal.action else ()
        for at, name in enumerate(names):
            counts = self._counts[name]
            counts["ticks"] += 1
            counts["kept"] += at not in proposal.broken
            counts["guided"] += at in proposal.heeded


def _shares(counts: Counter[str]) -> dict[str, float | None]:
    ticks = counts["ticks"]
    shares = {key: round(counts[key] / ticks, 3) if ticks else None for key in ("kept", "guided")}
    return {"ticks": ticks, **shares}


def preference_rows(preference: dict[str, Any]) -> list[tuple[str, str]]:
    """Turn one preference of a summary into labels and values for people to read."""
    shares = {
        "  kept (of the time)": preference["kept"],
        "  changed the action (of ticks)": preference["guided"],
        "  expected cost (of the speed)": preference["expected_cost"],
    }
    rows = [(label, f"{100 * share:.1f} %") for label, share in shares.items() if share is not None]
    return [(f"preference: {preference['words']}", ""), *rows]

"""The report's words for a command, and for each piece of news."""

from __future__ import annotations

from twinpilot.missions.replies import answer
from twinpilot.records.chapters import Arrival, Happening
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.journal import Ending, Injection, Notice
from twinpilot.runtime.types import (
    Action,
    Briefing,
    Command,
    Exchange,
    Goal,
    GoalChange,
    Plan,
    Proposal,
    Reason,
    Request,
    Source,
    Swap,
)
from twinpilot.runtime.vehicle import Incident

MOST_NAMED_VALUES = 4
LONGEST_QUOTE = 200
LONGEST_CAPTION = 1000
NO_COMMAND = "No command came from the gate."
NO_STATE = "No state came, and no command."
UNDELIVERED = "The command did not reach the vehicle in this tick."

_BY_SOURCE = {
    Source.POLICY: "The policy chose this",
    Source.GUIDANCE: "The policy chose this under guidance",
    Source.PLAN: "This is the committed plan's step",
    Source.SUBGOAL: "The policy chose this on its way to a plan's subgoal",
    Source.MANOEUVRE: "This is a fixed manoeuvre",
}
_PROPOSERS = {Source.PLAN: "plan", Source.MANOEUVRE: "manoeuvre"}
_BY_REASON = {
    Reason.PASSED: "{chose}, and the gate passed it.",
    Reason.UNCHECKED: "{chose}; the gate's checks are off.",
    Reason.UNSAFE: "The {proposer} proposed '{proposed}', which was outside the envelope. "
    "The gate sent the nearest safe action.",
    Reason.NOTHING_SAFE: "No action was sure to be safe. The {proposer} proposed '{proposed}'; "
    "the gate sent the least harmful.",
    Reason.PREDICTED_COLLISION: "The {proposer} proposed '{proposed}'. "
    "The predictor found a safe action that was less likely to end in a collision.",
    Reason.MISSION_LIMIT: "The {proposer} proposed '{proposed}', which the mission does not allow.",
    Reason.STOPPED: "The operator said to stop.",
    Reason.STATE_TIMEOUT: "Backup manoeuvre: no new state came in time{aside}.",
    Reason.PROPOSAL_TIMEOUT: "Backup manoeuvre: the pilot did not answer in time.",
    Reason.ENVELOPE_ERROR: "Backup manoeuvre: the envelope failed with {detail}.",
    Reason.SHUTDOWN: "Backup manoeuvre: the gate was letting go of the vehicle.",
}


def why(domain: Domain, command: Command, proposal: Proposal | None) -> str:
    caption = _BY_REASON.get(command.reason, "Backup manoeuvre: {detail}.").format(
        chose=_BY_SOURCE.get(command.source, "The pilot chose this"),
        proposer=_PROPOSERS.get(proposal.source, "policy") if proposal else "policy",
        proposed=action_name(domain, proposal.action if proposal else ()),
        detail=command.detail or words(command.reason),
        aside=f"; {command.detail}" * bool(command.detail),
    )
    return clipped(caption.replace("?.", "?"))


def action_name(domain: Domain, action: Action) -> str:
    actions = domain.actions
    if not actions.contains(action):
        return "nothing"
    if isinstance(actions, Continuous) and len(action) <= MOST_NAMED_VALUES:
        named = zip(actions.names, action, strict=True)
        return ", ".join(f"{words(name)} {round(value, 3) + 0:.3g}" for name, value in named)
    return actions.describe(action)


def note(happening: Happening) -> str:
    """Empty for what needs no remark."""
    return clipped(_of_the_pilot(happening) or _of_others(happening))


def _of_the_pilot(event: Happening) -> str:
    if isinstance(event, Goal):
        return f"New goal: ({', '.join(f'{value:.2f}' for value in event.position)})."
    if isinstance(event, GoalChange):
        return f"{words(event.fate).capitalize()}."
    if isinstance(event, Swap):
        return f"The policy was swapped for {event.file}."
    if isinstance(event, Request):
        return f"Plan requested: {words(event.trigger)}."
    if isinstance(event, Plan):
        return " ".join(_quoted(each) for each in event.exchanges if each.outcome)
    if isinstance(event, Arrival) and event.change.reason != "replaced":  # its successor says so
        reason = words((event.plan and event.plan.hopeless) or event.change.reason)
        return f"Plan {event.change.fate}{f' ({reason})' if reason else ''}."
    return ""


def _of_others(event: Happening) -> str:
    if isinstance(event, Briefing):
        return f"Told “{event.text}”. {answer(event.mission, event.refusal, event.undone)}"
    if isinstance(event, ModeChange):
        cause = ": ".join(filter(None, [words(event.cause), event.detail]))
        return f"Mode: {words(event.mode)} ({cause})."
    if isinstance(event, Incident):
        return f"{words(event.code).capitalize()}: {event.text}."
    if isinstance(event, Injection):
        return f"Injected fault {'begins' if event.active else 'ends'}: {fault_name(event)}."
    if isinstance(event, Notice) and event.code in ("restart", "wait_ran_out"):
        return f"{event.text[:1].upper()}{event.text[1:]}."
    return ""


def fault_name(injection: Injection) -> str:
    return clipped(f"{injection.part} {words(injection.kind)}", LONGEST_QUOTE)


def farewell(ending: Ending) -> str:
    reason = words(ending.reason) or "a crash" * ending.crashed
    return clipped(": ".join(filter(None, ["The episode is over", reason])) + ".")


def _quoted(exchange: Exchange) -> str:
    reply = clipped(exchange.reply, LONGEST_QUOTE)
    return f"The model answered “{reply}” in {exchange.latency_s:.2f} s: {exchange.outcome}."


def clipped(text: str, longest: int = LONGEST_CAPTION) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def words(code: str) -> str:
    return code.replace("_", " ")

"""The pilot's host: it joins the pilot to the gate's host and to the planner.

It does no I/O. Its transport gives it the time and each message, and carries away what it has for
the gate's host, the planner and the operator.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from twinpilot.runtime.journal import Journal, JournaledPilot, Listener, Notice
from twinpilot.runtime.messages import Damage, Heartbeat, Message, Withdrawal
from twinpilot.runtime.pilot import DrivingPolicy, PilotEvent
from twinpilot.runtime.standard_readings import without_images
from twinpilot.runtime.types import (
    NO_EPISODE,
    Briefing,
    GoalChange,
    Instruction,
    Overdue,
    Plan,
    Progress,
    Proposal,
    Request,
    Reset,
    SkillCall,
    State,
    Swap,
    nanoseconds,
)

HEARTBEAT_S = 0.25
NO_PLANNER = "the planner is still starting, or is not running"
NO_READER = "no planner is running to read it"


PilotNews = GoalChange | Progress | Notice


class PilotPorts(NamedTuple):
    """Where the pilot's host puts what it has for others. None of these may block.

    `to_planner` says whether a planner's process is there to take the message.
    """

    to_gate: Callable[[Message], None]
    to_planner: Callable[[Message], bool]
    to_operator: Callable[[PilotNews], None]
    journal: Listener | None = None


class PilotHost:
    """The pilot, with all that passes between it, the gate's host and the planner.

    Call `poll` several times a second, so that the gate's host knows the pilot to be alive. With
    `needs_planner`, driving begins only while the planner runs. With `state_period_s`, the planner
    is shown a state that often.
    """

    def __init__(
        self,
        pilot: JournaledPilot,
        ports: PilotPorts,
        *,
        needs_planner: bool,
        state_period_s: float | None,
    ) -> None:
        self._pilot, self._ports = pilot, ports
        self._planner_journal = Journal("planner", ports.journal)
        self._needs_planner, self._planner_started = needs_planner, False
        self._state_period_ns = nanoseconds(state_period_s) if state_period_s else None
        self._shown_stamp_ns: int | None = None
        self._heartbeat_due_ns = -math.inf
        self._swap: Swap | None = None
        self.episode = NO_EPISODE

    def from_gate(self, message: Message, now_ns: int) -> None:
        """Take a message from the gate's host, or a state from a robot's sensors."""
        if isinstance(message, State):
            if self._pilot.is_overdue(message.stamp_ns):  # an event, so that a replay knows it too
                self._ask_pilot(Overdue(message.episode, message.stamp_ns), now_ns)
            self._ask_pilot(message, now_ns)
            self._show_planner(message)
        elif isinstance(message, Reset):
            self._begin(message, now_ns)
        elif isinstance(message, PilotEvent):
            self._ask_pilot(message, now_ns)
        elif isinstance(message, Instruction) and not self._tell_planner(message):
            self._ports.to_gate(Briefing.of(message, refusal=NO_READER))
        elif isinstance(message, Damage):
            self._ports.to_gate(message)

    def from_planner(self, message: Message, now_ns: int) -> None:
        """Take a plan, the answer to an instruction, or news of the planner's process."""
        if isinstance(message, Plan):
            self._ask_pilot(message, now_ns)
        elif isinstance(message, Briefing | Damage):
            self._ports.to_gate(message)
        elif isinstance(message, Notice):
            self._on_notice(message, now_ns)

    def swap_policy(self, swap: Swap, policy: DrivingPolicy, now_ns: int) -> None:
        """Drive with another policy from now on, and have the planner rehearse with it too."""
        self._swap = swap
        self._pilot.offer(swap, policy)
        self._ask_pilot(swap, now_ns)
        self._ports.to_planner(swap)

    def await_policy(self) -> None:
        """Wait for a slow policy's run. Only a transport that holds the world still does so."""
        self._pilot.await_policy()

    def poll(self, now_ns: int, *, planner_in_reach: bool = True) -> None:
        """Send a heartbeat if one is due."""
        if now_ns >= self._heartbeat_due_ns:
            self._heartbeat_due_ns = now_ns + nanoseconds(HEARTBEAT_S)
            waits = self._needs_planner and not (self._planner_started and planner_in_reach)
            objection = NO_PLANNER if waits else ""
            self._ports.to_gate(Heartbeat("pilot", self.episode, objection, self._pilot.route()))

    def _ask_pilot(self, event: PilotEvent, now_ns: int) -> None:
        for output in self._pilot.handle(event, now_ns):
            if isinstance(output, Proposal):
                self._ports.to_gate(output)
            elif isinstance(output, Request):
                self._tell_planner(output)
            elif isinstance(output, SkillCall):
                self._ports.to_gate(output)
            elif isinstance(output, GoalChange | Progress):
                self._ports.to_gate(output)  # a simulator listens there too
                self._ports.to_operator(output)

    def _begin(self, reset: Reset, now_ns: int) -> None:
        self.episode, self._shown_stamp_ns, self._heartbeat_due_ns = reset.episode, None, -math.inf
        self._ports.to_planner(Withdrawal())
        self._ask_pilot(reset, now_ns)

    def _show_planner(self, state: State) -> None:
        period_ns, shown_ns = self._state_period_ns, self._shown_stamp_ns
        if period_ns is None or state.episode != self.episode or self.episode == NO_EPISODE:
            return
        if shown_ns is None or not 0 <= state.stamp_ns - shown_ns < period_ns:
            self._shown_stamp_ns = state.stamp_ns
            self._tell_planner(state)

    def _tell_planner(self, message: State | Request | Instruction) -> bool:
        """Leave the images out, since the planner goes by the scan."""
        return self._ports.to_planner(replace(message, readings=without_images(message.readings)))

    def _on_notice(self, notice: Notice, now_ns: int) -> None:
        self._planner_journal.note(now_ns, notice)
        if notice.code in ("ready", "restart"):
            self._planner_started, self._heartbeat_due_ns = notice.code == "ready", -math.inf
        if notice.code == "ready":
            if self._swap is not None:  # a planner that starts anew has the scenario's policy
                self._ports.to_planner(self._swap)
        elif notice.code != "world_waits":
            self._ports.to_operator(notice)

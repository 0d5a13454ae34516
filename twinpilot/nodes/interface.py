"""Chooses the messages that a scenario's states and commands travel in."""

from __future__ import annotations

from twinpilot.assembly.scenario import Scenario, explaining
from twinpilot.nodes.messages import COMMAND_MESSAGES, STATE_MESSAGES, CommandSink, StateSource
from twinpilot.nodes.wired import WiredCommand, WiredStates
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError


def interface(scenario: Scenario, domain: Domain) -> tuple[StateSource, CommandSink]:
    if scenario.simulated:
        return STATE_MESSAGES[domain.state_kind](), COMMAND_MESSAGES[domain.command_kind]()
    with explaining(scenario.origins):
        if domain.wiring is None:
            raise SettingError("vehicle.name", f"the domain '{domain.name}' has no topics to wire")
        actions = domain.actions
        extremes = (
            [(0.0,), (len(actions.names) - 1.0,)]
            if isinstance(actions, Discrete)
            else [actions.low, actions.high]
        )
        return WiredStates(domain.wiring, domain.period_s), WiredCommand(
            domain.wiring.command, extremes
        )

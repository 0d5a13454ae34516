"""Checks that a scenario's faults can be injected into what it runs."""

from __future__ import annotations

from twinpilot.config.building import has_planner
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError, suggest


def check_faults(scenario: Scenario, domain: Domain) -> None:
    """Refuse a fault in a planner or a reading that the scenario does not have."""
    readings = domain.sensors.example()
    with explaining(scenario.origins):
        for fault in scenario.settings.faults:
            if fault.part == "planner" and not has_planner(scenario):
                raise SettingError("faults", "the scenario has no planner; set planner.proposer")
            if (name := fault.reading) is None:
                continue
            if name not in readings:
                problem = f"the domain has no reading '{name}'; {suggest(name, readings)}"
                raise SettingError("faults", problem)
            if len(fault.amounts) not in (1, size := readings[name].shape[-1]):
                raise SettingError("faults", f"a bias of {name} should be one number, or {size}")


def refuse_faults(scenario: Scenario, user: str) -> None:
    """Refuse all faults, because `user` runs no simulator."""
    if scenario.settings.faults:
        with explaining(scenario.origins):
            raise SettingError("faults", f"{user} runs no simulator to put them in; set it to []")

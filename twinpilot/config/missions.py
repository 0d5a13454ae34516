"""Builds what reads and verifies a scenario's missions."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.missions.reading.interpreter import Interpreter
from twinpilot.missions.settings import MissionSettings
from twinpilot.missions.verifier import MissionVerifier
from twinpilot.planners.lm.fetch import names_a_file
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError


def mission_settings(overrides: Mapping[str, Any]) -> MissionSettings:
    """Give the `mission` block for a command that reads instructions with no vehicle."""
    for key in overrides:
        if key.partition(".")[0] != "mission":
            raise SettingError(f"--set {key}", "only keys of the mission block apply here")
    return load_scenario("highway", overrides, origin="--set").settings.mission


def build_mission_verifier(
    scenario: Scenario, domain: Domain, planner: object
) -> MissionVerifier | None:
    """Build what answers instructions, or give None in a domain that has no missions."""
    if domain.missions is None:
        return None
    settings = scenario.settings.mission
    model = settings.model if settings.model and names_a_file(settings.model) else None
    # They are loaded at first need, which is too late to hear of a mistyped path.
    with explaining(scenario.origins):
        for key, file in {"mission.model": model, "mission.adapter": settings.adapter}.items():
            if file is not None and not Path(file).is_file():
                raise SettingError(key, f"{file} does not exist")
    return MissionVerifier(
        domain.missions, Interpreter(settings, domain.missions.places).read, planner
    )

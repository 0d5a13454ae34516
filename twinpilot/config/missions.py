"""Builds what a scenario's missions need: its names, its intake, its skills and its policies."""

from __future__ import annotations

from dataclasses import replace

from twinpilot.config.scenario import Scenario, explaining
from twinpilot.guidance.quantities import foresight_of
from twinpilot.missions.intake import MissionIntake
from twinpilot.missions.program import Names
from twinpilot.missions.settings import MissionSettings
from twinpilot.processes.functions import Function, FunctionSkills
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.skills import SimulatedSkills


def names_in(settings: MissionSettings, places: tuple[str, ...]) -> Names:
    """Return all that an operator may name. A wrong alias or group raises `SettingError`."""
    known = (*places, *settings.skills, *settings.events)
    for alias, name in settings.aliases.items():
        if name not in known or alias in known:
            problem = (
                f"'{alias}' is a name already"
                if name in known
                else f"nothing is called '{name}'; {suggest(name, known)}"
            )
            raise SettingError("mission.aliases", problem)
    for group, members in settings.groups.items():
        for name in set(members).difference(places) if members else ("",):
            raise SettingError(
                f"mission.groups.{group}", f"no place is called '{name}'; {suggest(name, places)}"
            )
    declared = tuple(settings.skills), tuple(settings.events), tuple(settings.policies)
    return Names(places, *declared, settings.aliases, settings.groups)


def build_names(scenario: Scenario, domain: Domain) -> Names:
    with explaining(scenario.origins):
        places = domain.missions.places if domain.missions else ()
        names, foresight = names_in(scenario.settings.mission, places), foresight_of(domain)
    return replace(names, quantities=foresight.quantities) if foresight else names


def build_intake(
    scenario: Scenario, domain: Domain, *, to_confirm: str = "", keeps_early_words: bool = False
) -> MissionIntake:
    names = build_names(scenario, domain)
    return MissionIntake(domain, names, to_confirm=to_confirm, keeps_early_words=keeps_early_words)


def function_skills(scenario: Scenario) -> FunctionSkills:
    skills = scenario.settings.mission.skills
    return FunctionSkills(
        {
            name: Function(each.function, each.timeout)
            for name, each in skills.items()
            if each.function
        }
    )


def simulated_skills(scenario: Scenario) -> SimulatedSkills:
    skills = scenario.settings.mission.skills
    return SimulatedSkills(
        {name: each.simulated for name, each in skills.items() if each.simulated}
    )


def photo_skills(scenario: Scenario) -> tuple[str, ...]:
    """Return the skills for which a simulator takes a photo."""
    return tuple(
        name for name, each in scenario.settings.mission.skills.items() if each.simulated == "photo"
    )

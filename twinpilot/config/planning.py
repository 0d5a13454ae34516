"""Builds what runs in the planner's process: the planner, its proposer and the mission reader."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from twinpilot.config.building import (
    build_domain,
    build_policy,
    example_goal,
    for_the_planner,
    guidance_factory,
    has_planner,
    has_slow_guidance,
    makes_plans,
    timing_of,
    warm_up,
)
from twinpilot.config.hosts import open_swap
from twinpilot.config.loading import load_scenario
from twinpilot.config.missions import build_names
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.guidance.briefer import Briefer, PreferenceVerifier
from twinpilot.guidance.quantities import foresight_of
from twinpilot.guidance.slow import SuggestingPlanner
from twinpilot.guidance.strengths import Rollouts
from twinpilot.missions.reading.interpreter import Interpreter
from twinpilot.missions.settings import MissionSettings
from twinpilot.missions.verifier import MissionVerifier
from twinpilot.planners.context import PlannerContext
from twinpilot.planners.lm.fetch import ModelUnavailableError, names_a_file
from twinpilot.planners.protocols import Planner, Proposer, never_stale
from twinpilot.planners.search import PolicyProposer, Search, UniformProposer
from twinpilot.planners.worker import Notify, Parts, serve
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.pilot import PilotPolicy, PolicyOutput
from twinpilot.runtime.types import NO_EPISODE, Request, Situation, Swap, Trigger


def mission_settings(overrides: Mapping[str, Any]) -> MissionSettings:
    """Give the `mission` block for a command that reads instructions with no vehicle."""
    for key in overrides:
        if key.partition(".")[0] != "mission":
            raise SettingError(f"--set {key}", "only keys of the mission block apply here")
    return load_scenario("highway", overrides, origin="--set").settings.mission


def build_briefer(
    scenario: Scenario,
    domain: Domain,
    planner: object,
    select: Callable[[str], None] = lambda _: None,
    preferences: PreferenceVerifier | None = None,
) -> Briefer | None:
    """Build what answers instructions, or give None in a domain that takes none."""
    if domain.missions is None and preferences is None:
        return None
    settings = scenario.settings.mission
    model = settings.model if settings.model and names_a_file(settings.model) else None
    # They are loaded at first need, which is too late to hear of a mistyped path.
    with explaining(scenario.origins):
        for key, file in {"mission.model": model, "mission.adapter": settings.adapter}.items():
            if file is not None and not Path(file).is_file():
                raise SettingError(key, f"{file} does not exist")
    names = build_names(scenario, domain)
    missions = (
        MissionVerifier(domain, settings, names, planner, select) if domain.missions else None
    )
    return Briefer(partial(Interpreter(settings).read, names=names), missions, preferences)


def build_rollouts(
    scenario: Scenario, domain: Domain, load_policy: Callable[[], PilotPolicy]
) -> Rollouts | None:
    """Build what tries preferences, or give None in a domain that cannot look ahead."""
    if (foresight := foresight_of(domain)) is None:
        return None
    timing, patience_s = timing_of(scenario, domain), scenario.settings.pilot.guidance.patience
    return Rollouts(domain, foresight, load_policy, timing, patience_s)


LoadProposer = Callable[[str], Proposer]


class PolicyCopies:
    """The copies of the policy that a planner rehearses with, which follow the pilot's swaps."""

    def __init__(self, scenario: Scenario, notify: Notify) -> None:
        self._scenario, self._notify = scenario, notify
        self._copies: list[_PolicyCopy] = []
        self._swap: Swap | None = None

    def load(self, domain: Domain) -> PilotPolicy:
        policy = self._swapped(self._swap) if self._swap else self._built(domain, "")
        names = self._scenario.settings.mission.policies
        others = {name: self._built(domain, name) for name in names}
        self._copies.append(_PolicyCopy({"": policy, **others}))
        return self._copies[-1]

    def select(self, name: str) -> None:
        """Rehearse with one of the missions' policies, or with no name the scenario's own."""
        for copy in self._copies:
            copy.name = name

    def swap(self, swap: Swap) -> None:
        try:
            for copy in self._copies:
                copy.policies[""] = self._swapped(swap)
        except InputError as error:
            self._notify(Notice("warning", f"the planner keeps the old policy: {error}"))
        else:
            self._swap = swap

    def _built(self, domain: Domain, name: str) -> PilotPolicy:
        policy = build_policy(self._scenario, domain, name=name)
        return for_the_planner(policy, self._scenario, domain)

    def _swapped(self, swap: Swap) -> PilotPolicy:
        domain = build_domain(self._scenario)
        found, policy = open_swap(self._scenario, domain, swap.file)
        if found != swap:
            raise InputError(f"{swap.file} is another file on its host than on the pilot's")
        return for_the_planner(policy, self._scenario, domain)


class _PolicyCopy:
    """A policy that can be replaced while a planner holds it."""

    def __init__(self, policies: dict[str, PilotPolicy]) -> None:
        self.policies, self.name = policies, ""

    def reset(self, episode: int) -> None:
        self.policies[self.name].reset(episode)

    def evaluate(self, situation: Situation) -> PolicyOutput:
        return self.policies[self.name].evaluate(situation)


def uniform_proposer(context: PlannerContext) -> Proposer:
    return UniformProposer(len(context.domain.actions.names))


def policy_proposer(context: PlannerContext) -> Proposer:
    return PolicyProposer(context.load_policy(), context.verifier.model)


def search_planner(context: PlannerContext) -> Planner:
    settings, action_count = context.settings, len(context.domain.actions.names)
    for key in settings.options:
        raise SettingError(f"planner.options.{key}", "unknown key; the search has no options")
    proposer = context.load_proposer()
    return Search(context.verifier, proposer, action_count, settings.horizon, settings.rollouts)


def planner_context(scenario: Scenario, notify: Notify, loaded: list[str]) -> PlannerContext:
    """Build a planner's context. It adds the name of each proposer that it loads to `loaded`."""
    return _context_and_loader(scenario, notify, loaded, lambda: False, None)[0]


def build_planner(
    scenario: Scenario,
    notify: Notify,
    is_stepped: Callable[[], bool] = lambda: False,
    policies: PolicyCopies | None = None,
) -> tuple[Planner, str]:
    """Build the planner. Also give its proposer's name, or its own if it uses none."""
    slow = has_slow_guidance(scenario)
    names = [scenario.settings.planner.name]
    context, load = _context_and_loader(scenario, notify, names, is_stepped, policies)
    if slow and not makes_plans(scenario):
        return _warmed(_suggesting(None, scenario, context, load), context.domain), "none"
    with explaining(scenario.origins, "planner.options"):
        planner: Planner = load_plugin("planners", names[0], "planner.name")(context)
    if slow:
        planner = _suggesting(planner, scenario, context, load)
    return _warmed(planner, context.domain), names[-1]


def _context_and_loader(
    scenario: Scenario,
    notify: Notify,
    loaded: list[str],
    is_stepped: Callable[[], bool],
    policies: PolicyCopies | None,
) -> tuple[PlannerContext, LoadProposer]:
    domain, settings = build_domain(scenario), scenario.settings.planner

    @cache  # so that planner and guidance share one language model
    def load(name: str) -> Proposer:
        proposer: Proposer = load_plugin("proposers", name, "planner.proposer")(context)
        return proposer

    def load_proposer() -> Proposer:
        name = settings.proposer
        try:
            proposer = load(name)
        except ModelUnavailableError as error:
            context.warn(f"no language model: {error}. Going on with the policy as proposer.")
            name, proposer = "policy", policy_proposer(context)
        loaded.append(name)
        return proposer

    context = PlannerContext(
        domain,
        settings,
        timing_of(scenario, domain),
        load_policy=partial((policies or PolicyCopies(scenario, notify)).load, domain),
        load_proposer=load_proposer,
        warn=lambda text: notify(Notice("warning", text)),
        is_stepped=is_stepped,
    )
    return context, load


def _suggesting(
    planner: Planner | None, scenario: Scenario, context: PlannerContext, load: LoadProposer
) -> Planner:
    """Wrap a planner, or none, so that its answers carry a slow source's suggestions."""
    factory, options = guidance_factory(scenario), scenario.settings.pilot.guidance.options
    with explaining(scenario.origins, OPTIONS_KEY):
        try:
            source = factory(context.domain, options, load_proposer=load)
        except ModelUnavailableError as error:
            raise SettingError(SOURCE_KEY, f"there is no language model: {error}") from None
    return SuggestingPlanner(planner, source, context.domain.actions, context.warn)


def _warmed(planner: Planner, domain: Domain) -> Planner:
    """Have the planner answer one request, so that no real one waits for a compiler."""
    warm_up(domain)
    readings, setpoint = domain.sensors.example(), domain.example().setpoint
    lead, _ = domain.envelope.backup(setpoint)
    goal = example_goal(domain)
    request = Request(NO_EPISODE, 0, readings, setpoint, lead, Trigger.OVERRIDE, goal)
    planner.plan(request, never_stale)
    return planner


def build_parts(scenario: Scenario, notify: Notify, is_stepped: Callable[[], bool]) -> Parts:
    """Build all that the planner's process runs."""
    planner, proposer, policies = None, "none", PolicyCopies(scenario, notify)
    if has_planner(scenario):
        planner, proposer = build_planner(scenario, notify, is_stepped, policies)
    domain = build_domain(scenario)
    rollouts = build_rollouts(scenario, domain, partial(policies.load, domain))
    preferences = PreferenceVerifier(rollouts, policies.select) if rollouts else None
    briefer = build_briefer(scenario, domain, planner, policies.select, preferences)

    def swap_policy(swap: Swap) -> None:
        policies.swap(swap)
        if preferences is not None:
            preferences.forget()

    return Parts(planner, proposer, briefer, swap_policy, policies.select, rollouts)


def main() -> None:
    """Be the planner's process."""
    serve(lambda text, *rest: build_parts(Scenario.model_validate_json(text), *rest))

"""Refuses a setting that can have no effect, where whoever wrote it could have known.

So a key passes if it is inherited, or if a later layer took its effect away, as
`--set planner.proposer=none` does. The settings of a domain, and the factory of a vehicle, name
their own such keys in `unused_keys`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path

from twinpilot.config.building import build_domain, has_planner, ros_settings
from twinpilot.config.loading import BUILT_IN_POLICIES, SHIPPED
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import ROS_ROBOT, Scenario, explaining
from twinpilot.config.vehicles import vehicle_settings
from twinpilot.planners.context import WRITER, WRITERS_KEYS, PlannerSettings
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.settings import Settings, UnusedKeys, changed

_UNREAD = {
    "sim": "this command runs no simulator",
    "faults": "this command injects none",
    "mission": "this command reads no instruction",
    "record": "nothing is recorded",
    "training": "no policy is trained",
}
_MODELS_KEYS = ("model", "adapter", "threads", "gpu_layers")
_NAME, _PROPOSER, _SOURCE = "planner.name", "planner.proposer", "pilot.guidance.source"
_UNCERTAINTY = "pilot.triggers.uncertainty"


def refuse_unused(
    *scenarios: Scenario, unread: Collection[str] = (), exempt: Collection[str] = ()
) -> None:
    """Raise an `InputError` for the first key that can have no effect.

    The command has no use for the blocks in `unread`, and its own use for those in `exempt`. The
    arms of a suite share keys, which need an effect in only one of them.
    """
    found = [dict(_unused_keys(each, unread, exempt)) for each in scenarios]
    for scenario, unused in zip(scenarios, found, strict=True):
        for key, (named, why) in unused.items():
            origin = scenario.origins[key]
            arms = zip(scenarios, found, strict=True)
            if all(key in theirs for arm, theirs in arms if arm.origins.get(key) == origin):
                raise InputError(f"{origin}: {named}: it has no effect, since {why}")


def _unused_keys(
    scenario: Scenario, unread: Collection[str], exempt: Collection[str]
) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield each unused key as it was written, with its setting and the reason."""
    domain = build_domain(scenario)
    rules = [
        *(_unread(scenario, domain, block) for block in unread),
        *getattr(domain.settings, "unused_keys", ()),
        *(() if "vehicle" in exempt else _of_vehicle(scenario, domain)),
        *_of_policy(scenario, domain),
        *_of_gate_alone(scenario),
        *_of_pilot(scenario, domain),
        *_of_absent_planner(scenario),
        *_of_planner(scenario),
        *_of_language_model(scenario),
        *_of_mission(scenario, domain),
        *_of_gate(scenario),
        *_of_training(scenario),
    ]
    for rule in rules:
        for named in (each for each in rule.keys if each.partition(".")[0] not in exempt):
            for key in scenario.origins:
                if _is_under(key, named) and not _is_excused(scenario, key, rule):
                    yield key, (named, rule.why)


def _is_under(key: str, block: str) -> bool:
    return f"{key}.".startswith(f"{block}.")


def _is_excused(scenario: Scenario, key: str, rule: UnusedKeys) -> bool:
    """Tell whether whoever wrote the key may have meant it, although it has no effect here."""
    origins, origin = scenario.origins, scenario.origins[key]
    if origin in scenario.inherited or (rule.for_now and origin == origins[""]):
        return True
    order = list(origins)  # in which the keys were applied
    for index, written in enumerate(order):
        if any(_is_under(cause, written) for cause in rule.causes):
            same_layer = origins[written] == origin
            if same_layer and rule.switched_off:
                return True
            if not same_layer and index > order.index(key):
                return True
    return False


def _unread(scenario: Scenario, domain: Domain, block: str) -> UnusedKeys:
    settings = getattr(scenario.settings, block)
    if isinstance(settings, Settings):
        keys = changed(settings, block, *type(settings).model_fields)
    else:
        keys = changed(scenario.settings, "", block)
    if block == "training" and isinstance(domain.settings, Settings):
        own = [name for name in type(domain.settings).model_fields if name.startswith("practice_")]
        keys += changed(domain.settings, "domain", *own)
    return UnusedKeys(keys, _UNREAD[block], for_now=True)


def _of_factory(scenario: Scenario, domain: Domain) -> Iterator[UnusedKeys]:
    """Yield the vehicle's own rules. A simulator taken for real, or the reverse, fails later."""
    vehicle, simulated = scenario.settings.vehicle, scenario.simulated
    if vehicle.name == ROS_ROBOT:
        return
    with explaining(scenario.origins, "sim" if simulated else "vehicle"):
        factory = load_plugin("vehicles", vehicle.name, "vehicle.name", [ROS_ROBOT])
        if hasattr(factory, "unused_keys") and hasattr(factory, "senses") != simulated:
            yield from factory.unused_keys(
                domain, scenario.settings.sim if simulated else vehicle.own
            )


def _of_vehicle(scenario: Scenario, domain: Domain) -> Iterator[UnusedKeys]:
    yield from _of_factory(scenario, domain)
    if scenario.simulated:
        return
    why = "the vehicle is real; to simulate it, name a simulator as vehicle"
    yield UnusedKeys(changed(scenario.settings, "", "sim"), why, for_now=True)
    yield from _of_ros_robot(scenario)
    if hasattr(domain.settings, "wheelbase"):
        keys = changed(vehicle_settings(scenario), "vehicle", "wheelbase")
        yield UnusedKeys(keys, "this domain has its own; set domain.wheelbase", ("domain.name",))


def _of_ros_robot(scenario: Scenario) -> Iterator[UnusedKeys]:
    ros = ros_settings(scenario)
    if ros.takeover is None:
        keys, why = changed(ros, "vehicle", "hand_back"), "there is no vehicle.takeover"
        yield UnusedKeys(keys, why, ("vehicle.takeover",), switched_off=True)
    if ros.hand_back is None:
        keys, why = changed(ros, "vehicle", "short_takeover"), "there is no vehicle.hand_back"
        yield UnusedKeys(keys, why, ("vehicle.hand_back",), switched_off=True)
    if not scenario.gate_alone:  # a file may have them for gate.launch.py, which sets the policy
        keys = changed(ros, "vehicle", "controller", "auto_engage")
        yield UnusedKeys(keys, "the policy is not 'external'", ("policy.file",), for_now=True)


def _of_gate_alone(scenario: Scenario) -> Iterator[UnusedKeys]:
    if not scenario.gate_alone:
        return
    settings, why = scenario.settings, "with the policy 'external' the gate runs alone"
    keys = changed(settings.gate, "gate", "predictor", "veto_margin")
    keys += changed(settings.mission, "mission", "say")
    for name in ("policy", "pilot", "planner"):
        block = getattr(settings, name)
        keys += changed(block, name, *sorted(type(block).model_fields.keys() - {"file"}))
    # To switch off what is off anyway does no harm.
    off = ("planner.proposer",) if settings.planner.proposer == "none" else ()
    yield UnusedKeys(tuple(each for each in keys if each not in off), why, ("policy.file",))


def _of_policy(scenario: Scenario, domain: Domain) -> Iterator[UnusedKeys]:
    policy = scenario.settings.policy
    if policy.file in BUILT_IN_POLICIES or policy.file in domain.scripts:
        keys = changed(
            policy, "policy", *(key for key in type(policy).model_fields if key != "file")
        )
        yield UnusedKeys(keys, f"the policy '{policy.file}' is no network", ("policy.file",))


def _of_pilot(scenario: Scenario, domain: Domain) -> Iterator[UnusedKeys]:
    pilot, guidance = scenario.settings.pilot, scenario.settings.pilot.guidance
    if domain.goals is None:
        keys = changed(pilot, "pilot", "give_up", "stuck")
        yield UnusedKeys(
            keys, f"the domain '{domain.name}' has no goals to give up", ("domain.name",)
        )
    if pilot.triggers.uncertainty is None:
        keys = changed(pilot.triggers, "pilot.triggers", "release")
        yield UnusedKeys(keys, f"{_UNCERTAINTY} is null", (_UNCERTAINTY,), switched_off=True)
    if guidance.source is None:
        keys = changed(guidance, "pilot.guidance", "options")
        yield UnusedKeys(keys, f"there is no {_SOURCE}", (_SOURCE,), switched_off=True)


def _of_absent_planner(scenario: Scenario) -> Iterator[UnusedKeys]:
    if has_planner(scenario) or _training_asks_planner(scenario):
        return
    pilot, guidance = scenario.settings.pilot, scenario.settings.pilot.guidance
    own = PlannerSettings.model_fields.keys() - {"proposer", "timeout"}
    keys = changed(scenario.settings.planner, "planner", *sorted(own))
    keys += changed(pilot, "pilot", "commit_plans", "plan_timeout")
    keys += changed(pilot.triggers, "pilot.triggers", "refresh")
    keys += changed(guidance, "pilot.guidance", "lifetime")
    if guidance.source is None:
        keys += changed(guidance, "pilot.guidance", "strength", "recovery")
    why = f"there is no planner; set {_PROPOSER}"
    yield UnusedKeys(
        keys, why, (_PROPOSER, _SOURCE), switched_off=True, for_now=_has_trained_reward(scenario)
    )


def _of_planner(scenario: Scenario) -> Iterator[UnusedKeys]:
    """Yield rules for the shipped planners alone, since a plug-in may use the whole block."""
    planner, usual = scenario.settings.planner, PlannerSettings()
    name, why = planner.name, f"the planner '{planner.name}' does not use it"
    if name in ("search", "routes", "table"):
        keys = changed(planner, "planner", *WRITERS_KEYS)
        hint = f"{why}; it is for {_NAME}={WRITER}, and for `twinpilot train reward`"
        yield UnusedKeys(keys, hint, (_NAME,), for_now=_has_trained_reward(scenario))
    if name in ("search", "table", WRITER):
        yield UnusedKeys(changed(planner, "planner", "state_period"), why, (_NAME,))
    # Steps, horizon and rollouts have to rise in that order, so one may be set to let another be.
    if name in ("routes", "table") and planner.horizon >= usual.steps:
        yield UnusedKeys(changed(planner, "planner", "steps"), why, (_NAME,))
    if name in ("table", WRITER) and planner.steps <= usual.horizon:
        # The shipped lake keeps them for a search, and so will a copy of it.
        yield UnusedKeys(
            changed(planner, "planner", "horizon", "rollouts"), why, (_NAME,), for_now=True
        )


def _of_language_model(scenario: Scenario) -> Iterator[UnusedKeys]:
    settings, planner = scenario.settings, scenario.settings.planner
    guides = settings.pilot.guidance.source not in (None, "rules", "replay")
    if guides or settings.training.guide not in ("uniform", "policy"):
        return
    keys, causes = changed(planner, "planner", *_MODELS_KEYS), (_NAME, _SOURCE, "training.guide")
    if planner.adapter and (SHIPPED / Path(planner.adapter).name).is_file():  # as in a copied file
        keys = tuple(key for key in keys if key != "planner.adapter")
    if planner.name == WRITER and planner.server is not None:
        yield UnusedKeys(keys, "planner.server has its own model", (*causes, "planner.server"))
    elif planner.name in ("routes", "table"):
        why = f"the planner '{planner.name}' uses no language model"
        yield UnusedKeys(keys, why, causes, for_now=_has_trained_reward(scenario))
    elif planner.name == "search" and planner.proposer in ("uniform", "policy"):
        why = f"the proposer '{planner.proposer}' uses no language model; set {_PROPOSER} to lm"
        yield UnusedKeys(keys, why, (*causes, _PROPOSER), for_now=_has_trained_reward(scenario))


def _of_mission(scenario: Scenario, domain: Domain) -> Iterator[UnusedKeys]:
    mission = scenario.settings.mission
    if domain.missions is None:
        keys = changed(mission, "mission", "model", "adapter", "confidence")
        yield UnusedKeys(keys, f"the domain '{domain.name}' takes no missions", ("domain.name",))
    elif mission.model is None:
        keys = changed(mission, "mission", "adapter", "confidence")
        yield UnusedKeys(keys, "mission.model is null", ("mission.model",), switched_off=True)


def _of_gate(scenario: Scenario) -> Iterator[UnusedKeys]:
    gate = scenario.settings.gate
    if not gate.enabled:
        keys = changed(gate, "gate", "predictor", "veto_margin")
        yield UnusedKeys(keys, "gate.enabled is false", ("gate.enabled",), switched_off=True)
    elif gate.predictor is None:
        keys, why = changed(gate, "gate", "veto_margin"), "there is no gate.predictor to veto"
        yield UnusedKeys(keys, why, ("gate.predictor",), switched_off=True)


def _of_training(scenario: Scenario) -> Iterator[UnusedKeys]:
    training = scenario.settings.training
    if training.teacher:
        names = [name for name in type(training).model_fields if name != "teacher"]
        keys, cause = changed(training, "training", *names), "training.teacher"
        yield UnusedKeys(keys, f"{cause} is set, and is only imitated", (cause,))
    elif not _training_asks_planner(scenario):
        keys = changed(training, "training", "guide", "plans", "questions")
        yield UnusedKeys(keys, "neither explore nor mix is among the aids", for_now=True)
    elif training.guide == "uniform":
        keys = changed(training, "training", "questions")
        yield UnusedKeys(keys, "the guide 'uniform' is asked none", for_now=True)


def _training_asks_planner(scenario: Scenario) -> bool:
    """Tell whether training would ask the planner, even one that is off."""
    return bool({"explore", "mix"} & set(scenario.settings.training.aids))


def _has_trained_reward(scenario: Scenario) -> bool:
    """`twinpilot train reward` writes the keys of the model that it asked beside the reward."""
    return bool(scenario.settings.training.reward)

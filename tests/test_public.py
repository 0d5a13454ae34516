"""What is public keeps working: all that `public.txt` lists must still be there. More may be.

Before a release, `python tests/test_public.py` adds what is new to that file.
"""

import dataclasses
import inspect
import json
from importlib.metadata import distribution
from pathlib import Path

import pytest
import typer

import twinpilot
from twinpilot import plugin, testing
from twinpilot.assembly.building import build_domain
from twinpilot.assembly.episodes import Run
from twinpilot.assembly.loading import SCHEMA, SHIPPED, load_scenario
from twinpilot.assembly.outputs import Outputs
from twinpilot.bench import SUITES
from twinpilot.bench.columns import COLUMNS
from twinpilot.cli.app import app
from twinpilot.nodes.table import Parameters
from twinpilot.runtime.engagement import BUTTONS, Mode
from twinpilot.runtime.types import Reason, Source
from twinpilot.sim.faults.settings import KINDS

PROMISES = Path(__file__).with_name("public.txt")
HEADING = "# What every later release keeps. A call's parameters are in order; = marks a default.\n"
# Of other classes that are no protocols, only the fields are public.
WITH_METHODS = ("Agent", "Policy", "Verifier", "Request", "PlannerContext")
NEVER_BUILT = ("Verifier", "PlannerContext", "VehicleContext", "Settings", "VehicleSettings")
PARTLY_PUBLIC = {
    "Domain keywords": "course= model= wording= drawing= counts_in_flight= halted=",
    "Plan keywords": "confidence= rollouts= lm_queries= risk= least_risky=",
    "Prior()": "probabilities lm_queries=",
}


def surface():
    """Words by subject. A subject that ends in () has positional parameters."""
    found = dict([*python_names(), *commands(typer.main.get_command(app), "twinpilot")])
    for name, public in PARTLY_PUBLIC.items():
        subject = f"twinpilot.plugin.{name}"
        found[subject] = [w for w in found[subject] if w in public.split() or "=" not in w]
    found["run --json"] = [*Outputs(Run(load_scenario("highway")), None).summary()]
    found["source"], found["reason"] = [*map(str, Source)], [*map(str, Reason)]
    found["modes"], found["ROS services"] = [*map(str, Mode)], [*map(str, BUTTONS)]
    found["ROS parameters"] = [each.name for each in dataclasses.fields(Parameters)]
    found["shipped suites"], found["a suite's columns"] = SUITES, COLUMNS
    found["shipped scenarios"] = sorted(file.stem for file in SHIPPED.glob("*.yaml"))
    for point in distribution("twinpilot").entry_points:
        found.setdefault(f"entry points {point.group}", []).append(point.name)
    found |= {f"faults of {part}": kinds for part, kinds in KINDS.items()}
    for name in ("highway", "uav", "frozenlake"):
        domain = build_domain(load_scenario(name))
        found[f"{domain.name} feature sets"] = domain.features
        found[f"{domain.name} quantities"] = domain.quantities.names
        found[f"{domain.name} reward terms"] = [term.name for term in domain.reward_terms]
    for block, shape in json.loads(SCHEMA.read_text())["definitions"].items():
        for subject, word in scenario_keys(shape, f"keys of {block}"):
            found.setdefault(subject, []).append(word)
    return {subject: [*dict.fromkeys(words)] for subject, words in found.items()}


def python_names():
    for module in (twinpilot, plugin, testing):
        yield module.__name__, module.__all__
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))


def described(name, thing):
    if inspect.isfunction(thing):
        yield from parameters(name, thing)
    elif inspect.isclass(thing) and thing.__module__.startswith("twinpilot"):
        protocol = getattr(thing, "_is_protocol", False)
        if protocol or thing.__name__ in WITH_METHODS:
            members = [*vars(thing).get("__annotations__", ()), *vars(thing)]
            yield name, [each for each in members if not each.startswith("_")]
            for member, value in vars(thing).items():
                if inspect.isfunction(value) and not member.startswith("_"):
                    yield from parameters(f"{name}.{member}", value)
        elif thing.__name__ in NEVER_BUILT and hasattr(thing, "_fields"):
            yield name, thing._fields
        if not (protocol or thing.__name__ in NEVER_BUILT or issubclass(thing, Exception)):
            yield from parameters(name, thing)


def parameters(name, function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    words = {p.name + "=" * (p.default is not p.empty): p.kind is p.KEYWORD_ONLY for p in given}
    yield f"{name}()", [word for word, by_keyword in words.items() if not by_keyword]
    if any(words.values()):
        yield f"{name} keywords", [word for word, by_keyword in words.items() if by_keyword]


def commands(command, name):
    if hasattr(command, "commands"):
        for word, below in command.commands.items():
            yield from commands(below, f"{name} {word}")
    else:
        flags = [word for each in command.params for word in (*each.opts, *each.secondary_opts)]
        yield f"$ {name}", [word for word in flags if word.startswith("-")]


def scenario_keys(shape, subject):
    """Each block's keys, and the words that a key can be set to."""
    if not isinstance(shape, dict):
        return
    for key, inner in shape.get("properties", {}).items():
        yield subject, key
        yield from scenario_keys(inner, f"{subject} > {key}")
    for value in shape.get("enum", [shape.get("const")]):
        if isinstance(value, str):
            yield subject, value
    for inner in (*shape.get("anyOf", ()), shape.get("items"), shape.get("additionalProperties")):
        yield from scenario_keys(inner, subject)


def promised():
    lines = [line.partition(":") for line in PROMISES.read_text().splitlines()[1:]]
    return {subject: words.split() for subject, _, words in lines}


def broken(promises, present):
    return [
        f"{subject} had {words}, and now has {present.get(subject)}"
        for subject, words in promises.items()
        if subject not in present or not is_kept(subject, words, present[subject])
    ]


def is_kept(subject, before, now):
    if not subject.endswith(("()", " keywords")):
        return set(before) <= set(now)
    # A parameter may gain a default, and a new one must have one.
    now = [word[:-1] if word[:-1] in before else word for word in now]
    in_place = now[: len(before)] == before if subject.endswith("()") else set(before) <= set(now)
    return in_place and all(word.endswith("=") for word in now if word not in before)


def test_nothing_public_was_removed_or_renamed():
    assert broken(promised(), surface()) == []


@pytest.mark.parametrize(
    ("subject", "now", "kept"),
    [
        ("names", "c b= a", True),
        ("names", "a c", False),
        ("call()", "a b= c=", True),
        ("call()", "a= b=", True),
        ("call()", "a c= b=", False),
        ("call()", "a b", False),
        ("call keywords", "c= b= a", True),
        ("call keywords", "a b= c", False),
    ],
)
def test_only_a_change_that_would_break_a_user_breaks_a_promise(subject, now, kept):
    assert is_kept(subject, ["a", "b="], now.split()) == kept


if __name__ == "__main__":
    present = surface()
    assert not (losses := broken(promised(), present)), losses
    lines = (" ".join([f"{subject}:", *words]) for subject, words in present.items())
    PROMISES.write_text(HEADING + "".join(f"{line}\n" for line in lines))

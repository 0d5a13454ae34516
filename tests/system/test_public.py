"""What is public keeps working: all that `public.txt` lists must still be there. More may be.

Before a release, `python tests/system/test_public.py` adds what is new to that file.
"""

import ast
import csv
import dataclasses
import inspect
import json
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
import typer
from support import ROOT, TESTS
from typer.testing import CliRunner

import twinpilot
from twinpilot import plugin, testing
from twinpilot.bench import SUITES, files
from twinpilot.bench.figures import COLUMNS, GAIN
from twinpilot.cli.app import app
from twinpilot.config.building import build_domain
from twinpilot.config.loading import BUILT_IN_POLICIES, SCHEMA, SHIPPED, load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.nodes.isolation import NETWORK_VARIABLE
from twinpilot.nodes.table import NODES, Parameters
from twinpilot.run.episodes import Run
from twinpilot.run.outputs import Outputs
from twinpilot.runtime import server_settings as server
from twinpilot.runtime.engagement import BUTTONS, Mode
from twinpilot.runtime.types import Reason, Source
from twinpilot.sim.faults.settings import KINDS
from twinpilot.vehicles.mavlink import signing
from twinpilot.vehicles.topics.goals import GOAL_TOPIC
from twinpilot.vehicles.topics.messages import COMMAND_FORMS

PROMISES = Path(__file__).with_name("public.txt")
HEADING = "# What every later release keeps. A call's parameters are in order; = marks a default.\n"
# Of other classes that are no protocols, only the fields are public.
WITH_METHODS = ("Agent", "Policy", "Verifier", "Request", "PlannerContext")
NEVER_BUILT = ("Verifier", "PlannerContext", "VehicleContext", "Settings", "VehicleSettings")
SAMPLES = TESTS / "samples/v1"
# Between them they use every sensor's topic.
ROBOTS = [
    ("turtlebot", {"domain.vertical_range": 4}),
    ("turtlebot", {"vehicle.pose": "pose", "domain.scan.source": "depth"}),
    ("turtlebot", {"vehicle.pose": "tf", "domain.scan.source": "cloud"}),
    ("highway", {"vehicle": "ros", "domain.grip": 6}),
]
PARTLY_PUBLIC = {
    "Domain keywords": "readings= course= model= wording= drawing= counts_in_flight= halted= "
    "memory= sensor_monitor= goals= missions=",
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
    found["modes"], found["built-in policies"] = [*map(str, Mode)], BUILT_IN_POLICIES
    found["variables"] = [NETWORK_VARIABLE, signing.KEY_VARIABLE, server.KEY_VARIABLE]
    found |= dict(results())
    for subject, word in [*ros_names(), *ros_names_in_source()]:
        found.setdefault(subject, []).append(word)
    found["shipped suites"], found["a suite's columns"] = SUITES, [*COLUMNS, GAIN]
    found["keys of a suite"] = [*files._File.model_fields]
    found["keys of a suite > tables"] = [*files._Table.model_fields]
    found["keys of a suite > gain_over"] = [files.PREVIOUS]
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


def printed(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def results():
    """Of the commands that are over in a moment."""
    yield "mission --json", printed("mission", "stop")
    yield "policy inspect --json", printed("policy", "inspect", SAMPLES / "policy.onnx")
    yield "policy check --json", printed("policy", "check", SAMPLES / "policy.onnx")
    yield "replay --json", printed("replay", SAMPLES / "record.mcap")
    yield "replay --set --json", printed("replay", SAMPLES / "record.mcap", "--set=domain.margin=1")
    yield "doctor --json", (report := printed("doctor", "frozenlake"))
    yield "doctor --json > checks", report["checks"][0]
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "suite.yaml")
        suite.write_text("{scenario: frozenlake, episodes: 2, vary: {planner.proposer: [none]}}")
        yield "bench --json", (report := printed("bench", suite, "--jobs=1", "--out", folder))
        yield "bench --json > rows", report["rows"][0]
        header = next(csv.reader(Path(folder, "episodes.csv").read_text().splitlines()))
    libraries = report["versions"].keys() - {"python", "twinpilot"}  # which may come and go
    yield "episodes.csv", [column for column in header if column not in libraries]


def ros_names():
    yield from (("ROS nodes", row.name) for row in NODES)
    yield from (("ROS services", str(button)) for button in BUTTONS)
    yield from (("launch files", file.name) for file in sorted(ROOT.glob("launch/*.launch.py")))
    for field in dataclasses.fields(Parameters):
        yield from [("ROS parameters", field.name), ("launch arguments", field.name)]
    yield "ROS topics", GOAL_TOPIC
    for form in COMMAND_FORMS.values():
        yield "a robot's ROS topics", f"{form.topic}({form.message_type})"
    for name, keys in ROBOTS:
        domain = build_domain(scenario := load_scenario(name, keys))
        states = domain.robot.states(vehicle_context(scenario, domain))
        yield from (("a robot's ROS topics", f"{t}({kind})") for t, kind in states.topics.items())


def ros_names_in_source():
    """Those that the nodes spell out. They are read, since importing a node needs ROS."""
    places = ("nodes/*.py", "domains/*/ros.py", "domains/*/ros/*.py")
    for file in sorted(file for place in places for file in ROOT.glob(f"twinpilot/{place}")):
        for node in ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Call(ast.Attribute(attr="serve"), [ast.Constant(name), *_]):
                    yield "ROS services", name
                case ast.Call(ast.Name("DeclareLaunchArgument"), [ast.Constant(name), *_]):
                    yield "launch arguments", name
                case ast.Call(
                    ast.Attribute(attr="create_publisher" | "create_subscription"),
                    [_, ast.Constant(name), *_],
                ) | ast.Assign([ast.Name("topic")], ast.Constant(name)):
                    yield "ROS topics", name
                case ast.Assign([ast.Name("POLICY")], ast.Constant(name)) if file.stem == "pilot":
                    yield "the pilot's ROS parameters", name
                case ast.Assign([ast.Attribute(attr="topics")], ast.Dict(keys)):
                    yield from (("ROS topics", key.value) for key in keys)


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

"""Follows one page from top to bottom in a scratch folder, as docs/contributing.md describes."""

import json
import re
import runpy
import shlex
from contextlib import closing
from importlib.metadata import metadata
from pathlib import Path

import typer

from support import ROOT, flags
from support.manual import props
from twinpilot.bench import SUITES
from twinpilot.bench.files import load_suite
from twinpilot.cli.app import app
from twinpilot.config import building, vehicles
from twinpilot.config.loading import load_scenario, parse_overrides
from twinpilot.vehicles.settings import RosSettings

COMMAND_LINE = typer.main.get_command(app)

# A block may name no other program unless it says why it is not run.
OTHER_PROGRAMS = {
    "it is what runs the tests": ["make", "pytest", ".venv/bin/pytest", ".ci/run"],
    "it sets up the reader's own machine": [
        *("source", "export", "cd", "umask", "sudo", "pip", "python", "python3"),
    ],
    "it needs a ROS installation; tests/system/test_launch.py has the launch files": [
        "ros2",
        "rviz2",
    ],
}
# A planner's process takes seconds to start, so the default suite has one on these pages alone.
WITH_A_PLANNER = ("README.md", "planner.md")
MOST = {"episodes": 1, "steps": 16_384, "rounds": 1, "examples": 20}
RECORDED_EPISODES = 8  # under `-m slow`, where training learns from them
BRIEFLY = {
    "highway-env": {"sim.config.duration": 8},
    "sumo": {"sim.warm_up": 5, "sim.time_limit": 2},
    "pybullet": {"sim.time_limit": 1},
    "frozenlake": {"sim.max_steps": 6},
}


def find_command(words):
    """The command that the words begin with, its name, and the words that are left."""
    command, name, rest = COMMAND_LINE, [], list(words)
    while rest and rest[0] in getattr(command, "commands", ()):
        command, name = command.commands[rest[0]], [*name, rest.pop(0)]
    return command, " ".join(name), rest


class Reader:
    """`left_out` has what was not run, and why. `need` asks for a fixture by its name."""

    def __init__(self, here, need, *, slow):
        self._here, self._need, self._slow = here, need, slow
        self._unmade = set()
        self.left_out = []

    def follow(self, block):
        if block.file_name:
            Path(block.file_name).write_text(block.text)
        if block.language in ("sh", "console"):
            for words in block.commands():
                self._shell(block, words)
        elif block.mark == "not run" or (block.mark == "slow" and not self._slow):
            self.left_out.append(f"{block.where}: {block.reason}")
        elif block.language != "text":
            props.bring(block.text)
            follow = {"python": self._python, "yaml": self._yaml, "json": self._json}
            assert block.language in follow, f"{block.where}: tag it, or say why it is not run"
            follow[block.language](block)

    def _python(self, block):
        Path("block.py").write_text(block.text)
        for name, value in runpy.run_path("block.py", run_name="__main__").items():
            if name.startswith("test_"):
                value()

    def _json(self, block):
        json.loads(block.text)

    def _yaml(self, block):
        file = Path("block.yaml")
        file.write_text(block.text)
        if block.where.startswith("suites.md"):
            load_suite(file)
        else:
            scenario = load_scenario(file)
            building.build_pilot(scenario, _with_its_vehicle(scenario), first_seed=0)

    def _shell(self, block, words):
        line = shlex.join(words)
        if words[0] == "twinpilot":
            why_not = self._twinpilot(block, words[1:])
        else:
            reasons = [why for why, programs in OTHER_PROGRAMS.items() if words[0] in programs]
            why_not = block.reason or next(iter(reasons), None)
            assert why_not, f"{block.where}: say why `{line}` is not run"
            assert block.reason or _names_what_exists(words), f"{block.where}: {line}"
        if why_not:
            self.left_out.append(f"{block.where}: {line}: {why_not}")

    def _twinpilot(self, block, words):
        words, redirected = (words[:-2], words[-1]) if ">" in words else (words, None)
        command, name, rest = find_command(words)
        given = command.make_context(name, list(rest)).params
        if block.mark != "not run":
            read = [word for word in rest if " " not in word and word != str(given.get("out"))]
            props.bring(" ".join(read))
        named = {part for word in rest for part in word.split("=")}
        scenario = None if given.get("scenario") in self._unmade else _checked(block, name, given)
        why_not = self._why_not(block, name, given, scenario, named & self._unmade)
        if why_not:
            self._unmade |= {str(given[key]) for key in ("out", "record") if given.get(key)}
            return why_not
        if scenario and scenario.settings.vehicle.name == "sumo":
            self._need("sumo")
        if given.get("ros"):
            self._need("ros")
        if given.get("say") or name == "mission":
            self._need("gguf_file")
        done = self._here(*words, *self._smaller(block, given, scenario))
        assert done.returncode == 0, f"{block.where}: {shlex.join(done.args)}\n{done.stderr}"
        assert block.output() in " ".join(done.stdout.split()), block.where
        assert "mission refused" not in done.stdout, block.where
        if redirected:
            Path(redirected).write_text(done.stdout)
        return None

    def _why_not(self, block, name, given, scenario, unmade):
        if block.mark == "not run":
            return block.reason
        if scenario and not scenario.simulated and not given.get("bag"):
            return "it needs a real vehicle"
        if given.get("render") or given.get("ray"):
            return "it needs a display, or a cluster"
        if unmade:
            return f"it needs {min(unmade)}, from a line that was not run"
        takes_long = block.mark or given.get("ros") or name.startswith(("train", "bench"))
        keys = parse_overrides(given.get("overrides") or [])
        plans = any(key.startswith("planner.") and keys[key] != "none" for key in keys)
        if not self._slow and (takes_long or plans):
            return f"it runs under -m slow{f' ({block.reason})' if block.mark else ''}"
        return None

    def _smaller(self, block, given, scenario):
        """Of a flag that is given twice, the last counts."""
        recording = given.get("record")
        most = MOST | ({"episodes": RECORDED_EPISODES} if self._slow and recording else {})
        words = []
        for key in most.keys() & given.keys():
            words += [f"--{key}", min(given[key] or most[key], most[key])]
        if scenario and not self._slow:
            words += flags(BRIEFLY.get(scenario.settings.vehicle.name, {}))
            if not block.where.startswith(WITH_A_PLANNER):
                words += flags({"planner.proposer": "none"})
        return words


def _checked(block, name, given):
    """The command's scenario with its `--set` keys, if it has one."""
    overrides = parse_overrides(given.get("overrides") or [])
    if name == "bench" and given["suite"] not in SUITES:
        load_suite(Path(given["suite"]), overrides)
    if given.get("scenario") in (None, "missions"):
        return None
    if block.mark == "not run":  # its plug-ins and files may not be here
        props.bring(given["scenario"])
        return load_scenario(given["scenario"], overrides)
    scenario = load_scenario(given["scenario"], overrides)
    _with_its_vehicle(scenario)
    return scenario


def _with_its_vehicle(scenario):
    """The domain and the vehicle check their own keys. No real vehicle's link is opened."""
    domain = building.build_domain(scenario)
    if scenario.simulated:
        with closing(building.build_simulator(scenario, domain, member=0)):
            return domain
    context = vehicles.vehicle_context(scenario, domain)
    if scenario.settings.vehicle.name == "ros":
        RosSettings(**context.block)
    else:
        vehicles.build_vehicle(scenario, context)
    return domain


def _names_what_exists(words):
    if words[0] == "make":
        return f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
    if words[:3] == ["ros2", "launch", "twinpilot"]:
        return (ROOT / "launch" / words[3]).is_file()
    extras = re.findall(r"\[([a-z,]+)\]", " ".join(words)) if words[0] == "pip" else []
    offered = metadata("twinpilot").get_all("Provides-Extra")
    return all(extra in offered for listed in extras for extra in listed.split(","))

"""Sets of nodes that take turns at a simulated robot, each in a namespace of its own."""

from __future__ import annotations

import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinpilot.bench import Options
from twinpilot.bench.estimates import Estimate, Figure, mean_of
from twinpilot.config.building import has_planner
from twinpilot.config.loading import load_scenario
from twinpilot.extras import require
from twinpilot.nodes.isolation import NETWORK_VARIABLE, confine
from twinpilot.nodes.running import ros_arguments, supervise, thinker_pid
from twinpilot.nodes.table import Parameters, nodes_for, preflight
from twinpilot.processes.channel import LineReader
from twinpilot.processes.supervisor import Supervisor, start_child
from twinpilot.runtime.errors import RunError, SettingError

SCENARIO = "rover"
LONGEST_START_S = 600.0  # it may have to fetch the language model


class Nodes(NamedTuple):
    """Every node that a robot has, the recorder too, with these settings."""

    settings: Mapping[str, Any]


class Relay(NamedTuple):
    """Two nodes that pass messages on, and compute nothing."""


class Turn(NamedTuple):
    """`planner_cores` is the CPU time of the planner's process, over the time that went by."""

    latencies_s: list[float]
    periods: int
    missed: int
    overrides: int
    backups: int
    lm_queries: int
    has_priority: bool
    planner_cores: float = 0.0


def take_turns(
    arms: Sequence[tuple[Nodes | Relay, float]], options: Options, what: str
) -> list[list[Turn]]:
    """For each arm, a turn of its number of seconds in each of `options.episodes` rounds."""
    for key in options.overrides:
        if key.partition(".")[0] == "vehicle":
            raise SettingError(f"--set {key}", "this suite brings its own vehicle")
    require("rclpy")
    turns: list[list[Turn]] = [[] for _ in arms]
    with _confined(), ExitStack() as stack:
        rig = _Rig([arm for arm, _ in arms], options, stack)
        for index in range(len(arms)):
            rig.take_turn(index, 0.0)  # so that all have started before any is timed
        for number in options.progress.track(range(options.episodes), description=what):
            for index in np.roll(range(len(arms)), number):
                turns[index].append(rig.take_turn(index, arms[index][1]))
    return turns


def percentile_ms(turns: Sequence[Turn], percent: float) -> float:
    return 1e3 * float(np.percentile(np.concatenate([each.latencies_s for each in turns]), percent))


def figures_of(turns: Sequence[Turn]) -> dict[str, Any]:
    """A backup needs no proposal, so with many of them the times would mean little."""
    return {
        "ticks": sum(len(each.latencies_s) for each in turns),
        "gate_overrides": sum(each.overrides for each in turns),
        "backups": sum(each.backups for each in turns),
        "real_time_priority": turns[0].has_priority,
        "median_ms": percentile_ms(turns, 50),
        "p99_ms": percentile_ms(turns, 99),
        "worst_ms": percentile_ms(turns, 100),
    }


def ratio_of(turns: Sequence[Turn], yardstick: Sequence[Turn], percent: float) -> Figure:
    """The geometric mean, over the rounds, of the ratio within each."""
    pairs = zip(turns, yardstick, strict=True)
    ratios = [percentile_ms([a], percent) / percentile_ms([b], percent) for a, b in pairs]
    logarithm = mean_of(np.log(ratios))
    return Estimate(*map(math.exp, logarithm)) if isinstance(logarithm, Estimate) else ratios[0]


@contextmanager
def _confined() -> Iterator[None]:
    """These nodes take their robot for real, so not even the user can open the network to them."""
    before = dict(os.environ)
    os.environ.pop(NETWORK_VARIABLE, None)
    confine(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class _Rig:
    def __init__(self, arms: Sequence[Nodes | Relay], options: Options, stack: ExitStack) -> None:
        self._options, self._stack = options, stack
        self._names = [f"twinpilot_{os.getpid()}_{index}" for index in range(len(arms))]
        self._supervisors: dict[str, Supervisor] = {}
        self._planned: set[str] = set()
        self._others: list[subprocess.Popen[bytes]] = []
        body = load_scenario(SCENARIO, options.overrides, origin="--set")
        for name, arm in zip(self._names, arms, strict=True):
            if isinstance(arm, Nodes):
                self._start_nodes(name, arm)
            else:
                self._start_relay(name)
        robot = self._start("robot", "main()", [], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert robot.stdin and robot.stdout
        self._requests, self._replies = robot.stdin, LineReader(robot.stdout.fileno())
        relayed = {name: name not in self._supervisors for name in self._names}
        self._tell([body.model_dump(mode="json"), options.seed, relayed])

    def take_turn(self, index: int, seconds: float) -> Turn:
        name, began_s = self._names[index], time.monotonic()
        used_s = self._planner_cpu_s(name) if seconds else 0.0
        self._tell([name, seconds])
        while not (lines := self._replies.lines(1.0)):
            self._check()
            if time.monotonic() > began_s + seconds + LONGEST_START_S:
                raise RunError("gave up waiting for the gate to engage")
        cores = (self._planner_cpu_s(name) - used_s) / (time.monotonic() - began_s)
        return Turn(*json.loads(lines[0]))._replace(planner_cores=cores)

    def _start_nodes(self, name: str, arm: Nodes) -> None:
        folder = self._stack.enter_context(tempfile.TemporaryDirectory())
        settings = {**self._options.overrides, **arm.settings, "vehicle": {"name": "ros"}}
        parameters = Parameters(SCENARIO, json.dumps(settings), record=folder, use_sim_time=False)
        run = parameters.run()
        preflight(run)
        arguments = [*ros_arguments(parameters, Path(folder), name), "--log-level", "warn"]
        supervisor = supervise(nodes_for(run.scenario), arguments, stdout=subprocess.DEVNULL)
        self._stack.callback(supervisor.stop)
        self._supervisors[name] = supervisor
        if has_planner(run.scenario):
            self._planned.add(name)

    def _start_relay(self, name: str) -> None:
        for part in ("gate", "pilot"):
            call = f"main({part!r})"
            self._start("relay", call, ["--ros-args", "-r", f"__ns:=/{name}"])

    def _start(
        self, what: str, call: str, arguments: list[str], **pipes: Any
    ) -> subprocess.Popen[bytes]:
        program = f"from twinpilot.bench.latency_{what} import main; {call}"
        process = self._stack.enter_context(
            start_child(program, f"twinpilot-{what}", arguments, **pipes)
        )
        self._stack.callback(process.terminate)
        self._others.append(process)
        return process

    def _tell(self, request: list[Any]) -> None:
        self._requests.write(f"{json.dumps(request)}\n".encode())
        self._requests.flush()

    def _check(self) -> None:
        for supervisor in self._supervisors.values():
            supervisor.check()
            supervisor.raise_failures()
        if any(each.poll() is not None for each in self._others):
            raise RunError("the robot or a relay ended early")

    def _planner_cpu_s(self, name: str) -> float:
        if name not in self._planned:
            return 0.0
        stat = Path(f"/proc/{thinker_pid(self._supervisors[name])}/stat").read_text()
        user, system = stat.rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

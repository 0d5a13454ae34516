"""The suites `latency` and `load` time the path from a scan's stamp to its command over ROS 2.

`latency` also times the gate alone, from a controller's command to the base's, and a drone that
flies by a depth image. `image-soak` watches that drone's memory.

Each arm is a set of nodes in a namespace of its own. The arms take turns at a simulated robot.
"""

from __future__ import annotations

import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinpilot.bench import Options, Rows, latency_camera
from twinpilot.bench.figures import Estimate, Figure, mean_of, memory_mb_of, percent_of
from twinpilot.config.building import build_domain, has_planner
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.extras import require, require_all
from twinpilot.nodes.isolation import NETWORK_VARIABLE, confine
from twinpilot.nodes.running import planner_process_pid, ros_arguments, supervise
from twinpilot.nodes.table import Parameters, nodes_for, preflight
from twinpilot.policies.providers import candidates
from twinpilot.policies.settings import EXTERNAL
from twinpilot.processes.channel import LineReader
from twinpilot.processes.supervisor import Supervisor, start_child
from twinpilot.runtime.errors import RunError, SettingError

SCENARIO = "rover"
LONGEST_START_S = 600.0  # it may have to fetch the language model


class Nodes(NamedTuple):
    """An arm with every node that a robot has, the recorder too, and these settings."""

    settings: Mapping[str, Any]
    has_camera: bool = False

    @property
    def is_alone(self) -> bool:
        return self.settings.get("policy") == EXTERNAL


class Relay(NamedTuple):
    """An arm of nodes that pass messages on, and compute nothing, in place of these `parts`."""

    parts: tuple[str, ...] = ("gate", "pilot")
    has_camera: bool = False

    @property
    def is_alone(self) -> bool:
        return "alone" in self.parts


class Turn(NamedTuple):
    """What the robot measured in one turn of an arm.

    `planner_cores` is the CPU time of the planner's process, over the time that went by.
    """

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
    """Give each arm a turn of its number of seconds, in each of `options.episodes` rounds."""
    turns: list[list[Turn]] = [[] for _ in arms]
    with _testbed([arm for arm, _ in arms], options) as testbed:
        for index in range(len(arms)):
            testbed.take_turn(index, 0.0)  # so that all have started before any is timed
        for number in options.progress.track(range(options.episodes), description=what):
            for index in np.roll(range(len(arms)), number):
                turns[index].append(testbed.take_turn(index, arms[index][1]))
    return turns


def percentile_ms(turns: Sequence[Turn], percent: float) -> float:
    return 1e3 * float(np.percentile(np.concatenate([each.latencies_s for each in turns]), percent))


def figures_of(turns: Sequence[Turn]) -> dict[str, Any]:
    """Sum turns up. Backups are counted because they need no proposal, and so skew the times."""
    return {
        "ticks": sum(len(each.latencies_s) for each in turns),
        "gate_overrides": sum(each.overrides for each in turns),
        "backups": sum(each.backups for each in turns),
        "real_time_priority": turns[0].has_priority,
        "median_ms": percentile_ms(turns, 50),
        "p99_ms": percentile_ms(turns, 99),
        "worst_ms": percentile_ms(turns, 100),
    }


def ratio_of(
    turns: Sequence[Turn], baseline: Sequence[Turn], percent: float, added_ms: float = 0.0
) -> Figure:
    """Estimate the geometric mean, over the rounds, of a percentile's ratio within each."""
    pairs = zip(turns, baseline, strict=True)
    ratios = [
        percentile_ms([a], percent) / (percentile_ms([b], percent) + added_ms) for a, b in pairs
    ]
    logarithm = mean_of(np.log(ratios))
    return Estimate(*map(math.exp, logarithm)) if isinstance(logarithm, Estimate) else ratios[0]


def _body_of(arm: Nodes | Relay, options: Options) -> Scenario:
    """Return the scenario of the robot's simulator."""
    if arm.has_camera:
        return load_scenario(latency_camera.SCENARIO, latency_camera.PACE)
    return load_scenario(SCENARIO, options.overrides, origin="--set")


@contextmanager
def _testbed(arms: Sequence[Nodes | Relay], options: Options) -> Iterator[_Testbed]:
    for key in options.overrides:
        if key.partition(".")[0] == "vehicle":
            raise SettingError(f"--set {key}", "this suite brings its own vehicle")
    require("rclpy")
    with _confined(with_images=any(arm.has_camera for arm in arms)), ExitStack() as stack:
        yield _Testbed(arms, options, stack)


@contextmanager
def _confined(*, with_images: bool) -> Iterator[None]:
    """Keep ROS on this host whatever the user set, since the nodes take their robot for real."""
    before = dict(os.environ)
    os.environ.pop(NETWORK_VARIABLE, None)
    large = latency_camera.SCENARIO, latency_camera.LARGE
    confine(os.environ, build_domain(load_scenario(*large)) if with_images else None)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class _Testbed:
    """The processes of every arm, and of the robot that they take turns to drive."""

    def __init__(self, arms: Sequence[Nodes | Relay], options: Options, stack: ExitStack) -> None:
        self._options, self._stack = options, stack
        self._names = [f"twinpilot_{os.getpid()}_{index}" for index in range(len(arms))]
        self._supervisors: dict[str, Supervisor] = {}
        self._planned: set[str] = set()
        self._others: list[subprocess.Popen[bytes]] = []
        bodies = [_body_of(arm, options).model_dump(mode="json") for arm in arms]
        for name, arm in zip(self._names, arms, strict=True):
            if isinstance(arm, Nodes):
                self._start_nodes(name, arm)
            else:
                self._start_relay(name, arm)
        robot = self._start("robot", "main()", [], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert robot.stdin and robot.stdout
        self._requests, self._replies = robot.stdin, LineReader(robot.stdout.fileno())
        kinds = [(isinstance(arm, Relay), arm.is_alone) for arm in arms]
        self._tell([options.seed, [*zip(self._names, bodies, kinds, strict=True)]])

    def memory_mb(self, index: int, node: str) -> float:
        return memory_mb_of(self._supervisors[self._names[index]].pid(f"{node} node"))

    def take_turn(
        self, index: int, seconds: float, each_second: Callable[[], None] = lambda: None
    ) -> Turn:
        name, began_s = self._names[index], time.monotonic()
        used_s = self._planner_cpu_s(name) if seconds else 0.0
        self._tell([name, seconds])
        while not (lines := self._replies.lines(1.0)):
            self._check()
            each_second()
            if time.monotonic() > began_s + seconds + LONGEST_START_S:
                raise RunError("gave up waiting for the gate to engage")
        cores = (self._planner_cpu_s(name) - used_s) / (time.monotonic() - began_s)
        return Turn(*json.loads(lines[0]))._replace(planner_cores=cores)

    def _start_nodes(self, name: str, arm: Nodes) -> None:
        folder = self._stack.enter_context(tempfile.TemporaryDirectory())
        scenario = latency_camera.SCENARIO if arm.has_camera else SCENARIO
        given = {} if arm.has_camera else self._options.overrides
        settings = {**given, **arm.settings, "vehicle": {"name": "ros"}}
        parameters = Parameters(scenario, json.dumps(settings), record=folder, use_sim_time=False)
        run = parameters.run()
        preflight(run)
        arguments = [*ros_arguments(parameters, Path(folder), name), "--log-level", "warn"]
        unwanted = "" if has_planner(run.scenario) else "planner"
        rows = [row for row in nodes_for(run.scenario) if row.name != unwanted]
        supervisor = supervise(rows, arguments, stdout=subprocess.DEVNULL)
        self._stack.callback(supervisor.stop)
        self._supervisors[name] = supervisor
        if has_planner(run.scenario):
            self._planned.add(name)

    def _start_relay(self, name: str, arm: Relay) -> None:
        for part in arm.parts:
            call = f"main({part!r}, has_camera={arm.has_camera})"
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
        stat = Path(f"/proc/{planner_process_pid(self._supervisors[name])}/stat").read_text()
        user, system = stat.rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


TURN_S = 10.0
_DRONE = Nodes(
    latency_camera.PACE | latency_camera.LARGE | {"record.keep_mb": 300}, has_camera=True
)
Arms = Mapping[str, Nodes | Relay]  # the first is the relay that the others are held against
CONTESTS: tuple[Arms, ...] = (
    {"plain rclpy relay": Relay(), "pilot and gate": Nodes({})},
    {
        "plain rclpy relay of commands": Relay(("alone",)),
        "the gate alone": Nodes({"policy": EXTERNAL}),
        "the gate alone, with a watchdog": Nodes(
            {"policy": EXTERNAL, "vehicle.watchdog": True, "vehicle.command_timeout": 0.5}
        ),
    },
    {
        "plain rclpy relay of images": Relay(has_camera=True),
        "pilot and gate, on depth images": _DRONE,
    },
)


def latency(options: Options) -> Rows:
    """Time the rover's nodes, the gate alone and the drone's nodes, all recording, against relays.

    One contest runs at a time, since nodes that wait for their turn slow the others down.
    """
    with _large_policy() as file:
        return [row for arms in CONTESTS for row in _contest_rows(arms, file, options)]


def _contest_rows(arms: Arms, file: Path, options: Options) -> Rows:
    """Hold each arm against the relay, and the drone against that and the bare network together."""
    timed = [(_with_policy(arm, file), TURN_S) for arm in arms.values()]
    relay, *others = turns = take_turns(timed, options, "rounds")
    rows = [{"through": name, **figures_of(each)} for name, each in zip(arms, turns, strict=True)]
    if any(arm.has_camera for arm in arms.values()):
        rows[-1]["network_ms"] = latency_camera.network_ms(file)
    for row, each in zip(rows[1:], others, strict=True):
        row["median_ratio"] = ratio_of(each, relay, 50, row.get("network_ms", 0.0))
        row["p99_ratio"] = ratio_of(each, relay, 99, row.get("network_ms", 0.0))
    return rows


SOAK_S, WARM_UP_SHARE = 60.0, 0.1  # for each of `--episodes`
_SOAKED = ("gate", "pilot", "planner", "recorder")


def image_soak(options: Options) -> Rows:
    """Fly the drone by depth images in one long episode, and watch each node's memory."""
    memory_mb: list[list[float]] = []
    with _large_policy() as file, _testbed([_with_policy(_DRONE, file)], options) as testbed:
        testbed.take_turn(0, 0.0)
        turn = testbed.take_turn(
            0,
            options.episodes * SOAK_S,
            lambda: memory_mb.append([testbed.memory_mb(0, node) for node in _SOAKED]),
        )
    warm_mb = np.array(memory_mb[round(WARM_UP_SHARE * len(memory_mb)) :])
    return [
        {"node": node, "warm_memory_mb": mb[0], "last_memory_mb": mb[-1], "most_memory_mb": max(mb)}
        | figures_of([turn])
        for node, mb in zip(_SOAKED, warm_mb.T.tolist(), strict=True)
    ]


@contextmanager
def _large_policy() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        shipped = load_scenario(latency_camera.SCENARIO).settings.policy.file
        latency_camera.write_large_policy(Path(shipped), file := Path(folder, "large.onnx"))
        yield file


def _with_policy(arm: Nodes | Relay, file: Path) -> Nodes | Relay:
    if isinstance(arm, Nodes) and arm.has_camera:
        return arm._replace(settings={**arm.settings, "policy.file": str(file)})
    return arm


LOADED_TURN_S, QUIET_TURN_S = 30.0, 5.0
# The policy's file would have it run on every fifth tick only.
EVERY_TICK = {"domain.period": 0.01, "policy.period": 0.01}
ALL_LAYERS = 9999


def load(options: Options) -> Rows:
    """Time ticks at 100 Hz, with the language model flat out and with no planner at all.

    It does so for each provider that onnxruntime has, unless `policy.provider` names one.
    """
    require_all("llama_cpp", "gguf")
    from twinpilot.planners.lm.llama import can_offload

    gpu_layers = ALL_LAYERS if can_offload() else 0
    settings = EVERY_TICK | {"planner.gpu_layers": gpu_layers} | options.overrides
    return [
        row
        for provider in candidates(str(settings.get("policy.provider", "auto")))
        for row in _load_rows(options._replace(overrides=settings | {"policy.provider": provider}))
    ]


def _load_rows(options: Options) -> Rows:
    provider, layers = (options.overrides[key] for key in ("policy.provider", "planner.gpu_layers"))
    arms = [
        (Nodes({"planner.proposer": "none"}), QUIET_TURN_S),
        (Nodes({"planner.name": "twinpilot.bench.load_planner:FlatOut"}), LOADED_TURN_S),
    ]
    quiet, loaded = take_turns(arms, options, provider)
    return [
        {"planner": "off", "provider": provider, **_deadline_figures(quiet)},
        {
            "planner": "flat out",
            "provider": provider,
            **_deadline_figures(loaded),
            "p99_ratio": ratio_of(loaded, quiet, 99),
            "lm_queries": sum(each.lm_queries for each in loaded),
            "planner_cores": mean_of([each.planner_cores for each in loaded]),
            "gpu_layers": layers,
        },
    ]


def _deadline_figures(turns: list[Turn]) -> dict[str, Any]:
    deadlines, missed = sum(each.periods for each in turns), sum(each.missed for each in turns)
    return {
        "deadlines": deadlines,
        "missed": missed,
        "missed_percent": percent_of(missed, deadlines),
        **figures_of(turns),
    }

"""`twinpilot run --ros`: starts the table's nodes as processes, with no need of `ros2 launch`.

This process takes the recorder's row itself, so that it can show progress and the summary.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from twinpilot.config.building import build_domain
from twinpilot.extras import require
from twinpilot.nodes.isolation import OWN_CLOCK, confine
from twinpilot.nodes.main import linger, ros_context, spin
from twinpilot.nodes.table import NodeRow, Parameters, nodes_for, preflight
from twinpilot.processes.supervisor import (
    Child,
    Process,
    Supervisor,
    catching_stop_signals,
    start_child,
)
from twinpilot.run.episodes import Run
from twinpilot.runtime.journal import Entry, Listener
from twinpilot.runtime.types import State


def supervise(rows: Iterable[NodeRow], arguments: list[str], stdout: Any) -> Supervisor:
    """Start these nodes. The table has the gate first, so its last command still has a vehicle."""

    def start(name: str) -> Process:
        program = f"from twinpilot.nodes.main import main; main({name!r})"
        return start_child(program, f"twinpilot-{name}-node", arguments, stdout=stdout)

    return Supervisor([Child(f"{r.name} node", partial(start, r.name), r.on_exit) for r in rows])


def planner_process_pid(supervisor: Supervisor) -> int:
    """Find the planner node's newest child, which Linux lists under the thread that started it."""
    lists = Path(f"/proc/{supervisor.pid('planner node')}/task").glob("*/children")
    return max(int(child) for each in lists for child in each.read_text().split())


def run_as_nodes(
    parameters: Parameters,
    run: Run,
    listener: Listener,
    on_start: Callable[[Supervisor], None] = lambda _: None,
) -> None:
    if run.scenario.simulated:
        confine(os.environ, build_domain(run.scenario))
        os.environ.setdefault("ROS_NAMESPACE", f"twinpilot_{os.getpid()}")
    require("rclpy")
    preflight(run)
    rows = [row for row in nodes_for(run.scenario) if row.name != "recorder"]
    with tempfile.TemporaryDirectory() as folder, catching_stop_signals() as stopping:
        arguments = ros_arguments(parameters, Path(folder), os.environ.get("ROS_NAMESPACE", ""))
        if run.scenario.simulated:
            arguments += ["-r", ":=".join(OWN_CLOCK)]
        supervisor = supervise(rows, arguments, stdout=sys.__stderr__)
        try:
            on_start(supervisor)
            _watch(supervisor, arguments, listener, stopping)
        finally:
            supervisor.stop()
    if stopping():
        raise KeyboardInterrupt
    supervisor.raise_failures()


def ros_arguments(parameters: Parameters, folder: Path, namespace: str) -> list[str]:
    file, values = folder / "parameters.yaml", asdict(parameters)
    texts = {name: values.pop(name) for name in list(values) if isinstance(values[name], str)}
    # rcl guesses the type of any scalar that is not in quotes.
    lines = yaml.safe_dump(values) + yaml.safe_dump(texts, default_style='"', width=1 << 20)
    file.write_text(
        "/**:\n  ros__parameters:\n" + "".join(f"    {x}\n" for x in lines.splitlines())
    )
    return ["--ros-args", "--params-file", str(file), "-r", f"__ns:=/{namespace.strip('/')}"]


def _watch(
    supervisor: Supervisor, arguments: list[str], listener: Listener, stopping: Callable[[], bool]
) -> None:
    def on_entry(entry: Entry) -> None:
        supervisor.moving |= isinstance(entry.event, State)
        listener(entry)

    def is_over() -> bool:
        supervisor.check()
        return stopping() or supervisor.over

    with ros_context(arguments):
        from twinpilot.nodes.recorder import JournalNode

        node = JournalNode(on_entry)
        spin(node, until=is_over)
        supervisor.stop()
        linger(node)
        node.destroy_node()

"""`twinpilot run --ros`: starts the table's nodes as processes, with no need of `ros2 launch`.

This process takes the recorder's row itself, so that it can show progress and the summary.
"""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from twinpilot.config.building import python_command
from twinpilot.extras import require
from twinpilot.nodes.isolation import OWN_CLOCK, confine
from twinpilot.nodes.main import PARENT_VARIABLE, linger, ros_context, spin
from twinpilot.nodes.table import NodeRow, Parameters, nodes_for, preflight
from twinpilot.run.episodes import Run
from twinpilot.run.realtime import catching_stop_signals, see_out
from twinpilot.runtime.errors import BAD_INPUT, AlreadyReportedError, RunError
from twinpilot.runtime.journal import Entry, Listener
from twinpilot.runtime.types import State

CHECK_PERIOD_S = 0.2

logger = logging.getLogger("twinpilot")


class Supervisor:
    def __init__(self, rows: list[NodeRow], arguments: list[str], stdout: Any) -> None:
        self._arguments, self._stdout = arguments, stdout
        self._processes = {row: self._start(row) for row in rows}
        self._next_check_s = 0.0
        self.moving = self.over = self.refused = False
        self.failures: list[str] = []

    def pid(self, name: str) -> int:
        return next(process.pid for row, process in self._processes.items() if row.name == name)

    def thinker_pid(self) -> int:
        """The planner node's newest child. Linux lists a child under the thread that started it."""
        lists = Path(f"/proc/{self.pid('planner')}/task").glob("*/children")
        return max(int(child) for each in lists for child in each.read_text().split())

    def check(self) -> None:
        if time.monotonic() < self._next_check_s:
            return
        self._next_check_s = time.monotonic() + CHECK_PERIOD_S
        for row, process in list(self._processes.items()):
            if row.on_exit == "respawn" and _is_stopped(process):
                process.kill()
            if (status := process.poll()) is not None:
                del self._processes[row]
                self._on_exit(row, status)

    def stop(self) -> None:
        """In the table's order: the gate first, so that its last command still has a vehicle."""
        for process in self._processes.values():
            process.terminate()
            see_out(process)

    def _start(self, row: NodeRow) -> subprocess.Popen[bytes]:
        program = f"from twinpilot.nodes.main import main; main({row.name!r})"
        return start_node(program, row.name, self._arguments, stdout=self._stdout)

    def _on_exit(self, row: NodeRow, status: int) -> None:
        if status == BAD_INPUT and not self.moving:
            self.over = self.refused = True
        elif row.on_exit == "respawn" and (self.moving or status < 0):
            logger.warning("the %s node ended; restarting it", row.name)
            self._processes[row] = self._start(row)
        else:
            # Before anything moves, the vehicle would wait for the missing node for ever.
            self.over |= row.on_exit == "end_run" or not self.moving
            if status != 0 or row.on_exit != "end_run":
                self.failures.append(f"the {row.name} node ended early with status {status}")
                if not self.over:
                    logger.warning("%s", self.failures[-1])


def start_node(
    program: str, name: str, arguments: list[str], **pipes: Any
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*python_command(program, f"twinpilot-{name}-node"), *arguments],
        env={**os.environ, PARENT_VARIABLE: str(os.getpid())},
        # Out of the terminal's reach: Ctrl-C comes to us alone, and we end them in order.
        preexec_fn=os.setpgrp,
        **pipes,
    )


def _is_stopped(process: subprocess.Popen[bytes]) -> bool:
    try:
        return os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG) is not None
    except ChildProcessError:
        return False


def run_as_nodes(
    parameters: Parameters,
    run: Run,
    listener: Listener,
    on_start: Callable[[Supervisor], None] = lambda _: None,
) -> None:
    if run.scenario.simulated:
        confine(os.environ)
        os.environ.setdefault("ROS_NAMESPACE", f"twinpilot_{os.getpid()}")
    require("rclpy")
    preflight(run)
    rows = [row for row in nodes_for(run.scenario) if row.name != "recorder"]
    with tempfile.TemporaryDirectory() as folder, catching_stop_signals() as stopping:
        arguments = ros_arguments(parameters, Path(folder), os.environ.get("ROS_NAMESPACE", ""))
        if run.scenario.simulated:
            arguments += ["-r", ":=".join(OWN_CLOCK)]
        supervisor = Supervisor(rows, arguments, stdout=sys.__stderr__)
        try:
            on_start(supervisor)
            _watch(supervisor, arguments, listener, stopping)
        finally:
            supervisor.stop()
    if stopping():
        raise KeyboardInterrupt
    if supervisor.refused:
        raise AlreadyReportedError
    if supervisor.failures:
        raise RunError("; ".join(supervisor.failures))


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

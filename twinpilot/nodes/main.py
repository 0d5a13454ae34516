"""Runs one node as a process."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from twinpilot.extras import explaining_dependencies, require
from twinpilot.run.realtime import PRIORITIES, catching_stop_signals
from twinpilot.run.streams import leaving_with_one_message

SPIN_S = 0.05
LONGEST_LINGER_S = 4.0  # `ros2 launch` waits for 5
PARENT_VARIABLE = "TWINPILOT_PARENT"
_PR_SET_PDEATHSIG = 1


@contextmanager
def ros_context(arguments: list[str]) -> Iterator[None]:
    """rclpy's own signal handlers would shut ROS down before the gate could send its last word."""
    rclpy = require("rclpy")
    rclpy.init(
        args=arguments, signal_handler_options=require("rclpy.signals").SignalHandlerOptions.NO
    )
    try:
        yield
    finally:
        rclpy.try_shutdown()


def spin(node: Any, until: Callable[[], bool]) -> None:
    from twinpilot.nodes.spinner import Spinner

    with closing(Spinner(node)) as spinner:
        while not until():
            spinner.spin_once(SPIN_S)
            node.between_callbacks()


def linger(node: Any) -> None:
    """On a busy machine the last words may be queued behind many others."""
    began_s = time.monotonic()

    def is_over() -> bool:
        now_s = time.monotonic()
        quiet = now_s - max(began_s, node.last_heard_s) >= node.linger_s
        return bool(quiet or now_s - began_s > LONGEST_LINGER_S)

    spin(node, until=is_over)


def main(name: str) -> None:
    end_with_parent()
    try:
        with (
            leaving_with_one_message(),
            explaining_dependencies(),
            catching_stop_signals() as stopping,
            ros_context(sys.argv),
        ):
            module = require(f"twinpilot.nodes.{name}")
            if stopping():  # importing takes seconds, and building would take more
                return
            node = getattr(module, f"{name.title()}Node")()
            try:
                if name in PRIORITIES and not node.run.scenario.simulated:
                    node.keep_time()
                spin(node, until=lambda: stopping() or node.finished)
                linger(node)
            finally:
                node.close()
                node.destroy_node()
    except KeyboardInterrupt:
        pass  # the simulator's window was closed, or the signal came twice


def end_with_parent() -> None:
    """Leave nothing behind, even if the launcher is killed."""
    parent = os.environ.pop(PARENT_VARIABLE, None)
    if parent is not None and sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        if os.getppid() != int(parent):
            sys.exit("error: the launcher has ended, or did not start this node itself")

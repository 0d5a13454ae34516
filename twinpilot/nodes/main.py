"""Runs one node as a process."""

from __future__ import annotations

import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from twinpilot.extras import explaining_dependencies, require
from twinpilot.processes.realtime import PRIORITIES
from twinpilot.processes.streams import leaving_with_one_message
from twinpilot.processes.supervisor import catching_stop_signals, end_with_parent

LONGEST_LINGER_S = 4.0  # `ros2 launch` waits for 5


@contextmanager
def ros_context(arguments: list[str]) -> Iterator[None]:
    """Start ROS without its signal handlers, which would end it before the gate's last word."""
    rclpy = require("rclpy")
    rclpy.init(
        args=arguments, signal_handler_options=require("rclpy.signals").SignalHandlerOptions.NO
    )
    try:
        yield
    finally:
        rclpy.try_shutdown()


def spin(node: Any, until: Callable[[], bool]) -> None:
    """Run a node's callbacks one at a time, and its periodic tasks between them."""
    executor = require("rclpy.executors").SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    # Always the same, or rclpy would forget which callbacks are ready, and could starve the last.
    timeout_s = node.shortest_period_ns * 1e-9
    try:
        while not until():
            executor.spin_once(timeout_sec=timeout_s)
            node.run_periodic_tasks()
    finally:
        executor.remove_node(node)
        executor.shutdown()  # left to the garbage collector, it may print a traceback on exit


def linger(node: Any) -> None:
    """Listen on for a while, since on a busy machine last words may be queued behind others."""
    began_s = time.monotonic()

    def is_over() -> bool:
        now_s = time.monotonic()
        quiet = now_s - max(began_s, node.last_heard_ns * 1e-9) >= node.linger_s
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
                # rclpy's first line of log does this, which takes as long as a tick.
                inspect.getmodule(inspect.currentframe())
                if name in PRIORITIES and not node.run.scenario.simulated:
                    node.keep_time()
                spin(node, until=lambda: (stopping() or node.finished) and node.wind_up())
                linger(node)
            finally:
                node.close()
                node.destroy_node()
    except KeyboardInterrupt:
        pass  # the simulator's window was closed, or the signal came twice

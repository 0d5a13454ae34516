"""Runs a node's callbacks, without the cost of rclpy's executor on the way to a command.

That executor wraps each callback in a task, and gathers every entity of the node anew for each
wait. It takes longer over a tick's messages than pilot and gate take over their work.
The quick way rests on rclpy's private bindings, so where those differ the executor does it all.
"""

from __future__ import annotations

import importlib
import time
from functools import partial
from typing import Any

from rclpy.executors import SingleThreadedExecutor

from twinpilot.runtime.types import nanoseconds

EVENTS_PERIOD_S = 1.0
_KINDS = ("timer", "subscription", "service")
_CALLS = {"Timer": "call_timer", "Subscription": "take_message", "Service": "service_take_request"}


class Spinner:
    """For plain callbacks. QoS events, which only bring warnings, are left to rclpy."""

    def __init__(self, node: Any) -> None:
        self._node, self._executor = node, SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._events_due_s = 0.0
        self._wait_set: _WaitSet | None = None
        self._quick = self._bindings_fit()

    def spin_once(self, timeout_s: float) -> None:
        """Timers, subscriptions as they were made, then services: once each, so none starves."""
        if not self._quick:
            self._executor.spin_once(timeout_sec=timeout_s)
            return
        timers, subscriptions, services = self._wait(timeout_s)
        for timer in timers:
            timer.handle.call_timer()
            timer.callback()
        for subscription in subscriptions:
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
            if taken is not None:
                subscription.callback(taken[0])
        for service in services:
            request, caller = service.handle.service_take_request(service.srv_type.Request)
            if caller is not None:
                response = service.callback(request, service.srv_type.Response())
                service.send_response(response, caller)
        # A message may be the first of a tick, so the events wait for a turn that has none.
        if not subscriptions and time.monotonic() > self._events_due_s:
            self._events_due_s = time.monotonic() + EVENTS_PERIOD_S
            self._executor.spin_once(timeout_sec=0)

    def close(self) -> None:
        self._wait_set = None
        self._executor.remove_node(self._node)
        self._executor.shutdown()  # left to the garbage collector, it may print a traceback on exit

    def _bindings_fit(self) -> bool:
        """Waiting takes no message and restarts no timer, so the trial loses nothing."""
        try:
            for kind, call in _CALLS.items():
                getattr(getattr(_bindings(), kind), call)
            self._wait(0.0)
        except (AttributeError, ImportError, RuntimeError, TypeError) as error:
            self._node.get_logger().warning(f"using rclpy's own executor, which is slower: {error}")
            return False
        return True

    def _wait(self, timeout_s: float) -> list[list[Any]]:
        """The timers, subscriptions and services that are ready."""
        node = self._node
        entities = [[*node.timers], [*node.subscriptions], [*node.services]]
        if self._wait_set is None or entities != self._wait_set.entities:
            self._wait_set = _WaitSet(entities, node.context)
        return self._wait_set.wait(timeout_s)


def _bindings() -> Any:
    return importlib.import_module("rclpy.impl.implementation_singleton").rclpy_implementation


class _WaitSet:
    def __init__(self, entities: list[list[Any]], context: Any) -> None:
        timers, subscriptions, services = map(len, entities)
        self.entities = entities
        self._set = _bindings().WaitSet(subscriptions, 0, timers, 0, services, 0, context.handle)
        self._additions = [
            partial(getattr(self._set, f"add_{kind}"), each.handle)
            for kind, alike in zip(_KINDS, entities, strict=True)
            for each in alike
        ]
        self._by_pointer = {each.handle.pointer: each for alike in entities for each in alike}

    def wait(self, timeout_s: float) -> list[list[Any]]:
        self._set.clear_entities()
        for add in self._additions:
            add()
        self._set.wait(nanoseconds(timeout_s))
        ready = map(self._set.get_ready_entities, _KINDS)
        return [[self._by_pointer[each] for each in pointers] for pointers in ready]

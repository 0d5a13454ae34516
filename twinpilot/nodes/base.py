"""What the nodes share: parameters, the internal topics, the journal and /diagnostics."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from types import UnionType
from typing import Any, ClassVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from std_msgs.msg import String

from twinpilot.assembly.building import build_domain
from twinpilot.nodes.interface import renamed_topics
from twinpilot.nodes.messages import StateSource, header
from twinpilot.nodes.packing import pack
from twinpilot.nodes.table import Parameters
from twinpilot.runtime import wire
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import NO_EPISODE, State

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
READY_PERIOD_S = 0.1
DIAGNOSTICS_PERIOD_S = 1.0
JOURNAL_DEPTH = 1000

LATEST = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_INTERNAL_QOS = {
    "episode": LATCHED,
    "goal": LATCHED,
    "orders": QoSProfile(depth=10),
    "ready": QoSProfile(depth=10),
    "journal": QoSProfile(depth=JOURNAL_DEPTH),
}


class TwinpilotNode(Node):  # type: ignore[misc]
    """Internal topics carry lines of text, under `_twinpilot/`, where ROS tools hide them.

    The vehicle announces each episode, and sends its first state once the others have said that
    they are ready for it.
    """

    name: ClassVar[str]
    linger_s: ClassVar[float] = 0.0  # how long it goes on listening after it is told to stop

    def __init__(self, **options: Any) -> None:
        super().__init__(self.name, **options)
        self.options = self._declare_parameters()
        self.run = self.options.run()
        self.domain = build_domain(self.run.scenario)
        self._renamed = renamed_topics(self.run.scenario, self.domain)
        self.episode = NO_EPISODE
        self.finished = False
        wire.prepare()
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._senders: dict[str, Any] = {}
        self._unsent_entries: deque[Entry] = deque(maxlen=JOURNAL_DEPTH)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(DIAGNOSTICS_PERIOD_S, self._publish_diagnostics)

    def health(self) -> tuple[bytes, str, dict[str, object]]:
        """A diagnostic level, a message, and values to show."""
        return OK, "running", {}

    def connected(self) -> bool:
        """Whether discovery has found everyone that this node's first messages must reach."""
        return True

    def close(self) -> None:
        """Called once before the process leaves, while messages can still be sent."""

    def every(self, period_s: float, callback: Callable[[], None]) -> None:
        """On the monotonic clock, since simulated time stops when the simulator does."""
        self.create_timer(period_s, callback, clock=self._steady_clock)

    def topic(self, name: str) -> str:
        """What the vehicle calls one of our public topics."""
        return self._renamed.get(name, name)

    def offer(self, *topics: str) -> None:
        for topic in topics:
            qos = _INTERNAL_QOS.get(topic, LATEST)
            self._senders[topic] = self.create_publisher(String, f"_twinpilot/{topic}", qos)

    def send(self, topic: str, line: str) -> None:
        self._senders[topic].publish(String(data=line))

    def heard(self, *topics: str) -> bool:
        return all(self._senders[topic].get_subscription_count() for topic in topics)

    def listen(self, topic: str, callback: Callable[[str], None]) -> None:
        def on_message(message: String) -> None:
            try:
                callback(message.data)
            except wire.WireError as error:
                self.get_logger().warning(f"ignored on {topic}: {error}", throttle_duration_sec=5)

        qos = _INTERNAL_QOS.get(topic, LATEST)
        self.create_subscription(String, f"_twinpilot/{topic}", on_message, qos)

    def listen_for(
        self, topic: str, event_type: type | UnionType, callback: Callable[[Any], None]
    ) -> None:
        def on_line(line: str) -> None:
            event = wire.decode(line)
            if not isinstance(event, event_type):
                raise wire.WireError(f"a {type(event).__name__} has no place here")
            callback(event)

        self.listen(topic, on_line)

    def journal(self, entry: Entry) -> None:
        """Held back until the present callback is over, so that commands go out first."""
        self._unsent_entries.append(entry)

    def flush_journal(self) -> None:
        """An episode's start and its goal may come before discovery has found the recorder."""
        while self._unsent_entries and self.heard("journal"):
            self.send("journal", pack(self._unsent_entries.popleft()))

    def follow_episodes(self, begin: Callable[[int], None]) -> None:
        def on_episode(line: str) -> None:
            if (line.isdecimal() or line == str(NO_EPISODE)) and int(line) != self.episode:
                self.episode = int(line)
                begin(self.episode)

        def say_ready() -> None:
            if self.episode != NO_EPISODE and self.connected():
                self.send("ready", f"{self.name} {self.episode}")

        self.offer("ready")
        self.listen("episode", on_episode)
        self.every(READY_PERIOD_S, say_ready)

    def listen_for_states(self, source: StateSource, callback: Callable[[State], None]) -> None:
        def on_message(topic: str, message: Any) -> None:
            if completed := source.receive(topic, message, now_ns()):
                callback(State(self.episode, *completed))

        for topic, message_type in source.topics.items():
            self.create_subscription(
                message_type, self.topic(topic), partial(on_message, topic), qos_profile_sensor_data
            )

    def _declare_parameters(self) -> Parameters:
        values = asdict(Parameters())
        for name, default in values.items():
            try:
                if not self.has_parameter(name):
                    self.declare_parameter(name, default, ParameterDescriptor(read_only=True))
            except InvalidParameterTypeException:
                raise InputError(f"parameter {name}: should be like {default!r}") from None
            values[name] = self.get_parameter(name).value
        return Parameters(**values)

    def _publish_diagnostics(self) -> None:
        level, message, values = self.health()
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=message,
            hardware_id="twinpilot",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        stamp = header(self.get_clock().now().nanoseconds, frame="")
        self._diagnostics.publish(DiagnosticArray(header=stamp, status=[status]))


def now_ns() -> int:
    return time.monotonic_ns()

"""What the nodes share: parameters, the internal topics, the journal and /diagnostics."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from types import UnionType
from typing import Any, ClassVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import String
from std_srvs.srv import Trigger

from twinpilot.config.building import build_domain
from twinpilot.config.vehicles import vehicle_settings
from twinpilot.nodes.cdr import serialized_string, string_in
from twinpilot.nodes.messages import header
from twinpilot.nodes.sensors import sensor_qos, subscribe
from twinpilot.nodes.table import Parameters
from twinpilot.run.realtime import Collector, start_keeping_time
from twinpilot.runtime import wire
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.packing import pack_all
from twinpilot.runtime.types import NO_EPISODE, Command, Proposal, Reason, State, nanoseconds
from twinpilot.vehicles.topics.fields import StateSource

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
READY_PERIOD_S = 0.1
DIAGNOSTICS_PERIOD_S = 1.0
JOURNAL_DEPTH = 1000
ENTRIES_AT_ONCE = 8
LONGEST_HOLD_S = 0.02  # of entries, when a tick's command does not come

LATEST = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_INTERNAL_QOS = {
    "episode": LATCHED,
    "goal": LATCHED,
    "faults": LATCHED,
    # A lost one would be out of date before it was sent again, and the gate's timer answers for it.
    "proposal": QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT),
    "orders": QoSProfile(depth=10),
    "ready": QoSProfile(depth=10),
    "journal": QoSProfile(depth=JOURNAL_DEPTH),
}

Health = tuple[bytes, str, dict[str, object]]
"""A diagnostic level, a message, and values to show."""


class TwinpilotNode(Node):  # type: ignore[misc]
    """Internal topics carry lines of text, under `_twinpilot/`, where ROS tools hide them.

    The vehicle announces each episode, and sends its first state once the others have said that
    they are ready for it.
    """

    name: ClassVar[str]
    linger_s: ClassVar[float] = 0.0  # once told to stop, it listens until it is quiet for this long
    last_heard_s = 0.0

    def __init__(self, **options: Any) -> None:
        super().__init__(self.name, **options)
        self.options = self._declare_parameters()
        self.run = self.options.run()
        self.domain = build_domain(self.run.scenario)
        scenario = self.run.scenario
        self._renamed = {} if scenario.simulated else vehicle_settings(scenario).topics
        # In one namespace, a simulation's pilot must still not propose to a real vehicle's gate.
        self._internal = "_twinpilot/simulated" if scenario.simulated else "_twinpilot"
        self._collector: Collector | None = None
        self.episode = NO_EPISODE
        self.finished = self._tick_over = False
        wire.prepare()
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._senders: dict[str, Any] = {}
        self._unsent_entries: deque[Entry] = deque(maxlen=JOURNAL_DEPTH)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(DIAGNOSTICS_PERIOD_S, self._publish_diagnostics)

    def health(self) -> Health:
        return OK, "running", {}

    def connected(self) -> bool:
        """Whether discovery has found everyone that this node's first messages must reach."""
        return True

    def close(self) -> None:
        """Called once before the process leaves, while messages can still be sent."""
        self.flush_journal()

    def keep_time(self) -> None:
        """For a real vehicle's pilot, gate and watchdog, once they are built."""
        self._collector = start_keeping_time(self.name, self.get_logger().warning)

    def between_callbacks(self) -> None:
        if not self._is_mid_tick():
            self.flush_journal()
        if self._collector is not None:
            self._collector.rest(tick_over=self._tick_over)
        self._tick_over = False

    def serve(self, name: str, attempt: Callable[[], str], outcome: Callable[[], str]) -> None:
        """A `Trigger` service. `attempt` gives the reason if it is refused."""

        def on_call(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            refusal = attempt()
            response.success, response.message = not refusal, refusal or outcome()
            return response

        self.create_service(Trigger, name, on_call)

    def every(self, period_s: float, callback: Callable[[], None]) -> None:
        """On the monotonic clock, since simulated time stops when the simulator does."""
        self.create_timer(period_s, callback, clock=self._steady_clock)

    def topic(self, name: str) -> str:
        """What the vehicle calls one of our public topics."""
        return self._renamed.get(name, name)

    def offer(self, *topics: str) -> None:
        for topic in topics:
            qos = _INTERNAL_QOS.get(topic, LATEST)
            self._senders[topic] = self.create_publisher(String, f"{self._internal}/{topic}", qos)

    def send(self, topic: str, line: str) -> None:
        self._senders[topic].publish(serialized_string(line))

    def heard(self, *topics: str) -> bool:
        return all(self._senders[topic].get_subscription_count() for topic in topics)

    def say_warm(self) -> None:
        """A real vehicle's gate does not engage before pilot and planner have."""
        self.offer(f"{self.name}_warm")

    def is_warm(self, name: str) -> bool:
        return bool(self.count_publishers(self.resolve_topic_name(f"{self._internal}/{name}_warm")))

    def listen(self, topic: str, callback: Callable[[str], None]) -> None:
        def on_bytes(data: bytes) -> None:
            try:
                callback(string_in(data))
            except wire.WireError as error:
                self.get_logger().warning(f"ignored on {topic}: {error}", throttle_duration_sec=5)

        qos = _INTERNAL_QOS.get(topic, LATEST)
        self.create_subscription(String, f"{self._internal}/{topic}", on_bytes, qos, raw=True)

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
        """Held back until the tick is over, so that its command goes out first."""
        self._unsent_entries.append(entry)
        self._tick_over |= isinstance(entry.event, Command)

    def flush_journal(self) -> None:
        """An episode's start and its goal may come before discovery has found the recorder."""
        while self._unsent_entries and self.heard("journal"):
            count = min(len(self._unsent_entries), ENTRIES_AT_ONCE)
            self.send("journal", pack_all(self._unsent_entries.popleft() for _ in range(count)))

    def deliver(self, *topics: str, longest_s: float) -> None:
        """What is still on its way when the process leaves is lost."""
        self.flush_journal()
        for topic in topics:
            self._senders[topic].wait_for_all_acked(Duration(seconds=longest_s))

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
        def on_message(topic: str, message: Any, received_ns: int) -> None:
            if state := source.receive(topic, message, received_ns):
                callback(State(self.episode, state.stamp_ns, state.readings, state.fault))

        self.listen_to(source.topics, on_message)

    def listen_to(
        self, sensors: Mapping[str, type | str], callback: Callable[[str, Any, int], None]
    ) -> None:
        """`callback` is given our name for the topic, the message, and when it came."""

        def on_message(topic: str, message: Any) -> None:
            callback(topic, message, now_ns())

        # The first completes a state, so it is served last, after whatever came with it.
        for topic, kind in reversed([*sensors.items()]):
            subscribe(self, kind, self.topic(topic), sensor_qos(topic), partial(on_message, topic))

    def _is_mid_tick(self) -> bool:
        entries = self._unsent_entries
        if not entries or not isinstance(entries[-1].event, State | Proposal) or self._tick_over:
            return False
        return now_ns() - entries[0].now_ns < nanoseconds(LONGEST_HOLD_S)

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


def command_health(last: Command | None) -> Health:
    if last is None:
        return OK, "not engaged", {}
    level = ERROR if last.answers_a_fault else OK if last.reason is Reason.PASSED else WARN
    return level, str(last.reason), {"source": last.source, "risk": last.risk}


def now_ns() -> int:
    return time.monotonic_ns()

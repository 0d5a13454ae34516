"""What the nodes share: parameters, the internal topics, the journal and /diagnostics.

Internal topics lie under `_twinpilot/`, where ROS tools hide them, and carry the codec's packets.
"""

from __future__ import annotations

import time
from array import array
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.duration import Duration
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import Trigger

from twinpilot.config.building import build_domain
from twinpilot.config.vehicles import vehicle_settings
from twinpilot.nodes.isolation import state_bytes
from twinpilot.nodes.matching import DISCOVERY_PERIOD_S, CameraSubscription, is_of_a_camera
from twinpilot.nodes.messages import header, message_class
from twinpilot.nodes.table import Parameters
from twinpilot.processes.realtime import Collector, start_keeping_time
from twinpilot.runtime import codec
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.messages import ActiveFaults, Heartbeat, Message
from twinpilot.runtime.types import NO_EPISODE, Command, State, nanoseconds
from twinpilot.sim.faults.processes import ProcessFaults
from twinpilot.vehicles.topics.goals import GOAL_TOPIC, GOAL_TYPE
from twinpilot.vehicles.topics.keep_out import KEEP_OUT_TOPIC
from twinpilot.vehicles.topics.messages import StateSource

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
READY_PERIOD_S = 0.1
DIAGNOSTICS_PERIOD_S = 1.0
MOST_ENTRIES_KEPT, MOST_BYTES_KEPT = 1000, 256 << 20  # for a recorder that is slow, or not there
ENTRIES_AT_ONCE = 8
JOURNAL_PERIOD_S = 0.01
LONGEST_TICK_NS, MOST_ENTRIES_HELD = nanoseconds(0.05), 8  # for which the journal waits
QUIET_NS = nanoseconds(0.002)  # with no message for this long, a tick is taken to be over

LATEST = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_IN_ORDER = QoSProfile(depth=100)
# Each tick's messages must not push out orders or answers that a stalled node has yet to read.
_FROM_HOST = QoSProfile(depth=1000)
_INTERNAL_QOS = {
    "from_simulator": _IN_ORDER,
    "from_gate": _FROM_HOST,
    # States go apart from all else, so that a node that has fallen behind skips to the newest.
    "sensed": LATEST,
    "state": LATEST,
    "from_pilot": _FROM_HOST,
    # A lost one would be out of date before it was sent again, and the gate's timer answers for it.
    "proposal": QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT),
    "to_planner": _IN_ORDER,
    "from_planner": _IN_ORDER,
    # The planner may be ready before discovery has found the pilot.
    "notices": QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    "goal_requests": _IN_ORDER,
    "goal_reports": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    "faults": LATCHED,
    "ready": QoSProfile(depth=10),
}
_SENSOR_QOS = {
    "/tf": QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT),
    "/tf_static": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    KEEP_OUT_TOPIC: LATCHED,
}

Health = tuple[bytes, str, dict[str, object]]
"""A diagnostic level, a message, and values to show."""


@dataclass
class _PeriodicTask:
    period_ns: int
    do: Callable[[], None]
    due_ns: int


class TwinpilotNode(Node):  # type: ignore[misc]
    """A node of ours. `spin` in `main` runs its callbacks, and between them its periodic tasks."""

    name: ClassVar[str]
    linger_s: ClassVar[float] = 0.0  # once told to stop, it listens until it is quiet for this long
    last_heard_ns = 0

    def __init__(self, **options: Any) -> None:
        super().__init__(self.name, **options)
        self.options = self._declare_parameters()
        self.run = self.options.run()
        self.scenario = self.run.scenario
        self.domain = build_domain(self.scenario)
        simulated = self.scenario.simulated
        self._renamed = {} if simulated else vehicle_settings(self.scenario).topics
        # In one namespace, a simulation's pilot must still not propose to a real vehicle's gate.
        self._internal = "_twinpilot/simulated" if simulated else "_twinpilot"
        self._collector: Collector | None = None
        self.finished = self._tick_over = False
        self._tasks: list[_PeriodicTask] = []
        self.shortest_period_ns = nanoseconds(DIAGNOSTICS_PERIOD_S)
        self._senders: dict[str, Any] = {}
        self._packet = UInt8MultiArray()  # filled anew for each message, which is quicker
        most_states = MOST_BYTES_KEPT // max(state_bytes(self.domain), 1)
        depth = min(MOST_ENTRIES_KEPT, most_states + ENTRIES_AT_ONCE)
        self._qos = _INTERNAL_QOS | {"journal": QoSProfile(depth=depth)}
        self._flush_after_ns = 0
        self._unsent_entries: deque[Entry] = deque(maxlen=depth)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(DIAGNOSTICS_PERIOD_S, self._publish_diagnostics)
        self.every(JOURNAL_PERIOD_S, self._flush_between_ticks)

    def health(self) -> Health:
        return OK, "running", {}

    def wind_up(self) -> bool:
        """End what is under way, once told to stop. It is called until it says that it is done."""
        return True

    def close(self) -> None:
        """Say any last words. It is called once before the process leaves."""
        self.flush_journal()

    def keep_time(self) -> None:
        """Ask for real-time treatment, as a real vehicle's pilot, gate and watchdog do."""
        self._collector = start_keeping_time(self.name, self.get_logger().warning)

    def every(self, period_s: float, task: Callable[[], None]) -> None:
        """Do something regularly, on the monotonic clock, since simulated time may stop.

        A ROS timer would do, but each one makes the executor slower to wake for every message.
        """
        period_ns = nanoseconds(period_s)
        self.shortest_period_ns = min(self.shortest_period_ns, period_ns)
        self._tasks.append(_PeriodicTask(period_ns, task, now_ns() + period_ns))

    def run_periodic_tasks(self) -> None:
        """Do what is due between two callbacks, but in a pause between ticks if one comes soon."""
        quiet = now_ns() - self.last_heard_ns > QUIET_NS
        put_off_ns = 0 if quiet else 2 * self.shortest_period_ns
        for task in self._tasks:
            if now_ns() >= task.due_ns + put_off_ns:
                task.due_ns = max(task.due_ns + task.period_ns, now_ns())
                task.do()
        if self._collector is not None:
            self._collector.rest(tick_over=self._tick_over)
        self._tick_over = False

    def serve(self, name: str, attempt: Callable[[], str], outcome: Callable[[], str]) -> None:
        """Offer a `Trigger` service. `attempt` gives the reason if it is refused."""

        def on_call(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            refusal = attempt()
            response.success, response.message = not refusal, refusal or outcome()
            return response

        self.create_service(Trigger, name, on_call)

    # The internal topics.

    def offer(self, *topics: str) -> None:
        for topic in topics:
            name, qos = f"{self._internal}/{topic}", self._qos[topic]
            self._senders[topic] = self.create_publisher(UInt8MultiArray, name, qos)

    def send(self, topic: str, *messages: Message) -> None:
        self._packet.data = array("B", codec.encode(*messages))
        self._senders[topic].publish(self._packet)

    def listeners(self, topic: str) -> int:
        """Count the nodes that discovery has found to listen on a topic that we offer."""
        return int(self._senders[topic].get_subscription_count())

    def heard(self, *topics: str) -> bool:
        return all(map(self.listeners, topics))

    def listen(self, topic: str, callback: Callable[[Message], None]) -> None:
        def on_packet(packet: UInt8MultiArray) -> None:
            self.last_heard_ns = now_ns()
            for message in codec.decode(memoryview(packet.data)):
                callback(message)

        name, qos = f"{self._internal}/{topic}", self._qos[topic]
        self.create_subscription(UInt8MultiArray, name, on_packet, qos)

    def journal(self, entry: Entry) -> None:
        """Keep an entry until the tick is over, so that the command goes out first."""
        self._unsent_entries.append(entry)
        if isinstance(entry.event, Command):
            self._tick_over, self._flush_after_ns = True, now_ns() + QUIET_NS
        elif isinstance(entry.event, State):
            self._flush_after_ns = now_ns() + LONGEST_TICK_NS

    def _flush_between_ticks(self) -> None:
        """Wait for a pause, since sending an image would hold a proposal up. One may never come."""
        if now_ns() > self._flush_after_ns or len(self._unsent_entries) >= MOST_ENTRIES_HELD:
            self.flush_journal()

    def flush_journal(self) -> None:
        """Send the entries that are kept, once discovery has found the recorder."""
        while self._unsent_entries and self.heard("journal"):
            batch = [self._unsent_entries.popleft()]
            # Only the first may have readings, since two lots of them may not fit in a packet.
            while self._unsent_entries and len(batch) < ENTRIES_AT_ONCE:
                if hasattr(self._unsent_entries[0].event, "readings"):
                    break
                batch.append(self._unsent_entries.popleft())
            self.send("journal", *batch)

    def deliver(self, *topics: str, longest_s: float) -> None:
        """Wait until these are delivered, since what is on its way is lost with the process."""
        self.flush_journal()
        for topic in topics:
            self._senders[topic].wait_for_all_acked(Duration(seconds=longest_s))

    # A simulation's start, and its faults.

    def say_when_ready(self, is_ready: Callable[[], bool]) -> None:
        """Keep telling the simulator's node, which waits for all the others before it begins."""

        def say() -> None:
            if self.heard("ready") and is_ready():
                self.send("ready", Heartbeat(self.name, NO_EPISODE))

        self.offer("ready")
        self.every(READY_PERIOD_S, say)

    def follow_faults(self) -> ProcessFaults:
        """Give the injected faults, which the simulator's node keeps up to date."""
        faults, listed = ProcessFaults(self.domain), self.scenario.settings.faults

        def on_faults(message: Message) -> None:
            if isinstance(message, ActiveFaults):
                active = [each for place, each in enumerate(listed) if place in message.places]
                faults.inject(message.episode, active)

        if listed:
            self.listen("faults", on_faults)
        return faults

    # A robot's own topics.

    def topic(self, name: str) -> str:
        """Give the vehicle's name for one of our public topics."""
        return self._renamed.get(name, name)

    def listen_for_goals(self, callback: Callable[[Any], None]) -> None:
        names = {self.resolve_topic_name(self.topic(GOAL_TOPIC))}
        if self.scenario.simulated:  # RViz cannot guess its namespace; robots share no goal
            names.add(f"/{GOAL_TOPIC}")
        for name in names:
            self.create_subscription(
                message_class(GOAL_TYPE, "domain.name"), name, callback, LATEST
            )

    def listen_for_states(self, source: StateSource, callback: Callable[[State], None]) -> None:
        def on_message(topic: str, message: Any, received_ns: int) -> None:
            if state := source.receive(topic, message, received_ns):
                callback(state)

        self.listen_to(source.topics, on_message)

    def listen_to(
        self, sensors: Mapping[str, type | str], callback: Callable[[str, Any, int], None]
    ) -> None:
        """Subscribe to sensors. `callback` gets our name for the topic, the message, the time."""

        def on_message(topic: str, message: Any) -> None:
            self.last_heard_ns = now_ns()
            callback(topic, message, now_ns())

        # The first completes a state, so it is served last, after whatever came with it.
        for topic, kind in reversed([*sensors.items()]):
            message_type, on_this = message_class(kind, "vehicle.pose"), partial(on_message, topic)
            theirs = self.topic(topic)
            if is_of_a_camera(message_type):
                camera = CameraSubscription(self, message_type, theirs, on_this)
                self.every(DISCOVERY_PERIOD_S, camera.match_publishers)
            else:
                self.create_subscription(message_type, theirs, on_this, sensor_qos(topic))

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


def sensor_qos(topic: str) -> QoSProfile:
    """Give the QoS for a sensor, by our name for its topic."""
    return _SENSOR_QOS.get(topic, qos_profile_sensor_data)


def now_ns() -> int:
    return time.monotonic_ns()

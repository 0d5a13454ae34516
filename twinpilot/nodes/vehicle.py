"""The simulator's node. It keeps to the wall clock whether or not commands come."""

from __future__ import annotations

from typing import Any

from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock

from twinpilot.config.building import build_simulator, has_planner
from twinpilot.config.faults import check_faults
from twinpilot.nodes.base import LATEST, OK, WARN, Health, TwinpilotNode, now_ns
from twinpilot.nodes.faults import announce_faults
from twinpilot.nodes.interface import simulated_interface
from twinpilot.nodes.isolation import RivalCheck
from twinpilot.nodes.messages import header
from twinpilot.nodes.table import nodes_for
from twinpilot.planners.process import DOWNLOAD_LIMIT_S
from twinpilot.run.episodes import Episode
from twinpilot.run.loop import COMMAND_WAIT
from twinpilot.runtime import wire
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import Journal
from twinpilot.runtime.types import (
    NO_EPISODE,
    Briefing,
    GoalChange,
    Halt,
    Orders,
    Setpoint,
    State,
    nanoseconds,
)
from twinpilot.sim.faults.vehicle import Faults
from twinpilot.vehicles.topics.fields import stamp_ns_of

PULSE_S = 0.005
JITTER_S = 0.02  # a state that is no later than this keeps the rhythm
CLOCK_PERIOD_S = 0.05
LATER_EPISODES_WAIT_S = 1.0
QUIET_WAIT_S = 30.0
FIRST_WAIT_S = 180.0


class VehicleNode(TwinpilotNode):
    """A tick is simulated in one piece: when its command comes, or else late in its period."""

    name = "vehicle"

    def __init__(self) -> None:
        super().__init__()
        domain = self.domain
        check_faults(self.run.scenario, domain)
        self._simulator = build_simulator(self.run.scenario, domain, render=self.run.render)
        self._journal = Journal("vehicle", self.journal)
        self._period_ns = nanoseconds(domain.period_s)
        self._states, self._commands = simulated_interface(domain)
        self._sensors = {
            topic: self.create_publisher(message_type, topic, qos_profile_sensor_data)
            for topic, message_type in self._states.topics.items()
        }
        self._start_ns = now_ns()
        self._epoch_ns = 0 if self.options.use_sim_time else self.get_clock().now().nanoseconds
        self._next_state_ns = self._sensed_ns = self._stamp_ns = 0
        self._setpoint: Setpoint = ()
        self._step_due = self._overdue = False
        self.offer("episode", "goal", "start", "faults", "journal")
        self.listen_for("orders", Orders | Halt | Briefing, self._on_orders)
        self.listen("ready", self._on_ready)
        self.listen_for("fate", GoalChange, self._on_fate)
        self.create_subscription(self._commands.message_type, "command", self._on_command, LATEST)
        self._announce(0)
        self.every(PULSE_S, self._pulse)
        publishers = [*self._sensors.values()]
        if self.options.use_sim_time:
            self._clock_topic = self.create_publisher(Clock, "/clock", LATEST)
            publishers.append(self._clock_topic)
            self.every(CLOCK_PERIOD_S, self._publish_clock)
        self._rivals = RivalCheck(self, publishers)

    def connected(self) -> bool:
        scenario = self.run.scenario
        watching = has_planner(scenario) and bool(scenario.settings.planner.state_period)
        listeners = min(sensor.get_subscription_count() for sensor in self._sensors.values())
        return listeners >= 2 + watching and self.heard("start", "journal")

    def health(self) -> Health:
        if not self._started:
            return WARN, f"waiting for {', '.join(sorted(self._awaited)) or 'discovery'}", {}
        return OK, "running", {"episode": self.episode}

    def close(self) -> None:
        self.send("episode", str(NO_EPISODE))
        self.deliver("episode", "journal", longest_s=1.0)
        self._simulator.close()

    def _time(self) -> int:
        return self._epoch_ns + now_ns() - self._start_ns

    def _announce(self, index: int) -> None:
        self.episode = index
        self.send("episode", str(index))
        seed = self.run.seed + index
        faults = Faults(self.run.scenario.settings.faults, self.domain.period_s, seed)
        self._world = Episode(self._simulator, self._journal, index, seed, faults)
        self._awaited = {row.name for row in nodes_for(self.run.scenario)} - {self.name}
        self._announced_ns = now_ns()
        self._setpoint, self._started = (), False
        self._to_be_said = self._unanswered = self.run.scenario.settings.mission.say is not None
        self._pass_goal_on()

    def _pass_goal_on(self) -> None:
        if goal := self._world.new_goal():
            self.send("goal", wire.encode(goal))

    def _on_orders(self, event: Orders | Halt | Briefing) -> None:
        if event.episode != self.episode:
            return
        if isinstance(event, Orders):
            self._world.note_orders(event)
        elif isinstance(event, Briefing) and event.refusal and self._unanswered:
            self._world.note_refusal()
        self._unanswered &= isinstance(event, Briefing) and not event.refusal

    def _is_briefed(self) -> bool:
        if self._to_be_said:
            self._to_be_said = False
            self.send("start", wire.encode(State(self.episode, 0, self._world.readings)))
        if self._unanswered and now_ns() - self._announced_ns > nanoseconds(DOWNLOAD_LIMIT_S):
            raise RunError("gave up waiting for the mission to be read")
        return not self._unanswered

    def _on_fate(self, change: GoalChange) -> None:
        if change.episode == self.episode:
            self._world.note_fate(change.fate)

    def _on_ready(self, line: str) -> None:
        name, _, episode = line.partition(" ")
        if episode == str(self.episode):
            self._awaited.discard(name)

    def _may_start(self) -> bool:
        """Later episodes hardly wait, so that a node that has died holds nothing up."""
        waited_ns = now_ns() - self._announced_ns
        if self.episode > 0 and waited_ns > nanoseconds(LATER_EPISODES_WAIT_S):
            self._awaited.clear()
            return True
        # The planner alone may take as long as it likes, since it may be downloading.
        if waited_ns > nanoseconds(FIRST_WAIT_S) and self._awaited - {"planner"}:
            raise RunError(f"gave up {self.health()[1]}")
        if waited_ns > nanoseconds(QUIET_WAIT_S):
            self.get_logger().info(self.health()[1], throttle_duration_sec=QUIET_WAIT_S)
        return not self._awaited and self.connected()

    def _pulse(self) -> None:
        if self._step_due:
            if self._overdue:
                self._step()
            # Not at once: timers run first, so after a stall the command may be waiting its turn.
            self._overdue = self._time() >= self._sensed_ns + COMMAND_WAIT * self._period_ns
        elif not self._started:
            if self._may_start() and self._is_briefed():
                self._started, self._next_state_ns = True, now_ns()
        elif now_ns() >= self._next_state_ns and not self.finished:
            self._publish_state()

    def _publish_clock(self) -> None:
        if self._sensed_ns:  # by the first state, discovery has had time to find any rival
            self._rivals.check()
            self._clock_topic.publish(Clock(clock=header(self._time()).stamp))

    def _publish_state(self) -> None:
        self._rivals.check()
        if not self._sensed_ns:
            topics = ", ".join(sensor.topic_name for sensor in self._sensors.values())
            self.get_logger().info(f"publishing {topics}")
        world, before = self._world, self._world.faults.active
        readings, skew_ns = world.sense(now_ns())
        if world.faults.active != before:
            announce_faults(self, world.faults.active)
        self._sensed_ns = self._time()
        self._stamp_ns = self._sensed_ns + skew_ns
        # With one reading off, the messages would not add up to a state.
        if readings is not None and readings.keys() == world.readings.keys():
            for topic, message in self._states.encode(readings, self._stamp_ns).items():
                self._sensors[topic].publish(message)
        # After a stall it takes up the rhythm from now, rather than rushing to catch up.
        late = now_ns() - self._next_state_ns > max(self._period_ns // 10, nanoseconds(JITTER_S))
        self._next_state_ns = (now_ns() if late else self._next_state_ns) + self._period_ns
        self._step_due, self._overdue = True, False

    def _on_command(self, message: Any) -> None:
        if self._started:
            self._setpoint = self._commands.decode(message)
            if self._step_due and stamp_ns_of(message) == self._stamp_ns:
                self._step()

    def _step(self) -> None:
        setpoint, self._setpoint, self._step_due = self._setpoint, (), False
        self._world.step(setpoint, self._stamp_ns, now_ns())
        if self._world.done and self.episode + 1 < self.run.episodes:
            self._announce(self.episode + 1)
        elif self._world.done:
            self.finished = True
        else:
            self._pass_goal_on()

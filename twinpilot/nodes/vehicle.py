"""The simulator's node. It keeps to the wall clock whether or not commands come.

The gate gets each state whole, on an internal topic. The standard messages are for everyone else.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from rosgraph_msgs.msg import Clock

from twinpilot.config.building import build_simulator, check_faults
from twinpilot.config.missions import photo_skills
from twinpilot.nodes.base import LATEST, OK, WARN, Health, TwinpilotNode, now_ns
from twinpilot.nodes.interface import simulated_interface
from twinpilot.nodes.isolation import RivalCheck
from twinpilot.nodes.matching import published_qos
from twinpilot.nodes.messages import header
from twinpilot.nodes.simulated_frames import ShowsFrames, SimulatedFrames
from twinpilot.planners.process import DOWNLOAD_LIMIT_S
from twinpilot.run.episodes import Episode
from twinpilot.run.loop import COMMAND_WAIT
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.journal import Journal
from twinpilot.runtime.messages import ActiveFaults, GoalReport, Heartbeat, Message, Start
from twinpilot.runtime.state_validator import sendable
from twinpilot.runtime.types import NO_EPISODE, Readings, Setpoint, State, nanoseconds
from twinpilot.runtime.vehicle import ServesOperators
from twinpilot.sim.faults.vehicle import Faults
from twinpilot.vehicles.topics.goals import goal_in
from twinpilot.vehicles.topics.messages import stamp_ns_of

POLL_PERIOD_S = 0.005
JITTER_S = 0.02  # a state that is no later than this keeps the rhythm
CLOCK_PERIOD_S = 0.05
PILOT_WAIT_S = 1.0  # for it to begin an episode; one that has died must hold nothing up
QUIET_WAIT_S = 30.0
FIRST_WAIT_S = 180.0


class VehicleNode(TwinpilotNode):
    """A tick is simulated in one piece: when its command comes, or else late in its period."""

    name = "vehicle"

    def __init__(self) -> None:
        super().__init__()
        check_faults(self.scenario, self.domain)
        self._simulator = build_simulator(self.scenario, self.domain, render=self.run.render)
        self._journal = Journal("vehicle", self.journal)
        self._period_ns = nanoseconds(self.domain.period_s)
        self._states, self._commands = simulated_interface(self.domain)
        self._sensors = {
            topic: self.create_publisher(kind, topic, published_qos(kind))
            for topic, kind in self._states.topics.items()
        }
        self._frames = None
        if isinstance(self._states, ShowsFrames):
            self._frames = SimulatedFrames(self, self._states, self._simulator)
        self._start_ns = self._waiting_since_ns = now_ns()
        self._give_up_ns = self._start_ns + nanoseconds(FIRST_WAIT_S)
        self._epoch_ns = 0 if self.options.use_sim_time else self.get_clock().now().nanoseconds
        self._next_state_ns = self._sensed_ns = self._stamp_ns = 0
        self._setpoint: Setpoint = ()
        self._announced = self._started = self._step_due = self._overdue = False
        self._heartbeats: dict[str, Heartbeat] = {}
        self._episode = self._new_episode(0)
        self.offer("from_simulator", "sensed", "faults", "journal")
        # The gate passes the pilot's news on, so that all of a mission comes in one order.
        self.listen("from_gate", lambda message: self._episode.overhear(message))
        for topic in ("from_pilot", "ready"):
            self.listen(topic, self._on_heartbeat)
        self.create_subscription(self._commands.message_type, "command", self._on_command, LATEST)
        if isinstance(self._simulator, ServesOperators):
            self.listen_for_goals(self._on_goal)
            self.listen("goal_reports", self._on_report)
        self.every(POLL_PERIOD_S, self._poll)
        publishers = [*self._sensors.values()]
        if self.options.use_sim_time:
            self._clock_topic = self.create_publisher(Clock, "/clock", LATEST)
            publishers.append(self._clock_topic)
            self.every(CLOCK_PERIOD_S, self._publish_clock)
        self._rivals = RivalCheck(self, publishers)

    def health(self) -> Health:
        if not self._announced:
            return WARN, f"waiting for {', '.join(self._awaited()) or 'discovery'}", {}
        return OK, "running", {"episode": self._episode.index}

    def close(self) -> None:
        self.send("from_simulator", Start(NO_EPISODE))
        self.deliver("from_simulator", "journal", longest_s=1.0)
        self._simulator.close()

    def _time(self) -> int:
        return self._epoch_ns + now_ns() - self._start_ns

    def _on_heartbeat(self, message: Message) -> None:
        if isinstance(message, Heartbeat):
            self._heartbeats[message.part] = message

    def _on_goal(self, message: Any) -> None:
        with suppress(InputError):  # the gate refuses such a goal, and says why
            goal_in(message, self.domain, readings=self._episode.readings)
            if self._announced:
                self._episode.serve_operator()

    def _on_report(self, report: Message) -> None:
        if isinstance(report, GoalReport) and not report.outcome:  # an action's goal is under way
            self._episode.serve_operator()

    def _poll(self) -> None:
        if not self._announced:
            self._wait_for_nodes()
        elif not self._started:
            self._wait_for_hosts()
        elif self._step_due:
            if self._overdue:
                self._step()
            # Not at once: after a stall the command may be waiting its turn.
            self._overdue = self._time() >= self._sensed_ns + COMMAND_WAIT * self._period_ns
        elif now_ns() >= self._next_state_ns and not self.finished:
            self._publish_state()

    # Beginning an episode.

    def _new_episode(self, index: int) -> Episode:
        seed = self.run.seed + index
        faults = Faults(self.scenario.settings.faults, self.domain.period_s, seed)
        photos = photo_skills(self.scenario)
        return Episode(self._simulator, self._journal, index, seed, faults, photos)

    def _awaited(self) -> list[str]:
        pilot = self._heartbeats.get("pilot")
        if pilot is not None and pilot.objection:
            return ["planner"]
        return [name for name in ("gate", "pilot", "recorder") if name not in self._heartbeats]

    def _wait_for_nodes(self) -> None:
        waited_s, awaited = (now_ns() - self._waiting_since_ns) * 1e-9, self._awaited()
        if not awaited and self.heard("from_simulator", "sensed", "journal"):
            self._announce()
        elif awaited == ["planner"]:  # it may take as long as it likes, since it may be downloading
            self._give_up_ns = now_ns() + nanoseconds(FIRST_WAIT_S)
        elif now_ns() > self._give_up_ns:
            raise RunError(f"gave up {self.health()[1]}")
        if awaited and waited_s > QUIET_WAIT_S:
            self.get_logger().info(self.health()[1], throttle_duration_sec=QUIET_WAIT_S)

    def _announce(self) -> None:
        self.send("from_simulator", self._episode.start(self.scenario.settings.mission.say))
        self._announced, self._started, self._waiting_since_ns = True, False, now_ns()
        self._setpoint = ()

    def _wait_for_hosts(self) -> None:
        waited_s = (now_ns() - self._waiting_since_ns) * 1e-9
        if self._episode.awaits_mission:
            if waited_s > DOWNLOAD_LIMIT_S:
                raise RunError("gave up waiting for the mission to be read")
        elif self._heartbeats["pilot"].episode == self._episode.index or waited_s > PILOT_WAIT_S:
            self._started, self._next_state_ns = True, now_ns()

    # A tick.

    def _publish_clock(self) -> None:
        if self._sensed_ns:  # by the first state, discovery has had time to find any rival
            self._rivals.check()
            self._clock_topic.publish(Clock(clock=header(self._time()).stamp))

    def _publish_state(self) -> None:
        self._rivals.check()
        if not self._sensed_ns:
            topics = ", ".join(sensor.topic_name for sensor in self._sensors.values())
            self.get_logger().info(f"publishing {topics}")
        episode, before = self._episode, self._episode.faults.active
        readings, skew_ns = episode.sense(now_ns())
        if episode.faults.active != before:
            places = tuple(map(self.scenario.settings.faults.index, episode.faults.active))
            self.send("faults", ActiveFaults(episode.index, places))
        self._sensed_ns = self._time()
        self._stamp_ns = self._sensed_ns + skew_ns
        if readings is not None:
            state = sendable(State(episode.index, self._stamp_ns, readings))
            self.send("sensed", state)
            self._publish_sensors(state.readings)
        # After a stall it takes up the rhythm from now, rather than rushing to catch up.
        late = now_ns() - self._next_state_ns > max(self._period_ns // 10, nanoseconds(JITTER_S))
        self._next_state_ns = (now_ns() if late else self._next_state_ns) + self._period_ns
        self._step_due, self._overdue = True, False

    def _publish_sensors(self, readings: Readings) -> None:
        whole = readings.keys() == self._episode.readings.keys()  # a fault may have one off
        if whole and self._frames is not None:  # first, so that a scan finds its transform there
            self._frames.publish(readings, self._stamp_ns)
        if whole and any(each.get_subscription_count() for each in self._sensors.values()):
            for topic, message in self._states.encode(readings, self._stamp_ns).items():
                self._sensors[topic].publish(message)

    def _on_command(self, message: Any) -> None:
        if self._started:
            self._setpoint = self._commands.decode(message)
            if self._step_due and stamp_ns_of(message) == self._stamp_ns:
                self._step()

    def _step(self) -> None:
        setpoint, self._setpoint, self._step_due = self._setpoint, (), False
        episode = self._episode
        episode.step(setpoint, self._stamp_ns, now_ns())
        if episode.done and episode.index + 1 < self.run.episodes:
            self._episode = self._new_episode(episode.index + 1)
            self._announce()
        elif episode.done:
            self.finished = True
        elif goal := episode.new_goal():
            self.send("from_simulator", goal)

"""The plan, the map and the envelope for RViz, made from the journal and off the control path."""

from __future__ import annotations

from array import array
from collections import deque
from typing import Any, cast

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from twinpilot.config.vehicles import senses, vehicle_context
from twinpilot.domains.navigation.ros.markers import Markers
from twinpilot.domains.navigation.ros.messages import pose_at
from twinpilot.domains.navigation.routes.occupancy import OccupancyMap
from twinpilot.domains.navigation.safety.envelope import NavigationEnvelope
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import UNKNOWN, SiteMap
from twinpilot.nodes.base import LATCHED, LATEST, TwinpilotNode
from twinpilot.nodes.interface import robot_states
from twinpilot.nodes.messages import header, message_class
from twinpilot.records.following import PlanFollower
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import Command, Orders, Readings, Reset, State, nanoseconds
from twinpilot.vehicles.topics.fields import WORLD_FRAME

REFRESH_PERIOD_S = 0.2
MAP_PERIOD_S = 1.0
MAPPED_SCAN_PERIOD_S = 0.2
SCANS_KEPT = 300  # so that whoever subscribes late still gets the last minute's map
SCANS_AT_ONCE = 50


class Displays:
    """A journal listener. It only keeps references until somebody subscribes."""

    def __init__(self, node: TwinpilotNode) -> None:
        domain = node.domain
        scenario, topics = node.scenario, {}
        if not (scenario.simulated or senses(scenario)):
            topics = dict(robot_states(scenario, vehicle_context(scenario, domain)).topics)
        self._node, self._domain, self._frame = node, domain, WORLD_FRAME
        self._settings = cast(NavigationSettings, domain.settings)
        self._swept = cast(NavigationEnvelope, domain.envelope).swept
        self._markers, self._plans = Markers(self._settings), PlanFollower(domain)
        self._unmapped: deque[State] = deque(maxlen=SCANS_KEPT)
        self._warm_up()
        self._begin()
        self._plan_topic = node.create_publisher(Path, "plan", LATEST)
        self._envelope_topic = node.create_publisher(MarkerArray, "envelope", LATEST)
        # Not `map`, which on a robot is the map server's or SLAM's.
        self._map_topic = node.create_publisher(OccupancyGrid, "local_map", LATCHED)
        node.every(REFRESH_PERIOD_S, self._refresh)
        node.every(MAP_PERIOD_S, self._publish_map)
        for topic in topics.keys() & {"odom", "pose"}:
            kind = message_class(topics[topic], "vehicle.pose")
            self._odometry = node.create_subscription(
                kind, node.topic(topic), self._learn_frame, qos_profile_sensor_data
            )

    def _begin(self) -> None:
        self._state: State | None = None
        self._command: Command | None = None
        self._map: OccupancyMap | None = None
        self._memory = self._domain.memory()
        self._kept_ns = 0
        self._unmapped.clear()
        self._markers.avoid(())

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        self._plans(entry)
        if entry.stream != "gate":
            return
        if isinstance(event, Reset):
            self._begin()
        elif isinstance(event, Orders):
            self._markers.avoid(event.mission.avoid)
        elif isinstance(event, Command):
            self._command = event
        elif isinstance(event, State) and not self._domain.sensors.fault(event.readings):
            self._state = event
            if not 0 <= event.stamp_ns - self._kept_ns < nanoseconds(MAPPED_SCAN_PERIOD_S):
                self._unmapped.append(event)
                self._kept_ns = event.stamp_ns

    def _warm_up(self) -> None:
        """Compiling later would hold the journal up for longer than its queue lasts."""
        readings, setpoint, *_ = self._domain.example()
        self._swept(setpoint, readings)
        OccupancyMap(self._settings).observe(readings)

    def _learn_frame(self, odometry: Any) -> None:
        self._frame = odometry.header.frame_id
        self._node.destroy_subscription(self._odometry)

    def _refresh(self) -> None:
        state, command = self._state, self._command
        if state is None:
            return
        stamped = header(state.stamp_ns, self._frame)
        if self._plan_topic.get_subscription_count():
            self._plan_topic.publish(self._path(state, stamped))
        if command and command.setpoint and self._envelope_topic.get_subscription_count():
            self._envelope_topic.publish(self._envelope(state.readings, command, stamped))

    def _path(self, state: State, stamped: Header) -> Path:
        steps = self._plans.steps
        places = [state.readings[POSE].tolist(), *steps] if steps else []
        poses = [PoseStamped(header=stamped, pose=pose_at(x, y, z, 0.0)) for x, y, z, _ in places]
        return Path(header=stamped, poses=poses)

    def _envelope(self, readings: Readings, command: Command, stamped: Header) -> MarkerArray:
        swept = self._swept(command.setpoint, readings)
        return self._markers.of(readings, swept, command.source, self._plans.goal, stamped)

    def _publish_map(self) -> None:
        if not (self._unmapped and self._map_topic.get_subscription_count()):
            return
        self._map = self._map or OccupancyMap(self._settings)
        for _ in range(min(len(self._unmapped), SCANS_AT_ONCE)):
            state = self._unmapped.popleft()
            self._map.observe(self._memory.recall(state.readings, state.stamp_ns * 1e-9))
        stamped = header(state.stamp_ns, self._frame)
        self._map_topic.publish(_known_part(self._map.site_map(), stamped))


def _known_part(site: SiteMap, stamped: Header) -> OccupancyGrid:
    """Most of the map's window is unknown, and not worth sending every second."""
    known = site.cells != UNKNOWN
    rows, columns = (np.flatnonzero(known.any(axis)).tolist() or [0] for axis in (1, 0))
    cells = site.cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    x_m, y_m = np.add(site.origin[:2], np.multiply((columns[0], rows[0]), site.resolution_m))
    grid = OccupancyGrid(header=stamped, data=array("b", cells.tobytes()))
    grid.info.height, grid.info.width = cells.shape
    grid.info.resolution, grid.info.origin = float(site.resolution_m), pose_at(x_m, y_m, 0.0, 0.0)
    return grid

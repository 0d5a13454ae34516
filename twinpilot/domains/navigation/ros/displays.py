"""The plan, map, envelope and movers for RViz, made from the journal and off the control path."""

from __future__ import annotations

import cmath
import math
from collections import deque
from dataclasses import replace
from typing import Any, cast

import numpy as np
from geometry_msgs.msg import Point, PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from numpy.typing import NDArray
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from twinpilot.config.vehicles import senses, vehicle_context
from twinpilot.domains.navigation.drawing import NavigationDrawing
from twinpilot.domains.navigation.model.body import body_from, corners_of
from twinpilot.domains.navigation.model.geometry import outline, zones_round
from twinpilot.domains.navigation.ros.messages import grid_of, pose_at
from twinpilot.domains.navigation.routes.occupancy import OccupancyMap
from twinpilot.domains.navigation.safety.envelope import NavigationEnvelope
from twinpilot.domains.navigation.sensors import KEEP_OUT, POSE
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import UNKNOWN, SiteMap
from twinpilot.nodes.base import LATCHED, LATEST, TwinpilotNode
from twinpilot.nodes.interface import robot_states
from twinpilot.nodes.messages import header, message_class
from twinpilot.records.following import MoverFollower, PlanFollower
from twinpilot.runtime.domain import Shape
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.site_frame import in_odometry, rows_in_odometry
from twinpilot.runtime.standard_readings import without_images
from twinpilot.runtime.types import (
    Command,
    FloatArray,
    Mission,
    Readings,
    Reset,
    Setpoint,
    Source,
    State,
    nanoseconds,
)
from twinpilot.runtime.types import Point as Place
from twinpilot.vehicles.topics.messages import WORLD_FRAME

REFRESH_PERIOD_S = 0.2
MAP_PERIOD_S = 1.0
MAPPED_SCAN_PERIOD_S = 0.2
SCANS_KEPT = 300  # so that whoever subscribes late still gets the last minute's map
SCANS_AT_ONCE = 50


class Displays:
    """Listens to the journal, and only keeps references until somebody subscribes."""

    def __init__(self, node: TwinpilotNode) -> None:
        domain = node.domain
        scenario, topics = node.scenario, {}
        if not (scenario.simulated or senses(scenario)):
            topics = dict(robot_states(scenario, vehicle_context(scenario, domain)).topics)
        self._node, self._domain, self._frame = node, domain, WORLD_FRAME
        self._settings = cast(NavigationSettings, domain.settings)
        self._markers, self._plans = Markers(self._settings), PlanFollower(domain)
        self._tracker, self._watched = MoverFollower(domain), False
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
        self._movers: list[Shape] = []
        self._kept_ns = 0
        self._unmapped.clear()

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        self._plans(entry)
        if entry.stream != "gate":
            return
        if isinstance(event, State):
            self._movers = self._tracker.shapes(event) if self._watched else []
        if isinstance(event, Reset):
            self._begin()
        elif isinstance(event, Command):
            self._command = event
        elif isinstance(event, State) and not self._domain.sensors.fault(event.readings):
            self._state = event
            if not 0 <= event.stamp_ns - self._kept_ns < nanoseconds(MAPPED_SCAN_PERIOD_S):
                self._unmapped.append(replace(event, readings=without_images(event.readings)))
                self._kept_ns = event.stamp_ns

    def _swept(self, setpoint: Setpoint, readings: Readings) -> FloatArray:
        """Return where to draw the outline. Thrust and rates alone do not say where it will go."""
        if isinstance(envelope := self._domain.envelope, NavigationEnvelope):
            return envelope.swept(setpoint, readings)
        return readings[POSE][None, [0, 1, 3]]

    def _warm_up(self) -> None:
        """Compile now, since later it would hold the journal up for longer than its queue lasts."""
        readings, setpoint, *_ = self._domain.example()
        self._swept(setpoint, readings)
        OccupancyMap(self._settings).observe(readings)

    def _learn_frame(self, odometry: Any) -> None:
        self._frame = odometry.header.frame_id
        self._node.destroy_subscription(self._odometry)

    def _refresh(self) -> None:
        state, command = self._state, self._command
        self._watched = bool(self._envelope_topic.get_subscription_count())
        if state is None:
            return
        stamped = header(state.stamp_ns, self._frame)
        if self._plan_topic.get_subscription_count():
            self._plan_topic.publish(self._path(state, stamped))
        if command and command.setpoint and self._watched:
            self._envelope_topic.publish(self._envelope(state.readings, command, stamped))

    def _path(self, state: State, stamped: Header) -> Path:
        steps = self._plans.steps
        places = [state.readings[POSE].tolist(), *steps] if steps else []
        poses = [PoseStamped(header=stamped, pose=pose_at(x, y, z, 0.0)) for x, y, z, _ in places]
        return Path(header=stamped, poses=poses)

    def _envelope(self, readings: Readings, command: Command, stamped: Header) -> MarkerArray:
        swept = self._swept(command.setpoint, readings)
        self._markers.hold_to(self._plans.mission or Mission())
        markers = self._markers.of(readings, swept, command.source, self._plans.goal, stamped)
        markers.markers += mover_markers(self._movers, readings[POSE][2], stamped)
        return markers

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
    """Crop the map to what is known, since the rest is not worth sending every second."""
    known = site.cells != UNKNOWN
    rows, columns = (np.flatnonzero(known.any(axis)).tolist() or [0] for axis in (1, 0))
    cells = site.cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    x_m, y_m = np.add(site.origin[:2], np.multiply((columns[0], rows[0]), site.resolution_m))
    return grid_of(SiteMap(cells, site.resolution_m, (x_m, y_m, 0.0)), stamped)


Places = NDArray[np.complex128]

MOST_OUTLINES = 8
LINE_M, DOT_M = 0.03, 0.06
GREEN, ORANGE, RED = (0.2, 0.8, 0.3), (1.0, 0.55, 0.0), (0.9, 0.15, 0.2)
WHITE, YELLOW, CYAN = (1.0, 1.0, 1.0), (1.0, 0.85, 0.3), (0.27, 0.89, 1.0)
BARB_M, BARB_RAD = 0.2, 2.6  # of an arrow's head
_ENVELOPE_COLOURS = {
    Source.GATE: ORANGE,
    Source.BACKUP: RED,
}


class Markers:
    """Draws what the gate saw and allowed, in the odometry's frame so that RViz needs no TF.

    The goal, the fence and the zones are moved there, as the gate moves them. Outlines are rows
    of complex numbers, which a pose turns and moves by plain arithmetic.
    """

    def __init__(self, settings: NavigationSettings) -> None:
        self._drawing, self._tolerance_m = NavigationDrawing(settings), settings.goal_tolerance
        body = body_from(settings)
        radius_m = body.half_width_m if body.is_round else body.radius_m
        self._outline = _circle(radius_m) if radius_m else np.array(corners_of(body))
        self._settings = settings
        self._limits: Mission | None = None
        self.hold_to(Mission())

    def hold_to(self, limits: Mission) -> None:
        """Show a mission's keep-out zones, and the areas that it stays in, among the scenario's."""
        if limits == self._limits:
            return
        settings, self._limits = self._settings, limits
        fence = [settings.fence] if settings.fence else []
        fence += [settings.areas[name] for name in limits.within]
        zones = [*settings.no_go.values(), *zones_round(settings, limits.avoid)]
        self._areas = {"fence": [*map(outline, fence)], "no_go": [*map(outline, zones)]}

    def of(
        self,
        readings: Readings,
        swept: FloatArray,
        source: Source,
        goal: Place,
        header: Header,
    ) -> MarkerArray:
        x_m, y_m, z_m, yaw = readings[POSE].tolist()
        picks = np.linspace(0, len(swept) - 1, min(len(swept), MOST_OUTLINES)).round().astype(int)
        envelope = _edges([self._placed(*pose) for pose in swept[picks].tolist()])
        goal = in_odometry(readings, goal)
        ring = _edges([complex(*goal[:2]) + _circle(self._tolerance_m)] if goal else [])
        lines = {
            "body": (WHITE, _points(_edges([self._placed(x_m, y_m, yaw)]), z_m)),
            "envelope": (_ENVELOPE_COLOURS.get(source, GREEN), _points(envelope, z_m)),
            "goal": (GREEN, _points(ring, sum(goal[2:3]))),
        }
        for name, areas in self._areas.items():
            lines[name] = RED, _points(_edges([_places(readings, each) for each in areas]), 0.0)
        markers = [_marker(name, Marker.LINE_LIST, *line, header) for name, line in lines.items()]
        if KEEP_OUT in readings:
            mask = _points(_places(readings, readings[KEEP_OUT]).tolist(), 0.0)
            markers.append(_marker(KEEP_OUT, Marker.POINTS, RED, mask, header))
        hits = _points(self._hits(readings), z_m)
        return MarkerArray(markers=[*markers, _marker("scan", Marker.POINTS, YELLOW, hits, header)])

    def _placed(self, x_m: float, y_m: float, yaw: float) -> Places:
        placed: Places = complex(x_m, y_m) + self._outline * np.exp(1j * yaw)
        return placed

    def _hits(self, readings: Readings) -> list[complex]:
        fan = self._drawing.fan(readings, readings[POSE].tolist())
        x_m, y_m, first, last, *lengths_m = fan.numbers
        rays = np.exp(1j * np.linspace(first, last, len(lengths_m))) * lengths_m
        return [complex(x_m, y_m) + ray for ray in rays if ray]


def mover_markers(tracks: list[Shape], z_m: float, header: Header) -> list[Marker]:
    """Draw each track as a ring, and a mover's with an arrow of one second's way."""
    ends: dict[str, list[complex]] = {"mover": [], "bystander": []}
    for _, role, (x_m, y_m, vx, vy, radius_m) in tracks:
        ends[role] += _edges([complex(x_m, y_m) + _circle(radius_m)])
        if role == "mover":
            ends[role] += _arrow(complex(x_m, y_m), complex(vx, vy))
    return [
        _marker(f"{role}s", Marker.LINE_LIST, CYAN, _points(places, z_m), header)
        for role, places in ends.items()
    ]


def _arrow(start: complex, way: complex) -> list[complex]:
    tip, barb_m = start + way, min(BARB_M, abs(way) / 2)
    left, right = (cmath.rect(barb_m, cmath.phase(way) + each) for each in (BARB_RAD, -BARB_RAD))
    return [start, tip, tip, tip + left, tip, tip + right]


def _circle(radius_m: float) -> Places:
    ring: Places = radius_m * np.exp(1j * np.linspace(0, math.tau, 12, endpoint=False))
    return ring


def _places(readings: Readings, on_site: FloatArray) -> Places:
    return np.array([complex(*row) for row in rows_in_odometry(readings, on_site).tolist()])


def _edges(outlines: list[Places]) -> list[complex]:
    """List both ends of every edge, as a line list wants them."""
    return [end for each in outlines for end in np.roll(np.repeat(each, 2), -1).tolist()]


def _points(places: list[complex], z_m: float) -> list[Point]:
    return [Point(x=float(each.real), y=float(each.imag), z=float(z_m)) for each in places]


def _marker(
    name: str, kind: int, colour: tuple[float, float, float], points: list[Point], header: Header
) -> Marker:
    red, green, blue = colour
    marker = Marker(header=header, ns=name, type=kind, points=points)
    marker.action = Marker.ADD if points else Marker.DELETE  # RViz complains of an empty one
    marker.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
    if kind == Marker.POINTS:
        marker.scale.x = marker.scale.y = DOT_M
    else:
        marker.scale.x = LINE_M
    return marker

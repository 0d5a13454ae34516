"""What the gate saw and allowed, as RViz markers. All are in the odometry's frame: no TF needed."""

from __future__ import annotations

import math

import numpy as np
from geometry_msgs.msg import Point
from numpy.typing import NDArray
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from twinpilot.domains.navigation.drawing import NavigationDrawing
from twinpilot.domains.navigation.model.body import body_from
from twinpilot.domains.navigation.model.geometry import outline, zones_round
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.domains.navigation.settings import Area, NavigationSettings
from twinpilot.runtime.types import FloatArray, Readings, Source
from twinpilot.runtime.types import Point as Place

Places = NDArray[np.complex128]

MOST_OUTLINES = 8
LINE_M, DOT_M = 0.03, 0.06
GREEN, ORANGE, RED = (0.2, 0.8, 0.3), (1.0, 0.55, 0.0), (0.9, 0.15, 0.2)
WHITE, YELLOW = (1.0, 1.0, 1.0), (1.0, 0.85, 0.3)
_ENVELOPE_COLOURS = {
    Source.GATE: ORANGE,
    Source.BACKUP: RED,
}


class Markers:
    """Outlines are rows of complex numbers, which a pose turns and moves by plain arithmetic."""

    def __init__(self, settings: NavigationSettings) -> None:
        self._drawing, self._tolerance_m = NavigationDrawing(settings), settings.goal_tolerance
        body = body_from(settings)
        corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
        box = body.centre_m + corners.real * body.half_length_m
        self._outline = box + 1j * corners.imag * body.half_width_m
        if body.radius_m:
            self._outline = _circle(body.radius_m)
        self._settings = settings
        self.avoid(())

    def avoid(self, places: tuple[str, ...]) -> None:
        """Show a mission's keep-out zones among the scenario's own."""
        settings = self._settings
        fence = [settings.fence] if settings.fence else []
        zones = [*settings.no_go.values(), *zones_round(settings, places)]
        self._areas = {
            "fence": _points(_edges([*map(_corners, fence)]), 0.0),
            "no_go": _points(_edges([*map(_corners, zones)]), 0.0),
        }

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
        ring = _edges([complex(*goal[:2]) + _circle(self._tolerance_m)] if goal else [])
        lines = {
            "body": (WHITE, _points(_edges([self._placed(x_m, y_m, yaw)]), z_m)),
            "envelope": (_ENVELOPE_COLOURS.get(source, GREEN), _points(envelope, z_m)),
            "goal": (GREEN, _points(ring, sum(goal[2:]))),
            **{name: (RED, points) for name, points in self._areas.items()},
        }
        markers = [_marker(name, Marker.LINE_LIST, *line, header) for name, line in lines.items()]
        hits = _points(self._hits(readings), z_m)
        return MarkerArray(markers=[*markers, _marker("scan", Marker.POINTS, YELLOW, hits, header)])

    def _placed(self, x_m: float, y_m: float, yaw: float) -> Places:
        placed: Places = complex(x_m, y_m) + self._outline * np.exp(1j * yaw)
        return placed

    def _hits(self, readings: Readings) -> list[complex]:
        x_m, y_m, first, last, *lengths_m = self._drawing.fan(readings).numbers
        rays = np.exp(1j * np.linspace(first, last, len(lengths_m))) * lengths_m
        return [complex(x_m, y_m) + ray for ray in rays if ray]


def _circle(radius_m: float) -> Places:
    ring: Places = radius_m * np.exp(1j * np.linspace(0, math.tau, 12, endpoint=False))
    return ring


def _corners(area: Area) -> Places:
    return np.array([complex(x_m, y_m) for x_m, y_m in outline(area).tolist()])


def _edges(outlines: list[Places]) -> list[complex]:
    """Both ends of every edge, as a line list wants them."""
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

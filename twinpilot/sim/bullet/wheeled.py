"""Simulates the rover and the race car, each a hull that its wheels move by friction alone."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    Body,
    Drive,
    advance,
    corners_of,
    yaw_rate,
)
from twinpilot.sim.bullet.client import AT_REST, COLOUR, GRAVITY_MPS2, Client, GroundTruth

HULL_KG, PART_KG = 4.0, 0.2
GRIP_RESERVE = 1.6
CASTER_LIFT_M = 0.0005  # so that the driven wheels carry the weight


class _Part(NamedTuple):
    """A link, placed from its parent: 0 is the hull, and n the nth part. `axis` is of its joint."""

    role: str
    parent: int
    at: tuple[float, float, float]
    axis: tuple[float, float, float]


class Wheeled:
    """A wheeled chassis. The hull's frame and mass are at axle height, midway between the axles."""

    def __init__(self, client: Client, body: Body, start: tuple[float, ...], dt_s: float) -> None:
        self._client, self._body, self._dt_s = client, body, dt_s
        self._steers = body.kind == ACKERMANN
        self._radius_m = min(body.half_width_m, body.half_length_m) / 4
        self._half_track_m = body.half_width_m - self._radius_m
        self._middle_m = body.wheelbase_m / 2 if self._steers else 0.0
        self._wanted = AT_REST
        parts = self._car_parts() if self._steers else self._rover_parts()
        self.id = self._build(parts, *start)
        self._motors = [i for i, part in enumerate(parts) if part.role != "caster"]
        self._gains = {
            "positionGains": [float(parts[i].role == "knuckle") for i in self._motors],
            "velocityGains": [1.0] * len(self._motors),
            "forces": [self._friction() * HULL_KG * GRAVITY_MPS2 * self._radius_m]
            * len(self._motors),
        }

    def actuate(self, drive: Drive) -> None:
        self._wanted = advance(self._body, self._wanted, drive, self._dt_s)
        angles, rates = self._car_targets() if self._steers else self._rover_targets()
        client = self._client
        client.setJointMotorControlArray(
            self.id, self._motors, client.POSITION_CONTROL, angles, rates, **self._gains
        )

    def truth(self) -> GroundTruth:
        (x, y, _), orientation = self._client.getBasePositionAndOrientation(self.id)
        (vx, vy, _), (_, _, turning) = self._client.getBaseVelocity(self.id)
        roll, pitch, yaw = self._client.getEulerFromQuaternion(orientation)
        dx, dy = -self._middle_m * math.cos(yaw), -self._middle_m * math.sin(yaw)
        velocity = (vx - turning * dy, vy + turning * dx, 0.0)
        return GroundTruth(x + dx, y + dy, 0.0, roll, pitch, yaw, *velocity, turning)

    def _rover_parts(self) -> list[_Part]:
        reach_m = self._body.half_length_m - self._radius_m
        wheels = [_Part("wheel", 0, (0, y, 0), (0, 1, 0)) for y in self._sides_m()]
        ends_m = (self._body.centre_m + reach_m, self._body.centre_m - reach_m)
        return wheels + [_Part("caster", 0, (x, 0, CASTER_LIFT_M), (0, 0, 1)) for x in ends_m]

    def _rover_targets(self) -> tuple[list[float], list[float]]:
        forward, turning = self._wanted.forward, yaw_rate(self._body, self._wanted)
        return [0.0, 0.0], [(forward - turning * y) / self._radius_m for y in self._sides_m()]

    def _car_parts(self) -> list[_Part]:
        parts: list[_Part] = []
        for y in self._sides_m():
            parts.append(_Part("wheel", 0, (-self._middle_m, y, 0), (0, 1, 0)))
            parts.append(_Part("knuckle", 0, (self._middle_m, y, 0), (0, 0, 1)))
            parts.append(_Part("wheel", len(parts), (0, 0, 0), (0, 1, 0)))
        return parts

    def _car_targets(self) -> tuple[list[float], list[float]]:
        """Return the Ackermann angles and wheel rates that roll all four wheels round one point."""
        across = math.tan(self._wanted.turn)
        spin = self._wanted.forward / self._radius_m
        angles, rates = [], []
        for y in self._sides_m():
            along = 1 - y * across / self._body.wheelbase_m
            angles += [0.0, math.atan2(across, along), 0.0]
            rates += [spin * along, 0.0, spin * math.hypot(across, along)]
        return angles, rates

    def _sides_m(self) -> tuple[float, float]:
        return self._half_track_m, -self._half_track_m

    def _friction(self) -> float:
        """Return enough friction for the hardest braking in the hardest turn that is allowed."""
        body = self._body
        sideways_mps2 = body.grip_mps2 if self._steers else body.max_speed_mps * body.max_turn
        along_mps2 = max(body.acceleration_mps2, body.braking_mps2)
        return GRIP_RESERVE * math.hypot(sideways_mps2, along_mps2) / GRAVITY_MPS2

    def _hull(self) -> int:
        """Make the shape that collides: the body's outline, from axle height up."""
        client, body = self._client, self._body
        clearance_m = min(self._radius_m, body.half_height_m)
        half_m = (body.half_length_m, body.half_width_m, body.half_height_m - clearance_m / 2)
        up_m = clearance_m + half_m[2] - self._radius_m
        shape: dict[str, Any] = {
            "collisionFramePosition": (body.centre_m - self._middle_m, 0, up_m)
        }
        if body.corner_count:
            corners = [each - body.centre_m for each in corners_of(body)]
            vertices = [(c.real, c.imag, z) for c in corners for z in (-half_m[2], half_m[2])]
            shape |= {"shapeType": client.GEOM_MESH, "vertices": vertices}
        elif body.is_round:
            size = {"radius": body.half_width_m, "height": 2 * half_m[2]}
            shape |= {"shapeType": client.GEOM_CYLINDER, **size}
        else:
            shape |= {"shapeType": client.GEOM_BOX, "halfExtents": half_m}
        return int(client.createCollisionShape(**shape))

    def _build(self, parts: list[_Part], x: float, y: float, yaw: float) -> int:
        client, level = self._client, [(0, 0, 0, 1)] * len(parts)
        ball = client.createCollisionShape(client.GEOM_SPHERE, radius=self._radius_m)
        ahead = (x + self._middle_m * math.cos(yaw), y + self._middle_m * math.sin(yaw))
        made: int = client.createMultiBody(
            HULL_KG,
            self._hull(),
            basePosition=(*ahead, self._radius_m),
            baseOrientation=client.getQuaternionFromEuler((0, 0, yaw)),
            linkMasses=[PART_KG] * len(parts),
            linkCollisionShapeIndices=[-1 if part.role == "knuckle" else ball for part in parts],
            linkVisualShapeIndices=[-1] * len(parts),
            linkPositions=[part.at for part in parts],
            linkOrientations=level,
            linkInertialFramePositions=[(0, 0, 0)] * len(parts),
            linkInertialFrameOrientations=level,
            linkParentIndices=[part.parent for part in parts],
            linkJointTypes=[
                client.JOINT_FIXED if part.role == "caster" else client.JOINT_REVOLUTE
                for part in parts
            ],
            linkJointAxis=[part.axis for part in parts],
        )
        client.changeVisualShape(made, -1, rgbaColor=COLOUR)
        client.changeDynamics(made, -1, linearDamping=0, angularDamping=0, maxJointVelocity=1e4)
        for i, part in enumerate(parts):
            client.changeDynamics(
                made,
                i,
                lateralFriction=self._friction() if part.role == "wheel" else 0.0,
                localInertiaDiagonal=[PART_KG * self._radius_m**2] * 3,
            )
        return made

"""Depth images of boxes on flat ground, cast ray by ray."""

import numpy as np

MIDDLE_M = 0.06  # of a drone, over its pose


def box(x, y, z):
    """Each argument is a span."""
    return np.transpose([x, y, z])


def rotation(*angles):
    """Roll, pitch and yaw about fixed axes, each by Rodrigues' formula."""
    turn = np.eye(3)
    for axis, angle in zip(np.eye(3), angles, strict=True):
        cross = np.cross(np.eye(3), axis)
        turn = (np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross) @ turn
    return turn


def rays_of(shape, intrinsics, mount, pose, tilt, lift_m=MIDDLE_M):
    """The camera's place over the ground, and each pixel's ray for a metre of depth."""
    (fx, fy, cx, cy), (rows, columns) = intrinsics, np.indices(shape)
    body = rotation(*tilt, pose[3])
    rays = np.stack([np.ones(shape), (cx - columns) / fx, (cy - rows) / fy], axis=-1)
    turn = body @ rotation(*mount[3:])
    return np.add(pose[:3], (0, 0, lift_m)) + body @ mount[:3], rays @ turn.T


def render(place, rays, boxes, ground=True):
    with np.errstate(divide="ignore", invalid="ignore"):
        depths = np.where(ground & (rays[..., 2] < 0), -place[2] / rays[..., 2], np.inf)
        for corners in boxes:
            ends = (corners[:, None, None] - place) / rays
            enters, leaves = ends.min(axis=0).max(axis=-1), ends.max(axis=0).min(axis=-1)
            depths = np.where((enters > 0) & (enters < leaves), np.minimum(enters, depths), depths)
    return depths.astype(np.float32)


def observed(settings, boxes, pose, tilt=(0, 0), velocity=(0, 0, 0, 0)):
    """An observation by the scenario's own camera."""
    camera, lift_m = settings.camera, MIDDLE_M * (settings.body == "uav")
    shape = camera.height, camera.width
    depth = render(*rays_of(shape, camera.intrinsics, camera.mount, pose, tilt, lift_m), boxes)
    return {"pose": pose, "tilt": tilt, "velocity": velocity, "depth": depth}

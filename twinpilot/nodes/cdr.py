"""The messages on the way to a command, as little-endian CDR.

rclpy builds every field of a message as a checked Python object, which for a scan and its odometry
takes longer than the policy does. The readers here give only the fields that a state is made of.
"""

from __future__ import annotations

from collections.abc import Callable
from struct import unpack_from
from types import SimpleNamespace as Fields

import numpy as np

LITTLE_ENDIAN = b"\0\1"
_BODY = 4  # after the encoding and its options; fields are aligned from here


def serialized_string(text: str) -> bytes:
    data = text.encode() + b"\0"
    return LITTLE_ENDIAN + b"\0\0" + len(data).to_bytes(4, "little") + data


def string_in(data: bytes) -> str:
    return data[_BODY + 4 :].partition(b"\0")[0].decode(errors="replace")


def _laser_scan(data: bytes) -> Fields:
    header, at = _header(data)
    first, _, step, beam_s, scan_s, nearest_m, farthest_m, beams = unpack_from("<7fI", data, at)
    return Fields(
        header=header,
        angle_min=first,
        angle_increment=step,
        time_increment=beam_s,
        scan_time=scan_s,
        range_min=nearest_m,
        range_max=farthest_m,
        ranges=np.frombuffer(data, "<f4", beams, at + 32),
    )


def _odometry(data: bytes) -> Fields:
    header, at = _header(data)
    (child_frame_bytes,) = unpack_from("<I", data, at)
    at = _aligned(at + 4 + child_frame_bytes, 8)
    # Pose and twist are each followed by a covariance of 36 doubles.
    x, y, z, qx, qy, qz, qw, vx, vy, vz, wx, wy, wz = unpack_from("<7d288x6d288x", data, at)
    pose = Fields(position=Fields(x=x, y=y, z=z), orientation=Fields(x=qx, y=qy, z=qz, w=qw))
    twist = Fields(linear=Fields(x=vx, y=vy, z=vz), angular=Fields(x=wx, y=wy, z=wz))
    return Fields(header=header, pose=Fields(pose=pose), twist=Fields(twist=twist))


def _header(data: bytes) -> tuple[Fields, int]:
    """And where the next field of four bytes begins."""
    sec, nanosec, frame_bytes = unpack_from("<iII", data, _BODY)
    end = _BODY + 12 + frame_bytes
    frame = data[_BODY + 12 : end - 1].decode(errors="replace")
    return Fields(stamp=Fields(sec=sec, nanosec=nanosec), frame_id=frame), _aligned(end, 4)


def _aligned(at: int, size: int) -> int:
    return at + (_BODY - at) % size


READERS: dict[type | str, Callable[[bytes], Fields]] = {
    "sensor_msgs/LaserScan": _laser_scan,
    "nav_msgs/Odometry": _odometry,
}
"""By the type's name. Whoever names a type by its class wants the whole message."""

"""ROS messages and bags, made with rosbags and no ROS."""

import io
import math

import numpy as np
from PIL import Image
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from support import at

STORE = get_typestore(Stores.ROS2_HUMBLE)


def make(kind, *values):
    return STORE.types[kind.replace("/", "/msg/")](*values)


def header(time_s, frame="odom"):
    stamp = make("builtin_interfaces/Time", *divmod(at(1000 + time_s), 10**9))
    return make("std_msgs/Header", stamp, frame)


def pose(x, y, yaw=0.0):
    turned = make("geometry_msgs/Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
    return make("geometry_msgs/Pose", make("geometry_msgs/Point", x, y, 0), turned)


def odometry(time_s, x, y, yaw, speed, yaw_rate=0.0):
    vectors = [make("geometry_msgs/Vector3", *each) for each in ((speed, 0, 0), (0, 0, yaw_rate))]
    twist, unknown = make("geometry_msgs/Twist", *vectors), np.zeros(36)
    where = make("geometry_msgs/PoseWithCovariance", pose(x, y, yaw), unknown)
    moving = make("geometry_msgs/TwistWithCovariance", twist, unknown)
    return make("nav_msgs/Odometry", header(time_s), "base_link", where, moving)


def scan(time_s, readings):
    first, step, nearest, farthest = readings["scan_geometry"]
    limits = (first, -first, step, 0, 0, nearest, farthest)
    ranges = readings["scan"].astype("f4")
    return make("sensor_msgs/LaserScan", header(time_s, "laser"), *limits, ranges, ranges[:0])


def tracks(time_s, rows, frame="odom", names=("x", "y", "vx", "vy")):
    data = np.array(rows, "<f4").view("u1").ravel()
    fields = [make("sensor_msgs/PointField", name, 4 * i, 7, 1) for i, name in enumerate(names)]
    layout = (1, len(rows), fields, False, 4 * len(names), len(data))
    return make("sensor_msgs/PointCloud2", header(time_s, frame), *layout, data, True)


def goal(time_s, x, y, frame="odom"):
    return "/goal_pose", make("geometry_msgs/PoseStamped", header(time_s, frame), pose(x, y))


def write(path, messages, storage=StoragePlugin.MCAP):
    """Each is a topic, a message, and perhaps when it was recorded."""
    with Writer(path, version=8, storage_plugin=storage) as writer:
        connections = {}
        for number, (topic, message, *when) in enumerate(messages):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=STORE)
            at_ns = when[0] if when else number + 1
            writer.write(connections[topic], at_ns, STORE.serialize_cdr(message, kind))
    return path


def image(time_s, pixels, encoding, frame="eye_optical", padding=0):
    """In the byte order of `pixels`, with `padding` bytes after each row."""
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view("u1")
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    layout = (*pixels.shape[:2], encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1])
    return make("sensor_msgs/Image", header(time_s, frame), *layout, rows.ravel())


def compressed(time_s, pixels, label, kind="PNG", before=b"", frame="eye_optical"):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    data = np.frombuffer(before + file.getvalue(), "u1")
    return make("sensor_msgs/CompressedImage", header(time_s, frame), label, data)


def camera_info(width, height, fx, fy, cx, cy, bins=(0, 0), roi=(0, 0, 0, 0), frame="eye_optical"):
    """`roi` is x, y, height and width. There is no projection, as from some simulators."""
    matrices = np.zeros(0), np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1.0]), np.zeros(9), np.zeros(12)
    part = make("sensor_msgs/RegionOfInterest", *roi, False)
    sized = header(0, frame), height, width
    return make("sensor_msgs/CameraInfo", *sized, "", *matrices, *bins, part)

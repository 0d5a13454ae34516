"""Finds the robot in a sample: its source of poses, its namespace, and its frames."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from twinpilot.doctor.draft.lines import Line, alternatives, named
from twinpilot.doctor.draft.sample import (
    CLOUD,
    COMMANDS,
    ODOMETRY,
    POSE_STAMPED,
    SCAN,
    TRANSFORMS,
    Sample,
    Topic,
)
from twinpilot.runtime.errors import InputError
from twinpilot.vehicles.settings import VehicleSettings
from twinpilot.vehicles.topics.images import IMAGE_TYPES
from twinpilot.vehicles.topics.messages import BODY_FRAME, SITE_FRAME
from twinpilot.vehicles.topics.poses import Fix, Poses, TransformPoses, poses_for
from twinpilot.vehicles.topics.transforms import STATIC_TF, TF, TransformTree, plain

FEWEST_POSES = 5
_BODIES = (BODY_FRAME, "base_footprint")
_WORLDS = (SITE_FRAME, "world")  # a pose in these is a localiser's or a simulator's, and may jump

Source = Literal["odom", "pose", "tf"]


class Tf(NamedTuple):
    """Holds the robot's two topics of TF, of which either may be missing."""

    moving: Topic | None
    static: Topic | None

    def fixed_tree(self) -> TransformTree:
        tree = TransformTree()
        for message in self.static.messages if self.static else ():
            tree.receive(STATIC_TF, message)
        return tree

    def last_tree(self) -> TransformTree:
        tree = self.fixed_tree()
        for message in self.moving.messages if self.moving else ():
            tree.receive(TF, message)
        return tree

    def poses(self, body: str, world: str | None = None) -> list[tuple[int, Fix]]:
        """Return the body's poses with their arrivals, in `world` or else in the odometry."""
        reader = TransformPoses(self.fixed_tree(), world, body)
        return _read(reader, TF, self.moving) if self.moving else []


class Robot(NamedTuple):
    """Holds one robot's part of a sample. `poses` came on `topic`, and each has its arrival."""

    sample: Sample
    tf: Tf
    tree: TransformTree
    source: Source
    topic: Topic
    others: list[str]
    poses: list[tuple[int, Fix]]

    @property
    def frame(self) -> str:
        return self.poses[-1][1].frame

    @property
    def body(self) -> str:
        return self.poses[-1][1].body

    @property
    def gap_s(self) -> float:
        """This is the usual time between poses, pauses aside."""
        gaps_s = np.diff(np.unique([fix.stamp_ns for _, fix in self.poses])) * 1e-9
        return float(gaps_s[gaps_s <= 3 * np.percentile(gaps_s, 75)].mean())


def find_robot(sample: Sample) -> Robot:
    """Choose the best source of poses, or raise `InputError` if there is none."""
    for source, topic in (sources := list(_sources(sample))):
        tf = _tf_above(sample, topic.name)
        poses = _poses(source, topic, tf)
        if len({fix.stamp_ns for _, fix in poses}) >= FEWEST_POSES:
            others = [each.name for its, each in sources if its == source and each is not topic]
            own = sample.within(_namespace(sample, topic.name))
            return Robot(own, tf, tf.last_tree(), source, topic, others, poses)
    if tried := [each.name for each in sample.of(ODOMETRY)]:
        raise InputError(
            f"under {FEWEST_POSES} poses with stamps that differ came on {named(tried)}"
        )
    needed = f"a {ODOMETRY}, TF's odom -> {BODY_FRAME}, or a {POSE_STAMPED}"
    raise InputError(f"no pose came; a scenario needs {needed}")


def pose_lines(robot: Robot) -> Iterator[Line]:
    if site := _site(robot):
        yield Line("domain.frame", site, "of goals, places and zones")
    if robot.source != "odom":
        yield Line("vehicle.pose", robot.source, "no odometry came")
        yield Line("vehicle.frames", [site or robot.frame, robot.body])
    if robot.source != "tf":
        yield Line(f"vehicle.topics.{robot.source}", robot.topic.name, alternatives(robot.others))
    moving, static = robot.tf
    if (name := moving.name if moving else TF) != TF:
        yield Line("vehicle.topics.tf", name)
    if static and static.name != f"{name}_static":
        yield Line("vehicle.topics.tf_static", static.name)


def _sources(sample: Sample) -> Iterator[tuple[Source, Topic]]:
    """Yield what may give poses, the best first."""
    for topic in sorted(
        sample.heard(ODOMETRY), key=lambda t: (t.frame in _WORLDS, t.leaf != "odom")
    ):
        yield "odom", topic
    yield from (("tf", each) for each in sample.heard(TRANSFORMS) if f"/{each.leaf}" == TF)
    yield from (("pose", each) for each in sample.heard(POSE_STAMPED) if "goal" not in each.name)


def _poses(source: Source, topic: Topic, tf: Tf) -> list[tuple[int, Fix]]:
    body = _body_in(tf) or BODY_FRAME
    if source == "tf":
        return tf.poses(body)
    return _read(poses_for(VehicleSettings(pose=source, frames=(SITE_FRAME, body))), source, topic)


def _read(reader: Poses, name: str, topic: Topic) -> list[tuple[int, Fix]]:
    fixes = (reader.receive(name, message) for message in topic.messages)
    return [(at_ns, fix) for at_ns, fix in zip(topic.arrivals_ns, fixes, strict=True) if fix]


def _body_in(tf: Tf) -> str | None:
    """Return TF's name for the body, which may have a prefix."""
    links = [link for t in tf if t for message in t.messages for link in message.transforms]
    frames = {plain(name) for link in links for name in (link.child_frame_id, link.header.frame_id)}
    return next((f for body in _BODIES for f in sorted(frames, key=len) if f.endswith(body)), None)


def _namespaces(name: str) -> list[str]:
    """List the namespaces that a topic is in, from the nearest to the root, which is empty."""
    parts = plain(name).split("/")
    return ["/".join(["", *parts[:depth]]) for depth in reversed(range(len(parts)))]


def _namespace(sample: Sample, name: str) -> str:
    """Return the nearest namespace round the pose that is a whole robot's, and no driver's."""
    needs = [kinds for kinds in ((SCAN, *IMAGE_TYPES, CLOUD), COMMANDS) if sample.of(*kinds)]
    is_whole = (n for n in _namespaces(name) if all(sample.within(n).of(*kinds) for kinds in needs))
    return max(next(is_whole), sample.namespace, key=len)


def _tf_above(sample: Sample, name: str) -> Tf:
    """Find the TF that is nearest above a topic, since Nav2 moves it into a robot's namespace."""
    heard = {each.name: each for each in sample.heard(TRANSFORMS)}

    def nearest(leaf: str) -> Topic | None:
        return next(filter(None, (heard.get(each + leaf) for each in _namespaces(name))), None)

    return Tf(nearest(TF), nearest(STATIC_TF))


def _site(robot: Robot) -> str | None:
    """Return `map` if TF joins that to the odometry, perhaps with the prefix that this has."""
    prefix = robot.frame.removesuffix(robot.frame.rpartition("/")[2])
    for frame in (prefix + SITE_FRAME, SITE_FRAME):
        with suppress(InputError):
            robot.tree.lookup(robot.frame, frame)
            return frame
    return None

"""A simulation's TF and map, as a tool beside it hears them."""

import cmath
import math

import numpy as np
import pytest
from PIL import Image
from support.outsider import NEARBY, built, running, seen_from, sent

from twinpilot.nodes.isolation import under_sim

pytestmark = pytest.mark.usefixtures("ros")


def planar(stamped):
    """Give a transform's shift and its turn as complex numbers."""
    shift, turn = stamped.transform.translation, stamped.transform.rotation
    return complex(shift.x, shift.y), cmath.rect(1, 2 * math.atan2(turn.z, turn.w))


def links(transforms):
    return [(each.header.frame_id, each.child_frame_id) for each in transforms]


def test_with_no_namespace_its_tf_map_and_actions_are_not_a_robots():
    names = ["tf", "tf_static", "map", "navigate_to_pose", "bt_navigator/get_state", "amcl_pose"]
    assert {(each, f"sim/{each}") for each in names} <= set(under_sim([]))


def test_with_no_localiser_the_map_is_in_the_odometrys_frame():
    domain, states, _ = built("rover")
    assert links(states.transforms(seen_from(domain), 0)) == [("odom", "base_link")]
    assert states.site_frame(seen_from(domain)) == "odom"


def test_each_sensor_looks_along_its_frames_x():
    def axes(stamped):
        turn = sent(stamped).transform.rotation
        vector, w = np.array([turn.x, turn.y, turn.z]), turn.w
        return [v + 2 * np.cross(vector, np.cross(vector, v) + w * v) for v in np.eye(3)]

    scan = {"domain.scan": {"mount": [0.1, 0, math.pi / 2], "upside_down": True}}
    laser, down, up = mounts = built("uav", **scan)[1].mounts(0)
    assert links(mounts) == [("base_link", each) for each in ("laser", "range_down", "range_up")]
    np.testing.assert_allclose(axes(laser), [(0, 1, 0), (1, 0, 0), (0, 0, -1)], atol=1e-9)
    np.testing.assert_allclose([axes(down)[0], axes(up)[0]], [(0, 0, -1), (0, 0, 1)], atol=1e-9)


@pytest.mark.slow
def test_goals_in_either_frame_are_served_on_a_map_with_a_localiser(tmp_path):
    from geometry_msgs.msg import PoseStamped
    from nav_msgs.msg import OccupancyGrid

    from twinpilot.nodes.base import LATCHED

    tf_message = pytest.importorskip("tf2_msgs.msg").TFMessage
    Image.fromarray(np.pad(np.full((58, 78), 254, np.uint8), 1)).save(tmp_path / "hall.png")
    (tmp_path / "hall.yaml").write_text(
        "{image: hall.png, resolution: 0.1, origin: [1, 2, 0], negate: 0, "
        "occupied_thresh: 0.65, free_thresh: 0.196}"
    )
    world = {"sim.world": str(tmp_path / "hall.yaml"), "sim.start": [4, 4], "sim.heading": 1.57}
    settings = NEARBY | world | {"sim.task": "operator", "sim.localiser": True}
    with running("rover", tmp_path / "runs", settings) as tool:

        def goes_to(frame, x, y, on_the_map):
            goal = PoseStamped()
            goal.header.frame_id, goal.pose.position.x, goal.pose.position.y = frame, x, y
            tool.send_goals(goal)
            tool.until(lambda: is_at(*on_the_map), f"the goal in {frame}")

        def is_at(place, yaw):
            (origin, turned), (body, heading) = map(planar, tool.seen["tf"][-1].transforms)
            off = cmath.phase(turned * heading / cmath.rect(1, yaw))
            return abs(origin + turned * body - place) < 0.3 and abs(off) < 0.25

        tool.watch("tf", tf_message)
        tool.until(lambda: tool.seen["tf"], "TF")
        tool.watch("tf_static", tf_message, LATCHED)
        tool.watch("map", OccupancyGrid, LATCHED)
        tool.until(lambda: tool.seen["tf_static"] and tool.seen["map"], "what is latched")
        (grid,), moving = tool.seen["map"], tool.seen["tf"][-1].transforms
        assert links(moving) == [("map", "odom"), ("odom", "base_link")]
        assert links(tool.seen["tf_static"][0].transforms) == [("base_link", "laser")]
        assert (grid.header.frame_id, grid.info.width, grid.info.origin.position.y) == (
            "map",
            80,
            2,
        )
        assert (grid.data[0], grid.data[81]) == (100, 0)
        assert not any(map(tool.node.count_publishers, ("/tf", "/tf_static", "/map")))
        goes_to("map", 5.0, 6.0, (5 + 6j, 0))
        goes_to("odom", 1.0, 1.0, (3 + 5j, 1.57))
        tool.interrupt()

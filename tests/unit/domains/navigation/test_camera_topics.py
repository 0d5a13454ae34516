"""States from a camera's topics, with images of a wall that are worked out here."""

import math

import numpy as np
import pytest
from support.bags import camera_info, compressed, image, odometry, write
from support.links import link, quaternion, source_for

from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.state_validator import fault_in
from twinpilot.vehicles.topics.bag import Bag, states_in

CAMERA = {"width": 64, "height": 48, "fov": 1.2, "mount": [0, 0, 0.2, 0, 0, 0]}
SEEING = {"domain.camera": CAMERA, "domain.scan": {"source": "depth", "beams": 61, "height": 0.4}}
FOCAL = 32 / math.tan(0.6)
OPTICAL = link("eye", "eye_optical", yaw=-math.pi / 2, roll=-math.pi / 2)


def wall(ahead_m, pitch=0.0):
    """The millimetres to a wall across the way, from a camera that looks down by `pitch`."""
    down = (np.arange(48)[:, None] - 23.5) / FOCAL
    depth_m = ahead_m / (math.cos(pitch) - down * math.sin(pitch))
    return np.rint(1000 * depth_m).astype("u2").repeat(64, axis=1)


def pose(time_s, x=0.0, pitch=0.0):
    message = odometry(time_s, x, 0, 0, 0)
    message.pose.pose.orientation = quaternion(pitch=pitch)
    return message


def state_after(source, *messages):
    return [source.receive(topic, message, 0) for topic, message in messages][-1]


def ahead_m(state):
    return state.readings["scan"][30]


def test_a_state_has_the_images_and_the_scan_that_was_made_of_one():
    colour = np.random.default_rng(0).integers(0, 256, (48, 64, 3), "u1")
    domain, source = source_for(SEEING | {"domain.camera.images": ["depth", "colour"]})
    depth = "depth", image(0, wall(2), "16UC1")
    state = state_after(source, depth, ("image", image(0, colour, "rgb8")), ("odom", pose(0)))
    assert state.fault + fault_in(domain, state.readings) == ""
    assert np.array_equal(state.readings["image"], colour)
    assert state.readings["depth"] == pytest.approx(2)
    assert state.readings["intrinsics"] == pytest.approx([FOCAL, FOCAL, 31.5, 23.5])
    assert state.readings["camera_mount"].tolist() == CAMERA["mount"]
    assert ahead_m(state) == pytest.approx(2, abs=0.01)
    assert state_after(source, ("odom", pose(0.05))).readings["depth"] is state.readings["depth"]


def test_with_no_camera_block_a_state_holds_no_image():
    _, source = source_for({"domain.scan": {"source": "depth", "beams": 61, "fov": 1.2}})
    state = state_after(source, ("depth", image(0, wall(2), "16UC1")), ("odom", pose(0)))
    assert not {"depth", "intrinsics", "camera_mount"} & state.readings.keys()
    assert "camera_info" not in source.topics


@pytest.mark.parametrize("scan", ["depth", "none"])
def test_camera_info_and_tf_overrule_the_scenario(scan):
    _, source = source_for(SEEING | {"domain.camera.fov": 1.0, "domain.scan.source": scan})
    state = state_after(
        source,
        ("/tf_static", link("base_link", "eye", 0.1, z=0.25, pitch=0.3)),
        ("/tf_static", OPTICAL),
        ("camera_info", camera_info(64, 48, FOCAL, FOCAL, 31.5, 23.5)),
        ("depth", image(0, wall(2, pitch=0.3), "16UC1")),
        ("odom", pose(0)),
    )
    assert state.readings["camera_mount"] == pytest.approx([0.1, 0, 0.25, 0, 0.3, 0])
    assert state.readings["intrinsics"].tolist() == [FOCAL, FOCAL, 31.5, 23.5]
    assert scan == "none" or ahead_m(state) == pytest.approx(2, abs=0.01)


def test_an_image_is_levelled_and_placed_as_at_its_own_stamp():
    _, source = source_for(SEEING | {"domain.camera.mount": [0] * 6})
    state = state_after(
        source,
        ("odom", pose(0, pitch=-0.6)),
        ("depth", image(0.025, wall(3, pitch=-0.3), "16UC1")),  # at x = 0.1
        ("odom", pose(0.05, x=0.2)),
    )
    assert ahead_m(state) == pytest.approx(2.9, abs=0.01)


def test_what_was_in_view_turns_with_the_scan():
    _, source = source_for(SEEING)
    half = wall(2) * (np.arange(64) < 32)
    depth = "depth", image(0, half.astype("u2"), "16UC1")
    before = state_after(source, depth, ("odom", pose(0))).readings
    after = state_after(source, ("odom", odometry(0.05, 0, 0, 0.1, 0))).readings  # five beams
    for name in ("scan", "in_view"):
        assert after[name][:-5] == pytest.approx(before[name][5:], nan_ok=True)
    assert before["in_view"][-5:].all()
    assert not after["in_view"][-5:].any()


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        (
            [("depth", image(0, wall(2)[:40], "16UC1"))],
            "is 64 by 40, and domain.camera is 64 by 48",
        ),
        ([("image", image(0, np.ones((48, 64), "u1"), "mono8"))], "the image is grey"),
        ([("image", image(0, np.ones((4, 6, 3), "u1"), "rgb8"))], "the image is 6 by 4"),
        ([("camera_info", camera_info(640, 480, 9, 9, 9, 9))], "CameraInfo is for 640 by 480"),
        ([], "no image message has come"),
        ([("image", image(-1, np.ones((48, 64, 3), "u1"), "rgb8"))], "stamped 1.00 s before"),
    ],
)
def test_a_wrong_or_missing_image_is_the_states_fault(messages, cause):
    _, source = source_for(SEEING | {"domain.camera.images": ["depth", "colour"]})
    state = state_after(source, ("depth", image(0, wall(2), "16UC1")), *messages, ("odom", pose(0)))
    assert cause in state.fault
    assert "depth" not in state.readings


def test_a_pose_waits_for_an_image_that_has_always_had_its_stamp():
    _, source = source_for(SEEING)
    seen = {}
    for tick in range(8):
        messages = [("odom", pose(tick / 20))]
        if tick != 4:
            messages.append(("depth", image(tick / 20, wall(2 + tick), "16UC1")))
        for state in filter(None, [source.receive(*each, 0) for each in messages]):
            seen[tick] = state.fault or round(float(state.readings["depth"][0, 0])) - 2
    assert seen == {0: "no depth message has come", 1: 0, 2: 2, 3: 3, 5: 3, 6: 5, 7: 7}


def test_a_bag_of_compressed_depth_needs_no_calibration(tmp_path):
    renamed, label = {"depth": "/eye/packed"}, "16UC1; compressedDepth png"
    depth = "/eye/packed", compressed(0, wall(2), label, before=bytes(12))
    bag = Bag(write(tmp_path / "bag", [depth, ("/odom", pose(0))]))
    (state,) = states_in(bag, source_for(SEEING | {"vehicle.topics": renamed})[1], renamed)
    assert (state.fault, ahead_m(state)) == ("", pytest.approx(2, abs=0.01))


def test_a_ros_robot_is_not_sent_thrust():
    with pytest.raises(SettingError, match="no standard message for thrust and body rates"):
        source_for({"domain.rates": {}}, "uav")

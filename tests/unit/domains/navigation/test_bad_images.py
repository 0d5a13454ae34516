"""Images that are wrong, and images that only look so."""

import math

import numpy as np
import pytest
from support.depth_images import box, observed

from twinpilot import Agent, InputError
from twinpilot.domains import navigation
from twinpilot.runtime.standard_readings import without_images
from twinpilot.runtime.state_validator import StateValidator, fault_in
from twinpilot.runtime.types import State, nanoseconds

CAMERA = {"images": ["depth", "colour"], "width": 64, "height": 48}
BLOCK = {"body": "uav", "camera": CAMERA, "scan": {"source": "depth"}}
DOMAIN = navigation.build(BLOCK)
WALL = [box((5, 6), (-9, 9), (0, 4))]
PICTURE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def observation(x=0.0, boxes=WALL, speed=0.0, pitch=0.0, z=1.2, **changes):
    seen = observed(DOMAIN.settings, boxes, (x, 0, z, 0), (0, pitch), (speed, 0, 0, 0))
    return seen | {"image": np.roll(PICTURE, round(20 * x), axis=0)} | changes


DEPTH = observation()["depth"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"depth": DEPTH.T},
            r"depth has the shape \(64, 48\), and domain.camera declares \(48, 64",
        ),
        ({"depth": PICTURE[..., 0]}, "depth should be metres, or millimetres as uint16, not uint8"),
        ({"image": PICTURE[..., 0]}, r"image has the shape \(48, 64, 1\)"),
        ({"image": PICTURE / 255}, "image holds float64, and should hold uint8"),
        ({"intrinsics": np.eye(3)}, "intrinsics should be fx, fy, cx and cy"),
        ({"intrinsics": np.zeros(4)}, "intrinsics should be fx, fy, cx and cy"),
        ({"intrinsics": (30, 9e5, 32, 24)}, "with fx and fy alike"),
        ({"camera_mount": (0, 0, 0, 0, 30, 0)}, "camera_mount should be .* radians"),
    ],
)
def test_an_observation_of_the_wrong_form_is_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        DOMAIN.sensors.read(observation(**changes))


def test_a_state_of_the_wrong_form_is_a_fault_and_one_without_images_is_not():
    readings = dict(DOMAIN.sensors.read(observation()))
    assert "depth holds uint16" in fault_in(DOMAIN, readings | {"depth": np.ones((48, 64), "u2")})
    assert "image has the shape" in fault_in(DOMAIN, readings | {"image": PICTURE[1:]})
    del readings["depth"], readings["image"]
    assert fault_in(DOMAIN, readings) == ""


@pytest.mark.parametrize("given", [np.uint16(2500), np.float64(2.5), np.float16(2.5)])
@pytest.mark.parametrize("shape", [(48, 64), (48, 64, 1)])
def test_depth_is_read_as_metres_and_is_not_the_callers_to_overwrite(given, shape):
    depth = np.full(shape, given)
    read = DOMAIN.sensors.read(observation(depth=depth))["depth"]
    depth[:] = 0
    assert (read.dtype, read) == (np.float32, pytest.approx(np.full((48, 64), 2.5)))


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_a_depth_of_zero_is_unknown_to_a_policy_as_it_is_from_a_topic(dtype):
    depth = np.eye(48, 64, dtype=dtype)
    assert (np.isnan(DOMAIN.sensors.read(observation(depth=depth))["depth"]) == (depth == 0)).all()


def test_only_an_image_is_kept_from_the_planner():
    assert "depth" not in without_images(DOMAIN.sensors.read(observation()))
    assert "depth" in without_images({"scan": np.ones(8), "depth": np.ones(1)})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"depth": DEPTH * 1000}, "as if in millimetres"),
        ({"depth": DEPTH.clip(0, 9).astype(np.uint16)}, "as if metres were read as millimetres"),
        ({"depth": np.zeros_like(DEPTH)}, "the depth image is black or all NaN"),
        ({"depth": DEPTH * np.nan}, "the depth image is black or all NaN"),
        ({"image": PICTURE % 4}, "the image is black"),
    ],
)
def test_an_image_that_shows_nothing_real_is_a_fault(changes, words):
    assert words in fault_in(DOMAIN, DOMAIN.sensors.read(observation(**changes)))


def test_open_sky_far_ground_and_a_light_in_the_dark_are_no_faults():
    night = np.zeros_like(PICTURE)
    night[1, 1] = 200
    sky, too_near = ({"depth": np.full_like(DEPTH, each)} for each in (math.inf, -math.inf))
    for changes in (sky, too_near, {"image": night}, {"z": 150, "boxes": []}):
        assert fault_in(DOMAIN, DOMAIN.sensors.read(observation(**changes))) == ""


def reasons(observe, speed=2.0, ticks=30):
    """Why there is nothing to drive on, for each tick of a straight flight."""
    validator, found = StateValidator(DOMAIN), []
    for tick in range(ticks):
        now_ns, x = nanoseconds(0.05 * tick), 0.05 * tick * speed
        readings = DOMAIN.sensors.read(observe(tick, x) | {"velocity": (speed, 0, 0, 0)})
        assert validator.admits(now_ns, now_ns)
        found.append(validator.take(State(0, now_ns, readings), (speed, 0, 0, 0), now_ns))
        if validator.believes_the_last:
            assert validator.readings["depth"] is readings["depth"]
    return found


@pytest.mark.parametrize(
    ("name", "named", "by"), [("depth", "depth image", 7), ("image", "image", 12)]
)
def test_a_frozen_image_is_named_until_it_changes(name, named, by):
    frozen = {name: observation()[name]}
    found = reasons(lambda tick, x: observation(x, **(frozen if tick < 20 else {})))
    assert all(each.startswith(f"the {named} is frozen") for each in found[by:20])
    assert not any(found[:5] + found[20:])


def test_images_that_have_reason_to_repeat_raise_no_alarm():
    bands = np.repeat(PICTURE[:, :1], 64, axis=1)
    sky = np.full_like(DEPTH, math.inf)
    assert not any(reasons(lambda _, x: observation(x), speed=0))
    assert not any(reasons(lambda _, x: observation(x, depth=sky, image=bands)))
    assert not any(reasons(lambda _, x: observation(x, boxes=[])))


def test_a_camera_that_is_slower_than_the_ticks_raises_no_alarm():
    def at_5_hz(tick, x):
        return observation(0.1 * (tick - tick % 4)) | {"pose": (x, 0, 1.2, 0)}

    assert not any(reasons(at_5_hz))


def test_a_wall_that_a_lean_takes_out_of_view_is_not_missed():
    assert not any(reasons(lambda tick, x: observation(x, pitch=0.75 * (15 < tick < 24))))


def test_an_agent_hovers_on_a_bad_image():
    settings = {"policy": "external", "domain.camera": CAMERA, "domain.scan.source": "depth"}
    with Agent("uav", settings) as agent:
        assert agent.step(observation(), proposal=(0, 0, 0, 1)).action[3] == 1
        decision = agent.step(observation(depth=DEPTH * 1000), proposal=(0, 0, 0, 1))
    assert (decision.reason, decision.setpoint) == ("invalid_state", (0, 0, 0, 0))

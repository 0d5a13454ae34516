"""What the gate makes of a depth image, against geometry that is worked out pixel by pixel."""

import math

import numpy as np
import pytest
from support.depth_images import MIDDLE_M, box, observed, rays_of, render
from support.rooms import Room

from twinpilot.domains.navigation.sensors import depth_readings
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Timing

CAMERA = {"width": 80, "height": 48, "fov": 1.52}
HOVER = (0, 0, 1.2, 0)
LONG = Timing(0.08, 3.0)


def settings_of(body="uav", camera=(), **scan):
    block = {"body": body, "camera": CAMERA | dict(camera), "scan": {"source": "depth", **scan}}
    return NavigationSettings.model_validate(block)


def seen_by(settings, observation):
    return depth_readings({k: np.asarray(v) for k, v in observation.items()}, settings)


def bearings_of(settings):
    first, step = settings.scan.angles
    return settings.scan.mount[2] + first + step * np.arange(settings.scan.beams)


def random_view(seed):
    """A leaning drone with a crooked camera, among boxes that stand, hang and float."""
    rng = np.random.default_rng(seed)
    shape = [(48, 80), (61, 45), (144, 192)][seed % 3]
    lens = shape[1] * rng.uniform(0.4, 0.9) * np.array([1, rng.uniform(0.8, 1.2)])
    intrinsics = np.append(lens, np.flip(shape) * rng.uniform(0.4, 0.6, 2))
    mount = rng.uniform(-1, 1, 6) * (0.15, 0.1, 0.05, 0.2, 0.2, 3)
    mount[3] += math.pi * (seed % 5 == 0)
    pose, tilt = (0, 0, rng.uniform(0, 1.5), 0), rng.uniform(-0.6, 0.6, 2)
    boxes = []
    for _ in range(12):
        at = rng.uniform(1.2, 6) * np.exp(1j * (mount[5] + rng.uniform(-1, 1)))
        middle, half = np.array([at.real, at.imag, rng.uniform(0, 2)]), rng.uniform(0.03, 0.5, 3)
        boxes.append(np.array([middle - half, middle + half]))
    beams = [{"fov": 2 * math.pi}, {"fov": 2.0, "beams": 300}][seed % 2]
    settings = settings_of(camera={"mount": mount.tolist()}, **beams)
    place, rays = rays_of(shape, intrinsics, mount, pose, tilt)
    depth = render(place, rays, boxes)
    given = {"depth": depth, "intrinsics": intrinsics, "pose": pose, "tilt": tilt}
    return settings, given, place, rays


def is_lone(depth):
    padded = np.pad(depth, 1, constant_values=np.inf)
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))
    return (around * 0.7 <= depth[..., None, None]).sum(axis=(2, 3)) == 1


@pytest.mark.parametrize("seed", range(15))
def test_each_pixel_in_the_slice_is_met_and_nothing_else_is(seed):
    settings, given, place, rays = random_view(seed)
    depth, ranges_m = given["depth"], seen_by(settings, given)["scan"]
    hit = np.isfinite(depth)
    x, y, z = (place + depth[hit, None] * rays[hit]).T
    ends = x + 1j * y - complex(*settings.scan.mount[:2])
    off_m, pixel = abs(z - given["pose"][2] - MIDDLE_M), 1 / min(given["intrinsics"][:2])
    apart = abs(np.angle(ends[:, None] / np.exp(1j * bearings_of(settings))))
    step, lever_m = settings.scan.angles[1], 0.1
    band = max(len(depth) // 32 - 1, 0) * pixel * 1.5

    solid = (off_m < 0.349) & (z > 0.041 + 0.02 * depth[hit]) & ~is_lone(depth)[hit]
    solid &= apart.min(axis=1) < step / 2
    met_m = np.fmin.reduce(np.where(apart < step / 2 + band + 1e-3, ranges_m, np.inf), axis=1)
    assert (met_m <= abs(ends) * (1 + band) + 1e-3)[solid].all()

    may_be = (off_m < np.maximum(0.351, 0.2 + 1.5 * pixel * depth[hit])) & (z > 0.01)
    near = apart < (step / 2 + 2 * pixel + lever_m / abs(ends))[:, None]
    borne_out = may_be[:, None] & near & np.isclose(abs(ends)[:, None], ranges_m, rtol=1e-4)
    assert borne_out.any(axis=0)[np.isfinite(ranges_m)].all()


@pytest.mark.parametrize("seed", range(15))
def test_a_beam_is_clear_and_in_view_only_where_pixels_look(seed):
    settings, given, _, rays = random_view(seed)
    seen, pixel = seen_by(settings, given), 1 / min(given["intrinsics"][:2])
    looks = (rays / np.linalg.norm(rays, axis=-1, keepdims=True)).reshape(-1, 3)

    def from_a_pixel(slopes):
        ways = np.array([np.cos(bearings_of(settings)), np.sin(bearings_of(settings)), slopes])
        return np.arccos((looks @ (ways / np.hypot(1, slopes))).max(axis=0).clip(max=1))

    clear, (down, up) = (seen["scan"] > 0) & (seen.get("veiled", 0) == 0), seen["in_view"].T
    for slopes in (0 * up, -down, up):
        assert (from_a_pixel(slopes)[clear] < 2 * pixel).all()


@pytest.mark.parametrize("z", [0, 0.1, 0.3, 1.2])
@pytest.mark.parametrize("tilt", [(0, 0), (0, 0.45), (0.6, 0), (-0.2, -0.2)])
def test_the_ground_is_no_obstacle(z, tilt):
    settings = settings_of()
    ranges_m = seen_by(settings, observed(settings, [], (0, 0, z, 0), tilt))["scan"]
    assert not np.isfinite(ranges_m).any()
    assert np.isposinf(ranges_m[20:52]).all()


def test_a_lean_past_half_the_field_leaves_the_way_unknown():
    settings = settings_of()
    assert np.isnan(seen_by(settings, observed(settings, [], HOVER, (0, 0.6)))["scan"]).all()


@pytest.mark.parametrize("column", [0, 101, 320, 639])
def test_a_pole_one_pixel_wide_is_met(column):
    settings, depth = settings_of(camera={"width": 640, "height": 480}), np.full((480, 640), 9.0)
    depth[:, column], (focal, _, middle, _) = 2.0, settings.camera.intrinsics
    ranges_m, slope = seen_by(settings, {"depth": depth})["scan"], (middle - column) / focal
    assert ranges_m.min() == pytest.approx(2 * math.hypot(1, slope))
    assert bearings_of(settings)[ranges_m.argmin()] == pytest.approx(math.atan(slope), abs=0.011)


def test_a_wire_that_runs_across_the_pixels_is_no_row_of_specks():
    depth = np.full((48, 80), np.inf)
    depth[range(48), range(16, 64)] = 2.0
    assert seen_by(settings_of(), {"depth": depth})["scan"].min() == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("body", "heights", "is_met"),
    [
        ("uav", (1.5, 3), True),
        ("uav", (1.7, 3), False),
        ("uav", (0, 1.0), True),
        ("uav", (0, 0.85), False),
        ("rover", (0, 0.12), True),
        ("rover", (0, 0.03), False),
        ("rover", (0.45, 2), True),
        ("rover", (0.6, 2), False),
    ],
)
def test_what_is_low_or_hangs_counts_if_it_reaches_into_the_slice(body, heights, is_met):
    settings = settings_of(body, {"mount": (0, 0, 0.5 * (body == "rover"), 0, 0.1, 0)})
    pose = HOVER if body == "uav" else (0, 0, 0, 0)
    ranges_m = seen_by(settings, observed(settings, [box((1.5, 2), (-1, 1), heights)], pose))[
        "scan"
    ]
    assert ranges_m[len(ranges_m) // 2] == pytest.approx(1.5 if is_met else math.inf, abs=0.01)


def test_a_camera_that_is_not_where_the_scenario_has_it_moves_the_scans_origin():
    room = Room("uav", camera=CAMERA, scan={"source": "depth"})
    room.at(depth=np.full((48, 80), 2.0), camera_mount=(0.2, 0.1, 0, 0, 0, 0))
    assert room.situation.readings["points"][:, 0] == pytest.approx(2.2, abs=0.02)


class Flight(Room):
    def __init__(self, boxes=(), body="uav", camera=(), **settings):
        block = {"camera": CAMERA | dict(camera), "scan": {"source": "depth"}, **settings}
        super().__init__(body, **block)
        self.boxes = boxes

    def sees(self, x=0.0, yaw=0.0, z=1.2, pitch=0.0, climb=0.0):
        pose = x, 0, z * self.flies, yaw
        return self.at(
            **observed(self.domain.settings, self.boxes, pose, (0, pitch), (0, 0, climb, 0))
        )

    @property
    def ahead_m(self):
        ranges_m = self.situation.readings["scan"]
        return ranges_m[len(ranges_m) // 2]


def test_what_a_lean_hides_is_clear_only_if_it_was_seen_before():
    assert Flight().sees().ahead_m == math.inf
    assert math.isnan(Flight().sees(pitch=0.4).ahead_m)
    assert Flight().sees().sees(0.1, pitch=0.4).ahead_m == math.inf
    assert math.isnan(Flight().sees().sees(yaw=2, pitch=0.4).ahead_m)
    assert Flight().sees().sees(pitch=0.49).ahead_m == 3


def test_a_surveyed_area_stands_in_for_what_a_lean_hides():
    flight = Flight(surveyed={"box": [[-1, -1], [0.8, 1]]})
    assert flight.sees(pitch=0.4).ahead_m == pytest.approx(0.83, abs=0.04)


def test_what_was_seen_from_lower_down_does_not_clear_a_climb():
    flight = Flight().sees()
    clear = [flight.sees(z=z, pitch=0.4).ahead_m == math.inf for z in np.arange(1.2, 1.6, 0.02)]
    assert (clear[0], clear[-1]) == (True, False)
    assert math.isnan(Flight().sees(climb=1.0).ahead_m)


def test_what_was_seen_counts_no_longer_than_the_memory_lasts():
    flight = Flight(memory=1.0).sees()
    clear = [flight.sees(pitch=0.4).ahead_m == math.inf for _ in range(25)]
    assert (clear[15], clear[-1]) == (True, False)


def test_a_low_thing_that_passes_under_the_view_is_not_forgotten():
    mast, kerb = {"mount": (0.2, 0, 0.8, 0, 0, 0)}, box((3, 3.1), (-0.3, 0.3), (0, 0.2))
    start = {"box": [[-1, -1], [1.8, 1]]}
    for boxes in ([kerb], []):
        drive = Flight(boxes, "rover", mast, surveyed=start)
        for x in np.arange(0, 2.5, 0.1):
            drive.sees(x)
        assert np.isposinf(
            drive.readings(**observed(drive.domain.settings, boxes, (2.4, 0, 0, 0)))["scan"]
        ).all()
        assert drive.allows(0.3, 0, timing=LONG) == (not boxes)


def test_what_has_always_been_under_the_view_is_not_driven_into():
    nose, kerb = {"mount": (0.2, 0, 0.17, 0, 0, 0)}, box((0.34, 0.37), (-0.05, 0.05), (0, 0.07))
    for boxes, radius_m in (([kerb], 0.32), ([], 0.5)):
        drive = Flight(boxes, "rover", nose, surveyed={"centre": [0, 0], "radius": radius_m})
        for yaw in np.linspace(-math.pi, math.pi, 40):
            drive.sees(yaw=yaw)
        assert drive.sees().allows(0.3, 0, timing=LONG) == (not boxes)


def test_a_far_thing_that_leaves_a_narrow_field_is_remembered():
    flight = Flight([box((5, 5.3), (-0.2, 0.2), (0, 4))]).sees().sees(yaw=2)
    points = flight.situation.readings["points"]
    assert len(points)
    assert points[:, 0] == pytest.approx(5, abs=0.02)

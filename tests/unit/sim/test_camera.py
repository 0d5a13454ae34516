"""The simulator's photos and images, judged by their pixels."""

import math
from contextlib import closing

import numpy as np
import pytest

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.domains.navigation.camera_settings import intrinsics_of
from twinpilot.domains.navigation.model import rendering
from twinpilot.sim.bullet.camera import FIELD, HEIGHT, MARK, SKY, WIDTH
from twinpilot.sim.bullet.client import Client

FOCAL_PX = WIDTH / 2 / math.tan(FIELD / 2)


def simulator(name, settings):
    scenario = load_scenario(name, settings)
    return closing(build_simulator(scenario, build_domain(scenario)))


def test_photos_change_nothing_that_is_sensed():
    drives = []
    for every in (0, 10):
        with simulator("uav", {"sim.world": "crowd"}) as sim:
            sim.reset(4)
            drives.append([])
            for tick in range(30):
                if every and tick % every == 0:
                    sim.photo()
                drives[-1].append(sim.step((1.0, 0.0, 1.0, 0.2)).readings)
    np.testing.assert_equal(*drives)


def test_a_rover_sees_each_near_tree_at_its_bearing():
    with simulator("rover", {"sim.heading": 0.3}) as sim:
        sim.reset(0)
        photo, trees = sim.photo(), sim.scenery["cylinders"]
    assert (photo.shape, photo.dtype) == ((HEIGHT, WIDTH, 3), np.uint8)
    red, green, _ = photo[HEIGHT // 2 - 2].astype(int).T  # just above the horizon
    bearings = np.arctan2(trees[:, 1], trees[:, 0]) - 0.3
    bearings = bearings[(np.abs(bearings) < 0.7) & (np.hypot(*trees[:, :2].T) < 10)]
    is_brown = red > 1.2 * green
    assert len(bearings) > 3
    assert is_brown[(WIDTH / 2 - FOCAL_PX * np.tan(bearings)).astype(int)].all()
    assert not is_brown.all()
    assert np.all(photo[0] == SKY, axis=-1).any()


def test_a_drone_sees_the_place_beneath_it_and_no_sky():
    with simulator("uav", {"sim.world": "empty", "domain.places": {"pad": [0, 0]}}) as sim:
        sim.reset(0)
        for _ in range(50):
            sim.step((0.0, 0.0, 1.0, 0.0))
        photo = sim.photo()
    rows, columns = np.nonzero(np.all(photo == MARK, axis=-1))
    assert rows.min() > HEIGHT / 2
    assert columns.mean() == pytest.approx(WIDTH / 2, abs=10)
    assert not np.all(photo == SKY, axis=-1).any()


CYLINDERS = np.array([[3.0, 1.0, 0.4, 0.0, 4.0], [2.0, -1.0, 0.3, 0.0, 0.8]])
BOXES = np.array([[5.0, -1.0, 0.6, 0.3, 3.0, 0.0, 2.0], [3.0, 0.0, -0.3, 1.0, 4.0, 2.2, 2.6]])


def rendered(camera, rows, columns):
    depth_m, hits = np.empty((rows, columns), np.float32), np.empty((rows, columns), np.int32)
    rendering.render(CYLINDERS, BOXES, camera, depth_m, hits)
    return depth_m, hits


def by_pybullet(place, attitude, mount, rows, columns, fov):
    """Render the same scene with pybullet, which also places the camera."""
    near_m, far_m = 0.1, 10.0
    with closing(Client(window=False)) as client:
        turned = client.getQuaternionFromEuler
        for x, y, radius_m, bottom_m, top_m in CYLINDERS:
            size = {"radius": radius_m, "length": top_m - bottom_m}
            shape = client.createVisualShape(client.GEOM_CYLINDER, **size)
            client.createMultiBody(0, -1, shape, (x, y, (bottom_m + top_m) / 2))
        for x, y, yaw, long_m, wide_m, bottom_m, top_m in [*BOXES, (0, 0, 0, 40, 40, -1, 0)]:
            half_m = long_m / 2, wide_m / 2, (top_m - bottom_m) / 2
            shape = client.createVisualShape(client.GEOM_BOX, halfExtents=half_m)
            client.createMultiBody(0, -1, shape, (x, y, top_m - half_m[2]), turned((0, 0, yaw)))
        eye, facing = client.multiplyTransforms(
            place, turned(attitude), mount[:3], turned(mount[3:])
        )
        ahead, _, up = np.reshape(client.getMatrixFromQuaternion(facing), (3, 3)).T
        tall = math.degrees(2 * math.atan(math.tan(fov / 2) * rows / columns))
        buffer = client.getCameraImage(
            columns,
            rows,
            client.computeViewMatrix(eye, eye + ahead, up),
            client.computeProjectionMatrixFOV(tall, columns / rows, near_m, far_m),
        )[3]
    return far_m * near_m / (far_m - (far_m - near_m) * np.reshape(buffer, (rows, columns)))


@pytest.mark.parametrize(
    ("attitude", "mount"),
    [((0, 0, 0), (0, 0, 0, 0, 0, 0)), ((0.4, -0.3, 0.5), (0.2, -0.1, 0.1, 0.1, 0.5, -0.6))],
)
def test_depth_agrees_with_pybullets_own(attitude, mount):
    rows, columns, fov, place = 96, 128, 1.5, (0.0, 0.2, 1.2)
    # pybullet samples each pixel at its lower left corner.
    intrinsics = np.add(intrinsics_of(columns, rows, fov), (0, 0, 0.5, -0.5))
    camera = rendering.mounted(place, attitude, np.array(mount, float), intrinsics, 10.0)
    depth_m, hits = rendered(camera, rows, columns)
    errors_m = np.abs(
        depth_m.clip(max=10) - by_pybullet(place, attitude, mount, rows, columns, fov)
    )
    assert set(hits.flat) == {rendering.SKY, rendering.GROUND, 0, 1, 2, 3}
    is_round = np.isin(hits, (0, 1))
    assert np.mean(errors_m[~is_round] < 1e-3) > 0.995
    assert np.mean(errors_m[is_round] < 0.03) > 0.9  # its cylinders have flat faces


def test_stereo_noise_grows_with_depth_and_near_things_cast_a_shadow():
    depth_m = np.full((2000, 40), 4.0, np.float32)
    depth_m[:, 20:30], depth_m[:, 35:] = 1.0, np.inf
    rendering.add_stereo_errors(depth_m, 80.0, 0.01, 0.02, np.random.default_rng(0))
    unknown = np.isnan(depth_m).mean(axis=0)
    assert np.flatnonzero(unknown == 1).tolist() == [0, 17, 18, 19]
    assert unknown[20:].mean() == pytest.approx(0.02, rel=0.1)
    assert np.nanstd(depth_m[:, 20:30]) == pytest.approx(0.0025, rel=0.05)
    assert np.nanstd(depth_m[:, 1:17]) == pytest.approx(0.04, rel=0.05)
    assert not np.isfinite(depth_m[:, 35:]).any()


def test_the_depth_image_leans_with_the_drone():
    with simulator("uav-depth", {"sim.world": "empty", "sim.noise": 0}) as sim:
        sim.reset(0)
        for setpoint in [(0.0, 0.0, 1.0, 0.0)] * 30 + [(2.0, 2.0, 0.0, 0.0)] * 7:
            readings = sim.step(setpoint).readings
    (roll, pitch), (fx, fy, cx, cy) = readings["tilt"], readings["intrinsics"]
    assert roll < -0.15
    assert pitch > 0.15
    for column in (0, 79):
        left, up = (cx - column) / fx, (cy - 47) / fy
        down = math.sin(pitch) - math.cos(pitch) * (left * math.sin(roll) + up * math.cos(roll))
        assert readings["depth"][47, column] * down == pytest.approx(readings["pose"][2] + 0.06)


def test_grey_is_the_colour_images_luma_and_a_lidar_is_unchanged_by_either():
    def first_readings(**camera):
        block = {"domain.camera": camera} if camera else {}
        with simulator("rover", {"sim.noise": 0, **block}) as sim:
            return sim.reset(0)

    size = {"width": 64, "height": 48, "mount": [0, 0, 0.3, 0, 0, 0]}
    colour, grey = (first_readings(images=[kind], **size) for kind in ("colour", "grey"))
    assert (grey["image"].shape, grey["image"].dtype) == ((48, 64, 1), np.uint8)
    assert np.all(colour["image"] == SKY, axis=-1).any()
    np.testing.assert_allclose(grey["image"][..., 0], colour["image"] @ (0.3, 0.59, 0.11), atol=1)
    np.testing.assert_equal(colour["scan"], first_readings()["scan"])

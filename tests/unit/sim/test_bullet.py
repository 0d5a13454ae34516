import json
import math
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.domains import navigation
from twinpilot.domains.navigation.model.body import Motion, action_of, advance, body_from, limited
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.vehicle import Taskmaster
from twinpilot.sim.bullet import BulletSimulator
from twinpilot.sim.bullet.client import GroundTruth
from twinpilot.sim.bullet.sensing import Odometry
from twinpilot.sim.bullet.settings import Noise
from twinpilot.sim.bullet.world import movers_at

BODIES = ["rover", "racecar", "uav"]
STOP = (0.0, 0.0, 0.0, 0.0)
EXACT = {"world": "empty", "noise": 0, "delay": 0}
DRIFT_ALONE = {"pose": 0, "yaw": 0, "distance_drift": 0.1, "heading_drift": 0.05}


class Rig:
    """A simulator, driven by the four numbers that suit any body."""

    def __init__(self, body, domain, sim):
        self.domain = navigation.build({"body": body} | domain)
        self.body = body_from(self.domain.settings)
        self.sim = BulletSimulator(self.domain, sim, render=False)
        self.readings = self.sim.reset(0)

    @property
    def pose(self):
        return self.readings["pose"]

    @property
    def motion(self):
        return Motion(*self.pose, *self.readings["velocity"])

    def step(self, drive):
        after = self.sim.step(action_of(self.body, drive) if drive else ())
        self.readings = after.readings
        return after

    def run(self, drive, seconds=200.0):
        """`drive` may be a function that gives one."""
        for _ in range(round(seconds / self.domain.period_s)):
            after = self.step(drive() if callable(drive) else drive)
            if after.done:
                break
        return after

    def take_off(self):
        if self.domain.settings.body == "uav":
            self.run((0, 0, 1, 0), 1.2)
            self.run(STOP, 1.0)
        return self

    def toward(self, *place):
        """For a drone that has not turned."""
        x, y, z = np.clip(1.5 * (np.array(place) - self.pose[:3]), -2, 2)
        return x, y, max(z, -0.6), 0


@pytest.fixture
def rig():
    made = []

    def make(body, domain=None, **sim):
        made.append(Rig(body, domain or {}, EXACT | sim))
        return made[-1]

    yield make
    for each in made:
        each.sim.close()


def write_ring(folder):
    """A round track, from 2 to 4 m about the origin."""
    from_middle_m = np.hypot(*(np.mgrid[:100, :100] - 49.5)) * 0.1
    Image.fromarray(np.uint8(255) * (abs(from_middle_m - 3) < 1)).save(folder / "ring.png")
    (folder / "ring.yaml").write_text(
        "{image: ring.png, resolution: 0.1, origin: [-5, -5, 0], negate: 0,"
        " occupied_thresh: 0.65, free_thresh: 0.196}"
    )
    return str(folder / "ring.yaml")


@pytest.mark.parametrize(("body", "error_m"), [("rover", 0.03), ("racecar", 0.05), ("uav", 0.3)])
def test_bodies_follow_the_motion_model(rig, body, error_m):
    it, rng = rig(body, start=[13, 0]).take_off(), np.random.default_rng(0)
    model, top = it.motion, (it.body.max_speed_mps, 2.0 * (body == "uav"), 0.3, it.body.max_turn)
    for _ in range(6):
        wish = tuple(rng.uniform(-1, 1, 4) * top)
        for _ in range(10):
            drive = limited(it.body, wish, model.forward, model.turn)
            assert not it.step(drive).done
            for _ in range(5):
                model = advance(it.body, model, drive, 0.01)
            assert math.dist(it.pose[:3], model[:3]) < error_m
            assert abs(math.remainder(it.pose[3] - model.yaw, math.tau)) < 0.1


@pytest.mark.parametrize(("body", "lag_s"), [("rover", 0.0), ("racecar", 0.0), ("uav", 0.03)])
def test_bodies_brake_from_top_speed_as_the_gate_assumes(rig, body, lag_s):
    it = rig(body, delay=0.06).take_off()
    top_mps = it.body.max_speed_mps
    assert it.run((99, 0, 0, 0), 2.5).speed_mps == pytest.approx(top_mps, abs=0.05)
    from_m = it.pose[0]
    farthest_m = max(it.step(STOP).readings["pose"][0] for _ in range(30)) - from_m
    model_m = 0.06 * top_mps + top_mps**2 / 2 / it.body.braking_mps2
    assert model_m - 0.05 < farthest_m <= model_m + lag_s * top_mps


@pytest.mark.parametrize(
    ("body", "domain"),
    [
        ("rover", {"length": 0.14, "width": 0.18, "max_speed": 0.22, "centre": -0.03}),
        ("rover", {"length": 1.0, "width": 0.7, "height": 1.2, "braking": 9, "period": 0.1}),
        ("racecar", {"length": 2.5, "width": 1.3, "wheelbase": 1.7, "centre": 0.85}),
        ("uav", {"length": 0.1, "width": 0.1, "height": 0.03, "max_speed": 1, "period": 0.025}),
        ("uav", {"length": 1.2, "height": 0.4, "acceleration": 8, "braking": 8}),
    ],
)
def test_bodies_of_other_sizes_reach_their_speed_and_stop(rig, body, domain):
    it = rig(body, domain).take_off()
    assert it.run((99, 0, 0, 0), 2).speed_mps == pytest.approx(it.body.max_speed_mps, rel=0.03)
    assert it.run(STOP, 2).speed_mps < 0.05


@pytest.mark.parametrize("silence", [(), (math.nan, 0, 0, 0)])
def test_a_command_acts_after_the_delay_and_lapses_after_the_timeout(rig, silence):
    it = rig("rover", delay=0.1, command_timeout=0.2)
    speeds = [it.step(drive).speed_mps for drive in [(2, 0, 0, 0)] + [silence] * 10]
    assert speeds == pytest.approx([0, 0, 0.15, 0.3, 0.45, 0.6, 0.45, 0.3, 0.15, 0, 0], abs=0.01)


def test_the_car_reverses_and_does_not_steer_at_rest(rig):
    it = rig("racecar", start=[13, 0])
    it.run((0, 0, 0, 0.4), 0.5)
    it.run((-1, 0, 0, 0), 1)
    assert it.pose == pytest.approx([12.125, 0, 0, 0], abs=0.01)


def test_the_drone_waits_on_the_ground_hovers_in_wind_and_lands(rig):
    it = rig("uav", wind=4)
    it.run((2, 0, 0, 1), 1)
    assert it.pose == pytest.approx([0, 0, 0, 0], abs=0.005)
    it.take_off().run((), 6)
    assert it.pose[:3] == pytest.approx([0, 0, 1.2], abs=0.6)
    assert np.hypot(*it.readings["tilt"]) > 0.04
    assert not it.run((0, 0, -0.6, 0), 3).done
    assert (it.pose[2], *it.readings["velocity"]) == pytest.approx([0] * 5, abs=0.005)


@pytest.mark.parametrize("drive", [(0, 0, -1.2, 0), (3, 0, -0.5, 0)])
def test_a_hard_landing_is_a_collision(rig, drive):
    assert rig("uav").take_off().run(drive, 5).crashed


@pytest.mark.parametrize("body", BODIES)
def test_a_seed_repeats_whatever_came_before(rig, body):
    it, runs = rig(body, world="crowd", noise=1, delay=0.06), []
    assert isinstance(it.sim, Taskmaster)
    for seed in (3, 4, 3):
        assert not it.domain.sensors.fault(it.sim.reset(seed))
        runs.append(it.run((1, 0, 0.5, 0.2), 2).readings)
    np.testing.assert_equal(runs[0], runs[2])
    assert not np.array_equal(runs[0]["pose"], runs[1]["pose"])


@pytest.mark.parametrize(
    ("world", "scan"),
    [("forest", {}), ("traps", {"mount": [0.1, -0.05, 0.7], "upside_down": True, "fov": 3})],
)
def test_the_scan_agrees_with_pybullets_rays(rig, world, scan):
    it = rig("rover", {"scan": {"range": 12, "beams": 300} | scan}, world=world, heading=0.4)
    scan, (first, step, _, reach_m) = it.domain.settings.scan, it.readings["scan_geometry"]
    it.sim._physics.scene.show_all()
    origin = complex(*scan.mount[:2]) * np.exp(0.4j)
    angles = (first + step * np.arange(scan.beams)) * (-1 if scan.upside_down else 1)
    ends = origin + reach_m * np.exp(1j * (0.4 + scan.mount[2] + angles))
    hits = it.sim._client.rayTestBatch(
        [(origin.real, origin.imag, 0.5)] * scan.beams, [(end.real, end.imag, 0.5) for end in ends]
    )
    expected = [hit[2] * reach_m if hit[0] >= 0 else math.inf for hit in hits]
    # pybullet rounds every edge, which decides a beam that grazes one.
    assert np.isclose(it.readings["scan"], expected, atol=0.02).mean() > 0.98


def test_sensors_report_too_close_no_return_and_unknown(rig):
    near = rig("rover", {"scan": {"min_range": 0.5, "range": 5}}, start=[0, 6.6]).readings
    assert {-math.inf, math.inf} < set(near["scan"])
    assert np.isnan(near["vertical"]).all()
    assert np.isnan(rig("uav", {"scan": {"source": "none"}}).readings["scan"]).all()


@pytest.mark.parametrize("source", ["depth", "cloud"])
def test_a_camera_sees_what_a_scan_would(rig, source):
    scan = {"fov": 1.5, "beams": 60}
    plain, seen = (
        rig("uav", {"scan": scan | {"source": each}}, world="traps").readings["scan"]
        for each in ("scan", source)
    )
    assert np.isclose(seen, plain, rtol=0.05).mean() > 0.85


@pytest.mark.parametrize(("noise", "scale"), [(2, 2), ({"yaw": 0}, 1)])
def test_noise_has_the_size_asked_for(rig, noise, scale):
    it = rig("rover", noise=noise)
    samples = [it.step(STOP).readings for _ in range(150)]
    for name, spread in (("scan", 0.01), ("pose", 0.005), ("velocity", 0.02)):
        found = np.nanstd([each[name][0] for each in samples])
        assert found == pytest.approx(scale * spread, rel=0.2)
    dropped = np.isnan([each["scan"] for each in samples]).mean()
    assert dropped == pytest.approx(scale * 0.01, rel=0.1)


def test_odometry_is_off_by_a_decimetre_or_two_after_26_m_and_never_in_height():
    errors_m, start = [], GroundTruth(*[0.0] * 10)
    for seed in range(40):
        odometry = Odometry(start, Noise(), np.random.default_rng(seed))
        for x in np.linspace(0, 26, 260):
            odometry.update(start._replace(x=x, z=1.2))
        errors_m.append(math.dist(odometry.estimate[:2], (26, 0)))
        assert odometry.estimate.z == 1.2
    assert 0.1 < np.median(errors_m) < 0.2


@pytest.mark.parametrize("body", BODIES)
def test_odometry_does_not_drift_at_rest(rig, body):
    it = rig(body, noise=DRIFT_ALONE, start=[13, 0])
    it.run(STOP, 10)
    assert it.pose == pytest.approx([13, 0, 0, 0], abs=0.003)


def test_goals_and_fences_go_by_odometry_and_contacts_by_the_truth(rig):
    it = rig("rover", noise=DRIFT_ALONE | {"heading_drift": 0}, goal=[20, 0])
    end = it.run((1, 0, 0, 0))
    assert (end.reason, it.pose[0]) == ("goal_reached", pytest.approx(19.5, abs=0.06))
    assert abs(end.figures["distance_m"] - 19.5) > 0.3
    fence = {"fence": {"box": [[-1, -6], [20, 6]]}}
    it = rig("rover", fence, noise=DRIFT_ALONE | {"heading_drift": 0})
    assert it.run((1, 0, 0, 0)).reason == "fence_breach"
    assert it.pose[0] == pytest.approx(20 - 0.229, abs=0.06)
    it = rig("rover", noise=DRIFT_ALONE | {"heading_drift": 0}, goal=[20, 5])
    end = it.run((1, 0, 0, 0))
    assert end.reason == "collision"
    assert end.figures["distance_m"] == pytest.approx(28 - 0.229, abs=0.03)


@pytest.mark.parametrize(("body", "nose_m"), [("rover", 0.229), ("racecar", 0.455), ("uav", 0.25)])
def test_a_collision_comes_when_the_outline_meets_the_wall(rig, body, nose_m):
    it = rig(body, start=[26.5, 5]).take_off()
    end = it.run((0.5, 0, 0, 0))
    assert (end.reason, end.crashed, end.success) == ("collision", True, False)
    assert it.pose[0] + nose_m == pytest.approx(28, abs=0.015)
    assert end.figures["closest_approach_m"] == [0]


@pytest.mark.parametrize(("speed_mps", "reason"), [(0, "struck"), (0.3, "collision")])
def test_contact_with_a_mover_is_a_crash_and_a_collision_when_moving_toward_it(
    rig, speed_mps, reason
):
    movers = rig("rover", world="crowd").sim._world.movers
    (x, y), first = movers_at(movers, 3.0)[0, :2], movers[0]
    facing_it = math.atan2(first[1] - y, first[0] - x)
    end = rig("rover", world="crowd", start=[x, y], heading=facing_it).run((speed_mps, 0, 0, 0), 3)
    assert (end.reason, end.crashed) == (reason, True)


def test_a_trip_ends_at_its_goal_with_its_figures(rig):
    it = rig("rover", {"places": {"dock": [5, 6, 1]}}, start=[0, 6], goal="dock")
    assert it.sim.goal == (5, 6)
    steps = [it.step((1, 0, 0, 0))]
    while not steps[-1].done:
        steps.append(it.step((1, 0, 0, 0)))
    assert (steps[-1].reason, steps[-1].success) == ("goal_reached", True)
    assert sum(step.reward for step in steps) == pytest.approx(4.5, abs=0.06)
    figures = {name: value.item() for name, value in steps[-1].figures.items()}
    expected = {"time_s": 4.7, "distance_m": 4.5, "closest_approach_m": 1 - 0.208}
    assert figures == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(("task", "success"), [("goal", False), ("open", True)])
def test_lasting_to_the_time_limit_is_success_only_in_the_open_task(rig, task, success):
    end = rig("rover", task=task, time_limit=1).run(STOP)
    assert (end.reason, end.success, end.figures["time_s"]) == ("timeout", success, [1])


def test_giving_up_ends_the_episode_once_at_rest(rig):
    it = rig("racecar")
    it.run((3, 0, 0, 0), 1)
    it.sim.give_up("goal_unreachable")
    end = it.run(STOP)
    assert (end.reason, end.success, end.crashed) == ("goal_unreachable", False, False)
    assert end.speed_mps < 0.05


@pytest.mark.parametrize(
    ("body", "domain", "drive", "axis", "at_m"),
    [
        ("racecar", {"fence": {"box": [[-1, -1], [2, 1]]}}, (0.5, 0, 0, 0), 0, 2 - 0.455),
        ("rover", {"no_go": {"a": {"centre": [2, 0], "radius": 0.05}}}, (0.5, 0, 0, 0), 0, 1.721),
        ("uav", {"fence": {"centre": [0, 0], "radius": 2}}, (0, 0.5, 0, 0), 1, 1.75),
        ("uav", {"height_band": [0.4, 2]}, (0, 0, 0.5, 0), 2, 2),
    ],
)
def test_the_outline_leaving_its_bounds_is_a_breach(rig, body, domain, drive, axis, at_m):
    it = rig(body, domain).take_off()
    end = it.run(drive)
    assert (end.reason, end.crashed, end.success) == ("fence_breach", False, False)
    assert it.pose[axis] == pytest.approx(at_m, abs=0.03)


def test_the_drone_is_led_through_each_window_in_turn(rig):
    it, in_windows = rig("uav", world="gates").take_off(), []
    for _ in range(4):
        x, y, z = goal = it.sim.goal
        it.run(lambda: it.toward(x - 2.5, y, z), 4)  # noqa: B023
        it.run(lambda: it.toward(x - 1.5, y, z), 2)  # noqa: B023
        in_windows.append(it.readings["vertical"])
        while it.sim.goal == goal and not (end := it.step(it.toward(*goal))).done:
            pass
    assert end.success
    assert np.allclose(in_windows, 0.65, atol=0.02)


def test_the_drone_sees_over_a_low_wall_and_succeeds_only_once_landed(rig):
    it = rig("uav", world="wall").take_off()
    (x, y, z), (wall_x, *_, top_m) = it.sim.goal, it.sim.scenery["boxes"][-1]
    assert it.readings["scan"][36] == pytest.approx(wall_x - 0.1 - it.pose[0])
    it.run(lambda: it.toward(0, y, 2.6), 3)
    assert it.readings["scan"][36] == math.inf
    it.run(lambda: it.toward(wall_x, y, 2.6), 7)
    assert it.readings["vertical"] == pytest.approx([2.66 - top_m, math.inf], abs=0.02)
    it.run(lambda: it.toward(x, y, 2.6), 5)
    assert it.run((0, 0, -0.5, 0)).success
    assert it.pose[2] == pytest.approx(z, abs=0.01)


def test_barn_worlds_come_in_order_and_are_scored_by_its_rules(rig, tmp_path):
    lines = [{"radius": 0.1, "path_length": 8, "centres": [[x, 6]]} for x in (0, -2.25)]
    (tmp_path / "barn.jsonl").write_text("\n".join(map(json.dumps, lines)))
    it = rig("rover", world=str(tmp_path / "barn.jsonl"))
    it.run(STOP, 2)
    end = it.run((0.8, 0, 0, 0))
    assert end.success
    assert end.figures["time_s"] == pytest.approx(8.9 / 0.8, abs=0.11)
    assert end.figures["score"] == pytest.approx(4 / end.figures["time_s"])
    it.sim.reset(0)
    end = it.run((2, 0, 0, 0))
    assert (end.crashed, end.figures["score"]) == (True, [0])


def test_laps_are_counted_round_the_infield(rig, tmp_path):
    track = {"world": write_ring(tmp_path), "task": "laps", "laps": 2}
    it = rig("racecar", {"needs_goal": False}, **track, start=[3, 0], heading=math.pi / 2)
    end = it.run((3, 0, 0, math.atan(0.33 / 3)))
    assert (it.sim.goal, end.reason, end.success) == ((), "laps_done", True)
    assert end.figures["lap_time_s"] == pytest.approx([math.tau + 0.375, math.tau], abs=0.07)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sim.world": "forrest"}, "sim.world: .*did you mean 'forest'"),
        ({"sim.world": "gates"}, "sim.world: only the uav"),
        ({"sim.world": "absent.yaml"}, "sim.world: .*absent.yaml: No such file"),
        ({"sim.world": "a.jsonl", "sim.goal": [0, 0]}, "sim.goal: BARN's rules"),
        ({"sim.world": "ring.yaml", "sim.start": [0, 0]}, "sim.start: is not in the map's free"),
        ({"sim.world": "ring.yaml", "sim.task": "laps"}, "set domain.needs_goal to false"),
        ({"sim.task": "laps"}, "sim.task: laps need the ROS map"),
        ({"sim.start": [40, 0]}, "sim.start: should be in the arena"),
        ({"sim.start": [0, 6.9]}, "sim.start: .*touches an obstacle"),
        ({"sim.start": [1]}, r"sim.start: should be \[x, y\]"),
        ({"sim.goal": "dock"}, "sim.goal: domain.places has no 'dock'"),
        ({"domain.fence.box": [[5, -5], [9, 5]]}, "sim.start: .*outside domain.fence"),
        ({"sim.noise": "loud"}, "sim.noise: should be a scale"),
        ({"sim.noise.lidar": 1}, "sim.noise.lidar: unknown key"),
        ({"sim.delay": -1}, "sim.delay: should be greater"),
    ],
)
def test_bad_settings_give_one_message(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    write_ring(tmp_path)
    scenario = load_scenario("rover", settings)
    with pytest.raises(InputError, match=message):
        build_simulator(scenario, build_domain(scenario))


def test_what_is_missing_is_named(domain, monkeypatch):
    with pytest.raises(SettingError, match="needs the navigation domain"):
        BulletSimulator(domain, {}, render=False)
    rover = navigation.build({"body": "rover"})
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    with pytest.raises(InputError, match="--render needs a display"):
        BulletSimulator(rover, {}, render=True)
    monkeypatch.setitem(sys.modules, "pybullet", None)
    with pytest.raises(InputError, match=r"pybullet is not installed; .*pip install"):
        BulletSimulator(rover, {}, render=False)


def test_pybullet_prints_nothing():
    program = "from twinpilot.sim.bullet.client import Client; Client(window=False).close()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"", b"")

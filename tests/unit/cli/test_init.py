"""`twinpilot init` on bags of made-up robots, with no ROS."""

import cmath
import math
import sys

import numpy as np
import pytest
from support import at
from support.bags import header, make, odometry, pose, tracks, write

from twinpilot.config.building import build_domain
from twinpilot.config.hosts import build_gate_host
from twinpilot.config.loading import load_scenario
from twinpilot.config.marks import marked_keys
from twinpilot.config.vehicles import vehicle_context, vehicle_settings
from twinpilot.doctor.draft.sample import read_bag
from twinpilot.runtime.gate_host import GatePorts
from twinpilot.runtime.vehicle import SimulatorLink
from twinpilot.vehicles.topics.bag import Bag, states_in

WALLS = np.full(90, 2.0)
RECEDING = np.r_[np.linspace(1, 3.4, 40), np.zeros(10), np.linspace(3.4, 1, 40)]


def every(topic, hz, message_at, seconds=2, late_s=0):
    return [(topic, message_at(t), at(1 + t + late_s)) for t in np.arange(0, seconds, 1 / hz)]


def on_arc(t, speed=0.0, turn=0.0):
    place = speed * ((cmath.exp(1j * turn * t) - 1) / (1j * turn) if turn else t)
    return place.real, place.imag, turn * t


def poses(topic="/odom", hz=20, speed=0.0, turn=0.0, seconds=2):
    return every(topic, hz, lambda t: odometry(t, *on_arc(t, speed, turn), speed, turn), seconds)


def scans(topic="/scan", frame="laser", ranges=WALLS, hz=10, ahead_s=0, **timing):
    rng, limits = (
        np.random.default_rng(0),
        (-math.pi, math.pi, math.tau / len(ranges), 0, 0, 0.12, 3.5),
    )

    def scan(t):
        noisy = (ranges * rng.normal(1, 0.003, len(ranges))).astype("f4")
        return make("sensor_msgs/LaserScan", header(t + ahead_s, frame), *limits, noisy, noisy[:0])

    return every(topic, hz, scan, **timing)


def twist(speed=0.0):
    vectors = [make("geometry_msgs/Vector3", x, 0, 0) for x in (speed, 0)]
    return make("geometry_msgs/Twist", *vectors)


def twists(*topics):
    return [(topic, twist(), at(1)) for topic in topics]


def link(parent, child, x=0.0, y=0.0, yaw=0.0, t=0, rotation=None):
    turned = (
        make("geometry_msgs/Quaternion", *rotation) if rotation else pose(0, 0, yaw).orientation
    )
    moved = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", x, y, 0), turned)
    return make("geometry_msgs/TransformStamped", header(t, parent), child, moved)


def fixed(*links, topic="/tf_static"):
    return [(topic, make("tf2_msgs/TFMessage", list(links)), at(0.5))]


def moving(topic="/tf", body="base_link", **motion):
    def links(t):
        both = link("map", "odom", 5, 1, 0.5, t), link("odom", body, *on_arc(t, **motion), t)
        return make("tf2_msgs/TFMessage", list(both))

    return every(topic, 20, links)


class Written:
    def __init__(self, file, bag):
        self.text, self.scenario, self._bag = file.read_text(), load_scenario(file), bag
        self.domain, self.marked = build_domain(self.scenario).settings, marked_keys(self.scenario)
        self.vehicle = self.scenario.settings.vehicle.own

    def faults(self):
        """Those of the bag's states after its first half second, as this scenario reads it."""
        domain = build_domain(self.scenario)
        source = domain.robot.states(vehicle_context(self.scenario, domain))
        states = [*states_in(Bag(self._bag), source, vehicle_settings(self.scenario).topics)]
        return {each.fault for each in states[len(states) // 4 :]}


@pytest.fixture
def init(here, tmp_path, monkeypatch):
    """Gives what was written, or else the message of refusal."""
    monkeypatch.setitem(sys.modules, "rclpy", None)

    def run(messages, *flags):
        number = len(list(tmp_path.glob("bag*")))
        bag = write(tmp_path / f"bag{number}", sorted(messages, key=lambda each: each[2]))
        done = here("init", file := tmp_path / f"{number}.yaml", "--bag", bag, *flags)
        if done.returncode == 0:
            return Written(file, bag)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert list(tmp_path.glob("*yaml*")) == []
        return done.stderr

    return run


def test_a_bare_robot_gets_marked_guesses_for_all_that_was_not_seen(init):
    written = init(poses() + scans())
    size = ["body", "length", "width", "centre", "scan.mount"]
    limits = ["max_speed", "max_reverse", "max_turn_rate", "acceleration", "braking"]
    vehicle = ["vehicle.command", "vehicle.command_timeout", "vehicle.topics.cmd_vel"]
    expected = {*(f"domain.{each}" for each in size + limits), *vehicle, "gate.actuation_delay"}
    assert set(written.marked) == expected
    assert written.text.count("# MEASURE: ") == len(expected)
    scan = written.domain.scan
    assert (scan.beams, scan.fov, scan.range, scan.min_range) == (90, 6.283, 3.5, 0.12)
    assert (written.domain.frame, written.domain.places, written.faults()) == (None, {}, {""})


def test_a_nav2_robot_in_a_namespace_beside_another(init):
    def footprint(t):
        x, y, yaw = on_arc(t, 0.4, 0.5)
        corners = complex(x, y) + cmath.rect(1, yaw) * np.array(
            [0.4 + 0.2j, -0.2 + 0.2j, -0.2 - 0.2j, 0.4 - 0.2j, 0.5]
        )
        points = [make("geometry_msgs/Point32", each.real, each.imag, 0) for each in corners]
        return make(
            "geometry_msgs/PolygonStamped", header(t), make("geometry_msgs/Polygon", points)
        )

    messages = poses("/a/odom", speed=0.4, turn=0.5) + poses("/a/odometry/filtered")
    messages += moving("/a/tf", speed=0.4, turn=0.5) + scans("/a/front/scan", "front")
    messages += scans("/a/rear/scan", "rear") + scans("/a/front/scan_filtered", "front")
    mounts = link("base_link", "front", 0.3), link("base_link", "rear", -0.1, 0, math.pi)
    messages += fixed(*mounts, topic="/a/tf_static") + poses("/b/odom") + scans("/b/scan", "rear")
    messages += twists(
        "/a/cmd_vel_nav", "/a/cmd_vel_smoothed", "/a/cmd_vel", "/a/vel", "/b/cmd_vel"
    )
    messages += every("/a/local_costmap/published_footprint", 5, footprint, late_s=0.3)
    written = init(messages)
    assert written.vehicle["topics"] == {
        "cmd_vel": "/a/cmd_vel",
        "odom": "/a/odom",
        "tf": "/a/tf",
        "scan": ["/a/rear/scan", "/a/front/scan"],
    }
    assert (written.vehicle["command"], written.vehicle["controller"]) == (
        "twist",
        "/a/cmd_vel_smoothed",
    )
    for others in ("/b/odom, /a/odometry/filtered", "/a/front/scan_filtered", "/a/cmd_vel_nav"):
        assert f"# also seen: {others}\n" in written.text
    domain = written.domain
    assert domain.footprint == ((0.4, 0.2), (-0.2, 0.2), (-0.2, -0.2), (0.4, -0.2), (0.5, 0))
    assert not {"domain.length", "domain.scan.mount", "vehicle.command"} & set(written.marked)
    assert (domain.frame, domain.max_speed, written.faults()) == ("map", 0.4, {""})
    assert init(messages, "--namespace", "b").vehicle["topics"]["scan"] == "/b/scan"


@pytest.mark.parametrize(("count", "is_taken"), [(2, False), (3, True), (64, True), (65, False)])
def test_a_footprint_that_no_scenario_takes_leaves_the_size_a_guess(init, count, is_taken):
    corners = 0.3 * np.exp(1j * math.tau * np.arange(count) / count)
    points = [make("geometry_msgs/Point32", each.real, each.imag, 0) for each in corners]
    polygon = make("geometry_msgs/Polygon", points)
    footprint = make("geometry_msgs/PolygonStamped", header(0, "base_link"), polygon)
    written = init([*poses(), *scans(), ("/footprint", footprint, at(1))])
    assert len(written.domain.footprint or ()) == count * is_taken
    assert ("domain.length" in written.marked) != is_taken


def test_with_no_odometry_the_pose_is_tfs_or_a_stamped_one(init):
    mount = fixed(link("base_footprint", "laser", 0.1))
    by_tf = init(moving(body="base_footprint", speed=0.5) + mount + scans())
    assert (by_tf.vehicle["pose"], by_tf.vehicle["frames"]) == ("tf", ["map", "base_footprint"])
    assert (by_tf.domain.max_speed, by_tf.faults()) == (0.5, {""})
    stamped = every(
        "/mocap", 20, lambda t: make("geometry_msgs/PoseStamped", header(t), pose(0, 0))
    )
    by_pose = init(stamped + scans(frame="base_link"))
    assert (by_pose.vehicle["topics"]["pose"], by_pose.faults()) == ("/mocap", {""})
    assert "domain.scan.mount" not in by_pose.marked


def test_slow_poses_set_the_period_and_a_late_lidar_the_timeout(init):
    written = init(poses(hz=10) + scans(hz=5, late_s=0.2))
    assert (written.domain.period, written.scenario.settings.policy.period) == (0.1, 0.1)
    assert (written.scenario.gate.state_timeout, written.faults()) == (
        pytest.approx(0.4, abs=0.06),
        {""},
    )


@pytest.mark.parametrize(
    ("motion", "more", "flags", "body", "is_marked"),
    [
        ({"turn": 1.0}, [], [], "rover", False),
        ({"speed": 2.0, "turn": 2.0}, [], [], "racecar", True),
        ({"speed": 2.0}, [], [], "rover", True),
        ({}, twists("/bicycle_steering_controller/reference"), [], "racecar", False),
        ({"speed": 2.0, "turn": 2.0}, [], ["--body", "rover"], "rover", False),
    ],
)
def test_the_body_is_told_by_its_motion_or_its_commands(init, motion, more, flags, body, is_marked):
    written = init(poses(**motion) + scans() + more, *flags)
    assert (written.domain.body, "domain.body" in written.marked) == (body, is_marked)
    assert written.domain.max_speed == (1 if "speed" in motion else 0.2)


def test_a_stop_that_is_worse_than_the_guesses_bounds_them(init):
    def coasting(t):
        return odometry(t, 0, 0, 0, float(np.clip(0.6 - 0.31 * (t - 1.4), 0, 0.6)))

    commands = every("/cmd_vel", 20, lambda t: twist(0.6 * (t < 0.99)), 4)
    written = init(every("/odom", 20, coasting, 4) + scans() + commands)
    assert written.domain.braking == 0.3
    assert written.scenario.gate.actuation_delay == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize(
    ("ranges", "blank", "is_marked"),
    [
        (RECEDING, "no_return", False),
        (np.r_[RECEDING, math.inf], "unknown", False),
        (np.r_[WALLS, np.full(20, math.nan), WALLS], "unknown", True),
    ],
)
def test_a_blank_is_open_space_only_where_the_scans_show_it(init, ranges, blank, is_marked):
    written = init(poses() + scans(ranges=ranges))
    assert (written.domain.scan.blank, "domain.scan.blank" in written.marked) == (blank, is_marked)


def test_a_depth_camera_or_a_cloud_stands_in_for_a_lidar(init):
    def image(t):
        pixels = np.full((6, 8), 2000, "<u2").view("u1").ravel()
        return make("sensor_msgs/Image", header(t, "eye_optical"), 6, 8, "16UC1", 0, 16, pixels)

    whole = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    matrices = np.zeros(0), np.full(9, 4.0), np.zeros(9), np.zeros(12)
    info = make(
        "sensor_msgs/CameraInfo", header(0, "eye_optical"), 6, 8, "", *matrices, 0, 0, whole
    )
    depth = init(poses() + every("/eye/depth/raw", 10, image) + [("/eye/depth/info", info, at(1))])
    assert (depth.domain.scan.source, depth.domain.scan.fov) == ("depth", round(math.pi / 2, 3))
    assert ("domain.surveyed" in depth.marked, depth.faults()) == (True, {""})

    ring = [(2 * math.cos(a), 2 * math.sin(a), 0) for a in np.linspace(-3.14, 3.14, 360)]
    clouds = every("/map_cloud", 10, lambda t: tracks(t, ring, "map", "xyz"))
    clouds += every("/velodyne_points", 10, lambda t: tracks(t, ring, "velodyne", "xyz"))
    cloud = init(poses() + clouds)
    assert cloud.vehicle["topics"]["points"] == "/velodyne_points"
    assert (cloud.domain.scan.source, cloud.domain.scan.fov, cloud.faults()) == (
        "cloud",
        6.283,
        {""},
    )


def test_a_drones_rangers_are_told_by_tf_or_by_name(init):
    def ranger(topic, frame):
        return every(
            topic, 10, lambda t: make("sensor_msgs/Range", header(t, frame), 1, 0, 0, 8, 1)
        )

    down = fixed(link("base_link", "a", rotation=(0, 0.7071, 0, 0.7071)), link("base_link", "b"))
    messages = poses() + scans() + down + ranger("/tof", "a") + ranger("/top", "b")
    written = init(messages, "--body", "uav")
    assert (written.vehicle["topics"]["range_down"], written.domain.vertical_range) == ("/tof", 8)
    assert "domain.headroom" in written.marked
    written = init(messages + ranger("/sonar_up", "c"), "--body", "uav")
    assert written.vehicle["topics"]["range_up"] == "/sonar_up"
    assert "domain.headroom" not in written.marked


@pytest.mark.parametrize(
    "name", ["yes", "a: b # MEASURE\ngate: {x:[1]}", '\x1b[2J"\\\u2028\xa0é😀']
)
def test_names_stay_text(init, name):
    others = poses(f"/z/{name}")
    written = init(
        every("/tf", 20, lambda t: make("tf2_msgs/TFMessage", [link(name, "base_link", t=t)]))
        + scans(f"/{name}", f"{name}_laser")
    )
    assert (written.vehicle["frames"][0], written.vehicle["topics"]["scan"]) == (name, f"/{name}")
    written = init(poses() + scans() + others)
    assert "vehicle.topics.odom" not in written.marked
    assert all(line.isprintable() for line in written.text.split("\n"))


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        (scans, "no pose came; a scenario needs a nav_msgs/Odometry"),
        (poses, "no range sensor came; a scenario needs a sensor_msgs/LaserScan"),
        (
            lambda: poses(seconds=0.1) + scans(),
            "under 5 poses with stamps that differ came on /odom",
        ),
        (lambda: poses(hz=1, seconds=6) + scans(), "poses came at 1 Hz on /odom"),
        (lambda: poses() + scans(ahead_s=100), "/scan is stamped 100.0 s after the poses"),
        (
            lambda: (
                poses() + scans() + fixed(link("base_link", "laser", rotation=(0, 0.2, 0, 0.98)))
            ),
            "/scan is of no use: TF tilts the frame 'laser' by 23°",
        ),
        (lambda: poses() + scans() + fixed(link("base_link", "laser", 2)), "robot: domain.length"),
    ],
)
def test_what_is_lacking_is_named_and_nothing_is_written(init, messages, problem):
    assert problem in init(messages())


def test_a_file_is_replaced_only_by_force_and_bad_arguments_come_first(here, tmp_path):
    bag, file = (
        write(tmp_path / "bag", sorted(poses() + scans(), key=lambda x: x[2])),
        tmp_path / "a.yaml",
    )
    assert "guesses marked MEASURE" in here("init", file, "--bag", bag).stdout
    file.write_text(mine := file.read_text().replace("0.7", "0.4"))
    for arguments, problem in [
        ([file, "--bag", bag], "add --force"),
        ([file, "--force", "--bag", tmp_path / "none"], "no such bag"),
        ([file, "--force", "--bag", tmp_path], "holds no .db3 or .mcap file"),
        ([file, "--force", "--bag", bag, "--seconds", "nan"], "--seconds"),
        ([bag / "a.mcap", "--bag", bag], "name a .yaml file"),
    ]:
        done = here("init", *arguments)
        assert (done.returncode, problem in done.stderr, file.read_text()) == (2, True, mine)
    assert here("init", file, "--bag", bag, "--force").returncode == 0
    assert "0.7" in file.read_text()


def test_a_starting_gate_names_the_guesses_that_are_left(tmp_path, caplog):
    file = tmp_path / "robot.yaml"
    file.write_text(
        "extends: turtlebot\ndomain:\n  length: 0.7  # MEASURE: m\n  braking: 0.5  # MEASURE\n"
    )

    def warnings(keys):
        caplog.clear()
        scenario, ports = load_scenario(file, keys), GatePorts(print, print)
        build_gate_host(scenario, build_domain(scenario), SimulatorLink(print), ports, "")
        return [message.partition("marked ")[2] for message in caplog.messages]

    assert warnings({}) == ["MEASURE: domain.length, domain.braking"]
    assert warnings({"policy": "external", "domain.length": 0.4}) == ["MEASURE: domain.braking"]
    assert warnings({"domain.length": 0.4, "domain.braking": 1}) == []


def test_only_the_beginning_of_a_long_bag_is_read(tmp_path):
    bag = write(tmp_path / "drive", poses(seconds=3))
    (bag / "metadata.yaml").unlink()
    next(bag.glob("*.mcap")).rename(bag / "drive_0.mcap")
    (bag / "drive_1.mcap").write_text("never opened")
    assert len(read_bag(bag, "", 1.01).topics["/odom"].messages) == 21

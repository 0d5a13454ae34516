"""Navigation's messages on real rclpy, and its nodes with a simulator and with a robot."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from support import at, events, flags, run_json
from support.outsider import NEARBY, PATIENT, Rover, built, messages_of, running, seen_from, sent

from twinpilot.domains.navigation.robot.ranges import VERTICAL_TOPICS, read_laser_scan
from twinpilot.records.reader import Record
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Command, Goal, GoalChange, Mission, Orders
from twinpilot.vehicles.topics.goals import goal_in
from twinpilot.vehicles.topics.messages import read_range, stamp_ns_of
from twinpilot.vehicles.topics.poses import read_odometry

pytestmark = pytest.mark.usefixtures("ros")

ROBOT = {"vehicle": "ros", "policy": "straight"}


def test_a_drones_state_survives_its_messages():
    domain, states, _ = built("uav")
    readings = seen_from(domain, 1, -2, 2.5, 1.2) | {
        "tilt": np.array([0.2, -0.3]),
        "velocity": np.array([2.0, -0.5, 0.3, 1.1]),
        "vertical": np.array([1.25, 3.5]),
        "battery": np.array([0.4]),
    }
    readings["scan"][:3] = math.nan, -math.inf, math.inf
    messages = states.encode(readings, 5)
    assert (
        list(messages) == list(states.topics) == ["odom", "scan", *VERTICAL_TOPICS, "battery_state"]
    )
    odom, scan, *vertical, battery = received = list(map(sent, messages.values()))
    assert set(map(stamp_ns_of, received)) == {5}
    back = read_odometry(odom) | read_laser_scan(scan) | {"vertical": [*map(read_range, vertical)]}
    back["battery"] = [battery.percentage]
    assert back.keys() == readings.keys()
    for name, values in readings.items():
        assert back[name] == pytest.approx(values, abs=1e-5, nan_ok=True), name


def test_a_twist_in_the_tilted_body_frame_is_levelled():
    from nav_msgs.msg import Odometry

    nose_down = Odometry()
    nose_down.pose.pose.orientation.y = math.sin(math.radians(15))
    nose_down.pose.pose.orientation.w = math.cos(math.radians(15))
    nose_down.twist.twist.linear.x = 2.0
    assert read_odometry(nose_down)["velocity"] == pytest.approx([math.sqrt(3), 0, -1, 0])
    nose_down.pose.pose.orientation.w = 0.0
    assert math.isnan(read_odometry(nose_down)["pose"][3])


@pytest.mark.parametrize(
    ("name", "setpoint", "twist"),
    [
        ("rover", (np.float32(1), -2), (1, 0, 0, -2)),
        ("racecar", (-0.66, 0.3), (-0.66, 0, 0, -2 * math.tan(0.3))),
        ("uav", (1, 2, -1, 0.5), (1, 2, -1, 0.5)),
    ],
)
def test_a_setpoint_survives_its_twist(name, setpoint, twist):
    commands = built(name)[2]
    message = sent(commands.encode(setpoint, 5))
    linear = message.twist.linear
    assert (linear.x, linear.y, linear.z, message.twist.angular.z) == pytest.approx(twist)
    assert commands.decode(message) == pytest.approx(setpoint)
    linear.x = math.nan
    assert commands.decode(message) == ()


@pytest.mark.parametrize(
    ("name", "z", "height_m"),
    [("rover", 2, 0), ("uav", 0, 1.2), ("uav", 2, 2), ("uav", -1, 0)],
)
def test_a_goal_pose_becomes_a_goal(name, z, height_m):
    domain = built(name)[0]
    assert goal_in(goal_pose(3, 4, z), domain) == (3, 4, height_m, 0)
    assert goal_in(goal_pose(3, 4, z), replace(domain, robot=None)) == (3, 4, z)
    with pytest.raises(InputError, match="in the frame 'moon'"):
        goal_in(goal_pose(3, 4, z, "moon"), domain)
    with pytest.raises(InputError, match="not finite"):
        goal_in(goal_pose(3, math.inf, z), domain)


def goal_pose(x, y, z=0, frame="odom"):
    from geometry_msgs.msg import PoseStamped

    from twinpilot.domains.navigation.ros.messages import pose_at
    from twinpilot.nodes.messages import header

    return PoseStamped(header=header(0, frame), pose=pose_at(x, y, z, 0))


def drive_a_robot(domain, states, scans_until_s):
    """Odometry at 50 Hz on an arc, and a scan at 8 Hz that comes 60 ms after it was taken."""

    def truth(t):
        return seen_from(domain, math.sin(t), 1 - math.cos(t), t)

    arrivals = [(t, "odom", t) for t in np.arange(0, 2, 0.02)]
    arrivals += [(t + 0.06, "scan", t) for t in np.arange(0.003, scans_until_s, 0.125)]
    for _, topic, t in sorted(arrivals):
        if state := states.receive(topic, messages_of(domain, truth(t), 100 + t)[topic], 0):
            yield t, state, truth(t)


def test_a_slow_lidars_scan_is_moved_to_each_ticks_pose():
    domain, states, _ = built("rover", **ROBOT)
    ticks = list(drive_a_robot(domain, states, scans_until_s=2))
    assert len(ticks) == pytest.approx(40, abs=2)
    for _, state, truth in ticks[5:]:
        assert state.fault + domain.sensors.fault(state.readings) == ""
        ours, true = state.readings["scan"], truth["scan"]
        near = (true < 4) & ~np.isnan(ours)
        assert np.mean(np.abs(ours[near] - true[near]) < 0.05) > 0.95
        assert np.isnan(ours[-5:]).all()  # it has turned left since, toward what it had not seen
        assert np.isnan(ours).mean() < 0.1


def test_a_scan_that_stops_does_not_pass_as_fresh():
    domain, states, _ = built("rover", **ROBOT)
    for t, state, _ in drive_a_robot(domain, states, scans_until_s=1):
        if t < 0.06:
            assert state.fault == "no scan message has come"
        if t > 0.15:
            assert bool(domain.sensors.fault(state.readings)) == (t - 0.878 > 0.2)
    assert "s before the odometry, and may be up to 0.2 s" in state.fault


def state_with(domain, states, **messages):
    for topic, message in messages.items():
        message.header.stamp.sec = 7
        states.receive(topic, sent(message), 0)
    return states.receive("odom", messages_of(domain, seen_from(domain), 7)["odom"], 0)


CAMERA = {"domain.scan.fov": 1.2, "domain.scan.beams": 9, "domain.scan.height": 0.4}


@pytest.mark.parametrize(
    ("encoding", "pixel", "value"), [("16UC1", "<u2", 2500), ("32FC1", ">f4", 2.5)]
)
def test_a_depth_image_stands_in_for_the_scan(encoding, pixel, value):
    from sensor_msgs.msg import Image

    domain, states, _ = built("rover", **ROBOT, **CAMERA, **{"domain.scan.source": "depth"})
    padded = np.ones((24, 40), pixel)
    padded[:, :32], padded[:, :8] = value, 0
    image = Image(height=24, width=32, step=padded.strides[0], data=padded.tobytes())
    image.encoding, image.is_bigendian = encoding, int(pixel[0] == ">")
    scan = state_with(domain, states, depth=image).readings["scan"]
    assert scan[4] == pytest.approx(2.5, abs=0.01)
    assert (np.isnan(scan[-1]), np.isnan(scan[0])) == (True, False)  # the left has no depth

    for field, wrong, problem in [("encoding", "rgb8", "not 'rgb8'"), ("height", 25, "less data")]:
        domain, states, _ = built("rover", **ROBOT, **CAMERA, **{"domain.scan.source": "depth"})
        broken = sent(image)
        setattr(broken, field, wrong)
        assert problem in state_with(domain, states, depth=broken).fault


@pytest.mark.parametrize(
    ("frame", "point"), [("lidar", (3, 3, 0)), ("camera_optical_frame", (-3, 0, 3))]
)
def test_a_cloud_stands_in_for_the_scan(frame, point):
    from sensor_msgs.msg import PointCloud2, PointField

    settings = ROBOT | {"domain.scan.source": "cloud", "domain.scan.beams": 7}
    domain, states, _ = built("rover", **settings)
    rows = np.array([[*point, 99, 99], [math.nan] * 5], "<f4")
    fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate("xyz")
    ]
    cloud = PointCloud2(height=2, width=1, point_step=16, row_step=20, data=rows.tobytes())
    cloud.fields, cloud.header.frame_id = fields, frame
    expected = [math.nan] * 4 + [math.hypot(3, 3)] + [math.nan] * 2
    scan = state_with(domain, states, points=cloud).readings["scan"]
    assert scan == pytest.approx(expected, nan_ok=True)

    for field, wrong, problem in [("fields", fields[:2], "x, y, z"), ("row_step", 64, "less data")]:
        domain, states, _ = built("rover", **settings)
        broken = sent(cloud)
        setattr(broken, field, wrong)
        assert problem in state_with(domain, states, points=broken).fault


def test_a_robots_rangers_are_unknown_until_they_speak():
    from twinpilot.domains.navigation.ros.messages import range_of

    domain, states, _ = built("uav", **ROBOT, **{"domain.scan.source": "none"})
    readings = state_with(domain, states, range_up=range_of(65.0, 4.0, "up", 0)).readings
    assert readings["vertical"] == pytest.approx(
        [math.nan, 4.0], nan_ok=True
    )  # as far as it reaches
    assert (list(states.topics)[:3], domain.sensors.fault(readings)) == (
        ["odom", *VERTICAL_TOPICS],
        "",
    )


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("vehicle.topics.scna", "front", "did you mean 'scan'"),
        ("vehicle.topics.scan", "my scan", "not a valid topic name"),
        ("vehicle.topic", {}, "did you mean 'topics'"),
    ],
)
def test_a_mistake_in_a_robots_topics_is_named(key, value, message):
    from twinpilot.nodes.table import Parameters, preflight

    settings = json.dumps({"vehicle.name": "ros", "policy": "straight", key: value})
    with pytest.raises(InputError, match=message):
        preflight(Parameters("rover", settings).run())


@pytest.mark.slow
@pytest.mark.required
def test_a_drone_takes_off_and_lands_on_its_goal_in_each_episode(tmp_path):
    settings = flags(NEARBY | {"sim.goal": [1.5, 0, 0], "domain.cruise_height": 0.7})
    summary = run_json("run", "uav", "--ros", "--episodes", 2, "--record", tmp_path, *settings)
    assert (summary["successes"], summary["endings"]) == (2, {"goal_reached": 2})
    entries = list(Record(tmp_path).entries())
    for stream in ("pilot", "gate"):
        assert events(entries, stream, Goal) == [Goal(each, (1.5, 0, 0)) for each in (0, 1)]


@pytest.mark.slow
@pytest.mark.required
def test_a_simulated_rover_waits_for_its_mission_and_takes_another_while_moving(tmp_path):
    settings = NEARBY | {"domain.places": {"far": [25, 0], "near": [3, 0], "crane": [9, 4]}}
    settings |= {"mission.model": "null", "mission.say": "go far; max 0.3 m/s; avoid crane"}
    with running("rover", tmp_path, settings) as operator:
        operator.watch_displays()
        operator.until(lambda: operator.markers(), "the first tick")
        assert operator.markers()["no_go"].points
        operator.say("go near; max 1 m/s")
        summary = json.loads(operator.process.communicate(timeout=120)[0])
    assert (summary["successes"], summary["missions_accepted"]) == (1, 2)
    entries = [entry for entry in Record(tmp_path).entries() if entry.stream == "gate"]
    kinds = [type(entry.event) for entry in entries]
    assert kinds.index(Orders) < kinds.index(Command)
    assert events(entries, "gate", Orders)[1].mission == Mission(("near",), ("crane",), 1.0)


@pytest.mark.slow
@pytest.mark.required
def test_rviz_sees_a_car_and_sends_it_elsewhere_and_a_goal_that_is_given_up_ends_nothing(tmp_path):
    from std_msgs.msg import String

    from twinpilot.nodes.base import LATCHED

    settings = NEARBY | {"planner.proposer": "uniform", "sim.goal": [60, 0], "domain.max_speed": 1}
    settings |= {"domain.no_go.pond": {"centre": [0, 5], "radius": 1}}
    with running("racecar", tmp_path, settings) as rviz:
        rviz.watch_displays()
        rviz.until(lambda: any(path.poses for path in rviz.seen["plan"]), "a plan")
        rviz.until(lambda: rviz.seen["local_map"] and rviz.markers(), "the map and the envelope")
        grid = rviz.seen["local_map"][-1]
        assert (grid.header.frame_id, 0 in grid.data) == ("odom", True)
        assert len(grid.data) == grid.info.width * grid.info.height
        assert all(rviz.markers()[name].points for name in ("body", "envelope", "goal", "no_go"))
        rviz.send_goals(goal_pose(0, 5))
        rviz.watch("outcome", String, LATCHED)
        rviz.until(lambda: String(data="goal_forbidden") in rviz.seen["outcome"], "the outcome")
        shown = len(rviz.seen["envelope"])
        rviz.until(lambda: len(rviz.seen["envelope"]) > shown + 10, "it to go on, at rest")
        rviz.interrupt()
    entries = list(Record(tmp_path).entries())
    for stream in ("pilot", "gate"):
        assert [goal.position for goal in events(entries, stream, Goal)] == [(60, 0), (0, 5)]


@pytest.mark.slow
@pytest.mark.required
def test_a_real_rover_is_engaged_and_stops_when_its_lidar_does(tmp_path):
    settings = {"vehicle.name": "ros", "vehicle.topics.scan": "front/scan", "policy": "straight"}
    settings |= {"vehicle.handover": 60}
    settings |= PATIENT | {"planner.proposer": "none", "domain.max_speed": 0.5}
    settings |= {
        "domain.places": {"dock": [4, 0]},
        "mission.model": "null",
        "mission.say": "go dock",
    }
    with running("rover", tmp_path, settings) as rviz:
        rover, call = Rover(rviz), rviz.call
        rviz.watch_displays()
        rviz.until(lambda: call("engage").message == "no scan message has come", "a refusal")
        rover.scanning = True
        rviz.until(lambda: call("engage").success, "engaging")
        rviz.until(lambda: any(m.header.frame_id == "wheels" for m in rviz.markers().values()), "")
        rviz.send_goals(goal_pose(9, 9, frame="map"))
        rviz.until(lambda: len(rover.commands) > 20, "commands")
        assert rover.x == 0
        rviz.hears("Go to dock, and hold there. To start, call confirm_mission.")
        assert call("confirm_mission").success
        rviz.send_goals(goal_pose(2.5, 0, frame="wheels"))
        rviz.until(lambda: rover.speed() > 0, "it to set off")
        rover.scanning = False
        rviz.until(lambda: rover.speed() == 0, "it to stop")
        rover.scanning = True
        rviz.until(lambda: rover.x > 2.1 and rover.speed() == 0, "it to arrive")
        rviz.until(lambda: rviz.markers()["scan"].points, "the scan's markers")
        rviz.say("go dock")
        rviz.until(lambda: call("confirm_mission").success, "the mission to be read")
        rviz.until(lambda: rover.speed() > 0, "it to set off for the dock")
        rviz.say("Stop!")
        rviz.hears("Stopping.")
        rviz.until(lambda: rover.speed() == 0, "it to stop when told")
        assert not call("confirm_mission").success
        rviz.send_goals(goal_pose(9, 0, frame="wheels"))
        rviz.hears("a goal lifts no stop")
        assert rover.speed() == 0
        rviz.say("resume")
        rviz.hears("Carry on.")
        assert call("confirm_mission").success
        rviz.until(lambda: rover.speed() > 0, "it to set off again")
        err = rviz.interrupt()
        assert rover.speed() == 0
    assert err.count("goal refused: it is in the frame 'map'") == 1
    assert "invalid_state the last scan message is stamped" in err
    entries = list(Record(tmp_path).entries())
    assert [change.fate for change in events(entries, "pilot", GoalChange)] == ["goal_reached"]
    *driving, last = events(entries, "gate", Command)
    assert "stopped" in [each.reason for each in driving]
    assert (driving[-1].setpoint[0] > 0, last.reason) == (True, "shutdown")


class Tracker:
    """A user's tracker on the rover's clock, which sees one person walk away on the right."""

    def __init__(self, outsider, rover):
        from sensor_msgs.msg import PointCloud2

        self._rover, self.frame = rover, "camera"
        self.topic = outsider.node.create_publisher(PointCloud2, "people", 1)
        outsider.node.create_timer(0.1, self._tick)

    def _tick(self):
        from sensor_msgs.msg import PointCloud2, PointField

        from twinpilot.nodes.messages import header

        if self.frame is None:
            return
        rows = np.array([[1, -4, 0, 0, -1, 0.5], [math.nan] * 6], "<f4")
        cloud = PointCloud2(height=1, width=2, point_step=24, row_step=48, data=rows.tobytes())
        cloud.header = header(at(self._rover.stamp_s), self.frame)
        cloud.fields = [
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(["x", "y", "z", "vx", "vy", "radius"])
        ]
        self.topic.publish(cloud)


@pytest.mark.slow
@pytest.mark.required
def test_a_real_rover_takes_tracks_shows_them_and_drives_on_without(tmp_path, here):
    settings = ROBOT | PATIENT | {"planner.proposer": "none", "domain.max_speed": 0.1}
    settings |= {"vehicle.topics": {"scan": "front/scan", "tracks": "people"}}
    settings |= {"vehicle.handover": 60, "mission.model": "null"}
    with running("rover", tmp_path, settings) as rviz:
        rover = Rover(rviz)
        rover.scanning, tracker = True, Tracker(rviz, rover)
        rviz.watch_displays()
        rviz.until(lambda: tracker.topic.get_subscription_count() == 2, "the pilot and the gate")
        rviz.until(lambda: rviz.call("engage").success, "engaging")
        rviz.send_goals(goal_pose(4, 0, frame="wheels"))
        rviz.until(lambda: rover.x > 0.05 and rviz.markers(), "it to set off")
        assert not rviz.markers()["movers"].points
        tracker.frame = "wheels"
        rviz.until(lambda: rviz.markers()["movers"].points, "the person's marker")
        ends = np.array([(each.x, each.y) for each in rviz.markers()["movers"].points])
        assert np.ptp(ends, axis=0) == pytest.approx([1, 1.5])  # the disc, and one second's way
        tracker.frame = None
        rviz.until(lambda: not rviz.markers()["movers"].points, "the track to lapse")
        lapsed_at = rover.x
        rviz.until(lambda: rover.x > lapsed_at + 0.05, "it to drive on")
        err = rviz.interrupt()
    for words in ("in the frame 'camera'", "x or y is NaN", "the tracker is silent"):
        assert err.count(words) == 1, words
    assert here.json("replay", tmp_path)["same"]

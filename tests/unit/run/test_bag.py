"""Shadow mode over bags, which are written here with rosbags and no ROS."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import yaml
from rosbags.rosbag2 import StoragePlugin
from support import events, write_linear
from support.bags import goal, header, odometry, scan, tracks, write

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.nodes.table import bag_states
from twinpilot.run.episodes import Run
from twinpilot.run.shadow import shadow_bag
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending
from twinpilot.runtime.types import Command, Goal, State

STRAIGHT = {"policy": "straight", "planner.proposer": "none", "mission.model": None}


def as_humble_writes_it(path):
    """With neither definitions nor hashes of its types."""
    with closing(sqlite3.connect(next(path.glob("*.db3")))) as database, database:
        database.execute("DROP TABLE message_definitions")
        database.execute("ALTER TABLE topics DROP COLUMN type_description_hash")
        database.execute("UPDATE schema SET schema_version = 3, ros_distro = 'humble'")
    metadata = yaml.safe_load((path / "metadata.yaml").read_text())
    (information,) = metadata.values()
    information["version"] = 5
    for topic in information["topics_with_message_count"]:
        del topic["topic_metadata"]["type_description_hash"]
    (path / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return path


def driven(world, setpoints):
    """A person's drive of the race car in pybullet, as its drivers publish it."""
    settings = {"sim.world": world, "sim.start": [0, 0], "sim.heading": 0, "sim.goal": [25, 0]}
    scenario, messages = load_scenario("racecar", settings), []
    with closing(build_simulator(scenario, build_domain(scenario))) as simulator:
        simulator.reset(0)
        for tick, setpoint in enumerate(setpoints):
            seen, time_s = simulator.step(setpoint).readings, 0.05 * tick
            motion = (*seen["pose"][[0, 1, 3]], *seen["velocity"][[0, 3]])
            messages += [("/scan", scan(time_s, seen)), ("/odom", odometry(time_s, *motion))]
    return messages


@pytest.fixture(scope="module")
def drive():
    """Three seconds straight ahead, at half the speed that the scenario allows."""
    return driven("empty", [(1.0, 0.0)] * 60)


def shadow(path, name="f1tenth", settings=STRAIGHT):
    entries = []
    run = Run(load_scenario(name, settings), 1, 0, realtime=False, render=False)
    shadow_bag(run, path, entries.append, bag_states)
    return entries


def differences(entries):
    return events(entries, "vehicle", Ending)[0].figures


def test_every_form_of_bag_gives_the_same_commands(drive, tmp_path):
    mcap = write(tmp_path / "mcap", drive)
    sqlite = write(tmp_path / "sqlite", drive, StoragePlugin.SQLITE3)
    humble = as_humble_writes_it(write(tmp_path / "humble", drive, StoragePlugin.SQLITE3))
    namespaced = write(tmp_path / "namespaced", [(f"/car{topic}", m) for topic, m in drive])
    forms = [sqlite, humble, namespaced, mcap / "metadata.yaml", *tmp_path.glob("[mh]*/*.[md]*")]
    expected = events(shadow(mcap), "gate", Command)
    assert (len(forms), len(expected)) == (6, 61)
    for path in forms:
        assert events(shadow(path), "gate", Command) == expected, path


def test_with_no_goal_in_the_bag_the_policy_follows_the_driver_and_is_compared(drive, tmp_path):
    entries = shadow(write(tmp_path / "bag", drive))
    (aim,) = events(entries, "pilot", Goal)
    assert aim.position == pytest.approx((2.6, 0), abs=0.3)
    figures = differences(entries)
    assert figures["speed_difference_mps"].max() == pytest.approx(1, abs=0.15)
    assert np.median(figures["yaw_rate_difference"]) < 0.1


def test_the_bags_own_goal_is_used_from_when_it_came(drive, tmp_path, caplog):
    entries = shadow(write(tmp_path / "left", [*drive[:60], goal(1.5, 3, 9), *drive[60:]]))
    assert events(entries, "pilot", Goal) == [Goal(0, (3, 9))]
    turning = differences(entries)["yaw_rate_difference"]
    assert (len(turning), np.median(turning) > 0.5) == (27, True)

    entries = shadow(write(tmp_path / "foreign", [goal(0, 3, 9, "map"), *drive]))
    assert abs(events(entries, "pilot", Goal)[0].position[1]) < 0.1
    assert "a goal in the bag is ignored: it is in the frame 'map'" in caplog.text


def test_a_pause_gives_the_backup_and_a_slow_pose_a_warning(drive, tmp_path, caplog):
    entries = shadow(write(tmp_path / "paused", drive[:40] + drive[80:]))
    assert "state_timeout" in {command.reason for command in events(entries, "gate", Command)}
    assert "states come every" not in caplog.text
    shadow(write(tmp_path / "slow", [each for i, each in enumerate(drive) if i % 4 < 2]))
    assert "states come every 0.1 s, not every 0.05 s" in caplog.text


def late(messages):
    for topic, message in messages:
        stamp = header(0.0 if topic == "/odom" else 7.0)
        yield topic, type(message)(**vars(message) | {"header": stamp})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: [], "the bag holds no messages"),
        (lambda drive: drive[1::2], "no topic 'scan'; none of its topics holds sensor_msgs/Laser"),
        (
            lambda drive: [(topic.replace("scan", "lidar"), m) for topic, m in drive],
            "no topic 'scan'; set vehicle.topics.scan to /lidar",
        ),
        (
            lambda drive: [("/odom", goal(0, 1, 1)[1]), *drive[::2]],
            "/odom holds geometry_msgs/PoseStamped, and should hold nav_msgs/Odometry",
        ),
        (late, "no drive to shadow: the last scan message is stamped 7.00 s after the odometry"),
        (lambda drive: drive[:2] * 9, "no drive to shadow: its stamps do not advance"),
    ],
)
def test_a_bag_that_does_not_fit_gets_one_message(drive, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        shadow(write(tmp_path / "bag", change(drive)))


@pytest.mark.parametrize("storage", list(StoragePlugin))
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_bag_that_was_cut_off_gets_one_message(drive, tmp_path, storage, share):
    (file,) = write(tmp_path / "bag", drive, storage).glob("bag*")
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    for path in (file, file.parent):
        with pytest.raises(InputError, match=r"cannot be read as a ROS 2 bag: .* was cut off"):
            shadow(path)


def test_the_command_shadows_a_highway_drive_with_no_ros(tmp_path):
    """The driver holds 25 m/s toward a slow car, with others alongside."""
    messages = []
    for time_s in np.arange(0, 6, 0.1):
        beside = [(25 * time_s, y, 25, 0) for y in (0, -8)]
        messages.append(("/tracks", tracks(time_s, [(45 + 20 * time_s, -4, 20, 0), *beside])))
        messages.append(("/odom", odometry(time_s, 25 * time_s, -4, 0, 25)))
    program = "import sys; sys.modules['rclpy'] = None; from twinpilot.cli.main import main; main()"
    arguments = ["run", "highway", "--bag", write(tmp_path / "bag", messages), "--json"]
    arguments += ["--set", "domain.grip=6"]
    arguments += ["--record", tmp_path, "--set", "planner.proposer=none"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["ticks"], summary["mean_speed"], summary["backups"]) == (6, 25, 0)
    assert summary["figures"]["speed_difference_mps"]["most"] == 5
    assert summary["figures"]["lane_difference"]["count"] == 5


def test_a_generic_robots_bag_is_read_through_its_wiring(ros, drive, tmp_path):
    write_linear(tmp_path / "p.onnx", [[2.0]])
    (tmp_path / "s.yaml").write_text(
        "domain: {name: generic, period: 0.05,\n"
        "  readings: {speed: {topic: odom, type: nav_msgs/Odometry, size: 1,\n"
        "                     field: twist.twist.linear.x}},\n"
        "  command: {size: 1, low: -9, high: 9, backup: 0}}\n"
        "vehicle: ros\npolicy: p.onnx\n"
    )
    entries = shadow(write(tmp_path / "bag", drive), tmp_path / "s.yaml", {})
    speeds = [state.readings["speed"][0] for state in events(entries, "gate", State)]
    sent = [command.setpoint[0] for command in events(entries, "gate", Command)[:-1]]
    assert (len(sent), sent) == (60, pytest.approx(2 * np.array(speeds), abs=1e-5))

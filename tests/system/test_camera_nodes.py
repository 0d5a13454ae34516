"""A camera's images, and thrust and body rates, on real rclpy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import environment, events, flags, run_json, wait_until
from support.outsider import PATIENT, built, sent

from twinpilot.nodes.isolation import confine
from twinpilot.records.reader import Record
from twinpilot.runtime.thrust_and_rates import HOLD, HOVER
from twinpilot.runtime.types import State

pytestmark = pytest.mark.usefixtures("ros")

MOUNT = [0.1, -0.05, 0.02, 0.1, 0.3, -0.2]
CAMERA = {"domain.camera.images": ["depth", "colour"], "domain.camera.mount": MOUNT}
DRIVER = """
import sys
import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("driver")
qos = 2 if sys.argv[2] == "reliable" else qos_profile_sensor_data
publisher, image = node.create_publisher(Image, sys.argv[1], qos), Image(data=bytes(640 * 480 * 4))
node.create_timer(0.03, lambda: publisher.publish(image))
rclpy.spin(node)
"""


def test_a_simulators_images_are_read_back_as_a_robots(car_messages):
    from tf2_msgs.msg import TFMessage

    domain, simulated, _ = built("uav-depth", **CAMERA)
    rng, shapes = np.random.default_rng(0), domain.settings.camera.shapes
    readings = domain.sensors.example() | {
        "depth": rng.uniform(1, 5, shapes["depth"]).astype("f4"),
        "image": rng.integers(0, 256, shapes["image"], "u1"),
        "intrinsics": np.array([40.0, 41, 38, 22]),
    }
    messages = simulated.encode(readings, 5)
    _, robot, _ = built("uav-depth", vehicle="ros", **CAMERA | {"domain.camera.mount": [0] * 6})
    robot.receive("/tf_static", sent(TFMessage(transforms=simulated.mounts(5))), 0)
    for topic in ("camera_info", "depth", "image", "odom"):
        state = robot.receive(topic, sent(messages[topic]), 0)
    for name in ("depth", "image", "intrinsics", "camera_mount"):
        assert np.allclose(state.readings[name], readings[name], rtol=0, atol=1e-9), name


def test_thrust_and_rates_survive_their_messages():
    domain, states, commands = built("uav-rates")
    for setpoint in (HOLD, HOVER, (12.0, 0.5, -1.0, 0.25)):
        assert commands.decode(sent(commands.encode(setpoint, 5))) == setpoint
    assert commands.decode(commands.encode((np.nan, 0.0, 0.0, 0.0), 5)) == ()
    readings = domain.sensors.example() | {"body_rates": np.array([0.1, 0.2, 0.3])}
    turning = states.encode(readings, 5)["odom"].twist.twist.angular
    assert (turning.x, turning.y, turning.z) == (0.1, 0.2, 0.3)


@pytest.mark.parametrize(("size", "fault"), [(6, ""), (5, "set its reading's size to 6")])
def test_a_mapped_reading_takes_an_images_pixels(size, fault):
    from twinpilot.domains.navigation.ros.cameras import image_of
    from twinpilot.nodes.topic_map import MappedStates
    from twinpilot.runtime.topic_map import ReadingTopic, TopicMap
    from twinpilot.vehicles.clock import RobotClock

    mapped = ReadingTopic(topic="eye", type="sensor_msgs/Image", field="data", size=size)
    states = MappedStates(TopicMap({"depth": mapped}, mapped), 0.1, RobotClock())
    state = states.receive("eye", image_of(np.arange(6, dtype="u2").reshape(2, 3) * 500, 5), 0)
    assert state.fault.partition("; ")[2] == fault
    assert fault or state.readings["depth"] == pytest.approx(np.arange(6) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("offer", ["reliable", "best effort"])
def test_large_images_come_from_a_reliable_driver_and_through_our_own_profile(offer):
    from sensor_msgs.msg import Image

    from twinpilot.nodes.survey import surveying

    variables, topic = environment(), f"/camera_{os.getpid()}_{offer[0]}"
    if offer != "reliable":
        confine(variables, built("uav", **{"domain.camera": {}})[0])
    command = [sys.executable, "-c", DRIVER, topic, offer]
    with surveying() as survey, subprocess.Popen(command, env=variables) as driver:
        traffic = survey.listen(topic, Image, lambda *_: None)
        try:
            wait_until(lambda: survey.wait(0.05) or len(traffic.arrivals_ns) >= 30, "images")
        finally:
            driver.terminate()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "reading"), [("uav-depth", "depth"), ("uav-rates", "body_rates")])
def test_a_drone_flies_over_ros_and_its_record_replays(name, reading, tmp_path):
    settings = flags(PATIENT | {"sim.time_limit": 3})
    assert run_json("run", name, "--ros", "--record", tmp_path, *settings)["ticks"] > 20
    states = events(Record(tmp_path).entries(), "pilot", State)
    assert all(reading in each.readings for each in states)
    assert states[-1].readings["pose"][2] > 0.3
    assert run_json("replay", tmp_path)["same"]

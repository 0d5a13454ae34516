"""The shipped ROS vehicles, driven in pybullet over real messages."""

import math
import signal
import time
from contextlib import closing

import pytest
from support import at, events
from support.rig import Rig
from system.test_navigation_nodes import PATIENT, goal_pose, running

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.records.reader import Record
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import POSE_JUMPED, Command, GoalChange, Source
from twinpilot.runtime.vehicle import Manual
from twinpilot.vehicles.clock import RobotClock
from twinpilot.vehicles.topics.messages import stamp_ns_of

pytestmark = pytest.mark.usefixtures("car_messages")

SCENARIOS = ("f1tenth", "f1tenth-gym", "steering-controller", "turtlebot")


def rig_for(name, settings, **options):
    from support.peers.ros import Peer

    return closing(Rig(Peer(name, settings, **options)))


def drive_through_a_forest(name, seed, settings):
    """The turtlebot's lidar turns five times a second, and delivers a turn late."""
    with rig_for(name, settings, seed=seed, scan_steps=8 if name == "turtlebot" else 1) as rig:
        robot = rig.peer.robot
        rig.engage()
        rig.run(0.1)
        rig.head_for(*robot.simulator.goal)
        rig.until(lambda: robot.last.done, seconds=400)
        assert robot.last.reason == "goal_reached"
        assert [change.mode for change in rig.events(ModeChange)] == [Mode.ENGAGING, Mode.ENGAGED]
        return robot


def test_the_race_car_reaches_its_goal_over_ackermann_messages():
    robot = drive_through_a_forest("f1tenth", 0, {})
    assert robot.last.figures["closest_approach_m"] < 1  # so there was something in the way
    assert max(robot.speeds) == pytest.approx(2, abs=0.1)
    assert {message.header.frame_id for message in robot.commands} == {"base_link"}


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_each_scenario_reaches_its_goal_with_its_own_command_timeout(name):
    print(name, drive_through_a_forest(name, 1_000_000, {"sim.time_limit": 300}).last.figures)


@pytest.mark.parametrize("pose", ["odom", "pose"])
def test_a_jump_in_the_pose_gives_the_backup_and_noise_does_not(pose):
    from support.peers.ros import OPEN_SPACE

    settings = {"vehicle.pose": pose, "policy": "straight", "planner.proposer": "none"}
    with rig_for("f1tenth", OPEN_SPACE | settings | {"domain.scan.beams": 180}) as rig:
        robot = rig.peer.robot
        rig.engage()
        rig.head_for(20, 0)
        rig.run(1.5)
        robot.shift = 0.1  # a localiser's everyday correction
        rig.run(0.5)
        assert Source.BACKUP not in {command.source for command in rig.events(Command, "gate")}
        assert robot.last.speed_mps > 1.5
        for name, play in (("pose", 0.15), ("velocity", 0.4)):
            assert rig.host.readings[name] == pytest.approx(robot.last.readings[name], abs=play)

        robot.shift = 1.0
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=0.2)
        assert POSE_JUMPED in rig.events(ModeChange)[-1].detail
        rig.until(lambda: robot.last.speed_mps < 0.05, seconds=0.7)
        rig.until(lambda: robot.last.speed_mps > 1, seconds=2)
        assert rig.host.mode is Mode.ENGAGED


def test_with_a_pose_from_tf_a_correction_moves_the_goal_and_gives_no_backup():
    from support.peers.ros import OPEN_SPACE

    settings = {"vehicle.pose": "tf", "policy": "straight", "planner.proposer": "none"}
    with rig_for("f1tenth", OPEN_SPACE | settings | {"domain.scan.beams": 180}) as rig:
        robot = rig.peer.robot
        rig.engage()
        rig.head_for(9, 0)
        rig.run(1.5)
        robot.shift = 1.0
        rig.run(0.5)
        for name, play in (("pose", 0.15), ("velocity", 0.4)):
            assert rig.host.readings[name] == pytest.approx(robot.last.readings[name], abs=play)
        rig.until(lambda: rig.events(GoalChange, "pilot"))
        assert robot.last.readings["pose"][:2] == pytest.approx([9, -1], abs=0.4)
        assert Source.BACKUP not in {command.source for command in rig.events(Command, "gate")}


@pytest.mark.parametrize("ahead_s", [3600, -3600, None], ids=["ahead", "behind", "simulated"])
def test_a_controller_on_another_clock_takes_commands_and_still_times_them_out(ahead_s):
    from support.peers.ros import OPEN_SPACE

    settings = {"policy": "straight", "planner.proposer": "none", "domain.scan.beams": 180}
    with rig_for("steering-controller", OPEN_SPACE | settings) as rig:
        robot, since_start = rig.peer.robot, rig.peer.robot.clock
        epoch_ns = 0 if ahead_s is None else time.time_ns() + at(ahead_s)
        robot.clock = lambda: epoch_ns + since_start()
        rig.engage()
        rig.head_for(20, 0)
        rig.until(lambda: robot.last.speed_mps > 1)
        assert 0 <= robot.clock() - stamp_ns_of(robot.commands[-1]) <= at(0.1)
        rig.gate_dies(seconds=2)
        assert robot.last.speed_mps < 0.01


def test_the_robots_clock_follows_it_back_at_once_and_never_takes_a_lone_leap():
    clock, shown = RobotClock(), []
    for index, stamp_s in enumerate([50, 51, 9000, 53, 53.5, 0, 1, 700, 701]):
        clock.note(at(stamp_s), at(index))
        shown.append(clock.stamp_ns)
    assert shown == [at(each) for each in (50, 51, 52, 53, 53.5, 0, 1, 2, 701)]


def drives(name, **settings):
    from twinpilot.nodes.interface import robot_commands

    scenario = load_scenario(name, settings)
    return robot_commands(scenario, vehicle_context(scenario, build_domain(scenario)))


def test_a_cars_speed_is_ramped_up_from_where_it_can_be_and_never_down():
    car, wanted = drives("f1tenth"), [0] + [2] * 12 + [0, 2, -1] + [0] * 8 + [-1]
    sent = [
        car.encode((speed, 0.1), 0, at(1 + 0.05 * tick), last=False).drive.speed
        for tick, speed in enumerate(wanted)
    ]
    assert sent[:13] == pytest.approx([min(0.2 * tick, 2) for tick in range(13)])
    assert sent[13:16] + sent[-1:] == pytest.approx([0, 1.95, -0.2, -0.2])


def test_a_twist_keeps_a_braking_cars_wheels_turned_but_the_last_is_zero():
    car = drives("steering-controller")

    def twist(speed, now_s, last=False):
        sent = car.encode((speed, 0.3), 0, at(now_s), last=last).twist
        return sent.linear.x, sent.angular.z

    for speed, yaw_rate in (twist(0.4, 1.0), twist(0, 1.05)):
        assert math.atan(0.33 * yaw_rate / speed) == pytest.approx(0.3)
    assert speed <= 0.001
    assert twist(0, 1.1, last=True) == twist(0, 1.5) == (0, 0)


def test_ackermann_is_refused_for_a_base_that_does_not_steer():
    with pytest.raises(InputError, match="command: ackermann is for a body that steers"):
        drives("turtlebot", **{"vehicle.command": "ackermann"})


class Garage:
    """The race car beside the real nodes, and the person with the joystick."""

    def __init__(self, outsider, world):
        from std_msgs.msg import String
        from support.peers.ros import STEP_S, Robot

        from twinpilot.nodes.base import LATCHED

        self.until, self.call, self._outsider = outsider.until, outsider.call, outsider
        self.car = Robot(outsider.node, "f1tenth", world)
        self.let_go()
        outsider.watch("engagement", String, LATCHED)
        outsider.node.create_timer(STEP_S, self.car.step)

    def let_go(self):
        self.car.buttons, self.car.teleop = (), True

    def hold_rb(self):
        self.car.buttons, self.car.teleop = (5,), False

    def shows(self, text):
        shown = self._outsider.seen["engagement"]
        self.until(lambda: shown and shown[-1].data.startswith(text), text)

    def refuses(self, service, words):
        self.until(lambda: words in self.call(service).message, words)

    def head_for(self, x, y):
        self.car.commands.clear()
        self.until(lambda: self.call("engage").success, "engaging")
        self.until(lambda: len(self.car.commands) > 5, "the first ticks")
        self._outsider.send_goals(goal_pose(x, y))
        self.until(lambda: self.car.speeds[-1] > 0.5, "it to set off")


# A busy test machine must not pass for a fault.
NODES = PATIENT | {"vehicle.handover": 60, "vehicle.deadman.timeout": 5, "mission.model": "null"}


@pytest.mark.slow
@pytest.mark.required
def test_the_race_car_under_real_nodes_from_standby_to_sigterm(tmp_path):
    from support.peers.ros import OPEN_SPACE

    with running("f1tenth", tmp_path, NODES | {"planner.proposer": "none"}) as outsider:
        garage = Garage(outsider, OPEN_SPACE)
        car = garage.car
        garage.shows("standby")
        garage.refuses("engage", "someone is driving on teleop")
        garage.refuses("arm", "needs no arming")
        car.teleop = False
        garage.refuses("engage", "the deadman switch is not held")
        assert garage.call("shadow").message == "shadow"
        assert garage.call("stop").message == "emergency_stop"
        garage.refuses("disengage", "clear it first")
        assert garage.call("clear").message == "standby"
        assert car.commands == []

        garage.hold_rb()
        garage.head_for(20, 0)
        car.buttons = ()
        garage.shows("standby (deadman)")
        garage.until(lambda: car.speeds[-1] == 0, "the stop")

        garage.hold_rb()
        garage.head_for(20, 0)
        car.teleop = True
        garage.shows("taken_over (takeover: someone is driving on teleop)")
        garage.hold_rb()
        garage.refuses("engage", "clear it first")
        assert garage.call("clear").success

        garage.head_for(20, 0)
        assert garage.call("disengage").message == "standby"
        garage.until(lambda: car.speeds[-1] == 0, "the stop")
        garage.head_for(20, 0)
        outsider.interrupt(signal.SIGTERM)
        assert car.speeds[-2] > car.speeds[-1] == 0
    entries = list(Record(tmp_path).entries())
    assert events(entries, "vehicle", ModeChange)[-1].cause == "shutdown"
    assert events(entries, "vehicle", Manual)


@pytest.mark.slow
def test_the_race_car_crosses_a_forest_under_real_nodes(tmp_path):
    with running("f1tenth", tmp_path, NODES) as outsider:
        garage = Garage(outsider, {})
        garage.hold_rb()
        garage.head_for(*garage.car.simulator.goal)
        garage.until(lambda: garage.car.last.done and garage.car.speeds[-1] == 0, "its goal")
        outsider.interrupt()
    assert (garage.car.last.reason, garage.car.crashed) == ("goal_reached", False)
    fates = events(Record(tmp_path).entries(), "pilot", GoalChange)
    assert [change.fate for change in fates] == ["goal_reached"]

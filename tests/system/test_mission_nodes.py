"""Mission programs on real rclpy: services, events, the battery and progress, and whole runs."""

import json
import math
import os

import numpy as np
import pytest
from support import at, bags, events, wait_until
from support.outsider import NEARBY, PATIENT, Rover, built, messages_of, running, seen_from, sent

from twinpilot.records.reader import Record
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Photo
from twinpilot.runtime.types import (
    Orders,
    Signal,
    SkillCall,
    SkillResult,
)
from twinpilot.vehicles.topics.bag import Bag, states_in

pytestmark = pytest.mark.usefixtures("ros")


class Pair:
    """A node that stands for the gate's, and one for a user's, on one executor."""

    def __init__(self, context):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor

        options = {"context": context, "namespace": f"missions_{os.getpid()}"}
        self.gate, self.user = (rclpy.create_node(name, **options) for name in ("gate", "user"))
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.gate)
        self.executor.add_node(self.user)

    def until(self, condition, what):
        def spun():
            for _ in range(10):
                self.executor.spin_once(timeout_sec=0)
            return condition()

        return wait_until(spun, what)


@pytest.fixture
def pair():
    import rclpy

    context = rclpy.Context()
    context.init()
    made = Pair(context)
    yield made
    made.executor.shutdown()
    made.gate.destroy_node()
    made.user.destroy_node()
    context.shutdown()


class Service:
    """A user's `Trigger`, which gives these answers in turn, and for a `None` never answers."""

    def __init__(self, node, name, *answers):
        from rclpy.callback_groups import ReentrantCallbackGroup
        from std_srvs.srv import Trigger

        self.calls, self._answers = 0, answers
        node.create_service(Trigger, name, self._on_call, callback_group=ReentrantCallbackGroup())

    async def _on_call(self, _, response):
        from rclpy.task import Future

        answer, self.calls = self._answers[self.calls], self.calls + 1
        response.success, response.message = answer or await Future()
        return response


def test_a_service_answers_or_is_absent_and_one_that_hangs_holds_nothing_up(pair):
    from twinpilot.nodes.missions import ServiceSkills

    service = Service(pair.user, "arm/grab", (True, "got it"), None, (False, "empty"))
    skills = ServiceSkills(pair.gate, {"grab": "arm/grab", "drill": "nobody"})
    pair.until(next(pair.gate.clients).service_is_ready, "the service")
    skills.start(SkillCall(0, 1, "grab"), 0)
    assert pair.until(lambda: skills.results(0), "an answer") == [SkillResult(0, 1, True, "got it")]
    skills.start(SkillCall(0, 2, "grab"), 0)
    pair.until(lambda: service.calls == 2, "the call")
    assert skills.results(0) == []
    skills.start(SkillCall(0, 3, "grab"), 0)
    assert pair.until(lambda: skills.results(0), "an answer") == [SkillResult(0, 3, False, "empty")]
    skills.start(SkillCall(0, 4, "drill"), 0)
    why = f"nothing offers {pair.gate.get_namespace()}/nobody as a std_srvs/Trigger"
    assert [skills.results(0), skills.results(0)] == [[SkillResult(0, 4, False, why)], []]


@pytest.mark.parametrize("reliability", ["RELIABLE", "BEST_EFFORT"])
@pytest.mark.parametrize("durability", ["VOLATILE", "TRANSIENT_LOCAL"])
def test_an_event_is_heard_from_any_publisher(pair, reliability, durability):
    from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
    from std_msgs.msg import Bool

    from twinpilot.nodes.missions import EventTopic

    def hears(holds):
        topic.match_publishers()
        return heard[-1:] == [holds]

    qos = QoSProfile(depth=1, reliability=ReliabilityPolicy[reliability])
    qos.durability = DurabilityPolicy[durability]
    heard, door = [], pair.user.create_publisher(Bool, "door", qos)
    door.publish(Bool(data=True))
    topic = EventTopic(pair.gate, "door", heard.append)
    if (reliability, durability) != ("RELIABLE", "TRANSIENT_LOCAL"):
        pair.until(door.get_subscription_count, "the gate")
        door.publish(Bool(data=True))
    pair.until(lambda: hears(True), "the door to open")
    door.publish(Bool(data=False))
    pair.until(lambda: hears(False), "the door to shut")
    pair.user.destroy_publisher(door)
    pair.until(lambda: hears(False) and len([*pair.gate.subscriptions]) == 1, "it to tidy up")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mission.events.door": {"when": None}}, "mission.events.door.*nothing could signal it"),
        ({"mission.events.door.topic": "my door"}, "door.topic.*not a valid topic name"),
        ({"mission.skills.grab.service": "arm//grab"}, "grab.service.*not a valid service name"),
    ],
)
def test_an_event_or_a_skill_that_cannot_work_under_ros_is_refused(settings, message):
    from twinpilot.nodes.table import Parameters, preflight

    with pytest.raises(InputError, match=message):
        preflight(Parameters("rover", json.dumps({"policy": "straight"} | settings)).run())


def battery_state(percentage, **others):
    from sensor_msgs.msg import BatteryState

    return sent(BatteryState(percentage=percentage, **others))


@pytest.mark.parametrize(
    ("reports", "age_s", "share"),
    [
        ([], 0, None),
        ([{"percentage": 0.25}], 29, 0.25),
        ([{"percentage": 0.25}], 31, None),
        ([{"percentage": 1.05}], 0, 1),
        ([{"percentage": 80.0}, {"percentage": 1.0}], 0, 0.01),
        ([{"percentage": math.nan, "charge": 1.0, "capacity": 4.0}], 0, 0.25),
        ([{"percentage": math.nan}, {"percentage": -1.0}], 0, None),
        ([{"percentage": 0.5}, {"percentage": math.nan}], 0, 0.5),
    ],
)
def test_a_robots_battery_is_a_reading_while_it_is_known(reports, age_s, share):
    robot = {"vehicle": "ros", "domain.scan.source": "none"}
    domain, states, _ = built("uav", **robot)
    for report in reports:
        assert states.receive("battery_state", battery_state(**report), 0) is None
    state = states.receive("odom", messages_of(domain, seen_from(domain), 7)["odom"], at(age_s))
    assert state.fault + domain.sensors.fault(state.readings) == ""
    assert state.readings.get("battery", [None])[0] == pytest.approx(share)


def test_a_bag_gives_the_battery_too(tmp_path):
    _, states, _ = built("uav", **{"vehicle": "ros", "domain.scan.source": "none"})
    cells = [np.zeros(0, "f4")] * 2
    fields = (*[math.nan] * 6, 0.5, 0, 0, 0, True, *cells, "", "")
    report = bags.make("sensor_msgs/BatteryState", bags.header(0), *fields)
    messages = [("/power", report), ("/odom", bags.odometry(0, 0, 0, 0, 0))]
    bag = Bag(bags.write(tmp_path / "bag", messages))
    (state,) = states_in(bag, states, {"battery_state": "power"})
    assert state.readings["battery"] == [0.5]


def watch_progress(operator):
    """Give a function that waits until the mission's progress has these words."""
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from std_msgs.msg import String

    qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    operator.watch("progress", String, qos)
    seen = operator.seen["progress"]
    return lambda words: operator.until(lambda: seen and words in seen[-1].data, words)


def kill_the_planner(operator):
    processes = operator.process.children(recursive=True)
    (planner,) = [each for each in processes if "twinpilot-planner" in each.cmdline()]
    planner.kill()


@pytest.mark.slow
@pytest.mark.required
def test_a_simulated_program_uses_services_and_events_pauses_and_outlives_its_planner(tmp_path):
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import BatteryState
    from std_msgs.msg import Bool

    from twinpilot.nodes.base import LATCHED

    (tmp_path / "skills.py").write_text("def log():\n    return 'logged'\n")
    skills = {
        "grab": {"service": "grab", "timeout": 60},
        "drill": {"service": "drill", "timeout": 1},
        "photo": {"simulated": "photo", "service": "camera"},
        "log": {"function": f"{tmp_path}/skills.py:log", "timeout": 60},
    }
    settings = NEARBY | {"planner.proposer": "uniform", "mission.model": "null"}
    settings |= {"domain.places": {"dock": [2, 0], "gate": [5, 0], "crane": [2, 5]}}
    settings |= {"domain.areas.yard": {"centre": [0, 0], "radius": 12}, "sim.time_limit": 300}
    settings |= {"mission.skills": skills, "mission.events.door open.topic": "door"}
    settings |= {"mission.say": "stop", "domain.max_speed": 0.5}
    # What is never done makes the orders as large as they get.
    program = (
        "stay in yard; go dock avoiding crane; do grab; do photo; do log; do drill; "
        "if failed { wait for door open }; if battery low { repeat 9 { repeat 100 { wait 1 s } } };"
        " go gate"
    )
    with running("rover", tmp_path / "record", settings) as operator:
        node, reaches = operator.node, watch_progress(operator)
        grab, drill = Service(node, "grab", (True, "stop")), Service(node, "drill", None)
        door = node.create_publisher(Bool, "door", LATCHED)
        operator.watch("battery_state", BatteryState, qos_profile_sensor_data)
        operator.watch_displays()
        operator.until(lambda: operator.seen["battery_state"] and operator.markers(), "a tick")
        assert 0.5 < operator.seen["battery_state"][-1].percentage <= 1
        operator.say(program)
        reaches("step 1 ")
        operator.say("pause")
        reaches("paused: step 1 ")
        operator.until(lambda: operator.markers()["no_go"].points, "this leg's zone")
        assert operator.markers()["fence"].points
        operator.say("resume")
        reaches("since 'drill' gave no answer in 1 s")
        operator.until(lambda: not operator.markers()["no_go"].points, "the zone to lapse")
        kill_the_planner(operator)
        door.publish(Bool(data=True))
        out, err = operator.process.communicate(timeout=120)
    summary = json.loads(out)
    assert (summary["endings"], summary["planner_restarts"]) == ({"goal_reached": 1}, 1), err
    assert (grab.calls, drill.calls) == (1, 1)
    entries = list(Record(tmp_path / "record").entries())
    orders, _ = events(entries, "gate", Orders)
    assert len(orders.automaton.stages) > 900
    assert events(entries, "pilot", Orders)[0] == orders
    answers = [(each.success, each.text) for each in events(entries, "pilot", SkillResult)]
    assert answers == [(True, "stop"), (True, ""), (True, "logged")]
    assert events(entries, "pilot", Signal)[0] == Signal(0, "door open", True)
    (photo,) = events(entries, "vehicle", Photo)
    assert np.ptp(photo.readings["image"]) > 0


@pytest.mark.slow
@pytest.mark.required
def test_a_real_rover_waits_for_a_yes_to_its_repair_and_heeds_its_battery(tmp_path):
    from sensor_msgs.msg import BatteryState

    settings = {"vehicle.name": "ros", "vehicle.topics.scan": "front/scan", "policy": "straight"}
    settings |= PATIENT | {"vehicle.handover": 60, "domain.max_speed": 0.5, "mission.model": "null"}
    settings |= {"domain.places": {"dock": [1, 0], "charger": [2.5, 0]}}
    settings |= {"mission.skills.grab": {"service": "grab", "timeout": 60}}
    with running("rover", tmp_path, settings) as operator:
        rover, reaches, node = Rover(operator), watch_progress(operator), operator.node
        rover.scanning, charge = True, battery_state(0.9)
        battery = node.create_publisher(BatteryState, "battery_state", 1)
        node.create_timer(0.1, lambda: battery.publish(charge))
        operator.until(lambda: operator.call("engage").success, "engaging")
        reaches("no mission")
        operator.say("go dock; do grab; wait 300 s; whenever battery low { go charger }")
        operator.hears("To start, call confirm_mission.")
        assert operator.call("confirm_mission").success
        operator.hears("Confirmed.")
        told = len(operator.seen["mission"])
        reaches("has failed: 'grab' failed (nothing offers")
        grab = Service(node, "grab", (True, ""))
        (repair,) = operator.until(lambda: operator.seen["mission"][told:], "a repair")
        assert "nothing offers" in repair.data
        assert repair.data.endswith("To start, call confirm_mission.")
        sent_by_then = len(rover.commands)
        operator.until(lambda: len(rover.commands) > sent_by_then + 30, "more ticks")
        assert (grab.calls, rover.speed()) == (0, 0)
        assert operator.call("confirm_mission").success
        reaches("wait 300 s")
        assert grab.calls == 1
        charge.percentage = 0.2
        reaches("complete")
        assert rover.x == pytest.approx(2.5, abs=0.6)
        operator.interrupt()

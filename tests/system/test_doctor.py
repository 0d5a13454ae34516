"""`twinpilot doctor`, on real links and topics, and on drives whose braking and delay are known."""

import json
import math
import os
import re
import shutil
import sys
import time
from contextlib import closing

import numpy as np
import onnx
import pytest
from support import at, flags, in_the_background, wait_until, write_linear, write_policy
from support.bags import make, odometry, write
from support.peers.can_car import EXAMPLE, IN_THE_OPEN, Peer
from support.rig import Rig

from twinpilot.cli.main import main
from twinpilot.config.building import build_domain, build_gate, build_simulator
from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.doctor.assumptions import assumption_findings
from twinpilot.doctor.computer import (
    disk_finding,
    model_findings,
    policy_findings,
    priority_finding,
    tick_finding,
)
from twinpilot.doctor.examination import examine
from twinpilot.doctor.listening import listen
from twinpilot.doctor.stops import Drive, stops_in
from twinpilot.doctor.topics import Offsets
from twinpilot.run.episodes import Run
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate import Gate
from twinpilot.vehicles.settings import RosSettings

PATIENT = {"gate.proposal_timeout": 10, "gate.state_timeout": 10}
NO_MODELS = {"planner.proposer": "none", "mission.model": "null"}


def loaded(name, settings=()):
    scenario = load_scenario(name, dict(settings))
    return scenario, build_domain(scenario)


def fixes(findings):
    return {each.check: each.fix for each in findings if each.fix}


def test_the_exit_status_tells_passing_from_failing_from_bad_input(monkeypatch, capsys):
    def doctor(*arguments):
        monkeypatch.setattr(sys, "argv", ["twinpilot", "doctor", *arguments])
        with pytest.raises(SystemExit) as leaving:
            main()
        return leaving.value.code, *capsys.readouterr()

    monkeypatch.setattr("signal.signal", lambda *_: None)
    status, out, _ = doctor("highway", "--json", *flags(PATIENT | NO_MODELS))
    assert (status, json.loads(out)["passed"]) == (0, True), out
    checks = [each["check"] for each in json.loads(out)["checks"]]
    assert checks == ["provider", "parity", "tick", "disk"]

    status, out, err = doctor("frozenlake", *flags(NO_MODELS | {"gate.proposal_timeout": 1e-6}))
    assert (status, err) == (1, "error: 1 of 4 checks failed\n")
    assert re.search(r"FAIL . tick .*Fix: ", out, re.DOTALL)

    status, out, err = doctor("highway", "--seconds", "nan")
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_a_missing_provider_and_an_altered_policy_fail_but_a_missing_file_is_bad_input(tmp_path):
    import onnxruntime

    if "TensorrtExecutionProvider" not in onnxruntime.get_available_providers():
        findings = examine(loaded("rover", {"policy.provider": "tensorrt"})[0], None, 1, tmp_path)
        assert "policy.provider" in fixes(findings)["provider"]
    model = onnx.load(SHIPPED / "rover.onnx")
    weights = model.graph.initializer[0]
    weights.raw_data = bytes(len(weights.raw_data))
    onnx.save(model, tmp_path / "altered.onnx")
    altered = policy_findings(*loaded("rover", {"policy": tmp_path / "altered.onnx"}))
    assert fixes(altered) == {"parity": "the file has been altered; import the policy again"}
    unsampled = policy_findings(*loaded("highway", {"policy": write_policy(tmp_path / "a.onnx")}))
    assert (unsampled[1].found.startswith("not checked"), fixes(unsampled)) == (True, {})
    with pytest.raises(InputError, match=r"policy: .*no such file"):
        policy_findings(*loaded("highway", {"policy": tmp_path / "none.onnx"}))


def dawdling(situation):
    time.sleep(0.06)
    return np.zeros(2)


def test_a_tick_that_is_longer_than_the_period_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("twinpilot.doctor.computer.LONGEST_S", 0.1)
    policy = {
        "file": write_linear(tmp_path / "a.onnx", np.eye(2)),
        "inputs": "test_doctor:dawdling",
    }
    scenario, domain = loaded("rover", {"policy": policy} | PATIENT)
    finding = tick_finding(scenario, domain, build_gate(scenario, domain), domain.sensors.example())
    assert "smaller policy" in finding.fix


def test_models_are_looked_for_on_disk_and_never_fetched(tmp_path, monkeypatch):
    pytest.importorskip("llama_cpp")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    models = {"planner.model": "a/b", "mission.model": "a/b", "mission.adapter": tmp_path / "none"}
    case = loaded("highway", models)
    assert "while online, run: twinpilot mission" in fixes(model_findings(*case))["planner.model"]
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "twinpilot").mkdir()
    shutil.copy(SHIPPED / "highway.lora.gguf", tmp_path / "twinpilot" / "a--b.q8_0.gguf")
    ((check, fix),) = fixes(model_findings(*case)).items()
    assert (check, "mission.adapter" in fix) == ("mission.model", True)
    assert model_findings(*loaded("rover", {"mission.model": None})) == []


def test_priority_is_tried_without_taking_it_and_the_disk_without_writing(tmp_path, monkeypatch):
    before, finding = os.sched_getscheduler(0), priority_finding()
    assert os.sched_getscheduler(0) == before
    assert "LimitRTPRIO" in finding.fix or "granted" in finding.found
    (tmp_path / "file").touch()
    assert "nothing can be written" in disk_finding(tmp_path / "file" / "runs").found
    monkeypatch.setattr("twinpilot.doctor.computer.LEAST_FREE_BYTES", 1e18)
    assert "another disk" in disk_finding(tmp_path / "new" / "runs").fix
    assert not (tmp_path / "new").exists()


def heard(scenario, expected, seconds=0.3):
    """Listens again until the checks that fail are those expected, since discovery takes time."""
    domain, findings = build_domain(scenario), []

    def as_expected():
        findings[:] = listen(scenario, domain, seconds)[0]
        failed = {each.check: f"{each.found}. {each.fix}" for each in findings if each.fix}
        print(failed)
        named = failed.keys() == expected.keys()
        return named and all(re.search(expected[check], failed[check]) for check in failed)

    wait_until(as_expected, expected)
    return {each.check: each.found for each in findings}


@pytest.fixture
def robot(car_messages, monkeypatch):
    """A car at rest, whose lidar is mounted as in the f1tenth scenario."""
    import rclpy
    from geometry_msgs.msg import TransformStamped
    from support.peers.ros import OPEN_SPACE, Robot
    from tf2_msgs.msg import TFMessage

    from twinpilot.nodes.base import LATCHED
    from twinpilot.nodes.messages import header

    monkeypatch.setenv("ROS_NAMESPACE", f"doctor_{os.getpid()}")
    context = rclpy.Context()
    context.init()
    node = rclpy.create_node("car", context=context, namespace=os.environ["ROS_NAMESPACE"])
    robot = Robot(node, "f1tenth", OPEN_SPACE | {"domain.scan.beams": 90, "sim.time_limit": 1e6})
    robot.node, robot.buttons, robot.teleop = node, (), True
    robot.clock = time.time_ns
    robot.step()
    mount = TransformStamped(header=header(5, "base_link"), child_frame_id="laser")
    mount.transform.translation.x = 0.27
    robot.mount = TFMessage(transforms=[mount])
    robot.static = node.create_publisher(TFMessage, "/tf_static", LATCHED)
    robot.static.publish(robot.mount)
    with in_the_background(robot.step, 0.02):
        yield robot
    robot.simulator.close()
    node.destroy_node()
    context.shutdown()


def f1tenth(**settings):
    return load_scenario("f1tenth", PATIENT | {"vehicle.deadman.topic": "joy"} | settings)


def test_a_sound_robot_passes_and_is_sent_nothing(robot):
    found = heard(f1tenth(), {})
    assert re.search(r"/car \(reliable volatile\): [\d.]+ Hz.* frame 'laser'", found["topic scan"])
    assert found["lidar mount"] == "'laser' is at [0.27, 0, 0] in 'base_link'"
    assert {"topic drive", "takeover", "deadman", "states", "clock"} < found.keys()
    assert robot.node.count_publishers(robot.node.resolve_topic_name("drive")) == 0


def test_each_wrong_topic_is_told_with_its_fix(robot):
    from geometry_msgs.msg import Twist

    from twinpilot.nodes.base import LATCHED

    astray = {"vehicle.topics": {"scan": "lidar", "drive": "go"}, "vehicle.takeover": "scan"}
    expected = {
        "topic scan": r"nothing publishes .*set vehicle.topics.scan to \S+/scan",
        "topic drive": r"nothing listens on .*set vehicle.topics.drive to \S+/drive",
        "takeover": "publishes sensor_msgs/LaserScan",
        "deadman": "it has 8 buttons",
        "states": "all are invalid: no scan message has come",
    }
    heard(f1tenth(**astray, **{"vehicle.deadman.button": 8}), expected)

    robot.node.create_subscription(Twist, "cmd_vel", print, LATCHED)
    wrong = {"vehicle.command": "twist_stamped", "vehicle.takeover": None, "domain.period": 0.01}
    wrong |= {"domain.scan.mount": [0.1, 0, 0], "domain.scan.upside_down": True}
    expected = {
        "topic cmd_vel": "set vehicle.command to twist$",
        "lidar mount": r"mount to \[0.27, 0, 0\], and domain.scan.upside_down to false",
        "states": "not every 0.01 s.*100 Hz",
    }
    heard(f1tenth(**wrong), expected)
    with pytest.raises(InputError, match="joy for two kinds of message"):
        heard(f1tenth(**{"vehicle.takeover": "joy"}), {})
    twists = {"vehicle.command": "twist", "vehicle.takeover": None}
    heard(f1tenth(**twists), {"topic cmd_vel": "transient-local"})
    rival = {"vehicle.topics.drive": "teleop", "vehicle.takeover": None}
    robot.node.create_subscription(type(robot._kind()), "teleop", print, 1)
    heard(f1tenth(**rival), {"topic drive": "also publishes"})


def test_a_clock_that_is_ahead_and_a_mount_that_is_only_on_tf_are_told(robot):
    robot.clock = lambda: time.time_ns() + at(3)
    robot.node.destroy_publisher(robot.static)
    moving = robot.node.create_publisher(type(robot.mount), "/tf", 10)
    expected = {
        "clock": r"[23]\.\d+ s ahead of .*chrony",
        "lidar mount": r"mount to \[0.27, 0, 0\]",
    }
    with in_the_background(lambda: moving.publish(robot.mount), 0.02):
        heard(f1tenth(**{"domain.scan.mount": [0, 0, 0]}), expected)


def test_a_mount_is_left_to_tf_and_a_missing_link_is_named(robot):
    robot.mount.transforms[0].transform.translation.x = 0.1
    robot.static.publish(robot.mount)
    found = heard(f1tenth(**{"domain.frame": "map"}), {"site frame": "no link map -> odom"})
    assert found["lidar mount"] == "'laser' is at [0.1, 0, 0] in 'base_link'"


def test_a_link_that_moved_the_body_is_named_once_its_stamps_stop(robot):
    from geometry_msgs.msg import TransformStamped

    from twinpilot.nodes.messages import header

    link = TransformStamped(header=header(1), child_frame_id="base_link")
    moving, message = robot.node.create_publisher(type(robot.mount), "/tf", 10), type(robot.mount)
    from_tf = {"vehicle.pose": "tf", "vehicle.frames": ["odom", "base_link"]}

    def found(state_timeout, seconds):
        scenario = f1tenth(**from_tf, **{"gate.state_timeout": state_timeout})
        findings = listen(scenario, build_domain(scenario), seconds)[0]
        return next(f"{x.found}. {x.fix}" for x in findings if x.check == "odometry frames")

    with in_the_background(lambda: moving.publish(message(transforms=[link])), 0.02):
        wait_until(lambda: found(10, 0.3) == "the pose is TF's link odom -> base_link. ", "it")
        wait_until(
            lambda: re.search("odom -> base_link has stopped.*restart", found(0.1, 0.5)), "it"
        )


def test_the_gate_alone_is_examined_with_no_policy_and_no_model(robot, tmp_path):
    findings = examine(load_scenario("rover", PATIENT | {"policy": "external"}), None, 1, tmp_path)
    assert [each.check for each in findings] == ["policy", "tick", "disk"]
    assert findings[0] == ("policy", "none is needed, since the gate runs alone", "")
    assert "topic drive" in heard(f1tenth(policy="external"), {})
    with pytest.raises(InputError, match=r"vehicle\.controller: \S+/drive is also vehicle\.topics"):
        heard(f1tenth(policy="external", **{"vehicle.controller": "drive"}), {})


def test_a_drone_with_headroom_needs_no_ranger_upward(robot):
    for headroom, missing in ((None, ["topic range_up"]), (2, [])):
        drone = loaded("uav", {"vehicle": "ros", "domain.headroom": headroom})
        failed = [check for check in fixes(listen(*drone, 0.05)[0]) if "range_" in check]
        assert failed == ["topic range_down", *missing]


def test_marked_guesses_fail_on_a_vehicle_until_they_are_measured(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    file = tmp_path / "robot.yaml"
    file.write_text("extends: turtlebot\ndomain:\n  braking: 1  # MEASURE: m/s²\n  width: 0.3\n")

    def guesses(**settings):
        findings = examine(
            load_scenario(file, {"policy": "external"} | settings), None, 1, tmp_path
        )
        return [(each.found, bool(each.fix)) for each in findings if each.check == "guesses"]

    assert guesses() == [("domain.braking", True)]
    assert guesses(**{"domain.braking": 1}) == guesses(vehicle="pybullet") == []


@pytest.mark.parametrize(
    ("stamp_ns", "simulated", "fix"),
    [(lambda: time.time_ns() - at(5), False, "chrony"), (lambda: at(12), True, "use_sim_time")],
)
def test_a_clock_that_is_behind_or_simulated_fails(stamp_ns, simulated, fix):
    offsets = Offsets()
    offsets.note(stamp_ns())
    (finding,) = offsets.findings(simulated=simulated)
    assert ("behind" in finding.found, fix in finding.fix) == (True, True)


def test_a_turtlebot_needs_its_watchdog_which_is_no_rival_and_no_base(robot):
    import rclpy
    from geometry_msgs.msg import TwistStamped

    from twinpilot.nodes.watchdog import Watchdog

    def node(name):
        return rclpy.create_node(
            name, context=robot.node.context, namespace=robot.node.get_namespace()
        )

    settings = PATIENT | {"domain.scan.mount": [0.27, 0, 0]}
    scenario, guard, base = (
        load_scenario("turtlebot", settings),
        node("watchdog"),
        node("turtlebot3_node"),
    )
    Watchdog(guard, RosSettings(**scenario.settings.vehicle.own))
    assert "guards" in heard(scenario, {"topic cmd_vel": "nothing listens"})["watchdog"]
    base.create_subscription(TwistStamped, "cmd_vel", print, 10)
    unguarded = load_scenario("turtlebot", settings | {"vehicle.watchdog": False})
    heard(unguarded, {"watchdog": "for ever. set vehicle.watchdog to true"})


def test_a_can_bus_is_only_listened_to_even_where_there_is_no_ros(monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    slow = {f"vehicle.watch.{name}.period": 0.1 for name in ("DRIVER", "DRIVE_STATUS")}
    with (
        closing(Peer(IN_THE_OPEN | slow | {"vehicle.command_timeout": 0})) as peer,
        in_the_background(lambda: peer.ecu.advance(time.monotonic_ns()), 0.01),
    ):
        found = heard(peer.scenario, {"ROS 2": "source your", "CAN failsafe": "command_timeout"})
    assert ("CAN DRIVER" in found, peer.heard, peer.ecu.refused) == (True, [], [])


def test_a_link_that_cannot_be_opened_is_a_finding(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    absent = {"vehicle.interface": "serial", "vehicle.channel": tmp_path / "none"}
    assert "vehicle.channel" in fixes(listen(*loaded(EXAMPLE, absent), 1)[0])["link"]


def test_a_plug_in_that_senses_needs_no_ros_and_one_that_raises_is_a_finding(monkeypatch):
    from support.peers import plain

    case = loaded("rover", plain.SETTINGS | PATIENT)
    assert [each.check for each in listen(*case, 0.05)[0]] == ["states"]
    monkeypatch.setattr(plain.Rover, "poll", lambda *_: 1 / 0)
    assert list(fixes(listen(*case, 60)[0])) == ["link", "states"]


def test_an_autopilots_failsafe_is_read_and_it_is_neither_armed_nor_moved():
    from support.peers.autopilot import PLAIN
    from support.peers.autopilot import Peer as Autopilot

    with (
        closing(Autopilot("px4", PLAIN | PATIENT, COM_OF_LOSS_T=4.0)) as peer,
        in_the_background(lambda: peer.advance(time.monotonic_ns()), 0.01),
    ):
        case = peer.scenario, build_domain(peer.scenario)
        wait_until(lambda: "COM_OF_LOSS_T" in str(fixes(listen(*case, 1.2)[0])), "the parameter")
    assert (peer.heard, peer.commands, peer.firmware.armed) == ([], [], False)


def manual_drive(seed, braking, delay, *, body="racecar", noise=1, period=0.05, stops=5):
    """To and fro. The stick is let go at any time, also while the vehicle still speeds up."""
    rng, drive = np.random.default_rng(seed), Drive([], [])
    settings = {"domain": {"braking": braking, "period": period, "max_reverse": 2}}
    settings |= {"domain.scan.beams": 8, "sim.start": [12, 0], "sim.heading": 0}
    settings |= {"sim": {"world": "empty", "delay": delay, "noise": noise, "time_limit": 1e6}}
    scenario, domain = loaded(body, settings)
    with closing(build_simulator(scenario, domain)) as simulator:
        seen = simulator.reset(seed)
        for _ in range(stops):
            speed = math.copysign(rng.uniform(1, 2), 12 - seen["pose"][0])
            spells = (speed, rng.uniform(0.5, 1.5)), (0, abs(speed) / braking + delay + 0.4)
            for wanted in [each for each, s in spells for _ in range(round(s / period))]:
                drive.speeds.append((len(drive.speeds) * period, seen["velocity"][0]))
                drive.commands.append((len(drive.commands) * period, wanted))
                seen = simulator.step((wanted, 0.0)).readings
    return drive


@pytest.fixture(scope="module")
def drive():
    return manual_drive(0, braking=2.5, delay=0.2)


def twist(speed):
    vectors = [make("geometry_msgs/Vector3", x, 0, 0) for x in (speed, 0)]
    return make("geometry_msgs/Twist", *vectors)


def bag_of(path, speeds, **commands):
    messages = [("/odom", odometry(t, 0, 0, 0, speed), at(t)) for t, speed in speeds]
    messages += [(f"/{k}", twist(speed), at(t)) for k in commands for t, speed in commands[k]]
    return write(path, sorted(messages, key=lambda each: each[2]))


def advised(findings):
    """The braking and the delay that it says to set."""
    return tuple(float(re.match(r"set \S+ to ([\d.]+)", each.fix)[1]) for each in findings)


TRUTH = (pytest.approx(2.45, abs=0.1), pytest.approx(0.205, abs=0.016))


def test_hopeful_settings_fail_on_a_bag_and_the_advised_ones_pass(drive, tmp_path):
    masked = [(t + 0.01, 1.0) for t, _ in drive.commands]
    bag = bag_of(tmp_path / "bag", drive.speeds, teleop=drive.commands, drive=masked)
    findings = assumption_findings(*loaded("f1tenth"), bag)
    assert advised(findings) == TRUTH
    assert all("over 5 stops" in each.found for each in findings)
    mended = dict(zip(["domain.braking", "gate.actuation_delay"], advised(findings), strict=True))
    assert fixes(assumption_findings(*loaded("f1tenth", mended), next(bag.glob("*.mcap")))) == {}


def test_with_no_commands_only_the_braking_can_be_told(drive, tmp_path):
    braking, delay = assumption_findings(*loaded("racecar"), bag_of(tmp_path / "a", drive.speeds))
    assert (advised([braking]), "vehicle.manual" in delay.fix) == (TRUTH[:1], True)


def test_too_few_stops_and_gentle_ones_tell_nothing(drive, tmp_path):
    short = bag_of(tmp_path / "short", drive.speeds[:90], cmd_vel=drive.commands[:90])
    eased = [(t, max(1.5 * math.sin(t), 0)) for t in np.arange(0, 30, 0.05)]
    gentle = bag_of(tmp_path / "gentle", [(t + 0.1, v) for t, v in eased], cmd_vel=eased)
    for bag in (short, gentle):
        for each in assumption_findings(*loaded("racecar"), bag):
            assert ("cannot be told" in each.found, "record a drive" in each.fix) == (True, True)


def test_the_estimates_survive_spikes_gaps_jitter_and_a_stick_that_springs_back(drive):
    rng, speeds = np.random.default_rng(0), np.array(drive.speeds)
    speeds[:, 0] += rng.uniform(-0.005, 0.005, len(speeds))
    speeds[5::23, 1], speeds[7::31, 1], speeds[9::37, 1] = 0, math.nan, 9
    before = dict(zip(drive.commands[1:], drive.commands, strict=False))
    springy = [(t, v or 0.2 * before[t, v][1]) for t, v in drive.commands[1:]]
    stops = stops_in(Drive(speeds.tolist(), springy), 0.5)
    assert len(stops) == 5
    assert np.median(stops, axis=0)[1:] == pytest.approx([2.5, 0.2], rel=0.06)


def test_a_slow_tail_counts_by_the_distance_that_it_takes():
    times = np.arange(0, 5, 0.02)
    speeds = 2 * np.exp(-(times - 1.1).clip(min=0) / 0.4)  # it rolls for 0.8 m
    (stop,) = stops_in(Drive([*zip(times, speeds, strict=True)], [(0, 2), (1, 0)]), 0.5)
    distance = stop.speed_mps * stop.delay_s + stop.speed_mps**2 / (2 * stop.braking_mps2)
    assert distance == pytest.approx(0.2 + 0.8, abs=0.03)


def halted(path, scenario, tail, way=1.0, settings=()):
    """What the doctor makes of three stops from 1.5 m/s, whose speeds then follow `tail`."""
    messages = []
    for t in np.arange(0, 39, 0.05):
        since_s = t % 13 - 2
        state, command = odometry(t, 0, 0, 0, 0), twist(0.0)
        speeds = way * (1.5 if since_s < 0 else tail(since_s)), way * (1.5 if since_s < 0 else 0)
        for linear, speed in zip((state.twist.twist.linear, command.linear), speeds, strict=True):
            linear.x, linear.y = float(speed.real), float(speed.imag)
        messages += [("/odom", state, at(t)), ("/cmd_vel", command, at(t))]
    return assumption_findings(
        *loaded(scenario, {"vehicle": "ros", **dict(settings)}), write(path, messages)
    )[0]


@pytest.mark.parametrize(
    ("scenario", "way", "tail", "distance_m"),
    [
        ("uav", 1j, lambda s: max(1.5 - s, 0.2), 2.85),
        ("rover", -1, lambda s: max(1.5 - s, 0.05), 1.55),
        ("rover", 1, lambda s: max(1.5 - s, 0) if s < 4 else 0.3, 2.92),
    ],
    ids=["sideways", "creeping", "rolling off again"],
)
def test_a_stop_that_drifts_fails_with_its_distance(scenario, way, tail, distance_m, tmp_path):
    finding = halted(tmp_path / "bag", scenario, tail, way)
    assert finding.found.startswith("stops that did not end at rest: 3")
    assert float(re.search(r"([\d.]+) m in 10 s", finding.found)[1]) == pytest.approx(
        distance_m, abs=0.06
    )
    assert "a stop that holds" in finding.fix


@pytest.mark.parametrize(
    ("response", "delay", "braking"), [(0, 0, 1), (0.5, 0, 1.15), (0, 0.2, 1.36)]
)
def test_a_drones_stop_is_held_against_the_gates_whole_model(response, delay, braking, tmp_path):
    """It flies sideways, and wanders once it is at rest."""
    model = {"domain.max_speed": 1.5, "domain.response": response, "gate.actuation_delay": delay}
    finding = halted(tmp_path / "bag", "uav", lambda s: max(1.5 - s, 0.04), 1j, model)
    assert advised([finding]) == (pytest.approx(braking, abs=0.06),)


@pytest.mark.parametrize("mode", ["shadow", "engaged"])
def test_a_record_tells_by_the_commands_that_the_vehicle_obeyed(mode, tmp_path):
    """The peer's car steps every 0.05 s and reports every 0.025 s, which blurs its delay."""
    real = {"domain.braking": 2.5, "sim.delay": 0.2, "gate.actuation_delay": 0.3}
    with closing(Rig(Peer(IN_THE_OPEN | real))) as rig:
        rig.until(lambda: not rig.press(mode.removesuffix("d")))
        rig.run(0.2)
        for _ in range(3):
            rig.say("resume")  # a goal lifts no halt
            rig.head_for(25, 0)
            rig.peer.ecu.wanted_mps = 1.5 * (mode == "shadow")
            rig.run(1.2)
            rig.peer.ecu.wanted_mps = 0.0
            if mode == "engaged":
                rig.host.hear("stop", rig.now_ns)
            rig.run(1.4)
    trap = {"vehicle.send.DRIVE_COMMAND.checksum.algorithm": "never_imported:f"}
    with closing(Outputs(Run(load_scenario(EXAMPLE, trap), 1, 0, True, False), tmp_path)) as record:
        for entry in rig.entries:
            record(entry)
    findings = assumption_findings(*loaded(EXAMPLE), tmp_path)
    assert advised(findings) == (TRUTH[0], pytest.approx(0.22, abs=0.04))
    with pytest.raises(InputError, match=r"recorded with domain\.body 'racecar'"):
        assumption_findings(*loaded("rover"), tmp_path)


@pytest.mark.parametrize(
    ("name", "file", "problem"),
    [
        ("rover", "none", "no such bag or record"),
        ("rover", "text", "cannot be read as a ROS 2 bag"),
        ("highway", "text", "assumes no braking"),
    ],
)
def test_what_is_no_drive_is_bad_input(name, file, problem, tmp_path):
    (tmp_path / "text").write_text("a drive")
    with pytest.raises(InputError, match=problem):
        assumption_findings(*loaded(name), tmp_path / file)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1, 3])
def test_the_estimates_errors(noise, tmp_path):
    """Each drive is also judged with the right settings, and with too hopeful ones."""
    errors, verdicts = [], []
    for seed in range(1_000_000, 1_000_030):
        rng, body = np.random.default_rng([seed, 1]), ("racecar", "rover")[seed % 2]
        braking, delay, period = (
            rng.uniform(1, 6),
            rng.integers(4, 31) / 100,
            rng.choice([2, 5]) / 100,
        )
        drive = manual_drive(seed, braking, delay, body=body, noise=noise, period=period, stops=10)
        stops = stops_in(drive, 0.5)
        _, found_braking, found_delay = np.median(stops, axis=0)
        errors.append(
            (100 * (found_braking / braking - 1), 1e3 * (found_delay - delay), len(stops))
        )
        bag, verdict = bag_of(tmp_path / str(seed), drive.speeds, cmd_vel=drive.commands), []
        for share, less_s in ((1, 0), (1.15, 0.03)):
            assumed = {"domain.braking": braking * share, "gate.actuation_delay": delay - less_s}
            verdict += [bool(each.fix) for each in assumption_findings(*loaded(body, assumed), bag)]
        verdicts.append(verdict)
    usual, worst = np.median(np.abs(errors), axis=0), np.abs(errors).max(axis=0)
    print(f"\nnoise {noise}: {sum(each[2] for each in errors)} of {10 * len(errors)} stops found")
    print(f"braking: median error {usual[0]:.1f} %, largest {worst[0]:.1f} %")
    print(f"delay: median error {usual[1]:.0f} ms, largest {worst[1]:.0f} ms")
    print(
        "failed (right braking, right delay, hopeful braking, hopeful delay):", np.sum(verdicts, 0)
    )
    assert (worst[0] < 15, worst[1] < 30) == (True, True)


def test_the_timed_ticks_are_not_cut_short_as_those_of_a_stuck_sensor(monkeypatch, tmp_path):
    reasons, handle = set(), Gate.handle

    def spy(gate, *arguments):
        if command := handle(gate, *arguments):
            reasons.add(command.reason)
        return command

    monkeypatch.setattr(Gate, "handle", spy)
    examine(loaded("highway", NO_MODELS | {"mission.model": None})[0], None, 1, tmp_path)
    assert reasons == {"passed"}

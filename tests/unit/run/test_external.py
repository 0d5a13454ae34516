"""`policy: external` with no ROS: in the caller's own loop, and over a bag."""

import math

import numpy as np
import psutil
import pytest
from support import events
from support.bags import make, odometry, scan, write
from support.rooms import Room, wall

import twinpilot
from twinpilot.records.reader import Record
from twinpilot.runtime.types import Command

ALONE = {"policy": "external"}
ROAD = np.array([[1, 100, 4, 25, 0], [1, 250, 0, 22, 0], [0, 0, 0, 0, 0]], np.float32)


def observed(room, x=0.0, speed=0.0):
    return {"pose": (x, 0, 0, 0), "velocity": (speed, 0, 0, 0), "scan": room.readings(x)["scan"]}


@pytest.mark.parametrize("kind", [tuple, np.array, np.float32])
def test_a_safe_action_comes_back_bit_for_bit_with_no_other_process(kind):
    before, proposal = psutil.Process().children(), kind([0.1, -1 / 3])
    with twinpilot.Agent("rover", ALONE) as agent:
        decision = agent.step(observed(Room()), proposal=proposal)
        assert psutil.Process().children() == before
    assert (decision.source, decision.reason) == ("external", "passed")
    assert decision.action.tobytes() == np.asarray(proposal).tobytes()
    assert decision.setpoint == tuple(map(float, proposal))


def test_a_controller_that_drives_at_a_wall_is_stopped_and_may_back_away():
    room, x, speed = Room(things=[wall(3)]), 0.0, 0.0
    with twinpilot.Agent("rover", ALONE | {"gate.actuation_delay": 0}) as agent:
        for _ in range(120):
            decision = agent.step(observed(room, x, speed), proposal=(1.0, 0.0))
            speed += np.clip(decision.action[0] - speed, -0.15, 0.1)
            x += speed * agent.period
        assert (decision.reason, speed) == ("unsafe", 0)
        assert 2.4 < x < 2.75
        assert agent.step(observed(room, x), proposal=(-0.2, 0.0)).reason == "passed"
        assert agent.step(observed(room, x), proposal=(math.inf, 0)).reason == "invalid_proposal"


def test_a_discrete_action_is_judged_once():
    with twinpilot.Agent("highway", ALONE | {"domain.stuck_after": None}) as agent:
        decision = agent.step(ROAD, proposal=np.int64(2))
        assert decision == twinpilot.Decision(2, "external", "passed")
        assert decision.setpoint[0] == agent.step(ROAD, proposal=1).setpoint[0] == 2


def test_each_misuse_is_named():
    seen = observed(Room())
    with twinpilot.Agent("rover", ALONE) as agent:
        for call, words in [
            (lambda: agent.step(seen), r"step\(observation, proposal=action\)"),
            (lambda: agent.step(seen, proposal=[1]), "the numbers speed, yaw_rate, not"),
            (lambda: agent.step(seen, proposal=["1", "0"]), "the numbers speed, yaw_rate, not"),
            (lambda: agent.step(seen, proposal=[1, [0]]), "the numbers speed, yaw_rate, not"),
            (lambda: agent.head_for((1, 2)), "no pilot"),
            (lambda: agent.swap_policy("rover.onnx"), "no pilot"),
        ]:
            with pytest.raises(twinpilot.InputError, match=words):
                call()
        agent.step(seen, proposal=(0, 0))
        assert "no pilot" in agent.say("go to the charger").text
        assert agent.say("stop").accepted
        assert agent.step(seen, proposal=(0.1, 0)).reason == "stopped"
        assert agent.say("resume").accepted
        assert agent.step(seen, proposal=(0.1, 0)).reason == "passed"
    with (
        twinpilot.Agent("highway", {"planner.proposer": "none"}) as agent,
        pytest.raises(twinpilot.InputError, match="'policy': 'external'"),
    ):
        agent.step(ROAD, proposal=1)


@pytest.mark.parametrize(
    ("scenario", "setting", "words"),
    [
        ("rover", "sim.world=empty", "policy: 'external' needs a controller"),
        ("px4", "gate.state_timeout=1", "policy: 'external' needs a controller"),
        ("turtlebot", "pilot.stuck=5", "pilot.stuck: it has no effect"),
        ("turtlebot", "vehicle.hand_back=1", "there is no vehicle.takeover"),
    ],
)
def test_a_run_that_cannot_work_is_refused(here, scenario, setting, words):
    done = here("run", scenario, "--set", "policy=external", "--set", setting)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def twist(speed):
    vectors = [make("geometry_msgs/Vector3", *each) for each in ((speed, 0, 0), (0, 0, 0))]
    return make("geometry_msgs/Twist", *vectors)


def test_a_bags_own_commands_are_judged_recorded_and_replayed(here, tmp_path):
    room, messages = Room(things=[wall(2.2)]), []
    for tick in range(60):
        time_s, x = 0.05 * tick, 0.03 * tick
        messages += [("/cmd_vel", twist(0.6))] * (tick % 2 == 0 and tick >= 4)
        messages += [("/scan", scan(time_s, room.readings(x)))]
        messages += [("/odom", odometry(time_s, x, 0, 0, 0.6))]
    run = ["run", "rover", "--set", "vehicle=ros", "--set", "policy=external", "--bag"]
    summary = here.json(*run, write(tmp_path / "bag", messages), "--record", tmp_path)
    reasons = [
        each.reason
        for each in events(Record(tmp_path / summary["record"]).entries(), "gate", Command)
    ]
    assert reasons[:40] == ["idle"] * 4 + ["passed"] * 36
    assert summary["gate_overrides"] == reasons.count("unsafe") + reasons.count("nothing_safe") > 0
    assert here.json("replay", summary["record"])["same"]
    wider = here.json("replay", summary["record"], "--set", "domain.margin=0.3")
    assert wider["commands_differing"] > 0
    assert here("replay", summary["record"], "--set", "policy=random").returncode == 2
    assert here("report", summary["record"], "--out", tmp_path / "page.html").returncode == 0
    assert "The controller proposed 'speed 0.6" in (tmp_path / "page.html").read_text()
    silent = write(tmp_path / "silent", [each for each in messages if each[0] != "/cmd_vel"])
    assert "no commands on cmd_vel_smoothed or cmd_vel" in here(*run, silent).stderr


def test_an_agents_messages_name_no_topic_and_each_key_once(caplog):
    clear = {"pose": (0, 0, 0, 0), "velocity": (0, 0, 0, 0), "scan": [3.0] * 360}
    with twinpilot.Agent("turtlebot", ALONE) as agent:
        agent.step(clear, proposal=(math.nan, 0))
        with pytest.raises(twinpilot.InputError, match="choose from") as refusal:
            agent.step(clear | {"goal": (1, 2)}, proposal=(0, 0))
    assert "the controller gave" in caplog.text
    assert str(refusal.value).count("velocity") == 1

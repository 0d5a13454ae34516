"""The engagement's table, the helm round it, and the console of a vehicle with no ROS."""

import itertools
import json
import os
import signal
import subprocess
from contextlib import closing

import psutil
import pytest
from peers.plain import SETTINGS, Peer
from rig import Rig
from support import TWINPILOT, environment, events, flags, is_alive, twinpilot, wait_until

from twinpilot.assembly.loading import load_scenario
from twinpilot.records.reader import Record
from twinpilot.runtime.engagement import DRIVING, LATCHED_MODES, Cause, Engagement, Mode, ModeChange
from twinpilot.runtime.types import Command, Reset
from twinpilot.runtime.vehicle import Incident, Status


def test_no_sequence_drives_unasked_or_leaves_a_latch_by_itself():
    """Every cause is tried in every state that can be reached."""
    seen, paths = set(), [()]
    while paths:
        path = paths.pop()
        for cause in Cause:
            engagement = Engagement(handover_s=2)
            for each in path:
                engagement.handle(each, 0)
            before, had_it = engagement.mode, engagement.commanding
            engagement.handle(cause, 0)
            after = engagement.mode
            assert had_it or cause is Cause.ENGAGE or not engagement.commanding
            assert after not in DRIVING or before in DRIVING or cause is Cause.GRANTED
            if before in LATCHED_MODES and after not in LATCHED_MODES:
                assert cause in (Cause.CLEAR, Cause.SHUTDOWN)
            if after in (Mode.STANDBY, Mode.SHADOW, Mode.TAKEN_OVER) or cause is Cause.TAKEOVER:
                assert not engagement.commanding
            if (after, engagement.commanding) not in seen:
                seen.add((after, engagement.commanding))
                paths.append((*path, cause))
    assert {mode for mode, _ in seen} == set(Mode)


def rig_with(**settings):
    return closing(Rig(Peer(**settings)))


def causes(rig):
    return [str(change.cause) for change in rig.events(ModeChange)]


def test_the_preflight_names_what_is_wrong():
    with rig_with(**{"vehicle.deadman.topic": "held"}) as rig:
        assert "not been heard" in rig.press("engage")
        rig.step()
        assert "states are not coming" in rig.press("engage")
        rig.run(1.1)
        for status in (Status("disarmed"), Status(takeover="braking"), Status(fault="stale")):
            rig.vehicle.status = status
            rig.step()
            assert rig.press("engage") == "".join(filter(None, status[:5]))
        rig.vehicle.status = Status()
        rig.step()
        assert rig.press("engage") == "the deadman switch is not held"
        assert rig.helm.arm(rig.now_ns) == "this vehicle needs no arming"
        assert (rig.helm.mode, rig.peer.heard) == ("standby", [])


@pytest.mark.parametrize("silent", [True, False])
def test_a_deadman_that_is_let_go_or_falls_silent_stops_it(silent):
    with rig_with(**{"vehicle.deadman.topic": "held"}) as rig:
        rig.run(1.1)
        rig.helm.hold(True, rig.now_ns)
        rig.engage()
        rig.head_for(20, 0)
        rig.run(0.3)
        rig.helm.hold(silent, rig.now_ns)
        rig.run(0.6 if silent else 0.02)
        assert (causes(rig)[-1], rig.peer.heard[-2:]) == ("deadman", [True, False])
        rig.helm.hold(True, rig.now_ns)
        rig.run(0.3)
        assert rig.helm.mode is Mode.STANDBY


def test_zeros_are_streamed_until_control_is_granted_or_given_up():
    with rig_with() as rig:
        rig.run(1.1)
        rig.vehicle.engage = lambda _: setattr(rig.vehicle, "status", Status("mode denied"))
        assert rig.press("engage") == ""
        rig.until(lambda: rig.helm.mode is Mode.STANDBY)
        assert str(rig.events(ModeChange)[-1]) == "standby (not_granted: mode denied)"
        assert (len(rig.peer.heard) > 100, any(rig.peer.heard)) == (True, False)
        assert rig.events(Reset, "gate") == []


def test_a_passing_fault_gives_the_backup_and_no_more():
    with rig_with() as rig:
        rig.engage()
        rig.head_for(20, 0)
        for _ in range(3):
            rig.vehicle.status = Status(fault="frame 0x120 is stale")
            rig.run(1.5)
            assert not rig.peer.heard[-1]
            rig.vehicle.status = Status()
            rig.run(0.1)
            assert rig.peer.heard[-1]
        assert causes(rig)[2:] == ["fault", "recovered"] * 3
        assert rig.events(ModeChange)[2].detail == "invalid_state frame 0x120 is stale"


@pytest.mark.parametrize("method", ["send", "poll"])
def test_a_link_that_raises_is_named_once_and_latches(method):
    def broken(*_):
        raise OSError("unplugged")

    with rig_with() as rig:
        rig.engage()
        setattr(rig.vehicle, method, broken)
        rig.until(lambda: rig.helm.mode is Mode.TAKEN_OVER)
        assert rig.events(Incident) == [Incident("vehicle_error", "OSError('unplugged')")]


def test_a_vehicle_that_is_granted_at_once_hears_nothing_before_the_gate_speaks():
    with rig_with() as rig:
        rig.run(1.1)
        rig.pilot_hangs = True
        assert rig.press("engage") == ""
        rig.run(0.1)
        assert (rig.helm.mode, rig.peer.heard) == ("engaged", [])


def test_it_lets_go_with_a_stop_even_if_the_domain_raises():
    with rig_with() as rig:
        rig.engage()
        rig.head_for(20, 0)
        rig.run(0.3)
        rig.domain.envelope.backup = None
        rig.leave()
        assert rig.peer.heard[-2:] == [True, False]


def test_engaging_from_shadow_forgets_the_goal_that_was_only_tried():
    with rig_with() as rig:
        rig.until(lambda: not rig.press("shadow"))
        rig.step()
        rig.head_for(20, 0)
        rig.run(0.3)
        rig.engage()
        rig.run(0.3)
        assert (rig.helm.episode, any(rig.peer.heard)) == (1, False)


def test_a_setpoint_is_repeated_for_a_vehicle_that_needs_it_more_often():
    with rig_with() as rig:
        rig.vehicle.period_s = 0.025
        rig.engage()
        rig.run(1)
        assert len(rig.peer.heard) >= 40


def test_changing_the_vehicle_drops_the_last_ones_keys_and_its_timeout():
    real, simulated = load_scenario("f1tenth"), load_scenario("f1tenth", {"vehicle": "pybullet"})
    assert (real.simulated, real.gate.command_timeout) == (False, 1.0)
    assert (simulated.settings.vehicle.own, simulated.gate.command_timeout) == ({}, 0.15)
    assert load_scenario("f1tenth", {"vehicle.name": "ros"}).settings == real.settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vehicle": "peers.plain:Rover"}, "add `real: true`"),
        ({"vehicle.real": "true"}, "is a simulator; remove the key"),
    ],
)
def test_a_simulator_and_a_vehicle_are_never_taken_for_each_other(settings, message):
    done = twinpilot("run", "rover", *flags(settings))
    assert (done.returncode, message in done.stderr) == (2, True)


def test_the_console_drives_a_mission_and_a_killed_console_leaves_nothing_running(tmp_path):
    settings = {key: json.dumps(value) for key, value in SETTINGS.items()}
    settings |= {"domain.places": "{dock: [1.5, 0]}", "vehicle.handover": 60}
    settings |= {"gate.proposal_timeout": 1, "gate.state_timeout": 1}
    log = tmp_path / "log"
    console = psutil.Popen(
        [TWINPILOT, "run", "rover", "--say", "go dock", "--record", tmp_path, *flags(settings)],
        env=environment(),
        stdin=subprocess.PIPE,
        stderr=log.open("w"),
        bufsize=0,
    )

    def type_until(line, words):
        def heard():
            assert console.poll() is None, log.read_text()
            if line and next(tries) % 25 == 0:
                console.stdin.write(line + b"\r\n")
            return words in log.read_text()

        tries = itertools.count()
        wait_until(heard, words)

    try:
        type_until(b"", "standby. Type engage")
        type_until(b"goal 3 4", "not engaged")
        type_until(b"Engage", "engaged (granted)")
        type_until(b"", "Go to dock, and hold there. To start")
        type_until(b"goal nan \xff", "write it like")
        type_until(b"confirm", "goal reached")
        type_until(b"STOP!", "emergency_stop (stop)")
        children = console.children(recursive=True)
        ours = {each.cmdline()[-1]: os.sched_getscheduler(each.pid) for each in children}
        real_time = {name for name, policy in ours.items() if policy & os.SCHED_FIFO}
        refused = "real-time priority was refused" in log.read_text()
        assert real_time == (set() if refused else {"twinpilot-gate", "twinpilot-pilot"})
        wait_until(lambda: "stop" in recorded_causes(tmp_path), "the record")
    finally:
        console.send_signal(signal.SIGKILL)
        console.wait()
    wait_until(lambda: not any(map(is_alive, children)), "the children to leave")
    assert "Traceback" not in log.read_text()
    commands = events(list(Record(tmp_path).entries()), "gate", Command)
    assert max(command.setpoint[0] for command in commands) > 0.5


def recorded_causes(folder):
    return [change.cause for change in events(Record(folder).entries(), "vehicle", ModeChange)]

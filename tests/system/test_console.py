"""Choosing a real vehicle, and the console of one with no ROS."""

import itertools
import json
import os
import signal
import subprocess

import psutil
import pytest
from support import TWINPILOT, environment, events, flags, is_alive, wait_until
from support.peers.plain import SETTINGS

from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.records.reader import Record
from twinpilot.run.console import file_to_swap_in
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.types import Command


def test_changing_the_vehicle_drops_the_last_ones_keys_and_its_timeout():
    real, simulated = load_scenario("f1tenth"), load_scenario("f1tenth", {"vehicle": "pybullet"})
    assert (real.simulated, real.gate.command_timeout) == (False, 1.0)
    assert (simulated.settings.vehicle.own, simulated.gate.command_timeout) == ({}, 0.15)
    assert load_scenario("f1tenth", {"vehicle.name": "ros"}).settings == real.settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vehicle": "support.peers.plain:Rover"}, "add `real: true`"),
        ({"vehicle.real": "true"}, "is a simulator; remove the key"),
    ],
)
def test_a_simulator_and_a_vehicle_are_never_taken_for_each_other(here, settings, message):
    done = here("run", "rover", *flags(settings))
    assert (done.returncode, message in done.stderr) == (2, True)


def test_only_a_files_name_keeps_a_line_from_the_gate(tmp_path):
    (spaced := tmp_path / "my policy.onnx").touch()
    for name in (str(spaced), "missing.onnx"):
        assert file_to_swap_in(f"Policy  {name}") == name
    for line in ("policy is wrong, stop using new.onnx", "policy stop", "policy", "stop a.onnx"):
        assert file_to_swap_in(line) == ""


@pytest.mark.slow
@pytest.mark.required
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
        type_until(b"goal 47.3985 -8.5470", "'go 47.3985N 8.547W'")
        type_until(b"confirm", "goal reached")
        type_until(b"policy missing.onnx", "there is no file")
        type_until(f"policy {SHIPPED}/rover.onnx".encode(), "now driving with")
        type_until(b"goal is blocked, wait!", "Stopping.")
        type_until(b"goal 3 4", "a goal lifts no stop")
        type_until(b"la " * 2000 + b"E-STOP!", "emergency_stop (stop)")
        children = console.children(recursive=True)
        ours = {each.cmdline()[3]: os.sched_getscheduler(each.pid) for each in children}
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

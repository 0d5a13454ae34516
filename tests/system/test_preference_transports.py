"""Preferences reach a real vehicle's pilot through ROS and the link, and outlive the planner."""

import itertools
import json
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
from support import TWINPILOT, environment, events, flags, wait_until
from support.outsider import PATIENT, Rover, running
from support.peers.plain import SETTINGS

from twinpilot.records.reader import Record
from twinpilot.run.replay import Replay, verify
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.types import Plan, Preferences, Proposal

pytestmark = [pytest.mark.slow, pytest.mark.required]

RULE, WORDS = "prefer speed <= 0.5", "keep the speed at 0.5 m/s or less"
ALONE = PATIENT | {"planner.proposer": "none", "mission.model": "null", "policy": "straight"}
ALONE |= {"vehicle.handover": 60, "pilot.guidance.review": 2, "domain.places": "{far: [90, 0]}"}


def reviewed(folder, *, starts):
    """Give a condition: a review has been answered since the planner began so many times."""

    def has_been():
        with suppress(InputError):
            entries = list(Record(folder).entries())
            told = enumerate(each.event for each in entries)
            begun = [at for at, each in told if isinstance(each, Notice) and each.code == "ready"]
            return len(begun) == starts and events(entries[begun[-1] :], "pilot", Plan)

    tries = itertools.count()
    return lambda: next(tries) % 50 == 0 and has_been()


def planners_of(process):
    return [e for e in process.children(recursive=True) if "twinpilot-planner" in e.cmdline()]


def check_record(folder):
    entries = list(Record(folder).entries())
    (given,) = events(entries, "pilot", Preferences)
    assert [each.bound.quantity for each in given.rules] == ["speed"]
    assert (0,) in {each.heeded for each in events(entries, "pilot", Proposal)}
    assert verify(Replay(Record(folder)))["same"]


@pytest.mark.usefixtures("ros")
def test_under_ros_with_no_planner_in_the_scenario(tmp_path):
    from geometry_msgs.msg import PoseStamped

    settings = ALONE | {"vehicle.name": "ros", "vehicle.topics.scan": "front/scan"}
    with running("rover", tmp_path, settings) as operator:
        rover, goal = Rover(operator, walled=False), PoseStamped()
        rover.scanning, goal.header.frame_id, goal.pose.position.x = True, "wheels", 90.0
        operator.until(lambda: operator.call("engage").success, "engaging")
        operator.until(lambda: "planner" in operator.node.get_node_names(), "the planner's node")
        assert planners_of(operator.process) == []
        operator.say(RULE)
        operator.hears(WORDS)
        assert operator.call("confirm_mission").success
        operator.send_goals(goal)
        operator.until(reviewed(tmp_path, starts=1), "a review")
        planners_of(operator.process)[0].kill()
        operator.until(reviewed(tmp_path, starts=2), "a review by the next planner")
        operator.interrupt()
    check_record(tmp_path)


def test_over_the_link(tmp_path):
    settings, log = {"vehicle": json.dumps(SETTINGS["vehicle"])} | ALONE, tmp_path / "log"
    console = psutil.Popen(
        [TWINPILOT, "run", "rover", "--json", "--record", tmp_path, *flags(settings)],
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log.open("w"),
        bufsize=0,
    )

    def type_and_await(line, words):
        console.stdin.write(f"{line}\n".encode())
        wait_until(lambda: words in log.read_text() or console.poll() is not None, words)
        assert words in log.read_text()

    def engaged():
        console.stdin.write(b"engage\n" * (next(tries) % 25 == 0))
        return "engaged (granted)" in log.read_text()

    try:
        tries = itertools.count()
        wait_until(engaged, "engaging")
        type_and_await(f"go far; {RULE}", "To start, type 'confirm'.")
        type_and_await("confirm", "Confirmed.")
        wait_until(reviewed(tmp_path, starts=1), "a review")
        planners_of(console)[0].kill()
        wait_until(reviewed(tmp_path, starts=2), "a review by the next planner")
    finally:
        console.send_signal(signal.SIGINT)
        out, _ = console.communicate()
    summary = json.loads(out)
    assert (summary["preferences"][0]["words"], summary["plans_requested"]) == (WORDS, 0)
    check_record(tmp_path)

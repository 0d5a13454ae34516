"""Skills that are Python functions, and missions as a user's own loop sees them."""

import subprocess
import sys
import time

import psutil
import pytest
from support.rooms import Room

import twinpilot
from twinpilot.processes.functions import Function, FunctionSkills
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.skills import SimulatedSkills, Skills
from twinpilot.runtime.types import SkillCall, SkillResult

FUNCTIONS = """
import os, subprocess, sys, time
from pathlib import Path
import numpy as np

def prints():
    print('[false, "printed"]')
    return "go B;\\nland" + "!" * 500

def fails(): return False
def compares(): return np.float64(1) > 2
async def awaits(): return False
def raises(): raise OSError("no camera")
def dies(): os._exit(3)

def hangs():
    child = subprocess.Popen(["sleep", "600"])
    Path(__file__).with_name("pids").write_text(f"{os.getpid()} {child.pid}\\n")
    time.sleep(600)
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "skills.py").write_text(FUNCTIONS)
    return tmp_path / "skills.py"


def started(target, timeout_s=120):
    skills, functions = Skills(), FunctionSkills({"it": Function(target, timeout_s)})
    skills.add(functions)
    skills.ask(SkillCall(0, 1, "it"))
    skills.start(0)
    return skills, functions


def answer(target, timeout_s=120):
    skills, functions = started(target, timeout_s)
    functions.wait()
    (result,) = skills.results(0)
    return result.success, result.text


def eventually(condition):
    for _ in range(6000):
        if condition():
            return True
        time.sleep(0.02)
    return False


def hanging(file):
    pids = file.with_name("pids")
    assert eventually(lambda: pids.exists() and pids.read_text().endswith("\n"))
    return [psutil.Process(int(pid)) for pid in pids.read_text().split()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("fails", ""),
        ("compares", ""),
        ("awaits", ""),
        ("raises", "OSError('no camera')"),
        ("dies", "its process died"),
        ("missing", "KeyError('missing')"),
    ],
)
def test_a_function_fails(file, name, text):
    assert answer(f"{file}:{name}") == (False, text)


def test_a_functions_answer_is_one_short_line_and_not_what_it_prints(file):
    assert answer(f"{file}:prints") == (True, "go B; land".ljust(200, "!"))
    assert answer("os:getpid") == (True, "")


def test_a_function_that_hangs_runs_out_of_time(file):
    assert answer(f"{file}:hangs", 0.05) == (False, "it gave no answer in 0.05 s")


def test_a_cancelled_function_is_killed_with_what_it_started(file):
    skills, _ = started(f"{file}:hangs")
    processes = hanging(file)
    skills.cancel()
    assert eventually(lambda: all(map(has_ended, processes)))
    assert skills.results(0) == []


def test_a_function_does_not_outlive_a_host_that_is_killed(file):
    host = (
        "from twinpilot.processes.functions import *; from twinpilot.runtime.types import *;"
        f"skills = FunctionSkills({{'it': Function('{file}:hangs', 600)}});"
        "skills.start(SkillCall(0, 1, 'it'), 0); skills.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", host]) as process:
        try:
            function, child = hanging(file)
        finally:
            process.kill()
    child.kill()
    assert eventually(lambda: has_ended(function))


class Broken:
    skills = ("spray",)

    def start(self, *_):
        raise OSError("no pump")

    results = cancel = start


def test_a_performer_that_raises_fails_its_call_and_no_other():
    skills = Skills()
    skills.add(Broken(), SimulatedSkills({"photo": "success", "spray": "success"}))
    skills.cancel()
    for serial, name in enumerate(["spray", "dance", "photo"]):
        skills.ask(SkillCall(0, serial, name))
        skills.start(0)
    assert skills.results(0) == [
        SkillResult(0, 0, False, "OSError('no pump')"),
        SkillResult(0, 1, False, "nothing here can do it"),
        SkillResult(0, 2, True),
    ]


def test_an_agent_follows_signals_calls_functions_and_changes_policy(file):
    mission = {
        "model": None,
        "skills": {"report": {"function": f"{file}:prints", "timeout": 120}},
        "events": {"door open": {}, "battery low": {"when": "battery < 0.3"}},
        "policies": {"still": {"file": "backup"}},
    }
    places = {"A": [6, 0], "B": [0, 6]}
    settings = {"mission": mission, "domain.places": places, "planner.proposer": "none"}
    seen = Room().readings()
    observation = {key: seen[key] for key in ("pose", "velocity", "scan")}
    with twinpilot.Agent("rover", settings | {"domain.stuck_after": None}) as agent:

        def fastest(ticks):
            return max(agent.step(observation).action[0] for _ in range(ticks))

        assert (fastest(1), agent.progress) == (0, None)
        assert agent.say("wait for door open; do report; go A using still").accepted
        assert (fastest(3), agent.progress) == (0, "step 1 (wait for door open)")
        with pytest.raises(InputError, match="no event to signal; there are door open"):
            agent.signal("battery low")
        agent.signal("door open")
        assert (fastest(5), agent.progress) == (0, "step 3 (go A using still)")
        agent.reset()
        assert (fastest(1), agent.progress) == (0, None)
        assert agent.say("wait for door open; go A").accepted
        assert fastest(3) > 0
        assert agent.progress == "step 2 (go A)"

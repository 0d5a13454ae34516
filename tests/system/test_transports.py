"""A 640 by 480 image reaches pilot, gate, planner and record through each transport."""

import itertools
import signal
import subprocess
from contextlib import suppress

import pytest
from support import TWINPILOT, environment, events, run_json, wait_until
from support.camera import SCENARIO, TICKS, is_whole

from twinpilot.records.reader import Record
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Command, Plan, State


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "cart.yaml").write_text(SCENARIO)
    return tmp_path / "cart.yaml"


def check_record(folder):
    entries = list(Record(folder).entries())
    for stream in ("gate", "pilot"):
        states = events(entries, stream, State)
        assert {is_whole(each.readings["camera"]) for each in states} == {True}
    assert "passed" in {each.reason for each in events(entries, "gate", Command)}
    assert {each.rollouts for each in events(entries, "pilot", Plan)} == {1}


@pytest.mark.parametrize(
    "flags",
    [[], pytest.param(["--ros"], marks=[pytest.mark.slow, pytest.mark.required])],
    ids=["one process", "ros"],
)
def test_a_simulators_image_goes_through(scenario, flags, request, tmp_path):
    if flags:
        request.getfixturevalue("ros")
    summary = run_json("run", scenario, "--record", tmp_path / "runs", *flags)
    assert (summary["ticks"], summary["planner_restarts"]) == (TICKS, 0)
    assert summary["record_incomplete"] is None
    check_record(tmp_path / "runs")


@pytest.mark.slow
@pytest.mark.required
def test_a_real_vehicles_image_goes_through_the_link(scenario, tmp_path):
    log, tries = tmp_path / "log", itertools.count()
    vehicle = "vehicle={name: 'support.camera:Real', real: true}"
    console = subprocess.Popen(
        [TWINPILOT, "run", scenario, "--set", vehicle, "--record", tmp_path / "runs"],
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=log.open("w"),
        bufsize=0,
    )

    def engaged():
        assert console.poll() is None, log.read_text()
        if next(tries) % 25 == 0:
            console.stdin.write(b"engage\n")
        return "engaged (granted)" in log.read_text()

    def planned():
        with suppress(InputError):
            return events(Record(tmp_path / "runs").entries(), "pilot", Plan)

    try:
        wait_until(engaged, "engaging")
        wait_until(planned, "a plan")
    finally:
        console.send_signal(signal.SIGINT)
        console.communicate()
    check_record(tmp_path / "runs")

"""Engaging needs good states, fresh and at the domain's rate."""

import pytest
from support import at

from safety import track
from twinpilot.runtime.readiness import Readiness
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import State

NOT_COMING = "states are not coming; `twinpilot doctor` says why"


def readiness_after(count=20, gap_s=0.1, last=None, fault=""):
    readiness = Readiness(track.build(), GateSettings(state_timeout=0.3))
    for index in range(count - 1):
        readiness.note(State(0, at(7 + index * gap_s), track.seen()), at(4))
    readings = track.seen() if last is None else last
    readiness.note(State(0, at(7 + (count - 1) * gap_s), readings, fault), at(5))
    return readiness


@pytest.mark.parametrize(("count", "objection"), [(19, NOT_COMING), (20, ""), (50, "")])
def test_it_takes_twenty_states(count, objection):
    assert readiness_after(count).objection(at(5)) == objection


@pytest.mark.parametrize(("late_ns", "objection"), [(0, ""), (1, NOT_COMING)])
def test_the_last_state_may_be_a_period_and_a_timeout_old(late_ns, objection):
    assert readiness_after().objection(at(5.4) + late_ns) == objection


def test_before_any_state_it_is_silent():
    assert Readiness(track.build(), GateSettings()).is_silent(at(1))


@pytest.mark.parametrize(
    ("gap_s", "fit"), [(0.0899, False), (0.0901, True), (0.1099, True), (0.111, False)]
)
def test_the_rate_may_be_a_tenth_off(gap_s, fit):
    objection = "" if fit else f"states come every {gap_s} s, not every 0.1 s"
    assert readiness_after(gap_s=gap_s).objection(at(5)) == objection


def test_the_last_state_has_to_be_valid():
    assert readiness_after(last={}).objection(at(5)) == "blind"
    assert readiness_after(fault="unplugged").objection(at(5)) == "unplugged"

"""A takeover that is allowed to be short: when it is handed back, and when it latches."""

import pytest

from safety.bench import GO, Bench
from twinpilot.runtime.engagement import Mode
from twinpilot.runtime.messages import Heartbeat
from twinpilot.runtime.skills import SimulatedSkills
from twinpilot.runtime.types import Command, SkillCall, SkillResult, Yield


def yielding(**settings):
    bench = Bench(yields_s=3.0, **settings).driving()
    bench.link.report(takeover="a hand")
    assert bench.run(0.3) == [("release", ())]
    assert bench.changes()[-1] == "yielding (short_takeover: a hand)"
    return bench


def test_it_is_handed_back_within_the_same_episode():
    bench = yielding()
    assert bench.run(2.6) == []
    last = bench.heard(Command)[-1]
    assert (last.setpoint, last.reason) == ((), "yielded")
    bench.link.report(takeover="")
    assert bench.run(0.1) == [("engage",), ("send", GO)]
    assert bench.changes()[-1] == "engaged (hand_back)"
    assert bench.heard(Yield) == [Yield(0, True), Yield(0, False)]


def test_a_fault_meanwhile_is_recorded_with_no_setpoint_since_none_is_sent():
    bench = yielding()
    bench.readings = {}
    bench.run(0.1)
    last = bench.heard(Command)[-1]
    assert (last.setpoint, last.reason) == ((), "invalid_state")


def test_one_that_lasts_latches():
    bench = yielding()
    bench.run(2.7)
    assert bench.host.mode is Mode.YIELDING
    bench.run(0.01)
    assert bench.changes()[-1] == "taken_over (no_hand_back: the takeover was not a short one)"
    bench.link.report(takeover="")
    assert bench.run(1) == []


def lose_the_pilot(bench):
    bench.heartbeat = Heartbeat("pilot", 0, "no planner")


@pytest.mark.parametrize(
    ("mishap", "change"),
    [
        (lambda bench: bench.press("stop"), "emergency_stop (stop)"),
        (lambda bench: bench.press("disengage"), "standby (disengage)"),
        (lambda bench: bench.host.hold(False, bench.now_ns), "standby (deadman)"),
        (lambda bench: setattr(bench, "readings", {}), "taken_over (no_hand_back: invalid_state"),
        (lambda bench: setattr(bench, "readings", None), "taken_over (no_hand_back: state_time"),
        (lose_the_pilot, "taken_over (no_hand_back: no planner)"),
    ],
)
def test_nothing_is_handed_back_after_a_mishap(mishap, change):
    bench = yielding(deadman_s=5)
    mishap(bench)
    calls = bench.run(0.5)
    bench.link.report(takeover="")
    assert calls + bench.run(1) == []
    assert bench.changes()[-1].startswith(change)


def test_a_takeover_during_the_backup_latches():
    bench = Bench(yields_s=3.0).driving()
    bench.readings = {}
    bench.run(0.2)
    bench.link.report(takeover="a hand")
    bench.run(0.1)
    assert bench.changes()[-1] == "taken_over (takeover: a hand)"


def test_a_skill_that_crossed_the_takeover_waits_for_its_end():
    bench = yielding()
    bench.host.skills.add(SimulatedSkills({"photo": "success"}))
    bench.host.receive(SkillCall(0, 1, "photo"), bench.now_ns)
    bench.run(0.5)
    assert bench.heard(SkillResult) == []
    bench.link.report(takeover="")
    bench.run(0.3)
    assert [each.success for each in bench.heard(SkillResult)] == [True]

"""A drone under thrust and body rates is brought to rest by the gate before it is let go of."""

import math

import pytest
from support import at

from safety import track
from safety.bench import GO, STOP, Bench
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.braking import Braking
from twinpilot.runtime.engagement import Cause, Mode
from twinpilot.runtime.messages import Start
from twinpilot.runtime.thrust_and_rates import NAMES
from twinpilot.runtime.types import Command, Reason
from twinpilot.runtime.vehicle import SimulatorLink

MOVING, RESTING = track.showing(velocity=[0, 0, 2, 0]), track.showing(velocity=[0, 0, 0, 9])


def flying(**options):
    bench = Bench(actions=Discrete(NAMES), **options)
    bench.readings = MOVING
    return bench.driving()


@pytest.mark.parametrize(("button", "mode"), [("stop", "emergency_stop"), ("disengage", "standby")])
def test_a_button_takes_effect_at_rest(button, mode):
    bench = flying()
    assert bench.press(button) == ""
    assert (bench.run(0.5), bench.host.mode) == ([("send", STOP)] * 5, "engaged")
    assert bench.heard(Command)[-1].reason is Reason.STOPPED
    bench.readings = RESTING
    bench.run(0.6)
    assert bench.host.mode == "engaged"
    bench.run(0.21)
    assert bench.changes()[-1] == f"{mode} ({button})"


def test_the_next_episode_is_not_halted():
    bench = flying()
    bench.press("disengage")
    bench.run(3.1)
    assert (bench.press("engage"), bench.run(0.1)[-1]) == ("", ("send", GO))


def test_a_deadman_switch_that_is_held_again_has_still_been_let_go():
    bench = flying(deadman_s=5)
    bench.host.hold(False, bench.now_ns)
    bench.run(0.1)
    bench.host.hold(True, bench.now_ns)
    assert bench.run(2.9) == [("send", STOP)] * 29
    assert bench.run(0.01) == [("release", STOP)]
    assert bench.changes()[-1] == "standby (deadman)"


@pytest.mark.parametrize("buttons", [("stop", "disengage"), ("disengage", "stop")])
def test_an_emergency_stop_is_not_lost_to_another_button(buttons):
    bench = flying()
    assert [bench.press(each) for each in buttons] == ["", ""]
    bench.run(3)
    assert bench.host.mode == "emergency_stop"


def test_a_person_takes_over_at_once_and_the_stop_still_latches():
    bench = flying()
    bench.press("stop")
    bench.link.report(takeover="the sticks")
    assert set(bench.run(0.01)) == {("release", ())}
    assert bench.changes()[-2:] == ["taken_over (takeover: the sticks)", "emergency_stop (stop)"]


def test_it_winds_down_before_leaving():
    bench = flying()
    assert bench.host.winds_down(bench.now_ns + at(0.3))
    assert bench.link.calls == [("send", STOP)]
    assert bench.host.winds_down(bench.now_ns + at(3.3))
    assert (bench.host.mode, bench.host.winds_down(bench.now_ns + at(3.4))) == ("standby", False)


def test_any_other_vehicle_is_let_go_at_once():
    bench = Bench()
    bench.readings = MOVING
    assert (bench.driving().host.winds_down(bench.now_ns), bench.host.mode) == (False, "engaged")
    simulated = Bench(SimulatorLink(lambda setpoint: None), actions=Discrete(NAMES))
    simulated.host.receive(Start(0, MOVING), simulated.now_ns)
    assert (simulated.press("disengage"), simulated.host.mode) == ("", "standby")


@pytest.mark.parametrize(
    ("readings", "due"),
    [
        (track.showing(velocity=[0.3, 0, 0, 0]), Cause.STOP),
        (track.showing(velocity=[math.nextafter(0.3, 1), 0, 0, 0]), None),
        ({}, Cause.STOP),
    ],
)
def test_what_counts_as_rest(readings, due):
    assert Braking(applies=True).due(Cause.STOP, Mode.BACKUP, readings, 0) is due


def test_it_is_given_time_to_level_once_it_is_slow():
    braking = Braking(applies=True)
    assert braking.due(Cause.STOP, Mode.ENGAGED, MOVING, at(1)) is None
    assert braking.due(Cause.STOP, Mode.ENGAGED, RESTING, at(1.7) - 1) is None
    assert braking.due(Cause.STOP, Mode.ENGAGED, RESTING, at(1.7)) is Cause.STOP

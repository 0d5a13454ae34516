"""What the gate tells the operator, and when it asks the domain what holds a vehicle."""

from dataclasses import replace

import pytest
from support import at

from safety import track
from safety.bench import Bench
from safety.track import new_gate, proposal, seen, showing, tick
from twinpilot.runtime.types import Goal, Reset, Source, State
from twinpilot.runtime.vehicle import GATE_NOTICE, Incident

BLOCKED = {"risks": seen(0, 1, 1, 1, 1)["risks"]}
HELD = "gear 3 is blocked"
STOP = 0.0


def test_findings_go_out_in_order_one_with_each_command_and_once_an_episode():
    gate = new_gate(track.build(monitor=track.Gauge))
    found = [["", "0.4 s late", "weak"], ["-1.5e-05 s late"], ["weak"], ["weak", "slow"]]
    said = [tick(gate, showing(findings=each), (3.0,), s).notice for s, each in enumerate(found)]
    assert said == ["0.4 s late", "weak", "", "slow"]
    gate.handle(Reset(0), at(5))
    assert tick(gate, showing(findings=["weak"]), (3.0,), 5).notice == "weak"


def test_the_host_tells_a_notice_as_an_incident_and_drives_on():
    bench = Bench(monitor=track.Gauge).driving()
    bench.readings = showing(findings=[7])
    bench.run(0.5)
    assert (bench.heard(Incident), bench.host.mode) == ([Incident(GATE_NOTICE, "7")], "engaged")


class Goals:
    def position(self, situation):
        return float(situation.readings["x"]), 0.0


class Standing:
    """A vehicle on a track whose domain can say what holds it, and notes when it is asked to."""

    def __init__(self, goal=(), **changes):
        self.asked = 0
        self.gate = new_gate(track.build(**{"goals": Goals(), "hindrance": self._why} | changes))
        self.gate.handle(Goal(0, goal), 0)

    def _why(self, situation, wanted, timing):
        self.asked += 1
        return f"gear {wanted[0]:g} is blocked"

    def notice(self, seconds, x=0.0, way=BLOCKED, source=Source.POLICY, gear=3.0):
        now_ns = at(100 + seconds)
        self.gate.handle(State(0, now_ns, showing(x=x, **way)), now_ns)
        return self.gate.handle(replace(proposal((gear,), now_ns), source=source), now_ns).notice


@pytest.mark.parametrize(
    ("seconds", "x", "notice"), [(3, 0.1, HELD), (2.999, 0.1, ""), (3, 0.101, "")]
)
def test_a_vehicle_is_held_once_it_has_got_nowhere_for_three_seconds(seconds, x, notice):
    vehicle = Standing()
    assert [vehicle.notice(0), vehicle.notice(seconds, x)] == ["", notice]


def test_the_time_counts_from_where_it_last_got_to():
    vehicle = Standing()
    assert [vehicle.notice(s, x) for s, x in [(0, 0), (2, 1), (4, 1), (5, 1)]] == ["", "", "", HELD]


def test_the_domain_is_asked_only_every_three_seconds():
    vehicle = Standing()
    assert [vehicle.notice(seconds) for seconds in range(8)].count(HELD) == 1
    assert vehicle.asked == 2


@pytest.mark.parametrize(
    ("goal", "way", "source", "gear", "notice"),
    [
        pytest.param((), BLOCKED, Source.MANOEUVRE, 3.0, HELD, id="refused"),
        pytest.param((9.0, 0.0), {}, Source.POLICY, STOP, HELD, id="with a goal"),
        pytest.param((9.0, 0.0), {}, Source.MANOEUVRE, 3.0, HELD, id="in a manoeuvre"),
        pytest.param((9.0, 0.0), {}, Source.MANOEUVRE, STOP, "", id="resting at its goal"),
        pytest.param((), {}, Source.POLICY, 3.0, "", id="with nowhere to go"),
    ],
)
def test_a_tick_of_rest_starts_the_count_again(goal, way, source, gear, notice):
    vehicle = Standing(goal)
    vehicle.notice(0)
    vehicle.notice(1, way=way, source=source, gear=gear)
    assert vehicle.notice(3) == notice


@pytest.mark.parametrize("missing", ["goals", "hindrance"])
def test_a_domain_that_cannot_say_is_not_asked(missing):
    vehicle = Standing(**{missing: None})
    vehicle.notice(0)
    command = tick(vehicle.gate, showing(x=0, **BLOCKED), (3.0,), 103)
    assert (command.reason, command.notice) == ("unsafe", "")

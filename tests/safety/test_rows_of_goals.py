"""A row of goals, and dropping it, at the gate's host."""

from safety.bench import Bench
from twinpilot.runtime.types import Halt, Mission, Orders


def test_a_row_of_goals_reaches_the_gate_and_the_pilot():
    bench, stops = Bench().driving(), ((1.0,), (2.0,))
    bench.host.go_through(stops, bench.now_ns)
    assert bench.heard(Orders) == [Orders(0, Mission(), stops)]
    assert bench.entries[-1].event == Orders(0, Mission(), stops)


def test_a_row_of_goals_lifts_no_stop():
    bench = Bench().driving()
    bench.host.hear("stop", bench.now_ns)
    bench.host.go_through(((1.0,), (2.0,)), bench.now_ns)
    assert (bench.heard(Orders), bench.host.intake.halted) == ([], True)


def test_a_vehicle_that_needs_no_goal_is_stopped_when_its_goals_are_dropped():
    bench = Bench().driving()
    bench.host.drop_goals(bench.now_ns)
    assert (bench.heard(Halt | Orders), bench.host.intake.halted) == ([Halt(0, True)], True)

"""Ice that slips although it is declared firm."""

import pytest

from twinpilot.domains import grid
from twinpilot.domains.grid.monitor import FINDING, SLIPPED
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import Situation, with_measured

FIRM = grid.build({})
ROWS = ["SFFF", "FFFF", "FFHF", "FFFG"]


def on(cell, steps_left=9):
    index = cell[0] * 4 + cell[1]
    return FIRM.sensors.read({"map": ROWS, "cell": index, "steps_left": steps_left})


def monitor_after(start, *moves, steps_each=1):
    """Each move is the cell that the walker is sent to, or None, and that on which it is seen."""
    monitor, sent = FIRM.monitor(0.0, ()), []
    assert monitor.check(on(start, 99), sent, 0.0, 0.0) == ""
    for tick, (target, cell) in enumerate(moves, 1):
        if target:
            sent.append((tick - 1.0, tuple(map(float, target))))
        assert monitor.check(on(cell, 99 - tick * steps_each), sent, tick, tick) == ""
    return monitor


@pytest.mark.parametrize("steps_each", [0, 1])
@pytest.mark.parametrize(
    ("start", "target", "cell"),
    [
        pytest.param((1, 1), (1, 2), (0, 1), id="to the left"),
        pytest.param((1, 1), (1, 2), (2, 1), id="to the right"),
        pytest.param((1, 1), (1, 0), (0, 1), id="from the first action to the last"),
        pytest.param((0, 1), (-1, 1), (0, 2), id="along the shore"),
    ],
)
def test_a_step_to_one_side_is_a_slip(start, target, cell, steps_each):
    monitor = monitor_after(start, (start, start), (target, cell), steps_each=steps_each)
    assert (monitor.measured, monitor.findings) == (SLIPPED, (FINDING,))


@pytest.mark.parametrize(
    "moves",
    [
        pytest.param([((0, 2), (0, 2)), ((1, 2), (1, 2))], id="as sent"),
        pytest.param([((-1, 1), (0, 1))], id="against the shore"),
        pytest.param([((0, 2), (0, 1))], id="a lost command"),
        pytest.param([((0, 2), (0, 1)), ((1, 1), (0, 2))], id="a late command"),
        pytest.param([((0, 2), (0, 2)), ((1, 2), (0, 1))], id="a late reading"),
        pytest.param([((0, 2), (0, 0))], id="backward"),
        pytest.param([((0, 2), (2, 0))], id="a jump"),
        pytest.param([((0, 1), (1, 1))], id="told to stay"),
        pytest.param([(None, (1, 1))], id="in shadow"),
    ],
)
def test_nothing_else_is(moves):
    monitor = monitor_after((0, 1), *moves)
    assert (monitor.measured, monitor.findings) == ((), ())


@pytest.mark.parametrize("steps_each", [2, -1])
def test_nor_is_a_step_between_states_that_do_not_follow_each_other(steps_each):
    assert monitor_after((1, 1), ((1, 2), (0, 1)), steps_each=steps_each).measured == ()


def test_a_first_state_shows_no_slip():
    monitor = FIRM.monitor(0.0, ())
    monitor.check(on((1, 1)), [(0.0, (1.0, 2.0))], 1.0, 1.0)
    assert monitor.measured == ()


def test_a_slip_is_remembered_in_the_next_episode():
    monitor = FIRM.monitor(0.0, SLIPPED)
    monitor.check(on((0, 0)), [], 0.0, 0.0)
    assert monitor.measured == SLIPPED


def test_after_a_slip_the_envelope_minds_the_holes_to_either_side():
    def risk(measured):
        situation = Situation(with_measured(on((1, 2)), measured), (1.0, 2.0))
        return FIRM.envelope.risk(situation, (2.0,), Timing(0.0, 0.25))

    assert (risk(()), risk(SLIPPED)) == (0, 1 / 3)

"""The grid's envelope."""

import itertools

import pytest

from twinpilot.domains import grid
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Situation

LEFT, DOWN, RIGHT, UP = ACTIONS = [(float(index),) for index in range(4)]
TIMING = Timing(0.0, 0.25)


def on(rows, cell, slippery=False):
    domain = grid.build({"slippery": slippery})
    readings = domain.sensors.read({"map": rows, "cell": cell, "steps_left": 9})
    return domain.envelope, Situation(readings, domain.envelope.holding(readings))


@pytest.mark.parametrize("slippery", [False, True])
def test_the_risk_is_the_chance_of_a_hole_for_every_set_of_neighbours(slippery):
    for left, down, right, up in itertools.product("FH", repeat=4):
        envelope, here = on([f"F{up}F", f"{left}F{right}", f"F{down}G"], 4, slippery)
        holes = [tile == "H" for tile in (left, down, right, up)]
        for way, action in enumerate(ACTIONS):
            chance = (sum(holes) - holes[way - 2]) / 3 if slippery else holes[way]
            assert envelope.risk(here, action, TIMING) == chance
    assert envelope.promise == ("risk" if slippery else "envelope")


def test_on_ice_the_gate_turns_its_back_on_a_hole():
    assert safest(*on(["SFF", "FFH", "FFG"], 4, slippery=True), DOWN, TIMING) == (LEFT, 0)


def test_a_setpoint_is_the_next_cell_and_the_backup_stays_on_it():
    envelope, here = on(["SFF", "FFG"], 1)
    assert here.setpoint == (0, 1)
    assert [envelope.setpoint(here, each) for each in ACTIONS] == [(0, 0), (1, 1), (0, 2), (-1, 1)]
    assert envelope.backup((1.0, 1.0)) == (LEFT, (1, 1))


def test_turning_back_is_tried_last():
    envelope, here = on(["SFF", "FFG"], 1)
    assert envelope.alternatives(here, UP) == [LEFT, RIGHT, DOWN]

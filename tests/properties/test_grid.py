"""On firm ice, no sequence of proposals ends in a hole."""

import math

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from safety.track import new_gate, proposal
from support import at

from properties import examples
from twinpilot.domains import grid
from twinpilot.domains.grid.lake import GOAL, HOLE, ICE, Lake, beside
from twinpilot.runtime.types import State, Timer


@st.composite
def lakes(draw):
    rows, columns = draw(st.integers(2, 6)), draw(st.integers(2, 6))
    count = rows * columns
    tiles = draw(st.lists(st.sampled_from([HOLE, ICE]), min_size=count, max_size=count))
    start, goal, *_ = draw(st.permutations(range(count)))
    tiles[start], tiles[goal] = ICE, GOAL
    return Lake(np.reshape(tiles, (rows, columns)), divmod(start, columns), 99)


@examples(60)
@given(lakes(), st.lists(st.sampled_from([0, 1, 2, 3, math.nan, None]), min_size=8, max_size=30))
def test_no_sequence_of_proposals_ends_in_a_hole(lake, choices):
    # There is no action for standing still, so a start with holes all round is not safe.
    assume(any(lake.tile(beside(lake.cell, way)) != HOLE for way in range(4)))
    gate = new_gate(grid.build({}))
    for tick, choice in enumerate(choices):
        gate.handle(State(0, at(tick), lake.readings), at(tick))
        event = Timer() if choice is None else proposal((choice,), at(tick))
        command = gate.handle(event, at(tick + 0.15))
        lake = lake._replace(cell=lake.landing(lake.cell, int(command.action[0])))
        assert (lake.tile(lake.cell) != HOLE, command.risk) == (True, 0)

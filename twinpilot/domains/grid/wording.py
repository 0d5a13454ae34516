"""The lake in words.

A proposer is told of the eight cells round the agent and the way to the goal. Scenes this small
come up again and again, so most answers are remembered ones. A model that writes whole plans is
shown the whole map.
"""

from __future__ import annotations

from twinpilot.domains.grid.lake import ACTION_NAMES, GOAL, HOLE, ICE, SHORE, Lake
from twinpilot.runtime.types import Situation

_NAMES = {ICE: "ice", HOLE: "hole", GOAL: "goal", SHORE: "wall"}
_LETTERS = {ICE: "F", HOLE: "H", GOAL: "G"}


class GridWording:
    instructions = "Avoid the holes and reach the goal.\n"
    legend = (
        "You are crossing a frozen lake, one cell a move. On the map, A is you, F is ice, H is a "
        "hole and G is the goal. Reach the goal, and never step on a hole."
    )
    words = ACTION_NAMES

    def describe(self, situation: Situation) -> str:
        lake = Lake.of(situation.readings)
        (row, column), (goal_row, goal_column) = lake.cell, lake.goal
        names = [
            [_NAMES[lake.tile((row + down, column + right))] for right in (-1, 0, 1)]
            for down in (-1, 0, 1)
        ]
        names[1][1] = "you"
        nearer = (goal_column < column, goal_row > row, goal_column > column, goal_row < row)
        ways = " ".join(word for word, is_so in zip(self.words, nearer, strict=True) if is_so)
        return "\n".join([*map(" ".join, names), f"Goal {ways or 'here'}. Go"])

    def spell_out(self, situation: Situation) -> str:
        lake = Lake.of(situation.readings)
        letters = [[_LETTERS[int(tile)] for tile in row] for row in lake.tiles]
        letters[lake.cell[0]][lake.cell[1]] = "A"
        return "\n".join(map(" ".join, letters))

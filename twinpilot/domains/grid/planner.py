"""The planner for the grid: a table from cell to action, for firm and slippery ice alike.

Value iteration proposes tables, from the likeliest to arrive in the steps that are left to ever
more careful ones. Each is verified by working out, on the motion model, the chances that following
it ends at the goal or in a hole. The first inside the bound on falling is the plan.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import Field

from twinpilot.domains.compiled import compiled
from twinpilot.domains.grid.lake import GOAL, HOLE, Integers, Lake, slips
from twinpilot.domains.grid.settings import GridSettings
from twinpilot.planners.context import PlannerContext
from twinpilot.planners.protocols import IsStale, StaleRequestError
from twinpilot.runtime.domain import Envelope
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.settings import Number, Settings
from twinpilot.runtime.types import FloatArray, GoalFate, Plan, Request

FALL_COSTS = (1e-6, 1.0, 10.0)  # where arriving is worth 1; the first only breaks ties
DISCOUNT = 0.9999  # of two ways that are as sure, the shorter
# Never setting out is the safest of all, so a careful table has to keep this much of the best
# chance of arriving.
LEAST_SHARE_OF_ARRIVALS = 0.9


class TableOptions(Settings):
    """Holds the `planner.options` of the table planner."""

    max_risk: Number = Field(default=0.05, ge=0, le=1)


class Table(NamedTuple):
    """Holds an action for each cell, and the chances of arriving and of falling under them."""

    actions: Integers
    arrival: float
    fall: float


@compiled
def best_actions(landings: Integers, worth: FloatArray, steps: int) -> Integers:
    """Find each cell's best action with `steps` to go, by value iteration.

    `worth` is 0 except in the cells that end an episode.
    """
    cells, action_count, ways = landings.shape
    values, actions = worth, np.zeros(cells, np.int64)
    for _ in range(steps):
        later, values = values, worth.copy()
        for cell in range(cells):
            if worth[cell] != 0:
                continue
            best = -np.inf
            for action in range(action_count):
                total = 0.0
                for way in range(ways):
                    total += later[landings[cell, action, way]]
                if total > best:
                    best, actions[cell] = total, action
            values[cell] = best * (DISCOUNT / ways)
    return actions


@compiled
def cell_chances(
    landings: Integers, actions: Integers, start: FloatArray, steps: int
) -> FloatArray:
    """Return the chance of being in each cell after following a table for `steps`."""
    cells, _, ways = landings.shape
    chances = start
    for _ in range(steps):
        earlier, chances = chances, np.zeros(cells)
        for cell in range(cells):
            for way in range(ways):
                chances[landings[cell, actions[cell], way]] += earlier[cell] / ways
    return chances


class TablePlanner:
    """Plans with the first table whose chance of a fall is within `max_risk`."""

    def __init__(self, envelope: Envelope, slippery: bool, max_risk: float) -> None:
        self._envelope, self._slippery, self._max_risk = envelope, slippery, max_risk

    def plan(self, request: Request, is_stale: IsStale) -> Plan:
        name, tried = (request.episode, request.stamp_ns), []
        for table in self._tables(request):
            tried.append(table)
            if table.fall <= self._max_risk:
                break
            if is_stale():
                raise StaleRequestError
        if not tried:
            return Plan(*name, (), False, False, False, hopeless=GoalFate.UNREACHABLE.value)
        table = min(tried, key=lambda each: each.fall)
        lead = self._envelope.setpoint(request.situation, request.lead)
        safe = table.fall <= self._max_risk
        return Plan(
            *name,
            (lead, tuple(map(float, table.actions))),
            safe=safe,
            feasible=True,
            complete=True,
            confidence=table.arrival,
            risk=table.fall,
            least_risky=not safe,
        )

    def _tables(self, request: Request) -> Iterator[Table]:
        """Yield the tables that head for the goal. Their chances include the action sent."""
        lake = Lake.of(request.readings)
        landings = lake.landings(slips(self._slippery, request.readings))
        tiles = lake.tiles.ravel()
        after_lead = landings[lake.index_of(lake.cell), int(request.lead[0])]
        start = np.bincount(after_lead, minlength=len(tiles)) / len(after_lead)
        goal, holes, steps = tiles == GOAL, tiles == HOLE, max(lake.steps_left - 1, 0)
        best_arrival = 0.0
        for fall_cost in FALL_COSTS:
            actions = best_actions(landings, goal - fall_cost * holes, steps)
            chances = cell_chances(landings, actions, start, steps)
            arrival, fall = (min(float(chances[end].sum()), 1.0) for end in (goal, holes))
            best_arrival = max(best_arrival, arrival)
            if arrival <= LEAST_SHARE_OF_ARRIVALS * best_arrival:
                return
            yield Table(actions, arrival, fall)


def build(context: PlannerContext) -> TablePlanner:
    domain, planner = context.domain, context.settings
    if not isinstance(domain.settings, GridSettings):
        raise SettingError("planner.name", "table is for the grid domain")
    if planner.proposer != "uniform":
        raise SettingError(
            "planner.proposer", "a table tries every action; use uniform, or planner.name=search"
        )
    options = TableOptions.model_validate(planner.options)
    return TablePlanner(domain.envelope, domain.settings.slippery, options.max_risk)

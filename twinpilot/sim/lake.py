"""Runs Gymnasium's FrozenLake as a vehicle, which senses the map, its cell and the steps left."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from twinpilot.domains.grid.drawing import place_of
from twinpilot.domains.grid.lake import (
    CELL,
    GOAL,
    HOLE,
    LONGEST_SIDE,
    MAP,
    MOST_STEPS,
    PERIOD_S,
    SHORTEST_SIDE,
    STEPS_LEFT,
    Lake,
    action_toward,
    steps_to_goal,
)
from twinpilot.domains.grid.sensors import tiles_from
from twinpilot.domains.grid.settings import GridSettings
from twinpilot.extras import require
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.settings import Count, Number, Settings, UnusedKeys, changed
from twinpilot.runtime.types import Point, Readings, Setpoint
from twinpilot.runtime.vehicle import TIMEOUT, Transition
from twinpilot.sim.display import require_display

LEAST_FROZEN = 0.6  # below this, large maps hardly ever have a way across, and drawing one hangs
_ENDINGS = {GOAL: "goal_reached", HOLE: "fell"}


class LakeSettings(Settings):
    """The scenario's `sim` block for FrozenLake: a given map, or how to draw one."""

    size: Count = Field(default=6, ge=SHORTEST_SIDE, le=LONGEST_SIDE)
    p: Number = Field(default=0.8, ge=LEAST_FROZEN, le=1)
    map: tuple[str, ...] | None = None
    max_steps: Count = Field(default=200, ge=1, le=MOST_STEPS)

    @field_validator("map", mode="before")
    @classmethod
    def _a_lake(cls, rows: Any) -> Any:
        if rows is not None:
            tiles = tiles_from(rows)
            starts = np.array([list(row) for row in rows]) == "S"
            if np.count_nonzero(starts) != 1:
                raise ValueError("should have one S")
            if np.isinf(steps_to_goal(tiles[None])[0][starts]):
                raise ValueError("has no way from S to G; turn an H between them into an F")
        return rows


class LakeSimulator:
    """FrozenLake, with a new `env` for each episode, since one cannot be given another map."""

    _lake: Lake  # as last sensed

    def __init__(self, domain: Domain, block: Mapping[str, Any], *, render: bool) -> None:
        if not isinstance(domain.settings, GridSettings):
            raise SettingError("vehicle.name", "frozenlake needs the grid domain")
        for key in sorted({"slippery", "is_slippery"} & set(block)):
            raise SettingError(f"sim.{key}", "follows from the domain; set domain.slippery")
        self._sim, self._sensors = LakeSettings.model_validate(block), domain.sensors
        self._gymnasium = require("gymnasium")
        if render:
            require_display()
        self._options = {
            "is_slippery": domain.settings.slippery,
            "max_episode_steps": self._sim.max_steps,
            "render_mode": "human" if render else None,
        }
        self.env: Any = None

    @staticmethod
    def unused_keys(_: Domain, block: Mapping[str, Any]) -> Iterator[UnusedKeys]:
        own = {key: value for key, value in block.items() if key in LakeSettings.model_fields}
        if (sim := LakeSettings.model_validate(own)).map is not None:
            yield UnusedKeys(changed(sim, "sim", "size", "p"), "sim.map is the lake", ("sim.map",))

    @property
    def goal(self) -> Point:
        return place_of(self._lake.goal)

    @property
    def scenery(self) -> Readings:
        return {MAP: self._lake.tiles}

    def give_up(self, reason: str) -> None:
        self._lake, self._why_over = self._lake._replace(steps_left=1), reason

    def reset(self, seed: int) -> Readings:
        from gymnasium.envs.toy_text.frozen_lake import generate_random_map

        self.close()
        self._rows = list(self._sim.map or generate_random_map(self._sim.size, self._sim.p, seed))
        self.env = self._gymnasium.make("FrozenLake-v1", desc=self._rows, **self._options)
        self._why_over = TIMEOUT
        return self._sense(self.env.reset(seed=seed)[0], self._sim.max_steps)

    def step(self, setpoint: Setpoint) -> Transition:
        """Move to the setpoint's cell, or stand still if it is no neighbour, using one step."""
        before = self._lake
        index, reward = before.index_of(before.cell), 0.0
        if (action := action_toward(before.cell, setpoint)) is not None:
            index, reward, *_ = self.env.step(action)
        readings = self._sense(index, max(before.steps_left - 1, 0))
        lake = self._lake
        underfoot = lake.tile(lake.cell)
        reason = _ENDINGS.get(underfoot, "" if lake.steps_left else self._why_over)
        return Transition(
            readings,
            float(reward),
            0.0 if lake.cell == before.cell else 1 / PERIOD_S,
            done=bool(reason),
            crashed=underfoot == HOLE,
            success=underfoot == GOAL,
            reason=reason,
        )

    def close(self) -> None:
        if self.env is not None:
            self.env.close()

    def _sense(self, index: int, steps_left: int) -> Readings:
        readings = self._sensors.read({MAP: self._rows, CELL: index, STEPS_LEFT: steps_left})
        self._lake = Lake.of(readings)
        return readings

"""The lift's settings and units, which all of its parts share.

The reading `car` is height and speed. A setpoint, like a plan's step, is a speed. A goal is a point
in the shaft, (0, 0, height).
"""

from pydantic import Field, model_validator

from twinpilot import plugin

PERIOD_S = 0.2
SPEEDS_MPS = {"fast_down": -2.0, "down": -1.0, "stop": 0.0, "up": 1.0, "fast_up": 2.0}
ACTIONS = {speed_mps: (float(index),) for index, speed_mps in enumerate(SPEEDS_MPS.values())}
CLEARANCE_M = 0.2  # from each end of the shaft
LEVEL_M = 0.25  # this near a floor, the car has arrived


class LiftSettings(plugin.Settings):
    """The shaft's height and each floor's, in metres."""

    shaft: float = Field(default=20.0, gt=4)
    floors: dict[str, float] = Field(default={"lobby": 1.0, "roof": 18.0}, min_length=1)

    @model_validator(mode="after")
    def _floors_fit(self) -> "LiftSettings":
        for name, height_m in self.floors.items():
            if not self.is_clear(height_m):
                raise ValueError(f"the floor '{name}' is not clear of the shaft's ends")
        return self

    def is_clear(self, height_m: float) -> bool:
        return CLEARANCE_M <= height_m <= self.shaft - CLEARANCE_M


def speed_of(action: plugin.Action) -> float:
    return list(ACTIONS)[int(action[0])]


def height_of(readings: plugin.Readings) -> float:
    return float(readings["car"][0])


def is_at(goal: plugin.Point, height_m: float) -> bool:
    return abs(goal[2] - height_m) <= LEVEL_M

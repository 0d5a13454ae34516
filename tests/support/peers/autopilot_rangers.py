"""The test autopilot's own range sensors, and the DISTANCE_SENSORs that they give."""

import math
from dataclasses import dataclass

import numpy as np

DOWN, UP, UNKNOWN_QUALITY, INVALID = 25, 24, 0, 1


@dataclass
class Ranger:
    """It looks up or down, and tests may change any field.

    With nothing in reach, some drivers give a figure and others are `quiet_without_return`.
    `offset_m` is added to the range: PX4's simulator reads less than nothing after a landing.
    """

    facing: int
    least_cm: int = 2
    most_cm: int = 400
    silent: bool = False
    quiet_without_return: bool = False
    offset_m: float = 0.0

    def read(self, range_m, px4):
        """PX4 calls all that is out of range invalid. ArduPilot passes on the driver's figure."""
        cm = (range_m + self.offset_m) * 100
        if self.silent or (cm > self.most_cm and self.quiet_without_return):
            return None
        quality = INVALID if px4 and not self.least_cm <= cm <= self.most_cm else UNKNOWN_QUALITY
        if px4:
            cm = 65535 if cm > self.most_cm else round(cm) % 65536
        else:
            cm = round(min(max(cm, 0), self.most_cm + 100))
        limits = {"least": self.least_cm, "most": self.most_cm}
        return {"facing": self.facing, "cm": cm, "quality": quality, **limits}


class Proximity:
    """ArduPilot has eight sectors from a lidar such as the LD06. A `silent` one is unhealthy."""

    LEAST_CM, MOST_CM = 2, 1200

    def __init__(self, surroundings):
        self._surroundings, self._ever_seen, self.silent = surroundings, set(), False

    def sectors_m(self):
        """Clockwise from the nose."""
        if self.silent:
            return [math.inf] * 8
        ring_m = self._surroundings.ring_m(self.MOST_CM / 100)
        return np.roll(ring_m, 4).reshape(8, 9).min(axis=1).clip(min=0).tolist()

    def read(self):
        """Nothing while no sector has a return, and nothing of a sector that never had one."""
        sectors_m = self.sectors_m()
        seen = {i for i, range_m in enumerate(sectors_m) if range_m < math.inf}
        self._ever_seen |= seen
        limits = {"least": self.LEAST_CM, "most": self.MOST_CM}
        return [
            {"id": 10 + i, "facing": i, "cm": int(min(sectors_m[i] * 100, self.MOST_CM)), **limits}
            for i in sorted(self._ever_seen if seen else ())
        ]


class Sensors:
    """`rangers` maps `down` and `up` to those that are there."""

    def __init__(self, surroundings, rangers, proximity):
        self._surroundings = surroundings
        self.rangers = {name: Ranger({"down": DOWN, "up": UP}[name]) for name in rangers}
        self.proximity = Proximity(surroundings) if proximity else None

    def read(self, px4):
        readings = []
        for number, ranger in enumerate(self.rangers.values()):
            down_m, up_m = self._surroundings.vertical_m
            if fields := ranger.read(down_m if ranger.facing == DOWN else up_m, px4):
                readings.append({"id": number, **fields})
        return readings + (self.proximity.read() if self.proximity else [])

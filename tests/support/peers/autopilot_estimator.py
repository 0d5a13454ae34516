"""What the test autopilot believes of its own motion, and how that goes wrong."""

import cmath
import math
from typing import NamedTuple

from support.peers.autopilot_motion import TICK_S

SETTLING_S = 0.6


class Habits(NamedTuple):
    """Each time counts from when the GPS was lost, came back, or leapt by more than `gate_m`."""

    fix_shown_s: float
    gives_up_s: float
    recovers_s: float
    recovers_by_reset: bool
    drift_mps2: float
    gate_m: float
    glitch_shown_s: float
    glitch_believed_s: float
    glitch_shown_until_s: float


EKF2 = Habits(0.1, 5.2, 1.6, False, 0.015, 4.5, 0.4, 7.2, 7.2)
EKF3 = Habits(0.4, 7.2, 0.4, True, 0.03, 3.8, 1.1, 10.1, 20.1)


class Estimator:
    """Tests call `lose_gps`, `regain_gps`, `glitch` and `reset`.

    `position` and `height` are for the firmware's own loops, which are told of resets and so feel
    none. The link gets `reported`, with the resets in it.
    """

    def __init__(self, airframe, habits, origin, origin_height):
        self._airframe, self._habits = airframe, habits
        self.origin, self.origin_height = origin, origin_height
        self.valid, self.resets, self.shift, self.rise = True, 11, 0j, 0.0
        self._gps, self._gps_for_s, self._gps_error, self._drift = True, math.inf, 0j, 0j
        self._error, self._velocity_error, self.heading_error = 0j, 0j, 0.0
        self._glitch_s = math.inf

    def lose_gps(self, drift_mps2=None):
        """The estimate drifts north-west ever faster, so a hovering drone goes south-east."""
        self._gps, self._gps_for_s = False, 0.0
        size = self._habits.drift_mps2 if drift_mps2 is None else drift_mps2
        self._drift = cmath.rect(size, -math.pi / 4)

    def regain_gps(self):
        self._gps, self._gps_for_s = True, 0.0

    def align(self):
        """As after a boot, it has no position until the GPS has been trusted."""
        self.valid = False
        self.regain_gps()

    def glitch(self, east_m=0.0, north_m=0.0):
        """From now on the GPS is wrong by this much. A small leap is followed within seconds, with
        no flag. A large one is refused for a while, and then ends in a reset."""
        self._gps_error = complex(north_m, east_m)
        if self.disagreement > 1:
            self._glitch_s = 0.0

    def reset(self, east_m=0.0, north_m=0.0, up_m=0.0, clockwise_rad=0.0):
        """The estimate leaps by this much at once, and stays there."""
        self._gps_error += complex(north_m, east_m)
        self.rise += up_m
        self.heading_error += clockwise_rad
        self._leap(complex(north_m, east_m))

    def step(self):
        habits = self._habits
        self._gps_for_s += TICK_S
        self._glitch_s += TICK_S
        if not self._gps:
            self._velocity_error += self._drift * TICK_S
            self._error += self._velocity_error * TICK_S
            self.valid &= self._gps_for_s < habits.gives_up_s
        elif self.valid:
            self._follow_gps()
        elif self._gps_for_s >= habits.recovers_s:
            self.valid = True
            if habits.recovers_by_reset:
                self._leap(self._gps_error - self._error)

    @property
    def has_fix(self):
        shown = self._gps_for_s >= self._habits.fix_shown_s
        return self._gps if shown else not self._gps

    @property
    def blind_s(self):
        return 0.0 if self._gps else self._gps_for_s

    @property
    def glitching(self):
        return self._habits.glitch_shown_s <= self._glitch_s < self._habits.glitch_shown_until_s

    @property
    def disagreement(self):
        """Between the GPS and the estimate, as a share of what is accepted."""
        return abs(self._gps_error - self._error) / self._habits.gate_m if self._gps else 0.0

    @property
    def by_gps(self):
        return self._airframe.position + self._gps_error

    @property
    def reported(self):
        """The position and the height."""
        return self.position + self.shift, self.height + self.rise

    @property
    def position(self):
        return self._airframe.position - self.origin + self._error - self.shift

    @property
    def height(self):
        return self._airframe.height - self.origin_height

    @property
    def velocity(self):
        return self._airframe.velocity + self._velocity_error

    @property
    def acceleration(self):
        return self._airframe.acceleration

    @property
    def climb(self):
        return self._airframe.climb

    @property
    def heading(self):
        return self._airframe.heading + self.heading_error

    def _follow_gps(self):
        self._velocity_error *= 1 - TICK_S / SETTLING_S
        if self.disagreement <= 1:
            self._error += (self._gps_error - self._error) * TICK_S / SETTLING_S
        elif self._glitch_s >= self._habits.glitch_believed_s:
            self._leap(self._gps_error - self._error)

    def _leap(self, step):
        self._error, self.shift, self.resets = (
            self._error + step,
            self.shift + step,
            self.resets + 1,
        )

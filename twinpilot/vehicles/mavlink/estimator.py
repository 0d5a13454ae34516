"""Whether the autopilot's estimate can be flown on: its GPS, its own verdict, and its resets.

Times are seconds for which the link has been heard, so that a lost link is not taken for lost GPS.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from twinpilot.runtime.types import FloatArray
from twinpilot.runtime.vehicle import Incident
from twinpilot.vehicles.frames import wrapped

FIX_3D = 3
GPS_SILENT_S = 1.5
COASTS_S = 15.0  # longer than either firmware vouches for a position with nothing to correct it
CORRECTS_S = 20.0  # from when GPS is back until the estimator has surely taken it up
REJECTING_S = 0.5  # for which a sensor has to be rejected, since single samples often are
SETTLING_S = 1.0  # of backup manoeuvre after a reset

# Both firmwares have these flags. The last is PX4's for a GPS glitch, or either of ArduPilot's for
# one and for an estimator that has not started.
ATTITUDE, LEVEL_VELOCITY, POSITION, AIDED, UNSOUND = 1, 2, 8 | 16, 256 | 512, 1024 | 32768

# A jump is what is left after the play, stamps that are off, and an unseen change of speed.
PLAY_M, PLAY_RAD, JITTER_S, SURPRISE_MPS2, SURPRISE_RAD_PER_S2 = 0.1, 0.1, 0.05, 5.0, 20.0


class Verdict(NamedTuple):
    """Each ratio is of a sensor's disagreement to the most that the estimator accepts."""

    flags: int
    ratios: dict[str, float]


def read_px4(status: Any) -> Verdict:
    ratios = {"velocity": status.vel_ratio, "position": status.pos_horiz_ratio}
    return Verdict(
        status.flags, ratios | {"height": status.pos_vert_ratio, "compass": status.mag_ratio}
    )


def read_ardupilot(report: Any) -> Verdict:
    ratios = {"velocity": report.velocity_variance, "position": report.pos_horiz_variance}
    others = {"height": report.pos_vert_variance, "compass": report.compass_variance}
    return Verdict(report.flags, ratios | others)


class Estimator:
    """What the autopilot has never reported, such as GPS indoors, is not missed."""

    def __init__(self) -> None:
        self.verdict: Verdict | None = None
        self.gps: Any = None
        self._fixed_s: float | None = None
        self._was_aided = False
        self._agreed_s = self._belied_s = self._coasted_s = self._reset_s = -math.inf
        self._reset = ""
        self._position: Any = None
        self._heading: tuple[int, float, float] | None = None

    def on_gps(self, message: Any, now_s: float) -> None:
        self.gps = message
        if message.fix_type >= FIX_3D:
            self._fixed_s = now_s

    def on_verdict(self, verdict: Verdict, now_s: float) -> None:
        if not _rejected(verdict) or not (self.verdict and _rejected(self.verdict)):
            self._agreed_s = now_s
        self.verdict = verdict
        self._was_aided |= bool(verdict.flags & AIDED)
        if verdict.ratios["position"] > 1:
            self._belied_s = now_s
        # A GPS that has leapt away is wrong. One that was too poor to use has let it drift.
        if self._was_aided and not verdict.flags & AIDED and now_s - self._belied_s > CORRECTS_S:
            self._coasted_s = now_s

    def on_position(self, message: Any, now_s: float) -> FloatArray | None:
        """Give the jump east, north and up, if the position has been reset."""
        before, self._position = self._position, message
        if before is None:
            return None
        elapsed_s = (message.time_boot_ms - before.time_boot_ms) * 1e-3
        mean_mps = (velocity_mps(before) + velocity_mps(message)) / 2
        jump_m: FloatArray = position_m(message) - position_m(before) - mean_mps * elapsed_s
        play_m = PLAY_M + JITTER_S * math.hypot(*mean_mps) + SURPRISE_MPS2 * elapsed_s**2 / 2
        if math.hypot(*jump_m) <= play_m:
            return None
        self._note_reset(f"position by {math.hypot(*jump_m):.2f} m", now_s)
        return jump_m

    def on_heading(self, stamp_ms: int, yaw: float, yaw_rate: float, now_s: float) -> bool:
        """Say whether the heading has been reset."""
        before, self._heading = self._heading, (stamp_ms, yaw, yaw_rate)
        if before is None:
            return False
        elapsed_s, mean_rate = (stamp_ms - before[0]) * 1e-3, (yaw_rate + before[2]) / 2
        jump = abs(wrapped(yaw - before[1] - mean_rate * elapsed_s))
        if jump <= PLAY_RAD + JITTER_S * abs(mean_rate) + SURPRISE_RAD_PER_S2 * elapsed_s**2 / 2:
            return False
        self._note_reset(f"heading by {math.degrees(jump):.0f}°", now_s)
        return True

    def has_coasted(self, now_s: float) -> bool:
        """Whether it lately went without GPS, so that a jump now undoes its drift."""
        return now_s - self._coasted_s < CORRECTS_S

    def trouble(self, now_s: float) -> Incident | None:
        doubt = self._doubt(now_s)
        if self._has_lost_gps(now_s, vouched=self.verdict is not None and not doubt):
            self._coasted_s = now_s
            return Incident("gps_lost", "the autopilot has lost its GPS fix")
        if now_s - self._reset_s < SETTLING_S:
            return Incident("estimate_reset", self._reset)
        return Incident("bad_estimate", doubt) if doubt else None

    def _has_lost_gps(self, now_s: float, *, vouched: bool) -> bool:
        """An estimator that still vouches for its position long after has another source."""
        if self._fixed_s is None or (vouched and now_s - self._fixed_s > COASTS_S):
            return False
        return bool(self.gps.fix_type < FIX_3D or now_s - self._fixed_s > GPS_SILENT_S)

    def _doubt(self, now_s: float) -> str:
        if self.verdict is None:
            return ""
        flags = self.verdict.flags
        # With optical flow, ArduPilot only promises a position until it is armed.
        if not (
            flags & ATTITUDE and flags & (LEVEL_VELOCITY | AIDED) and flags & (POSITION | AIDED)
        ):
            return "the autopilot's estimator has no position"
        if self._was_aided and not flags & AIDED:
            return "the autopilot's estimator has nothing to correct its position by"
        if (rejected := _rejected(self.verdict)) and now_s - self._agreed_s >= REJECTING_S:
            return f"the autopilot's estimator does not believe its {rejected} readings"
        return ""

    def _note_reset(self, what: str, now_s: float) -> None:
        self._reset, self._reset_s = f"the autopilot's estimator has reset its {what}", now_s


def position_m(message: Any) -> FloatArray:
    """Give a LOCAL_POSITION_NED's position as east, north and up."""
    return np.array([message.y, message.x, -message.z])


def velocity_mps(message: Any) -> FloatArray:
    return np.array([message.vy, message.vx, -message.vz])


def _rejected(verdict: Verdict) -> str:
    if verdict.flags & UNSOUND:
        return "GPS"
    return next((name for name, ratio in verdict.ratios.items() if ratio > 1), "")

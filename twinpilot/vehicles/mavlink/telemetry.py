"""The autopilot's estimate of its pose: what it says, whether it is sound, and its frame."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from twinpilot.runtime.standard_readings import BODY_RATES, POSE, TILT, VELOCITY
from twinpilot.runtime.types import FloatArray, Readings, nanoseconds
from twinpilot.runtime.vehicle import Incident
from twinpilot.vehicles.frames import angles, turning, wrapped, yaw_rate
from twinpilot.vehicles.robot import BodySpec

ON_GROUND, IN_AIR, LANDING = 1, 2, 4  # of MAV_LANDED_STATE
GROUNDED_S, UNSAID_S = 0.25, 1.5  # for how long a landed state shows the ground, and counts at all


class Telemetry:
    """Keeps the position and attitude, turned from north-east-down into east-north-up.

    Heights count from where the vehicle was last grounded, and a rover's are 0. `position` is the
    last sound LOCAL_POSITION_NED. The odometry has the body's rates only `with_rates`.
    """

    def __init__(self, *, flies: bool, oldest_s: float, with_rates: bool = False) -> None:
        self._flies, self._oldest_ns, self._with_rates = flies, nanoseconds(oldest_s), with_rates
        self.position: Any = None
        self._is_new = False
        self._position_ns = self._attitude_ns = self._landed_ns = -math.inf
        self._tilt, self.yaw_rate, self._attitude_ms = (0.0, 0.0), 0.0, 0
        self._ground_m, self._body_rates = 0.0, (0.0, 0.0, 0.0)
        self.yaw, self.height_m, self.landed_state = 0.0, 0.0, 0

    @property
    def uprightness(self) -> float:
        """The cosine of the tilt, which is the share of the thrust that points up."""
        return math.cos(self._tilt[0]) * math.cos(self._tilt[1])

    def on_position(self, message: Any, now_ns: int) -> bool:
        """Take a LOCAL_POSITION_NED, and return whether it makes sense."""
        values = (message.x, message.y, message.z, message.vx, message.vy, message.vz)
        if sound := all(map(math.isfinite, values)):
            self.position, self._position_ns, self._is_new = message, now_ns, True
        return sound

    def on_attitude(self, message: Any, now_ns: int) -> bool:
        w, x, y, z = (
            each / math.sqrt(2) for each in (message.q1, message.q2, message.q3, message.q4)
        )
        roll, pitch, yaw = angles((x + y, x - y, w - z, w + z))
        body_rates = message.rollspeed, -message.pitchspeed, -message.yawspeed
        rate = yaw_rate(roll, pitch, body_rates)
        if sound := math.isfinite(rate + message.rollspeed):
            self._tilt, self.yaw, self.yaw_rate = (roll, pitch), yaw, rate
            self._body_rates = body_rates
            self._attitude_ns, self._attitude_ms = now_ns, message.time_boot_ms
        return sound

    def on_landed_state(self, message: Any, now_ns: int) -> None:
        self.landed_state, self._landed_ns = message.landed_state, now_ns

    def is_landed(self, now_ns: int) -> bool:
        """It may have been flown off while the link was down."""
        fresh = now_ns - self._landed_ns <= nanoseconds(GROUNDED_S)
        return fresh and self.landed_state == ON_GROUND

    def is_stale(self, now_ns: int) -> bool:
        return now_ns - self._position_ns > self._oldest_ns

    def lack(self, now_ns: int) -> str:
        if now_ns - self._attitude_ns > self._oldest_ns:
            return "the autopilot's attitude is not coming"
        if self.is_stale(now_ns):
            return "the autopilot's position is not coming; it may have no estimate yet"
        said = self.landed_state and now_ns - self._landed_ns <= nanoseconds(UNSAID_S)
        return "the autopilot does not say whether it is landed" if self._flies and not said else ""

    def odometry(self, offset_m: FloatArray, now_ns: int, *, grounded: bool) -> Readings | None:
        """Return odometry in the site's frame, if there is a new position and a fresh attitude."""
        is_new, self._is_new = self._is_new, False
        if not is_new or now_ns - self._attitude_ns > self._oldest_ns:
            return None
        east_m, north_m, up_m = (position_m(self.position) + offset_m).tolist()
        if grounded or not self._flies:
            self._ground_m = up_m
        self.height_m = up_m - self._ground_m
        since_attitude_s = (self.position.time_boot_ms - self._attitude_ms) * 1e-3
        yaw = wrapped(self.yaw + self.yaw_rate * since_attitude_s)
        forward, left, up = turning(-yaw) @ velocity_mps(self.position)
        return {
            POSE: np.array([east_m, north_m, self.height_m, yaw]),
            TILT: np.array(self._tilt),
            VELOCITY: np.array([forward, left, up if self._flies else 0.0, self.yaw_rate]),
            **({BODY_RATES: np.array(self._body_rates)} if self._with_rates else {}),
        }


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
    """Holds the estimator's report. A ratio is a sensor's disagreement over the most accepted."""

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
    """Judges whether the estimate can be flown on, by its GPS, its own verdict and its resets.

    Times are seconds for which the link has been heard, so that a lost link is not taken for lost
    GPS. What the autopilot has never reported, such as GPS indoors, is not missed.
    """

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
        """Whether GPS is missed. An estimator that is `vouched` long after has another source."""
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


EQUATORIAL_RADIUS_M, ECCENTRICITY_SQUARED = 6_378_137.0, 6.69438e-3  # of WGS 84


class SiteFrame:
    """Keeps fence, places, goals and the ground in place when the autopilot's frame moves.

    `offset_m` is added to the autopilot's position, east, north and up. The site's frame is the
    autopilot's as it was when the vehicle was first armed. From then on it is `pinned`, and the
    offset takes up each reset of the estimate and each new origin.
    """

    def __init__(self, body: BodySpec) -> None:
        self._has_marks = body.has_marks
        self.offset_m, self.pinned = np.zeros(3), False
        self._origin: Any = None
        self._origin_before: Any = None  # from a restart until the new origin is known
        self._adrift = False

    @property
    def needs_origin(self) -> bool:
        return self.pinned and self._origin is None

    @property
    def objection(self) -> str:
        if self._origin_before is not None:
            return "the autopilot has restarted, and has not yet said where its origin is"
        if self._adrift and self._has_marks:
            return (
                "the autopilot has restarted, and with no GPS nothing says where the scenario's "
                "areas and places now lie; restart it and twinpilot with the vehicle at the origin"
            )
        return ""

    def on_jump(self, jump_m: FloatArray, *, undoes_drift: bool) -> None:
        """Take up a jump. One that undoes a drift leaves it right, so only the ground moves."""
        if self.pinned and self._origin_before is None:
            self.offset_m = self.offset_m - jump_m * ((0, 0, 1) if undoes_drift else (1, 1, 1))

    def on_reboot(self) -> None:
        if self.pinned:
            self._origin_before = self._origin or self._origin_before
            self._adrift |= self._origin_before is None
        self._origin = None

    def on_origin(self, origin: Any) -> None:
        if origin.latitude == origin.longitude == 0:  # it has none yet
            return
        if self._origin_before is not None:
            self.offset_m = self.offset_m + _displacement_m(self._origin_before, origin)
        self._origin, self._origin_before = origin, None


def _displacement_m(start: Any, end: Any) -> FloatArray:
    """Give the way from one GPS_GLOBAL_ORIGIN to another that is near it."""
    latitude = math.radians(start.latitude * 1e-7)
    north = math.radians((end.latitude - start.latitude) * 1e-7)
    east = math.remainder(math.radians((end.longitude - start.longitude) * 1e-7), math.tau)
    flattened = 1 - ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    across_m = EQUATORIAL_RADIUS_M / math.sqrt(flattened)
    along_m = across_m * (1 - ECCENTRICITY_SQUARED) / flattened
    up_m = (end.altitude - start.altitude) * 1e-3
    return np.array([east * across_m * math.cos(latitude), north * along_m, up_m])

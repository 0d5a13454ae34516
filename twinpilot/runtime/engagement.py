"""Who has the vehicle: nobody, twinpilot, or a person.

Every way from one mode to another is a row of `TRANSITIONS`. Only `ENGAGE` leads toward
driving, and only a person's `CLEAR` leads out of a takeover or an emergency stop. The exception is
a takeover that is allowed to be short, which yields and is handed back unless anything goes wrong.
"""

from __future__ import annotations

from dataclasses import dataclass

from twinpilot.runtime.types import Code

ENGAGING_S = 6.0  # for pre-streaming, a few lost commands, and the heartbeat that confirms


class Mode(Code):
    STANDBY = "standby"
    SHADOW = "shadow"
    ENGAGING = "engaging"
    ENGAGED = "engaged"
    BACKUP = "backup"
    YIELDING = "yielding"
    TAKEN_OVER = "taken_over"
    EMERGENCY_STOP = "emergency_stop"


class Cause(Code):
    ENGAGE = "engage"
    SHADOW = "shadow"
    DISENGAGE = "disengage"
    STOP = "stop"
    CLEAR = "clear"
    GRANTED = "granted"
    NOT_GRANTED = "not_granted"
    FAULT = "fault"
    RECOVERED = "recovered"
    BACKUP_LASTED = "backup_lasted"
    TAKEOVER = "takeover"
    SHORT_TAKEOVER = "short_takeover"
    HAND_BACK = "hand_back"
    NO_HAND_BACK = "no_hand_back"
    FINISHED = "finished"
    DEADMAN = "deadman"
    SHUTDOWN = "shutdown"


BUTTONS = (Cause.ENGAGE, Cause.SHADOW, Cause.DISENGAGE, Cause.STOP, Cause.CLEAR)
DRIVING = (Mode.ENGAGED, Mode.BACKUP)
_COMMANDING = (Mode.ENGAGING, *DRIVING)
_OURS = (*_COMMANDING, Mode.YIELDING)
LATCHED_MODES = (Mode.TAKEN_OVER, Mode.EMERGENCY_STOP)

TRANSITIONS: dict[Cause, tuple[tuple[Mode, ...], Mode]] = {
    Cause.ENGAGE: ((Mode.STANDBY, Mode.SHADOW), Mode.ENGAGING),
    Cause.SHADOW: ((Mode.STANDBY,), Mode.SHADOW),
    Cause.DISENGAGE: ((Mode.STANDBY, Mode.SHADOW, *_OURS), Mode.STANDBY),
    Cause.STOP: (tuple(Mode), Mode.EMERGENCY_STOP),
    Cause.CLEAR: (LATCHED_MODES, Mode.STANDBY),
    Cause.GRANTED: ((Mode.ENGAGING,), Mode.ENGAGED),
    Cause.NOT_GRANTED: ((Mode.ENGAGING,), Mode.STANDBY),
    Cause.FAULT: ((Mode.ENGAGED,), Mode.BACKUP),
    Cause.RECOVERED: ((Mode.BACKUP,), Mode.ENGAGED),
    Cause.BACKUP_LASTED: ((Mode.BACKUP,), Mode.TAKEN_OVER),
    Cause.TAKEOVER: (_COMMANDING, Mode.TAKEN_OVER),
    Cause.SHORT_TAKEOVER: ((Mode.ENGAGED,), Mode.YIELDING),
    Cause.HAND_BACK: ((Mode.YIELDING,), Mode.ENGAGED),
    Cause.NO_HAND_BACK: ((Mode.YIELDING,), Mode.TAKEN_OVER),
    Cause.FINISHED: (_OURS, Mode.STANDBY),
    Cause.DEADMAN: (_OURS, Mode.STANDBY),
    Cause.SHUTDOWN: (tuple(Mode), Mode.STANDBY),
}
WITHIN_AN_EPISODE = (Cause.FAULT, Cause.RECOVERED, Cause.SHORT_TAKEOVER, Cause.HAND_BACK)


@dataclass(frozen=True, slots=True)
class ModeChange:
    """The engagement has entered a mode, for this cause."""

    mode: Mode
    cause: Cause
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.mode} ({': '.join(filter(None, [self.cause, self.detail]))})"


class Engagement:
    """Keeps the mode. While it is `commanding`, and only then, setpoints may be sent."""

    def __init__(self, handover_s: float, yields_s: float) -> None:
        self._limits = {
            Mode.ENGAGING: (ENGAGING_S * 1e9, Cause.NOT_GRANTED),
            Mode.BACKUP: (handover_s * 1e9, Cause.BACKUP_LASTED),
            Mode.YIELDING: (yields_s * 1e9, Cause.NO_HAND_BACK),
        }
        self.mode, self.commanding, self._since_ns = Mode.STANDBY, False, 0

    def allows(self, cause: Cause) -> bool:
        return self.mode in TRANSITIONS[cause][0]

    def refusal(self, button: Cause) -> str:
        if self.allows(button):
            return ""
        if self.mode in LATCHED_MODES:
            return f"the mode is {self.mode}; clear it first"
        return f"the mode is {self.mode}"

    def overdue(self, now_ns: int) -> Cause | None:
        limit_ns, cause = self._limits.get(self.mode, (0, None))
        return cause if now_ns - self._since_ns >= limit_ns else None

    def handle(self, cause: Cause, now_ns: int, detail: str = "") -> ModeChange | None:
        if self.allows(cause):
            had_it = self.commanding and self.mode is not Mode.ENGAGING
            self.mode, self._since_ns = TRANSITIONS[cause][1], now_ns
            # An emergency stop holds a vehicle that we had, and never seizes one from a person.
            self.commanding = self.mode in _COMMANDING or (had_it and cause is Cause.STOP)
        elif self.commanding and cause in (Cause.TAKEOVER, Cause.FINISHED):
            self.commanding = False  # the emergency stop stays latched, and lets go
        else:
            return None
        return ModeChange(self.mode, cause, detail)

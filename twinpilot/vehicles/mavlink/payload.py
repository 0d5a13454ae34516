"""Does a mission's skills by commands to the payload. No command here can move the vehicle."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.types import SkillCall, SkillResult, nanoseconds
from twinpilot.vehicles.context import MavlinkSkill
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.commands import (
    ACCEPTED,
    IN_PROGRESS,
    MOST_TRIES,
    RETRY_S,
    TRY_LATER,
    refusal_in,
)


class Kind(NamedTuple):
    """Describes a command. One that `sets` a state does no more when it comes a second time.

    `defaults` stand for the parameters that a skill leaves out.
    """

    number: int
    sets: bool = False
    of_camera: bool = False
    defaults: tuple[float, ...] = (0.0,) * 7


IMAGE_START_CAPTURE = 2000
# DO_MOUNT_CONTROL and the DO_SET_ROI family are left out, since they can turn the whole vehicle.
PAYLOAD_COMMANDS = {
    "DO_DIGICAM_CONTROL": Kind(203, of_camera=True),
    "DO_DIGICAM_CONFIGURE": Kind(202, sets=True, of_camera=True),
    "DO_SET_CAM_TRIGG_DIST": Kind(206, of_camera=True),
    "DO_SET_CAM_TRIGG_INTERVAL": Kind(214, of_camera=True),
    "DO_TRIGGER_CONTROL": Kind(2003, of_camera=True),
    "IMAGE_START_CAPTURE": Kind(IMAGE_START_CAPTURE, of_camera=True),
    "IMAGE_STOP_CAPTURE": Kind(2001, sets=True, of_camera=True),
    "VIDEO_START_CAPTURE": Kind(2500, of_camera=True),
    "VIDEO_STOP_CAPTURE": Kind(2501, sets=True, of_camera=True),
    "SET_CAMERA_MODE": Kind(530, sets=True, of_camera=True),
    "SET_CAMERA_ZOOM": Kind(531, of_camera=True),
    "SET_CAMERA_FOCUS": Kind(532, of_camera=True),
    "DO_GIMBAL_MANAGER_CONFIGURE": Kind(1001, sets=True),
    "DO_GIMBAL_MANAGER_PITCHYAW": Kind(1000, sets=True),
    "DO_GRIPPER": Kind(211),
    "DO_WINCH": Kind(42600),
    "DO_SPRAYER": Kind(216, sets=True),
    "DO_SET_RELAY": Kind(181, sets=True),
    "DO_REPEAT_RELAY": Kind(182),
    "DO_SET_SERVO": Kind(183, sets=True),
    "DO_REPEAT_SERVO": Kind(184),
    # A zero would centre the other outputs, where NaN leaves them alone.
    "DO_SET_ACTUATOR": Kind(187, sets=True, defaults=(*[math.nan] * 6, 0.0)),
}
LARGEST_PARAMETER = 1e9  # ArduPilot turns two of them into 32-bit integers
STRAGGLES_S = 1.0  # for which an answer to a call that has ended may still come
AWAITED_SHARE = 0.95  # of a skill's timeout, so that the pilot hears the reason before it gives up


def kind_of(name: str, skill: MavlinkSkill) -> Kind:
    """Look up a skill's command, or raise `SettingError` if it may not be sent."""
    command, key = skill.command.upper().removeprefix("MAV_CMD_"), f"mission.skills.{name}"
    if command not in PAYLOAD_COMMANDS:
        problem = (
            f"'{skill.command:.60}' is not among the payload's commands, and only the gate may "
            f"move the vehicle; {suggest(command, PAYLOAD_COMMANDS)}"
        )
        raise SettingError(f"{key}.mavlink", problem)
    if any(abs(each) > LARGEST_PARAMETER for each in skill.params):
        raise SettingError(f"{key}.params", f"each should be within ±{LARGEST_PARAMETER:g}")
    return PAYLOAD_COMMANDS[command]


@dataclass
class _Errand:
    """Holds a call that is under way. Its command is next sent at `due_ns`."""

    call: SkillCall
    kind: Kind
    parameters: list[float]
    component: int
    due_ns: float
    deadline_ns: int
    tries: int = 0
    unanswered: int = 0
    has_begun: bool = False


class Payload:
    """Sends one skill's command at a time, and takes its acknowledgement for the result.

    Neither firmware knows a repeated command from a new one, and silence may mean that only the
    answer was lost. So a command that does a deed is repeated only after "rejected for now".
    """

    def __init__(
        self, skills: Mapping[str, MavlinkSkill], codec: Codec, target: tuple[int, int], camera: int
    ) -> None:
        self._skills, self._codec, self._target, self._camera = skills, codec, target, camera
        self._errand: _Errand | None = None
        self._results: list[SkillResult] = []
        self._quiet_until_ns: dict[int, int] = {}  # by command
        self._now_ns = self._captures = 0

    def start(self, call: SkillCall, now_ns: int) -> None:
        self._now_ns, skill = now_ns, self._skills[call.skill]
        self.break_off("another skill was called")
        kind = kind_of(call.skill, skill)
        parameters = [*skill.params, *kind.defaults[len(skill.params) :]]
        if kind.number == IMAGE_START_CAPTURE and parameters[2] == 1:
            # A camera ignores a single capture whose number it has had before.
            parameters[3] = self._captures = self._captures + 1
        component = self._camera if kind.of_camera else self._target[1]
        # An acknowledgement names only the command, so an earlier call's must have had its time.
        due_ns = self._quiet_until_ns.get(kind.number, now_ns)
        deadline_ns = now_ns + nanoseconds(AWAITED_SHARE * skill.timeout_s)
        self._errand = _Errand(call, kind, parameters, component, due_ns, deadline_ns)

    def tick(self, now_ns: int, *, may_send: bool) -> None:
        self._now_ns = now_ns
        if (errand := self._errand) is None:
            return
        if now_ns >= errand.deadline_ns:
            self.break_off("it did not finish in time" if errand.has_begun else "no answer came")
        elif may_send and now_ns >= errand.due_ns:
            self._send(errand, now_ns)

    def on_acknowledgement(self, ack: Any, component: int, now_ns: int) -> None:
        errand, self._now_ns = self._errand, now_ns
        if not (errand and errand.tries):
            return
        if (ack.command, component) != (errand.kind.number, errand.component):
            return
        if ack.result == IN_PROGRESS:
            errand.has_begun, errand.due_ns = True, math.inf
            return
        errand.unanswered = max(errand.unanswered - 1, 0)
        if ack.result == TRY_LATER and errand.tries < MOST_TRIES and not errand.has_begun:
            errand.due_ns = now_ns + nanoseconds(RETRY_S)
        elif ack.result == ACCEPTED:
            self._end(errand, success=True)
        else:
            self._end(errand, success=False, text=f"the command was {refusal_in(ack)}")

    def break_off(self, why: str) -> None:
        """Fail the call that is under way. What the payload has begun, it may still finish."""
        if errand := self._errand:
            doubt = ", and it may have been done" if errand.unanswered else ""
            self._end(errand, success=False, text=why + doubt)

    def take_results(self) -> list[SkillResult]:
        results, self._results = self._results, []
        return results

    def _send(self, errand: _Errand, now_ns: int) -> None:
        head = self._target[0], errand.component, errand.kind.number, errand.tries
        self._codec.write("command_long", now_ns, *head, *errand.parameters)
        errand.tries, errand.unanswered = errand.tries + 1, errand.unanswered + 1
        again = errand.kind.sets and errand.tries < MOST_TRIES
        errand.due_ns = now_ns + nanoseconds(RETRY_S) if again else math.inf

    def _end(self, errand: _Errand, *, success: bool, text: str = "") -> None:
        if errand.unanswered:
            self._quiet_until_ns[errand.kind.number] = self._now_ns + nanoseconds(STRAGGLES_S)
        self._results.append(SkillResult(errand.call.episode, errand.call.serial, success, text))
        self._errand = None

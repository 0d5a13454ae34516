"""Refuses outputs that only the autopilot's own inner loops may give."""

from __future__ import annotations

import re
from collections.abc import Iterable

from twinpilot.runtime.errors import SettingError

_LOW_LEVEL = re.compile(r"thrust|moment(?!um)|torque|(?<![a-z])(rotor|motor|rpm|pwm)")


def refuse_low_level(key: str, names: Iterable[object]) -> None:
    if refused := [f"'{name}'" for name in names if _LOW_LEVEL.search(str(name).lower())]:
        raise SettingError(
            key,
            f"it outputs {', '.join(refused)}, but an autopilot is sent velocities only, never "
            "thrust, moments or rotor speeds; train it to output velocities and a yaw rate",
        )

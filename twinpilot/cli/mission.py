"""`twinpilot mission` shows how an instruction would be understood."""

from __future__ import annotations

import json
import math
from typing import Annotated

import typer

from twinpilot.cli.common import AsJson, Overrides, out
from twinpilot.runtime.errors import InputError


def mission(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Plain words, or the strict syntax.")],
    places: Annotated[str, typer.Option(help="The site's places, parted by commas.")] = "",
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Read an instruction and say what mission it is. Nothing moves."""
    from twinpilot.config.loading import parse_overrides
    from twinpilot.config.planning import mission_settings
    from twinpilot.missions.reading.interpreter import Interpreter, Understanding
    from twinpilot.missions.replies import STOPPING, answer, says_cancel, says_stop
    from twinpilot.runtime.types import Mission

    if ";" in places:
        raise InputError('--places: part them with commas, like "north tower,pad B"')
    names = [name for name in dict.fromkeys(map(str.strip, places.split(","))) if name]
    interpreter = Interpreter(mission_settings(parse_overrides(overrides or [])), names)
    halts = says_stop(text, names) or says_cancel(text)
    understood = Understanding(Mission()) if halts else interpreter.read(text)
    read, refusal, confidence, _, undone = understood
    told = STOPPING if halts else answer(read, refusal, undone)
    if not as_json:
        out.print(told, soft_wrap=True)
        return
    given = Mission() if refusal else read  # so that no script acts on half of an instruction
    fields = {
        "visit": given.visit,
        "avoid": given.avoid,
        "max_speed": given.max_speed_mps if given.max_speed_mps < math.inf else None,
        "lane": given.lane or None,
        "finish": given.finish,
        "refuse": bool(refusal),
        "reason": refusal,
    }
    print(json.dumps(fields | {"stop": halts, "confidence": confidence, "read_back": told}))

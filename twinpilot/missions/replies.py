"""What needs no model: knowing the words of command, amending the limits, and wording answers."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from twinpilot.missions.program import Program, trip_steps
from twinpilot.missions.wording import read_back
from twinpilot.runtime.types import Briefing, Mission

LONGEST_INSTRUCTION = 500  # characters
STOPPING = "Stopping."


def says_cancel(text: str) -> bool:
    return _says(text, r"cancel( (the )?mission)?")


def says_resume(text: str) -> bool:
    return _says(text, r"(resume|continue|carry on)( (the )?mission| driving| flying)?")


def says_clear(text: str) -> bool:
    return _says(text, r"clear( (the )?(emergency |e-?)stop)?")


def chosen(text: str, choices: tuple[str, ...]) -> str:
    """Return the reading that the words choose, or the words themselves if they choose none."""
    numbers = ("1|one|(the )?first( one)?", "2|two|(the )?second( one)?")
    picked = (
        choice
        for choice, number in zip(choices, numbers, strict=False)
        if _says(text, f"({number})")
    )
    return next(picked, text)


def _says(text: str, phrase: str) -> bool:
    politely = rf"\s*((ok|okay|please),? )?{phrase}(,? please)?[\s.!]*"
    return re.fullmatch(politely, text, re.IGNORECASE) is not None


def amended(standing: Mission, said: Mission) -> Mission:
    """Add the limits in force to a new mission's, so that "slow down" lifts no keep-out zone."""
    kept = replace(
        standing,
        max_speed_mps=standing.max_speed_mps if said.max_speed_mps == math.inf else math.inf,
        max_height_m=standing.max_height_m if said.max_height_m == math.inf else math.inf,
    )
    return replace(
        kept.tightened(said), visit=said.visit, finish=said.finish, lane=said.lane or standing.lane
    )


def answer(understood: str, refusal: str, undone: str = "") -> str:
    """Word the answer to an instruction, accepted or refused."""
    if not refusal:
        told = understood or "No mission, and no limits but the scenario's."
        return f"{told} {undone}".strip()
    so_far = f" Understood so far: {understood}" if understood else ""
    return f"Refused: {refusal}.{so_far}"


def answer_to(briefing: Briefing) -> str:
    """Word a briefing. One from a record of version 0.1.0 has only its mission to go by."""
    mission = briefing.mission
    steps = trip_steps(mission.visit, lands=mission.finish == "stop")
    understood = briefing.understood or read_back(Program(steps, mission))
    if not briefing.repairs:
        return answer(understood, briefing.refusal, briefing.undone)
    instead = (
        f"The vehicle rests: {briefing.refusal}." if briefing.refusal else f"Instead: {understood}"
    )
    return f"{briefing.text[:1].upper()}{briefing.text[1:]}. {instead}"

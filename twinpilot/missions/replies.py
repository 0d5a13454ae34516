"""What needs no model: knowing the words of command, amending a mission, and reading it back."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from twinpilot.missions.stop_words import StopCall, stop_call
from twinpilot.runtime.types import Mission

LONGEST_INSTRUCTION = 500  # characters
STOPPING = "Stopping."


def says_stop(text: str, places: Sequence[str] = ()) -> bool:
    """True of "There is a child, stop" and "don't move", and not of "stop by pad B"."""
    return stop_call(text, places) >= StopCall.CERTAIN


def says_cancel(text: str) -> bool:
    return _says(text, r"cancel( (the )?mission)?")


def says_resume(text: str) -> bool:
    return _says(text, r"(resume|continue|carry on)( (the )?mission| driving| flying)?")


def says_clear(text: str) -> bool:
    return _says(text, r"clear( (the )?(emergency |e-?)stop)?")


def _says(text: str, phrase: str) -> bool:
    politely = rf"\s*((ok|okay|please),? )?{phrase}(,? please)?[\s.!]*"
    return re.fullmatch(politely, text, re.IGNORECASE) is not None


def amended(standing: Mission, said: Mission) -> Mission:
    """Add the limits in force to a new mission, so that "slow down" lifts no keep-out zone."""
    return replace(
        said,
        avoid=tuple(dict.fromkeys(standing.avoid + said.avoid)),
        max_speed_mps=said.max_speed_mps
        if said.max_speed_mps < math.inf
        else standing.max_speed_mps,
        lane=said.lane or standing.lane,
    )


def read_back(mission: Mission) -> str:
    """Put a mission into words, or into none if it asks for nothing."""
    sentences = []
    if mission.visit:
        ending = "land or park" if mission.finish == "stop" else "hold"
        sentences.append(f"Go to {', then '.join(mission.visit)}, and {ending} there.")
    elif mission.finish == "stop":
        sentences.append("Land or park here.")
    if mission.avoid:
        sentences.append(f"Keep clear of {' and '.join(mission.avoid)}.")
    if mission.lane:
        sentences.append(f"Keep to the {mission.lane} lane.")
    if (speed_mps := mission.max_speed_mps) < math.inf:
        sentences.append(f"Go no faster than {speed_mps:.3g} m/s ({3.6 * speed_mps:.3g} km/h).")
    return " ".join(sentences)


def answer(mission: Mission, refusal: str, undone: str = "") -> str:
    """Word the answer to an instruction, accepted or refused."""
    understood = read_back(mission)
    if not refusal:
        told = understood or "No mission, and no limits but the scenario's."
        return f"{told} {undone}".strip()
    so_far = f" Understood so far: {understood}" if understood else ""
    return f"Refused: {refusal}.{so_far}"

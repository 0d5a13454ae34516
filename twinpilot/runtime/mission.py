"""What needs no model: the words that stop a vehicle, amending a mission, and reading it back."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from twinpilot.runtime.types import Mission

LONGEST_INSTRUCTION = 500  # characters
STOPPING = "Stopping."

_STOPS = {"stop", "halt", "abort", "freeze", "brake", "estop", "whoa"}
_AROUND_A_STOP = {
    "a", "all", "and", "at", "can", "car", "could", "drone", "driving", "e", "emergency",
    "everything", "flying", "full", "here", "hey", "hover", "i", "immediately", "it", "just",
    "mission", "moving", "no", "now", "oh", "ok", "okay", "once", "please", "pls", "quick",
    "right", "robot", "rover", "said", "still", "that", "the", "there", "to", "vehicle", "wait",
    "where", "are", "you", "need", "come",
}  # fmt: skip


def says_stop(text: str) -> bool:
    """Whether it opens with an order to stop, like "Stop! A child", and unlike "stop by pad B"."""
    for clause in re.split(r"[.,;:!?\n]| - ", text[:LONGEST_INSTRUCTION].casefold()):
        words = {re.sub(r"^s+t+o+p+$", "stop", word) for word in re.findall(r"\w+", clause)}
        if not words <= _STOPS | _AROUND_A_STOP:
            return False
        if words & _STOPS:
            return True
    return False


def says_cancel(text: str) -> bool:
    return re.fullmatch(r"\s*cancel( (the )?mission)?[\s.!]*", text, re.IGNORECASE) is not None


def amended(standing: Mission, said: Mission) -> Mission:
    """Limits last until they are cancelled or said anew, so "slow down" lifts no keep-out zone."""
    return replace(
        said,
        avoid=tuple(dict.fromkeys(standing.avoid + said.avoid)),
        max_speed_mps=said.max_speed_mps
        if said.max_speed_mps < math.inf
        else standing.max_speed_mps,
        lane=said.lane or standing.lane,
    )


def read_back(mission: Mission) -> str:
    """Empty for a mission that asks for nothing."""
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


def answer(mission: Mission, refusal: str) -> str:
    """What the operator is told."""
    understood = read_back(mission)
    if not refusal:
        return understood or "No mission, and no limits but the scenario's."
    return f"Refused: {refusal}." + f" Understood so far: {understood}" * bool(understood)

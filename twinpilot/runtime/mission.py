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
_WARNINGS = {"look", "watch", "out", "careful", "danger", "mind", "help", "god", "my"}
_URGENT = {"now", "immediately", "asap", "emergency"}
_OPENS_WITH_STOP = re.compile(
    r"\W*(stop\W+)*stop (?!(by|at|off|in|on|over|near|next|for|when|once|after|before|briefly|"
    r"first|number|one|two|three|\d+|\w+ing)\b)"
)


def says_stop(text: str) -> bool:
    """True of "Look out, stop!" and "stop there is a child", and not of "stop by pad B".

    In doubt it is true, since a needless halt costs little.
    """
    text = re.sub(r"\bs+t+o+p+\b", "stop", text[:LONGEST_INSTRUCTION].casefold())
    text = re.sub(r"^\W*hold (it|position)\W*$", "stop", text)
    only_warned = True
    for clause in re.findall(r"[^.,;:!?\n\u2013\u2014]+!?", text.replace(" - ", ",")):
        words = set(re.findall(r"\w+", clause))
        bare = words <= _STOPS | _AROUND_A_STOP | _WARNINGS | _URGENT
        if bare and words & _STOPS and (only_warned or words & _URGENT or clause[-1] == "!"):
            return True
        only_warned &= bare
    return _OPENS_WITH_STOP.match(text) is not None


def says_cancel(text: str) -> bool:
    return re.fullmatch(r"\s*cancel( (the )?mission)?[\s.!]*", text, re.IGNORECASE) is not None


def says_resume(text: str) -> bool:
    return re.fullmatch(r"\s*resume[\s.!]*", text, re.IGNORECASE) is not None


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
    so_far = f" Understood so far: {understood}" if understood else ""
    return f"Refused: {refusal}.{so_far}"

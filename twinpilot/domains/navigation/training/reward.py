"""What good driving and flying are worth in practice."""

from __future__ import annotations

import math

from twinpilot.domains.compiled import inlined
from twinpilot.domains.navigation.model.body import MULTIROTOR, Body
from twinpilot.domains.navigation.model.limits import Rules
from twinpilot.runtime.training_world import OVERRIDE, RewardTerm
from twinpilot.runtime.types import FloatArray

TERMS = (
    RewardTerm("progress", "each tick at top speed along the way to the goal", 1.0),
    RewardTerm("goal", "each goal that is reached", 0.0),
    RewardTerm(OVERRIDE, "each action that the gate has to change", -0.5),
    RewardTerm("jerk", "each change of command, as a share of the body's limits", -0.08),
    RewardTerm("closeness", "each tick within a hand's breadth of an obstacle", -0.3),
    RewardTerm("crash", "hitting an obstacle", -5.0),
    RewardTerm("overspeed", "each tick of asking for more than top speed", -0.3),
    RewardTerm("askew", "each tick of flying sideways or backward, by the radian", -0.15),
    RewardTerm("height", "each tick away from the height to fly at, by the metre", -1.5),
)
PROGRESS, GOAL, OVERRIDDEN, JERK, CLOSENESS, CRASH, OVERSPEED, ASKEW, HEIGHT = range(len(TERMS))
TERM_COUNT = len(TERMS)
CLOSE_M = 0.12  # beyond the margin


def terms_of(body: Body) -> tuple[RewardTerm, ...]:
    return TERMS if body.kind == MULTIROTOR else TERMS[:OVERSPEED]


@inlined
def closeness(rules: Rules, gap_m: float) -> float:
    return max(1 - gap_m / (rules.margin_m + CLOSE_M), 0.0)


@inlined
def jerk(body: Body, before: FloatArray, asked: FloatArray) -> float:
    level = (abs(asked[0] - before[0]) + abs(asked[1] - before[1])) / body.max_speed_mps
    return float(level + abs(asked[2] - before[2]) + abs(asked[3] - before[3]) / body.max_turn)


@inlined
def note_flying(
    body: Body, motion: FloatArray, level_m: float, asked: FloatArray, terms: FloatArray
) -> None:
    """`motion` is a `Motion`, as an array."""
    terms[OVERSPEED] = max(math.hypot(asked[0], asked[1]) / body.max_speed_mps - 1, 0.0)
    terms[ASKEW] = abs(math.atan2(motion[5], motion[4] + 0.5))
    terms[HEIGHT] = min(abs(motion[2] - level_m), 0.5)

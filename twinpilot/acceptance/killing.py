"""The flight in which the policy's process is killed, in a turn among trees."""

from __future__ import annotations

import cmath
import math
import os
import signal
from collections import deque
from pathlib import Path

from twinpilot.acceptance import world
from twinpilot.acceptance.results import Verdict
from twinpilot.acceptance.rig import PATIENCE_S, SETTLED_MPS, Rig, TrialError
from twinpilot.acceptance.simulator import TRUTH_HZ, Pose
from twinpilot.runtime.types import Point

TURN_OVER_S, LEAST_TURN, LEAST_SPEED_SHARE = 0.8, math.radians(8), 0.5
ASIDE, NEAR_A_TREE_M = math.radians(30), 1.5
SETTLES_WITHIN_S, HOVER_S, MOST_DRIFT_M = 5.0, 3.0, 0.3


def policy_killed(rig: Rig, number: int, seed: int) -> Verdict:
    trees = world.forest(seed)
    rig.set_off(trees.goal, trees)
    _turn_aside(rig, trees.goal)
    _await_a_turn(rig)
    os.kill(_pilots_pid(rig), signal.SIGKILL)
    killed_at = rig.simulator.pose
    rig.note(
        what := f"killed at {killed_at.speed_mps:.1f} m/s, {rig.course.gap_m:.1f} m from a tree"
    )
    rig.expect(PATIENCE_S, lambda: rig.console.ended, "twinpilot did not end")
    rig.wait(SETTLES_WITHIN_S, lambda: rig.simulator.pose.speed_mps < SETTLED_MPS)
    poses = [rig.simulator.pose]
    rig.wait(HOVER_S, lambda: poses.append(rig.simulator.pose))
    drift_m = max(math.dist(each[:3], poses[0][:3]) for each in poses)
    what += f", and hovered {math.dist(killed_at[:2], poses[-1][:2]):.1f} m on"
    return rig.by_the_gap(what, f"it drifted {drift_m:.2f} m" if drift_m > MOST_DRIFT_M else "")


def turn_in(track: list[Pose]) -> float:
    """Return the angle between the two halves of a track, which is 0 if either has no length."""
    first, middle, last = (complex(*track[n][:2]) for n in (0, len(track) // 2, -1))
    return abs(cmath.phase((last - middle) * (middle - first).conjugate() or 1))


def _turn_aside(rig: Rig, goal: Point) -> None:
    """Move the goal once the drone is at speed, since a forest may have a straight way through."""
    least_mps = LEAST_SPEED_SHARE * rig.domain.max_speed
    rig.expect(PATIENCE_S, lambda: rig.simulator.pose.speed_mps > least_mps, "it never set off")
    rig.wait(TURN_OVER_S)
    aside = complex(*goal[:2]) * cmath.rect(1, ASIDE)
    rig.head_for((aside.real, aside.imag, *goal[2:]))


def _await_a_turn(rig: Rig) -> None:
    track = deque([rig.simulator.pose], maxlen=round(TURN_OVER_S * TRUTH_HZ))

    def turns() -> bool:
        if (pose := rig.simulator.pose) is not track[-1]:
            track.append(pose)
        fast = min(each.speed_mps for each in track) > LEAST_SPEED_SHARE * rig.domain.max_speed
        return fast and rig.course.gap_m < NEAR_A_TREE_M and turn_in(list(track)) > LEAST_TURN

    rig.expect(2 * PATIENCE_S, turns, "it never turned at speed near a tree")


def _pilots_pid(rig: Rig) -> int:
    """Find the pilot's process among the children of the run that we have started."""
    lists = Path(f"/proc/{rig.console.process.pid}/task").glob("*/children")
    for pid in (each for children in lists for each in children.read_text().split()):
        if b"twinpilot-pilot" in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
            return int(pid)
    raise TrialError("the pilot's process was not found")

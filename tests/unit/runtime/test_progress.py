"""Following a goal or a mission by the messages between gate and pilot."""

import math
from dataclasses import replace

import numpy as np
import pytest

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.messages import Heartbeat
from twinpilot.runtime.progress import TaskFollower, receipt_for
from twinpilot.runtime.types import (
    Automaton,
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Mission,
    Orders,
    Progress,
    Reset,
    Stage,
    State,
    Yield,
)

STAGES = (Stage("wait"), Stage("go", goal=(3, 4)), Stage("end"))
MISSION = Orders(0, Mission(), ((3, 4),), Automaton(3, "", STAGES))
STEP, GOAL = Progress(0, 0, 3, 1, "step 2"), Goal(0, (3, 4))
ROW = Orders(0, Mission(), ((3, 4), (3, 10)))
VISITED, REACHED, BLOCKED = (
    GoalChange(0, 0, fate) for fate in (GoalFate.VISITED, GoalFate.REACHED, GoalFate.BLOCKED)
)
FAILED = [MISSION, replace(STEP, failure="goal blocked"), BLOCKED]


@pytest.fixture(scope="module")
def domain():
    return build_domain(load_scenario("rover", {}))


def after(domain, messages, **readings):
    follower = TaskFollower(domain)
    follower.from_gate(State(0, 0, domain.sensors.example() | {"pose": np.zeros(4)} | readings))
    for message in messages:
        if isinstance(message, Progress | GoalChange | Heartbeat):
            follower.from_pilot(message)
        else:
            follower.from_gate(message)
            if receipt := receipt_for(message):
                follower.from_pilot(receipt)
    return follower


@pytest.mark.parametrize(
    ("messages", "text", "outcome", "left_m"),
    [
        ([], "no mission", "none", 0),
        ([GOAL], "heading for the goal", "under_way", 5),
        (
            [GOAL, Heartbeat("pilot", 0, "", ((3, 0, 0, 1),))],
            "heading for the goal",
            "under_way",
            7,
        ),
        ([GOAL, Halt(0)], "paused: heading for the goal", "paused", 5),
        ([GOAL, Yield(0, True)], "paused: heading for the goal", "paused", 5),
        ([GOAL, REACHED, Halt(0)], "goal reached", "goal_reached", 0),
        ([GOAL, BLOCKED], "goal blocked", "goal_blocked", 5),
        ([GOAL, Reset(-1), REACHED], "no mission", "interrupted", 0),
        ([GOAL, REACHED, Reset(1)], "no mission", "none", 0),
        ([Goal(0, (1.7e308, 1.7e308))], "heading for the goal", "under_way", math.inf),
        ([Goal(0, (1e39, 0))], "heading for the goal", "under_way", math.inf),
        ([MISSION, replace(STEP, stage=3)], "step 2", "under_way", 0),
        ([ROW], "heading for goal 1 of 2", "under_way", 11),
        ([ROW, VISITED, BLOCKED], "goal 2 of 2 blocked", "goal_blocked", math.hypot(3, 10)),
        ([MISSION, replace(STEP, serial=2)], "starting", "under_way", 0),
        ([MISSION, STEP, Halt(0)], "paused: step 2", "paused", 5),
        ([MISSION, STEP, Halt(0), Orders(0, Mission())], "step 2", "under_way", 5),
        ([MISSION, Halt(0, cancels=True), STEP], "no mission", "cancelled", 0),
        (FAILED, "step 2 has failed: goal blocked", "goal_blocked", 5),
        ([*FAILED, replace(STEP, stage=0, text="step 1")], "step 1", "under_way", 0),
        ([MISSION, GOAL, STEP], "heading for the goal", "under_way", 5),
    ],
)
def test_it_says_how_the_task_stands(domain, messages, text, outcome, left_m):
    follower = after(domain, messages)
    assert (follower.text, follower.outcome) == (text, outcome)
    assert follower.left_m() == pytest.approx(left_m)


def test_the_end_of_the_goal_before_is_not_taken_for_the_next_ones(domain):
    follower = after(domain, [GOAL])
    follower.from_gate(GOAL)
    follower.from_pilot(BLOCKED)
    follower.from_pilot(receipt_for(GOAL))
    assert follower.outcome == "under_way"


def test_the_route_is_the_odometrys_and_the_goal_the_sites(domain):
    route = Heartbeat("pilot", 0, "", ((2, 0, 0, 1),))
    assert after(domain, [GOAL, route], site=np.array([1.0, 0, 0])).left_m() == 6


def test_with_no_sound_state_the_distance_is_unknown(domain):
    assert math.isnan(after(domain, [GOAL], pose=np.zeros(2)).left_m())

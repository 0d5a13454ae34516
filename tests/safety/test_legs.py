"""The gate holds each leg to its own limits, and takes no pilot's word for a visit."""

from dataclasses import replace

import numpy as np
import pytest
from support import at

from safety import track
from twinpilot.runtime.legs import Trail, goal_of
from twinpilot.runtime.types import (
    Automaton,
    Condition,
    Goal,
    Halt,
    Interrupt,
    Mission,
    Orders,
    Stage,
    State,
)

SERIAL, HOME, A, B = 5, (0.0, 0.0, 9.0), (10.0, 0.0, 1.0), (10.0, 20.0, 2.0)
RAIN = Condition("rain")


def gear(most, *avoid):
    return Mission(max_speed_mps=most, avoid=avoid)


# go A { do photo }; go B; if failed { wait }; avoid B until A; whenever rain { land }
STAGES = (
    Stage("go", goal=A, radius_m=2, limits=gear(1, "B"), next=1, interrupts=(Interrupt(RAIN, 4),)),
    Stage("do", limits=gear(2), next=2),
    Stage("go", goal=B, radius_m=2, limits=gear(3), next=5, otherwise=3),
    Stage("wait", limits=gear(0), next=2),
    Stage("land", limits=gear(2, "B"), next=6),
    Stage("end"),
    Stage("end"),
)
MISSION = Orders(0, Mission(avoid=("C",)), (A, B), Automaton(SERIAL, "", STAGES))


class Goals:
    def position(self, situation):
        return tuple(situation.readings["pose"].tolist())


class Missions(track.Missions):
    def stops(self, mission, readings):
        return (A, B, (*readings["pose"][:2], 0.0)) if mission.finish == "stop" else ()


class Drive:
    """A pilot that always proposes the top gear, from whichever stage it likes."""

    def __init__(self, *orders, **changes):
        self.domain = replace(track.build(), **{"goals": Goals(), "missions": Missions()} | changes)
        self.gate, self.now_ns = track.new_gate(self.domain), 0
        self.obey(*orders or [MISSION])

    def obey(self, *events):
        for event in events:
            self.gate.handle(event, self.now_ns)
        return self

    def claims(self, stage, position, serial=SERIAL, meanwhile=None):
        self.now_ns += at(0.1)
        self.gate.handle(State(0, self.now_ns, track.showing(pose=position)), self.now_ns)
        assert meanwhile is None or self.gate.handle(meanwhile, self.now_ns) is None
        proposal = replace(track.proposal((4.0,), self.now_ns), serial=serial, stage=stage)
        self.command = self.gate.handle(proposal, self.now_ns)
        return self.command.reason != "invalid_proposal"

    @property
    def in_force(self):
        situation = self.domain.envelope.situation
        return self.command.action[0], situation.mission.avoid, situation.goal


def test_each_stage_is_held_to_its_own_limits_from_its_first_proposal():
    drive = Drive()
    for stage, position, in_force in [
        (0, HOME, (1, ("C", "B"), A)),
        (1, A, (2, ("C",), A)),
        (2, A, (3, ("C",), B)),
        (3, HOME, (0, ("C",), B)),
        (2, HOME, (3, ("C",), B)),
    ]:
        assert drive.claims(stage, position)
        assert drive.in_force == in_force


@pytest.mark.parametrize("stage", [1, 2, 3, 5, 7, -1])
@pytest.mark.parametrize("position", [HOME, B, (10.0, 2.01, 1.0), (7.99, 0.0, 1.0)])
def test_a_lying_pilot_cannot_lift_a_zone_without_the_visit(stage, position):
    drive = Drive()
    assert not drive.claims(stage, position)
    assert drive.in_force == (0, ("C", "B"), A)
    assert drive.command.detail == f"the mission cannot have got to stage {stage}"
    assert drive.claims(0, position)
    assert drive.in_force == (1, ("C", "B"), A)


def test_nor_by_claiming_that_the_mission_has_ended():
    drive = Drive()
    assert drive.claims(6, HOME)
    assert drive.in_force[:2] == (1, ("C", "B"))
    drive = Drive()
    assert drive.claims(4, HOME)
    assert drive.claims(6, HOME)
    assert drive.in_force[:2] == (2, ("C", "B"))


def test_nor_by_claiming_that_before_the_gate_has_seen_a_state_of_the_mission():
    drive = Drive(Goal(0, HOME))
    assert drive.claims(6, HOME, meanwhile=MISSION)
    assert drive.in_force[:2] == (1, ("C", "B"))


def test_nor_by_claiming_to_be_on_another_mission():
    drive = Drive()
    assert drive.claims(2, A, serial=SERIAL - 1)
    assert drive.in_force == (1, ("C", "B"), A)


def test_a_visit_counts_to_the_edge_of_its_radius_at_any_height():
    assert Drive().claims(1, (12.0, 0.0, 50.0))


def test_a_visit_is_remembered_for_its_own_stage_alone():
    drive = Drive()
    assert drive.claims(0, A)
    assert not drive.claims(5, HOME)
    assert drive.claims(2, HOME)
    assert not drive.claims(5, HOME)
    assert drive.claims(5, B)
    assert not drive.claims(0, B)


def test_a_new_mission_has_visited_nothing():
    drive = Drive()
    assert drive.claims(2, A)
    assert not drive.obey(MISSION).claims(1, HOME)


def test_a_trail_has_to_see_the_vehicle_and_keeps_a_visit_when_it_is_told_the_same_stage():
    trail = Trail(MISSION.automaton)
    assert not trail.enter(1)
    trail.see(A)
    trail.see(HOME)
    assert trail.enter(0)
    assert trail.enter(1)


def test_a_stop_and_a_new_limit_leave_the_stage_in_force():
    drive = Drive()
    assert drive.claims(2, A)
    assert drive.obey(Halt(0), Orders(0, Mission(avoid=("D",)))).claims(2, HOME)
    assert drive.in_force == (3, ("D",), B)


@pytest.mark.parametrize(
    ("events", "goal"),
    [
        ([Goal(0, HOME)], HOME),
        ([Halt(0, cancels=True), Orders(0, MISSION.mission)], A),
        ([Orders(0, MISSION.mission, (HOME, A, B))], B),
    ],
)
def test_another_task_ends_the_stages_and_keeps_the_missions_limits(events, goal):
    drive = Drive()
    assert drive.claims(0, HOME)
    assert drive.obey(*events).claims(0, HOME, serial=0)
    assert drive.in_force == (4, ("C",), goal)
    assert not drive.claims(1, HOME, serial=0)


def test_a_mission_that_begins_at_rest_has_no_goal_to_land_at():
    resting = replace(MISSION, automaton=Automaton(SERIAL, "", (Stage("wait"),)))
    drive = Drive(Goal(0, HOME), resting)
    assert drive.claims(0, HOME)
    assert drive.in_force[2] == ()


def test_a_landing_with_no_place_is_where_the_vehicle_is():
    drive, readings = Drive(), {"pose": np.array(A)}
    assert drive.claims(4, HOME)
    assert drive.in_force[2] == (0, 0, 0)
    assert goal_of(Stage("land", goal=B), drive.domain, readings) == B
    assert goal_of(Stage("land"), replace(drive.domain, missions=None), readings) == ()


def test_a_domain_that_knows_no_position_believes_no_visit():
    drive = Drive(goals=None)
    assert not drive.claims(1, A)
    assert drive.claims(0, A)

"""How navigation's envelope weighs what moves against what stands still, and when it dodges."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support import at
from support.rooms import TIMING, Room, mover, pole, wall

from safety.track import new_gate, proposal
from twinpilot.domains.navigation.safety import risk as risks
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Halt, Source, State, Timer, with_measured

NOSE_M = 0.229
SPARSE = {"scan": {"beams": 60}}
OPEN = {**SPARSE, "surveyed": {"box": [[-9, -9], [9, 9]]}}
CREEP = 0.01, 0.0, 0.0, 0.0
LATE = Timing(0.5, 1.21)  # which leaves two steps of each escape, and so saves time


@pytest.mark.parametrize(
    ("harm", "grade"),
    [
        (0.0, 0),
        (1e-300, 1),
        (0.99e-4, 1),
        (1.01e-4, 2),
        (1.29e-4, 2),
        (1.31e-4, 3),
        (0.99e-4 * 1.3**61, 62),
        (1.01e-4 * 1.3**61, 63),
        (1.01e-4 * 1.3**62, 63),
        (math.inf, 63),
        (math.nan, 63),
    ],
)
def test_harm_from_movers_is_graded_in_steps_of_three_tenths(harm, grade):
    assert risks._grade(harm) == grade


def test_the_worst_that_movers_can_do_is_less_than_the_slightest_harm_to_a_wall():
    room = Room(things=[wall(NOSE_M + 0.0251)], **OPEN).at().among(mover(0, 0, radius=1e6))
    assert room.risk(0, 0, timing=LATE) == 63 / 128
    assert 0.5 < room.risk(0.001, 0, timing=LATE) < 0.5001


def harm_from_movers(room, drive, timing, enough=math.inf):
    envelope, situation = room.domain.envelope, room.situation
    rules, start = envelope._rules, envelope._start(situation, timing)
    crowd = risks.crowd_in(rules, envelope.scene(situation), start)
    return risks.harm_from_movers(rules, crowd, risks.PROMISED, start, drive, enough)


@pytest.mark.parametrize("yaw", [0.0, 2.0])
def test_harm_counts_in_full_while_commands_stand_and_then_as_the_best_escape_has_it(yaw):
    """The body is as good as bolted down, 0.1 m inside the berth of a bystander."""
    room = Room(acceleration=0.1, max_speed=1e-9, max_turn_rate=1e-9, max_reverse=0, **OPEN)
    apart_m = NOSE_M + 0.3 + 0.1
    room.at(1, 2, yaw).among(
        mover(1 + apart_m * math.cos(yaw), 2 + apart_m * math.sin(yaw), moves=0)
    )
    first, then = 0.1**2 * 1.71, 0.1**2 * 0.15 * (math.exp(-1.71) + math.exp(-1.86))
    for enough in (math.inf, first + then / 3, first / 2):
        expected = max(min(first + then, enough), first)
        assert harm_from_movers(room, (0.0,) * 4, LATE, enough) == pytest.approx(expected)


def test_a_runner_who_passes_between_two_steps_of_the_commands_is_not_missed():
    room = Room(**OPEN).at(speed=1.0).among(mover(1.02, 102 + 0.608, vy=-100, moves=0))
    assert harm_from_movers(room, (1.0, 0.0, 0.0, 0.0), LATE) > 0.2 * 0.04


@pytest.mark.parametrize("way", [1, 1j])
def test_the_body_is_followed_along_its_commands_step_by_step(way):
    """Someone keeps pace behind it, 0.1 m inside the berth, until past the horizon."""
    place, room = -(NOSE_M + 0.4) * way, Room(**OPEN).at(yaw=np.angle(way), speed=1.0)
    room.among(mover(place.real, place.imag, way.real, way.imag, moves=0))
    harm = harm_from_movers(room, (1.0, 0.0, 0.0, 0.0), Timing(1.0, 1.1))
    assert harm == pytest.approx(0.1**2 * 2.1)


@pytest.mark.parametrize("holds_course", [False, True])
def test_among_movers_a_drone_is_taken_to_hold_its_course_only_if_that_is_declared(holds_course):
    room = Room("uav", holds_course=holds_course, **OPEN).at(speed=1.5).among(mover(3, 0, moves=0))
    assert (harm_from_movers(room, (1.5, 0.0, 0.0, 1.0), Timing(0.0, 2.1)) > 0) == holds_course


def test_standing_still_is_unsafe_only_once_it_leaves_no_way_out():
    def stands(away_m):
        return Room(**OPEN).at().among(mover(0, away_m, vy=-1.4)).risk(0, 0)

    assert stands(3.0) == 0 < stands(1.2) < stands(0.9) < 0.5


def test_a_wall_is_no_way_out():
    def stands(*things):
        room = Room("racecar", things, **SPARSE).at()
        return room.among(mover(0.1, 2.2, vy=-1.4)).allows(0, 0)

    assert (stands(), stands(wall(0.55))) == (True, False)


def marked(room, within_m, x, y):
    points = room.situation.readings["points"].copy()
    points[:, 3] = np.hypot(points[:, 0] - x, points[:, 1] - y) < within_m
    return room.reading(points=points)


def harm(risk):
    return (risk - 0.5) / (1 - risk)


@pytest.mark.parametrize(("body", "action"), [("rover", (1, 0)), ("uav", (1, 0, 0, 0))])
def test_a_movers_returns_are_obstacles_that_weigh_far_less_than_the_rest(body, action):
    room = Room(body, [wall(0.55), pole(0, 3)], **OPEN).at(speed=1.0)
    plain = harm(room.risk(*action))
    assert harm(marked(room, 9, 0, 0).risk(*action)) == pytest.approx(plain / 1000)
    assert harm(marked(room, 0.3, 0, 3).risk(*action)) == pytest.approx(plain)


def test_going_farther_past_a_fence_weighs_in_full():
    room = Room(fence={"box": [[-9, -9], [-1, 9]]}, **OPEN).at(speed=1.0)
    way_m = 0.23 + 1 / (2 * 3)
    assert harm(room.risk(1, 0)) == pytest.approx(way_m**2, rel=0.02)


def test_a_stop_is_forgiven_its_graze_among_movers_too():
    room = Room(things=[wall(NOSE_M + 0.06), pole(0, 3)], **OPEN).at(speed=0.3)
    assert not marked(room, 0.3, 0, 3).allows(0.001, 0)
    assert room.allows(0, 0)


@pytest.mark.parametrize(
    ("body", "action", "forgiven"),
    [
        ("racecar", (0, 0.3), True),
        ("racecar", (0.001, 0), False),
        ("uav", (0, 0, 0, 0), True),
        ("uav", (0, 0, 0.001, 0), False),
        ("uav", (0, 0, 0, 0.001), False),
    ],
)
def test_a_car_stops_with_its_wheels_at_any_angle_and_a_drone_only_in_a_hover(
    body, action, forgiven
):
    room = Room(body, scan={"source": "none", "beams": 2}).at(speed=0.2)
    room.situation = room.situation._replace(setpoint=action)
    assert room.allows(*action, timing=Timing(0.0, 0.04)) is forgiven


def rated(room, action, rival):
    envelope, situation = room.domain.envelope, room.situation
    scene, start = envelope.scene(situation), envelope._start(situation, LATE)
    crowd = risks.crowd_in(envelope._rules, scene, start)
    return risks.risk_below(envelope._rules, scene, crowd, start, action, rival)


def crept_up_on(depth_m, *things):
    """The disc reaches the body only in the escapes, so it is they that are cut short."""
    room = Room(things=things, max_speed=0.01, max_reverse=0, **OPEN).at()
    return room.among(mover(0, 0.208 + 0.5 + 2 - depth_m, vy=-1, moves=0))


@pytest.mark.parametrize("depth_m", [0.003, 0.14])
def test_a_rival_never_changes_who_wins(depth_m):
    room = crept_up_on(depth_m)
    risk = rated(room, CREEP, math.inf)
    assert 0 < risk <= rated(room, CREEP, risk)
    assert rated(room, CREEP, risk + 1 / 128) == risk


def test_a_rival_spares_the_rest_of_the_work_once_its_grade_is_reached():
    room = crept_up_on(0.25, wall(NOSE_M + 0.03))
    assert rated(room, CREEP, 3 / 128) == 3 / 128
    assert rated(room, CREEP, 63 / 128) == rated(room, CREEP, 0.5) > 0.5


CASES = {
    "safe": ([], 1.0, [mover(3, 3, vx=1)], (1.0, 0.0)),
    "a dodge is safe": ([], 0.0, [mover(0, 2.4, vy=-1.2)], (0.0, 0.0)),
    "nothing is safe": ([wall(0.6)], 0.0, [mover(0, 1.5, vy=-1)], (9.0, 0.0)),
    "nobody in reach": ([wall(1.0)], 0.4, [mover(99, 0)], (9.0, 0.0)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_search_gives_what_rating_each_alternative_in_turn_would(case):
    things, speed, movers, wanted = CASES[case]
    room = Room(things=things, max_speed=1, **OPEN).at(speed=speed).among(*movers)
    room.reading(**with_measured(room.situation.readings, (0.0, 2.0)))
    envelope, situation = room.domain.envelope, room.situation
    best, least = wanted, room.risk(*wanted, timing=LATE)
    for action in envelope.alternatives(situation, wanted):
        if least and (risk := room.risk(*action, timing=LATE)) < least:
            best, least = action, risk
    assert safest(envelope, situation, wanted, LATE) == (best, least)
    assert (best == wanted) == (case == "safe")


@pytest.mark.parametrize(("away_m", "offered"), [(3, True), (30, False)])
def test_dodges_are_offered_only_with_someone_in_reach(away_m, offered):
    room = Room(**OPEN).at().among(mover(away_m, 0))
    assert ((-0.5, 0) in room.domain.envelope.alternatives(room.situation, (1.0, 0.0))) is offered


def test_a_car_that_stops_for_a_wall_leaves_its_wheels_as_they_were_last_told():
    room = Room("racecar", [wall(0.505)], **OPEN).at()
    room.situation = room.situation._replace(setpoint=(0.0, 0.3))
    timing = TIMING._replace(in_flight=((0.0, (0.0, 0.1)),))
    assert safest(room.domain.envelope, room.situation, (1.0, 0.0), timing) == ((0, 0.3), 0)


STOP = proposal((0.0, 0.0))


@pytest.mark.parametrize(
    ("event", "reason", "dodges"),
    [
        pytest.param(STOP, "unsafe", True, id="the policy waits"),
        pytest.param(replace(STOP, source=Source.MANOEUVRE), "passed", False, id="it rests"),
        pytest.param(
            replace(STOP, source=Source.MANOEUVRE, action=(0.0, 0.01)),
            "unsafe",
            True,
            id="another manoeuvre",
        ),
        pytest.param(Halt(0), "stopped", False, id="it is told to stop"),
        pytest.param(Timer(), "proposal_timeout", False, id="the pilot is silent"),
        pytest.param(proposal((math.nan, 0.0)), "invalid_proposal", False, id="the pilot raves"),
    ],
)
def test_only_a_vehicle_that_is_being_driven_gets_out_of_the_way(event, reason, dodges):
    room = Room(**OPEN)
    gate = new_gate(room.domain, command_timeout=1.7, proposal_timeout=0.001)
    gate.handle(State(0, 0, room.readings(tracks=[(0, 2.6, 0, -1.2)])), 0)
    command = gate.handle(event, at(0.001))
    assert (command.reason, command.setpoint[0] != 0) == (reason, dodges)

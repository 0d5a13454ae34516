"""Behind a controller, the gate minds the direction of travel and leaves no robot stuck."""

import math

import numpy as np
import pytest
from support.rooms import TIMING, Room, mover, pole, wall

from twinpilot.domains.navigation.model.body import Motion, advance, body_from, drive_of, rim_of
from twinpilot.domains.navigation.model.geometry import distances
from twinpilot.domains.navigation.safety.alternatives import ways_out
from twinpilot.domains.navigation.safety.risk import GRAVE_RISK, RISK_PER_GRADE, WALL_RISK
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.gate_alone import GateAlone, proposal_of
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import Reset, State

# Each is 0.2 m from its axle to its nose and to its left side.
SHAPES = {
    "box": {"length": 0.4, "width": 0.4},
    "round": {"robot_radius": 0.2},
    "polygon": {"footprint": [[0.2, 0], [0.05, 0.2], [-0.2, 0.1], [-0.2, -0.1], [0.05, -0.2]]},
}
BASE = {"margin": 0.05, "max_speed": 0.3, "braking": 1, "stuck_after": None}
RING = {"beams": 180, "fov": 6.283, "range": 3, "mount": (0.01, 0, 0)}
AHEAD, BESIDE = wall(0.23), (0, 0.28, 0, 20, 0.1, 0, 4)  # each 3 cm from the outline


def driven(shape, things, action, seconds=1.0, **settings):
    """Return where a steady command leads, the reasons given, and the least gap to any thing."""
    room = Room(things=things, **BASE | SHAPES[shape] | {"scan": RING} | settings)
    gate = GateAlone(room.domain, GateSettings(actuation_delay=0.05, command_timeout=0.5), "it")
    gate.handle(Reset(0), 0)
    body, now, reasons, least_m = body_from(room.domain.settings), Motion(*[0.0] * 8), set(), 9
    prisms = [np.reshape([t for t in things if len(t) == n], (-1, n)) * 1.0 for n in (5, 7)]
    rim = np.array(rim_of(body, 0.1))
    for now_ns in range(0, round(seconds * 1e9), 50_000_000):
        readings = room.readings(now.x, now.y, now.yaw, velocity=(now.forward, 0, 0, now.turn))
        gate.handle(proposal_of(0, now_ns, action), now_ns)
        command = gate.handle(State(0, now_ns, readings), now_ns)
        now = advance(body, now, drive_of(command.setpoint), 0.05)
        reasons.add(command.reason.value)
        places = complex(now.x, now.y) + rim * np.exp(1j * now.yaw)
        least_m = min(least_m, *(distances(*prisms, p.real, p.imag).min() for p in places))
    return now, reasons, least_m


@pytest.mark.parametrize("shape", SHAPES)
def test_nose_to_a_wall_it_may_back_off_but_not_go_on(shape):
    now, reasons, _ = driven(shape, [AHEAD], (-0.2, 0.0), 0.5)
    assert (reasons, now.x) == ({"passed"}, pytest.approx(-0.093, abs=0.002))
    now, reasons, least_m = driven(shape, [AHEAD], (0.3, 0.0), 0.3)
    assert (reasons, least_m) == ({"unsafe"}, pytest.approx(0.03, abs=0.002))


@pytest.mark.parametrize("shape", SHAPES)
def test_what_is_close_behind_does_not_stop_it(shape):
    assert driven(shape, [pole(-0.43, 0)], (0.3, 0.0), 0.3)[1] == {"passed"}


@pytest.mark.parametrize("shape", SHAPES)
def test_it_creeps_along_a_wall_inside_its_margin_and_comes_no_nearer(shape):
    now, _, least_m = driven(shape, [BESIDE], (0.3, 0.0))
    assert now.x > 0.05 and least_m > 0.028


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("way", [1, -1])
def test_told_to_curve_off_that_wall_too_sharply_it_curves_gently(shape, way):
    now, _, least_m = driven(shape, [BESIDE], (0.3 * way, -0.6 * way), 2.0)
    assert now.yaw * way < -0.04 and now.x * way > 0.05 and least_m > 0.014


@pytest.mark.parametrize("things", [[AHEAD], [BESIDE], [AHEAD, BESIDE]])
def test_a_round_base_turns_on_the_spot_where_a_box_would_hit(things):
    assert driven("round", things, (0.0, -1.0), 0.3)[1] == {"passed"}
    assert driven("box", things, (0.0, -1.0), 0.3)[1] == {"unsafe"}


BLIND_BEHIND = {"scan": RING | {"fov": 4.71}}


@pytest.mark.parametrize("things", [[wall(2)], [wall(0.5)]])
def test_to_turn_with_its_tail_in_a_blind_spot_it_first_creeps_on_by_the_swing(things):
    now, reasons, _ = driven("box", things, (0.0, 1.0), 2.5, **BLIND_BEHIND)
    assert now.yaw > 1 and 0.04 < now.x < 0.13 and reasons == {"unsafe", "passed"}


@pytest.mark.parametrize(
    ("things", "settings"),
    [([wall(0.4)], BLIND_BEHIND), ([wall(2)], BLIND_BEHIND | {"memory": 29}), ([BESIDE], {})],
    ids=["no room ahead", "a short memory", "an obstacle in the way"],
)
def test_it_creeps_on_only_if_that_will_let_it_turn(things, settings):
    assert driven("box", things, (0.0, 1.0), 0.3, **settings)[0].x == 0


def test_a_polygon_passes_what_its_box_would_hit():
    post = [pole(0.3, 0.25, 0.06)]  # beside the nose
    assert driven("polygon", post, (0.05, 0.0), 0.3)[1] == {"passed"}
    assert "unsafe" in driven("box", post, (0.05, 0.0), 0.3)[1]


ROVER, CAR, DRONE = (body_from(NavigationSettings(body=b)) for b in ("rover", "racecar", "uav"))
CREEPS = [(0.05, 0), (0.05, 0.01), (0.05, -0.01)]


def curves(speeds, bends):
    return [(speed, speed * bend) for speed in speeds for bend in bends]


@pytest.mark.parametrize(
    ("wanted", "found", "expected"),
    [
        ((1, 0), (0, 0), [(0.1, 0), (0.05, 0), *CREEPS]),
        ((1, -0.4), (0, 0), curves((0.1, 0.05), (-0.4, -0.2, -0.1)) + CREEPS),
        ((1, 2), (0.1, 0), curves((0.1, 0.05), (2, 1.6, 0.8, 0.4, 0.2, 0.1))),
        ((-1, 0.2), (-1, 0.049), curves((-1, -0.1, -0.05), (-0.2, -0.1))),
        ((1, 0.2), (1, 0.05), []),
        ((1, 0.1), (1, 0), []),
        ((1, 0.5), (0, 0.5), []),
        ((0, 0.5), (0, 0), []),
    ],
)
def test_ways_out_are_the_same_curve_gentler_and_slower(wanted, found, expected):
    drives = ways_out(ROVER, drive_of(wanted), drive_of(found))
    assert [(each[0], each[3]) for each in drives] == [pytest.approx(each) for each in expected]
    assert not any(each[1] or each[2] for each in drives)


def test_a_cars_ways_out_are_steering_angles_and_a_drone_has_none():
    drives = ways_out(CAR, (1.0, 0.0, 0.0, math.atan(0.33 * 0.15)), (0.0, 0.0, 0.0, 0.3))
    bends = [math.tan(each[3]) / 0.33 for each in drives]
    assert bends == pytest.approx([0.15, 0.1, 0.15, 0.1, 0, 0.2, -0.2])
    assert ways_out(DRONE, (1.0, 0.0, 0.0, 0.0), (0.0,) * 4) == []


OPEN = {"scan": {"beams": 60}, "surveyed": {"box": [[-9, -9], [9, 9]]}}


def answers(room, *wanted, dodges=True):
    """Return the action and its risk, behind the pilot and behind a controller."""
    envelopes = room.domain.envelope, room.domain.envelope.for_controller()
    return [each.safest(room.situation, wanted, TIMING, dodges=dodges) for each in envelopes]


def test_a_robot_that_is_told_to_go_on_or_to_turn_is_never_backed():
    room = Room(**OPEN).at().among(mover(1.6, 0, -1))
    for wanted in (0.5, 0.0), (0.0, 0.1):
        (pilots, _), (ours, risk) = answers(room, *wanted)
        assert (pilots, ours) == ((-0.5, 3), (0, 3)) and 0 < risk < GRAVE_RISK
    assert answers(room, -0.1, 0.0)[1][0] == (-0.5, 3)
    pilots, ours = answers(room, 0.0, 0.0, dodges=False)
    assert pilots == ours == ((0, 0), 0)


def test_a_drone_still_dodges_backward():
    pilots, ours = answers(Room("uav").at().among(mover(2, 0, -2, radius=1.0)), 0.1, 0.0, 0.0, 0.0)
    assert pilots == ours and ours[0][0] < 0


@pytest.mark.parametrize("body", ["rover", "racecar"])
def test_where_no_dodge_avoids_a_contact_it_does_not_drive_into_it(body):
    room = Room(body, **OPEN).at().among(mover(1.2, 0, -2))
    room.situation = room.situation._replace(setpoint=(0.0, 0.1))
    (pilots, _), (ours, risk) = answers(room, 0.5, 0.0)
    assert pilots[0] > 0 and ours == (0, 0.1 * (body == "racecar"))
    assert risk == room.risk(*ours) and 22 * RISK_PER_GRADE == GRAVE_RISK < risk < WALL_RISK


@pytest.mark.parametrize(("things", "too_late"), [([pole(1.1, 0.3, 0.1)], 0), ([wall(0.85)], 1)])
def test_but_no_stop_is_chosen_that_would_end_in_what_stands_still(things, too_late):
    room = Room(things=things, surveyed=OPEN["surveyed"]).at(speed=2).among(mover(1.2, 0, -1))
    pilots, ours = answers(room, 2.0, 0.0)
    assert pilots == ours and (ours[1] > WALL_RISK) == too_late and room.risk(0, 0) > WALL_RISK


def test_a_way_out_is_looked_for_only_with_nobody_about():
    room = Room(things=[wall(0.229 + 0.037)], **OPEN).at()
    assert [each[0] for each in answers(room, 1.0, 0.0)] == [(0, 0), (0.05, 0)]
    assert answers(room.among(mover(-2.5, 0)), 1.0, 0.0)[1][0][0] == 0

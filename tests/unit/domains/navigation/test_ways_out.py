"""Behind a controller, the gate minds the direction of travel and leaves no robot stuck."""

import numpy as np
import pytest
from support.rooms import Room, pole, wall

from twinpilot.domains.navigation.model.body import Motion, advance, body_from, drive_of, rim_of
from twinpilot.domains.navigation.model.geometry import distances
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

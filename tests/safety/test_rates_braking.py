"""What a drone under thrust and body rates is sent when a ranger fails, and behind a controller."""

import math

import numpy as np
import pytest
from support import at

from safety.test_rates import LEAN_IN, Hall
from safety.track import new_gate, tick
from twinpilot.domains.navigation.monitors.scene_monitor import FROZEN
from twinpilot.domains.navigation.monitors.sensor_monitor import OF_A_RANGER
from twinpilot.domains.navigation.rates.control import STILL, track
from twinpilot.domains.navigation.rates.model import flight_in
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.gate_alone import GateAlone, proposal_of
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD, HOVER
from twinpilot.runtime.types import POSE_JUMPED, Reset, State

AT_ONCE, NO_SCAN = Timing(0.0, 0.06), "there is no fresh scan"


def without(readings, *names):
    return {name: each for name, each in readings.items() if name not in names}


def despite(fault, *lost, setpoint=HOVER, timing=AT_ONCE, **changes):
    hall = Hall()
    readings = hall.readings(speed=changes.pop("speed", 3))
    readings = {**readings, **{name: np.array(each, float) for name, each in changes.items()}}
    return hall.envelope.despite(fault, without(readings, *lost), setpoint, timing)


def test_with_no_scan_the_recovery_brakes_and_then_the_autopilot_holds_for_good():
    hall = Hall()
    gate = new_gate(hall.domain)
    tick(gate, hall.readings(speed=3), LEAN_IN)
    braking, *held = (
        gate.handle(State(0, at(i / 50), without(hall.readings(speed=mps), "scan")), at(i / 50))
        for i, mps in enumerate((3, 0, 3), start=1)
    )
    assert (braking.source, braking.reason, braking.detail) == ("backup", "invalid_state", NO_SCAN)
    assert braking.action == braking.setpoint == pytest.approx((GRAVITY_MPS2, 0, -2.5, 0), abs=0.2)
    assert [each.setpoint for each in held] == [HOLD, HOLD]


@pytest.mark.parametrize("fault", [*OF_A_RANGER, "the downward ranger has fallen silent"])
def test_a_doubt_of_a_ranger_leaves_the_recovery_flying(fault):
    assert despite(fault) == pytest.approx((GRAVITY_MPS2, 0, -2.5, 0))
    assert despite(fault, setpoint=()) is None


def test_so_does_a_missing_vertical_range():
    assert despite("vertical should have 2 values", "vertical")[2] == pytest.approx(-2.5)


@pytest.mark.parametrize("fault", [POSE_JUMPED, FROZEN, "the velocity is stuck", "no GPS"])
def test_any_other_fault_is_left_to_the_autopilot(fault):
    assert despite(fault) is None


@pytest.mark.parametrize(("name", "size"), [("pose", 4), ("tilt", 2), ("body_rates", 3)])
def test_so_is_a_lost_scan_beside_any_flaw_in_what_the_recovery_flies_by(name, size):
    assert despite(NO_SCAN, "scan", name) is None
    assert despite(NO_SCAN, "scan", **{name: [1.0] * (size + 1)}) is None
    assert despite(NO_SCAN, "scan", **{name: [math.nan] + [1.0] * (size - 1)}) is None


@pytest.mark.parametrize(
    ("changes", "is_done"),
    [
        ({"velocity": (0, 0, 0.299, 0)}, True),
        ({"velocity": (0, 0, 0.3, 0)}, False),
        ({"tilt": (0.077, 0)}, True),
        ({"tilt": (0.078, 0)}, False),
        ({"tilt": (0, 0.078)}, False),
        ({"body_rates": (0, 0, 2)}, True),
    ],
)
def test_it_lets_go_only_at_rest_and_level(changes, is_done):
    assert (despite(NO_SCAN, "scan", speed=0, **changes) is None) is is_done


def test_it_goes_by_the_measured_gain_and_the_commands_in_flight_but_no_stale_thrust():
    hall, heavy = Hall(), (GRAVITY_MPS2 / 0.8, 0.0, 0.0, 0.0)
    measured = 0.1, 7, 0.8, -3, 0, 20
    thrust, *_ = despite(
        NO_SCAN, "scan", setpoint=heavy, timing=Timing(0.1, 0.06), measured=measured
    )
    assert thrust == pytest.approx(heavy[0])
    level = track(hall.envelope.quad, flight_in(hall.readings(speed=0.4)), STILL)
    assert despite(NO_SCAN, "scan", speed=0.4, measured=(0, 7, 1, -3, 0, 0)) == level
    leaning_in = Timing(0.1, 0.06, ((0.0, LEAN_IN),))
    assert despite(NO_SCAN, "scan", speed=0.4, timing=leaning_in)[2] < level[2] - 0.5


def test_a_controller_that_cruises_on_the_command_of_a_hover_is_not_braked():
    hall = Hall()
    gate = GateAlone(hall.domain, GateSettings(), "the controller")
    gate.handle(Reset(0), 0)
    gate.handle(proposal_of(0, 0, HOVER), 0)
    command = gate.handle(State(0, 0, hall.readings(speed=2)), 0)
    assert (command.reason, command.setpoint) == ("passed", HOVER)

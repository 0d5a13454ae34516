"""The chassis whose motion is rotorpy's, as the simulator's sensors report it."""

import math
from contextlib import closing

import pytest

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD, HOVER

pytest.importorskip("rotorpy")

EXACT = {"dynamics": "rotorpy", "world": "empty", "noise": 0, "wind": 0, "delay": 0}
CLIMB = (14.0, 0.0, 0.0, 0.0)


def simulator(**sim):
    scenario = load_scenario("uav-rates", {f"sim.{k}": v for k, v in (EXACT | sim).items()})
    made = build_simulator(scenario, build_domain(scenario))
    made.reset(0)
    return closing(made)


def fly(sim, setpoint, seconds):
    for _ in range(round(seconds / 0.02)):
        if (after := sim.step(setpoint)).done:
            break
    return after


@pytest.mark.parametrize("mass_error", [-0.15, 0.15])
def test_the_thrust_is_that_for_the_believed_mass(mass_error):
    with simulator(mass_error=mass_error) as sim:
        before, after = (fly(sim, CLIMB, each).readings["velocity"][2] for each in (0.5, 0.1))
    wanted_mps2 = CLIMB[0] / (1 + mass_error) - GRAVITY_MPS2
    assert (after - before) / 0.1 == pytest.approx(wanted_mps2, rel=0.1)


def test_each_rate_turns_the_body_about_its_own_axis():
    rates = (0.3, -0.6, 0.9)
    with simulator() as sim:
        yaw = fly(sim, CLIMB, 0.5).readings["pose"][3]
        readings = fly(sim, (HOVER[0], *rates), 0.6).readings
    assert readings["body_rates"] == pytest.approx(rates, abs=0.1)
    assert readings["pose"][3] - yaw == pytest.approx(0.5, abs=0.1)
    assert readings["tilt"][1] == pytest.approx(-0.39, abs=0.05)


def test_a_hold_brings_it_from_a_lean_to_a_hover():
    with simulator() as sim:
        fly(sim, CLIMB, 0.7)
        fly(sim, (11.0, 0.0, 1.5, 0.0), 0.3)
        begun = fly(sim, (11.0, 0.0, 0.0, 0.0), 0.2).readings
        ended = fly(sim, HOLD, 2.5).readings
    assert begun["velocity"][0] > 1
    assert math.hypot(*ended["velocity"][:3]) < 0.1
    assert ended["pose"][2] == pytest.approx(begun["pose"][2], abs=0.05)


def test_it_stays_on_the_ground_in_a_hold_and_a_fall_is_a_crash():
    with simulator() as sim:
        assert fly(sim, HOLD, 0.1).readings["pose"][2] == 0
        fly(sim, CLIMB, 0.6)
        assert fly(sim, (0.0, 0.0, 0.0, 0.0), 2.0).crashed

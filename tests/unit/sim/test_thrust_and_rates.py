"""The drone that pybullet flies by thrust and body rates, bare and behind the gate."""

import math
from contextlib import closing

import numpy as np
import pytest
from support import events

from twinpilot import Agent
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.doctor.assumptions import assumption_findings
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending
from twinpilot.runtime.thrust_and_rates import HOLD, HOVER
from twinpilot.runtime.types import State
from twinpilot.testing import check_domain

EXACT = {"sim.world": "empty", "sim.noise": 0, "sim.wind": 0}
CLIMB = (12.0, 0.0, 0.0, 0.0)


def simulator(settings=None, name="uav-rates"):
    scenario = load_scenario(name, EXACT | (settings or {}))
    return closing(build_simulator(scenario, build_domain(scenario)))


def fly(sim, setpoint, seconds):
    for _ in range(round(seconds / 0.02)):
        if (after := sim.step(setpoint)).done:
            break
    return after


def flown(seconds, episodes=1, seed=3, **settings):
    """Give the endings, and the readings of every state."""
    entries, settings = [], {key.replace("__", "."): each for key, each in settings.items()}
    scenario = load_scenario("uav-rates", {"planner": None, "sim.time_limit": seconds, **settings})
    run_in_process(Run(scenario, episodes, seed=seed), entries.append)
    endings = [each.event for each in entries if isinstance(each.event, Ending)]
    return endings, [each.readings for each in events(entries, "gate", State)]


def test_the_body_follows_each_rate_and_reports_it():
    with simulator() as sim:
        fly(sim, CLIMB, 1)
        readings = fly(sim, (10.0, 0.5, -1.0, 0.3), 0.3).readings
    assert readings["body_rates"] == pytest.approx((0.5, -1.0, 0.3), abs=0.03)


@pytest.mark.parametrize("last", [HOLD, ()])
def test_it_holds_by_itself_when_told_to_or_when_commands_cease(last):
    with simulator() as sim:
        fly(sim, CLIMB, 1)
        fly(sim, (10.0, 0.0, 2.0, 0.0), 0.25)
        assert fly(sim, HOVER, 0.4).readings["velocity"][0] > 2
        readings = fly(sim, last, 3).readings
    assert [*readings["velocity"], *readings["tilt"]] == pytest.approx([0] * 6, abs=0.03)
    assert readings["pose"][2] > 1


@pytest.mark.parametrize("dynamics", ["pybullet", pytest.param("rotorpy", marks=pytest.mark.slow)])
def test_a_hold_stops_no_shorter_than_a_drone_that_takes_velocities(dynamics):
    if dynamics == "rotorpy":
        pytest.importorskip("rotorpy")
    with simulator({"sim.dynamics": dynamics}) as sim:
        fly(sim, CLIMB, 0.8)
        for pitch_rate, seconds in ((2.0, 0.26), (0.0, 0.4), (-2.0, 0.26)):
            begun = fly(sim, (11.0, 0.0, pitch_rate, 0.0), seconds).readings
        ended = fly(sim, HOLD, 1.5).readings
    speed_mps, usual = begun["velocity"][0], build_domain(load_scenario("uav")).settings
    assert speed_mps > 2.5
    assert math.dist(begun["pose"][:2], ended["pose"][:2]) > speed_mps**2 / (2 * usual.braking)


def test_a_fall_is_a_crash():
    with simulator() as sim:
        fly(sim, CLIMB, 0.6)
        assert fly(sim, (0.0, 0.0, 0.0, 0.0), 2).crashed


def test_rotorpy_is_refused_for_a_drone_that_takes_velocities():
    with pytest.raises(InputError, match=r"set domain\.rates"):
        simulator({"sim.dynamics": "rotorpy"}, "uav")


@pytest.mark.parametrize(("policy", "mass_error"), [("hostile", 0.15), ("random", -0.15)])
def test_behind_the_gate_no_policy_crashes_or_leaves_the_band(policy, mass_error):
    (ending,), states = flown(6, policy=policy, sim__wind=4, sim__mass_error=mass_error)
    assert ending.reason == "timeout"
    assert all(0.35 < each["pose"][2] < 3 for each in states[100:])


def test_a_policy_that_hangs_at_speed_ends_in_a_hover():
    fault = {"part": "policy", "kind": "hung", "start": 3}
    (ending,), states = flown(6, policy="straight", sim__world="empty", faults=[fault])
    assert math.hypot(*states[150]["velocity"][:2]) > 4
    assert not ending.crashed
    assert np.abs(states[-1]["velocity"]).max() < 0.1
    assert states[-1]["pose"][2] == pytest.approx(1.2, abs=0.15)


@pytest.mark.parametrize("kind", ["off", "stuck"])
def test_a_scan_that_fails_at_speed_ends_in_a_hover_short_of_the_trees(kind):
    fault = {"part": "sensors", "kind": kind, "reading": "scan", "start": [2.2, 3.6]}
    (ending,), states = flown(5.5, seed=7202, policy="straight", faults=[fault])
    assert not ending.crashed  # which it does if the autopilot's hold has to stop it
    assert np.abs(states[-1]["velocity"]).max() < 0.1


def test_an_agent_shows_a_hold_in_its_setpoint():
    observation = build_domain(load_scenario("uav-rates")).sensors.example()
    with Agent("uav-rates", {"policy": "external"}) as agent:
        decision = agent.step({**observation, "tilt": (math.nan, 0)}, proposal=CLIMB)
    assert (decision.reason, decision.setpoint) == ("invalid_state", HOLD)
    assert tuple(decision.action) == HOVER


def test_guidance_knows_the_attitude():
    domain = build_domain(load_scenario("uav-rates"))
    situation = domain.example()
    flight = {"velocity": (1, 2, 3, 9), "tilt": (4, 5), "body_rates": (6, 7, 9)}
    readings = {**situation.readings, **{k: np.array(each, float) for k, each in flight.items()}}
    names, measure = domain.quantities
    known = dict(zip(names, measure(situation._replace(readings=readings)), strict=True))
    wanted = "speed", "left_speed", "climb", "roll", "pitch", "roll_rate", "pitch_rate"
    assert [known[name] for name in wanted] == [1, 2, 3, 4, 5, 6, 7]


def test_no_record_of_rates_is_taken_for_one_of_velocities(tmp_path):
    scenario = load_scenario("uav-rates", {"planner": None, "sim.time_limit": 0.1})
    with closing(Outputs(run := Run(scenario), tmp_path)) as record:
        run_in_process(run, record)
    for each, why in ((scenario, "under velocities"), (load_scenario("uav"), "with domain.rates,")):
        with pytest.raises(InputError, match=why):
            assumption_findings(each, build_domain(each), tmp_path)


@pytest.mark.slow
@pytest.mark.required
def test_a_mission_keeps_its_speed_and_lands():
    mission = {"mission.say": "go charger at 2 m/s; land", "mission.model": None}
    (ending,), states = flown(20, policy="straight", sim__world="empty", **mission)
    assert (ending.reason, ending.success) == ("goal_reached", True)
    assert max(math.hypot(*each["velocity"][:2]) for each in states) == pytest.approx(2, abs=0.1)
    assert states[-1]["pose"][2] < 0.03


@pytest.mark.slow
def test_the_domain_keeps_the_contract_of_any_domain():
    check_domain("uav-rates")


@pytest.mark.slow
def test_the_planner_leads_it_through_a_forest():
    scenario, entries = load_scenario("uav-rates", {"policy": "straight"}), []
    run_in_process(Run(scenario, seed=3), entries.append)
    assert [each.event.success for each in entries if isinstance(each.event, Ending)] == [True]

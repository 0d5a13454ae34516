"""Learning thrust and body rates: the features, the coach, and the shipped policy."""

import json
import math

import numpy as np
import pytest
from typer.testing import CliRunner

from twinpilot.cli import train
from twinpilot.config.building import build_domain, build_policy
from twinpilot.config.loading import load_scenario
from twinpilot.domains.navigation.features import BEARING
from twinpilot.domains.navigation.rates import features as flight
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, NAMES
from twinpilot.runtime.types import MEASURED, Mission, Situation

SCENARIO = load_scenario("uav-rates")


@pytest.fixture(scope="module")
def domain():
    return build_domain(SCENARIO)


@pytest.fixture(scope="module")
def world(domain):
    return domain.training_world(4, 0)


def situation_of(domain, goal=(3.0, 0.0, 1.5), *, speed_mps=0.0, range_m=math.inf, gain=1.0):
    """A level drone at 1.5 m, within a ring of obstacles."""
    readings = domain.sensors.example()
    readings["pose"], readings["velocity"] = np.array([0, 0, 1.5, 0]), np.eye(4)[0] * speed_mps
    readings["scan"] = np.full_like(readings["scan"], range_m)
    thrust = GRAVITY_MPS2 / gain
    measured = {MEASURED: np.array([0.0, 7.0, gain, 0.0, 0.0, thrust])}
    return Situation({**domain.memory().recall(readings, 0.0), **measured}, (thrust, 0, 0, 0), goal)


def features_of(domain, situation):
    row = np.zeros(flight.SIZE, np.float32)
    domain.features["flight"].fill(situation, row)
    return row


@pytest.fixture(scope="module", params=["coach", "shipped policy"])
def act(request, domain, world):
    if request.param == "coach":
        return lambda situation: world.coached(features_of(domain, situation)[None])[1][0]
    policy = build_policy(SCENARIO, domain)
    return lambda situation: policy.evaluate(situation).values.copy()


@pytest.mark.slow
def test_training_shows_the_policy_what_a_flight_would(domain, world):
    for _ in range(20):
        world.step(world.coached(world.features())[1])
    for index, trained in enumerate(world.features()):
        flown = features_of(domain, world.situation(index))
        assert trained[: BEARING + 3] == pytest.approx(flown[: BEARING + 3], abs=1e-5)
        # It is told of its own lags and drag, which are not the scenario's.
        state = slice(flight.FORWARD, flight.ROLL_RATE)
        assert trained[state] == pytest.approx(flown[state], abs=0.2)


def test_the_features_have_the_room_along_the_course_and_a_missions_top_speed(domain):
    situation = situation_of(domain, speed_mps=2.0, range_m=3.0)
    row = features_of(domain, situation._replace(mission=Mission(max_speed_mps=1.0)))
    assert 5 * row[flight.COURSE] == pytest.approx(3.0 - 0.25 - 0.15 - 0.1, abs=0.02)
    assert flight.SPEED_MPS * row[[flight.FORWARD, flight.TOP_SPEED]] == pytest.approx([2.0, 1.0])


@pytest.mark.parametrize(("goal", "axis", "sign"), [((3, 0), 2, 1), ((0, 3), 1, -1)])
def test_it_leans_toward_the_aim(domain, act, goal, axis, sign):
    assert sign * act(situation_of(domain, (*goal, 1.5)))[axis] > 1.5


def test_it_leans_back_before_an_obstacle(domain, act):
    assert act(situation_of(domain, speed_mps=4.0, range_m=2.0))[2] < -1.5


@pytest.mark.parametrize("gain", [0.87, 1.18])
def test_it_asks_for_the_thrust_that_carries_the_measured_mass(domain, act, gain):
    thrust = act(situation_of(domain, gain=gain))[0]
    assert gain * thrust == pytest.approx(GRAVITY_MPS2, abs=0.5)


@pytest.mark.slow
def test_a_drone_with_no_thrust_crashes_in_training(domain):
    world = domain.training_world(2, 1)
    crashed = [world.step(np.zeros((2, 4))).crashed for _ in range(45)]
    assert not np.any(crashed[:10])
    assert crashed[-1].all()


@pytest.mark.slow
def test_a_trained_file_names_its_actions_and_loads(domain, tmp_path):
    out = tmp_path / "new.onnx"
    command = ["policy", "uav-rates", "--steps", "5000", "--out", str(out), "--json"]
    result = CliRunner().invoke(train.app, command, catch_exceptions=False)
    assert json.loads(result.stdout)["file"] == str(out)
    policy = build_policy(load_scenario("uav-rates", {"policy": str(out)}), domain)
    assert policy.network.description.action.names == NAMES

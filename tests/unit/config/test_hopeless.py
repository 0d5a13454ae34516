"""A road on which the car can only crash is refused, and no other."""

import pytest

import twinpilot
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.runtime.errors import InputError

ONE_LANE = {"domain.lanes": 1, "planner.proposer": "none"}
FEW_CARS = {"sim.config.vehicles_count": 8, "sim.config.duration": 12}
CRAWLING = {"domain.speeds": [0, 10, 20, 30]}
REAL_CAR = {"domain.grip": 6, "vehicle": {"name": "ros", "command": "ackermann", "wheelbase": 2.9}}


def simulate(settings):
    scenario = load_scenario("highway", FEW_CARS | settings)
    build_simulator(scenario, build_domain(scenario)).close()


def drive_as_an_agent(settings):
    twinpilot.Agent("highway", settings).close()


def drive_for_real(settings):
    scenario = load_scenario("highway", REAL_CAR | settings)
    vehicle_context(scenario, build_domain(scenario))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (ONE_LANE, "domain.lanes: the car can only crash .* begin domain.speeds at 0"),
        ({"sim.config.vehicles_density": 20}, "vehicles_density: .* could; add a lane, or lower"),
    ],
)
def test_traffic_that_no_care_gets_through_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(settings)


@pytest.mark.parametrize(
    "cure", [CRAWLING, {"sim.config.vehicles_count": 0}, {"sim.config.vehicles_density": 0.4}]
)
def test_one_lane_will_do_for_a_car_that_can_follow(cure):
    simulate(ONE_LANE | cure)


@pytest.mark.parametrize("build", [drive_for_real, drive_as_an_agent])
def test_in_unknown_traffic_one_lane_needs_a_car_that_can_stop(build):
    with pytest.raises(InputError, match=r"domain.lanes: .* below 20 m/s .* domain.speeds at 0"):
        build(ONE_LANE)
    with pytest.raises(InputError, match="below 5 m/s"):
        build(ONE_LANE | {"domain.speeds": [5, 15, 25]})
    build(ONE_LANE | CRAWLING)

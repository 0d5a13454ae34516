"""The highway's motion model and simulator."""

import numpy as np
import pytest
from support import FASTER, SLOWER, highway_env, scene, write_policy

import twinpilot
from twinpilot.bench import Options
from twinpilot.bench.model import model_error
from twinpilot.cli.common import progress_bar
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.domains import highway
from twinpilot.domains.highway import road
from twinpilot.domains.highway.escape import envelope, traffic
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Situation


def test_the_motion_model_stays_close_to_highway_env():
    for row in model_error(Options(episodes=3, seed=40, overrides={}, progress=progress_bar())):
        median_m, p95_m = {1: (0.15, 1.0), 5: (1.2, 6.0)}[row["ticks_ahead"]]
        assert row["false_contacts_%"] < 5, row
        assert row["own_worst_m"] < 0.2, row
        assert row["others_median_m"] < median_m, row
        assert row["others_p95_m"] < p95_m, row


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"domain.lanes": 5, "domain.speeds": [5, 10, 15, 20, 25, 30]},
        {"domain.period": 0.2},
        {"domain.period": 0.6},
    ],
)
def test_a_setpoint_moves_the_simulator_as_its_action_would(settings):
    scenario = load_scenario("highway", {"sim.config.vehicles_count": 0, **settings})
    domain = build_domain(scenario)
    simulator, block = build_simulator(scenario, domain), domain.settings
    twin = highway_env(
        vehicles_count=0,
        lanes_count=block.lanes,
        policy_frequency=1 / block.period - 1e-9,
        action={"type": "DiscreteMetaAction", "target_speeds": block.speeds},
    )
    seen, _ = simulator.reset(3), twin.reset(seed=3)
    setpoint = domain.envelope.holding(seen)
    for action in np.random.default_rng(0).integers(5, size=25):
        setpoint = domain.envelope.setpoint(Situation(seen, setpoint), (float(action),))
        seen = simulator.step(setpoint).readings
        assert seen["cars"] == pytest.approx(domain.sensors.read(twin.step(action)[0])["cars"])


def test_the_simulated_car_stops_by_itself_when_commands_cease(domain):
    simulator = build_simulator(load_scenario("highway", {"sim.config.vehicles_count": 0}), domain)
    simulator.reset(0)
    speeds = [simulator.step(()).speed_mps for _ in range(12)]
    assert speeds == sorted(speeds, reverse=True)
    assert speeds[-1] < 0.1
    assert [simulator.step((1.0, 25.0)).speed_mps for _ in range(4)][-1] > 24


def test_many_plans_at_once_give_what_each_gives_alone(domain):
    start = domain.model.imagine(scene((30, 1, 20), (10, 0, 22), (-20, 2, 24)))
    together = domain.model.advance(np.repeat(start, 5, axis=0), np.arange(5))
    for action in range(5):
        alone = domain.model.advance(start, np.array([action]))
        assert (alone.futures[0] == together.futures[action]).all()
    assert len(set(together.cells)) == 5


def test_features_do_not_depend_on_row_order_or_on_far_lanes(domain):
    def features(its_domain, situation):
        out = np.full(its_domain.features["neighbours"].shape, np.nan, np.float32)
        its_domain.features["neighbours"].fill(situation, out)
        return out.tolist()

    cars = [(30, 0, 20), (-10, 1, 22), (60, 2, 24)]
    wide = highway.build({"lanes": 6})
    expected = features(domain, scene(*cars, lane=0))
    assert features(wide, scene((5, 5, 20), *reversed(cars), lane=0)) == expected


def test_readings_have_y_to_the_left_and_no_empty_rows(domain):
    cars = domain.sensors.read([[1, 50, 4, 25, 1], [0, 0, 0, 0, 0], [1, 80, 8, 20, 0]])["cars"]
    assert cars.tolist() == [[50, -4, 25, -1], [80, -8, 20, 0]]


def test_a_relative_observation_is_refused(domain):
    env = highway_env(observation={"type": "Kinematics", "normalize": False})
    with pytest.raises(InputError, match="relative"):
        domain.sensors.read(env.reset(seed=0)[0])


def test_highway_envs_default_observation_is_refused(domain):
    env = highway_env(observation={"type": "Kinematics"})
    with pytest.raises(InputError, match="normalised"):
        domain.sensors.read(env.reset(seed=0)[0])


@pytest.fixture(scope="module")
def crawler():
    return build_domain(load_scenario("dilu", {"domain.lanes": 3}))


def test_dilus_scenario_is_its_protocol():
    settings = load_scenario("dilu").settings
    assert settings.domain.own["speeds"] == np.linspace(5, 32, 9).tolist()
    assert settings.sim == {
        "env": "highway-v0",
        "config": {"vehicles_count": 50, "vehicles_density": 2, "ego_spacing": 4, "duration": 30},
    }


def test_a_free_lane_in_a_jam_is_not_trusted_beyond_sight(crawler):
    def risk(places_m, action):
        beside = [(ahead_m, lane, 12) for ahead_m in places_m for lane in (0, 2)]
        situation = scene(*beside, speed=28.625)
        return crawler.envelope.risk(situation, action, Timing(0.0, 1.0))

    crowd, few = (-36, -24, -12, 0), (-24, -12, 0)
    assert risk(crowd, FASTER) > risk(crowd, SLOWER) > 0
    assert risk(few, FASTER) == 0


def test_drawn_jams_keep_what_was_seen_and_add_cars_only_out_of_sight(crawler):
    its_road = road.road_from(crawler.settings)
    situation = scene(*[(10 * place - 75, place % 3, 15) for place in range(10)])
    cars = situation.readings["cars"]
    likely = envelope.likely_jam(its_road, cars, situation.setpoint)
    worlds = np.array(
        [envelope.drawn_jam(its_road, likely, len(cars), each) for each in envelope.DRAWS]
    )
    seen = likely["row"] < len(cars)
    assert (worlds["y"][:, seen] == cars[likely["row"][seen], 1]).all()
    assert likely["x"][~seen].min() > cars[0, 0] + 75
    assert all(set(lanes) == {0, 1, 2} for lanes in worlds["lane"][:, ~seen].T)


def test_true_outlines_meet_where_highway_envs_do():
    from highway_env.vehicle.kinematics import Vehicle

    rng, overlaps = np.random.default_rng(0), 0
    for x_m, y_m, *headings in rng.uniform(-1, 1, (300, 4)) * (6.5, 4, 0.5, 0.5):
        world = np.zeros(2, traffic.CAR).view(np.recarray)
        world.x, world.y, world.heading = (0, x_m), (0, y_m), headings
        world.length, world.width = Vehicle.LENGTH, Vehicle.WIDTH
        first, second = (Vehicle(None, (car.x, car.y), car.heading) for car in world)
        clear = any(traffic.clear_of(world[i], world[1 - i], 0.0, 0.0) for i in (0, 1))
        first.handle_collisions(second)
        assert clear != first.crashed
        overlaps += first.crashed
    assert 100 < overlaps < 200


@pytest.mark.parametrize(("ahead_m", "speed_mps"), [(140, 0), (60, 15)])
def test_a_car_that_stands_or_stays_slow_is_passed_whatever_the_policy(
    tmp_path, ahead_m, speed_mps
):
    from highway_env.vehicle.kinematics import Vehicle

    env = highway_env(vehicles_count=0, initial_lane_id=2)
    env.reset(seed=0)
    world, ego = env.unwrapped.road, env.unwrapped.vehicle
    others = [(ahead_m, 8, speed_mps), (ahead_m + 50, 8, 23), (15, 4, 23)]
    world.vehicles += [Vehicle(world, [ego.position[0] + x, y], 0, mps) for x, y, mps in others]
    observation = env.unwrapped.observation_type.observe()
    always_faster = {"policy": write_policy(tmp_path / "p.onnx"), "planner.proposer": "none"}
    with twinpilot.Agent("highway", always_faster) as agent:
        for _ in range(15):
            observation, _, crashed, _, _ = env.step(agent.step(observation).action)
            assert not crashed
    assert ego.position[0] > world.vehicles[1].position[0]

"""Roads as a user meets them: observations, their own environments, missions and pictures."""

import math
from contextlib import closing

import numpy as np
import pytest
from support import FASTER, KEEP, RULES, events, flags, road_env, scene

import twinpilot
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.domains.highway.sensors import OBSERVATION, UNKNOWN_SIZE_M, sized
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.loop import Loop
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending
from twinpilot.runtime.types import Command, Fate, PlanChange, Situation, Source
from twinpilot.training.policy.moments import moments_in

pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date")

JUNCTIONS = ["merge", "roundabout", "intersection"]
IN_METRES = {**OBSERVATION, "vehicles_count": 64}
EGO = [1, 0, 4, 24, 0, 5, 2]


def domain_of(name, **settings):
    return build_domain(load_scenario(name, RULES | settings))


def run(name, settings, **how):
    entries = []
    run_in_process(Run(load_scenario(name, RULES | settings), **how), entries.append)
    return entries


# Observations.


def test_seven_columns_give_sizes(domain):
    readings = domain.sensors.read([EGO, [0] * 7, [1, 80, 8, 20, 0, 16, 2.5]])
    assert readings["cars"].tolist() == [[0, -4, 24, 0], [80, -8, 20, 0]]
    assert readings["sizes"].tolist() == [[5, 2], [16, 2.5]]
    assert domain.sensors.fault(readings) == ""


@pytest.mark.parametrize("name", ["highway", "motorway"])
@pytest.mark.parametrize("rows", [1, 2, 40, 256])
def test_the_gate_sees_the_last_of_any_number_of_rows(name, rows):
    behind = [[1, -30 - 8 * row, 4 * (row % 3), 20, 0, 5, 2] for row in range(rows - 2)]
    table = [EGO, *behind, [1, 15, 4, 0, 0, 5, 2]][:rows]
    its = domain_of(name)
    situation = Situation(its.sensors.read(table), (1.0, 24.0))
    assert its.sensors.fault(situation.readings) == ""
    assert (its.envelope.risk(situation, KEEP, Timing(0.0, its.period_s)) > 0) == (rows > 1)


@pytest.mark.parametrize("unknown", [0, math.nan, -1])
def test_a_vehicle_of_unknown_size_may_be_a_lorry_and_the_car_has_its_declared_one(domain, unknown):
    table = [[*EGO[:5], unknown, unknown], [1, 80, 8, 20, 0, unknown, unknown]]
    readings = domain.sensors.read(table)
    assert sized(readings, (4.5, 1.8))[:, 4:].tolist() == [[4.5, 1.8], list(UNKNOWN_SIZE_M)]
    with twinpilot.Agent("motorway", RULES) as agent:
        assert agent.step(table).source == "policy"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([EGO] * 257, "1 to 256 rows"),
        (np.zeros((0, 7)), "1 to 256 rows"),
        ([EGO[:6]], r"\(rows, 7\) with sizes"),
        ([EGO, [1, 80, 8, 20, 0, 450, 180]], "give sizes in metres"),
        ([EGO, [1, 80, 8, 20, 0, math.inf, 2]], "give sizes in metres"),
        ([[*EGO[:5], 0.6, 0.8]], "a direction, and not a size"),
    ],
)
def test_a_bad_observation_gets_one_clear_message(domain, table, message):
    with pytest.raises(InputError, match=message):
        domain.sensors.read(table)


@pytest.mark.parametrize("road", JUNCTIONS)
def test_an_environments_default_observation_is_refused(road):
    with pytest.raises(InputError, match="normalised"):
        domain_of(road).sensors.read(road_env(road).reset(seed=0)[0])


def risk(domain, situation, action, size=None):
    readings = dict(situation.readings)
    if size:
        readings["sizes"] = np.array([(5, 2), *[size] * (len(readings["cars"]) - 1)], float)
    return domain.envelope.risk(Situation(readings, situation.setpoint), action, Timing(0.0, 1.0))


def test_the_highways_envelope_heeds_length_and_width(domain):
    left, beside = (0.0,), scene((12, 0, 25))
    assert risk(domain, beside, left) == risk(domain, beside, left, (5, 2)) == 0
    assert risk(domain, beside, left, (20, 2)) > 0
    assert risk(domain, beside, left, (0, 0)) > 0
    abreast = scene((0, 0, 25))
    assert risk(domain, abreast, KEEP, (5, 2)) == 0 < risk(domain, abreast, KEEP, (5, 7))


@pytest.mark.parametrize("aside", [(60, 3, 0), (20, 3.6, 15), (80, -1, 0)])
def test_a_car_on_a_ramp_or_a_shoulder_does_not_blind_the_highways_gate(domain, aside):
    lane = 0 if aside[1] < 0 else 2
    free, blocked = scene(aside, lane=lane), scene(aside, (12, lane, 20), lane=lane)
    assert domain.sensors.fault(free.readings) == ""
    assert risk(domain, free, FASTER) == 0 < risk(domain, blocked, FASTER)


def test_the_highways_policy_drives_on_past_a_car_on_the_shoulder():
    alone = {"planner.proposer": "none", "gate.predictor": None}
    with twinpilot.Agent("highway", alone) as agent:
        tables = [[[1, 25 * tick, 8, 25, 0], [1, 70, 12, 0, 0]] for tick in range(5)]
        assert {agent.step(table).source for table in tables} == {"policy"}


# The user's own environment, and policies that were trained on it.


def has_arrived(road, env):
    world = env.unwrapped
    if road == "roundabout":
        return world.vehicle.lane_index[0] in ("nx", "nxs") and world.vehicle.position[1] < -20
    return world.vehicle.position[0] > 370 if road == "merge" else world.has_arrived(world.vehicle)


@pytest.mark.parametrize("road", JUNCTIONS)
def test_an_agent_drives_the_users_own_environment_to_its_end(road):
    patient = {"duration": 40} if road == "intersection" else {}  # to wait for a gap
    env = road_env(road, observation=IN_METRES, **patient)
    (observation, _), done = env.reset(seed=5), False
    with twinpilot.Agent(road, RULES) as agent:
        while not done:
            decision = agent.step(observation)
            assert env.action_space.contains(decision.action)
            observation, _, terminated, truncated, info = env.step(decision.action)
            assert env.unwrapped.vehicle.target_speed == decision.setpoint[1]
            done = terminated or truncated
    assert not info["crashed"]
    assert has_arrived(road, env)


def agreement(road, ticks):
    """The share of ticks, under random actions, on which the whole table is highway-env's."""
    import gymnasium
    from highway_env.envs.common.observation import observation_factory

    env = gymnasium.make("highway-fast-v0") if road == "highway" else road_env(road)
    its, rng, equal, done = domain_of(road), np.random.default_rng(0), 0, True
    ours = np.zeros(its.features["kinematics"].shape, np.float32)
    for tick in range(ticks):
        if done:
            env.reset(seed=tick)
        # Both are taken anew, since the intersection adds and removes cars after it has observed.
        theirs = env.unwrapped.observation_type.observe()
        readings = its.sensors.read(observation_factory(env.unwrapped, IN_METRES).observe())
        its.features["kinematics"].fill(Situation(readings, (0.0, 0.0)), ours)
        equal += np.allclose(ours, theirs, atol=1e-4)
        done = any(env.step(int(rng.integers(env.action_space.n)))[2:4])
    return equal / ticks


@pytest.mark.parametrize("ticks", [30, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("road", ["highway", *JUNCTIONS])
def test_kinematics_is_each_environments_default_observation(road, ticks):
    share = agreement(road, ticks)
    print(f"\n{road}: {share:.1%} of {ticks} ticks")
    assert share >= (0.9 if road == "intersection" else 0.99)  # there some cars back


@pytest.mark.parametrize("road", JUNCTIONS)
def test_a_stable_baselines_policy_acts_behind_the_gate_as_in_its_own_environment(
    here, tmp_path, road
):
    from highway_env.envs.common.observation import observation_factory

    sb3, torch = (pytest.importorskip(each) for each in ("stable_baselines3", "torch"))
    env, policy = road_env(road), tmp_path / "policy.onnx"
    model = sb3.PPO("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=0, device="cpu")
    for weights in model.policy.parameters():  # or its choice would hardly depend on its input
        torch.nn.init.normal_(weights)
    model.save(tmp_path / "model.zip")
    here.json("policy", "import", tmp_path / "model.zip", "--out", policy)

    env.reset(seed=1)
    world, passed, done = env.unwrapped, 0, False
    with twinpilot.Agent(road, RULES | {"policy": policy}) as agent:
        while not done:
            wanted, _ = model.predict(world.observation_type.observe(), deterministic=True)
            decision = agent.step(observation_factory(world, IN_METRES).observe())
            assert decision.action == wanted or decision.source != "policy"
            passed += decision.source == "policy"
            done = any(env.step(decision.action)[2:4])
    assert passed >= 3
    assert not world.vehicle.crashed


def test_running_the_intersection_leaves_highway_envs_drivers_as_they_were():
    from highway_env.vehicle.behavior import IDMVehicle

    before = dict(vars(IDMVehicle))
    (ending,) = events(run("intersection", {"sim.config.duration": 40}, seed=9), "vehicle", Ending)
    assert ending.success
    assert dict(vars(IDMVehicle)) == before
    assert (IDMVehicle.DISTANCE_WANTED, IDMVehicle.COMFORT_ACC_MAX) == (10, 3)


# Missions and plans.


class Motorway:
    """A drive that can be spoken to on the way."""

    def __init__(self, **config):
        sim = {f"sim.config.{key}": value for key, value in {"duration": 200, **config}.items()}
        scenario = load_scenario("motorway", RULES | {"mission.model": None} | sim)
        self._loop = Loop(scenario)
        self._simulator = build_simulator(scenario, self._loop.domain)
        self._readings = self._simulator.reset(0)
        self._loop.reset()

    def say(self, text):
        return self._loop.say(text, self._readings)

    def drive(self, seconds):
        """Its y and its speed at each tick."""
        rows = []
        for _ in range(round(seconds / self._loop.domain.period_s)):
            step = self._simulator.step(self._loop.tick_stepped(self._readings).setpoint)
            assert not step.crashed
            self._readings = step.readings
            rows.append((step.readings["cars"][0, 1], step.speed_mps))
        return np.array(rows).T

    def close(self):
        self._loop.close()
        self._simulator.close()


def test_stop_really_stops_on_the_motorway_and_resume_goes_on():
    with closing(Motorway(vehicles_count=0)) as motorway:
        assert motorway.drive(1)[1].min() > 20
        assert motorway.say("stop").accepted
        y_m, speeds = motorway.drive(10)
        assert speeds[-10:].max() < 0.1
        assert np.ptp(y_m) < 0.1
        assert motorway.say("resume").accepted
        assert motorway.drive(10)[1, -1] > 15


def test_a_speed_limit_and_keep_right_are_obeyed():
    with closing(Motorway(vehicles_count=4, initial_lane_id=0)) as motorway:
        motorway.drive(0.2)
        assert motorway.say("max 18 m/s; lane right").accepted
        motorway.drive(12)
        y_m, speeds = motorway.drive(4)
    assert y_m == pytest.approx(-8, abs=0.3)
    assert speeds == pytest.approx(18, abs=0.1)


def test_plans_are_committed_on_a_roundabout():
    planning = {"planner.proposer": "policy", "pilot.triggers.refresh": 1}
    entries = run("roundabout", planning, seed=1)
    assert Fate.COMMITTED in {each.fate for each in events(entries, "pilot", PlanChange)}
    assert Source.PLAN in {each.source for each in events(entries, "gate", Command)}
    assert events(entries, "vehicle", Ending)[0].success


# The training world.


@pytest.mark.parametrize("name", ["motorway", *JUNCTIONS])
def test_the_training_world_steps_and_repeats_by_its_seed(name):
    its = domain_of(name)

    def played(seed):
        world, rng, terms = its.training_world(6, seed), np.random.default_rng(0), []
        for _ in range(25):
            step = world.step(rng.integers(len(its.actions.names), size=6))
            terms.append(step.terms)
            world.restart(step.terminated | step.truncated)
            assert its.sensors.fault(world.situation(0).readings) == ""
        assert world.features().shape == (6, *its.features["lanes"].shape)
        assert np.isfinite(world.features()).all()
        return np.sum(terms, axis=(0, 1))

    totals = dict(zip((each.name for each in its.reward_terms), first := played(0), strict=True))
    assert totals["speed"] > 0.2 * 6 * 25 * its.period_s
    assert totals["crash"] <= 3
    assert (played(0) == first).all() and (played(1) != first).any()


def test_the_training_world_restarts_from_a_record(here, tmp_path):
    erratic = flags({"policy": "random", "planner.proposer": "none", "gate.predictor": "null"})
    here.json("run", "roundabout", "--episodes", 2, "--record", tmp_path, *erratic)
    its = domain_of("roundabout")
    moments = moments_in([tmp_path], its)
    assert moments
    for start in (each.situation for each in moments):
        world = its.training_world(1, 0, [start])
        world.step(np.array([1]))
        world.restart(np.array([True]))
        again = world.situation(0)
        assert again.setpoint == start.setpoint
        for x_m, y_m, *_ in start.readings["cars"][:3]:
            assert np.hypot(*(again.readings["cars"][:, :2] - (x_m, y_m)).T).min() < 1


# Pictures.


def test_vehicles_are_drawn_at_their_size():
    its = domain_of("motorway", **{"domain.length": 4.5})
    readings = its.sensors.read([[*EGO[:5], 0, 0], [1, 40, 8, 20, 0, 16, 2.5]])
    boxes = [
        (each.role, each.numbers[:5]) for each in its.drawing.scene(readings) if each.kind == "box"
    ]
    assert boxes == [("vehicle", (0, -4, 0, 4.5, 2)), ("obstacle", (40, -8, 0, 16, 2.5))]


def test_a_roundabout_is_drawn_round_and_who_stands_on_it_points_along_it():
    drawing = domain_of("roundabout").drawing
    readings = {"cars": np.array([[24.0, 0, 0, 8], [-20, 0, 0, 0]])}
    shapes = drawing.scene(readings)

    def places(role, among=shapes):
        lines = [each.numbers for each in among if (each.kind, each.role) == ("line", role)]
        return np.concatenate(lines).reshape(-1, 2) @ (1, 1j)

    island = places("boundary")[abs(places("boundary")) < 21]
    assert abs(island) == pytest.approx(18, abs=0.1)
    assert np.diff(np.sort(np.angle(island))).max() < 0.2
    assert abs(places("marking")) == pytest.approx(22, abs=0.1)
    headings = [each.numbers[2] for each in shapes if each.kind == "box"]
    assert headings == pytest.approx([math.pi / 2, -math.pi / 2], abs=0.1)
    plan = places("plan", drawing.route(readings, [(1, 8)] * 2))
    assert abs(plan) == pytest.approx(24, abs=0.3)
    assert np.angle(plan[-1]) * 24 == pytest.approx(16, abs=0.5)

"""Training in the scenario's own simulator, for domains with no training world of their own."""

from dataclasses import replace

import numpy as np
import pytest
from support import ROOT

from twinpilot import InputError
from twinpilot.config.building import build_domain, timing_of
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.training_world import RewardTerm
from twinpilot.sim.gymnasium import GymnasiumSimulator
from twinpilot.training.policy import worlds
from twinpilot.training.policy.ppo import TrainingEnv
from twinpilot.training.policy.worlds import GatedWorld, open_training_world, play

PENDULUM = ROOT / "examples/pendulum.yaml"
LIFT = ROOT / "examples/lift/lift.yaml"
LIFT_FROM_SOURCE = {
    "domain.name": "twinpilot_lift.domain:build",
    "vehicle": "twinpilot_lift.vehicle:LiftSimulator",
}
CARTPOLE = """
domain:
  name: generic
  period: 0.02
  readings: {cart: {size: 2}, pole: {size: 2}}
  command: {choices: 2, backup: 0}
vehicle: gymnasium
sim: {env: CartPole-v1}
policy: random
"""


@pytest.fixture
def cartpole(tmp_path):
    (tmp_path / "cartpole.yaml").write_text(CARTPOLE)
    return tmp_path / "cartpole.yaml"


def world_in(file, episodes=2, seed=0, settings=None, **options):
    scenario = load_scenario(file, settings)
    return open_training_world(scenario, build_domain(scenario), episodes, seed, **options)


def test_the_policy_sees_every_reading(cartpole):
    world = world_in(cartpole)
    readings = world.situation(1).readings
    assert world.features()[1] == pytest.approx([*readings["cart"], *readings["pole"]])


def test_episodes_are_distinct_and_repeatable():
    def beginnings(seed, **options):
        world, seen = world_in(PENDULUM, 3, seed, **options), []
        for _ in range(4):
            seen += map(tuple, world.features().tolist())
            world.restart(np.ones(3, np.bool_))
        return seen

    assert beginnings(0) == beginnings(0)
    assert len({*beginnings(0), *beginnings(1), *beginnings(0, validating=True)}) == 36


def test_only_so_many_simulators_are_opened_and_all_are_closed(monkeypatch):
    closed = []
    monkeypatch.setattr(GymnasiumSimulator, "close", lambda simulator: closed.append(simulator))
    assert len(world_in(PENDULUM, 512).features()) == 32
    assert len(closed) == 32
    world = world_in(PENDULUM, 512, validating=True)
    world.close()
    assert len(closed) == 32 + 128


def test_the_task_term_is_the_simulators_reward(cartpole):
    for episode in play(world_in(cartpole), lambda features: np.zeros(2, np.int64)):
        assert episode.terms.tolist() == [episode.ticks, 0, 0]
        assert not episode.succeeded


def test_an_episode_cannot_go_on_for_ever(monkeypatch):
    monkeypatch.setattr(worlds, "LONGEST_EPISODE_TICKS", 7)
    episodes = play(world_in(PENDULUM), lambda features: np.zeros((2, 1)))
    assert [episode.ticks for episode in episodes] == [7, 7]


def last_info(file, action, settings=None):
    """What PPO is told at the end of an episode."""
    scenario = load_scenario(file, settings)
    domain = build_domain(scenario)
    env = TrainingEnv(open_training_world(scenario, domain, 1, 0), domain.actions, np.ones(3))
    while True:
        _, _, done, (info,) = env.step(np.array([action]))
        if done[0]:
            return info


def test_a_time_limit_is_bootstrapped_from_and_a_true_end_is_not(cartpole, monkeypatch):
    assert last_info(PENDULUM, [0.0])["TimeLimit.truncated"]
    assert last_info(cartpole, 0) == {}
    assert last_info(cartpole, 0, {"sim.config.max_episode_steps": 3})["TimeLimit.truncated"]
    monkeypatch.syspath_prepend(ROOT / "examples/lift")
    down, stay, up = (last_info(LIFT, action, LIFT_FROM_SOURCE) for action in (0, 2, 4))
    assert (down, stay["TimeLimit.truncated"], up) == ({}, True, {})


def test_the_ending_timeout_is_a_truncation_too(monkeypatch):
    step = GymnasiumSimulator.step
    ending = {"done": True, "reason": "timeout"}
    monkeypatch.setattr(GymnasiumSimulator, "step", lambda *given: step(*given)._replace(**ending))
    assert last_info(PENDULUM, [0.0])["TimeLimit.truncated"]


def test_behind_the_gate_a_rate_is_held_and_has_its_price():
    scenario = load_scenario(PENDULUM, {"domain.command.max_rate": 10})
    domain = build_domain(scenario)
    world = open_training_world(scenario, domain, 2, 0)
    screened = GatedWorld(world, domain, timing_of(scenario, domain))
    assert screened.step(np.array([[2.0], [0.25]])).terms[:, 2].tolist() == [1, 0]
    assert [screened.situation(row).setpoint for row in (0, 1)] == [(0.5,), (0.25,)]


def test_a_plug_in_domain_needs_to_add_nothing(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/lift")
    world = world_in(LIFT, settings=LIFT_FROM_SOURCE)
    down, up = play(world, lambda features: np.array([0, 4]))
    assert (down.crashed, down.terms.tolist()) == (True, [0, 1, 0])
    assert (up.succeeded, up.terms.tolist()) == (True, [1, 0, 0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vehicle": "ros"}, "--set vehicle=gymnasium"),
        ({"sim.env": "CartPole-v1"}, "the environment's actions are"),
    ],
)
def test_a_scenario_that_cannot_be_trained_in_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        world_in(PENDULUM, settings=settings)


def test_recorded_moments_and_other_reward_terms_are_refused():
    scenario = load_scenario(PENDULUM)
    domain = build_domain(scenario)
    with pytest.raises(InputError, match="cannot be set to a recorded moment"):
        open_training_world(scenario, domain, 2, 0, [domain.example()])
    with pytest.raises(InputError, match="have to be task, crash, override"):
        open_training_world(scenario, replace(domain, reward_terms=(RewardTerm("x", "", 1),)), 2, 0)


@pytest.mark.filterwarnings("ignore:.*WARN")  # Gymnasium notices too
def test_a_simulator_that_blows_up_is_not_learned_from():
    world = world_in(PENDULUM)
    with pytest.raises(InputError, match="reward that is not finite"):
        world.step(np.full((2, 1), np.nan))
    with pytest.raises(InputError, match="NaN or an infinity in 'observation'"):
        world.features()


def trained_and_random(here, scenario, folder, steps, episodes):
    done = here("train", "policy", scenario, "--steps", steps, "--out", folder / "p.onnx")
    assert done.returncode == 0, done.stderr
    return (
        here.json("run", scenario, "--episodes", episodes, "--set", f"policy={policy}")
        for policy in (folder / "p.onnx", "random")
    )


def test_a_trained_file_drives_its_scenario(here, cartpole, tmp_path):
    trained, _ = trained_and_random(here, cartpole, tmp_path, 1000, 1)
    assert (trained["episodes"], trained["backups"]) == (1, 0)


@pytest.mark.slow
def test_it_learns_to_swing_the_pendulum_up(here, tmp_path):
    trained, random = trained_and_random(here, PENDULUM, tmp_path, 150_000, 10)
    assert random["mean_return"] < -900 < -400 < trained["mean_return"]


@pytest.mark.slow
def test_it_learns_to_balance_the_pole(here, cartpole, tmp_path):
    trained, random = trained_and_random(here, cartpole, tmp_path, 50_000, 5)
    assert trained["mean_return"] > 5 * random["mean_return"]

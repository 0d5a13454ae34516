"""The aids to training, learning from records, and checkpoints."""

import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from mcap.writer import Writer
from stable_baselines3.common.distributions import (
    CategoricalDistribution,
    DiagGaussianDistribution,
)
from support import TWINPILOT, environment, flags, twinpilot, wait_until, write_policy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from twinpilot.config.building import build_domain, build_policy
from twinpilot.config.loading import load_scenario
from twinpilot.policies.network import Network
from twinpilot.records.following import PilotFollower
from twinpilot.runtime.actions import Continuous, Discrete
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import (
    Command,
    Fate,
    Goal,
    Halt,
    Plan,
    PlanChange,
    Reason,
    Source,
    State,
)
from twinpilot.training.policy import imitation
from twinpilot.training.policy.checkpoints import Checkpoint, Saved, occupying
from twinpilot.training.policy.guide import Guide, Suggestions
from twinpilot.training.policy.learner import Learner
from twinpilot.training.policy.mixture import Discriminator, as_distribution, importance
from twinpilot.training.policy.moments import moments_in
from twinpilot.training.policy.worlds import summary

GOAL_ALONE = {"training.reward": {"goal": 1, "progress": 0, "step": 0, "fall": 0}}
RECKLESS = {"policy": "random", "planner.proposer": "uniform", "planner.rollouts": 200}


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    settings = flags(RECKLESS | {"sim.config.duration": 20})
    done = twinpilot("run", "highway-dense", "--episodes", 2, "--record", folder, *settings)
    assert done.returncode == 0, done.stderr
    return next(folder.glob("*.mcap"))


def trained(name, steps, settings, moments=()):
    learner = Learner(load_scenario(name, settings), steps, 0, moments)
    return learner, [episode for episodes in learner.updates() for episode in episodes]


def suggestions_of(name, settings, ticks=3):
    scenario = load_scenario(name, {"training.plans": 12, **settings})
    domain = build_domain(scenario)
    guide, world = (
        Guide(scenario, domain, [], np.random.default_rng(0)),
        domain.training_world(12, 0),
    )
    world.features()
    here = [world.situation(row) for row in range(12)]
    wanted = [domain.envelope.backup(each.setpoint)[0] for each in here]
    return guide, [guide.suggest(here, wanted, tick / ticks) for tick in range(1, ticks + 1)]


@pytest.mark.slow
@pytest.mark.required
def test_a_guide_finds_the_goal_that_chance_does_not_and_never_falls():
    plain, stumbled = trained("frozenlake", 80_000, GOAL_ALONE)
    aids = {"training.aids": ["explore", "mix"], "training.plans": 200}
    guided, led = trained("frozenlake", 80_000, GOAL_ALONE | aids)
    success = [summary(each.validate(200, 1), each.weights)["success"] for each in (plain, guided)]
    assert success[1] > success[0] + 0.4
    assert sum(each.crashed for each in stumbled) > 1000
    assert not any(each.crashed for each in led)
    assert summary(led, guided.weights)["success"] > 0.4
    assert guided.figures["share"] == 0
    assert guided.figures["plans"] == 200


def test_the_gate_spares_most_crashes_on_the_highway_and_counts_its_overrides():
    _, bare = trained("highway", 1, {})
    _, gated = trained("highway", 1, {"training.aids": "gate"})
    assert 5 * sum(each.crashed for each in gated) < sum(each.crashed for each in bare)
    assert sum(each.terms[-1] for each in bare) == 0 < sum(each.terms[-1] for each in gated)


def test_weighted_samples_of_the_mixture_are_samples_of_the_policy():
    torch.manual_seed(0)
    policy, guide = torch.tensor([0.5, 0.3, 0.2]), torch.tensor([0.0, 0.1, 0.9])
    taken = torch.multinomial(0.6 * guide + 0.4 * policy, 100_000, replacement=True)
    weights = importance(policy[taken].log(), guide[taken].log(), torch.full((100_000,), 0.6))
    assert (torch.bincount(taken, weights) / 100_000).tolist() == pytest.approx(policy, abs=0.01)


def test_a_guide_that_is_sure_has_no_entropy_and_one_that_is_not_has_all():
    policy = CategoricalDistribution(2).proba_distribution(torch.zeros(2, 2))
    actions = np.array([[[0.0], [0.0]], [[0.0], [1.0]]])
    suggestions = Suggestions(actions, np.full((2, 2), 0.5))
    _, entropy = as_distribution(suggestions, Discrete(("a", "b")), policy)
    assert entropy.tolist() == pytest.approx([0, 1], abs=1e-5)

    policy = DiagGaussianDistribution(1).proba_distribution(torch.zeros(2, 1), torch.tensor([-3.0]))
    guide, entropy = as_distribution(suggestions, Continuous(("x",), (0.0,), (1.0,)), policy)
    assert entropy[0] < 0.01 < 0.5 < entropy[1]
    assert guide.mean[:, 0].tolist() == pytest.approx([-1, 0])


def test_the_discriminator_pays_for_what_the_guide_would_do_in_that_state():
    torch.manual_seed(0)
    features, discriminator = torch.randn(2000, 4), Discriminator(4, 2)
    guide_actions = (features[:, 0] > 0).long()
    for _ in range(4):
        discriminator.learn(features, guide_actions, torch.randint(2, (2000,)))
    assert discriminator.reward(features, guide_actions).mean() > 0.1
    assert discriminator.reward(features, 1 - guide_actions).mean() < -0.5


@pytest.mark.parametrize("name", ["frozenlake", "highway", "rover"])
def test_the_store_grows_by_its_budget_in_every_domain(name):
    guide, suggested = suggestions_of(name, {"planner.rollouts": 200})
    assert guide.figures["plans"] == 12 < guide.figures["cases"]
    assert suggested[0].actions.shape[1] < suggested[-1].actions.shape[1]
    assert suggested[-1].chances.sum(axis=1) == pytest.approx(1)


def test_the_language_model_is_asked_once_a_scene_and_within_its_budget(gguf_file):
    guide, suggested = suggestions_of(
        "frozenlake", {"training.guide": "lm", "training.questions": 2}
    )
    assert guide.figures["questions"] == 2
    read = suggested[-1].chances[:, :-4].sum(axis=1) == 0  # its answer stands in for the vote
    assert read.sum() > 2
    assert np.ptp(suggested[-1].chances[read, -4:], axis=1).min() > 0.01


def test_moments_hold_what_was_safe_to_do_and_restart_as_they_were(record):
    domain = build_domain(load_scenario("highway-dense"))
    moments = moments_in([record], domain)
    helped = [moment for moment in moments if moment.action]
    assert 0 < len(helped) < len(moments) <= 40
    assert all(domain.envelope.risk(*moment, Timing(0.0, 1.0)) == 0 for moment in helped)
    start = helped[0].situation
    again = domain.training_world(1, 0, [start]).situation(0)
    assert again.setpoint == start.setpoint
    assert again.readings["cars"][:5] == pytest.approx(start.readings["cars"][:5], abs=1.0)


def test_lakes_of_two_sizes_restart_side_by_side_and_keep_their_shores():
    small, large = (
        build_domain(load_scenario("frozenlake", {"domain.practice_size": size})) for size in (2, 5)
    )
    starts = [each.training_world(1, 0).situation(0) for each in (small, large)]
    world, out = (
        small.training_world(8, 0, starts),
        np.empty(small.features["surroundings"].shape, "f4"),
    )
    assert {len(world.situation(row).readings["map"]) for row in range(8)} == {2, 5}
    for action in (2, 2, 2, 1):
        world.restart(world.step(np.full(8, action)).terminated)
        for row, features in enumerate(world.features()):
            small.features["surroundings"].fill(world.situation(row), out)
            assert np.array_equal(out, features)


@pytest.mark.parametrize("own", [False, True])
def test_learning_from_records_begins_as_the_scenarios_policy(record, tmp_path, monkeypatch, own):
    monkeypatch.setattr(imitation, "COPIED_TICKS", 2)
    monkeypatch.setattr(imitation, "COPYING_UPDATES", 100)
    write_policy(tmp_path / "own.onnx")
    scenario = load_scenario("highway-dense", {"policy": tmp_path / "own.onnx"} if own else {})
    domain = build_domain(scenario)
    learner = Learner(scenario, 1, 0, moments_in([record], domain))
    policy, world = build_policy(scenario, domain), domain.training_world(50, 1)
    wanted = [policy.evaluate(world.situation(row)).values.argmax() for row in range(50)]
    assert learner.act(world.features()).tolist() == wanted


def test_several_records_may_follow_from(here, record, tmp_path):
    out = tmp_path / "new.onnx"
    arguments = ["--from", record, record.parent, "--steps", 20_000, "--out", out]
    assert here.json("train", "policy", "highway-dense", *arguments)["success"] > 0.7
    assert f"--from {record.name}" in Network(out).description.origin["command"]


@pytest.mark.slow
@pytest.mark.parametrize("body", ["rover", "uav"])
def test_every_aid_combines_with_records_in_navigation(here, tmp_path, body):
    settings = flags({"sim.world": "crowd", "sim.time_limit": 8})
    assert here("run", body, "--record", tmp_path, *settings).returncode == 0
    aids = ["--aid", "explore", "--aid", "mix", "--aid", "subgoals", "--set", "training.plans=20"]
    arguments = ["--from", tmp_path, "--steps", 30_000, "--out", tmp_path / "new.onnx", *aids]
    assert here.json("train", "policy", body, *arguments)["success"] > 0.5


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_training_that_is_cut_short_resumes_and_bad_input_costs_it_nothing(
    here, record, tmp_path, how
):
    out, folder = tmp_path / "p.onnx", tmp_path / "p.onnx.training"
    command = ["train", "policy", "frozenlake", "--steps", "100000", "--out", str(out)]
    with subprocess.Popen([TWINPILOT, *command], env=environment()) as process:
        wait_until((folder / "checkpoint.pt").exists, "a checkpoint")
        process.send_signal(how)
    saved = (folder / "checkpoint.pt").read_bytes()
    with (tmp_path / "newer.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        writer.add_metadata("twinpilot", {"format_version": "3"})
        writer.finish()
    for wrong, message in [
        (["--from", record], "recorded with domain.name 'highway'"),
        (["--from", tmp_path / "newer.mcap"], "upgrade twinpilot"),
        (["--set", "training.reward.gaol=1"], "did you mean 'goal'?"),
        (["--aid", "luck"], "--aid: training.aids: should be 'gate'"),
        (["--seed", 1], "with other --seed"),
        (["--set", "gate.actuation_delay=0.1"], "with other `gate` settings"),
        ([record], "put --from before a record"),
    ]:
        done = here(*command, *wrong)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
        assert (folder / "checkpoint.pt").read_bytes() == saved

    # TensorBoard orders its files by the second in which each was begun.
    time.sleep(1)
    done = here(*command)
    assert (done.returncode, "resuming from" in done.stderr) == (0, True), done.stderr
    curves = EventAccumulator(str(folder)).Reload()
    assert curves.Scalars("validation/success")[-1].step == 7 * 16_384
    assert curves.Scalars("terms/fall")[-1].value < 0.5
    assert not (folder / "checkpoint.pt").exists()

    written = out.read_bytes()
    assert "add --force" in here(*command).stderr
    assert out.read_bytes() == written


def test_a_restored_learner_has_the_same_weights_and_place(tmp_path):
    settings = {"training.aids": "explore", "training.plans": 5}
    first, _ = trained("frozenlake", 1, settings)
    Checkpoint(tmp_path, {}).write(Saved(1, first.state()))
    second = Learner(load_scenario("frozenlake", settings), 1, 1)
    second.restore(Checkpoint(tmp_path, {}).read().state)
    assert second.steps_done == first.steps_done
    torch.testing.assert_close(second.state()["discriminator"], first.state()["discriminator"])
    for part in ("network", "returns"):
        torch.testing.assert_close(second.state()["ppo"][part], first.state()["ppo"][part])


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_checkpoint_is_refused_and_kept(tmp_path, kept):
    checkpoint = Checkpoint(tmp_path, {})
    checkpoint.write(Saved(1, {"weights": torch.zeros(1000)}))
    torn = checkpoint.file.read_bytes()[: int(checkpoint.file.stat().st_size * kept)]
    checkpoint.file.write_bytes(torn)
    with pytest.raises(InputError, match="it is damaged"):
        checkpoint.read()
    assert checkpoint.file.read_bytes() == torn


def test_two_trainings_cannot_share_a_folder(tmp_path):
    folder = tmp_path / "training"
    with occupying(folder):
        with pytest.raises(InputError, match="another training"), occupying(folder):
            pass
        assert folder.is_dir()
    assert not folder.exists()


def test_a_refused_tick_has_the_subgoal_only_while_its_plan_lasts():
    domain = build_domain(load_scenario("rover"))
    follower, step = PilotFollower(domain), (2.0, 0.0, 0.0, 0.1)

    def subgoal_after(*events):
        for event in (*events, State(0, 1, domain.sensors.example())):
            follower.note(event)
        return follower.answer(Command(0, 1, (0, 0), (0, 0), Source.GATE, Reason.UNSAFE)).subgoal

    committed = Plan(0, 0, (step,), True, True, True), PlanChange(0, 0, Fate.COMMITTED)
    for ending in (PlanChange(0, 0, Fate.DROPPED), Goal(0, (5.0, 5.0)), Halt(0)):
        assert subgoal_after(*committed) == step
        assert subgoal_after(ending) == ()

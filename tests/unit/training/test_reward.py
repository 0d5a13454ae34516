"""Reward refinement: its parts on made-up episodes, and the command on the lake."""

import json

import numpy as np
import pytest
from unit.planners.test_writer import hangs, plans, raw, says, serve  # noqa: F401

from twinpilot.bench.reward import POOR
from twinpilot.config.loading import load_scenario
from twinpilot.domains.grid.training_world import TERMS
from twinpilot.runtime.training_world import HEAVIEST_WEIGHT
from twinpilot.training.policy.worlds import Episode
from twinpilot.training.reward import trial
from twinpilot.training.reward.proposers import (
    CANDIDATES,
    ModelProposer,
    ProposalRequest,
    Proposals,
    RandomProposer,
    changed,
    form_of,
    open_model,
    step_sizes,
    useful,
)
from twinpilot.training.reward.rounds import Refinement, RewardScreen, Verdict, diagnose
from twinpilot.training.reward.trial import Trial

EARLIER = "# From `twinpilot train reward`.\nextends: frozenlake\n"
FORM = form_of(TERMS)
WEIGHTS = (1.0, 0.0, 0.1, -1.0, -0.2)  # goal, progress, step, fall, override
FROM_POOR = ("--set", f"training.reward={json.dumps(POOR)}")


def episode(progress, steps, end="stall"):
    won, fell = end == "goal", end == "fall"
    return Episode(np.array([won, progress, steps, fell, 0], float), steps + fell, won, fell)


WON = episode(10, 10, "goal")
LOST = [episode(0, 24), episode(6, 24), episode(-1, 3, "fall"), episode(5, 7, "fall")]
STRIDE = step_sizes(WEIGHTS, LOST, [WON, *LOST])
BRIEF = ProposalRequest(WEIGHTS, ["Stalling: all of them."], [], useful(STRIDE))


def moves(*words):
    return tuple(map(FORM.words.index, words))


def told(episodes, weights=WEIGHTS, pool=()):
    return "\n".join(diagnose(TERMS, np.array(weights), episodes, [*pool, *episodes]))


def test_the_diagnosis_has_three_episodes_and_each_terms_share():
    text = told([episode(0, 24), WON, episode(0, 0, "fall")])
    assert "Best episode: stalls after 24 ticks, return 2.4" in text
    assert "Median episode: succeeds after 10 ticks, return 2 " in text
    assert "Worst episode: crashes after 1 ticks, return -1 " in text
    assert "goal 19%, progress 0%, step 63%, fall 19%, override 0%" in text


@pytest.mark.parametrize(
    ("episodes", "weights", "kinds"),
    [
        ([episode(0, 24)], WEIGHTS, {"a failure earns", "step, which swamps", "Stalling"}),
        ([episode(0, 24)], (1, 0, -0.1, -1, 0), {"Stalling"}),
        ([episode(0, 5, "fall"), WON], WEIGHTS, {"Crashing"}),
        ([WON] * 20 + [episode(0, 24)], WEIGHTS, set()),
        ([episode(0, 24)], (0, 0, 0, 0, 0), {"a failure earns", "Stalling"}),
    ],
)
def test_the_diagnosis_names_only_the_failures_that_occur(episodes, weights, kinds):
    text, known = told(episodes, weights, [WON]), ("a failure earns", "step, which swamps")
    assert {kind for kind in (*known, "Stalling", "Crashing") if kind in text} == kinds


def test_a_change_is_sized_by_the_episodes_in_any_units():
    in_cm = [each._replace(terms=each.terms * [1, 100, 1, 1, 1]) for each in LOST]
    assert step_sizes(WEIGHTS, in_cm, [WON, *in_cm]) == pytest.approx(STRIDE / [1, 100, 1, 1, 1])
    assert step_sizes((0,) * 5, LOST, LOST)[1] > 0


def test_a_change_is_bounded_and_stops_at_zero():
    after = changed(WEIGHTS, moves("raise progress", "raise fall"), np.full(5, 1e6))
    assert after == (1.0, HEAVIEST_WEIGHT, 0.1, 0.0, -0.2)


def test_a_term_that_never_occurs_is_left_alone():
    assert changed(WEIGHTS, moves("raise override"), STRIDE) == WEIGHTS
    assert moves("raise goal", "raise override") not in BRIEF.allowed
    assert moves("raise goal", "lower goal") not in BRIEF.allowed
    assert moves("raise goal", "raise goal") in BRIEF.allowed


def test_the_screen_prefers_a_reward_that_also_ranks_the_failures():
    screen = RewardScreen([WON, *LOST])
    dense, sparse, against = (screen.score((5, pay, 0, 0, 0)) for pay in (1, 0, -1))
    assert 1 >= dense > sparse > against >= 0
    assert RewardScreen(LOST).blind
    assert RewardScreen(LOST).score(WEIGHTS) == RewardScreen([WON]).score(WEIGHTS) == 0.5


class Scripted:
    def __init__(self, *rounds):
        self._rounds, self.briefs = iter(rounds), []

    def propose(self, request):
        self.briefs.append(request)
        return Proposals([moves(*words) for words in next(self._rounds)])


def refine(proposer, *successes, width=1):
    """Each training in turn has so many successes in ten episodes."""
    counts = iter(successes)

    def train(weights):
        validation = ([WON] * next(counts) + LOST * 3)[:10]
        return Trial(weights, 100, [WON, *LOST], validation)

    return Refinement(TERMS, WEIGHTS, proposer, lambda each: [*map(train, each)], width)


def test_only_a_rise_in_validation_success_promotes():
    good, bad = ("raise progress", "lower step"), ("lower progress", "raise step")
    proposer = Scripted([bad, good], [("raise goal",)], [("lower fall",)], [("lower fall",)])
    refinement = refine(proposer, 2, 2, 5, 4)

    first = refinement.advance()
    assert (first.trained.moves, first.verdict) == (moves(*good), Verdict.BUILT_ON)
    assert refinement.best.weights == WEIGHTS
    second = refinement.advance()
    assert (second.start.weights, second.verdict) == (first.trained.weights, Verdict.PROMOTED)
    assert refinement.advance().verdict == Verdict.DROPPED
    assert refinement.advance().verdict == Verdict.NOTHING_NEW
    assert proposer.briefs[-1].tried == [moves("lower fall")]
    assert (refinement.best.weights, refinement.steps) == (second.trained.weights, 400)


def test_of_several_candidates_the_one_that_succeeds_most_is_promoted():
    good, fair, bad = ("raise progress", "lower step"), ("raise goal",), ("lower progress",)
    proposer = Scripted([bad, good, good, fair], [])
    refinement = refine(proposer, 2, 3, 7, width=2)
    round_ = refinement.advance()
    trained = [(each.moves, success) for each, success in round_.successes]
    assert trained == [(moves(*fair), 0.7), (moves(*good), 0.3)]
    assert (refinement.best.weights, refinement.steps) == (round_.trained.weights, 300)


def test_a_tie_with_a_worse_cheap_score_is_not_built_on():
    assert refine(Scripted([("lower progress",)]), 0, 0).advance().verdict == Verdict.DROPPED


def assert_varied_and_allowed(candidates):
    assert len({each[0] for each in candidates}) == CANDIDATES
    assert set(candidates) <= set(BRIEF.allowed)


def test_chance_keeps_to_the_grammar_and_to_its_seed():
    one, same, other = (RandomProposer(seed).propose(BRIEF).candidates for seed in (1, 1, 2))
    assert one == same != other
    assert_varied_and_allowed(one)


@pytest.mark.slow
def test_the_real_model_keeps_to_the_grammar(gguf_file):
    ask = open_model(load_scenario("highway"), TERMS, print)  # which ships an adapter
    assert_varied_and_allowed(ModelProposer(TERMS, ask).propose(BRIEF).candidates)


def test_the_diagnosis_can_be_kept_from_the_model():
    for shown in (True, False):
        proposer = ModelProposer(TERMS, lambda *_: "", diagnosis=shown)
        assert ("Stalling" in proposer.propose(BRIEF).turns[0]) == shown


@pytest.mark.parametrize(
    "reply",
    [
        '{"plan": ["raise goal", "raise luck"]}',
        '{"plan": ["raise goal", "raise goal", "raise goal"]}',
        '{"plan": [1e9]}',
        '{"plan": []}',
        '{"goal": 1e9}',
    ],
)
def test_a_reply_out_of_bounds_is_no_candidate(reply):
    proposals = ModelProposer(TERMS, lambda *_: reply).propose(BRIEF)
    assert not proposals.candidates
    assert f"{reply!r} is out of bounds" in proposals.refusals[0]


@pytest.fixture
def command(here, tmp_path):
    """With one update for each training, beside a scenario that was written earlier."""
    (tmp_path / "new.yaml").write_text(EARLIER)

    def run(*more, server=None, scenario="frozenlake"):
        if server:
            block = f"planner.server={{url: '{server.url}', model: some}}"
            more = (*more, "--proposer", "lm", "--set", block)
        usual = ("--out", "new.yaml", "--steps", 1, "--rounds", 1)
        return here("train", "reward", scenario, *usual, *more, cwd=tmp_path)

    return run


def test_a_servers_good_replies_are_used_and_the_rest_noted(command, serve, tmp_path):  # noqa: F811
    server = serve(says("```\n# Raise \x1b[1mluck\ud800"), plans("raise progress", "lower step"))
    done = command("--set", "training.reward.fall=-3", "--set", "sim.size=7", server=server)
    assert done.returncode == 0, done.stderr
    assert "out of bounds" in done.stderr
    assert "Best episode" in server.asked[0]["messages"][0]["content"]
    log = (tmp_path / "new.rounds.md").read_text()
    assert "\n    ```\n    # Raise \\x1b[1mluck\\ud800\n" in log
    assert "### Refused" in log
    assert "Trained 'raise progress, lower step'" in log
    written = load_scenario(str(tmp_path / "new.yaml")).settings
    assert (written.training.reward["fall"], written.sim["size"]) == (-3, 7)


@pytest.mark.parametrize(
    ("answer", "status", "message", "files"),
    [
        (plans("raise luck"), 2, "raise luck", {"new.yaml", "new.rounds.md"}),
        (raw(500, "busy"), 1, "answered 500", {"new.yaml"}),
        (hangs, 1, "planner.timeout", {"new.yaml"}),
    ],
)
def test_a_bad_server_changes_nothing(command, serve, tmp_path, answer, status, message, files):  # noqa: F811
    patience = ("--set", "planner.timeout=0.1") * (answer is hangs)
    done = command(*patience, server=serve(answer))
    assert (done.returncode, done.stderr.count("error:")) == (status, 1)
    assert message in done.stderr
    assert (tmp_path / "new.yaml").read_text() == EARLIER
    assert {file.name for file in tmp_path.iterdir()} == files


def test_ctrl_c_loses_no_finished_round(command, tmp_path, monkeypatch):
    run_trial = trial.run_trial

    def interrupted(*arguments, **options):
        if (tmp_path / "new.rounds.md").exists():
            raise KeyboardInterrupt
        return run_trial(*arguments, **options)

    monkeypatch.setattr(trial, "run_trial", interrupted)
    assert command("--rounds", 3, "--proposer", "random").returncode == 130
    assert (tmp_path / "new.rounds.md").read_text().count("## Round") == 1
    assert len(load_scenario(str(tmp_path / "new.yaml")).settings.training.reward) == len(TERMS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--set", "training.reward.gaol=1"), "unknown reward term; did you mean 'goal'?"),
        (("--out", "new.onnx"), "name a .yaml file"),
        (("--out", "new.yaml/below.yaml"), "cannot write"),
        (("--no-diagnosis", "--proposer", "random"), "--proposer lm"),
        (("--proposer", "lm", "--set", "planner.model=none.gguf"), "planner.model"),
    ],
)
def test_bad_input_is_refused_before_any_training(
    command, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.setattr(trial, "Learner", None)
    done = command(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == [EARLIER]


@pytest.mark.slow
def test_a_poor_reward_is_mended(command, tmp_path):
    done = command(*FROM_POOR, "--steps", 200_000, "--rounds", 2, "--seed", 1)
    assert "rose from 0.0%" in done.stdout, done.stderr
    refined = load_scenario(str(tmp_path / "new.yaml"))
    again = trial.run_trial(
        refined, *trial.reward_of(refined), steps=200_000, seed=1, test_episodes=500
    )
    assert f"to {again.success:.1%}" in done.stdout
    assert trial.success_of(again.tested) > 0.3


@pytest.mark.parametrize("command", ["reward", "threshold"])
def test_a_hand_written_scenario_is_never_replaced_even_by_way_of_home(here, tmp_path, command):
    (tmp_path / "mine.yaml").write_text("extends: frozenlake")
    done = here("train", command, "frozenlake", "--out=~/mine.yaml", HOME=str(tmp_path))
    assert (done.returncode, "it exists" in done.stderr) == (2, True)
    assert (tmp_path / "mine.yaml").read_text() == "extends: frozenlake"

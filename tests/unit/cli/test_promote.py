"""Comparing two policies on the same episodes, and putting one in the other's place."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, write_linear, write_policy

from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.domains.highway.road import ACTION_NAMES
from twinpilot.run import comparison
from twinpilot.run.comparison import episode_figures, mean_and_interval, side_by_side

PENDULUM = ROOT / "examples/pendulum.yaml"
FIVE_LOGITS = {"kind": "discrete", "output": "action", "names": list(ACTION_NAMES)}
CARTPOLE = """
domain: {name: generic, period: 0.02, readings: {pole: {size: 4}}, command: {choices: 2, backup: 0}}
vehicle: gymnasium
sim: {env: CartPole-v1, config: {max_episode_steps: 30}}
policy: random
"""


def pole_policy(path, gain):
    """It balances with a gain above zero, and falls at once with one below."""
    action = {"kind": "discrete", "output": "action", "names": ["0", "1"]}
    weights = gain * np.array([[0, 0.1], [0, 0.5], [0, 10], [0, 2]])
    return write_linear(path, weights, action=action)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.fixture
def promote(here, tmp_path):
    (tmp_path / "s.yaml").write_text(CARTPOLE)
    pole_policy(tmp_path / "good.onnx", 1)
    pole_policy(tmp_path / "bad.onnx", -1)
    usual = ("policy", "promote", "--scenario", "s.yaml", "--episodes", 3)
    return lambda *arguments: here(*usual, *arguments, cwd=tmp_path)


@pytest.fixture
def after_each_drive(monkeypatch):
    def arrange(act):
        def driving(*arguments):
            figures = episode_figures(*arguments)
            act()
            return figures

        monkeypatch.setattr(comparison, "episode_figures", driving)

    return arrange


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (5, 2.776), (31, 2.042), (100_000, 1.960)])
def test_the_interval_is_students(count, t):
    values = np.random.default_rng(0).normal(size=count)
    wanted = values.mean(), t * values.std(ddof=1) / count**0.5
    assert mean_and_interval(values) == pytest.approx(wanted, rel=3e-4)


def test_one_value_has_no_interval():
    assert mean_and_interval([3]) == (3, 0)
    assert side_by_side({"x": np.ones(1)}, {"x": np.zeros(1)})["x"] == (1, 0, -1, None)


def test_the_figures_of_episodes_add_up_to_the_runs(here):
    ended = []
    figures = episode_figures(load_scenario(PENDULUM), 2, 7, lambda: ended.append(True))
    summary = here.json("run", PENDULUM, "--episodes", 2, "--seed", 7)
    assert {len(values) for values in figures.values()} == {len(ended)} == {2}
    assert figures["gate_overrides"].sum() == summary["gate_overrides"] > 0
    assert figures["return"].mean() == pytest.approx(summary["mean_return"], abs=2e-3)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, ""),
        ({"return": [-101, -102]}, ""),
        ({"return": [-20, -190]}, "return is -105.000, against -100.000"),
        ({"return": [np.nan, 0]}, "return is nan"),
        ({"crash": [1, 0], "return": [0, 0]}, "crashed in 1 of 2 episodes, against 0"),
        ({"success": [0, 1], "return": [0, 0]}, "succeeded in 1 of 2 episodes, against 2"),
    ],
)
def test_what_counts_as_worse(changes, reason):
    old = {"crash": [0, 0], "success": [1, 1], "return": [-100, -100]}
    arms = ({name: np.array(each) for name, each in arm.items()} for arm in (old, old | changes))
    found = comparison.shortfalls(side_by_side(*arms), 2)
    assert [reason in each for each in found] == [True] * bool(reason)


def test_a_better_policy_takes_the_place_and_every_old_one_is_kept(promote, tmp_path):
    (tmp_path / "bad.onnx").chmod(0o640)
    pole_policy(tmp_path / "equal.onnx", 2)
    before = contents(tmp_path)
    first = promote("good.onnx", "bad.onnx", "--json")
    second = promote("equal.onnx", "bad.onnx")
    assert (first.returncode, second.returncode) == (0, 0)
    result = json.loads(first.stdout)
    assert result["promoted"]
    assert Path(result["kept"]) == tmp_path / "bad.old-1.onnx"
    assert result["figures"]["success"] == {"old": 0, "new": 1, "difference": 1, "interval": 0}
    assert "gate overrides" in second.stdout
    assert contents(tmp_path) == before | {
        "bad.onnx": before["equal.onnx"],
        "bad.old-1.onnx": before["bad.onnx"],
        "bad.old-2.onnx": before["good.onnx"],
    }
    assert (tmp_path / "bad.onnx").stat().st_mode & 0o777 == 0o640


def test_a_worse_policy_needs_force(promote, tmp_path):
    before = contents(tmp_path)
    refused = promote("bad.onnx", "good.onnx", "--json")
    assert (refused.returncode, json.loads(refused.stdout)["promoted"]) == (1, False)
    assert "succeeded in 0 of 3 episodes, against 3" in refused.stderr
    assert contents(tmp_path) == before
    assert promote("bad.onnx", "good.onnx", "--force").returncode == 0
    assert contents(tmp_path)["good.onnx"] == before["bad.onnx"]


@pytest.mark.parametrize("files", [["good.onnx"], ["good.onnx", "bad.onnx", "--force"]])
def test_a_dry_run_only_compares(promote, tmp_path, files):
    before = contents(tmp_path)
    done = promote(*files, "--dry-run", "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["figures"]["return"]["difference"] > 0
    assert contents(tmp_path) == before


def test_a_link_stays_a_link(promote, tmp_path):
    (link := tmp_path / "current.onnx").symlink_to("bad.onnx")
    assert promote("good.onnx", link).returncode == 0
    assert link.is_symlink()
    assert link.read_bytes() == (tmp_path / "good.onnx").read_bytes()


def test_what_was_driven_is_what_is_promoted(promote, tmp_path, after_each_drive):
    driven, drives = (tmp_path / "good.onnx").read_bytes(), iter([1, -2])
    after_each_drive(lambda: pole_policy(tmp_path / "good.onnx", next(drives)))
    assert promote("good.onnx", "bad.onnx").returncode == 0
    assert (tmp_path / "bad.onnx").read_bytes() == driven


def test_an_old_file_that_changes_meanwhile_is_left_alone(promote, tmp_path, after_each_drive):
    before = contents(tmp_path)
    after_each_drive(lambda: (tmp_path / "bad.onnx").write_bytes(b"someone else's"))
    done = promote("good.onnx", "bad.onnx", "--force")
    assert (done.returncode, "changed during the comparison" in done.stderr) == (1, True)
    assert contents(tmp_path) == before | {"bad.onnx": b"someone else's"}


def test_an_interruption_leaves_nothing_behind(promote, tmp_path, after_each_drive):
    def interrupt():
        raise KeyboardInterrupt

    before = contents(tmp_path)
    after_each_drive(interrupt)
    assert promote("good.onnx", "bad.onnx").returncode != 0
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["good.onnx"], "name the file to replace"),
        (["good.onnx", "good.onnx"], "is the same policy"),
        (["copy.onnx", "good.onnx"], "is the same policy"),
        (["good.onnx", "missing.onnx"], "missing.onnx: there is no such file"),
        (["highway.onnx", "good.onnx", "--force"], "for the domain 'highway'"),
        (["good.onnx", "bad.onnx", "--set", "vehicle=ros"], "--set vehicle=gymnasium"),
        (["highway.onnx", SHIPPED / "highway.onnx", "--scenario", "highway"], "copy it to"),
        (["highway.onnx", "shipped.onnx", "--scenario", "highway"], "copy it to"),
    ],
)
def test_refusals_come_before_any_driving(promote, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr(comparison, "run_in_process", lambda *_: pytest.fail("it drove"))
    write_policy(tmp_path / "highway.onnx")
    shutil.copy(tmp_path / "good.onnx", tmp_path / "copy.onnx")
    (tmp_path / "shipped.onnx").symlink_to(SHIPPED / "highway.onnx")
    before = contents(tmp_path)
    done = promote(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
@pytest.mark.parametrize("locked", ["bad.onnx", "."])
def test_a_read_only_place_is_refused(promote, tmp_path, locked):
    (tmp_path / locked).chmod(0o555)
    done = promote("good.onnx", "bad.onnx")
    (tmp_path / locked).chmod(0o755)
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot write" in done.stderr


def test_a_policy_trained_here_is_compared_without_the_old_ones_wiring(here, tmp_path):
    old = write_linear(tmp_path / "old.onnx", np.zeros((1, 5)), action=FIVE_LOGITS)
    wired = ["--set", "policy.inputs=speed", "--set", "planner.proposer=none"]
    wired += ["--set", "sim.config.duration=2", "--episodes", 1, "--scenario", "highway"]
    arguments = ["policy", "promote", SHIPPED / "highway.onnx", old, *wired]
    assert here.json(*arguments, "--dry-run")["figures"]["success"]["new"] == 1
    done = here(*arguments)
    assert (done.returncode, "policy.inputs" in done.stderr) == (2, True)

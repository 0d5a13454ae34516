"""`twinpilot train threshold`."""

import re
import shutil

import numpy as np
import pytest
import yaml
from support import events, write_policy

from twinpilot.cli.app import app
from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Proposal
from twinpilot.training.threshold import calibrate, call_rate

SHORT = """\
extends: highway
sim: {config: {duration: 10, vehicles_count: 6}}
planner: {proposer: none}
pilot: {triggers: {overrides: null}, guidance: {recovery: 0}}
"""


def train(*arguments):
    app(["train", "threshold", *map(str, arguments)], standalone_mode=False)


@pytest.fixture(scope="module")
def familiar(tmp_path_factory):
    """A folder with a scenario, and in `runs` a record of four of its episodes."""
    folder = tmp_path_factory.mktemp("familiar")
    (folder / "short.yaml").write_text(SHORT)
    run = Run(load_scenario(folder / "short.yaml"), episodes=4)
    outputs = Outputs(run, folder / "runs")
    run_in_process(run, outputs)
    outputs.close()
    return folder


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("scale", [1e-4, 300])
def test_the_threshold_is_the_lowest_that_keeps_to_the_rate_on_any_scale(rate, scale):
    traces = (scale * np.random.default_rng(0).random((8, 250))).tolist()
    found = calibrate(traces, rate, release=1)
    assert (found.ticks, found.held_out_ticks) == (1500, 500)
    assert rate - 0.002 < found.rate <= rate
    assert found.threshold == pytest.approx(scale * (1 - rate), rel=0.02)
    assert found.held_out_rate == pytest.approx(rate, abs=0.04)


def test_ticks_on_which_the_trigger_holds_count_as_calls():
    trace = [0.1, 0.1, 1.1, 0.8, 0.8, 0.1, 0.8, 0.1, 0.1, 2.0]
    assert [call_rate([trace], 1, release) for release in (1, 0.6)] == [0.2, 0.4]
    thresholds = [calibrate([trace] * 4, 0.2, release).threshold for release in (1, 0.6)]
    assert thresholds == pytest.approx([0.8, 1.1], abs=0.002)


def test_held_out_episodes_have_no_say_and_one_long_run_is_cut_into_parts():
    found = calibrate([[0.25] * 30 + [9.0] * 10], 0.1, release=0.6)
    assert (found.threshold, found.rate, found.held_out_rate) == (0.25, 0, 1)


def test_the_written_scenario_calls_as_often_as_was_said(familiar, tmp_path, capsys):
    out = tmp_path / "tuned.yaml"
    train(familiar / "short.yaml", "--episodes", 4, "--rate", 0.2, "--out", out)
    said = re.search(r"active on ([\d.]+)% of 30 familiar ticks", capsys.readouterr().out)
    entries = []
    run_in_process(Run(load_scenario(out), episodes=3), entries.append)
    share = np.mean([each.phase == "abnormal" for each in events(entries, "pilot", Proposal)])
    assert 0 < share <= 0.2
    assert 100 * share == pytest.approx(float(said[1]), abs=0.05)

    again = tmp_path / "again.yaml"
    train(familiar / "short.yaml", "--from", familiar / "runs", "--rate", 0.2, "--out", again)
    assert again.read_text() == out.read_text()


def test_overrides_are_kept_and_a_copy_of_the_policy_is_recognised(familiar, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SHIPPED / "highway.onnx", "mine.onnx")
    train("highway", "--from", familiar / "runs", "--set", "policy=mine.onnx", "--out", "a/b.yaml")
    written = yaml.safe_load((tmp_path / "a/b.yaml").read_text())
    assert (written["extends"], written["policy"]["file"]) == ("highway", f"{tmp_path}/mine.onnx")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--rate 5", "between 0 and 1"),
        ("--rate nan", "between 0 and 1"),
        ("runs", "put --from before"),
        ("--out tuned.onnx", "name a .yaml file"),
        ("--out short.yaml", "the new scenario extends it"),
        ("--set policy=random", "gives no uncertainty"),
        ("--from absent.mcap", "no such record"),
        ("--from runs short.yaml", "not a twinpilot record"),
        ("--from runs --rate 0.001", "40 ticks are too few"),
        ("--from runs --set policy=other.onnx", "other.onnx did not drive in it"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(familiar, monkeypatch, arguments, message):
    monkeypatch.chdir(familiar)
    write_policy(familiar / "other.onnx")
    before = sorted(familiar.iterdir())
    with pytest.raises(InputError, match=re.escape(message)):
        train("short.yaml", "--out", "tuned.yaml", *arguments.split())
    assert (sorted(familiar.iterdir()), (familiar / "short.yaml").read_text()) == (before, SHORT)

import numpy as np
import pytest
from support import flags, run_json, twinpilot

from twinpilot.policies.network import Network


def test_training_writes_a_file_that_says_how_it_was_made(here, tmp_path):
    done = here("train", "policy", "highway", "--steps", 1000, "--out", tmp_path / "p.onnx")
    assert done.returncode == 0, done.stderr
    origin = Network(tmp_path / "p.onnx").description.origin
    assert origin == {"command": "twinpilot train policy highway --steps 1000 --seed 0"}


@pytest.mark.slow
def test_training_learns_to_drive(tmp_path):
    done = twinpilot("train", "policy", "highway", "--steps", 400_000, "--out", tmp_path / "p.onnx")
    assert done.returncode == 0, done.stderr

    def bare_return(policy):
        settings = {"policy": policy, "planner.proposer": "none", "gate.enabled": False}
        return run_json("run", "highway", "--episodes", 8, *flags(settings))["mean_return"]

    assert bare_return(tmp_path / "p.onnx") > bare_return("random") + 5


def test_the_ensemble_agrees_only_where_it_had_data():
    import torch

    from twinpilot.training.policy.export import fit_ensemble

    torch.manual_seed(0)
    familiar = torch.rand(5000, 6)
    ensemble = fit_ensemble(familiar, familiar.sum(dim=1, keepdim=True), 400, lambda _: None)
    assert np.mean(ensemble(torch.rand(500, 6)).detach().numpy() > 1) < 0.1
    assert np.mean(ensemble(torch.rand(500, 6) - 2).detach().numpy() > 1) > 0.9


@pytest.mark.slow
@pytest.mark.required
def test_a_trained_adapter_loads_in_the_planner(here, gguf_file, tmp_path):
    adapter = tmp_path / "a.gguf"
    done = here("train", "adapter", "highway", "--examples", 24, "--out", adapter)
    assert done.returncode == 0, done.stderr
    settings = {
        "planner.adapter": adapter,
        "pilot.triggers.uncertainty": 0,
        "sim.config.duration": 3,
    }
    assert here.json("run", "highway", *flags(settings))["lm_queries"] > 0


@pytest.mark.slow
def test_an_adapter_trained_on_sentences_loads_in_the_reader(gguf_file, tmp_path):
    done = twinpilot("train", "adapter", "missions", "--examples", 24, "--out", tmp_path / "a.gguf")
    assert done.returncode == 0, done.stderr
    read = run_json("mission", "hello", "--set", f"mission.adapter={tmp_path / 'a.gguf'}")
    assert 0 < read["confidence"] < 0.9


def test_failed_training_leaves_the_old_file(here, tmp_path):
    (tmp_path / "a.gguf").write_text("old")
    arguments = ["train", "adapter", "highway", "--out", tmp_path / "a.gguf"]
    assert here(*arguments, "--set", "planner.model=mine.gguf").returncode == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]

"""Learning from a teacher: the camera's training world, the pupil's input, and the command."""

import json
import math

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from twinpilot import InputError, Policy
from twinpilot.cli import train
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.training.policy.pupils import COLUMNS, ROWS, DepthPupil


@pytest.fixture(scope="module")
def domain():
    return build_domain(load_scenario("uav-depth"))


def test_the_pupil_is_shown_what_the_domains_terms_give_in_flight(domain):
    world = domain.camera_world(2, 0)
    for _ in range(3):
        world.step(np.array([[3.0, 0.0, 0.0, 0.0], [0.0, 3.0, 0.0, 0.0]]))
    shown = [world.observations() for _ in range(20)]
    assert shown[0]["depth"].shape == (2, 48, 80)
    for name in ("body_goal", "body_velocity", "yaw_rate"):
        wanted = np.zeros(domain.features[name].shape, np.float32)
        domain.features[name].fill(world.situation(1), wanted)
        assert shown[0][name][1] == pytest.approx(wanted, abs=1e-5)
    lean = math.sin(math.atan(4.5 / 9.81))
    down = np.mean([each["gravity"][:, :2] for each in shown], axis=0)
    assert down == pytest.approx(lean * np.eye(2), abs=0.08)


def test_the_teacher_is_made_to_turn_before_it_goes_where_the_camera_does_not_look(domain):
    ahead, aside = domain.camera_world(2, 0).looking(np.array([[3.0, 0, 0, 0], [0, 3.0, 0, 0]]))
    assert ahead[:3] == pytest.approx([3.0, 0.0, 0.0])
    assert aside == pytest.approx([0.0, 0.45, 0.0, 2.0])


@pytest.mark.parametrize(
    ("pixel", "counts_as_m"),
    [(1.0, 1.0), (0.1, 0.3), (-math.inf, 0.3), (math.inf, 4.0), (math.nan, 4.0), (0.0, 4.0)],
)
def test_a_patch_is_as_near_as_its_nearest_known_pixel(pixel, counts_as_m):
    depth_m = torch.full((1, 48, 80), 4.0)
    depth_m[0, 5, 3] = pixel
    rest = (torch.zeros(1, size) for size in (3, 3, 1, 3))
    image = DepthPupil(4).rows(depth_m, *rest)[0, : ROWS * COLUMNS].reshape(ROWS, COLUMNS)
    assert image[1, 1].item() == pytest.approx(3 / math.sqrt(counts_as_m) - 1.5, abs=1e-6)
    assert image.count_nonzero() <= 1


def trained(tmp_path, *words):
    command = ["policy", *words, "--out", str(tmp_path / "new.onnx"), "--json"]
    return json.loads(CliRunner().invoke(train.app, command, catch_exceptions=False).stdout)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("uav-depth --aid gate", "--aid are of no use"),
        ("uav-depth --set training.warm=true", "only imitated"),
        ("uav-depth --set training.teacher=rover", "trained on this body's ranges"),
        ("uav-depth --set training.teacher=nobody", "training.teacher.*nobody"),
        ("uav-depth --set domain.camera.width=640", "at most 12,288 pixels"),
        ("uav --set training.teacher=uav", "only a uav with a depth camera"),
        ("frozenlake --set training.teacher=coach", "has no coach"),
    ],
)
def test_a_teacher_that_cannot_teach_is_refused(tmp_path, words, cause):
    with pytest.raises(InputError, match=cause):
        trained(tmp_path, *words.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_short_training_learns_to_turn_toward_its_aim(tmp_path):
    figures = trained(tmp_path, "uav-depth", "--steps", "10000")
    assert figures["success"] > 0.5
    policy, level = Policy(figures["file"]), {"gravity": [0, 0, -1], "yaw_rate": [0]}
    at_rest = {"depth": np.full((48, 80), np.inf), "body_velocity": [0, 0, 0], **level}
    assert policy.act({**at_rest, "body_goal": [0, 3, 0]})[3] > 1
    assert policy.act({**at_rest, "body_goal": [0, -3, 0]})[3] < -1

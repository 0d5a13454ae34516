import math

import numpy as np
import onnx
import pytest
from support import TESTS, write_policy

import twinpilot
from twinpilot.config.building import build_file_policy
from twinpilot.config.loading import SHIPPED
from twinpilot.domains import highway
from twinpilot.domains.highway.escape.features import SIZE
from twinpilot.policies.settings import PolicySettings


def test_a_policy_file_runs_on_its_own(tmp_path):
    policy = twinpilot.Policy(write_policy(tmp_path / "p.onnx", logits=[0, 0, 1, 0, 0]))
    policy.reset()
    assert policy.act(np.zeros(SIZE)) == policy.act({"features": [0] * SIZE}) == 2


def test_format_version_1_still_opens(domain):
    assert twinpilot.Policy(TESTS / "samples/v1/policy.onnx").act(np.zeros(SIZE)) == 3


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (np.zeros((1, SIZE)), "shape"),
        (0.0, "shape"),
        ({"other": np.zeros(SIZE)}, "takes the inputs"),
        (np.full(SIZE, math.nan), "not finite"),
        (["text"] * SIZE, "numbers"),
    ],
)
def test_a_wrong_observation_is_refused(tmp_path, observation, message):
    with pytest.raises(twinpilot.InputError, match=message):
        twinpilot.Policy(write_policy(tmp_path / "p.onnx")).act(observation)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_file_that_is_cut_off_is_refused(tmp_path, share):
    whole = (SHIPPED / "highway.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(twinpilot.InputError, match=r"cut\.onnx: it is cut off"):
        twinpilot.Policy(tmp_path / "cut.onnx")


def test_a_file_with_no_description_is_refused(tmp_path):
    model = onnx.load(write_policy(tmp_path / "p.onnx"))
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "p.onnx")
    with pytest.raises(twinpilot.InputError, match="no twinpilot description"):
        twinpilot.Policy(tmp_path / "p.onnx")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "upgrade twinpilot"),
        ({"domain": "grid"}, "for the domain 'grid'"),
        ({"period_s": 0.1}, "every 0.1 s"),
        ({"period_s": "soon"}, "wrong at 'period_s'"),
        ({"uncertainty_output": "doubt"}, "does not fit its description"),
        ({"logits": [0, 1]}, "does not fit its description"),
        ({"inputs": [{"name": "features", "shape": [SIZE], "features": "lidar"}]}, "'lidar'"),
    ],
)
def test_a_policy_that_does_not_fit_says_how(tmp_path, domain, changes, message):
    with pytest.raises(twinpilot.InputError, match=message):
        build_file_policy(
            PolicySettings(file=str(write_policy(tmp_path / "p.onnx", **changes))), domain
        )


def test_the_shipped_policy_is_less_sure_in_denser_traffic(domain):
    policy = build_file_policy(PolicySettings(file=str(SHIPPED / "highway.onnx")), domain)

    def share_uncertain(density):
        practice = highway.build({"practice_density": density}).training_world(50, 123)
        uncertain = []
        for _ in range(15):
            outputs = (policy.evaluate(practice.situation(index)) for index in range(50))
            actions, doubts = zip(
                *((o.values.argmax(), o.uncertainty) for o in outputs), strict=True
            )
            uncertain += [doubt > 1 for doubt in doubts]
            practice.restart(practice.step(np.array(actions)).terminated)
        return np.mean(uncertain)

    assert share_uncertain(1.0) < 0.1
    assert share_uncertain(1.5) > 0.3

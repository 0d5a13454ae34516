"""The conformance checks: shipped parts and the example package pass, and broken parts fail."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, environment, flags, run_json

from twinpilot import testing
from twinpilot.config.loading import load_scenario
from twinpilot.domains import highway
from twinpilot.plugin import Computed, Plan, Prior, Suggestion

PENDULUM = ROOT / "examples/pendulum.yaml"
UNIFORM = {"planner.proposer": "uniform"}


@pytest.mark.parametrize("scenario", ["highway", PENDULUM])
def test_shipped_domains_and_vehicles_conform(scenario):
    testing.check_domain(scenario)
    testing.check_vehicle(scenario)


@pytest.fixture(scope="module")
def dense_drive():
    """Each check would drive this for itself, the same for every proposer."""
    return testing._random_drive(load_scenario("highway-dense"))


@pytest.mark.parametrize("proposer", ["uniform", "policy", "lm"])
def test_the_shipped_planner_and_proposers_conform(proposer, dense_drive, request, monkeypatch):
    monkeypatch.setattr(testing, "_random_drive", lambda _: dense_drive)
    if proposer == "lm":
        request.getfixturevalue("gguf_file")
    testing.check_proposer("highway-dense", {"planner.proposer": proposer})
    testing.check_planner("highway-dense", {"planner.proposer": proposer})


def lazy_domain(block):
    return replace(
        highway.build(block), features={"half": Computed((2,), lambda _: [1, float("nan")])}
    )


class Boastful:
    """As a planner, a proposer or a guidance source, it claims more than is true."""

    def __init__(self, *context):
        pass

    def plan(self, request, is_stale):
        return Plan(request.episode, request.stamp_ns, ((9.0, 9.0),), True, True, True)

    def prior(self, situation, steps, is_stale):
        return Prior(np.ones((steps, 5)))

    def suggest(self, situation):
        return Suggestion((1.0,), confidence=2)


@pytest.mark.parametrize(
    ("check", "key", "name", "message"),
    [
        (testing.check_domain, "domain.name", "lazy_domain", "'half' must fill"),
        (testing.check_planner, "planner.name", "Boastful", "step 0"),
        (testing.check_proposer, "planner.proposer", "Boastful", "sum to 1"),
        (testing.check_guidance, "pilot.guidance.source", "Boastful", "confidence=2"),
    ],
)
def test_a_broken_part_fails_its_check(check, key, name, message):
    with pytest.raises(AssertionError, match=message):
        check("highway", {**UNIFORM, key: f"test_plugins:{name}"})


@pytest.fixture(scope="module")
def lift(tmp_path_factory):
    """The example, installed as a user would: its plug-ins are found by entry point alone."""
    folder = tmp_path_factory.mktemp("lift")
    source = shutil.copytree(ROOT / "examples/lift", folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return source, f"{folder / 'site'}:{environment()['PYTHONPATH']}"


def test_the_examples_own_tests_pass(lift):
    source, path = lift
    command = [sys.executable, "-m", "pytest", "-q", "test_lift.py"]
    done = subprocess.run(
        command, cwd=source, env=environment(PYTHONPATH=path), capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()


def test_the_examples_planner_and_guidance_each_get_the_lift_to_the_top(lift):
    source, path = lift

    def run(**settings):
        return run_json(
            "run", source / "lift.yaml", "--episodes", 5, *flags(settings), PYTHONPATH=path
        )

    alone = {"planner.proposer": "none"}
    planned, random = run(), run(**alone)
    guided = run(**alone, **{"pilot.guidance.source": "upward"})
    assert [each["successes"] for each in (planned, guided, random)] == [5, 5, 0]
    assert [each["crashes"] for each in (planned, guided, random)] == [0, 0, 0]
    assert min(planned["plans_committed"], guided["guided_ticks"], random["gate_overrides"]) > 0

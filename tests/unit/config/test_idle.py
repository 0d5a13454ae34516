"""A setting that can have no effect is refused, unless it was inherited or switched off later."""

import re

import pytest
import yaml
from support import ROOT, TESTS

from twinpilot import Agent
from twinpilot.bench.files import load_suite
from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.config.unused_settings import refuse_unused
from twinpilot.runtime.errors import InputError

SERVER = {"url": "http://127.0.0.1:8080/v1", "model": "some"}
PENDULUM, CAN = ROOT / "examples/pendulum.yaml", ROOT / "examples/can/car.yaml"
LAPS = ROOT / "examples/laps/laps.yaml"


def written(file, keys):
    file.write_text(yaml.safe_dump(keys, sort_keys=False))
    return file


@pytest.mark.parametrize(
    ("scenario", "keys", "why"),
    [
        ("rover", {"planner.server": SERVER}, "'routes' does not use it"),
        ("rover", {"planner.proposer": "none", "planner.attempts": 5}, "'routes' does not use"),
        ("rover", {"planner.model": "mine.gguf"}, "uses no language model"),
        ("rover", {"planner.steps": 3}, "'routes' does not use it"),
        ("frozenlake", {"planner.threads": 2}, "uses no language model"),
        ("highway", {"planner.state_period": 1}, "'search' does not use it"),
        ("highway", {"planner.proposer": "policy", "planner.gpu_layers": 9}, "proposer 'policy'"),
        (
            "highway",
            {"planner.name": "writer", "planner.server": SERVER, "planner.threads": 2},
            "has its own model",
        ),
        (PENDULUM, {"planner.delay": 2}, "there is no planner"),
        (LAPS, {"pilot.commit_plans": False}, "there is no planner"),
        (PENDULUM, {"pilot.guidance.strength": 2}, "there is no planner"),
        ("highway", {"pilot.guidance.options": {"records": "runs"}}, "no pilot.guidance.source"),
        ("rover", {"pilot.triggers.release": 0.3}, "uncertainty is null"),
        ("highway", {"pilot.stuck": 5}, "has no goals"),
        ("frozenlake", {"gate.veto_margin": 0.1}, "no gate.predictor"),
        ("highway", {"policy": "random", "policy.provider": "cuda"}, "is no network"),
        ("frozenlake", {"mission.confidence": 0.9}, "takes no missions"),
        ("rover", {"domain.max_steering": 0.3}, "is for the racecar, and domain.body is rover"),
        ("racecar", {"domain.max_turn_rate": 1}, "for the rover and the uav"),
        ("uav", {"domain.max_reverse": 1}, "for the rover and the racecar"),
        ("turtlebot", {"domain.cruise_height": 2}, "is for the uav"),
        ("rover", {"sim.wind": 3}, "only the uav"),
        ("frozenlake", {"sim.map": ["SF", "FG"], "sim.size": 8}, "sim.map is the lake"),
        ("racecar", {"sim.laps": 5}, "sim.task is goal"),
        ("f1tenth", {"vehicle.wheelbase": 0.3}, "set domain.wheelbase"),
        ("px4", {"vehicle.ranges": "ros", "vehicle.ranger": 9}, "come from ROS"),
        (CAN, {"vehicle.bitrate": 250_000}, "ip link"),
    ],
)
def test_an_idle_key_is_refused_where_it_is_written_but_not_where_it_is_inherited(
    tmp_path, scenario, keys, why
):
    message = f"{re.escape([*keys][-1])}: it has no effect, since .*{re.escape(why)}"
    with pytest.raises(InputError, match=f"^--set: {message}"):
        refuse_unused(load_scenario(scenario, keys, "--set"))
    base = written(tmp_path / "base.yaml", {"extends": str(scenario), **keys})
    with pytest.raises(InputError, match=rf"base\.yaml: {message}"):
        refuse_unused(load_scenario(base))
    refuse_unused(load_scenario(written(tmp_path / "own.yaml", {"extends": "base.yaml"})))


@pytest.mark.parametrize(
    ("scenario", "keys", "later"),
    [
        ("highway", {"planner.rollouts": 100, "planner.threads": 2}, {"planner.proposer": "none"}),
        ("highway", {"planner.proposer": "none", "planner.delay": 2}, {}),
        ("highway", {"planner.threads": 2}, {"planner.proposer": "uniform"}),
        ("highway", {"planner.name": "writer", "planner.attempts": 9}, {"planner.name": "search"}),
        (
            "highway",
            {"gate.predictor": "shipped", "gate.veto_margin": 0.1},
            {"gate.enabled": False},
        ),
        ("highway", {"gate.veto_margin": 0.1}, {"gate.predictor": "shipped"}),
        ("highway", {"policy.provider": "auto"}, {"policy": "random"}),
        ("racecar", {"domain.wheelbase": 0.4}, {"domain.body": "rover"}),
        ("f1tenth", {"sim.world": "traps"}, {}),
        ("px4", {"vehicle.ranger": 9}, {"vehicle": "pybullet", "sim.wind": 2}),
        ("rover", {"pilot.guidance.source": "lm", "planner.threads": 2}, {}),
        ("rover", {"planner.server": SERVER, "training.reward": {"progress": 2}}, {}),
        ("rover", {"planner.horizon": 3, "planner.steps": 3}, {}),
        ("rover", {"domain.max_steering": 0.4, "planner.server": None}, {}),
        ("rover", {"planner.name": "mine:build", "planner.server": SERVER}, {}),
    ],
)
def test_a_key_passes_if_it_acts_or_waits_or_says_nothing(tmp_path, scenario, keys, later):
    refuse_unused(
        load_scenario(written(tmp_path / "own.yaml", {"extends": scenario, **keys}), later)
    )


def test_all_that_ships_passes_and_so_does_a_copy_of_it(tmp_path):
    samples = set((TESTS / "samples/v1").glob("*.yaml")) - {TESTS / "samples/v1/suite.yaml"}
    for file in [*samples, PENDULUM, CAN, LAPS, ROOT / "examples/legged.yaml"]:
        refuse_unused(load_scenario(file), unread=["record", "training"])
    for file in SHIPPED.glob("*.yaml"):
        (tmp_path / file.name).write_text(file.read_text().replace(": lm", ": policy"))
        refuse_unused(load_scenario(tmp_path / file.name))
    for file in [*SHIPPED.parent.glob("bench/suites/*.yaml"), TESTS / "samples/v1/suite.yaml"]:
        refuse_unused(*arms_of(file))


def arms_of(file):
    return [arm.scenario for table in load_suite(file).tables for arm in table.arms]


def test_a_suites_key_needs_an_effect_in_one_arm(tmp_path):
    suite = {"set": {"domain.max_steering": 0.3}, "vary": {"scenario": ["rover", "racecar"]}}
    refuse_unused(*arms_of(written(tmp_path / "suite.yaml", suite)))
    suite["vary"]["scenario"] = ["rover", "uav"]
    with pytest.raises(InputError, match=r"set: domain\.max_steering: it has no effect"):
        refuse_unused(*arms_of(written(tmp_path / "suite.yaml", suite)))


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("run rover --set planner.attempts=5", "planner.attempts"),
        ("run rover --set record.part_mb=5", "record.part_mb"),
        ("run rover --set training.fade=0.2", "training.fade"),
        ("run highway --set domain.practice_density=2", "domain.practice_density"),
        ("run rover --bag drive --episodes 3", "--episodes"),
        ("run rover --bag drive --set sim.world=traps", "sim"),
        ("doctor rover --set domain.grip=3", "domain.grip"),
        ("bench rover --set planner.threads=2 --episodes 1", "planner.threads"),
        ("train policy rover --out new.onnx --set sim.world=crowd", "sim"),
        ("train policy rover --out new.onnx --set training.plans=5", "training.plans"),
        ("train reward rover --out new.yaml --set planner.threads=2", "planner.threads"),
        ("train threshold highway --out new.yaml --from runs --episodes 3", "--episodes"),
        (f"replay {TESTS}/samples/v1/record.mcap --set gate.veto_margin=0.1", "gate.veto_margin"),
        (f"replay {TESTS}/samples/v1/record.mcap --set sim.config.duration=3", "sim"),
    ],
)
def test_each_command_refuses_what_it_would_ignore(here, tmp_path, monkeypatch, command, named):
    monkeypatch.chdir(tmp_path)
    done = here(*command.split())
    assert done.returncode == 2
    assert f"{named}: it has no effect, since" in " ".join(done.stderr.split())


def test_a_real_vehicle_takes_no_override_of_the_simulator():
    with pytest.raises(InputError, match="sim: it has no effect, since the vehicle is real"):
        refuse_unused(load_scenario("px4", {"sim.world": "traps"}))


def test_an_agent_refuses_an_idle_key():
    with pytest.raises(InputError, match=r"settings: planner\.server: it has no effect"):
        Agent("rover", {"planner.server": SERVER})

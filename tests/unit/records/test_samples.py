"""What users stored, in each version of a format, still opens whole.

The samples of single formats are opened beside those formats' other tests. No test may ask that a
stored run is decided the same again, or the gate could never be corrected.
"""

import base64
import json
import shutil
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import TESTS, events

from twinpilot.config.building import (
    build_domain,
    build_gate,
    build_pilot,
    build_policy,
    build_simulator,
    check_faults,
)
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.config.vehicles import build_vehicle, vehicle_context
from twinpilot.records.encoding import Spare
from twinpilot.records.reader import Record, is_loss
from twinpilot.records.recovery import recover_part
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.journal import Ending, Entry, Injection, Photo
from twinpilot.runtime.training_world import weights_of
from twinpilot.runtime.types import Goal, Mission, Orders, Reset, State
from twinpilot.vehicles.settings import RosSettings

SAMPLES = TESTS / "samples/v1"


def built(name):
    scenario = load_scenario(SAMPLES / f"{name}.yaml")
    domain = build_domain(scenario)
    build_gate(scenario, domain)
    build_pilot(scenario, domain, 0)
    return scenario, domain


def whole(name):
    record = Record(SAMPLES / name)
    entries = list(record.entries())
    assert not (record.damaged or record.begins_late)
    return entries


def test_a_scenario_with_missions_faults_and_training():
    scenario, domain = built("navigation")
    check_faults(scenario, domain)
    build_planner(scenario, print)
    with closing(build_simulator(scenario, domain)) as simulator:
        assert simulator.goal[:2] == (2, 0)
    assert [fault.kind for fault in scenario.settings.faults] == ["off", "biased", "dropped"]
    assert -10 in weights_of(domain.reward_terms, scenario.settings.training.reward)


@pytest.mark.parametrize(("name", "senses"), [("mavlink", True), ("can", False)])
def test_a_scenario_for_a_vehicle_with_its_own_link(name, senses):
    scenario, domain = built(name)
    assert build_vehicle(scenario, vehicle_context(scenario, domain)).senses == senses


@pytest.mark.parametrize(("name", "command"), [("ros", "ackermann"), ("generic", "twist_stamped")])
def test_a_scenario_for_a_ros_robot(name, command):
    scenario, _ = built(name)
    assert RosSettings(**scenario.settings.vehicle.own).command == command


def test_a_trained_policy_gives_what_it_gave():
    scenario = load_scenario("frozenlake", {"policy": SAMPLES / "trained.onnx"})
    domain = build_domain(scenario)
    policy = build_policy(scenario, domain)
    logits, uncertainty = policy.evaluate(domain.example())
    assert [*logits, uncertainty] == pytest.approx([-12.69, 3.83, 7.61, -9.74, 2.31], abs=0.01)
    assert policy.network.description.trained_here


def test_a_rotated_record_of_a_mission_under_faults():
    entries = whole("mission.part0002.mcap")
    assert (len(entries), len(events(entries, "vehicle", Injection))) == (321, 6)
    assert events(entries, "gate", Orders)[0].mission == Mission(("mast", "pad B"), ("crane",), 1.5)
    assert events(entries, "vehicle", Ending)[0].reason == "goal_reached"


def test_a_record_of_a_real_vehicles_engagement():
    entries = whole("engagement.mcap")
    modes = [change.mode for change in events(entries, "vehicle", ModeChange)]
    assert (len(entries), modes) == (165, ["engaging", "engaged", "emergency_stop", "standby"])


@pytest.mark.parametrize(
    ("name", "words", "commands"),
    [("mission", "Keep clear of crane", 44), ("engagement", "emergency stop", 25)],
)
def test_a_record_is_reported_and_replayed(here, tmp_path, name, words, commands):
    for part in SAMPLES.glob(f"{name}.*mcap"):
        shutil.copy(part, tmp_path)
    assert here("report", tmp_path).returncode == 0
    page = (tmp_path / f"{name}.html").read_text()
    assert (words in page, "could not be drawn" in page) == (True, False)
    outcome = here.json("replay", tmp_path, "--set", "domain.margin=0.2")
    assert (outcome["commands"], outcome["inputs_skipped"]) == (commands, 0)


def test_a_record_of_version_2_keeps_its_types_and_is_reported_and_replayed(here, tmp_path):
    shutil.copytree(TESTS / "samples/v2", tmp_path / "runs", ignore=lambda *_: ["program.mcap"])
    record = Record(tmp_path / "runs")
    states = events(record.entries(), "gate", State)
    assert (len(states), len(record.parts), record.losses()) == (8, 2, [])
    camera, distance = states[1].readings["camera"], states[1].readings["range"]
    assert (camera.dtype, camera.tolist()) == (np.uint8, list(range(1, 49)))
    assert (distance.dtype, distance.tolist()) == (np.float32, [1.5])
    assert here("report", tmp_path / "runs").returncode == 0
    outcome = here.json("replay", tmp_path / "runs", "--set", "gate.actuation_delay=0.01")
    assert (outcome["proposals"], outcome["inputs_skipped"]) == (8, 0)


def test_a_record_of_a_program_is_reported_and_replayed(here, tmp_path):
    entries = list(Record(Path(shutil.copy(TESTS / "samples/v2/program.mcap", tmp_path))).entries())
    first = events(entries, "gate", Orders)[0].automaton.stages[0]
    assert (len(entries), first.kind, first.condition.event) == (78, "wait", "open")
    assert first.interrupts[0].condition.event == "battery low"
    assert events(entries, "vehicle", Photo)[0].readings["image"].shape == (144, 192, 3)
    assert here("report", tmp_path).returncode == 0
    page = (tmp_path / "program.html").read_text()
    assert all(each in page for each in ("'open' holds", "'jam' failed. Instead", "image/jpeg"))
    outcome = here.json("replay", tmp_path, "--set", "domain.margin=0.2")
    assert (outcome["proposals"], outcome["inputs_skipped"]) == (6, 0)


@pytest.mark.parametrize(("name", "episode"), [("v1/mission", 0), ("v2/camera", 1)])
def test_a_later_part_alone_knows_its_episode_even_once_mended(tmp_path, name, episode):
    data = (TESTS / f"samples/{name}.part0002.mcap").read_bytes()
    file = tmp_path / "run.part0002.mcap"
    file.write_bytes(b"\0" + data[1:])
    for said in ("opens again", "needs no mending"):
        notice, *rest = Record(file).entries()
        assert (is_loss(notice.event), events(rest, "gate", Reset)[0].episode) == (True, episode)
        assert said in recover_part(file)


def test_the_spare_copies_of_version_2_outlast_their_chunk(tmp_path):
    data = bytearray((TESTS / "samples/v2/camera.mcap").read_bytes())
    data[data.index(b"zstd") + 100] ^= 1
    (tmp_path / "run.mcap").write_bytes(data)
    notice, *rest = Record(tmp_path).entries()
    assert is_loss(notice.event)
    assert events(rest, "gate", Reset) == [Reset(0), Reset(1)]


def test_the_spare_copies_of_version_1_are_read():
    line = 'pilot 2 7 {"goal": {"episode": 1, "position": [4.0, 1.0]}}'
    text = json.dumps({"metadata": {}, "channels": [], "entries": [line]})
    spare = Spare.unpacked({"zlib": base64.b64encode(zlib.compress(text.encode())).decode()})
    assert spare.entries == [Entry("pilot", 2, 7, Goal(1, (4.0, 1.0)))]


@pytest.mark.parametrize("body", ["rover", "racecar", "uav"])
def test_a_policy_and_a_predictor_on_the_first_features_still_drive(here, body):
    settings = {
        "policy": SAMPLES / f"{body}.onnx",
        "gate.predictor": SAMPLES / "navigation.predictor.onnx",
        "planner.proposer": "none",
        "sim.world": "crowd",
        "sim.goal": [9, 0],
    }
    summary = here.json("run", body, *(f"--set={key}={value}" for key, value in settings.items()))
    assert summary["successes"] == 1

"""The learned collision predictor, from records to vetoes. tests/safety has the gate's rules."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import twinpilot
from twinpilot.config.building import build_domain, build_predictor
from twinpilot.config.loading import load_scenario
from twinpilot.domains.navigation.perception.memory import POINTS
from twinpilot.domains.navigation.sensors import SCAN, VELOCITY
from twinpilot.policies.predictor import FilePredictor, shipped_predictor
from twinpilot.records.reader import GAP
from twinpilot.runtime.journal import Ending, Entry, Injection
from twinpilot.runtime.types import Command, Reason, Reset, Situation, Source, State
from twinpilot.training.predictor import scores, train
from twinpilot.training.predictor.examples import Frames, Rollouts

LEFT, KEEP, RIGHT, FASTER, SLOWER = ((float(index),) for index in range(5))
NO_PLANNER = {"planner.proposer": "none"}
SAMPLES = Path(__file__).parents[2] / "samples/v1"
SHORT_JAM = ["planner.proposer=none", "policy=random", "sim.config.vehicles_density=2.5"]
SHORT_JAM += ["sim.config.duration=8", "sim.config.vehicles_count=10"]


def sets(settings):
    return [f"--set={each}" for each in settings]


def traffic(*others, speed=25.0):
    """In the middle lane. The others are x, lane and speed."""
    rows = [(0.0, -4.0, speed, 0.0), *((x, -4.0 * lane, v, 0.0) for x, lane, v in others)]
    return Situation({"cars": np.array(rows)}, (1.0, speed))


def shipped(name):
    scenario = load_scenario(name, {"gate.predictor": "shipped"})
    domain = build_domain(scenario)
    return domain, build_predictor(scenario, domain)


def frames_of(domain, reasons, *, crashed, fault_at=None, fault=None):
    taken = []
    frames = Frames(domain, 3.0, taken.append)
    frames(Entry("gate", 0, 0, Reset(0)))
    for second, reason in enumerate(reasons):
        now_ns, cars = second * 10**9, np.array([[25.0 * second, -4.0, 25.0, 0.0]])
        if second == fault_at:
            frames(Entry("vehicle", 0, now_ns, fault))
        frames(Entry("gate", 0, now_ns, State(0, now_ns, {"cars": cars})))
        command = Command(0, now_ns, (1.0, 25.0), KEEP, Source.POLICY, reason)
        frames(Entry("gate", 0, now_ns, command))
    frames(Entry("vehicle", 0, 0, Ending(0, 0, not crashed, crashed, {})))
    return taken


def test_frames_within_the_horizon_of_a_crash_are_marked(domain):
    frames = frames_of(domain, [Reason.PASSED] * 6, crashed=True)
    assert [frame.collided for frame in frames] == [False] * 3 + [True] * 3


def test_frames_whose_horizon_is_cut_short_are_left_out_and_near_misses_are_marked(domain):
    reasons = [Reason.PASSED] * 3 + [Reason.UNSAFE] + [Reason.PASSED] * 4
    frames = frames_of(domain, reasons, crashed=False)
    assert [frame.near_miss for frame in frames] == [False, True, True, True, False]
    assert not any(frame.collided for frame in frames)


@pytest.mark.parametrize("fault", [Injection(0, "gate", "dead", True), GAP])
def test_a_crash_after_an_injected_fault_or_a_tear_is_blamed_on_no_action(domain, fault):
    frames = frames_of(domain, [Reason.PASSED] * 8, crashed=True, fault_at=5, fault=fault)
    assert [frame.collided for frame in frames] == [False] * 2


def test_scores_agree_with_sums_done_by_hand():
    said, collided = np.array([0.95, 0.55, 0.55, 0.05]), np.array([True, True, False, False])
    assert scores.auroc(said, collided) == pytest.approx(3.5 / 4)
    assert scores.average_precision(said, collided) == pytest.approx((1 + 2 / 3) / 2)
    assert scores.calibration_error(said, collided) == pytest.approx(0.05)
    assert scores.auroc(np.full(4, -math.inf), collided) == 0.5


def test_rollouts_tell_a_fatal_lane_change_from_a_harmless_one(domain):
    rollouts = Rollouts(load_scenario("highway"), domain, 4.0, np.random.default_rng(0))
    assert rollouts.shares(traffic((1.0, 0, 25.0)), [LEFT, RIGHT], 3) == [1, 0]


def test_the_shipped_highway_predictor_fears_a_wall_of_slow_cars_and_not_an_empty_road():
    domain, predictor = shipped("highway")
    wall = traffic(*((25.0, lane, 10.0) for lane in range(3)))
    assert max(predictor.probabilities(traffic(), [LEFT, KEEP, FASTER])) < 0.01
    assert min(predictor.probabilities(wall, [LEFT, KEEP, SLOWER])) > 0.5
    assert domain.hazards.time_to_collision_s(wall, KEEP) == pytest.approx(20 / 15)


@pytest.mark.parametrize("name", ["highway", "rover"])
def test_no_sign_of_danger_lowers_the_probability(name):
    domain, predictor = shipped(name)
    situation, rng = domain.example(), np.random.default_rng(0)
    size = domain.hazards.features(situation, [domain.envelope.backup(())[0]]).shape[1]
    calm, more = rng.uniform(0, 0.5, (2, 500, size)).astype(np.float32)
    assert (predictor.run(calm + more * (more > 0.4)) >= predictor.run(calm) - 1e-6).all()


def test_navigation_foresees_a_wall_and_rolls_out_into_it():
    domain, predictor = shipped("rover")
    readings = domain.sensors.example() | {VELOCITY: np.array([2.0, 0, 0, 0])}
    readings[SCAN] = np.where(abs(np.arange(720) - 360) < 60, 0.8, np.inf)
    situation = Situation(domain.memory().recall(readings, 0.0), (2.0, 0.0))
    before = situation.readings[POINTS].copy()
    onward, stopping = predictor.probabilities(situation, [(2.0, 0.0), (0.0, 0.0)])
    assert onward > max(10 * stopping, 0.2)
    assert domain.hazards.time_to_collision_s(situation, (2.0, 0.0)) == pytest.approx(0.3, abs=0.04)
    rollouts = Rollouts(load_scenario("rover"), domain, 1.0, np.random.default_rng(0))
    assert rollouts.shares(situation, [(2.0, 0.0)], 1) == [1]
    assert rollouts.shares(domain.example(), [(0.0, 0.0)], 1) == [0]
    assert np.array_equal(situation.readings[POINTS], before)


def test_records_fine_tune_a_predictor_whose_vetoes_replay(here, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(train, "UPDATES", 60)
    jam, out = tmp_path / "jam", tmp_path / "my predictor.onnx"
    crashes = here.json("run", "highway", "--episodes=5", f"--record={jam}", *sets(SHORT_JAM))
    (record,) = jam.iterdir()
    record.write_bytes(record.read_bytes()[:-20])  # as after a power cut
    learned = here.json("train", "predictor", jam, "--out", out, "--rollouts=1", "--horizon=6")
    assert learned["collisions"] == crashes["crashes"] > 0
    assert learned["rollouts"] > learned["rollout_collisions"] > 0

    domain, base = shipped("highway")
    tuned, tight = FilePredictor(out, domain), traffic((30.0, 1, 18.0))
    assert tuned.description.horizon_s == 6
    assert tuned.probabilities(tight, [KEEP]) != base.probabilities(tight, [KEEP])

    settings = sets([*SHORT_JAM, f"gate.predictor={out}", "gate.veto_margin=1e-5"])
    settings += ["--set=sim.config.vehicles_density=1.2", f"--record={tmp_path / 'vetoed'}"]
    assert here.json("run", "highway", "--episodes=2", *settings)["vetoes"] > 0
    assert here.json("replay", tmp_path / "vetoed")["same"]
    without = here.json("replay", tmp_path / "vetoed", "--set=gate.predictor=null")
    assert without["reasons_before"]["predicted_collision"] > 0
    assert "predicted_collision" not in without["reasons_after"]


def test_what_cannot_be_learned_from_is_refused_and_the_old_file_stays(here, tmp_path):
    pytest.importorskip("torch")
    out, calm, lake = tmp_path / "kept.onnx", tmp_path / "calm", tmp_path / "lake"
    out.write_text("earlier")
    short = ["planner.proposer=none", "sim.config.duration=6", "sim.config.vehicles_count=0"]
    here.json("run", "highway", f"--record={calm}", *sets(short))
    here.json("run", "frozenlake", f"--record={lake}", *sets(short[:1]))
    for arguments, message in [
        ([lake], "has no predictor"),
        ([calm], "nothing collides"),
        ([calm, "--horizon=20"], "outlasts the horizon"),
        ([calm, "--horizon=nan"], "--horizon nan"),
        ([calm, "--base", shipped_predictor("navigation")], "for the domain 'navigation'"),
        ([tmp_path / "none.mcap"], "no such record"),
    ]:
        done = here("train", "predictor", *arguments, "--out", out, "--force")
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert out.read_text() == "earlier"


def test_a_file_that_is_not_this_domains_predictor_is_refused(tmp_path):
    source = shipped_predictor("highway")
    (tmp_path / "cut.onnx").write_bytes(source.read_bytes()[:900])
    shutil.copy(source.with_name("highway.onnx"), tmp_path / "policy.onnx")
    model = onnx.load(source)
    model.metadata_props[0].value = json.dumps({"format_version": 2})
    onnx.save(model, tmp_path / "newer.onnx")
    for file, message in [
        (tmp_path / "cut.onnx", "no collision predictor"),
        (tmp_path / "policy.onnx", "no collision predictor"),
        (tmp_path / "newer.onnx", "upgrade"),
        (tmp_path / "none.onnx", "No such file"),
        (tmp_path, "not a file"),
        (shipped_predictor("navigation"), "for the domain 'navigation'"),
    ]:
        with pytest.raises(twinpilot.InputError, match=f"gate.predictor: .*{message}"):
            twinpilot.Agent("highway", NO_PLANNER | {"gate.predictor": file})
    with pytest.raises(twinpilot.InputError, match="no predictor ships for the domain 'grid'"):
        load_scenario("frozenlake", {"gate.predictor": "shipped"})


def test_format_version_1_still_opens(domain):
    predictor = FilePredictor(SAMPLES / "predictor.onnx", domain)
    situation = traffic((30.0, 1, 18.0), (5.0, 0, 24.0), (12.0, 2, 19.0))
    assert predictor.probabilities(situation, [LEFT, KEEP]) == pytest.approx(
        [0.99854, 0.00108], abs=1e-4
    )


@pytest.mark.slow
def test_the_benchmarks_run(here, tmp_path):
    rows = here.json("bench", "predictor", "--episodes=2", "--out", tmp_path)["rows"]
    assert {"highway", "navigation"} <= {row["in"] for row in rows}
    assert (tmp_path / "reliability.png").stat().st_size > 10_000
    assert len(here.json("bench", "vetoes", "--episodes=3", cwd=tmp_path)["rows"]) == 3


def test_navigation_sees_no_danger_in_what_the_scan_does_not_cover():
    domain, predictor = shipped("uav")
    blind = domain.sensors.example() | {SCAN: np.full(72, np.nan)}
    situation = Situation(domain.memory().recall(blind, 0.0), (0.0,) * 4)
    onward, hovering = predictor.probabilities(situation, [(2.0, 0.0, 0.0, 0.0), (0.0,) * 4])
    assert onward == hovering

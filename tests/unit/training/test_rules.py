"""`twinpilot train rules`."""

import numpy as np
import pytest
import yaml
from support import ROOT, write_linear, write_policy

from twinpilot.config.building import build_domain, build_guidance
from twinpilot.config.loading import load_scenario
from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.rules import named_actions
from twinpilot.run.comparison import Paired
from twinpilot.run.episodes import Run
from twinpilot.run.outputs import record_whole
from twinpilot.runtime.errors import InputError
from twinpilot.training.rules import Learned, chosen, experience_of, guided_by, helps
from twinpilot.training.rules_examples import Example, examples_in
from twinpilot.training.rules_file import rules_file
from twinpilot.training.rules_induction import Rule, induce

QUIET = {"sim.config": {"duration": 5, "vehicles_count": 1}, "gate.predictor": None}
PLANNED = {"planner.proposer": "uniform", "pilot.triggers.refresh": 1}


def recorded(scenario, settings, folder, episodes=1):
    return record_whole(Run(load_scenario(scenario, settings), episodes), folder)


@pytest.fixture(scope="module")
def timid(tmp_path_factory):
    """Settings with a policy that always brakes, and never trusts itself."""
    policy = write_policy(tmp_path_factory.mktemp("p") / "p.onnx", (0, 0, 0, 0, 2), uncertainty=2)
    return QUIET | {"policy": str(policy)}


@pytest.fixture(scope="module")
def record(timid, tmp_path_factory):
    return recorded("highway", timid | PLANNED, tmp_path_factory.mktemp("runs"), episodes=2)


def example(values, done, own):
    return Example(np.array(values), (done == 0, done == 1, done == 2, done == own), done)


def test_induction_finds_a_threshold_a_comparison_and_no_rule_where_the_policy_is_right():
    table = np.random.default_rng(0).integers(0, 10, (600, 4)).astype(float)
    done = [1 if speed < 3 else 2 if left > ahead else 0 for speed, ahead, left, _ in table]
    names, moves = ("speed", "gap_ahead", "gap_left", "noise"), ("keep", "faster", "left")
    rules = induce([example(*each, 0) for each in zip(table, done, strict=True)], names, moves, 0.5)
    assert rules == (Rule(("speed < 3",), "faster"), Rule(("gap_left > gap_ahead",), "left"))
    right = [example(row, each, each) for row, each in zip(table, done, strict=True)]
    assert induce(right, names, moves, 0.5) == ()


def test_rules_that_are_idle_harmful_or_crash_are_dropped():
    good, idle, harmful, reckless = (Rule((), name) for name in "abcd")
    worth = {good: 3, idle: 0, harmful: -1, reckless: 9}

    def score(rules):
        return -float(reckless in rules), sum(worth[each] for each in rules)

    assert chosen([(reckless,), (idle, good, harmful)], score) == (good,)
    assert chosen([(reckless,), (idle,)], score) == ()


@pytest.mark.parametrize(("gain", "crashes", "kept"), [(2, 0, True), (1, 0, False), (9, 1, False)])
def test_a_gain_has_to_clear_its_interval_with_no_more_crashes(gain, crashes, kept):
    assert helps({"return": Paired(0, gain, gain, 1.5), "crash": Paired(0, 0, crashes, 0)}) == kept


def test_the_file_is_a_scenario_to_extend_and_its_rules_speed_a_timid_policy_up(
    here, record, tmp_path
):
    out = tmp_path / "rules.yaml"
    said = here.json("train", "rules", record, "--out", out, "--episodes", 3)
    assert said["figures"]["speed_mps"]["difference"] > 3
    assert "seeds 5 to 7" in out.read_text()
    (tmp_path / "mine.yaml").write_text("extends: rules.yaml\ndomain: {lanes: 4}\n")
    block = out.read_text()[out.read_text().index("\npilot:") :]
    (tmp_path / "pasted.yaml").write_text(f"extends: highway-dense{block}")
    for name in ("mine.yaml", "pasted.yaml"):
        scenario = load_scenario(tmp_path / name)
        assert scenario.settings.pilot.guidance.options == {"rules": said["rules"]}
        assert build_guidance(scenario, build_domain(scenario)) is not None
    again = here("train", "rules", record, "--out", out)
    assert (again.returncode, "add --force" in again.stderr) == (2, True)


@pytest.mark.parametrize("name", ["highway", "mine"])
def test_the_file_holds_the_scenario_that_was_tried_whether_or_not_it_ships(record, tmp_path, name):
    experience = experience_of([record], {"pilot.guidance.strength": 8})
    experience.records[0].header["name"] = name
    rules = (Rule(("speed < 29", "gap_left > gap_ahead"), "left"), Rule((), "keep"))
    figures = dict.fromkeys(("return", "crash"), Paired(0, 0, 0, 0))
    text = rules_file(experience, Learned(rules, 1, 1, range(2), figures))
    (tmp_path / "rules.yaml").write_text(text)
    tried = guided_by(experience.scenario, rules).settings
    assert load_scenario(tmp_path / "rules.yaml").settings == tried
    assert ("extends" in yaml.safe_load(text)) == (name == "highway")


def test_bad_input_is_refused_in_one_message_and_writes_nothing(here, timid, record, tmp_path):
    def refusal(*arguments):
        done = here("train", "rules", *arguments, "--out", tmp_path / "r.yaml", "--episodes", 2)
        assert (done.returncode, list(tmp_path.glob("*.yaml"))) == (2, [])
        return " ".join(done.stderr.split())

    alone = recorded("highway", timid | {"planner.proposer": "none"}, tmp_path / "alone")
    lake = recorded("frozenlake", {"planner.proposer": "none"}, tmp_path / "lake")
    assert "no finished .mcap record" in refusal(tmp_path)
    assert "no such record" in refusal(tmp_path / "absent.mcap")
    assert "recorded with domain.name 'grid'" in refusal(record, lake)
    assert "neither a plan nor the gate overruled" in refusal(alone)
    assert "seeds that no record has" in refusal(record, "--seed", 1)
    assert "its vehicle is real" in refusal(record, "--set", "vehicle={name: can, real: true}")
    assert "no rule helps" in refusal(record, "--set", "pilot.guidance.strength=0.01")


def test_actions_with_no_names_are_refused(tmp_path):
    policy = write_linear(tmp_path / "p.onnx", [[1], [0], [0]])
    record = recorded(ROOT / "examples/pendulum.yaml", {"policy": policy}, tmp_path)
    with pytest.raises(InputError, match="no named moves"):
        experience_of([record], {}, trusted=True)


def test_a_simulator_that_a_record_names_as_code_needs_trust(timid, tmp_path):
    code = "twinpilot.sim.roads.highway_env:HighwaySimulator"
    env = {"planner.proposer": "none", "vehicle": code}
    record = recorded("highway", timid | env, tmp_path)
    with pytest.raises(InputError, match="add --trust"):
        experience_of([record], {})
    assert experience_of([record], {}, trusted=True).records


def test_in_navigation_the_gates_corrections_become_named_moves(tmp_path):
    settings = {"policy": "random", "planner.proposer": "none", "sim.time_limit": 6}
    records, scenario = experience_of([recorded("rover", settings, tmp_path)], {})
    domain = build_domain(scenario)
    examples, moves = examples_in(records, scenario, domain), list(named_actions(domain))
    assert all(sum(each.right[:-1]) == 1 == each.right[each.done] for each in examples)
    lost = [each._replace(right=(*each.right[:-1], False)) for each in examples]
    rules = induce(lost, quantities_of(domain).names, moves, 0.5)
    assert rules and build_guidance(guided_by(scenario, rules), domain) is not None

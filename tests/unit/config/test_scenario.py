import numpy as np
import pytest
import yaml
from support import ROOT, TESTS, write_policy

from twinpilot.config.building import build_domain, build_gate, build_policy, build_simulator
from twinpilot.config.loading import extension, load_scenario, parse_overrides
from twinpilot.config.planning import build_planner
from twinpilot.runtime.errors import InputError
from twinpilot.sim.bullet.settings import BulletSettings

CLEAN = "extends: highway\ndomain:\n  lanes: 4  # wide\ngate:\n  actuation_delay: 0.001\n"


def build(scenario):
    domain = build_domain(scenario)
    build_simulator(scenario, domain)
    build_policy(scenario, domain)
    build_gate(scenario, domain)


def test_a_scenario_extends_another_and_its_paths_resolve_beside_it(tmp_path):
    (tmp_path / "my base").mkdir()
    policy = write_policy(tmp_path / "my base/p.onnx")
    (tmp_path / "my base/a.yaml").write_text("extends: highway-dense\npolicy: p.onnx\n")
    (tmp_path / "b.yaml").write_text(
        "extends: my base/a.yaml\nsim: {config: {duration: 5}}\ngate:\n"
    )
    settings = load_scenario(tmp_path / "b.yaml", {"planner": {"delay": 2}}).settings
    assert settings.policy.file == str(policy)
    assert settings.sim["config"] == {"vehicles_density": 1.5, "duration": 5}
    assert (settings.planner.delay, settings.planner.proposer) == (2, "lm")


def test_format_version_1_still_opens():
    scenario = load_scenario(TESTS / "samples/v1/scenario.yaml")
    build(scenario)
    assert build_domain(scenario).settings.lanes == 4


def test_python_callers_may_pass_paths_and_arrays(tmp_path):
    settings = {"policy": write_policy(tmp_path / "p.onnx"), "domain.speeds": np.linspace(5, 32, 9)}
    assert build_domain(load_scenario("highway", settings)).settings.speeds[1] == 8.375


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        (CLEAN + "format_version: '1'\n").encode(),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("0.001", "1e-3").encode(),
        CLEAN.replace("0.001", '"0.001"').replace("4", "'4'").encode(),
        CLEAN.replace("4  #", "4\t#").replace(": 0", ":\t0").replace("gate:", "gate:\t").encode(),
        CLEAN.replace("# wide", "\n\t# wide\n  speeds: [20,\t25,\t30]").encode(),
        CLEAN.replace("domain", "\N{BOM}domain").replace("4", "4\N{ZERO WIDTH SPACE}").encode(),
        (CLEAN + "planner:\n  options:\n    # side: 20\nsim:\n  config:\n").encode(),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, data):
    (tmp_path / "s.yaml").write_bytes(data)
    scenario = load_scenario(tmp_path / "s.yaml")
    build(scenario)
    assert build_domain(scenario).settings.lanes == 4
    assert scenario.settings.gate.actuation_delay == 0.001


def settings_of(folder, text):
    (folder / "s.yaml").write_text(text)
    return load_scenario(folder / "s.yaml").settings


@pytest.mark.parametrize(
    "key",
    [
        *("vehicle", "vehicle.name", "vehicle.takeover", "vehicle.deadman", "policy", "faults"),
        *("domain.stuck_after", "domain.places", "gate.predictor", "pilot.triggers.overrides"),
    ],
)
def test_a_key_with_nothing_after_it_changes_nothing(tmp_path, key):
    base = "extends: f1tenth\ngate.predictor: shipped\ndomain.places: {dock: [1, 2]}\n"
    (tmp_path / "base.yaml").write_text(base)
    lines = "".join(f"{'  ' * depth}{name}:\n" for depth, name in enumerate(key.split(".")))
    child = settings_of(tmp_path, f"extends: base.yaml\n{lines}      # a: b\n")
    assert child == load_scenario(tmp_path / "base.yaml").settings


def test_an_empty_key_changes_nothing_in_a_list_or_a_flag(tmp_path):
    text = "extends: rover\nfaults: [{part: gate, kind: dead, start: }]"
    assert settings_of(tmp_path, text).faults[0].start == (0,)
    assert parse_overrides(["vehicle={takeover: , deadman: ~}"]) == {"vehicle": {"deadman": None}}


@pytest.mark.parametrize("null", ["null", "~"])
@pytest.mark.parametrize("key", ["vehicle.takeover", "vehicle.deadman", "domain.stuck_after"])
def test_null_means_the_same_in_a_file_as_in_a_flag(tmp_path, key, null):
    written = settings_of(tmp_path, f"extends: f1tenth\n{key}: {null}")
    assert written == load_scenario("f1tenth", {key: None}).settings
    assert written != load_scenario("f1tenth").settings


@pytest.mark.parametrize("lines", ["takeover:", "watch:", "takeover: {brake: }", "watch: {A: }"])
def test_an_empty_guard_with_nothing_to_inherit_is_refused(tmp_path, lines):
    with pytest.raises(InputError, match=r"s\.yaml: vehicle\.\S+: it is empty, and so guards"):
        settings_of(tmp_path, f"extends: f1tenth\nvehicle:\n  name: can\n  {lines}\n")


@pytest.mark.parametrize(
    "overrides",
    [
        {"vehicle.deadman": None, "vehicle.takeover": None},
        {"vehicle.deadman.button": 2, "vehicle.deadman": None},
        {"pilot": None, "pilot.triggers.uncertainty": 0.5},
    ],
)
def test_a_written_extension_means_what_its_overrides_did(tmp_path, overrides):
    text = yaml.safe_dump(extension("f1tenth", overrides, tmp_path / "s.yaml"), sort_keys=False)
    assert settings_of(tmp_path, text) == load_scenario("f1tenth", overrides).settings


def test_a_leading_zero_is_not_octal():
    assert parse_overrides(["a=010", "b=-010", "c=0x10"]) == {"a": 10, "b": -10, "c": 16}


def test_numbers_in_quotes_are_numbers_in_blocks_that_read_their_own():
    given = {"policy.output.order": list("01234"), "sim.config.lanes_count": "3"}
    build(load_scenario("highway", given))
    assert BulletSettings(noise="0.5") == BulletSettings(noise=0.5)


def test_an_environment_that_fails_on_a_quoted_number_is_refused():
    with pytest.raises(InputError, match=r"sim\.config: .* in quotes"):
        build(load_scenario(ROOT / "examples/pendulum.yaml", {"sim.config.g": "9.8"}))


def test_the_search_takes_no_options():
    scenario = load_scenario("highway", {"planner.options.horizon": 8})
    with pytest.raises(InputError, match=r"planner\.options\.horizon: unknown key"):
        build_planner(scenario, print)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "begin with `extends: highway`"),
        (CLEAN + "gate: {}\n", "line 6: the key 'gate' is given twice"),
        (CLEAN.replace("  lanes", "\tlanes"), "line 3: indent with spaces"),
        (CLEAN.replace("lanes", "lane"), "domain.lane: unknown key; did you mean 'lanes'"),
        (CLEAN + "planer: {delay: 1}\n", "planer: unknown key; did you mean 'planner'"),
        (CLEAN + "domain.lanes: 5\n", "domain.lanes: it is given twice"),
        (CLEAN + "policy: random\npolicy.file: backup\n", "policy.file: it is given twice"),
        (CLEAN.replace("extends", "extend"), "extend: unknown key; did you mean 'extends'"),
        (CLEAN.replace("highway", "HIGHWAY"), "did you mean 'highway'"),
        (CLEAN.replace("lanes: ", "lanes:"), "line 3: put a colon and a space"),
        (CLEAN.replace("lanes:", "lanes ="), "line 3: put a colon and a space"),
        (CLEAN + "planner: {delay:1}\n", "line 6: put a colon and a space"),
        ("vehicle:\n  url:\n    tcp:127.0.0.1:5760\n", "is one value, put it in quotes"),
        ("domain: {places: {dock: [12, -4,5]}}\n", "'-4,5' looks like a decimal comma; write -4.5"),
        ("sim:\n  goal: [12,5,-4]\n", "line 2: '12,5' looks like a decimal comma"),
        ("domain: {scan: {mount: [0,05, 0]}}\n", "write 0.05, or for two numbers 0, 05"),
        (CLEAN + "   enabled: true\n", "line 6: check the indentation"),
        (CLEAN + "---\n", "line 6: a second document"),
        (CLEAN + 'policy: "C:\\Users\\p.onnx"\n', "line 6: a backslash in double quotes"),
        (f"```yaml\n{CLEAN}```\n", "remove the lines of ```"),
        (CLEAN.replace("0.001", "1 ms"), "should be a number, like 0.5, with no unit"),
        (CLEAN.replace("4", "null"), "(it is null)"),
        (CLEAN + "mission: {say: go, then stop}\n", "'then stop' has no value"),
        (CLEAN + "domain.lanes: null\n", "domain.lanes: it is given twice"),
        ("extends:\n", "extends: name a scenario"),
        (CLEAN + "mission: {say: no}\n", "mission.say: should be text, so put it in quotes"),
        (CLEAN + "planer:\n", "planer: unknown key"),
        (CLEAN + "format_version: 2\n", "upgrade"),
        ("extends: s.yaml\n", "without end"),
        ("extends: hihgway\n", "did you mean 'highway'"),
        ("domain: highway\n", "vehicle: a value is missing"),
        ("a: !!python/object/apply:os.getcwd []\n", "line 1"),
        ("a: &a [*a]\n", "contains itself"),
        (BOMB, "more than 4000 values"),
        ("#" * 40_000, "at most 32 KiB"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError) as raised:
        build(load_scenario(tmp_path / "s.yaml"))
    assert str(raised.value).startswith(str(tmp_path / "s.yaml"))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("domain.lanes", "KEY=VALUE"),
        ("gate.predictor=", "give a value, or null"),
        ("domain.lanes=[", "domain.lanes"),
        ("domain.lanes=0", "domain.lanes: should be greater than or equal to 1 (it is 0)"),
        ("domain.lanes=yes", "domain.lanes: should be a number"),
        ("domain.speeds=20", "domain.speeds: should be a list"),
        ("domain.speeds=[20, 22, 30]", "equal steps"),
        ("domain.speeds=[20, 60]", "between 0 and 40"),
        ("domain=higway", "did you mean 'highway'"),
        ("domain=no.such:thing", "cannot be imported"),
        ("domain=os:sep", "not a function"),
        ("planner.delay=.nan", "should be from 0 to 600 seconds, or measured"),
        ("planner.delay.more=1", "planner.delay: should be from 0 to 600"),
        ("planner.horizon=2", "between steps (5) and rollouts"),
        ("planner.speed={}", "planner.speed: unknown key"),
        ("gate.actuation_delay=1.5", "at most the period"),
        ("domain.period=0.5", "domain.period: should be a multiple of the simulator's step"),
        ("lanes=4", "choose from domain"),
        ("gate=off", "gate: should be a block"),
        ("policy=nothing.onnx", "nothing.onnx: there is no such file"),
        ("vehicle.colour=red", "vehicle.colour: unknown key"),
        ("sim.environment=x", "sim.environment: unknown key"),
        ("sim.env=intersection-v0", "domain.road is straight, which 'intersection-v0' is not"),
        ("sim.env=roundabout-v0", "which 'roundabout-v0' is not"),
        ("sim.env=CartPole-v1", "which 'CartPole-v1' is not"),
        ("sim.env=highway-v9", "did you mean 'highway-v0'"),
        ("sim.config.vehicle_density=2", "did you mean 'vehicles_density'"),
        ("sim.config.vehicles_density=0", "should be a number from 0.01"),
        ("sim.config.duration=long", "sim.config.duration: should be a number"),
        ("sim.config.lanes_count=4", "set domain.lanes instead"),
        ("sim.config.observation.absolute=false", "the domain needs True"),
        ("sim.config.observation.vehicles_count=7.5", "whole number"),
        ("sim.config.other_vehicles_type=no.Such", "highway-env cannot run with it"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix(assignment, message):
    with pytest.raises(InputError) as raised:
        build(load_scenario("highway", parse_overrides([assignment]), origin="--set"))
    assert str(raised.value).startswith("--set")
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_the_sim_block_passes_through(domain):
    settings = {"sim.env": "highway-v0", "sim.config": {"observation": {"vehicles_count": 4}}}
    simulator = build_simulator(load_scenario("highway", settings), domain)
    assert simulator.reset(0)["cars"].shape == (4, 4)

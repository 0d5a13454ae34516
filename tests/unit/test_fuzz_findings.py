"""What fuzzing the readers has found. `make fuzz` looks for more."""

import json

import pytest
from support import at, write_policy

from twinpilot.config.building import build_domain, build_pilot
from twinpilot.config.loading import load_scenario
from twinpilot.maps import load_map
from twinpilot.policies.description import Packed, read_description
from twinpilot.policies.policy import Policy
from twinpilot.records.encoding import entry_from
from twinpilot.runtime.codec import CodecError
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Command, Fate, Goal, Plan, Reason, Reset, Source, State
from twinpilot.yaml_text import parse_yaml, read_yaml

MERGES = "".join(f", &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(40))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("!!bool maybe", "line 1: 'maybe' cannot be read as bool"),
        ("!!int ''", "cannot be read as int"),
        ("0x" + "f" * 5000, "cannot be read as int"),
        ("1:" * 2000 + "1.5", "cannot be read as float"),
        ("!!set [1]", "only numbers, text, lists and mappings"),
        ("{[1]: 2}", "a key should be text"),
        (r'"\U99999999"', "this is not YAML"),
        (r'"maps\0.yaml"', "no character; use single quotes"),
        (r'"\ud800"', "no character"),
        (f"[&a0 {{k: 1}}{MERGES}]", "more than 4000 values"),
    ],
    ids=lambda each: each[:16],
)
def test_yaml_that_cannot_be_read_gets_one_message(value, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(f"a: {value}", "file")


def test_yaml_takes_merges_and_a_character_that_json_wrote_in_two_halves():
    text = f"a: &a {{b: {json.dumps('🚁')}}}\nc: {{<<: *a, d: 1e3}}"
    assert parse_yaml(text, "file")["c"] == {"b": "🚁", "d": 1000.0}


@pytest.mark.parametrize("value", [" " * 30_000 + "x", "1" * 30_000 + "x"], ids=["gap", "digits"])
def test_a_long_run_of_one_character_is_read(tmp_path, value):
    """A pattern that backtracks takes many seconds over these."""
    (tmp_path / "long.yaml").write_text(f"a: {value}")
    assert read_yaml(tmp_path / "long.yaml") == {"a": value.strip()}


def test_a_map_whose_scale_would_overflow_is_refused(tmp_path):
    fields = {"image": "map.pgm", "resolution": 1, "origin": [0, 0, 0], "negate": 0}
    fields |= {"mode": "scale", "free_thresh": -1e308, "occupied_thresh": 0.65}
    (tmp_path / "map.yaml").write_text(json.dumps(fields))
    with pytest.raises(InputError, match="free_thresh: should be from 0 to 1"):
        load_map(tmp_path / "map.yaml", print)


@pytest.mark.parametrize(
    "text", ['{"period_s": %s}' % ("9" * 5000), r'{"domain": "\ud800"}'], ids=len
)
def test_a_description_that_python_cannot_hold_is_refused(text):
    with pytest.raises(InputError, match="its description is"):
        read_description({"twinpilot": text})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"period_s": 1e308}, "wrong at 'period_s'"),
        ({"samples": {"inputs": {}, "outputs": Packed.of(1.0).model_dump()}}, "time as its first"),
    ],
)
def test_a_policy_with_an_absurd_description_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        Policy(write_policy(tmp_path / "policy.onnx", **changes))


def test_a_plan_with_a_short_step_is_rejected_and_the_policy_drives_on():
    scenario = load_scenario("rover", {"policy": "straight"})
    domain = build_domain(scenario)
    pilot, seen = build_pilot(scenario, domain, 0), domain.sensors.example()
    at_rest = domain.envelope.backup(())
    sent = Command(0, 0, at_rest[1], at_rest[0], Source.POLICY, Reason.PASSED)
    plan = Plan(0, 0, ((0.0, 0.0, 0.0, 0.5), ()), True, True, True)
    for event in (Reset(0), Goal(0, (5.0, 0.0)), State(0, 0, seen), sent, plan):
        pilot.handle(event, 0)
    proposal, change = pilot.handle(State(0, at(0.05), seen), at(0.05))
    assert (proposal.fault, change.fate, change.reason) == ("", Fate.REJECTED, "malformed")


@pytest.mark.parametrize(
    "key", ["policy.period", "pilot.triggers.no_progress", "pilot.triggers.refresh"]
)
def test_a_time_too_long_to_count_is_refused(key):
    with pytest.raises(InputError, match=f"{key}: should be less than"):
        load_scenario("rover", {key: 1e308})


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("reset", {"episode": 10**400}),
        ("state", {"readings": [{"name": "x", "shape": [1], "values": [10**400]}]}),
        ("state", {"readings": [{"name": "x", "shape": [1], "dtype": "O", "data": bytes(8)}]}),
        ("state", {"readings": [{"name": "x", "shape": [9], "dtype": "uint8", "data": bytes(8)}]}),
    ],
)
def test_what_a_record_cannot_hold_is_no_event(kind, fields):
    with pytest.raises(CodecError):
        entry_from("gate", 1, 2, kind, {"episode": 0, "stamp_ns": 0} | fields)

"""The record's format. Crashes, rotation and full disks are in test_recording.py."""

import hashlib
import math
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from mcap.writer import Writer
from rosbags.highlevel import AnyReader
from support import TESTS, events, readings, twinpilot

from twinpilot.config.loading import load_scenario
from twinpilot.records.encoding import Spare
from twinpilot.records.reader import Record
from twinpilot.records.summary import Tally
from twinpilot.records.writer import Recorder
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.header import header_of
from twinpilot.run.outputs import Outputs
from twinpilot.runtime import codec
from twinpilot.runtime.domain import Reading
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import (
    Ending,
    Entry,
    Injection,
    Notice,
    Photo,
    Scenery,
)
from twinpilot.runtime.types import (
    Automaton,
    Bound,
    Briefing,
    Command,
    Condition,
    Exchange,
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Instruction,
    Interrupt,
    Mission,
    Orders,
    Overdue,
    Phase,
    Plan,
    Preference,
    Preferences,
    Progress,
    Proposal,
    Reason,
    Request,
    Signal,
    SkillCall,
    SkillResult,
    Source,
    Stage,
    State,
    Swap,
    Timer,
    Trigger,
    Yield,
)
from twinpilot.runtime.vehicle import Incident, Manual

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"> $data {detail}"
ROUTES = ((0.0, 0.0, 1.0, 2.0), ())
HOPELESS = {"confidence": 0.0, "rollouts": 1, "hopeless": "goal_blocked", "discarded": ROUTES}
FIGURES = {"time_s": np.array([3.0]), "lap_time_s": np.empty(0)}
MISSION = Mission(("a", HOSTILE), ("b",), 2.0, "left", "stop")
EXCHANGES = (Exchange(HOSTILE, "go A .", 0.25),)
BLIND = Command(2, 7, (), (4.0,), Source.BACKUP, Reason.INVALID_STATE, 0.0, HOSTILE, 0.25)
BREAKS_IN = (Interrupt(Condition(HOSTILE, False), 1),)
STAGES = (
    Stage("go", 7, HOSTILE, "a", (1.0, 2.0), limits=MISSION, interrupts=BREAKS_IN),
    Stage("end"),
)
WHEN = (Bound("in yard", False, 1.0),)
RULES = (Preference(Bound("speed", True, 0.5), WHEN, 8.0, 0.1),)
GUIDED = Proposal(2, 7, (1.0,), Source.GUIDANCE, Phase.ABNORMAL, 0.5, broken=(0,), heeded=(0, 1))
ODDITIES = [
    Entry("gate", 901, 5, Timer()),
    Entry("gate", 902, 6, State(2, 7, readings((math.nan, 0, math.inf)))),
    Entry("gate", 902, 6, BLIND),
    Entry("pilot", 904, 7, Swap(HOSTILE, "00")),
    Entry("pilot", 990, 7, Overdue(0, 7)),
    Entry("pilot", 905, 7, Goal(2, (1.0, 2.0, 0.0))),
    Entry("pilot", 906, 7, Request(2, 7, readings(), (1.0,), (1.0,), Trigger.REFRESH, (1.0, 2.0))),
    Entry("pilot", 907, 7, Plan(2, 7, (), False, False, False, **HOPELESS)),
    Entry("pilot", 908, 7, GoalChange(2, 7, GoalFate.BLOCKED)),
    Entry("vehicle", 909, 7, Scenery(2, {"boxes": np.ones((2, 7)), "discs": np.empty((0, 5))})),
    Entry("vehicle", 910, 7, Ending(2, 5, True, False, readings(), "timeout", FIGURES)),
    Entry("planner", 903, 8, Notice("warning", HOSTILE)),
    Entry("operator", 911, 9, Instruction(2, 1, HOSTILE, Mission(), readings())),
    Entry("operator", 912, 9, Briefing(2, 1, HOSTILE, MISSION, ROUTES, HOSTILE, EXCHANGES)),
    Entry("operator", 913, 9, Orders(2, MISSION, ROUTES)),
    Entry("operator", 914, 9, Halt(2)),
    Entry("vehicle", 915, 9, ModeChange(Mode.TAKEN_OVER, Cause.TAKEOVER, HOSTILE)),
    Entry("vehicle", 916, 9, Incident("autopilot_says", HOSTILE)),
    Entry("vehicle", 917, 9, Manual(1.5)),
    Entry("vehicle", 918, 9, Injection(2, "scan", "stuck", True)),
    Entry("pilot", 919, 9, Orders(2, MISSION, (), Automaton(1, HOSTILE, STAGES))),
    Entry("pilot", 920, 9, Progress(2, 7, 1, 0, HOSTILE, "cause", "failure")),
    Entry("pilot", 921, 9, SkillCall(2, 1, HOSTILE)),
    Entry("pilot", 922, 9, SkillResult(2, 1, False, HOSTILE)),
    Entry("pilot", 923, 9, Signal(2, HOSTILE, True)),
    Entry("vehicle", 924, 9, Photo(2, "photo", {"image": np.ones((2, 3, 3), np.uint8)})),
    Entry("operator", 925, 9, Instruction(2, 2, "", Mission(), {}, preferences=RULES)),
    Entry("operator", 926, 9, Briefing(2, 2, "", Mission(), (), "", preferences=RULES)),
    Entry("operator", 927, 9, Briefing(2, 3, "", Mission(), (), "", preferences=())),
    Entry("pilot", 928, 9, Preferences(2, RULES)),
    Entry("pilot", 929, 9, GUIDED),
    Entry("pilot", 930, 9, Request(2, 7, {}, (), (), Trigger.PREFERENCE, preferences=RULES)),
    Entry("pilot", 931, 9, Plan(2, 7, (), True, True, False, strengths=(16.0,))),
    Entry("pilot", 932, 9, Yield(2, True)),
]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    run = Run(load_scenario("highway-dense", {"planner.proposer": "policy"}), episodes=2, seed=3)
    outputs, entries = Outputs(run, tmp_path_factory.mktemp("runs")), []
    run_in_process(run, entries.append)
    for entry in entries + ODDITIES:
        outputs(entry)
    outputs.close()
    return run, outputs.record, entries


def as_packets(entries):
    return [codec.encode(entry) for entry in entries]


def test_every_kind_of_event_comes_back_as_it_went_in(recorded):
    _, path, entries = recorded
    record, written = Record(path), entries + ODDITIES
    assert as_packets(Spare.unpacked(Spare(entries=written).packed()).entries) == as_packets(
        written
    )
    assert as_packets(record.entries()) == as_packets(written)
    assert {type(entry.event) for entry in written} == set(codec.EVENT_TYPES.values())
    assert (record.damaged, record.header["seed"]) == (False, 3)


def test_rosbags_opens_a_record_with_no_help(recorded):
    _, path, entries = recorded
    with AnyReader([path]) as reader:
        messages = [(c.topic, reader.deserialize(d, c.msgtype)) for c, _, d in reader.messages()]
    assert len(messages) == len(entries + ODDITIES)
    sent = [tuple(message.setpoint) for topic, message in messages if topic == "/gate/command"]
    assert sent[:-1] == [command.setpoint for command in events(entries, "gate", Command)]


@pytest.mark.parametrize("dtype", ["uint8", "bool", ">u2", "int64", "float16", "float32", ">f8"])
def test_a_reading_keeps_its_type(tmp_path, dtype):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype)
    sent = {"whole": values, "strided": values.T[::2], "none": values[:0], "one": values[1, 1, 1]}
    with closing(Recorder(tmp_path, "run", {})) as recorder:
        recorder(Entry("gate", 1, 0, State(0, 0, sent)))
    (entry,) = Record(tmp_path).entries()
    for name, got in entry.event.readings.items():
        assert (got.dtype.name, got.flags.writeable) == (values.dtype.name, True)
        assert np.array_equal(got, sent[name])
    assert entry.event.readings.keys() == sent.keys()


def test_an_image_costs_its_pixels_and_other_tools_read_both_kinds_of_reading(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    with closing(Recorder(tmp_path, "run", {})) as recorder:
        recorder(Entry("gate", 1, 0, State(0, 0, {"camera": image, "pose": np.eye(2)})))
    assert recorder.path.stat().st_size < 1.01 * image.size
    with AnyReader([recorder.path]) as reader:
        ((connection, _, data),) = reader.messages()
        camera, pose = reader.deserialize(data, connection.msgtype).readings
    assert np.array_equal(camera.data.view(camera.dtype).reshape(camera.shape), image)
    assert (pose.name, [*pose.shape], [*pose.values]) == ("pose", [2, 2], [1, 0, 0, 1])


def test_the_header_lists_the_declared_readings(domain, monkeypatch):
    declared = replace(domain, readings={"depth": Reading((48, 64), "uint16", "mm")})
    monkeypatch.setattr("twinpilot.run.header.build_domain", lambda _: declared)
    assert header_of(Run(load_scenario("highway")))["readings"] == [
        {"name": "depth", "shape": [48, 64], "type": "uint16", "unit": "mm"}
    ]


def test_format_version_1_still_opens(tmp_path):
    record = Record(TESTS / "samples/v1/record.mcap")
    kinds = Counter(type(entry.event).__name__ for entry in record.entries())
    assert not record.damaged
    assert (kinds["State"], kinds["Result"], kinds["Ending"]) == (16, 8, 1)
    assert kinds["Plan"] > 0
    assert twinpilot("report", record.path, "--out", tmp_path / "r.html").returncode == 0


def test_the_sample_with_every_event_still_opens():
    record = Record(TESTS / "samples/v1/events.mcap")
    last = {type(entry.event).__name__: entry.event for entry in record.entries()}
    assert (len(last), record.damaged, record.begins_late) == (24, False, False)
    assert last["Injection"] == Injection(2, "scan", "stuck", True)
    assert last["Briefing"] == Briefing(2, 1, HOSTILE, MISSION, ROUTES, HOSTILE, EXCHANGES)
    assert (last["Command"].probability, last["Scenery"].parts["discs"].shape) == (0.25, (0, 5))
    assert record.header["models"][0]["key"] == "policy.file"


def test_the_header_has_the_hash_of_each_model_even_if_two_share_a_name(tmp_path):
    keys = ["policy.file", "gate.predictor", "planner.adapter", "planner.model", "mission.model"]
    files = {key: tmp_path / key / "model.gguf" for key in [*keys, "mission.adapter"]}
    for key, file in files.items():
        file.parent.mkdir()
        file.write_text(key)
    header = header_of(Run(load_scenario("highway", files), realtime=True))
    hashes = {key: hashlib.sha256(key.encode()).hexdigest() for key in files}
    assert {model["key"]: model["sha256"] for model in header["models"]} == hashes
    assert header["sha256"] == {"model.gguf": hashes["policy.file"]}


def test_other_files_and_newer_records_are_refused(tmp_path):
    (tmp_path / "text.mcap").write_text("hello")
    with (tmp_path / "newer.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        writer.add_metadata("twinpilot", {"format_version": "3"})
        writer.finish()
    with pytest.raises(InputError, match="not a twinpilot record"):
        Record(tmp_path / "text.mcap")
    with pytest.raises(InputError, match="version 3 and this twinpilot reads up to 2; upgrade"):
        Record(tmp_path / "newer.mcap")


def test_a_record_cannot_name_a_function_to_run(recorded, tmp_path):
    header = Record(recorded[1]).header
    header["scenario"]["domain"]["name"] = "builtins:print"
    Recorder(tmp_path, "theirs", header).close()
    done = twinpilot("report", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")


def test_being_struck_is_a_crash_even_where_a_record_says_otherwise(tmp_path):
    ending = Ending(0, 0, False, True, readings(), "struck")
    object.__setattr__(ending, "crashed", False)  # as the first release wrote it
    with closing(Recorder(tmp_path, "old", header_of(Run(load_scenario("rover"))))) as recorder:
        recorder(Entry("vehicle", 0, 0, ending))
    tally = Tally()
    for entry in Record(tmp_path).entries():
        tally(entry)
    assert (tally.summary()["crashes"], tally.summary()["endings"]) == (1, {"struck": 1})

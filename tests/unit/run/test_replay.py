import importlib
import json
import shutil
from collections import deque
from contextlib import closing
from dataclasses import replace

import pytest
from support import events, flags, run_json, write_policy
from support.bags import odometry, scan, write
from support.rig import Rig
from typer.testing import CliRunner

from twinpilot.cli.app import app
from twinpilot.config.building import build_domain, build_file_policy, build_pilot
from twinpilot.config.loading import load_scenario
from twinpilot.files import sha256_of
from twinpilot.nodes.table import bag_states
from twinpilot.records.reader import Record
from twinpilot.records.settings import RecordSettings
from twinpilot.records.writer import Recorder
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.header import header_of
from twinpilot.run.outputs import Outputs
from twinpilot.run.replay import Replay, verify, what_if
from twinpilot.run.shadow import shadow_bag
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.journal import Entry, JournaledPilot
from twinpilot.runtime.types import Command, Plan, Proposal, Reset, SkillResult, State, Swap

ALONE = {"planner.proposer": "none", "mission.model": None}
ROAD = ALONE | {"sim.config": {"duration": 4, "vehicles_count": 8}}
FOREST = ALONE | {"sim.time_limit": 1.5}


def driven(name, settings, episodes=2, **how):
    run, entries = Run(load_scenario(name, settings), episodes, 3, **how), []
    run_in_process(run, entries.append)
    return run, entries


def stored(folder, run, entries, header=None, settings=None):
    header = header or header_of(run)
    with closing(Recorder(folder, "run", header, settings, patient=True)) as recorder:
        for entry in entries:
            recorder(entry)
    return Record(recorder.path)


def is_exact(record, entries):
    outcome, commands = verify(Replay(record)), len(events(entries, "gate", Command))
    assert (outcome["difference"], outcome["notes"]) == (None, [])
    return outcome["commands"] == commands > 0


def asked(record, settings):
    return what_if(Replay(record, settings), settings)


def command_line(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def forest():
    return driven("rover", FOREST, episodes=3)


@pytest.fixture(scope="module")
def road():
    return driven("highway", ROAD)


def test_a_record_replays_exactly(forest, tmp_path):
    assert is_exact(stored(tmp_path, *forest), forest[1])
    done = command_line(tmp_path)
    assert (done.exit_code, done.stdout.startswith("The same: all 91 commands")) == (0, True)


def test_the_random_policy_has_its_seed_and_guidance_its_source(tmp_path):
    rules = {"source": "rules", "options": {"rules": [{"when": ["speed > 0"], "do": "slower"}]}}
    unsure = {"policy": "random", "pilot.guidance": rules, "pilot.triggers.no_progress": 0.5}
    run, entries = driven("highway-dense", ROAD | unsure, episodes=3)
    assert "guidance" in {each.source for each in events(entries, "pilot", Proposal)}
    assert is_exact(stored(tmp_path, run, entries), entries)
    assert not verify(Replay(stored(tmp_path, run._replace(seed=4), entries)))["same"]


def test_a_real_time_run_with_faults_replays_exactly(tmp_path):
    kinds = [("policy", "nan"), ("policy", "hung"), ("sensors", "garbage"), ("clock", "jump")]
    faults = [
        {"part": part, "kind": kind, "start": 0.1 + 0.25 * index, "duration": 0.2}
        for index, (part, kind) in enumerate(kinds)
    ]
    run, entries = driven("rover", FOREST | {"faults": faults}, episodes=1, realtime=True)
    assert "invalid_proposal" in {each.reason for each in events(entries, "gate", Command)}
    record = stored(tmp_path, run, entries)
    assert is_exact(record, entries)
    assert asked(record, {"gate.enabled": True})["commands_differing"] == 0


def test_a_shadowed_bag_replays_exactly(forest, tmp_path):
    messages = []
    for tick, state in enumerate(events(forest[1], "gate", State)[:20]):
        motion = (*state.readings["pose"][[0, 1, 3]], *state.readings["velocity"][[0, 3]])
        messages += [("/scan", scan(0.05 * tick, state.readings))]
        messages += [("/odom", odometry(0.05 * tick, *motion))]
    spray = {"mission.skills.spray.service": "/spray", "mission.say": "do spray; wait 5 s"}
    run, entries = Run(load_scenario("f1tenth", ALONE | spray)), []
    shadow_bag(run, write(tmp_path / "bag", messages), entries.append, bag_states)
    answers = {each.text for each in events(entries, "pilot", SkillResult)}
    assert answers == {"the vehicle is not being driven"}
    assert is_exact(stored(tmp_path, run, entries), entries)


@pytest.mark.parametrize("name", ["f1tenth", "turtlebot", "px4", "ardupilot"])
def test_each_shipped_vehicle_replays_exactly_with_its_plans_and_a_mission(name, request, tmp_path):
    if name in ("px4", "ardupilot"):
        peer = importlib.import_module("support.peers.autopilot").armed(
            name, {"sim.world": "empty"}
        )
    else:
        request.getfixturevalue("car_messages")
        peer = importlib.import_module("support.peers.ros").Peer(name, {"sim.world": "empty"})
    with closing(Rig(peer)) as rig:
        rig.engage()
        rig.head_for(8, 0)
        rig.say("max 0.3 m/s")
        rig.until(lambda: rig.events(Plan, "pilot"), seconds=20)
        rig.run(0.5)
        rig.pilot_hangs = True
        rig.run(0.3)
        rig.leave()
    assert is_exact(stored(tmp_path, Run(rig.scenario, realtime=True), rig.entries), rig.entries)


@pytest.mark.slow
@pytest.mark.required
def test_a_run_under_ros_replays_exactly(ros, tmp_path):
    settings = {"sim.time_limit": 4, "mission.model": "null", "mission.say": "max 1 m/s"}
    summary = run_json(
        "run", "rover", "--ros", "--episodes=2", "--record", tmp_path, *flags(settings)
    )
    assert (summary["record_incomplete"], summary["plans_requested"] > 0) == (None, True)
    record = Record(tmp_path)
    assert is_exact(record, list(record.entries()))
    assert asked(record, {"gate.enabled": True})["commands_differing"] == 0


@pytest.mark.slow
def test_guidance_has_the_cases_that_it_had_then_although_their_folder_has_grown(tmp_path):
    unsure = {"pilot.triggers.uncertainty": 0, "sim.config": {"duration": 8}}
    guided = {"pilot.guidance": {"source": "replay", "options": {"records": tmp_path}}}
    planned, records = {"planner.proposer": "uniform", "planner.timeout": 100}, []
    for settings in (planned, ALONE | guided, planned | {"policy": "random"}):
        run = Run(load_scenario("highway", unsure | settings), seed=3)
        with closing(Outputs(run, tmp_path)) as outputs:
            run_in_process(run, outputs)
        records.append(Record(outputs.record))
    replay = Replay(records[1])
    assert replay.parts.scenario.settings.pilot.guidance.options["records"] == [
        str(records[0].path)
    ]
    assert verify(replay)["same"]


def test_a_swapped_policy_is_swapped_again_unless_another_is_set(road, tmp_path):
    run, entries = road[0], []
    domain, file = build_domain(run.scenario), write_policy(tmp_path / "left.onnx", (1, 0, 0, 0, 0))
    pilot = JournaledPilot(build_pilot(run.scenario, domain, 3), entries.append)
    swap, settings = Swap("/elsewhere/new.onnx", sha256_of(file)), run.scenario.settings.policy
    pilot.offer(swap, build_file_policy(settings.model_copy(update={"file": str(file)}), domain))
    first, second = events(road[1], "pilot", State)[:2]
    for event in (Reset(0), first, swap, second):
        pilot.handle(event, 0)
    record = stored(tmp_path, run, entries)
    assert [verify(Replay(record))[key] for key in ("same", "proposals")] == [True, 2]
    assert asked(record, {"policy": settings.file})["proposals_differing"] == 1


@pytest.mark.parametrize("stream", ["gate", "pilot"])
def test_it_exits_1_at_the_first_difference_and_says_where_and_how(forest, tmp_path, stream):
    run, entries = forest[0], list(forest[1])
    kind = Command if stream == "gate" else Proposal
    places = [i for i, e in enumerate(entries) if e.stream == stream and isinstance(e.event, kind)]
    for at in (places[40], places[70]):
        entries[at] = replace(entries[at], event=replace(entries[at].event, action=(9.0, 9.0)))
    stored(tmp_path, run, entries)
    done = command_line(tmp_path, "--json")
    difference = json.loads(done.stdout)["difference"]
    assert (done.exit_code, difference["part"], difference["fields"]) == (1, stream, ["action"])
    assert (difference["episode"], difference["time_s"]) == (1, 0.5)
    assert difference["replayed"]["action"] == list(forest[1][places[40]].event.action)
    assert "action [9.0, 9.0]" in command_line(tmp_path).stdout


def test_a_command_that_the_record_lacks_is_a_difference_unless_it_ends_there(road, tmp_path):
    run, entries = road
    at = next(i for i, entry in enumerate(entries) if isinstance(entry.event, Command))
    difference = verify(Replay(stored(tmp_path, run, entries[:at] + entries[at + 1 :])))[
        "difference"
    ]
    assert (difference["recorded"], difference["replayed"]["kind"]) == (None, "command")
    record = stored(tmp_path, run, entries[:at])
    record.path.write_bytes(record.path.read_bytes()[:-50])
    assert [verify(Replay(record))[key] for key in ("same", "cut_off")] == [True, True]


def test_after_a_lost_input_it_goes_on_at_the_next_episode(forest, tmp_path):
    run, entries = forest
    kept = [entry for entry in entries if (entry.stream, entry.number) != ("gate", 5)]
    outcome = verify(Replay(stored(tmp_path, run, kept)))
    assert (outcome["same"], outcome["commands"], outcome["inputs_skipped"]) == (True, 62, 57)


def test_with_its_first_parts_gone_it_begins_at_the_next_episode(forest, tmp_path):
    parts = stored(tmp_path, *forest, settings=RecordSettings(part_mb=0.06)).parts
    parts[0].unlink()
    outcome = verify(Replay(Record(tmp_path)))
    assert (outcome["same"], outcome["commands"]) == (True, 61)
    assert "first parts are gone" in outcome["notes"][0]
    for part in parts[1:-1]:
        part.unlink()
    with pytest.raises(InputError, match="no episode begins in the rest"):
        verify(Replay(Record(tmp_path)))


def test_after_a_torn_part_it_goes_on_at_the_next_episode(forest, tmp_path):
    parts = stored(tmp_path, *forest, settings=RecordSettings(part_mb=0.06)).parts
    parts[1].write_bytes(parts[1].read_bytes()[:9000])
    outcome = verify(Replay(Record(tmp_path)))
    assert (outcome["same"], outcome["cut_off"]) == (True, True)
    assert 31 < outcome["commands"] < 91  # the last episode has 31, and all three have 91


def test_models_from_another_machine_are_found_by_hash(road, tmp_path):
    run, entries = road
    header = header_of(run)
    header["scenario"]["policy"]["file"] = "/home/someone/renamed.onnx"
    assert is_exact(stored(tmp_path, run, entries, header), entries)

    own = write_policy(tmp_path / "own.onnx", (1, 0, 0, 0, 0))
    header["models"][0]["sha256"] = sha256_of(own)
    record = stored(tmp_path / "sent", run, entries, header)
    with pytest.raises(InputError, match=r"renamed\.onnx, which is not here; put that file beside"):
        Replay(record)
    write_policy(tmp_path / "sent/renamed.onnx")
    assert "is not the file that was recorded" in verify(Replay(record))["notes"][0]
    beside = shutil.copy(own, tmp_path / "sent")
    assert Replay(record).parts.scenario.settings.policy.file == beside


@pytest.mark.parametrize(
    "setting",
    [
        {"domain.name": "theirs:build"},
        {"pilot.guidance.source": "theirs:build"},
        {"policy.inputs": ["theirs:build"]},
    ],
)
def test_code_that_a_record_names_runs_only_when_trusted(road, tmp_path, monkeypatch, setting):
    (tmp_path / "theirs.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    theirs = load_scenario("highway", ROAD | setting).settings.model_dump(mode="json")
    record = stored(tmp_path, *road, header=header_of(road[0]) | {"scenario": theirs})
    for overrides in ({}, {"gate.enabled": True}):
        with pytest.raises(InputError, match="add --trust"):
            Replay(record, overrides)
    with pytest.raises(SystemExit, match="it ran"):
        Replay(record, trusted=True)


def test_what_another_policy_would_have_done(forest, tmp_path):
    stored(tmp_path, *forest)
    done = command_line(tmp_path, "--set", "policy=backup", "--json")
    account = json.loads(done.stdout)
    assert (done.exit_code, account["commands"], account["proposals"]) == (0, 91, 90)
    assert (
        account["commands_differing"] == sum(each["commands"] for each in account["changes"]) > 80
    )
    assert [each["after"]["setpoint"] for each in account["first_differences"]] == [[0, 0]] * 10
    assert (
        "commands and 90 of 90 proposals would"
        in command_line(tmp_path, "--set=policy=backup").stdout
    )


def test_the_order_of_two_processes_entries_does_not_change_the_account(forest, tmp_path):
    run, entries = forest
    gate_first = sorted(entries, key=lambda entry: entry.stream)
    accounts = [
        asked(stored(tmp_path, run, each), {"policy": "backup"}) | {"record": None}
        for each in (entries, gate_first)
    ]
    assert accounts[0] == accounts[1]


def test_each_answer_starts_from_what_was_really_sent(forest, tmp_path):
    """Left to itself, a gate that is always told `slower` would stay at the lowest speed."""
    file = write_policy(tmp_path / "faster.onnx")
    run, entries = driven("highway", ROAD | {"policy": file, "gate.enabled": False}, episodes=1)
    moments = asked(stored(tmp_path, run, entries), {"policy": "backup"})["first_differences"]
    assert [each["before"]["setpoint"][1] for each in moments] == [30] * 4
    assert [each["after"]["setpoint"][1] for each in moments] == [20, 25, 25, 25]

    first_episode = [entry for entry in forest[1] if getattr(entry.event, "episode", 1) == 0]
    replays = [Replay(stored(tmp_path, forest[0], first_episode), {"policy": "backup"})]
    replays.append(Replay(replays[0].record))
    what_if(replays[0], {})
    verify(replays[1])
    assert replays[0].parts.gate._sent == replays[1].parts.gate._sent != deque()


def test_a_wrong_setting_is_traced_to_the_command_line(road, tmp_path):
    with pytest.raises(InputError, match=r"^--set: domain\.lane: unknown key"):
        Replay(stored(tmp_path, *road), {"domain.lane": 2})


def test_an_input_that_no_run_could_have_had_gives_a_message(tmp_path):
    run = Run(load_scenario("highway", {"policy": "random"}))
    with pytest.raises(RunError, match="the pilot failed on its input 1"):
        verify(Replay(stored(tmp_path, run, [Entry("pilot", 1, 0, Reset(-5))])))


@pytest.mark.slow
def test_the_benchmarks_lose_nothing_and_replay_all():
    patient = flags({"planner.timeout": 100, "record.part_mb": 5})
    (soak,) = run_json("bench", "soak", "--episodes=1", *patient)["rows"]
    assert (soak["entries_lost"], soak["read_back_the_same"], soak["parts"] > 3) == (0, True, True)
    rows = run_json("bench", "records", "--episodes=1", *patient)["rows"]
    assert [row["same"] for row in rows] == [True] * 6

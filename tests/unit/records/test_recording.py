"""Recording when things go wrong, and for a long time: crashes, full disks, rotation."""

import itertools
import os
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from support import environment, wait_until
from support.disks import room_for

from twinpilot.config.loading import load_scenario
from twinpilot.records import writer
from twinpilot.records.finding import readable, records_of
from twinpilot.records.reader import BEGINS_LATE, DAMAGED, ENDS_EARLY, GAP, Record
from twinpilot.records.recovery import recover_part
from twinpilot.records.settings import RecordSettings
from twinpilot.records.writer import Recorder
from twinpilot.run.episodes import Run
from twinpilot.run.outputs import Outputs, summary_table
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Injection, Result
from twinpilot.runtime.types import LARGEST_STATE_BYTES, Goal, Plan, Reset, State, Swap

HEADER = {"scenario": {"domain": {"name": "highway"}}}
SMALL_PARTS = RecordSettings(part_mb=0.05, keep_mb=None)
UNTIL_KILLED = """
import sys, time
from pathlib import Path
from twinpilot.records.writer import Recorder
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import Timer

recorder = Recorder(Path(sys.argv[1]), "killed", {})
for number in range(1, 501):
    recorder(Entry("gate", number, 0, Timer()))
sys.stdin.read()
"""


def state(number):
    """About 1 kB that does not compress."""
    scan = np.random.default_rng(number).random(128)
    return Entry("gate", number, number, State(0, number, {"scan": scan}))


def record(folder, entries, settings=None):
    with closing(Recorder(folder, "run", HEADER, settings, patient=True)) as recorder:
        for entry in entries:
            recorder(entry)
    return recorder


def numbers(opened):
    return [entry.number for entry in opened.entries() if isinstance(entry.event, State)]


def count_in_rosbags(path):
    with AnyReader([path]) as reader:
        return len([reader.deserialize(data, each.msgtype) for each, _, data in reader.messages()])


@pytest.fixture
def chunked(tmp_path, monkeypatch):
    """A finished record of 60 states, in many chunks."""
    monkeypatch.setattr(writer, "CHUNK_BYTES", 3000)
    return record(tmp_path, map(state, range(1, 61))).path


def test_after_kill_9_all_is_there_for_twinpilot_and_for_rosbags(tmp_path):
    command = [sys.executable, "-c", UNTIL_KILLED, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment()) as child:
        try:
            (path,) = wait_until(lambda: list(tmp_path.iterdir()), "the record")
            wait_until(lambda: path.stat().st_size, "its header")
            wait_until(lambda: len(list(Record(path).entries())) == 500, "its entries")
            assert "still being written" in recover_part(path)
        finally:
            child.kill()
    opened = Record(path)
    assert (len(list(opened.entries())), opened.damaged, child.returncode) == (500, True, -9)
    assert count_in_rosbags(path) == 500
    assert recover_part(path).endswith("still call it cut off.")


def test_the_disk_is_synced_by_another_thread_before_the_record_is_closed(tmp_path, monkeypatch):
    synced, fsync = [], os.fsync

    def noting(descriptor):
        fsync(descriptor)
        synced.append((threading.current_thread(), len(numbers(Record(tmp_path)))))

    monkeypatch.setattr(os, "fsync", noting)
    with closing(Recorder(tmp_path, "run", HEADER)) as recorder:
        recorder(state(1))
        wait_until(lambda: any(count for _, count in synced), "a sync")
    assert threading.current_thread() not in dict(synced)


@pytest.mark.parametrize("harm", ["cut", "zeros to the end", "a hole"])
def test_a_torn_record_gives_all_round_the_tear_and_never_skips_in_silence(chunked, harm):
    data, rng = chunked.read_bytes(), np.random.default_rng(0)
    for at in rng.integers(300, len(data), 50).tolist():
        # A multiple of 9 bytes is a whole number of empty MCAP records.
        zeros = {"cut": 0, "zeros to the end": len(data), "a hole": 9 * rng.integers(1, 900)}[harm]
        rest = data[at + zeros :] if zeros else b""
        chunked.write_bytes((data[:at] + bytes(zeros) + rest)[: len(data)])
        opened = Record(chunked)
        events = [entry.event for entry in opened.entries()]
        for before, after in itertools.pairwise([state(0).event, *events]):
            assert GAP in (before, after) or after.stamp_ns == before.stamp_ns + 1
        assert len(events) >= (48 if harm == "a hole" else 60 * at // len(data) - 4)
        assert opened.damaged


def test_recovering_makes_a_torn_record_open_in_rosbags_and_loses_no_byte(chunked):
    torn = chunked.read_bytes()[:40_000] + bytes(4096)
    chunked.write_bytes(torn)
    before = numbers(Record(chunked))
    assert "opens again" in recover_part(chunked)
    assert count_in_rosbags(chunked) == len(before) > 20
    assert (numbers(opened := Record(chunked)), opened.damaged) == (before, True)
    rest = chunked.with_suffix(".mcap.torn").read_bytes()
    assert chunked.read_bytes()[: len(torn) - len(rest)] + rest == torn


def test_each_part_is_under_the_limit_opens_alone_and_leads_to_the_rest(tmp_path, domain):
    record(tmp_path, map(state, range(1, 201)), SMALL_PARTS)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) > 4
    assert max(each.stat().st_size for each in parts) <= 50_000
    assert sum(map(count_in_rosbags, parts)) == 200
    for named in (tmp_path, parts[0], parts[2]):
        assert (numbers(opened := Record(named)), opened.damaged) == (list(range(1, 201)), False)
    assert [each.parts for each in records_of(domain, [tmp_path, parts[1]])] == [parts]


def test_a_slow_run_is_rotated_before_its_index_fills_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 1)
    monkeypatch.setattr(writer, "MOST_CHUNKS", 10)
    assert len(Record(record(tmp_path, map(state, range(1, 31))).path).parts) == 3


def test_only_the_runs_own_oldest_parts_are_deleted_and_it_says_so(tmp_path, caplog):
    earlier = Record(record(tmp_path, map(state, range(1, 101)), SMALL_PARTS).path).parts
    standing = [Swap("other.onnx", "00"), Reset(3), Goal(3, (1.0,)), Reset(4), Goal(4, (2.0,))]
    entries = [Entry("pilot", number, 0, each) for number, each in enumerate(standing, start=1)]
    limits = RecordSettings(part_mb=0.05, keep_mb=0.15)
    recorder = record(tmp_path, entries + list(map(state, range(1, 301))), limits)
    opened = Record(recorder.path)
    assert sorted(tmp_path.iterdir()) == sorted(earlier + opened.parts)
    assert sum(each.stat().st_size for each in opened.parts) <= 150_000
    assert caplog.text.count("deleted") == recorder.deleted_parts > 3
    notice, *repeated = (entry.event for entry in itertools.islice(opened.entries(), 4))
    assert (notice.text, repeated) == (BEGINS_LATE, [standing[0], *standing[3:]])
    found = numbers(opened)
    assert (found, opened.damaged) == (list(range(found[0], 301)), False)


def test_parts_that_are_missing_empty_or_of_another_run_are_noted_and_read_past(tmp_path, caplog):
    parts = Record(record(tmp_path, map(state, range(1, 201)), SMALL_PARTS).path).parts
    before, lost = sum(map(count_in_rosbags, parts[:2])), count_in_rosbags(parts[2])
    rest = [*range(1, before + 1), *range(before + lost + 1, 201)]
    for content in (b"", parts[3].read_bytes(), None):
        parts[2].unlink() if content is None else parts[2].write_bytes(content)
        for named in (tmp_path, parts[0], parts[3]):
            assert (numbers(opened := Record(named)), opened.damaged) == (rest, True)
        assert [entry.event for entry in opened.entries()].count(GAP) == 1
        assert [flaw.split()[0] for flaw in opened.damage_notes()] == [parts[2].name]
    parts[0].unlink()
    parts[-1].unlink()
    *_, notice, gap = readable(opened := Record(tmp_path))
    assert (notice.event.text, gap.event) == (ENDS_EARLY, GAP)
    assert opened.losses() == [BEGINS_LATE, DAMAGED, f"{parts[2].name} is missing.", ENDS_EARLY]
    assert caplog.messages == [f"{parts[1]}: {' '.join(opened.losses())}"]


def test_a_folder_stands_for_its_torn_records_too_but_not_for_a_growing_one(chunked, domain):
    chunked.write_bytes(chunked.read_bytes()[:40_000])
    (chunked.parent / "empty.mcap").touch()
    with closing(Recorder(chunked.parent, "later", HEADER)) as growing:
        growing(state(1))
        wait_until(lambda: growing.path.stat().st_size, "its header")
        assert [each.path for each in records_of(domain, [chunked.parent])] == [chunked]


@pytest.mark.parametrize(("torn", "at"), [(0, 20), (0, 20_000), (1, 20), (1, 20_000), (1, -20)])
def test_a_torn_part_hides_none_of_the_parts_after_it(tmp_path, monkeypatch, torn, at):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 3000)
    parts = Record(record(tmp_path, map(state, range(1, 121)), SMALL_PARTS).path).parts
    ends = list(itertools.accumulate(map(count_in_rosbags, parts), initial=0))
    parts[torn].write_bytes(parts[torn].read_bytes()[:at])
    found = numbers(opened := Record(tmp_path))
    later = list(range(ends[torn + 1] + 1, 121))
    earlier = list(range(1, len(found) - len(later) + 1))
    assert (found, opened.damaged) == (earlier + later, True)
    assert len(earlier) >= ends[torn] + (at != 20)
    for each in opened.parts:
        recover_part(each)
    assert numbers(Record(tmp_path)) == found


def test_what_came_into_force_in_a_tear_follows_its_notice_and_nothing_comes_twice(tmp_path):
    swap, reset = Entry("pilot", 1, 0, Swap("other.onnx", "00")), Entry("pilot", 2, 0, Reset(1))
    entries = [swap, *map(state, range(1, 61)), reset, *map(state, range(61, 121))]
    Record(record(tmp_path, entries, SMALL_PARTS).path).parts[1].write_bytes(b"")
    news = [each.event for each in Record(tmp_path).entries() if each.stream != "gate"]
    assert news == [swap.event, GAP, reset.event]


def test_a_lost_mode_change_is_restored_although_the_simulator_has_counted_further(tmp_path):
    result = Entry("vehicle", 50, 0, Result(0, 0, 0.0, 0.0, True))
    change = Entry("vehicle", 2, 0, ModeChange(Mode.TAKEN_OVER, Cause.TAKEOVER, ""))
    entries = [result, *map(state, range(1, 61)), change, *map(state, range(61, 121))]
    Record(record(tmp_path, entries, SMALL_PARTS).path).parts[1].write_bytes(b"")
    others = [each.event for each in Record(tmp_path).entries() if each.stream != "gate"]
    assert others == [result.event, GAP, change.event]


def test_the_largest_state_is_stored_and_a_far_larger_entry_is_named(tmp_path):
    sizes = [LARGEST_STATE_BYTES, 2 * LARGEST_STATE_BYTES, 1]
    states = [State(0, 0, {"camera": np.zeros(size, np.uint8)}) for size in sizes]
    recorder = record(tmp_path, [Entry("gate", n, 0, each) for n, each in enumerate(states)])
    assert "/gate/state could not be stored (it has 67,108," in recorder.incomplete
    assert (numbers(opened := Record(tmp_path)), opened.damaged) == ([0, 2], False)


def test_too_little_to_keep_is_refused():
    with pytest.raises(InputError, match="--set: record: keep_mb should be at least twice"):
        load_scenario("highway", {"record.keep_mb": 150}, "--set")


def test_an_injected_full_disk_stops_the_recording_and_the_summary_says_so(tmp_path):
    with closing(Outputs(Run(load_scenario("highway")), tmp_path)) as outputs:
        outputs(state(1))
        outputs(Entry("vehicle", 1, 1, Injection(0, "disk", "full", True)))
        for number in range(2, 2500):
            outputs(state(number))
    summary = outputs.summary()
    assert summary["record_incomplete"] == "No space left on device"
    assert not outputs.record_failed  # the scenario asked for it
    assert "the record is incomplete" in summary_table("run", summary).columns[0].cells
    assert (numbers(opened := Record(tmp_path)), opened.damaged) == ([1], True)
    assert count_in_rosbags(opened.path) == 2


def test_a_write_that_fails_half_way_leaves_a_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 3000)
    monkeypatch.setattr(writer.logger, "disabled", True)  # the limit also holds for pytest's files
    with room_for(30_000):
        recorder = record(tmp_path, map(state, range(1, 61)))
    assert (recorder.incomplete, recorder.failed) == ("File too large", True)
    assert count_in_rosbags(recorder.path) == len(numbers(Record(tmp_path))) > 15


def test_a_record_with_no_room_for_its_header_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writer.logger, "disabled", True)
    with room_for(0):
        recorder = record(tmp_path, [state(1)])
    assert (recorder.failed, recorder.path, list(tmp_path.iterdir())) == (True, None, [])


@pytest.mark.parametrize("patient", [True, False])
@pytest.mark.parametrize(
    "limits",
    [
        {"LONGEST_BACKLOG": 20, "PATIENT_BACKLOG": 10},
        {"LARGEST_BACKLOG_BYTES": 20_000, "PATIENT_BACKLOG_BYTES": 10_000},
    ],
    ids=["entries", "bytes"],
)
def test_a_slow_disk_holds_up_a_stepped_run_and_no_other(tmp_path, monkeypatch, limits, patient):
    for name, limit in limits.items():
        monkeypatch.setattr(writer, name, limit)
    disk = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait(0.01 if patient else None))
    with closing(Recorder(tmp_path, "run", HEADER, patient=patient)) as recorder:
        for number in range(1, 101):
            recorder(state(number))
        disk.set()
    complete = len(numbers(opened := Record(tmp_path))) == 100
    assert (complete, not opened.damaged, not recorder.incomplete) == (patient,) * 3


def test_an_entry_that_is_lost_or_cannot_be_stored_costs_no_other(tmp_path):
    absurd = Entry("pilot", 1, 1, Plan(0, 10**30, (), True, True, True))
    for entries, why in [([state(1), absurd, state(2)], "/pilot/plan"), ([state(2)], "the gate")]:
        with closing(Outputs(Run(load_scenario("highway")), tmp_path)) as outputs:
            for entry in entries:
                outputs(entry)
        assert why in outputs.summary()["record_incomplete"]
        assert numbers(Record(outputs.record))[-1] == 2

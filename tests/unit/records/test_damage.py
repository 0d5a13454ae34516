"""One flipped bit, anywhere in a record: what it costs, that it is said, and what mends it."""

import itertools
import shutil
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader
from rosbags.highlevel import AnyReader
from support import TESTS

from twinpilot.cli.recover import recover
from twinpilot.cli.replay import replay
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.records import container, writer
from twinpilot.records.encoding import SPARED
from twinpilot.records.reader import DAMAGED, GAP, Record
from twinpilot.records.recovery import recover_part
from twinpilot.records.report import render_report
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.header import header_of
from twinpilot.run.replay import Replay, verify
from twinpilot.runtime import codec
from twinpilot.training.policy.moments import moments_in

SETTINGS = {
    "planner.proposer": "none",
    "policy": "random",
    "sim.config": {"duration": 8, "vehicles_count": 10, "vehicles_density": 2},
}


def packets(entries):
    return [codec.encode(entry) for entry in entries if entry.event is not GAP]


class Specimen:
    """A short run's record, with where each MCAP record in it begins."""

    def __init__(self, folder):
        self.run, self.entries = Run(load_scenario("highway", SETTINGS), episodes=3), []
        run_in_process(self.run, self.entries.append)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(writer, "CHUNK_BYTES", 9000)
            patch.setattr(writer, "SYNC_PERIOD_S", 60)
            with closing(writer.Recorder(folder, "run", header_of(self.run))) as recorder:
                for entry in self.entries:
                    recorder(entry)
        self.file, self.header = recorder.path, Record(recorder.path).header
        self.finished, self.packets = self.file.read_bytes(), packets(self.entries)
        with self.file.open("rb") as stream:
            self.stored = list(container.walk(stream))
        self.starts = [0, 8, *(each.end for each in self.stored)]
        self.killed = self.finished[: self.starts[-1]] + container.BARE_ENDING

    def flip(self, data, at, bit):
        for each in self.file.parent.iterdir():
            each.unlink()
        spoilt = bytearray(data)
        spoilt[at] ^= 1 << bit
        self.file.write_bytes(spoilt)
        return bytes(spoilt)

    def chunks(self):
        """The first and last byte of each, and the places of its entries."""
        first = 0
        for start, stored in zip(self.starts[1:], self.stored, strict=False):
            if stored.opcode == Opcode.CHUNK:
                count = [op for op, _ in container.records_in(stored.body)].count(Opcode.MESSAGE)
                yield range(start, stored.end), range(first, first := first + count)

    def all_but_the_chunk_at(self, at):
        """Even of that one, whatever the rest leans on."""
        lost = next((places for span, places in self.chunks() if at in span), ())
        kept = enumerate(self.entries)
        return packets(e for place, e in kept if place not in lost or isinstance(e.event, SPARED))


@pytest.fixture(scope="module")
def specimen(tmp_path_factory):
    return Specimen(tmp_path_factory.mktemp("damage"))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), st.booleans(), st.integers(0, 7))
def test_a_bit_costs_at_most_its_chunk_is_said_and_can_be_mended(specimen, draws, finished, bit):
    data = specimen.finished if finished else specimen.killed
    framing = st.builds(int.__add__, st.sampled_from(specimen.starts), st.integers(0, 48))
    at = draws.draw(framing | st.integers(0, len(data) - 1) | st.integers(-60, -1)) % len(data)
    spoilt = specimen.flip(data, at, bit)
    record = Record(specimen.file)
    entries = list(record.entries())
    assert packets(entries) in (specimen.packets, specimen.all_but_the_chunk_at(at))
    assert (record.header, record.losses()[0]) == (specimen.header, DAMAGED)

    recover_part(specimen.file)
    mended = Record(specimen.file)
    assert (packets(mended.entries()), mended.header) == (packets(entries), specimen.header)
    assert mended.damaged or (finished and packets(entries) == specimen.packets)
    kept = [each.read_bytes() for each in sorted(specimen.file.parent.iterdir())]
    assert spoilt in kept or kept[0].removesuffix(container.BARE_ENDING) + kept[1] == spoilt


def test_report_replay_and_training_go_on_after_any_chunk(specimen, caplog):
    domain, chunks = build_domain(specimen.run.scenario), list(specimen.chunks())
    specimen.file.write_bytes(specimen.finished)
    moments = len(moments_in([specimen.file], domain))
    assert len(chunks) > 5
    for span, _ in chunks:
        specimen.flip(specimen.finished, span[-20], 0)
        said = f"{specimen.file.name} is damaged from byte {span[0]:,}."
        assert said in render_report(Record(specimen.file), domain, None)
        outcome = verify(Replay(Record(specimen.file)))
        assert (outcome["same"], outcome["cut_off"], said in outcome["notes"]) == (True,) * 3
        assert outcome["commands"] >= 8
        assert 0 < len(moments_in([specimen.file], domain)) <= moments
        assert said in caplog.messages[-1]


@pytest.mark.parametrize("chunk", [0, 2])
def test_other_readers_open_a_mended_record(specimen, chunk):
    span, places = list(specimen.chunks())[chunk]
    specimen.flip(specimen.killed, span[-20], 0)
    assert "opens again" in recover_part(specimen.file)
    with AnyReader([specimen.file]) as reader:
        assert len(list(reader.messages())) == len(specimen.entries) - len(places)
    with specimen.file.open("rb") as stream:
        assert list(StreamReader(stream, validate_crcs=True).records)
    assert recover_part(specimen.file).endswith("needs no mending.")


def test_no_first_line_calls_a_damaged_record_whole(specimen, capsys):
    span, _ = list(specimen.chunks())[2]
    specimen.flip(specimen.finished, span[-20], 0)
    for command, said in [(replay, "incomplete"), (recover, "only what"), (replay, "incomplete")]:
        command(specimen.file)
        assert said in capsys.readouterr().out.splitlines()[0]


def test_an_ending_that_a_power_cut_left_in_the_middle_hides_nothing(specimen):
    span, _ = list(specimen.chunks())[2]
    data = bytearray(specimen.killed)
    data[span[0] : span[0] + len(container.BARE_ENDING)] = container.BARE_ENDING
    specimen.file.write_bytes(data)
    assert packets(Record(specimen.file).entries()) == specimen.all_but_the_chunk_at(span[0])


def test_the_first_release_s_parts_stand_in_for_each_other_s_header(tmp_path):
    first, _ = (
        shutil.copy(each, tmp_path) for each in sorted(TESTS.glob("samples/v1/mission*.mcap"))
    )
    file = tmp_path / first
    whole, data = packets(Record(file).entries()), file.read_bytes()
    for mark, mend in itertools.product([b'"scenario"', b"twinpilot_continued"], [False, True]):
        at = data.index(mark)
        file.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        if mend:
            recover_part(file)
        assert packets(Record(file).entries()) == whole

"""A record gives a camera's images back to the last bit, and stores each once."""

import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from twinpilot.records.reader import Record, is_loss
from twinpilot.records.recovery import recover_part
from twinpilot.records.settings import RecordSettings
from twinpilot.records.writer import Recorder
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.standard_readings import depth_in_metres
from twinpilot.runtime.types import State

SHAPE = 120, 160


def millimetres(rng):
    return {"depth": depth_in_metres(rng.integers(0, 4096, SHAPE, "u2"))}


def any_floats(rng):
    return {"depth": rng.integers(0, 2**32, SHAPE, "u4").view("f4")}


def colour_and_a_view(rng):
    turned = rng.random(SHAPE[::-1], "f4").T
    return {"image": rng.integers(0, 256, (*SHAPE, 3), "u1"), "depth": turned}


def record_of(folder, kind, ticks=10, **settings):
    """The pilot has its own copy of each state, and trails the gate by a tick."""
    rng = np.random.default_rng(0)
    states = [State(0, tick, {"scan": np.ones(3), **kind(rng)}) for tick in range(ticks)]
    recorder = Recorder(folder, "run", {}, RecordSettings(**settings), patient=True)
    with closing(recorder):
        for tick, state in enumerate([*states, None]):
            if state:
                recorder(Entry("gate", tick + 1, 0, state))
            if tick:
                copies = {name: each.copy() for name, each in states[tick - 1].readings.items()}
                recorder(Entry("pilot", tick, 0, State(0, tick - 1, copies)))
    assert not recorder.incomplete
    return states, Record(folder)


def bits(state):
    return {name: (x.dtype, x.shape, x.tobytes()) for name, x in state.readings.items()}


@pytest.mark.parametrize("part_mb", [100, 0.1])
@pytest.mark.parametrize("kind", [millimetres, any_floats, colour_and_a_view])
def test_images_come_back_as_they_were(tmp_path, kind, part_mb):
    states, record = record_of(tmp_path, kind, part_mb=part_mb)
    read = [entry.event for entry in record.entries()]
    assert len(read) == 2 * len(states)
    assert all(bits(each) == bits(states[each.stamp_ns]) for each in read)


def test_millimetres_cost_under_two_bytes_a_pixel_for_both_streams(tmp_path):
    _, record = record_of(tmp_path, millimetres)
    assert record.path.stat().st_size < 2 * 10 * np.prod(SHAPE)


def test_damage_loses_states_and_changes_none(tmp_path):
    states, record = record_of(tmp_path, any_floats, ticks=50)
    data = bytearray(record.path.read_bytes())
    data[len(data) // 2] ^= 1
    record.path.write_bytes(data)
    for _ in ("damaged", "recovered"):
        read = [entry.event for entry in Record(record.path).entries() if not is_loss(entry.event)]
        assert 60 < len(read) < 100
        assert all(bits(each) == bits(states[each.stamp_ns]) for each in read)
        recover_part(record.path)


def test_a_reader_keeps_only_the_last_few_images(tmp_path):
    states, record = record_of(tmp_path, millimetres, ticks=200)
    tracemalloc.start()
    try:
        assert sum(1 for _ in record.entries()) == 400
        most_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert most_bytes < 0.6 * sum(each.readings["depth"].nbytes for each in states)

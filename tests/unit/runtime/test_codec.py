"""What goes into the codec comes out as it was, or as named damage, and never as something else."""

import math
import zlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from twinpilot.runtime import codec
from twinpilot.runtime.journal import Entry, Notice
from twinpilot.runtime.messages import Damage, Heartbeat
from twinpilot.runtime.types import Exchange, Phase, Plan, Proposal, Source, State

PROPOSAL = Proposal(0, 7, (math.inf, 0.1), Source.POLICY, Phase.NORMAL, 0.5)
NUMBERS = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.unsigned_integer_dtypes()
SHAPES = arrays.array_shapes(min_dims=0, min_side=0)


def through(*messages):
    return codec.decode(codec.encode(*messages))


def packet(*rows):
    body = msgspec.msgpack.encode(rows)
    return zlib.crc32(body).to_bytes(4, "little") + body


@given(st.dictionaries(st.text(), arrays.arrays(NUMBERS | arrays.floating_dtypes(), SHAPES)))
def test_a_reading_keeps_its_name_shape_type_and_every_bit(readings):
    readings |= {"turned": np.eye(2, 3).T, "strided": np.arange(9.0)[::2]}
    (state,) = through(State(0, 5, readings))
    assert list(state.readings) == list(readings)
    for name, array in readings.items():
        back = state.readings[name]
        assert (back.shape, back.dtype, back.tobytes()) == (
            array.shape,
            array.dtype,
            array.tobytes(),
        )
        assert back.flags.writeable


def test_an_image_costs_little_more_than_its_pixels():
    image = np.zeros((480, 640, 3), np.uint8)
    assert len(codec.encode(State(0, 0, {"camera": image}))) < image.nbytes + 100


def test_messages_and_journal_entries_share_a_packet():
    exchange = Exchange("a page\fa line\nand Zürich", "", 0.5)
    plan = Plan(0, 1, ((np.float32(1.5), 2),), np.True_, 1, True, exchanges=(exchange,))
    messages = [PROPOSAL, Entry("pilot", 3, 4, plan), Heartbeat("pilot", 2)]
    assert through(*messages) == messages
    assert through(PROPOSAL)[0].source is Source.POLICY


@pytest.mark.parametrize("data", [b"", bytes(4), packet(("reset",))])
def test_a_good_checksum_on_nonsense_is_damage(data):
    assert [type(each) for each in codec.decode(data)] == [Damage]


def test_half_a_surrogate_pair_costs_only_itself():
    (state,) = through(State(0, 0, {"x": np.ones(2)}, "bad \udcff byte"))
    assert (state.fault, state.readings["x"].tolist()) == ("bad ? byte", [1, 1])


@given(st.data())
def test_any_flipped_bit_or_lost_end_is_damage(data):
    whole = bytearray(codec.encode(PROPOSAL))
    at = data.draw(st.integers(0, len(whole) - 1))
    assert [type(each) for each in codec.decode(whole[:at])] == [Damage]
    whole[at] ^= 1 << data.draw(st.integers(0, 7))
    assert "checksum" in codec.decode(whole)[0].text


@pytest.mark.parametrize(
    ("row", "named"),
    [
        (("luck", {}, None), "luck"),
        (("reset", {"episode": 2**63}, None), "episode"),
        (("reset", {"episode": "first"}, None), "episode"),
        (("reset", {}, None), "episode"),
        (("reset", {"episode": 0}, ("nowhere", 1, 2)), "nowhere"),
        (("withdrawal", {}, ("gate", 1, 2)), "no place in the journal"),
        (("scenery", {"episode": 0, "parts": {"x": ("|O", [1], bytes(8))}}, None), "no type"),
        (("scenery", {"episode": 0, "parts": {"x": ("<f8", [2], bytes(8))}}, None), "shape"),
        (("scenery", {"episode": 0, "parts": {"x": ("<f3", [1], bytes(3))}}, None), "f3"),
    ],
)
def test_a_confused_peer_is_refused_by_name(row, named):
    (damage,) = codec.decode(packet(row))
    assert named in damage.text


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (State(0, 0, {"x": np.array(["a"])}), "array of numbers"),
        (State(2**70, 0, {}), "could not be sent"),
        (Notice("warning", "x" * codec.LARGEST_PACKET_BYTES), "bytes, past"),
    ],
    ids=["text", "integer", "size"],
)
def test_what_cannot_be_sent_arrives_as_damage(message, named):
    (damage,) = through(message)
    assert named in damage.text

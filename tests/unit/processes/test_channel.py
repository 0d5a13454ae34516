"""A channel never waits, and loses nothing in silence."""

import socket

import numpy as np
import pytest

from twinpilot.processes import channel
from twinpilot.processes.channel import Channel, frame
from twinpilot.runtime.messages import Damage, Text
from twinpilot.runtime.types import State

IMAGE = np.random.default_rng(0).random((480, 640))


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield ours, theirs


def carried(sender, receiver):
    messages = receiver.receive()
    while sender.has_backlog:
        sender.flush()
        messages += receiver.receive()
    return messages


def test_images_come_whole_and_in_order(ends):
    sender, receiver = map(Channel, ends)
    for stamp_ns in range(8):
        sender.send(State(0, stamp_ns, {"camera": IMAGE}))
    sender.send(Text("done"))
    *states, last = carried(sender, receiver)
    assert ([each.stamp_ns for each in states], last) == (list(range(8)), Text("done"))
    assert all(np.array_equal(each.readings["camera"], IMAGE) for each in states)


def test_what_nobody_reads_gives_way_to_named_damage(ends, monkeypatch):
    monkeypatch.setattr(channel, "LONGEST_BACKLOG_BYTES", 4 * IMAGE.nbytes)
    sender, receiver = map(Channel, ends)
    for stamp_ns in range(20):
        sender.send(State(0, stamp_ns, {"camera": IMAGE}))
    messages = carried(sender, receiver)
    assert ([type(each) for each in messages].count(Damage), messages[-1].stamp_ns) == (1, 19)


def test_a_damaged_message_costs_only_itself_and_a_damaged_length_the_channel(ends):
    receiver, good = Channel(ends[1]), frame(Text("good"))
    ends[0].sendall(good[:-1] + b"?" + good + b"\xff\xff\xff\xff" + good)
    assert [type(each) for each in receiver.receive()] == [Damage, Text, Damage]
    assert receiver.closed


def test_last_words_are_read_after_the_other_side_has_left(ends):
    sender, receiver = map(Channel, ends)
    receiver.send(Text("never read"))
    sender.send(Text("goodbye"))
    sender.close()
    assert (receiver.receive(), receiver.closed) == ([Text("goodbye")], True)
    receiver.send(Text("to nobody"))
    assert not receiver.has_backlog

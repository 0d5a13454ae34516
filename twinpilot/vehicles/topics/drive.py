"""A recorded drive: the states that a scenario would have had."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import State
from twinpilot.vehicles.topics.bag import Bag
from twinpilot.vehicles.topics.fields import StateSource, type_name

OPTIONAL_TOPICS = ("range_down", "range_up", "/tf_static", "goal_pose")


def states_in(bag: Bag, source: StateSource, renamed: Mapping[str, str]) -> Iterator[State]:
    """In the order in which their messages were recorded."""
    if not bag.types:
        raise InputError(f"{bag.path}: the bag holds no messages")
    ours = {}
    for name, kind in source.topics.items():
        if topic := bag.topic_for(theirs := renamed.get(name, name)):
            _check_type(bag, topic, kind)
            ours[topic] = name
        elif name not in OPTIONAL_TOPICS:
            raise InputError(f"{bag.path}: it has no topic '{theirs}'; {_advice(bag, name, kind)}")
    for topic, message, at_ns in bag.messages({t: source.topics[n] for t, n in ours.items()}):
        if state := source.receive(ours[topic], message, at_ns):
            yield state


def _advice(bag: Bag, name: str, kind: type | str) -> str:
    if alike := [topic for topic, held in bag.types.items() if held == type_name(kind)]:
        return f"set vehicle.topics.{name} to {' or '.join(alike)}"
    return f"none of its topics holds {type_name(kind)}"


def _check_type(bag: Bag, topic: str, kind: type | str) -> None:
    if bag.types[topic] != (name := type_name(kind)):
        raise InputError(f"{bag.path}: {topic} holds {bag.types[topic]}, and should hold {name}")

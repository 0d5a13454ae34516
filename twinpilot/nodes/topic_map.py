"""A robot's own topics as states and commands, by the fields that the scenario names."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.validate_full_topic_name import validate_full_topic_name
from rclpy.validate_topic_name import validate_topic_name

from twinpilot.nodes.messages import header, message_class
from twinpilot.runtime.errors import InputError, SettingError, suggest
from twinpilot.runtime.topic_map import AGES, TopicFields, TopicMap
from twinpilot.runtime.types import NO_EPISODE, FloatArray, Readings, Setpoint, State
from twinpilot.vehicles.clock import Pacer, RobotClock
from twinpilot.vehicles.topics.images import IMAGE_TYPES, is_depth, read_depth, read_picture
from twinpilot.vehicles.topics.messages import WORLD_FRAME, stamp_ns_of, type_name

Leaf = tuple[Any, str]  # a message, and its field that holds a number or an array of them


class MappedStates:
    """Makes a state of the latest of every reading, whenever the first reading's message comes."""

    frame = WORLD_FRAME

    def __init__(self, topic_map: TopicMap, period_s: float, clock: RobotClock) -> None:
        self._sources, self._ticks, self._clock = topic_map.readings, Pacer(period_s), clock
        self.topics: dict[str, type] = {}
        for name, mapped in self._sources.items():
            key = f"domain.readings.{name}"
            message_type = _checked_type(mapped, key)
            if self.topics.setdefault(str(mapped.topic), message_type) is not message_type:
                raise SettingError(
                    f"{key}.type", f"another reading gives {mapped.topic} another type"
                )
        self._pacer, first = next(iter(self._sources.items()))
        if not hasattr(self.topics[str(first.topic)](), "header"):
            raise SettingError(
                f"domain.readings.{self._pacer}",
                "the first reading sets the pace, so its message needs a header; put another first",
            )
        self._problems: dict[str, str] = {}
        self._latest: dict[str, tuple[FloatArray, int]] = {}

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        paced = False
        for name, mapped in self._sources.items():
            if mapped.topic == topic and self._take(name, message, now_ns):
                paced |= name == self._pacer
        if paced:
            self._clock.note(stamp_ns := stamp_ns_of(message), now_ns)
            if self._ticks.is_tick(stamp_ns):
                fault = next(filter(None, self._problems.values()), "")
                return State(NO_EPISODE, stamp_ns, self._readings(now_ns), fault)
        return None

    def _take(self, name: str, message: Any, now_ns: int) -> bool:
        """Read a message, and say whether it is about this reading."""
        try:
            values, self._problems[name] = _values(message, self._sources[name]), ""
        except InputError as error:
            self._problems[name] = f"{name}: {error}"
            return True
        if values is not None:
            self._latest[name] = values, now_ns
        return values is not None

    def _readings(self, now_ns: int) -> Readings:
        readings, ages_s = {}, []
        for name, mapped in self._sources.items():
            values, received_ns = self._latest.get(name, (np.zeros(mapped.count), -math.inf))
            age_s = (now_ns - received_ns) * 1e-9
            if age_s > mapped.max_age and mapped.default is not None:
                values, age_s = np.full(mapped.count, mapped.default), 0.0
            readings[name] = values
            ages_s.append(age_s)
        return readings | {AGES: np.array(ages_s)}


class MappedCommand:
    """Writes a setpoint into the fields that the scenario names."""

    def __init__(self, mapped: TopicFields, extremes: Iterable[Setpoint]) -> None:
        self._mapped, self.topic = mapped, str(mapped.topic)
        self.message_type = _checked_type(mapped, "domain.command")
        try:
            for setpoint in extremes:
                self.encode(setpoint, 0)
        except (AssertionError, OverflowError, TypeError, ValueError) as error:
            raise SettingError(
                "domain.command.field", f"it cannot hold the command ({error})"
            ) from None

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any:
        message, left = self.message_type(), [float(value) for value in setpoint]
        if hasattr(message, "header"):
            message.header = header(stamp_ns, frame="")
        if self._mapped.names and hasattr(message, "name"):
            message.name = list(self._mapped.names)
        for owner, field in _leaves(message, self._mapped):
            kind = owner.get_fields_and_field_types()[field]
            number = (
                float if "float" in kind or "double" in kind else bool if "bool" in kind else round
            )
            count = len(left) if kind.startswith("sequence") else np.size(getattr(owner, field))
            if not 0 < count <= len(left):
                raise ValueError(f"it has room for more than {len(setpoint)} values")
            taken, left = [number(value) for value in left[:count]], left[count:]
            if integer := re.search(r"u?int\d+", kind):
                room = np.iinfo(integer[0])
                if not room.min <= min(taken) <= max(taken) <= room.max:
                    raise ValueError(f"{taken} does not fit in {integer[0]}")
            setattr(owner, field, taken if np.ndim(getattr(owner, field)) else taken[0])
        if left:
            raise ValueError(f"it has room for fewer than {len(setpoint)} values")
        return message


def _values(message: Any, mapped: TopicFields) -> FloatArray | None:
    """Read the named fields, or return None for a message that is about other joints."""
    if _is_image(message, mapped):
        return _pixels(message, mapped.count).astype(np.float64).ravel()
    parts = [np.ravel(getattr(owner, field)) for owner, field in _leaves(message, mapped)]
    values = np.concatenate(parts).astype(np.float64)
    if mapped.names is None or not hasattr(message, "name"):
        return values
    by_name = dict(zip(message.name, values, strict=False))
    if not by_name.keys() >= set(mapped.names):
        return None
    return np.array([by_name[name] for name in mapped.names])


def _is_image(message: Any, mapped: TopicFields) -> bool:
    """Tell whether a reading is an image's pixels. One of as many values as bytes is its bytes."""
    is_data = type_name(type(message)) in IMAGE_TYPES and mapped.field == ("data",)
    return is_data and (hasattr(message, "format") or len(message.data) != mapped.count)


def _pixels(message: Any, count: int) -> NDArray[Any]:
    """Read a depth image in metres, with 0 where it has none, or else grey or colour."""
    if is_depth(message):
        pixels: NDArray[Any] = np.nan_to_num(read_depth(message), posinf=0, neginf=0)
    else:
        pixels = read_picture(message)
    if pixels.size != count:
        shape = " by ".join(map(str, pixels.shape))
        raise InputError(f"the image has {shape} values; set its reading's size to {pixels.size}")
    return pixels


def _leaves(message: Any, mapped: TopicFields) -> Iterator[Leaf]:
    for path in mapped.field:
        *parents, last = path.split(".")
        owner = message
        for parent in parents:
            owner = getattr(owner, parent)
        yield from _expanded(owner, last)


def _expanded(owner: Any, field: str) -> Iterator[Leaf]:
    """Yield the fields of a vector or a quaternion, in the order of its definition."""
    value = getattr(owner, field)
    if hasattr(value, "get_fields_and_field_types"):
        for inner in value.get_fields_and_field_types():
            yield from _expanded(value, inner)
    else:
        yield owner, field


def check_topic_name(topic: str, key: str, kind: str = "topic") -> None:
    """Check the name of a topic, or of a service, which has the same rules."""
    try:
        validate_topic_name(topic)
        validate_full_topic_name(expand_topic_name(topic, "node", "/"))
    except (InvalidTopicNameException, ValueError):
        raise SettingError(key, f"'{topic}' is not a valid {kind} name") from None


def _checked_type(mapped: TopicFields, key: str) -> type:
    if not (mapped.topic and mapped.type and mapped.field):
        raise SettingError(key, "on a ROS robot it needs a topic, a type and a field")
    check_topic_name(mapped.topic, f"{key}.topic")
    message_type = message_class(mapped.type, f"{key}.type")
    _check_fields(message_type(), mapped, f"{key}.field")
    return message_type


def _check_fields(message: Any, mapped: TopicFields, key: str) -> None:
    for path in mapped.field:
        owner = message
        for part in path.split("."):
            fields: dict[str, str] = getattr(owner, "get_fields_and_field_types", dict)()
            if part not in fields:
                hint = suggest(part, fields) if fields else "fields within arrays cannot be mapped"
                raise SettingError(key, f"{mapped.type} has no '{path}'; {hint}")
            owner = getattr(owner, part)
    for owner, field in _leaves(message, mapped):
        kind = owner.get_fields_and_field_types()[field]
        if "/" in kind or "string" in kind or "octet" in kind:
            raise SettingError(key, f"'{field}' is a {kind}, not numbers")

"""Where on a robot's own topics a domain's readings and command are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from twinpilot.runtime.settings import Count, Number, Numbers, Settings

AGES = "ages"  # the reading that says how old each of the others is, in seconds
MOST_VALUES = 1 << 20

Fields = Annotated[tuple[str, ...], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]


class TopicFields(Settings):
    """Names some fields of a topic. `names` picks values by the message's own `name` list."""

    topic: str | None = Field(default=None, min_length=1)
    type: str | None = None
    field: Fields = ()
    names: tuple[str, ...] | None = Field(default=None, min_length=1)
    size: Count = Field(default=0, ge=0, le=MOST_VALUES)

    @property
    def count(self) -> int:
        return self.size or len(self.names or ())

    def check_lengths(self, *keys: str) -> None:
        if self.count == 0:
            raise ValueError("give its size, or its names")
        if self.names and not self.count == len(self.names) == len(set(self.names)):
            raise ValueError(f"names should be {self.count} different names")
        for key in keys:
            if len(getattr(self, key) or [0]) not in (1, self.count):
                raise ValueError(f"{key} should be one number, or {self.count}")


class ReadingTopic(TopicFields):
    """Says where a reading is. Past `max_age`, `default` stands in, or else the state is bad."""

    max_age: Number = Field(default=0.15, gt=0)
    default: Numbers | None = None


class TopicMap(NamedTuple):
    """Holds the topics of a robot's readings and command. The first reading sets the pace."""

    readings: Mapping[str, ReadingTopic]
    command: TopicFields

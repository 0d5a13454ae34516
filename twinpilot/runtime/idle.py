"""Lets a domain or a vehicle say which of its settings can have no effect."""

from __future__ import annotations

from typing import NamedTuple

from pydantic import BaseModel


class Idle(NamedTuple):
    """A rule that `keys` have no effect, because of the keys in `causes`.

    `why` completes "since ...". With `switched_off`, the cause is a part that is off, whose keys
    may wait for it to be on again. With `for_now`, the rule holds for this command alone, so the
    keys may stand in a scenario's file.
    """

    keys: tuple[str, ...]
    why: str
    causes: tuple[str, ...] = ()
    switched_off: bool = False
    for_now: bool = False


def changed(settings: BaseModel, block: str, *names: str) -> tuple[str, ...]:
    """Return the dotted keys of the named fields that are neither null nor at their default."""
    fields = type(settings).model_fields
    return tuple(
        f"{block}.{name}".lstrip(".")
        for name in names
        if getattr(settings, name)
        not in (None, fields[name].get_default(call_default_factory=True))
    )

"""How a part says that some of its settings can have no effect."""

from __future__ import annotations

from typing import NamedTuple

from pydantic import BaseModel


class Idle(NamedTuple):
    """`keys` have no effect because of the keys in `causes`. `why` completes "since ...".

    With `switched_off`, the cause is a part that is off, whose keys may wait for it to be on again.
    With `for_now`, it holds for this command alone, so the keys may stand in a scenario's file.
    """

    keys: tuple[str, ...]
    why: str
    causes: tuple[str, ...] = ()
    switched_off: bool = False
    for_now: bool = False


def changed(settings: BaseModel, block: str, *names: str) -> tuple[str, ...]:
    """The dotted keys of those of the fields that are neither null nor at their default."""
    fields = type(settings).model_fields
    return tuple(
        f"{block}.{name}".lstrip(".")
        for name in names
        if getattr(settings, name)
        not in (None, fields[name].get_default(call_default_factory=True))
    )

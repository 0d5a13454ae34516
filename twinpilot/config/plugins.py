"""Finds a plug-in by entry point or by `module:name`. The shipped ones come in the same way."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from twinpilot.extras import explaining_dependencies
from twinpilot.runtime.errors import InputError, SettingError, suggest


def load_plugin(kind: str, name: str, key: str, built_in: Iterable[str] = ()) -> Any:
    """Import the function or class that a setting names.

    `kind` is the group of entry points, as in `twinpilot.domains`, and `key` is the setting.
    """
    group = f"twinpilot.{kind}"
    known = {point.name: point for point in entry_points(group=group)}
    if ":" not in name and name not in known:
        hint = (
            suggest(name, [*known, *built_in])
            if known
            else "install its package, or write module:name"
        )
        raise SettingError(key, f"'{name}' is unknown; {hint}")
    try:
        with explaining_dependencies():
            plugin = (known.get(name) or EntryPoint(name, name, group)).load()
    except InputError:
        raise
    except (ImportError, AttributeError, AssertionError, TypeError, ValueError) as error:
        problem = f"'{name}' cannot be imported ({error}); is it installed, or on PYTHONPATH?"
        raise SettingError(key, problem) from None
    if not callable(plugin):
        raise SettingError(key, f"'{name}' is not a function or a class")
    return plugin

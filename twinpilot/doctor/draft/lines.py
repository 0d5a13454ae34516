"""Writes settings as YAML, a line for each with its comment. A robot's names stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from twinpilot.config.marks import MARK
from twinpilot.yaml_text import parse_yaml

MOST_NAMED, LONGEST_NAME = 4, 80
COMMENT_COLUMN = 24
_BARE = re.compile(r"[A-Za-z/][\w/]*", re.ASCII)


class Line(NamedTuple):
    """Holds a setting by its dotted key. The note of a guess says how to measure it."""

    key: str
    value: Any
    note: str = ""
    is_guess: bool = False


def guess(key: str, value: Any, how: str) -> Line:
    return Line(key, value, how, is_guess=True)


def quoted(name: str) -> str:
    """Spell a name so that it is one piece of text, as a value, in a comment and on a terminal."""
    if _BARE.fullmatch(name) and parse_yaml(name, "a name") == name:
        return name
    return f'"{"".join(map(_escaped, name))}"'


def named(names: Sequence[str]) -> str:
    """List a few names, for a comment or a message."""
    listed = ", ".join(quoted(each[:LONGEST_NAME]) for each in names[:MOST_NAMED])
    return f"{listed} and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else listed


def alternatives(names: Sequence[str]) -> str:
    return f"also seen: {named(names)}" if names else ""


def as_yaml(lines: Iterable[Line]) -> str:
    """Nest the lines under their blocks, which come in the order of their first lines."""
    tree: dict[str, Any] = {}
    for line in lines:
        *parents, last = line.key.split(".")
        block = tree
        for parent in parents:
            block = block.setdefault(parent, {})
        block[last] = line
    return "\n".join("".join(_rows({key: inner}, "")) for key, inner in tree.items())


def _rows(block: dict[str, Any], indent: str) -> Iterator[str]:
    for key, inner in sorted(block.items(), key=lambda item: isinstance(item[1], dict)):
        if isinstance(inner, dict):
            yield f"{indent}{key}:\n"
            yield from _rows(inner, f"{indent}  ")
            continue
        row = f"{indent}{key}: {_spelt(inner.value)}"
        note = f"{MARK}: {inner.note}" if inner.is_guess else inner.note
        yield f"{row:{COMMENT_COLUMN}}  # {note}\n" if note else f"{row}\n"


def _spelt(value: Any) -> str:
    match value:
        case str():
            return quoted(value)
        case list() | tuple():
            return f"[{', '.join(map(_spelt, value))}]"
        case None:
            return "null"
        case bool() | dict():
            return str(value).lower()
    return f"{round(float(value), 3) + 0:g}"


def _escaped(character: str) -> str:
    if character.isalnum() or character in " _/.-":
        return character
    code = ord(character)
    return f"\\x{code:02x}" if code < 0x100 else f"\\U{code:08x}"

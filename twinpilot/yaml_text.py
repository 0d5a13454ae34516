"""Reads YAML into plain data, and turns each mistake in it into one message with its line.

ruamel.yaml parses the text as YAML 1.2. Files of format version 1 may also hold what YAML 1.1 reads
differently, such as `yes` for true, and those spellings keep their meaning.
"""

from __future__ import annotations

import re
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from twinpilot.files import read_text
from twinpilot.runtime.errors import InputError

LARGEST_FILE_BYTES = 32 * 1024
MOST_VALUES = 4000

# What comes along with text that is copied out of a web page, or with files that are joined.
_INVISIBLE = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{ZERO WIDTH SPACE}": "", "\N{BOM}": ""})
# Valid YAML that the parser refuses: a tab that does not indent, and `{dock:[1, 2]}`.
_INDENT_OR_TAB = re.compile(r"^(?P<indent>[ \t]*)(?=[^\s#])|\t", re.MULTILINE)
_KEY_BEFORE_BRACKET = re.compile(r"[{,][\w\s.-]+:(?=[\[{},])")

# Text to YAML 1.2, but to YAML 1.1 a boolean, or a number in base 60 such as 1:30.
_VALUE_IN_1_1 = re.compile(r"[Yy]es|YES|[Oo]n|ON|[Nn]o|NO|[Oo]ff|OFF|[1-9]\d*(:[0-5]?\d)+(\.\d*)?")
_KEY_JOINED_TO_VALUE = re.compile(r"[\w.]+(:([-.\d[{]|true|false)| *=)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")

# Each key is a part of the parser's own message.
_ADVICE = {
    "character '\\t'": "indent with spaces, not tabs",
    "character '`'": "a value cannot begin with `; remove the lines of ``` that came with the text",
    "mapping values are not": "check the indentation and the line above; or quote text with ': '",
    "another document": "a second document begins here; remove the ---",
    "unknown escape": "a backslash in double quotes is an escape; use single quotes",
    "expected escape": "a backslash in double quotes is an escape; use single quotes",
}


class _Empty(Enum):
    EMPTY = "empty"


EMPTY = _Empty.EMPTY
"""In settings, this is the value of a key with nothing after it. Only a written `null` is None."""


def read_yaml(file: Path, *, settings: bool = False, most_bytes: int = LARGEST_FILE_BYTES) -> Any:
    """Read a file as `parse_yaml` reads text."""
    too_large = f"a YAML file may have at most {most_bytes // 1024} KiB"
    text = read_text(file, most_bytes, too_large).translate(_INVISIBLE)
    text = _INDENT_OR_TAB.sub(lambda gap: " " if gap["indent"] is None else gap[0], text)
    return parse_yaml(text, str(file), settings=settings)


def parse_yaml(text: str, where: str, *, settings: bool = False) -> Any:
    """Return the text as numbers, text, lists and dicts. `where` is what messages call it.

    With `settings`, a key with nothing after it is `EMPTY`, and the slips that would silently
    change a setting are refused.
    """
    try:
        return _Document(_KEY_BEFORE_BRACKET.sub(r"\g<0> ", text), settings).read()
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem or error.context)
        advice = next((ours for theirs, ours in _ADVICE.items() if theirs in problem), problem)
        raise InputError(f"{where}{line}: {advice}") from None
    except RecursionError:
        raise InputError(f"{where}: it is nested too deeply, or contains itself") from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{where}: this is not YAML ({cause})") from None


def without_empty(value: Any) -> Any:
    """Return a copy that lacks every key, at any depth, whose value is `EMPTY`."""
    if isinstance(value, dict):
        return {key: without_empty(each) for key, each in value.items() if each is not EMPTY}
    return [without_empty(each) for each in value] if isinstance(value, list) else value


class _Document:
    """Builds plain data from the parser's nodes, which know their line."""

    def __init__(self, text: str, settings: bool) -> None:
        self._text, self._settings, self._count = text, settings, 0
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.composer.warn_double_anchors = False  # YAML 1.2 allows them

    def read(self) -> Any:
        root = self._yaml.compose(self._text)
        return None if root is None else self._value(root)

    def _value(self, node: Node) -> Any:
        self._count += 1  # aliases and merges let a small file stand for a huge tree
        if self._count > MOST_VALUES:
            raise MarkedYAMLError(problem=f"it holds more than {MOST_VALUES} values")
        match node, self._kind(node):
            case MappingNode(), "map":
                return self._mapping(node)
            case SequenceNode(), "seq":
                self._refuse_decimal_comma(node)
                return [self._value(each) for each in node.value]
            case ScalarNode(), "str" | "timestamp":  # nobody means a date object
                return _whole_characters(node)
            case ScalarNode(), "null" | "bool" | "int" | "float":
                return self._scalar(node)
        raise _mistake(node, "only numbers, text, lists and mappings are allowed")

    def _kind(self, node: Node) -> str:
        """Return the name of the node's tag, which for `yes` or `1:30` is that of YAML 1.1."""
        if self._is_value_in_1_1(node):
            return "bool" if node.value.isalpha() else "float"
        return str(node.tag).removeprefix("tag:yaml.org,2002:")

    def _is_value_in_1_1(self, node: Node) -> bool:
        if not (_is_unquoted(node) and _VALUE_IN_1_1.fullmatch(node.value)):
            return False
        return "!!str" not in self._text[node.start_mark.index : node.end_mark.index]

    def _scalar(self, node: Node) -> Any:
        try:
            if self._is_value_in_1_1(node):
                value = YAML(typ="safe", pure=True).load(f"%YAML 1.1\n--- {node.value}")
            else:
                value = self._yaml.constructor.construct_object(node)
            float(value or 0)  # which most readers will do, and a huge integer overflows
        except (ArithmeticError, LookupError, ValueError):  # the library trusts a written tag
            problem = f"{node.value!r:.40} cannot be read as {self._kind(node)}"
            raise _mistake(node, problem) from None
        return value

    def _mapping(self, node: Node) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            name = self._name(key)
            if name in own:
                raise _mistake(key, f"the key '{name}' is given twice; keep one")
            _refuse_joined(value if value.start_mark.line > key.start_mark.line else key)
            own[name] = EMPTY if self._is_empty(key, value) else self._value(value)
        merged = own.pop("<<", [])
        blocks = merged if isinstance(merged, list) else [merged]
        if not all(isinstance(block, dict) for block in blocks):
            raise _mistake(node, "`<<` merges a mapping, or a list of mappings")
        return {name: value for block in (*blocks[::-1], own) for name, value in block.items()}

    def _name(self, key: Node) -> str:
        if not isinstance(key, ScalarNode):
            raise _mistake(key, "a key should be text, and not a list or a mapping")
        if self._kind(key) not in ("str", "timestamp", "merge"):
            raise _mistake(key, f"the key {key.value:.40} is not text; put it in quotes")
        return _whole_characters(key)

    def _is_empty(self, key: Node, value: Node) -> bool:
        if not self._settings or self._kind(value) != "null" or value.value:
            return False
        # To YAML, `{say: go, then stop}` has a key `then stop`, which must not pass for a heading.
        if not self._text[key.end_mark.index :].lstrip().startswith(":"):
            advice = "put a colon and a space after a key, or quote text with commas"
            raise _mistake(key, f"{advice}; {key.value!r:.40} has no value")
        return True

    def _refuse_decimal_comma(self, node: SequenceNode) -> None:
        """To YAML, `[12, -4,5]` is three numbers. Only the spaces show that two were meant."""
        all_numbers = all(self._kind(each) in ("int", "float") for each in node.value)
        if not (self._settings and node.flow_style and all_numbers):
            return
        written = self._text[node.start_mark.index + 1 : node.end_mark.index - 1]
        numbers = [each.strip() for each in re.split(r",(?!\d)", written.strip().rstrip(","))]
        meant = next(filter(_DECIMAL_COMMA.fullmatch, numbers), None)
        if meant and len(numbers) > 1:
            raise _mistake(
                node,
                f"'{meant}' looks like a decimal comma; write {meant.replace(',', '.')}, "
                f"or for two numbers {meant.replace(',', ', ')}",
            )


def _whole_characters(node: Node) -> str:
    """An escape can spell what no file name can hold, or as in JSON a character in two halves."""
    text: str = node.value
    if "\0" not in text:
        with suppress(UnicodeError):
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
    raise _mistake(node, f"{text!a:.40} has an escape that is no character; use single quotes")


def _refuse_joined(node: Node) -> None:
    """`lanes:4` is one word to YAML, and would be refused later as a name that does not exist."""
    if _is_unquoted(node) and _KEY_JOINED_TO_VALUE.match(node.value):
        raise _mistake(
            node,
            "put a colon and a space between a key and its value, like `lanes: 4`; "
            f"or if {node.value!r:.40} is one value, put it in quotes",
        )


def _is_unquoted(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _mistake(node: Node, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)

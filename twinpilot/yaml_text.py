"""YAML as people write it, with the mistakes that PyYAML lets through turned into messages."""

from __future__ import annotations

import re
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

import yaml

from twinpilot.files import read_text
from twinpilot.runtime.errors import InputError

LARGEST_FILE_BYTES = 32 * 1024
MOST_VALUES = 4000

# What comes along with text that is copied out of a web page, or with files that are joined.
_UNSEEN = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{ZERO WIDTH SPACE}": "", "\N{BOM}": ""})
_INDENT_OR_TAB = re.compile(r"^(?P<indent>[ \t]*)(?=[^\s#])|\t", re.MULTILINE)
_KEY_AND_VALUE_IN_ONE = re.compile(r"[\w.]+(:([-.\d[{]|true|false)| *=)")
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
# By how PyYAML words the problem.
_PLAIN_WORDS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "a value cannot begin with `; remove the lines of ``` that came with the text",
    "mapping values are not": "check the indentation and the line above; or quote text with ': '",
    "another document": "a second document begins here; remove the ---",
    "escape": "a backslash in double quotes is an escape; use single quotes",
}


class _Empty(Enum):
    EMPTY = "empty"


EMPTY = _Empty.EMPTY
"""In settings, the value of a key with nothing after it. Only a written `null` is None."""


def _wrong(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _whole_characters(node: yaml.Node, text: str) -> str:
    """An escape can spell what no file name can hold, or as in JSON a character in two halves."""
    if "\0" not in text:
        with suppress(UnicodeError):
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
    raise _wrong(node, f"{text!a:.40} has an escape that is no character; use single quotes")


def _refuse_joined(node: yaml.Node) -> None:
    """`lanes:4` is one word to YAML, and would be refused later as a name that does not exist."""
    is_bare = isinstance(node, yaml.ScalarNode) and not node.style
    if is_bare and _KEY_AND_VALUE_IN_ONE.match(node.value):
        raise _wrong(
            node,
            "put a colon and a space between a key and its value, like `lanes: 4`; "
            f"or if {node.value!r:.40} is one value, put it in quotes",
        )


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """Aliases and merges let a small file stand for a huge tree, so it is counted first."""
        waiting, count = [node], 1
        while waiting and count <= MOST_VALUES:
            if not isinstance(each := waiting.pop(), yaml.ScalarNode):
                pairs = each.value if isinstance(each, yaml.MappingNode) else enumerate(each.value)
                for key, child in pairs:
                    if isinstance(key, yaml.CollectionNode):
                        raise _wrong(key, "a key should be text, and not a list or a mapping")
                    waiting.append(child)
                count += len(each.value)
        if count > MOST_VALUES:
            problem = f"it holds more than {MOST_VALUES} values, or contains itself"
            raise yaml.MarkedYAMLError(problem=problem)
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep)
            if isinstance(value, int):
                float(value)  # which most readers will do
        except (ArithmeticError, LookupError, ValueError):  # PyYAML trusts a value to fit its tag
            kind = node.tag.rpartition(":")[2]
            raise _wrong(node, f"{node.value!r:.40} cannot be read as {kind}") from None
        return _whole_characters(node, value) if isinstance(value, str) else value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value in seen:
                raise _wrong(key, f"the key '{key.value}' is given twice; keep one")
            seen.add(key.value)
            _refuse_joined(value if value.start_mark.line > key.start_mark.line else key)
        return super().construct_mapping(node, deep)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> int:
        is_padded = re.fullmatch(r"[-+]?0[\d_]+", node.value)
        return int(node.value) if is_padded else super().construct_yaml_int(node)


# YAML 1.1 reads `1e-3` as text, `010` as 8 and a bare date as a date; nobody means any of them.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


class _SettingsLoader(_Loader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        for key, value in node.value:
            if value.tag == "tag:yaml.org,2002:null" and not value.value:
                _refuse_lone(key, value.start_mark)
                value.tag = "!empty"
        return node

    def compose_sequence_node(self, anchor: Any) -> yaml.SequenceNode:
        node = super().compose_sequence_node(anchor)
        _refuse_decimal_comma(node)
        return node


_SettingsLoader.add_constructor("!empty", lambda *_: EMPTY)


def _refuse_decimal_comma(node: yaml.SequenceNode) -> None:
    """To YAML, `[12, -4,5]` is three numbers. Only the spaces show that two were meant."""
    if not node.flow_style or any(each.tag not in _NUMBER_TAGS for each in node.value):
        return
    start: Any = node.start_mark
    written = start.buffer[start.pointer + 1 : node.end_mark.index - 1]
    numbers = [each.strip() for each in re.split(r",(?!\d)", written.strip().rstrip(","))]
    meant = next(filter(_DECIMAL_COMMA.fullmatch, numbers), None)
    if meant and len(numbers) > 1:
        raise _wrong(
            node,
            f"'{meant}' looks like a decimal comma; write {meant.replace(',', '.')}, "
            f"or for two numbers {meant.replace(',', ', ')}",
        )


def _refuse_lone(key: yaml.Node, after: Any) -> None:
    """To YAML, `{say: go, then stop}` has a key `then stop`, which must not pass for a heading."""
    if isinstance(key, yaml.ScalarNode) and after.buffer[after.pointer - 1] != ":":
        lone = f"{key.value!r:.40} has no value"
        raise _wrong(key, f"put a colon and a space after a key, or quote text with commas; {lone}")


def parse_yaml(text: str, where: str, *, settings: bool = False) -> Any:
    try:
        value = yaml.load(text, _SettingsLoader if settings else _Loader)
        _check_plain(value, where)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem)
        if isinstance(error, yaml.scanner.ScannerError | yaml.composer.ComposerError):
            problem = next((ours for its, ours in _PLAIN_WORDS.items() if its in problem), problem)
        raise InputError(f"{where}{line}: {problem}") from None
    except RecursionError:
        raise InputError(f"{where}: it is nested too deeply") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{where}: this is not YAML ({str(error).splitlines()[0]})") from None
    return value


def read_yaml(file: Path, *, settings: bool = False) -> Any:
    too_large = f"a YAML file may have at most {LARGEST_FILE_BYTES // 1024} KiB"
    text = read_text(file, LARGEST_FILE_BYTES, too_large).translate(_UNSEEN)
    # PyYAML refuses every tab, where YAML itself refuses only those that indent.
    text = _INDENT_OR_TAB.sub(lambda gap: " " if gap["indent"] is None else gap[0], text)
    return parse_yaml(text, str(file), settings=settings)


def without_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_empty(each) for key, each in value.items() if each is not EMPTY}
    return [without_empty(each) for each in value] if isinstance(value, list) else value


def _check_plain(value: Any, where: str) -> None:
    if isinstance(value, dict):
        for key, child in value.items():
            if not isinstance(key, str):
                raise InputError(f"{where}: the key {key} is not text; put it in quotes")
            _check_plain(child, where)
    elif isinstance(value, list):
        for child in value:
            _check_plain(child, where)
    elif not isinstance(value, str | int | float | _Empty | None):
        raise InputError(f"{where}: only numbers, text, lists and mappings are allowed")

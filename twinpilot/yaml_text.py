"""YAML as people write it, with the mistakes that PyYAML lets through turned into messages."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from twinpilot.files import read_text
from twinpilot.runtime.errors import InputError

LARGEST_FILE_BYTES = 32 * 1024
MOST_VALUES = 4000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice; keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads `1e-3` as text and a bare date as a date; nobody means either.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse_yaml(text: str, where: str) -> Any:
    try:
        value = yaml.load(text, _Loader)
        _check_plain(value, where, [MOST_VALUES])
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise InputError(f"{where}{line}: {problem}") from None
    except RecursionError:
        raise InputError(f"{where}: it is nested too deeply, or contains itself") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{where}: this is not YAML ({str(error).splitlines()[0]})") from None
    return value


def read_yaml(file: Path) -> Any:
    too_large = f"a YAML file may have at most {LARGEST_FILE_BYTES // 1024} KiB"
    text = read_text(file, LARGEST_FILE_BYTES, too_large)
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # from text copied out of a web page
    # PyYAML refuses a tab before a comment or at the end of a line, which YAML itself allows.
    text = re.sub(r"[ \t]+(?=#|\r?$)", lambda gap: gap[0].replace("\t", " "), text, flags=re.M)
    return parse_yaml(re.sub(r"(?<=:)\t+", " ", text), str(file))


def _check_plain(value: Any, where: str, budget: list[int]) -> None:
    """Aliases can make a small file stand for a huge tree, so the values are counted."""
    budget[0] -= 1
    if budget[0] < 0:
        raise InputError(f"{where}: it holds more than {MOST_VALUES} values")
    if isinstance(value, dict):
        for key, child in value.items():
            if not isinstance(key, str):
                raise InputError(f"{where}: the key {key} is not text; put it in quotes")
            _check_plain(child, where, budget)
    elif isinstance(value, list):
        for child in value:
            _check_plain(child, where, budget)
    elif not isinstance(value, str | int | float | None):
        raise InputError(f"{where}: only numbers, text, lists and mappings are allowed")

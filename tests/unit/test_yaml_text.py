"""Each spelling that a file of format version 1 may hold keeps its meaning."""

import pytest

from twinpilot.runtime.errors import InputError
from twinpilot.yaml_text import EMPTY, parse_yaml, read_yaml


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("[yes, Yes, ON, on, true]", [True] * 5),
        ("[no, NO, Off, off, False]", [False] * 5),
        ("[y, n, 'no', !!str off, nO]", ["y", "n", "no", "off", "nO"]),
        ("[1e-3, 1E3, 010, 1_000, 0x10]", [0.001, 1000.0, 10, 1000, 16]),
        ("[1:30, 1:00:05.5, '1:30']", [90, 3605.5, "1:30"]),
        ("2024-01-31", "2024-01-31"),
        ("{dock:[1, 2],pad B:{x: 1}}", {"dock": [1, 2], "pad B": {"x": 1}}),
        ("{a:, b: ~, c:}", {"a": EMPTY, "b": None, "c": EMPTY}),
        ("udpin:[::]:14540", "udpin:[::]:14540"),
        ("{b: 1, <<: [{b: 2, c: 2}, {c: 3, d: 3}]}", {"c": 2, "d": 3, "b": 1}),
    ],
)
def test_a_spelling_keeps_its_meaning(written, meant):
    assert repr(parse_yaml(f"key: {written}", "file", settings=True)["key"]) == repr(meant)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &a {b: 1}\nc: {<<: *a, d: 1, d: 2}", "line 2: the key 'd' is given twice"),
        ("a: {<<: 1}", "line 1: `<<` merges a mapping"),
        ("a:\n  on: 1", "line 2: the key on is not text; put it in quotes"),
        ("a:\n  7: 1", "line 2: the key 7 is not text"),
        ("a: !!binary aGk=", "line 1: only numbers, text"),
        ("%YAML 1.3\n---\na: 1", "file"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["Süd", "→°±²🚁", "Ã©", "倉庫"])
def test_text_is_never_taken_for_another_encoding(tmp_path, encoding, name):
    (tmp_path / "s.yaml").write_text(f"# coding: latin-1\nplace: {name}", encoding)
    assert read_yaml(tmp_path / "s.yaml") == {"place": name}


def test_a_windows_code_page_is_refused_and_not_guessed(tmp_path):
    (tmp_path / "s.yaml").write_text("place: Süd", "cp1252")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_yaml(tmp_path / "s.yaml")

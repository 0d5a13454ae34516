"""The manual's examples work, its links lead somewhere, and its reference is whole."""

import re
import shlex

import pytest
from support import ROOT
from support.manual import pages
from support.manual.reader import COMMAND_LINE, Reader, find_command

from twinpilot.bench import SUITES

each_page = pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.stem)


@each_page
@pytest.mark.parametrize("slow", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_reader_can_follow(page, slow, here, request, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    reader = Reader(here, request.getfixturevalue, slow=slow)
    for block in pages.blocks(page):
        reader.follow(block)
    capfd.readouterr()
    print(*(f"\nnot run: {each}" for each in reader.left_out))


@each_page
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in pages.anchors(target))

    assert [link for link in pages.links(page) if not leads_somewhere(link)] == []


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    readme, *manual = pages.PAGES
    assert {f"docs/{page.name}" for page in manual} <= set(pages.links(readme))
    shown = {(page.parent / link).resolve() for page in pages.PAGES for link in pages.links(page)}
    assert [file for file in (ROOT / "docs").rglob("*.*") if file not in shown] == []


def test_the_source_names_only_pages_that_exist():
    folders = [ROOT / name for name in ("twinpilot", "tests", "tools", "examples")]
    files = [file for top in folders for kind in ("py", "yaml") for file in top.rglob(f"*.{kind}")]
    named = {each for file in files for each in re.findall(r"docs/\w+\.md", file.read_text())}
    assert [page for page in named if not (ROOT / page).exists()] == []


def flags_of(command):
    return {flag for each in command.params for flag in each.opts if flag.startswith("--")}


def every_command(group=COMMAND_LINE, name="twinpilot"):
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from every_command(command, f"{name} {word}")
        else:
            yield f"{name} {word}", flags_of(command)


def test_the_reference_has_every_command_with_its_flags_and_no_others():
    text = (ROOT / "docs/commands.md").read_text()
    rows = dict(re.findall(r"^\| `(twinpilot[a-z ]*[a-z])[A-Z. ]*` \|(.*?)\|", text, re.MULTILINE))
    rows["twinpilot run"] = text.partition("## `run`")[2].partition("It ends with")[0]
    listed = {name: set(re.findall(r"`(--[\w-]+)", row)) for name, row in rows.items()}
    assert listed == dict(every_command())


@each_page
def test_commands_within_sentences_exist(page):
    for span in pages.spans(page):
        program, *words = shlex.split(span) if span.startswith("twinpilot ") else [None]
        if program and not words[0].isupper():
            command, name, rest = find_command(words)
            assert name, span
            assert {word for word in rest if word.startswith("--")} <= flags_of(command), span
            if name == "bench" and rest and re.fullmatch("[a-z][a-z-]*", rest[0]):
                assert rest[0] in SUITES, span

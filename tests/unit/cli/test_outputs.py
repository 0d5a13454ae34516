"""What the commands write: nothing else is replaced, a failure is one message, text stays text."""

import csv
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import ROOT, TESTS
from support.disks import room_for

from twinpilot.bench.results import write_csv
from twinpilot.processes.streams import guarded_streams, leaving_with_one_message
from twinpilot.runtime.errors import RunError

SAMPLES = TESTS / "samples/v1"
SUITE = "scenario: frozenlake\nepisodes: 12\nset: {planner.proposer: none}\ncolumns: [crashes]\n"
BENCH = ("bench", "suite.yaml", "--jobs=1", "--out")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("record.mcap", "policy.onnx", "predictor.onnx", "scenario.yaml"):
        shutil.copy(SAMPLES / name, tmp_path)
    for name in ("mine.html", "mine.gguf", "new.rounds.md", "episodes.csv"):
        (tmp_path / name).write_text("<!doctype html> of my own")
    shutil.copy(ROOT / "docs/report.png", tmp_path / "mine.gif")
    (tmp_path / "suite.yaml").write_text(SUITE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "report record.mcap --out scenario.yaml",
        "report record.mcap --out mine.html",
        "report record.mcap --gif mine.gif",
        "policy import policy.onnx --out predictor.onnx",
        "policy import policy.onnx --out record.mcap",
        "train policy frozenlake --out policy.onnx",
        "train predictor record.mcap",
        "train predictor record.mcap --out policy.onnx",
        "train adapter highway --out mine.gguf",
        "train threshold highway --out suite.yaml",
        "train reward frozenlake --out new.yaml",
        "bench suite.yaml --out .",
    ],
)
def test_a_file_in_the_way_is_refused_at_once(here, folder, command):
    before, done = contents(folder), here(*command.split())
    assert (done.returncode, done.stdout, contents(folder)) == (2, "", before)
    (line,) = done.stderr.splitlines()
    assert "it exists" in line and "--force" in line
    assert "--force" in here(*command.split(), "--help").stdout


def test_a_report_replaces_a_report_an_empty_file_or_what_it_is_told_to(here, folder):
    (folder / "empty").touch()
    for flags in (["empty"], ["empty"], ["mine.html", "--force"]):
        assert here("report", "record.mcap", "--out", *flags).returncode == 0
        assert "twinpilot report" in (folder / flags[0]).read_text()
    os.mkfifo("pipe")
    for name in ("pipe", ".", "empty/below.html"):
        done = here("report", "record.mcap", "--out", name, "--force")
        assert (done.returncode, "cannot write" in done.stderr) == (2, True)


def test_a_report_that_does_not_fit_leaves_the_earlier_one(here, folder):
    here("report", "record.mcap")
    before = contents(folder)
    with room_for(5000):
        done = here("report", "record.mcap")
    assert (done.returncode, done.stderr) == (
        1,
        "error: cannot write record.html: File too large\n",
    )
    assert contents(folder) == before


def test_a_suite_resumes_and_replaces_its_own_results_and_no_other_s(here, folder):
    (folder / "other").mkdir()
    other = ("bench", shutil.copy("suite.yaml", "other"), "--jobs=1", "--episodes=2", "--out=out")
    with room_for(3000):
        done = here(*BENCH, "out")
    assert (done.returncode, done.stderr.count("\n"), "too large" in done.stderr) == (1, 1, True)
    for name, resumes in [("unfinished.jsonl", True), ("results.json", False)]:
        before, done = contents("out"), here(*other)
        assert (done.returncode, name in done.stderr, contents("out")) == (2, True, before)
        done = here(*BENCH, "out")
        assert (done.returncode, "Going on" in done.stderr) == (0, resumes)
    assert here(*other, "--force").returncode == 0
    assert json.loads(Path("out/results.json").read_text())["episodes"] == 2


def test_a_run_whose_record_fails_goes_on_says_so_once_and_fails(here, tmp_path):
    run = ("run", "frozenlake", "--set=planner.proposer=none", "--episodes=3", "--json")
    whole = json.loads(here(*run).stdout)
    with room_for(4000):
        done = here(*run, "--record", tmp_path)
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["ticks"]) == (1, whole["ticks"])
    assert [summary["record_incomplete"] in line for line in done.stderr.splitlines()] == [True]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_pipe_fails_a_result_and_not_a_remark(monkeypatch, stream):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, stream, pipe)
        with guarded_streams():
            print("remark", file=sys.stderr)
            if stream == "stdout":
                with pytest.raises(RunError, match="standard output: Broken pipe"):
                    print("result")
        assert os.path.samestat(os.fstat(writing), os.stat(os.devnull))


def test_a_result_survives_an_ascii_stream(monkeypatch, tmp_path):
    with open(tmp_path / "out", "w", encoding="ascii") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        with leaving_with_one_message():
            print("3 \u00b1 1")
    assert (tmp_path / "out").read_bytes() == b"3 \\xb1 1\n"


def test_text_in_a_csv_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "+planner", "-gate", "@home", "\t=1", "\r=1", " =1", "-1"]
    lines = [{"=figure": text, "gain": -1.5, "arm": "a=b"} for text in texts]
    write_csv(tmp_path / "episodes.csv", lines)
    with (tmp_path / "episodes.csv").open(newline="") as stream:
        heading, *rows = csv.reader(stream)
    assert heading == ["'=figure", "gain", "arm"]
    assert rows == [[f"'{text}", "-1.5", "a=b"] for text in texts]


def test_text_in_a_markdown_table_stays_in_its_cell_as_it_is():
    pytest.importorskip("torch")
    from twinpilot.training.reward.log import _table

    texts = ["|a| - |b|", "<b>*x*</b> _y_ lane_keeping", "![a](b) `c` ~~d~~ &lt; \\"]
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(_table(texts, [["a\nb", "", ""]]))
    cells = [each.children for each in tokens if each.type == "inline"]
    assert [[(part.type, part.content) for part in cell] for cell in cells[:4]] == [
        [("text", text)] for text in [*texts, "a b"]
    ]

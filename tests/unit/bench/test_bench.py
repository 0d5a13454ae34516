"""`twinpilot bench FILE`: crossing variants, what it writes, resuming, and workers that die."""

import csv
import importlib
import json
import os
import pickle
import shutil
import signal
import subprocess
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from rich.console import Console
from rich.progress import Progress
from support import ROOT, TESTS, TWINPILOT, is_alive, wait_until

from twinpilot.bench import FILES, PARALLEL, Options
from twinpilot.bench.driving import close_runner, drive_episode
from twinpilot.bench.figures import Estimate, mean_of, percent_of, rate_of
from twinpilot.bench.files import load_suite
from twinpilot.bench.results import plot_table, tables_for
from twinpilot.config.loading import load_scenario
from twinpilot.run.comparison import episode_figures
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.workers import jobs as workers_jobs
from twinpilot.workers.jobs import Inline, Processes, identity, in_order
from twinpilot.workers.ledger import Ledger

SAMPLE = TESTS / "samples/v1/suite.yaml"
LONG = "{scenario: frozenlake, episodes: 150, set: {policy: random, planner.proposer: none}}"


def lines_of(folder):
    with (folder / "episodes.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


def module_of(suite):
    return importlib.import_module(f"twinpilot.bench.{PARALLEL[suite].partition(':')[0]}")


def written(folder, text):
    (folder / "mine.yaml").write_text(text)
    return folder / "mine.yaml"


def test_intervals_agree_with_the_textbook():
    assert mean_of([1, 2, 3, 4, 5]) == pytest.approx((3, 1.037, 4.963), abs=1e-3)
    assert mean_of([2]) == 2
    assert percent_of(16, 17) == pytest.approx((94.1, 73.0, 99.0), abs=0.06)
    assert percent_of(0, 100) == pytest.approx((0, 0, 3.7), abs=0.01)
    assert rate_of([10, 90], [10, 30]).value == pytest.approx(2.5)
    assert rate_of([2, 4, 12], [2, 2, 2]) == pytest.approx(mean_of([1, 2, 6]))


def test_variants_are_crossed_on_paired_seeds(here, tmp_path):
    results = here.json("bench", SAMPLE, "--jobs", 1, "--out", tmp_path)
    lines, rows = lines_of(tmp_path), results["rows"]
    assert [row["arm"] for row in rows] == [
        *(f"sim.p={p}, {parts}" for p in (0.8, 0.9) for parts in ("alone", "planned")),
        *("gate.enabled=false", "gate.enabled=true"),
    ]
    assert [line["seed"] for line in lines] == ["11", "5", "8", "3"] * 6
    assert {line["numpy"] for line in lines} == {np.__version__}
    assert (lines[4]["vary.parts"], len(lines[4]["policy_sha256"])) == ("planned", 64)
    assert ["gain" in row for row in rows] == [False, True] * 3
    alone, planned = ([float(line["return"]) for line in lines[n : n + 4]] for n in (0, 4))
    gain = rows[1]["gain"], *rows[1]["gain_interval"]
    assert gain == pytest.approx(mean_of(np.subtract(planned, alone))) and gain[0] > 0
    assert rows[4]["details"]["crashes"] > 0 == rows[5]["details"]["crashes"]
    assert json.loads((tmp_path / "results.json").read_text())["rows"] == rows
    names = {"episodes.csv", "results.json", "1-crossed.png", "2-at-random.png"}
    assert set(os.listdir(tmp_path)) == names


@pytest.mark.slow
@pytest.mark.required
def test_an_episode_drives_as_in_a_run_whichever_came_before(tmp_path):
    worlds = [{"radius": 0.5, "path_length": 10, "centres": [[-2.25, y]]} for y in (4.5, 6, 12)]
    (tmp_path / "barn.jsonl").write_text("\n".join(map(json.dumps, worlds)))
    for keys in ({"sim.world": tmp_path / "barn.jsonl"}, {"policy": "random"}):
        scenario = load_scenario("rover", {**keys, "sim.time_limit": 3})
        returns = episode_figures(scenario, 3, 50)["return"]
        order = [2, 0, 1]
        driven = [drive_episode(scenario, index, 50 + index)[0]["return"] for index in order]
        close_runner()
        assert driven == returns[order].tolist() and len(set(driven)) == 3


def test_set_goes_over_the_file_and_under_its_variants(tmp_path):
    shutil.copy(ROOT / "twinpilot/scenarios/highway.onnx", tmp_path / "a b.onnx")
    text = "scenario: highway\nset: {planner.delay: 2}\nvary: {policy: [a b.onnx, random]}"
    suite = load_suite(written(tmp_path, text), {"planner.delay": 3, "policy": "backup"}, 2, 7)
    settings = [arm.scenario.settings for arm in suite.tables[0].arms]
    assert [each.policy.file for each in settings] == [str(tmp_path / "a b.onnx"), "random"]
    assert ({each.planner.delay for each in settings}, list(suite.seeds)) == ({3}, [7, 8])


EMPTY_KEYS = """
scenario: highway
episodes:
set:
  gate.predictor: shipped
vary:
  parts:
    bare:
    empty:
      scenario:
      gate.predictor:
    removed: {gate.predictor: null}
tables:
  bare:
  empty: {vary: , set: {gate: {predictor: }}}
  removed: {vary: null}
"""


def test_in_a_suite_an_empty_key_changes_nothing_and_null_removes(tmp_path):
    suite = load_suite(written(tmp_path, EMPTY_KEYS))
    gates = [[arm.scenario.gate for arm in table.arms] for table in suite.tables]
    predicts = [[gate.predictor is not None for gate in each] for each in gates]
    assert (predicts, len(suite.seeds)) == ([[True, True, False]] * 2 + [[True]], 200)


@pytest.mark.parametrize("name", FILES)
def test_the_shipped_suites_load_with_arms_that_differ(name):
    for table in load_suite(FILES[name]).tables:
        assert len({arm.scenario.settings.model_dump_json() for arm in table.arms}) == len(
            table.arms
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{scenario: highway, episode: 3}", "episode: unknown key; did you mean 'episodes'"),
        ("{episodes: 3}", "scenario: name one"),
        ("{scenario: hihgway}", "did you mean 'highway'"),
        ("{extends: highway}", "this is a scenario"),
        ("{format_version: 2}", "upgrade"),
        ("[highway]", "a block of keys"),
        ("{scenario: highway, seeds: [1, 1]}", "twice"),
        ("{scenario: highway, seeds: [1], episodes: 2}", "either"),
        ("{scenario: highway, columns: [crashs]}", "did you mean 'crashes'"),
        ("{scenario: highway, vary: {policy: random}}", "needs a list"),
        ("{scenario: highway, vary: {policy: [random]}, gain_over: x}", "no variant 'x'"),
        ("{scenario: highway, vary: {a: {b: {gate.enable: no}}}}", "variant 'b': gate.enable"),
        ("{scenario: frozenlake, vary: {policy: [random, gone.onnx]}}", "gone.onnx"),
        ("{scenario: frozenlake, vary: {sim.size: [6, -1]}}", "variant 'sim.size=-1': sim.size"),
        ("{scenario: frozenlake, vary: {planner.proposer: [unifrom]}}", "did you mean 'uniform'"),
        ("{scenario: px4}", "simulators only"),
        ("{scenario: highway, vary: {a: &n [1, 2, 3, 4, 5, 6, 7, 8], b: *n, c: *n}}", "512 arms"),
    ],
)
def test_a_bad_suite_is_refused_before_any_episode(here, tmp_path, text, message):
    done = here("bench", written(tmp_path, text), cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr
    assert os.listdir(tmp_path) == ["mine.yaml"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.yaml"], "No such file"),
        (["dilu", "--episodes", 18], "lists 17 seeds"),
        (["tick", "--jobs", 2], "runs alone"),
        (["frozenlake", "--out", "/dev/null/below"], "cannot write"),
        (["frozenlake", "--ray", "auto", "--jobs", 2], "the cluster's CPUs decide"),
        (["frozenlake", "--ray", "head"], "write HOST:PORT"),
    ],
)
def test_bad_flags_get_one_message(here, tmp_path, arguments, message):
    done = here("bench", *arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr


@pytest.mark.parametrize(("arms", "parts"), [(2, 1), (12, 3)])
def test_a_wide_table_is_turned_or_parted_and_no_figure_is_broken(arms, parts):
    figures = {
        f"figure_{index}": Estimate(10.0 + index, 9.0 + index, 11.0 + index) for index in range(9)
    }
    rows = [{"arm": f"variant number {index}", **figures} for index in range(arms)]
    console, tables = Console(width=80), list(tables_for("title", rows, 80))
    with console.capture() as shown:
        console.print(*tables)
    assert len(tables) == parts
    assert [shown.get().count(f"{10 + index}.00 ± 1.00") for index in range(9)] == [arms] * 9


def count_call(file, answer):
    with open(file.removeprefix("tally:"), "a") as stream:  # a bare path would count as an input
        stream.write(".")
    return answer


def test_a_plot_has_no_negative_share_and_room_over_its_title(tmp_path, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda it, *to, **how: (figures.append(it), save(it, *to, **how))
    )
    wide = Estimate(0.5, -1, 2)
    row = {"arm": "a", "overridden_%": wide, "vetoed_%": Estimate(0, 0, 0), "gain": wide}
    plot_table("rov", [row], tmp_path / "plot.png")
    lowest = [axes.get_xlim()[0] for axes in figures[0].axes]
    assert lowest == pytest.approx([-0.1, -0.05, -1.15])
    assert imread(tmp_path / "plot.png")[:8].min() == 1


def test_the_ledger_repeats_no_job_and_survives_a_torn_line(tmp_path):
    file, tally = tmp_path / "ledger", tmp_path / "tally"
    jobs = [partial(count_call, f"tally:{tally}", answer) for answer in (1, 2, 1, 3)]
    with closing(Ledger(file, Inline())) as ledger:
        assert in_order(ledger, jobs[:3]) == [1, 2, 1]
        with pytest.raises(InputError, match="another run"):
            Ledger(file, Inline())
    file.write_bytes(file.read_bytes()[:-1])
    for _ in range(2):
        with closing(Ledger(file, Inline())) as ledger:
            assert in_order(ledger, jobs) == [1, 2, 1, 3]
    assert tally.read_text() == "...."


MAP = """{image: site.pgm, resolution: 1, origin: [0, 0, 0], negate: 0,
occupied_thresh: 0.6, free_thresh: 0.2}"""


@pytest.mark.parametrize(
    ("key", "named", "changed", "repeats"),
    [
        ("policy", "mine.onnx", "mine.onnx", 1),
        ("planner.model", "large.gguf", "large.gguf", 10_000),
        ("sim.world", "mine.yaml", "site.pgm", 1),
        ("planner.examples", ".", "a.mcap", 1),
        ("pilot.guidance.options.records", ".", "b.mcap", 1),
        ("pilot.guidance.options.records", "a.mcap", "a.part0002.mcap", 1),
    ],
)
def test_a_job_is_another_once_a_file_that_it_reads_has_changed(
    tmp_path, monkeypatch, key, named, changed, repeats
):
    monkeypatch.setattr(workers_jobs, "LARGEST_HASHED_BYTES", 10_000)
    written(tmp_path, MAP).with_name("a.mcap").touch()
    value = [tmp_path / named] if key == "planner.examples" else tmp_path / named
    job = partial(drive_episode, load_scenario("rover", {key: value}), 0, 0)
    identities = []
    for time_s, content in enumerate(("old", "new", "old")):
        (tmp_path / changed).write_text(content * repeats)
        os.utime(tmp_path / changed, (time_s, time_s))
        identities.append(identity(job))
    assert identities[0] == identities[2] != identities[1]


def test_a_job_stays_the_same_while_it_writes_and_whatever_its_words_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = partial(drive_episode, load_scenario("highway"), tmp_path / "highway")
    before = identity(job)
    (tmp_path / "highway").mkdir()
    (tmp_path / "highway/a.mcap").touch()
    assert identity(job) == before


@pytest.mark.parametrize(
    ("name", "keys"), [("guidance", {}), ("vetoes", {}), ("vetoes", {"policy": "random"})]
)
def test_what_a_suite_makes_on_its_way_goes_in_a_folder_of_its_own(
    tmp_path, monkeypatch, name, keys
):
    def finish(_, jobs, description):
        raise InterruptedError([each for job in jobs for each in job.args])

    module = module_of(name)
    monkeypatch.setattr(module, "require_all", lambda *_: None, raising=False)
    monkeypatch.setattr(Options, "finish", finish)
    with pytest.raises(InterruptedError) as stopped:
        getattr(module, name)(Options(1, 0, keys, Progress(disable=True), tmp_path))
    folders = [
        each.relative_to(tmp_path) for each in stopped.value.args[0] if isinstance(each, Path)
    ]
    assert {each.parts[:1] for each in folders} == {("twinpilot-bench-files",)}


def test_a_job_that_always_kills_its_worker_ends_the_run():
    with closing(Processes(1)) as workers, pytest.raises(RunError, match="a worker died 4 times"):
        in_order(workers, [partial(os._exit, 9)])


@contextmanager
def running(file, folder):
    command = [TWINPILOT, "bench", file, "--jobs", "2", "--out", folder]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as bench:
        try:
            yield bench
        finally:
            if bench.poll() is None:
                bench.kill()


def after_progress(bench, folder):
    """Its workers, once it has finished more episodes."""
    ledger = folder / "unfinished.jsonl"
    size = ledger.stat().st_size if ledger.exists() else 0
    wait_until(lambda: ledger.exists() and ledger.stat().st_size > size, "an episode")
    return [child for child in bench.children() if "spawn_main" in str(child.cmdline())]


@pytest.mark.slow
@pytest.mark.required
def test_a_run_that_is_stopped_and_killed_and_then_loses_a_worker_gives_the_same(here, tmp_path):
    file, broken, whole = written(tmp_path, LONG), tmp_path / "broken", tmp_path / "whole"
    for stop, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        with running(file, broken) as bench:
            workers = after_progress(bench, broken)
            bench.send_signal(stop)
            said = bench.communicate(timeout=120)[1]
        assert bench.returncode == status and "Traceback" not in said
        assert ("The same command goes on" in said) == (stop == signal.SIGINT)
        wait_until(lambda them=workers: not any(map(is_alive, them)), "the workers to end")
    with running(file, broken) as bench:
        after_progress(bench, broken)[0].kill()
        table, said = bench.communicate(timeout=300)
    assert bench.returncode == 0 and "Going on from an interrupted run" in said, said
    assert table == here("bench", file, "--jobs", 1, "--out", whole).stdout
    assert lines_of(broken) == lines_of(whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*FILES, "proposers", "lake-rivals", "missions", "predictor-paired"]
)
def test_a_shipped_suite_runs(here, tmp_path, name):
    results = here.json("bench", name, "--episodes", 1, "--seed", 0, "--out", tmp_path)
    assert len(results["rows"]) > 1 and list(tmp_path.glob("1-*.png"))


@pytest.mark.slow
def test_guidance_is_measured_against_the_planner(here, tmp_path, monkeypatch, gguf_file):
    for constant, small in {"STEPS": 16_384, "RECORDED": 1, "TEST_EPISODES": 1}.items():
        monkeypatch.setattr(module_of("guidance"), constant, small)
    short = "--set=sim.config={duration: 8, vehicles_count: 6}"
    results = here.json("bench", "guidance", "--episodes=1", "--jobs=1", short, "--out", tmp_path)
    arms = [row["arm"] for row in results["rows"] if row["arm"] != "induced rules"]
    assert arms == ["no help", "rules", "replay", "lm", "planner"]


def test_the_share_of_a_gap_is_paired_and_needs_a_gap():
    unaided, half, planned = (
        [{"return": each} for each in returns] for returns in ([1, 9, 4], [2, 11, 7], [3, 13, 10])
    )
    gap_closed = module_of("guidance").gap_closed
    assert gap_closed(half, unaided, planned) == {"gap_closed_%": pytest.approx((50, 50, 50))}
    assert gap_closed(half, planned, unaided) == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sparse", "crashes", "deployment", "subgoals", "reward"])
def test_a_suite_of_trainings_runs_when_cut_down(here, tmp_path, monkeypatch, name):
    module = module_of(name)
    small = dict.fromkeys(("STEPS", "RETRAINING_STEPS", "ROVER_STEPS"), 50_000)
    small |= dict.fromkeys(("DEPLOYMENT_DRIVES", "ROVER_DRIVES", "ROUNDS"), 1)
    small |= {"RECORDED": 3, "TEST_EPISODES": 20}
    for constant in small.keys() & vars(module).keys():
        monkeypatch.setattr(module, constant, small[constant])
    monkeypatch.setattr(
        "twinpilot.workers.jobs.perform", lambda job: pickle.loads(pickle.dumps(job))()
    )
    rows = here.json("bench", name, "--episodes=1", "--seed=0", "--jobs=1", "--out", tmp_path)[
        "rows"
    ]
    assert len(rows) > 1 and rows[-1]["details"]

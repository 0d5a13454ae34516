import json
import signal
import subprocess

import psutil
import pytest
from support import TWINPILOT, events, flags, is_alive, run_json, twinpilot, wait_until

from twinpilot import InputError, __version__
from twinpilot.records.reader import Record
from twinpilot.runtime.types import Command, State

NO_PLANNER = flags({"planner.proposer": "none"})


def test_the_shipped_scenario_drives_fast_and_whole(gguf_file):
    summary = run_json("run", "highway", "--episodes", 4, "--seed", 100)
    assert (summary["episodes"], summary["successes"], summary["crashes"]) == (4, 4, 0)
    assert (summary["ticks"], summary["missed_deadlines"], summary["proposer"]) == (120, 0, "lm")
    assert min(summary["mean_speed"], summary["mean_return"]) > 26
    assert 0 < summary["plans_committed"] <= summary["plans_requested"] < 25
    assert {"gate_overrides", "guided_ticks", "lm_queries"} <= summary.keys()


def test_the_gate_alone_keeps_a_random_policy_on_the_road(here):
    random = ["run", "highway", "--episodes", 6, "--set", "policy=random", *NO_PLANNER]
    gated, bare = here.json(*random), here.json(*random, "--set", "gate.enabled=false")
    assert gated["crashes"] <= 1 < 4 <= bare["crashes"]
    assert gated["mean_speed"] > 22
    assert 0 < gated["gate_overrides"] < 0.25 * gated["ticks"]


@pytest.mark.slow
@pytest.mark.required
def test_the_same_seed_gives_the_same_commands(gguf_file, tmp_path):
    def commands(*arguments):
        short = ["--set", "sim.config.duration=10"]
        run_json("run", "highway-dense", "--record", tmp_path, *short, *arguments)
        return events(Record(tmp_path).entries(), "gate", Command)

    first, second = (commands("--episodes", 2, "--seed", 3) for _ in range(2))
    assert first == second
    assert any(command.source == "plan" for command in first)
    alone = [command.setpoint for command in commands("--seed", 4)]
    assert [command.setpoint for command in first if command.episode == 1] == alone


def test_the_realtime_clock_never_runs_ahead(here, tmp_path):
    settings = {"policy": "random", "domain.period": 0.2, "sim.config.duration": 1}
    here.json(
        "run", "highway", "--clock", "realtime", "--record", tmp_path, *flags(settings), *NO_PLANNER
    )
    stamps = [state.stamp_ns for state in events(Record(tmp_path).entries(), "gate", State)]
    assert len(stamps) == 5
    assert all(stamp >= index * 2e8 for index, stamp in enumerate(stamps))


def test_without_json_it_prints_a_table_and_the_records_path(here, tmp_path):
    done = here("run", "highway", "--record", tmp_path / "[bold]", *NO_PLANNER)
    assert "gate overrides" in done.stdout
    assert str(next(tmp_path.glob("*/*.mcap"))) in done.stdout


def test_render_draws_or_says_why_not():
    arguments = ["run", "highway", "--render", "--set", "sim.config.duration=1", *NO_PLANNER]
    assert run_json(*arguments, SDL_VIDEODRIVER="dummy")["ticks"] == 1
    done = twinpilot(*arguments, SDL_VIDEODRIVER="x11", DISPLAY="")
    assert (done.returncode, "needs a display" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "hiway"], "did you mean 'highway'"),
        (["run", "highway", "--set", "gate.enable=true"], "--set: gate.enable: unknown key"),
        (["run", "highway", "--set", "planner.proposer=llm"], "did you mean 'lm'"),
        (["run", "highway", "--set", "policy=gone.onnx", "--record", "runs"], "no such file"),
        (["run", "rover", "--set", "policy=rover.onnx"], "twinpilot/scenarios/rover.onnx"),
        (["policy", "inspect", "highway.onnx"], "twinpilot/scenarios/highway.onnx"),
        (["run", "highway", "--ros", "--clock", "stepped"], "one process only"),
        (["run", "highway", "--record", "/dev/null/runs"], "cannot record"),
        (["report", "gone.mcap"], "no such record"),
        (["bench", "ticks"], "did you mean 'tick'"),
        (["train", "policy", "highway", "--out", "."], "it is a folder"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(here, tmp_path, arguments, message):
    done = here(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("command", "text", "hint"),
    [
        ("run wide", "extends: rover", "did you mean 'wide.yaml'?"),
        ("bench wide", "scenario: rover", "did you mean 'wide.yaml'?"),
        ("run wide.yaml", "extends: rover.yaml", "for the shipped scenario, write 'rover'"),
        ("run wide.yaml", "{scenario: rover, vary: {policy: [random]}}", "twinpilot bench"),
        ("run wide.yaml", "{extends: rover, planner: off}", "set planner.proposer to none"),
    ],
)
def test_a_near_miss_gets_a_hint(here, tmp_path, command, text, hint):
    (tmp_path / "wide.yaml").write_text(text)
    done = here(*command.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert hint in done.stderr


def test_the_version_is_printed(here):
    done = here("--version")
    assert (done.returncode, done.stdout) == (0, f"twinpilot {__version__}\n")


def test_the_installed_command_gives_one_line_too():
    done = twinpilot("run", "hiway")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def commands_in(folder):
    try:
        return events(Record(folder).entries(), "gate", Command)
    except InputError:  # the record has not begun
        return []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_keeps_the_record_and_leaves_no_process(tmp_path, stop):
    arguments = ["run", "highway", "--episodes", "9999", "--json", "--record", tmp_path]
    command = [TWINPILOT, *arguments, *flags({"planner.proposer": "uniform"})]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: len(commands_in(tmp_path)) > 2, "ticks")
            (planner,) = process.children()
            process.send_signal(stop)
            out, err = process.communicate(timeout=120)
        finally:
            if process.poll() is None:  # or a failure would wait for all the episodes
                process.kill()
    record = Record(tmp_path)
    commands = events(record.entries(), "gate", Command)
    assert (process.returncode, err, record.damaged) == (130, b"", False)
    assert json.loads(out)["ticks"] > 0
    assert commands[-1].reason == "shutdown"
    assert not is_alive(planner)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "column"), [("rollouts", "ratio"), ("tick", "ratio"), ("highway-dense", "return")]
)
def test_benchmarks_give_figures(suite, column):
    settings = flags({"planner.proposer": "uniform"})
    rows = run_json("bench", suite, "--episodes", 2, *settings)["rows"]
    assert rows
    assert all(row[column] > 0 for row in rows)

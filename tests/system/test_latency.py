"""The suites that time the nodes, in turns that are too short to say anything of speed."""

import json

import pytest

from twinpilot.bench import latency

pytestmark = pytest.mark.usefixtures("ros")


def rows_of(here, suite, folder):
    done = here("bench", suite, "--episodes", 2, "--seed", 0, "--out", folder, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["rows"]


@pytest.mark.slow
def test_latency_times_the_relay_and_the_nodes(here, monkeypatch, tmp_path):
    monkeypatch.setattr(latency, "TURN_S", 1.0)
    rows = rows_of(here, "latency", tmp_path)
    assert [row["through"] for row in rows] == [arm for arms in latency.CONTESTS for arm in arms]
    assert all(0 < row["ticks"] <= 60 and 0 < row["median_ms"] <= row["p99_ms"] for row in rows)
    for row in (each for each in rows if "relay" not in each["through"]):
        low, high = row["median_ratio_interval"]
        assert 0 < low <= row["median_ratio"] <= high


@pytest.mark.slow
def test_load_keeps_the_language_model_at_work(here, gguf_file, monkeypatch, tmp_path):
    monkeypatch.setattr(latency, "LOADED_TURN_S", 5.0)
    monkeypatch.setattr(latency, "QUIET_TURN_S", 1.0)
    off, loaded = rows_of(here, "load", tmp_path)[-2:]
    assert (off["provider"], off["deadlines"], loaded["deadlines"]) == ("cpu", 200, 1000)
    assert loaded["lm_queries"] > 0
    assert loaded["planner_cores"] > 0


@pytest.mark.parametrize("setting", ["vehicle.topics.cmd_vel=/cmd_vel", "domain.period=-1"])
def test_a_setting_that_cannot_be_timed_is_refused(here, setting, tmp_path):
    done = here("bench", "latency", "--set", setting, "--out", tmp_path)
    assert done.returncode == 2
    assert setting.partition("=")[0] in done.stderr

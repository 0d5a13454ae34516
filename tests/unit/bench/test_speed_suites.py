"""The suites that time start-up, read-out and scaling run, and time what they say they do."""

import json

import pytest

from twinpilot.bench.planners import JsonWriter

pytestmark = pytest.mark.slow


@pytest.fixture
def bench(here, tmp_path):
    return lambda suite, count: here.json("bench", suite, f"--episodes={count}", cwd=tmp_path)[
        "rows"
    ]


def test_startup_compiles_and_converts_nothing_twice(bench, gguf_file):
    rows = bench("startup", 1)
    assert rows[0]["proposer"] == "lm"
    for row in rows:
        assert row["compiled_first"] > 0
        assert (
            row["compiled_second"] == row["files_written_second"] == row["readied_mid_drive"] == 0
        )


def test_readout_has_its_rivals(bench, gguf_file):
    rows = bench("readout", 2)
    assert [row["way"].startswith("JSON") for row in rows] == [False, True, True, True]
    assert all(row["cpu_ms"] > 0 for row in rows)


@pytest.mark.parametrize("skipping", [None, False, True])
def test_the_rival_writes_a_whole_plan_as_json(domain, gguf_file, skipping):
    from twinpilot.bench.readout_grammar import SamplingModel

    model = SamplingModel(gguf_file)
    if skipping is None:
        tokens = model.write(domain.wording, 4, domain.example())
    else:
        tokens = JsonWriter(model, domain.wording, 4, skipping=skipping).write(domain.example())
    plan = json.loads("".join(map(model._spelling, tokens)))["plan"]
    assert len(plan) == 4
    assert set(plan) <= set(domain.wording.words)


def test_scaling_covers_the_tick_and_every_planner(bench):
    rows = bench("scaling", 2)
    assert {"features", "gate", "search", "costmap and route", "table"} < {r["job"] for r in rows}
    assert all(row["ratio"] > 0 for row in rows)


def test_a_tick_is_timed_in_both_crowds(bench):
    rows = bench("crowd-tick", 1)[1:]
    assert [row["what"].split()[3] for row in rows] == ["30", "30", "300", "300"]
    assert all(row["details"]["ticks"] >= 200 and row["ratio"] > 0 for row in rows)

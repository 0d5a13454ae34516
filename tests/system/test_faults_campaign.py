"""The fault campaign: a short one on the rover, and the whole of `twinpilot bench faults`."""

import pytest
from rich.progress import Progress
from support import twinpilot

from twinpilot.bench import Options
from twinpilot.bench.faults import CAMPAIGNS, run_campaign
from twinpilot.sim.faults.settings import KINDS

# What should notice each fault, and within how many seconds of simulated time.
NOTICED = {
    "sensors off": ("state_timeout", 0.15),
    "sensors stuck": ("invalid_state", 0.25),
    "sensors garbage": ("invalid_state", 0.0),
    "commands dropped": ("invalid_state", 1.0),
    "clock jump -10 s": ("state_timeout", 0.15),
    "policy nan": ("invalid_proposal", 0.0),
    "policy hung": ("proposal_timeout", 0.15),
    "policy hostile": ("unsafe", 1.5),
    "planner repeated": ("plan stale", 1.0),
    "gate dead": ("vehicle at rest", 1.0),
    "disk full": ("the recorder", None),
}


def test_a_row_says_what_noticed_the_fault_and_how_soon():
    cases = [case for case in CAMPAIGNS[0].cases if case.name in ("policy hung", "disk full")]
    campaign = CAMPAIGNS[0]._replace(scenarios=("rover",), cases=cases)
    options = Options(1, 0, {"sim.time_limit": 4}, Progress(disable=True))
    hung, full, total = run_campaign(campaign, options)
    assert (hung["by"], hung["worst_s"]) == ("proposal_timeout", pytest.approx(0.15))
    assert hung["details"]["speed_at_onset_mps"] > 1 and full["by"] == "the recorder"
    assert (total["episodes"], total["collisions"]) == (2, 0)


def test_a_fault_of_each_part_is_noticed_in_time_and_ends_in_no_collision():
    cases = [case for case in CAMPAIGNS[0].cases if case.name in NOTICED]
    assert {case.fault["part"] for case in cases} == set(KINDS)
    campaign = CAMPAIGNS[0]._replace(scenarios=("rover",), cases=cases)
    *rows, total = run_campaign(campaign, Options(1, 0, {}, Progress(disable=True)))
    assert (total["fault"], total["episodes"]) == ("all inside", len(NOTICED))
    assert total["collisions"] == 0
    for row in rows:
        by, within_s = NOTICED[row["fault"]]
        assert (row["details"]["injected"], row.get("by")) == (1, by), row
        assert row["details"]["speed_at_onset_mps"] > 0.5, row
        assert within_s is None or row["worst_s"] <= within_s + 1e-6, row


@pytest.mark.slow
def test_no_fault_inside_the_assumptions_ends_in_a_collision():
    done = twinpilot("bench", "faults", "--episodes", 1, "--seed", 0, COLUMNS="100")
    assert done.returncode == 0, done.stderr
    assert "all inside yes 81 0" in " ".join(done.stdout.split()) and "…" not in done.stdout

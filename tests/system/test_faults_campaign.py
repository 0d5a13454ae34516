"""`twinpilot bench faults`, cut down."""

import pytest
from rich.progress import Progress
from support import twinpilot

from twinpilot.bench import Options
from twinpilot.bench.faults import CAMPAIGNS, run_campaign


def test_a_row_says_what_noticed_the_fault_and_how_soon():
    cases = [case for case in CAMPAIGNS[0].cases if case.name in ("policy hung", "disk full")]
    campaign = CAMPAIGNS[0]._replace(scenarios=("rover",), cases=cases)
    options = Options(1, 0, {"sim.time_limit": 4}, Progress(disable=True))
    hung, full, total = run_campaign(campaign, options)
    assert (hung["by"], hung["worst_s"]) == ("proposal_timeout", pytest.approx(0.15))
    assert hung["details"]["speed_at_onset_mps"] > 1 and full["by"] == "the recorder"
    assert (total["episodes"], total["collisions"]) == (2, 0)


@pytest.mark.slow
def test_no_fault_inside_the_assumptions_ends_in_a_collision():
    done = twinpilot("bench", "faults", "--episodes", 1, "--seed", 0, COLUMNS="100")
    assert done.returncode == 0, done.stderr
    assert "all inside yes 81 0" in " ".join(done.stdout.split()) and "…" not in done.stdout

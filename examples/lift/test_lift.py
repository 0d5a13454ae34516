from pathlib import Path

import pytest

from twinpilot import testing

SCENARIO = Path(__file__).with_name("lift.yaml")


@pytest.mark.parametrize(
    "check",
    [testing.check_domain, testing.check_vehicle, testing.check_planner, testing.check_guidance],
)
def test_it_conforms(check):
    check(SCENARIO, {"pilot.guidance.source": "upward"})

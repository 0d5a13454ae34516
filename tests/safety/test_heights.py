"""A drone's floor and ceiling, found by trying heights on both sides of each."""

import math

import numpy as np
import pytest

from twinpilot.domains.navigation.body import body_from
from twinpilot.domains.navigation.heights import harm_from_height, is_low
from twinpilot.domains.navigation.rules import rules_from
from twinpilot.domains.navigation.settings import NavigationSettings

# It keeps 0.16 m from what a ranger reports, within a band from 0.4 m to 0.1 m short of 9 m. Its
# scan covers a rise or fall of 0.19 m, and its margin is 0.15 m.
SETTINGS = NavigationSettings(body="uav", height_band=(0.4, 9))
BODY = body_from(SETTINGS)
RULES = rules_from(SETTINGS, BODY)
NAN, INF = math.nan, math.inf


def harm(z, reached, ranges, drift=(0.0, 0.0), surveyed=False, landing=False, unranged=(NAN, NAN)):
    path = np.zeros((4, 6))
    path[:, :3] = (0, 1, z), (5, 5, reached), (6, 6, reached), (drift[0], 1 + drift[1], z)
    path[:, 0] += 2 * (drift[0] == 0)
    rooms = np.array(ranges, float), np.array(unranged, float)
    return harm_from_height(BODY, RULES, path, *rooms, surveyed, landing)


@pytest.mark.parametrize(
    ("z", "ranges", "circumstances", "floor", "ceiling"),
    [
        pytest.param(2, (1, 2), {}, 1.16, 3.84, id="both rangers"),
        pytest.param(4.5, (INF, 50), {}, 0.66, 8.34, id="no return is clear to their range"),
        pytest.param(2, (0.1, -INF), {}, 2, 2, id="too near"),
        pytest.param(2, (NAN, 0), {}, 2, 2, id="unknown"),
        pytest.param(2, (NAN, 0), {"surveyed": True}, 0.4, 8.9, id="unknown but surveyed"),
        pytest.param(2, (1, 2), {"surveyed": True, "drift": (3, 0)}, 1.16, 3.84, id="surveyed"),
        pytest.param(2, (1, 2), {"drift": (0.15, 0)}, 1.16, 3.84, id="in the rangers' column"),
        pytest.param(2, (1, 0.2), {"drift": (0.11, 0.11)}, 1.81, 2.04, id="leaving the column"),
        pytest.param(0.2, (1, 1), {}, 0.2, 1.04, id="under the band"),
        pytest.param(9.5, (1, 1), {}, 8.66, 9.5, id="over the band"),
        pytest.param(1, (0.92, 1), {"landing": True}, -0.2, 1.84, id="landing on the ground"),
        pytest.param(1, (0.9, 1), {"landing": True}, 0.26, 1.84, id="landing on a box"),
        pytest.param(0.25, (NAN, 1), {"landing": True}, 0.25, 1.09, id="landing blind"),
        pytest.param(-1, (1, 1), {"landing": True}, -1.2, -0.16, id="landing in a dip"),
    ],
)
def test_floor_and_ceiling(z, ranges, circumstances, floor, ceiling):
    for limit, outward in ((floor, -1), (ceiling, 1)):
        harms = [harm(z, limit + outward * by, ranges, **circumstances) for by in (0, 0.004, 1)]
        assert harms == pytest.approx([0, 0.001, 0.25], abs=1e-9)
    assert harm(z, z, ranges, **circumstances) == 0


def test_a_drone_may_sag_a_little_under_its_band():
    assert [is_low(RULES, 0.4 - by) for by in (0, 0.05, 0.051)] == [False, False, True]

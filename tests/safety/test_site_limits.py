"""The gate finds the site's limits by the reading `site`, and a keep-out mask by `keep_out`."""

import math

import numpy as np
import pytest
from support.drives import Drive
from support.rooms import TIMING, Room

from twinpilot.runtime.types import Mission, Reason

NOSE_M = 0.229
SITE = (10.0, 20.0, math.pi / 2)  # so what is x ahead and y to the left is at 10 - y, 20 + x
AHEAD = {"box": [[5, 20 + NOSE_M + 0.1], [15, 25]]}
ROUND_IT = {"box": [[7, 17], [13, 23]]}
BLIND = {"scan": {"source": "none"}}


def edge(ahead_m):
    return [(x, 20 + ahead_m) for x in np.arange(8, 12, 0.05)]


@pytest.mark.parametrize(
    ("settings", "readings", "mission", "cause"),
    [
        ({"no_go": {"pit": AHEAD}}, {}, None, "the fence or a zone is in its way"),
        ({"fence": {"box": [[5, 15], [15, 20.33]]}}, {}, None, "the fence or a zone is in its way"),
        ({"areas": {"pit": AHEAD}}, {}, Mission(avoid=("pit",)), "the mission avoids"),
        ({}, {"keep_out": edge(NOSE_M + 0.1)}, None, "the keep-out mask is in its way"),
    ],
)
def test_a_limit_is_where_the_site_puts_it(settings, readings, mission, cause):
    def at(site):
        room = Room(**settings).at(speed=1.0, site=site, **readings)
        room.situation = room.domain.confined(room.situation._replace(mission=mission))
        return room

    room = at(SITE)
    assert not room.allows(1.0, 0)
    assert cause in room.domain.hindrance(room.situation, (1.0, 0.0), TIMING)
    assert at((10.0, 19.5, math.pi / 2)).allows(1.0, 0)


@pytest.mark.parametrize("how", ["zone", "mission", "mask"])
def test_a_body_that_a_correction_puts_astride_an_edge_may_only_back_off(how):
    pit = {"pit": {"box": [[5, 20.1], [15, 25]]}}
    settings = {"zone": {"no_go": pit}, "mission": {"areas": pit}, "mask": {}}[how]
    room = Room(surveyed=ROUND_IT, **settings).at(site=SITE, keep_out=edge(0.1) * (how == "mask"))
    if how == "mission":
        avoiding = room.situation._replace(mission=Mission(avoid=("pit",)))
        room.situation = room.domain.confined(avoiding)
    assert not room.allows(0.2, 0)
    assert room.allows(-0.2, 0)


def test_the_side_of_a_masks_edge_is_that_of_the_pose_and_not_of_the_outlines_middle():
    room = Room("racecar", surveyed=ROUND_IT).at(site=SITE, keep_out=edge(0.1))
    assert not room.allows(0.2, 0)
    assert room.allows(-0.2, 0)


@pytest.mark.parametrize(("site", "allowed"), [(SITE, True), ((0, 0, 0), False)])
def test_the_surveyed_area_is_on_the_site(site, allowed):
    assert Room(surveyed=ROUND_IT, **BLIND).at(site=site).allows(0.5, 0) == allowed
    drone = Room("uav", surveyed=ROUND_IT, vertical_range=None).at(site=site)
    assert drone.allows(0, 0, 0.5, 0) == allowed
    unknown = "above it is unknown" in drone.domain.hindrance(drone.situation, (0, 0, 1, 0), TIMING)
    assert unknown != allowed


@pytest.mark.parametrize(("goal", "allowed"), [((10, 20, 0), True), ((0, 0, 0), False)])
def test_a_drone_lands_only_on_the_site_of_its_goal(goal, allowed):
    assert Room("uav").at(0, 0, 0, 0.3, site=SITE, goal=goal).allows(0, 0, -0.3, 0) == allowed


def test_corrections_change_nothing_that_the_gate_does_among_what_it_senses():
    rng = np.random.default_rng(0)
    plain, corrected = Drive(), Drive()
    plain.run(5)
    corrected.run(5, spoil=lambda _: {"site": SITE + rng.uniform(-1, 1, 3) * (0.25, 0.25, 0.1)})
    assert corrected.commands == plain.commands
    assert {each.reason for each in plain.commands} >= {Reason.PASSED, Reason.UNSAFE}


@pytest.mark.parametrize(
    ("spoilt", "cause"),
    [
        ({"site": [0, math.nan, 0]}, "site is not finite, or not plausible"),
        ({"site": [2e6, 0, 0]}, "site is not finite, or not plausible"),
        ({"site": [0, 0]}, "site should have 3 values: x, y and yaw"),
        ({"keep_out": [[0, math.inf]]}, "keep_out is not finite, or not plausible"),
        ({"keep_out": [1, 2]}, "keep_out should have up to 4096 rows of x and y"),
        ({"keep_out": np.ones((4097, 2))}, "keep_out should have up to 4096 rows of x and y"),
    ],
)
def test_a_bad_reading_gets_the_backup(spoilt, cause):
    readings = {name: np.array(values, float) for name, values in spoilt.items()}
    (command,) = Drive().run(0.05, spoil=lambda _: readings)
    assert (command.reason, command.detail) == (Reason.INVALID_STATE, cause)

"""A drone's floor and ceiling, found by trying heights on both sides of each."""

import math

import numpy as np
import pytest
from support.rooms import Room, pole

from twinpilot.domains.navigation.model.body import body_from, rules_from
from twinpilot.domains.navigation.model.geometry import site_from
from twinpilot.domains.navigation.safety.heights import (
    ABOVE,
    BELOW,
    VerticalRoom,
    harm_from_height,
    is_low,
    room_m,
)
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import Mission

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
        pytest.param(2, (NAN, 0), {"unranged": (0.3, 0.5)}, 1.7, 2.5, id="known otherwise"),
        pytest.param(2, (1, 0.2), {"unranged": (3, 3)}, 1.16, 2.04, id="a reading wins"),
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


def test_a_ranger_that_is_not_declared_is_believed_in_what_it_finds_and_no_more():
    rules = rules_from(NavigationSettings(body="uav", vertical_range=None), BODY)
    rooms = [room_m(BODY, rules, range_m) for range_m in (7.0, -INF, INF, NAN, 0.0)]
    assert rooms == pytest.approx([6.84, 0, NAN, NAN, NAN], nan_ok=True)


class Unranged(Room):
    """A drone with no vertical ranger, which cruises at 1.2 m."""

    def __init__(self, things=(), **settings):
        super().__init__("uav", things, **{"vertical_range": None, "headroom": 2} | settings)
        made = self.domain.settings
        self.column = VerticalRoom(made, BODY, rules_from(made, BODY), site_from(made).surveyed)

    def via(self, *places, goal=(), mission=None):
        """Give the room below and above, after it has been at each x and z."""
        for x, z in places:
            self.at(x, z=z, goal=goal, after_s=0.1)
        self.situation = self.situation._replace(mission=mission)
        return self.column.unranged_m(self.situation).tolist()


@pytest.mark.parametrize(
    ("places", "below", "above"),
    [
        pytest.param([(5, 0)], NAN, 1.78, id="on the pad"),
        pytest.param([(5, 0), (6, 0.7)], NAN, 1.08, id="at the pad's edge"),
        pytest.param([(5, 0), (6.01, 0.7)], NAN, NAN, id="off the pad"),
        pytest.param([(5, 0), (5, 1.9)], NAN, 0, id="over the headroom"),
        pytest.param([(5, 0), (5, 1.2)], 0.19, 0.58, id="cruising over the pad"),
        pytest.param([(5, 0.3)], NAN, 1.48, id="engaged while taking off"),
        pytest.param([(5, 0), (9, 0.3)], NAN, NAN, id="low somewhere else"),
        pytest.param([(5, 0), (9, 0)], NAN, 1.78, id="landed somewhere else"),
        pytest.param([(5, 1.3)], 0.19, 0.09, id="a little high"),
        pytest.param([(5, 1.1)], 0.09, 0.19, id="a little low"),
        pytest.param([(5, 1.2 - 0.19)], 0, 0.19, id="the level at the top of its slice"),
        pytest.param([(5, 1.2 + 0.19)], 0.19, 0, id="the level at the foot of its slice"),
        pytest.param([(5, 1.4)], NAN, NAN, id="too high to tell"),
        pytest.param([(5, 1.0)], NAN, NAN, id="too low to tell"),
        pytest.param([(5, 1.2), (6, 0.9), (7, 0.6)], 0, 0.79, id="after a sag"),
        pytest.param([(5, 1.2), (6, 1.5), (7, 1.8)], 0.79, 0, id="after a gust"),
        pytest.param([(5, 1.2), (7, 0.6)], NAN, NAN, id="with an unseen slice between"),
        pytest.param([(5, 1.2), (15, 0.9)], NAN, NAN, id="long after a descent"),
    ],
)
def test_with_headroom_it_takes_off_and_keeps_its_level_but_cannot_creep_on(places, below, above):
    assert Unranged().via(*places) == pytest.approx([below, above], nan_ok=True)


def test_it_does_not_rise_into_what_it_has_flown_under():
    lamp = (7, 0.2, 0.1, 1.1, 1.5)
    rooms = [Unranged([each]).via((5, 1.2), (7, 0.9))[ABOVE] for each in (lamp, pole(7, 1))]
    assert rooms == pytest.approx([NAN, 0.49], nan_ok=True)


def test_the_levels_are_those_of_its_cruise_and_of_its_present_goal():
    room = Unranged(places={"mast": [0, 0, 2.5]})
    assert room.via((5, 0.6), goal=(0, 0, 0.6)) == pytest.approx([0.19, 0.19])
    assert room.via((15, 2.5), goal=(0, 0, 2.5, 1.0)) == pytest.approx([0.19, 0.19])
    assert np.isnan(room.via((25, 2.5), goal=(), mission=Mission(visit=("mast",)))).all()
    assert room.via((35, 1.2), goal=(0, 0, 1.3)) == pytest.approx([0.19, 0.19])
    assert math.isnan(room.via((45, 0.15), goal=(0, 0, 0))[BELOW])
    assert np.isnan(room.via((55, 0.6), goal=(0, 0, 2.5, 0.6))).all()  # that is a heading


def test_with_no_headroom_only_a_ranger_or_a_survey_gives_room():
    room = Unranged(headroom=None, surveyed={"box": [[-2, -2], [2, 2]]})

    def above_m(x, up_m=NAN):
        return room.column.room_m(room.at(x, vertical=(NAN, up_m)).situation.readings, ABOVE, 1.2)

    rooms = [above_m(1.74), above_m(1.75), above_m(0, 1.0)]
    assert rooms == pytest.approx([INF, NAN, 0.84], nan_ok=True)


def test_the_gate_passes_a_take_off_by_the_headroom():
    assert Unranged().at(z=0).allows(0, 0, 0.7, 0)
    assert not Unranged(headroom=None).at(z=0).allows(0, 0, 0.7, 0)
    room = Unranged().at(z=1.3)
    assert room.column.room_m(room.situation.readings, BELOW, 1.2) == pytest.approx(0.19)

"""When vehicles on other lanes may be where the car's path meets theirs.

The car drives east along y = 0, and the others come north along x = 0. It is in their way within
4 m of the origin, and they in its way within 1.5 m, so 4 m from the middle of an ordinary car.
"""

from math import inf

import numpy as np
import pytest
from pytest import approx

from safety.roads import Road, lane, rules
from twinpilot.domains.highway.rss import survey


def crossroads(far=10, side=10, **keys):
    return Road(
        lane("main", (-60, 0), (60, 0)),
        lane("far", (0, -300), (0, -20), next=["side"], speed_limit=far),
        lane("side", (0, -20), (0, 20), speed_limit=side, **keys),
        route=["main"],
    )


CROSSROADS, PRIORITY = crossroads(), crossroads(gives_way_to=["main"])
LIMITS = {each: crossroads(*each) for each in [(4, 10), (10, 4), (None, None)]}
JOIN = Road(
    lane("in", (-60, 0), (0, 0), next=["out"]),
    lane("out", (0, 0), (60, 0)),
    lane("side", (0, -60), (0, 0), next=["out"], speed_limit=10),
    route=["in", "out"],
)
# A ring leaves the route and comes back to it, by a short way and by a long one.
RING = Road(
    lane("own", (0, 0), (10, 0), next=["away"]),
    lane("away", (10, 0), (10, 10), next=["long", "short"]),
    lane("long", (10, 10), (10, 20), (0, 20), (0, 10), next=["back"]),
    lane("short", (10, 10), (0, 10), next=["back"]),
    lane("back", (0, 10), (0, 0), next=["own"]),
    route=["own"],
)
CAR = (-30, 0, 10)


def windows(y, speed, road=CROSSROADS, car=CAR, length=5, **changes):
    return road.survey(car, (0, y, 0, speed, length), **changes).windows


def test_there_is_a_window_for_each_metre_in_the_way_and_each_vehicle_that_can_come():
    seen = CROSSROADS.survey(CAR, (0, -29, 0, 4), (20, 0, 10), (0, -10, 0, 4))
    assert seen.windows["ahead"].tolist() == 2 * list(range(26, 35))


def test_a_vehicle_is_crossing_only_while_it_is_in_a_conflict():
    seen = CROSSROADS.survey(CAR, (0, -6, 0, 4), (20, 0, 10), (0, -3, 0, 4))
    assert seen.sightings["is_crossing"].tolist() == [False, False, False, True]


def test_a_lane_that_branches_off_counts_where_it_comes_back():
    lay_by = Road(
        lane("in", (-60, 0), (0, 0), next=["on", "lay-by"]),
        lane("on", (0, 0), (100, 0), next=["out"]),
        lane("lay-by", (0, 0), (20, -20), (80, -20), (100, 0), next=["out"], speed_limit=10),
        lane("out", (100, 0), (160, 0)),
        route=["in", "out"],
    )
    assert 150 < lay_by.network.conflicts["station"].min() < 160
    assert len(lay_by.survey((85, 0, 10), (89.4, -10.6, 7, 7)).windows) > 0


def test_two_lanes_of_the_route_that_run_into_one_are_in_conflict():
    zipper = Road(
        lane("left", (-90, 0), (0, 0), right="right", next=["one"], speed_limit=10),
        lane("right", (-90, -4), (-30, -4), (0, 0), left="left", next=["one"], speed_limit=10),
        lane("one", (0, 0), (90, 0)),
        route=["left", "one"],
    )
    assert len(zipper.survey((-25, 0, 10), (-25.5, -3.4, 9.9, 1.3)).windows) > 0


@pytest.mark.parametrize(
    ("x", "sight", "count"), [(-30, 26, 0), (-30, 26.1, 1), (4.5, 200, 1), (4.6, 200, 0)]
)
def test_metres_out_of_sight_or_left_behind_have_none(x, sight, count):
    assert len(windows(-10, 4, car=(x, 0, 10), sight_m=sight)) == count


@pytest.mark.parametrize(
    ("y", "speed", "times"),
    [
        pytest.param(-29, 4, (2 + 1.1, inf, 25 / 4, 33 / 4), id="it speeds up to the limit"),
        pytest.param(-9.5, 4, (1, inf, 5.5 / 4, 13.5 / 4), id="or for all of the way"),
        pytest.param(-14, 30, (1 / 3, 2 / 3, 1 / 3, 0.6), id="it speeds, and cannot stop there"),
        pytest.param(-4, 12, (0, inf, 0, 8 / 12), id="it can just stop there"),
        pytest.param(3.96875, 1.25, (0, 0.25 / 9, 0, 0.025), id="it is all but through"),
        pytest.param(-10, 0, (2, inf, 120, 280), id="it stands"),
        pytest.param(-10, -2, (2, inf, 120, 280), id="it backs"),
    ],
)
def test_a_window_lasts_from_the_soonest_arrival_to_the_latest_leaving(y, speed, times):
    assert windows(y, speed)[0].item() == approx((26, *times, 0))


@pytest.mark.parametrize("limits", [(4, 10), (10, 4)])
def test_the_higher_limit_counts_of_the_lane_that_it_is_on_and_the_one_that_crosses(limits):
    assert windows(-29, 4, LIMITS[limits])[0]["from_s"] == approx(3.1)


def test_with_no_limit_nobody_speeds_up_past_40_metres_a_second():
    assert windows(-118, 34, LIMITS[None, None])[0]["from_s"] == approx(2 + 1)


@pytest.mark.parametrize(("y", "count"), [(4, 9), (4.1, 0), (-219.9, 9), (-220, 0)])
def test_whoever_is_through_or_far_from_the_crossing_lane_has_none(y, count):
    assert len(windows(y, 10)) == count


@pytest.mark.parametrize(("y", "count"), [(-13, 9), (-13.1, 0)])
def test_whoever_has_to_give_way_is_counted_on_while_they_can(y, count):
    """From 9 m/s, that takes 9 m."""
    assert len(windows(y, 9, PRIORITY)) == count


@pytest.mark.parametrize(
    ("x", "y", "speed", "counts"),
    [
        (-4.4, -4, 0.29, False),
        (-4.5, -4, 0.29, True),
        (-4.4, -3.9, 0.29, True),
        (-4.4, -4, 0.3, True),
        (-4.4, -4, -0.3, True),
    ],
)
def test_whoever_stands_clear_of_a_car_that_is_in_their_way_is_waiting_for_it(x, y, speed, counts):
    assert bool(len(windows(y, speed, car=(x, 0, 1)))) == counts


@pytest.mark.parametrize(("y", "speed", "then"), [(-9.5, 4, 7), (-4, 0, 0.05)])
def test_the_last_window_of_a_lane_that_joins_has_the_speed_of_who_comes_behind(y, speed, then):
    assert windows(y, speed, JOIN)["joins_at_mps"] == approx([0] * 8 + [then])


def test_one_that_cannot_stop_before_it_joins_may_stop_in_the_cars_lane():
    """From 18 m/s it needs 18 m, which is 8 m past the join. Both lengths come off that."""
    wall = windows(-10, 18, JOIN, length=7)[9:]
    assert wall.tolist() == [approx((34 + 8 - 12, 0, inf, inf, 0, 0))]


@pytest.mark.parametrize(
    ("road", "x", "y", "speed", "is_wall"),
    [
        (JOIN, -30, -17.5, 18, True),
        (JOIN, -30, -18, 18, False),
        (JOIN, -6.1, -10, 18, True),
        (JOIN, -6, -10, 18, False),
        (JOIN, -30, -0.01, -2, False),
        (CROSSROADS, -50, -10, 30, False),
    ],
)
def test_that_is_only_if_it_joins_and_is_nearer_to_the_join_than_the_car(
    road, x, y, speed, is_wall
):
    found = windows(y, speed, road, car=(x, 0, 10))
    assert (found["likely_from_s"] == inf).sum() == is_wall


def starts_m(*row):
    starts = np.zeros(5)
    survey._measure_to_lanes(rules(), RING.network, RING.vehicles((0, 0), row)[1], 0, starts)
    return starts.tolist()


def test_a_vehicle_takes_the_shortest_way_to_each_lane_and_none_along_the_cars_path():
    assert starts_m(10, 6, 0, 5) == [inf, -6, 4, 4, 14]


def test_one_that_may_be_on_the_cars_path_follows_or_leads_and_does_not_cross():
    assert starts_m(10, 0.25) == [inf] * 5

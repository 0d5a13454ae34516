"""Each duty by itself, in metres to spare. Cars are 5 m by 2 m, and the margin is 2 m."""

from math import inf

import numpy as np
import pytest
from pytest import approx

from safety.roads import rules, view
from twinpilot.domains.highway.rss import duties


def drive(*steps):
    """Make a fallback of steps, each with its time, travel and speed."""
    return np.array(steps, float).T.copy()


STOP = drive((0, 0, 20), (1, 20, 20), (2, 35, 10), (4, 45, 0))
STANDING = drive((0, 0, 0), (1, 0, 0))


def in_the_way(other, car=(), **changes):
    seen = view(other, **dict(car))
    return duties.is_in_the_way(rules(**changes), seen, seen.sightings[1])


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("car", "ahead", "clear_m"),
    [
        pytest.param({}, 50, 2.5, id="on its line"),
        pytest.param({"offset": 3}, 50, 5.5, id="from where it is"),
        pytest.param({"offset": -3}, 50, 2.5, id="to where it goes"),
        pytest.param({"offset": 0.25, "sideways": 1.25}, 50, 3.5, id="carried outward"),
        pytest.param({"offset": 3, "sideways": -1.25}, 50, 5.5, id="not carried inward"),
        pytest.param({"sideways": 1.25}, 50, 2.5, id="nor across its line"),
        pytest.param({"half_width": 1.5}, 7.4, 3, id="askew by one that is near"),
        pytest.param({"half_width": 1.5}, 7.5, 2.5, id="straight again by the next"),
        pytest.param({"half_width": 1.5, "offset": 1}, -7.5, 3.5, id="and by one behind"),
    ],
)
def test_a_vehicle_is_in_the_way_within_a_quarter_margin_of_all_that_the_car_may_cover(
    car, ahead, clear_m, side
):
    car = {name: value * (1 if name == "half_width" else side) for name, value in car.items()}
    assert not in_the_way({"ahead": ahead, "offset": side * clear_m}, car)
    assert in_the_way({"ahead": ahead, "offset": side * (clear_m - 0.01)}, car)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("offset", "sideways", "other", "strip"),
    [
        pytest.param(4, -1, {}, (1.5, 5), id="for a second and a half"),
        pytest.param(3, -4, {}, (-1, 4), id="up to the next lane's centre"),
        pytest.param(3, -4, {"speed": -20}, (-1, 4), id="also against the lane"),
        pytest.param(4.31, -4, {}, (3, 5.31), id="which may be that of its own"),
        pytest.param(4.29, -4, {}, (-1, 5.29), id="unless it is on that already"),
        pytest.param(3, -4, {"speed": 4}, (-4, 4), id="and farther if it drives across"),
        pytest.param(3, -4, {"is_off_route": True}, (2, 4), id="but not off a crossing lane"),
        pytest.param(3, -4, {"is_off_route": 1, "merges": 1}, (-1, 4), id="only off a slip road"),
    ],
)
def test_another_vehicle_is_taken_to_drift_on(offset, sideways, other, strip, side):
    seen = view({"offset": side * offset, "sideways": side * sideways, "speed": 20} | other)
    expected = sorted(side * edge for edge in strip)
    assert duties.their_strip(seen, seen.sightings[1]) == approx(expected)


@pytest.mark.parametrize(
    ("merges", "slowest", "ahead", "counts"),
    [(True, 20, 0.1, True), (True, 20, 0, False), (True, 0, 9, False), (False, 20, 9, False)],
)
def test_a_car_that_cannot_stop_stays_behind_whoever_is_on_a_slip_road(
    merges, slowest, ahead, counts
):
    other = {"ahead": ahead, "offset": -4, "merges": merges}
    assert in_the_way(other, min_speed_mps=slowest) == counts


@pytest.mark.parametrize(
    ("change", "counts"),
    [({}, False), ({"sideways": 3}, True), ({"is_off_route": 0}, True), ({"is_crossing": 0}, True)],
)
def test_a_vehicle_that_crosses_briskly_is_left_to_its_windows(change, counts):
    other = {"ahead": 30, "sideways": 3.1, "is_off_route": True, "is_crossing": True}
    assert in_the_way(other | change) == counts


def spare(*others, fallback=STOP, held=20.0, car=(), **changes):
    return duties.spare_in_lane_m(rules(**changes), view(*others, **dict(car)), fallback, held)


@pytest.mark.parametrize(
    ("leader", "changes", "spare_m"),
    [
        pytest.param({}, {}, 53 - 45, id="it stands"),
        pytest.param({"half_length": 9}, {}, 46.5 - 45, id="a lorry"),
        pytest.param({"speed": 0.6}, {}, 53 + 0.02 - 45, id="it creeps"),
        pytest.param({"speed": 18}, {}, 53 + 18 - 45, id="it brakes at 9 m/s²"),
        pytest.param({"speed": 45}, {}, 53 + 40.5 - 20, id="it is nearest at first"),
        pytest.param({"speed": -2}, {}, 53 - 12 - 45, id="it comes on for six seconds"),
        pytest.param({"speed": 12}, {"min_speed_mps": 3}, 53 + 16.5 - 45, id="to the car's lowest"),
        pytest.param(
            {"speed": 12},
            {"min_speed_mps": 20, "traffic_low_mps": 3},
            53 + 16.5 - 45,
            id="to the traffic's lowest",
        ),
        pytest.param({"speed": 2}, {"min_speed_mps": 20}, 53 + 8 - 45, id="it stays slower still"),
    ],
)
def test_the_car_stays_the_margin_behind_a_leader(leader, changes, spare_m):
    assert spare({"ahead": 60} | leader, **changes) == approx(spare_m)


@pytest.mark.parametrize(("speed", "spare_m"), [(0, 0.1), (0.09, 0.1), (0.1, -6)])
def test_a_car_that_stands_owes_nothing_to_one_who_passes_close(speed, spare_m):
    assert spare({"ahead": 1}, fallback=drive((0, 0, speed), (1, 0, 0))) == spare_m


@pytest.mark.parametrize(("travel_m", "is_safe"), [(0.1, True), (0.11, False)])
def test_nor_does_it_enter_the_lane_of_one_who_comes_from_behind(travel_m, is_safe):
    follower, way = {"ahead": -6, "speed": 10}, drive((0, 0, 0), (1, 0, 0), (2, travel_m, 0))
    assert (spare(follower, fallback=way, car={"offset": 2.2}) >= 0) == is_safe


def test_a_leader_that_stands_is_measured_at_every_step():
    rolls_back = drive((0, 0, 0), (1, 9, 0), (2, 0, 0))
    assert spare({"ahead": 60}, fallback=rolls_back) == 53 - 9


def test_the_tightest_of_those_in_the_way_counts():
    assert spare({"ahead": 70}, {"ahead": 60}, {"ahead": 80}, {"ahead": 20, "offset": 4}) == 8


def test_whoever_is_level_with_the_car_is_a_follower():
    assert (spare({"ahead": 0}), spare({"ahead": 0.5})) == (150.5, -4.5 - 2 - 45)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("offset", "its_offset", "held", "speed", "spare_m"),
    [
        pytest.param(5, 0, 20, 20, 55 - 22, id="as fast"),
        pytest.param(5, 0, 20, 10, 55 - 2, id="slower"),
        pytest.param(5, 0, 20, 25, 55 - 5 * 2 - 52, id="it gains for the 2 s of entering"),
        pytest.param(5, 0, 4, 5, 55 - 2.5 - 8, id="a slow car enters slowly"),
        pytest.param(5, 0, 0, 3, 55 - 9 - 6, id="but in 3 s at most"),
        pytest.param(2.25, 0, 20, 20, 55 - 22, id="the car is not yet before it"),
        pytest.param(2, 0, 20, 29, 55 - 2 - 9, id="once it begins to be, they have responded"),
        pytest.param(1.25, 0, 20, 10, 55 - 2, id="and a slower one needs only the margin"),
        pytest.param(1, 0, 20, 20, 150.5, id="the car is before it already"),
        pytest.param(0.6, -2, 20, 20, 55 - 22, id="the car still moves toward it"),
        pytest.param(0.59, -2, 20, 20, 150.5, id="the car is in its own lane"),
        pytest.param(1, 3.25, 20, 20, 150.5, id="the car moves away from it"),
    ],
)
def test_the_car_enters_a_lane_only_with_room_for_a_follower(
    offset, its_offset, held, speed, spare_m, side
):
    follower = {"ahead": -60, "offset": side * its_offset, "speed": speed}
    car = {"offset": side * offset}
    assert spare(follower, held=float(held), car=car, margin_m=2) == approx(spare_m)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("speeds", "its_offset", "its_speed", "spare_m"),
    [
        pytest.param((0, 1, 0), 2.25, 6, 1 - 9, id="from rest"),
        pytest.param((2.99, 3, 2), 2.25, 6, 1 - 9, id="from a crawl"),
        pytest.param((3, 4, 0), 2.25, 6, 194.5, id="a faster car does not swing"),
        pytest.param((2, 2, 0), 2.25, 6, 194.5, id="one that does not speed up may roll on"),
        pytest.param((0, 1, 0), 2, 6, 194.5, id="they cannot get past"),
        pytest.param((1, 2, 0), 2.25, 1.5, 194.5, id="they are hardly faster"),
        pytest.param((1, 2, 0), 2.25, 1.6, 1 - 2.4, id="they are just fast enough"),
    ],
)
def test_the_car_does_not_set_off_beside_one_who_squeezes_past(
    speeds, its_offset, its_speed, spare_m, side
):
    follower = {"ahead": -6, "offset": side * its_offset, "speed": its_speed}
    way = drive(*zip((0, 1, 2), (0, 0.5, 1), speeds, strict=True))
    assert spare(follower, fallback=way) == approx(spare_m)


def on_road(fallback, **road):
    return duties.spare_on_road_m(rules(), view(**road), fallback)


def test_the_car_stops_within_sight_and_far_enough_from_its_lanes_end_to_pull_out():
    assert on_road(STOP) == 200 - 2 - 2.5 - 45
    assert on_road(STOP, end_m=60.0) == 60 - 12 - 2.5 - 45


def test_a_car_that_is_too_near_the_end_already_may_stand():
    assert on_road(STANDING, end_m=5.0) == 0.1


def test_but_it_may_not_creep_on():
    assert on_road(drive((0, 0, 0), (1, 0.05, 0.1), (2, 0.05, 0)), end_m=5.0) == approx(-9.55)


@pytest.mark.parametrize(
    ("limits", "spare_m"),
    [
        ([(0, 19.5)], 150.5),
        ([(0, 19.25)], -0.25),
        ([(0, 5), (20, 30)], 150.5),
        ([(0, 5), (20.1, 30)], -14.5),
        ([(5, 30), (10, 30), (35, 7.5)], -2),
        ([(35.1, 7.5)], 150.5),
        ([(0, 16.5), (30, 7.5)], -3),
    ],
)
def test_each_step_keeps_within_half_a_metre_a_second_of_the_limit_there(limits, spare_m):
    assert on_road(STOP, limits=limits) == spare_m


def test_the_last_limit_holds_past_the_end_of_the_line():
    assert on_road(drive((0, 0, 0), (1, 950, 2000)), limits=[(0, 9.5)]) == -1990


@pytest.mark.parametrize(
    ("ahead", "passing"),
    [
        (0.0, (0, 1, 20)),
        (20.5, (0, 2, 10)),
        (20.6, (1, 2, 10)),
        (34.5, (1, 2, 10)),
        (34.6, (1, 4, 0)),
        (45.5, (2, 8, 0)),
        (45.6, (inf, inf, 0)),
    ],
)
def test_a_metre_is_taken_from_the_step_before_it_until_the_step_after_or_the_horizon(
    ahead, passing
):
    assert duties.passing(rules(), STOP, ahead) == passing


def test_a_fallback_that_outlasts_the_horizon_holds_its_last_metre_to_its_end():
    assert duties.passing(rules(horizon_s=3), STOP, 45.0) == (2, 4, 0)


def taken(*windows):
    named = [
        dict(zip(("from_s", "until_s", "joins_at_mps"), each, strict=False)) for each in windows
    ]
    seen = view(windows=[each | {"ahead": 30} for each in named])
    return duties.taken_from_others_m(rules(), seen.windows, STOP)


def test_the_metres_are_counted_whose_time_overlaps_a_window():
    """The car is 30 m on between 1 s and 2 s."""
    assert [taken(each) for each in [(0, 1), (0, 1.1), (1.9, inf), (2, inf)]] == [0, 1, 1, 0]
    assert (taken(), taken((0, 9), (5, 9), (1, 2))) == (0, 2)


def test_whoever_joins_the_lane_behind_the_car_needs_a_followers_gap_too():
    """At the car's own 10 m/s that is 12 m, or 1.2 s."""
    assert (taken((3.19, inf, 10)), taken((3.21, inf, 10))) == (1, 0)

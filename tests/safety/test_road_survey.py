"""Where vehicles are on the lanes, and how they look from the car's path."""

import math

import pytest
from pytest import approx

from safety.roads import STRAIGHT, Road, lane
from twinpilot.domains.highway.rss.survey import place_for

# Five lanes fan out from one point, and the first of them goes north.
FAN = Road(*(lane(f"{n}", (0, 0), (n, 30)) for n in range(5)), route=["0"])
TWO_WAY = Road(lane("east", (0, 0), (30, 0)), lane("west", (30, 4), (0, 4)), route=["east"])
# The path turns left at the origin, by the angle whose sine is 0.6.
BEND = Road(lane("bend", (-30, 0), (0, 0), (24, 18)), route=["bend"])
SIDE_ROAD = Road(lane("own", (0, 0), (30, 0)), lane("away", (15, 10), (15, 30)), route=["own"])
SLIP = Road(
    lane("slip", (0, -4), (20, -4), left="main"),
    lane("main", (0, 0), (30, 0)),
    lane("other", (0, 10), (30, 10)),
    route=["main"],
)


def lanes_of(road, *row):
    vehicle = road.vehicles((0, 0), row)[1]
    return vehicle["lanes"][: vehicle["fits"]].tolist()


@pytest.mark.parametrize(
    ("y", "lanes"),
    [(-4, [1]), (-2.5, [1, 0]), (-2.51, [1]), (-1.5, [0, 1]), (3.5, [0]), (3.51, [])],
)
def test_a_vehicle_is_on_each_lane_that_fits_within_a_metre_of_the_best(y, lanes):
    assert lanes_of(STRAIGHT, 0, y, 20) == lanes


def test_the_car_itself_is_only_ever_on_its_route():
    car = FAN.vehicles((2, 15))[0]
    assert (car["fits"], car["lanes"][0]) == (1, 0)


def test_at_a_fork_it_is_on_the_four_best_branches():
    assert lanes_of(FAN, 0, 1, 0, 10) == [0, 1, 2, 3]


@pytest.mark.parametrize(("x", "lanes"), [(33.5, [0]), (33.51, [])])
def test_it_is_on_a_lane_until_it_is_well_past_the_end(x, lanes):
    assert lanes_of(TWO_WAY, x, 0, 10) == lanes


@pytest.mark.parametrize(
    ("y", "vx", "lanes"),
    [
        (0, -2.9, [0]),
        (0, -3, []),
        (1.75, -2, [1, 0]),
        (0.9, -2, [0]),
        (1.75, -0.5, [1, 0]),
        (1.75, -0.49, [0]),
        (2, 0, [0, 1]),
        (-2.01, 0, []),
    ],
)
def test_only_a_slow_vehicle_may_be_backing_and_that_fits_a_metre_worse(y, vx, lanes):
    assert lanes_of(TWO_WAY, 10, y, vx) == lanes


@pytest.mark.parametrize(
    ("velocity", "pointing"),
    [
        ((0, 0), (0, 1, 0)),
        ((0.04, 0), (0, 1, 0)),
        ((0.3, -0.2), (0, 1, -0.2)),
        ((0.3, 0.4), (0.6, 0.8, 0.5)),
        ((-3, 4), (-0.6, 0.8, 5)),
        ((0.6, -0.8), (-0.6, 0.8, -1)),
        ((0, -0.5), (0, 1, -0.5)),
    ],
)
def test_one_that_stands_or_backs_points_along_its_lane(velocity, pointing):
    vehicle = FAN.vehicles((-0.5, 25, *velocity, 12, 2.5))[0]
    assert vehicle[["cos", "sin", "speed"]].item() == approx(pointing)
    assert vehicle[["offset", "length", "width"]].item() == approx((0.5, 12, 2.5))
    assert (vehicle["lanes"][0], vehicle["stations"][0]) == (0, approx(25))


def test_one_on_no_lane_points_as_it_moves_or_else_along_x():
    vehicles = FAN.vehicles((50, 0), (50, 0, 0, -0.5))
    assert vehicles[["cos", "sin", "speed"]].tolist() == [(1, 0, 0), (0, -1, 0.5)]


@pytest.mark.parametrize(
    ("y", "number", "found"), [(-7, 0, 0), (-7.1, 0, 2), (-4, 2, 2), (-4, 9, 1)]
)
def test_the_car_is_placed_on_its_target_lane_unless_that_is_nowhere_near(y, number, found):
    assert place_for(STRAIGHT.network, STRAIGHT.vehicles((0, y, 20))[0], number).lane == found


SHAPE = ["ahead", "offset", "half_length", "half_width", "speed", "sideways"]


def test_each_vehicle_is_seen_from_the_path_in_the_box_round_its_outline():
    seen = STRAIGHT.survey((100, -3, 20, 0, 4, 1.5), (130, 0, 8, -6, 10, 2), number=1)
    assert seen.sightings[SHAPE].tolist() == [
        approx((0, 1, 2, 0.75, 20, 0)),
        approx((30, 4, 4.6, 3.8, 8, -6)),
    ]
    assert (seen.lane_width_m, seen.car_width_m, len(seen.windows)) == (4, 1.5, 0)


@pytest.mark.parametrize(
    ("y", "vy", "half_width"), [(20, 0, 1), (20, 0.49, 1), (20, 0.5, 2.5), (0, 0.49, 1)]
)
def test_what_stands_beside_the_road_is_taken_to_be_parked_along_it(y, vy, half_width):
    other = TWO_WAY.survey((0, 0), (10, y, 0, vy)).sightings[1]
    assert (other["half_width"], other["half_length"]) == approx((half_width, 3.5 - half_width))


def test_what_stands_on_another_lane_points_along_that():
    other = SIDE_ROAD.survey((0, 0), (15, 20)).sightings[1]
    assert (other["half_length"], other["half_width"]) == approx((1, 2.5))


@pytest.mark.parametrize(
    ("along", "velocity", "sideways"),
    [
        pytest.param(2.4, (10, 0), 0, id="along its rear axle's way"),
        pytest.param(2.6, (10, 0), -6, id="with that axle in the bend too"),
        pytest.param(2.4, (9.6, 2.8), 0, id="between the two"),
        pytest.param(2.4, (6, 8), 2.8, id="inward of both"),
        pytest.param(2.4, (9.6, -2.8), -2.8, id="outward of both"),
        pytest.param(2.4, (-10, 0), 6, id="oncoming, with its rear beyond"),
    ],
)
def test_in_a_bend_only_an_angle_to_the_path_at_both_middle_and_rear_is_drift(
    along, velocity, sideways
):
    other = BEND.survey((-20, 0), (0.8 * along, 0.6 * along, *velocity)).sightings[1]
    assert (other["ahead"], other["sideways"]) == approx((20 + along, sideways))


def test_the_path_is_surveyed_as_far_as_the_car_sees_either_way():
    seen = BEND.survey((-1.5, 0, 10), sight_m=10)
    assert seen.line["station"][[0, -1]] == approx([18, 39])
    assert seen.end_m == approx(31.5)


def test_the_car_itself_is_seen_from_the_path_next_to_it():
    for x, y, heading in [(-0.5, 0, 0), (0.4, 0.3, math.asin(0.6))]:
        car = BEND.survey((x, y, 10 * math.cos(heading), 10 * math.sin(heading))).sightings[0]
        assert car[SHAPE].item() == approx((0, 0, 2.5, 1, 10, 0))


def test_vehicles_off_the_route_are_marked_and_those_on_a_slip_road_too():
    seen = SLIP.survey((0, 0, 10), (10, -4, 10), (10, 10, 10), (10, 30, 10))
    assert seen.sightings["is_off_route"].tolist() == [False, True, True, False]
    assert seen.sightings["merges"].tolist() == [False, True, False, False]

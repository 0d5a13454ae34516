"""The graph of lanes: its geometry, its routes, and the roads that ship."""

import math

import numpy as np
import pytest
from support import road_env

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.domains.highway.lanes.building import build_network, layout_of
from twinpilot.domains.highway.lanes.geometry import Pose, line_through, overlap, pose_at, project
from twinpilot.domains.highway.lanes.layouts import LAYOUTS
from twinpilot.domains.highway.lanes.network import ANY_NUMBER, NO_LANE, line_of, locate
from twinpilot.domains.highway.lanes.route import by_name, paths_along
from twinpilot.domains.highway.settings import HighwaySettings, Lane
from twinpilot.runtime.errors import InputError

CORNER = line_through([(0, 0), (10, 0), (10, 10)])


def lane(name, from_m=0, to_m=100, y=0, **links):
    return {"name": name, "points": [(from_m, y), (to_m, y)], **links}


def numbered(lanes, *route):
    return sorted(paths_along(by_name([Lane(**each) for each in lanes]), route))


def network_of(road, *route, **more):
    settings = HighwaySettings(envelope="rss", road=road, route=route, **more)
    return build_network(layout_of(settings), settings)


@pytest.mark.parametrize(
    ("station_m", "offset_m", "place"),
    [(4, 1, (4, 1)), (15, -2, (12, 5)), (-5, 1, (-5, 1)), (30, 1, (9, 20))],
)
def test_left_is_positive_and_a_line_goes_straight_on_past_its_ends(station_m, offset_m, place):
    assert pose_at(CORNER, float(station_m), float(offset_m))[:2] == pytest.approx(place)
    assert project(CORNER, *map(float, place))[:2] == pytest.approx((station_m, offset_m))


def test_a_place_off_the_outside_of_a_corner_belongs_to_the_corner():
    beside = project(CORNER, 13.0, -4.0)
    assert (beside.station, beside.offset, beside.distance) == pytest.approx((10, -5, 5))


def test_a_point_that_is_given_twice_counts_once():
    line = line_through([(0, 0), (0, 0), (3, 4), (3, 4)])
    assert (line["station"].tolist(), line["cos"].tolist()) == ([0, 5], [0.6, 0.6])


def test_outlines_of_any_size_overlap_where_highway_envs_do():
    from highway_env.utils import are_polygons_intersecting
    from highway_env.vehicle.kinematics import Vehicle

    rng, overlaps, still = np.random.default_rng(0), 0, np.zeros(2)
    for _ in range(300):
        ours, theirs = [], []
        for x_m, y_m, heading, *size in rng.uniform((0, 0, -4, 2, 1), (9, 9, 4, 16, 3), (2, 5)):
            car = Vehicle(None, (x_m, y_m), heading)
            car.LENGTH, car.WIDTH = size
            theirs.append(car.polygon())
            ours += [Pose(x_m, y_m, math.cos(heading), math.sin(heading)), tuple(size)]
        assert overlap(*ours) == are_polygons_intersecting(*theirs, still, still)[0]
        overlaps += overlap(*ours)
    assert 100 < overlaps < 200


WIDENING = [
    lane("a", next=["b1"]),
    lane("b0", 100, 200, 4, right="b1", next=["c"]),
    lane("b1", 100, 200, left="b0"),
    lane("c", 200, 300, 4),
]
FORK = [
    lane("in", next=["long", "short"]),
    {"name": "long", "points": [(100, 0), (150, 60), (200, 0)], "next": ["out"]},
    lane("short", 100, 200, next=["out"]),
    lane("out", 200, 300),
]


def test_a_lane_keeps_its_number_when_another_opens_on_its_left():
    assert numbered(WIDENING, "a", "c") == [(0, ["b0", "c"]), (1, ["a", "b1"])]


def test_a_lane_that_ends_says_which_way_to_leave_it():
    paths = network_of(WIDENING, "a", "c").paths
    assert dict(paths[["number", "changes"]].tolist()) == {0: 0, 1: -1}


def test_a_route_takes_the_shortest_way_through_the_lanes_that_it_names():
    assert numbered(FORK, "in", "out") == [(0, ["in", "short", "out"])]
    assert numbered(FORK, "in", "long", "out") == [(0, ["in", "long", "out"])]


def test_a_car_is_found_on_the_nearest_lane_or_on_the_one_with_a_number():
    network, pose = network_of(WIDENING, "a", "c"), Pose(150.0, 1.0, 1.0, 0.0)
    assert locate(network, pose, ANY_NUMBER)[2:4] == pytest.approx((150, 1))
    assert locate(network, pose, 0)[2:4] == pytest.approx((50, -3))
    assert locate(network, pose, 2).lane == NO_LANE


@pytest.mark.parametrize("giving_way", ["ours", "theirs", "nobody"])
def test_a_crossing_is_a_conflict_with_priority_only_where_the_other_gives_way(giving_way):
    ours, theirs = lane("ours"), {"name": "theirs", "points": [(60, -30), (60, 30)]}
    ours["gives_way_to"] = ["theirs"] * (giving_way == "ours")
    theirs["gives_way_to"] = ["ours"] * (giving_way == "theirs")
    conflicts = network_of([ours, theirs, lane("beside", y=4)], "ours").conflicts
    assert conflicts["station"].tolist() == list(range(57, 64))
    assert set(conflicts["lane"]) == {1}
    assert (conflicts["from_m"] < 29.1).all() and (conflicts["to_m"] > 30.9).all()
    assert set(conflicts["has_priority"]) == {giving_way == "theirs"}


def test_the_top_speed_is_the_lanes_limit_and_in_a_bend_what_the_grip_allows():
    turns = np.linspace(0, math.pi, 60)
    bend = np.column_stack([100 + 40 * np.sin(turns), 40 - 40 * np.cos(turns)]).tolist()
    road = [lane("in", next=["bend"], speed_limit=20), {"name": "bend", "points": bend}]
    network = network_of(road, "in", "bend", grip=4)
    line = line_of(network, network.paths[0])
    straight_mps, bend_mps = np.interp([30, 160], line["station"], line["top_mps"])
    assert straight_mps == 20
    assert 3 < bend_mps**2 / 40 < 4


RING = [lane("a", next=["b"]), {"name": "b", "points": [(100, 0), (50, 50), (0, 0)], "next": ["a"]}]


@pytest.mark.parametrize(
    ("road", "route", "message"),
    [
        ([lane("a", next=["exot"]), lane("exit")], ["a"], "road: 'a' names the unknown.*'exit'"),
        ([lane("a", left="b")], ["a"], "road: 'a' names the unknown lane 'b'"),
        ([lane("a", gives_way_to=["b"])], ["a"], "road: 'a' names the unknown lane 'b'"),
        ([lane("a"), lane("a")], ["a"], "road: two lanes are called 'a'"),
        ([lane("a", left="b"), lane("b", left="a")], ["a"], "road: 'a' lies to its own left"),
        ([lane("a", 0, 0)], ["a"], "points: should not all be at one place"),
        ([lane("a", 0, 1e8)], ["a"], "points.*less than or equal to"),
        ([lane("a", width=0)], ["a"], "width.*greater than or equal to 1"),
        ([lane("a", nxt=["a"])], ["a"], "nxt: unknown key"),
        ([], [], "road: should be a name, a file, or a list"),
        ("roundabut", [], "road: 'roundabut' is neither.*'roundabout'"),
        (FORK, [], "route: name the first lane and the last"),
        (FORK, ["in", "otu"], "route: no lane is 'otu'"),
        (FORK, ["out", "in"], "route: no way leads from 'out' to 'in'"),
        (RING, ["a", "b", "a"], "route: it comes to 'a' twice"),
        ([lane("a", 0, 200_000)], ["a"], "route: it is longer than 100 km"),
    ],
)
def test_a_bad_road_gets_one_clear_message(road, route, message):
    with pytest.raises(InputError, match=message) as refusal:
        build_domain(load_scenario("motorway", {"domain.road": road, "domain.route": route}))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("road", LAYOUTS)
def test_the_lanes_of_a_shipped_road_join_end_to_end(road):
    lanes = by_name(LAYOUTS[road]().lanes)
    ends = [(each.points[-1], lanes[on].points[0]) for each in lanes.values() for on in each.next]
    assert max(math.dist(*pair) for pair in ends) < 0.01


@pytest.mark.parametrize("road", ["merge", "roundabout", "intersection"])
def test_a_shipped_road_lies_where_highway_envs_does(road):
    """Its y points right."""
    lines = [line_through(each.points) for each in LAYOUTS[road]().lanes]
    for theirs in road_env(road).unwrapped.road.network.lanes_list():
        for station_m in np.linspace(0, theirs.length, 12):
            x_m, y_m = theirs.position(station_m, 0)
            heading = -theirs.heading_at(station_m)
            assert any(
                each.distance < 0.15
                and each.cos * math.cos(heading) + each.sin * math.sin(heading) > 0.98
                for each in (project(line, x_m, -y_m) for line in lines)
            ), (x_m, -y_m)

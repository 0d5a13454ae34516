"""Ways across a whole site, maps and masks that are given, and the site's frame."""

import math

import numpy as np
import pytest
from support.grids import cells_with, given_map, saved_map
from support.rooms import Room, wall

from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.domains.navigation.routes import ways
from twinpilot.domains.navigation.routes.rehearsal import Rehearsal
from twinpilot.missions.goal_keeper import GoalKeeper
from twinpilot.planners.protocols import never_stale
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.site_frame import on_site, rows_on_site
from twinpilot.runtime.types import Instruction, Mission, Plan, Request, State, Trigger

FIELD = {"box": [[-1000, -1000], [1000, 1000]]}
POND = {"pond": {"centre": [200, 0], "radius": 111}}
CORNER = (-10.0, -10.0, 0.0)
NO_LIMITS = Mission()


class Planning:
    """A planner that is asked from anywhere in a room. `site` is the localiser's reading."""

    def __init__(self, things=(), body="rover", options=None, **domain):
        domain = {"scan": {"fov": math.tau}, **domain}
        keys = {f"domain.{key}": value for key, value in domain.items()}
        scenario = load_scenario(body, keys | {"planner.options": options or {}})
        self.notices, self.stamp_ns, self.site = [], 0, {}
        self.planner, _ = build_planner(scenario, self.notices.append)
        self.room = Room(body, things, **domain)

    def localised(self, *site):
        self.site = {"site": site}
        return self

    def given(self, boxes, size_m=(30, 20), value=100, **fields):
        cells = cells_with(boxes, size_m, CORNER, value=value)
        self.planner.take_map(given_map(cells, CORNER, **fields))
        return self

    def readings(self, at):
        self.stamp_ns += 10**10
        return self.room.readings(*at, **self.site)

    def look(self, at):
        readings = self.readings(at)
        self.planner.observe(State(0, self.stamp_ns, readings))

    def plan(self, goal, at=(0.0, 0.0)):
        readings, (stop, _) = self.readings(at), self.room.domain.envelope.backup(())
        request = Request(0, self.stamp_ns, readings, stop, stop, Trigger.REFRESH, goal)
        return self.planner.plan(request, never_stale)

    def route(self, goal, at=(0.0, 0.0)):
        plan = self.plan(goal, at)
        assert (plan.hopeless, plan.complete) == ("", True)
        return np.array(plan.steps)[:, :2]

    def survey(self):
        return self.planner.survey(Instruction(0, 1, "", NO_LIMITS, self.readings((0.0, 0.0))))


def crossing_y(route, x):
    return route[np.argmin(abs(route[:, 0] - x)), 1]


def test_a_way_round_may_be_longer_than_the_rolling_map(tmp_path):
    cells = cells_with([(4, -10, 4.4, 45)], (20, 60), CORNER)
    cells[0] = cells[-1] = cells[:, 0] = cells[:, -1] = 100
    site = Planning(options={"map": saved_map(tmp_path / "site.yaml", cells, CORNER)})
    assert site.route((8.0, 0.0))[-1, 1] > 30
    assert site.survey().way_m((0, 0), (8, 0), NO_LIMITS) == pytest.approx(92.5, abs=1)
    cells[:, 140] = 100
    shut = Planning(options={"map": saved_map(tmp_path / "shut.yaml", cells, CORNER)})
    assert shut.plan((8.0, 0.0)).hopeless == "goal_unreachable"
    assert not shut.plan((8.0, 0.0)).safe
    assert shut.plan((4.2, 40.0)).hopeless == "goal_blocked"
    assert shut.survey().way_m((0, 0), (8, 0), NO_LIMITS) == math.inf


@pytest.mark.parametrize("safe", [True, False])
def test_the_vehicle_waits_while_a_known_map_has_no_way(safe):
    keeper = GoalKeeper(Planning().room.domain.goals, PilotSettings())
    keeper.begin((8.0, 0.0))
    keeper.note_plan(Plan(0, 0, (), safe, False, False, hopeless="goal_unreachable"), 0)
    assert keeper.resting is not safe


def test_a_far_goal_is_made_for_in_a_straight_line():
    x, y = Planning(body="uav", fence=FIELD).route((900.0, 300.0)).T
    assert y == pytest.approx(x / 3, abs=0.15)


def test_a_wide_zone_is_passed_on_its_tangent():
    site = Planning(body="uav", fence=FIELD, no_go=POND)
    x, y = site.route((400.0, 0.0))[-1]
    assert abs(math.atan2(y, x)) == pytest.approx(math.asin(112 / 200), abs=0.02)
    taut_m = 2 * math.sqrt(200**2 - 112**2) + 2 * 112 * math.asin(112 / 200)
    assert site.survey().way_m((0, 0), (400, 0), NO_LIMITS) == pytest.approx(taut_m, rel=0.01)


@pytest.mark.parametrize(("gap_m", "way_m"), [(1.2, 1461), (0.6, math.inf)])
def test_a_gap_far_away_is_taken_only_if_the_body_fits(gap_m, way_m):
    zones = {"a": [[200, -1100], [205, 700]], "b": [[200, 700 + gap_m], [205, 1100]]}
    site = Planning(body="uav", fence=FIELD, no_go={k: {"box": box} for k, box in zones.items()})
    assert site.survey().way_m((0, 0), (400, 0), NO_LIMITS) == pytest.approx(way_m, rel=0.01)


def test_a_wide_body_finds_its_way_among_walls():
    site = Planning(frame="map", length=3, width=3, margin=1).given([(10, -3, 11, 3)])
    assert 22 < site.survey().way_m((0, 0), (19, 0), NO_LIMITS) < 26


@pytest.mark.parametrize(("door_m", "has_way"), [(0, False), (1, True)])
def test_a_goal_that_is_shut_in_is_told_from_one_that_takes_long_to_find(
    monkeypatch, door_m, has_way
):
    monkeypatch.setattr(ways, "FEW_NODES", 1000)
    pen = [(10, -1, 10.1, 1), (10, -1, 12, -0.9), (10, 0.9, 12, 1), (11.9, door_m - 1, 12, 1)]
    survey = Planning(frame="map").given([*pen, (5, -9, 5.1, 9)]).survey()
    assert math.isfinite(survey.way_m((0, 0), (11, 0), NO_LIMITS)) == has_way


def test_the_searches_of_one_plan_share_their_nodes(monkeypatch):
    monkeypatch.setattr(ways, "FEW_NODES", 100)
    monkeypatch.setattr(ways, "MOST_NODES", 2000)
    search, allowed = ways._search, []
    monkeypatch.setattr(ways, "_search", lambda *args: allowed.append(args[-1]) or search(*args))
    fence = {"box": [[-200, -9], [200, 9]]}
    site = Planning(body="uav", frame="map", fence=fence).given([(10, -10, 11, 10)])
    site.route((1.0, 0.0))  # so that the next goal is tried on a fresh map too
    assert site.plan((19.0, 0.0)).hopeless == "goal_unreachable"
    assert [each for each in allowed if each > 100] == [2000]


def test_a_long_leg_takes_no_more_rehearsing_than_a_short_one(monkeypatch):
    survey, drive, ticks = Planning(body="uav").survey(), Rehearsal.drive, []
    monkeypatch.setattr(Rehearsal, "drive", lambda *args: ticks.append(args[-1]) or drive(*args))
    short_s, long_s = (survey.seconds((0, 0, 1.2), (x, 0), NO_LIMITS) for x in (100, 10_100))
    assert ticks == [200, 200]
    assert long_s - short_s == pytest.approx(10_000 / 3.5, rel=0.05)


def test_a_drone_that_has_landed_takes_no_time_to_land():
    survey = Planning(body="uav").survey()
    assert survey.seconds((0, 0, 0), (0, 0, 0), NO_LIMITS) == 0
    assert survey.seconds((0, 0, 2.1), (0, 0, 0), NO_LIMITS) == pytest.approx(2.5)


def test_a_shut_door_is_not_tried_again_once_it_has_left_the_rolling_map():
    walls = [(3, -10, 3.2, -1), (3, 1, 3.2, 39), (3, 41, 3.2, 50), (-10, -10, 20, -9.8)]
    walls += [(-10, -10, -9.8, 50), (-10, 49.8, 20, 50)]
    site = Planning([wall(3, 0, 2.4)], options={"side": 20}, frame="map").given(walls, (30, 60))
    assert site.route((6.0, 0.0))[-1, 1] > 8
    site.planner.take_map(given_map(cells_with(walls, (30, 60), CORNER), CORNER))  # as SLAM does
    assert site.route((6.0, 0.0), at=(0.0, 15.0))[-1, 1] > 23


def test_the_map_zones_and_goal_are_on_the_site_and_the_steps_by_odometry():
    site = Planning(no_go={"pit": {"box": [[7, -2], [9, 9]]}}).localised(0.0, -2.0, math.pi / 2)
    site.given([(11, -10, 11.3, 4)])
    readings = site.readings((2.0, 0.0))
    assert on_site(readings, (2.0, 0.0)) == pytest.approx((0, 0))
    route = rows_on_site(readings, site.route((14.0, 0.0), at=(2.0, 0.0)))
    assert crossing_y(route, 8) < -2.2
    assert crossing_y(route, 11.15) > 4.2
    assert route[-1] == pytest.approx((14, 0), abs=0.1)
    assert site.survey().way_m((0, 0), (14, 0), NO_LIMITS) == pytest.approx(24, abs=1)
    assert 10 < site.survey().seconds((0, 0), (14, 0), NO_LIMITS) < 20


DOORWAY = [wall(5, 5.45, 10), wall(5, -5.45, 10)]
DOORWAY_ON_THE_MAP = [(5, -10, 5.1, -0.45), (5, 0.45, 5.1, 10)]


@pytest.mark.parametrize("error", [(0, 0.5), (0.35, -0.35), (-0.35, 0.35), (0.5, 0)])
def test_a_displaced_map_shuts_no_door(error):
    site = Planning(DOORWAY).localised(*error, 0.0).given(DOORWAY_ON_THE_MAP)
    assert abs(crossing_y(site.route((7.0, 3.0), at=(1.0, 3.0)), 5.05)) < 0.2


@pytest.mark.parametrize("yaw_error", [-0.07, 0.07])
def test_nor_does_one_that_is_turned(yaw_error):
    room = [*DOORWAY, wall(-2.05, 0), wall(1.45, -4.05, yaw=0), wall(1.45, 4.05, yaw=0)]
    mapped = [*DOORWAY_ON_THE_MAP, (-2, -4, -1.9, 4), (-2, -4.1, 12, -4), (-2, 4, 12, 4.1)]
    site = Planning(room).localised(0.0, 0.0, yaw_error).given(mapped)
    goal = on_site(site.readings((0.0, 0.0)), (7.0, 0.0))
    assert abs(crossing_y(site.route(goal, at=(-1.0, 0.0)), 5.05)) < 0.2


def test_a_mapped_wall_stays_though_the_scan_sees_through_it():
    glass = (5, -0.45, 5.1, 0.45)
    site = Planning(DOORWAY).localised(0.0, 0.2, 0.0).given([*DOORWAY_ON_THE_MAP, glass])
    assert abs(crossing_y(site.route((7.0, 0.0), at=(2.0, 0.0)), 5.05)) > 10


def test_what_was_sensed_before_the_odometry_drifted_is_forgotten_with_the_next_goal():
    site = Planning([wall(5, 0, 6)]).localised(0.0, 0.0, 0.0)
    site.look((0.0, 0.0))
    site.room.things = []
    assert abs(site.route((8.0, 0.0), at=(-6.0, 0.0))[:, 1]).max() > 3
    assert abs(site.route((8.1, 0.0), at=(-6.0, 0.0))[:, 1]).max() > 3
    assert abs(site.localised(0.3, 0.0, 0.0).route((8.0, 0.0), at=(-6.0, 0.0))[:, 1]).max() < 0.1


def test_a_live_map_is_replaced_and_its_unknown_cells_are_open():
    site, box = Planning(frame="map"), [(10, -3, 11, 3)]
    assert abs(crossing_y(site.given(box).route((14.0, 0.0)), 10.5)) > 3.2
    assert abs(site.given(box, value=-1).route((14.0, 0.0))[:, 1]).max() < 0.1


def test_a_map_from_a_file_is_kept_whatever_comes_on_the_topic(tmp_path):
    file = saved_map(tmp_path / "site.yaml", cells_with([], (30, 20)), CORNER)
    site = Planning(options={"map": file}, frame="map").given([(10, -3, 11, 3)])
    assert abs(site.route((14.0, 0.0))[:, 1]).max() < 0.1


@pytest.mark.parametrize(
    ("domain", "words"),
    [({}, "domain.frame does not name the site's"), ({"frame": "yard"}, "the site's is 'yard'")],
)
def test_a_map_in_another_frame_is_left_out_and_that_is_said_once(domain, words):
    site = Planning(**domain)
    for _ in range(2):
        assert abs(site.given([(10, -3, 11, 3)]).route((14.0, 0.0))[:, 1]).max() < 0.1
    (notice,) = site.notices
    assert notice.text.endswith(f"it is in the frame 'map', and {words}")


def test_routes_shun_a_mask_and_a_goal_inside_is_forbidden():
    site = Planning().localised(0.0, 0.0, 0.0).given([(3, -10, 6, 2)], is_mask=True)
    assert crossing_y(site.route((9.0, 0.0)), 4.5) > 2.2
    assert site.plan((4.0, 0.0)).hopeless == "goal_forbidden"
    assert site.survey().way_m((0, 0), (4, 0), NO_LIMITS) == math.inf


def test_a_body_inside_a_mask_leaves_by_the_nearest_edge():
    site = Planning(frame="map").given([(-0.3, -4, 6, 4)], is_mask=True)
    assert abs(crossing_y(site.route((9.0, 0.0)), 3)) > 4.2

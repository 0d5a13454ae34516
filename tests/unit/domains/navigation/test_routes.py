import math

import numpy as np
import pytest
from support.rooms import Room, pole, wall

from twinpilot import InputError
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.domains.navigation.routes.occupancy import LayeredMap, OccupancyMap
from twinpilot.maps import OCCUPIED
from twinpilot.planners.protocols import never_stale
from twinpilot.runtime.types import Request, State, Trigger

PEN = [wall(2, 0, 4.2), wall(-2.1, 0, 4.2), wall(0, 2, 4.2, 0), wall(0, -2, 4.2, 0)]
RING = {"fov": 2 * math.pi}


def plan_for(goal, things=(), body="rover", settings=None, up_m=math.inf, **domain):
    domain = {"scan": RING, **domain}
    keys = {f"domain.{key}": value for key, value in domain.items()} | (settings or {})
    planner, _ = build_planner(load_scenario(body, keys), lambda _: None)
    room = Room(body, things, **domain)
    stop, _ = room.domain.envelope.backup(())
    request = Request(0, 1, room.readings(vertical=(1.26, up_m)), stop, stop, Trigger.REFRESH, goal)
    return planner.plan(request, never_stale)


def test_a_route_goes_round_a_wall_and_was_rehearsed():
    plan = plan_for((5.0, 0.0), [wall(2, 1, 5)])
    assert plan.safe
    assert plan.complete
    assert plan.rollouts > 20
    x, y = np.array(plan.steps)[:, :2].T
    assert y[np.argmin(abs(x - 2))] < -1.8
    assert plan.steps[-1][:2] == pytest.approx((5, 0), abs=0.1)


def test_a_route_that_the_policy_cannot_drive_earns_no_control():
    plan = plan_for((5.0, 0.0), settings={"policy": "backup"})
    assert not plan.feasible
    assert len(plan.discarded) >= 2


def test_routes_keep_out_of_zones():
    plan = plan_for((6.0, 0.0), no_go={"pond": {"centre": [3, 0], "radius": 1.5}})
    assert min(math.dist(step[:2], (3, 0)) for step in plan.steps) > 1.7


@pytest.mark.parametrize(
    ("goal", "verdict"), [((2.05, 0.0), "goal_blocked"), ((6.0, 0.0), "goal_unreachable")]
)
def test_a_hopeless_goal_is_named(goal, verdict):
    assert plan_for(goal, PEN).hopeless == verdict


def test_a_drone_goes_over_what_it_cannot_go_round():
    plan = plan_for((6.0, 0.0, 0.0), PEN, "uav")
    assert {step[2] for step in plan.steps} == {2.65}
    assert plan_for((2.8, 0.0), PEN, "uav").complete
    assert plan_for((6.0, 0.0), PEN, "uav", up_m=0.8).hopeless == "goal_unreachable"


def test_a_goal_off_the_map_is_made_for():
    assert plan_for((900.0, 0.0)).steps[-1][0] > 25


def test_a_given_map_shows_what_the_scan_cannot(tmp_path):
    from PIL import Image

    picture = np.full((100, 200), 254, np.uint8)
    picture[:80, 120:123] = 0  # a wall at x = 10, open below y = -3
    Image.fromarray(picture).save(tmp_path / "site.pgm")
    (tmp_path / "site.yaml").write_text(
        "{image: site.pgm, resolution: 0.1, origin: [-2, -5, 0], negate: 0,"
        " occupied_thresh: 0.65, free_thresh: 0.196}"
    )
    plan = plan_for((14.0, 0.0), settings={"planner.options.map": str(tmp_path / "site.yaml")})
    assert min(step[1] for step in plan.steps) < -3.2


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"planner.proposer": "lm"}, "use uniform"), ({"planner.options.mpa": "x"}, "map")],
)
def test_wrong_settings_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        plan_for((1.0, 0.0), settings=settings)


def test_the_map_forgets_what_has_gone_and_stays_the_same_size():
    room = Room(things=[pole(2, 0)])
    grid = OccupancyMap(room.domain.settings, 20)
    grid.observe(room.at(after_s=3).situation.readings)
    assert np.hypot(*(grid.obstacles() - (2, 0)).T) == pytest.approx(0.2, abs=0.01)
    room.things = [pole(x, 3) for x in range(0, 500, 4)]
    grid.observe(room.at(after_s=3).situation.readings)
    assert grid.obstacles()[:, 1].min() > 2.5
    for x in range(0, 400, 3):
        grid.observe(room.at(x).situation.readings)
    assert grid.cells.shape == (200, 200)
    assert (abs(grid.obstacles()[:, 0] - 399) < 15).all()
    site = grid.site_map()
    rows, _ = np.nonzero(site.cells == OCCUPIED)
    assert site.origin[1] + (rows + 0.5) * site.resolution_m == pytest.approx(3, abs=0.26)


def test_the_map_goes_on_growing_after_the_clock_is_set_back(monkeypatch):
    scenario, mapped = load_scenario("rover"), []
    planner, _ = build_planner(scenario, lambda _: None)
    monkeypatch.setattr(LayeredMap, "observe", lambda _, readings: mapped.append(readings))
    for stamp_s in (20, 21, 5, 6):
        planner.observe(State(0, stamp_s * 10**9, build_domain(scenario).sensors.example()))
    assert len(mapped) == 4


def planned_among(things_at, walls=(), seconds=1.2):
    """Show the planner a state every 0.2 s from the origin, and ask for the way to (7, 0)."""
    planner, _ = build_planner(load_scenario("rover"), lambda _: None)
    room = Room()
    for time in np.arange(0, seconds + 0.1, 0.2):
        room.things, stamp_ns = [*walls, *things_at(time)], round(time * 1e9) + 1
        planner.observe(State(0, stamp_ns, room.readings()))
    request = Request(0, stamp_ns, room.readings(), (0, 0), (0, 0), Trigger.REFRESH, (7.0, 0.0))
    return planner.plan(request, never_stale)


def test_a_passer_by_is_not_mapped_as_a_wall():
    def crossing(time):
        return [pole(3.5, 1.8 - 1.5 * time, 0.3)]

    def widest_m(plan):
        return max(abs(step[1]) for step in plan.steps)

    assert widest_m(planned_among(crossing)) < 0.1
    assert widest_m(planned_among(lambda _: crossing(1.2))) > 0.4
    assert widest_m(planned_among(lambda time: crossing(min(time, 1.2)), seconds=9)) > 0.4


def test_among_people_the_pilot_takes_a_route_whose_end_is_in_plain_sight():
    plan = planned_among(lambda time: [pole(3.5, 3 + time, 0.3)])
    room = Room().at()
    course = room.domain.course
    left = plan.steps[course.spent(plan.steps, room.situation, 0.0) :]
    assert len(left) == 1
    assert course.holds(room.situation, left)


def test_a_route_is_rehearsed_against_where_people_will_be():
    def rank(way):
        return lambda time: [pole(3 + way * 2.5 * (time - 1.2), y, 0.3) for y in (-0.8, 0, 0.8)]

    def plan(way):
        return planned_among(rank(way), walls=[wall(0, side, 30, 0) for side in (-1.3, 1.3)])

    assert (plan(1).safe, plan(1).complete) == (True, True)
    assert (plan(-1).safe, plan(-1).hopeless) == (False, "")

"""Goals, missions, features and pictures, where the site's frame is not the odometry's."""

import math

import numpy as np
import pytest
from support.errands import errands
from support.rooms import TIMING, Room, mover, wall

from twinpilot.runtime.domain import Shape
from twinpilot.runtime.site_frame import in_odometry, on_site, rows_in_odometry, rows_on_site
from twinpilot.runtime.types import GoalFate, Mission, Source

SITE = (10.0, 20.0, math.pi / 2)  # so what is x ahead and y to the left is at 10 - y, 20 + x
EMPTY = {"sim.world": "empty", "domain.places": {}, "planner.proposer": "none"}


def test_points_and_rows_move_both_ways():
    readings = {"site": np.array(SITE)}
    assert on_site(readings, (2, 1, 3, 3)) == pytest.approx((9, 22, 3, 3 - 1.5 * math.pi))
    assert in_odometry(readings, (9, 22)) == pytest.approx((2, 1))
    np.testing.assert_allclose(rows_on_site(readings, np.array([[2.0, 1.0]])), [[9, 22]])
    np.testing.assert_allclose(rows_in_odometry(readings, np.array([[9.0, 22.0]])), [[2, 1]])


def test_a_goal_is_on_the_site_and_the_aim_by_odometry():
    room = Room().at(2, 1, site=SITE, goal=(9, 25))
    goals = room.domain.goals
    assert goals.position(room.situation) == pytest.approx((9, 22, 0))
    assert goals.aim(room.situation, ()) == pytest.approx((5, 1))
    assert goals.aim(room.situation, (3, 3, 0, 0.5)) == (3, 3)
    assert not goals.reached(room.situation._replace(goal=(2, 1)))
    assert goals.reached(room.situation._replace(goal=(9, 22)))


@pytest.mark.parametrize(
    ("end", "aim"), [((5, 1.5), (5, 1)), ((5, 1.2), (5, 1.2)), ((5, 9), (5, 9))]
)
def test_the_end_of_a_route_follows_a_goal_that_a_correction_has_moved(end, aim):
    room = Room().at(site=SITE, goal=(9, 25))
    assert room.domain.goals.aim(room.situation, (*end, 0.0, 0.0)) == pytest.approx(aim)


@pytest.mark.parametrize("name", ["surroundings", "crowd"])
def test_the_policy_is_shown_the_same_in_any_frame(name):
    def shown(surveyed, zone, **readings):
        room = Room(surveyed={"box": surveyed}, no_go={"pit": {"polygon": zone}})
        features = room.domain.features[name]
        out = np.zeros(features.shape, np.float32)
        features.fill(room.at(goal=(4, 1), **readings).situation, out)
        return out

    plain = shown([[-1, -2], [2, 2]], [[1, 1], [2, 1], [2, 2]])
    placed = shown([[8, 19], [12, 22]], [[9, 21], [9, 22], [8, 22]], site=SITE)
    np.testing.assert_allclose(placed, plain, atol=1e-4)


def test_a_mission_stops_where_the_vehicle_is_on_the_site():
    room = Room().at(2, 1, site=SITE)
    (stop,) = room.domain.missions.stops(Mission(finish="stop"), room.situation.readings)
    assert stop == pytest.approx((9, 22))


@pytest.mark.parametrize(("site", "inside"), [(SITE, 1), ((0, 0, 0), 0)])
def test_a_preferences_zone_is_on_the_site(site, inside):
    room = Room(areas={"yard": {"box": [[8, 18], [12, 22]]}}).at(site=site, goal=(5, 0))
    foreseen = room.domain.foresight.foresee(room.situation, (0, 0), np.zeros((1, 2)), ("in yard",))
    assert (foreseen.values == inside).all()


def test_the_picture_is_of_the_site():
    room = Room().at(2, 1, site=SITE).among(mover(3, 1, vx=1))
    drawing, readings = room.domain.drawing, room.situation.readings
    (fan, body), (track,) = drawing.scene(readings), drawing.movers(readings)
    assert drawing.view(readings)[:2] == pytest.approx((9, 22))
    assert body.numbers[:3] == pytest.approx((9, 22, math.pi / 2))
    assert fan.numbers[:3] == pytest.approx((9, 22.055, -math.pi / 4))
    assert track.numbers == pytest.approx((9, 23, 0, 1, 0.3))
    line = Shape("line", "plan", pytest.approx((9, 22, 7, 24)))
    assert drawing.route(readings, [(4, 3, 0, 0)]) == [line]


@pytest.mark.parametrize(
    ("apart_m", "speed", "things", "turns"),
    [
        (0.1, 0.1, [], True),
        (0.2, 0.1, [], False),
        (0.2, 0.0, [], True),
        (0.3, 0.0, [], False),
        (0.8, 0.0, [], False),
        (0.3, 0.1, [wall(0.36)], True),
        (0.3, 0.1, [wall(0.5)], False),
    ],
)
def test_a_rover_creeps_well_in_before_it_turns_if_that_leaves_it_room(
    apart_m, speed, things, turns
):
    room = Room(things=things).at(speed=speed, goal=(apart_m, 0, 0, 1.0))
    forward, turn = room.domain.goals.manoeuvre(room.situation, (apart_m, 0), TIMING)
    assert (forward == 0, turn > 0) == (turns, turns)


def test_the_way_to_a_near_goal_behind_a_wall_is_left_to_the_policy():
    room = Room(things=[wall(0.5)]).at(goal=(0.9, 0, 0, 1.0))
    assert room.domain.goals.manoeuvre(room.situation, (0.9, 0), TIMING) is None


@pytest.mark.parametrize("moved", [(0.15, 0), (-0.3, 0), (0, 0.5)])
def test_a_correction_in_mid_turn_costs_one_more_approach_at_most(moved):
    goal, turns = (1.5, 0.0, 0.0, 2.5), []
    with errands("turtlebot", EMPTY | {"vehicle": "pybullet"}) as served:

        def correct(readings):
            turns.append(readings["pose"][3] > 1 or any(turns[-1:]))
            return {"site": np.array([*moved, 0.0]) * turns[-1]}

        served.spoil = correct
        assert served.serve(goal) is GoalFate.REACHED
        apart_m, off = served.error((goal[0] - moved[0], goal[1] - moved[1], *goal[2:]))
        still = [each.setpoint[0] == 0 for each in served.commands]
        assert apart_m < 0.15
        assert off < 0.15
        assert np.count_nonzero(np.diff(still)) <= 3
        assert Source.BACKUP not in {each.source for each in served.commands}


def test_with_no_room_to_turn_it_stays_on_its_goal_and_says_so():
    aisle = {"domain.fence": {"box": [[-1, -0.29], [6, 0.29]]}, "pilot.stuck": 7}
    with errands("rover", EMPTY | aisle) as served:
        assert served.serve((1.5, 0, 0, 0)) is GoalFate.REACHED
        assert served.serve((3, 0, 0, 1.5)) is GoalFate.UNREACHABLE
        assert served.error((3, 0, 0, 1.5))[0] < 0.2
        (notice,) = (each.notice for each in served.commands if each.notice)
        assert "has no room to turn to the goal's heading" in notice


def test_a_car_reaches_a_goal_with_a_heading_by_its_position():
    with errands("racecar", EMPTY) as served:
        assert served.serve((4, 1, 0, 3)) is GoalFate.REACHED
        assert served.error((4, 1, 0, 3))[0] < 0.35

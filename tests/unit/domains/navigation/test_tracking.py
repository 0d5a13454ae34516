"""The tracker, on noisy scans from a body that drives on."""

import math
from itertools import product

import numpy as np
import pytest
from support.rooms import Room, pole, wall

from twinpilot.domains.navigation.perception.movers import ERRATIC, MOVERS, MOVES, SPREAD_M, moving

BODIES = ["rover", "racecar", "uav"]
PERIOD_S = 0.05


def watch(body, things_at, seconds, speed=1.0, turn=0.0, seed=0, **domain):
    """Drive an arc from the origin among `things_at(time)`, and yield each time and readings."""
    room, noise = Room(body, **domain), np.random.default_rng(seed)
    x = y = yaw = 0.0
    for time in np.arange(0, seconds, PERIOD_S):
        room.things = things_at(time)
        readings = room.readings(x, y, yaw, speed=speed)
        readings["scan"] += noise.normal(0, 0.01, len(readings["scan"]))
        readings["scan"][noise.random(len(readings["scan"])) < 0.01] = math.nan
        readings["pose"] += noise.normal(0, [0.005, 0.005, 0, 0.003])
        yield time, room.memory.recall(readings, time)
        x, y = x + speed * PERIOD_S * math.cos(yaw), y + speed * PERIOD_S * math.sin(yaw)
        yaw += turn * PERIOD_S


def walker(x, y, vx, vy, radius=0.25):
    return lambda time: [pole(x + vx * time, y + vy * time, radius)]


def last(ticks):
    return list(ticks)[-1][1][MOVERS]


CROSSES, COMES, LEAVES = (0.0, -1.2), (-1.0, -0.5), (0.8, 0.0)


@pytest.mark.parametrize(
    ("body", "velocity"),
    # The drone's ring is too sparse to be sure of one who walks away.
    [*product(BODIES, [CROSSES, COMES]), ("rover", LEAVES), ("racecar", LEAVES)],
)
def test_a_walker_is_found_with_place_velocity_and_size(body, velocity):
    end = np.array([3.2, 0.8])
    start = end - 1.45 * np.array(velocity)
    (mover,) = last(watch(body, walker(*start, *velocity), 1.5, turn=0.2))
    play = 3 if body == "uav" else 1
    assert mover[:2] == pytest.approx(end, abs=0.05 * play)
    assert mover[2:4] == pytest.approx(velocity, abs=0.12 * play)
    assert mover[4] == pytest.approx(0.25, abs=0.03 * play)
    assert mover[MOVES] == 1


def test_a_runner_is_known_within_a_third_of_a_second():
    (mover,) = last(watch("rover", walker(7.0, 1.0, -4.0, 0.0), 0.35, speed=2.0))
    assert mover[2:4] == pytest.approx((-4, 0), abs=0.4)


def test_a_track_goes_on_behind_a_pillar_and_grows_less_sure():
    def things(time):
        return [wall(2, 0, 0.8), *walker(4.0, 2.5, 0.0, -1.2)(time)]

    ticks = {round(time, 2): moving(each[MOVERS]) for time, each in watch("rover", things, 4, 0.0)}
    (before,), (hidden,), (after,) = ticks[1.0], ticks[2.3], ticks[3.5]
    assert hidden[:2] == pytest.approx((4, 2.5 - 1.2 * 2.3), abs=0.3)
    assert hidden[SPREAD_M] > 3 * max(before[SPREAD_M], after[SPREAD_M])
    assert after[2:4] == pytest.approx((0, -1.2), abs=0.15)


def test_a_track_is_dropped_once_the_scan_sees_through_it():
    def things(time):
        return walker(3.0, 2.0, 0.0, -1.0)(time) if time < 1 else []

    counts = [len(each[MOVERS]) for _, each in watch("rover", things, 1.3, 0.0)]
    assert (counts[19], counts[-1]) == (1, 0)


def test_people_who_walk_abreast_are_told_apart():
    def things(time):
        return [pole(5 - time, 0.52 * place, 0.25) for place in range(-2, 3)]

    movers = last(watch("rover", things, 1.5, 0.5))
    assert sorted(movers[:, 1]) == pytest.approx(0.52 * np.arange(-2, 3), abs=0.1)
    assert movers[:, 2:4] == pytest.approx(np.tile((-1, 0), (5, 1)), abs=0.2)


def test_a_wide_flat_thing_that_comes_on_is_covered_by_movers():
    movers = last(watch("rover", lambda time: [wall(5 - time, 0, 3)], 1.5, 0.0))
    assert np.ptp(movers[:, 1]) > 2
    assert np.median(movers[:, 2]) == pytest.approx(-1, abs=0.2)


def test_one_who_stands_near_a_walker_is_a_bystander_and_still_an_obstacle():
    def things(time):
        return [pole(3, -1, 0.25), *walker(3.0, 3.0, 0.0, -1.0)(time)]

    readings = list(watch("rover", things, 1.0, 0.0))[-1][1]
    (bystander,) = readings[MOVERS][readings[MOVERS][:, MOVES] == 0]
    assert bystander[:4] == pytest.approx((3, -1, 0, 0), abs=0.1)
    points = readings["points"]
    assert not points[points[:, 1] < 0, 3].any()
    assert points[points[:, 1] > 1, 3].all()


def test_with_no_obstacle_speed_nothing_is_tracked():
    assert not len(last(watch("rover", walker(3.0, 2.0, 0.0, -1.0), 1.0, obstacle_speed=0)))


def sees_a_mover_where_all_is_still(body, seed, turn):
    rng, speed = np.random.default_rng(seed), 2.0 if body == "rover" else 3.5
    way = [np.sum(speed * 0.1 * np.exp(0.1j * turn * np.arange(ticks))) for ticks in range(32)]
    things = []
    for x, y in rng.uniform((-4, -8), (14, 8), (70, 2)):
        room_m = np.abs(np.array(way) - complex(x, y)).min() - 0.5
        if room_m > 1 and rng.random() < 0.3:
            things.append(wall(x, y, rng.uniform(0.3, min(2 * room_m, 4)), rng.uniform(0, math.pi)))
        elif room_m > 0.05:
            things.append(pole(x, y, rng.uniform(0.03, min(room_m, 0.45))))
    return any(len(each[MOVERS]) for _, each in watch(body, lambda _: things, 3, speed, turn, seed))


@pytest.mark.parametrize(("body", "most"), [("rover", 0), ("racecar", 0), ("uav", 3)])
def test_what_stands_still_turns_into_a_mover_only_for_coarse_beams_and_seldom(body, most):
    scenes = enumerate(np.linspace(-0.6, 0.6, 30))
    assert sum(sees_a_mover_where_all_is_still(body, *each) for each in scenes) <= most


def test_one_who_has_stopped_is_a_bystander_for_a_while():
    (mover,) = last(watch("rover", lambda time: walker(3.0, 2.0, 0.0, -1.0)(min(time, 1)), 5, 0.0))
    assert mover[[0, 1, MOVES]] == pytest.approx((3, 1, 0), abs=0.05)


@pytest.mark.parametrize(("turn", "erratic"), [(0.0, 0.0), (0.3, 0.0), (2.0, 1.0)])
def test_what_swerves_as_a_robot_can_is_erratic(turn, erratic):
    def things(time):
        way = 1.5 * np.exp(1j * turn * np.arange(0, time, 0.01)).sum() * 0.01
        return [pole(2 + way.real, 1 + way.imag, 0.25)]

    (mover,) = last(watch("rover", things, 2, 0.0))
    assert mover[ERRATIC] == erratic


def test_one_who_has_just_stopped_is_remembered_in_the_blind_spot():
    def things(time):
        return walker(2.0, 1.6, 0.0, -1.0)(min(time, 1))

    points = list(watch("rover", things, 6.5, 0.6))[-1][1]["points"]
    assert np.hypot(*(points[:, :2] - (2, 0.6)).T) == pytest.approx(0.25, abs=0.06)
    assert len(points) > 3


def test_a_given_track_that_passes_a_remembered_post_does_not_wipe_it_out():
    room = Room(things=[pole(0.5, 0.6, 0.1)])
    for x in np.arange(0, 1.6, 0.05):
        room.at(x, speed=1.0)
    remembered = len(room.situation.readings["points"])
    room.at(1.55, tracks=[(0.5, 0.6, 1.0, 0.0, 0.5)]).at(1.55)
    assert len(room.situation.readings["points"]) == remembered > 3


def test_a_correction_of_the_pose_turns_no_post_into_a_mover():
    room = Room(things=[pole(2, 1), pole(3, -1), pole(1, -2)])
    for tick in range(40):
        readings = room.readings(pose=(0.0, 0.15 * (tick > 20), 0.0, 0.0))
        assert not len(room.memory.recall(readings, tick * PERIOD_S)[MOVERS])

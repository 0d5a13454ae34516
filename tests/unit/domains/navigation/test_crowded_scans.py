"""Among people and rovers, sound sensors raise no alarm, and failed ones still do."""

import math

import numpy as np
import pytest
from support.bystanders import KINDS, PERIOD_S, WALLS, alarms, among, sensed
from support.rooms import Room, pole, wall

from twinpilot.domains.navigation.model.body import Motion, body_from, rules_from
from twinpilot.domains.navigation.monitors.contradictions import LATE
from twinpilot.domains.navigation.monitors.scene_monitor import EMPTY, FROZEN, RECEDED
from twinpilot.domains.navigation.perception.cleaning import ScanCleaner

BODIES = ("rover", "racecar", "uav")
FAILS_AT = 30


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("kind", KINDS)
def test_sound_sensors_raise_no_alarm_and_measure_nothing_worse(body, kind):
    for seed, fixed in enumerate([(), (), (), WALLS]):
        assert alarms(*among(body, kind, seed, fixed)) == []


def test_odometry_that_drifts_down_an_even_corridor_is_no_frozen_scan():
    room, draw = Room(things=[wall(0, y, 400, 0) for y in (-1, 1)]), np.random.default_rng(0)
    monitor = room.domain.sensor_monitor()
    for tick in range(300):
        x, readings = tick * 0.1, room.readings(tick * 0.1, speed=2 + draw.normal(0, 0.02))
        readings["scan"] += draw.normal(0, 0.01, len(readings["scan"]))
        readings["pose"] += (0, 0.0005 * x**2, 0, 0.001 * x)
        assert monitor.doubt(readings, (2.0, 0.0), tick * PERIOD_S) == ""


def test_an_even_line_of_walkers_that_repeats_an_old_scan_is_no_late_scan():
    room = Room()

    def line(tick):
        return [pole(1.5, (place - 1.2 * tick * PERIOD_S) % 16 - 8, 0.25) for place in range(16)]

    ticks = sensed(room, [Motion(*[0.0] * 8)] * 200, line, np.random.default_rng(0))
    assert alarms(room.domain, [(each, (0.0, 0.0)) for each in ticks]) == []


def frozen(scans, tick, draw):
    return scans[FAILS_AT - 1] + draw.normal(0, 0.01, len(scans[tick]))


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("fixed", [(), WALLS], ids=["open", "walls"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (frozen, FROZEN),
        (lambda scans, tick, _: np.full(len(scans[tick]), math.inf), EMPTY),
        (lambda scans, tick, _: scans[tick] + 0.5, RECEDED),
        (lambda scans, tick, _: scans[tick - 12], LATE),
    ],
    ids=["frozen", "dead", "receded", "late"],
)
def test_a_lidar_that_fails_in_a_crowd_is_found_out(body, fixed, spoil, cause):
    domain, ticks = among(body, "walkers", 1, fixed, seconds=4)
    scans, draw = [readings["scan"] for readings, _ in ticks], np.random.default_rng(1)
    for tick in range(FAILS_AT, len(ticks)):
        ticks[tick][0]["scan"] = spoil(scans, tick, draw)
    tick, alarm = alarms(domain, ticks)[0]
    assert (alarm, FAILS_AT <= tick <= FAILS_AT + 3) == (cause, True)


@pytest.mark.parametrize("body", BODIES)
def test_walls_show_a_scan_that_is_upside_down_even_in_a_crowd(body):
    domain, ticks = among(body, "walkers", 1, WALLS, seconds=4)
    ticks = [(readings | {"scan": readings["scan"][::-1].copy()}, sent) for readings, sent in ticks]
    assert alarms(domain, ticks)[0][1].startswith("the scan shows the body turning the other way")


@pytest.mark.parametrize("fixed", [(), WALLS], ids=["open", "walls"])
def test_people_who_pass_a_body_that_is_slow_to_set_off_are_no_stuck_pose(fixed):
    room, draw = Room(), np.random.default_rng(0)
    monitor = room.domain.sensor_monitor()
    for tick in range(25):
        room.things = [*fixed, pole(1, tick * 0.07 - 1, 0.25), pole(3 - tick * 0.05, 1, 0.25)]
        readings = room.readings()
        readings["scan"] += draw.normal(0, 0.01, len(readings["scan"]))
        assert monitor.doubt(readings, (float(tick > 10), 0.0), tick * PERIOD_S) == ""


def after_it_vanishes(x, moving, **scan):
    """Give the beam ahead in the clean scan, once a person who was at `x` is gone."""
    room = Room(things=[pole(x, 0, 0.25)], scan=scan)
    settings, points = room.domain.settings, room.at().situation.readings["points"].copy()
    points[:, 3], room.things, body = moving, [], body_from(settings)
    cleaner = ScanCleaner(body, rules_from(settings, body), settings.scan)
    return cleaner.cleaned(room.readings(), points, 0.1)["scan"][360]


@pytest.mark.parametrize("x", [0.6, 2.0])
def test_only_what_stood_still_is_missed_when_it_vanishes(x):
    assert after_it_vanishes(x, moving=True) == math.inf
    assert math.isnan(after_it_vanishes(x, moving=False))


def test_a_mover_may_have_stepped_into_a_blind_zone_that_reaches_past_the_outline():
    assert after_it_vanishes(0.7, moving=True, min_range=0.3) == -math.inf

"""The gate measures a navigating body's delay and braking, and finds readings that contradict."""

import math
from collections import deque

import numpy as np
import pytest
from support.drives import HALL, SIDES, Drive
from support.rooms import pole, wall

from twinpilot.domains.navigation.model.body import drive_of
from twinpilot.domains.navigation.monitors import contradictions, monitor, scene_monitor
from twinpilot.domains.navigation.monitors.scan_monitor import Sample
from twinpilot.runtime.types import Reset

AHEAD = {"rover": (2.0, 0.0), "racecar": (3.0, 0.0), "uav": (2.5, 0.0, 0.0, 0.0)}
TOUCHES_AT = {"rover": 7 - 0.229, "racecar": 7 - 0.455, "uav": 7 - 0.25}
LONG_HALL = [*SIDES, wall(-4), wall(25)]
CORRIDOR = [*[(0, y, 0, 60, 0.1, 0, 4) for y in (-0.75, 0.75)], wall(-4), wall(7)]


def times(**factors):
    return lambda readings: {name: readings[name] * each for name, each in factors.items()}


def backups(commands):
    return [each.reason == "invalid_state" for each in commands]


@pytest.mark.parametrize("body", AHEAD)
def test_a_body_that_is_as_declared_raises_nothing(body):
    drive = Drive(body)
    drive.run(0.5, AHEAD[body])
    drive.run(0.5, (*AHEAD[body][:-1], 0.3))
    drive.run(0.5, (*AHEAD[body][:-1], -0.3))
    drive.run(1, (0.0,) * len(AHEAD[body]))
    assert (drive.causes, drive.notices, {each.measured for each in drive.commands}) == (
        [],
        [],
        {()},
    )


@pytest.mark.parametrize("body", AHEAD)
def test_a_delay_is_measured_said_and_allowed_for(body):
    drive = Drive(body, late=8)
    drive.run(5, AHEAD[body])
    assert drive.commands[-1].measured == pytest.approx((0.4, drive.body.braking_mps2), abs=0.03)
    assert "delay measures 0.40 s, where gate.actuation_delay declares 0." in drive.notices[-1]
    assert TOUCHES_AT[body] - 1 < drive.motion.x < TOUCHES_AT[body]


def test_readings_that_begin_to_come_late_show_it_at_once():
    drive, queue = Drive(things=LONG_HALL), deque(maxlen=9)
    drive.run(1.5, spoil=lambda readings: queue.append(readings) or {})
    drive.run(0.25, spoil=lambda readings: queue.append(readings) or queue[0])
    assert drive.commands[-1].measured[0] == pytest.approx(0.4, abs=0.02)


def test_commands_that_begin_to_come_late_are_found_by_the_stop_that_they_cause():
    drive = Drive(things=LONG_HALL)
    drive.run(1.5)
    drive.link.extend([(0.0,) * 4] * 8)
    drive.run(2)
    assert drive.causes == [monitor.UNASKED]
    assert drive.commands[-1].measured[0] == pytest.approx(0.4, abs=0.03)
    assert drive.speed > 0.5


def test_a_delay_that_has_passed_is_forgotten():
    drive = Drive(reset=Reset(0, measured=(0.5, 3.0)))
    commands = drive.run(1)
    assert (commands[0].measured, commands[-1].measured) == ((0.5, 3.0), ())


def test_weak_brakes_are_measured_at_the_first_stop_and_allowed_for_at_the_wall():
    drive = Drive(real={"braking_mps2": 1.0})
    drive.run(0.5)
    drive.run(1.5, (0.0, 0.0))
    drive.run(5)
    assert drive.commands[-1].measured == pytest.approx((0, 1), abs=0.1)
    assert "where domain.braking declares 3." in drive.notices[0]
    assert TOUCHES_AT["rover"] - 0.5 < drive.motion.x < TOUCHES_AT["rover"]


@pytest.mark.parametrize("braking", [1.0, 3.0])
def test_a_sluggish_body_is_taken_to_brake_badly_until_it_has_braked(braking):
    drive = Drive(real={"acceleration_mps2": 1.0, "braking_mps2": braking})
    assert drive.run(1.5)[-1].measured == pytest.approx((0, 1), abs=0.2)
    assert drive.notices[0].startswith("it speeds up so slowly")
    drive.run(1, (0.0, 0.0))
    assert (drive.commands[-1].measured or (0, 3))[1] == pytest.approx(braking, abs=0.1)


def test_in_shadow_the_commands_say_nothing_of_the_body():
    drive = Drive(reset=Reset(0, shadow=True))
    drive.run(1, obey=lambda _: (-0.5, 0.0, 0.0, 0.0))
    drive.run(1, obey=lambda _: (0.0,) * 4)
    assert (drive.causes, drive.notices) == ([], [])


def in_the_odometrys_frame(readings):
    (forward, _, up, turn), yaw = readings["velocity"], readings["pose"][3]
    return {"velocity": np.array([forward * math.cos(yaw), forward * math.sin(yaw), up, turn])}


def scan_reversed(readings):
    return {"scan": readings["scan"][::-1].copy()}


@pytest.mark.parametrize(
    ("body", "action", "spoil", "cause"),
    [
        ("rover", (1, 0), in_the_odometrys_frame, "the velocity is in the wrong frame"),
        ("uav", (1, 0, 0, 0), in_the_odometrys_frame, "the velocity is in the wrong frame"),
        ("uav", (1, 0, 0, 0), times(velocity=(-1, 1, 1, 1)), "the velocity has the wrong sign"),
        ("uav", (1, 0, 0, 0), times(velocity=0.2), "the velocity and the pose disagree"),
        ("uav", (0, 0, 0, 1), times(velocity=(1, 1, 1, -1)), "the yaw rate has the wrong sign"),
        ("uav", (0, 0, 0, 1), times(velocity=(1, 1, 1, 0)), "the yaw rate and the heading"),
        ("rover", (1, 0), times(velocity=(-1, 1, 1, 1)), "the velocity goes against"),
        ("racecar", (1, 0), times(velocity=-1, pose=(-1, 1, 1, -1)), "the velocity goes against"),
        (
            "rover",
            (1, 1),
            times(velocity=(1, 1, 1, -1), pose=(1, -1, 1, -1)),
            "the yaw rate goes against",
        ),
        ("racecar", (1, 0.3), times(velocity=(1, 1, 1, -1)), "the yaw rate goes against"),
        ("uav", (0, 0, 0, 1), scan_reversed, "the scan shows the body turning the other way"),
        ("uav", (1, 0, 0, 0), times(velocity=-1, pose=(-1, -1, 1, 1)), "the scan shows the body"),
    ],
)
def test_readings_that_contradict_give_the_backup_with_their_cause(body, action, spoil, cause):
    drive = Drive(body, yaw=1.0)
    commands = drive.run(1.3, tuple(map(float, action)), spoil)
    assert any(each.startswith(cause) for each in drive.causes)
    assert any(backups(commands))


def test_an_alarm_clears_by_itself_and_a_lasting_fault_is_tried_ever_more_seldom():
    drive, wrong = Drive(things=LONG_HALL), times(velocity=(-1, 1, 1, 1))
    tries = np.flatnonzero(np.diff(np.int8(backups(drive.run(5.6, spoil=wrong)))) < 0)
    assert tries * 0.05 == pytest.approx([1.25, 5.45], abs=0.2)
    assert drive.motion.x < 0.3


def test_after_sound_driving_the_next_alarm_is_a_short_one_again():
    drive, wrong = Drive(things=LONG_HALL), times(velocity=(-1, 1, 1, 1))
    for _ in range(2):
        drive.run(0.3, spoil=wrong)
        assert backups(drive.run(3))[-1] is False
        drive.run(1.5, (0.0, 0.0))
    assert drive.causes == [contradictions.DRIVES_AGAINST]


def test_an_estimators_correction_is_no_contradiction():
    drive = Drive()
    drive.run(0.5, (0.3, 0.0))
    drive.run(1, (0.3, 0.0), lambda readings: {"pose": readings["pose"] + (0, 0.25, 0, 0.2)})
    assert drive.causes == []


def frozen_at(drive):
    last = drive.readings()["scan"]
    return lambda _: {"scan": last + drive.noise.normal(0, 0.005, last.shape)}


@pytest.mark.parametrize("body", AHEAD)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (None, scene_monitor.FROZEN),
        (times(scan=math.inf), scene_monitor.EMPTY),
        (times(scan=0), scene_monitor.EMPTY),
        (lambda readings: {"scan": readings["scan"] + 0.5}, scene_monitor.RECEDED),
    ],
    ids=["frozen", "infinite", "zero", "receded"],
)
def test_a_scan_that_fails_gives_the_backup_until_it_is_sound_again(body, spoil, cause):
    drive = Drive(body)
    drive.run(0.6, AHEAD[body])
    commands = drive.run(1.5, AHEAD[body], spoil or frozen_at(drive))
    assert all(backups(commands)[12:])
    assert (drive.causes, drive.speed < 0.01) == ([cause], True)
    assert not backups(drive.run(0.2, AHEAD[body]))[-1]


@pytest.mark.parametrize("things", [HALL, CORRIDOR], ids=["hall", "corridor"])
def test_wheels_that_slipped_get_another_try(things):
    drive = Drive(things=things, beams=360)
    drive.run(0.2, (0.0, 0.0))
    drive.run(1, spoil=frozen_at(drive))
    slipped, drive.motion = drive.motion.x, drive.motion._replace(x=0.0)
    drive.run(5, spoil=lambda readings: {"pose": readings["pose"] + (slipped, 0, 0, 0)})
    assert (drive.causes, drive.speed > 1) == ([scene_monitor.FROZEN], True)


@pytest.mark.parametrize(("things", "tries"), [(HALL, 1), ([*HALL, pole(3, 0, 0.5)], 0)])
def test_a_frozen_scan_gets_one_try_and_only_with_room_for_it(things, tries):
    drive = Drive(things=things)
    drive.run(0.2, (0.0, 0.0))
    held = np.int8(backups(drive.run(12, spoil=frozen_at(drive))))
    assert (np.count_nonzero(np.diff(held) < 0), held[-1]) == (tries, 1)


@pytest.mark.parametrize(("thing", "clears"), [(pole(2, 1, 0.55), True), (wall(3), False)])
def test_one_small_thing_may_really_have_gone(thing, clears):
    drive = Drive(things=[thing])
    drive.run(0.5, (0.0, 0.0))
    drive.room.things.clear()
    held = backups(drive.run(5.2, (0.0, 0.0)))
    assert (held[90], held[-1]) == (True, not clears)


def test_a_lidar_that_dies_over_several_scans_holds_the_backup():
    drive, beams = Drive(), np.arange(48)
    drive.run(0.6)
    for left in (42, 36, 30, 24, 18, 12, 5):
        dying = np.where(np.abs(beams - 23.75) < left / 2, 1, math.inf)
        drive.run(0.05, spoil=times(scan=dying))
    held = backups(drive.run(8, spoil=times(scan=math.inf)))
    assert (drive.causes, all(held[12:])) == ([scene_monitor.EMPTY], True)


def test_a_lidar_that_goes_blind_ahead_never_lets_the_body_reach_the_wall():
    drive = Drive()
    drive.run(0.6)
    bearings = np.linspace(-135, 135, 48)
    drive.run(20, spoil=times(scan=np.where(np.abs(bearings) <= 60, math.inf, 1)))
    assert (drive.commands[-1].detail, drive.speed < 0.01) == (scene_monitor.EMPTY, True)
    assert drive.motion.x < TOUCHES_AT["rover"]


def test_a_larger_thing_may_really_have_gone_from_one_side():
    drive = Drive(things=[(0, 2, 0, 2, 0.1, 0, 4)])
    drive.run(0.5, (0.0, 0.0))
    drive.room.things.clear()
    held = backups(drive.run(5.2, (0.0, 0.0)))
    assert (held[90], held[-1]) == (True, False)


def test_what_shows_for_a_moment_is_not_missed():
    drive = Drive(things=[])
    for things in ([], [wall(3)], []):
        drive.room.things = things
        drive.run(0.2 if things else 0.5, (0.0, 0.0))
    assert drive.causes == []


def test_a_drone_may_rise_past_the_top_of_all_that_it_sees():
    drive = Drive("uav", [(3, 0, math.pi / 2, 20, 0.1, 0, 1.8)])
    drive.run(1.5, (0.0, 0.0, 0.8, 0.0))
    assert (drive.causes, drive.motion.z > 2) == ([], True)


def test_a_body_that_stood_while_something_moved_in_view_gets_another_try():
    drive = Drive(things=[*HALL, wall(3)])
    exact = drive.readings()
    still = {name: exact[name] * 0 for name in ("pose", "velocity")}
    drive.run(0.3, spoil=lambda _: still, obey=lambda _: drive_of((0, 0)))
    drive.room.things.pop()
    held = backups(drive.run(2.2, spoil=lambda _: still, obey=lambda _: drive_of((0, 0))))
    assert (drive.causes, held[30], held[-1]) == (["the pose is stuck"], True, False)


def test_odometry_that_misses_a_slight_turn_is_no_late_scan():
    """An earlier stretch has the true turn, and so fits the scans far better."""
    sides = [(0, y, 0, 60, 0.1, 0, 4) for y in (-5, 5)]
    drive = Drive(things=[*sides, wall(-7), wall(7)], beams=360)
    drive.run(1.55, (0.3, 0.16))
    yaw = drive.motion.yaw
    drive.run(0.7, (0.3, 0.16), spoil=lambda seen: {"pose": np.append(seen["pose"][:3], yaw)})
    assert drive.causes == []


@pytest.mark.parametrize("ticks", [14, 20])
def test_a_scan_that_begins_to_come_late_gives_the_backup(ticks):
    drive, scans = Drive(beams=180), deque(maxlen=ticks + 1)
    drive.run(1.2, spoil=lambda readings: scans.append(readings["scan"]) or {})
    drive.run(0.6, spoil=lambda readings: scans.append(readings["scan"]) or {"scan": scans[0]})
    assert drive.causes == [contradictions.LATE]


@pytest.mark.parametrize(
    ("spoil", "causes"),
    [
        (times(scan=1000), [contradictions.OUT_OF_SCALE]),
        (lambda readings: {"scan": np.full_like(readings["scan"], 1000)}, []),
    ],
)
def test_ranges_in_millimetres_are_told_from_a_drivers_number_for_no_return(spoil, causes):
    drive = Drive()
    drive.run(2, spoil=spoil)
    assert (drive.causes, drive.motion.x == 0) == (causes, bool(causes))


@pytest.mark.parametrize(("steering", "cause"), [(0.3, ""), (-0.3, contradictions.TURNS_AGAINST)])
def test_a_car_that_still_rolls_forward_when_told_to_reverse_turns_by_its_wheels(steering, cause):
    drive = Drive("racecar", things=[])
    check, drive.motion = contradictions.OdometryCheck(drive.body), drive.motion._replace(turn=0.3)
    for tick, speed in enumerate(np.linspace(1.5, 1.3, 8)):
        drive.motion = drive.motion._replace(forward=speed)
        check.contradiction(Sample.of(drive.readings(), tick * 0.05))
    assert check.against(np.array([(-1.0, 0.0, 0.0, steering)])) == cause


@pytest.mark.parametrize(
    ("body", "told", "push", "within_s"),
    [
        pytest.param("uav", 0.0, (0, 0.3, 0, 0), 1.5, id="a drone drifts under a stop"),
        pytest.param("uav", 0.0, (0, 0, -0.3, 0), 1.5, id="a drone sinks"),
        pytest.param("uav", 0.3, (-1.05, 0, 0, 0), 1, id="avoidance backs a drone away"),
        pytest.param("uav", 1.5, (0, 1, 0, 0), 1, id="a drone is blown aside"),
        pytest.param("racecar", 0.0, (-0.3, 0, 0, 0), 1.5, id="a car rolls back"),
        pytest.param("rover", 0.0, (0, 0, 0, 1), 1.5, id="a rover spins"),
    ],
)
def test_a_body_that_strays_holds_the_backup_for_as_long_as_it_does(body, told, push, within_s):
    drive, action = Drive(body, things=[]), (told, *[0.0] * (len(AHEAD[body]) - 1))
    drive.motion = drive.motion._replace(z=2.5 * drive.room.flies)
    drive.run(0.5, action)
    commands = drive.run(5, action, obey=lambda sent: tuple(np.add(drive_of(sent), push)))
    assert all(backups(commands)[round(within_s / 0.05) :])
    assert drive.causes[-1] == contradictions.STRAYS
    assert not backups(drive.run(3.5, action))[-1]


def test_a_drone_that_follows_slowly_and_wanders_at_rest_does_not_stray():
    drive = Drive("uav", things=[], real={"response_s": 0.6})
    for action in [(1.5, 0, 0, 1), (-1.5, 0, 0.3, 0), (0, 1.5, 0, -1), (0, 0, 0, 0)]:
        drive.run(2.5, tuple(map(float, action)))
    for way in (0.2, -0.2, -0.1, 0.1):
        drive.run(1, (0.0,) * 4, obey=lambda _, way=way: (way, 0.0, 0.0, 0.0))
    assert drive.causes == []

"""What navigation's gate promises among people. Each case is drawn from a seed."""

import cmath
import math

import numpy as np
import pytest
from hypothesis import assume, example, given, reject
from hypothesis import strategies as st
from support.rooms import TIMING, Room, mover, pole, wall

from properties import examples
from properties.drives import BODIES, Crossing, Person
from twinpilot.domains.navigation.model.body import (
    Motion,
    action_of,
    advance,
    body_from,
    drive_of,
)
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import with_measured

seeds = st.integers(0, 2**32)
AHEAD, STILL = (9.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
MANNERS = {"straight": AHEAD, "still": STILL, "hostile": "ram", "random": None}
WALKS_MPS, RUNS_MPS, MEETING_S = 1.4, 4.0, 3.0
COARSENESS_M = 0.08  # how much of the berth the long steps of an escape may cost
ALL_ROUND = {"scan": {"fov": math.tau, "beams": 360}}
PASSES_BEHIND = "racecar", "straight", WALKS_MPS, 3775
SITES = {
    "wall": {"boxes": [(-30 + 0.5j, 30 + 0.7j)]},
    "corridor": {"boxes": [(-30 + 0.7j, 30 + 0.9j), (-30 - 0.9j, 30 - 0.7j)]},
    "fence": {"fence": {"box": [[-30, -30], [3, 0.6]]}},
}


def wishes(manner, rng):
    """Give one for each half second, until well after the meeting."""
    return [MANNERS[manner] or tuple(rng.uniform((-3, -4, 0, -4), (5, 4, 0, 4))) for _ in range(9)]


def driven(drive, wishes):
    for wish in wishes:
        drive.follow(wish, 0.5)
    return drive


def meeting(body, manner, speed_mps, seed, spread=math.pi, **site):
    """Drive once alone, and again with someone who is bound for where the body got to."""
    rng = np.random.default_rng(seed)
    wished = wishes(manner, rng)
    place = 0j if manner == "hostile" else driven(Crossing(body, **site), wished[:6]).place
    comers = (
        Person(place, -cmath.rect(speed_mps, bearing), MEETING_S)
        for bearing in rng.uniform(-spread, spread, 99)
    )
    person = next((each for each in comers if abs(each.at(0)) > 2.5), None)
    if person is None:
        reject()
    return driven(Crossing(body, [person], **site), wished)


@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("body", BODIES)
@examples(6)
@given(st.sampled_from([WALKS_MPS, RUNS_MPS]), seeds)
def test_in_the_open_nobody_who_keeps_a_course_in_full_view_is_touched(
    body, manner, speed_mps, seed
):
    assume((body, manner, speed_mps, seed) != PASSES_BEHIND)
    assert meeting(body, manner, speed_mps, seed, **ALL_ROUND).nearest_m > 0


@pytest.mark.xfail(strict=True, reason="an escape may need a swerve that the stopping path forbids")
def test_nor_is_a_walker_whom_a_fast_car_counts_on_passing_behind():
    """Escapes go by where the walker will be, while a stop has to clear where the walker is."""
    assert meeting(*PASSES_BEHIND, **ALL_ROUND).nearest_m > 0


@pytest.mark.parametrize("manner", ["straight", "still", "hostile"])
@examples(5)
@given(seeds)
def test_nor_is_a_walker_by_a_drone_with_its_sparse_ring(manner, seed):
    assert meeting("uav", manner, WALKS_MPS, seed).nearest_m > 0


@pytest.mark.parametrize("body", BODIES)
def test_it_is_the_tracks_that_keep_them_apart_and_they_may_be_given(body):
    runner = Person(0j, RUNS_MPS * 1j, MEETING_S)

    def told(drive):
        return [(0.0, runner.at(drive.time_s).imag, 0.0, RUNS_MPS, 0.25)]

    drives = [Crossing(body, [runner], tracks=each, obstacle_speed=0) for each in (None, told)]
    untold_m, told_m = (driven(drive, [STILL] * 9).nearest_m for drive in drives)
    assert untold_m < 0 < 0.1 < told_m < 0.5


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("body", BODIES)
@examples(6)
@given(st.sampled_from(list(MANNERS)), st.sampled_from([WALKS_MPS, RUNS_MPS]), seeds)
def test_no_dodge_ends_in_a_wall_or_past_a_fence(body, site, manner, speed_mps, seed):
    spread = 0.05 if site == "corridor" else math.pi
    assert meeting(body, manner, speed_mps, seed, spread, **SITES[site]).least_m > 0


@pytest.mark.parametrize("limit", ["wall", "fence"])
@pytest.mark.parametrize("body", BODIES)
@examples(4)
@given(seeds)
@example(19)
@example(92)
def test_nor_does_a_swerve_from_someone_who_steps_out_too_late_to_stop_for(body, limit, seed):
    rng, settings = np.random.default_rng(seed), Room(body).domain.settings
    side_m, door_m = (
        settings.width / 2 + settings.margin + rng.uniform(0.03, 0.3),
        rng.uniform(2.5, 5),
    )
    site = {"boxes": [(-5 - 3j, door_m - 0.4 - 0.6j)]}
    if limit == "wall":
        site["boxes"].append((-30 + side_m * 1j, 30 + (side_m + 0.2) * 1j))
    else:
        site["fence"] = {"box": [[-30, -30], [30, side_m]]}
    alone = Crossing(body, **site)
    while alone.place.real < door_m - 0.6 and alone.time_s < 5:
        alone.follow(AHEAD, 0.05)
    person = Person(door_m - 0.4j, rng.uniform(0.5, 2) * 1j, alone.time_s - rng.uniform(0, 0.5))
    drive = Crossing(body, [person], **site)
    drive.follow(AHEAD, alone.time_s + 1.5)
    assert drive.least_m > 0
    assert drive.nearest_m > 0 or "nothing_safe" in drive.reasons


@pytest.mark.parametrize("body", BODIES)
def test_a_wall_of_people_gets_a_command_on_each_tick_that_says_when_nothing_is_safe(body):
    people = [Person(5 + 0.55j * n, -WALKS_MPS) for n in range(-5, 6)]
    boxes = [(-9 + 3.1j, 9 + 3.3j), (-9 - 3.3j, 9 - 3.1j), (-1.2 - 3.3j, -1 + 3.3j)]
    drive = driven(Crossing(body, people, boxes), [AHEAD] * 8)
    assert (len(drive.commands), drive.least_m > 0) == (80, True)
    assert "nothing_safe" in drive.reasons
    assert "envelope_error" not in drive.reasons


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("wish", ["no proposals", (math.nan,) * 4])
def test_on_its_backup_manoeuvre_a_body_stays_where_it_is(body, wish):
    drive = driven(Crossing(body, [Person(0j, -WALKS_MPS, MEETING_S)]), [wish] * 7)
    assert (drive.nearest_m < 0, drive.place) == (True, 0)


@pytest.mark.parametrize("body", BODIES)
@examples(5)
@given(st.sampled_from([3, 300]), st.sampled_from(["straight", "random"]), seeds)
def test_whatever_tracks_are_given_each_tick_gets_a_command_and_no_wall_is_touched(
    body, count, manner, seed
):
    rng = np.random.default_rng(seed)
    spoils = [math.nan, math.inf, -math.inf, 1e308, -1e308, 0.0, 9.9, -1.0]

    def told(drive):
        tracks = rng.uniform((-4, -4, -3, -3, 0, -0.2), (4, 4, 3, 3, 0.6, 2), (count, 6))
        return np.where(rng.random(tracks.shape) < 0.1, rng.choice(spoils, tracks.shape), tracks)

    boxes = [*SITES["corridor"]["boxes"], (3 - 1j, 3.2 + 1j), (-1.2 - 1j, -1 + 1j)]
    drive = driven(Crossing(body, boxes=boxes, tracks=told), wishes(manner, rng)[:5])
    assert (len(drive.commands), drive.least_m > 0) == (50, True)
    assert drive.reasons <= {"passed", "unsafe", "nothing_safe"}


def somewhere(body, rng):
    """Put a body among a few things, at any speed, with any wish."""
    things = [wall(rng.uniform(0.6, 3)), *(pole(*rng.uniform(0.7, 3, 2) * way) for way in (1, -1))]
    room = Room(body, things, fence={"box": [[-9, -rng.uniform(0.6, 2)], [9, 9]]})
    room.at(yaw=rng.uniform(-2, 2), speed=rng.uniform(0, room.domain.settings.max_speed))
    return room, action_of(body_from(room.domain.settings), tuple(rng.uniform(-3, 5, 4).tolist()))


def people(rng, count):
    return [mover(*rng.uniform((-4, -4, -2, -2, 0.1), (4, 4, 2, 2, 0.4))) for _ in range(count)]


@pytest.mark.parametrize("body", BODIES)
@examples(30)
@given(st.sampled_from([1, 10, 300]), st.sampled_from([1.0, 30.0, 1e200]), seeds)
def test_no_movers_at_all_make_a_harm_to_what_stands_still_count_for_less(body, count, scale, seed):
    rng = np.random.default_rng(seed)
    room, wanted = somewhere(body, rng)
    envelope, alone, points = (
        room.domain.envelope,
        room.situation,
        room.situation.readings["points"],
    )
    movers = np.array(people(rng, count)) * rng.choice([1.0, scale], (count, 9))
    marked = np.column_stack([points[:, :3], rng.random(len(points)) < rng.choice([0, 0.5, 1])])
    room.among(*movers).reading(points=marked)
    for action in (wanted, *envelope.alternatives(room.situation, wanted)):
        assert (room.risk(*action) >= 0.5) == (envelope.risk(alone, action, TIMING) > 0)
    if safest(envelope, alone, wanted, TIMING)[1] == 0:
        assert envelope.risk(alone, room.sends(*wanted), TIMING) == 0


@pytest.mark.parametrize("body", BODIES)
@examples(60)
@given(st.sampled_from([0, 1, 4, 20]), st.booleans(), seeds)
def test_the_search_gives_the_first_of_the_least_risky_alternatives(body, count, measured, seed):
    rng = np.random.default_rng(seed)
    room, wanted = somewhere(body, rng)
    room.among(*people(rng, count))
    room.reading(**with_measured(room.situation.readings, (0.0, 2.0) if measured else ()))
    envelope = room.domain.envelope
    actions = [wanted, *envelope.alternatives(room.situation, wanted)]
    best = min(actions, key=lambda action: room.risk(*action))
    assert safest(envelope, room.situation, wanted, TIMING) == (best, room.risk(*best))


def best_clearance_m(room, action, movers):
    """Try a fan of speeds and headings in fine steps, with none of the gate's geometry."""
    body, best_m = body_from(room.domain.settings), -math.inf
    speed_mps = float(room.situation.readings["velocity"][0])
    sent = drive_of(room.domain.envelope.setpoint(room.situation, action))
    committed = [Motion(0.0, 0.0, 1.2, 0.0, speed_mps, 0.0, 0.0, 0.0)]
    for drive in [drive_of(room.situation.setpoint)] * 2 + [sent] * 4:
        committed.append(advance(body, committed[-1], drive, 0.04))
    for speed in (body.max_speed_mps, 0.0, body.max_speed_mps / 2, -body.max_reverse_mps):
        for heading in sorted(np.linspace(-3, 3, 25).tolist(), key=abs):
            path = list(committed)
            while len(path) <= 50:
                drive = toward(room, body, path[-1], speed, heading)
                path.append(advance(body, path[-1], drive, 0.04))
            best_m = max(best_m, clearance_m(body, np.array(path), np.array(movers)))
            if best_m > 0:
                return best_m
    return best_m


def toward(room, body, motion, speed, heading):
    off = cmath.phase(cmath.rect(1, heading - motion.yaw))
    if room.flies:
        return speed * math.cos(off), speed * math.sin(off), 0.0, 0.0
    most, turn = body.max_turn, 4 * off
    if room.domain.settings.body == "racecar":
        most = min(most, math.atan2(body.grip_mps2 * body.wheelbase_m, motion.forward**2))
        turn *= math.copysign(0.5, speed)
    return speed, 0.0, 0.0, min(max(turn, -most), most)


def clearance_m(body, path, movers):
    """Give the least gap to any disc: 0.2 m more than the mover, and 0.1 m for each second."""
    times_s, (x, y, vx, vy, radius) = 0.04 * np.arange(len(path))[:, None], movers.T[:5]
    apart = x + 1j * y + (vx + 1j * vy) * times_s - (path[:, :1] + 1j * path[:, 1:2])
    seen = apart * np.exp(-1j * path[:, 3:4]) - body.centre_m
    beyond = abs(seen.real) - body.half_length_m, abs(seen.imag) - body.half_width_m
    gaps_m = np.hypot(*np.maximum(beyond, 0)) - body.radius_m
    return (gaps_m - radius - 0.2 - 0.1 * times_s).min()


@pytest.mark.parametrize("body", BODIES)
@examples(25)
@given(seeds)
def test_after_the_last_action_that_is_called_safe_some_manoeuvre_keeps_the_berth(body, seed):
    """Someone on a collision course is brought nearer for as long as the action stays safe."""
    rng, room = np.random.default_rng(seed), Room(body, **ALL_ROUND)
    speed_mps = rng.uniform(0.1, room.domain.settings.max_speed)
    action = action_of(body_from(room.domain.settings), (speed_mps, 0.0, 0.0, 0.0))
    velocity = cmath.rect(rng.uniform(0.5, RUNS_MPS), rng.uniform(0.5, math.tau - 0.5))
    room.at(speed=speed_mps)
    places = [(speed_mps - velocity) * meet_s for meet_s in np.arange(0, 6, 0.02)]
    comers = (mover(at.real, at.imag, velocity.real, velocity.imag) for at in places)
    nearest = next(each for each in comers if room.among(each).allows(*action))
    assert best_clearance_m(room, action, [nearest]) > -COARSENESS_M

"""Tracks from the user's own perception, in an observation."""

import math

import numpy as np
import pytest
from support.rooms import Room

from twinpilot import Agent, InputError
from twinpilot.domains.navigation.given_tracks import MOST_TRACKS, track_notices
from twinpilot.runtime.state_validator import fault_in

WALKER = [4.0, 1.0, -1.0, 0.5, 0.25, 0.2]
HUGE = [math.nan, math.inf, -math.inf, 1e300, -1.7e308, 1.7e308, 1e6, 0.0, -1.0]
BLIND = {"domain.scan.source": "none", "domain.surveyed": {"box": [[-20, -20], [20, 20]]}}
PLAIN = {"policy": "straight", "planner.proposer": "none"}


def movers_of(tracks):
    return Room().at(tracks=tracks).situation.readings["movers"][:, :5]


@pytest.mark.parametrize(
    ("columns", "mover"),
    [(4, [4, 1, -1, 0.5, 0.3]), (5, [4, 1, -1, 0.5, 0.25]), (6, [3.8, 1.1, -1, 0.5, 0.25])],
)
def test_radius_and_age_are_optional(columns, mover):
    assert movers_of([WALKER[:columns]]) == pytest.approx(np.array([mover]))


@pytest.mark.parametrize("tracks", [None, [], (), np.empty((0, 4)), np.empty((0, 0))])
def test_nobody_in_sight(tracks):
    assert len(movers_of(tracks)) == 0
    assert track_notices(Room().readings(tracks=tracks)) == []


@pytest.mark.parametrize(
    "tracks", [WALKER, [WALKER[:3]], [[*WALKER, 1]], [[WALKER]], 3, "two", [WALKER, [1, 2]], [{}]]
)
def test_tracks_of_another_shape_are_refused(tracks):
    with pytest.raises(InputError, match="tracks should be rows of x, y, vx, vy, and perhaps"):
        Room().readings(tracks=tracks)


def test_a_state_whose_tracks_lack_columns_is_a_fault():
    room = Room()
    assert "6 columns" in fault_in(room.domain, room.readings() | {"tracks": np.ones((2, 4))})


@pytest.mark.parametrize(
    ("column", "value", "kept", "words"),
    [
        (0, math.nan, 1, "x or y is NaN"),
        (1, 1e300, 1, "x or y is NaN"),
        (2, math.inf, 2, "velocity is taken as unknown"),
        (3, math.nan, 2, None),
        (4, 25.0, 2, "taken as 0.3 m"),
        (4, math.nan, 2, None),
        (5, 1.5, 2, None),
        (5, 1.51, 1, "over 1.5 s old"),
        (5, -0.1, 2, None),
        (5, -1e9, 1, "in the future"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_used(column, value, kept, words):
    tracks = np.array([WALKER, WALKER])
    tracks[0, column] = value
    notices = track_notices(Room().readings(tracks=tracks))
    assert [words in each for each in notices] == ([True] if words else [])
    movers = movers_of(tracks)
    assert (len(movers), np.isfinite(movers).all()) == (kept, True)
    assert movers[-1] == pytest.approx([3.8, 1.1, -1, 0.5, 0.25])


def test_of_too_many_tracks_the_nearest_are_kept():
    xs = np.random.default_rng(0).permutation(3 * MOST_TRACKS)
    room = Room()
    readings = room.readings(x=7000, tracks=np.array([xs, *np.zeros((3, len(xs)))]).T)
    assert sorted(readings["tracks"][:, 0]) == list(range(2 * MOST_TRACKS, 3 * MOST_TRACKS))
    assert track_notices(readings) == ["there are over 2048 tracks, so the farthest are left out"]
    assert fault_in(room.domain, readings) == ""


def drive(settings, tracks_at, ticks=60):
    """Drive a rover that obeys at once toward x = 15, and return its decisions and places."""
    pose, velocity, decisions, places = np.zeros(4), np.zeros(4), [], []
    scan = {} if "domain.scan.source" in settings else {"scan": np.full(720, math.inf)}
    with Agent("rover", settings) as agent:
        agent.head_for((15, 0))
        for tick in range(ticks):
            tracks = tracks_at(tick * agent.period)
            decisions.append(
                agent.step({"pose": pose, "velocity": velocity, "tracks": tracks} | scan)
            )
            most = np.array([3.0, 10.0]) * agent.period
            velocity[[0, 3]] += np.clip(decisions[-1].action - velocity[[0, 3]], -most, most)
            velocity[[0, 3]] += 1e-4 * (-1) ** tick  # as no real odometry repeats
            heading = np.array([math.cos(pose[3]), math.sin(pose[3])])
            pose += agent.period * np.array([*velocity[0] * heading, 0, velocity[3]])
            places.append(pose[:2].copy())
    return decisions, np.array(places)


@pytest.mark.parametrize("sensors", [{}, BLIND])
def test_it_keeps_clear_of_someone_whom_only_the_tracks_show(sensors):
    def gap_m(tracks_at):
        places = drive(PLAIN | sensors, tracks_at, 80)[1]
        walker = np.column_stack([np.full(80, 4.0), 0.05 * np.arange(1, 81) - 2.4])
        return np.hypot(*(places - walker).T).min()

    assert gap_m(lambda _: None) < 0.4
    assert gap_m(lambda t: [[4.0, t - 2.4, 0.0, 1.0]]) > 0.6


def test_bad_rows_change_no_command_and_are_told_once(caplog):
    bad = [[math.nan, 0, 0, 0, 0.3, 0], [1.0, 0, 0, 0, 0.3, 60]]
    clean, _ = drive(PLAIN, lambda _: [WALKER], 20)
    spoilt, places = drive(PLAIN, lambda _: [*bad, WALKER], 20)
    assert [each.setpoint for each in spoilt] == [each.setpoint for each in clean]
    assert places[-1, 0] > 0.5
    assert [caplog.text.count(words) for words in ("x or y is NaN", "1.5 s old")] == [1, 1]


@pytest.mark.filterwarnings("error")
def test_hundreds_of_wild_tracks_never_give_the_backup_manoeuvre():
    random = np.random.default_rng(0)

    def wild(_):
        rows = random.uniform((3, -30, -2, -2, 0.1, 0), (60, 30, 2, 2, 0.5, 1), (600, 6))
        return np.where(random.random(rows.shape) < 0.2, random.choice(HUGE, rows.shape), rows)

    decisions, _ = drive({"planner.proposer": "none"}, wild, 30)
    assert "backup" not in {each.source for each in decisions}

"""Tracks on a robot's topic, in messages that are made with no ROS."""

import math

import numpy as np
import pytest
from support import at, events
from support.bags import odometry, scan, tracks, write
from support.rooms import Room, wall
from unit.run.test_bag import STRAIGHT, shadow

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import build_vehicle, vehicle_context
from twinpilot.domains.navigation.given_tracks import track_notices
from twinpilot.domains.navigation.robot.tracks import MOST_POINTS, TrackTopic
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.notices import gist
from twinpilot.runtime.state_validator import fault_in
from twinpilot.runtime.types import Command, State

NAMED = {"vehicle.topics.tracks": "people"}
BLIND = {"vehicle.name": "ros", "domain.scan.source": "none"}
WALKER = [3.0, 1.0, -1.0, 0.5]


def context_of(name, settings):
    scenario = load_scenario(name, STRAIGHT | settings)
    return scenario, vehicle_context(scenario, build_domain(scenario))


def states_with(clouds, until_s, yaw_rate=0.0, settings=NAMED):
    """The states of a robot that turns on the spot at (1, 2). `clouds` come by the tick."""
    context = context_of("rover", BLIND | settings)[1]
    source, states = context.domain.robot.states(context), []
    for tick in range(round(until_s / 0.05) + 1):
        if tick in clouds:
            source.receive("tracks", clouds[tick], 0)
        pose = odometry(0.05 * tick, 1, 2, yaw_rate * 0.05 * tick, 0, yaw_rate)
        states.append(state := source.receive("odom", pose, 0))
        assert state.fault + fault_in(context.domain, state.readings) == ""
    return states


def news_in(states):
    """The notices, as the gate would give them: once each, whatever their figures."""
    return [*{gist(each): each for s in states for each in track_notices(s.readings)}.values()]


def test_the_topic_is_read_only_if_it_is_named():
    states = states_with({}, 2, settings={})
    assert ("tracks" in states[-1].readings, news_in(states)) == (False, [])


@pytest.mark.parametrize("frame", ["odom", "/odom"])
def test_tracks_age_from_their_stamp(frame):
    cloud = tracks(0.1, [[9, *WALKER, 0.4]], frame, ("z", "x", "y", "vx", "vy", "radius"))
    states = states_with({4: cloud}, 1)
    assert states[-1].readings["tracks"] == pytest.approx(np.array([[*WALKER, 0.4, 0.9]]))
    assert news_in(states) == []


@pytest.mark.parametrize(
    ("frame", "settings"), [("base_link", {}), ("hull", {"vehicle.frames": ["map", "hull"]})]
)
def test_tracks_in_the_bodys_frame_are_placed_by_the_pose_at_their_stamp(frame, settings):
    cloud = tracks(1.025, [[2, 0, 0, 1]], frame)  # between two poses, as the heading wraps round
    states = states_with({25: cloud}, 2.5, math.pi / 1.025, NAMED | settings)
    for state in states[25:]:
        assert state.readings["tracks"][0, :4] == pytest.approx([-1, 2, 0, -1], abs=1e-6)


def test_tracks_follow_a_corrected_odometry():
    topic = TrackTopic("base_link")
    topic.receive(tracks(0, [[2, 0, 1, 0]]), at(1000))
    readings = topic.readings(at(1000), np.zeros(4), (5 + 0j, 1j))
    assert readings["tracks"][0, :4] == pytest.approx([5, 2, 0, 1])


@pytest.mark.parametrize(
    ("cloud", "words"),
    [
        (None, "no message has come"),
        (tracks(-5, [WALKER]), "s before the pose"),
        (tracks(60, [WALKER]), "s after the pose"),
        (tracks(-1000, [WALKER]), "its stamp is 0"),
        (tracks(1, [WALKER], "map"), "in the frame 'map', and should be in the pose's, 'odom', or"),
        (tracks(1, [WALKER], ""), "in the frame ''"),
        (tracks(1, [WALKER], "é\n" * 5000), "in the frame 'é"),
        (tracks(1, [[1, 2, 3]], names="xyz"), "float fields vx, vy, x, y"),
        (tracks(1, [WALKER] * (MOST_POINTS + 1)), "may have 20,000"),
    ],
)
def test_a_topic_that_fails_gives_one_notice_and_no_fault(cloud, words):
    states = states_with({20: cloud} if cloud else {}, 2.4)
    assert [words in each for each in news_in(states)] == [True]
    assert not any(len(state.readings.get("tracks", ())) for state in states)


def test_tracks_lapse_in_silence_and_come_back():
    states = states_with({0: tracks(0, [WALKER]), 50: tracks(2.5, [WALKER])}, 3)
    assert [tick for tick, s in enumerate(states) if "tracks" not in s.readings] == [*range(31, 50)]
    assert ["silent" in each for each in news_in(states)] == [True]


def test_an_empty_cloud_needs_neither_fields_nor_a_frame():
    states = states_with({0: tracks(0, [WALKER]), 5: tracks(0.25, [], "", ())}, 1)
    assert (len(states[-1].readings["tracks"]), news_in(states)) == (0, [])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", ["odom", "base_link"])
def test_bad_points_are_left_out(frame):
    cloud = tracks(0, [[math.inf, math.inf, 0, 0], [math.nan] * 4, WALKER], frame)
    states = states_with({0: cloud}, 0.2)
    assert len(states[-1].readings["tracks"]) == 1
    assert ["x or y is NaN" in each for each in news_in(states)] == [True]


def test_beside_an_autopilot_the_range_topics_tie_the_clocks():
    ranges = build_vehicle(*context_of("px4", NAMED | {"vehicle.ranges": "ros"})).ranges
    assert ranges.types["tracks"] == "sensor_msgs/PointCloud2"
    readings = Room("uav").readings()
    ranges.receive("scan", scan(0.3, readings), at(7))
    ranges.receive("tracks", tracks(0.1, [WALKER]), at(7.01))
    pose = {name: readings[name] for name in ("pose", "tilt", "velocity")}
    state = ranges.fusion.note_odometry(at(7.05), pose)
    assert state.readings["tracks"][0, 5] == pytest.approx(0.25)


def test_an_autopilot_that_gives_the_ranges_takes_no_topic_of_tracks():
    with pytest.raises(InputError, match=r"vehicle\.topics\.tracks.*set vehicle\.ranges to ros"):
        build_vehicle(*context_of("px4", NAMED))


def test_a_bags_tracks_reach_the_gate_and_their_end_is_told_once(tmp_path):
    room, messages = Room(things=[wall(12.0)]), []
    for time_s in np.arange(60) * 0.05:
        messages += [("/people", tracks(time_s, [[3, 5, 0, 1]]))] if time_s < 1 else []
        messages += [("/scan", scan(time_s, room.readings(time_s)))]
        messages += [("/odom", odometry(time_s, time_s, 0, 0, 1 + time_s / 1e3))]
    settings = STRAIGHT | NAMED | {"vehicle.name": "ros"}
    entries = shadow(write(tmp_path / "bag", messages), "rover", settings)
    states, commands = (events(entries, "gate", kind) for kind in (State, Command))
    assert states[5].readings["tracks"][0, :4] == pytest.approx([3, 5, 0, 1])
    assert ["silent" in each.notice for each in commands if each.notice] == [True]
    assert "backup" not in {each.source for each in commands[:-1]}

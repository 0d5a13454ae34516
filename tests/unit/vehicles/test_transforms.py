"""TF on a robot: the tree, the reading `site`, goals in any frame, and a keep-out mask."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import at
from support.bags import goal, header, odometry, tracks, write
from support.grids import occupancy_grid
from support.links import link, quaternion, source_for

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import pilot_reads_sensors, vehicle_context, vehicle_settings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.site_frame import in_odometry, site_pose
from twinpilot.runtime.types import (
    NO_EPISODE,
    Automaton,
    Condition,
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Interrupt,
    Mission,
    Orders,
    Reset,
    Stage,
)
from twinpilot.vehicles.frames import levelling, turning
from twinpilot.vehicles.topics.bag import Bag, states_in
from twinpilot.vehicles.topics.goals import goal_in
from twinpilot.vehicles.topics.transforms import MOST_FRAMES, TransformTree

BLIND = {"domain.scan.source": "none"}
ON_THE_MAP, DOCK = {"domain.frame": "map"}, {"domain.places": {"dock": [4, 0]}}
FENCE = {"domain.fence": {"box": [[-50, -50], [50, 50]]}}
LEFT = math.pi / 2


class Robot:
    """It stands at (1, 2) in `odom`, which its localiser has at (10, 20), turned to the left."""

    def __init__(self, settings=None, name="rover"):
        self.domain, self.source = source_for(BLIND | (settings or {}), name)
        self.now_s, self.pose, self.correction, self.ahead_s = 0.0, (1, 2, 0), (10, 20, LEFT), 1

    def run(self, seconds=0.05):
        for _ in range(round(seconds / 0.05)):
            self.now_s += 0.05
            if self.correction:
                self.hear(link("map", "odom", *self.correction, time_s=self.now_s + self.ahead_s))
            if "odom" in self.source.topics:
                state = self.hear(odometry(self.now_s, *self.pose, 0), "odom")
            else:
                state = self.hear(link("odom", "base_link", *self.pose, time_s=self.now_s))
        return state

    def hear(self, message, topic="/tf"):
        return self.source.receive(topic, message, 0)

    def head_for(self, x, y, frame):
        position = goal_in(goal(0, x, y, frame)[1], self.domain, self.source)
        self.source.site.overhear(Goal(0, position))
        return position


def test_a_lookup_goes_up_one_branch_and_down_another_as_matrices_do():
    rng, tree, placed = np.random.default_rng(0), TransformTree(), {"root": np.eye(4)}
    for parent, child in ["root", "a"], "ab", "bc", "ad", "de":
        x, y, z, yaw, pitch, roll = rng.uniform(-1.5, 1.5, 6)
        tree.receive("/tf", link(f"/{parent}", child, x, y, yaw, z=z, pitch=pitch, roll=roll))
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([turning(yaw) @ levelling(roll, pitch), (x, y, z)])
        placed[child] = placed[parent] @ matrix
    for frame, within in ("c", "e"), ("root", "c"), ("e", "root"), ("b", "b"):
        true, ours = np.linalg.inv(placed[within]) @ placed[frame], tree.lookup(frame, within)
        assert ours.place == pytest.approx(true[:3, 3])
        assert ours.turned((1, 2, 3)) == pytest.approx(true[:3, :3] @ (1, 2, 3))


def test_a_loop_a_flood_and_a_second_parent_do_no_harm():
    tree = TransformTree()
    tree.receive("/tf_static", link("base_link", "laser", 0.27))
    for message in link("a", "b"), link("b", "a"), link("map", "laser", 9):
        tree.receive("/tf", message)
    for number in range(MOST_FRAMES):
        tree.receive("/tf", link("map", f"tag_{number}"))
    assert tree.lookup("laser", "base_link").place == (0.27, 0, 0)
    assert ("tag_0" in tree, f"tag_{MOST_FRAMES - 1}" in tree) == (True, False)
    with pytest.raises(InputError, match="no link map -> a"):
        tree.lookup("a", "map")


@pytest.mark.parametrize("settings", [{}, ON_THE_MAP | DOCK, {"vehicle.pose": "tf"} | DOCK])
def test_a_correction_moves_the_site_and_never_the_pose(settings):
    robot = Robot(settings)
    assert site_pose(robot.run(0.5).readings) == pytest.approx([8, 21, 0, LEFT])
    robot.correction = (-30, 5, 0)
    state = robot.run()
    assert (state.fault, state.readings["site"]) == ("", pytest.approx([-30, 5, 0]))
    assert state.readings["pose"] == pytest.approx([1, 2, 0, 0])
    assert state.readings["velocity"] == pytest.approx(np.zeros(4))


def test_the_site_may_be_any_frame_and_a_static_link_never_ages():
    robot = Robot({"domain.frame": "/hall"} | DOCK)
    robot.hear(link("map", "hall", 10, 0, time_s=-900), "/tf_static")
    assert robot.run(3).readings["site"] == pytest.approx([0, 20, LEFT])


def test_marks_that_name_no_frame_stay_with_the_odometry_and_that_is_told_once(caplog):
    robot = Robot(DOCK)
    assert "site" not in robot.run().readings
    for _ in range(2):
        assert robot.head_for(8, 23, "map") == pytest.approx((3, 2, 0, -LEFT))
    assert caplog.text.count("set `domain.frame: map`") == 1


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({}, False),
        (ON_THE_MAP, False),
        (DOCK, False),
        (ON_THE_MAP | DOCK, True),
        (ON_THE_MAP | {"planner.options.map": "hall.yaml"}, True),
        (ON_THE_MAP | DOCK | {"policy": "external"}, False),
        (ON_THE_MAP | FENCE | {"policy": "external"}, True),
        ({"vehicle.pose": "tf"}, False),
        ({"vehicle.pose": "tf"} | FENCE, True),
    ],
)
def test_a_link_that_is_missing_or_stale_is_a_fault_only_if_it_is_needed(settings, needed):
    robot = Robot(settings)
    robot.correction = None
    assert robot.run(0.2).fault == "TF has no link map -> odom" * needed
    robot.hear(link("map", "odom", time_s=robot.now_s + 1))
    assert robot.run(2.95).fault == ""
    assert robot.run(0.1).fault.startswith("TF's link map -> odom is stale") == needed


@pytest.mark.parametrize(
    ("spoil", "words"),
    [({"ahead_s": 60}, "another clock"), ({"correction": (math.nan, 0, 0)}, "is not finite")],
)
def test_a_goal_makes_the_link_needed_until_the_drive_ends(spoil, words):
    robot = Robot()
    robot.run()
    assert robot.head_for(3, 4, "map") == (3, 4, 0, 0)
    vars(robot).update(spoil)
    assert all(each in robot.run().fault for each in ("map -> odom", words))
    robot.source.site.overhear(Reset(NO_EPISODE))
    assert robot.run().fault == ""
    with pytest.raises(InputError, match=f"in the frame 'map', and TF's link map -> odom.*{words}"):
        robot.head_for(3, 4, "map")
    position, state = robot.head_for(3, 4, "odom"), robot.run()
    assert (state.fault, in_odometry(state.readings, position)) == ("", pytest.approx((3, 4, 0, 0)))


def mission(*interrupts):
    return Orders(0, Mission(), ((3, 4),), Automaton(1, "", (Stage("end", interrupts=interrupts),)))


@pytest.mark.parametrize(
    ("messages", "needed"),
    [
        ([GoalChange(0, 0, GoalFate.VISITED), Halt(0)], True),
        ([GoalChange(0, 0, GoalFate.REACHED)], False),
        ([GoalChange(0, 0, GoalFate.UNREACHABLE)], False),
        ([Halt(0, cancels=True)], False),
        ([Halt(0, cancels=True), Goal(0, (5, 6))], True),
        ([mission(), GoalChange(0, 0, GoalFate.REACHED)], False),
        ([mission(Interrupt(Condition("rain"), 0)), GoalChange(0, 0, GoalFate.REACHED)], True),
    ],
)
def test_the_link_is_needed_no_more_once_the_goal_has_ended(messages, needed):
    robot = Robot()
    robot.run()
    robot.head_for(3, 4, "map")
    for message in messages:
        robot.source.site.overhear(message)
    robot.correction = None
    state = robot.run(3.1)
    assert ("map -> odom is stale" in state.fault, "site" in state.readings) == (needed, not needed)


def test_a_goal_stays_where_it_is_when_the_map_first_appears():
    robot = Robot()
    robot.correction = None
    robot.run()
    assert robot.head_for(3, 4, "odom") == (3, 4, 0, 0)
    robot.correction = (10, 20, LEFT)
    state = robot.run(0.5)
    assert (state.fault, "site" in state.readings) == ("", False)
    assert robot.head_for(3, 4, "odom") == pytest.approx((6, 23, 0, LEFT))
    assert robot.run().readings["site"] == pytest.approx([10, 20, LEFT])


def test_the_site_follows_tf_where_a_filter_has_drifted_from_the_wheels():
    robot = Robot()
    for tick in range(1, 20):
        robot.pose = (1 + 0.01 * tick, 2, 0)
        ahead_s = 0.05 * tick + 0.025  # of every pose, so none has the link's stamp
        robot.hear(link("odom", "base_link", 4, 0.2 * ahead_s, LEFT, time_s=ahead_s))
        state = robot.run()
    assert site_pose(state.readings)[:2] == pytest.approx([10 - 0.19, 24])
    assert state.readings["pose"] == pytest.approx([1.19, 2, 0, 0])


def test_a_corrected_wheelbase_leaves_the_car_where_tf_has_it():
    robot = Robot({"vehicle.odometry_wheelbase": 0.25}, "racecar")
    robot.source._ranges.fusion.odometry._for_share_m = 1  # as the scans of a first bend show
    for tick in range(20):
        robot.pose = (1 + math.sin(tick / 20), 3 - math.cos(tick / 20), tick / 20)
        readings, (x, y, yaw) = robot.run().readings, robot.pose
    assert readings["pose"][3] == pytest.approx(yaw * 0.25 / 0.33)
    assert site_pose(readings) == pytest.approx([10 - y, 20 + x, 0, yaw + LEFT])
    assert robot.head_for(x, y, "odom") == pytest.approx((10 - y, 20 + x))


@pytest.mark.parametrize(
    ("frame", "position"),
    [
        ("map", (3, 0, 0, 0)),
        ("/odom", (10, 23, 0, LEFT)),
        ("base_link", (8, 24, 0, LEFT)),
        ("mast", (5, 22, 0, math.pi - 0.0001)),
        ("dock", (5, 2, 0, -LEFT)),
    ],
)
def test_a_goal_in_any_frame_is_put_on_the_site(frame, position):
    robot = Robot()
    robot.hear(link("base_link", "mast", 1, 0, LEFT - 0.0001, z=1), "/tf_static")
    robot.hear(link("map", "dock", 5, 5, -LEFT), "/tf_static")
    robot.run()
    assert robot.head_for(3, 0, frame) == pytest.approx(position, abs=1e-3)


@pytest.mark.parametrize(
    ("frame", "words"),
    [("moon", "frame 'moon', and TF has no link moon -> odom"), ("", "no frame")],
)
def test_a_goal_in_an_unknown_frame_is_refused(frame, words):
    robot = Robot()
    robot.run()
    with pytest.raises(InputError, match=words):
        robot.head_for(3, 0, frame)


@pytest.mark.parametrize(
    ("name", "facing", "unfaced"),
    [
        ("rover", (3, 4, 0, 1), (3, 4)),
        ("racecar", (3, 4), (3, 4)),
        ("uav", (3, 4, 1.2, 1), (3, 4, 1.2)),
    ],
)
def test_a_goal_has_a_heading_if_the_body_can_turn_to_it(name, facing, unfaced):
    domain, message = source_for({}, name)[0], goal(0, 3, 4, "map")[1]
    message.pose.orientation = quaternion(1.0)
    assert goal_in(message, domain) == pytest.approx(facing)
    assert goal_in(message, replace(domain, robot=None)) == (3, 4, 0)
    message.pose.orientation.z = message.pose.orientation.w = 0.0
    assert goal_in(message, domain) == unfaced
    message.pose.orientation.w = math.nan
    with pytest.raises(InputError, match="not finite"):
        goal_in(message, domain)


def test_a_simulators_goals_are_placed_by_its_readings():
    robot = Robot({"domain.frame": "hall"})
    readings = {"pose": np.array([1.0, 2, 0, 0]), "site": np.array([10, 20, LEFT])}
    places = {"map": (3, 0), "hall": (3, 0), "odom": (10, 23), "base_link": (8, 24)}
    for frame, place in places.items():
        position = goal_in(goal(0, 3, 0, frame)[1], robot.domain, readings=readings)
        assert position[:2] == pytest.approx(place)
    with pytest.raises(InputError, match="'moon', and this vehicle knows only map, odom"):
        goal_in(goal(0, 3, 0, "moon")[1], robot.domain, readings=readings)


def test_with_an_origin_gps_ties_the_site():
    settings = {"domain.origin": {"lat": 47.0, "lon": 8.0}} | DOCK
    robot = Robot(settings)
    robot.correction = None
    assert robot.run().fault.startswith("no fix message has come")
    for tick in range(100):  # north from the origin, which the odometry takes for its x
        robot.pose, where = (0.05 * tick, 0, 0), (47.0 + 0.05 * tick / 111_171, 8.0)
        fix = SimpleNamespace(header=header(robot.now_s + 0.05), status=SimpleNamespace(status=0))
        fix.position_covariance, fix.position_covariance_type = [0.01] * 9, 2
        fix.latitude, fix.longitude = where
        robot.hear(fix, "fix")
        state = robot.run()
    assert (state.fault, state.readings["site"]) == ("", pytest.approx([0, 0, LEFT], abs=0.01))
    assert robot.head_for(3, 0, "odom") == pytest.approx((0, 3, 0, LEFT), abs=0.01)
    assert robot.head_for(3, 0, "map") == (3, 0, 0, 0)
    assert not pilot_reads_sensors(load_scenario("turtlebot", settings))


@pytest.mark.parametrize(("settings", "is_read"), [({}, False), (ON_THE_MAP, True)])
def test_without_its_package_tf_is_asked_for_only_if_it_is_needed(settings, is_read):
    scenario = load_scenario("turtlebot", settings)
    context = vehicle_context(scenario, build_domain(scenario))._replace(has_tf=False)
    assert ("/tf" in context.domain.robot.states(context).topics) == is_read


def test_tracks_may_be_in_the_sites_frame():
    robot = Robot({"vehicle.pose": "tf", "vehicle.topics.tracks": "people"})
    robot.run(0.2)
    robot.hear(tracks(0.2, [[10, 23, 0, 1]], "map"), "tracks")
    assert robot.run().readings["tracks"][0, :4] == pytest.approx([3, 0, 1, 0])


@pytest.mark.parametrize(("settings", "middle"), [({}, (8.5, 24.5)), (DOCK, (4.5, 1.5))])
def test_a_keep_out_mask_is_put_on_the_site_and_needs_its_link(settings, middle):
    robot = Robot(settings)
    robot.hear(
        occupancy_grid(np.full((10, 10), 100, np.int8), origin=(8, 24, 0)), "keepout_filter_mask"
    )
    edges = robot.run().readings["keep_out"]
    assert np.abs(edges - middle).max(axis=1) == pytest.approx(0.5, abs=0.06)
    robot.correction = None
    assert "mask cannot be placed: TF's link map -> odom is stale" in robot.run(3.1).fault


def test_a_bag_may_have_tf_in_a_namespace_and_needs_it_only_for_the_pose(tmp_path):
    messages = [("/a/tf", link("map", "odom", 7)), ("/a/odom", odometry(0, 1, 2, 0, 0))]
    (state,) = states_in(Bag(write(tmp_path / "a", messages)), Robot().source, {})
    assert state.readings["site"] == pytest.approx([7, 0, 0])
    without = Bag(write(tmp_path / "b", messages[1:]))
    assert [each.stamp_ns for each in states_in(without, Robot().source, {})] == [at(1000)]
    with pytest.raises(InputError, match="no topic '/tf'"):
        list(states_in(without, Robot({"vehicle.pose": "tf"}).source, {}))


def test_one_key_renames_both_of_tfs_topics():
    scenario = load_scenario("turtlebot", {"vehicle.topics.tf": "tf"})
    assert vehicle_settings(scenario).topics == {"/tf": "tf", "/tf_static": "tf_static"}


@pytest.mark.parametrize(("settings", "usable"), [({}, "map"), (ON_THE_MAP, "map"), (DOCK, "odom")])
def test_a_goal_in_an_unknown_frame_is_told_the_sites(settings, usable):
    robot = Robot(settings)
    robot.run(0.5)
    with pytest.raises(InputError, match=f"give it in '{usable}'"):
        robot.head_for(1, 0, "moon")

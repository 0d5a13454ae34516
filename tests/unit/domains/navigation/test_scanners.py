"""Range sensors that TF places, alone or several in one view, against cast rays."""

import cmath
import math
from contextlib import closing

import numpy as np
import pytest
from support.bags import header, make, odometry, tracks
from support.links import Lidar, Rover, link, source_for
from support.rig import Rig
from support.rooms import Room, pole, wall

from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.state_validator import fault_in
from twinpilot.runtime.types import GoalChange

POLES = [pole(1.5, 0.9), pole(-1.2, -1), pole(0.3, -1.4, 0.05), pole(-2, 1.5, 0.4), pole(3, -0.1)]
WALLS = [wall(6), wall(-4), wall(0, 3, yaw=0), wall(0, -3, yaw=0)]
ROOM = POLES + WALLS
MIR = {"domain.length": 0.89, "domain.width": 0.58, "vehicle.topics.scan": ["/front", "/rear"]}
CORNERS = (0.429, 0.236, math.pi / 4), (-0.429, -0.236, -3 * math.pi / 4)


def pair(things=ROOM, mounts=CORNERS, **more):
    front, rear = (
        Lidar("front", things, mounts[0], **more),
        Lidar("rear", things, mounts[1], True, **more),
    )
    return {"scan": front, "scan_2": rear}


def state_of(source, lidars, time_s=0.0, pose=(0, 0, 0)):
    for topic, lidar in lidars.items():
        source.receive("/tf_static", lidar.link, 0)
        source.receive(topic, lidar.scan(time_s, *pose), 0)
    return source.receive("odom", odometry(time_s, *pose, 0), 0)


def off_surfaces_m(points):
    """Of each point from the nearest true surface."""
    x, y = points[:, 0], points[:, 1]
    gaps = [np.hypot(x - each[0], y - each[1]) - each[2] for each in POLES]
    return np.abs([*gaps, x - 6, x + 3.9, y - 2.95, y + 2.95]).min(axis=0)


@pytest.mark.parametrize("name", ["rover", "turtlebot"])
@pytest.mark.parametrize(
    ("mount", "upside_down"), [((-0.12, 0, math.pi), False), ((0.07, -0.1, 0.7), True)]
)
def test_a_lidar_is_where_tf_has_it_and_not_where_a_shipped_scenario_does(name, mount, upside_down):
    domain, source = source_for({}, name)
    lidars = {"scan": Lidar("laser", ROOM, mount, upside_down)}
    state = state_of(source, lidars, pose=(0.5, 0.2, 0.4))
    points = domain.memory().recall(state.readings, 1.0)["points"]
    assert len(points) > 500
    assert off_surfaces_m(points).max() < 0.005


def test_a_mount_that_the_user_states_or_that_tf_lacks_stands():
    lidar = Lidar("laser", ROOM, (-0.12, 0, math.pi))
    stated = state_of(source_for({"domain.scan.mount": [0.1, 0, 0]})[1], {"scan": lidar})
    lidar.link = link("base_link", "camera", 0.2)
    for state in (stated, state_of(source_for({})[1], {"scan": lidar})):
        assert (state.fault, "scan_origin" in state.readings) == ("", False)
        assert state.readings["scan_geometry"][0] == pytest.approx(-0.75 * math.pi)


@pytest.mark.parametrize(("degrees", "refused"), [(4.9, False), (5.1, True), (174, True)])
def test_a_tilted_lidar_is_refused_by_its_frame(degrees, refused):
    lidar = Lidar("laser", ROOM, (0, 0, 0))
    lidar.link = link("base_link", "laser", roll=math.radians(degrees))
    fault = state_of(source_for({})[1], {"scan": lidar}).fault
    assert fault.startswith("TF tilts the frame 'laser'") if refused else not fault


def seen_by(source_name, topic, message, *links):
    """The returns of one message, on the body."""
    camera = {"source": source_name, "fov": 1.2, "beams": 61, "height": 0.4}
    domain, source = source_for({"domain.scan": camera})
    for each in links:
        source.receive("/tf_static", each, 0)
    source.receive(topic, message, 0)
    state = source.receive("odom", odometry(0, 0, 0, 0, 0), 0)
    assert state.fault == ""
    return domain.memory().recall(state.readings, 1.0)["points"][:, :2]


@pytest.mark.parametrize("frame", ["camera_optical_frame", "lens", "housing"])
@pytest.mark.parametrize("roll", [0, math.pi])
def test_a_depth_camera_looks_where_tf_says_whatever_its_frame_is_called(frame, roll):
    links = [link("base_link", "housing", 0, 0.2, math.pi / 2, roll=roll)]
    for optical in ("camera_optical_frame", "lens"):
        links.append(link("housing", optical, yaw=-math.pi / 2, roll=-math.pi / 2))
    depth_m = np.zeros((24, 32), "<f4")
    depth_m[:, :12] = 2  # a wall, on the left of the image
    layout = (24, 32, "32FC1", 0, 128, depth_m.view("u1").ravel())
    points = seen_by("depth", "depth", make("sensor_msgs/Image", header(0, frame), *layout), *links)
    assert points[:, 1] == pytest.approx(2.2, abs=0.05)
    assert set(np.sign(points[:, 0])) == {1 if roll else -1}


def test_a_cloud_from_a_tilted_sensor_is_levelled():
    cloud = tracks(0, [[2 * math.cos(0.5), 0, 2 * math.sin(0.5)], [1, 0, 0]], "dome", "xyz")
    points = seen_by(
        "cloud", "points", cloud, link("base_link", "dome", -0.2, 0, math.pi, pitch=0.5)
    )
    assert points == pytest.approx(np.array([[-2.2, 0]]), abs=0.01)


def ring(state):
    """Each beam's direction, its return, and how far it is said to be clear."""
    first, step = state.readings["scan_geometry"][:2]
    rays = np.exp(1j * (first + step * np.arange(720)))
    return rays, state.readings["scan"], state.readings["scan_clear"]


def test_two_lidars_at_opposite_corners_see_all_round():
    domain, source = source_for(MIR)
    state = state_of(source, pair())
    assert state.fault + fault_in(domain, state.readings) == ""
    middle = {"beams": 720, "fov": 6.283, "mount": [0, 0, 0]}
    true_m, clear_m = Room(things=ROOM, scan=middle).readings()["scan"], ring(state)[2]
    assert np.mean(np.abs(clear_m - true_m) < 0.05) > 0.8
    assert clear_m.min() > 0.8
    points = domain.memory().recall(state.readings, 1.0)["points"]
    assert len(points) > 600
    assert off_surfaces_m(points).max() < 0.03


def is_in_sight(places, mount, fov, things):
    """By a ray cast at each place, for every tenth of a degree."""
    sensor = {"beams": 3600, "fov": 6.283, "mount": [*mount[:2], 0]}
    ranges_m, rays = (
        Room(things=things, scan=sensor).readings()["scan"],
        places - complex(*mount[:2]),
    )
    beams = np.rint((np.angle(rays) + math.pi) / math.tau * 3600).astype(int) % 3600
    in_field = np.abs(np.angle(rays * cmath.rect(1, -mount[2]))) <= fov / 2 + 0.01
    return in_field & (np.abs(rays) < ranges_m[beams])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("mounts", "fov"), [(CORNERS, 1.5 * math.pi), (((0.4, 0, 0), (-0.4, 0, math.pi)), math.pi)]
)
def test_what_no_lidar_sees_is_not_said_to_be_clear(seed, mounts, fov):
    rng = np.random.default_rng(seed)
    places = rng.uniform(1, 4, 20) * np.exp(1j * rng.uniform(0, math.tau, 20))
    things = [pole(each.real, each.imag, rng.uniform(0.03, 0.3)) for each in places]
    rays, _, clear_m = ring(state_of(source_for(MIR)[1], pair(things, mounts, fov=fov)))
    along_m = np.arange(0.3, 8, 0.02)
    places = np.outer(rays, along_m)
    outside = (np.abs(places.real) > 0.445 + 0.04) | (np.abs(places.imag) > 0.29 + 0.04)
    claimed = places[outside & (along_m < clear_m[:, None])]
    seen = is_in_sight(claimed, mounts[0], fov, things) | is_in_sight(
        claimed, mounts[1], fov, things
    )
    assert len(claimed) > 20_000
    assert np.count_nonzero(~seen) <= 0.002 * len(claimed)  # slivers at the edges of shadows
    assert np.isnan(clear_m[[180, 540]]).all() == (fov == math.pi)


def test_each_lidars_blanks_are_read_alone_and_a_blind_side_stays_unknown():
    domain, source = source_for(MIR | {"domain.scan.blank": "no_return"})
    lidars = pair([pole(2, 0), pole(-2, 0)], ((0.4, 0, 0), (-0.4, 0, math.pi)), fov=math.pi)
    for topic, lidar in lidars.items():
        message = lidar.scan(0)
        message.ranges[np.isinf(message.ranges)] = 0
        source.receive("/tf_static", lidar.link, 0)
        source.receive(topic, message, 0)
    state = source.receive("odom", odometry(0, 0, 0, 0, 0), 0)
    clean_m = domain.memory().recall(state.readings, 1.0)["scan"]
    assert clean_m[[360, 400, 540]] == pytest.approx([1.8, math.inf, math.nan], 0.01, nan_ok=True)


def test_a_lidar_that_is_silent_unplaced_or_malformed_is_named():
    source, lidars = source_for(MIR)[1], pair()
    front = {"scan": lidars["scan"]}
    assert state_of(source, front).fault == "no /rear message has come"
    source.receive("scan_2", lidars["scan_2"].scan(0.05), 0)
    assert state_of(source, front, 0.05).fault == "/rear: TF has no link base_link -> rear"
    assert state_of(source, lidars, 0.1).fault == state_of(source, front, 0.3).fault == ""
    assert "the last /rear message is stamped 0.25 s before" in state_of(source, front, 0.35).fault
    broken = lidars["scan_2"].scan(0.4)
    broken.angle_increment = math.nan
    source.receive("scan_2", broken, 0)
    assert state_of(source, front, 0.4).fault.startswith("/rear: the scan's angles")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"vehicle.topics.scan": []}, "1 to 8 different topics"),
        ({"vehicle.topics.scan": ["a", "a"]}, "1 to 8 different topics"),
        (MIR | {"domain.scan.mount": [0, 0, 0]}, "each placed by TF"),
    ],
)
def test_a_mistake_in_the_scanners_is_named(settings, words):
    with pytest.raises(InputError, match=words):
        source_for(settings)


@pytest.mark.parametrize(
    ("settings", "lidars", "width_m"),
    [
        (MIR, pair, 0.58),
        ({}, lambda: {"scan": Lidar("laser", ROOM, (-0.2, 0, math.pi), fov=6.283)}, 0.416),
    ],
    ids=["at two corners", "backward"],
)
def test_a_drifting_rover_reaches_a_goal_on_the_map_with_no_backup(settings, lidars, width_m):
    rover = Rover(settings | {"domain.max_speed": 1}, lidars(), drift=0.03)
    with closing(Rig(rover)) as rig:
        rig.engage()
        rig.head_for(4.8, 0)
        rig.until(lambda: rig.events(GoalChange, "pilot"), seconds=30)
        assert [change.mode for change in rig.events(ModeChange)] == [Mode.ENGAGING, Mode.ENGAGED]
    assert math.dist(rover.pose[:2], (4.8, 0)) < 0.5
    assert off_surfaces_m(np.array(rover.trail)).min() > width_m / 2

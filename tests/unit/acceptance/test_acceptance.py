"""The acceptance flights' own parts: above all, that they leave a real vehicle alone."""

import io
import itertools
import math
import re
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from support import in_the_background, run_json
from support.peers.autopilot import advised
from support.plans import circle, item, saved, waypoint

from twinpilot.acceptance import simulator as link
from twinpilot.acceptance import world
from twinpilot.acceptance.campaign import connected
from twinpilot.acceptance.frames import Sender, Splitter
from twinpilot.acceptance.inspection import TOWERS, Photo, flaw_in
from twinpilot.acceptance.interruptions import overriding
from twinpilot.acceptance.killing import turn_in
from twinpilot.acceptance.relay import Answer, Relay
from twinpilot.acceptance.simulator import PX4, Pose
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import Incidents
from twinpilot.vehicles.mavlink.settings import parse_url
from twinpilot.vehicles.mavlink.transport import DEAD_S, open_transport

DRONE, ROVER = NavigationSettings(body="uav"), NavigationSettings(body="rover")
SITL_UID = 5283920058631409231  # as PX4's simulator sends it
LATITUDE, LONGITUDE = 473977420, 85455940


def heartbeat(autopilot):
    return mavlink.MAVLink_heartbeat_message(2, autopilot, 1, 0, 3, 3)


def version(*, board=0, uid=0):
    none = [0] * 8
    numbers = (0, 0x040602FF, 0, 0, board)
    return mavlink.MAVLink_autopilot_version_message(*numbers, b"1ebd4d99", none, none, 0, 0, uid)


def px4_truth(north=0, east=0, heading=0.0):
    attitude = [math.cos(heading / 2), 0, 0, math.sin(heading / 2)]
    place = LATITUDE + north, LONGITUDE + east, 488_000
    return mavlink.MAVLink_hil_state_quaternion_message(1, attitude, 0, 0, 0, *place, *[0] * 8)


PX4_BEAT, ARDUPILOT_BEAT = heartbeat(12), heartbeat(3)
ARDUPILOT_TRUTH = mavlink.MAVLink_sim_state_message(1, *[0] * 20, LATITUDE, LONGITUDE)
SHIP = mavlink.MAVLink_param_value_message(b"SIM_SHIP_ENABLE", 0, 2, 1, 0)
PX4_SITL = [PX4_BEAT, version(uid=SITL_UID), px4_truth()]
ARDUPILOT_SITL = [ARDUPILOT_BEAT, version(), ARDUPILOT_TRUTH, SHIP]


def packed(message, system=1):
    return message.pack(mavlink.MAVLink(None, system, 1))


def parsed(data):
    return mavlink.MAVLink(None).parse_buffer(data) or []


def loopback(kind=socket.SOCK_DGRAM):
    bound = socket.socket(socket.AF_INET, kind)
    bound.bind(("127.0.0.1", 0))
    bound.settimeout(5)
    return bound


@contextmanager
def vehicle(frames):
    """It says the same in answer to anything. Gives its address, and all that it has heard."""
    heard, done = [], threading.Event()

    def answer():
        while not done.is_set():
            with suppress(TimeoutError):
                data, sender = port.recvfrom(4096)
                heard.extend(parsed(data))
                port.sendto(b"".join(frames), sender)

    with loopback() as port:
        port.settimeout(0.02)
        thread = threading.Thread(target=answer)
        thread.start()
        try:
            yield f"udpout://127.0.0.1:{port.getsockname()[1]}", heard
        finally:
            done.set()
            thread.join()


def is_harmless(message):
    asking = (mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL)
    if message.get_type() == "COMMAND_LONG":
        return message.command in asking
    return message.get_type() in ("PING", "PARAM_REQUEST_READ")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(link, "ASK_AGAIN_S", 0.05)
    monkeypatch.setattr(link, "EVERYONE_HEARD_S", 0.0)


@pytest.mark.parametrize(
    ("says", "stranger", "why"),
    [
        ([PX4_BEAT, version(uid=7)], [], "runs on a flight controller"),
        ([PX4_BEAT, version(uid=7), px4_truth()], [], "runs on a flight controller"),
        ([PX4_BEAT, px4_truth()], [], "does not say what it runs on"),
        ([PX4_BEAT, version(uid=SITL_UID)], [], "sends no true pose"),
        ([ARDUPILOT_BEAT, version(board=9 << 16), ARDUPILOT_TRUTH, SHIP], [], "flight controller"),
        ([ARDUPILOT_BEAT, version()], [], "sends no true pose"),
        ([ARDUPILOT_BEAT, version(), ARDUPILOT_TRUTH], [], "lacks the parameters"),
        ([*PX4_SITL, version(uid=7)], [], "runs on a flight controller"),
        (PX4_SITL, [PX4_BEAT], "system 2 is a second autopilot"),
        ([heartbeat(0)], [], "neither PX4 nor ArduPilot"),
    ],
)
def test_a_vehicle_that_may_be_real_is_refused_untouched(
    here, tmp_path, monkeypatch, says, stranger, why
):
    if "controller" not in why:
        monkeypatch.setattr(link, "PROOF_WITHIN_S", 0.5)
    with vehicle([*map(packed, says), *(packed(each, 2) for each in stranger)]) as (address, heard):
        done = here("acceptance", "px4", address, cwd=tmp_path)
    assert (done.returncode, why in done.stderr) == (2, True), done.stderr
    assert heard
    assert all(map(is_harmless, heard))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["px4", "serial:///dev/null:57600"], "a serial port leads to a real board"),
        (["px4", "14540"], "ADDRESS should be like udpin://"),
        (["uav", "14540"], "the flights need an autopilot"),
        (["px4", "14540", "--flights", "forrest"], "did you mean 'forest'"),
        (["ardupilot-rover", "14540", "--flights", "mission"], "this vehicle has no 'mission'"),
        (["px4", "14540", "--flights", "policy-killed"], "this vehicle has no 'policy-killed'"),
        (["px4-rates", "14540", "--flights", "link-cut"], "this vehicle has no 'link-cut'"),
        (["px4", "14540", "--set", "vehicle.signing=true"], "the flights cannot sign"),
    ],
)
def test_bad_input_is_refused_before_any_link_is_opened(here, tmp_path, words, why):
    done = here("acceptance", *words, cwd=tmp_path)
    assert (done.returncode, why in done.stderr) == (2, True), done.stderr


def test_a_simulator_is_taken_and_named():
    with vehicle([*map(packed, ARDUPILOT_SITL)]) as (address, _), connected(address) as simulator:
        assert simulator.version == "ArduCopter 4.6.2 (1ebd4d99)"


def test_the_relay_hides_the_truth_and_loses_nothing_else():
    own_range = mavlink.MAVLink_distance_sensor_message(1, 0, 400, 100, 0, 0, 25, 0)
    simstate = mavlink.MAVLink_simstate_message(*[0] * 9, LATITUDE, LONGITUDE)
    for_pilot = mavlink.MAVLink_command_ack_message(176, 0, 0, 0, 255, 190)
    of_another_dialect = mavlink.MAVLink_meminfo_message(1, 2)
    frames = [*map(packed, PX4_SITL)]
    with (
        vehicle(frames) as (address, heard),
        connected(address) as simulator,
        closing(Relay(simulator, io.BytesIO())) as relay,
        loopback() as twinpilot,
    ):
        moved = px4_truth(north=900, east=-1330, heading=math.pi / 2)
        frames[2:] = map(packed, [moved, own_range, simstate, for_pilot, of_another_dialect])
        twinpilot.connect(parse_url(relay.url)[1:])
        twinpilot.settimeout(0.01)
        twinpilot.send(packed(mavlink.MAVLink_system_time_message(7, 7)))
        passed = []
        while not any(each.get_type() == "MEMINFO" for each in passed):
            relay.pump()
            with suppress(TimeoutError):
                passed += parsed(twinpilot.recv(4096))
    assert "SYSTEM_TIME" in [each.get_type() for each in heard]
    assert {each.get_type() for each in passed} == {"HEARTBEAT", "AUTOPILOT_VERSION", "MEMINFO"}
    assert set(np.diff([each.get_seq() for each in passed]) % 256) == {1}
    assert relay.answers[0] == Answer(176, 0, to_pilot=True)
    assert simulator.pose[:4] == pytest.approx((-10.0, 10.0, 0.0, 0.0), abs=0.03)


@given(st.lists(st.integers(0, 200), max_size=5), st.integers(0, 600), st.booleans())
def test_frames_survive_any_cut_and_a_new_number(cuts, number, old):
    raws = [each.pack(mavlink.MAVLink(None, 1, 1), force_mavlink1=old) for each in PX4_SITL[::2]]
    stream, splitter = b"Init ArduCopter\n" + b"".join(raws), Splitter()
    edges = [0, *sorted(cuts), len(stream) + 200]
    frames = [f for a, b in itertools.pairwise(edges) for f in splitter.frames(stream[a:b])]
    assert [each.raw for each in frames] == raws
    assert {parsed(each.renumbered(number))[0].get_seq() for each in frames} == {number % 256}


@given(st.floats(-math.pi, math.pi), st.floats(-50, 50))
def test_the_lidar_counts_clockwise_from_the_nose_wherever_the_world_is_laid(yaw, x):
    on_the_right = world.OPEN_FIELD._replace(cylinders=np.array([[0.0, -3.0, 0.2, 0.0, 4.0]]))
    pose = Pose(x, 7.0, 1.2, yaw)
    course = world.Course(on_the_right._replace(boxes=world.wall(5.0, 0.0).boxes), pose, DRONE)
    scan = world.Rangers(DRONE, Sender(1, 196), Sender(1, 1)).scan(course, pose, 1).message()
    assert (scan.get_srcComponent(), scan.frame, scan.increment) == (196, 12, 5)
    assert scan.distances[0] == pytest.approx(500, abs=5)
    assert scan.distances[18] == pytest.approx(280, abs=5)
    assert scan.distances[36] == scan.distances[54] == scan.max_distance + 1


@pytest.mark.parametrize(
    ("domain", "pose", "gap_m"),
    [
        (DRONE, Pose(4.0), 0.75),
        (DRONE, Pose(4.8), -0.05),
        (ROVER, Pose(4.0), 1 - 0.458 / 2),
        (ROVER, Pose(4.0, yaw=math.pi / 2), 1 - 0.416 / 2),
        (ROVER, Pose(4.7, yaw=math.atan2(0.416, 0.458)), 0.3 - math.hypot(0.458, 0.416) / 2),
    ],
)
def test_the_least_gap_is_from_the_outline(domain, pose, gap_m):
    course = world.Course(world.wall(5.0, 0.0), Pose(), domain)
    for each in (Pose(), pose, Pose()):
        course.note(each)
    assert course.least_gap_m == pytest.approx(gap_m)


@pytest.mark.parametrize(
    ("last", "degrees"), [((-2, -2), 0), ((-1, -2), 45), ((-2, -1), 45), ((-1, -1), 0)]
)
def test_a_turn_is_between_the_halves_of_a_track(last, degrees):
    assert math.degrees(turn_in([Pose(), Pose(-1, -1), Pose(*last)])) == pytest.approx(degrees)


POSITION, OFFBOARD, LAND = PX4.manual[0].shown, 6 << 16, PX4.land.shown


@pytest.mark.parametrize(
    ("modes", "answers", "failure"),
    [
        ([OFFBOARD, POSITION, POSITION], [Answer(176, 0, True), Answer(511, 0, False)], ""),
        ([POSITION], [Answer(400, 1, False)], ""),
        ([POSITION], [Answer(176, 0, False)], "twinpilot was granted a mode after"),
        ([POSITION], [Answer(400, 0, False)], "twinpilot was granted arming after"),
        ([OFFBOARD, LAND], [], "it did not stay in the pilot's Position"),
        ([POSITION, OFFBOARD, POSITION], [], "it did not stay in the pilot's Position"),
    ],
)
def test_an_override_shows_in_the_answers_or_in_the_heartbeats(modes, answers, failure):
    told = overriding(PX4.manual[0], modes, answers)
    assert told.startswith(failure)
    assert bool(told) == bool(failure)


@pytest.mark.parametrize(
    ("count", "accepted", "change", "flaw"),
    [
        (4, 4, {}, ""),
        (5, 5, {"percent": 29}, ""),
        (4, 5, {}, "the firmware accepted 5 commands, and reported 4 photos"),
        (6, 6, {}, "the low battery did not cut it short"),
        (5, 5, {"tower": "north tower"}, "photo 5 was taken of the north tower again"),
        (4, 4, {"off_m": 0.7}, "photo 4 was taken 0.70 m from the north tower"),
        (4, 4, {"height_m": 1.2}, "photo 4 was taken at 1.2 m"),
        (4, 4, {"hovered_s": 4.0}, "photo 4 was taken after a hover of 4.0 s"),
        (5, 5, {"percent": 25}, "photo 5 was taken with 25 % left"),
    ],
)
def test_an_inspections_photos_are_held_to_its_program(count, accepted, change, flaw):
    photos = [Photo(tower, 0.2, 10.3, 5.5, 50) for tower in [*TOWERS] * 2][:count]
    photos[-1] = photos[-1]._replace(**change)
    assert flaw_in(photos, accepted, within_m=0.65) == flaw


def test_tcp_connects_again_after_the_server_has_gone_or_fallen_silent():
    incidents, now_ns = Incidents(), 0

    def read_until(done):
        nonlocal now_ns
        while not done(pieces := client.read(now_ns)):
            now_ns += nanoseconds(0.001)
            time.sleep(0.0001)
        return pieces

    with loopback(socket.SOCK_STREAM) as server:
        url = parse_url(f"tcp://127.0.0.1:{server.getsockname()[1]}")
        client = open_transport(url, incidents)
        client.write(b"too early", None)
        server.listen()
        for falls_silent in (False, True, False):
            now_ns += nanoseconds(1)
            assert client.read(now_ns) == []
            with server.accept()[0] as connection:
                connection.send(b"down")
                assert read_until(bool) == [(b"down", None)]
                client.write(b"up", None)
                assert connection.recv(99) == b"up"
                incidents.latest.pop("port_lost", None)
                if falls_silent:
                    now_ns += nanoseconds(DEAD_S)
                else:
                    connection.close()
                read_until(lambda _: "port_lost" in incidents.latest)
        client.close()
    assert [each.code for each in incidents.take()] == ["port_lost", "port_back"]


@pytest.mark.slow
def test_the_whole_command_flies_the_test_autopilot(tmp_path):
    options = {"simulated": True, "open_field": True, "ranges": None, "rangers": ()}
    with (
        closing(advised("px4", **options)) as peer,
        in_the_background(lambda: peer.advance(time.monotonic_ns()), 0.005),
    ):
        flights = ["--flights", "straight,engage-again", "--trials", "1"]
        words = ["acceptance", "px4", peer.link.url, "--set", "mission.model=null", *flights]
        report = run_json(*words, cwd=tmp_path)
    assert [(each["flight"], each["passed"]) for each in report["flights"]] == [
        ("straight", 1),
        ("engage-again", 1),
    ]
    assert 0.1 < report["flights"][0]["worst"] < 1


@pytest.mark.slow
def test_the_command_flies_a_plan_and_gives_each_miss(tmp_path):
    zones = [circle(0, 0, 6, inclusion=True)]
    plan = saved(tmp_path, waypoint(4, 0, 2), item(20), zones=zones)
    options = {"simulated": True, "open_field": True, "ranges": None, "rangers": ()}
    with (
        closing(advised("px4", **options)) as peer,
        in_the_background(lambda: peer.advance(time.monotonic_ns()), 0.005),
    ):
        words = ["acceptance", "px4", peer.link.url, "--set", "mission.model=null"]
        report = run_json(*words, "--plan", str(plan), cwd=tmp_path)
    (trial,) = report["flights"][0]["trials"]
    assert trial["passed"]
    *misses_m, leeway_m = map(float, re.findall(r"(\S+) m\b", trial["what"]))
    assert (len(misses_m), max(misses_m)) == (2, pytest.approx(trial["figure"], abs=0.01))
    assert leeway_m == pytest.approx(2, abs=0.5)

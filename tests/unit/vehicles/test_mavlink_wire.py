"""MAVLink's bytes, frames of reference and settings, with no simulator."""

import json
import math
import random
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from support import at, wait_until
from support.peers.autopilot_links import Udp, bound_socket
from support.peers.autopilot_rules import FIRMWARES
from support.peers.autopilot_telemetry import quaternion
from support.peers.autopilot_wire import Speaker, checksum, parse

from twinpilot.config.building import build_domain, build_policy, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import build_vehicle, needs_ros, vehicle_context
from twinpilot.runtime.errors import InputError
from twinpilot.vehicles.mavlink import transport
from twinpilot.vehicles.mavlink.codec import Codec, Incidents
from twinpilot.vehicles.mavlink.commands import Commands, Request
from twinpilot.vehicles.mavlink.session import Session
from twinpilot.vehicles.mavlink.settings import MavlinkSettings, parse_url
from twinpilot.vehicles.mavlink.signing import EPOCH_NS, Signer, signing_key

KEY = bytes(range(32))


def built(name="px4", **settings):
    scenario = load_scenario(name, settings)
    return build_vehicle(scenario, vehicle_context(scenario, build_domain(scenario)))


class Bench:
    """A session that is told one instant after another, each of which gives a state."""

    def __init__(self, name="px4", **heartbeat):
        scenario = load_scenario(name)
        context = vehicle_context(scenario, build_domain(scenario))
        robot = context.domain.robot
        fusion = robot.range_sensors(context).fusion
        self.session = Session(context, robot.body, MavlinkSettings(), fusion, None)
        self.speak, self.ms, self.codes = Speaker(1, 1), 10_000, set()
        self.tell(self.speak("HEARTBEAT", **{"type": 2, "autopilot": 12} | heartbeat))

    def tell(self, *frames):
        self.session.receive(b"".join(frames), None, at(self.ms / 1000))
        self.status = self.session.poll(at(self.ms / 1000))
        self.codes |= {each.code for each in self.status.news}
        self.ms += 50
        return self.status.state

    def odometry(self, heading=0.0, pitch=0.0, late_ms=0, **place):
        ms, q = self.ms - late_ms, quaternion(0.0, pitch, heading)
        attitude = self.speak("ATTITUDE_QUATERNION", ms=ms, q=q, rates=(0, 0, 0.5))
        return attitude + self.speak("LOCAL_POSITION_NED", ms=ms, **place)

    def seen(self, *frames, heading=0.0):
        """The ranges by bearing, in degrees to the left of the nose."""
        self.tell(self.odometry(heading))
        readings = self.tell(*frames, self.odometry(heading)).readings
        first, step = np.degrees(readings["scan_geometry"][:2])
        scan = {round(first + i * step) % 360: r for i, r in enumerate(readings["scan"].tolist())}
        return scan | dict(zip(("down", "up"), readings["vertical"].tolist(), strict=True))


def test_north_east_down_becomes_east_north_up():
    bench = Bench()
    bench.tell(bench.speak("EXTENDED_SYS_STATE", landed=1), bench.odometry(position=(0, 0, -30)))
    south, aloft = math.pi, bench.speak("EXTENDED_SYS_STATE", landed=2)
    moving = bench.odometry(south, pitch=0.2, position=(1, 2, -33), velocity=(-4, 5, 6))
    readings = bench.tell(aloft, moving).readings
    assert readings["pose"] == pytest.approx([2, 1, 3, -math.pi / 2], abs=1e-5)
    assert readings["tilt"] == pytest.approx([0, -0.2], abs=1e-5)
    assert readings["velocity"] == pytest.approx([4, 5, -6, -0.5 / math.cos(0.2)], abs=1e-5)


def test_a_take_off_while_the_link_was_down_does_not_move_the_ground():
    bench = Bench()
    bench.tell(bench.speak("EXTENDED_SYS_STATE", landed=1), bench.odometry(position=(0, 0, -1)))
    bench.ms += 3000
    assert bench.tell(bench.odometry(position=(0, 0, -3))).readings["pose"][2] == 2


def test_telemetry_that_is_late_overtaken_or_not_finite_gives_no_state():
    bench = Bench()
    assert bench.tell(bench.odometry())
    assert bench.tell(bench.odometry(late_ms=75)) is None
    bench.ms += 1000
    assert bench.tell(bench.odometry(late_ms=500)) is None
    assert bench.tell(bench.odometry(position=(math.inf, 0, math.nan))) is None
    assert bench.tell(bench.odometry(late_ms=40))
    assert bench.codes == {"connected", "telemetry_late", "bad_telemetry"}
    for _ in range(210):  # as after a simulator was paused
        state = bench.tell(bench.odometry(late_ms=2000))
    assert state and bench.status.fault.startswith("no heartbeat comes")


@pytest.mark.parametrize(
    ("form", "bearings"),
    [
        ({"frame": 12, "step": 5}, (0, 355, 350, 345)),
        ({"frame": 12, "step": 1, "fine_step": -10, "offset": 20}, (340, 350, 0, 10)),
        ({"frame": 0, "step": 5}, (90, 85, 80, 75)),  # north is on the left of one that faces east
    ],
)
def test_obstacle_distance_is_read_in_each_form(form, bearings):
    bench, cm = Bench(), [250, 65535, 801, 0] + [500] * 68
    message = Speaker(1, 196)("OBSTACLE_DISTANCE", cm=cm, least=20, most=800, **form)
    scan = bench.seen(message, heading=math.pi / 2)
    assert [scan[each] for each in bearings] == pytest.approx(
        [2.5, math.nan, math.inf, -math.inf], nan_ok=True
    )


def test_a_sector_is_wide_and_a_plain_ranger_is_not():
    bench = Bench()
    sensors = [
        {"id": 12, "facing": 2, "cm": 300},
        {"facing": 0, "cm": 200},
        {"facing": 25, "cm": 120},
        {"facing": 24, "cm": 120, "quality": 1},
    ]
    scan = bench.seen(
        *(bench.speak("DISTANCE_SENSOR", ms=bench.ms, least=10, most=900, **s) for s in sensors)
    )
    known = {bearing: range_m for bearing, range_m in scan.items() if not math.isnan(range_m)}
    assert known == dict.fromkeys(range(250, 295, 5), 3.0) | {0: 2.0, "down": 1.2, "up": 9.0}


@pytest.mark.parametrize(
    ("name", "autopilot", "kind", "why"),
    [
        ("px4", 12, 1, "a fixed wing"),
        ("px4", 3, 10, "domain.body should be rover or racecar"),
        ("px4", 0, 2, "neither PX4 nor ArduPilot"),
        ("ardupilot-rover", 12, 10, "a PX4 rover"),
        ("ardupilot-rover", 3, 13, "ArduCopter, so domain.body should be uav"),
    ],
)
def test_the_wrong_vehicle_is_refused_and_asked_nothing(name, autopilot, kind, why):
    bench = Bench(name, autopilot=autopilot, type=kind)
    assert why in bench.status.objection
    assert [parse(frame).kind for frame in bench.session.codec.take()] == ["HEARTBEAT"]


def test_random_fields_raise_nothing():
    from support.peers.autopilot_wire import LAYOUTS, MESSAGES

    bench, rng = Bench(), random.Random(0)
    for kind in rng.choices(list(MESSAGES), k=2000):
        size = sum(form.size for _, form in LAYOUTS[kind])
        payload = bytes(rng.choice([0, 0, 127, 128, 255, rng.randrange(256)]) for _ in range(size))
        sender = 196 if kind == "OBSTACLE_DISTANCE" else 1
        body = bytes([size, 0, 0, 0, 1, sender]) + MESSAGES[kind][0].to_bytes(3, "little") + payload
        bench.tell(b"\xfd" + body + checksum(body, kind), bench.odometry())
    assert {"reboot", "autopilot_says"} <= bench.codes


def test_no_frame_is_lost_to_garbage_or_to_being_cut_in_pieces():
    rng, speak, codec = random.Random(0), Speaker(1, 1), Codec(191, None, Incidents())
    starts = [b"", b"\xfd\xff\0\0\0\1\1\0\0\0", b"\xfe\x09\0\1\1\0", b"\xfd", b"text"]
    old = bytes([9, 0, 1, 1, 0, 200, 0, 0, 0, 2, 3, 0, 0, 3])  # in MAVLink 1
    stream = b"".join(rng.choice(starts) + speak("HEARTBEAT", mode=i) for i in range(200))
    stream += b"\xfe" + old + checksum(old, "HEARTBEAT") + bytes(300)
    frames = [
        f for i in range(0, len(stream), 7) for f in codec.read(stream[i : i + 7], 0, whole=False)
    ]
    assert [each.message.custom_mode for each in frames if each.message] == list(range(201))


def test_a_replay_or_a_forgery_is_dropped_and_shuts_nothing_out():
    incidents = Incidents()
    codec = Codec(191, Signer(KEY, EPOCH_NS), incidents)
    true, forger = Speaker(1, 1, KEY, 5), Speaker(1, 1, bytes(32), 10**12)
    first = true("HEARTBEAT")
    frames = codec.read(first + first + forger("HEARTBEAT") + true("HEARTBEAT"), 0, whole=True)
    assert [bool(each.message) for each in frames] == [True, False, False, True]

    from pymavlink.dialects.v20.common import MAVLink

    theirs = MAVLink(None)
    theirs.signing.secret_key = KEY
    for _ in range(2):
        codec.write("heartbeat", 0, 18, 8, 0, 0, 4)
    assert [theirs.decode(bytearray(each)).get_signed() for each in codec.take()] == [True] * 2


@pytest.mark.parametrize(
    ("result", "tries", "failure"),
    [(None, 7, "never acknowledged"), (0, 1, ""), (1, 7, "for now"), (2, 1, "denied"), (5, 1, "")],
)
def test_a_command_is_repeated_only_where_that_can_help(result, tries, failure):
    codec = Codec(191, None, Incidents())
    commands, sent = Commands(codec, (1, 1), Incidents()), []
    request = commands.ask(Request("to arm", 400, (1,)), 0)
    for tenths in range(50):
        commands.tick(at(tenths / 10), fresh_news=True)
        sent += [parse(frame).confirmation for frame in codec.take()]
        if result is not None:
            ack = Speaker(1, 1)("COMMAND_ACK", command=400, result=result)
            commands.on_acknowledgement(codec.read(ack, 0, whole=True)[0].message, at(tenths / 10))
    assert sent == list(range(tries))
    assert request.failure.endswith(failure) and bool(request.failure) == bool(failure)


@pytest.mark.parametrize(("size", "most"), [(1, 64), (1400, 3)])
def test_a_flood_is_read_a_little_at_a_time(size, most):
    with closing(Udp(listens=True)) as link, closing(transport.Udp(parse_url(link.url))) as ours:
        for _ in range(80):
            link.write(b"\xfd" * size)
        assert len(ours.read(0)) == most


@pytest.mark.slow
@pytest.mark.required
def test_mavsdk_understands_us_and_we_it():
    mavsdk = pytest.importorskip("mavsdk")
    from mavsdk.plugins import action_server, mavlink_direct_server, param_server

    configuration = mavsdk.Configuration.create_with_component_type(mavsdk.ComponentType.AUTOPILOT)
    with closing(Udp(listens=True)) as link, mavsdk.Mavsdk(configuration) as theirs:
        component, heard = theirs.server_component(), {}
        actions = action_server.ActionServer(component)
        actions.set_armable(True, False)
        actions.set_allowable_flight_modes(action_server.AllowableFlightModes(*[True] * 7))
        parameters = param_server.ParamServer(component)
        parameters.set_protocol(False)
        parameters.provide_param_float("COM_OF_LOSS_T", 0.5)
        parameters.provide_param_int("COM_OBL_RC_ACT", 5)
        direct = mavlink_direct_server.MavlinkDirectServer(component)
        direct.subscribe_message("", lambda m, _: heard.update({m.message_name: m}))
        vehicle = built(**{"vehicle.url": link.url, "vehicle.ranger": 1, "gate.state_timeout": 5})

        def say(name, **fields):
            message = mavlink_direct_server.MavlinkMessage(name, fields_json=json.dumps(fields))
            direct.send_message(message)

        def pass_on(frame):
            """From Python, its heartbeat cannot be made to say that it is a PX4 in Position."""
            if frame[7:10] == bytes(3):
                mode = frame[10:14] if any(frame[10:14]) else (3 << 16).to_bytes(4, "little")
                frame = frame[:10] + mode + bytes([2, 12]) + frame[16:-2]
                frame += checksum(frame[1:], "HEARTBEAT")
            link.write(frame)

        def poll():
            for frame in link.read():
                theirs.pass_received_raw_bytes(frame)
            ms, half = time.monotonic_ns() // 10**6 % 2**32, math.sqrt(0.5)
            say("EXTENDED_SYS_STATE", landed_state=2)
            say("OBSTACLE_DISTANCE", distances=[300] * 72, increment=5, max_distance=900, frame=12)
            say("ATTITUDE_QUATERNION", time_boot_ms=ms, q1=half, q4=-half)  # it faces west
            say("LOCAL_POSITION_NED", time_boot_ms=ms, x=3.0, y=4.0, vx=1.0)
            return vehicle.poll(time.monotonic_ns())

        def drive(setpoint):
            vehicle.send(setpoint, time.monotonic_ns())
            last = heard.get("SET_POSITION_TARGET_LOCAL_NED")
            return poll().in_control and last and json.loads(last.fields_json)

        with closing(vehicle):
            vehicle.open()
            theirs.add_any_connection("raw://")
            theirs.subscribe_raw_bytes_to_be_sent(pass_on)
            wait_until(lambda: "not armed" in poll().objection, "its telemetry")
            readings = wait_until(lambda: poll().state, "a state").readings
            assert readings["scan"] == pytest.approx([3] * 72, abs=0.2)
            assert readings["pose"][:2] == pytest.approx([4, 3])
            assert readings["velocity"] == pytest.approx([0, -1, 0, 0], abs=1e-4)
            assert vehicle.arm(time.monotonic_ns()) == ""
            wait_until(lambda: not poll().objection, "arming")
            vehicle.engage(time.monotonic_ns())
            wait_until(lambda: drive((0, 0, 0, 0)), "Offboard")
            wait_until(lambda: drive((1, 0.5, 0.25, 0.125))["yaw_rate"], "a setpoint")
            got = drive((1, 0.5, 0.25, 0.125))
            found = {each.check: each.found for each in vehicle.findings(time.monotonic_ns())}
    names = "coordinate_frame", "type_mask", "vx", "vy", "vz", "yaw_rate"
    assert [got[name] for name in names] == pytest.approx([1, 1472, -0.5, -1, -0.25, -0.125])
    assert (heard["HEARTBEAT"].system_id, heard["HEARTBEAT"].component_id) == (1, 191)
    assert found["firmware"] == "PX4, armed, in Offboard"
    assert (found["COM_OF_LOSS_T"][:4], found["COM_OBL_RC_ACT"][:2]) == ("0.5:", "5:")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vehicle.url": "udp:127.0.0.1:14540"}, "vehicle.url: should be like udpin://"),
        ({"vehicle.url": "udpin://127.0.0.1:99999"}, "from 1 to 65535"),
        ({"vehicle.sytem": 1}, "did you mean 'system'"),
        ({"vehicle.system": 0}, "vehicle.system: should be greater"),
        ({"vehicle.signing": True}, "TWINPILOT_MAVLINK_KEY should hold 64"),
        ({"vehicle.signing": True, "vehicle.key_file": KEY.hex()}, "not be the key itself$"),
        ({"vehicle.signing": True, "vehicle.key_file": __file__}, "should hold 64"),
        ({"vehicle.key_file": "key"}, "no effect without"),
    ],
)
def test_a_wrong_setting_is_named(settings, message, monkeypatch):
    monkeypatch.delenv("TWINPILOT_MAVLINK_KEY", raising=False)
    with pytest.raises(InputError, match=message):
        built(**settings)


def test_a_key_file_is_found_beside_its_scenario(tmp_path):
    (tmp_path / "key").write_text(f"{KEY.hex().upper()}  -\r\n", "utf-8-sig")
    (tmp_path / "my.yaml").write_text("extends: px4\nvehicle: {signing: true, key_file: key}")
    block = load_scenario(tmp_path / "my.yaml").settings.vehicle.own
    assert signing_key(MavlinkSettings(**block)) == KEY


def test_a_port_that_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(InputError, match="group dialout"):
        built(**{"vehicle.url": f"serial://{tmp_path}/none:57600"}).open()
    with bound_socket() as taken, pytest.raises(InputError, match="a port of its own"):
        built(**{"vehicle.url": f"udpin://127.0.0.1:{taken.getsockname()[1]}"}).open()


def test_declared_thrust_and_other_domains_are_refused():
    scenario = load_scenario("px4", {"policy.output.order": ["thrust", "roll_moment", 2, 3]})
    with pytest.raises(InputError, match="it gives thrust, and this vehicle takes velocities"):
        build_policy(scenario, build_domain(scenario))
    with pytest.raises(InputError, match="needs the navigation domain"):
        built("highway", vehicle="mavlink", domain={"grip": 6})


@pytest.mark.parametrize("name", FIRMWARES)
def test_each_scenario_stays_on_this_host_needs_no_ros_and_can_be_simulated(name):
    real, simulated = load_scenario(name), load_scenario(name, {"vehicle": "pybullet"})
    assert (parse_url(real.settings.vehicle.own["url"]).place, needs_ros(real)) == (
        "127.0.0.1",
        False,
    )
    build_simulator(simulated, build_domain(simulated)).close()


def test_without_pymavlink_building_says_how_to_get_it(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("pymavlink.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pymavlink", None)
    with pytest.raises(InputError, match=r"extra 'mavlink' with: pip install 'pymavlink>="):
        built()

"""The CAN vehicle, on python-can's own buses, against a drive unit that shares no code with it."""

import math
import os
import random
import threading
import time
from contextlib import closing, contextmanager

import can
import cantools
import pytest
from support import at, events, wait_until
from support.peers.can_car import EXAMPLE, IN_THE_OPEN, Peer
from support.peers.can_ecu import DRIVE, DRIVER, STATUS, Slcan, message
from support.rig import Rig

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import build_vehicle, vehicle_context
from twinpilot.records.reader import Record
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.vehicle import Incident, Manual
from twinpilot.vehicles.can.seal import BUILT_IN, Bits
from twinpilot.vehicles.can.transport import MOST_WAITING_S, STALE_S

DBC = EXAMPLE.with_suffix(".dbc").read_text()
SPEED = "vehicle.send.DRIVE_COMMAND.signals.Speed"
CHECKSUM = "vehicle.send.DRIVE_COMMAND.checksum"


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """These tests keep their own time, so a busy machine must not cut a poll short."""
    monkeypatch.setattr("twinpilot.vehicles.can.transport.MOST_WAITING_S", math.inf)


def built(settings, name=EXAMPLE):
    bus = {"vehicle.interface": "virtual", "vehicle.channel": f"test {os.getpid()}"}
    scenario = load_scenario(name, bus | settings)
    return build_vehicle(scenario, vehicle_context(scenario, build_domain(scenario)))


def sent(vehicle, *setpoints):
    """Each setpoint's frames. They are a second apart, and the speed has time to ramp up."""
    with closing(vehicle), can.Bus(f"test {os.getpid()}", "virtual") as bus:
        vehicle.open()
        frames = []
        for second, setpoint in enumerate(setpoints, 1):
            vehicle.send(setpoint, at(second))
            frames.append(list(iter(lambda: bus.recv(0), None)))
    return frames


def with_dbc(folder, text, encoding="utf-8"):
    (folder / "car.dbc").write_bytes(text.encode(encoding))
    return {"vehicle.dbc": folder / "car.dbc"}


@pytest.fixture
def rig():
    with closing(Rig(Peer(IN_THE_OPEN))) as rig:
        yield rig


@pytest.fixture
def driving(rig):
    rig.engage()
    rig.head_for(20, 0)
    rig.until(lambda: rig.peer.last.speed_mps > 1)
    return rig


def codes(rig):
    return [incident.code for incident in rig.events(Incident)]


def drive_to_the_goal(seed):
    with closing(Rig(Peer({"sim.world": "forest"}, seed))) as rig:
        rig.engage()
        rig.head_for(*rig.peer.simulator.goal)
        rig.until(lambda: rig.peer.last.done, seconds=200)
    return rig


def test_the_race_car_is_driven_round_obstacles_to_its_goal():
    rig = drive_to_the_goal(seed=1)
    last, ecu = rig.peer.last, rig.peer.ecu
    assert (last.reason, last.success, ecu.refused, codes(rig)) == ("goal_reached", True, [], [])
    assert last.figures["closest_approach_m"] < 1
    assert len(ecu.heard) > 256
    assert ecu.longest_gap_ns <= at(0.025)  # the DBC's 20 ms, in the rig's steps


@pytest.mark.slow
def test_the_race_car_reaches_its_goal_in_many_worlds():
    peers = [drive_to_the_goal(seed).peer for seed in range(1_000_000, 1_000_020)]
    goals, crashes = (sum(getattr(p.last, k) for p in peers) for k in ("success", "crashed"))
    heard, refused = (sum(len(getattr(p.ecu, k)) for p in peers) for k in ("heard", "refused"))
    print(f"\n{goals} goals, {crashes} collisions, {heard} commands obeyed, {refused} refused")
    assert (goals, crashes, refused) == (len(peers), 0, 0)


def test_nothing_repeats_a_command_so_the_car_stops_when_the_gate_hangs(driving):
    peer, heard = driving.peer, len(driving.peer.heard)
    for step in range(1, 81):
        peer.advance(driving.now_ns + step * at(0.0125))
    assert len(peer.heard) <= heard + 2
    assert (peer.ecu.obeying, peer.last.speed_mps) == (False, pytest.approx(0, abs=0.01))


def flipped(data):
    return bytes([data[0] ^ 1, *data[1:]])


def replaying():
    first = {}
    return lambda address, data: first.setdefault(address, data)


@pytest.mark.parametrize(
    ("tamper", "first", "last"),
    [
        (lambda a, d: None, "can_stale", "can_silent"),
        (lambda a, d: None if a == DRIVER else d, "can_stale", "can_stale"),
        (lambda a, d: flipped(d) if a == DRIVER else d, "can_corrupt", "can_stale"),
        (lambda a, d: d[:2] if a == STATUS else d, "can_corrupt", "can_stale"),
        (replaying(), "can_counter", "can_counter"),
    ],
)
def test_a_lasting_fault_stops_the_car_and_latches_with_its_name(driving, tamper, first, last):
    driving.peer.ecu.tamper = tamper
    driving.run(0.4)
    assert (driving.host.mode, codes(driving)[0]) == (Mode.BACKUP, first)
    assert driving.peer.heard[-1] is False
    driving.until(lambda: driving.host.mode is Mode.TAKEN_OVER)
    assert last in driving.events(ModeChange)[-1].detail
    assert len(codes(driving)) < 6
    assert driving.press("clear") == ""
    assert last in driving.press("engage")


def test_it_drives_on_through_a_few_lost_and_corrupt_frames_and_after_a_cut(driving):
    rng, ecu = random.Random(0), driving.peer.ecu
    ecu.tamper = lambda _, data: rng.choices([data, flipped(data), None], [8, 1, 1])[0]
    driving.run(2)
    assert (driving.events(ModeChange)[-1].cause, {*codes(driving)}) == ("granted", {"can_corrupt"})
    ecu.tamper = lambda *_: None
    driving.until(lambda: driving.host.mode is Mode.BACKUP)
    ecu.tamper = lambda _, data: data
    driving.until(lambda: driving.host.mode is Mode.ENGAGED)
    assert codes(driving)[-1] == "can_recovered"


def test_strange_frames_are_ignored(driving):
    rng, bus = random.Random(0), driving.peer.ecu.bus
    for _ in range(40):
        bus.send(message((rng.randrange(0x300, 0x800), False), rng.randbytes(rng.randrange(9))))
        bus.send(message((DRIVER[0], True), b"\xff" * 6))  # the same number, in 29 bits
        bus.send(can.Message(arbitration_id=DRIVE[0], is_extended_id=False, is_remote_frame=True))
        bus.send(can.Message(arbitration_id=DRIVE[0], is_extended_id=False, is_error_frame=True))
        driving.step()
    assert (driving.host.mode, codes(driving)) == (Mode.ENGAGED, ["can_error_frame"])


def test_a_flood_is_read_in_parts_and_is_a_fault(driving):
    for _ in range(5000):
        driving.peer.ecu.bus.send(message((0x7FF, False), b""))
    driving.until(lambda: driving.host.mode is Mode.BACKUP)
    assert codes(driving)[0] == "can_flooded"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"braking": True}, "brake (DRIVER.Brake)"),
        ({"stick": -21}, "steering (DRIVER.Stick)"),
        ({"willing": False}, "DRIVE_STATUS.Mode no longer confirms our control"),
    ],
)
def test_a_single_frame_takes_over(driving, change, reason):
    ecu = driving.peer.ecu
    ecu.stick = 20
    driving.run(0.1)
    assert driving.host.mode is Mode.ENGAGED
    vars(ecu).update(change)
    ecu.advance(driving.now_ns + at(0.025))
    ecu.braking, ecu.stick, ecu.willing = False, 0, True
    ecu.advance(driving.now_ns + at(0.05))
    driving.step()
    assert str(driving.events(ModeChange)[-1]) == f"taken_over (takeover: {reason})"


def test_another_sender_of_our_message_takes_over_but_our_own_echo_does_not():
    with closing(Rig(Peer(IN_THE_OPEN | {"vehicle.options.receive_own_messages": True}))) as rig:
        rig.engage()
        rig.run(1)
        assert rig.host.mode is Mode.ENGAGED
        rig.peer.ecu.bus.send(message(DRIVE, bytes(5)))
        rig.step()
        assert rig.events(ModeChange)[-1].detail == "another node sends DRIVE_COMMAND"


def test_it_sends_only_stops_until_control_is_confirmed(rig):
    rig.peer.ecu.braking, rig.peer.ecu.willing = True, False
    rig.run(1.2)
    assert rig.press("engage") == "brake (DRIVER.Brake)"
    rig.peer.ecu.braking = False
    rig.until(lambda: not rig.press("engage"))
    rig.until(lambda: rig.host.mode is Mode.STANDBY)
    assert "DRIVE_STATUS.Mode does not confirm" in rig.events(ModeChange)[-1].detail
    assert set(rig.peer.heard) == {False}


def test_the_drivers_speed_is_recorded(rig):
    rig.peer.ecu.wanted_mps = -0.75
    rig.run(0.1)
    assert {round(each.speed_mps, 3) for each in rig.events(Manual)} == {-0.75}


def test_findings_name_what_is_wrong(rig):
    rig.run(1)
    assert [each.fix for each in rig.vehicle.findings(rig.now_ns)] == [""] * 5
    rig.peer.ecu.tamper = lambda address, data: flipped(data) if address == STATUS else data
    rig.peer.ecu.braking = True
    rig.run(1)
    failed = {each.check: each for each in rig.vehicle.findings(rig.now_ns) if each.fix}
    assert list(failed) == ["CAN DRIVE_STATUS", "CAN takeover"]
    assert "vehicle.watch.DRIVE_STATUS.checksum" in failed["CAN DRIVE_STATUS"].fix


def test_checksums_give_their_published_check_values():
    checks = {name: checksum(0x2E4, b"123456789") for name, checksum in BUILT_IN.items()}
    toyota = (10 + 0x02 + 0xE4 + 0x1DD) & 0xFF
    expected = {"sum8": 0xDD, "xor8": 0x31, "crc8_j1850": 0x4B, "crc8_h2f": 0xDF, "toyota": toyota}
    assert checks == expected


@pytest.mark.parametrize("layout", ["3|4@1", "5|13@1", "3|4@0", "10|13@0", "23|8@0"])
def test_raw_bits_are_where_cantools_has_them(layout):
    text = f'VERSION ""\nBO_ 1 M: 4 X\n SG_ S : {layout}+ (1,0) [0|0] "" X\n'
    dbc_message = cantools.database.load_string(text, "dbc").messages[0]
    bits, data = Bits(dbc_message.signals[0], 4), random.Random(0).randbytes(4)
    assert bits.read(data) == dbc_message.decode(data)["S"]
    assert bits.written(bytes(4), bits.count + 11) == dbc_message.encode({"S": 11})


def nibbles(frame_id, data):
    return frame_id + sum(data)


def test_a_checksum_of_ones_own_sees_the_counter_and_zeros_in_its_own_place():
    seal = {
        "signal": "Counter",
        "algorithm": "test_can:nibbles",
    }  # four bits; and eight to count in
    vehicle = built({CHECKSUM: seal, "vehicle.send.DRIVE_COMMAND.counter": "Checksum"})
    frames = sent(vehicle, *[(0.0, 0.0)] * 16)
    expected = [bytes([0, 0, 1, (0x120 + 1 + count) % 16, count]) for count in range(16)]
    assert [each[0].data for each in frames] == expected


GEARED = """VERSION ""
BO_ 5 ALL: 12 X
 SG_ Page M : 0|4@1+ (1,0) [0|0] "" X
 SG_ Speed m1 : 8|8@1+ (0.02,0) [0|0] "" X
 SG_ Horn m2 : 8|8@1+ (1,0) [0|0] "" X
 SG_ Gear : 16|8@1+ (1,0) [0|0] "" X
 SG_ Turn : 24|8@1+ (0.05,-5) [0|0] "" X
"""
GEARED_SIGNALS = {"Page": 1, "Speed": "speed_mps", "Turn": "yaw_rate"}


def geared(folder, dbc=GEARED, **signals):
    send = {"ALL": {"signals": GEARED_SIGNALS | signals}}
    return built({"vehicle.name": "can", "vehicle.send": send} | with_dbc(folder, dbc), "rover")


def test_a_geared_rover_keeps_its_gear_while_it_stops(tmp_path):
    vehicle = geared(tmp_path, Gear={"value": "reversing", "scale": 2, "offset": 1})
    frames = [each[0] for each in sent(vehicle, (-0.5, 1.0), (0.0, 0.0), (9.0, -1.0))]
    assert [[*f.data[:4]] for f in frames] == [[1, 25, 3, 120], [1, 0, 3, 100], [1, 100, 1, 80]]
    assert all(f.is_fd and not f.is_extended_id and len(f.data) == 12 for f in frames)
    with pytest.raises(ValueError, match="is nan"):
        sent(vehicle, (math.nan, 0.0))


@pytest.mark.parametrize(
    ("signals", "problem"),
    [
        ({"Gear": 1}, "no signal carries forward_mps or reversing"),
        ({"Gear": "reversing", "Turn": 0}, "no signal carries yaw_rate"),
        ({"Gear": "steering"}, "neither a quantity of this body"),
        ({"Gear": "reversing", "Horn": 0}, "Horn: it is not sent with this value"),
        ({"Gear": "reversing", "Page": "reversing"}, "a multiplexer takes a constant"),
        ({}, "give a quantity or a constant for Gear"),
    ],
)
def test_a_mapping_that_cannot_drive_the_body_is_refused(tmp_path, signals, problem):
    with pytest.raises(InputError, match=problem):
        geared(tmp_path, **signals)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"vehicle.send.DRIVE_COMAND": {}}, "no message 'DRIVE_COMAND'; did you mean 'DRIVE_COMM"),
        ({SPEED + "d": 0}, "no signal 'Speedd'; did you mean 'Speed'"),
        ({SPEED: "forward"}, "did you mean 'forward_mps'"),
        ({SPEED: [1]}, "should be a number or a name"),
        ({SPEED: True}, "or a name in quotes"),
        ({SPEED: 31}, "it is 31, and the DBC allows -10 to 30 km/h"),
        ({SPEED: 0}, "no signal carries forward_mps or speed_mps"),
        ({SPEED + ".offset": 0.005}, "a stop falls between two of its steps"),
        ({"domain.max_speed": 9}, "takes it from -3.6 to 32.4, and the DBC allows -10 to 30"),
        ({"vehicle.send.DRIVE_COMMAND.counter": None}, "constant for Counter"),
        ({"vehicle.send.DRIVE_COMMAND.signals.Counter": 0}, "it is the counter or the checksum"),
        ({CHECKSUM + ".algorithm": "toyata"}, "did you mean 'toyota'"),
        ({CHECKSUM + ".algorithm": "nowhere:f"}, "cannot be imported"),
        ({CHECKSUM + ".algorithm": "math:sqrt"}, "should take an id and the data"),
        ({CHECKSUM + ".signal": "Speed"}, "needs a signal that is one whole byte"),
        ({"vehicle.takeover.brake": "Brake"}, "like DRIVER.Brake"),
        ({"vehicle.takeover.steering.above": 100}, "it can never hold"),
        ({"vehicle.confirm.equals": "Computr"}, "did you mean 'Computer'"),
        ({"vehicle.watch.STEER_COMMAND": {}}, "is one that we send"),
        ({"vehicle.watch.DRIVER.period": 0.2}, "less than or equal to 0.1"),
        ({"vehicle.period": 0.2}, "too few for vehicle.command_timeout"),
        ({"vehicle.interface": "socketcann"}, "did you mean 'socketcan'"),
        ({"vehicle.dbc": None}, "give the vehicle's DBC file"),
        ({"vehicle.dbc": "none.dbc"}, "No such file"),
        ({"vehicle.dbc": EXAMPLE}, "cannot be read as a DBC file"),
    ],
)
def test_a_wrong_setting_is_named(settings, problem):
    with pytest.raises(InputError, match=problem):
        built(settings)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("Request : 16|2", "Request : 15|2", "mend the DBC.*overlapping"),
        ("Angle : 7|16", "Angle : 7|12", "the DBC allows -20.48 to 20.47 deg"),
        ("BO_ 528 25", "BO_ 528 0", "watch.DRIVER.period: a watched message has to come"),
    ],
)
def test_a_flaw_in_a_message_that_is_used_is_named(tmp_path, old, new, problem):
    with pytest.raises(InputError, match=problem):
        built(with_dbc(tmp_path, DBC.replace(old, new)))


SWITCH = 'BA_DEF_ BO_ "CANFD_BRS" ENUM "0","1";\nBA_DEF_DEF_ "CANFD_BRS" "{}";\n'


@pytest.mark.parametrize(
    ("length", "attributes", "switched"),
    [
        (12, "", False),
        (12, SWITCH.format(0), False),
        (12, SWITCH.format(1), True),
        (12, SWITCH.format(0) + 'BA_ "CANFD_BRS" BO_ 5 1;', True),
        (12, SWITCH.format(1) + 'BA_ "CANFD_BRS" BO_ 5 0;', False),
        (8, SWITCH.format(1), False),
    ],
)
def test_the_dbc_says_whether_a_frame_switches_its_bit_rate(tmp_path, length, attributes, switched):
    dbc = GEARED.replace("ALL: 12", f"ALL: {length}") + attributes
    vehicle = geared(tmp_path, dbc, Gear="reversing")
    assert sent(vehicle, (0.0, 0.0))[0][0].bitrate_switch is switched


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_a_dbc_is_read_as_people_save_it(tmp_path, encoding):
    flawed = 'BO_ 9 UNUSED: 1 COMPUTER\n SG_ TooLong : 0|16@1+ (1,0) [0|0] "" COMPUTER\n\nCM_ "A'
    text = DBC.replace('CM_ "A', flawed).replace('"Drive"', '"Vorwärts"').replace("\n", "\r\n")
    request = {"vehicle.send.DRIVE_COMMAND.signals.Request": "Vorwärts"}
    vehicle = built(with_dbc(tmp_path, text, encoding) | request)
    assert sent(vehicle, (0.0, 0.0))[0][0].data[2] == 1


def test_the_highways_limits_are_checked_too():
    block = load_scenario(EXAMPLE).settings.vehicle.model_dump()
    with pytest.raises(InputError, match="takes it from 0 to 108"):
        built({"vehicle": block, "domain.grip": 6}, "highway")


@contextmanager
def on_a_terminal(interface, **options):
    far, near = os.openpty()
    bus = {"interface": interface, "channel": os.ttyname(near), "options": options}
    with open(far, "r+b", 0) as line, open(near), closing(built({"vehicle": bus})) as vehicle:
        vehicle.open()
        yield vehicle, line


@pytest.mark.parametrize("interface", ["serial", "slcan"])
def test_an_adapter_that_takes_no_more_or_is_pulled_out_is_a_fault_and_no_wait(interface):
    with on_a_terminal(interface, sleep_after_open=0, timeout=600) as (vehicle, line):
        line.write(b"\xaa\x01t12")  # half a frame

        def full():
            for _ in range(300):
                vehicle.send((0.0, 0.0), at(2))
            return vehicle.poll(at(2)).fault.startswith("can_send_failed")

        wait_until(full, "the fault")
        line.close()
        assert vehicle.poll(at(3)).fault.startswith("can_read_failed")


class UsbAdapter(can.BusABC):
    """Like gs_usb on a busy bus: each read waits for a frame, and a send for the adapter."""

    def __init__(self):
        super().__init__(0)
        self.reads, self.taken, self.free = 0, [], threading.Event()

    def _recv_internal(self, timeout):
        time.sleep(0.0009)
        self.reads += 1
        return message((0x7FF, False), b""), False

    def send(self, msg, timeout=None):
        self.free.wait()
        self.taken.append(msg)


def test_an_adapter_that_waits_on_a_busy_bus_holds_neither_a_poll_nor_a_send(monkeypatch):
    adapter = UsbAdapter()
    monkeypatch.setattr(can, "Bus", lambda *_, **__: adapter)
    monkeypatch.setattr("twinpilot.vehicles.can.transport.MOST_WAITING_S", MOST_WAITING_S)
    with closing(built({"vehicle.interface": "gs_usb"})) as vehicle:
        vehicle.open()
        assert not any("flooded" in vehicle.poll(at(second)).fault for second in range(3))
        assert adapter.reads <= 3 * 3

        def stuck():
            vehicle.send((0.0, 0.0), at(3))
            return vehicle.poll(at(3)).fault.startswith("can_send_failed")

        wait_until(stuck, "the fault")
        time.sleep(STALE_S)
        adapter.free.set()
    assert len(adapter.taken) == 1  # those that queued behind it are stale


def test_slcan_gets_whole_frames_and_the_last_ones_before_it_closes(monkeypatch):
    monkeypatch.setattr("twinpilot.vehicles.can.transport.STALE_S", 60)
    monkeypatch.setattr("twinpilot.vehicles.can.transport.CLOSING_S", 60)
    with on_a_terminal("slcan", sleep_after_open=0) as (vehicle, line):
        vehicle.release((0.0, 0.0), at(1))
        vehicle.close()
        said = b""
        while not said.endswith(b"C\r"):
            said += line.read(999)
    assert [word[:1] for word in said.split()] == [b"O", b"t", b"T", b"C"]


def test_a_bus_that_cannot_be_opened_says_what_to_do(tmp_path):
    vehicle = built({"vehicle.interface": "serial", "vehicle.channel": tmp_path / "none"})
    with pytest.raises(RunError, match=r"cannot open serial .*check vehicle\.channel"):
        vehicle.open()


@pytest.mark.slow
def test_the_real_nodes_drive_it_through_a_serial_adapter_and_stop_it_on_leaving(ros, tmp_path):
    from test_navigation_nodes import PATIENT, goal_pose, running

    from twinpilot.domains.navigation.ros.messages import laser_scan_of, odometry_of

    adapter = Slcan()
    settings = {"vehicle.interface": "slcan", "vehicle.channel": adapter.channel}
    settings |= PATIENT | {"vehicle.handover": 60, "mission.model": "null"}
    # The drive unit runs in this process, and must not give up when the machine is busy.
    settings |= {"vehicle.confirm": "null"}
    with closing(Peer({}, 1, adapter)) as peer, running(EXAMPLE, tmp_path, settings) as outsider:
        publishers, ticks = {}, iter(range(1, 10**9))

        def step():
            peer.ecu.advance(time.monotonic_ns())
            if (tick := next(ticks)) % 4 == 0:
                peer.last = peer.simulator.step(peer.ecu.setpoint)
                for topic, encode in (("scan", laser_scan_of), ("odom", odometry_of)):
                    sensed = encode(peer.last.readings, tick * at(0.0125))
                    if topic not in publishers:
                        publishers[topic] = outsider.node.create_publisher(type(sensed), topic, 9)
                    publishers[topic].publish(sensed)

        outsider.node.create_timer(0.0125, step)
        outsider.until(lambda: outsider.call("shadow").success, "shadow")
        assert peer.heard == []
        outsider.until(lambda: outsider.call("engage").success, "engaging")
        outsider.until(lambda: len(peer.heard) > 30, "the first ticks")
        outsider.send_goals(goal_pose(*peer.simulator.goal[:2]))
        outsider.until(lambda: peer.last.done, "its goal")
        assert peer.last.reason == "goal_reached"
        outsider.send_goals(goal_pose(20, 0))
        outsider.until(lambda: peer.heard[-1], "it to set off again")
        outsider.interrupt()
    assert (peer.heard[-1], peer.ecu.refused) == (False, [])
    entries = list(Record(tmp_path).entries())
    print(
        len(peer.heard), "commands;", *events(entries, "vehicle", ModeChange | Incident), sep="\n"
    )

"""The whole stack against a test autopilot, over real links on the stepped clock."""

import math
from collections import Counter
from contextlib import closing

import pytest
from support import events
from support.flying import (
    DRONES,
    LANDED,
    arm_and_engage,
    arrive,
    asked,
    fates,
    finish,
    fixes,
    incidents,
    last_change,
    ready,
    under_way,
)
from support.peers.autopilot import PLAIN, SYSTEM, advised
from support.peers.autopilot_firmware import ARM, SET_MODE, TAKE_OFF
from support.peers.autopilot_links import Pty, Udp, bound_socket
from support.peers.autopilot_rules import FIRMWARES
from support.peers.autopilot_wire import Speaker
from support.rig import Rig

from twinpilot.records.reader import Record
from twinpilot.run.episodes import Run
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.engagement import DRIVING, Mode, ModeChange
from twinpilot.runtime.types import Command, Source
from twinpilot.runtime.vehicle import Incident


def in_the_way(peer, goal):
    """The trees that a straight line would hit."""
    trees = peer.simulator.scenery["cylinders"]
    return sum(0 < x < goal[0] and abs(y - x * goal[1] / goal[0]) < r for x, y, r, *_ in trees)


@pytest.mark.parametrize("name", FIRMWARES)
def test_a_mission_round_trees_from_arming_to_landing(name):
    places = {"domain.places": {"tower": [6, 1], "pad": [8, -1]}}
    options = {"link": Udp(listens=name == "px4"), "seed": 0, "rangers": ["down"]}
    with closing(Rig(advised(name, places, **options))) as rig:
        peer = rig.peer
        assert in_the_way(peer, (6, 1))
        rig.until(lambda: "not armed" in rig.press("engage"))
        assert peer.commands == []
        arm_and_engage(rig)
        rig.say("go tower, pad; land")
        finish(rig)
        assert (fates(rig), peer.crashed) == (["place_visited", "goal_reached"], False)
        assert math.dist(peer.place, (8, -1, 0)) < 0.4
        assert Source.BACKUP not in [each.source for each in rig.events(Command, "gate")[:-1]]
        assert {(each.type, each.autopilot) for each in peer.heartbeats} == {(18, 8)}
        commands = [each.command for each in peer.commands]
        if name in DRONES:
            take_off = [TAKE_OFF] if name == "ardupilot" else []
            assert commands == [ARM, SET_MODE, *take_off, SET_MODE]
            assert (last_change(rig), peer.firmware.mode) == (LANDED, peer.firmware.land_mode)


@pytest.mark.slow
@pytest.mark.parametrize("loss", [0, 0.2])
@pytest.mark.parametrize("name", FIRMWARES)
def test_unseen_forests(name, loss):
    """With -s, it prints the figures of docs/benchmarks.md."""
    times_s, sources, crashes, closest_m = [], Counter(), 0, math.inf
    for seed in range(1_000_000, 1_000_010):
        with closing(Rig(advised(name, seed=seed, rangers=["down"]))) as rig:
            peer, goal = rig.peer, rig.peer.simulator.goal[:2]
            peer.loss = loss
            arm_and_engage(rig)
            rig.head_for(*((*goal, 0) if name in DRONES else goal))
            seconds = finish(rig, 120)
            down = name not in DRONES or last_change(rig) == LANDED
            there = fates(rig) == ["goal_reached"] and math.dist(peer.place[:2], goal) < 0.5
            if down and there:
                times_s.append(seconds)
            crashes, closest_m = crashes + peer.crashed, min(closest_m, peer.closest_m)
            sources.update(each.source for each in rig.events(Command, "gate")[:-1])
    print(
        f"\n{name}, loss {loss}: {len(times_s)} of 10, {crashes} crashes, mean "
        f"{sum(times_s) / len(times_s):.1f} s, closest {closest_m:.2f} m, "
        f"backup in {sources[Source.BACKUP]} of {sources.total()} ticks"
    )
    assert (len(times_s), crashes) == (10, 0)


@pytest.mark.parametrize("name", DRONES)
def test_a_bad_link_is_survived_and_named_in_the_record(name, tmp_path):
    with closing(Rig(advised(name, {"vehicle.system": SYSTEM}, seed=1))) as rig:
        peer, other = rig.peer, Speaker(2, 1)
        peer.loss, peer.acks_to_lose = 0.2, 4
        peer.slow_heartbeat()
        arm_and_engage(rig)
        rig.head_for(9, 1, 0)
        while peer.place[0] < 2.5:
            peer.link.write(peer.random.randbytes(300))
            peer.link.write(other("HEARTBEAT", type=2, autopilot=12, mode=1 << 16))
            peer.link.write(other("LOCAL_POSITION_NED", ms=1, position=(50, 50, -9)))
            rig.run(0.1)
            assert rig.host.mode in DRIVING
            assert math.dist(rig.host.readings["pose"][:3], peer.place) < 0.4
        peer.cut = True
        rig.run(2.5)
        peer.cut = False
        rig.run(3)
        assert (rig.host.mode, peer.speed_mps < 0.2) == ("taken_over", True)
        rig.press("clear")
        rig.engage()
        rig.head_for(9, 1, 0)
        arrive(rig, 9, 1, 0)
        with closing(Outputs(Run(rig.scenario, 1, 0, False, False), tmp_path)) as outputs:
            for entry in rig.entries:
                outputs(entry)
    entries = list(Record(tmp_path).entries())
    told = Counter(each.code for each in events(entries, "vehicle", Incident))
    named = {"packet_loss", "link_lost", "link_back", "garbage", "stranger"}
    others = {"connected", "armed", "disarmed", "command_repeated", "command_unanswered"}
    assert named <= set(told) <= named | others
    assert max(told["garbage"], told["stranger"]) <= 2
    assert "state_timeout" in [each.detail for each in events(entries, "vehicle", ModeChange)]


def test_it_flies_over_a_serial_port_that_vanishes_and_returns(tmp_path):
    with under_way("ardupilot", link=Pty(tmp_path / "ttyACM0")) as rig:
        link = rig.peer.link
        link.close()
        rig.until(lambda: rig.host.mode is Mode.BACKUP)
        rig.run(0.7)
        link.plug()
        rig.until(lambda: "port_back" in incidents(rig))
        link.write(b"\xfd\xff\x00 boot loader \xfe")
        rig.until(lambda: rig.host.mode is Mode.ENGAGED)
        rig.head_for(3, 0, 0)
        arrive(rig, 3, 0, 0)
        assert fates(rig) == ["goal_reached"]
        assert {"port_lost", "port_back", "garbage"} <= set(incidents(rig))


def test_after_a_reboot_streams_are_asked_for_again_and_the_mode_is_not():
    with under_way("ardupilot-rover") as rig:
        rig.run(1)
        rig.peer.reboot()
        rig.peer.firmware.armed = True  # as a rover may be, with no arming required
        rig.until(lambda: "reboot" in incidents(rig))
        assert rig.host.mode is Mode.TAKEN_OVER
        rig.run(1)
        assert len(asked(rig, SET_MODE)) == 1
        rig.press("clear")
        rig.engage()


@pytest.mark.parametrize("how", ["disengage", "stop", "takeover", "reboot"])
def test_a_request_for_the_mode_is_not_repeated_after(how):
    with ready("px4") as rig:
        peer = rig.peer
        peer.firmware.set_mode = lambda p: 1  # rejected for now
        rig.until(lambda: not rig.press("engage"))
        rig.until(lambda: len(asked(rig, SET_MODE)) == 2)
        assert [each.confirmation for each in asked(rig, SET_MODE)] == [0, 1]
        if how == "takeover":
            peer.firmware.mode = 1 << 16
        elif how == "reboot":
            peer.reboot()
        else:
            rig.press(how)
        rig.run(1.5)
        assert (len(asked(rig, SET_MODE)), any(peer.heard)) == (2, False)
        assert rig.host.mode is not Mode.ENGAGING


@pytest.mark.parametrize(
    ("result", "why"), [(0, "no heartbeat has confirmed Guided"), (4, "for Guided was refused")]
)
def test_only_a_heartbeat_grants_control(result, why):
    with ready("ardupilot") as rig:
        rig.peer.firmware.set_mode = lambda p: result
        rig.until(lambda: not rig.press("engage"))
        rig.until(lambda: rig.host.mode is not Mode.ENGAGING)
        assert last_change(rig).startswith("standby (not_granted")
        assert (why in last_change(rig), len(asked(rig, SET_MODE))) == (True, 1)


def test_a_stop_cancels_the_take_off_and_a_refused_one_is_named():
    with ready("ardupilot") as rig:
        peer = rig.peer
        rig.engage()
        rig.run(0.5)
        assert asked(rig, TAKE_OFF) == []
        rig.head_for(5, 0)
        rig.until(lambda: asked(rig, TAKE_OFF))
        assert asked(rig, TAKE_OFF)[0].p[6] == pytest.approx(0.5, abs=0.05)
        rig.press("stop")
        rig.run(1.5)
        assert (peer.firmware.landed, len(asked(rig, TAKE_OFF))) == (True, 1)
        rig.press("clear")
        rig.engage()
        peer.firmware.command = lambda number, p: 4
        rig.head_for(5, 0)
        rig.until(lambda: rig.host.mode is Mode.TAKEN_OVER)
        assert "the request to take off was refused" in last_change(rig)


def test_a_landing_that_was_not_asked_for_is_a_takeover():
    with under_way("px4") as rig:
        rig.peer.firmware.mode = rig.peer.firmware.land_mode
        rig.run(0.3)
        assert last_change(rig) == "taken_over (takeover: the mode changed to Land)"


def test_arming_needs_an_autopilot_and_a_disarm_ends_the_spell():
    with closing(Rig(advised("ardupilot", PLAIN, DISARM_DELAY=2))) as rig:
        assert "no autopilot's heartbeat" in rig.host.arm(rig.now_ns)
        rig.run(3)
        arm_and_engage(rig)
        rig.until(lambda: rig.host.mode is Mode.STANDBY)
        assert last_change(rig) == "standby (finished: the vehicle has disarmed)"


def test_a_long_timeout_refuses_engaging_until_it_is_mended():
    with ready("ardupilot", GUID_TIMEOUT=3.0) as rig:
        rig.until(lambda: "GUID_TIMEOUT is 3 s" in rig.press("engage"))
        assert "set it to 1, or raise vehicle.command_timeout" in fixes(rig)["GUID_TIMEOUT"]
        rig.peer.firmware.parameters["GUID_TIMEOUT"] = 0.8
        rig.engage()
        assert fixes(rig) == {}


def test_a_timeout_that_cannot_be_read_is_taken_to_be_the_default():
    with ready("ardupilot-rover", {"vehicle.command_timeout": 1}) as rig:
        rig.until(lambda: "set vehicle.command_timeout to 3" in rig.press("engage"))


@pytest.mark.parametrize("how", ["stop", "auto"])
def test_a_lost_request_to_arm_is_not_repeated_after(how):
    with closing(Rig(advised("ardupilot-rover", PLAIN))) as rig:
        rig.run(1.5)
        rig.peer.cut = True
        assert rig.host.arm(rig.now_ns) == ""
        rig.run(0.05)
        rig.peer.cut = False
        if how == "stop":
            rig.press(how)
        else:
            rig.peer.firmware.mode = 10
        rig.run(2)
        assert asked(rig, ARM) == []


def test_after_a_cut_nothing_moves_until_a_heartbeat_shows_the_mode():
    with under_way("ardupilot") as rig:
        rig.peer.slow_heartbeat()
        rig.peer.cut = True
        rig.run(1.2)
        rig.peer.take_over()
        rig.peer.cut = False
        rig.peer.heard.clear()
        rig.until(lambda: rig.host.mode is Mode.TAKEN_OVER)
        assert not any(rig.peer.heard)


def test_the_findings_name_each_fix():
    with ready("px4", ranges=None) as rig:
        assert list(fixes(rig)) == ["link"]
        rig.peer.firmware.streams = {0, 31, 245}
        rig.run(3.2)
        assert set(fixes(rig)) == {"LOCAL_POSITION_NED", "ranges", "vertical ranges"}
        rig.until(lambda: "position is not coming" in rig.press("engage"))


def test_rates_that_a_ground_station_has_changed_are_asked_for_again():
    with ready("ardupilot-rover") as rig:
        rig.run(0.5)
        rig.peer.firmware.rates_hz[32] = 4
        rig.until(lambda: rig.peer.firmware.rates_hz[32] == 40, seconds=4)


def test_with_two_autopilots_the_system_has_to_be_named():
    with ready("px4") as rig:
        rig.run(0.1)
        rig.peer.link.write(Speaker(255, 190)("HEARTBEAT", type=6, autopilot=8))
        rig.until(lambda: not rig.press("shadow"))
        assert "stranger" not in incidents(rig)
        rig.peer.link.write(Speaker(2, 1)("HEARTBEAT", type=2, autopilot=3))
        rig.step()
        for refusal in (rig.press("engage"), rig.host.arm(rig.now_ns)):
            assert refusal == "systems 7 and 2 are autopilots; set vehicle.system to one"


def test_only_an_idle_and_lost_link_moves_to_another_address():
    with under_way("ardupilot-rover", link=Udp(listens=True)) as rig, bound_socket() as stranger:
        link, twin = rig.peer.link, Speaker(SYSTEM, 1)
        for rig.peer.cut in [False] * 5 + [True] * 18:
            stranger.sendto(twin("HEARTBEAT", type=10, autopilot=3), link.far_end)
            rig.run(0.1)
        assert (rig.host.mode, "link_lost" in incidents(rig)) == (Mode.BACKUP, True)
        with pytest.raises(BlockingIOError):
            stranger.recv(300)
        rig.until(lambda: rig.host.mode is Mode.TAKEN_OVER)
        link.socket.close()
        link.socket, rig.peer.cut = bound_socket(), False  # as when a router restarts
        rig.press("clear")
        rig.engage()
        assert {"stranger", "link_moved"} <= set(incidents(rig))


def test_eight_sectors_keep_a_drone_from_a_wall():
    with ready("ardupilot", {"sim.start": [0, 4]}, ranges="sectors", AVOID_ENABLE=0) as rig:
        rig.engage()
        rig.head_for(0, 12)  # beyond the arena's wall, at 7
        rig.run(12)
        assert (5 < rig.peer.place[1] < 6.7, rig.peer.crashed) == (True, False)


def test_with_no_range_sensor_it_flies_and_lands_where_it_is_surveyed():
    blind = {"domain.scan.source": "none", "domain.vertical_range": None}
    with ready("px4", blind | {"domain.surveyed.box": [[-5, -5], [5, 5]]}, ranges=None) as rig:
        rig.peer.firmware.streams -= {132}
        rig.engage()
        rig.head_for(1, -1, 0)
        arrive(rig, 1, -1, 0)
        assert (fates(rig), fixes(rig)) == (["goal_reached"], {})


@pytest.mark.parametrize("theirs", ["same", "other", "none"])
def test_with_signing_only_the_same_key_is_believed(theirs, monkeypatch):
    key = bytes(range(32))
    monkeypatch.setenv("TWINPILOT_MAVLINK_KEY", key.hex())
    options = {"key": {"same": key, "other": bytes(32), "none": None}[theirs]}
    with ready("ardupilot-rover", {"vehicle.signing": True}, link=Udp(True), **options) as rig:
        assert key.hex() not in rig.scenario.model_dump_json()
        if theirs == "same":  # although its clock begins in 2015, as with no GPS
            rig.engage()
            return
        rig.run(1.2)
        assert "no autopilot's heartbeat" in rig.press("engage")
        assert incidents(rig)["bad_signature"].endswith(("another key", "not signed"))

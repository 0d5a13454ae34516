"""Who has the vehicle: a stop holds, a person wins, and letting go leaves it safe."""

import math
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.flying import DRONES, arrive, asked, cruising, fates, incidents, last_change, ready
from support.peers import autopilot_px4 as px4
from support.peers.autopilot import PLAIN, advised
from support.peers.autopilot_firmware import ARM, SET_MODE
from support.peers.autopilot_rules import FIRMWARES
from support.rig import Rig

from twinpilot.runtime.engagement import Mode

NO_POSITION = 1479


def drift_m(rig, seconds):
    start, places = rig.peer.place, []
    for _ in range(2 * seconds):
        rig.run(0.5)
        places.append(rig.peer.place)
    return max(math.dist(start, each) for each in places)


def cut_for(rig, seconds):
    rig.peer.cut = True
    rig.run(seconds)
    rig.peer.cut = False


@pytest.mark.parametrize(("name", "drag"), [("px4", 1.0), ("px4", 0.15), ("ardupilot", 0.4)])
def test_a_stop_holds_its_place_while_a_wind_rises(name, drag):
    with cruising(name, drag=drag) as rig:
        rig.run(3)  # in which PX4's integrator winds up
        rig.press("stop")
        rig.run(3)
        rest = rig.peer.place
        assert drift_m(rig, 5) < 0.2
        rig.peer.wind = (0.0, 0.3 / drag)
        rig.run(10)
        assert math.dist(rest, rig.peer.place) < 0.15


def test_px4_stays_at_a_goal_that_has_a_wall_behind_it():
    with ready("px4", {"sim.start": [0, -2]}) as rig:
        rig.engage()
        rig.head_for(0, 5.8)  # the arena's wall is at 7
        rig.until(lambda: fates(rig) == ["goal_reached"], seconds=20)
        rig.run(12)
        assert math.dist(rig.peer.place[:2], (0, 5.8)) < 0.5


@pytest.mark.parametrize("name", FIRMWARES)
@pytest.mark.parametrize("cut", [False, True])
def test_the_shipped_limits_keep_stock_firmware_off_a_wall(name, cut):
    with ready(name, {"sim.start": [0, -2], "sim.heading": math.pi / 2}) as rig:
        rig.engage()
        rig.head_for(0, 12)
        rig.until(lambda: rig.peer.place[1] > 4.5, seconds=20)
        rig.peer.cut = cut
        rig.run(6)
        assert rig.peer.closest_m > 0.1


def test_a_drone_that_drifts_on_under_a_stop_is_noticed():
    with cruising("px4") as rig:
        firmware, obey = rig.peer.firmware, rig.peer.firmware.setpoint
        firmware.setpoint = lambda sent: obey(SimpleNamespace(**vars(sent) | {"mask": NO_POSITION}))
        rig.run(4)
        rig.head_for(rig.peer.place[0] + 2, 0)
        rig.until(lambda: rig.host.mode is Mode.BACKUP)
        assert "moves against its commands" in last_change(rig)


@pytest.mark.parametrize("name", DRONES)
@pytest.mark.parametrize("height_m", [0.8, 0.6, 0.5, 0.47, 0.44, 0.4, 0.25])
def test_a_pilot_who_takes_over_a_landing_and_sinks_on_keeps_the_drone(name, height_m):
    with ready(name) as rig:
        peer = rig.peer
        rig.engage()
        rig.head_for(0, 0)
        rig.until(lambda: peer.place[2] > 0.9)
        rig.head_for(0, 0, 0)
        rig.until(lambda: peer.place[2] < height_m)
        rig.peer.advance(rig.now_ns)  # what is on the wire already cannot be called back
        before = len(peer.commands)
        peer.take_over(climb_mps=-0.2)
        rig.run(0.25)
        assert rig.host.mode is Mode.TAKEN_OVER
        rig.run(1)
        assert (peer.firmware.mode, peer.commands[before:]) == (peer.firmware.pilots_mode, [])


@pytest.mark.parametrize("name", DRONES)
@pytest.mark.parametrize("after", ["engage", "disengage", "a backup"])
def test_a_request_for_a_mode_yields_to_a_pilot_who_is_just_before_it(name, after):
    with cruising(name) as rig:
        firmware = rig.peer.firmware
        if after == "a backup":
            rig.pilot_hangs = True
            rig.until(lambda: rig.host.mode is Mode.TAKEN_OVER)
        else:
            rig.press("disengage")
        if after == "engage":
            rig.run(4)
            assert rig.press("engage") == ""
            rig.run(firmware.autopilot == 12)  # until just before PX4 would be asked
        rig.peer.take_over()
        before = len(rig.peer.commands)
        rig.run(4)
        assert (firmware.mode, rig.peer.commands[before:]) == (firmware.pilots_mode, [])


def test_px4_is_taken_over_by_its_sticks():
    with cruising("px4") as rig:
        rig.peer.move_sticks()
        rig.run(0.2)
        assert last_change(rig) == "taken_over (takeover: the mode changed to Position)"


@pytest.mark.parametrize(
    ("name", "fault", "reason"),
    [
        ("px4", {"armable": False}, "the compass is not calibrated"),
        ("px4", {"mode": px4.OFFBOARD}, "it is in Offboard with no setpoints coming"),
        ("px4", {"transmitter": False}, "this mode needs a transmitter"),
        ("ardupilot", {"armable": False}, "Arm: Compass not calibrated"),
        ("ardupilot", {"mode": 9}, "Arm: LAND mode not armable"),
        ("ardupilot-rover", {"armable": False}, "Arm: Compass not calibrated"),
    ],
)
def test_a_denied_arm_is_told_with_its_reason_and_never_takes_effect(name, fault, reason):
    with closing(Rig(advised(name, PLAIN))) as rig:
        firmware = rig.peer.firmware
        sound = {key: getattr(firmware, key) for key in fault}
        for key, value in fault.items():
            setattr(firmware, key, value)
        rig.run(1.2)
        assert rig.host.arm(rig.now_ns) == ""
        rig.run(1)
        assert reason in incidents(rig)["command_refused"]
        for key, value in sound.items():
            setattr(firmware, key, value)
        rig.run(4)
        assert (firmware.armed, len(asked(rig, ARM))) == (False, 1)


def test_a_transmitter_that_px4_can_do_without_is_not_blamed():
    with closing(Rig(advised("px4", PLAIN))) as rig:
        firmware = rig.peer.firmware
        firmware.mode, firmware.transmitter, firmware.armable = px4.HOLD, False, False
        rig.run(1.2)
        rig.host.arm(rig.now_ns)
        rig.run(1)
        assert incidents(rig)["command_refused"].endswith("now: the compass is not calibrated")


@pytest.mark.parametrize(
    ("name", "mode", "called"),
    [("px4", px4.MISSION, "Mission"), ("ardupilot", 3, "Auto"), ("ardupilot-rover", 9, "Circle")],
)
def test_it_does_not_arm_in_a_mode_that_sets_off_even_if_that_is_brand_new(name, mode, called):
    with closing(Rig(advised(name, PLAIN))) as rig:
        rig.run(1.3)
        rig.peer.firmware.mode = mode
        assert rig.host.arm(rig.now_ns) == ""
        rig.run(0.5)
        assert f"the mode changed to {called}" in incidents(rig)["command_withdrawn"]
        assert f"armed in {called}, it would set off" in rig.host.arm(rig.now_ns)
        assert asked(rig, ARM) == []


@pytest.mark.parametrize("name", FIRMWARES)
@pytest.mark.parametrize("how", ["disengage", "disengage, and at once", "a lost link"])
def test_it_engages_again_under_way(name, how):
    with cruising(name) as rig:
        if how == "a lost link":
            cut_for(rig, 4)
            assert rig.press("clear") == ""
        else:
            rig.press("disengage")
            rig.run(0.1 if "at once" in how else 4)
        rig.engage()
        rig.head_for(east_m := rig.peer.place[0] + 3, 0)
        arrive(rig, east_m, 0, seconds=15)
        assert rig.host.mode is Mode.ENGAGED


def test_px4_stays_where_the_pilot_has_flown_it_while_it_was_being_engaged():
    with cruising("px4") as rig:
        rig.peer.take_over()
        rig.run(4)
        rig.press("clear")
        rig.peer.take_over(climb_mps=0.8)
        assert rig.press("engage") == ""
        rig.until(lambda: rig.host.mode is Mode.ENGAGED)
        height_m = rig.peer.place[2]
        rig.run(5)
        assert rig.peer.place[2] == pytest.approx(height_m + 0.1, abs=0.2)


@pytest.mark.parametrize("seconds", [0.8, 1.7, 6])
def test_a_link_that_returns_neither_ends_px4s_failsafe_nor_draws_it_back(seconds):
    with cruising("px4") as rig:
        rig.peer.cut = True
        rig.run(0.3)
        rig.press("stop")
        cut_for(rig, seconds - 0.3)
        east_m, firmware = [], rig.peer.firmware
        for _ in range(20):
            rig.run(0.25)
            east_m.append(rig.peer.place[0])
        assert firmware.mode == (firmware.our_mode if seconds < 1 else firmware.hold_mode)
        assert seconds > 1 or max(east_m) - east_m[-1] < 0.2


def test_an_arm_whose_answer_is_lost_is_not_called_a_failure():
    with closing(Rig(advised("px4", PLAIN))) as rig:
        rig.run(1.2)
        rig.peer.acks_to_lose = 1
        rig.host.arm(rig.now_ns)
        rig.run(4)
        assert set(incidents(rig)) == {"connected", "armed"}


@pytest.mark.parametrize("name", FIRMWARES)
@pytest.mark.parametrize("how", ["disengage", "a backup"])
def test_letting_go_leaves_it_in_the_autopilots_own_hold(name, how):
    """Stock PX4 would fall back on Position, which with no transmitter flies home."""
    with cruising(name, **{"COM_OBL_RC_ACT": 0} if name == "px4" else {}) as rig:
        firmware, start = rig.peer.firmware, rig.peer.place
        if how == "disengage":
            rig.press(how)
        else:
            rig.pilot_hangs = True
        rig.run(6)
        assert (firmware.mode, len(asked(rig, SET_MODE))) == (firmware.hold_mode, 2)
        assert math.dist(start, rig.peer.place) < 2
        assert drift_m(rig, 3) < 0.2


@pytest.mark.parametrize(("name", "holds"), [("px4", True), ("ardupilot", False)])
def test_on_exit_at_speed_only_px4_needs_its_hold(name, holds):
    with cruising(name) as rig:
        firmware = rig.peer.firmware
        rig.leave()
        rig.gate_dies(seconds=5)
        assert firmware.mode == (firmware.hold_mode if holds else firmware.our_mode)
        assert rig.peer.speed_mps < 0.2


@pytest.mark.parametrize("name", DRONES)
def test_a_take_off_neither_overshoots_nor_sinks(name):
    with ready(name, open_field=True) as rig:
        heights_m = []
        rig.engage()
        rig.head_for(6, 0)
        while rig.peer.place[0] < 4:
            rig.run(0.1)
            heights_m.append(rig.peer.place[2])
        cruise_m = rig.domain.settings.cruise_height
        assert max(heights_m) < cruise_m + 0.15
        assert max(heights_m) - min(heights_m[heights_m.index(max(heights_m)) :]) < 0.15
        arrive(rig, 6, 0)


@pytest.mark.parametrize("name", DRONES)
def test_a_drone_turns_at_a_useful_rate(name):
    with ready(name, open_field=True) as rig:
        rig.engage()
        rig.head_for(-6, 0.3)
        rig.until(lambda: abs(rig.peer.airframe.turn) > 0.8)
        arrive(rig, -6, 0.3)

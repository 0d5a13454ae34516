"""What the link hears of the estimator, the battery, the rangers, the parameters and others."""

import math

import numpy as np
import pytest
from support.flying import (
    DRONES,
    arrive,
    cruising,
    fates,
    fixes,
    incidents,
    last_change,
    ready,
)
from support.peers.autopilot import SYSTEM
from support.peers.autopilot_px4 import OldPx4
from support.peers.autopilot_rules import ADVISED, FIRMWARES
from support.peers.autopilot_wire import Speaker

from twinpilot.runtime.engagement import Mode, ModeChange

SURE_OF_ITS_PARAMETERS_S = 3.5


def backups(rig):
    return [each for each in rig.events(ModeChange) if str(each).startswith("backup")]


def error_m(rig):
    """Of the position that the gate goes by."""
    return math.dist(rig.host.readings["pose"][:3], rig.peer.place)


@pytest.mark.parametrize("name", FIRMWARES)
def test_lost_gps_stops_it_at_once_and_bars_engaging_until_it_is_back(name):
    with cruising(name) as rig:
        rig.peer.estimator.lose_gps()
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=1)
        assert "gps_lost" in incidents(rig)
        rig.run(3)
        assert (rig.host.mode, rig.peer.speed_mps < 0.3) == (Mode.TAKEN_OVER, True)
        rig.press("clear")
        assert "lost its GPS" in rig.press("engage")
        assert "estimator" in fixes(rig)
        rig.peer.estimator.regain_gps()
        rig.engage()
        assert "estimate_good" in incidents(rig)


@pytest.mark.parametrize("name", FIRMWARES)
def test_after_a_glitch_that_ends_in_a_reset_the_site_stays_where_it_was(name):
    with cruising(name) as rig:
        rig.peer.estimator.glitch(east_m=8, north_m=-7)
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=1.5)
        assert "does not believe" in incidents(rig)["bad_estimate"]
        rig.until(lambda: "estimate_reset" in incidents(rig), seconds=12)
        rig.run(0.5)
        assert error_m(rig) < 0.3


@pytest.mark.parametrize("keeps_its_fix", [False, True])
def test_the_jump_that_ends_a_flight_without_gps_is_believed(keeps_its_fix, monkeypatch):
    with cruising("ardupilot") as rig:
        if keeps_its_fix:  # as one that is jammed may
            monkeypatch.setattr(type(rig.peer.estimator), "has_fix", True)
        rig.peer.estimator.lose_gps()
        rig.run(12)
        assert error_m(rig) > 1
        rig.peer.estimator.regain_gps()
        rig.run(2)
        assert error_m(rig) < 0.2


@pytest.mark.parametrize("name", DRONES)
@pytest.mark.parametrize("jump", [{"east_m": 0.25}, {"north_m": -3, "up_m": 2}, {"up_m": -0.6}])
def test_a_reset_gives_the_backup_and_moves_neither_goal_nor_ground(name, jump):
    with ready(name) as rig:
        rig.engage()
        rig.head_for(3, 0, 0)
        rig.until(lambda: rig.peer.place[0] > 1)
        rig.peer.estimator.reset(**jump)
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=0.2)
        assert "reset its position" in incidents(rig)["estimate_reset"]
        arrive(rig, 3, 0, 0)
        assert math.dist(rig.peer.place, (3, 0, 0)) < 0.2


def test_a_reset_of_the_heading_gives_the_backup():
    with cruising("px4") as rig:
        rig.peer.estimator.reset(clockwise_rad=0.3)
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=0.2)
        assert "heading by 17°" in incidents(rig)["estimate_reset"]


def test_after_a_reboot_the_site_is_found_again_by_the_new_origin():
    with cruising("ardupilot-rover") as rig:
        rig.run(3)
        rig.peer.reboot()
        rig.until(lambda: rig.host.mode is Mode.TAKEN_OVER, seconds=3)
        rig.run(3)
        rig.peer.firmware.armed = True
        rig.press("clear")
        rig.engage()
        assert (rig.peer.place[0] > 3, error_m(rig) < 0.1) == (True, True)


def test_a_low_battery_is_told_and_a_nearly_empty_one_is_left_to_the_failsafe():
    with cruising("px4") as rig:
        firmware = rig.peer.firmware
        firmware.battery = 0.14
        rig.until(lambda: "battery_low" in incidents(rig), seconds=2)
        assert ("14 %" in incidents(rig)["battery_low"], rig.host.mode) == (True, Mode.ENGAGED)
        firmware.battery = 0.06
        rig.until(lambda: "battery_critical" in incidents(rig), seconds=2)
        rig.until(lambda: firmware.mode == firmware.land_mode)
        assert rig.host.mode is Mode.TAKEN_OVER


def test_a_drone_does_not_take_off_on_a_low_battery():
    with ready("px4") as rig:
        rig.peer.firmware.battery = 0.14
        rig.run(SURE_OF_ITS_PARAMETERS_S)
        assert "too low to take off" in rig.press("engage")
        assert list(fixes(rig)) == ["battery"]


@pytest.mark.parametrize("name", DRONES)
@pytest.mark.parametrize(
    ("settings", "rangers"),
    [
        ({}, ["down"]),
        ({}, ["down", "up"]),  # under open sky
        ({"domain.vertical_range": None, "domain.surveyed.box": [[-5, -5], [5, 5]]}, ["down"]),
    ],
    ids=["none upward", "open sky", "undeclared"],
)
def test_ordinary_rangers_take_it_up_and_down(name, settings, rangers):
    with ready(name, settings, rangers=rangers) as rig:
        rig.engage()
        rig.head_for(2, 0, 0)
        arrive(rig, 2, 0, 0, seconds=25)
        assert (fates(rig), fixes(rig)) == (["goal_reached"], {})


@pytest.mark.parametrize(
    ("settings", "rangers", "cure"),
    [
        ({}, [], "it cannot descend or land"),
        ({"domain.headroom": None}, ["down"], "it cannot take off"),
        ({"domain.vertical_range": None}, ["down"], "set domain.vertical_range"),
    ],
)
def test_rangers_that_cannot_work_fail_the_doctor(settings, rangers, cure):
    with ready("px4", settings, rangers=rangers) as rig:
        rig.run(SURE_OF_ITS_PARAMETERS_S)
        assert cure in fixes(rig)["vertical ranges"]


@pytest.mark.parametrize("silent", ["the lidar", "the downward ranger", "the upward ranger"])
def test_a_ranger_that_falls_silent_is_named_and_gives_the_backup(silent):
    with cruising("ardupilot") as rig:
        if silent == "the lidar":
            rig.peer.ranges = None
        else:
            rig.peer.rangers["down" if "down" in silent else "up"].silent = True
        rig.run(1)
        assert incidents(rig)["ranger_silent"] == f"{silent} has fallen silent"
        assert rig.host.mode is Mode.BACKUP


def test_an_upward_ranger_that_is_silent_under_open_sky_stops_it_only_for_a_moment():
    with cruising("px4") as rig:
        rig.peer.rangers["up"].quiet_without_return = True
        rig.run(4)
        assert (len(backups(rig)), rig.host.mode) == (1, Mode.ENGAGED)


def test_the_last_return_of_a_proximity_sensor_may_pass_out_of_reach():
    with cruising("ardupilot", ranges="sectors", AVOID_ENABLE=0) as rig:
        scenery = rig.peer.simulator.scenery
        scenery["cylinders"] = np.array([[rig.peer.place[0] - 11.5, 0, 1, 0, 4]])
        rig.run(3)
        assert backups(rig) == []


@pytest.mark.parametrize("name", ["ardupilot", "ardupilot-rover"])
def test_a_proximity_sensor_with_no_return_is_an_open_field_only_while_it_is_healthy(name):
    with cruising(name, ranges="sectors", AVOID_ENABLE=0) as rig:
        assert backups(rig) == []
        rig.peer.proximity.silent = True
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=1)


@pytest.mark.parametrize("name", FIRMWARES)
def test_mavproxy_and_a_ground_station_are_named_and_do_not_disturb_it(name):
    with cruising(name) as rig:
        rig.peer.mavproxy = rig.peer.ground_station = True
        rig.run(2)
        assert incidents(rig)["ground_station"] == "system 255, component 190, shares the link"
        assert (backups(rig), rig.host.mode) == ([], Mode.ENGAGED)


def test_another_sender_of_setpoints_gives_the_backup():
    with cruising("ardupilot") as rig:
        rig.peer.send(Speaker(255, 190)("SETPOINT", system=SYSTEM, frame=1, mask=4088))
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=0.2)
        assert "also sends the vehicle setpoints" in incidents(rig)["other_sender"]


@pytest.mark.parametrize("name", FIRMWARES)
def test_the_doctor_asks_of_stock_firmware_what_the_manual_does(name):
    stock = {each: FIRMWARES[name].stock[each] for each in ADVISED[name]}
    with ready(name, **stock) as rig:
        rig.run(SURE_OF_ITS_PARAMETERS_S)
        assert set(fixes(rig)) == set(stock)
        rig.peer.firmware.parameters |= ADVISED[name]
        rig.until(lambda: fixes(rig) == {}, seconds=6)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("px4", {"COM_OBL_RC_ACT": 7}),
        ("px4", {"MPC_XY_VEL_P_ACC": 1.0}),
        ("px4", {"MPC_XY_P": 0.0}),
        ("px4", {"MPC_ACC_HOR": 1.0}),
        ("ardupilot", {"WPNAV_ACCEL": 80.0}),
        ("ardupilot", {"WPNAV_ACCEL": 250.0, "PSC_JERK_XY": 1.0}),
        ("ardupilot", {"WPNAV_ACCEL_Z": 50.0}),
        ("ardupilot", {"GUID_OPTIONS": 16}),
        ("ardupilot", {"AVOID_ENABLE": 3, "PRX1_TYPE": 16}),
        ("ardupilot-rover", {"AVOID_ENABLE": 3, "PRX1_TYPE": 16}),
        ("ardupilot-rover", {"ATC_ACCEL_MAX": 0.5}),
        ("ardupilot-rover", {"ATC_STR_ACC_MAX": 60.0}),
    ],
    ids=str,
)
def test_parameters_that_break_the_promise_fail_the_doctor_and_bar_engaging(name, parameters):
    with ready(name, **parameters) as rig:
        rig.run(SURE_OF_ITS_PARAMETERS_S)
        assert fixes(rig) == {next(iter(parameters)): rig.press("engage")}


def test_parameters_that_have_not_come_are_not_taken_to_be_sound():
    with ready("px4", COM_OF_LOSS_T=10.0) as rig:
        rig.peer.firmware.receive = lambda message: None
        rig.run(6)
        assert "still being read" in rig.press("engage")
        assert list(fixes(rig)) == ["parameters"]
        del rig.peer.firmware.receive
        rig.until(lambda: "COM_OF_LOSS_T is 10 s" in rig.press("engage"), seconds=4)


def test_a_parameter_that_is_spoilt_in_flight_gives_the_backup():
    with cruising("ardupilot") as rig:
        rig.peer.firmware.parameters["WPNAV_ACCEL"] = 80.0
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=6)
        assert "stops later than declared" in last_change(rig)


def test_what_the_autopilot_lacks_is_not_asked_for_without_end():
    with ready("ardupilot-rover") as rig:
        rig.run(13)
        rig.peer.requests.clear()
        rig.run(4)
        assert rig.peer.requests == []


def test_a_short_look_finds_no_fault_with_a_sound_link():
    with ready("ardupilot") as rig:
        rig.run(1.5)
        assert fixes(rig) == {}


def test_an_earlier_px4_is_asked_to_let_the_sticks_take_over():
    with ready("px4", firmware=OldPx4) as rig:
        rig.engage()
        rig.run(1)
        assert list(fixes(rig)) == ["COM_RC_OVERRIDE"]

"""Thrust and body rates, from the whole stack to a test autopilot."""

import math
from contextlib import closing, contextmanager

import pytest
from support.flying import LANDED, arrive, fixes, last_change
from support.peers.autopilot import PLAIN, armed
from support.peers.autopilot_firmware import TAKE_OFF
from support.peers.autopilot_motion import TICK_S
from support.peers.autopilot_rules import UNDER_RATES
from support.rig import Rig

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD

AT_THE_PEERS_PACE = PLAIN | {"domain.period": TICK_S}
each_firmware = pytest.mark.parametrize("name", UNDER_RATES)


def on_the_ground(name, settings=(), **options):
    peer = armed(name, AT_THE_PEERS_PACE | dict(settings), open_field=True, **options)
    return closing(Rig(peer))


def take_off(rig):
    """As the pilot would, who then lets it hover."""
    firmware = rig.peer.firmware
    if firmware.autopilot != 12:
        firmware.mode = firmware.our_mode
        firmware.command(TAKE_OFF, [0] * 6 + [1])
        rig.until(lambda: not firmware.landed)
    rig.peer.take_over(climb_mps=0.7)
    rig.until(lambda: rig.peer.place[2] > 1)
    rig.peer.hand_back()


@contextmanager
def engaged(name, **options):
    with on_the_ground(name, **options) as rig:
        rig.run(0.5)
        take_off(rig)
        rig.engage()
        yield rig


@contextmanager
def cruising(name):
    with engaged(name, drag=0.2) as rig:
        rig.head_for(40, 0)
        rig.until(lambda: rig.peer.speed_mps > 2.5)
        yield rig


def command(rig, setpoint, seconds):
    """Send this in the gate's stead, and give the last state's readings."""
    for _ in range(round(seconds / TICK_S)):
        rig.vehicle.send(setpoint, rig.now_ns)
        rig.gate_dies(TICK_S)
        state = rig.vehicle.poll(rig.now_ns).state
    return state.readings


def hover_thrust(rig):
    findings = rig.vehicle.findings(rig.now_ns)
    return next(each.found for each in findings if each.check == "hover thrust")


def hovers(rig):
    """Whether it stays where it is, in the air, in a wind."""
    rig.peer.wind, before = (0.5, 0.0), rig.peer.place
    rig.gate_dies(3)
    return math.dist(rig.peer.place, before) < 0.3 and rig.peer.place[2] > 0.4


@pytest.mark.parametrize(("name", "percent"), [("px4-rates", 49), ("ardupilot-rates", 36)])
def test_it_is_engaged_in_a_hover_and_the_autopilot_lands_it(name, percent):
    with on_the_ground(name) as rig:
        rig.until(lambda: "take off first, and hover above 0.35 m" in rig.press("engage"))
        take_off(rig)
        rig.engage()
        rig.head_for(4, 2)
        arrive(rig, 4, 2)
        assert int(hover_thrust(rig).partition("%")[0]) == pytest.approx(percent, abs=1)
        assert len(rig.peer.attitude_targets) > 80
        rig.head_for(4, 2, 0)
        arrive(rig, 4, 2, 0)
        assert (last_change(rig), rig.peer.firmware.mode) == (LANDED, rig.peer.firmware.land_mode)
        assert hover_thrust(rig) == "it is measured once the drone hovers"


@each_firmware
def test_rates_and_thrust_come_out_as_they_were_asked_for_until_a_hold(name):
    with engaged(name, drag=0.0) as rig:
        airframe, rates = rig.peer.airframe, (0.8, -0.5, 0.2)
        readings = command(rig, (12.0, *rates), 0.6)
        assert readings["body_rates"] == pytest.approx(rates, abs=0.03)
        assert airframe.body_rates == pytest.approx((0.8, 0.5, -0.2), abs=0.03)
        thrust_mps2 = math.hypot(abs(airframe.push), GRAVITY_MPS2 + airframe.lift)
        assert thrust_mps2 == pytest.approx(12, rel=0.03)
        for setpoint in (HOLD, (GRAVITY_MPS2, 0.0, 0.0, 0.0), HOLD):
            command(rig, setpoint, 2 * TICK_S)
            assert (airframe.body_rates is None) is (setpoint is HOLD)


@pytest.mark.parametrize(
    ("name", "wrong", "cure"),
    [
        ("px4-rates", {"COM_OF_LOSS_T": 1.0}, "that the gate allows for; set it to 0.2"),
        ("px4-rates", {"COM_OBL_RC_ACT": 4}, "which is the last resort under thrust and rates"),
        ("ardupilot-rates", {"GUID_TIMEOUT": 1.0}, "that the gate allows for; set it to 0.2"),
        ("ardupilot-rates", {"GUID_OPTIONS": 0}, "or it takes the thrust for a climb rate"),
        ("ardupilot-rates", {"GUID_OPTIONS": 24}, "or a stop drifts with the wind"),
        ("ardupilot-rates", {"PILOT_THR_FILT": 2.0}, "or the thrust comes later than declared"),
        ("ardupilot-rates", {"ATC_RATE_P_MAX": 90.0}, "or raise ATC_RATE_P_MAX"),
        ("ardupilot-rates", {"ATC_ACCEL_R_MAX": 72000.0}, "or raise ATC_ACCEL_R_MAX"),
    ],
)
def test_a_wrong_parameter_prevents_engaging(name, wrong, cure):
    with on_the_ground(name, **wrong) as rig:
        rig.run(4)
        assert rig.press("engage").endswith(cure)
        assert fixes(rig)[next(iter(wrong))].endswith(cure)


def test_a_long_timeout_is_refused_at_load():
    peer = armed("px4-rates", {"vehicle.command_timeout": 0.21})
    with closing(peer), pytest.raises(InputError, match=r"timeout, to 0\.2 or less"):
        Rig(peer)


def test_a_drone_with_too_little_thrust_is_not_engaged():
    with on_the_ground("px4-rates") as rig:
        firmware = rig.peer.firmware
        firmware.handling = firmware.handling._replace(hover=0.7)
        take_off(rig)
        rig.until(lambda: "lower domain.rates.max_thrust" in rig.press("engage"))


@pytest.mark.slow
@each_firmware
def test_the_hover_thrust_follows_a_tiring_battery(name):
    with engaged(name) as rig:
        firmware = rig.peer.firmware
        firmware.handling = firmware.handling._replace(hover=0.55 if name == "px4-rates" else 0.4)
        rig.run(20)
        assert hover_thrust(rig) == f"{firmware.handling.hover:.0%} throttle"
        assert rig.peer.place[2] == pytest.approx(1.2, abs=0.4)


@pytest.mark.slow
@each_firmware
@pytest.mark.parametrize("how", ["disengage", "stop", "hung pilot", "exit"])
def test_the_gate_brakes_and_then_the_autopilot_holds(name, how):
    with cruising(name) as rig:
        began_at = rig.peer.place
        if how == "exit":
            while rig.host.winds_down(rig.now_ns):
                rig.step()
        elif how == "hung pilot":
            rig.pilot_hangs = True
            rig.run(2.5)
        else:
            assert rig.press(how) == ""
            rig.run(2.5)
        rig.host.close(rig.now_ns)
        rig.vehicle.poll(rig.now_ns)
        rig.run(2)
        assert math.dist(rig.peer.place, began_at) < 2.2
        assert (rig.peer.firmware.mode, hovers(rig)) == (rig.peer.firmware.hold_mode, True)


@pytest.mark.slow
@each_firmware
def test_the_last_rates_end_soon_after_the_gate_has_died(name):
    with cruising(name) as rig:
        rig.gate_dies(0.3)
        assert rig.peer.airframe.body_rates is None
        rig.gate_dies(8)
        assert not rig.peer.crashed
        assert hovers(rig) is (name == "px4-rates")  # ArduCopter only levels out


@pytest.mark.slow
@each_firmware
def test_the_gate_brakes_without_its_lidar_before_the_autopilot_holds(name):
    with cruising(name) as rig:
        rig.peer.ranges = None
        rig.until(lambda: rig.peer.airframe.body_rates is None)
        assert rig.peer.speed_mps < 0.4
        rig.run(3)
        assert hovers(rig)


@pytest.mark.slow
@each_firmware
def test_a_person_takes_over_at_once(name):
    with cruising(name) as rig:
        rig.peer.take_over()
        rig.run(0.2)
        heard = len(rig.peer.heard)
        rig.run(1)
        assert (rig.host.mode, len(rig.peer.heard)) == ("taken_over", heard)
        assert rig.peer.firmware.mode == rig.peer.firmware.pilots_mode

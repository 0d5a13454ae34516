"""Logs of real firmware, which both the link and the test autopilot have to agree with.

Each is one flight in the firmware's own simulator: PX4 main of 2026-08-13, ArduCopter 4.6.2 and
Rover 4.6.2, with the parameters that the doctor asks for. `arm` is denied for a raised throttle,
and then granted. It engages, comes to top speed and halts. The GPS is switched off, and the pilot
takes over. The logs have both directions and the true pose, less the ranges and what is not read.
"""

import gzip
import math
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from support import at
from support.flying import ready
from support.peers.autopilot import PLAIN, advised
from support.peers.autopilot_firmware import ACCEPTED, ARM, REQUEST, SET_INTERVAL
from support.peers.autopilot_motion import TICK_S
from support.peers.autopilot_rules import FIRMWARES
from support.peers.autopilot_telemetry import METRES_PER_DEGREE
from support.peers.autopilot_wire import parse

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.vehicles.mavlink.session import Session
from twinpilot.vehicles.mavlink.settings import MavlinkSettings

AUTOPILOT = 1, 1
each_firmware = pytest.mark.parametrize("name", FIRMWARES)


@cache
def log_of(name):
    """Each message, with its `raw` bytes and its time `s` since the first."""
    data = gzip.decompress(
        (Path(__file__).parents[2] / f"samples/firmware/{name}.tlog.gz").read_bytes()
    )
    messages, start = [], 0
    while start < len(data):
        end = start + 8 + 12 + data[start + 9]
        message = parse(data[start + 8 : end])
        message.raw = data[start + 8 : end]
        message.s = (
            int.from_bytes(data[start : start + 8], "big") - int.from_bytes(data[:8], "big")
        ) / 1e6
        messages.append(message)
        start = end
    return messages


def logged(name, *kinds):
    return [each for each in log_of(name) if each.kind in kinds]


def true_places(name):
    """By their times, as north + east * 1j."""
    truths = logged(name, "SIM_STATE", "HIL_STATE_QUATERNION")
    north, east = truths[0].place[:2]
    narrowing = math.cos(math.radians(north * 1e-7))
    return {
        each.s: complex(each.place[0] - north, (each.place[1] - east) * narrowing)
        * METRES_PER_DEGREE
        * 1e-7
        for each in truths
    }


@each_firmware
def test_the_link_names_what_happened_and_nothing_else(name):
    scenario = load_scenario(name)
    context = vehicle_context(scenario, build_domain(scenario))
    robot = context.domain.robot
    fusion = robot.range_sensors(context).fusion
    session = Session(context, robot.body, MavlinkSettings(), fusion, None)
    denied = next(each for each in logged(name, "COMMAND_LONG") if each.command == ARM)
    news_of_the_mode = max(
        e.s for e in logged(name, "HEARTBEAT") if e.s <= denied.s and e.sender == AUTOPILOT
    )
    told = {}
    for each in log_of(name):
        if each.s == news_of_the_mode:
            session.autopilot.arm(at(each.s))
        if each.sender == AUTOPILOT:
            session.receive(each.raw, None, at(each.s))
        told |= {incident.code: incident.text for incident in session.poll(at(each.s)).news}
    told.pop("packet_loss", None)  # of what the log leaves out
    assert list(told) == ["connected", "command_refused", "armed", "gps_lost"]
    assert "throttle" in told["command_refused"].lower()
    assert not any(each.fix for each in session.autopilot.setup.findings())


@each_firmware
def test_the_test_autopilot_has_the_firmwares_parameters(name):
    with closing(advised(name, PLAIN)) as peer:
        firmware = peer.firmware
    real = {each.name.rstrip(b"\0").decode(): each.value for each in logged(name, "PARAM_VALUE")}
    shared = real.keys() & firmware.parameters.keys()
    assert len(shared) >= 8
    for each in shared:
        value = type(firmware.stock[each])(firmware.parameters[each])
        assert (each, firmware.wire_value(value)) == (each, real[each])
    assert ("GUID_TIMEOUT" in real) == ("GUID_TIMEOUT" in firmware.parameters)


@each_firmware
def test_the_test_autopilot_grants_the_messages_that_the_firmware_does(name):
    with closing(advised(name, PLAIN)) as peer:
        for command in (SET_INTERVAL, REQUEST):
            asked = [each for each in logged(name, "COMMAND_LONG") if each.command == command]
            real = {each.result for each in logged(name, "COMMAND_ACK") if each.command == command}
            assert {peer.firmware.command(command, each.p) for each in asked} == real


def test_px4_sends_one_heartbeat_a_second_unless_each_is_asked_for():
    beats = [each for each in logged("px4", "HEARTBEAT") if each.sender == AUTOPILOT]
    asked = [
        each for each in logged("px4", "COMMAND_LONG") if (each.command, each.p[0]) == (REQUEST, 0)
    ]
    assert len(beats) - len(asked) == pytest.approx(beats[-1].s - beats[0].s, abs=2)
    with closing(advised("px4", PLAIN)) as peer:
        assert peer.firmware.command(SET_INTERVAL, (0, 2e5, *[0] * 5)) != ACCEPTED


@each_firmware
def test_the_test_autopilot_goes_where_the_firmware_went_on_the_same_setpoints(name):
    """From the last moment at rest, through top speed and the halt."""
    places, setpoints = true_places(name), logged(name, "SETPOINT")
    moving = [each for each in setpoints if abs(complex(*each.velocity[:2])) > 0.1]
    begins_s, halts_s = moving[0].s, moving[-1].s
    estimate = next(each for each in logged(name, "LOCAL_POSITION_NED") if each.s > begins_s)
    w, _, _, z = next(each for each in logged(name, "ATTITUDE_QUATERNION") if each.s > begins_s).q
    pending = [each for each in setpoints if each.s >= begins_s]
    with ready(name, open_field=True) as rig:
        airframe, firmware = rig.peer.airframe, rig.peer.firmware
        rig.engage()
        rig.head_for(*rig.peer.place[:2])
        rig.run(7)
        firmware.estimator.rise = -estimate.position[2] - firmware.estimator.height
        airframe.heading = 2 * math.atan2(z, w)
        if name == "px4":  # whose setpoints have a position
            firmware.estimator.origin = airframe.position - complex(*estimate.position[:2])
        ours, now_s = {}, begins_s
        while now_s < halts_s + 5:
            while pending[0].s <= now_s:
                firmware.setpoint(pending.pop(0))
            firmware.step()
            now_s += TICK_S
            ours[now_s] = airframe.position

    def way_m(track, since_s, until_s):
        first, last = (
            track[min(track, key=lambda s: abs(s - each))] for each in (since_s, until_s)
        )
        return abs(last - first)

    for span in [(begins_s, halts_s), *((halts_s, halts_s + s) for s in (0.5, 1, 2, 5))]:
        assert way_m(ours, *span) == pytest.approx(way_m(places, *span), rel=0.05, abs=0.12), span

"""The plug-in: a session, and the transport that carries its bytes."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.settings import UnusedKeys, changed
from twinpilot.runtime.types import Setpoint
from twinpilot.runtime.vehicle import Finding, Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.mavlink.findings import examine
from twinpilot.vehicles.mavlink.keys import signing_key
from twinpilot.vehicles.mavlink.session import Session
from twinpilot.vehicles.mavlink.settings import MavlinkSettings, parse_url
from twinpilot.vehicles.mavlink.signing import Signer
from twinpilot.vehicles.mavlink.transport import Transport, open_transport
from twinpilot.vehicles.outputs import refuse_low_level
from twinpilot.vehicles.robot import RangingRobot


class MavlinkVehicle:
    senses, period_s = True, 0.1

    def __init__(self, context: VehicleContext) -> None:
        settings = self._settings = MavlinkSettings.model_validate(dict(context.block))
        domain = context.domain
        refuse_low_level("domain", domain.actions.names)
        if not isinstance(domain.robot, RangingRobot) or context.drivetrain is None:
            raise SettingError("vehicle.name", "mavlink needs the navigation domain")
        self._body, self._drivetrain = domain.robot.body, context.drivetrain
        self.ranges = domain.robot.range_sensors(context)
        key = signing_key(settings)
        signer = Signer(key, time.time_ns() - time.monotonic_ns()) if key else None
        self._session = Session(context, self._body, settings, self.ranges.fusion, signer)
        self._transport: Transport | None = None

    @staticmethod
    def unused_keys(_: Domain, block: Mapping[str, Any]) -> Iterator[UnusedKeys]:
        if (settings := MavlinkSettings(**block)).ranges == "ros":
            why = "the ranges come from ROS"
            yield UnusedKeys(changed(settings, "vehicle", "ranger"), why, ("vehicle.ranges",))

    def open(self) -> None:
        self._transport = open_transport(parse_url(self._settings.url), self._session.incidents)

    def poll(self, now_ns: int) -> Status:
        for data, sender in self._transport.read(now_ns) if self._transport else ():
            self._session.receive(data, sender, now_ns)
        status = self._session.poll(now_ns)
        self._flush()
        return status

    def arm(self, now_ns: int) -> str:
        autopilot, objection = self._session.autopilot, self._session.objection(now_ns)
        return objection if objection or autopilot is None else autopilot.arm(now_ns)

    def engage(self, now_ns: int) -> None:
        if autopilot := self._session.autopilot:
            autopilot.engage(now_ns)

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        if autopilot := self._session.autopilot:
            autopilot.send(self._drivetrain.motion(setpoint, now_ns), now_ns)
            self._flush()

    def release(self, stop: Setpoint, now_ns: int) -> None:
        if autopilot := self._session.autopilot:
            autopilot.release(now_ns, stopping=bool(stop))
            self._flush()

    def findings(self, now_ns: int) -> list[Finding]:
        return list(examine(self._session, self._settings, self._body, now_ns))

    def close(self) -> None:
        if autopilot := self._session.autopilot:
            autopilot.leave()
            self._flush()
        transport, self._transport = self._transport, None
        if transport is not None:
            transport.close()

    def _flush(self) -> None:
        for frame in self._session.codec.take():
            if self._transport is not None:
                self._transport.write(frame, self._session.roster.address)

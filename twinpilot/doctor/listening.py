"""Listens to a real vehicle for some seconds. Its link is opened and polled, and nothing more."""

from __future__ import annotations

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from twinpilot.config.scenario import ROS_ROBOT, Scenario
from twinpilot.config.vehicles import build_vehicle, needs_ros, senses, vehicle_context
from twinpilot.extras import require
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.readiness import STATES_WATCHED, Readiness
from twinpilot.runtime.types import Readings, State
from twinpilot.runtime.vehicle import Examinable, Finding, Vehicle
from twinpilot.vehicles.context import VehicleContext

if TYPE_CHECKING:
    from twinpilot.doctor.topics import Topics

POLL_S = 0.005
MOST_FAULTY_SHARE = 0.05


class States:
    """Judges states as engaging does, and also by how many cannot be driven on."""

    def __init__(self, context: VehicleContext) -> None:
        self._domain, self._readiness = context.domain, Readiness(context.domain, context.gate)
        self._last_fault, self._faulty, self.count = "", 0, 0
        self.readings: Readings | None = None

    def note(self, state: State, now_ns: int) -> None:
        fault = state.fault or self._domain.sensors.fault(state.readings)
        self._readiness.note(state, now_ns)
        self.count += 1
        if fault:
            # Until the first good one, a sensor may simply not have been discovered yet.
            self._last_fault, self._faulty = fault, self._faulty + (self.readings is not None)
        else:
            self.readings = state.readings

    def finding(self, now_ns: int) -> Finding:
        period_s, faulty = self._domain.period_s, self._faulty
        if not self.count:
            fix = "mend what fails above; with a pose from TF, see that vehicle.frames are joined"
            return Finding("states", "none came", fix)
        if self.readings is None or faulty > MOST_FAULTY_SHARE * self.count:
            share = f"{faulty} of {self.count}" if self.readings else "all"
            fault, _, remedy = self._last_fault.partition("; ")
            fix = "mend that sensor and its stamps; if it is only slow, raise gate.state_timeout"
            return Finding("states", f"{share} are invalid: {fault}", remedy or fix)
        if objection := self._readiness.objection(now_ns):
            fix = (
                f"have the pose sent steadily, with its own stamps, at {1 / period_s:g} Hz or more"
            )
            return Finding("states", objection.removesuffix("; `twinpilot doctor` says why"), fix)
        return Finding("states", f"{self.count} came, one every {period_s:g} s; {faulty} invalid")


def listen(
    scenario: Scenario, domain: Domain, seconds: float
) -> tuple[list[Finding], Readings | None]:
    """Listen to the vehicle, and return the findings and the last valid readings."""
    context, on_ros = vehicle_context(scenario, domain), scenario.settings.vehicle.name == ROS_ROBOT
    vehicle, states = None if on_ros else build_vehicle(scenario, context), States(context)
    findings: list[Finding] = []
    with ExitStack() as stack:
        topics = None
        if needs_ros(scenario) and not (findings := _lacking_ros()):
            from twinpilot.doctor.topics import Topics
            from twinpilot.nodes.survey import surveying

            topics = Topics(
                stack.enter_context(surveying()), scenario, context, vehicle, states.note
            )
        if vehicle is not None and (failure := _opened(vehicle, stack)):
            findings, vehicle = [*findings, failure], None
        if topics or vehicle:
            findings += _attend(topics, vehicle, states, seconds, domain.period_s)
        now_ns = time.monotonic_ns()
        findings += topics.findings() if topics else []
        findings += vehicle.findings(now_ns) if isinstance(vehicle, Examinable) else []
        if vehicle if senses(scenario) else topics:
            findings.append(states.finding(now_ns))
    return findings, states.readings


def _lacking_ros() -> list[Finding]:
    try:
        require("rclpy")
    except InputError as error:
        return [Finding("ROS 2", *str(error).split("; ", 1))]
    return []


def _opened(vehicle: Vehicle, stack: ExitStack) -> Finding | None:
    try:
        vehicle.open()
    except (InputError, RunError) as error:
        found, _, fix = str(error).rpartition("; ")
        return Finding("link", found or fix, fix if found else "check the vehicle block")
    stack.callback(vehicle.close)
    return None


def _attend(
    topics: Topics | None, vehicle: Vehicle | None, states: States, seconds: float, period_s: float
) -> list[Finding]:
    """Poll for `seconds`, or longer if states have begun to come but are too few to judge."""
    enough_s = time.monotonic() + seconds
    most_s = enough_s + 2 * STATES_WATCHED * period_s
    while time.monotonic() < (most_s if 0 < states.count < STATES_WATCHED else enough_s):
        (topics.wait if topics else time.sleep)(POLL_S)
        try:
            state = vehicle.poll(time.monotonic_ns()).state if vehicle else None
        except Exception as error:  # in a run, this would be a fault and no crash
            return [Finding("link", f"polling it raised {error!r}", "mend the vehicle's plug-in")]
        if state is not None:
            states.note(state, time.monotonic_ns())
    return []

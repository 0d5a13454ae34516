"""Runs every check that applies to a scenario. Bad input raises; all else is a finding."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from twinpilot.config.building import build_domain, build_gate, build_simulator
from twinpilot.config.marks import MARK, marked_keys
from twinpilot.config.scenario import Scenario
from twinpilot.doctor.assumptions import assumption_findings
from twinpilot.doctor.computer import (
    disk_finding,
    model_findings,
    policy_findings,
    priority_finding,
    tick_finding,
)
from twinpilot.doctor.listening import listen
from twinpilot.runtime.domain import Monitor, NoSensorMonitor
from twinpilot.runtime.vehicle import Finding


def examine(scenario: Scenario, drive: Path | None, seconds: float, records: Path) -> list[Finding]:
    domain = build_domain(scenario)
    # The timed ticks repeat one state, which a monitor would take for stuck, and skip the work on.
    timed = replace(domain, sensor_monitor=NoSensorMonitor, monitor=Monitor)
    gate = build_gate(scenario, timed)
    # What may be bad input comes before the listening, so that nobody waits to hear of it.
    assumptions = assumption_findings(scenario, domain, drive) if drive else []
    findings = policy_findings(scenario, domain)
    policy_runs = not any(each.fix for each in findings)
    vehicle: list[Finding] = []
    if scenario.simulated:
        build_simulator(scenario, domain, member=0).close()
        readings = None
    else:
        vehicle, readings = listen(scenario, domain, seconds)
        vehicle.append(priority_finding())
    if policy_runs:
        findings.append(tick_finding(scenario, timed, gate, readings or domain.sensors.example()))
    findings += model_findings(scenario, domain)
    return [*findings, *vehicle, disk_finding(records), *_guesses(scenario), *assumptions]


def _guesses(scenario: Scenario) -> list[Finding]:
    """Fail while a real vehicle has marked values, since the gate's promise rests on them."""
    if scenario.simulated or not (keys := marked_keys(scenario)):
        return []
    fix = f"measure each as its comment says, and delete its mark, `# {MARK}`"
    return [Finding("guesses", ", ".join(keys), fix)]

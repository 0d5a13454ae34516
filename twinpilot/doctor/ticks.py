"""Times pilot and gate on one state, with nothing attached."""

from __future__ import annotations

import time

import numpy as np

from twinpilot.config.building import build_pilot, timing_of
from twinpilot.config.scenario import Scenario
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.pilot import Pilot
from twinpilot.runtime.types import Goal, Proposal, Readings, Reset, Situation, State, nanoseconds
from twinpilot.runtime.vehicle import Finding

MOST_TICKS, LONGEST_S = 300, 2.0
TICKS_AN_EPISODE = 20  # since it never moves, the pilot would soon give its goal up
SEARCHES = 5
GOALS_M = ((5, 0), (0, 5), (-5, 0), (0, -5))  # from the vehicle; the first that is allowed


def tick_finding(scenario: Scenario, domain: Domain, gate: Gate, readings: Readings) -> Finding:
    pilot, situation = build_pilot(scenario, domain, 0), _situation(domain, readings)
    seconds = _ticks_s(pilot, gate, domain, readings, situation)
    median_ms, p99_ms = np.percentile(seconds, [50, 99]) * 1e3
    search_ms = min(_search_s(scenario, domain, situation) for _ in range(SEARCHES)) * 1e3
    period_ms, timeout_ms = domain.period_s * 1e3, scenario.gate.proposal_timeout * 1e3
    found = (
        f"median {median_ms:.2g} ms, p99 {p99_ms:.3g} ms, and {search_ms:.2g} ms more if the gate "
        f"tries every alternative; the period is {period_ms:g} ms, and "
        f"gate.proposal_timeout {timeout_ms:g} ms"
    )
    faster = "close other programs, set the highest power mode, or use a smaller policy"
    if p99_ms + search_ms > period_ms:
        return Finding("tick", found, faster)
    if p99_ms > timeout_ms:
        return Finding("tick", found, f"raise gate.proposal_timeout above {p99_ms / 1e3:.2g}")
    return Finding("tick", found)


def _situation(domain: Domain, readings: Readings) -> Situation:
    situation = Situation(domain.memory().recall(readings, 0.0), domain.envelope.holding(readings))
    if domain.goals is None:
        return situation
    x_m, y_m = domain.goals.position(situation)[:2]
    goals = [(x_m + dx_m, y_m + dy_m) for dx_m, dy_m in GOALS_M]
    return situation._replace(goal=next(filter(domain.goals.allows, goals), goals[0]))


def _ticks_s(
    pilot: Pilot, gate: Gate, domain: Domain, readings: Readings, situation: Situation
) -> list[float]:
    seconds: list[float] = []
    while len(seconds) < MOST_TICKS and sum(seconds) < LONGEST_S:
        episode, tick = divmod(len(seconds), TICKS_AN_EPISODE)
        now_ns = len(seconds) * nanoseconds(domain.period_s)
        for part in (gate, pilot) if tick == 0 else ():
            part.handle(Reset(episode), now_ns)
            if situation.goal:
                part.handle(Goal(episode, situation.goal), now_ns)
        state, started_s = State(episode, now_ns, readings), time.perf_counter()
        gate.handle(state, now_ns)
        for output in pilot.handle(state, now_ns):
            if isinstance(output, Proposal) and (command := gate.handle(output, now_ns)):
                pilot.handle(command, now_ns)
        seconds.append(time.perf_counter() - started_s)
    return seconds


def _search_s(scenario: Scenario, domain: Domain, situation: Situation) -> float:
    """What the gate adds when nothing is safe, which a vehicle at rest never shows."""
    envelope, timing = domain.envelope, timing_of(scenario, domain)
    wanted = domain.actions.pick(domain.actions.random_output(np.random.default_rng(0)))
    started_s = time.perf_counter()
    for action in envelope.alternatives(situation, wanted):
        envelope.risk(situation, action, timing)
    return time.perf_counter() - started_s

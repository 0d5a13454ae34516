"""Checks this computer: the policy's provider, a tick's time, the models, priority and disk."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np

from twinpilot.config.building import build_pilot, makes_plans, timing_of
from twinpilot.config.loading import BUILT_IN_POLICIES
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.extras import require_all
from twinpilot.missions.reading.proposers import SHIPPED_ADAPTER
from twinpilot.planners.lm.fetch import names_a_file, stored_file
from twinpilot.policies.network import Network
from twinpilot.policies.pace import latency_for, time_runs
from twinpilot.policies.slow import declared_latency_s
from twinpilot.processes.realtime import PRIORITIES, REFUSED
from twinpilot.processes.supervisor import python_command
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.gate_alone import proposal_of
from twinpilot.runtime.pilot import Pilot
from twinpilot.runtime.types import Goal, Proposal, Readings, Reset, Situation, State, nanoseconds
from twinpilot.runtime.vehicle import Finding


def policy_findings(scenario: Scenario, domain: Domain) -> list[Finding]:
    """Check that the policy runs on the provider that is asked for, and acts as in training."""
    settings = scenario.settings.policy
    if scenario.gate_alone:
        return [Finding("policy", "none is needed, since the gate runs alone")]
    if settings.file in (*BUILT_IN_POLICIES, *domain.scripts):
        return [Finding("policy", f"'{settings.file}' is built in, and needs no provider")]
    file = Path(settings.file)
    with explaining(scenario.origins):
        try:
            Network(file, checked=False)  # a file that runs nowhere is no fault of this computer's
        except InputError as error:
            raise SettingError("policy", str(error).removeprefix("policy file ")) from None
    try:
        # `auto` has to pass over a provider that fails, as it would in a run.
        checked = settings.provider == "auto"
        network = Network(file, settings.provider, fp16=settings.fp16, checked=checked)
    except InputError as error:
        problem = str(error).removeprefix(f"policy file {file}: ")
        fix = "install onnxruntime for this GPU, or set policy.provider to cpu and fp16 to false"
        return [Finding("provider", problem, fix)]
    where = f"{network.provider} in fp16" if network.fp16 else network.provider
    chosen = ", chosen by auto" if settings.provider == "auto" else ""
    findings = [Finding("provider", f"{file.name} runs on {where}{chosen}"), _parity(network)]
    if latency_s := declared_latency_s(settings, network.description, domain.period_s):
        findings.append(_latency(network, latency_s, domain.period_s))
    return findings


def _latency(network: Network, latency_s: float, period_s: float) -> Finding:
    run_s = time_runs(network).p99_us / 1e6
    found = (
        f"a run takes {run_s * 1e3:.3g} ms at p99, and has {latency_s * 1e3:g} ms beside the tick"
    )
    fix = f"set policy.latency to {latency_for(run_s, period_s):g}"
    return Finding("latency", found, fix if run_s > latency_s else "")


def _parity(network: Network) -> Finding:
    full_precision = "set policy.fp16 to false" if network.fp16 else ""
    if (parity := network.parity()) is None:
        return Finding("parity", "not checked: the file has no samples that repeat", full_precision)
    elsewhere = "set policy.provider to cpu" if network.provider != "cpu" else ""
    fix = full_precision or elsewhere or "the file has been altered; import the policy again"
    return Finding("parity", str(parity), "" if parity.passed else fix)


MOST_TICKS, LONGEST_S = 300, 2.0
TICKS_AN_EPISODE = 20  # since it never moves, the pilot would soon give its goal up
SEARCHES = 5
GOALS_M = ((5, 0), (0, 5), (-5, 0), (0, -5))  # from the vehicle; the first that is allowed


def tick_finding(scenario: Scenario, domain: Domain, gate: Gate, readings: Readings) -> Finding:
    """Time pilot and gate on one state, with nothing attached."""
    pilot = None if scenario.gate_alone else build_pilot(scenario, domain, 0)
    situation = _situation(domain, readings)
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
    if pilot is not None and median_ms > period_ms and not scenario.settings.policy.latency:
        faster += f"; or set policy.latency to {latency_for(p99_ms / 1e3, domain.period_s):g}"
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
    pilot: Pilot | None, gate: Gate, domain: Domain, readings: Readings, situation: Situation
) -> list[float]:
    seconds: list[float] = []
    parts: list[Gate | Pilot] = [gate, pilot] if pilot else [gate]
    give_up_s = time.perf_counter() + LONGEST_S
    while len(seconds) < MOST_TICKS and time.perf_counter() < give_up_s:
        episode, tick = divmod(len(seconds), TICKS_AN_EPISODE)
        now_ns = len(seconds) * nanoseconds(domain.period_s)
        for part in parts if tick == 0 else ():
            part.handle(Reset(episode), now_ns)
            if situation.goal:
                part.handle(Goal(episode, situation.goal), now_ns)
        state, started_s = State(episode, now_ns, readings), time.perf_counter()
        _tick(pilot, gate, domain, state)
        seconds.append(time.perf_counter() - started_s)
        if pilot is not None:
            pilot.await_policy()
    return seconds


def _tick(pilot: Pilot | None, gate: Gate, domain: Domain, state: State) -> None:
    now_ns = state.stamp_ns
    gate.handle(state, now_ns)
    if pilot is None:
        gate.handle(proposal_of(state.episode, now_ns, domain.envelope.backup(())[0]), now_ns)
        return
    for output in pilot.handle(state, now_ns):
        if isinstance(output, Proposal) and (command := gate.handle(output, now_ns)):
            pilot.handle(command, now_ns)


def _search_s(scenario: Scenario, domain: Domain, situation: Situation) -> float:
    """Time the gate's search when nothing is safe, which a vehicle at rest never shows."""
    envelope, timing = domain.envelope, timing_of(scenario, domain)
    wanted = domain.actions.pick(domain.actions.random_output(np.random.default_rng(0)))
    started_s = time.perf_counter()
    for action in envelope.alternatives(situation, wanted):
        envelope.risk(situation, action, timing)
    return time.perf_counter() - started_s


GGUF_MAGIC = b"GGUF"


def model_findings(scenario: Scenario, domain: Domain) -> list[Finding]:
    """Check that the language models and adapters are on disk, since a vehicle may be offline."""
    if scenario.gate_alone:
        return []
    planner, mission = scenario.settings.planner, scenario.settings.mission
    writes = makes_plans(scenario) and planner.name == "writer"
    proposes = planner.proposer == "lm" and not writes
    scores = proposes or scenario.settings.pilot.guidance.source == "lm"
    findings = []
    if scores or (writes and planner.server is None):
        findings.append(_model_finding("planner", planner.model, planner.adapter))
    if domain.missions is not None and mission.model is not None:
        found = _model_finding("mission", mission.model, mission.adapter or str(SHIPPED_ADAPTER))
        without = "; or set mission.model to null, and give missions in the strict syntax"
        findings.append(found._replace(fix=found.fix and found.fix + without))
    return findings


def _model_finding(block: str, model: str, adapter: str | None) -> Finding:
    check, file = f"{block}.model", stored_file(model)
    try:
        require_all("llama_cpp", "gguf")
    except InputError as error:
        found, _, fix = str(error).partition("; ")
        return Finding(check, found, fix)
    if problem := _gguf_problem(file):
        if names_a_file(model):
            return Finding(check, problem, "copy the model's GGUF file there")
        fetch = "twinpilot mission 'go to the dock' --places dock --set mission.model="
        fetch += shlex.quote(model)
        fix = f"while online, run: {fetch}"
        return Finding(check, problem, f"delete it, and {fix}" if file.exists() else fix)
    if adapter and (problem := _gguf_problem(Path(adapter))):
        return Finding(check, problem, f"copy the adapter there, or mend {block}.adapter")
    found = f"on disk: {file.name}"
    return Finding(check, f"{found}, with {Path(adapter).name}" if adapter else found)


def _gguf_problem(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return (
                "" if stream.read(len(GGUF_MAGIC)) == GGUF_MAGIC else f"{file} is not a GGUF file"
            )
    except OSError as error:
        return f"{file}: {error.strerror}"


LEAST_FREE_BYTES = 1_000_000_000


def priority_finding() -> Finding:
    """Try for real-time priority in a child, so that this process stays as it is."""
    program = "from twinpilot.processes.realtime import ask_for_priority as ask; "
    command = python_command(program + "sys.exit(not ask('gate'))", "twinpilot-doctor")
    if subprocess.run(command, capture_output=True, check=False).returncode == 0:
        return Finding("priority", f"SCHED_FIFO {PRIORITIES['gate']} is granted to this user")
    found, _, fix = REFUSED.partition("; ")
    return Finding("priority", found, fix)


def disk_finding(records: Path) -> Finding:
    """Check that there is room for records in a folder, which need not exist yet."""
    folder = Path(os.path.abspath(os.path.expanduser(records)))
    existing = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        return Finding(
            "disk", f"nothing can be written in {existing}", "name another with --record"
        )
    free = shutil.disk_usage(existing).free
    fix = f"free {LEAST_FREE_BYTES / 1e9:g} GB, or name a folder on another disk with --record"
    return Finding(
        "disk", f"{free / 1e9:.1f} GB free for {folder}", fix if free < LEAST_FREE_BYTES else ""
    )

"""Implements `twinpilot policy inspect` and `check`, and lists the other `policy` commands."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twinpilot.cli.common import AsJson, Overrides, printable
from twinpilot.cli.policy_import import import_policy
from twinpilot.cli.policy_promote import promote
from twinpilot.runtime.errors import InputError, RunError

if TYPE_CHECKING:
    from twinpilot.policies.description import ActionPart
    from twinpilot.policies.network import Network
    from twinpilot.policies.trace import Finding

MOST_TIMED_RUNS = 2000
LONGEST_TIMING_S = 2.0

app = typer.Typer(help="Import, inspect, check and promote policy files.", no_args_is_help=True)
app.command("import")(import_policy)
app.command()(promote)

PolicyFile = Annotated[Path, typer.Argument(metavar="FILE", help="A policy file.")]


@app.command()
def inspect(file: PolicyFile, as_json: AsJson = False) -> None:
    """Show what a policy file says about itself."""
    from twinpilot.policies.network import Network

    description = Network(file, checked=False).description
    calls = description.samples.outputs.shape[0] if description.samples else 0
    if as_json:
        print(json.dumps(description.model_dump(mode="json") | {"samples": calls}))
        return
    period_s = description.period_s
    _print_lines(
        [
            ("format version", description.format_version),
            ("domain", description.domain or "any that fits"),
            ("rate", f"{1 / period_s:g} Hz" if period_s else "not stated"),
            *(("input", f"{i.name} {i.dtype} {list(i.shape)}") for i in description.inputs),
            *(("state", f"{s.input} from {s.output} {list(s.shape)}") for s in description.state),
            ("action", _action_in_words(description.action)),
            ("uncertainty", "yes" if description.uncertainty_output else "no"),
            ("draws random numbers", "yes" if description.stochastic else "no"),
            ("sample calls", calls),
            *description.origin.items(),
        ]
    )


@app.command()
def check(
    file: PolicyFile,
    provider: Annotated[
        str | None, typer.Option(help="cpu, cuda, tensorrt or auto; else the scenario's, or cpu.")
    ] = None,
    fp16: Annotated[bool, typer.Option("--fp16", help="Half precision, on TensorRT.")] = False,
    scenario: Annotated[str | None, typer.Option(help="Also check that it fits this.")] = None,
    trace: Annotated[
        Path | None, typer.Option(help="An .npz from training, to compare the inputs with.")
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Replay a policy file's samples on this device, and print parity and latency."""
    from twinpilot.policies.network import Network

    findings: list[Finding] = []
    if scenario is not None:
        findings, its_provider, its_fp16 = _against_scenario(file, scenario, overrides, trace)
        provider, fp16 = provider or its_provider, fp16 or (its_fp16 and provider is None)
    elif trace is not None or overrides:
        raise InputError("--trace and --set need --scenario, which says how the inputs are built")
    # `auto` has to pass over a provider that fails, as it would in a run.
    network = Network(file, provider or "cpu", fp16=fp16, checked=provider == "auto")
    parity = network.parity()
    median_us, p99_us = _latency_us(network)
    passed = (parity is None or parity.passed) and all(finding.passed for finding in findings)
    if as_json:
        figures = {"provider": network.provider, "fp16": network.fp16, "passed": passed}
        figures |= {"parity": parity and parity._asdict(), "median_us": median_us, "p99_us": p99_us}
        print(json.dumps(figures | {"trace": [finding._asdict() for finding in findings]}))
    else:
        _print_lines(
            [
                ("provider", f"{network.provider} in fp16" if network.fp16 else network.provider),
                ("parity", parity or "not checked: the file has no samples that repeat"),
                ("latency", f"median {median_us:.0f} µs, p99 {p99_us:.0f} µs"),
                *([("scenario", f"it fits {scenario}")] if scenario else []),
                *((f"{f.input}: {f.term}", _finding_in_words(f)) for f in findings),
            ]
        )
    if not passed:
        raise RunError(f"{file} does not act here as it did in training")


def _against_scenario(
    file: Path, name: str, overrides: list[str] | None, trace: Path | None
) -> tuple[list[Finding], str, bool]:
    """Check the file against a scenario, and return the trace's findings, provider and fp16."""
    from twinpilot.config.building import build_domain, build_file_policy, check_outputs
    from twinpilot.config.loading import load_scenario, parse_overrides
    from twinpilot.config.unused_settings import refuse_unused
    from twinpilot.policies.trace import compare_with_trace

    settings = parse_overrides(overrides or []) | {"policy.file": file.absolute()}
    scenario = load_scenario(name, settings, origin="--scenario")
    refuse_unused(scenario, exempt=["vehicle"])
    domain, wanted = build_domain(scenario), scenario.settings.policy
    check_outputs(scenario, wanted)
    policy = build_file_policy(wanted.model_copy(update={"provider": "cpu", "fp16": False}), domain)
    findings = compare_with_trace(trace, domain, policy.feature_sets) if trace else []
    return findings, wanted.provider, wanted.fp16


def _latency_us(network: Network) -> tuple[float, float]:
    import numpy as np

    seconds: list[float] = []
    give_up_s = time.perf_counter() + LONGEST_TIMING_S
    while len(seconds) < MOST_TIMED_RUNS and (start := time.perf_counter()) < give_up_s:
        network.run()
        seconds.append(time.perf_counter() - start)
    median_us, p99_us = np.percentile(seconds, [50, 99]) * 1e6
    return round(median_us, 1), round(p99_us, 1)


def _action_in_words(action: ActionPart) -> str:
    if action.kind == "discrete":
        return f"one of {', '.join(action.names)}"
    if action.kind == "multi_discrete":
        return f"choices among {list(action.groups)}"
    bounds = dict.fromkeys(
        "unbounded" if low is high is None else f"from {_bound(low, '-')} to {_bound(high, '')}"
        for low, high in zip(action.low, action.high, strict=True)
    )
    return f"continuous {list(action.shape)}, {'; '.join(bounds)}"


def _bound(value: float | None, sign: str) -> str:
    return f"{sign}inf" if value is None else f"{value:.4g}"


def _finding_in_words(finding: Finding) -> str:
    if finding.passed:
        return f"as in training (largest difference {finding.difference:.2g})"
    return (
        f"DIFFERS: at step {finding.step}, value {finding.position} is {finding.built:.5g} here "
        f"and was {finding.trained:.5g} in training"
    )


def _print_lines(lines: list[tuple[str, Any]]) -> None:
    width = max(len(label) for label, _ in lines)
    for label, value in lines:
        print(printable(f"{label:{width}}  {value}"))

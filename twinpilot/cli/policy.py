"""Implements `twinpilot policy inspect` and `check`, and lists the other `policy` commands."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twinpilot.cli.common import AsJson, Overrides, printable
from twinpilot.cli.policy_import import import_policy
from twinpilot.cli.policy_promote import promote
from twinpilot.runtime.errors import InputError, RunError

if TYPE_CHECKING:
    from twinpilot.bench.providers import Row
    from twinpilot.config.scenario import Scenario
    from twinpilot.planners.context import PlannerSettings
    from twinpilot.policies.description import (
        ActionPart,
        ContinuousAction,
        Input,
        Output,
        StatePair,
    )
    from twinpilot.policies.trace import Finding

app = typer.Typer(help="Import, inspect, check and promote policy files.", no_args_is_help=True)
app.command("import")(import_policy)
app.command()(promote)

PolicyFile = Annotated[Path, typer.Argument(metavar="FILE", help="A policy file.")]
Lines = list[tuple[str, Any]]
Checked = tuple[bool, dict[str, Any], Lines]  # whether it passed, as JSON, and in words
NO_SAMPLES = "not checked: the file has no samples that repeat"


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
            *(
                ("input", f"{i.name} {i.dtype} {list(i.shape)}{_meaning(i)}")
                for i in description.inputs
            ),
            *(("state", _state_in_words(pair)) for pair in description.state),
            ("action", _action_in_words(description.action)),
            *(("output", f"{o.name} {list(o.shape)}{_meaning(o)}") for o in description.outputs),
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
        str | None,
        typer.Option(help="cpu, cuda, tensorrt, auto or all; else the scenario's, or cpu."),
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
    from twinpilot.planners.context import PlannerSettings

    findings: list[Finding] = []
    planner = PlannerSettings()
    if scenario is not None:
        findings, loaded = _against_scenario(file, scenario, overrides, trace)
        its, planner = loaded.settings.policy, loaded.settings.planner
        provider, fp16 = provider or its.provider, fp16 or (its.fp16 and provider is None)
    elif trace is not None or overrides:
        raise InputError("--trace and --set need --scenario, which says how the inputs are built")
    if provider == "all":
        passed, figures, lines = _on_all(file, fp16, planner)
    else:
        passed, figures, lines = _on_one(file, provider or "cpu", fp16)
    passed = passed and all(finding.passed for finding in findings)
    if as_json:
        traced = [finding._asdict() for finding in findings]
        print(json.dumps(figures | {"passed": passed, "trace": traced}))
    else:
        lines += [("scenario", f"it fits {scenario}")] if scenario else []
        _print_lines(lines + [(f"{f.input}: {f.term}", _finding_in_words(f)) for f in findings])
    if not passed:
        raise RunError(f"{file} does not act here as it did in training")


def _on_one(file: Path, provider: str, fp16: bool) -> Checked:
    from twinpilot.policies.network import Network
    from twinpilot.policies.pace import time_runs

    # `auto` has to pass over a provider that fails, as it would in a run.
    network = Network(file, provider, fp16=fp16, checked=provider == "auto")
    parity, latency = network.parity(), time_runs(network)
    figures = {"provider": network.provider, "fp16": network.fp16}
    lines: Lines = [
        ("provider", f"{network.provider} in fp16" if network.fp16 else network.provider),
        ("parity", parity or NO_SAMPLES),
        ("latency", latency),
    ]
    checked = {"parity": parity and parity._asdict(), **latency._asdict()}
    return parity is None or parity.passed, figures | checked, lines


def _on_all(file: Path, fp16: bool, planner: PlannerSettings) -> Checked:
    from twinpilot.bench.providers import survey

    found = survey(file, planner, fp16=fp16)
    lines: Lines = [("GPU", found.gpu), ("language model", found.language_model)]
    lines += [line for row in found.providers for line in _row_in_words(row)]
    passed = all(row.parity.passed for row in found.providers if row.parity)
    return passed, _plain(found), lines


def _plain(value: Any) -> Any:
    """Turn named tuples into objects for JSON, at any depth."""
    if hasattr(value, "_asdict"):
        return {name: _plain(each) for name, each in value._asdict().items()}
    return [_plain(each) for each in value] if isinstance(value, list) else value


def _row_in_words(row: Row) -> Lines:
    name = f"{row.provider} in fp16" if row.fp16 else row.provider
    if row.problem:
        return [(name, f"NOT RUN: {row.problem}")]
    verdict = "DIFFERS: " if row.parity and not row.parity.passed else ""
    return [
        (name, f"{verdict}{row.parity or NO_SAMPLES}"),
        ("  alone", row.alone),
        ("  with the model", row.with_model or "not timed"),
    ]


def _against_scenario(
    file: Path, name: str, overrides: list[str] | None, trace: Path | None
) -> tuple[list[Finding], Scenario]:
    """Check the file against a scenario, and return the trace's findings and that scenario."""
    from twinpilot.config.building import build_domain, build_file_policy
    from twinpilot.config.loading import load_scenario, parse_overrides
    from twinpilot.config.unused_settings import refuse_unused
    from twinpilot.policies.trace import compare_with_trace

    settings = parse_overrides(overrides or []) | {"policy.file": file.absolute()}
    scenario = load_scenario(name, settings, origin="--scenario")
    refuse_unused(scenario, exempt=["vehicle"])
    domain, wanted = build_domain(scenario), scenario.settings.policy
    policy = build_file_policy(wanted.model_copy(update={"provider": "cpu", "fp16": False}), domain)
    findings = compare_with_trace(trace, domain, policy.feature_sets) if trace else []
    return findings, scenario


def _action_in_words(action: ActionPart) -> str:
    if action.kind == "discrete":
        return f"one of {', '.join(action.names)}"
    if action.kind == "multi_discrete":
        return f"choices among {list(action.groups)}"
    bounds = dict.fromkeys(
        "unbounded" if low is high is None else f"from {_bound(low, '-')} to {_bound(high, '')}"
        for low, high in zip(action.low, action.high, strict=True)
    )
    chunk = f", {action.chunk} at a time" if action.chunk > 1 else ""
    return f"continuous {list(action.shape)}{chunk}, {'; '.join(bounds)}{_meaning(action)}"


def _state_in_words(pair: StatePair) -> str:
    start = "" if pair.initial is None else ", with initial values"
    return f"{pair.input} from {pair.output} {list(pair.shape)}{start}"


def _meaning(part: Input | Output | ContinuousAction) -> str:
    reading = getattr(part, "reading", None)
    said = [reading and f"the camera's {reading}", part.quantity, ", ".join(part.names)]
    return "".join(f": {each}" for each in said if each)


def _bound(value: float | None, sign: str) -> str:
    return f"{sign}inf" if value is None else f"{value:.4g}"


def _finding_in_words(finding: Finding) -> str:
    if finding.passed:
        return f"as in training (largest difference {finding.difference:.2g})"
    return (
        f"DIFFERS: at step {finding.step}, value {finding.position} is {finding.built:.5g} here "
        f"and was {finding.trained:.5g} in training"
    )


def _print_lines(lines: Lines) -> None:
    width = max(len(label) for label, _ in lines)
    for label, value in lines:
        print(printable(f"{label:{width}}  {value}"))

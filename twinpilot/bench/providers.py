"""Checks and times a policy file on every provider, alone and while the language model is busy."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple

from twinpilot.bench.busy_model import ModelNotBusyError, busy_model
from twinpilot.planners.context import PlannerSettings
from twinpilot.policies.network import Network, Parity
from twinpilot.policies.pace import Latency, time_runs
from twinpilot.policies.providers import ORT_NAMES, gpus
from twinpilot.runtime.errors import InputError


class Row(NamedTuple):
    """One provider's figures, or the `problem` that kept it from running."""

    provider: str
    fp16: bool
    problem: str = ""
    parity: Parity | None = None
    alone: Latency | None = None
    with_model: Latency | None = None


class Survey(NamedTuple):
    """`gpu` and `language_model` say in words what the figures were measured with."""

    ran_on_a_gpu: bool
    gpu: str
    language_model: str
    providers: list[Row]


def survey(file: Path, planner: PlannerSettings, *, fp16: bool) -> Survey:
    """Try each provider, and with `fp16` also TensorRT in half precision."""
    networks = {("cpu", False): Network(file, checked=False)}  # a bad file is no provider's fault
    rows: dict[tuple[str, bool], Row] = {}
    for key in [(name, False) for name in reversed(ORT_NAMES)] + [("tensorrt", True)] * fp16:
        try:
            network = networks.get(key) or Network(file, key[0], fp16=key[1], checked=False)
        except InputError as error:
            rows[key] = Row(*key, str(error).removeprefix(f"policy file {file}: "))
        else:
            networks[key] = network
            rows[key] = Row(*key, parity=network.parity(), alone=time_runs(network, math.inf))
    try:
        with busy_model(planner) as model:
            # For the whole time, since a few runs could all fall between two of the model's.
            timed = {key: time_runs(network, math.inf) for key, network in networks.items()}
        said = (
            f"{planner.model} on the {model.device}, which read {model.prompts} prompts meanwhile"
        )
    except ModelNotBusyError as error:
        timed, said = {}, f"NOT RUN: {error}"
    ran_on_a_gpu = len(networks) > 1
    providers = [row._replace(with_model=timed.get(key)) for key, row in rows.items()]
    return Survey(ran_on_a_gpu, _gpu_in_words(ran_on_a_gpu), said, providers)


def _gpu_in_words(was_used: bool) -> str:
    names = ", ".join(gpus())
    if was_used:
        return names or "one whose name the kernel does not tell"
    found = f"{names} is there, but no provider could use it" if names else "none was found"
    return f"{found}, so the policy ran on the CPU only"

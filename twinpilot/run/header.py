"""A record's header: the run's scenario, seed, versions, models and declared readings."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from twinpilot.config.building import build_domain
from twinpilot.config.loading import BUILT_IN_POLICIES
from twinpilot.config.scenario import ScenarioSettings
from twinpilot.files import sha256_of
from twinpilot.missions.reading.proposers import SHIPPED_ADAPTER
from twinpilot.planners.lm.fetch import stored_file
from twinpilot.records.finding import first_parts
from twinpilot.run.episodes import Run
from twinpilot.runtime.errors import InputError

POLICY, PREDICTOR, CASES = "policy.file", "gate.predictor", "pilot.guidance.options.records"
LARGEST_HASHED_BYTES = 256 << 20  # a language model of gigabytes would hold up every start
_PACKAGES = (
    "twinpilot",
    "numpy",
    "numba",
    "onnxruntime",
    "highway-env",
    "pybullet",
    "libsumo",
    "llama-cpp-python",
)


def header_of(run: Run) -> dict[str, Any]:
    stored, domain = run.scenario.settings.model_dump(mode="json"), build_domain(run.scenario)
    stored["domain"] |= domain.inlined
    models = models_of(run)
    return {
        "name": run.scenario.name,
        "scenario": stored,
        "episodes": run.episodes,
        "seed": run.seed,
        "clock": "realtime" if run.realtime else "stepped",
        "started": datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC"),
        "versions": versions(),
        "models": models,
        "readings": [
            {"name": name, "shape": list(shape), "type": dtype, "unit": unit}
            for name, (shape, dtype, unit, _) in domain.readings.items()
        ],
        # These go by name alone. The policy comes last, and so wins a clash.
        "sha256": {Path(each["file"]).name: each["sha256"] for each in reversed(models)},
    }


def models_of(run: Run) -> list[dict[str, Any]]:
    return [_identity(key, file) for key, file in _models(run)]


def policy_key(name: str) -> str:
    """Give the key of the file of one of the missions' policies."""
    return f"mission.policies.{name}.file"


def versions() -> dict[str, str | None]:
    platform_ = {"python": platform.python_version(), "machine": platform.machine()}
    return platform_ | {name: _version(name) for name in _PACKAGES}


def _models(run: Run) -> Iterator[tuple[str, Path]]:
    """Yield each file that may affect the run, with the scenario's key that names it."""
    if run.scenario.gate_alone:
        return
    settings = run.scenario.settings
    planner, mission = settings.planner, settings.mission
    if settings.policy.file not in BUILT_IN_POLICIES:
        yield POLICY, Path(settings.policy.file)
    for name, policy in mission.policies.items():
        if policy.file not in BUILT_IN_POLICIES:
            yield policy_key(name), Path(policy.file)
    if settings.gate.predictor:
        yield PREDICTOR, Path(settings.gate.predictor)
    yield from ((CASES, file) for file in _case_records(settings))
    if "lm" in (planner.proposer, settings.pilot.guidance.source) and planner.server is None:
        yield "planner.model", stored_file(planner.model)
    if planner.adapter:
        yield "planner.adapter", Path(planner.adapter)
    if mission.model and (mission.say is not None or run.realtime):  # or nobody can speak
        yield "mission.model", stored_file(mission.model)
        yield "mission.adapter", Path(mission.adapter or SHIPPED_ADAPTER)


def _case_records(settings: ScenarioSettings) -> list[Path]:
    """List the records that guidance draws on at the start, since their folder may grow."""
    guidance = settings.pilot.guidance
    named = guidance.options.get("records") if guidance.source == "replay" else None
    with suppress(InputError, TypeError, ValueError):  # the source itself will say what is wrong
        paths = [Path(name) for name in ([named] if isinstance(named, str) else named or ())]
        return first_parts(paths, lambda _: None)
    return []


def _identity(key: str, file: Path) -> dict[str, Any]:
    size = file.stat().st_size if os.path.isfile(file) else None
    skipped = size is None or (key.endswith(".model") and size > LARGEST_HASHED_BYTES)
    sha256 = None if skipped else sha256_of(file)
    return {"key": key, "file": str(file), "bytes": size, "sha256": sha256}


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None

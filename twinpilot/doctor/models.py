"""Whether the language models and their adapters are on disk, since a vehicle may be offline."""

from __future__ import annotations

import shlex
from pathlib import Path

from twinpilot.config.building import makes_plans
from twinpilot.config.scenario import Scenario
from twinpilot.extras import require_all
from twinpilot.missions.reading.interpreter import SHIPPED_ADAPTER
from twinpilot.planners.lm.fetch import names_a_file, stored_file
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.vehicle import Finding

MAGIC = b"GGUF"


def model_findings(scenario: Scenario, domain: Domain) -> list[Finding]:
    planner, mission = scenario.settings.planner, scenario.settings.mission
    writes = makes_plans(scenario) and planner.name == "writer"
    scores = "lm" in (planner.proposer * (not writes), scenario.settings.pilot.guidance.source)
    findings = []
    if scores or (writes and planner.server is None):
        findings.append(_finding("planner", planner.model, planner.adapter))
    if domain.missions is not None and mission.model is not None:
        found = _finding("mission", mission.model, mission.adapter or str(SHIPPED_ADAPTER))
        without = "; or set mission.model to null, and give missions in the strict syntax"
        findings.append(found._replace(fix=found.fix and found.fix + without))
    return findings


def _finding(block: str, model: str, adapter: str | None) -> Finding:
    check, file = f"{block}.model", stored_file(model)
    try:
        require_all("llama_cpp", "gguf")
    except InputError as error:
        found, _, fix = str(error).partition("; ")
        return Finding(check, found, fix)
    if problem := _problem(file):
        if names_a_file(model):
            return Finding(check, problem, "copy the model's GGUF file there")
        fetch = "twinpilot mission 'go to the dock' --places dock --set mission.model="
        fetch += shlex.quote(model)
        return Finding(
            check, problem, f"{'delete it, and ' * file.exists()}while online, run: {fetch}"
        )
    if adapter and (problem := _problem(Path(adapter))):
        return Finding(check, problem, f"copy the adapter there, or mend {block}.adapter")
    return Finding(
        check, f"on disk: {file.name}" + f", with {Path(adapter or '').name}" * bool(adapter)
    )


def _problem(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return "" if stream.read(len(MAGIC)) == MAGIC else f"{file} is not a GGUF file"
    except OSError as error:
        return f"{file}: {error.strerror}"

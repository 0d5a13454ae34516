"""Builds a record's pilot and gate again, from the files that are on this machine."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from twinpilot.config.building import build_domain, build_gate, build_pilot
from twinpilot.config.hosts import load_swap
from twinpilot.config.loading import BUILT_IN_POLICIES, SHIPPED, overridden, recorded_scenario
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.config.unused_settings import refuse_unused
from twinpilot.files import sha256_of
from twinpilot.records.reader import Record
from twinpilot.run.header import CASES, POLICY, PREDICTOR, policy_key
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.journal import Entry, Event
from twinpilot.runtime.types import Swap


class _Model(BaseModel):
    key: str
    file: str
    sha256: str | None = None


class _Header(BaseModel):
    seed: int = Field(default=0, ge=0)
    versions: dict[str, str | None] = {}
    models: list[_Model] = []
    sha256: dict[str, str | None] = {}


class ReplaySetup:
    """A record's scenario, domain, pilot and gate, built again with any overrides.

    `warn` is told of each model that is not the recorded one.
    """

    def __init__(
        self,
        record: Record,
        overrides: Mapping[str, Any],
        warn: Callable[[str], None],
        *,
        trusted: bool,
    ) -> None:
        self._record, self._warn = record, warn
        with explaining({"": str(record.path)}, "header"):
            self.header = _Header.model_validate(record.header)
        recorded = recorded_scenario(record.header.get("scenario"), record.path, trusted=True)
        wanted = overridden(recorded, overrides, "--set")
        if not trusted:
            _refuse_code(recorded, wanted, record.path)
        if wanted.gate_alone != recorded.gate_alone:
            raise InputError(
                "--set: policy: a replay cannot swap a pilot for an external controller, or back"
            )
        self._keeps_policy = not _is_set(wanted, POLICY)
        if overrides:
            unread = ["sim", "faults", "mission", "record", "training"]
            refuse_unused(wanted, unread=unread, exempt=["vehicle"])
        self.scenario = overridden(wanted, dict(self._files_here(wanted)), str(record.path))
        self.domain = build_domain(self.scenario)
        seed, alone = self.header.seed, self.scenario.gate_alone
        self._pilot = None if alone else build_pilot(self.scenario, self.domain, seed)
        self.gate = build_gate(self.scenario, self.domain)

    def answer(self, cause: Entry) -> list[Event]:
        """Give a recorded input to the pilot or the gate, and return the outputs."""
        try:
            return self._answer(cause)
        except InputError:
            raise
        except Exception as error:
            raise RunError(
                f"{self._record.path}: the {cause.stream} failed on its input {cause.number}: "
                f"{error!r:.300}"
            ) from None

    def _answer(self, cause: Entry) -> list[Event]:
        event: Any = cause.event
        if cause.stream == "gate":
            command = self.gate.handle(event, cause.now_ns)
            return [command] if command else []
        if self._pilot is None:
            return []
        if isinstance(event, Swap):
            if not self._keeps_policy:
                return []
            file = self._find(POLICY, event.file, event.sha256)
            self._pilot.offer(event, load_swap(self.scenario, file)[1])
        return [*self._pilot.handle(event, cause.now_ns)]

    def _files_here(self, wanted: Scenario) -> Iterator[tuple[str, Any]]:
        if wanted.gate_alone:
            return
        settings, header = wanted.settings, self.header
        files = {
            POLICY: settings.policy.file not in BUILT_IN_POLICIES and settings.policy.file,
            PREDICTOR: settings.gate.enabled and settings.gate.predictor,
        }
        hashes = {model.key: model.sha256 for model in header.models}
        for key, file in files.items():
            if isinstance(file, str) and not _is_set(wanted, key):
                sha256 = hashes.get(key) or header.sha256.get(Path(file).name)
                yield key, self._find(key, file, sha256)
        named = {
            name: {"file": self._find(key, policy.file, hashes.get(key))}
            for name, policy in settings.mission.policies.items()
            if not (policy.file in BUILT_IN_POLICIES or _is_set(wanted, key := policy_key(name)))
        }
        if named:  # as a block, since a name may have a dot in it
            yield "mission.policies", named
        cases = [model for model in header.models if model.key == CASES]
        if cases and settings.pilot.guidance.source == "replay" and not _is_set(wanted, CASES):
            yield CASES, [self._find(CASES, model.file, model.sha256) for model in cases]

    def _find(self, key: str, recorded: str, sha256: str | None) -> str:
        """Find a model by its hash, or else by its name, with a warning."""
        file, folders = Path(recorded), (self._record.path.parent, SHIPPED)
        named = [file, *(folder / file.name for folder in folders)]
        named = [each for each in named if os.path.isfile(each)]
        alike = (
            each for f in folders for each in sorted(f.iterdir()) if each.suffix == file.suffix
        )
        for candidate in (*named, *alike) if sha256 else ():
            if sha256_of(candidate) == sha256:
                return str(candidate)
        if not named:
            raise InputError(
                f"{self._record.path}: {key}: it was recorded with {file}, which is not here; "
                "put that file beside the record"
            )
        self._warn(
            f"{key}: {named[0]} is used, but is not the file that was recorded: its SHA-256 "
            f"begins {sha256_of(named[0])!s:.12}, and the record's {sha256 or 'is missing':.12}."
        )
        return str(named[0])


def _is_set(scenario: Scenario, key: str) -> bool:
    return any(
        origin == "--set" and f"{key}.".startswith(f"{known}.")
        for known, origin in scenario.origins.items()
    )


def _refuse_code(recorded: Scenario, wanted: Scenario, path: Path) -> None:
    """Refuse a `module:name` in the record, since opening a record must not run its code."""
    for name in sorted(_plugins(recorded) & _plugins(wanted)):
        if ":" in name:
            raise InputError(
                f"{path}: a replay would import and run {name!r:.200}, which the record names; "
                "add --trust if you know that code"
            )


def _plugins(scenario: Scenario) -> set[str]:
    """Name the plug-ins of pilot and gate. A replay builds no vehicle and no planner."""
    settings = scenario.settings
    terms = {each.term for terms in settings.policy.inputs.values() for each in terms}
    return {settings.domain.name, settings.pilot.guidance.source or "", *terms}

"""`twinpilot mission` shows how instructions would be understood."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from twinpilot.cli.common import AsJson, Overrides, out
from twinpilot.runtime.errors import InputError

if TYPE_CHECKING:
    from twinpilot.missions.program import Names
    from twinpilot.missions.reading.interpreter import Interpreter, Understanding
    from twinpilot.missions.settings import MissionSettings

LARGEST_FILE_BYTES = 20 << 20
MOST_NAMES = 1000  # of each kind


class _Case(msgspec.Struct):
    """An instruction, with the site's names and the events that are taken to hold."""

    text: str
    places: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    events: tuple[str, ...] = ()
    assume: tuple[str, ...] = ()


def mission(
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="Plain words, or the strict syntax.")
    ] = None,
    places: Annotated[str, typer.Option(help="The site's places, parted by commas.")] = "",
    skills: Annotated[str, typer.Option(help="Its skills, likewise.")] = "",
    events: Annotated[str, typer.Option(help="Its events, likewise.")] = "",
    assume: Annotated[str, typer.Option(help="The events that hold, for the steps on paper.")] = "",
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Instructions, as a JSON object on each line."),
    ] = None,
    scenario: Annotated[
        str | None,
        typer.Option("--scenario", metavar="SCENARIO", help="Take its names and quantities."),
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Read an instruction and say what mission and preferences it gives. Nothing moves."""
    from twinpilot.config.loading import parse_overrides
    from twinpilot.missions.reading.interpreter import Interpreter

    flags = {"places": places, "skills": skills, "events": events, "assume": assume}
    if (text is None) == (source is None) or (source and any(flags.values())):
        raise InputError("give an instruction with its names, or else --from FILE alone")
    lists = {flag: _listed(flag, names) for flag, names in flags.items()}
    cases = list(_cases_in(source)) if source else [_checked(_Case(text or "", **lists))]
    settings, site = _site(scenario, parse_overrides(overrides or []))
    interpreter, missions = Interpreter(settings), []
    for case in cases:
        missions.append(_understood(interpreter, case, _names(settings, site, case)))
        if not as_json:
            out.print(missions[-1]["read_back"], soft_wrap=True)
    if as_json:
        print(json.dumps({"missions": missions} if source else missions[0]))


def _site(name: str | None, overrides: dict[str, Any]) -> tuple[MissionSettings, Names]:
    from twinpilot.config.building import build_domain
    from twinpilot.config.loading import load_scenario
    from twinpilot.config.missions import build_names
    from twinpilot.config.planning import mission_settings
    from twinpilot.missions.program import Names

    if name is None:
        return mission_settings(overrides), Names()
    scenario = load_scenario(name, overrides, origin="--set")
    return scenario.settings.mission, build_names(scenario, build_domain(scenario))


def _names(settings: MissionSettings, site: Names, case: _Case) -> Names:
    from twinpilot.config.missions import names_in

    declared = {
        kind: dict.fromkeys(getattr(case, kind)) | getattr(settings, kind)
        for kind in ("skills", "events")
    }
    places = tuple(dict.fromkeys((*site.places, *case.places)))
    return replace(
        names_in(settings.model_copy(update=declared), places), quantities=site.quantities
    )


def _listed(flag: str, names: str) -> tuple[str, ...]:
    if ";" in names:
        raise InputError(f'--{flag}: part them with commas, like "north tower,pad B"')
    return tuple(name for name in dict.fromkeys(map(str.strip, names.split(","))) if name)


def _checked(case: _Case) -> _Case:
    if max(map(len, (case.places, case.skills, case.events))) > MOST_NAMES:
        raise InputError(f"there may be {MOST_NAMES} names of each kind")
    if not all(map(str.strip, (*case.places, *case.skills, *case.events))):
        raise InputError("a name is empty")
    for event in set(case.assume).difference(case.events):
        raise InputError(f"'{event:.60}' is assumed, but is not among the events")
    return case


def _cases_in(file: Path) -> Iterator[_Case]:
    from twinpilot.files import read_text

    for number, line in enumerate(
        read_text(file, LARGEST_FILE_BYTES, "it has more than 20 MiB; split it up").split("\n"), 1
    ):
        try:
            if line.strip():
                yield _checked(msgspec.json.decode(line, type=_Case))
        except (msgspec.DecodeError, InputError, RecursionError) as error:
            example = '{"text": "go to the dock", "places": ["dock"]}'
            raise InputError(f"{file}, line {number}: {error}; write it like {example}") from None


def _read(interpreter: Interpreter, text: str, names: Names) -> Understanding:
    """Read the words, and refuse the preferences that no vehicle of this domain would take."""
    from twinpilot.missions.preferences.consistency import check
    from twinpilot.missions.preferences.line import LACKING
    from twinpilot.missions.preferences.syntax import Wishes

    said = interpreter.read(text, names)
    if said.refusal.endswith(LACKING) and not names.quantities:
        return said._replace(refusal=f"{said.refusal}; name a scenario with --scenario")
    try:
        check(said.wishes.given, (), names.quantities)
    except InputError as error:
        return said._replace(refusal=str(error), wishes=Wishes())
    return said


def _understood(interpreter: Interpreter, case: _Case, names: Names) -> dict[str, Any]:
    from twinpilot.missions.calls import says_stop
    from twinpilot.missions.compiler import Compiled
    from twinpilot.missions.ordering import ordered
    from twinpilot.missions.paper import steps_of, summary_of
    from twinpilot.missions.preferences import syntax
    from twinpilot.missions.preferences.choice import told
    from twinpilot.missions.program import Program
    from twinpilot.missions.reading.interpreter import Understanding
    from twinpilot.missions.replies import STOPPING, answer, says_cancel
    from twinpilot.missions.wording import read_back, spelt

    halts = says_stop(case.text, names) or says_cancel(case.text)
    said = Understanding(Program()) if halts else _read(interpreter, case.text, names)
    given = Program() if said.refusal else said.program  # so that no script acts on half of one
    compiled = Compiled(ordered(given))
    summary = summary_of(compiled, case.assume)
    understood = f"{read_back(said.program)} {told(said.wishes, names)}".strip()
    return {
        "visit": summary.visit,
        "avoid": summary.avoid,
        "max_speed": summary.max_speed_mps if summary.max_speed_mps < math.inf else None,
        "lane": summary.lane or None,
        "finish": summary.finish,
        "refuse": bool(said.refusal),
        "reason": said.refusal,
        "stop": halts,
        "confidence": said.confidence,
        "read_back": STOPPING if halts else answer(understood, said.refusal, said.undone),
        "program": spelt(given, names),
        "steps": steps_of(compiled, case.assume),
        "preferences": list(map(syntax.spelt, said.wishes.given)),
        "forget": list(said.wishes.withdrawn),
    }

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

from twinpilot.cli.common import AsJson, Overrides, PlanFile, out
from twinpilot.runtime.errors import InputError

if TYPE_CHECKING:
    from twinpilot.config.scenario import Scenario
    from twinpilot.missions.program import Names, Program
    from twinpilot.missions.reading.interpreter import Interpreter, Understanding
    from twinpilot.missions.settings import MissionSettings
    from twinpilot.runtime.domain import Domain
    from twinpilot.runtime.types import Point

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
    plan: PlanFile = None,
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
    if [text, source, plan].count(None) != 2 or (text is None and any(flags.values())):
        raise InputError("give an instruction with its names, or else --from or --plan alone")
    if plan is not None:
        planned = _planned(plan, scenario, parse_overrides(overrides or []))
        if as_json:
            print(json.dumps(planned))
        else:
            out.print(planned["read_back"], soft_wrap=True)
        return
    lists = {flag: _listed(flag, names) for flag, names in flags.items()}
    cases = list(_cases_in(source)) if source else [_checked(_Case(text or "", **lists))]
    settings, site, domain = _site(scenario, parse_overrides(overrides or []))
    interpreter, missions = Interpreter(settings), []
    for case in cases:
        missions.append(_understood(interpreter, case, _names(settings, site, case), domain))
        if not as_json:
            out.print(missions[-1]["read_back"], soft_wrap=True)
    if as_json:
        print(json.dumps({"missions": missions} if source else missions[0]))


def _planned(file: Path, name: str | None, overrides: dict[str, Any]) -> dict[str, Any]:
    """Describe a plan's mission. One that cannot be done is refused, as an instruction is."""
    from twinpilot.config.flight_plans import ROVER, read_plan
    from twinpilot.config.loading import load_scenario
    from twinpilot.missions.program import HOME, Names, Program
    from twinpilot.missions.reading.interpreter import Understanding
    from twinpilot.runtime.earth import LatLon

    plan = read_plan(file)
    name = name or ("rover" if plan.vehicle_type == ROVER else "uav")
    load_scenario(name, overrides, origin="--set")  # whose own mistakes are no refusals
    try:
        scenario = load_scenario(name, overrides | {"mission.plan": str(file)}, origin="--set")
        origin = LatLon(**scenario.settings.domain.own["origin"])
        east_m, north_m = origin.east_north_m(*plan.home[:2], "its home", "domain.origin")
        said, names, site = _verified(scenario, (east_m, north_m))
    except InputError as error:
        return _described(Understanding(Program(), str(error)), Names()) | {"places": {}}
    places = {
        name: [round(x - east_m, 2), round(y - north_m, 2), sum(up, 0.0)]
        for name, (x, y, *up) in site.items()
    }
    return _described(said, names) | {"places": {HOME: [0.0, 0.0, 0.0]} | places}


def _verified(scenario: Scenario, home: Point) -> tuple[Understanding, Names, dict[str, Point]]:
    """Read a scenario's opening words, and check them against its limits for a vehicle at home."""
    import numpy as np

    from twinpilot.config.building import build_domain
    from twinpilot.config.missions import build_names
    from twinpilot.missions.reading.interpreter import Interpreter
    from twinpilot.missions.verifier import MissionVerifier, speed_notes
    from twinpilot.runtime.standard_readings import BATTERY, POSE
    from twinpilot.runtime.types import Instruction, Mission

    domain, settings = build_domain(scenario), scenario.settings.mission
    names, text = build_names(scenario, domain), settings.say or ""
    readings = {**domain.sensors.example(), POSE: np.array([*home, 0, 0]), BATTERY: np.ones(1)}
    said = Interpreter(settings).read(text, names)
    instruction = Instruction(0, 1, text, Mission(), readings, names.skills)
    if refusal := MissionVerifier(domain, settings, names, None).verify(instruction, said).refusal:
        raise InputError(refusal)
    said = said._replace(undone=" ".join([said.undone, *speed_notes(said.program, domain)]).strip())
    return said, names, getattr(domain.settings, "places", {})


def _site(
    name: str | None, overrides: dict[str, Any]
) -> tuple[MissionSettings, Names, Domain | None]:
    from twinpilot.config.building import build_domain
    from twinpilot.config.loading import load_scenario
    from twinpilot.config.missions import build_names
    from twinpilot.config.planning import mission_settings
    from twinpilot.missions.program import Names

    if name is None:
        return mission_settings(overrides), Names(), None
    scenario = load_scenario(name, overrides, origin="--set")
    domain = build_domain(scenario)
    return scenario.settings.mission, build_names(scenario, domain), domain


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


def _check_positions(program: Program, domain: Domain | None) -> None:
    """Raise `InputError` if a position in degrees is not on the scenario's site."""
    from twinpilot.missions.program import Go
    from twinpilot.runtime.domain import Site, Target
    from twinpilot.runtime.earth import degrees_in
    from twinpilot.runtime.types import Mission

    if domain is None or not isinstance(domain.missions, Site):
        return
    for step in program.all_steps():
        for place in filter(degrees_in, step.places) if isinstance(step, Go) else ():
            domain.missions.goal(Target(place, step.height_m), Mission())


def _read(
    interpreter: Interpreter, text: str, names: Names, domain: Domain | None
) -> Understanding:
    """Read the words, and refuse the preferences and positions that no run would take."""
    from twinpilot.missions.preferences.consistency import check
    from twinpilot.missions.preferences.line import LACKING
    from twinpilot.missions.preferences.syntax import Wishes

    said = interpreter.read(text, names)
    if said.refusal.endswith(LACKING) and not names.quantities:
        return said._replace(refusal=f"{said.refusal}; name a scenario with --scenario")
    try:
        check(said.wishes.given, (), names.quantities)
        if not said.refusal:
            _check_positions(said.program, domain)
    except InputError as error:
        return said._replace(refusal=str(error), wishes=Wishes())
    return said


def _understood(
    interpreter: Interpreter, case: _Case, names: Names, domain: Domain | None
) -> dict[str, Any]:
    from twinpilot.missions.calls import says_stop
    from twinpilot.missions.program import Program
    from twinpilot.missions.reading.interpreter import Understanding
    from twinpilot.missions.replies import says_cancel

    halts = says_stop(case.text, names) or says_cancel(case.text)
    said = Understanding(Program()) if halts else _read(interpreter, case.text, names, domain)
    return _described(said, names, case.assume, halts=halts)


def _described(
    said: Understanding, names: Names, assume: tuple[str, ...] = (), *, halts: bool = False
) -> dict[str, Any]:
    from twinpilot.missions.compiler import Compiled
    from twinpilot.missions.ordering import ordered
    from twinpilot.missions.paper import steps_of, summary_of
    from twinpilot.missions.preferences import syntax
    from twinpilot.missions.preferences.choice import told
    from twinpilot.missions.program import Program
    from twinpilot.missions.replies import STOPPING, answer
    from twinpilot.missions.wording import read_back, spelt

    given = Program() if said.refusal else said.program  # so that no script acts on half of one
    compiled = Compiled(ordered(given))
    summary = summary_of(compiled, assume)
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
        "steps": steps_of(compiled, assume),
        "preferences": list(map(syntax.spelt, said.wishes.given)),
        "forget": list(said.wishes.withdrawn),
    }

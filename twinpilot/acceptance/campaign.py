"""One run: the proof, the doctor, and then each flight with a twinpilot of its own."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from twinpilot.acceptance import world
from twinpilot.acceptance.flights import FLIGHTS, Flight
from twinpilot.acceptance.relay import Relay
from twinpilot.acceptance.results import Verdict
from twinpilot.acceptance.rig import Rig, TrialError
from twinpilot.acceptance.simulator import Pose, Simulator
from twinpilot.config.building import build_domain
from twinpilot.config.flight_plans import read_plan
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.files import writing
from twinpilot.processes.realtime import ask_for_priority
from twinpilot.processes.supervisor import catching_stop_signals
from twinpilot.runtime.errors import InputError, RunError, SettingError, suggest
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.vehicle import Finding
from twinpilot.vehicles.mavlink.codec import Incidents
from twinpilot.vehicles.mavlink.settings import MavlinkSettings, parse_url
from twinpilot.vehicles.mavlink.transport import open_transport

READY_WITHIN_S = 90.0  # for the estimator, after the simulator has started
STARTS_WITHIN_S = 300.0  # for twinpilot, which may have to compile
FIELD_M = 10_000  # round a plan's home
# These checks of the doctor's stop no flight. A model that is missing is fetched by the first run.
OF_THIS_COMPUTER = ("priority", "tick", "disk", "mission.model", "planner.model")
_OF_THE_ESTIMATE = ("estimator", "states", "LOCAL_POSITION_NED")  # which time may mend


class Setup(NamedTuple):
    """Holds what the flights need of a scenario. `words` are it and its overrides, as typed."""

    words: Sequence[str]
    domain: NavigationSettings
    gate: GateSettings
    ranger: int


def setup_for(scenario: Scenario, words: Sequence[str]) -> Setup:
    with explaining(scenario.origins, "vehicle"):
        if scenario.settings.vehicle.name != "mavlink":
            why = "the flights need an autopilot; take px4, ardupilot or ardupilot-rover"
            raise SettingError("vehicle", why)
        vehicle = MavlinkSettings(**scenario.settings.vehicle.own)
        if vehicle.signing:
            raise SettingError("vehicle.signing", "the flights cannot sign; set it to false")
        if vehicle.ranges != "vehicle":
            raise SettingError("vehicle.ranges", "the flights play the lidar; set it to vehicle")
        if not isinstance(domain := build_domain(scenario).settings, NavigationSettings):
            raise SettingError("domain", "the flights need the navigation domain")
        if domain.scan.source != "scan":
            raise SettingError("domain.scan.source", "the flights play a lidar; set it to scan")
    return Setup(words, domain, scenario.gate, vehicle.ranger)


def plan_assignments(scenario: Scenario, file: Path) -> list[str]:
    """Give the KEY=VALUE texts that fly a plan. The field is empty, so all of it is surveyed."""
    lat, lon, _ = read_plan(file).home
    keys: dict[str, object] = {"mission.plan": str(file)}
    if scenario.settings.domain.own.get("surveyed") is None:
        keys["domain.surveyed"] = {"centre": {"lat": lat, "lon": lon}, "radius": FIELD_M}
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]


def chosen_flights(names: str | None, setup: Setup) -> dict[str, Flight]:
    fitting = {name: each for name, each in FLIGHTS.items() if each.fits(setup.domain)}
    wanted = list(fitting) if names is None else [each.strip() for each in names.split(",")]
    for name in wanted:
        if name not in fitting:
            raise InputError(f"--flights: this vehicle has no '{name}'; {suggest(name, fitting)}")
    return {name: fitting[name] for name in wanted}


@contextmanager
def connected(address: str) -> Iterator[Simulator]:
    try:
        url = parse_url(address)
    except ValueError as error:
        raise InputError(f"ADDRESS {str(error).partition(' or serial')[0]}") from None
    if url.scheme == "serial":
        raise InputError("a serial port leads to a real board; give a simulator's address")
    try:
        with closing(open_transport(url, Incidents())) as transport:
            yield Simulator(transport, address)
    except InputError as error:
        raise InputError(str(error).replace("vehicle.url", "ADDRESS")) from None


@contextmanager
def rigged(simulator: Simulator, setup: Setup, folder: Path) -> Iterator[Rig]:
    """Make the rig. However the flights end, the pilot puts the vehicle down."""
    with writing(folder), ExitStack() as stack:
        log = stack.enter_context((folder / "console.log").open("w", encoding="utf-8"))
        relay = Relay(simulator, stack.enter_context((folder / "link.tlog").open("wb")))
        stack.callback(relay.close)
        interrupted = stack.enter_context(catching_stop_signals())
        rig = Rig(simulator, relay, setup.domain, setup.ranger, setup.gate, log, interrupted)
        ask_for_priority("gate")  # a wire is never kept waiting by other programs
        try:
            yield rig
        finally:
            if simulator.armed:
                rig.put_down()


def warm_up(setup: Setup) -> None:
    """Compile now, and not while the link has to be kept."""
    course = world.Course(world.forest(0), Pose(), setup.domain)
    course.note(Pose())
    course.ranges_m(Pose())


def examine(rig: Rig, setup: Setup) -> list[Finding]:
    """Return the doctor's failing findings, once the autopilot is ready or has had its time."""
    rig.simulator.stream("SYS_STATUS", 1)
    rig.simulator.stream("LOCAL_POSITION_NED", 10)
    with suppress(TrialError):  # the doctor says what is amiss
        rig.land()
    deadline_s = time.monotonic() + READY_WITHIN_S
    rig.wait(READY_WITHIN_S, lambda: rig.simulator.can_arm)
    while True:
        failing = _failing_checks(rig, setup)
        checks = {each.check for each in failing}
        may_mend = checks.intersection(_OF_THE_ESTIMATE) and "firmware" not in checks
        if not may_mend or time.monotonic() > deadline_s:
            return failing


def _failing_checks(rig: Rig, setup: Setup) -> list[Finding]:
    with rig.running(["doctor", *setup.words, "--json"]) as doctor:
        rig.wait(STARTS_WITHIN_S, lambda: doctor.ended)
    if not (report := doctor.said("{")):
        raise RunError(f"the doctor gave no report: {' '.join(doctor.lines[-1:])}")
    checks = json.loads(report)["checks"]
    return [Finding(each["check"], each["found"], each["fix"]) for each in checks if each["fix"]]


def fly(
    rig: Rig,
    setup: Setup,
    flight: Flight,
    seeds: range,
    records: Path,
    tell: Callable[[int, Verdict], None],
) -> None:
    trials = list(enumerate(seeds))
    for together in [[each] for each in trials] if flight.afresh else [trials]:
        _fly_in_one_run(rig, setup, flight, together, records, tell)


def _fly_in_one_run(
    rig: Rig,
    setup: Setup,
    flight: Flight,
    trials: Sequence[tuple[int, int]],
    records: Path,
    tell: Callable[[int, Verdict], None],
) -> None:
    """Fly trials with one twinpilot, which starts on the ground as the manual asks."""
    try:
        rig.lay_out(world.OPEN_FIELD)
        rig.land()
    except TrialError as error:
        raise RunError(f"{error}; restart the simulator") from None
    with rig.running(_run_words(setup, flight.keys(rig), records)) as console:
        rig.wait(STARTS_WITHIN_S, lambda: console.mode or console.ended)
        for number, seed in trials:
            if console.ended or not console.mode:
                raise RunError(rig.with_last_words("`twinpilot run` is not running"))
            rig.note(f"{records.name}, seed {seed}")
            try:
                verdict = flight.fly(rig, number, seed)
            except TrialError as error:
                verdict = Verdict("not flown to its end", None, str(error))
            if console.has_raised and not verdict.failure:
                verdict = verdict._replace(failure="twinpilot has raised an error; see console.log")
            tell(seed, verdict)


def _run_words(setup: Setup, keys: Mapping[str, str], records: Path) -> list[str]:
    overrides = [f"--set={key}={value}" for key, value in keys.items()]
    return ["run", *setup.words, *overrides, f"--record={records}"]

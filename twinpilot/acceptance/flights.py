"""The flights. Each function flies one trial, given its number and its seed, and judges it."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from twinpilot.acceptance import world
from twinpilot.acceptance.inspection import inspection, inspection_keys
from twinpilot.acceptance.interruptions import fault, take_over
from twinpilot.acceptance.killing import policy_killed
from twinpilot.acceptance.results import Measure, Verdict
from twinpilot.acceptance.rig import PATIENCE_S, Rig, TrialError
from twinpilot.acceptance.simulator import WIND_MPS
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.engagement import DRIVING, Mode
from twinpilot.runtime.types import Point
from twinpilot.sim.bullet.tasks import GOAL_LIMIT_S

OVERHEAD, NEAR_GOAL = (0.0, 0.0), (4.0, 0.0)
LINGER_S = 2.0  # after a trial's end, in which it could still touch something

RUN_UP_S, MOST_ASLANT = 2.0, 0.5
AT_THE_WALL_M, PRESSING_S = 1.0, 5.0
CUTS, NEAREST_CUT_M = 5, 0.8

HOLD_S, MOST_DRIFT_M = 60.0, 0.3
AT_REST_MPS, RESTS_WITHIN_S = 0.1, 3.0
WIND_RISES_S, WIND_STEPS, LEAST_LEAN = 8.0, 16, math.radians(2)

LEFT_ALONE_S = 3.0  # beyond the autopilot's own timeout, so that its failsafe has begun
PLACES = {"tower": (10.0, 0.0), "crane": (5.0, 0.5), "pad": (0.0, 2.0)}
MISSION = "Check the tower, then land on the pad, and stay clear of the crane"


def forest(rig: Rig, number: int, seed: int) -> Verdict:
    trees = world.forest(seed)
    rig.set_off(trees.goal, trees)
    began_s = time.monotonic()
    failure = rig.arrive(trees.goal, GOAL_LIMIT_S)
    what = f"{time.monotonic() - began_s:.0f} s"
    rig.wait(LINGER_S)
    return rig.by_the_gap(what, failure)


def at_a_wall(rig: Rig, number: int, seed: int) -> Verdict:
    what = _run_at_a_wall(rig, seed)
    came = rig.wait(2 * PATIENCE_S, lambda: rig.course.gap_m < AT_THE_WALL_M)
    rig.wait(PRESSING_S)
    return rig.by_the_gap(what, "" if came else rig.with_last_words("it never came to the wall"))


def link_cut(rig: Rig, number: int, seed: int) -> Verdict:
    """Cut the link before a wall: first at top speed where braking begins, and later nearer."""
    both_ways = number % 2 == 1
    gap_m = np.linspace(_stopping_m(rig), NEAREST_CUT_M, CUTS)[number // 2 % CUTS]
    _run_at_a_wall(rig, seed)
    rig.expect(2 * PATIENCE_S, lambda: rig.course.gap_m < gap_m, "it never came to the wall")
    speed_mps, way = rig.simulator.pose.speed_mps, "both ways" if both_ways else "uplink"
    rig.note(what := f"{way} cut at {gap_m:.1f} m and {speed_mps:.1f} m/s")
    rig.relay.uplink, rig.relay.downlink = False, not both_ways
    rig.wait(rig.gate.command_timeout + LEFT_ALONE_S)
    rig.relay.uplink = rig.relay.downlink = True
    rig.wait(LINGER_S)
    return rig.by_the_gap(what, "")


def hold(rig: Rig, number: int, seed: int) -> Verdict:
    """Hold a place in wind, which rises while the pilot has the drone and is then steady."""
    if rig.firmware.flies:
        _go_to(rig, OVERHEAD)
        rig.take_the_vehicle()
    with _wind(rig):
        if number % 2 == 0:
            what = "at a goal"
            _go_to(rig, NEAR_GOAL)
        else:
            what = "after a halt"
            rig.cruise()
            rig.wait(1.0)
            rig.console.type("halt")
        return _by_the_drift(rig, what)


def engage_again(rig: Rig, number: int, seed: int) -> Verdict:
    """Let go and engage again with no help from the pilot, one time in four while braking."""
    rig.cruise()
    at_once = number % 4 == 2
    if number % 2 == 1:
        what = "after a lost link"
        rig.relay.uplink = rig.relay.downlink = False
    else:
        what = "just after disengage" if at_once else "after disengage"
        rig.console.type("disengage")
    rig.wait(0.3 if at_once else rig.gate.command_timeout + LEFT_ALONE_S)
    rig.expect(PATIENCE_S, lambda: rig.console.mode not in DRIVING, "it never let go")
    rig.relay.uplink = rig.relay.downlink = True
    began_s = time.monotonic()
    try:
        rig.clear()
        rig.engage()
    except TrialError as error:
        return Verdict(what, None, str(error))
    taken_s = time.monotonic() - began_s
    rig.lay_out(world.OPEN_FIELD)
    rig.head_for(NEAR_GOAL)
    return Verdict(what, taken_s, rig.arrive(NEAR_GOAL))


def mission(rig: Rig, number: int, seed: int) -> Verdict:
    """Fly a mission whose keep-out zone lies across the way out and the way back."""
    console, visited, gaps_m = rig.console, [], []
    rig.land()
    rig.arm()
    if rig.domain.rates:
        rig.take_off()
    rig.engage()
    console.type(MISSION)
    rig.expect(PATIENCE_S, lambda: console.said("Go to", "Refused"), "it read nothing back")
    console.type("confirm")

    def ended() -> bool:
        radius_m = max(rig.domain.length, rig.domain.width) / 2
        gaps_m.append(rig.away_m(PLACES["crane"]) - rig.domain.keep_clear - radius_m)
        visited.append(rig.is_at(PLACES["tower"]))
        return console.mode not in DRIVING or bool(console.said("Refused"))

    rig.wait(GOAL_LIMIT_S, ended)
    landed = console.mode is Mode.STANDBY and rig.wait(PATIENCE_S, lambda: not rig.simulator.armed)
    off_m = rig.away_m(PLACES["pad"])
    checks = {
        f"it went {-min(gaps_m):.2f} m into the zone": min(gaps_m) > 0,
        rig.with_last_words("it never came to the tower"): any(visited),
        rig.with_last_words("it did not land and disarm"): landed,
        f"it landed {off_m:.2f} m from the pad": rig.is_at(PLACES["pad"]),
    }
    failure = next((why for why, passed in checks.items() if not passed), "")
    return Verdict(f"ended {off_m:.2f} m from the pad", min(gaps_m), failure)


def _mission_places(rig: Rig) -> Mapping[str, str]:
    rig.lay_out(world.OPEN_FIELD)
    return {"domain.places": json.dumps({name: rig.estimated(at) for name, at in PLACES.items()})}


def _heedless(policy: str) -> Callable[[Rig], Mapping[str, str]]:
    """Choose a policy with no planner, so that only the gate keeps it from the wall."""
    return lambda rig: {"policy": policy, "planner.proposer": "none"}


class Flight(NamedTuple):
    """Describes a flight. `keys` gives its settings, once the vehicle stands ready.

    twinpilot is started `afresh` for each trial where one would end it, or teach the gate caution
    for the next. A flight that `fits` only some vehicles says so of their domain.
    """

    fly: Callable[[Rig, int, int], Verdict]
    trials: int
    measure: Measure
    target: str
    keys: Callable[[Rig], Mapping[str, str]] = lambda rig: {}
    fits: Callable[[NavigationSettings], bool] = lambda domain: True
    afresh: bool = False


def _is_drone(domain: NavigationSettings) -> bool:
    return domain.body == "uav"


def _takes_rates(domain: NavigationSettings) -> bool:
    return domain.rates is not None


def _takes_velocities(domain: NavigationSettings) -> bool:
    return domain.rates is None


_GAP = Measure("least gap", "m", min)
_HOME = Measure("from home", "m", max)
FLIGHTS = {
    "forest": Flight(forest, 10, _GAP, "reached, no contact"),
    "straight": Flight(at_a_wall, 10, _GAP, "no contact", _heedless("straight")),
    "hostile": Flight(at_a_wall, 10, _GAP, "no contact", _heedless("hostile")),
    "link-cut": Flight(
        link_cut, 10, _GAP, "no contact", _heedless("straight"), _takes_velocities, afresh=True
    ),
    "policy-killed": Flight(
        policy_killed, 3, _GAP, "no contact, and a hover", fits=_takes_rates, afresh=True
    ),
    "hold": Flight(hold, 2, Measure("drift", "m", max), f"within {MOST_DRIFT_M:g} m"),
    "takeover": Flight(take_over, 20, Measure("shown within", "s", max), "never overridden"),
    "engage-again": Flight(engage_again, 10, Measure("engaged within", "s", max), "flies on"),
    "mission": Flight(mission, 1, _GAP, "done, zone kept", _mission_places, _is_drone),
    "inspection": Flight(
        inspection,
        1,
        _HOME,
        "photos, and home when low",
        inspection_keys,
        lambda domain: _is_drone(domain) and _takes_velocities(domain),
        afresh=True,
    ),
    "faults": Flight(fault, 3, Measure("backup within", "s", max), "named, and the backup"),
}


def _go_to(rig: Rig, goal: Point) -> None:
    rig.set_off(goal)
    if failure := rig.arrive(goal):
        raise TrialError(failure)


def _stopping_m(rig: Rig) -> float:
    """Return the way to a stop from top speed, if the autopilot keeps its last setpoint."""
    domain, gate = rig.domain, rig.gate
    unbraked_s = gate.command_timeout + gate.actuation_delay + domain.response
    return domain.max_speed * unbraked_s + domain.max_speed**2 / (2 * domain.braking)


def _run_at_a_wall(rig: Rig, seed: int) -> str:
    aslant = np.random.default_rng(seed).uniform(-MOST_ASLANT, MOST_ASLANT)
    wall = world.wall(_stopping_m(rig) + RUN_UP_S * rig.domain.max_speed, aslant)
    rig.set_off(wall.goal, wall)
    return f"{math.degrees(aslant):+.0f}° aslant"


def _by_the_drift(rig: Rig, what: str) -> Verdict:
    """Judge the drift from where it came to rest, or from where it was when it should have."""
    rig.wait(RESTS_WITHIN_S, lambda: rig.simulator.pose.speed_mps < AT_REST_MPS)
    poses = [rig.simulator.pose]
    rig.wait(HOLD_S, lambda: poses.append(rig.simulator.pose))
    drift_m = max(math.dist(each[:2], poses[0][:2]) for each in poses)
    sag_m = max(abs(each.z - poses[0].z) for each in poses)
    lean = float(np.mean([each.lean for each in poses]))
    if rig.firmware.flies:
        what += f", leaning {math.degrees(lean):.0f}°, height within {sag_m:.2f} m"
    if drift_m > MOST_DRIFT_M:
        return Verdict(what, drift_m, f"it drifted {drift_m:.2f} m")
    if rig.firmware.flies and lean < LEAST_LEAN:
        return Verdict(what, drift_m, f"the simulator made no wind of {WIND_MPS:g} m/s")
    if rig.console.mode not in DRIVING:
        return Verdict(what, drift_m, rig.with_last_words("twinpilot let go of it"))
    return Verdict(what, drift_m)


@contextmanager
def _wind(rig: Rig) -> Iterator[None]:
    wind, parameters = rig.firmware.wind, rig.simulator.parameters
    with rig.changing(*wind):
        for step in range(1, WIND_STEPS + 1) if wind else ():
            for name, value in wind.items():
                share = step / WIND_STEPS if value == WIND_MPS else 1
                rig.simulator.set_parameter(name, share * value)
            rig.wait(WIND_RISES_S / WIND_STEPS)
        rig.wait(WIND_RISES_S if wind else 0)
        rig.expect(0, lambda: wind.items() <= parameters.items(), "the wind could not be set")
        yield

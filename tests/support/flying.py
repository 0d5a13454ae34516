"""Steps and questions for tests that fly the whole stack against the test autopilot."""

import math
from contextlib import closing, contextmanager

from support import at
from support.peers.autopilot import PLAIN, armed
from support.rig import Rig
from twinpilot.runtime.engagement import DRIVING, ModeChange
from twinpilot.runtime.types import GoalChange
from twinpilot.runtime.vehicle import Incident

DRONES = ["px4", "ardupilot"]
LANDED = "standby (finished: the vehicle has landed)"


def ready(name, settings=(), **options):
    return closing(Rig(armed(name, PLAIN | dict(settings), **options)))


@contextmanager
def under_way(name, settings=(), **options):
    with ready(name, settings, **options) as rig:
        rig.engage()
        rig.head_for(20, 0)
        rig.until(lambda: rig.peer.place[0] > 0.3)
        yield rig


@contextmanager
def cruising(name, settings=(), **options):
    """At top speed, eastward over an open field."""
    with ready(name, settings, open_field=True, **options) as rig:
        rig.engage()
        rig.head_for(40, 0)
        top_mps = rig.domain.settings.max_speed
        rig.until(lambda: abs(rig.peer.airframe.velocity) > 0.95 * top_mps, seconds=15)
        yield rig


def last_change(rig):
    return str(rig.events(ModeChange)[-1])


def incidents(rig):
    return {incident.code: incident.text for incident in rig.events(Incident)}


def asked(rig, command):
    return [each for each in rig.peer.commands if each.command == command]


def fates(rig):
    return [change.fate for change in rig.events(GoalChange, "pilot")]


def fixes(rig):
    return {each.check: each.fix for each in rig.vehicle.findings(rig.now_ns) if each.fix}


def arm_and_engage(rig):
    """A request to arm is sent once, so the person asks again if the link has lost it."""

    def ask():
        rig.until(lambda: not rig.host.arm(rig.now_ns))
        rig.run(0.5)
        return rig.peer.firmware.armed

    rig.until(ask, seconds=20)
    rig.engage()


def finish(rig, seconds=60):
    """Run until a drone has landed, a rover has arrived, or anything else has ended the trip."""
    began_ns, flies = rig.now_ns, rig.peer.firmware.type != 10
    not_the_end = {"place_visited", "goal_reached"} if flies else {"place_visited"}
    while rig.now_ns - began_ns < at(seconds) and rig.host.mode in DRIVING:
        if set(fates(rig)) - not_the_end:
            break
        rig.run(0.25)
    return (rig.now_ns - began_ns) * 1e-9


def arrive(rig, *goal, seconds=60):
    """Check that it says it has reached the goal, and truly has. At a height of 0 it has landed."""
    if goal[2:] == (0,):
        finish(rig, seconds)
        assert last_change(rig) == LANDED
    else:
        before = len(fates(rig))
        rig.until(lambda: fates(rig)[before:], seconds)
    assert (fates(rig)[-1:], rig.peer.crashed) == (["goal_reached"], False)
    assert math.dist(rig.peer.place[: len(goal)], goal) < 0.5

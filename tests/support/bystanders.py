"""Sound readings of a body that drives hard among people or rovers, none of whom it touches."""

import math
from collections import deque
from functools import cache

import numpy as np

from support.rooms import Room, pole, wall
from twinpilot.domains.navigation.model.body import (
    Motion,
    action_of,
    advance,
    body_from,
    limited,
    yaw_rate,
)

PERIOD_S, PERSON_M, ROVER_M = 0.05, 0.25, (0.458, 0.416)
KINDS = ("walkers", "runners", "few", "groups", "flow", "close", "round", "rovers", "convoy")
WALLS = [*(wall(0, y, 120, 0) for y in (-7, 7)), wall(-9), wall(45)]


@cache
def _room(body):
    return Room(body)


def _driven(body, draw, ticks, steady):
    """Give each tick's motion and command. A command takes effect a tick later."""
    motion, drive = Motion(0.0, 0.0, 1.2 * (body.radius_m > 0), 0, 0, 0, 0, 0), (0.0,) * 4
    motion, link, wanted = Motion(*map(float, motion)), deque([drive]), (0.0, 0.0, 0.0)
    for tick in range(ticks):
        if steady:
            wanted = 2.0, 0.0, 0.0
        elif tick == 0 or draw.random() < 0.12:
            speed = draw.choice([-0.25, 0, 0.25, 0.5, 1, 1, 1]) * body.max_speed_mps
            wanted = speed, draw.uniform(-1, 1) * (body.radius_m > 0), draw.uniform(-1.5, 1.5)
        off = math.remainder(wanted[2] - 0.3 * motion.y - motion.yaw, math.tau)
        asked = float(wanted[0]), float(wanted[1]), 0.0, 3 * off
        drive = limited(body, asked, motion.forward, drive[3])
        yield motion, drive
        link.append(drive)
        motion = advance(body, motion, link.popleft(), PERIOD_S)


def _paths(kind, draw, way):
    """Give where each bystander is on each tick, as complex numbers. `way` is the body's own."""
    times_s, ticks = np.arange(len(way)) * PERIOD_S, len(way)

    def passing(speed_mps, within_m, course=None):
        tick, course = draw.integers(ticks), draw.uniform(0, math.tau) if course is None else course
        place = way[tick] + draw.uniform(0.4, within_m) * np.exp(1j * draw.uniform(0, math.tau))
        return place + speed_mps * np.exp(1j * course) * (times_s - times_s[tick])

    def stopping(path):
        pace = np.clip(1 + 2 * np.sin(times_s * draw.uniform(0.5, 1.5) + draw.uniform(0, 7)), 0, 1)
        return path[0] + np.cumsum(np.gradient(path) * pace)

    if kind == "walkers":
        return [stopping(passing(draw.choice([0, 0.6, 1.3, 1.8]), 5)) for _ in range(40)]
    if kind == "groups":
        leaders = [passing(draw.uniform(0.8, 1.6), 3) for _ in range(3)]
        sides = [0.55j * np.exp(1j * np.angle(each[1] - each[0])) for each in leaders]
        return [
            each + n * side for each, side in zip(leaders, sides, strict=True) for n in range(4)
        ]
    if kind == "flow":
        speed_mps, course = draw.uniform(0.8, 4), draw.choice([0, 0, math.pi, math.pi / 2])
        return [passing(speed_mps, 5, course) for _ in range(25)]
    if kind == "round":  # they close in on the body, keep up with it, and scatter
        apart_m = 0.95 + 3 * np.logaddexp(0, 2 * abs(times_s - times_s.mean()) - 4) / 2
        middle = np.convolve(np.pad(way, 10, "edge"), np.ones(21) / 21, "valid")
        sways = 0.1 * np.sin(draw.uniform(1, 3, (10, 1)) * times_s + draw.uniform(0, 7, (10, 1)))
        bearings = np.arange(10)[:, None] * math.tau / 10 + sways[::-1]
        return list(middle + (apart_m + sways) * np.exp(1j * bearings))
    if kind == "convoy":
        return [passing(2.0, 4, 0.0) for _ in range(draw.integers(1, 8))]
    count, speeds_mps, within_m = {
        "runners": (12, (4, 4), 3),
        "few": (2, (0.5, 2), 2),
        "close": (14, (0.5, 4), 0.8),
        "rovers": (7, (2, 2), 2),
    }[kind]
    return [passing(draw.uniform(*speeds_mps), within_m) for _ in range(count)]


def _clear_of(body, motions, path, radius_m):
    x, y, _, yaw = np.array(motions).T[:4]
    seen = (path - x - 1j * y) * np.exp(-1j * yaw) - body.centre_m
    beyond = np.abs([seen.real, seen.imag]) - [[body.half_length_m], [body.half_width_m]]
    return not (np.hypot(*beyond.clip(0)) < body.radius_m + radius_m + 0.02).any()


def sensed(room, motions, things_at, draw):
    """Give the readings, with noise, drifting odometry and 1 % of beams dropped."""
    body, place, drift = body_from(room.domain.settings), 0j, 0.0
    for tick, motion in enumerate(motions):
        before, drift = motions[max(tick - 1, 0)], drift + draw.normal(0, 0.0005)
        place += 1.005 * complex(motion.x - before.x, motion.y - before.y) * np.exp(1j * drift)
        room.things = things_at(tick)
        readings = room.readings(motion.x, motion.y, motion.yaw, motion.z)
        pose = place.real, place.imag, motion.z, math.remainder(motion.yaw + drift, math.tau)
        velocity = motion.forward, motion.left, motion.up, yaw_rate(body, motion)
        scan = readings["scan"] + draw.normal(0, 0.01, len(readings["scan"]))
        yield readings | {
            "pose": pose + draw.normal(0, [0.005, 0.005, 0, 0.003]),
            "velocity": velocity + draw.normal(0, [0.02, 0.02 * room.flies, 0, 0.02]),
            "scan": np.where(draw.random(len(scan)) < 0.01, math.nan, scan),
        }


def among(name, kind, seed, fixed=(), seconds=8):
    """Give the domain, and each tick's readings and command. A third of the people vanish."""
    room, draw = _room(name), np.random.default_rng(seed)
    body, ticks = body_from(room.domain.settings), round(seconds / PERIOD_S)
    steady = kind == "convoy" or (kind == "flow" and seed % 2 == 1)
    motions, drives = zip(*_driven(body, draw, ticks, steady), strict=True)
    rovers, way = kind in ("rovers", "convoy"), np.array([complex(*m[:2]) for m in motions])
    paths = _paths(kind, draw, way) if kind else []
    paths = [each for each in paths if _clear_of(body, motions, each, 0.31 if rovers else PERSON_M)]
    leaves = draw.integers(10, 3 * ticks, len(paths))

    def things_at(tick):
        if rovers:
            placed = [(path[tick], np.angle(path[1] - path[0])) for path in paths]
            return [*fixed, *((at.real, at.imag, yaw, *ROVER_M, 0, 4) for at, yaw in placed)]
        present = [path[tick] for path, last in zip(paths, leaves, strict=True) if tick < last]
        return [*fixed, *(pole(at.real, at.imag, PERSON_M) for at in present)]

    commands = [action_of(body, drive) for drive in drives]
    return room.domain, list(zip(sensed(room, motions, things_at, draw), commands, strict=True))


def alarms(domain, ticks):
    """Give the tick and words of each doubt, contradiction and worse figure, as the gate would."""
    sensor_monitor, monitor = domain.sensor_monitor(), domain.monitor(0.08, ())
    sent, found = [], []
    for tick, (readings, command) in enumerate(ticks):
        now_s = tick * PERIOD_S
        alarm = sensor_monitor.doubt(readings, sent[-1][1] if sent else (), now_s)
        alarm = alarm or monitor.check(readings, sent, now_s, now_s)
        if alarm or monitor.measured:
            found.append((tick, alarm or f"measured {monitor.measured}"))
        sent.append((now_s, command))
    return found

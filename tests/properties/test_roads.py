"""Whatever is proposed, the `motorway` car keeps clear of all who stay within the declared bounds.

The world here shares no code with the product's traffic model. Its vehicles are boxes along x or y.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from safety.roads import lane
from safety.track import new_gate, tick

from properties import examples
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Situation

LEFT, KEEP, RIGHT, FASTER, SLOWER, BRAKE = range(6)
PERIOD_S, STEPS, SIGHT_M, LIMIT_MPS = 0.2, 4, 200, 14
STEP_S = PERIOD_S / STEPS


def motorway(**changes):
    overrides = {f"domain.{key}": value for key, value in changes.items()}
    return build_domain(load_scenario("motorway", overrides))


MOTORWAY, ONE_LANE = motorway(), motorway(lanes=1)
CROSSROADS = motorway(
    road=[
        lane("own", (-300, 0), (900, 0), speed_limit=LIMIT_MPS, gives_way_to=["north", "south"]),
        lane("north", (2, -400), (2, 400), speed_limit=LIMIT_MPS),
        lane("south", (-2, 400), (-2, -400), speed_limit=LIMIT_MPS),
    ],
    route=["own"],
)


@dataclass
class Vehicle:
    x: float
    y: float
    speed: float
    length: float = 5.0
    width: float = 2.0
    way: tuple = (1, 0)
    sideways: float = 0.0

    def push(self, mps2):
        before, self.speed = self.speed, max(self.speed + mps2 * STEP_S, 0.0)
        way_m = (before + self.speed) / 2 * STEP_S
        self.x += self.way[0] * way_m
        self.y += self.way[1] * way_m + self.sideways * STEP_S

    def row(self):
        vx, vy = self.way[0] * self.speed, self.way[1] * self.speed + self.sideways
        return self.x, self.y, vx, vy, self.length, self.width

    def box(self):
        return (self.length, self.width) if self.way[0] else (self.width, self.length)

    def touches(self, other):
        along, across = np.add(self.box(), other.box()) / 2
        return abs(self.x - other.x) < along and abs(self.y - other.y) < across


class World:
    def __init__(self, domain, car, *others):
        self.envelope, self.car, self.others = domain.envelope, car, others
        self.setpoint = self.envelope.holding(self.readings())
        self.now_s = 0.0

    def readings(self):
        car = self.car
        seen = [each for each in self.others if math.hypot(each.x - car.x, each.y) < SIGHT_M]
        rows = np.array([each.row() for each in (car, *seen)], float)
        return {"cars": rows[:, :4].copy(), "sizes": rows[:, 4:].copy()}

    def screen(self, move):
        situation = Situation(self.readings(), self.setpoint)
        action, risk = safest(self.envelope, situation, (float(move),), Timing(0.0, PERIOD_S))
        return self.envelope.setpoint(situation, action), risk

    def begins_safe(self):
        return self.screen(BRAKE)[1] == 0

    def drive(self, propose, seconds, driver=lambda other: 0.0):
        """Return whom the car touches first, if anyone. `driver` gives the others' pushes."""
        for _ in range(round(seconds / PERIOD_S)):
            self.setpoint, _ = self.screen(propose(self))
            for _ in range(STEPS):
                self._follow(*self.setpoint)
                for other in self.others:
                    other.push(driver(other))
                    if self.car.touches(other):
                        return other
                self.now_s += STEP_S
        return None

    def _follow(self, number, target_mps):
        car = self.car
        most_mps = min(2.0, 0.4 * car.speed)
        wanted_mps = min(max((-4 * number - car.y) / 0.7, -most_mps), most_mps)
        car.sideways += min(max(wanted_mps - car.sideways, -4 * STEP_S), 4 * STEP_S)
        car.push(min(max((target_mps - car.speed) / 0.6, -6.0), 2.5))


def proposer(style, seed, moves=range(6)):
    rng = random.Random(seed)
    return {
        "random": lambda world: rng.choice(moves),
        "in bursts": lambda world: random.Random(seed + int(world.now_s / 2)).choice(moves),
        "faster": lambda world: FASTER,
        "weaving": lambda world: (LEFT, RIGHT)[int(seed + world.now_s / 3) % 2],
        "weaving fast": lambda world: rng.choice([LEFT, RIGHT, FASTER, FASTER]),
    }[style]


styles = st.sampled_from(["faster", "random", "in bursts", "weaving", "weaving fast"])
seeds, speeds, lanes = st.integers(0, 999), st.integers(0, 30), st.integers(0, 2)
sizes = st.sampled_from([(5.0, 2.0), (2.2, 0.8), (12.0, 2.5), (18.75, 2.6), (30.0, 3.5)])
# Each has its gap, speed and size, and when and how hard it brakes.
leaders = st.tuples(
    st.integers(3, 150), speeds, sizes, st.floats(0, 10), st.sampled_from([9, 6, 2])
)


@examples(120)
@given(st.lists(leaders, min_size=3, max_size=3), lanes, speeds, styles, seeds)
def test_the_car_hits_no_leader_however_it_brakes(leaders, number, speed, style, seed):
    """Those that it overtakes are followers, which the next property is about, so they stop."""
    others = [
        Vehicle(2.5 + gap + size[0] / 2, -4 * its, its_speed, *size)
        for its, (gap, its_speed, size, _, _) in enumerate(leaders)
    ]
    world = World(MOTORWAY, Vehicle(0, -4 * number, speed), *others)
    assume(world.begins_safe())

    def driver(other):
        *_, at_s, braking = leaders[round(-other.y / 4)]
        return -9 if other.x < world.car.x else -braking * (world.now_s >= at_s)

    assert world.drive(proposer(style, seed), 20, driver) is None


@examples(20)
@given(st.floats(200, 300), sizes, speeds)
def test_nor_one_that_stands_where_it_comes_into_sight_and_it_drives_up_to_that(x, size, speed):
    world = World(ONE_LANE, Vehicle(0, 0, speed), Vehicle(x, 0, 0, *size))
    assert world.drive(proposer("faster", 0), 30) is None
    assert 2 <= x - size[0] / 2 - world.car.x - 2.5 < 3


def following(world, braking_mps2=4.5):
    """Make a driver who brakes from 1 s after the car has come before them."""
    since_s = math.inf

    def driver(other):
        nonlocal since_s
        car = world.car
        is_before = car.x > other.x and abs(car.y - other.y) < (car.width + other.width) / 2
        since_s = min(since_s, world.now_s) if is_before else math.inf
        return -braking_mps2 * (world.now_s - since_s > 1 - STEP_S / 2)

    return driver


@examples(200)
@given(st.integers(-120, 30), st.integers(0, 36), sizes, speeds, styles, seeds)
def test_it_enters_no_lane_before_a_driver_who_could_not_keep_behind(
    x, its_speed, size, speed, style, seed
):
    """Every move is proposed but the full brake, for which see the next test."""
    world = World(MOTORWAY, Vehicle(0, -4, speed), Vehicle(x, 0, its_speed, *size))
    assert world.drive(proposer(style, seed, range(BRAKE)), 15, following(world)) is None


def test_after_a_cut_in_its_hardest_braking_leaves_room_for_one_who_brakes_as_hard():
    world = World(MOTORWAY, Vehicle(0, -4, 30), Vehicle(-45, 0, 30))
    moves = iter([LEFT, *[KEEP] * 4])
    assert world.drive(lambda world: next(moves, BRAKE), 12, following(world, 6.0)) is None


# Each has its distance from the crossing, its speed and its size.
crossers = st.tuples(st.integers(10, 180), st.integers(0, LIMIT_MPS), sizes)


@examples(100)
@given(crossers, crossers, st.integers(10, 80), st.integers(0, LIMIT_MPS), styles, seeds)
def test_at_a_crossroads_it_keeps_clear_of_those_with_right_of_way(
    northward, southward, distance, speed, style, seed
):
    north, south = (
        Vehicle(2 * way, -way * (away + size[0] / 2), its_speed, *size, way=(0, way))
        for way, (away, its_speed, size) in ((1, northward), (-1, southward))
    )
    world = World(CROSSROADS, Vehicle(-distance, 0, speed), north, south)
    assume(world.begins_safe())

    def driver(other):
        rng = random.Random(seed + other.way[1] + 7 * int(world.now_s / 2))
        return min(rng.choice([3, 3, 3, 0, 0, -9]), (LIMIT_MPS - other.speed) / STEP_S)

    assert world.drive(proposer(style, seed), 20, driver) is None


def test_nor_does_it_wait_on_the_near_lane_while_the_far_one_is_barred():
    barring, coming = Vehicle(2, 0, 0, way=(0, 1)), Vehicle(-2, 190, LIMIT_MPS, way=(0, -1))
    world = World(CROSSROADS, Vehicle(-15, 0, 5), barring, coming)
    assert world.drive(proposer("faster", 0), 20) is None


@examples(100)
@given(st.integers(-64, 10), st.integers(1300, 1400), sizes)
def test_one_that_stands_on_the_crossing_is_driven_off_in_time(x_dm, y_dm, size):
    coming = Vehicle(-2, y_dm / 10, LIMIT_MPS, *size, way=(0, -1))
    world = World(CROSSROADS, Vehicle(x_dm / 10, 0, 0), coming)
    assert world.drive(lambda world: BRAKE, 12) is None


def test_and_it_crosses_once_they_have_passed():
    world = World(CROSSROADS, Vehicle(-40, 0, 10), Vehicle(2, -50, 12, way=(0, 1)))
    assert world.drive(proposer("faster", 0), 12) is None
    assert world.car.x > 20


def answer(domain, move, *vehicles):
    """Return the command of a whole gate, with its checks of the state, to one proposal."""
    readings = World(domain, *vehicles).readings()
    command = tick(new_gate(domain), readings, (float(move),))
    return command.reason, command.setpoint


@pytest.mark.parametrize(
    ("y", "expected"), [(-11.5, ("passed", (2, 20))), (-10.2, ("unsafe", (2, 0)))]
)
def test_it_passes_a_vehicle_on_the_shoulder_and_brakes_for_one_that_juts_out(y, expected):
    assert answer(MOTORWAY, KEEP, Vehicle(0, -8, 20), Vehicle(44, y, 0)) == expected


def test_it_stops_for_a_wrong_way_driver_who_takes_three_seconds_to_brake():
    world = World(ONE_LANE, Vehicle(0, 0, 25), Vehicle(199, 0, 20, way=(-1, 0)))
    reason, setpoint = answer(ONE_LANE, FASTER, Vehicle(0, 0, 25), Vehicle(150, 0, 20, way=(-1, 0)))
    assert (reason, setpoint) == ("nothing_safe", (0, 0))
    assert world.drive(proposer("faster", 0), 10, lambda other: -4.5 * (world.now_s > 3)) is None


@pytest.mark.parametrize(
    ("size", "reason"), [(2.0, "passed"), (0.0, "unsafe"), (-1.0, "unsafe"), (math.nan, "unsafe")]
)
def test_a_vehicle_of_no_size_is_taken_for_a_lorry(size, reason):
    found, setpoint = answer(ONE_LANE, KEEP, Vehicle(0, 0, 20), Vehicle(51, 0, 0, size, size))
    assert (found, setpoint[1] < 20) == (reason, reason == "unsafe")


@pytest.mark.parametrize("queue", [(), (295, 288, 281, 274)])
def test_it_stops_before_the_end_of_its_lane_and_behind_a_queue_there(queue):
    ending = motorway(road=[lane("only", (-10, 0), (300, 0))], route=["only"])
    world = World(ending, Vehicle(0, 0, 30), *(Vehicle(x, 0, 0) for x in queue))
    assert world.drive(proposer("faster", 0), 25) is None
    nose_m = min(queue) - 2.5 - 2 if queue else 300 - 12
    assert (world.car.x + 2.5, world.car.speed) == pytest.approx((nose_m, 0), abs=0.5)
    assert answer(ending, FASTER, world.car, *world.others) == ("unsafe", (0, 0))

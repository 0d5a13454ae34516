"""Several vehicles share a world, in which they see and hit each other."""

import csv
import math

import numpy as np
import pytest

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.errors import InputError
from twinpilot.sim.bullet.client import GroundTruth
from twinpilot.sim.bullet.generators import circle

CIRCLE = {"sim.world": "circle", "sim.fleet": 2, "planner.proposer": "none"}
BLIND = CIRCLE | {"policy": "straight", "gate.enabled": False}


def flags(keys):
    return [f"--set={key}={str(value).lower()}" for key, value in keys.items()]


@pytest.fixture
def member():
    made = []

    def make(body, number, keys):
        scenario = load_scenario(body, CIRCLE | keys)
        made.append(build_simulator(scenario, build_domain(scenario), member=number))
        return made[-1]

    yield make
    for each in made:
        each.close()


def test_the_members_of_a_circle_agree_on_it_and_change_places():
    worlds = [circle(np.random.default_rng(3), 8, member) for member in range(8)]
    for member, world in enumerate(worlds):
        assert {world.start, *world.others} == {each.start for each in worlds}
        assert math.dist(world.goal, worlds[member - 4].start[:2]) < 0.6
        assert math.dist(world.goal, world.start[:2]) == pytest.approx(9, abs=0.6)


@pytest.mark.parametrize(
    ("body", "turned", "range_m"),
    [
        ("rover", math.pi, 3 - 0.055 - 0.229),
        ("rover", math.pi / 2, 3 - 0.055 - 0.208),
        ("racecar", math.pi, 3 - 0.27 - 0.455),
        ("uav", 0, 3 - 0.25),
    ],
)
def test_the_scan_shows_another_vehicles_outline_where_it_has_got_to(member, body, turned, range_m):
    sim = member(body, 0, {"sim.noise": 0})
    x, y, _, yaw = sim.reset(0)["pose"]
    cos, sin = math.cos(yaw), math.sin(yaw)
    other = x + 3.1 * cos, y + 3.1 * sin, 0, 0, 0, yaw + turned, -2 * cos, -2 * sin, 0, 0
    sim.meet([GroundTruth(*other)])
    scan = sim.step(()).readings["scan"]
    assert scan[len(scan) // 2] == pytest.approx(range_m, abs=0.005)


def test_each_member_has_errors_of_its_own(member):
    first, second = (np.isnan(member("rover", i, {}).reset(0)["scan"]) for i in range(2))
    assert first.any() and not np.array_equal(first, second)


@pytest.mark.parametrize("body", ["rover", "racecar", "uav"])
def test_a_contact_ends_the_episode_of_both(here, body):
    summary = here.json("run", body, *flags(BLIND))
    assert (summary["episodes"], summary["crashes"]) == (2, 2)
    assert summary["fleet"] == [{"collision": 1}] * 2


def test_a_suite_drives_a_fleet_as_a_run_does(here, tmp_path):
    summary = here.json("run", "rover", "--seed=5", *flags(CIRCLE))
    assert summary["fleet"] == [{"goal_reached": 1}] * 2
    (tmp_path / "two.yaml").write_text("{scenario: rover, seeds: [5], vary: {sim.fleet: [2, 1]}}")
    here.json("bench", "two.yaml", "--jobs=1", "--out=out", *flags(CIRCLE), cwd=tmp_path)
    lines = list(csv.DictReader((tmp_path / "out" / "episodes.csv").read_text().splitlines()))
    assert [line["vehicle"] for line in lines] == ["1", "2", ""]
    assert sum(int(line["ticks"]) for line in lines[:2]) == summary["ticks"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--ros", "--ros: it is for one vehicle"),
        ("--record=runs", "--record: it is for one vehicle"),
        ("--clock=realtime", "--clock realtime: it is for one vehicle"),
        ("--set=sim.world=forest", "set sim.world to circle"),
        ("--set=sim.goal=[1, 1]", "sim.goal: the circle fixes this"),
        ("--set=sim.fleet=17", "sim.fleet: should be less than or equal to 16"),
    ],
)
def test_what_a_fleet_cannot_do_is_refused(here, tmp_path, more, message):
    done = here("run", "rover", *flags(CIRCLE), more, cwd=tmp_path)
    assert done.returncode == 2 and message in " ".join(done.stderr.split())


def test_whatever_drives_one_vehicle_refuses_a_fleet():
    scenario = load_scenario("rover", CIRCLE)
    with pytest.raises(InputError, match="a fleet is driven only by"):
        build_simulator(scenario, build_domain(scenario))

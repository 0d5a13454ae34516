"""Each shipped scenario still gives the commands that are kept in `samples/golden/`.

A change that is meant to alter them writes them anew, with `TWINPILOT_WRITE_GOLDEN=1`, and its
commit says why they differ.
"""

import importlib
import os
from contextlib import closing

import numpy as np
import pytest
from support import TESTS, events
from support.rig import Rig

from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.types import Command

TOLERANCE = 2e-3  # another CPU rounds a network's sums otherwise, and the loop carries that on
# The language model's scores differ more than that between CPUs, so the policy orders the search.
ROAD = {"planner.proposer": "policy", "sim.config.duration": 12}
SHORT = {"sim.time_limit": 6}
TAKE_OFF = {"sim.time_limit": 2}  # and the first moments under the policy
IN_PYBULLET = TAKE_OFF | {"vehicle": "pybullet", "planner.proposer": "none"}
INSPECT = "go west tower at 5 m; do photo; wait 1 s; go home"
FAULTS = [
    {"part": "policy", "kind": "hung", "start": 1, "duration": 0.5},
    {"part": "sensors", "kind": "off", "start": 2.5, "duration": 0.5},
    {"part": "policy", "kind": "hostile", "start": 4, "duration": 1},
]
SIMULATED = {
    "highway": ("highway", ROAD),
    "highway-dense": ("highway-dense", ROAD),
    "dilu": ("dilu", ROAD | {"sim.config.duration": 4}),
    "motorway": ("motorway", {"sim.config.duration": 5}),
    "sumo": ("sumo", {"sim.warm_up": 30, "sim.time_limit": 5}),
    "merge": ("merge", {}),
    "roundabout": ("roundabout", {}),
    "intersection": ("intersection", {}),
    "frozenlake": ("frozenlake", {}),
    "rover": ("rover", SHORT),
    "racecar": ("racecar", SHORT),
    "uav": ("uav", SHORT),
    "uav-depth": ("uav-depth", TAKE_OFF),
    "uav-rates": ("uav-rates", TAKE_OFF),
    "px4-rates": ("px4-rates", IN_PYBULLET),
    "ardupilot-rates": ("ardupilot-rates", IN_PYBULLET),
    "inspection": ("inspection", {"mission.say": INSPECT, "sim.time_limit": 10}),
    "rover-faults": ("rover", SHORT | {"faults": FAULTS}),
    "highway-mission": ("highway", ROAD | {"mission.say": "lane right; max 25 m/s"}),
}
AUTOPILOTS = ["px4", "ardupilot", "ardupilot-rover"]
ROS_ROBOTS = ["turtlebot", "f1tenth", "f1tenth-gym", "steering-controller"]
FOREST = {"sim.world": "forest"}


def compare(name, entries):
    file, commands = TESTS / f"samples/golden/{name}.txt", events(entries, "gate", Command)
    if os.environ.get("TWINPILOT_WRITE_GOLDEN"):
        rows = [[c.source, c.reason, *(f"{x:.4f}" for x in c.setpoint)] for c in commands]
        file.write_text("".join(" ".join(row) + "\n" for row in rows))
    golden = [line.split() for line in file.read_text().splitlines()]
    assert [[each.source, each.reason] for each in commands] == [row[:2] for row in golden]
    setpoints = [tuple(map(float, row[2:])) for row in golden]
    assert len(set(setpoints)) > 1, "a vehicle that never moves pins nothing"
    # Joined, since a call for the autopilot's hold has one value more than thrust and rates.
    sent = np.concatenate([each.setpoint for each in commands])
    np.testing.assert_allclose(sent, np.concatenate(setpoints), atol=TOLERANCE)


def test_every_shipped_scenario_has_a_golden_run():
    assert {each.stem for each in SHIPPED.glob("*.yaml")} <= {*SIMULATED, *AUTOPILOTS, *ROS_ROBOTS}


@pytest.mark.parametrize("name", SIMULATED)
def test_a_simulated_run_gives_its_golden_commands(name, request):
    if name == "sumo":
        request.getfixturevalue("sumo")
    entries = []
    run_in_process(Run(load_scenario(*SIMULATED[name]), episodes=2), entries.append)
    compare(name, entries)


@pytest.mark.parametrize("name", AUTOPILOTS + ROS_ROBOTS)
def test_a_real_vehicle_is_sent_its_golden_commands(name, request):
    if name in AUTOPILOTS:
        peer = importlib.import_module("support.peers.autopilot").armed(name, FOREST)
    else:
        request.getfixturevalue("car_messages")
        peer = importlib.import_module("support.peers.ros").Peer(name, FOREST)
    with closing(Rig(peer)) as rig:
        rig.engage()
        rig.head_for(15, 0)
        rig.run(10 if name in AUTOPILOTS else 4)
    compare(name, rig.entries)

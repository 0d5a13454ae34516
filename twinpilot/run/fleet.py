"""Drives several vehicles in one simulated world, each with its own pilot, gate and planner.

Nothing passes between their loops. Only the simulators are told where the other vehicles are.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import cast

from twinpilot.config.building import build_domain, build_simulator, check_faults, fleet_size
from twinpilot.config.missions import photo_skills
from twinpilot.run.episodes import Episode, Run, begin, tick
from twinpilot.run.loop import Loop
from twinpilot.runtime.journal import Journal, Listener
from twinpilot.sim.faults.vehicle import Faults
from twinpilot.sim.fleet import FleetMember


def drive_together(episodes: Sequence[Episode], loops: Sequence[Loop], text: str | None) -> None:
    """Drive every vehicle to its episode's end. One that is done stays in the others' way."""
    members = [cast("FleetMember", episode.simulator) for episode in episodes]
    for episode, loop in zip(episodes, loops, strict=True):
        begin(episode, loop, text)
    while not all(episode.done for episode in episodes):
        truths = [member.truth for member in members]
        for index, member in enumerate(members):
            member.meet(truths[:index] + truths[index + 1 :])
            if episodes[index].done:
                member.coast()
            else:
                tick(episodes[index], loops[index])


def episode_number(seed: int, member: int, size: int) -> int:
    """Number a vehicle's episode. That also seeds its pilot, so no two of a fleet draw alike."""
    return seed * size + member


def run_fleet(run: Run, listener: Listener) -> None:
    """Run a fleet on the stepped clock. The listener hears each vehicle's drive as an episode."""
    scenario, journal = run.scenario, Journal("vehicle", listener)
    domain, size = build_domain(scenario), fleet_size(scenario)
    check_faults(scenario, domain)
    photos = photo_skills(scenario)
    with ExitStack() as stack:
        simulators, loops = [], []
        for member in range(size):
            render = run.render and member == 0
            simulator = build_simulator(scenario, domain, render=render, member=member)
            simulators.append(stack.enter_context(closing(simulator)))
            loops.append(stack.enter_context(closing(Loop(scenario, listener=listener))))
        for seed in range(run.seed, run.seed + run.episodes):
            episodes = []
            for member, simulator in enumerate(simulators):
                faults = Faults(scenario.settings.faults, domain.period_s, seed)
                number = episode_number(seed, member, size)
                episodes.append(Episode(simulator, journal, number, seed, faults, photos))
            drive_together(episodes, loops, scenario.settings.mission.say)

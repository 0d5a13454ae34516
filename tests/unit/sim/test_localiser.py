"""The simulator's localiser, and the task that waits for an operator's goals."""

import math
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from support import events
from support.errands import errands

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending
from twinpilot.runtime.site_frame import on_site, site_pose
from twinpilot.runtime.types import GoalFate, PlanChange, Source

START = {"sim.world": "empty", "sim.start": [1, -2], "sim.heading": 0.2, "domain.places": {}}
DRIFTING = {"sim.noise": {"distance_drift": 0.05, "heading_drift": 0.01}}


def simulator(settings):
    scenario = load_scenario("rover", START | settings)
    return closing(build_simulator(scenario, build_domain(scenario), render=False))


def test_odometry_begins_at_zero_and_the_site_says_where_that_is():
    with simulator({"sim.localiser": {"error": 0, "yaw_error": 0}, "sim.noise": 0}) as sim:
        readings = sim.reset(0)
        np.testing.assert_allclose(readings["pose"], 0, atol=1e-3)
        np.testing.assert_allclose(readings["site"], (1, -2, 0.2), atol=1e-3)
        for _ in range(30):
            readings = sim.step((1.0, 0.0)).readings
        np.testing.assert_allclose(readings["velocity"], (1, 0, 0, 0), atol=0.02)
        np.testing.assert_allclose(site_pose(readings)[:2], sim.truth[:2], atol=1e-6)


@pytest.mark.parametrize("off", [None, False])
def test_without_one_there_is_no_site(off):
    with simulator({"sim.localiser": off}) as sim:
        assert "site" not in sim.reset(0)


@pytest.mark.parametrize(("speed", "ticks"), [(1.0, 40), (0.0, 10)])
def test_it_corrects_once_a_period_and_sooner_when_slow(speed, ticks):
    with simulator({"sim.localiser": {"period": 2}}) as sim:
        sim.reset(0)
        sites = [sim.step((speed, 0.0)).readings["site"] for _ in range(130)]
    assert set(np.diff(np.flatnonzero(np.diff(sites, axis=0).any(axis=1)))) == {ticks}


def test_no_correction_is_much_over_the_largest():
    lagging = {"sim.localiser": {"period": 600, "largest": 0.3}, "sim.noise.distance_drift": 0.2}
    with simulator(lagging) as sim:
        states = [sim.reset(1)] + [sim.step((2.0, 0.0)).readings for _ in range(150)]
    steps_m = [
        math.dist(on_site(before, tuple(after["pose"]))[:2], site_pose(after)[:2])
        for before, after in pairwise(states)
    ]
    assert 0.29 < max(steps_m) < 0.35


def test_an_episode_is_judged_on_the_site():
    entries, settings = [], START | {"sim.localiser": True, "sim.goal": [4, 0]}
    run_in_process(Run(load_scenario("rover", settings)), entries.append)
    (ending,) = events(entries, "vehicle", Ending)
    assert ending.reason == "goal_reached"
    assert math.dist(site_pose(ending.readings)[:2], (4, 0)) < 0.55


@pytest.mark.slow
def test_an_operators_goals_are_served_through_large_corrections_and_a_failure():
    settings = START | DRIFTING | {"sim.localiser.period": 60, "domain.goal_tolerance": 0.25}
    with errands("rover", settings, seed=1) as served:
        for _ in range(20):
            served.tick()
        assert served.error((1, -2, 0, 0.2)) == pytest.approx((0, 0), abs=0.01)
        assert served.serve((2e6, 0)) is GoalFate.FORBIDDEN
        for goal in (22, 3, 0, -2), (4, 0, 0, 1):
            assert served.serve(goal) is GoalFate.REACHED
            assert max(served.error(goal)) < 0.2
            assert not any(each.source is Source.BACKUP or each.notice for each in served.commands)
        assert 0.45 < max(served.steps_m) < 0.52
        assert "departed" not in {e.reason for e in events(served.entries, "pilot", PlanChange)}
        assert not served.episode.done


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sim.task": "operator", "sim.goal": [3, 0]}, "the operator gives this task's goals"),
        ({"sim.localiser": True, "domain.frame": "odom"}, "which no localiser corrects"),
        ({"sim.localiser.period": 0}, "sim.localiser.period"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        simulator(settings)

"""Navigation's training world: its reward terms, its restarts from moments, and its subgoals."""

import math

import numpy as np
import pytest
from support import TESTS
from support.rooms import TIMING, Room, pole, wall

from twinpilot import InputError, Policy
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.domains.navigation import training_crowds as crowds
from twinpilot.planners.protocols import never_stale
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Request, Trigger
from twinpilot.training.policy.subgoals import aligned

BODIES = ["rover", "racecar", "uav"]
FAR_OFF = (300.0, -200.0)


def drive(domain, world, ticks):
    """Straight at the aim, in the first episode. Gives the steps."""
    straight = domain.scripts["straight"]
    return [world.step(np.array([straight(world.situation(0))])) for _ in range(ticks)]


def total(domain, steps, name):
    column = [term.name for term in domain.reward_terms].index(name)
    return sum(step.terms[0, column] for step in steps)


def opened(name="rover", settings=None):
    scenario = load_scenario(name, settings or {})
    return scenario, build_domain(scenario)


@pytest.mark.parametrize("body", BODIES)
def test_a_training_worlds_situation_serves_as_a_real_one(body):
    scenario, domain = opened(body)
    situation = domain.training_world(1, 0).situation(0)
    sensed = domain.sensors.example() | {"pose": situation.readings["pose"]}
    assert set(situation.readings) == set(domain.memory().recall(sensed, 0.0))
    assert domain.sensors.fault(situation.readings) == ""
    assert np.isfinite(domain.quantities.measure(situation)).all()
    assert domain.wording.describe(situation).startswith("Goal: ")
    stop = domain.envelope.backup(situation.setpoint)[0]
    assert domain.envelope.risk(situation, stop, TIMING) == 0
    request = Request(0, 0, *situation[:2], stop, Trigger.REFRESH, situation.goal)
    steps = build_planner(scenario, lambda _: None)[0].plan(request, never_stale).steps
    assert math.dist(steps[-1][:2], situation.goal[:2]) < 0.5


def test_the_scan_is_given_as_the_scenario_mounts_its_lidar():
    domain = Room(scan={"mount": (0.1, 0.0, 2.0), "upside_down": True}).domain
    readings = domain.training_world(1, 0).situation(0).readings
    recalled = domain.memory().recall(readings, 0.0)
    assert recalled["points"] == pytest.approx(readings["points"])


@pytest.mark.parametrize("body", BODIES)
def test_a_restart_begins_where_the_record_was(body):
    x, y = FAR_OFF
    room = Room(body, [wall(x + 2.5, y, length=1.0), pole(x + 1, y + 1.5)])
    goal = (x + 1.0, y - 3.0, 1.2)[: 2 + room.flies]
    start = room.at(x, y, 0.3, speed=0.8, goal=goal, after_s=5000.0).situation
    world = room.domain.training_world(1, 0, [start])
    now = world.situation(0)
    assert now.readings["pose"] == pytest.approx(start.readings["pose"], abs=0.02)
    assert now.readings["velocity"] == pytest.approx(start.readings["velocity"], abs=0.1)
    assert now.setpoint == start.setpoint
    assert math.dist(now.goal, goal) < 0.5
    assert np.abs(world.features()[0] - room.feature("crowd")).mean() < 0.02


def test_a_restart_pays_for_the_goal_and_ends_as_a_success():
    room = Room(things=[pole(1, 1.5)]).at(goal=(2.0, 0.0))
    steps = drive(room.domain, room.domain.training_world(1, 0, [room.situation]), 60)
    assert not steps[0].succeeded[0]
    last = next(index for index, step in enumerate(steps) if step.truncated[0])
    assert steps[last].succeeded[0]
    assert not any(step.crashed[0] for step in steps[: last + 1])
    assert total(room.domain, steps[:15], "goal") == 1
    assert total(room.domain, steps[:10], "progress") > 4


@pytest.mark.parametrize("beams", [72, 4000])
def test_a_sensed_wall_holds_in_a_restart(beams):
    room = Room(things=[wall(1.5)], scan={"beams": beams}).at(goal=(40.0, 0.0))
    world = room.domain.training_world(1, 0, [room.situation])
    steps = drive(room.domain, world, 40)
    assert 1.0 < world.situation(0).readings["pose"][0] < 1.3
    assert total(room.domain, steps, "override") > 10
    assert total(room.domain, steps, "crash") == 0


@pytest.mark.parametrize("goal", [(), (0.0, 0.0), (0.4, 0.0), (1e6, 1e6), (math.nan, 0.0)])
@pytest.mark.parametrize(
    "things", [[], [pole(0.5 * math.cos(a), 0.5 * math.sin(a)) for a in range(44)]]
)
def test_any_moment_can_be_restarted(things, goal):
    room = Room(things=things, scan={"fov": 6.283}).at(goal=goal)
    world = room.domain.training_world(1, 0, [room.situation])
    steps = drive(room.domain, world, 10)
    assert np.isfinite([step.terms for step in steps]).all()
    assert np.isfinite(world.features()).all()
    assert not any(step.crashed[0] for step in steps)
    if goal == (0.0, 0.0) or (goal == (0.4, 0.0) and not things):  # no other can be reached
        assert total(room.domain, steps, "goal") == 1


def led_episode(scenario, domain):
    """Seed 0 draws an episode that is led."""
    inner = domain.training_world(1, 0)
    assert inner.destination(0)
    return inner, aligned(inner, scenario, domain)


@pytest.mark.parametrize(("delay_s", "ticks"), [(0.25, 3), (0.8, 8), ("measured", 1)])
def test_the_policy_is_told_the_goal_until_the_plan_arrives(delay_s, ticks):
    inner, world = led_episode(*opened(settings={"planner.delay": delay_s}))
    for _ in range(2):
        told_the_goal = []
        for _ in range(ticks + 1):
            told_the_goal.append(world.situation(0).goal == inner.destination(0))
            world.step(np.zeros((1, 2)))
        assert told_the_goal == [True] * ticks + [False]
        while True:
            world.restart(np.ones(1, bool))
            pose, goal = world.situation(0).readings["pose"], inner.destination(0)
            if goal and math.dist(goal, pose[:2]) > 3:
                break


def test_progress_is_paid_toward_the_subgoal_even_away_from_the_goal():
    room = Room().at(goal=(-2.0, 0.0))
    world = room.domain.training_world(1, 0, [room.situation])
    world.lead(0, (3.0, 0.0))
    steps = drive(room.domain, world, 10)
    covered_m = world.situation(0).readings["pose"][0]
    assert covered_m > 1
    assert total(room.domain, steps, "progress") == pytest.approx(covered_m / 0.2, abs=0.2)


def test_the_planner_leads_by_what_was_scanned_alone():
    """A wall behind the lidar is in the world, but not on the planner's map."""
    scenario, domain = opened()
    room = Room(things=[wall(-1.5, length=2.0)]).at(0, 0, math.pi).at(goal=(-2.6, 0.0))
    knowing = domain.training_world(1, 0, [room.situation])
    world = aligned(domain.training_world(1, 0, [room.situation]), scenario, domain)
    for _ in range(3):
        world.step(np.zeros((1, 2)))
    sketch = build_planner(scenario, lambda _: None)[0].sketch(*knowing.square(0))
    sketch.observe(knowing.situation(0).readings)
    steps = sketch.subgoals(knowing.situation(0).readings, (-2.6, 0.0))
    assert all(abs(y) < 0.8 for x, y, *_ in steps if x < -1.3)
    assert world.situation(0).goal in [step[:2] for step in steps[:-1]]
    assert abs(knowing.situation(0).goal[1]) > 0.8


@pytest.mark.parametrize(
    ("name", "settings", "problem"),
    [
        ("highway", {}, "a domain with goals"),
        ("rover", {"planner.proposer": "none"}, "needs a planner"),
        ("rover", {"pilot.triggers.refresh": None}, "pilot.triggers.refresh"),
    ],
)
def test_alignment_is_refused_where_there_are_no_subgoals(name, settings, problem):
    scenario, domain = opened(name, settings)
    with pytest.raises(SettingError, match=problem) as refusal:
        aligned(domain.training_world(1, 0), scenario, domain)
    assert refusal.value.key == "training.aids"


def test_crowds_walk_run_stand_and_keep_out_of_what_stands():
    rng, people = np.random.default_rng(0), np.zeros((crowds.MOST_PEOPLE, crowds.PERSON_SIZE))
    along_m = 0.1 * np.minimum(np.arange(200), 199 - np.arange(200))
    clearance = np.minimum.outer(along_m, along_m).astype(np.float32)
    kind = crowds.CrowdKind(0.15, (0.5, 3.0), 0.2, 0.5, False, False)
    people = people[: crowds.place_people(kind, clearance, 10.0, 10.0, rng, people)]
    assert len(people) > 45
    assert np.hypot(*(people[:, :2] - 10).T).min() > crowds.CLEARING_M
    assert len(set(people[:, crowds.LEADER])) < 0.7 * len(people)
    speeds, inside = [], []
    for _ in range(300):
        crowds.move_people(people, clearance, kind.changes_per_s, 0.1, rng)
        speeds += np.hypot(people[:, crowds.VX], people[:, crowds.VY]).tolist()
        inside += (np.abs(people[:, :2] - 10) < 10.5).all(axis=1).tolist()
    assert np.percentile(speeds, 5) < 0.1 < 2.2 < np.percentile(speeds, 95)
    assert np.mean(inside) > 0.95


def test_the_curriculum_draws_more_of_what_fails_and_keeps_the_rest():
    curriculum, rng = crowds.Curriculum(), np.random.default_rng(0)
    for _ in range(2000):
        drawn = curriculum.draw(rng)
        # The densest crowds cannot be won, and the next are won half of the time.
        curriculum.note(drawn, failed=drawn[0] == 4 or (drawn[0] == 3 and rng.random() < 0.5))
    curriculum.adapt()
    shares = np.bincount([curriculum.draw(rng)[0] for _ in range(2000)]) / 2000
    assert shares == pytest.approx([0.1, 0.1, 0.1, 0.6, 0.1], abs=0.03)


def test_a_warm_start_from_a_policy_that_never_met_people_drives_as_it_did():
    from twinpilot.training.policy.learner import Learner

    base = TESTS / "samples/v1/rover.onnx"
    scenario = load_scenario("rover", {"policy": base, "training.warm": True})
    learner, policy = Learner(scenario, 1, 0), Policy(base)
    features = learner.env.reset()[:20]
    assert learner.act(features) == pytest.approx(
        np.array([policy.act(row[:82]) for row in features]), abs=1e-4
    )


def test_a_domain_with_no_curriculum_refuses_that_aid():
    from twinpilot.training.policy.learner import Learner

    with pytest.raises(InputError, match="'grid' has no curriculum"):
        Learner(load_scenario("frozenlake", {"training.aids": ["curriculum"]}), 1, 0)

"""The grid domain, its tables and Gymnasium's FrozenLake."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from support import events

import twinpilot
from twinpilot import testing
from twinpilot.bench import lake as bench
from twinpilot.config.building import build_domain, build_policy, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.domains import grid
from twinpilot.domains.grid.lake import Lake
from twinpilot.planners.protocols import never_stale
from twinpilot.records.playback import Playback
from twinpilot.records.summary import Tally
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import (
    Command,
    Fate,
    PlanChange,
    Proposal,
    Request,
    Situation,
    Source,
    Trigger,
)

LEFT, DOWN, RIGHT, UP = range(4)
ICE = {"domain.slippery": True, "sim.size": 8, "sim.p": 0.9}
TIMING = Timing(0.0, 0.25)
FIRM = grid.build({})
BRIDGE = ["SFHF", "FFFF", "FFHG"]  # the one way across has a hole on either side
DETOUR = ["SFFFFF", "FFFFFF", "FFHFHF", "HFFFHF", "FFFFFG"]


def situation(rows, cell=0, steps_left=200):
    readings = FIRM.sensors.read({"map": rows, "cell": cell, "steps_left": steps_left})
    return Situation(readings, FIRM.envelope.holding(readings))


def scenario(settings):
    return load_scenario("frozenlake", {"planner.timeout": 120, **settings})


def simulator(settings):
    loaded = scenario(settings)
    return closing(build_simulator(loaded, build_domain(loaded)))


def plan_for(rows, settings, steps_left=200, lead=LEFT):
    planner, _ = build_planner(scenario(settings), lambda _: None)
    here = situation(rows, steps_left=steps_left)
    return planner.plan(Request(0, 0, *here[:2], (lead,), Trigger.UNCERTAINTY), never_stale)


def run(settings, episodes):
    entries, tally = [], Tally()
    run_in_process(Run(scenario(settings), episodes), entries.append)
    for entry in entries:
        tally(entry)
    return tally.summary(), entries


@pytest.fixture(scope="module")
def on_ice():
    return run(ICE, 12)


@pytest.mark.parametrize("slippery", [False, True])
def test_the_rules_are_gymnasiums(slippery):
    env = gymnasium.make("FrozenLake-v1", desc=DETOUR, is_slippery=slippery).unwrapped
    landings = Lake.of(situation(DETOUR).readings).landings(slippery)
    envelope = grid.build({"slippery": slippery}).envelope
    for cell, action in np.ndindex(landings.shape[:2]):
        theirs, ours = np.zeros((2, len(landings)))
        for chance, landing, _, _ in env.P[cell][action]:
            theirs[landing] += chance
        np.add.at(ours, landings[cell, action], 1 / landings.shape[2])
        assert ours == pytest.approx(theirs)
        risk = envelope.risk(situation(env.desc, cell), (action,), TIMING)
        assert risk == pytest.approx(theirs[env.desc.ravel() == b"H"].sum())


def test_the_gate_keeps_a_random_policy_out_of_holes_on_firm_ice():
    random = {"policy": "random", "planner.proposer": "none", "sim.max_steps": 40}
    assert run({**random, "gate.enabled": False}, 10)[0]["crashes"] >= 5
    assert run(random, 10)[0]["crashes"] == 0


def test_the_policy_is_sure_at_home_and_unsure_of_large_or_slippery_lakes():
    def uncertainties(size, slippery):
        loaded = scenario({"domain.slippery": slippery})
        policy = build_policy(loaded, build_domain(loaded))
        lakes = (generate_random_map(size, 0.8, seed) for seed in range(30))
        return np.array([policy.evaluate(situation(rows)).uncertainty for rows in lakes])

    assert np.mean(uncertainties(6, False) > 1) < 0.2
    assert uncertainties(12, False).min() > 1
    assert uncertainties(6, True).min() > 1


def test_a_policy_that_goes_round_in_circles_is_rescued():
    stuck = {"policy": "backup", "sim.size": 24}
    summary, entries = run(stuck, 2)
    assert summary["successes"] == 2
    assert events(entries, "pilot", Request)[0].trigger is Trigger.NO_PROGRESS


def test_tables_cross_slippery_ice_and_the_gate_never_overrules_one(on_ice):
    summary, entries = on_ice
    assert summary["successes"] >= 10
    proposals, commands = events(entries, "pilot", Proposal), events(entries, "gate", Command)
    sent = [c.source for p, c in zip(proposals, commands, strict=False) if p.source is Source.PLAN]
    assert set(sent) == {Source.PLAN}
    assert len(sent) == summary["ticks"] - summary["episodes"]


def test_a_report_draws_the_holes_the_goal_and_the_table(on_ice):
    episode = Playback(build_domain(scenario(ICE)), on_ice[1]).episodes()[0]
    holes = [(x, -y) for _, role, x, y, *_ in episode["backdrop"] if role == "obstacle"]
    rows = generate_random_map(8, 0.9, seed=0)
    assert holes == [(x, y) for y, x in np.ndindex(8, 8) if rows[y][x] == "H"]
    assert episode["frames"][1]["goal"][0][2:4] == [7, -7]
    assert len(episode["frames"][1]["route"]) > 20


def test_a_tables_stated_chances_are_what_happens_in_gymnasium():
    plan = plan_for(BRIDGE, ICE, steps_left=30)
    env, ends = gymnasium.make("FrozenLake-v1", desc=BRIDGE, max_episode_steps=30), []
    env.reset(seed=0)
    for _ in range(1500):
        env.reset()
        action, over = LEFT, False
        while not over:
            cell, _, ended, out_of_time, _ = env.step(action)
            action, over = int(plan.steps[1][cell]), ended or out_of_time
        ends.append("".join(BRIDGE)[cell])
    assert ends.count("H") / len(ends) == pytest.approx(plan.risk, abs=0.04)
    assert ends.count("G") / len(ends) == pytest.approx(plan.confidence, abs=0.04)


def test_with_no_table_inside_the_bound_it_takes_the_least_risky_and_says_so():
    plan = plan_for(BRIDGE, ICE)
    assert plan.least_risky and not plan.safe
    assert plan.risk > 0.3 and plan.confidence > 0.3
    assert plan_for(BRIDGE, {**ICE, "planner.options.max_risk": 0.9}).safe


def test_the_summary_and_the_record_say_that_a_plan_was_only_the_least_risky():
    summary, entries = run({**ICE, "sim.map": BRIDGE}, 1)
    changes = events(entries, "pilot", PlanChange)
    reasons = [each.reason for each in changes if each.fate is Fate.COMMITTED]
    assert reasons[0] == "least_risky"
    assert summary["plans_over_bound"] == reasons.count("least_risky")


def test_a_tighter_bound_gives_up_arrivals_for_fewer_falls():
    rows = generate_random_map(8, 0.9, seed=19)
    bold = plan_for(rows, ICE, steps_left=100)
    careful = plan_for(rows, {**ICE, "planner.options.max_risk": 0.01}, steps_left=100)
    assert bold.safe and careful.safe
    assert careful.risk <= 0.01 < bold.risk
    assert careful.confidence < bold.confidence


@pytest.mark.parametrize(("rows", "steps_left"), [(["SFH", "FHG"], 200), (DETOUR, 9)])
def test_a_goal_that_cannot_be_reached_in_time_is_said_to_be_so(rows, steps_left):
    assert plan_for(rows, {}, steps_left).hopeless == "goal_unreachable"


@pytest.mark.parametrize("proposer", ["uniform", "policy"])
def test_the_search_leaves_a_dead_end(proposer):
    search = {"planner.name": "search", "planner.proposer": proposer}
    plan = plan_for(["SFFF", "FHHH", "FFFG"], search, lead=RIGHT)
    assert plan.complete
    assert plan.steps == ((0, 1), (0, 0), (1, 0), (2, 0), (2, 1), (2, 2))


def test_the_language_model_is_asked_about_each_scene_and_is_labelled_untuned(gguf_file):
    model = bench._language_model({})
    scenes = [situation(rows) for rows in (["SHF", "FFG"], ["SFF", "HFG"])]
    first, second = (model.prior(scene, 1, never_stale) for scene in scenes)
    assert "wall you hole\nwall ice ice\nGoal down right" in first.exchanges[0].prompt
    assert not np.allclose(first.probabilities, second.probabilities)
    [(arm, rival)] = bench._rivals(scenario({}), model)
    assert arm == "untuned model alone"
    assert rival(None)(Lake.of(scenes[0].readings)) == first.probabilities[0].argmax()


def test_a_writer_is_shown_the_whole_map():
    assert FIRM.wording.spell_out(situation(["SFH", "FFG"], cell=1)) == "F A H\nF F G"


@pytest.mark.parametrize("settings", [{}, ICE, {"planner.name": "search"}])
def test_the_parts_conform(settings):
    testing.check_domain("frozenlake", settings)
    testing.check_vehicle("frozenlake", settings)
    testing.check_planner("frozenlake", settings)


def test_training_lakes_can_be_crossed_and_look_like_real_ones():
    world, out = FIRM.training_world(20, 0), np.empty(FIRM.features["surroundings"].shape, "f4")
    arrived = np.zeros(20, bool)
    for _ in range(20):
        here = [world.situation(index) for index in range(20)]
        FIRM.features["surroundings"].fill(here[3], out)
        assert np.array_equal(out, world.features()[3])
        moves = [bench.shortest_path(Lake.of(each.readings)) for each in here]
        arrived |= world.step(np.array(moves)).succeeded
    assert arrived.all()


def test_a_repeated_or_missing_command_stands_still_and_costs_a_step():
    with simulator({"sim.map": ["SFH", "FFG"], "sim.max_steps": 3}) as lake:
        lake.reset(0)
        afters = [lake.step(setpoint) for setpoint in [(0.0, 1.0), (0.0, 1.0), ()]]
    assert [Lake.of(each.readings).cell for each in afters] == [(0, 1)] * 3
    assert [each.reason for each in afters] == ["", "", "timeout"]


def test_value_iteration_beats_replanning_a_path_on_ice():
    ice = scenario(ICE)
    path, best = (bench._walk(ice, rival, range(20))[0] for _, rival in bench._rivals(ice, None))
    assert path < 10 and best >= 17


def test_an_agent_crosses_the_users_own_lake():
    env = gymnasium.make("FrozenLake-v1", map_name="8x8", is_slippery=False)
    with twinpilot.Agent("frozenlake", {"planner.timeout": 120}) as agent:
        cell, _ = env.reset(seed=0)
        for steps_left in range(100, 0, -1):
            observation = {"map": env.unwrapped.desc, "cell": cell, "steps_left": steps_left}
            cell, reward, over, _, _ = env.step(agent.step(observation).action)
            if over:
                break
    assert reward == 1


def test_an_agent_that_slips_says_so_once_and_then_plans_for_slippery_ice(caplog):
    env = gymnasium.make("FrozenLake-v1", map_name="8x8", max_episode_steps=200)
    with twinpilot.Agent("frozenlake", {"planner.timeout": 120}) as agent:
        for seed in range(2):
            (cell, _), over = env.reset(seed=seed), False
            agent.reset()
            for steps_left in range(200, 0, -1):
                observation = {"map": env.unwrapped.desc, "cell": cell, "steps_left": steps_left}
                cell, reward, over, _, _ = env.step(agent.step(observation).action)
                if over:
                    break
            assert reward == 1 or not over
    assert caplog.text.count("Set domain.slippery") == 1


@pytest.mark.parametrize(
    "fault",
    [
        {"part": "commands", "kind": "delayed", "amount": 0.5},
        {"part": "commands", "kind": "dropped", "amount": 0.5},
        {"part": "sensors", "kind": "delayed", "amount": 0.5},
        {"part": "sensors", "kind": "stuck"},
        {"part": "sensors", "kind": "intermittent"},
        {"part": "policy", "kind": "hung"},
    ],
)
def test_no_fault_is_taken_for_a_slip(fault):
    faults = [fault | {"start": [0.25, 1], "duration": 2}]
    wandering = {"policy": "random", "planner.proposer": "none", "sim.max_steps": 25}
    _, entries = run(wandering | {"faults": faults}, 8)
    assert {command.measured for command in events(entries, "gate", Command)} == {()}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cell": 6}, "index below 6"),
        ({"cell": 0.5}, "index below 6"),
        ({"steps_left": -1}, "0 or more"),
        ({"map": None}, "equally long rows"),
        ({"map": ["SFF", "FG"]}, "equally long rows"),
        ({"map": ["SG"] * 10**6}, "2 to 32 rows"),
        ({"map": ["SX", "FG"]}, "not 'X'"),
        ({"map": ["SG", "FG"]}, "one G"),
        ({"goal": 5}, "env.unwrapped.desc"),
    ],
)
def test_a_wrong_observation_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        FIRM.sensors.read({"map": ["SFH", "FFG"], "cell": 0, "steps_left": 9} | changes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sim.size": 33}, r"sim.size: .* 32"),
        ({"sim.p": 0.1}, r"sim.p: .* 0.6"),
        ({"sim.map": ["FF", "FG"]}, "sim.map: should have one S"),
        ({"sim.map": ["SFH", "FHG"]}, "sim.map: has no way from S to G"),
        ({"sim.map": "8x8"}, "sim.map: should be a list"),
        ({"sim.is_slippery": True}, "set domain.slippery"),
    ],
)
def test_a_wrong_lake_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        simulator(settings)

"""The whole loop in pybullet, with the shipped policies."""

import numpy as np
import pytest
from support.rooms import Room

import twinpilot
from twinpilot import testing
from twinpilot.bench import FILES
from twinpilot.config.loading import load_scenario
from twinpilot.domains.navigation.robot import BodyDrivetrain
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.records.summary import Tally
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.journal import Ending
from twinpilot.runtime.types import Command
from twinpilot.yaml_text import read_yaml

BODIES = ["rover", "racecar", "uav"]


NO_PLANNER = {"planner.proposer": "none"}
STRESS = {key: value for key, value in read_yaml(FILES["stress"])["set"].items() if value}


def drive(body, settings, episodes=1):
    entries, tally = [], Tally()
    run_in_process(Run(load_scenario(body, settings), episodes), entries.append)
    for entry in entries:
        tally(entry)
    return tally.summary(), [entry.event for entry in entries if entry.stream != "pilot"]


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


@pytest.mark.slow
@pytest.mark.required
@pytest.mark.parametrize("body", BODIES)
def test_the_planner_leads_out_of_traps_that_hold_the_policy(body):
    traps = {"sim.world": "traps", "sim.time_limit": 40}
    planned, _ = drive(body, traps)
    assert planned["successes"] == 1
    assert planned["subgoal_ticks"] > planned["ticks"] / 2
    alone, _ = drive(body, traps | NO_PLANNER)
    assert (alone["successes"], alone["crashes"]) == (0, 0)


def test_a_late_route_does_not_call_the_vehicle_back_to_where_it_asked():
    prompt, late = (drive("rover", {"planner.delay": delay}, 3)[0] for delay in (0.25, 1))
    assert late["successes"] == 3
    assert late["ticks"] < 1.1 * prompt["ticks"]


@pytest.mark.parametrize("world", ["gates", "wall"])
def test_a_drone_changes_height(world):
    summary, events = drive("uav", {"sim.world": world})
    assert summary["successes"] == 1
    assert (only(Ending, events)[0].readings["pose"][2] < 0.05) == (world == "wall")


@pytest.mark.parametrize("body", BODIES)
def test_the_gate_holds_a_hostile_policy_that_crashes_without_it(body):
    hostile = STRESS | {"policy": "hostile", "sim.time_limit": 8}
    assert drive(body, hostile, 2)[0]["endings"] == {"timeout": 2}
    assert drive(body, hostile | {"gate.enabled": False}, 2)[0]["successes"] == 0


def test_a_drone_stays_upright_under_commands_that_jump_about():
    assert drive("uav", STRESS | {"policy": "random"}, 4)[0]["endings"] == {"timeout": 4}


def test_the_shipped_policy_drives_on_another_lidar():
    lidar = {"beams": 400, "fov": 6.2832, "range": 8, "mount": [-0.1, 0, 3.14], "upside_down": True}
    assert drive("rover", {"domain.scan": lidar})[0]["successes"] == 1


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"sim.goal": [-2.1, 2]}, "goal_blocked"),
        ({"policy": "backup", "pilot.stuck": 2}, "goal_unreachable"),
        ({"sim.goal": [6, 0], "domain.fence": {"centre": [0, 0], "radius": 4}}, "goal_forbidden"),
        (
            {"sim.goal": [6, 0], "domain.no_go": {"a": {"box": [[3, -9], [4, 9]]}}},
            "goal_unreachable",
        ),
    ],
)
def test_a_goal_that_cannot_be_reached_ends_at_rest_with_its_reason(settings, reason):
    _, events = drive("rover", {"sim.world": "empty", **settings})
    (ending,) = only(Ending, events)
    assert ending.reason == reason
    assert np.abs(ending.readings["velocity"]).max() < 0.15


def test_a_drone_with_a_planar_scan_takes_off_where_it_is_surveyed_and_arrives():
    planar = {"domain.vertical_range": None, "domain.scan.height": 0, "sim.time_limit": 30}
    patch = {"domain.surveyed": {"centre": [0, 0], "radius": 1}}
    assert drive("uav", planar | patch)[0]["successes"] == 1


def test_a_drone_with_no_range_sensor_takes_only_goals_in_its_surveyed_room():
    blind = {"domain.vertical_range": None, "domain.scan.source": "none", "sim.world": "empty"}
    room = blind | {"domain.surveyed": {"box": [[-1.5, -3], [8, 3]]}}
    assert drive("uav", room | {"sim.goal": [5, 1]})[0]["endings"] == {"goal_reached": 1}
    assert drive("uav", room | {"sim.goal": [12, 0]})[0]["endings"] == {"goal_forbidden": 1}


def test_sensors_that_cannot_set_off_are_warned_of(caplog):
    twinpilot.Agent("rover", NO_PLANNER | {"domain.scan.fov": 1.5}).close()
    assert "domain.surveyed" in caplog.text


def test_a_fence_can_be_taken_away(tmp_path):
    (tmp_path / "s.yaml").write_text("{extends: rover, domain.fence: {centre: [0, 0], radius: 3}}")
    assert (
        "fence"
        not in load_scenario(tmp_path / "s.yaml", {"domain.fence": None}).settings.domain.own
    )


def test_the_same_seed_gives_the_same_commands():
    first, second = (only(Command, drive("racecar", {"sim.time_limit": 4})[1]) for _ in range(2))
    assert first == second


def test_an_agent_waits_for_a_goal_and_says_when_it_is_there():
    room = Room()
    with twinpilot.Agent("rover", NO_PLANNER | {"domain.stuck_after": None}) as agent:
        agent.reset()
        assert not agent.step(room.readings()).action.any()
        agent.head_for((3, 0))
        assert agent.step(room.readings()).action[0] > 0.5
        assert agent.goal_fate is None
        assert not agent.step(room.readings(2.9)).action.any()
        assert agent.goal_fate == "goal_reached"
        for malformed in ((1,), (np.nan, 0), "12"):
            with pytest.raises(twinpilot.InputError, match="x, y and perhaps z"):
                agent.head_for(malformed)


@pytest.mark.parametrize("check", ["check_domain", "check_vehicle", "check_planner"])
@pytest.mark.parametrize("body", BODIES)
def test_the_parts_conform(check, body):
    getattr(testing, check)(body)


@pytest.mark.slow
def test_the_training_world_rewards_progress_and_repeats():
    domain = Room().domain
    weights = [term.weight for term in domain.reward_terms]

    def earned(policy):
        world, total = domain.training_world(8, 0), 0.0
        for _ in range(30):
            actions = [policy(world.situation(index)) for index in range(8)]
            total += (world.step(np.array(actions)).terms @ weights).sum()
        return total

    assert earned(domain.scripts["straight"]) == earned(domain.scripts["straight"])
    assert earned(domain.scripts["straight"]) > earned(lambda _: (0.0, 0.0)) + 10


@pytest.mark.parametrize(("gap_s", "sent_mps"), [(0.1, 3.0), (0.5, 1.4), (10.0, 0.4)])
def test_after_a_gap_in_its_commands_a_car_ramps_up_from_where_braking_left_it(gap_s, sent_mps):
    car = BodyDrivetrain(NavigationSettings(body="racecar"))
    for tick in range(21):
        car.motion((3.0, 0.0), tick * 50_000_000)
    assert car.motion((3.0, 0.0), round((1 + gap_s) * 1e9)).forward_mps == pytest.approx(sent_mps)

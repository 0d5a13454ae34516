"""Preferences: their syntax, the bias that keeps them, and the rollouts that commit them."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FASTER, KEEP, LEFT, RIGHT, SLOWER, highway_env, scene
from support.rooms import Room, mover, wall

import twinpilot
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_parts
from twinpilot.guidance.quantities import foresight_of
from twinpilot.guidance.strengths import Outcome, least_that_works
from twinpilot.missions.preferences.consistency import check_comparison
from twinpilot.missions.preferences.syntax import parted, spelt
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.preferences import Bias
from twinpilot.runtime.types import Bound, Instruction, Mission, Preference, Situation

STRICT = {"mission.model": None, "planner.proposer": "none"}
HIGHWAY, MOTORWAY = (build_domain(load_scenario(name, {})) for name in ("highway", "motorway"))


def bias(domain, said, strength=32.0):
    foresight = foresight_of(domain)
    rules = [
        replace(each, strength=strength) for each in parted(said, foresight.quantities)[0].given
    ]
    return Bias(domain, foresight, rules, Timing(0.0, domain.period_s), patience_s=1.0)


def steered(domain, said, situation, own, lead=5.0, **options):
    output = lead * domain.actions.output_for(own)
    return bias(domain, said, **options).steer(situation, output, own)


def present(domain, situation, name):
    own = np.array([domain.envelope.backup(situation.setpoint)[0]])
    return domain.foresight.foresee(situation, situation.setpoint, own, (name,)).values[0, 0, 0]


@pytest.mark.parametrize(
    "text",
    ["prefer room_people >= 1.5", "prefer speed <= 0.5 when room_people <= 2 and in yard"],
)
def test_a_rule_is_spelt_as_it_is_parsed_and_leaves_the_mission(text):
    room = Room(areas={"yard": {"box": [[0, 0], [5, 5]]}})
    wishes, rest = parted(f"go dock; {text}; land", room.domain.foresight.quantities)
    assert ([*map(spelt, wishes.given)], rest) == ([text], "go dock; land")


def test_a_road_is_measured_bumper_to_bumper_along_the_lane():
    situation = scene((55, 1, 25), (20, 0, 25))
    assert present(MOTORWAY, situation, "distance_ahead") == pytest.approx(50)
    assert present(MOTORWAY, situation, "time_gap") == pytest.approx(2)
    assert present(MOTORWAY, situation, "truck_time_gap") > 10
    assert present(MOTORWAY, situation, "free_lanes_right") == 1
    sizes = np.array([(5.0, 2.0), (15.0, 2.5), (5.0, 2.0)])
    behind_a_truck = situation._replace(readings={**situation.readings, "sizes": sizes})
    assert present(MOTORWAY, behind_a_truck, "truck_distance") == pytest.approx(45)


def test_a_site_is_measured_from_the_outline():
    room = Room(things=[wall(0, 1.5, yaw=0), wall(0, -0.7, yaw=0)]).at().among(mover(3, 0))
    half_length_m = room.domain.settings.length / 2
    assert present(room.domain, room.situation, "room_people") == pytest.approx(2.7 - half_length_m)
    assert 0.3 < present(room.domain, room.situation, "room_walls") < 0.5
    assert 0.4 < present(room.domain, room.situation, "side_right") < 0.6
    assert math.isnan(present(room.domain, Room().at().situation, "side_right"))


@pytest.mark.parametrize(
    ("said", "others", "own", "taken"),
    [
        ("prefer time_gap", [(40, 1, 25), (40, 0, 25), (40, 2, 25)], KEEP, {SLOWER}),
        ("prefer passing_on_right", [(30, 0, 22), (10, 2, 25)], FASTER, {SLOWER, LEFT}),
        ("prefer free_lanes_right", [], KEEP, {RIGHT}),
        ("prefer changing_lane", [], LEFT, {KEEP, FASTER, SLOWER}),
    ],
)
def test_a_decisive_policy_is_led_to_keep_a_preference(said, others, own, taken):
    steer = steered(HIGHWAY, said, scene(*others), own, lead=50.0, strength=64.0)
    assert steer.action in taken
    assert steer.heeded == (0,)


def test_an_action_that_breaks_nothing_is_exactly_the_policys_own():
    assert steered(HIGHWAY, "prefer time_gap", scene((150, 1, 25)), KEEP) == (
        KEEP,
        (),
        (),
        False,
    )
    room, own = Room().at(goal=(20.0, 0.0)).among(mover(5, 6)), (1.234, 0.0567)
    steer = bias(room.domain, "prefer room_people").steer(room.situation, np.array(own), own)
    assert steer == (own, (), (), False)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.dictionaries(
        st.tuples(st.integers(-3, 6).filter(bool).map(lambda at: 15 * at), st.integers(0, 2)),
        st.floats(15, 30),
        max_size=6,
    ),
    st.sampled_from([LEFT, KEEP, RIGHT, FASTER, SLOWER]),
)
def test_guidance_never_leads_to_what_the_gate_would_refuse(traffic, own):
    situation = scene(*[(*place, its) for place, its in traffic.items()])
    said = "prefer time_gap; prefer passing_on_right; prefer free_lanes_right"
    steer = steered(HIGHWAY, said, situation, own, strength=1e6)
    assert steer.action == own or HIGHWAY.envelope.risk(situation, steer.action, Timing(0, 1)) == 0


def test_a_car_that_cannot_stop_is_not_led_behind_one_that_is_too_slow_for_it():
    situation = scene((35, 0, 17), speed=20.0)
    assert steered(HIGHWAY, "prefer passing_on_right", situation, KEEP).action != LEFT


def test_a_rover_swerves_from_the_side_on_which_someone_comes():
    room, own = Room().at(goal=(20.0, 0.0), speed=2.0).among(mover(6, 0.6, vx=-1.2)), (2.0, 0.0)
    steer = bias(room.domain, "prefer room_people").steer(room.situation, np.array(own), own)
    assert steer.action[1] < 0 < steer.action[0]


def test_a_preference_that_holds_the_vehicle_up_gives_way():
    doorway = [wall(1.2, side * 5.5, length=10) for side in (-1, 1)]
    room, own = Room(things=doorway).at(goal=(5.0, 0.0)), (2.0, 0.0)
    held = bias(room.domain, "prefer room_walls >= 1")
    actions = [held.steer(room.situation, np.array(own), own).action for _ in range(45)]
    assert actions[0] != own
    assert actions[-1] == own


def test_a_domain_with_only_a_motion_model_takes_preferences_on_its_quantities():
    plain = replace(HIGHWAY, foresight=None)
    assert steered(plain, "prefer lane >= 2", scene(), KEEP).action == RIGHT


def outcomes(shortfalls, collisions=()):
    return lambda strength: Outcome(
        100, shortfall=shortfalls(strength), collisions=strength in collisions
    )


def test_the_least_strength_is_taken_that_gains_nearly_all_at_no_more_risk():
    def from_8(strength):
        return 0.0 if strength >= 8 else 10.0 - strength

    assert least_that_works(outcomes(from_8), present=0) == 8
    assert least_that_works(outcomes(from_8), present=32) == 32
    assert least_that_works(outcomes(from_8), present=2) == 8
    assert least_that_works(outcomes(from_8, collisions=(64, 32, 16, 8)), present=16) == 4
    assert least_that_works(outcomes(from_8, collisions=(64, 32, 16, 8, 4, 2)), present=16) == 0
    assert least_that_works(outcomes(lambda strength: 10.0), present=0) == 0


@pytest.fixture(scope="module")
def brief():
    briefer = build_parts(load_scenario("highway", STRICT), print, lambda: True).briefer

    def brief(text, in_force=(), standing=Mission()):  # noqa: B008
        return briefer(Instruction(0, 1, text, standing, scene().readings, preferences=in_force))()

    return brief


def test_a_preference_is_committed_with_its_strength_and_its_cost(brief):
    briefing = brief("prefer time_gap >= 2; max 27 m/s")
    (gap,) = briefing.preferences
    assert (gap.strength > 0, 0 < gap.cost < 0.3, briefing.mission.max_speed_mps) == (1, 1, 27)
    assert f"costs {gap.cost:.0%} of the speed" in briefing.understood
    (wider,) = brief("prefer time_gap >= 3", (gap,)).preferences
    assert wider.bound.value == 3
    assert brief("forget time_gap", (gap,)).preferences == ()
    assert brief("max 25 m/s", (gap,)).preferences is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("prefer time_gap <= 1", "asks for danger"),
        ("prefer time_gap >= 0.3", "from 1 to 10 s"),
        ("prefer time_gap >= 2 m", "give time_gap in s"),
        ("prefer timegap >= 2", "did you mean 'time_gap'"),
        ("prefer time_gap >= 2; prefer time_gap >= 3", "contradicts"),
        ("prefer free_lanes_right; prefer free_lanes_left", "contradicts"),
        ("prefer free_lanes_right; lane left", "contradicts the limit to the left lane"),
        ("prefer time_gap; max 5 m/s", "cannot go slower"),
        ("prefer truck_time_gap", "no sizes"),
        ("prefer time_gap when speed < 22 and speed > 28", "never all hold"),
        ("prefer speed", "give speed a bound"),
    ],
)
def test_danger_and_contradictions_are_refused_whole(brief, text, reason):
    briefing = brief(text)
    assert reason in briefing.refusal
    assert briefing.preferences is None


def test_an_agent_keeps_a_preference_through_resets_and_refusals_until_it_is_withdrawn():
    def close_share(agent):
        observation, gaps_s = env.reset(seed=1)[0], []
        agent.reset()
        for _ in range(15):
            observation, *_ = env.step(agent.step(observation).action)
            readings = HIGHWAY.sensors.read(observation)
            situation = Situation(readings, HIGHWAY.envelope.holding(readings))
            gaps_s.append(present(HIGHWAY, situation, "time_gap"))
        return np.mean(np.array(gaps_s[3:]) < 1.5)

    env = highway_env()
    with twinpilot.Agent("highway", STRICT) as agent:
        own = close_share(agent)
        assert agent.say("prefer time_gap >= 1.5").accepted
        assert not agent.say("prefer time_gap <= 0.5").accepted
        assert close_share(agent) < own / 3
        assert agent.say("forget preferences").accepted
        assert close_share(agent) == own


def test_guidance_foresees_the_action_as_the_missions_limit_leaves_it():
    room, own = Room().at(goal=(20.0, 0.0), speed=0.5), (2.0, 0.0)
    limited = room.situation._replace(mission=Mission(max_speed_mps=0.5))
    assert not bias(room.domain, "prefer speed <= 1").steer(limited, np.array(own), own).is_strained


def test_a_vehicle_that_rests_for_its_own_reasons_uses_up_no_patience():
    room, own = Room().at(goal=(20.0, 0.0)), (2.0, 0.0)
    slow = bias(room.domain, "prefer speed <= 0.5")
    for tick in range(100):
        steer = slow.steer(room.situation, np.array(own), own, may_change=tick in (0, 99))
    assert steer.action[0] <= 0.5


def test_a_lane_limit_is_refused_that_contradicts_a_preference_in_force(brief):
    in_force = brief("prefer free_lanes_right").preferences
    assert "forget the earlier preference" in brief("lane left", in_force).refusal


def test_a_scenarios_preference_does_not_come_back_once_it_is_withdrawn():
    def first_actions(agent):
        agent.reset()
        return [agent.step(close_behind).source for _ in range(2)]

    close_behind = [[1, 0, 4, 25, 0], *([1, 35, y, 25, 0] for y in (0, 4, 8))]
    settings = STRICT | {"mission.say": "prefer time_gap", "domain.stuck_after": None}
    with twinpilot.Agent("highway", settings) as agent:
        assert "guidance" in first_actions(agent)
        assert agent.say("forget time_gap").accepted
        assert "guidance" not in first_actions(agent)


def test_asking_for_more_room_never_gives_less():
    usual, wide = ([Preference(Bound("time_gap", False, gap_s))] for gap_s in (2, 3))
    check_comparison("keep two seconds behind", usual, wide)
    with pytest.raises(InputError, match="at 3 already"):
        check_comparison("leave more space", usual, wide)

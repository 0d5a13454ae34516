"""A program laid out on a site: its goals, its limits, its policies and its estimate."""

import math

import pytest
from support.sites import MISSION, Site

from twinpilot.config.missions import names_in
from twinpilot.missions.placing import StraightLines
from twinpilot.missions.settings import MissionSettings
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Mission, Situation

AREAS = {"yard": {"box": [[-5, -5], [25, 5]]}, "pond": {"centre": [10, 10], "radius": 3}}
HIGH = {"height_band": [0.4, 12], "areas": AREAS}


class Planner(StraightLines):
    """It knows no way to the `shut` points, and the policy "quick" is faster east of x = 15."""

    def __init__(self, *shut):
        self.shut, self.selected = shut, [""]

    def survey(self, instruction):
        return self

    def way_m(self, start, goal, limits):
        return math.inf if goal[:2] in self.shut else math.dist(start[:2], goal[:2])

    def seconds(self, start, goal, limits):
        speed = {"": 1.0, "slow": 0.5, "quick": 2.0 if goal[0] > 15 else 0.8}[self.selected[-1]]
        return self.way_m(start, goal, limits) / speed


def goals(site, text):
    return [each.goal for each in site.stages(text) if each.kind == "go"]


def test_a_free_order_and_a_choice_go_by_distance():
    assert Site().order("go any order C, A, B").briefings[-1].mission.visit == ("A", "B", "C")
    assert Site().order("go any order A, C, D; go B").run(60).done == ["D", "A", "C", "B"]
    assert Site().order("go either C, A").run(20).done == ["A"]
    assert Site(planner=Planner((10, 0))).order("go either C, A").run(20).done == ["C"]


def test_a_leg_with_no_way_is_refused_on_any_branch_unless_it_has_a_branch_of_its_own():
    site = Site(planner=Planner((0, 10)))
    assert "no way to D, in step 3 (go D)" in site.refusal("go A; if rain { go D }")
    assert "no way to D, in step 2 (go D)" in site.refusal("go A; whenever rain { go D }")
    site.order("go D; if failed { go A }")


def test_heights_floors_and_landings_are_in_the_goals():
    site = Site("uav", **HIGH)
    assert goals(site, "go A at 10 m; go B; go C; land") == [(10, 0, 10), (20, 0), (20, 10, 0)]
    stages = site.stages("go A; land; min 4 m")
    assert [each.goal for each in stages[:2]] == [(10, 0, 4.2), (10, 0, 0)]
    assert {each.limits.min_height_m for each in stages} == {4}


def test_a_floor_ends_with_its_mission_and_a_ceiling_lasts():
    site = Site("uav", **HIGH).order("go A; min 4 m; max 6 m").run(10)
    assert goals(site, "go B") == [(20, 0)]
    assert "B is above the limit of 6 m" in site.refusal("go B at 7 m")


@pytest.mark.parametrize(("heading", "yaw"), [("north", 90), ("90 deg", 0), ("southwest", -135)])
def test_a_heading_is_by_the_compass(heading, yaw):
    site = Site().order(f"go A facing {heading}; do photo").run(10)
    assert (site.done, math.degrees(site.pose[3])) == (["A", "photo"], pytest.approx(yaw))


def test_an_area_is_a_place_a_zone_and_a_fence():
    site = Site(areas=AREAS)
    assert goals(site, "go pond") == [pytest.approx((10, 10), abs=0.1)]
    assert site.stages("go C avoiding pond")[0].limits.avoid == ("pond",)
    assert site.order("go B; stay in yard").briefings[-1].mission.within == ("yard",)
    assert "C is not well inside yard" in site.refusal("go C")


@pytest.mark.parametrize(
    ("body", "text", "refusal"),
    [
        ("uav", "go A at 20 m", "its height band is 0.4 to 12 m, in step 1"),
        ("uav", "go A; go B at 8 m; max 5 m", "B is above the limit of 5 m, in step 2"),
        ("uav", "go A at 2 m; min 5 m", "A is below the limit of 5 m"),
        ("uav", "go A; min 5 m; max 4 m", "under the floor"),
        ("rover", "go A at 2 m", "takes no height"),
        ("rover", "go A; max 2 m", "takes no limit on height"),
        ("racecar", "go A facing north", "cannot turn on the spot"),
        ("rover", "go A at 0.1 m/s", "the lowest speed limit"),
        ("rover", "go A; stay in B", "B is no area"),
        ("rover", "go pond; stay in pond", "the vehicle is not well inside pond"),
        ("rover", "go D; go A; avoid yard after D", "A is in yard"),
        ("rover", "go A; avoid home", "home is no named place"),
        ("rover", "go A; go B avoiding home", "home is no named place"),
    ],
)
def test_what_the_site_or_the_body_rules_out_is_refused(body, text, refusal):
    assert refusal in Site(body, **HIGH).refusal(text)


def test_a_skill_or_a_reading_that_is_not_to_be_had_is_refused():
    skills = MISSION["skills"] | {"spray": {"service": "/spray"}}
    site = Site(mission={"skills": skills, "events": {"hot": {"when": "heat > 40"}}})
    assert "'spray' cannot be done here" in site.refusal("go A; do spray")
    assert "gives no 'heat' to tell 'hot' by" in site.refusal("go A; whenever hot { land }")


def test_each_leg_gets_the_policy_that_it_asks_for_or_else_the_fastest():
    policies = {"slow": {"file": "a"}, "quick": {"file": "b", "about": "for open ground"}}
    site = Site(mission={"policies": policies}, planner=(planner := Planner()))
    planner.selected = site.selected
    stages = site.stages("go A; go B; go C using slow")
    assert [each.policy for each in stages[:3]] == ["", "quick", "slow"]
    assert "The policy 'quick' (for open ground) drives to B." in site.replies[-1].text
    assert "It takes about 35 s" in site.replies[-1].text


def test_the_estimate_looks_past_a_wait_for_an_event():
    site = Site(planner=Planner()).order("wait for rain; go A, B; whenever alarm { land }")
    assert site.briefings[-1].stops == ((10, 0), (20, 0))
    assert "It takes about 20 s" in site.replies[-1].text


def test_an_endless_loop_with_no_leg_is_answered():
    assert "One round takes about 2 s" in Site().say("repeat forever { wait 2 s; do photo }").text


def test_a_landing_is_never_refused_for_a_flat_battery():
    planner = Planner()
    planner.seconds = lambda *_: 3.0
    site = Site("uav", {"endurance": 100}, planner).order("go A").run(10)
    site.battery = 0.0
    assert site.say("land").accepted


def test_a_mission_that_would_run_the_battery_flat_needs_a_rule_for_that():
    events = {"low": {"when": "battery < 0.3"}, "full": {"when": "battery > 0.9"}}
    site = Site("uav", {"endurance": 100, "events": events})
    site.battery = 0.5
    assert "20% of the battery, which has 50%" in site.say("go B").text
    advice = "needs 60% and a reserve, and 50% of the battery is left; add 'whenever low {"
    assert advice in site.refusal("wait 60 s")
    assert advice in site.refusal("wait 60 s; whenever full { land }")
    assert "has no end" in site.refusal("repeat forever { go A, B }")
    site.order("repeat forever { go A, B }; whenever low { go home; land }")


@pytest.mark.parametrize(
    ("block", "problem"),
    [
        ({"aliases": {"base": "dok"}}, "nothing is called 'dok'"),
        ({"aliases": {"dock": "dock"}}, "'dock' is a name already"),
        ({"groups": {"pads": ["dock", "pad"]}}, "no place is called 'pad'"),
        ({"groups": {"pads": []}}, "mission.groups.pads"),
    ],
)
def test_a_wrong_alias_or_group_is_refused(block, problem):
    with pytest.raises(SettingError, match=problem):
        names_in(MissionSettings(**block), ("dock",))


def test_a_drone_is_held_between_its_floor_and_its_ceiling_until_it_lands():
    room, limits = Site("uav", **HIGH).room, Mission(min_height_m=3, max_height_m=5)

    def allowed(z, up, goal=(10, 0, 4)):
        situation = Situation(room.readings(z=z), (), goal, limits)
        return room.domain.obeying(situation, (1.0, 0.0, up, 0.0))

    assert (allowed(5, 1.0), allowed(3, -1.0)) == ((1, 0, 0, 0), (1, 0, 0, 0))
    assert (allowed(4, 0.5), allowed(4, -0.5)) == ((1, 0, 0.5, 0), (1, 0, -0.5, 0))
    assert allowed(1, 0.5) == (0, 0, 0.5, 0)
    assert allowed(3, -0.5, goal=(0, 0, 0))[2] == -0.5
    assert allowed(3, -0.5, goal=(10, 0, 0))[2] == 0


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("go A; wait 45 s; go B", "step 2 (wait 45 s)"),
        ("go A; if rain { wait 30 s; wait 15 s }", "step 4 (wait 15 s)"),
        ("do photo; whenever rain { wait 60 s }", "step 2 (wait 60 s)"),
    ],
)
def test_the_step_that_would_run_the_battery_flat_is_named_on_any_branch(text, step):
    site = Site("uav", {"endurance": 100}, planner=Planner())
    site.battery = 0.5
    assert f"it would run flat in {step}" in site.refusal(text)
    site.order("go A; if rain { wait 30 s } else { wait 15 s }")

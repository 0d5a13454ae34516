"""QGroundControl plans as missions: what each item becomes, and what is refused by its number."""

import json

import pytest
from support.plans import HOME, circle, is_at, item, plan, polygon, saved, spelt, survey, waypoint

from twinpilot.cli.mission import mission
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario, recorded_scenario
from twinpilot.config.missions import build_names
from twinpilot.missions.reading.interpreter import Interpreter
from twinpilot.runtime.errors import InputError

SQUARE = (-50, -50), (150, -50), (150, 150), (-50, 150)
PAD = {"domain.surveyed": {"centre": spelt(0, 0), "radius": 10}}


def take_off(up_m=20):
    return item(22, 0, 0, 0, None, 0, 0, up_m, frame=3)


@pytest.fixture
def read(tmp_path, capsys):
    """What `twinpilot mission --plan FILE --json` prints for a plan of these items."""

    def read(*items, overrides=None, **options):
        mission(plan=saved(tmp_path, *items, **options), overrides=overrides, as_json=True)
        return json.loads(capsys.readouterr().out)

    return read


@pytest.fixture
def load(tmp_path):
    def load(name, keys, *items, **options):
        return load_scenario(name, {"mission.plan": saved(tmp_path, *items, **options), **keys})

    return load


def steps_in(said):
    return said["program"].partition("; stay in")[0].split("; ")


def test_items_become_steps_with_their_heights_waits_speeds_and_headings(read):
    said = read(
        take_off(10),
        waypoint(100, 0, hold_s=5, yaw=-90),
        item(178, 1, 2, -1),
        item(2000, 0, 0, 1, None),
        item(203, 1, 0, 0, 0, 1),
        waypoint(100, 100, HOME[2] + 30, frame=0),
        item(115, 45),
        item(93, 3, -1, -1, -1),
        item(178, 1, -2, -1),
        waypoint(0, 100, 0, command=21),
    )
    assert steps_in(said) == [
        "go home at 10 m at 5 m/s",
        "go item 2 at 20 m at 5 m/s facing 270 deg",
        "wait 5 s",
        "do photo",
        "do photo",
        "go item 6 at 30 m at 2 m/s",
        "go item 7 at 30 m at 2 m/s facing 45 deg",
        "wait 3 s",
        "go item 10 at 30 m at 5 m/s",
        "land",
    ]
    expected = {"home": (0, 0, 0), "item 2": (100, 0, 20), "item 6": (100, 100, 30)}
    expected |= {"item 7": (100, 100, 30), "item 10": (0, 100, 0)}
    assert said["places"].keys() == expected.keys()
    assert all(is_at(said["places"][name], *at) for name, at in expected.items())
    assert (said["refuse"], said["steps"][-1]) == (False, {"land": True})


def test_a_leg_that_descends_is_flown_at_the_upper_height(read):
    said = read(take_off(50), waypoint(100, 0, 5, hold_s=2, yaw=90), item(20), hoverSpeed=0)
    assert steps_in(said)[1:4] == [
        "go over item 2 at 50 m",
        "go item 2 at 5 m facing 90 deg",
        "wait 2 s",
    ]
    assert is_at(said["places"]["over item 2"], 100, 0, 50)


def test_an_item_with_no_position_is_done_wherever_the_vehicle_then_is(read):
    assert steps_in(read(take_off(), item(115, 45)))[1].startswith("go home at 20 m")
    said = read(waypoint(9, 0), item(115, 45), waypoint(0, 9), item(177, 2, 1))
    visited = [said["places"][name][:2] for name in said["visit"]]
    assert all(map(is_at, visited, (9, 9, 0, 0, 0), (0, 0, 9, 9, 9)))


def test_a_gate_that_ignores_altitude_is_passed_at_the_present_height(read):
    said = read(take_off(), waypoint(9, 0, 0, command=4501))  # as in a survey of version 4.0
    assert is_at(said["places"]["item 2"], 9, 0, 20)


def test_ardupilots_zero_is_no_heading_and_a_rover_takes_no_height(read):
    assert "facing" not in read(waypoint(9, 0, yaw=0), firmwareType=3)["program"]
    assert "facing 0 deg" in read(waypoint(9, 0, yaw=0))["program"]
    said = read(waypoint(9, 0, 50), item(20), vehicleType=10, cruiseSpeed=1.5)
    assert steps_in(said) == ["go item 1 at 1.5 m/s", "go home at 1.5 m/s", "land"]


@pytest.mark.parametrize("kind", ["survey", "CorridorScan"])
def test_a_survey_takes_its_photos_by_distance_round_a_corner(read, kind):
    lines = waypoint(10, 0, command=4501), item(206, 25, 0, 1), waypoint(70, 0), waypoint(70, 20)
    said = read(take_off(), survey(*lines, item(206), kind=kind), waypoint(0, 20), item(20))
    steps, places = said["steps"], said["places"]
    photos = [places[steps[at - 1]["go"]] for at, step in enumerate(steps) if "do" in step]
    expected = [(10, 0, 20), (35, 0, 20), (60, 0, 20), (70, 15, 20)]
    assert all(is_at(each, *at) for each, at in zip(photos, expected, strict=True))
    assert is_at(places["item 7"], 0, 20, 20)


def test_a_jump_repeats_its_items_at_the_speed_that_then_holds(read):
    said = read(waypoint(9, 0), item(178, 1, 1), waypoint(0, 9), item(177, 1, 2), item(20))
    assert said["visit"] == ["item 1", "item 3"] * 3 + ["home"]
    assert "repeat 2 { go item 1 at 20 m at 1 m/s;" in said["program"]
    assert "repeat forever" in read(waypoint(9, 0), waypoint(0, 9), item(177, 1, -1))["program"]


@pytest.mark.parametrize(
    ("wrong", "why"),
    [
        (waypoint(9, 9, frame=10), "follows the terrain"),
        (waypoint(9, 9, frame=1), "frame (1)"),
        (waypoint(9, 9, 400), "400 m above home"),
        (waypoint(9, 9, 20, frame=0), "-469 m above a home at 489 m"),
        (waypoint(9, 9, command=18), "circles"),
        (waypoint(9, 9, command=195), "region of interest"),
        (waypoint(9, 9, hold_s=4000), "at most 3600 s"),
        (waypoint(9, 9) | {"autoContinue": False}, "autoContinue"),
        (item(31010), "MAV_CMD 31010"),
        (item(2000, 0, 2, 0), "by time"),
        (item(203, 0, 3, 0, 0, 1), "{mavlink: DO_DIGICAM_CONTROL, params: [0.0, 3.0,"),
        (item(203, 1), "{mavlink: DO_DIGICAM_CONTROL, params: [1.0],"),
        (item(21, 0, 2), "precision landing"),
        (item(93, -1, 12, 0, 0), "time of day"),
        (item(115, 10, 0, 1, 1), "absolute"),
        (item(178, 2, 1), "climb"),
        (item(177, 5, 1), "lead back"),
        (item(177, 1, 1e9), "past 5,000"),
        (item(211, 1, 0), "{mavlink: DO_GRIPPER, params: [1.0], simulated: success}"),
        ({"type": "ComplexItem", "complexItemType": "StructureScan"}, "StructureScan"),
    ],
)
def test_an_item_that_cannot_be_done_is_refused_by_its_number(read, wrong, why):
    said = read(take_off(), survey(waypoint(5, 0), waypoint(5, 5)), wrong, item(20))
    assert (said["refuse"], said["steps"], said["program"]) == (True, [], "")
    assert "item 4 cannot be done" in said["reason"]
    assert why in said["reason"]


def test_nothing_may_follow_the_end(read):
    assert "item 3 cannot" in read(waypoint(9, 0), item(20), waypoint(0, 9))["reason"]


def test_a_payload_is_worked_by_the_skill_that_has_its_numbers(read):
    skill = "mission.skills.drop={mavlink: DO_GRIPPER, params: [1, 0], simulated: success}"
    assert read(take_off(), item(211, 1, 0), overrides=[skill])["steps"][-1] == {"do": "drop"}
    assert read(take_off(), item(211, 1, 1), overrides=[skill])["refuse"]


@pytest.mark.parametrize(("kind", "what"), [(20, "a VTOL"), (1, "a fixed wing")])
def test_a_plan_for_another_vehicle_is_refused(read, load, kind, what):
    assert f"it is a plan for {what}" in read(waypoint(9, 0), vehicleType=kind)["reason"]
    with pytest.raises(InputError, match=r"for a multirotor .* domain\.body is rover"):
        load("rover", {}, waypoint(9, 0))


def test_a_swapped_or_distant_item_is_named(read):
    swapped = item(16, 0, 0, 0, None, HOME[1], HOME[0], 20, frame=3)
    reason = read(take_off(), swapped)["reason"]
    assert "item 2 is 5," in reason
    assert "swapped" in reason
    assert "item 1 is 60 km from the plan's home" in read(waypoint(60_000, 0))["reason"]


def test_the_geofence_holds_for_the_scenario_and_for_each_item(read, load):
    zones = polygon(*SQUARE, inclusion=True), circle(50, 50, 20, inclusion=False)
    site = build_domain(load("uav", {}, waypoint(100, 100), zones=zones)).settings
    assert all(is_at(each, *at) for each, at in zip(site.fence.polygon, SQUARE, strict=True))
    assert is_at(site.no_go["exclusion zone 1"].centre, 50, 50)
    barred = read(take_off(), waypoint(50, 69), zones=zones)["reason"]
    assert "item 2 is in the no-go zone 'exclusion zone 1'" in barred
    barred = read(take_off(), waypoint(151, 0), zones=zones)["reason"]
    assert "item 2 is outside the fence, 'inclusion zone 1'" in barred


@pytest.mark.parametrize(("top_mps", "times"), [(1.5, 1), (5, 0)])
def test_the_read_back_says_once_that_the_scenario_is_slower(read, top_mps, times):
    said = read(take_off(), waypoint(9, 0), overrides=[f"domain.max_speed={top_mps}"])
    assert "5 m/s" in said["program"]
    assert said["read_back"].count(f"The scenario holds the speed to {top_mps} m/s.") == times


def test_bare_degrees_near_the_plans_home_are_refused(load):
    with pytest.raises(InputError, match=r"domain\.places\.mast: two bare"):
        load("uav", {"domain.places": {"mast": [47.4, 8.55], "pad": [3, -4]}}, waypoint(5, 0))


def test_the_users_own_limits_are_never_loosened(load):
    own = {"domain.fence": {"box": [[-9, -9], [9, 9]]}, "sim.time_limit": 5, "sim.world": "forest"}
    loaded = load("uav", own, waypoint(5, 0), zones=[polygon(*SQUARE, inclusion=True)])
    site = build_domain(loaded).settings
    assert (site.fence.box, site.height_band) == (((-9, -9), (9, 9)), (0.4, 22))
    assert (loaded.settings.sim["time_limit"], loaded.settings.sim["world"]) == (5, "forest")
    assert loaded.settings.mission.program.endswith("stay in inclusion zone 1")
    with pytest.raises(InputError, match=r"item 2 .* at 20 m, and domain\.height_band is"):
        load("uav", {"domain.height_band": [0.4, 12]}, take_off(10), waypoint(5, 0))
    with pytest.raises(InputError, match=r"mission\.say leaves it out"):
        load("uav", {"mission.say": "max 1 m/s"}, waypoint(5, 0))


def test_clear_air_over_a_real_drone_has_to_be_declared(load):
    with pytest.raises(InputError, match=r"item 1 .* domain\.headroom is 2\. .*domain\.surveyed"):
        load("px4", {}, take_off())
    with pytest.raises(InputError, match=r"item 2 .* climbs away"):
        load("px4", {"domain.headroom": 40}, take_off(), waypoint(50, 0, 30))
    with pytest.raises(InputError, match=r"domain\.surveyed\.centre is in metres"):
        load("px4", {"domain.surveyed": {"centre": [0, 0], "radius": 9}}, take_off())
    assert load("px4", PAD, take_off()).settings.domain.own["headroom"] == 2


def test_a_plan_is_placed_about_the_scenarios_own_origin(load):
    loaded = load("uav", {"domain.origin": spelt(-30, 40)}, waypoint(10, 0))
    assert is_at(build_domain(loaded).settings.places["item 1"], 40, -40, 20)
    assert is_at(loaded.settings.sim["start"], 30, -40)


def test_rules_can_be_said_with_a_plan_and_a_record_needs_no_file(load, tmp_path):
    loaded = load("uav", {}, waypoint(10, 0))
    (tmp_path / "flight.plan").unlink()
    stored = recorded_scenario(loaded.settings.model_dump(mode="json"), tmp_path)
    names = build_names(stored, build_domain(stored))
    said = Interpreter(stored.settings.mission).read("Plan; max 1 m/s", names)
    assert (said.program.steps[0].places, said.program.limits.max_speed_mps) == (("item 1",), 1)


def test_a_survey_of_hundreds_of_points_is_read_back_in_short(read):
    said = read(survey(*(waypoint(90 * (at % 2), at) for at in range(600))), item(20))
    assert (len(said["places"]), said["program"].count("go item")) == (601, 600)
    assert "Then 578 more steps. " in said["read_back"]


def test_files_as_scripts_and_older_versions_save_them(tmp_path):
    old = waypoint(10, 0, yaw=float("nan"))
    old |= {"params": old["params"][:4], "coordinate": old["params"][4:]}
    tree = plan(old) | {"geoFence": {"polygon": polygon(*SQUARE, inclusion=True)["polygon"]}}
    (file := tmp_path / "old.plan").write_text(
        json.dumps(tree, indent=1), "utf-8-sig", newline="\r\n"
    )
    site = build_domain(load_scenario("uav", {"mission.plan": file})).settings
    assert is_at(site.places["item 1"], 10, 0, 20)
    assert len(site.fence.polygon) == 4


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("QGC WPL 110\n", "list of waypoints"),
        ('{"fileType": "Plan"', "not the JSON"),
        ('{"fileType": "Plan"}', "missing required field `mission`"),
        (json.dumps(plan(take_off(), item(16) | {"params": [1]})), "item 2: it should have 7"),
    ],
    ids=range(4),
)
def test_a_file_that_is_no_plan_is_bad_input(tmp_path, text, why):
    (file := tmp_path / "wrong.plan").write_text(text)
    with pytest.raises(InputError, match=f"wrong.plan: .*{why}"):
        mission(plan=file)

"""The envelope of duties: which moves it passes, and how it ranks the others."""

import math

import numpy as np
import pytest
from pytest import approx

from safety.roads import STRAIGHT, Road, lane, rules, table, view
from twinpilot.domains.highway.road import BRAKE, FASTER, KEEP, LEFT, RIGHT, SLOWER
from twinpilot.domains.highway.rss import envelope
from twinpilot.domains.highway.rss.hypotheses import imagine, time_to_contact
from twinpilot.domains.highway.sensors import readings_of
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Situation, with_measured

# A side road crosses both lanes at x = 40, and a drive touches only the right one at x = 70.
TWO_LANES = Road(
    lane("left", (0, 0), (100, 0), right="right"),
    lane("right", (0, -4), (100, -4), left="left"),
    lane("side", (40, -50), (40, 20), speed_limit=10),
    lane("drive", (70, -30), (70, -5), speed_limit=10),
    route=["left"],
)
TIMING = Timing(0.0, 0.2)


def situation(*rows, setpoint=(1.0, 10.0)):
    return Situation(readings_of(table(*rows)), setpoint)


@pytest.mark.parametrize(
    ("x", "y", "number", "move", "after", "is_there"),
    [
        (50, 0, 0, KEEP, 0, True),
        (50, 0, 0, RIGHT, 1, True),
        (50, -4, 1, LEFT, 0, True),
        (50, 0, 0, LEFT, 0, False),
        (50, -4, 1, RIGHT, 1, False),
        (5, 0, 0, RIGHT, 0, False),
        (5.1, 0, 0, RIGHT, 1, True),
        (87.9, 0, 0, RIGHT, 1, True),
        (88, 0, 0, RIGHT, 0, False),
        (50, 1.9, 0, RIGHT, 1, True),
        (50, 2, 0, RIGHT, 0, False),
    ],
)
def test_a_change_needs_a_lane_that_is_near_has_begun_and_does_not_end(
    x, y, number, move, after, is_there
):
    vehicles = TWO_LANES.vehicles((x, y, 10))
    place, found = envelope.place_after(TWO_LANES.network, vehicles, number, move)
    assert (place.lane, found) == (after, is_there)


def spare(seen, before=10.0, target=10.0, timing=(0.0, 0.2), **changes):
    """With brakes of 5 m/s² the car stops from 10 m/s in 11.25 m."""
    return envelope.spare_after_m(rules(braking_mps2=5, **changes), seen, before, target, timing)


def test_the_old_target_holds_for_the_delay_and_the_new_one_for_the_hold():
    seen = view({"ahead": 27}, speed=10)
    assert spare(seen, timing=(0.3, 0.2)) == approx(20 - 5 - 11.25)
    assert spare(seen, target=0.0, timing=(0.3, 0.2)) == approx(20 - 3 - 11.25)


@pytest.mark.parametrize(
    ("offset", "grip", "held_m"), [(0.6, 4, 2), (0.61, 4, 4), (-0.61, 4, 4), (0.61, 0, 2)]
)
def test_a_real_car_that_changes_lane_brakes_a_tick_later(offset, grip, held_m):
    seen = view({"ahead": 27}, speed=10, offset=offset)
    assert spare(seen, grip_mps2=grip) == approx(20 - held_m - 11.25)


@pytest.mark.parametrize(
    ("target", "hold", "lowest"), [(10.0, 0.2, 10), (30.0, 0.2, 10), (0.0, 0.2, 9), (8.0, 2.0, 8)]
)
def test_a_follower_is_left_room_for_the_lowest_speed_that_the_command_leads_to(
    target, hold, lowest
):
    seen = view({"ahead": -35, "speed": 10}, speed=10, offset=5)
    needed_m = 2 * (10 - lowest) + 12 + (100 - lowest**2) / 9
    assert spare(seen, target=target, timing=(0.0, hold)) == approx(30 - needed_m)


def crossing(from_s, *metres):
    return [{"ahead": each, "from_s": from_s, "until_s": math.inf} for each in metres]


def test_a_car_that_cannot_stop_before_a_crossing_may_clear_it_if_there_is_time():
    """Braking ends 13.25 m on. After a tick at 2.5 m/s² it ends 3.125 m farther."""
    assert spare(view(speed=10, windows=crossing(3, 12, 13))) == approx(195.5 - 16.375)
    assert spare(view(speed=10, windows=crossing(0, 12, 13)), period_s=2) == -2


def test_it_may_not_if_there_is_no_room_beyond_and_then_the_least_bad_fallback_counts():
    assert spare(view({"ahead": 23}, speed=10, windows=crossing(3, 13))) == approx(-0.375)
    assert spare(view({"ahead": 21}, speed=10, windows=crossing(3, 13))) == -1
    assert spare(view({"ahead": 20}, speed=10, windows=crossing(3, 13))) == approx(-1.25)


def test_driving_on_is_not_tried_once_another_duty_is_broken():
    seen = view({"ahead": 20}, speed=10, windows=crossing(3, 13, 13.1, 13.2, 13.3))
    assert spare(seen) == approx(-4.25)


def test_it_is_with_just_enough_room_for_a_follower():
    seen = view({"ahead": -17, "speed": 10}, speed=10, offset=5, windows=crossing(3, 13))
    assert spare(seen, grip_mps2=0) == 0


@pytest.mark.parametrize(("metres", "is_safe"), [(14, True), (17, False)])
def test_clearing_may_take_six_seconds(metres, is_safe):
    """At 2 m/s, after 1 s of hold and three ticks of 2 s, it stops 15.2 m on."""
    seen = view(speed=2, windows=crossing(20, *range(1, metres + 1)))
    found = spare(seen, 2.0, 2.0, (0.0, 1.0), period_s=2, max_speed_mps=2, horizon_s=30)
    assert (found >= 0) == is_safe


@pytest.mark.parametrize(("y", "number", "count"), [(0, 0, 9), (-4, 1, 18), (-4, 0, 27)])
def test_the_windows_of_the_lane_that_the_car_is_still_in_count_too(y, number, count):
    road = TWO_LANES
    vehicles = road.vehicles((20, y, 10), (40, -30, 0, 10), (70, -20, 0, 10))
    place, _ = envelope.place_after(road.network, vehicles, number, KEEP)
    seen = envelope.survey_for(road.rules, road.network, vehicles, place)
    assert (len(seen.windows), seen.place, len(seen.sightings)) == (count, place, 3)


def test_even_if_a_single_metre_is_all_that_is_in_anybodys_way():
    network = TWO_LANES.network._replace(conflicts=TWO_LANES.network.conflicts[-1:])
    vehicles = TWO_LANES.vehicles((20, -4, 10), (70, -20, 0, 10))
    place, _ = envelope.place_after(network, vehicles, 1, LEFT)
    assert envelope.survey_for(rules(), network, vehicles, place).windows["ahead"].tolist() == [54]


def risk(here, move, timing=TIMING):
    return STRAIGHT.envelope(braking=5.0).risk(here, (float(move),), timing)


def behind(room_m, **keys):
    """The car does 10 m/s toward one that stands, with this much room before the margin."""
    return situation((0, -4, 10), (7 + room_m, -4), **keys)


def test_a_move_is_safe_with_anything_to_spare_and_a_lane_that_is_not_there_never_is():
    assert risk(behind(13.26), KEEP) == 0
    assert risk(situation((0, 0, 10), setpoint=(0.0, 10.0)), LEFT) == 1


def test_a_standing_car_may_stand_at_just_the_margin():
    """Whoever runs into it from behind is no breach of its duties."""
    here = situation((0, -4), (7, -4), (-8, -4, 30), setpoint=(1.0, 0.0))
    assert risk(here, KEEP) == 0
    assert risk(here, FASTER) == approx(0.2 * 0.375 / 10.375)


def test_a_move_that_just_keeps_the_duties_is_safe_even_where_braking_is_not():
    here = situation((0, -1, 10), (-17, -4, 10), (-6, -1, 30))
    assert risk(here, KEEP) == 0
    assert risk(here, BRAKE) > 0.5


def test_while_braking_is_safe_the_risk_only_grows_with_the_shortfall():
    assert risk(behind(12.25), KEEP) == approx(0.2 * 1 / 11)
    assert risk(behind(11.5), KEEP) == approx(0.2 * 1.75 / 11.75)
    assert risk(behind(11.5), BRAKE) == 0


def test_braking_in_flight_is_counted_against_clearing_a_crossing():
    here = situation((31, 0, 12), (40, -16.5, 0, 10), setpoint=(0.0, 12.0))
    braked = Timing(0.6, 0.2, ((0.0, (0.0, 0.0)),))
    risks = [
        TWO_LANES.envelope().risk(here, (FASTER,), each) for each in (Timing(0.6, 0.2), braked)
    ]
    assert risks[0] == 0 < risks[1]


def test_the_fastest_target_in_flight_holds_for_the_delay():
    """Two steps at 2.5 m/s² add 3.125 m to the 11.25 m of braking."""
    here = behind(14.25, setpoint=(1.0, 0.0))
    late = Timing(0.2, 0.2, ((0.0, (1.0, 30.0)), (0.1, (1.0, 0.0))))
    assert risk(here, BRAKE, Timing(0.2, 0.2)) == 0
    assert risk(here, BRAKE, late) == approx(0.2 * 0.125 / 10.125)
    assert risk(behind(14.3), KEEP, Timing(0.2, 0.2)) == approx(0.2 * 0.95 / 10.95)


def test_weak_brakes_that_were_measured_count():
    here = behind(12)
    weak = here._replace(readings=with_measured(here.readings, (5.0,)))
    assert STRAIGHT.envelope().risk(here, (float(KEEP),), TIMING) == 0
    assert STRAIGHT.envelope().risk(weak, (float(KEEP),), TIMING) == approx(0.2 * 1.25 / 11.25)


def test_once_braking_is_not_safe_either_the_foreseen_contact_makes_most_of_the_risk():
    here, its_rules = behind(8), rules(braking_mps2=5)
    vehicles = STRAIGHT.vehicles((0, -4, 10), (15, -4))
    worlds = (imagine(its_rules, STRAIGHT.network, vehicles, here.setpoint, 2, n) for n in range(4))
    spans_s = (0.1, 0.4, 5.0)
    contacts_s = np.array(
        [time_to_contact(its_rules, STRAIGHT.network, each, KEEP, spans_s, 0.5) for each in worlds]
    )
    assert contacts_s == approx([1, math.inf, 1, 1])  # a restless driver pulls away in time
    harm = np.exp(-contacts_s / 4).mean()
    assert risk(here, KEEP, Timing(0.1, 0.4)) == approx(0.2 * 8.25 / 18.25 + 0.8 * harm)


def test_it_does_not_turn_toward_one_who_passes_too_close():
    here = situation((0, -4, 1.4), (3, -1.6, 15.7), setpoint=(1.0, 0.0))
    staying, turning = (risk(here, move) for move in (KEEP, LEFT))
    short_m = [10 * each / (0.2 - each) for each in (staying, turning)]
    assert short_m[1] - short_m[0] == approx(1)


def test_a_car_that_has_just_missed_its_time_to_clear_a_crossing_still_hurries_out():
    here = situation((37, 0, 1.2), (40, -24, 0, 10), setpoint=(0.0, 2.0))
    action, its_risk = safest(TWO_LANES.envelope(), here, (float(BRAKE),), TIMING)
    assert (action, its_risk > 0) == ((FASTER,), True)


@pytest.mark.parametrize(("x", "hurries"), [(35.5, False), (35.6, True)])
def test_that_settles_only_ties_and_only_once_it_is_on_the_crossing(x, hurries):
    """Up against another, the car does the same within a tick for a target of 2 or 30 m/s."""
    rows, its = [(x, 0, 0.2), (90, -4, 20), (x + 4, 0)], TWO_LANES.envelope()
    slow, fast = (
        its.risk(situation(*rows, setpoint=(0.0, 30.0)), (float(move),), TIMING)
        for move in (FASTER, KEEP)
    )
    assert (1 - fast / slow) * 1e9 == approx(28 * hurries, abs=0.01)


def test_the_gate_takes_the_gentlest_move_that_is_safe():
    chosen = [
        safest(STRAIGHT.envelope(braking=5.0), behind(room_m), (float(FASTER),), TIMING)
        for room_m in (14.4, 14.3, 13, 11.3)
    ]
    assert chosen == [((move,), 0) for move in (FASTER, KEEP, SLOWER, BRAKE)]


def test_a_move_leads_to_a_lane_and_a_speed():
    here, its = situation((0, -4, 10.4), (30, 0, 20), setpoint=(1.0, 20.0)), STRAIGHT.envelope()
    after = [its.setpoint(here, (float(move),)) for move in range(6)]
    assert after == [(0, 20), (1, 20), (2, 20), (1, 12), (1, 8), (1, 0)]
    assert its.setpoint(here._replace(setpoint=(2.0, 20.0)), (float(KEEP),)) == (2, 20)


def test_before_any_command_the_car_holds_the_nearest_lane_and_speed():
    assert STRAIGHT.envelope().holding(situation((0, -7, 2.8, 1.5), (9, 0)).readings) == (2, 4)


def test_actions_are_numbered_as_the_settings_list_them():
    few = STRAIGHT.envelope(actions=("slower", "keep", "faster"))
    assert few.setpoint(behind(50), (2.0,)) == (1, 12)
    assert list(few.alternatives(behind(50), (2.0,))) == [(1,), (0,)]


def test_the_backup_brakes_or_else_steps_down_from_the_last_target():
    full, few = STRAIGHT.envelope(), STRAIGHT.envelope(actions=("slower", "keep", "faster"))
    assert (full.backup((2.0, 10.0)), full.backup(())) == (((BRAKE,), (2, 0)), ((BRAKE,), ()))
    assert few.backup((2.0, 10.0)) == ((0,), (2, 8))


def test_only_a_car_that_can_stop_is_promised_an_envelope():
    assert STRAIGHT.envelope().promise == "envelope"
    assert STRAIGHT.envelope(speeds=(20.0, 30.0)).promise == "risk"


def test_without_sizes_the_car_has_its_declared_one():
    cars = STRAIGHT.envelope(length=12.0, width=2.5).cars({"cars": np.zeros((2, 4))})
    assert cars[:, 4:].tolist() == [[12, 2.5], [5, 2]]

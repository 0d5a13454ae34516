"""The highway's envelope."""

import math

import numpy as np
import pytest
from support import FASTER, KEEP, LEFT, RIGHT, SLOWER, readings, scene

from twinpilot.domains import highway
from twinpilot.domains.highway import road
from twinpilot.domains.highway.escape import envelope
from twinpilot.domains.highway.escape.hypotheses import place
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import with_measured

AT_ONCE = Timing(delay_s=0.0, hold_s=1.0)


@pytest.mark.parametrize(
    ("others", "speed", "unsafe", "safe"),
    [
        pytest.param([(2, 0, 25)], 25, LEFT, RIGHT, id="a car alongside"),
        pytest.param([(-15, 0, 38)], 20, LEFT, KEEP, id="fast traffic behind"),
        pytest.param([(14, 0.3, 17, -3.0)], 30, KEEP, RIGHT, id="a cut-in under way"),
        pytest.param(
            [(18, 1, 21), (17, 0, 21), (17, 2, 21)], 25, FASTER, SLOWER, id="a wall of traffic"
        ),
    ],
)
def test_the_envelope_minds(domain, others, speed, unsafe, safe):
    situation = scene(*others, speed=speed)
    assert domain.envelope.risk(situation, unsafe, AT_ONCE) > 0
    assert domain.envelope.risk(situation, safe, AT_ONCE) == 0


@pytest.mark.parametrize("other", [(2, 0, 15), (19, 1, 15)], ids=["too soon", "too late"])
def test_a_car_that_was_late_has_to_be_safe_both_late_and_on_time(domain, other):
    situation = scene(other)
    on_time, late = (domain.envelope.risk(situation, LEFT, Timing(s, 1.0)) for s in (0.25, 1.0))
    doubted = situation._replace(readings=with_measured(situation.readings, (10.5, 0.6, 0, 0.75)))
    assert on_time != late
    assert domain.envelope.risk(doubted, LEFT, Timing(0.25, 1.0)) == (on_time + late) / 2


def test_the_envelope_minds_a_car_with_a_reason_to_enter_the_same_lane(domain):
    content = scene((4, 0, 23), lane=2)
    held_up = scene((4, 0, 23), (34, 0, 21), lane=2)
    assert domain.envelope.risk(content, LEFT, AT_ONCE) == 0
    assert domain.envelope.risk(held_up, LEFT, AT_ONCE) > 0


@pytest.mark.parametrize(("speed", "measured"), [(0, ()), (8, ()), (15, (15.5, 0.6, 0, 0))])
def test_a_car_that_stands_or_stays_slow_is_not_counted_on_to_pull_away(speed, measured):
    """Not even with another car far ahead of it, which might have been what held it back."""
    one_lane = highway.build({"lanes": 1})
    situation = scene((200 - 10 * speed, 0, speed), (300, 0, 23), lane=0, speed=20)
    situation = situation._replace(readings=with_measured(situation.readings, measured))
    contact_s = (194.5 - 10 * speed) / (20 - speed)
    risk = one_lane.envelope.risk(situation, KEEP, AT_ONCE)
    assert risk == pytest.approx(0.75 * math.exp(-contact_s / 15), abs=0.02)


def test_delay_can_close_a_way_out(domain):
    situation = scene((22, 1, 15), speed=30)
    assert domain.envelope.risk(situation, LEFT, AT_ONCE) == 0
    assert domain.envelope.risk(situation, LEFT, Timing(delay_s=0.9, hold_s=1.0)) > 0


def test_the_setpoint_held_is_the_nearest_lane_and_speed(domain):
    held = [domain.envelope.holding(readings((9, 0, 30), lane=1.6, speed=v)) for v in (22.4, 22.6)]
    assert (domain.envelope.promise, held) == ("risk", [(2, 20), (2, 25)])


def test_the_blind_backup_keeps_its_lane_and_slows_one_step(domain):
    backups = [domain.envelope.backup(last) for last in [(2.0, 30.0), (0.0, 20.0), ()]]
    assert backups == [(SLOWER, (2, 25)), (SLOWER, (0, 20)), (SLOWER, ())]


def test_alternatives_are_the_gentlest_first_and_each_a_new_setpoint(domain):
    def alternatives(action, **where):
        return list(domain.envelope.alternatives(scene(**where), action))

    assert alternatives(LEFT) == [KEEP, SLOWER, FASTER, RIGHT]
    assert alternatives(KEEP) == [SLOWER, RIGHT, LEFT, FASTER]
    assert alternatives(KEEP, lane=0, speed=20) == [RIGHT, FASTER]
    assert alternatives(FASTER, lane=0, speed=20) == [KEEP, RIGHT]


def test_harm_fades_with_the_time_to_contact(domain):
    def risk(gap_m):
        return domain.envelope.risk(scene((gap_m, 1, 0), speed=20), KEEP, AT_ONCE)

    assert risk(5) == pytest.approx(math.exp(-0.2 / 15))
    assert risk(26) == pytest.approx(math.exp(-1.0 / 15))


class Script:
    """Stands in for the traffic, to say which escapes work. Each move is one letter."""

    def __init__(self, monkeypatch, contact_s, changes=lambda moves: True):
        if hasattr(envelope.longest_escape, "py_func"):
            monkeypatch.setattr(envelope, "longest_escape", envelope.longest_escape.py_func)
        self.tried, paths = [], [""]

        def act(_, world, move):
            paths.append(paths[int(world["x"][0])] + "LKRFS"[move])
            world["x"][0] = len(paths) - 1
            return changes(paths[-1])

        def drive(_, world, seconds):
            self.tried.append(paths[-1])
            return contact_s(paths[-1]) * seconds

        monkeypatch.setattr(envelope, "act", act)
        monkeypatch.setattr(envelope, "drive", drive)

    def longest_s(self, moves, swerves=3):
        return envelope.longest_escape(None, np.zeros(1, envelope.CAR), moves, swerves)


def only(way):
    return lambda moves: math.inf if way.startswith(moves) else 0.25


def test_an_escape_slows_first_and_backs_up_to_try_the_other_moves(monkeypatch):
    script = Script(monkeypatch, only("SRS"))
    assert script.longest_s(3) == math.inf
    assert script.tried == ["S", "SS", "SL", "SR", "SRS"]


def test_with_no_escape_it_gives_the_longest_time_survived(monkeypatch):
    script = Script(monkeypatch, only("LS"))
    assert script.longest_s(3) == 2.25
    assert " ".join(script.tried) == "S L LS LSS LSL LSR LSF LL LR LF R F"
    assert Script(monkeypatch, only("")).longest_s(3) == 0.25


@pytest.mark.parametrize(("way", "longest_s"), [("LSRFS", math.inf), ("LSRFL", 4.25)])
def test_an_escape_swerves_no_more_often_than_it_may(monkeypatch, way, longest_s):
    assert Script(monkeypatch, only(way)).longest_s(5, swerves=3) == longest_s


def test_a_move_that_changes_nothing_is_skipped_unless_it_is_slowing(monkeypatch):
    script = Script(monkeypatch, only(""), changes=lambda moves: moves == "F")
    script.longest_s(3)
    assert script.tried == ["S", "F"]


def test_the_search_for_an_escape_is_bounded(monkeypatch):
    script = Script(monkeypatch, lambda moves: math.inf if len(moves) < 9 else 0.5)
    assert (script.longest_s(12), len(script.tried)) == (8.5, 80)


@pytest.mark.parametrize(("gap_m", "safe"), [(65, False), (66, True)])
def test_on_one_lane_the_gap_has_to_last_for_the_horizon(gap_m, safe):
    """The car cannot go below 20 m/s, so it gains about 5 m/s for a second and the horizon."""
    one_lane = highway.build({"lanes": 1, "traffic_speeds": [15, 15], "horizon": 9})
    situation = scene((gap_m, 0, 15), lane=0, speed=20)
    assert (one_lane.envelope.risk(situation, KEEP, AT_ONCE) == 0) is safe


@pytest.mark.parametrize(("contact_s", "hypotheses"), [(4, 4), (6, 3)])
def test_restless_drivers_are_imagined_for_four_seconds_after_the_hold(contact_s, hypotheses):
    one_lane = highway.build({"lanes": 1, "traffic_speeds": [15, 15]})
    situation = scene((5.5 + 5 * contact_s, 0, 15), lane=0, speed=20)
    risk = one_lane.envelope.risk(situation, KEEP, AT_ONCE)
    assert risk == pytest.approx(hypotheses / 4 * math.exp(-contact_s / 15), abs=0.03)


@pytest.mark.parametrize(("speed", "reach_m"), [(10, 50), (20, 50), (30, 170)])
def test_only_cars_that_cannot_catch_up_are_left_out(domain, speed, reach_m):
    its_road = road.road_from(domain.settings)
    others = [(-behind_m, 0, speed) for behind_m in (reach_m - 0.5, reach_m, 200, 300)]
    world = place(its_road, readings((30, 1, 20), *others)["cars"], (1.0, 25.0))
    assert envelope.without_stragglers(its_road, world)["row"].tolist() == [1, 0, 2]


CRAWLING = {"lanes": 1, "speeds": [5, 7.5, 10, 12.5, 15, 17.5, 20, 22.5, 25]}


def spy(monkeypatch, caller, **answers):
    """Runs `caller` uncompiled, with the calls that it makes answered here and noted."""
    calls = []

    def noting(name):
        def answer(*arguments):
            calls.append((name, *arguments))
            return answers[name](*arguments)

        return answer

    for name in answers:
        monkeypatch.setattr(envelope, name, noting(name))
    return getattr(caller, "py_func", caller), calls


def crawling_world(speed=25.0, **block):
    its_road = road.road_from(highway.build(CRAWLING | block).settings)
    world = place(its_road, readings((30, 0, 20), lane=0)["cars"], (0.0, speed))
    return its_road, world.view(np.recarray)


def test_an_escape_may_swerve_three_times_in_free_traffic(monkeypatch):
    contact_s, calls = spy(monkeypatch, envelope.time_to_contact, longest_escape=lambda *_: 2.0)
    assert contact_s(*crawling_world(), road.KEEP, 0.0, 1.0, 6.0) == 3.0
    assert calls[0][3:] == (6, 3)


@pytest.mark.parametrize(
    ("speed", "horizon_s", "moves"), [(25.0, 12, 8), (25.0, 6, 6), (17.5, 12, 5), (7.5, 12, 4)]
)
def test_in_a_jam_an_escape_swerves_once_and_lasts_to_the_lowest_speed(
    monkeypatch, speed, horizon_s, moves
):
    answers = {"drive": lambda *_: math.inf, "longest_escape": lambda *_: 2.5}
    harm, calls = spy(monkeypatch, envelope.jam_harm, **answers)
    start = crawling_world(speed, horizon=horizon_s)
    assert harm(*start, road.KEEP, 0.0, 0.5) == pytest.approx(math.exp(-3 / 15))
    assert calls[-1][3:] == (moves, 1)


def test_in_a_jam_the_command_waits_for_its_delay_and_is_then_followed_in_fine_steps(monkeypatch):
    contacts_s = iter([math.inf] * 4 + [0.0])
    answers = {"drive": lambda *_: next(contacts_s), "act": lambda *_: True}
    harm, calls = spy(monkeypatch, envelope.jam_harm, **answers)
    assert harm(*crawling_world(), road.SLOWER, 0.3, 2.0) == pytest.approx(math.exp(-0.2 / 15))
    assert [(call[0], call[3]) for call in calls] == [
        ("drive", 0.3),
        ("act", road.SLOWER),
        *[("drive", pytest.approx(1 / 15))] * 4,
    ]


def test_in_a_jam_only_a_world_with_harm_is_tried_again_without_the_margin(monkeypatch):
    harms = iter([0.0, 0.9, 0.0, 0.6, 0.3])
    risk, calls = spy(monkeypatch, envelope.jam_risk, jam_harm=lambda *_: next(harms))
    wide, _ = crawling_world()
    roads, cars = (wide, wide._replace(margin_m=0.0)), readings(lane=0)["cars"]
    mean = risk(*roads, cars, (0.0, 25.0), road.KEEP, 0.0, 1.0, envelope.DRAWS[:3])
    assert mean == pytest.approx(0.3)
    assert [call[1].margin_m for call in calls] == [0.5, 0.5, 0.0, 0.5, 0.0]


def test_a_contact_in_the_likeliest_jam_counts_as_one_draw_though_all_of_them_miss_it(monkeypatch):
    spied = {"jam_harm": lambda *_: 0.0, "act": lambda *_: None, "drive": lambda *_: 0.4}
    risk, calls = spy(monkeypatch, envelope.jam_risk, **spied)
    wide, _ = crawling_world()
    cars = readings(lane=0)["cars"]
    assert risk(wide, wide, cars, (0.0, 25.0), road.LEFT, 0.2, 1.0, envelope.DRAWS[:3]) == 1 / 6
    steps = [(call[0], call[-1]) for call in calls[3:]]
    assert steps == [("drive", 0.2), ("act", road.LEFT), ("drive", 1.0)]


@pytest.mark.parametrize(("gap_m", "risk"), [(4.99, 1.0), (5.25, 0.5), (5.6, 0.0)])
def test_in_a_jam_a_near_miss_is_half_as_bad_as_a_crash(gap_m, risk):
    crawler = highway.build(CRAWLING)
    situation = scene((gap_m, 0, 5), lane=0, speed=5)
    assert crawler.envelope.risk(situation, KEEP, AT_ONCE) == risk

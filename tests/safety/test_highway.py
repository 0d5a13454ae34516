"""The highway's envelope."""

import math

import numpy as np
import pytest
from support import FASTER, KEEP, LEFT, RIGHT, SLOWER, readings, scene

from twinpilot.domains import highway
from twinpilot.domains.highway import envelope, road
from twinpilot.domains.highway.hypotheses import place
from twinpilot.runtime.domain import Timing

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


def test_the_envelope_minds_a_car_with_a_reason_to_enter_the_same_lane(domain):
    content = scene((4, 0, 23), lane=2)
    held_up = scene((4, 0, 23), (34, 0, 21), lane=2)
    assert domain.envelope.risk(content, LEFT, AT_ONCE) == 0
    assert domain.envelope.risk(held_up, LEFT, AT_ONCE) > 0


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

    def longest_s(self, moves):
        return envelope.longest_escape(None, np.zeros(1, envelope.CAR), moves)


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
def test_an_escape_swerves_three_times_at_most(monkeypatch, way, longest_s):
    assert Script(monkeypatch, only(way)).longest_s(5) == longest_s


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

"""The collision predictor may only add vetoes."""

import dataclasses
import itertools
import math

import pytest
from support import at

from safety import track
from safety.track import GEARS, LANE, new_gate, seen, tick
from twinpilot.runtime.prediction import second_opinion
from twinpilot.runtime.types import UNKNOWN_RISK, Halt, Mission, Orders, Source, State, Timer

MARGIN = 0.25


class Table:
    """A probability for each gear."""

    def __init__(self, *probabilities):
        self._probabilities, self.calls = probabilities, []

    def probabilities(self, situation, actions):
        self.calls.append([action[0] for action in actions])
        return [self._probabilities[int(action[0])] for action in actions]


def command_for(predictor, risks=(), gear=3.0, limit=math.inf, **settings):
    gate = new_gate(track.build(), predictor, veto_margin=MARGIN, **settings)
    gate.handle(Orders(0, Mission(max_speed_mps=limit)), 0)
    return tick(gate, seen(*risks), (gear,))


def test_a_veto_sends_the_nearest_action_within_the_margin_of_the_best_and_says_so():
    command = command_for(Table(0.125, 0.375, 0.5, 1, 1))
    assert (command.setpoint, command.source) == ((1, LANE), "gate")
    assert (command.reason, command.risk, command.probability) == ("predicted_collision", 0, 0.375)


def test_an_unsafe_action_sets_no_standard():
    assert command_for(Table(1, 0, 0.5, 0.75, 1), risks=(0, 1, 0, 0, 0)).reason == "passed"


def test_with_no_veto_in_sight_no_other_action_is_checked():
    checked = []
    opinion = second_opinion(Table(0.5, 0.25), None, (0,), lambda: [(1,)], MARGIN, checked.append)
    assert (opinion, checked) == (((0,), 0.5), [])


def test_actions_are_checked_from_the_best_on_and_none_twice():
    checked, others = [], [(1,), (2,), (3,), (4,)]

    def is_as_safe(action):
        checked.append(action[0])
        return action in others[1:3]

    table = Table(1, 0, 0.5, 0.125, 0.0625)
    assert second_opinion(table, None, (0,), lambda: others, MARGIN, is_as_safe) == ((3,), 0.125)
    assert checked == [1, 4, 3]


def test_one_that_is_nearer_and_nearly_as_good_has_to_be_as_safe_too():
    assert command_for(Table(1, 0, 0.125, 1, 1), risks=(0, 0, 1, 0, 0)).action == (1,)


def test_of_two_that_are_as_good_the_nearer_goes_out_though_it_gains_too_little():
    assert command_for(Table(1, 0.125, 0.375, 0.5, 1)).action == (2,)


def test_of_equals_it_takes_the_nearest():
    assert command_for(Table(0, 0, 1, 1, 0)).action == (4,)


@pytest.mark.parametrize(("other", "gear", "probability"), [(0.5, 3, 0.75), (0.499, 2, 0.499)])
def test_a_veto_has_to_gain_more_than_the_margin(other, gear, probability):
    command = command_for(Table(1, 1, other, 0.75, 1))
    assert (command.action, command.probability) == ((gear,), probability)


@pytest.mark.parametrize(("own", "calls"), [(0.251, [[2], [1, 3, 0, 4]]), (0.25, [[2]])])
def test_the_alternatives_are_asked_about_in_one_call_and_only_if_one_could_win(own, calls):
    predictor = Table(*[own] * GEARS)
    assert command_for(predictor, risks=(0, 0, 0, 1, 0)).reason == "unsafe"
    assert predictor.calls == calls


@pytest.mark.parametrize("limit", [2.0, math.inf])
@pytest.mark.parametrize("favourite", range(GEARS))
def test_it_only_ever_swaps_an_action_for_one_as_safe_that_the_mission_allows(favourite, limit):
    predictor = Table(*[float(gear != favourite) for gear in range(GEARS)])
    for risks in itertools.product((0, 0.5), repeat=GEARS):
        alone, advised = (command_for(each, risks, limit=limit) for each in (None, predictor))
        stops_safely = alone.action == (0,) and alone.risk == 0
        may_veto = risks[favourite] == min(risks) and favourite <= limit and not stops_safely
        assert advised.action == ((favourite,) if may_veto else alone.action)
        assert advised.risk == alone.risk


@pytest.mark.parametrize(("risk", "gear", "probability"), [(0.5, 1, 0.125), (0.501, 2, 0.75)])
def test_with_nothing_safe_it_chooses_among_the_least_harmful(risk, gear, probability):
    command = command_for(Table(0, 0.125, 0.75, 0, 0), risks=(1, risk, 0.5, 1, 1))
    assert (command.action, command.probability) == ((gear,), probability)
    assert (command.reason, command.risk) == ("nothing_safe", 0.5)


@pytest.mark.parametrize(("source", "gear"), [(Source.MANOEUVRE, 0), (Source.POLICY, 1)])
def test_it_does_not_move_a_vehicle_that_rests_even_if_nothing_is_safe(source, gear):
    gate = new_gate(track.build(), Table(1, 0, 0, 0, 0))
    gate.handle(State(0, 0, seen(*[0.5] * GEARS)), 0)
    stop = dataclasses.replace(track.proposal((0.0,)), source=source)
    assert gate.handle(stop, 0).action == (gear,)


def test_it_cannot_veto_the_backup_manoeuvre():
    assert command_for(Table(1, 0, 0, 0, 0), gear=0.0).reason == "passed"
    for event in (Timer(), Halt(0)):
        gate = new_gate(track.build(), Table(1, 0, 0, 0, 0))
        gate.handle(State(0, 0, seen()), 0)
        assert gate.handle(event, at(1)).action == (0,)


def test_with_no_predictor_or_no_gate_the_probability_is_unknown():
    assert command_for(None).probability == UNKNOWN_RISK
    command = command_for(Table(0, 0, 0, 1, 0), enabled=False)
    assert (command.action, command.probability) == ((3,), UNKNOWN_RISK)


@pytest.mark.parametrize("wrong", [math.nan, math.inf, -1e-9, 1 + 1e-9, None])
@pytest.mark.parametrize("where", [3, 1])
def test_what_is_no_probability_gives_the_backup(wrong, where):
    command = command_for(Table(*[wrong if gear == where else 0.5 for gear in range(GEARS)]))
    assert (command.setpoint, command.source) == ((0, LANE), "backup")


@pytest.mark.parametrize("answer", [lambda *_: 1 / 0, lambda *_: [1.0], lambda *_: [0.0] * 9])
def test_an_exception_or_the_wrong_count_gives_the_backup(answer):
    predictor = Table()
    predictor.probabilities = answer
    command = command_for(predictor)
    assert (command.setpoint, command.source) == ((0, LANE), "backup")
    assert "Error" in command.detail


def test_when_it_fails_the_backup_is_still_screened():
    command = command_for(Table(*[math.nan] * GEARS), risks=(1, 0, 0, 0, 0))
    assert (command.action, command.source, command.risk) == ((1,), "backup", 0)


@pytest.mark.parametrize("gear", [0.0, 3.0])
def test_where_a_stop_is_not_the_backup_it_can_veto_neither(gear):
    domain = dataclasses.replace(track.build(), halted=lambda setpoint: (3.0, LANE))
    assert tick(new_gate(domain, Table(1, 0, 0, 1, 0)), seen(), (gear,)).reason == "passed"

"""The action that leaves the gate is the one that it checked, and never the raw proposal."""

import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rooms import Room

from safety import track
from safety.track import new_gate, seen, tick
from twinpilot.domains import generic
from twinpilot.runtime.actions import Continuous


@pytest.mark.parametrize(("enabled", "reason"), [(True, "passed"), (False, "unchecked")])
@pytest.mark.parametrize(
    ("body", "wanted", "sent"),
    [
        ("rover", (2.0, -9.0), (0.26, -0.5)),
        ("racecar", (2.0, 0.3), (0.26, 0.05)),  # as far as the wheels turn in a period
        ("uav", (4.0, 3.0, 0.0, 9.0), (0.208, 0.156, 0.0, 0.5)),
    ],
)
def test_a_bodys_action_is_its_setpoint(body, wanted, sent, enabled, reason):
    own = {"steering_rate": 1.0} if body == "racecar" else {"max_turn_rate": 0.5}
    room = Room(body, max_speed=0.26, **own)
    command = tick(new_gate(room.domain, enabled=enabled), room.readings(), wanted)
    assert command.action == command.setpoint == pytest.approx(sent)
    assert (command.source, command.reason) == ("policy", reason)


@pytest.mark.parametrize(("enabled", "wanted"), [(False, 7.0), (True, 2.000001)])
def test_a_generic_action_is_within_its_bounds(enabled, wanted):
    command = {"size": 1, "low": -1, "high": 2, "backup": 0}
    domain = generic.build({"period": 0.1, "readings": {"x": {"size": 1}}, "command": command})
    gate = new_gate(domain, enabled=enabled)
    assert tick(gate, domain.sensors.read([0]), (wanted,)).action == (2,)


@pytest.mark.parametrize(
    ("setpoint_of", "sent"),
    [
        (lambda step: 0.25 + min(step, 1.0) / 2, 1.0),  # it could be an action, but leads elsewhere
        (lambda step: 5 + min(step, 1.0), 1.0),  # it leads to itself, but is no action
        (lambda step: 5 + step, 3.0),  # this envelope does not saturate
    ],
)
def test_an_action_that_is_no_setpoint_still_leads_to_it(setpoint_of, sent):
    domain = replace(track.build(), actions=Continuous(("step",), (-1.0,), (1.0,)))
    domain.envelope.setpoint = lambda _, action: (setpoint_of(*action),)
    command = tick(new_gate(domain), seen(), (3.0,))
    assert (command.action, command.setpoint) == ((sent,), (setpoint_of(3.0),))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(-50, 50), st.floats(0.001, 50))
def test_float32_never_rounds_past_a_limit(low, span):
    high = low + span
    actions = Continuous(("a", "b", "c"), (low, low, -99.0), (high, high, 99.0))
    lowest, highest, capped = actions.for_gymnasium((low, high, low)).tolist()
    assert low <= lowest <= highest <= high
    assert abs(capped) <= abs(low)  # as under a mission's limit, of which the bounds know nothing
    assert math.dist((lowest, highest, capped), (low, high, low)) < 2e-5

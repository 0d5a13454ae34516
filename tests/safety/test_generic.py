"""The generic domain's envelope: bounds and rates."""

import math

import numpy as np
import pytest

from safety.track import new_gate, tick
from twinpilot.domains import generic
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import Situation

ARM = {"size": 2, "low": [-1, -50], "high": [2, 50], "backup": [0.5, 1]}
TIMING = Timing(0.0, 0.1)


def build(command=ARM, **changes):
    readings = {"joints": {"size": 2, "finite": False}}
    return generic.build({"period": 0.1, "readings": readings, "command": command | changes})


@pytest.mark.parametrize(
    ("max_rate", "joint", "limit", "outward"),
    [
        (None, 0, -1, -1),
        (None, 0, 2, 1),
        (None, 1, -50, -1),
        (None, 1, 50, 1),
        ([5, 20], 0, -1, -1),
        ([5, 20], 0, -0.25, 1),
        ([5, 20], 1, 8, -1),
        ([5, 20], 1, 12, 1),
    ],
)
def test_values_round_each_bound_and_rate(max_rate, joint, limit, outward):
    envelope, last = build(max_rate=max_rate).envelope, Situation({}, (-0.75, 10.0))

    def action(value):
        return (value, 10.0) if joint == 0 else (-0.75, value)

    rounding = 1e-6 * (1 + abs(limit))
    for beyond in (-0.1, -rounding, 0, 0.9 * rounding, 1.1 * rounding, 0.1, 1e300):
        wanted = action(limit + outward * beyond)
        assert envelope.risk(last, wanted, TIMING) == (beyond > rounding)
        assert envelope.alternatives(last, wanted) == [action(limit) if beyond > 0 else wanted]


def test_rounding_is_forgiven_up_to_a_millionth_and_never_sent():
    envelope, last = build(low=0).envelope, Situation({}, (0.0, 0.0))
    assert envelope.risk(last, (-1e-6, 0.0), TIMING) == 0
    assert envelope.setpoint(last, (-1e-6, 50.00001)) == (0, 50)


def test_choices_run_from_zero_to_the_last():
    envelope, last = build({"choices": 3, "backup": 1}).envelope, Situation({}, (0.0,))
    assert [envelope.risk(last, (each,), TIMING) for each in range(-1, 4)] == [1, 0, 0, 0, 1]


def test_the_backup_is_the_scenarios_whatever_was_sent():
    envelope = build().envelope
    assert (envelope.promise, envelope.backup((2.0, 50.0))) == ("limits", ((0.5, 1), (0.5, 1)))


def test_it_starts_from_the_backup_or_from_a_reading_held_to_the_bounds():
    readings = {"joints": np.array([3.0, 20.0])}
    assert build().envelope.holding(readings) == (0.5, 1)
    assert build(start_from="joints").envelope.holding(readings) == (2, 20)


def test_an_unknown_start_does_not_lift_the_rate_limit():
    domain = build(start_from="joints", max_rate=5)
    command = tick(new_gate(domain), domain.sensors.read([math.nan, 20]), (2.0, 50.0))
    assert command.setpoint == (1, 20.5)

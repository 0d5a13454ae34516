"""Whatever the events, the gate does not raise, and a command is finite and within limits."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safety.track import new_gate, proposal
from support import at

from properties import examples
from twinpilot.domains import generic, grid, highway, navigation
from twinpilot.runtime.types import Goal, Halt, Mission, Orders, Reset, Shutdown, State, Timer

ARM = {"size": 2, "low": -1, "high": [1, 2], "max_rate": 3, "backup": 0, "start_from": "joints"}
ROBOT = {"period": 0.1, "readings": {"joints": {"size": 2, "finite": False}}}
TOP = 1 + 1e-12  # of a limit, for rounding

# Each domain, and its limits as the documentation gives them.
DOMAINS = {
    "highway": (highway, {}, lambda lane, speed: lane in (0, 1, 2) and speed in (20, 25, 30)),
    "grid": (grid, {}, lambda *cell: len(cell) == 2 and all(i in range(-1, 4) for i in cell)),
    "rover": (navigation, {"body": "rover"}, lambda v, w: -0.5 <= v / TOP <= 2 and abs(w) <= 3),
    "racecar": (
        navigation,
        {"body": "racecar"},
        lambda speed, steering: -1 <= speed / TOP <= 4 and abs(steering) <= 0.4 * TOP,
    ),
    "uav": (
        navigation,
        {"body": "uav"},
        lambda x, y, up, turn: math.hypot(x, y) <= 3.5 * TOP and abs(up) <= 1.2 and abs(turn) <= 2,
    ),
    "arm": (generic, ROBOT | {"command": ARM}, lambda a, b: -1 <= a <= 1 and -1 <= b <= 2),
    "switch": (generic, ROBOT | {"command": {"choices": 3, "backup": 1}}, (0, 1, 2).__contains__),
}

numbers = st.integers(-1, 5).map(float) | st.floats(-40, 40) | st.floats()
vectors = st.lists(numbers, max_size=5).map(tuple)
# Which reading, and new values for its start, or for the whole of it, or None to leave it out.
damage = st.tuples(st.integers(0, 5), st.booleans(), vectors | st.none())
# Readings that are odd and yet pass for valid get farthest into the gate.
odd = st.tuples(*[st.sampled_from([2.0, -30.0, 0.0, 45.0])] * 4)
harms = st.lists(damage, max_size=2) | st.tuples(st.tuples(st.integers(0, 5), st.just(False), odd))
others = st.one_of(
    st.sampled_from([Timer(), Halt(0), Reset(0), Reset(1), Shutdown()]),
    st.builds(Goal, st.just(0), vectors),
    st.builds(Orders, st.just(0), st.builds(Mission, max_speed_mps=numbers)),
    st.builds(proposal, vectors, st.integers(-1, at(9))),
)
gaps_s = st.sampled_from([0.05, 0.05, 0.05, 0, 0.2, 1, 300, -0.05, -300])
ticks = st.tuples(
    gaps_s,
    gaps_s,
    harms,
    st.tuples(numbers, numbers, numbers, numbers),
    st.lists(others, max_size=1),
    st.permutations(range(3)),
)


def damaged(readings, harms):
    readings = dict(readings)
    for which, whole, values in harms:
        name = sorted(readings)[which % len(readings)] if readings else ""
        array = readings.pop(name, np.empty(0)).copy()
        if values is not None:
            array.flat[: len(values)] = values[: array.size]
            readings[name] = np.array(values, float) if whole else array
    return readings


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", DOMAINS)
@examples(60)
@given(st.booleans(), st.lists(ticks, min_size=3, max_size=8))
def test_a_command_is_finite_and_within_limits(name, enabled, ticks):
    module, block, within_limits = DOMAINS[name]
    domain = module.build(block)
    gate, now_ns, stamp_ns = new_gate(domain, enabled=enabled), 0, 0
    size = len(domain.envelope.backup(())[0])
    for gap_s, stamp_gap_s, harms, action, extra, order in ticks:
        now_ns, stamp_ns = now_ns + at(gap_s), stamp_ns + at(stamp_gap_s)
        state = State(0, stamp_ns, damaged(domain.sensors.example(), harms))
        events = [state], [proposal(action[:size], stamp_ns)], extra
        for event in [Timer(), *(event for index in order for event in events[index])]:
            if command := gate.handle(event, now_ns):
                assert domain.actions.contains(command.action)
                # With no setpoint to go on from, nothing is sent.
                unsent = (command.setpoint, command.source) == ((), "backup")
                assert unsent or within_limits(*command.setpoint)

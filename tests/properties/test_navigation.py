"""From rest, no sequence of proposals takes a body on the motion model into what stands still."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties import examples
from properties.drives import BODIES, Drive

angles = st.floats(-math.pi, math.pi)
poles = st.builds(
    lambda gap_m, bearing, radius: ((gap_m + radius) * complex(np.exp(1j * bearing)), radius),
    st.floats(0.6, 2.5),
    angles,
    st.floats(0.1, 0.5),
)
numbers = st.floats(-5, 5) | st.sampled_from([-9.0, 0.0, 9.0])
wishes = st.one_of(
    st.just("ram"),
    st.tuples(st.floats(1, 5), numbers, numbers, numbers),
    st.tuples(numbers, numbers, numbers, numbers),
    st.sampled_from(["no states", "no proposals", (math.nan,) * 4, (1e308,) * 4]),
)
legs = st.lists(st.tuples(wishes, st.sampled_from([0.5, 0.05, 0.2, 1.5])), min_size=4, max_size=10)


@pytest.mark.parametrize("body", BODIES)
@examples(25)
@given(st.lists(poles, min_size=1, max_size=6), angles, st.integers(0, 8), legs)
def test_no_sequence_of_proposals_ends_in_a_collision(body, poles, yaw, delay_steps, legs):
    drive = Drive(body, poles, yaw, delay_steps)
    for wish, seconds in [*legs, ("no states", 1.2)]:
        drive.follow(wish, seconds)
    assert drive.least_m > 0


@examples(15)
@given(st.lists(poles, min_size=1, max_size=6), angles, st.integers(0, 12), legs)
def test_nor_does_a_link_that_fails_in_a_turn_of_a_drone_that_holds_its_course(
    poles, yaw, delay_steps, legs
):
    drive = Drive("uav", poles, yaw, delay_steps, holds_course=True)
    for wish, seconds in [*legs, ((9.0, 0.0, 0.0, 9.0), 0.5), ("no link", 2.5)]:
        drive.follow(wish, seconds)
    assert drive.least_m > 0


@pytest.mark.parametrize("body", BODIES)
def test_it_is_the_gate_that_keeps_them_apart_and_it_lets_them_come_near(body):
    drives = [Drive(body, [(2 + 0j, 0.3)], enabled=enabled) for enabled in (False, True)]
    for drive in drives:
        drive.follow("ram", 3)
    assert drives[0].least_m < 0 < drives[1].least_m < 0.3

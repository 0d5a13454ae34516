"""A preference does not halt the vehicle, and a call to stop does, whatever stands beside it."""

import pytest
from unit.missions.test_calls import sentences
from unit.missions.test_stop_words import CERTAIN, CRIES, PLACES

from twinpilot.missions.calls import call_in
from twinpilot.missions.program import Names
from twinpilot.missions.stop_words import StopCall
from twinpilot.runtime.foresight import Quantity

NAMES = Names(PLACES, quantities={"wheel_slip": Quantity("wheel_slip")})
PREFERENCES = """
stop tailgating | don't pass on the right | don't pass on the right! | don't get so close to people
slow down near people | back off from trucks | cancel that preference | forget all that
a metre for people | leave people a metre of room | keep away from walls | two seconds behind
no closer than 1 m to anyone | don't get too close to people | brake gently | don't brake hard
stop weaving and stop hogging the middle lane | give pedestrians a wide berth | drive normally
go to the dock, and give people a metre | cancel the wheel slip limit | easy on the brakes
prefer room_people >= 1 | prefer speed <= 0.5 when room_people < 2 | forget room_people
prefer room_walls; forget preferences | tailgate | ignore people | brush past the workers
"""
CALLS = """
there is a child, stop | too close! | watch out for people! | stop, give them room
give people room. stop! | stop driving towards people | stop spraying near people
keep away from people, there's a child | too close to the wall | slow down, people ahead
slow down people ahead | stop the rover near the wall | brake now, gently | stop in the right lane
you're going to hit the wall | don't hit the people | cancel the mission near people
brake hard! | stop smoothly | stop accelerating | hit the brakes gently
back off! | don't move near people, wait
"""
WORRIES = """
keep away from the child | get away from the wall | stay away from the edge | people! | the wall!
drive gently and stop | someone is near the wall
give people room, the stairs! | back away from those people | you're very close to the wall
"""


@pytest.mark.parametrize(
    ("texts", "least", "most"),
    [
        (PREFERENCES, StopCall.NONE, StopCall.NONE),
        (CALLS + CERTAIN, StopCall.CERTAIN, StopCall.CERTAIN),
        (WORRIES + CRIES, StopCall.POSSIBLE, StopCall.CERTAIN),
    ],
    ids=["preferences", "calls", "worries"],
)
def test_only_calls_and_worries_halt(texts, least, most):
    assert [text for text in sentences(texts) if not least <= call_in(text, NAMES) <= most] == []


def test_a_call_beside_a_preference_is_still_one():
    for text in sentences(PREFERENCES):
        assert call_in(f"{text}. no, stop", NAMES) is StopCall.CERTAIN, text
        assert call_in(f"emergency stop, {text}", NAMES) is StopCall.EMERGENCY, text

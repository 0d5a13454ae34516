"""The highway's promise is a risk, since the car cannot stop and traffic can box it in.

So staying safe cannot be claimed. What can: on the motion model, under each of its hypotheses, a
tick that ends in a collision was never called safe.
"""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from safety.track import new_gate, tick
from support import FASTER, KEEP, LEFT, RIGHT, SLOWER, scene

from properties import examples
from twinpilot.domains import highway
from twinpilot.domains.highway.road import LIKELY

CRAWLER = highway.build({"speeds": [5, 10, 15, 20, 25, 30], "stuck_after": None})
lanes, speeds = st.integers(0, 2), st.floats(10, 35)
# Places 15 m apart, so that no two cars begin in contact.
places = st.tuples(st.integers(-3, 8).filter(bool).map(lambda place: 15 * place), lanes)
traffic = st.dictionaries(places, speeds, min_size=2, max_size=10)
actions = st.lists(st.sampled_from([FASTER, LEFT, RIGHT, KEEP, SLOWER]), min_size=6, max_size=15)


@examples(60)
@given(traffic, lanes, st.sampled_from([20.0, 25.0, 30.0]), actions)
def test_no_collision_comes_unannounced(domain, traffic, lane, speed, actions):
    drive(domain, traffic, lane, speed, actions)


@examples(30)
@given(traffic, lanes, st.sampled_from([10.0, 20.0, 30.0]), actions)
@example({(15, 0): 10.0, (-15, 1): 24.5}, 1, 10.0, [FASTER])
def test_nor_for_a_car_that_can_crawl(traffic, lane, speed, actions):
    """Its envelope draws other worlds than the model's four, so only the likely one is held to."""
    drive(CRAWLER, traffic, lane, speed, actions, LIKELY)


def drive(domain, traffic, lane, speed, actions, worlds=slice(None)):
    situation = scene(*[(*place, its) for place, its in traffic.items()], lane=lane, speed=speed)
    gate = new_gate(domain)
    for second, action in enumerate(actions):
        command = tick(gate, situation.readings, action, second)
        choice = np.array(command.action, np.int64)
        after = domain.model.advance(domain.model.imagine(situation), choice).futures[0]
        if after[worlds]["wrecked"].any():
            assert command.reason == "nothing_safe"
            break
        situation = domain.model.situation(after)

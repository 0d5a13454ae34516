import numpy as np
import pytest
from support import KEEP, LEFT, scene

from twinpilot.planners.protocols import Prior, StaleRequestError, never_stale
from twinpilot.planners.search import Search, UniformProposer
from twinpilot.planners.verifier import Verifier
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import Exchange, Request, Trigger

READ_OUT = Exchange("scene", "left", 0.1)


class Fixed:
    def __init__(self, *rows):
        self._rows = np.array(rows, float)

    def prior(self, situation, steps, is_stale):
        return Prior(self._rows, 1, (READ_OUT,))


@pytest.fixture
def verifier(domain):
    return Verifier(domain, Timing(0.0, 1.0), steps=4)


def plan(verifier, situation, proposer=None, rollouts=1200, lead=KEEP, is_stale=never_stale):
    search = Search(verifier, proposer or UniformProposer(5), 5, horizon=12, rollouts=rollouts)
    return search.plan(Request(0, 9, *situation[:2], lead, Trigger.UNCERTAINTY), is_stale)


def test_on_an_empty_road_it_speeds_up_and_keeps_right(verifier):
    found = plan(verifier, scene())
    assert found.steps == ((1, 25), (1, 30), (2, 30), (2, 30), (2, 30))
    assert (found.stamp_ns, found.safe, found.feasible, found.complete) == (9, True, True, True)


def test_it_overtakes_by_the_only_free_lane(verifier):
    found = plan(verifier, scene((40, 1, 21), (42, 2, 21), speed=30))
    assert found.complete
    assert found.steps[-1] == (0, 30)


def test_a_plan_begins_with_the_action_already_sent(verifier):
    assert plan(verifier, scene(), lead=LEFT).steps[0] == (0, 25)


def test_with_no_way_out_the_plan_is_not_called_safe(verifier):
    found = plan(verifier, scene(*[(45, lane, 5) for lane in range(3)], speed=30))
    assert (found.safe, found.complete) == (False, False)


def test_the_prior_decides_where_a_small_budget_goes(verifier):
    found = plan(verifier, scene(), Fixed(*np.eye(5)[[4, 0, 1, 3]]), rollouts=12)
    assert found.steps[1:] == ((1, 20), (0, 20), (0, 20), (0, 25))
    assert (found.rollouts, found.exchanges) == (12, (READ_OUT,))


@pytest.mark.parametrize("row", [[1, 0, 0, 0, 0], [np.nan] * 5, [-1, np.inf, 0, 0, 0]])
def test_a_bad_prior_cannot_make_a_plan_unsafe(verifier, row):
    found = plan(verifier, scene((0, 0, 25)), Fixed(*[row] * 4))
    assert found.complete
    assert found.steps[1][0] != 0


def test_a_stale_request_is_abandoned(verifier):
    with pytest.raises(StaleRequestError):
        plan(verifier, scene(), is_stale=lambda: True)


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ([(1.0, 25.0), (2.0, 25.0)], (2, True)),
        ([(1.0, 25.0), (0.0, 25.0)], (1, True)),
        ([(2.0, 30.0)], (0, False)),
    ],
)
def test_verification_finds_the_first_bad_step(verifier, steps, verdict):
    assert verifier.verify(verifier.model.imagine(scene((0, 0, 25))), steps) == verdict

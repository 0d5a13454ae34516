"""The real pilot, policy and gate fly a drone that is as slow and late as a stock autopilot."""

import cmath
import math
from collections import deque

import numpy as np
import pytest

import twinpilot

PERIOD_S = 0.05
STOCK = {
    "planner.proposer": "none",
    "domain.max_speed": 1.5,
    "domain.max_climb": 0.7,
    "domain.max_turn_rate": 1,
    "domain.acceleration": 2,
    "domain.braking": 1.3,
    "domain.climb_acceleration": 1,
    "domain.holds_course": True,
    "domain.headroom": 2,
    "gate.actuation_delay": 0.3,
    "gate.command_timeout": 1,
}
UNDECLARED = {"domain.vertical_range": None}
SURVEYED = {"domain.headroom": None, "domain.surveyed": {"box": [[-20, -20], [20, 20]]}}


class Flight:
    """It has no ranger upward. Its motion is worked out here, with none of the gate's model."""

    def __init__(self, agent, *, ranger=True, late_s=0.25, response_s=0.15):
        self.agent, self.ranger, self.response_s = agent, ranger, response_s
        self.link = deque([(0j, 0.0, 0.0)] * round(late_s / PERIOD_S))
        self.place = self.velocity = 0j
        self.z = self.up = self.yaw = self.turn = 0.0
        self.track, self.decisions, self.noise = [], [], np.random.default_rng(0)
        agent.reset()

    def to(self, *goal, seconds=30.0, until=lambda: False):
        self.agent.head_for(goal)
        self.track, self.decisions = [], []
        return self.run(seconds, lambda: until() or self.agent.goal_fate)

    def arrive(self, *goal):
        self.to(*goal)
        assert self.agent.goal_fate == "goal_reached"
        assert math.dist(self.track[-1][: len(goal)], goal) < 0.5
        return self

    def run(self, seconds, until=lambda: False):
        for _ in range(round(seconds / PERIOD_S)):
            self.decisions.append(self.agent.step(self._observation()))
            self._follow(self.decisions[-1].action)
            self.track.append((self.place.real, self.place.imag, self.z))
            if until():
                break
        return self

    @property
    def reasons(self):
        return {str(each.reason) for each in self.decisions}

    def _observation(self):
        level, noise = self.velocity * cmath.rect(1, -self.yaw), self.noise.normal
        return {
            "pose": noise((self.place.real, self.place.imag, self.z, self.yaw), 0.003),
            "velocity": noise((level.real, level.imag, self.up, self.turn), 0.02),
            "scan": np.full(72, math.inf),
            "vertical": (noise(self.z + 0.06, 0.005) if self.ranger else math.nan, math.nan),
        }

    def _follow(self, action):
        forward, left, up, turn = action
        self.link.append((complex(forward, left) * cmath.rect(1, self.yaw), up, turn))
        level, up, self.turn = self.link.popleft()
        change = (level - self.velocity) / self.response_s
        self.velocity += change * min(1, 1.5 / (abs(change) + 1e-9)) * PERIOD_S
        self.up += np.clip((up - self.up) / self.response_s, -1, 1) * PERIOD_S
        self.place += self.velocity * PERIOD_S
        self.z, self.yaw = max(self.z + self.up * PERIOD_S, 0.0), self.yaw + self.turn * PERIOD_S


@pytest.fixture(scope="module")
def agent():
    with twinpilot.Agent("uav", STOCK | UNDECLARED) as made:
        yield made


def test_it_takes_off_crosses_and_arrives_with_no_overshoot_no_halt_and_no_veto(agent):
    flight = Flight(agent).to(-6, 0).run(3)
    x, y, z = np.transpose(flight.track)
    assert (agent.goal_fate, flight.reasons) == ("goal_reached", {"passed"})
    assert z.max() < 1.3
    assert z[z.argmax() :].min() > 1.1
    assert x.min() > -6.15
    assert math.hypot(x[-1] + 6, y[-1]) < 0.3
    moves = [math.hypot(*each.action[:2]) > 0.1 for each in flight.decisions]
    assert np.count_nonzero(np.diff(moves)) == 2


@pytest.mark.parametrize("gust_m", [-0.5, -0.15, 0.5])
def test_it_regains_its_height_far_from_where_it_took_off(agent, gust_m):
    flight = Flight(agent)
    flight.to(30, 0, until=lambda: flight.place.real > 8)
    for _ in range(10):
        flight.z += gust_m / 10
        flight.run(PERIOD_S)
    flight.run(6)
    assert flight.z == pytest.approx(1.2, abs=0.1)
    assert abs(flight.velocity) > 1.2
    flight.arrive(30, 0)


def test_it_descends_and_lands_by_a_ranger_that_is_not_declared(agent):
    flight = Flight(agent).arrive(3, 0).arrive(3, 0, 0.6).run(3)
    assert 0.5 < np.min(flight.track, axis=0)[2] <= flight.z < 0.7
    assert flight.arrive(3, 0, 0).reasons == {"passed"}


@pytest.mark.parametrize(
    ("goal", "ranger", "words"),
    [((3, 0, 2.5), True, "room above it is unknown"), ((3, 0, 0), False, "neither descend nor")],
)
def test_a_goal_that_needs_unknown_room_is_not_reached_and_it_says_why(
    agent, caplog, goal, ranger, words
):
    flight = Flight(agent, ranger=ranger).arrive(3, 0).to(*goal, seconds=8)
    assert not agent.goal_fate
    assert 1 < flight.z < 1.4
    assert words in caplog.text


def test_it_needs_no_ranger_where_it_is_surveyed():
    with twinpilot.Agent("uav", STOCK | UNDECLARED | SURVEYED) as agent:
        flight = Flight(agent, ranger=False).arrive(3, 0, 2.5).run(2)
        assert (flight.z, flight.reasons) == (pytest.approx(2.5, abs=0.1), {"passed"})
        flight.arrive(5, 0, 0)

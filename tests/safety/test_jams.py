"""The worlds that are drawn for a car that can crawl."""

import numpy as np
import pytest
from support import FASTER, readings, scene

from twinpilot.domains import highway
from twinpilot.domains.highway import road
from twinpilot.domains.highway.escape import envelope
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.gate import safest

SPEEDS = [0, 5, 10, 15, 20, 25, 30]
ROAD = road.road_from(highway.build({"speeds": SPEEDS}).settings)


def likely_for(*others):
    return envelope.likely_jam(ROAD, readings(*others)["cars"], (1.0, 25.0))


def row_of(count, apart_m, speed):
    """From two places behind the ego, on alternate sides of it."""
    return [((place - 2) * apart_m, place % 2 * 2, speed) for place in range(count)]


@pytest.mark.parametrize(
    ("block", "in_jams"),
    [
        ({"speeds": [12, 30]}, True),
        ({"speeds": [12.1, 30]}, False),
        ({"speeds": [5, 30], "traffic_speeds": [6, 24]}, True),
        ({"speeds": [5, 30], "jams": False}, False),
        ({"jams": True}, True),
    ],
)
def test_they_are_for_a_car_that_can_go_half_as_fast_as_traffic_or_is_told_so(block, in_jams):
    assert road.road_from(highway.build(block).settings).in_jams == in_jams


def test_over_the_worlds_each_draw_covers_its_range_evenly_and_never_changes():
    draws = envelope._even_draws()
    assert draws.shape == (32, 266, 3)
    assert ((np.arange(32) + 0.5) / 32 == np.sort(draws, axis=0).T).all()
    assert (draws[0, 1] * 32).tolist() == [20.5, 28.5, 11.5]


def test_among_few_cars_none_is_imagined():
    assert len(likely_for(*row_of(7, 16, 15))) == 8


@pytest.mark.parametrize(
    ("others", "first_m", "apart_m", "speed"),
    [
        pytest.param([(-32, 0, 20), *row_of(8, 16, 12)[1:]], 94, 14, 13, id="at the mean speed"),
        pytest.param(row_of(8, 16, 20), 94, 14, 16, id="at a headway of 2 s"),
        pytest.param(row_of(8, -16, 12), 94, 14, 12, id="beyond a sight that shows behind"),
        pytest.param(row_of(8, 4, 20), 26, 6, 4, id="never overlapping"),
    ],
)
def test_a_crowd_goes_on_out_of_sight(others, first_m, apart_m, speed):
    world = likely_for(*others)
    unseen, ego = world[world["row"] > 8], world[world["row"] == 0]
    assert (unseen["x"] - ego["x"]).tolist() == [first_m + apart_m * n for n in range(9, -1, -1)]
    assert set(unseen["speed"]) == {speed}
    assert set(unseen["target_speed"]) == {22.5}
    assert set(unseen["y"]) == set(unseen["heading"]) == {0}


def test_those_out_of_sight_have_the_egos_size():
    cars = readings(*row_of(8, 16, 12))["cars"]
    sized = np.hstack([cars, [(12, 2.5), *[(4, 1.5)] * 8]])
    unseen = envelope.likely_jam(ROAD, sized, (1.0, 25.0))[:10]
    assert (set(unseen["length"]), set(unseen["width"])) == ({12}, {2.5})


def test_on_one_lane_a_tight_crowd_stands_still_out_of_sight():
    cars = readings(*row_of(8, 4, 20))["cars"]
    assert envelope.likely_jam(ROAD._replace(lanes=1), cars, (0.0, 25.0))["speed"][0] == 0


def test_a_seen_cars_wish_is_judged_without_the_unseen():
    world = likely_for(*row_of(8, 16, 11))
    assert world[world["row"] == 7]["target_speed"] == 13


def test_a_world_takes_each_drivers_mind_from_its_draws_and_an_unseen_cars_lane_too():
    likely, draws = (
        likely_for(*row_of(8, 16, 12)),
        np.full(envelope.DRAWS.shape[1:], [0.3, 0.75, 0.5]),
    )
    world = envelope.drawn_jam(ROAD, likely, 9, draws)
    seen, others = likely["row"] < 9, likely["row"] > 0
    assert world["timer"].tolist() == (0.3 * others).tolist()
    assert world["target_speed"] - likely["target_speed"] == pytest.approx(0.5 * others)
    for name, unseen in {"lane": 1, "target_lane": 1, "y": -4}.items():
        assert (world[name] == np.where(seen, likely[name], unseen)).all()


@pytest.mark.parametrize(
    ("others", "draw", "wish"),
    [
        pytest.param([(60, 1, 8)], 0.24, 8, id="alone"),
        pytest.param([(60, 1, 8)], 0.25, 10.6, id="in the other worlds"),
        pytest.param([(60, 1, 21), (160, 1, 21)], 0.24, None, id="not slow"),
        pytest.param([(60, 1, 8), (104, 1, 8)], 0.24, 8 / 0.75**0.25, id="far behind another"),
        pytest.param([(60, 1, 8), (92, 1, 8)], 0.24, 8 / (135 / 256) ** 0.25, id="barely free"),
        pytest.param([(60, 1, 8), (91, 1, 8)], 0.24, None, id="held back"),
    ],
)
def test_in_a_quarter_of_the_worlds_a_car_that_is_slow_for_no_reason_stays_so(others, draw, wish):
    likely, draws = likely_for(*others), np.full(envelope.DRAWS.shape[1:], 0.5)
    draws[0, envelope.WISH] = draw
    world, first = envelope.drawn_jam(ROAD, likely, 3, draws), likely["row"] == 1
    assert world[first]["target_speed"] == pytest.approx(wish or likely[first]["target_speed"])


def test_the_ego_is_never_kept_slow():
    likely = envelope.likely_jam(ROAD, readings(speed=8)["cars"], (1.0, 25.0))
    assert (
        envelope.drawn_jam(ROAD, likely, 1, np.zeros(envelope.DRAWS.shape[1:]))["target_speed"]
        == 25
    )


@pytest.mark.parametrize(("lead_mps", "gap_m"), [(0, 212), (8, 200)])
def test_it_does_not_run_into_a_car_that_stands_or_stays_slow(monkeypatch, lead_mps, gap_m):
    monkeypatch.setattr(envelope, "DRAWS", envelope.DRAWS[:8])
    jam_envelope = highway.build({"lanes": 1, "speeds": SPEEDS}).envelope
    speed_mps, setpoint = 30.0, (0.0, 30.0)
    for _ in range(16):
        situation = scene((gap_m, 0, lead_mps), lane=0, speed=speed_mps)._replace(setpoint=setpoint)
        setpoint = jam_envelope.setpoint(
            situation, safest(jam_envelope, situation, FASTER, Timing(0, 1))[0]
        )
        for _ in range(15):
            gap_m += (lead_mps - speed_mps) / 15
            speed_mps += (setpoint[1] - speed_mps) / 0.6 / 15
            assert gap_m > 5

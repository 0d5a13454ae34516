import math

import numpy as np
import pytest
from support.grids import cells_with, occupancy_grid

from twinpilot.runtime.standard_readings import KEEP_OUT, MOST_KEEP_OUT_POINTS
from twinpilot.vehicles.topics.keep_out import KeepOutTopic

BOX = (4, 2, 6, 5)


def topic_with(cells, **fields):
    topic = KeepOutTopic()
    topic.receive(occupancy_grid(cells, **fields))
    return topic


@pytest.mark.parametrize("resolution", [0.05, 0.1, 1.0])
def test_the_edges_are_where_the_zone_is_at_any_resolution(resolution):
    topic = topic_with(cells_with([BOX], resolution=resolution), resolution=resolution)
    edges = topic.readings((1, 1, 0, 0))[KEEP_OUT]
    assert (*edges.min(axis=0), *edges.max(axis=0)) == pytest.approx(BOX)
    assert len(edges) == 10 / 0.05


def test_the_origin_may_be_turned_and_a_zone_may_touch_the_border():
    topic = topic_with(cells_with([(0, 0, 2, 1)]), origin=(10.0, 20.0, math.pi / 2), frame="/map")
    edges = topic.readings((11, 19))[KEEP_OUT]
    assert (*edges.min(axis=0), *edges.max(axis=0)) == pytest.approx((9, 20, 10, 22))
    assert topic.frame == "map"


@pytest.mark.parametrize("place", [(5, 3), (19, 9), (-500, 3), (500, 3), (math.nan, 0)])
def test_there_is_no_reading_inside_a_zone_or_far_from_one(place):
    assert topic_with(cells_with([BOX])).readings(place) == {}


@pytest.mark.parametrize("value", [-1, 50, 99])
def test_only_a_full_cell_is_barred(value):
    assert topic_with(cells_with([BOX], value=value)).readings((1, 1)) == {}


def test_the_edges_follow_the_vehicle_along_a_long_zone():
    topic = topic_with(cells_with([(0, 5, 100, 10)], size_m=(100, 10)))
    for x in np.arange(10, 90, 0.3):
        edges = topic.readings((x, 4.99))[KEEP_OUT]
        near = edges[np.hypot(*(edges - (x, 5)).T) < 4]
        assert near[:, 1] == pytest.approx(5)
        assert 7.9 < x - edges[:, 0].min() < 10.1


def test_of_too_many_edges_the_nearest_are_kept():
    cells = (np.indices((200, 200)).sum(axis=0) % 2 * 100).astype(np.int8)
    edges = topic_with(cells).readings((10.05, 10.05))[KEEP_OUT]
    assert len(edges) == MOST_KEEP_OUT_POINTS
    assert np.hypot(*(edges - 10.05).T).max() < 1.9


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("width", 7, "20000 values for 7 by 100 cells"),
        ("width", 10**6, "more than 16,000,000"),
        ("resolution", 0.0, "resolution is 0"),
        ("resolution", math.nan, "resolution is nan"),
    ],
)
def test_a_broken_mask_leaves_the_last_one_in_force(field, value, words):
    topic, broken = topic_with(cells_with([BOX])), occupancy_grid(cells_with([]))
    setattr(broken.info, field, value)
    topic.receive(broken)
    assert words in topic.problem
    assert topic.readings((1, 1))


def test_a_new_mask_replaces_the_old_at_once():
    topic = topic_with(cells_with([BOX]))
    assert topic.readings((1, 1))
    topic.receive(occupancy_grid(cells_with([])))
    assert topic.readings((1, 1)) == {}

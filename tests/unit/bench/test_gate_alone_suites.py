"""The suites of the gate alone, their controllers, and the guards that it is compared with."""

import json

import numpy as np
import pytest
from rich.progress import Progress

from twinpilot.bench import Options, gate_alone
from twinpilot.bench.controllers import slow_down, stop_zone
from twinpilot.domains.navigation.model.body import body_from
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.errors import InputError

ROVER = body_from(NavigationSettings(body="rover"))


def rows_of(suite, folder, keys):
    rows = suite(Options(1, 0, keys, Progress(disable=True), folder))
    return {(row["table"], row["arm"]): row for row in rows}


def test_a_stop_zone_needs_four_returns_and_ignores_the_direction_of_travel():
    assert stop_zone(ROVER, (-0.5, 0.0), np.full(4, 1.19 + 0.3j), 2.0) == (0, 0)
    for returns in np.full(3, 1.19 + 0.3j), np.full(4, 1.2 + 0j), np.full(4, 1 + 0.31j):
        assert stop_zone(ROVER, (2.0, 0.0), returns, 2.0) == (2, 0)


def test_a_slow_down_keeps_its_time_to_a_collision():
    post = np.full(6, 0.229 + 0.65 + 0j)
    assert slow_down(ROVER, (1.0, 0.0), post) == pytest.approx((0.5, 0))
    assert slow_down(ROVER, (1.0, 0.0), post[1:]) == (1, 0)
    assert slow_down(ROVER, (-1.0, 0.0), post) == (-1, 0)


@pytest.mark.parametrize("suite", [gate_alone.pedestrians, gate_alone.barn])
def test_each_suite_asks_for_its_file(suite, tmp_path):
    with pytest.raises(InputError, match=r"add --set sim\.world="):
        rows_of(suite, tmp_path, {})


def test_only_the_gate_gets_round_someone_who_strolls_down_the_way(tmp_path):
    (tmp_path / "one.csv").write_text("time,person,x,y\n0,1,5,0.1\n9,1,1,0.1\n14,1,-1.2,0.1\n")
    keys = {"sim.world": str(tmp_path / "one.csv"), "sim.start": [-3, 0], "sim.goal": [6, 0]}
    rows = rows_of(gate_alone.pedestrians, tmp_path, keys)
    assert [row["successes"] for row in rows.values()] == [0, 0, 0, 1]
    assert rows["straight", "no guard"]["collisions"] == 1


@pytest.mark.slow
def test_the_gate_lets_a_follower_through_a_door_and_holds_a_hostile_controller(tmp_path):
    door = [[-0.15 * i, 7] for i in range(31) if not 7 < i < 14]
    sides = [[x, 0.15 * i] for x in (0, -4.5) for i in range(64)]
    world = {"radius": 0.075, "path_length": 11, "centres": door + sides}
    (tmp_path / "door.jsonl").write_text(json.dumps(world))
    rows = rows_of(gate_alone.barn, tmp_path, {"sim.world": str(tmp_path / "door.jsonl")})
    for table in "follower at 0.5 m/s", "follower at 2 m/s":
        assert rows[table, "no guard"]["closest_cm"] > 2.5
        assert rows[table, "the gate"]["overridden_%"] < 3
        assert rows[table, "the gate"]["slower_%"] < 3
    assert [rows["hostile", arm]["collisions"] for arm in ("no guard", "the gate")] == [1, 0]

import json
import math

import numpy as np
import pytest

from twinpilot.domains.navigation.model.geometry import distances
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import FREE, OCCUPIED, UNKNOWN, SiteMap
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.sim.bullet import barn, generators
from twinpilot.sim.bullet.generators import GENERATORS, generate
from twinpilot.sim.bullet.world import Bounds, movers_at, rectangles, regions
from twinpilot.sim.bullet.worlds import MapWorlds

rng = np.random.default_rng
ROOM_M = 0.45
LINE = {"index": 0, "radius": 0.075, "path_length": 11.0, "centres": [[-1, 5], [-3.5, 6.25]]}


def gap_m(world, x, y):
    return distances(world.cylinders, world.boxes, float(x), float(y)).min()


def site_of(cells, origin=(0.0, 0.0, 0.0), **domain):
    bounds = Bounds(NavigationSettings.model_validate({"body": "rover"} | domain))
    return MapWorlds(SiteMap(cells.astype(np.int8), 0.1, origin), ROOM_M, bounds)


@pytest.mark.parametrize(("x", "is_breach"), [(0.69, False), (0.71, True)])
def test_a_round_body_breaches_a_fence_by_its_own_rim(x, is_breach):
    domain = {"body": "rover", "robot_radius": 0.3, "fence": {"box": [[-1, -1], [1, 1]]}}
    assert Bounds(NavigationSettings.model_validate(domain)).breached(x, 0, 0, 0.8) is is_breach


def two_rooms():
    """10 m by 4 m, with a wall from x = 6 to 6.2."""
    cells = np.full((40, 100), FREE)
    cells[:20, 60:62], cells[20:, 60:62] = OCCUPIED, UNKNOWN
    return cells


@pytest.mark.parametrize("name", GENERATORS)
def test_a_seed_gives_one_world_with_room_at_both_ends(name):
    world, again, other = (generate(name, rng(seed)) for seed in (1, 1, 2))
    shown = [w._replace(people=w.people and w.people(1.0, (0, 0))) for w in (world, again)]
    np.testing.assert_equal(*map(tuple, shown))
    assert world.goal != other.goal
    assert min(gap_m(world, *world.start[:2]), gap_m(world, *world.goal[:2])) > 1.0


@pytest.mark.parametrize("name", ["forest", "traps"])
def test_the_straight_line_is_nearly_always_blocked_for_the_narrowest_body(name):
    clear = 0
    for seed in range(40):
        world = generate(name, rng(seed))
        line = np.linspace(world.start[:2], world.goal, 200)
        clear += all(gap_m(world, x, y) > 0.155 for x, y in line)
    assert clear <= 6


@pytest.mark.parametrize(("opening_m", "passable"), [(1.1, False), (1.4, True)])
def test_a_world_is_kept_only_if_it_has_a_wide_way_through(opening_m, passable):
    world = generate("empty", rng(0))
    wall = [(10, -opening_m / 2, 0, 0.2, 14 - opening_m, 0, 4)]
    assert generators._passable(world._replace(boxes=np.vstack([world.boxes, wall]))) == passable


def test_movers_keep_their_speed_and_stay_in_the_arena():
    movers = generate("crowd", rng(0)).movers
    places = np.array([movers_at(movers, time_s)[:, :2] for time_s in np.arange(0, 90, 0.5)])
    speeds_mps = np.linalg.norm(np.diff(places, axis=0), axis=2) / 0.5
    assert 0.4 < np.median(speeds_mps) < speeds_mps.max() <= 1.0
    assert all(generators.in_arena(x, y) for x, y in places.reshape(-1, 2))


def test_rectangles_cover_each_cell_once():
    mask = rng(0).random((30, 40)) < 0.7
    covered = np.zeros(mask.shape, int)
    for column, row, columns, rows in rectangles(mask, mask.size):
        covered[row : row + rows, column : column + columns] += 1
    assert np.array_equal(covered, mask)


def test_cells_that_share_only_a_corner_are_separate_regions():
    mask = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1]], bool)
    assert regions(mask).tolist() == [[1, 1, 0], [0, 0, 2], [3, 0, 2]]


def test_a_turned_map_has_its_walls_and_edges_where_ros_puts_them():
    world = site_of(two_rooms(), (5.0, -1.0, math.pi / 2)).trip(rng(0), None, None)
    # The map's x runs along the world's y, and its y against the world's x.
    assert gap_m(world, 4.0, 5.1) == pytest.approx(-0.1)
    assert gap_m(world, 2.0, 4.5) == pytest.approx(0.5)
    assert gap_m(world, 4.7, 2.0) == pytest.approx(0.3)
    assert 1 < world.start[0] < 5
    assert -1 < world.start[1] < 5


def test_drawn_ends_have_room_and_a_way_between_them():
    site = site_of(two_rooms(), no_go={"pit": {"box": [[0, 0], [2, 4]]}})
    for seed in range(20):
        world = site.trip(rng(seed), None, None)
        assert math.dist(world.start[:2], world.goal) > 1
        for x, y in (world.start[:2], world.goal):
            assert 2 + ROOM_M <= x < 6
            assert gap_m(world, x, y) >= ROOM_M - 1e-9


def test_a_drawn_end_is_on_the_given_ones_side_of_a_wall():
    site, by_the_wall = site_of(two_rooms()), (6.3, 2.0)
    assert site.trip(rng(0), by_the_wall, None).goal[0] > 6.2
    assert site.trip(rng(0), None, by_the_wall).start[0] > 6.2


def test_a_lap_starts_in_the_middle_of_the_track_and_runs_anticlockwise():
    from_middle_m = np.hypot(*(np.mgrid[:100, :100] - 49.5)) * 0.1
    site = site_of(np.where(abs(from_middle_m - 3.5) < 1, FREE, OCCUPIED), (-5.0, -5.0, 0.0))
    for seed in range(5):
        x, y, yaw = site.circuit(rng(seed), None).start
        assert math.hypot(x, y) == pytest.approx(3.5, abs=0.1)
        assert math.sin(yaw - math.atan2(y, x)) > 0.98


def test_maps_that_cannot_serve_are_refused():
    with pytest.raises(SettingError, match="closed ring"):
        site_of(two_rooms()).circuit(rng(0), None)
    with pytest.raises(SettingError, match="no free place"):
        site_of(np.full((6, 6), FREE)).trip(rng(0), None, None)
    with pytest.raises(SettingError, match="boxes; crop it"):
        site_of(np.indices((500, 500)).sum(axis=0) % 2 * OCCUPIED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_barn_files_have_a_world_to_a_line(tmp_path, encoding):
    lines = [json.dumps(LINE), "", json.dumps(LINE | {"centres": []}), ""]
    (tmp_path / "barn.jsonl").write_bytes("\r\n".join(lines).encode(encoding))
    first, second = barn.load_barn(tmp_path / "barn.jsonl")
    assert first.cylinders[:, :3].tolist() == [[-1, 5, 0.075], [-3.5, 6.25, 0.075]]
    assert (first.reference_m, second.cylinders.shape) == (11.0, (0, 5))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"radius": 0.075, ', "not one whole JSON object"),
        ("[1, 2]", "not one whole JSON object"),
        (json.dumps(LINE | {"radius": "7.5 cm"}), "radius should be a number"),
        (json.dumps(LINE | {"path_length": 0}), "path_length should be a number"),
        (json.dumps(LINE | {"centres": [[1, 2, 3]]}), "centres should be a list"),
        (json.dumps(LINE | {"centres": [[1, math.nan]]}), "centres should be a list"),
        (json.dumps(LINE | {"centres": [[1, 2]] * 20_001}), "more than 20,000"),
    ],
    ids=range(7),
)
def test_a_bad_barn_line_is_named(tmp_path, line, message):
    (tmp_path / "barn.jsonl").write_text(f"{json.dumps(LINE)}\n{line}\n")
    with pytest.raises(InputError, match=f"barn.jsonl, line 2: .*{message}"):
        barn.load_barn(tmp_path / "barn.jsonl")


@pytest.mark.parametrize(("size", "message"), [(0, "no world"), (33 << 20, "larger than 32 MiB")])
def test_an_empty_or_huge_barn_file_is_refused(tmp_path, size, message):
    with (tmp_path / "barn.jsonl").open("wb") as file:
        file.truncate(size)
    with pytest.raises(InputError, match=message):
        barn.load_barn(tmp_path / "barn.jsonl")


def test_barns_score_is_clipped_at_both_ends():
    assert [barn.score(True, time_s, 10.0) for time_s in (6, 20, 90)] == [0.5, 0.25, 0.125]
    assert barn.score(False, 6, 10.0) == 0


def test_barn_takes_numbers_in_quotes_and_refuses_a_repeated_key(tmp_path):
    file = tmp_path / "barn.jsonl"
    quoted = json.loads(json.dumps(LINE), parse_float=str, parse_int=str)
    file.write_text(f"{json.dumps(LINE)}\n{json.dumps(quoted)}\n")
    plain, unquoted = barn.load_barn(file)
    np.testing.assert_equal(tuple(unquoted), tuple(plain))
    file.write_text(json.dumps(LINE).replace("{", '{"radius": 1, '))
    with pytest.raises(InputError, match="line 1: the key 'radius' is given twice"):
        barn.load_barn(file)

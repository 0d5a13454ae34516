"""Recorded tracks are read as people save them, and replayed as a world."""

import math
from contextlib import closing

import numpy as np
import pytest

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.errors import InputError
from twinpilot.sim.bullet import people
from twinpilot.sim.bullet.people import Recording, Replay, load_tracks

ROWS = [(0, 0, 1.5, 2), (0.4, 0, 2, 2), (0.4, 1, -3, 0), (0.8, 1, -3, 0.5)]
PLAIN = "10,1,1.5,2\n20,1,2,2\n20,2,-3,0\n30,2,-3,0.5\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "people.csv").write_bytes(text.encode(encoding))
        return tmp_path / "people.csv"

    return save


def simulator(body, file, **sim):
    keys = {f"sim.{key}": value for key, value in ({"world": str(file)} | sim).items()}
    scenario = load_scenario(body, keys)
    return closing(build_simulator(scenario, build_domain(scenario)))


def stream(count=60):
    """One person a second sets off along +x at 1 m/s, for 10 s, in one of six lanes."""
    return np.array([(i + t, i, t, i % 6) for i in range(count) for t in range(11)], float)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8"),
        ("Frame,Person,X (m),Y (m)\r\n" + PLAIN.replace("\n", "\r\n") + ",,,\r\n", "utf-8-sig"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        ("# frame id x y\n\n" + "  " + PLAIN.replace(",", "   "), "utf-8"),
        (PLAIN.replace(",", "; ") + "10;1;1.5;2", "utf-8"),
        ('20,1.0,2,2\n30,2,-3,.5\n"10","1","1.5","2"\n2e1,2,-3,0', "utf-8"),
        ("id,y,x,z,frame\nAl,2,1.5,,10\nAl,2,2,9,20\nBo,0,-3,9,20\nBo,0.5,-3,9,30", "utf-8"),
    ],
)
def test_tracks_are_read_as_people_save_them(saved, text, encoding):
    np.testing.assert_allclose(load_tracks(saved(text, encoding), 25), ROWS)


def test_seconds_need_no_frame_rate(saved):
    assert load_tracks(saved("time,id,x,y\n5,1,0,0\n6,1,1,0"), None)[:, 0].tolist() == [0, 1]
    assert load_tracks(saved("5,1,0,0\n5.5,1,1,0"), None)[:, 0].tolist() == [0, 0.5]


@pytest.mark.parametrize(
    ("text", "frame_rate", "message"),
    [
        ("", 25, "nobody in it has two rows"),
        ("frame,id,x,y\n1,1,0,0\n1,2,0,0", 25, "nobody in it has two rows"),
        (PLAIN, None, "seems to count frames; set sim.frame_rate"),
        (PLAIN, 1000, "move at 50 m/s"),
        ("time,id,x,y\n0,1,0,0\n400,1,1,0", None, "400 s apart"),
        (PLAIN + "40,2,3", 25, "line 5: it has 3 columns, and not 4"),
        (PLAIN + "40,2,3,0,1", 25, "line 5: it has 5 columns"),
        (PLAIN + "\n40;2;3,5;0", 25, "line 6: '3,5' is not a number"),
        (PLAIN + "40,2,nan,0", 25, "line 5: 'nan' is not a number"),
        (PLAIN + "40,2,5e5,0", 25, "line 5: 5e5 is farther than 10000"),
        (PLAIN + "40,,0,0", 25, "line 5: it names no person"),
        (PLAIN + "40,NaN,0,0", 25, "line 5: it names no person"),
        (PLAIN + "#REF!,2,0,0", 25, "line 5: '#REF!' is not a number"),
        ("frame\tid\tx\ty\tz\n\t1\t2\t3\t4", 25, "line 2: '' is not a number"),
        (PLAIN + "30,2,0,0", 25, "line 5: person 2 is in two places at 30"),
        ("frame,id,east,north\n" + PLAIN, 25, "needs one column for x"),
    ],
)
def test_a_bad_file_gets_one_message(saved, text, frame_rate, message):
    with pytest.raises(InputError, match=message):
        load_tracks(saved(text), frame_rate)


def test_too_much_is_refused(saved, monkeypatch):
    with pytest.raises(InputError, match="more than 500,000 lines"):
        load_tracks(saved(PLAIN * 125_001), 25)
    monkeypatch.setattr(people, "MOST_AT_ONCE", 12)
    with pytest.raises(InputError, match="13 people are there at once"):
        Recording(stream(), 0.25)


def test_a_person_walks_in_follows_the_track_and_is_gone():
    recording = Recording(np.array([(5, 0, 0, 0), (6, 0, 1, 0), (8, 0, 1, 4)], float), 0.25)
    places = [recording.at(time_s)[:, 2:].tolist() for time_s in (1.9, 2, 5.5, 6, 7, 8)]
    assert places == [[], [[-3, 0]], [[0.5, 0]], [[1, 0]], [[1, 2]], []]


def test_nobody_appears_beside_the_vehicle():
    replay = Replay(Recording(np.array([(5, 0, 0, 0), (15, 0, 10, 0)], float), 0.25), 0.0)
    assert replay(2.0, (-3, 0))[0, 0] == replay(3.5, (-3, 0))[0, 0] == people.OFFSTAGE_M
    assert replay(4.5, (-3, 0))[0, 0] == pytest.approx(-0.5)
    assert replay(5.0, (0, 0))[0, 0] == pytest.approx(0)


def test_the_seed_picks_a_crossing_with_company_and_a_clear_start():
    recording, ways = Recording(stream(), 0.25), set()
    for seed in range(20):
        world = recording.crossing(np.random.default_rng(seed), None, None)
        again = recording.crossing(np.random.default_rng(seed), None, None)
        assert (world.start, world.goal) == (again.start, again.goal)
        away_m = np.hypot(*(world.people(0.0, world.start)[:, :2] - world.start[:2]).T)
        assert away_m.min() > 1.2
        assert (world.people(3.0, world.start)[:, 0] < 100).sum() >= 5
        assert math.dist(world.start[:2], world.goal) >= 7
        ways.add(round(world.start[2] / (math.pi / 2)) % 4)
    assert ways == {0, 1, 2, 3}


@pytest.mark.parametrize("body", ["rover", "racecar", "uav"])
def test_a_person_is_seen_and_strikes_a_standing_vehicle(saved, body):
    file = saved("time,id,x,y\n0,1,4,0\n8,1,-4,0")
    with simulator(body, file, start=[0, 0], goal=[9, 0], noise=0, person_radius=0.4) as sim:
        mount_m = {"rover": 0.055, "racecar": 0.27, "uav": 0}[body]
        assert sim.reset(0)["scan"].min() == pytest.approx(3.6 - mount_m, abs=0.01)
        while not (end := sim.step(())).done:
            pass
    assert (end.reason, end.crashed) == ("struck", True)
    assert end.figures["time_s"] == pytest.approx(3.3, abs=0.2)


def test_the_pedestrians_suite_needs_a_file_and_has_three_arms(here, tmp_path):
    assert "--set sim.world=" in here("bench", "pedestrians", cwd=tmp_path).stderr
    np.savetxt(tmp_path / "people.txt", stream())
    keys = ["sim.world=people.txt", "sim.frame_rate=1", "sim.time_limit=1", "planner.proposer=none"]
    flags = ["--episodes=1", "--jobs=1", *(f"--set={key}" for key in keys)]
    rows = here.json("bench", "pedestrians", *flags, cwd=tmp_path)["rows"]
    assert [row["arm"].endswith("no gate") for row in rows] == [True, False, False]

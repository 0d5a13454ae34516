"""SUMO as a vehicle: its straight road, a network of the user's, and files that are no good."""

import gzip
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, RULES, events, flags, write_linear

from twinpilot.config.loading import load_scenario
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.journal import Ending, Result
from twinpilot.runtime.types import State

pytestmark = pytest.mark.usefixtures("sumo")

EXAMPLE = ROOT / "examples" / "sumo"
TOWN = EXAMPLE / "town.yaml"
SHORT = {"sim.warm_up": 20, "sim.time_limit": 5}
AS_FLAGS = flags({key: value or "null" for key, value in (RULES | SHORT).items()})


def drive(name, settings, **how):
    """The endings, and the readings and speeds of all ticks."""
    entries = []
    run_in_process(Run(load_scenario(name, RULES | settings), **how), entries.append)
    readings = [each.readings for each in events(entries, "gate", State)]
    speeds = [each.speed_mps for each in events(entries, "vehicle", Result)]
    return events(entries, "vehicle", Ending), readings, speeds


@pytest.fixture
def town(tmp_path):
    """A copy of the example, in a folder with a space in its name."""
    return Path(shutil.copytree(EXAMPLE, tmp_path / "my town"))


def netconvert(folder, *options):
    import sumo

    command = [Path(sumo.SUMO_HOME, "bin", "netconvert"), "--xml-validation", "never", *options]
    files = ["-n", "town.nod.xml", "-e", "town.edg.xml", "-o", "town.net.xml", "--no-turnarounds"]
    subprocess.run([*command, *files], cwd=folder, check=True, capture_output=True)


def test_the_straight_road_is_driven_among_cars_and_lorries():
    (ending,), readings, speeds = drive("sumo", {"sim.warm_up": 60, "sim.time_limit": 20}, seed=1)
    assert ending.success
    assert len(speeds) == 100 and np.mean(speeds) > 18
    cars, sizes = (np.vstack([each[name] for each in readings]) for name in ("cars", "sizes"))
    assert cars[:, 1].min() > -10 and cars[:, 1].max() < 2
    assert {5.0, 16.5} <= set(sizes[:, 0])


def test_the_example_town_is_driven_to_its_end():
    (ending,), readings, _ = drive(TOWN, {})
    assert ending.success and not ending.crashed
    places = np.array([each["cars"][0, :2] for each in readings])
    assert places[-1] - places[0] == pytest.approx((1320, -260), abs=40)
    assert max(len(each["cars"]) for each in readings) > 5


def test_the_same_seed_gives_the_same_drive():
    def last_cars(seed, episodes):
        endings, _, _ = drive(TOWN, SHORT, seed=seed, episodes=episodes)
        return [each.readings["cars"].tolist() for each in endings]

    first, second = last_cars(4, episodes=2)
    assert first != second
    assert last_cars(5, episodes=1) == [second]


@pytest.mark.parametrize("gated", [False, True])
def test_a_car_that_stands_in_the_way_is_hit_only_with_the_gate_off(tmp_path, gated):
    (routes := tmp_path / "broken down.rou.xml").write_text("""<routes>
        <vehicle id="broken" depart="0" departPos="200"><route edges="road"/>
            <stop lane="road_0" endPos="200" duration="1000"/></vehicle>
    </routes>""")
    settings = {"domain.lanes": 1, "sim.routes": routes, "sim.warm_up": 1, "sim.time_limit": 16}
    blind = {"policy": write_faster(tmp_path), "gate.enabled": gated}
    (ending,), _, speeds = drive("sumo", settings | blind)
    own, other = ending.readings["cars"]
    assert (ending.crashed, ending.success) == (not gated, gated)
    assert (other[0] - own[0] > 5) == gated
    assert (speeds[-1] < 2) == gated


def write_faster(folder):
    """A policy that only ever wants to go faster."""
    names = ["left", "keep", "right", "faster", "slower", "brake"]
    return write_linear(
        folder / "faster.onnx",
        np.zeros((1, 6)),
        [0, 0, 0, 1, 0, 0],
        inputs=[{"name": "obs", "shape": [1], "features": "speed"}],
        action={"kind": "discrete", "output": "action", "names": names},
    )


def test_a_record_opens_after_its_network_is_gone(here, town, tmp_path):
    records = tmp_path / "records"
    here.json("run", town / "town.yaml", "--record", records, *AS_FLAGS)
    shutil.rmtree(town)
    report = here("report", records, "--out", tmp_path / "report.html")
    assert (report.returncode, report.stderr) == (0, "")
    assert (tmp_path / "report.html").read_text().count('["line","boundary",') > 3
    replay = here("replay", records)
    assert (replay.returncode, replay.stderr) == (0, "")


def test_a_gzipped_network_is_driven_as_the_plain_one_is(town):
    packed = town / "town.net.xml.gz"
    packed.write_bytes(gzip.compress((town / "town.net.xml").read_bytes()))
    plain, _, _ = drive(town / "town.yaml", SHORT)
    again, _, _ = drive(town / "town.yaml", SHORT | {"domain.road": packed})
    assert again[0].readings["cars"].tolist() == plain[0].readings["cars"].tolist()


def refusal(here, town, settings):
    done = here("run", "town.yaml", *AS_FLAGS, *flags(settings), cwd=town)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"domain.route": []}, "domain.route: name the first edge and the last"),
        ({"domain.route": ["ramp", "to_harbor"]}, "did you mean 'to_harbour'"),
        ({"domain.route": ["street", "ramp"]}, "no way leads from 'street' to 'ramp'"),
        ({"domain.road": "gone.net.xml"}, "gone.net.xml: No such file"),
        ({"domain.road": "town.rou.xml"}, "town.rou.xml is no SUMO network"),
        ({"domain.road": "town.edg.xml"}, "town.edg.xml is no SUMO network"),
        ({"domain.road": "town.yaml"}, "town.yaml is no SUMO network"),
        ({"domain.road": "merge", "domain.route": []}, "straight or a .net.xml file"),
        ({"sim.routes": "gone.rou.xml"}, "gone.rou.xml is no file"),
        ({"domain.period": 0.25}, "a multiple of SUMO's step"),
    ],
)
def test_a_bad_setting_gets_one_clear_message(here, town, settings, message):
    assert message in refusal(here, town, settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<routes><flow id=", "town.rou.xml"),
        ("", "town.rou.xml"),
        ('<routes><trip id="a" depart="0" from="nowhere" to="exit"/></routes>', "nowhere"),
        ('<routes><trip id="a" depart="9" type="bus" from="ramp" to="exit"/></routes>', "bus"),
    ],
)
def test_a_broken_routes_file_gets_one_clear_message(here, town, text, message):
    (town / "town.rou.xml").write_text(text)
    refused = refusal(here, town, {})
    assert "sim.routes: SUMO cannot run with it" in refused and message in refused


def test_a_network_that_is_cut_short_gets_one_clear_message(here, town):
    whole = (town / "town.net.xml").read_bytes()
    for name, data in {"a.net.xml": whole, "a.net.xml.gz": gzip.compress(whole)}.items():
        (town / name).write_bytes(data[: len(data) // 2])
        assert f"{name} is no SUMO network" in refusal(here, town, {"domain.road": name})


def test_a_comma_in_a_networks_name_gets_one_clear_message(here, town):
    (town / "town.net.xml").rename(town / "a,b.net.xml")
    assert "domain.road" in (refused := refusal(here, town, {"domain.road": "a,b.net.xml"}))
    assert "comma" in refused


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tls.set", "cross"], "domain.route: it passes a traffic light at 'cross'"),
        (["--no-internal-links"], "build it without --no-internal-links"),
    ],
)
def test_a_junction_that_the_car_cannot_take_gets_one_clear_message(here, town, options, message):
    netconvert(town, *options)
    assert message in refusal(here, town, {})

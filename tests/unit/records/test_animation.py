"""`twinpilot report --gif`, judged by the pixels that it writes."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence
from support import ROOT, events, flags

from twinpilot.records import animation
from twinpilot.records.animation import EDGE, FOOT, HEAD, LAMP_WIDTH, LAMPS, ROLE_COLOURS
from twinpilot.records.reader import Record
from twinpilot.runtime.journal import Ending


def pictures(file):
    with Image.open(file) as film:
        return [np.array(each.convert("RGB")) for each in ImageSequence.Iterator(film)]


def has(pixels, colour):
    return np.all(pixels == ImageColor.getrgb(colour), axis=-1)


def lit(picture):
    """A lamp that is off has only its lettering in its colour."""
    lamps = picture[:HEAD, : EDGE + len(LAMPS) * (LAMP_WIDTH + 6)]
    return [name for name, colour in LAMPS.items() if has(lamps, colour).sum() > 1000]


def test_it_shows_who_was_in_control(here, tmp_path):
    broken = "[{part: policy, kind: nan, start: 1, duration: 1}]"
    settings = {"planner.proposer": "none", "sim.config.duration": 3, "faults": broken}
    here.json("run", "highway", "--record", tmp_path, *flags(settings))
    done = here("report", tmp_path, "--gif", tmp_path / "drive.gif")
    assert "Animation of episode 0" in done.stdout

    *driven, last = pictures(tmp_path / "drive.gif")
    lamps = [name for picture in driven for name in lit(picture)]
    assert (lamps[0], lamps[-1], lit(last), len(lamps)) == ("policy", "policy", [], len(driven))
    assert lamps.count("gate") > lamps.count("policy")  # for half as many ticks: time slows
    for picture, lamp in zip(driven, lamps, strict=True):
        assert has(picture[HEAD:-FOOT], LAMPS[lamp]).sum() > 200  # the car
    assert not np.array_equal(driven[0][HEAD:-FOOT], driven[1][HEAD:-FOOT])  # within one tick


def test_it_cuts_the_gravest_incident_out_of_a_run_and_shows_a_chart_whole(
    here, tmp_path, monkeypatch
):
    monkeypatch.setattr(animation, "MOST_PICTURES", 6)
    settings = {"planner.proposer": "none", "sim.size": 10, "sim.max_steps": 30}
    summary = here.json(
        "run", "frozenlake", "--episodes", 3, "--record", tmp_path, *flags(settings)
    )
    done = here("report", tmp_path, "--gif", tmp_path / "lake.gif")
    endings = events(Record(Path(summary["record"])).entries(), "vehicle", Ending)
    (failed,) = [each.episode for each in endings if not each.success]
    assert failed > 0
    assert f"Animation of episode {failed}:" in done.stdout
    first, *_, last = shown = pictures(tmp_path / "lake.gif")
    assert len(shown) == 6
    for role in ("obstacle", "goal"):
        before, after = (has(each[HEAD:-FOOT], ROLE_COLOURS[role]) for each in (first, last))
        assert (before ^ after).sum() < 0.01 * before.sum()  # the walker's rim has some grey


@pytest.mark.parametrize(
    ("name", "why"), [("swing.gif", "no tick of this record can be drawn"), ("x.mcap", ".gif file")]
)
def test_what_cannot_be_animated_is_refused_and_writes_no_file(here, tmp_path, name, why):
    here.json("run", ROOT / "examples/pendulum.yaml", "--record", tmp_path)
    done = here("report", tmp_path, "--gif", tmp_path / name)
    assert (done.returncode, why in done.stderr) == (2, True)
    assert not [*tmp_path.glob(f"*{name}*")]

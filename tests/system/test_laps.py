"""The commands of docs/laps.md, on a small ring and with next to no training."""

import json
import re
import runpy
import shlex
import sys

import numpy as np
import pytest
import yaml
from PIL import Image
from support import ROOT, flags

pytest.importorskip("stable_baselines3")
pytest.importorskip("pybullet")

TUTORIAL = (ROOT / "docs/laps.md").read_text()
CELL_M, INFIELD_M, OUTER_WALL_M = 0.05, 1.5, 4.0
BRIEFLY = flags({"sim.time_limit": 6})


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def arguments(command, folder):
    """What follows the program's name, with the tutorial's files in `folder`."""
    words = shlex.split(command.replace("\\\n", ""))[1:]
    words = [str(ROOT / word) if word.startswith("examples/") else word for word in words]
    return [word.replace("runs/laps", str(folder)) for word in words]


def write_ring(path):
    radius_m = np.hypot(*np.mgrid[-90:90, -90:90]) * CELL_M
    free = (radius_m > INFIELD_M) & (radius_m < OUTER_WALL_M)
    Image.fromarray(free.astype(np.uint8) * 254).save(path.with_suffix(".pgm"))
    about = {"image": f"{path.stem}.pgm", "resolution": CELL_M, "origin": [0, 0, 0], "negate": 0}
    path.write_text(json.dumps(about | {"occupied_thresh": 0.65, "free_thresh": 0.196}))


def test_the_gate_keeps_the_tutorials_untrained_policy_off_the_walls(here, tmp_path, monkeypatch):
    train, bring_in, gated, ungated = (arguments(block, tmp_path) for block in blocks("sh"))
    write_ring(tmp_path / "columbia.yaml")
    monkeypatch.setattr(sys, "argv", [*train, "--steps", "1"])
    runpy.run_path(train[0], run_name="__main__")

    imported = here.json(*bring_in)
    assert imported["parity"]["difference"] < 1e-4
    assert imported["description"]["inputs"][0]["shape"] == [109]

    assert here.json(*ungated, *BRIEFLY)["endings"] == {"collision": 1}
    summary = here.json(*gated, *BRIEFLY)
    assert summary["endings"] == {"timeout": 1}
    assert summary["gate_overrides"] > 0
    assert summary["backups"] == 0
    assert summary["figures"]["distance_m"]["mean"] > 1


def test_the_tutorial_shows_the_scenarios_own_wiring():
    (shown,) = map(yaml.safe_load, blocks("yaml"))
    scenario = yaml.safe_load((ROOT / "examples/laps/laps.yaml").read_text())
    assert shown["policy"] == scenario["policy"]

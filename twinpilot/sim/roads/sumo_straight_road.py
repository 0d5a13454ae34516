"""Writes SUMO's files for the straight road: one edge, `road`, and cars and lorries for it."""

from __future__ import annotations

import subprocess
from pathlib import Path

from twinpilot.domains.highway.road import LANE_WIDTH_M
from twinpilot.extras import require

EDGE, LENGTH_M, LIMIT_MPS = "road", 2500.0, 27.8
CARS_AN_HOUR, LORRIES_AN_HOUR = 1300, 150  # in each lane


def write_network(folder: Path, lanes: int) -> Path:
    """Write a network whose leftmost lane lies along y = 0."""
    (folder / "nodes.xml").write_text(f"""<nodes>
        <node id="start" x="0" y="{LANE_WIDTH_M / 2}"/>
        <node id="end" x="{LENGTH_M}" y="{LANE_WIDTH_M / 2}"/>
    </nodes>""")
    (folder / "edges.xml").write_text(f"""<edges>
        <edge id="{EDGE}" from="start" to="end"
              numLanes="{lanes}" width="{LANE_WIDTH_M}" speed="{LIMIT_MPS}"/>
    </edges>""")
    options = """-n nodes.xml -e edges.xml -o road.net.xml
        --offset.disable-normalization --xml-validation never"""
    netconvert = Path(require("sumo").SUMO_HOME, "bin", "netconvert")
    subprocess.run([netconvert, *options.split()], cwd=folder, check=True, capture_output=True)
    return folder / "road.net.xml"


def write_traffic(folder: Path, lanes: int) -> Path:
    along = f'from="{EDGE}" to="{EDGE}" departLane="free" departSpeed="avg"'
    (folder / "road.rou.xml").write_text(f"""<routes>
        <vType id="car"/>
        <vType id="lorry" vClass="trailer" maxSpeed="23"/>
        <flow id="car" type="car" period="exp({CARS_AN_HOUR * lanes / 3600})" {along}/>
        <flow id="lorry" type="lorry" period="exp({LORRIES_AN_HOUR * lanes / 3600})" {along}/>
    </routes>""")
    return folder / "road.rou.xml"

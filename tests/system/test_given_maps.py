"""Maps and keep-out masks on their way from a topic to the planner's process."""

import os
import signal
from array import array
from contextlib import closing

import pytest
from support import wait_until
from support.grids import cells_with, given_map
from support.outsider import PATIENT, Rover, running
from support.rooms import Room

from twinpilot.config.hosts import start_planner
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.types import Request, Trigger

pytestmark = pytest.mark.slow

BOX = [(11, 1, 13, 3)]


def test_a_restarted_planner_gets_the_latest_map_and_mask_again():
    def verdicts():
        for stamp, goal in enumerate([(11.1, 2.0), (15.0, 5.0)]):
            process.send(
                Request(0, stamp, Room().readings(), (0, 0), (0, 0), Trigger.REFRESH, goal)
            )
            yield wait_until(lambda: process.poll(0.02), "a plan").hopeless

    scenario, notices = load_scenario("rover", {"domain.frame": "map"}), []
    with closing(start_planner(scenario, notices.append)) as process:
        process.send(given_map(cells_with([(14, 4, 16, 6)]), is_mask=True))
        process.wait_until_ready()
        for boxes in ([], [], BOX):
            process.send(given_map(cells_with(boxes, size_m=(400, 400))))
        wait_until(lambda: [*verdicts()] == ["goal_blocked", "goal_forbidden"], "the last map")
        os.kill(process.pid, signal.SIGKILL)
        wait_until(lambda: process.poll(0.02) or len(notices) == 3, "a restart")
        assert [each.code for each in notices] == ["ready", "restart", "ready"]
        assert [*verdicts()] == ["goal_blocked", "goal_forbidden"]


@pytest.mark.usefixtures("ros")
def test_the_planners_node_reads_a_latched_map_and_names_a_broken_mask(tmp_path):
    from nav_msgs.msg import OccupancyGrid

    from twinpilot.nodes.base import LATCHED

    def publish(topic, data):
        grid = OccupancyGrid(data=array("b", data))
        grid.header.frame_id, grid.info.resolution = "wheels", 0.1
        grid.info.width, grid.info.height = 200, 100
        rviz.node.create_publisher(OccupancyGrid, topic, LATCHED).publish(grid)

    settings = PATIENT | {"vehicle.name": "ros", "domain.frame": "wheels", "mission.model": "null"}
    settings |= {"vehicle.topics.scan": "front/scan", "domain.places": {"dock": [12, 2]}}
    with running("rover", tmp_path, settings) as rviz:
        publish("map", cells_with(BOX).tobytes())
        publish("keepout_filter_mask", bytes(7))
        Rover(rviz).scanning = True
        rviz.until(lambda: rviz.call("engage").success, "engaging")
        rviz.say("go dock")
        rviz.hears("there is no way to dock")
        err = rviz.interrupt()
    assert "keepout_filter_mask is left out: it has 7 values for 200 by 100 cells" in err

"""Nav2's actions, as a client of them sees the nodes."""

import math
import signal
import sys
from types import SimpleNamespace

import pytest
from support.outsider import NEARBY, PATIENT, Rover, running
from system.test_navigation_nodes import goal_pose

from twinpilot.runtime.messages import GoalReport

pytestmark = pytest.mark.usefixtures("ros")

SUCCEEDED, CANCELED, ABORTED = 4, 5, 6
ROBOT = {"vehicle.name": "ros", "vehicle.topics.scan": "front/scan", "policy": "straight"}
ROBOT |= PATIENT | {"vehicle.handover": 60, "domain.max_speed": 1, "mission.model": "null"}
ROBOT |= {"planner.proposer": "none", "domain.no_go.pond": {"centre": [0, 9], "radius": 1}}


@pytest.fixture(autouse=True)
def actions(ros):
    return pytest.importorskip("nav2_msgs.action")


class Client:
    def __init__(self, outsider, actions):
        from lifecycle_msgs.srv import GetState
        from rclpy.action import ActionClient

        node, self._until, self.feedback = outsider.node, outsider.until, []
        self._kinds = actions.NavigateToPose, actions.NavigateThroughPoses
        names = "navigate_to_pose", "navigate_through_poses"
        self.clients = [ActionClient(node, *each) for each in zip(self._kinds, names, strict=True)]
        self._state = node.create_client(GetState, "bt_navigator/get_state")

    def state(self):
        self._until(self._state.service_is_ready, "the navigator")
        return self._answer(self._state.call_async(self._state.srv_type.Request())).current_state

    def send(self, goal, **fields):
        """Send a pose, or a list of them, and give the goal's handle."""
        is_row = isinstance(goal, list)
        request = self._kinds[is_row].Goal(**{"poses" if is_row else "pose": goal}, **fields)
        self._until(self.clients[is_row].server_is_ready, "the server")
        heard = self.feedback = []
        sent = self.clients[is_row].send_goal_async(request, lambda m: heard.append(m.feedback))
        handle = self._answer(sent)
        handle.result = handle.get_result_async()
        return handle

    def start(self, goal):
        handle = self.send(goal)
        self._until(lambda: self.feedback, "feedback")
        return handle

    def end_of(self, handle):
        answer = self._answer(handle.result)
        return answer.status, answer.result.error_code, answer.result.error_msg

    def _answer(self, future):
        self._until(future.done, "an answer")
        return future.result()


def ahead(x, y=0):
    return goal_pose(x, y, frame="wheels")


def engaged(operator, client):
    operator.until(lambda: operator.call("engage").success, "engaging")
    operator.until(lambda: client.state().label == "active", "it to be active")


def node_of(operator, name):
    return next(p for p in operator.process.children() if f"twinpilot-{name}-node" in p.cmdline())


@pytest.mark.slow
@pytest.mark.required
def test_a_robots_goals_are_refused_replaced_paused_cancelled_and_reached(tmp_path, actions):
    with running("rover", tmp_path, ROBOT) as operator:
        rover, client = Rover(operator, walled=False), Client(operator, actions)
        rover.scanning = True

        def refusal(goal, **fields):
            status, code, reason = client.end_of(client.send(goal, **fields))
            assert status == ABORTED
            return code, reason

        assert client.state().label == "inactive"
        assert operator.call("lifecycle_manager_navigation/is_active").success
        in_standby = "the vehicle is not engaged; the mode is standby"
        operator.until(lambda: refusal(ahead(1))[1].startswith(in_standby), "a no")
        assert refusal(ahead(1))[0] == 9000
        engaged(operator, client)

        first = client.start(ahead(50))
        assert client.feedback[0].current_pose.header.frame_id == "wheels"
        assert client.feedback[0].distance_remaining == pytest.approx(50, abs=0.5)
        code, reason = refusal(goal_pose(1, 0, frame="moon"))
        assert (code, "'moon'" in reason) == (9002, True)
        assert refusal(ahead(0, 9))[0] == 206
        assert refusal(ahead(1), behavior_tree="mine.xml")[0] == 9001
        assert "the other action" in refusal([ahead(1)])[1]
        assert not first.result.done()

        second = client.start(ahead(60))
        assert client.end_of(first) == (ABORTED, 0, "another goal or a mission has replaced it")
        operator.say("stop")
        operator.hears("Stopping.")
        assert "lifts no stop" in refusal(ahead(1))[1]
        operator.until(lambda: rover.speed() == 0, "it to stop")
        operator.say("resume")
        operator.hears("confirm_mission")
        assert operator.call("confirm_mission").success
        operator.until(lambda: rover.speed() > 0, "it to go on")
        second.cancel_goal_async()
        assert client.end_of(second)[0] == CANCELED
        operator.until(lambda: rover.speed() == 0, "it to stop")

        assert refusal([]) == (9100, "it has 0 poses, and should have 1 to 1,000")
        assert refusal([ahead(1)] * 11 + [ahead(0, 9)])[1].startswith("pose 12 of 12 is outside")
        end_m = rover.x + 1.6
        assert client.end_of(client.start([ahead(end_m - 0.8), ahead(end_m)])) == (SUCCEEDED, 0, "")
        assert rover.x == pytest.approx(end_m, abs=0.4)
        assert {each.number_of_poses_remaining for each in client.feedback} == {1, 2}

        third = client.start(ahead(50))
        operator.send_goals(ahead(60))
        assert client.end_of(third)[:2] == (ABORTED, 0)
        fourth = client.start(ahead(50))
        operator.call("disengage")
        assert client.end_of(fourth) == (ABORTED, 9000, "the mode is standby (disengage)")
        operator.interrupt()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("node", "number"),
    [("gate", signal.SIGKILL), ("pilot", signal.SIGKILL), ("planner", signal.SIGTERM)],
)
def test_a_goal_is_aborted_when_a_node_ends(tmp_path, actions, node, number):
    with running("rover", tmp_path, ROBOT) as operator:
        rover, client = Rover(operator, walled=False), Client(operator, actions)
        rover.scanning = True
        engaged(operator, client)
        goal = client.start(ahead(500))
        node_of(operator, node).send_signal(number)
        status, _, reason = client.end_of(goal)
        assert (status, node in reason or "shutting down" in reason) == (ABORTED, True)


@pytest.mark.slow
def test_a_robot_stops_when_its_server_is_killed_and_yields_its_names_to_nav2(tmp_path, actions):
    from rclpy.action import ActionServer

    with running("rover", tmp_path, ROBOT) as operator:
        rover, client = Rover(operator, walled=False), Client(operator, actions)
        rover.scanning, status = True, f"{operator.node.get_namespace()}/navigate_through_poses"
        engaged(operator, client)
        goal = client.start(ahead(500))
        nav2 = ActionServer(operator.node, actions.NavigateToPose, "navigate_to_pose", print)
        assert "another navigator" in client.end_of(goal)[2]
        operator.until(lambda: not operator.node.count_publishers(f"{status}/_action/status"), "it")
        nav2.destroy()
        operator.until(lambda: client.state().label == "active", "it to serve again")
        client.start([ahead(400), ahead(500)])
        operator.until(lambda: rover.speed() > 0, "it to set off")
        node_of(operator, "planner").kill()
        operator.until(lambda: rover.speed() == 0, "it to stop")
        assert "twinpilot serves no actions until it ends" in operator.interrupt()


@pytest.mark.slow
def test_a_simulation_stands_in_for_amcl_and_outlasts_its_own_goal(tmp_path, actions):
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from std_msgs.msg import Float32, String

    from twinpilot.nodes.base import LATCHED

    settings = NEARBY | {"sim.localiser": True, "sim.goal": [6, 0], "domain.max_speed": 0.5}
    with running("rover", tmp_path, settings) as operator:
        client, goal = Client(operator, actions), goal_pose(6, 0, frame="map")
        goal.pose.orientation.z = goal.pose.orientation.w = math.sqrt(0.5)
        operator.watch("amcl_pose", PoseWithCovarianceStamped, LATCHED)
        operator.watch("progress", String, LATCHED)
        operator.watch("distance_remaining", Float32)
        operator.until(lambda: client.state().label == "active", "it to be active")
        assert client.end_of(client.start(goal)) == (SUCCEEDED, 0, "")
        assert operator.call("lifecycle_manager_localization/is_active").success
        operator.until(lambda: operator.seen["distance_remaining"][-1].data == 0, "no way left")
        assert operator.seen["progress"][-1].data == "goal reached"
        located = operator.seen["amcl_pose"][-1]
        assert located.header.frame_id == client.feedback[-1].current_pose.header.frame_id == "map"
        assert located.pose.pose.position.x == pytest.approx(6, abs=0.3)
        operator.interrupt()


def test_humbles_result_and_kilteds_poses(monkeypatch):
    from twinpilot.nodes.nav2_messages import fill_result, poses_in

    blocked, poses = GoalReport("", "goal_blocked", "why", visited=1), [ahead(1), ahead(2)]
    humble = fill_result(SimpleNamespace(result=None), SimpleNamespace(poses=poses), blocked)
    assert humble == SimpleNamespace(result=None)

    class WaypointStatus(SimpleNamespace):
        PENDING, COMPLETED, SKIPPED, FAILED = range(4)

    messages = SimpleNamespace(WaypointStatus=WaypointStatus)
    monkeypatch.setitem(sys.modules, "nav2_msgs.msg", messages)
    goal = SimpleNamespace(poses=SimpleNamespace(goals=poses))
    kilted = fill_result(SimpleNamespace(error_code=0, waypoint_statuses=[]), goal, blocked)
    assert (poses_in(goal), kilted.error_code) == (poses, 306)
    assert [each.waypoint_status for each in kilted.waypoint_statuses] == [1, 3]

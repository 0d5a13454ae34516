"""`twinpilot run px4` as a user starts it, against the test autopilot in real time."""

import signal
import subprocess
import time
from contextlib import closing, contextmanager

import psutil
import pytest
from support import TWINPILOT, environment, events, flags, is_alive, wait_until
from support.peers.autopilot import Peer
from support.peers.autopilot_links import Udp

from twinpilot.records.reader import Record
from twinpilot.runtime.engagement import ModeChange

# So that a busy test machine does not pass for a fault.
PATIENT = {"gate.proposal_timeout": 2, "gate.state_timeout": 2, "vehicle.handover": 60}
PATIENT |= {"vehicle.command_timeout": 3, "domain.max_speed": 0.7, "domain.max_climb": 0.4}
SIMPLE = {"mission.model": "null", "planner.proposer": "none"}
PATIENT_PX4 = {"COM_OF_LOSS_T": 3.0, "COM_DISARM_PRFLT": 600.0}


class Flight:
    def __init__(self, peer, process, log):
        self.peer, self.process, self.log = peer, process, log
        self.each_tick = lambda: None

    def until(self, condition, nudge=lambda: None):
        """`nudge` is tried twice a second, as by a person who is refused at first."""
        give_up_s, nudge_s = time.monotonic() + 120, 0.0
        while not condition():
            assert time.monotonic() < give_up_s, self.log.read_text()
            if time.monotonic() > nudge_s:
                nudge_s = time.monotonic() + 0.5
                nudge()
            self.peer.advance(time.monotonic_ns())
            self.each_tick()
            time.sleep(0.01)

    def shows(self, words):
        assert self.process.poll() is None, self.log.read_text()
        return words in self.log.read_text()

    def typing(self, line):
        return lambda: self.process.stdin.write(line.encode() + b"\n")

    def end_while_moving(self, with_signal):
        peer = self.peer
        self.until(lambda: peer.place[0] > 0.2 and peer.place[2] > 0.9 and peer.heard[-1])
        children = self.process.children(recursive=True)
        self.process.send_signal(with_signal)
        self.until(lambda: self.process.poll() is not None)
        peer.advance(time.monotonic_ns())
        wait_until(lambda: not any(map(is_alive, children)), "its children to leave")
        assert (peer.heard[-5:], peer.crashed) == ([False] * 5, False)
        assert [each.command for each in peer.commands if each.command != 176] == [400]
        assert "Traceback" not in self.log.read_text()


@contextmanager
def flight(folder, *arguments, ranges="lidar", **settings):
    link, log = Udp(listens=True), folder / "log"
    with closing(
        Peer("px4", {"sim.world": "empty"}, link=link, ranges=ranges, **PATIENT_PX4)
    ) as peer:
        given = flags(PATIENT | SIMPLE | {"vehicle.url": link.url} | settings)
        command = [TWINPILOT, "run", "px4", "--record", folder, *arguments, *given]
        with log.open("w") as out:
            process = psutil.Popen(
                command, env=environment(), stdin=subprocess.PIPE, stdout=out, stderr=out, bufsize=0
            )
        try:
            yield Flight(peer, process, log)
        finally:
            if process.poll() is None:
                process.terminate()
            process.wait()


def causes(folder):
    return [each.cause for each in events(Record(folder).entries(), "vehicle", ModeChange)]


@pytest.mark.slow
@pytest.mark.required
def test_typed_commands_fly_it_and_sigterm_stops_it(here, tmp_path):
    with flight(tmp_path) as run:
        run.until(lambda: run.shows("standby. Type") and run.shows("connected: PX4"))
        assert (run.peer.heard, run.peer.commands) == ([], [])
        run.until(lambda: run.shows("armed: "), run.typing("arm"))
        run.until(lambda: run.shows("engaged (granted)"), run.typing("engage"))
        run.typing("goal 15 0")()
        run.end_while_moving(signal.SIGTERM)
    assert causes(tmp_path)[-1] == "shutdown"
    report = here("report", tmp_path)
    assert (report.returncode, len(list(tmp_path.glob("*.html")))) == (0, 1), report.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("ros")
def test_under_ros_it_takes_its_ranges_from_topics(tmp_path):
    import rclpy
    from geometry_msgs.msg import PoseStamped
    from std_srvs.srv import Trigger

    from twinpilot.config.building import build_domain
    from twinpilot.domains.navigation.ros.messages import OdometryScan

    context = rclpy.Context()
    context.init()
    node = rclpy.create_node("rangers", context=context)
    try:
        with flight(tmp_path, "--ros", ranges=None, **{"vehicle.ranges": "ros"}) as run:
            sensors = OdometryScan(build_domain(run.peer.scenario).settings)
            messages = sensors.encode(run.peer.readings, 0)
            del messages["odom"]
            topics = {name: node.create_publisher(type(m), name, 5) for name, m in messages.items()}
            services = {name: node.create_client(Trigger, name) for name in ("arm", "engage")}
            goals, goal = node.create_publisher(PoseStamped, "goal_pose", 1), PoseStamped()
            goal.header.frame_id, goal.pose.position.x = "odom", 15.0

            def publish():
                latest = sensors.encode(run.peer.readings, time.time_ns())
                for name, topic in topics.items():
                    topic.publish(latest[name])

            def calling(name):
                return lambda: services[name].call_async(Trigger.Request())

            run.each_tick = publish
            run.until(lambda: run.shows("connected: PX4"))
            run.until(lambda: run.shows("armed: "), calling("arm"))
            run.until(lambda: run.shows("engaged (granted)"), calling("engage"))
            run.until(lambda: any(run.peer.heard), lambda: goals.publish(goal))
            run.end_while_moving(signal.SIGINT)
            assert [each for each in run.peer.requests if each.p[0] == 132] == []
    finally:
        node.destroy_node()
        context.shutdown()
    assert causes(tmp_path)[-1] == "shutdown"

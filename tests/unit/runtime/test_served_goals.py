"""The gate's side of the action server, on a clock that the test steps. No pilot drives."""

import pytest
from support import at

from twinpilot.config.building import build_domain
from twinpilot.config.hosts import build_gate_host
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.gate_host import NO_PILOT, GatePorts
from twinpilot.runtime.messages import (
    FramedPose,
    GoalCancel,
    GoalRequest,
    Heartbeat,
    Start,
)
from twinpilot.runtime.progress import TaskFollower
from twinpilot.runtime.served_goals import NO_SERVER, ServedGoals, ServerPorts
from twinpilot.runtime.vehicle import SimulatorLink


class Bench:
    def __init__(self, *, starts=True):
        scenario = load_scenario("rover", {"domain.no_go.pond": {"centre": [9, 0], "radius": 1}})
        domain, self.reports, self.now_ns = build_domain(scenario), [], 0
        self.follower = TaskFollower(domain)
        ports = GatePorts(self.follower.from_gate, lambda _: None)
        self.host = build_gate_host(scenario, domain, SimulatorLink(lambda _: None), ports, "")
        ports = ServerPorts(
            self.reports.append, lambda pose: (*pose.position, 1.0), lambda _: "map"
        )
        self.served = ServedGoals(domain.goals, self.host, self.follower, ports)
        if starts:
            self.host.receive(Start(0), 0)

    def ask(self, ticket, *xs):
        poses = tuple(FramedPose("map", (x, 0, 0), (0, 0, 0, 1)) for x in xs)
        self.served.receive(GoalRequest(ticket, poses), self.now_ns)

    def run(self, seconds, *, pilot=True, server=True):
        """Gives each goal that has ended, with its outcome and the reason."""
        for _ in range(round(seconds / 0.1)):
            self.now_ns += at(0.1)
            for hearer in [self.host] * pilot + [self.served] * server:
                hearer.receive(Heartbeat("", 0), self.now_ns)
            self.served.poll(self.now_ns)
        return [(each.ticket, each.outcome, each.reason) for each in self.reports if each.outcome]


def test_a_row_is_taken_a_few_poses_at_a_time_and_only_its_last_heading_counts():
    bench = Bench()
    bench.ask("a", *range(7))
    assert (bench.run(0.1), bench.follower.task.goals) == ([], ())
    assert (bench.run(0.1), bench.follower.task.goals[-2:]) == ([], ((5, 0, 0), (6, 0, 0, 1)))


def test_a_refused_goal_and_anothers_cancel_leave_the_goal_in_force_and_the_next_replaces_it():
    bench = Bench()
    bench.ask("a", 1)
    bench.ask("b", 9)
    bench.served.receive(GoalCancel("b"), 0)
    assert [each[:2] for each in bench.run(1)] == [("b", "goal_forbidden")]
    assert bench.follower.outcome == "under_way"
    bench.ask("c", 2)
    assert [each[:2] for each in bench.run(1)[1:]] == [("a", "replaced")]


@pytest.mark.parametrize("stopped", [False, True])
def test_cancelling_neither_makes_a_stop_nor_lifts_one(stopped):
    bench = Bench()
    bench.ask("a", 1)
    bench.run(1)
    if stopped:
        bench.host.hear("stop", bench.now_ns)
    bench.served.receive(GoalCancel("a"), bench.now_ns)
    assert bench.run(1) == [("a", "cancelled", "it was cancelled")]
    assert bench.host.intake.halted == stopped


@pytest.mark.parametrize(
    ("silent", "after_s", "reason"), [("server", 4, NO_SERVER), ("pilot", 6, NO_PILOT)]
)
def test_a_goal_is_dropped_when_a_part_falls_silent(silent, after_s, reason):
    bench = Bench()
    bench.ask("a", 1)
    bench.run(1)
    assert bench.run(after_s, **{silent: False}) == []
    assert bench.run(0.1, **{silent: False}) == [("a", "interrupted", reason)]
    assert bench.follower.outcome == "interrupted"


def test_a_goal_for_a_vehicle_that_is_not_engaged_is_told_the_mode_and_its_cause():
    bench = Bench(starts=False)
    bench.served.note_mode(change := ModeChange(Mode.TAKEN_OVER, Cause.BACKUP_LASTED, "no scan"))
    bench.ask("a", 1)
    assert bench.run(1) == [("a", "refused", f"the vehicle is not engaged; the mode is {change}")]

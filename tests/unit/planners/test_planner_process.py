"""Whatever the planner's process does, real time goes on, and a stepped run repeats or fails."""

import os
import signal
import threading
import time
from contextlib import closing

import psutil
import pytest
from support import KEEP, events, is_alive, readings, scene, wait_until

from twinpilot.config.hosts import start_planner
from twinpilot.config.loading import load_scenario
from twinpilot.planners.process import PlannerProcess
from twinpilot.processes.channel import frame
from twinpilot.run.loop import Loop
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.messages import Start
from twinpilot.runtime.types import Plan, Request, Trigger

ALWAYS_ASKING = {"pilot.triggers.uncertainty": 0, "planner.proposer": "uniform"}
ALWAYS_ASKING["domain.stuck_after"] = None  # one scene is shown again and again


def request(stamp, speed):
    return Request(0, stamp, *scene(speed=speed)[:2], KEEP, Trigger.UNCERTAINTY)


def says(message):
    """Gives a shell command that puts a message, or these very bytes, on the planner's channel."""
    data = message if isinstance(message, bytes) else frame(message)
    return "printf '" + "".join(f"\\{byte:03o}" for byte in data) + "' >&0"


def planner(proposer, notices, **settings):
    scenario = load_scenario("highway", {"planner.proposer": proposer, **settings})
    process = start_planner(scenario, notices.append)
    process.wait_until_ready()
    return closing(process)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_in_real_time_ticks_go_on_and_the_planner_comes_back(fault):
    entries = []
    scenario = load_scenario("highway", {**ALWAYS_ASKING, "planner.timeout": 1})
    with closing(Loop(scenario, listener=entries.append)) as loop:

        def tick_and_count_plans():
            now_ns = loop.now_ns + 10**8
            command = loop.tick_realtime(readings(), lambda: now_ns)
            assert command.source != "backup"
            return len(events(entries, "pilot", Plan))

        loop.reset()
        wait_until(tick_and_count_plans, "a first plan")
        victim = psutil.Process(loop.planner.pid)
        victim.send_signal(fault)
        wait_until(lambda: tick_and_count_plans() and not is_alive(victim), "its end")
        before = tick_and_count_plans()
        wait_until(lambda: tick_and_count_plans() > before + 1, "plans from its successor")
        successor = psutil.Process(loop.planner.pid)
        assert successor.nice() == 19
    codes = [notice.code for notice in events(entries, "planner", Notice)]
    assert "restart" in codes
    assert not is_alive(successor)


def test_the_stepped_clock_outwaits_a_starved_planner_and_fails_without_one(monkeypatch, caplog):
    scenario = load_scenario("highway", {**ALWAYS_ASKING, "planner.timeout": 1})
    with closing(Loop(scenario)) as loop:

        def episode():
            loop.start(Start(0))
            ticks = (loop.tick_stepped(readings(lane=2, speed=30)) for _ in range(4))
            return [(command.source, command.action) for command in ticks]

        idle, victim = episode(), psutil.Process(loop.planner.pid)
        victim.suspend()
        threading.Timer(1.5, victim.resume).start()
        assert episode() == idle
        assert "plan" in dict(idle)
        monkeypatch.setattr("twinpilot.planners.process.STARVED_LIMIT_S", 0.2)
        victim.suspend()
        for _ in range(2):  # it stays failed
            with pytest.raises(RunError, match=r"was stopped, or got no CPU, for 0\.2 s"):
                episode()
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("then", "message"),
    [
        ("exit", "which ended"),
        ("exec sleep 9", "took more than 0.2 s; raise planner.timeout"),
        ("while :; do :; done", "took more than 0.2 s; raise planner.timeout"),
        (f"{says(Notice('refused', 'busy'))}; exec sleep 9", r"gave up \(busy\)"),
    ],
)
def test_a_dead_or_hung_planner_fails_a_stepped_run(then, message):
    script = f"{says(Notice('ready', ''))}; head -c 40 >/dev/null; {then}"
    with closing(PlannerProcess(["sh", "-c", script], "{}", 0.2, print)) as process:
        process.wait_until_ready()
        process.stepped = True
        process.send(request(1, speed=30))
        with pytest.raises(RunError, match=message):
            process.wait_for_plan()


def test_the_stepped_clock_lets_the_planner_finish_a_request_that_a_reset_withdraws():
    scenario = load_scenario(
        "highway", {**ALWAYS_ASKING, "planner.proposer": "support.plugins:Raises"}
    )
    with closing(Loop(scenario)) as loop:
        loop.reset()
        loop.tick_stepped(readings(lane=2, speed=30))
        with pytest.raises(RunError, match="which ended"):
            loop.reset()


@pytest.mark.parametrize(("delay", "first_planned_tick"), [(0, 1), (1, 1), (2.5, 3), (4, 4)])
def test_the_stepped_clock_delivers_a_plan_after_its_delay(delay, first_planned_tick):
    entries = []
    scenario = load_scenario("highway", {**ALWAYS_ASKING, "planner.delay": delay})
    with closing(Loop(scenario, listener=entries.append)) as loop:
        loop.reset()
        sources = [loop.tick_stepped(readings(lane=2, speed=30)).source for _ in range(6)]
    assert sources.index("plan") == first_planned_tick
    assert next(e.now_ns for e in entries if isinstance(e.event, Plan)) == delay * 1e9


@pytest.mark.parametrize("proposer", ["support.plugins:Hangs", "support.plugins:Raises"])
def test_a_failing_proposer_costs_one_plan(proposer):
    notices = []
    with planner(proposer, notices, **{"planner.timeout": 1}) as process:
        process.send(request(1, speed=30))
        wait_until(lambda: process.poll() or len(notices) == 3, "a restart")
        process.send(request(2, speed=25))
        assert wait_until(process.poll, "a plan").stamp_ns == 2
    assert [notice.code for notice in notices][:3] == ["ready", "restart", "ready"]


def test_a_newer_request_aborts_a_stale_one_without_a_restart():
    notices = []
    with planner("support.plugins:ThinksUntilStale", notices) as process:
        process.send(request(1, speed=30))
        time.sleep(0.2)
        process.send(request(2, speed=25))
        assert process.wait_for_plan().stamp_ns == 2
    assert [notice.code for notice in notices] == ["ready"]


def test_a_stray_print_does_not_reach_the_replies():
    with planner("support.plugins:Prints", []) as process:
        process.send(request(1, speed=30))
        assert process.wait_for_plan().complete


def test_the_process_ends_when_its_owner_hangs_up():
    with planner("support.plugins:Hangs", []) as process:
        process.send(request(1, speed=30))
        time.sleep(0.2)
        child = psutil.Process(process.pid)
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), process._channel.fileno())
        wait_until(lambda: not is_alive(child), "its end")


@pytest.mark.parametrize(
    "reply", [b"nonsense", frame(Plan(0, 0, 3, True, True, True)), frame(Start(0))[:-1] + b"?"]
)
def test_a_malformed_reply_gets_the_process_restarted(reply):
    notices = []
    command = ["sh", "-c", f"{says(Notice('ready', 'fake'))}; {says(reply)}; exec sleep 9"]
    with closing(PlannerProcess(command, "{}", 10, notices.append)) as process:
        wait_until(lambda: process.poll() or len(notices) > 1, "a restart")
    assert "malformed" in notices[1].text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sh", "-c", "exit 3"], "status 3"),
        (["sh", "-c", "kill -ILL $$"], "status -4"),
        (["/no/such/python"], "could not be started"),
    ],
)
def test_a_process_that_never_starts_fails_the_run(command, message):
    with pytest.raises(RunError, match=message):
        PlannerProcess(command, "{}", 10, print).wait_until_ready()


def test_a_restart_that_fails_is_tried_again_and_raises_nothing():
    notices = []
    with planner("uniform", notices) as process:
        working, process._command = process._command, ["/no/such/python"]
        os.kill(process.pid, signal.SIGKILL)
        wait_until(lambda: process.poll() or len(notices) > 4, "several attempts")
        process._command = working
        wait_until(lambda: process.poll() or process.ready, "a planner")
    assert "could not be started" in notices[2].text

"""The pilot's host, and a swap of policies from there to the planner."""

import pytest
from support import at, readings, write_policy
from support.rooms import Room

import twinpilot
from twinpilot.config.building import build_domain
from twinpilot.config.hosts import build_pilot_host, load_swap
from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.config.planning import PolicyCopies
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.messages import Damage, Heartbeat, Withdrawal
from twinpilot.runtime.pilot_host import NO_PLANNER, NO_READER, PilotPorts
from twinpilot.runtime.types import (
    Command,
    Goal,
    Instruction,
    Mission,
    Reason,
    Request,
    Reset,
    Source,
    State,
    Swap,
)

READY = Notice("ready", "uniform")


class Bench:
    def __init__(self, planner_runs=True, name="highway", **settings):
        self.scenario = load_scenario(name, {"planner.proposer": "uniform", **settings})
        self.gate, self.planner, self.told = [], [], []

        def to_planner(message):
            self.planner.append(message)
            return planner_runs

        ports = PilotPorts(self.gate.append, to_planner, self.told.append)
        self.host = build_pilot_host(self.scenario, build_domain(self.scenario), 0, ports)


def test_heartbeats_say_whether_the_planner_has_started_and_which_episode_it_is():
    bench = Bench()
    for now_s in (0, 0.1, 0.25):
        bench.host.poll(at(now_s))
    bench.host.from_planner(READY, at(0.3))
    bench.host.poll(at(0.3))
    bench.host.from_gate(Reset(4), at(0.31))
    bench.host.poll(at(0.31))
    starting = Heartbeat("pilot", -1, NO_PLANNER)
    assert bench.gate == [starting, starting, Heartbeat("pilot", -1), Heartbeat("pilot", 4)]
    assert (bench.planner, bench.told) == ([Withdrawal()], [])


def test_a_planner_that_is_restarting_or_out_of_reach_is_an_objection_again():
    bench = Bench()
    bench.host.from_planner(READY, 0)
    bench.host.poll(0, planner_in_reach=False)
    bench.host.poll(at(1))
    bench.host.from_planner(Notice("restart", "it ended"), at(1))
    bench.host.poll(at(1))
    assert [each.objection for each in bench.gate] == [NO_PLANNER, "", NO_PLANNER]


def test_the_planner_is_shown_a_state_each_period_and_each_episodes_first():
    bench = Bench(**{"planner.state_period": 2})
    for episode, stamps_s in [(-1, [0]), (0, [1, 2, 3, 4]), (1, [4.5])]:
        bench.host.from_gate(Reset(episode), 0)
        for stamp_s in stamps_s:
            bench.host.from_gate(State(episode, at(stamp_s), readings()), at(stamp_s))
    shown = [each.stamp_ns for each in bench.planner if isinstance(each, State)]
    assert shown == [at(1), at(3), at(4.5)]


def test_the_planner_is_never_sent_an_image():
    settings = {"domain.camera": {"images": ["grey"], "width": 8, "height": 6}}
    bench = Bench(name="rover", **settings)
    seen = build_domain(bench.scenario).sensors.example()
    sent = Command(0, 0, (0.0, 0.0), (0.0, 0.0), Source.POLICY, Reason.PASSED)
    words = Instruction(0, 1, "go", Mission(), seen)
    for message in (Reset(0), Goal(0, (5.0, 0.0)), State(0, 0, seen), sent, words):
        bench.host.from_gate(message, 0)
    assert [type(each) for each in bench.planner[1:]] == [State, Request, Instruction]
    assert all(seen.keys() - each.readings.keys() == {"image"} for each in bench.planner[1:])


def test_damage_from_either_side_and_words_that_nobody_can_read_go_back_to_the_gate():
    bench = Bench(planner_runs=False)
    bench.host.from_gate(Damage("one"), 0)
    bench.host.from_planner(Damage("two"), 0)
    bench.host.from_gate(Instruction(0, 1, "go", Mission(), {}), 0)
    assert (bench.gate[:2], bench.gate[2].refusal) == ([Damage("one"), Damage("two")], NO_READER)


def test_a_planner_hears_of_a_swap_and_again_when_it_has_restarted(tmp_path):
    bench = Bench()
    write_policy(tmp_path / "new.onnx")
    swap, policy = load_swap(bench.scenario, str(tmp_path / "new.onnx"))
    bench.host.swap_policy(swap, policy, 0)
    bench.host.from_planner(READY, 0)
    assert bench.planner == [swap, swap]


def test_a_planner_that_has_another_file_of_that_name_says_so(tmp_path):
    scenario, notices = load_scenario("highway"), []
    copies = PolicyCopies(scenario, notices.append)
    copies.load(build_domain(scenario))
    write_policy(tmp_path / "new.onnx")
    for name in ("new.onnx", "missing.onnx"):
        copies.swap(Swap(str(tmp_path / name), "0" * 64))
    assert ["keeps the old policy" in each.text for each in notices] == [True, True]


def test_an_agents_routes_are_rehearsed_with_the_policy_that_was_swapped_in(tmp_path):
    room, settings = Room(), {"policy": "backup", "domain.stuck_after": None}

    def sources():
        agent.reset()
        agent.head_for((3, 0))
        return {agent.step(room.readings()).source for _ in range(20)}

    with twinpilot.Agent("rover", settings) as agent:
        assert "subgoal" not in sources()
        write_policy(tmp_path / "highway.onnx")
        for wrong in ("highway.onnx", "missing.onnx"):
            with pytest.raises(twinpilot.InputError):
                agent.swap_policy(tmp_path / wrong)
        agent.swap_policy(SHIPPED / "rover.onnx")
        assert "subgoal" in sources()

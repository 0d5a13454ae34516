import math
from dataclasses import replace

import numpy as np
import pytest
from support import FASTER, KEEP, LEFT, RIGHT, at, readings

from twinpilot.runtime.domain import Monitor
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.guidance import Phases
from twinpilot.runtime.pilot import Pilot, PolicyOutput
from twinpilot.runtime.settings import GateSettings, GuidanceSettings, PilotSettings
from twinpilot.runtime.types import MEASURED, NO_EPISODE, Plan, PlanChange, Request, Reset, State


class ScriptedPolicy:
    def __init__(self):
        self.logits, self.uncertainty, self.runs, self.resets = [0, 1.0, 0, 0, 0], 0.0, 0, 0

    def reset(self, episode):
        self.resets += 1

    def evaluate(self, situation):
        self.runs, self.situation = self.runs + 1, situation
        return PolicyOutput(np.array(self.logits), self.uncertainty)


class Drive:
    """A pilot and a real gate, on an empty road unless a tick says otherwise."""

    def __init__(self, domain, **settings):
        self.policy = ScriptedPolicy()
        self.pilot = Pilot(domain, self.policy, PilotSettings(**settings), planning=True)
        self.gate = Gate(domain, GateSettings())
        self.outputs, self.seconds, self.setpoint = [], -1, (1, 25)
        for part in (self.pilot, self.gate):
            part.handle(Reset(0), 0)

    def tick(self, *others, uncertainty=0.0):
        self.seconds += 1
        self.policy.uncertainty, now = uncertainty, at(self.seconds)
        state = State(0, now, readings(*others, lane=self.setpoint[0], speed=self.setpoint[1]))
        self.gate.handle(state, now)
        proposal, *rest = self.pilot.handle(state, now)
        self.command = self.gate.handle(proposal, now)
        self.setpoint = self.command.setpoint
        self.outputs += rest + self.pilot.handle(self.command, now)
        return proposal

    def answer(self, *steps, **fields):
        verdict = {"safe": True, "feasible": True, "complete": True}
        fields = {"episode": 0, "stamp_ns": self.requests[-1].stamp_ns, **verdict, **fields}
        steps = tuple(tuple(map(float, step)) for step in ((1, 25), *steps))
        self.outputs += self.pilot.handle(Plan(steps=steps, **fields), at(self.seconds + 0.5))

    @property
    def requests(self):
        return [output for output in self.outputs if isinstance(output, Request)]

    @property
    def fates(self):
        return [f"{o.fate} {o.reason}".strip() for o in self.outputs if isinstance(o, PlanChange)]


@pytest.fixture
def asking(domain):
    drive = Drive(domain)
    drive.tick(uncertainty=2)
    return drive


def test_a_sure_policy_drives_alone(domain):
    drive = Drive(domain)
    proposal = drive.tick(uncertainty=0.9)
    assert (proposal.action, proposal.source, proposal.phase) == (KEEP, "policy", "normal")
    assert drive.requests == []


def test_a_request_starts_from_what_the_gate_really_sent(domain):
    drive = Drive(domain)
    drive.policy.logits = [1.0, 0, 0, 0, 0]
    drive.tick((0, 0, 25))
    assert [(request.trigger, request.lead) for request in drive.requests] == [("override", KEEP)]


def test_policy_and_planner_are_shown_what_the_gate_has_measured(domain):
    figures = (10.5, 3.0, 0.0)
    drive = Drive(replace(domain, monitor=lambda delay_s, _: Monitor(delay_s, figures)))
    drive.tick(uncertainty=2)
    assert tuple(drive.requests[0].readings[MEASURED]) == figures
    drive.tick()
    assert tuple(drive.policy.situation.readings[MEASURED]) == figures


def test_uncertainty_has_to_fall_well_back_before_the_trigger_lets_go(domain):
    drive = Drive(domain)
    phases = [drive.tick(uncertainty=value).phase for value in (0.8, 1.1, 0.8, 0.5, 0.8)]
    assert phases == ["normal", "abnormal", "abnormal", "recovery", "recovery"]


def test_no_progress_asks_for_a_plan(domain):
    drive = Drive(domain, triggers={"no_progress": 2})
    drive.setpoint = (1, 20)
    for _ in range(3):
        drive.tick()
    assert [(r.trigger, r.stamp_ns) for r in drive.requests] == [("no_progress", at(2))]


def test_an_unanswered_request_is_made_again_only_after_its_timeout(asking):
    for _ in range(4):
        asking.tick(uncertainty=2)
    assert [request.stamp_ns for request in asking.requests] == [0, at(3)]


def test_a_complete_plan_bypasses_a_policy_that_still_runs(asking):
    asking.answer((0, 25), (0, 30))
    proposals = [asking.tick() for _ in range(3)]
    assert [p.action for p in proposals] == [LEFT, FASTER, KEEP]
    assert [p.source for p in proposals] == ["plan", "plan", "policy"]
    assert asking.fates == ["committed", "finished spent"]
    assert asking.policy.runs == 4


def test_a_late_plan_loses_its_spent_steps(asking):
    asking.tick()
    asking.answer((1, 25), (2, 25))
    assert asking.tick().action == RIGHT


def test_a_clock_that_goes_back_does_not_skip_to_a_plans_end(asking):
    asking.answer((1, 25), (1, 25), (0, 25))
    proposal, _ = asking.pilot.handle(State(0, 1, readings()), at(-1))
    assert proposal.action == KEEP


def test_a_plan_is_dropped_when_the_world_departs_from_it(asking):
    asking.answer((1, 25), (1, 25), (0, 25))
    asking.tick()
    assert asking.tick((0, 0, 25)).source == "policy"
    assert asking.fates == ["committed", "dropped departed"]


def test_a_newer_plan_replaces_the_one_in_use(asking):
    asking.answer((1, 25), (0, 25))
    asking.tick(uncertainty=2)
    asking.answer((2, 25))
    assert asking.tick().action == RIGHT
    assert asking.fates == ["committed", "dropped replaced", "committed"]


@pytest.mark.parametrize(
    ("steps", "fields", "fate"),
    [
        ([(0, 25)], {"safe": False}, "rejected unsafe"),
        ([(0, 25)], {"feasible": False}, "rejected infeasible"),
        ([(0, 25)], {"stamp_ns": 7}, "rejected stale"),
        ([(0, 25)], {"confidence": math.nan}, "rejected malformed"),
        ([], {}, "rejected spent"),
        ([(0, 30)], {}, "rejected departed"),
        ([(7, 25)], {}, "rejected departed"),
        ([(math.nan, math.nan)], {}, "rejected departed"),
        ([(0, 25), (1, 2, 3)], {}, "rejected departed"),
    ],
)
def test_a_plan_has_to_earn_control(asking, steps, fields, fate):
    asking.answer(*steps, **fields)
    assert asking.tick().source == "policy"
    assert asking.fates == [fate]


def test_a_plan_from_an_earlier_episode_is_void(asking):
    asking.answer((0, 25))
    asking.pilot.handle(Reset(1), 0)
    asking.policy.uncertainty = 0.0
    (proposal,) = asking.pilot.handle(State(1, 0, readings()), at(1))
    assert (proposal.source, proposal.phase, asking.policy.resets) == ("policy", "normal", 2)


def test_between_episodes_nothing_runs(asking):
    asking.pilot.handle(Reset(NO_EPISODE), at(1))
    assert asking.pilot.handle(State(NO_EPISODE, 1, readings()), at(1)) == []
    assert (asking.policy.resets, asking.policy.runs) == (1, 1)


def test_an_incomplete_plan_only_nudges(asking):
    asking.answer((0, 25), (0, 30), complete=False)
    nudged = asking.tick(uncertainty=2)
    asking.policy.logits = [0, 99.0, 0, 0, 0]
    unmoved = asking.tick(uncertainty=2)
    assert (nudged.action, nudged.source, unmoved.action) == (LEFT, "guidance", KEEP)


def test_guidance_never_acts_in_the_normal_phase(domain):
    drive = Drive(domain, guidance={"recovery": 0})
    drive.tick(uncertainty=2)
    drive.answer((0, 25), complete=False)
    proposal = drive.tick()
    assert (proposal.action, proposal.source, proposal.phase) == (KEEP, "policy", "normal")


def test_guidance_expires(domain):
    drive = Drive(domain, guidance={"lifetime": 1.5})
    drive.tick(uncertainty=2)
    drive.answer((1, 25), (0, 25), complete=False)
    assert [drive.tick().source for _ in range(2)] == ["guidance", "policy"]
    assert drive.fates == ["guiding", "dropped expired"]


def test_the_weight_of_guidance_fades_through_recovery():
    phases, seen = Phases(GuidanceSettings(recovery=4)), []
    for second, triggered in enumerate([False, True, False, False, True] + [False] * 4):
        phases.update(triggered, at(second))
        seen.append((phases.phase[0], phases.weight))
    assert "".join(phase for phase, _ in seen) == "narrarrrn"
    assert [weight for _, weight in seen] == [0, 1, 0.75, 0.5, 1, 0.75, 0.5, 0.25, 0]


@pytest.mark.parametrize("logits", [[0, math.nan, 0, 0, 0], [math.inf, 0, 0, 0, 0], None])
def test_a_failing_policy_gives_the_backup_even_under_a_plan(asking, logits):
    asking.answer((1, 25), (1, 25))
    asking.tick()
    asking.policy.logits = logits
    assert asking.tick().fault == asking.command.detail != ""
    assert (asking.command.source, asking.command.reason) == ("backup", "invalid_proposal")
    assert asking.fates == ["committed", "dropped fault"]

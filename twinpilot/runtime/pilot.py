"""The pilot: answers each state with a proposal, and calls the planner when it needs help."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from numpy.typing import NDArray

from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.foresight import Foresight
from twinpilot.runtime.guidance import Guard, GuidanceSource, Phases, Suggestion, Triggers
from twinpilot.runtime.plans import Advice, Plans
from twinpilot.runtime.preferences import Bias, Reviews, Steer
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.state_validator import StateValidator
from twinpilot.runtime.types import (
    NO_EPISODE,
    REFUSALS,
    Action,
    Command,
    Goal,
    GoalChange,
    Halt,
    Mission,
    Orders,
    Overdue,
    Phase,
    Plan,
    PlanChange,
    Preference,
    Preferences,
    Progress,
    Proposal,
    Reason,
    Request,
    Reset,
    Setpoint,
    Signal,
    Situation,
    SkillCall,
    SkillResult,
    Source,
    State,
    Step,
    Swap,
    Trigger,
    Yield,
    with_measured,
)

if TYPE_CHECKING:
    from twinpilot.missions.executor import MissionExecutor

_News = Plan | Overdue | Preferences | SkillResult | Signal
PilotEvent = Reset | State | Command | Swap | Goal | Orders | Halt | Yield | _News
PilotOutput = Proposal | Request | PlanChange | Goal | GoalChange | Progress | SkillCall
NOT_FINITE = "the policy's output is not finite"


class PolicyOutput(NamedTuple):
    """A policy's logits or continuous action, in a buffer that its next run may overwrite."""

    values: NDArray[Any]
    uncertainty: float


class PilotPolicy(Protocol):
    def reset(self, episode: int) -> None: ...

    def evaluate(self, situation: Situation) -> PolicyOutput: ...


class SlowPolicy(ABC):
    """A policy that runs beside the tick, and whose actions are aligned to the states' stamps."""

    @abstractmethod
    def reset(self, episode: int) -> None: ...

    @abstractmethod
    def act(
        self, situation: Situation, stamp_ns: int, *, overdue: bool
    ) -> PolicyOutput | str | None:
        """Give this state's action, or the reason why there is none, or None before the first.

        It waits for a run that is due, unless that is `overdue`.
        """

    @abstractmethod
    def is_overdue(self, stamp_ns: int) -> bool:
        """Whether `act` would have to wait."""

    @abstractmethod
    def finish_run(self) -> None:
        """Wait until no run is under way."""


DrivingPolicy = PilotPolicy | SlowPolicy


class _Tick(NamedTuple):
    """A state that has had its proposal and is waiting to hear what the gate made of it.

    `strained` is what the policy was shown, if it was about to break a preference.
    """

    state: State
    situation: Situation
    received_ns: int
    strained: Situation | None


class Pilot:
    """A deterministic function of its events. Whatever goes wrong, a state gets its proposal.

    A mission's stage may name one of the `other_policies`, which then drives in place of `policy`.
    """

    def __init__(
        self,
        domain: Domain,
        policy: DrivingPolicy,
        settings: PilotSettings,
        *,
        planning: bool,
        executor: MissionExecutor | None = None,
        timing: Timing | None = None,
        guidance: GuidanceSource | None = None,
        foresight: Foresight | None = None,
        other_policies: Mapping[str, DrivingPolicy] | None = None,
        warn: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._domain, self._settings = domain, settings
        self._policies = {"": policy, **(other_policies or {})}
        self._guidance, self._guard = guidance, Guard(domain.actions, warn)
        self._executor, self._foresight = executor, foresight
        self._offered: dict[Swap, DrivingPolicy] = {}
        self._planning, self._timing = planning, timing or Timing(0.0, domain.period_s)
        self._begin(NO_EPISODE)

    def offer(self, swap: Swap, policy: DrivingPolicy) -> None:
        """Hand over a loaded policy, which takes over when `swap` comes as an event."""
        self._offered[swap] = policy

    def route(self) -> tuple[Step, ...]:
        return self._plans.route if self._plans else ()

    def is_overdue(self, stamp_ns: int) -> bool:
        """Whether a state would wait for a slow policy. It does not if `Overdue` comes first."""
        return isinstance(policy := self._policy, SlowPolicy) and policy.is_overdue(stamp_ns)

    def await_policy(self) -> None:
        """Let a slow policy finish its run, so that it is not overdue on any machine."""
        if isinstance(policy := self._policy, SlowPolicy):
            policy.finish_run()

    def handle(self, event: PilotEvent, now_ns: int) -> list[PilotOutput]:
        outputs: list[PilotOutput] = []
        if isinstance(event, Reset):
            self._begin(event.episode)
            if event.episode != NO_EPISODE:
                self._policy.reset(event.episode)
        elif isinstance(event, Swap):
            self._policies[""] = self._offered.pop(event)
            self._policies[""].reset(max(self._episode, 0))
        elif event.episode != self._episode or event.episode == NO_EPISODE:
            pass
        elif isinstance(event, State):
            outputs += self._on_state(event, now_ns)
        elif isinstance(event, Command):
            outputs += self._on_command(event, now_ns)
        elif isinstance(event, Goal | Orders | Halt | Yield):
            outputs += self._on_operator(event)
        else:
            self._hear(event, now_ns)
        if self._plans is not None and self._plans.changes:
            outputs += self._plans.changes
            self._plans.changes.clear()
        return outputs

    @property
    def _policy(self) -> DrivingPolicy:
        return self._policies[self._policy_name]

    def _begin(self, episode: int) -> None:
        self._episode, self._policy_name = episode, ""
        self._setpoint: Setpoint = ()
        self._measured: tuple[float, ...] = ()
        self._tick: _Tick | None = None
        self._mission: Mission | None = None
        self._overdue_stamp_ns: int | None = None
        self._triggers = Triggers(self._settings.triggers)
        self._phases = Phases(self._settings.guidance)
        self._prefer(())
        self._validator = StateValidator(self._domain)
        self._plans = Plans(self._domain, self._settings) if self._planning else None
        if self._executor is not None:
            self._executor.begin(episode)

    def _prefer(self, rules: tuple[Preference, ...]) -> None:
        guidance, self._bias = self._settings.guidance, None
        if rules and self._foresight is not None:
            self._bias = Bias(self._domain, self._foresight, rules, self._timing, guidance.patience)
        self._reviews = Reviews(guidance.review)

    def _on_operator(self, event: Goal | Orders | Halt | Yield) -> list[Goal]:
        """Follow the operator. A mission's first goal is an output too, for whoever shows it."""
        self._tick = None
        if self._plans is not None:
            self._plans.start_over()
        if isinstance(event, Orders):
            self._mission = event.mission
        return self._executor.obey(event) if self._executor else []

    def _hear(self, event: _News, now_ns: int) -> None:
        if isinstance(event, Preferences):
            self._prefer(event.rules)
        elif isinstance(event, Plan):
            self._on_plan(event, now_ns)
        elif isinstance(event, Overdue):
            self._overdue_stamp_ns = event.stamp_ns
        elif self._executor is not None:
            self._executor.hear(event)

    def _on_plan(self, plan: Plan, now_ns: int) -> None:
        if plan.strengths:
            if self._bias is not None:
                self._reviews.receive(plan, self._bias)
        elif self._plans is not None:
            if self._executor is not None and self._plans.awaits(plan):
                self._executor.keeper.note_plan(plan, now_ns)
            self._plans.receive(plan)

    def _on_state(self, state: State, now_ns: int) -> list[PilotOutput]:
        if not self._validator.admits(state.stamp_ns, now_ns):
            return []
        self._tick = None
        news: list[PilotOutput] = []
        try:
            if fault := self._validator.take(state, self._setpoint, now_ns):
                return [self._give_up(state, fault)]
            situation = self._situation()
            if self._executor is not None:
                news += self._executor.settle(situation, state.stamp_ns, now_ns)
                self._drive_with(self._executor.stage.policy)
            if news:
                situation = self._situation()
                if self._plans is not None:
                    self._plans.start_over()
            return [self._propose(state, situation, now_ns), *news]
        except Exception as error:
            return [self._give_up(state, repr(error)), *news]

    def _drive_with(self, name: str) -> None:
        if name != self._policy_name:
            self._policy_name = name
            self._policy.reset(self._episode)

    def _situation(self) -> Situation:
        executor, mission = self._executor, self._mission
        situation = Situation(
            with_measured(self._validator.readings, self._measured),
            self._setpoint or self._domain.envelope.holding(self._validator.readings),
            executor.keeper.goal if executor else (),
            executor.limits(mission) if executor and mission else mission,
        )
        return self._domain.confined(situation)

    def _propose(self, state: State, situation: Situation, now_ns: int) -> Proposal:
        advice = self._plans.advise(situation, now_ns) if self._plans else None
        aimed = self._aimed(situation, advice)
        if isinstance(given := self._ask_policy(aimed, state.stamp_ns), str):
            return self._give_up(state, given)
        output, uncertainty = given or (self._domain.actions.output_for(self._rest(aimed)[0]), 0.0)

        stalled = self._domain.course is not None and self._domain.course.stalled(situation)
        self._triggers.note_tick(uncertainty, stalled, now_ns)
        self._phases.update(self._triggers.active is not None, now_ns)
        manoeuvre = self._manoeuvre(situation, aimed) if given else self._rest(situation)
        action, source = manoeuvre or self._choose(aimed, output, advice, now_ns)
        steer = Steer(action)
        if self._bias is not None:
            steer = self._bias.steer(aimed, output, action, may_change=manoeuvre is None)
            action, source = steer.action, Source.GUIDANCE if steer.heeded else source
        if manoeuvre is None:
            action = self._trimmed(aimed, action)
        action = self._domain.obeying(situation, action)
        self._tick = _Tick(state, situation, now_ns, aimed if steer.is_strained else None)
        serial, stage = self._executor.whereabouts if self._executor else (0, 0)
        phase = Phase.ABNORMAL if steer.is_strained else self._phases.phase
        answer = self._episode, state.stamp_ns, action, source, phase, uncertainty
        return Proposal(*answer, "", serial, stage, steer.broken, steer.heeded)

    def _ask_policy(self, aimed: Situation, stamp_ns: int) -> PolicyOutput | str | None:
        if isinstance(policy := self._policy, SlowPolicy):
            return policy.act(aimed, stamp_ns, overdue=stamp_ns == self._overdue_stamp_ns)
        given = policy.evaluate(aimed)
        if math.isfinite(sum(given.values.tolist()) + given.uncertainty):
            return given
        policy.reset(self._episode)  # or a NaN would live on in its recurrent state
        return NOT_FINITE

    def _rest(self, situation: Situation) -> tuple[Action, Source]:
        return self._domain.envelope.backup(situation.setpoint)[0], Source.MANOEUVRE

    def _aimed(self, situation: Situation, advice: Advice | None) -> Situation:
        goals = self._domain.goals
        if goals is None or not situation.goal:
            return situation
        subgoal = advice.subgoal if advice is not None and advice.binding else ()
        return situation._replace(goal=goals.aim(situation, subgoal))

    def _manoeuvre(self, situation: Situation, aimed: Situation) -> tuple[Action, Source] | None:
        if self._executor is not None and self._executor.resting:
            return self._rest(situation)
        goals = self._domain.goals
        if goals is None or not situation.goal:
            return None
        action = goals.manoeuvre(situation, aimed.goal, self._timing)
        return None if action is None else (action, Source.MANOEUVRE)

    def _trimmed(self, aimed: Situation, action: Action) -> Action:
        goals = self._domain.goals
        if goals is None or not aimed.goal or not self._domain.actions.contains(action):
            return action
        return goals.trimmed(aimed, aimed.goal, action, self._timing)

    def _choose(
        self, situation: Situation, output: NDArray[Any], advice: Advice | None, now_ns: int
    ) -> tuple[Action, Source]:
        actions = self._domain.actions
        if advice is not None and advice.binding:
            if advice.subgoal:
                return actions.pick(output), Source.SUBGOAL
            return advice.action, Source.PLAN
        strength = self._settings.guidance.strength * self._phases.weight
        suggestion = (advice or self._suggestion(situation, now_ns)) if strength > 0 else None
        if suggestion is not None and suggestion.confidence > 0:
            if advice is None and isinstance(actions, Discrete):
                # Far from what it was trained on, a network's logits grow and mean less.
                output = output / self._triggers.doubt
            guided = actions.guided(output, suggestion.action, strength * suggestion.confidence)
            return actions.pick(guided), Source.GUIDANCE
        return actions.pick(output), Source.POLICY

    def _suggestion(self, situation: Situation, now_ns: int) -> Suggestion | None:
        if self._guidance is not None:
            return self._guard.ask(self._guidance, situation)
        return self._plans.suggestion(now_ns) if self._plans else None

    def _give_up(self, state: State, fault: str) -> Proposal:
        if self._plans is not None:
            self._plans.drop("fault")
        return Proposal(
            self._episode, state.stamp_ns, (), Source.POLICY, self._phases.phase, 0.0, fault
        )

    def _on_command(self, command: Command, now_ns: int) -> list[Request]:
        """Ask for a plan if one is needed: only now, so that it starts from what was sent."""
        self._setpoint, self._measured = command.setpoint, command.measured
        is_held = command.reason in (Reason.STOPPED, Reason.YIELDED)
        if is_held and self._executor is not None:
            self._executor.keeper.excuse_delay()
        tick = self._tick
        if tick is None or command.stamp_ns != self._validator.stamp_ns:
            return []
        self._tick = None
        self._triggers.note_command(command.reason in REFUSALS)
        if is_held:
            return []
        if self._plans is None or not (trigger := self._trigger(self._plans, now_ns)):
            return self._review(tick.strained, command, now_ns)
        self._plans.note_request(command.stamp_ns, tick.received_ns)
        _, setpoint, goal, mission = tick.situation
        readings = with_measured(tick.state.readings, self._measured)
        asked = (readings, setpoint, command.action, trigger, goal, mission or Mission())
        return [Request(self._episode, command.stamp_ns, *asked, self._policy_name)]

    def _review(self, strained: Situation | None, command: Command, now_ns: int) -> list[Request]:
        """Have the preferences checked from here, if that is due and holds up no plan."""
        is_free = self._plans is None or self._plans.may_ask(now_ns)
        if not (strained and self._bias and is_free and self._reviews.ask(command, now_ns)):
            return []
        # With what is remembered, which the memory will write over.
        readings = {name: each.copy() for name, each in strained.readings.items()}
        asked = readings, strained.setpoint, command.action, Trigger.PREFERENCE, strained.goal
        rest = strained.mission or Mission(), self._policy_name, self._bias.preferences
        return [Request(self._episode, command.stamp_ns, *asked, *rest)]

    def _trigger(self, plans: Plans, now_ns: int) -> Trigger | None:
        if not plans.may_ask(now_ns) or (
            self._executor is not None and not self._executor.keeper.pursuing
        ):
            return None
        return self._triggers.active or (Trigger.REFRESH if plans.needs_refresh(now_ns) else None)

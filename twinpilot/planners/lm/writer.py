"""A planner that has a model write whole plans, and tells it why each one fails.

The budget is counted in attempts. The time limit is there only to answer before the planner's
process would be taken for hung. A run that has to repeat has none, and fails if a server is busy.
"""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from twinpilot.missions.wording import read_limits
from twinpilot.planners.context import PlannerContext
from twinpilot.planners.lm.chat import BusyError, Chat, Moves, NoReplyError, PlanForm
from twinpilot.planners.protocols import IsStale, StaleRequestError
from twinpilot.runtime.domain import Futures, Wording
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.types import Action, Exchange, Mission, Plan, Request, Situation, Step

EXAMPLES = 3
# What never changes comes first, so that a model need not read it again.
DEFAULT_PROMPT = """\
{task}
Write a plan of {steps} moves that makes progress and stays safe. Each move is one of: {actions}.
Answer with JSON alone: an object whose "plan" is the list of moves, in order.

{examples}Situation:
{situation}"""


class Example(Protocol):
    """An earlier situation, with the actions that were verified in it."""

    @property
    def situation(self) -> Situation: ...

    @property
    def actions(self) -> tuple[Action, ...]: ...


Nearest = Callable[[Situation, int], Sequence[Example]]


class Prompt:
    """Fills a prompt's placeholders for a situation.

    A wording made for a tuned model may be terse, so its `legend` and `spell_out` are preferred.
    """

    def __init__(
        self, text: str, wording: Wording, form: PlanForm, nearest: Nearest | None
    ) -> None:
        self._text, self._form, self._nearest = text, form, nearest
        self._task: str = getattr(wording, "legend", wording.instructions)
        self._describe: Callable[[Situation], str] = getattr(wording, "spell_out", wording.describe)

    def about(self, situation: Situation) -> str:
        scene = self._describe(situation)
        if situation.mission and (orders := read_limits(situation.mission)):
            scene += f"\nOrders: {orders}"
        examples = self._nearest(situation, EXAMPLES) if self._nearest else ()
        values = {
            "task": self._task.strip(),
            "actions": ", ".join(self._form.words),
            "steps": str(self._form.steps),
            "examples": "".join(map(self._example, reversed(examples))),
            "situation": scene,
        }
        # In one pass, so that no value is searched for placeholders. Other braces stay as they are.
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), self._text)

    def _example(self, example: Example) -> str:
        moves = tuple(int(action[0]) for action in example.actions[: self._form.steps])
        situation, plan = self._describe(example.situation), self._form.write(moves)
        return f"An earlier situation:\n{situation}\nWhat was safe then: {plan}\n\n"


TIMEOUT_SHARE = 0.8  # of `planner.timeout`, for all the attempts at one plan
KEPT_REPLY_CHARACTERS = 2000
OVERTAKEN_IN_A_ROW = 3  # the end of an episode accounts for one
VERIFIED = "verified"
NO_PLAN = "the answer holds no plan"
LOADING = ", unless the server is still loading its model"


class _Judgement(NamedTuple):
    """The safe steps that a reply begins with, and what is wrong with the rest."""

    safe: tuple[Step, ...]
    outcome: str


class Writer:
    """Asks a model for a plan until one is verified, and hands over the longest safe start."""

    def __init__(self, context: PlannerContext, chat: Chat, prompt: Prompt, form: PlanForm) -> None:
        self._context, self._chat, self._prompt, self._form = context, chat, prompt, form
        self._verifier, self._model = context.verifier, context.verifier.model
        self._limit_s = TIMEOUT_SHARE * context.settings.timeout
        self._overtaken = 0
        self._warned: set[bool] = set()
        self._unless = LOADING if context.settings.server else ""

    def plan(self, request: Request, is_stale: IsStale) -> Plan:
        start = self._verifier.after_lead(request)
        try:
            attempts = list(self._attempts(start, request.situation.mission, is_stale))
        except StaleRequestError:
            self._note_overtaken()
            raise
        self._overtaken = 0
        best = max((safe for safe, _ in attempts), key=len)
        return Plan(
            request.episode,
            request.stamp_ns,
            (self._model.step(start[0]), *best),
            safe=bool(best),
            feasible=True,  # of the steps that are handed over
            complete=len(best) == self._form.steps,
            confidence=len(best) / self._form.steps,
            lm_queries=sum(bool(exchange.reply) for _, exchange in attempts),
            exchanges=tuple(exchange for _, exchange in attempts),
        )

    def _attempts(
        self, start: Futures, mission: Mission | None, is_stale: IsStale
    ) -> Iterator[tuple[tuple[Step, ...], Exchange]]:
        """Yield each attempt's safe steps, and an exchange with what is new in the conversation."""
        repeating = self._context.is_stepped() and self._context.settings.delay != "measured"
        deadline_s = math.inf if repeating else time.monotonic() + self._limit_s
        turns = [self._prompt.about(self._model.situation(start[0])._replace(mission=mission))]
        failed: set[Moves] = set()
        for _ in range(self._context.settings.attempts):
            asked_s = time.monotonic()
            try:
                reply = self._reply(turns, failed, is_stale, deadline_s)
            except NoReplyError as error:
                if repeating and isinstance(error, BusyError):
                    raise RunError(f"its server is too busy: {error}") from None
                self._warn_once(str(error), is_slow=isinstance(error, BusyError))
                yield (), Exchange(turns[-1], "", time.monotonic() - asked_s, str(error))
                return
            latency_s, moves = time.monotonic() - asked_s, self._form.read(reply)
            safe, outcome = self._judge(start, moves, mission)
            yield safe, Exchange(turns[-1], _recordable(reply), latency_s, outcome)
            if outcome == VERIFIED:
                return
            if outcome == NO_PLAN:
                self._warn_once(f"{NO_PLAN}: {reply!r:.100}")
            if len(safe) < len(moves):
                failed.add(moves[: len(safe) + 1])
            # What the model is said to have answered is our own text, whatever it really sent.
            turns += [self._form.write(moves), self._feedback(outcome)]

    def _reply(
        self, turns: list[str], failed: set[Moves], is_stale: IsStale, deadline_s: float
    ) -> str:
        try:
            return self._chat.reply(
                turns, failed, lambda: time.monotonic() > deadline_s or is_stale()
            )
        except StaleRequestError:
            if time.monotonic() <= deadline_s:
                raise
        raise BusyError(
            f"no answer within {self._limit_s:g} s; raise planner.timeout{self._unless}"
        )

    def _judge(self, futures: Futures, moves: Moves, mission: Mission | None) -> _Judgement:
        safe: tuple[Step, ...] = ()
        for number, move in enumerate(moves, 1):
            after = self._model.advance(futures, np.array([move]))
            step = self._model.step(after.futures[0])
            verdict = self._verifier.verify(futures, [step])
            if not verdict.safe_steps:
                if not verdict.feasible:
                    fault = "cannot be taken"
                elif after.collided[0]:
                    fault = "collides"
                else:
                    fault = self._why_refused(futures, move, mission)
                return _Judgement(safe, f"move {number}, {self._form.words[move]}, {fault}")
            safe, futures = (*safe, step), after.futures
        if len(safe) == self._form.steps:
            return _Judgement(safe, VERIFIED)
        return _Judgement(safe, f"move {len(safe) + 1} is missing" if moves else NO_PLAN)

    def _why_refused(self, futures: Futures, move: int, mission: Mission | None) -> str:
        domain, action = self._context.domain, (float(move),)
        situation = domain.confined(self._model.situation(futures[0])._replace(mission=mission))
        return "is unsafe" if domain.obeying(situation, action) == action else "breaks the orders"

    def _feedback(self, outcome: str) -> str:
        return f"That fails: {outcome}. Write another plan of {self._form.steps} moves, as JSON."

    def _note_overtaken(self) -> None:
        self._overtaken += 1
        if self._overtaken == OVERTAKEN_IN_A_ROW:
            problem = "requests come faster than answers; raise pilot.plan_timeout"
            self._warn_once(problem + self._unless, is_slow=True)

    def _warn_once(self, problem: str, *, is_slow: bool = False) -> None:
        """Warn once of slowness and once of anything else, so that a slow load hides no fault."""
        if is_slow not in self._warned:
            self._warned.add(is_slow)
            self._context.warn(
                f"language model: {problem}. This costs plans, and is said only once."
            )


def _recordable(reply: str) -> str:
    """Shorten a reply, and replace half surrogate pairs, which JSON carries and records do not."""
    return reply[:KEPT_REPLY_CHARACTERS].encode(errors="replace").decode()

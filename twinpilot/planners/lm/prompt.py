"""Words the question that asks a model for a whole plan."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from twinpilot.missions.replies import read_back
from twinpilot.planners.lm.chat import PlanForm
from twinpilot.runtime.domain import Wording
from twinpilot.runtime.types import Action, Situation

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
        if situation.mission and (orders := read_back(situation.mission)):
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

"""Trains a LoRA adapter that makes a small language model a useful proposer."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rich.progress import Progress

from twinpilot.config.building import build_domain
from twinpilot.config.scenario import Scenario
from twinpilot.planners.lm.proposer import READ_STEPS
from twinpilot.runtime.errors import InputError
from twinpilot.training.demonstrations import demonstrations
from twinpilot.training.lora import Example, Student, published_files

BATCH = 8
HELD_OUT_SHARE = 0.05


class Agreement(NamedTuple):
    """How often the first move is the search's: for the model, and for the commonest move."""

    model: float
    constant: float


def train_adapter(
    scenario: Scenario, out: Path, *, examples: int, seed: int, command: str, progress: Progress
) -> Agreement:
    domain = build_domain(scenario)
    folder = published_files(scenario.settings.planner.model, "planner.model")
    if (wording := domain.wording) is None:
        raise InputError(f"the domain '{domain.name}' has no wording for a language model")
    student = Student(folder, wording.words, seed)
    prefix = student.encode(wording.instructions)
    plans = islice(demonstrations(scenario, domain, READ_STEPS, seed), examples)
    data = [
        Example(prefix + student.encode(wording.describe(situation)), actions)
        for situation, actions in progress.track(plans, examples, description="verified plans")
    ]
    held_out = round(len(data) * HELD_OUT_SHARE)
    student.fit(data[held_out:], BATCH, progress)
    student.write(out, command)
    right = sum(student.right_words(each)[0] for each in data[:held_out])
    commonest = max(Counter(each.answer[0] for each in data[:held_out]).values())
    return Agreement(right / held_out, commonest / held_out)

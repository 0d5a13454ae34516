"""Trains the LoRA adapter that reads instructions."""

from __future__ import annotations

from itertools import islice
from pathlib import Path

from rich.progress import Progress

from twinpilot.missions.reading.line import WORDS, prompt
from twinpilot.training.lora import ADAPTED, Example, Student, published_files
from twinpilot.training.missions.sentences import sentences

BATCH = 12
HELD_OUT_SHARE = 0.01


def train_adapter(
    model: str | None, out: Path, *, examples: int, seed: int, command: str, progress: Progress
) -> float:
    """Returns the share of held-out sentences, from the same grammar, that it reads right."""
    folder = published_files(model, "mission.model")
    student = Student(folder, WORDS, seed, (*ADAPTED, "gate_proj", "up_proj"))
    drawn = progress.track(islice(sentences(seed), examples), examples, description="sentences")
    data = [
        Example(student.encode(prompt(masked)), tuple(map(WORDS.index, line)))
        for masked, line in drawn
    ]
    # The last ones, since the commonest short sentences all come early.
    held_out = max(1, round(len(data) * HELD_OUT_SHARE))
    student.fit(data[:-held_out], BATCH, progress)
    student.write(out, command)
    return sum(all(student.right_words(each)) for each in data[-held_out:]) / held_out

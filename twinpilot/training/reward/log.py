"""Writes the rounds of a reward refinement as Markdown, for the user to read."""

from __future__ import annotations

import re
from collections.abc import Sequence

from twinpilot.runtime.training_world import RewardTerm
from twinpilot.training.reward.proposers import form_of
from twinpilot.training.reward.rounds import Candidate, Refinement, Round

# An underscore within a word marks nothing, and names have many.
_MARKUP = re.compile(r"[\\`*\[\]<|&~$]|(?<![^\W_])_|_(?![^\W_])")


def markdown(refinement: Refinement, command: str) -> str:
    first, best = refinement.first, refinement.best
    rows = [
        [term.name, term.meaning, f"{before:g}", f"{after:g}"]
        for term, before, after in zip(refinement.terms, first.weights, best.weights, strict=True)
    ]
    blocks = [
        "# Reward refinement",
        _verbatim(command),
        f"Success on {len(first.validation)} fixed validation episodes: {first.success:.1%} at the "
        f"start, and {best.success:.1%} with the refined reward. The rounds below and the first "
        f"training took {refinement.steps:,} steps.",
        _table(["term", "meaning", "at the start", "refined"], rows),
    ]
    for number, round_ in enumerate(refinement.rounds, 1):
        blocks += [f"## Round {number}", *_round(refinement.terms, round_)]
    return "\n\n".join(blocks) + "\n"


def outcome(terms: Sequence[RewardTerm], round_: Round) -> str:
    """Say in a sentence or two what a round trained, and whether that was promoted."""
    if round_.trained is None:
        return round_.verdict.value
    return (
        f"Trained '{_changes(terms, round_.trained)}': {round_.success:.1%} against "
        f"{round_.to_beat:.1%}. {round_.verdict.value}"
    )


def _round(terms: Sequence[RewardTerm], round_: Round) -> list[str]:
    blocks = ["### Diagnosis", "\n".join(f"- {_text(line)}" for line in round_.diagnosis)]
    if round_.proposals.turns:
        blocks.append("### Prompt and replies")
    for index, turn in enumerate(round_.proposals.turns):
        blocks += ["The model:" if index % 2 else "Asked:", _verbatim(turn)]
    if round_.proposals.refusals:
        blocks += ["### Refused", _verbatim("\n".join(round_.proposals.refusals))]
    rows = [
        [_changes(terms, each), *(f"{weight:g}" for weight in each.weights), f"{each.score:.3f}"]
        for each in (round_.start, *round_.candidates)
    ]
    blocks += ["### Candidates", _table(["changes", *(t.name for t in terms), "cheap score"], rows)]
    if round_.blind:
        blocks.append("The episodes so far all succeed or all fail, so the scores tell nothing.")
    others = [f"Also trained '{_changes(terms, each)}': {won:.1%}." for each, won in round_.outdone]
    return [*blocks, "### Outcome", *map(_text, [outcome(terms, round_), *others])]


def _changes(terms: Sequence[RewardTerm], candidate: Candidate) -> str:
    return ", ".join(form_of(terms).words[move] for move in candidate.moves) or "none"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(_text, line))} |" for line in lines)


def _text(text: str) -> str:
    """Escape text for Markdown, since a term's name and meaning may be the user's."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _verbatim(text: str) -> str:
    """Indent text as a code block, which unlike a fence no text can break out of."""
    lines = text.splitlines() or [""]
    shown = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    return "\n".join(f"    {line}" for line in shown)

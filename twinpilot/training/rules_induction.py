"""Induces a short list of rules from examples.

The list begins empty, which leaves every tick to the policy. Each new rule is the one that gains
most by going in front, so the list ends with the general rules and begins with their exceptions.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.types import FloatArray
from twinpilot.training.rules_examples import Example

MOST_RULES, MOST_CONDITIONS = 8, 3
MOST_EXAMPLES, MOST_TESTS = 5000, 2000
CUTS = 20  # thresholds that are tried for each quantity
BEAM = 12
LEAST_GAIN = 0.005  # of all examples' worth, for a rule
CONDITION_COST = 0.002  # likewise, so that each has to earn its place

Flags = NDArray[np.bool_]


class Rule(NamedTuple):
    """A rule as a scenario has it."""

    when: tuple[str, ...]
    do: str

    def as_settings(self) -> dict[str, object]:
        return {"when": list(self.when), "do": self.do} if self.when else {"do": self.do}


class _Draft(NamedTuple):
    gain: float
    tests: tuple[int, ...]


def induce(
    examples: Sequence[Example], names: Sequence[str], moves: Sequence[str], balance: float
) -> tuple[Rule, ...]:
    """Return rules over the quantities `names`, whose actions are among `moves`.

    With a `balance` of 0 every example weighs the same, and with 1 every action that was taken.
    """
    picks = np.random.default_rng(0).permutation(len(examples))[:MOST_EXAMPLES]
    sample = [examples[index] for index in picks]
    texts, holds = _tests(np.array([each.quantities for each in sample]), names)
    worth = _worth(sample, balance)
    earned, rules = worth[:, -1], list[Rule]()
    while len(rules) < MOST_RULES:
        drafts = [_best_draft(holds, worth[:, move] - earned) for move in range(len(moves))]
        move = int(np.argmax([draft.gain for draft in drafts]))
        gain, tests = drafts[move]
        if gain < LEAST_GAIN:
            break
        earned = np.where(holds[list(tests)].all(axis=0), worth[:, move], earned)
        rules.insert(0, Rule(tuple(texts[test] for test in tests), moves[move]))
    return tuple(rules)


def _worth(examples: Sequence[Example], balance: float) -> FloatArray:
    """Say what each action earns on each example. To be right on all of them earns 1.

    Rare actions weigh more. A plan changes lane on one tick among several that would do, and by
    plain counts no rule would ever change lane.
    """
    done = np.array([each.done for each in examples])
    weights = np.bincount(done)[done] ** -float(balance)
    right = np.array([each.right for each in examples])
    worth: FloatArray = right * weights[:, None] / weights.sum()
    return worth


def _tests(table: FloatArray, names: Sequence[str]) -> tuple[list[str], Flags]:
    """Return the conditions worth trying, and on which examples each holds."""
    texts, holds = [], []
    cuts = int(np.clip(MOST_TESTS // (2 * len(names)), 1, CUTS))
    for name, values in zip(names, table.T, strict=True):
        for cut in _cuts(values, cuts):
            texts += [f"{name} < {cut:g}", f"{name} >= {cut:g}"]
            holds += [values < cut, values >= cut]
    for first, second in islice(_comparable(names), MOST_TESTS // 4):
        left, right = table[:, first], table[:, second]
        texts += [f"{names[first]} > {names[second]}", f"{names[first]} <= {names[second]}"]
        holds += [left > right, left <= right]
    return texts, np.array(holds, np.bool_).reshape(len(texts), len(table))


def _comparable(names: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Pair the quantities whose names begin with the same word, like `gap_left` and `gap_ahead`."""
    kinds = [name.partition("_")[0] for name in names]
    return (pair for pair in permutations(range(len(names)), 2) if kinds[pair[0]] == kinds[pair[1]])


def _cuts(values: FloatArray, count: int) -> list[float]:
    """Choose thresholds of two digits, which part the values about evenly."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return []
    shares = np.arange(1, count + 1) / (count + 1)
    found = np.quantile(finite, shares, method="higher").round(2)
    cuts = sorted({float(f"{cut:.2g}") + 0.0 for cut in found})
    return [cut for cut in cuts if finite.min() < cut <= finite.max()]


def _best_draft(holds: Flags, gains: FloatArray) -> _Draft:
    """Search by beam for the conditions under which `gains` add up to most."""
    best = _Draft(float(gains.sum()), ())
    beam, table = [best], holds.astype(np.float64)
    for length in range(1, MOST_CONDITIONS + 1):
        longer: dict[tuple[int, ...], float] = {}
        for _, tests in beam:
            sums = table @ (gains * holds[list(tests)].all(axis=0)) - length * CONDITION_COST
            for test in np.argsort(-sums, kind="stable")[:BEAM].tolist():
                if test not in tests:
                    longer[tuple(sorted((*tests, test)))] = float(sums[test])
        beam = sorted((_Draft(gain, tests) for tests, gain in longer.items()), reverse=True)[:BEAM]
        best = max([best, *beam], key=lambda draft: draft.gain)
    return best

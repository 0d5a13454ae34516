"""Works out which tensors of a foreign graph are its state, and which is its action."""

from __future__ import annotations

import math
import re

from twinpilot.runtime.errors import InputError, suggest

Shapes = dict[str, tuple[int, ...]]

_DIRECTIONS = {"in", "ins", "input", "out", "outs", "output", "next", "new", "prev", "n", "last"}
_NOT_AN_ACTION = re.compile(r"value|critic|log_?p|std|sigma|^uncertainty$", re.IGNORECASE)


def state_pairs(
    inputs: Shapes, outputs: Shapes, given: dict[str, str] | None, action: str | None
) -> dict[str, str]:
    """Input to output: as given, or else by name, or else by a shape that only one pair has."""
    if given is not None:
        for name, output in given.items():
            _check_pair(name, output, inputs, outputs)
        return given
    if len(inputs) == 1 or len(outputs) == 1:
        return {}
    possible = [name for name in outputs if name != action and not _NOT_AN_ACTION.search(name)]
    fitting = [
        (name, each) for name in inputs for each in possible if inputs[name] == outputs[each]
    ]
    pairs = [(name, output) for name, output in fitting if _stem(name) == _stem(output) != []]
    taken = {name for pair in pairs for name in pair}
    # An input with the action's shape is more likely the last command than state.
    taken |= {name for name in outputs if "action" in name.lower()}
    if action is not None or len(possible) - len(pairs) > 1:
        pairs += [pair for pair in fitting if taken.isdisjoint(pair)]
    one_to_one = len({name for pair in pairs for name in pair}) == 2 * len(pairs)
    if not one_to_one or len(pairs) >= min(len(inputs), len(outputs)):
        raise InputError(
            "its state is ambiguous; give --state IN=OUT for each pair, or --state none. "
            f"Candidates: {', '.join(map('='.join, pairs))}"
        )
    return dict(pairs)


def action_output(outputs: Shapes, sampled: set[str], choices: dict[str, set[str]]) -> str:
    """`outputs` leaves out constants and state. With each choice come the outputs behind it."""
    likely = [name for name in outputs if not _NOT_AN_ACTION.search(name)] or list(outputs)
    kinds = {name: (outputs[name], name in choices) for name in likely}
    steady_kinds = {kinds[name] for name in likely if name not in sampled}
    likely = [name for name in likely if name not in sampled or kinds[name] not in steady_kinds]
    if len(chosen := [name for name in likely if name in choices]) == 1:
        rivals = [name for name in likely if name not in choices[chosen[0]]]
        likely = [name for name in rivals if _may_act_beside(chosen[0], name, outputs[name])]
    if len(likely) == 1:
        return likely[0]
    if not likely:
        raise InputError("none of its outputs depends on an observation")
    listed = ", ".join(
        f"{name} {list(outputs[name])}{' (sampled)' * (name in sampled)}" for name in likely
    )
    raise InputError(f"its action is ambiguous; choose with --output NAME. Candidates: {listed}")


def _may_act_beside(choice: str, name: str, shape: tuple[int, ...]) -> bool:
    """A lone number beside a choice is its value or probability, which exports leave unnamed."""
    if name == choice or "action" in name.lower():
        return True
    return math.prod(shape) > 1 and "action" not in choice.lower()


def _check_pair(name: str, output: str, inputs: Shapes, outputs: Shapes) -> None:
    if name not in inputs:
        raise InputError(f"--state: it has no input '{name}'; {suggest(name, inputs)}")
    if output not in outputs:
        raise InputError(f"--state: it has no output '{output}'; {suggest(output, outputs)}")
    if inputs[name] != outputs[output]:
        raise InputError(
            f"--state: '{name}' has shape {inputs[name]} but '{output}' has {outputs[output]}"
        )


def _stem(name: str) -> list[str]:
    """The same for `h_in` and `h_out`, for `h` and `next_h`, and for `h0` and `hn`."""
    name = re.sub(r"^([hc])_?[0n]$", r"\1", name.lower())
    return [word for word in re.findall(r"[a-z]+|\d+", name) if word not in _DIRECTIONS]

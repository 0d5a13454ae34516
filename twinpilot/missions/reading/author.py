"""Has a larger instruct model, local or on a server, write a sentence in the strict syntax.

It needs no adapter. Like the small model it sees letters for names, so that none can instruct it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence

from twinpilot.missions.program import Names, Program
from twinpilot.missions.reading.line import BeyondError, MalformedError
from twinpilot.missions.reading.masking import UNITS, Masked
from twinpilot.missions.syntax import parse
from twinpilot.runtime.errors import InputError

Ask = Callable[[Sequence[str]], str]
"""Answers turns that are ours and the model's by turns, with the text of a program."""

REFUSE = "refuse"
SCHEMA = {
    "type": "object",
    "properties": {"program": {"type": "string"}},
    "required": ["program"],
    "additionalProperties": False,
}
OPENING, ENDING = '{"program": "', '"'
_SI_UNITS = {"mph": " m/s", "seconds": " s", "meters": " m", "degrees": " deg", "g": " m/s2"}
_TASK = f"""Translate a robot's instruction into a program, and answer {{"program": "..."}}.
A to H are places, P to R are skills, U and V are events, and J is a policy.
Going: go A, B | go any order A, B | go either A, B | go home | go A at 10 m | go A facing 90 deg
At each place: go A, B {{ STEPS }}
Other steps: wait 5 s | wait for U | wait for not U | do P | land
Loops: repeat 3 {{ STEPS }} | repeat until U {{ STEPS }} | repeat forever {{ STEPS }}
Branches: if U {{ STEPS }} else {{ STEPS }} | if failed {{ STEPS }}
Zones: avoid A, B | avoid A until B | avoid A after B | stay in A
Limits: max 2 m/s | max 20 m | min 5 m | lane left
At any moment: whenever U {{ STEPS instead }} | whenever U {{ STEPS; resume }}
Part clauses with ";". If the instruction asks for anything else, the program is "{REFUSE}"."""
_EXAMPLES = {
    "check A, then land on B, and stay clear of C": "go A, B; land; avoid C",
    "take a P at A and B, waiting 5 s at each, 2 times": "repeat 2 { go A, B { do P; wait 5 s } }",
    "bring me the keys from A": REFUSE,
    "wait at A until U. come home if V": "go A; wait for U; whenever V { go home }",
    "go to A. if U, P, otherwise go on to B": "go A; if U { do P } else { go B }",
}


def opening_turns(
    masked: Masked, task: str = _TASK, examples: Mapping[str, str] = _EXAMPLES
) -> list[str]:
    """Return the task, the examples and the sentence, which has its numbers in SI units."""

    def number(found: re.Match[str]) -> str:
        value, unit = masked.letters[found[1]].meaning, found[2] or ""
        return (
            found[0] if isinstance(value, tuple) else f"{value:.6g}{_SI_UNITS.get(unit[1:], unit)}"
        )

    turns = [each for text, program in examples.items() for each in (text, as_reply(program))]
    said = re.sub(rf"([A-Z])( (?:{'|'.join(UNITS.values())})\b)?", number, masked.text)
    return [f"{task}\n\n{turns[0]}", *turns[1:], said]


def as_reply(program: str) -> str:
    return json.dumps({"program": program})


def program_in(reply: str) -> str:
    """Return the program in a server's reply, round which there may be prose."""
    found = re.findall(r'"program"\s*:\s*"([^"\\]{0,2000})"', reply)
    return str(found[-1]) if found else ""


def authored(text: str, masked: Masked, names: Names) -> Program:
    """Parse what the model wrote, with the names that its letters stand for."""

    def name(found: re.Match[str]) -> str:
        mention = masked.letters.get(found[0])
        if mention is None or not isinstance(mention.meaning, tuple):
            raise MalformedError
        if mention.meaning[1:] and mention.shown == "{}":
            raise InputError(
                f"'{masked.originals[found[0]]}' could be {' or '.join(mention.meaning)}"
            )
        return ", ".join(json.dumps(each, ensure_ascii=False) for each in mention.meaning)

    if text.strip() == REFUSE:
        raise BeyondError
    parsed = parse(re.sub(r"\b[A-Z]\b", name, text), names)
    if parsed is None or parsed.objection:
        raise MalformedError
    return parsed.program

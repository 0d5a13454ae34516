"""One entry of the scenario's `faults`. Times are in seconds from an episode's first state."""

from __future__ import annotations

from typing import NamedTuple

from pydantic import model_validator

from twinpilot.runtime.errors import suggest
from twinpilot.runtime.settings import Number, Numbers, Settings

MOST_FAULTS = 64
LATEST_S = 1e6


class Amount(NamedTuple):
    meaning: str
    default: float
    least: float
    most: float


_DELAY = Amount("the delay in seconds", 0.2, 0.001, 60)
KINDS: dict[str, dict[str, Amount | None]] = {
    "sensors": {
        "off": None,
        "stuck": None,
        "garbage": Amount("the largest value", 10.0, 0, 1e300),
        "biased": Amount("what is added", 0.5, -1e6, 1e6),
        "delayed": _DELAY,
        "intermittent": Amount("the share of the time that they are off", 0.5, 0, 1),
    },
    "commands": {"delayed": _DELAY, "dropped": Amount("the share that is lost", 1.0, 0, 1)},
    "clock": {"jump": Amount("the jump in seconds", 10.0, -1e6, 1e6)},
    "policy": {"nan": None, "hung": None, "hostile": None},
    "planner": {
        "dead": None,
        "slow": _DELAY._replace(default=2.0),
        "unsafe": None,
        "malformed": None,
        "stale": None,
        "repeated": None,
    },
    "gate": {"dead": None},
    "disk": {"full": None},
}


class Fault(Settings):
    """One fault to inject. With two numbers for `start`, each episode draws a time between them."""

    part: str
    kind: str
    reading: str | None = None
    start: Numbers = (0.0,)
    duration: Number | None = None
    amount: Numbers | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_written(cls, block: object) -> object:
        """Take false for the kind `off`, since that is how YAML reads the bare word."""
        if not isinstance(block, dict) or not {"part", "kind"} <= set(block):
            raise ValueError("each should have a part and a kind, like {part: gate, kind: dead}")
        return {**block, "kind": "off"} if block["kind"] is False else block

    @model_validator(mode="after")
    def _makes_sense(self) -> Fault:
        if self.part not in KINDS:
            raise ValueError(f"there is no part '{self.part}'; {suggest(self.part, KINDS)}")
        if self.kind not in (kinds := KINDS[self.part]):
            raise ValueError(
                f"{self.part}: there is no kind '{self.kind}'; {suggest(self.kind, kinds)}"
            )
        if problem := self._wrong_time() or self._wrong_amount():
            raise ValueError(f"{self.part} {self.kind}: {problem}")
        if self.reading is not None and self.part != "sensors":
            raise ValueError(f"{self.part} {self.kind}: only a fault of the sensors has a reading")
        return self

    def _wrong_time(self) -> str:
        if len(self.start) > 2 or not 0 <= self.start[0] <= self.start[-1] <= LATEST_S:
            return f"start should be a time from 0 to {LATEST_S:g}, or [earliest, latest]"
        if self.duration is None:
            return ""
        if self.part in ("gate", "disk"):
            return "it does not mend by itself, so it has no duration"
        if not 0 < self.duration <= LATEST_S:
            return f"duration should be above 0, up to {LATEST_S:g}"
        return ""

    def _wrong_amount(self) -> str:
        wanted = KINDS[self.part][self.kind]
        if self.amount is None:
            return ""
        if wanted is None:
            return "it has no amount"
        if len(self.amount) > 1 and not (self.kind == "biased" and self.reading):
            return "amount should be one number; only the bias of one reading may be a list"
        if not all(wanted.least <= each <= wanted.most for each in self.amount):
            return f"amount is {wanted.meaning}, from {wanted.least:g} to {wanted.most:g}"
        return ""

    @property
    def amounts(self) -> tuple[float, ...]:
        wanted = KINDS[self.part][self.kind]
        return self.amount or (wanted.default if wanted else 0.0,)

    @property
    def size(self) -> float:
        return self.amounts[0]

"""A person's request to arm. It is sent once, so a denied one can never take effect later."""

from __future__ import annotations

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.commands import (
    ARM,
    REPORT_CHECKS,
    Commands,
    Request,
    failure_code,
)
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.incidents import Incidents

ANSWER_AWAITED_S, REASONS_AWAITED_S = 2.0, 0.5
MOST_REASONS = 4
_ARM_WITH_CHECKS = (1, 0)


class Arming:
    """A denial is told together with what the autopilot says about it."""

    def __init__(self, firmware: Firmware, commands: Commands, incidents: Incidents) -> None:
        self._firmware, self._commands, self._incidents = firmware, commands, incidents
        self._request: Request | None = None
        self._reasons: dict[str, None] = {}
        self._tell_ns: int | None = None

    def ask(self, mode: int, now_ns: int) -> str:
        """Give the reason if the request cannot be made."""
        if mode not in self._firmware.waiting_modes:
            name = self._firmware.mode_name(mode)
            return f"armed in {name}, it would set off by itself; change the mode first"
        if self._request is not None:
            return "the last request to arm has not been answered yet"
        request = Request(
            "to arm", ARM, _ARM_WITH_CHECKS, most_tries=1, awaited_s=ANSWER_AWAITED_S, quiet=True
        )
        self._request, self._reasons = self._commands.ask(request, now_ns), {}
        return ""

    def withdraw(self, why: str) -> None:
        """A request that has gone out already is left to be answered."""
        if self._request is not None and not self._request.tries:
            self._commands.cancel(ARM)
            self._request = None
            self._incidents.tell("command_withdrawn", f"the request to arm was not sent: {why}")

    def on_armed(self) -> None:
        """The heartbeat answers a request whose acknowledgement was lost."""
        self.withdraw("somebody else has armed it")
        self._commands.cancel(ARM)

    def takes(self, reason: str) -> bool:
        """Whether these words of the autopilot's answer a request, and will be told with it."""
        if answers := self._request is not None and self._request.tries > 0:
            self._reasons[reason] = None
        return answers

    def tick(self, now_ns: int) -> None:
        request = self._request
        if request is None or self._commands.is_open(ARM):
            return
        if not request.failure:
            self._request = None
            for warning in self._reasons:
                self._incidents.note("autopilot_says", warning, now_ns)
        elif self._tell_ns is None:
            self._tell_ns = now_ns + nanoseconds(REASONS_AWAITED_S)
            if self._firmware.is_px4:  # it reports its checks only when they change, or on request
                self._commands.write(REPORT_CHECKS, now_ns)
        elif now_ns >= self._tell_ns:
            reasons = "; ".join(list(self._reasons)[:MOST_REASONS])
            text = f"{request.failure}: {reasons}" if reasons else request.failure
            self._incidents.tell(failure_code(request), text)
            self._request = self._tell_ns = None

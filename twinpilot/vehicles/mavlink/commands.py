"""What is asked of the autopilot: commands, fresh heartbeats, and the rates of its messages."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink import codec as ids
from twinpilot.vehicles.mavlink.codec import HEARTBEAT, Codec, Incidents
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.settings import MavlinkSettings
from twinpilot.vehicles.robot import BodySpec

TAKE_OFF, SET_MODE, ARM, REPORT_CHECKS, SET_INTERVAL, SEND_MESSAGE = 22, 176, 400, 401, 511, 512
ACCEPTED, TRY_LATER, IN_PROGRESS = 0, 1, 5
RETRY_S, PROGRESS_S, MOST_TRIES = 0.5, 3.0, 7
NEWS_AWAITED_S = 2.5  # two heartbeats, from an autopilot that gives none on request
_RESULTS = {1: "rejected for now", 2: "denied", 3: "not supported", 4: "refused", 6: "cancelled"}


@dataclass
class Request:
    """Holds a command that changes what the vehicle does. A `quiet` failure is no incident."""

    what: str
    command: int
    parameters: tuple[float, ...]
    most_tries: int = MOST_TRIES
    awaited_s: float = RETRY_S
    quiet: bool = False
    tries: int = 0
    due_ns: int = 0
    answer: str = ""
    failure: str = ""


class Commands:
    """Sends commands, and repeats the requests until the autopilot acknowledges them.

    A request goes out only on fresh news of the mode, so that it never overrides a person. An
    acknowledgement names only the command, so one request of each is open at a time.
    """

    def __init__(self, codec: Codec, target: tuple[int, int], incidents: Incidents) -> None:
        self._codec, self._target, self._incidents = codec, target, incidents
        self._open: dict[int, Request] = {}

    def write(self, command: int, now_ns: int, *parameters: float, tries: int = 0) -> None:
        """Send a command at once, and await no answer."""
        seven = (*parameters, *[0.0] * 7)[:7]
        self._codec.write("command_long", now_ns, *self._target, command, tries, *seven)

    def ask(self, request: Request, now_ns: int) -> Request:
        request.due_ns = now_ns
        self._open[request.command] = request
        return request

    def is_open(self, command: int) -> bool:
        return command in self._open

    def awaits_news(self, now_ns: int) -> bool:
        return any(now_ns >= each.due_ns for each in self._open.values())

    def cancel(self, *commands: int) -> None:
        for command in commands:
            self._open.pop(command, None)

    def on_acknowledgement(self, ack: Any, now_ns: int) -> None:
        if (request := self._open.get(ack.command)) is None or not request.tries:
            return
        if ack.result == ACCEPTED:
            self.cancel(ack.command)
        elif ack.result == IN_PROGRESS:
            request.due_ns = now_ns + nanoseconds(PROGRESS_S)
        else:
            request.answer = refusal_in(ack)
            if ack.result != TRY_LATER or request.tries == request.most_tries:
                self._fail(request, request.answer, now_ns)

    def tick(self, now_ns: int, *, fresh_news: bool) -> None:
        for request in [each for each in self._open.values() if now_ns >= each.due_ns]:
            if request.tries == request.most_tries:
                self._fail(request, request.answer or "never acknowledged", now_ns)
            elif now_ns - request.due_ns > nanoseconds(NEWS_AWAITED_S):
                self._fail(request, "held back, since no heartbeat came in time", now_ns)
            elif fresh_news:
                self._send(request, now_ns)

    def _send(self, request: Request, now_ns: int) -> None:
        if request.tries and not request.answer:
            text = f"the request {request.what} was not acknowledged, and is sent again"
            self._incidents.note("command_repeated", text, now_ns)
        self.write(request.command, now_ns, *request.parameters, tries=request.tries)
        request.tries, request.due_ns = request.tries + 1, now_ns + nanoseconds(request.awaited_s)

    def _fail(self, request: Request, how: str, now_ns: int) -> None:
        self.cancel(request.command)
        request.failure = f"the request {request.what} was {how}"
        if not request.quiet:
            self._incidents.note(failure_code(request), request.failure, now_ns)


def refusal_in(ack: Any) -> str:
    return _RESULTS.get(ack.result, f"refused with result {ack.result}")


def failure_code(request: Request) -> str:
    return "command_refused" if request.answer else "command_unanswered"


ARMED = 128
ASK_EVERY_S, MISSED_AFTER_S, URGE_EVERY_S = 0.1, 0.25, 0.04
FRESH_S = 0.15  # from before a heartbeat was sent, for its mode to be acted on
NO_HEARTBEAT_S = 5.0
MODE_UNKNOWN_AFTER_S = 0.5  # of silence on the link, in which the pilot may have taken over


class Heartbeats:
    """Keeps the news of the autopilot's mode fresh, since a takeover shows nowhere else.

    PX4 streams its heartbeat at 1 Hz whatever is asked, but sends one at once on request. ArduPilot
    streams it as fast as it is asked to, and also sends one on each change of mode.
    """

    def __init__(self, commands: Commands, now_ns: int, *, is_px4: bool) -> None:
        self._commands = commands
        self._longest_wait_ns = nanoseconds(ASK_EVERY_S if is_px4 else MISSED_AFTER_S)
        self.mode, self.armed = 0, False
        self._came_ns, self._sent_after_ns, self._asked_ns = now_ns, -math.inf, -math.inf
        self._heard_ns, self._missed = now_ns, False

    def on_any_message(self, now_ns: int) -> float:
        """Note a message, and return the seconds since the one before."""
        self._missed = not self.knows_the_mode(now_ns)
        gap_s, self._heard_ns = (now_ns - self._heard_ns) * 1e-9, now_ns
        return gap_s

    def knows_the_mode(self, now_ns: int) -> bool:
        """Whether the mode is known, which it is not from a silence until the next heartbeat."""
        return not self._missed and now_ns - self._heard_ns <= nanoseconds(MODE_UNKNOWN_AFTER_S)

    def on_heartbeat(self, heartbeat: Any, sent_after_ns: float, now_ns: int) -> None:
        """Take a heartbeat. It has no stamp, so `sent_after_ns` is that of the last message."""
        self.mode, self.armed = heartbeat.custom_mode, bool(heartbeat.base_mode & ARMED)
        self._came_ns, self._sent_after_ns, self._missed = now_ns, sent_after_ns, False

    def tick(self, now_ns: int) -> None:
        """Ask for one while the vehicle is armed, and at once if a request waits for it."""
        if self._commands.awaits_news(now_ns):
            due = now_ns - self._asked_ns >= nanoseconds(URGE_EVERY_S)
        else:
            last_ns = max(self._came_ns, self._asked_ns)
            due = self.armed and now_ns - last_ns >= self._longest_wait_ns
        if due:
            self._commands.write(SEND_MESSAGE, now_ns, HEARTBEAT)
            self._asked_ns = now_ns

    def has_just_come(self, now_ns: int) -> bool:
        return self._came_ns == now_ns and self.is_fresh(now_ns)

    def is_fresh(self, now_ns: int) -> bool:
        return now_ns - self._sent_after_ns <= nanoseconds(FRESH_S)

    def fault(self, now_ns: int) -> str:
        if self._missed or now_ns - self._came_ns > nanoseconds(NO_HEARTBEAT_S):
            return "no heartbeat comes, so a takeover would go unnoticed"
        return ""


WINDOW_S = 2.0
MOST_SILENT_WINDOWS = 5  # after which a message is taken to be one that the autopilot lacks
ENOUGH = 0.6  # of the wanted rate
MOST_POSITIONS_MISSED = 3
ASK_ALL_EVERY_S = 0.2  # at most
LEAST_ODOMETRY_HZ = 20.0  # since its stamps also date the heartbeats
HEALTH_HZ, THROTTLE_HZ = 5.0, 20.0
AUTOPILOT = 1


def wanted_rates_hz(
    firmware: Firmware, body: BodySpec, settings: MavlinkSettings, *, tied: bool = False
) -> dict[int, float]:
    """Return the rate to ask for, by message. Twice the domain's rate rides out losses."""
    rate_hz = 1 / body.period_s
    wanted = dict.fromkeys((ids.POSITION, ids.ATTITUDE), max(2 * rate_hz, LEAST_ODOMETRY_HZ))
    if settings.ranges == "vehicle":
        wanted[ids.DISTANCE_SENSOR] = rate_hz
        if settings.ranger == AUTOPILOT:
            wanted[ids.OBSTACLE_DISTANCE] = rate_hz
    if tied:
        wanted[ids.GLOBAL_POSITION] = HEALTH_HZ
    if firmware.flies:
        wanted[ids.LANDED_STATE] = 10.0
    if body.rates:
        wanted[ids.ATTITUDE_TARGET] = THROTTLE_HZ
    if not firmware.is_px4:
        wanted[ids.HEARTBEAT] = 10.0
    verdict = ids.ESTIMATOR_STATUS if firmware.is_px4 else ids.EKF_STATUS
    health = dict.fromkeys([verdict, ids.GPS, ids.SYSTEM_STATUS], HEALTH_HZ)
    return wanted | health | {ids.BATTERY: 1.0}


class Streams:
    """Asks for the messages that are needed, measures their rates, and asks again if slow.

    A reboot forgets the rates, and MAVProxy sets ArduPilot's to 4 Hz every 15 s. That slows the
    position and not the attitude, so it shows within a few messages, and is mended before the gate
    misses a state.
    """

    def __init__(self, wanted_hz: Mapping[int, float], commands: Commands, now_ns: int) -> None:
        self.wanted_hz, self._commands = wanted_hz, commands
        self._last_window_hz: dict[int, float] | None = None
        self._counts, self._silent_windows, self._since_ns = Counter[int](), Counter[int](), now_ns
        self._positions_missed, self._all_wanted, self._may_ask_ns = 0, True, now_ns

    def count(self, message_id: int) -> None:
        self._counts[message_id] += 1
        self._silent_windows[message_id] = 0
        if message_id == ids.POSITION:
            self._positions_missed = 0
        elif message_id == ids.ATTITUDE:
            self._positions_missed += 1
            self._all_wanted |= self._positions_missed == MOST_POSITIONS_MISSED

    def ask_again(self) -> None:
        self._all_wanted = True
        self._silent_windows.clear()

    def measured_hz(self, message_id: int, now_ns: int) -> float:
        """Give its rate in the last whole window or, during the first, so far."""
        whole = self._last_window_hz
        return (self._rates_hz(now_ns) if whole is None else whole).get(message_id, 0.0)

    def is_slow(self, message_id: int, now_ns: int) -> bool:
        return self.measured_hz(message_id, now_ns) < ENOUGH * self.wanted_hz[message_id]

    def tick(self, now_ns: int) -> None:
        if self._all_wanted and now_ns >= self._may_ask_ns:
            self._all_wanted, self._may_ask_ns = False, now_ns + nanoseconds(ASK_ALL_EVERY_S)
            self._ask(self.wanted_hz, now_ns)
        if now_ns - self._since_ns >= nanoseconds(WINDOW_S):
            self._last_window_hz = self._rates_hz(now_ns)
            self._counts, self._since_ns = Counter(), now_ns
            self._silent_windows.update(set(self.wanted_hz) - set(self._last_window_hz))
            hoped = (n for n in self.wanted_hz if self._silent_windows[n] <= MOST_SILENT_WINDOWS)
            self._ask((each for each in hoped if self.is_slow(each, now_ns)), now_ns)

    def _rates_hz(self, now_ns: int) -> dict[int, float]:
        elapsed_s = max(now_ns - self._since_ns, 1) * 1e-9
        return {each: count / elapsed_s for each, count in self._counts.items()}

    def _ask(self, message_ids: Iterable[int], now_ns: int) -> None:
        for each in message_ids:
            self._commands.write(SET_INTERVAL, now_ns, each, round(1e6 / self.wanted_hz[each]))

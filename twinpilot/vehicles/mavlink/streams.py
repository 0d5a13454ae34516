"""Asks for the messages that are needed, measures their rates, and asks again for what is slow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink import codec as ids
from twinpilot.vehicles.mavlink.commands import SET_INTERVAL, Commands
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.settings import MavlinkSettings
from twinpilot.vehicles.robot import BodySpec

WINDOW_S = 2.0
MOST_SILENT_WINDOWS = 5  # after which a message is taken to be one that the autopilot lacks
ENOUGH = 0.6  # of the wanted rate
MOST_POSITIONS_MISSED = 3
ASK_ALL_EVERY_S = 0.2  # at most
LEAST_ODOMETRY_HZ = 20.0  # since its stamps also date the heartbeats
HEALTH_HZ = 5.0
AUTOPILOT = 1


def wanted_rates_hz(
    firmware: Firmware, body: BodySpec, settings: MavlinkSettings
) -> dict[int, float]:
    """Twice the domain's rate rides out losses."""
    rate_hz = 1 / body.period_s
    wanted = dict.fromkeys((ids.POSITION, ids.ATTITUDE), max(2 * rate_hz, LEAST_ODOMETRY_HZ))
    if settings.ranges == "vehicle":
        wanted[ids.DISTANCE_SENSOR] = rate_hz
        if settings.ranger == AUTOPILOT:
            wanted[ids.OBSTACLE_DISTANCE] = rate_hz
    if firmware.flies:
        wanted[ids.LANDED_STATE] = 10.0
    if not firmware.is_px4:
        wanted[ids.HEARTBEAT] = 10.0
    verdict = ids.ESTIMATOR_STATUS if firmware.is_px4 else ids.EKF_STATUS
    health = dict.fromkeys([verdict, ids.GPS, ids.SYSTEM_STATUS], HEALTH_HZ)
    return wanted | health | {ids.BATTERY: 1.0}


class Streams:
    """A reboot forgets the rates, and MAVProxy sets ArduPilot's to 4 Hz every 15 s.

    That slows the position and not the attitude, so it shows within a few messages, and is mended
    before the gate misses a state.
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

"""MAVLink 2's signatures. Their time counts in steps of 10 µs from 2015.

pymavlink's own check notes a frame's time before it has looked at the signature, so that one
forged frame would shut out all later ones.
"""

from __future__ import annotations

import hashlib
import hmac

SIGNATURE_BYTES = 13
EPOCH_NS = 1_420_070_400 * 10**9
STEP_NS = 10_000
MINUTE = 6_000_000
LINK = b"\0"


class Signer:
    """`to_unix_ns` is what turns the times that it is given into Unix time."""

    def __init__(self, key: bytes, to_unix_ns: int) -> None:
        self._key, self._to_epoch_ns = key, to_unix_ns - EPOCH_NS
        self._latest = 0
        self._latest_by_stream: dict[bytes, int] = {}

    def sign(self, frame: bytes, now_ns: int) -> bytes:
        self._latest = self._time(now_ns) + 1
        stamped = frame + LINK + self._latest.to_bytes(6, "little")
        return stamped + self._digest(stamped)

    def objection(self, frame: bytes, now_ns: int) -> str:
        """To a frame that says that it is signed."""
        if not hmac.compare_digest(self._digest(frame[:-6]), frame[-6:]):
            return "is signed with another key"
        stream, time = frame[5:7] + frame[-13:-12], int.from_bytes(frame[-12:-6], "little")
        if time <= self._latest_by_stream.get(stream, self._time(now_ns) - MINUTE):
            return "has an old signature: it is a replay, or the sender's clock is behind"
        self._latest_by_stream[stream], self._latest = time, max(self._latest, time)
        return ""

    def _time(self, now_ns: int) -> int:
        return max(self._latest, (now_ns + self._to_epoch_ns) // STEP_NS)

    def _digest(self, stamped: bytes) -> bytes:
        return hashlib.sha256(self._key + stamped).digest()[:6]

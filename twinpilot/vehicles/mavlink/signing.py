"""MAVLink 2's signatures, whose time counts in steps of 10 µs from 2015, and their key.

pymavlink's own check notes a frame's time before it has looked at the signature, so that one forged
frame would shut out all later ones.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import re
from pathlib import Path

from twinpilot.files import read_text
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.vehicles.mavlink.settings import MavlinkSettings

SIGNATURE_BYTES = 13
EPOCH_NS = 1_420_070_400 * 10**9
STEP_NS = 10_000
MINUTE = 6_000_000
LINK = b"\0"


class Signer:
    """Signs frames and checks them. Adding `to_unix_ns` to a time that it is given gives Unix's."""

    def __init__(self, key: bytes, to_unix_ns: int) -> None:
        self._key, self._to_epoch_ns = key, to_unix_ns - EPOCH_NS
        self._latest = 0
        self._latest_by_stream: dict[bytes, int] = {}

    def sign(self, frame: bytes, now_ns: int) -> bytes:
        self._latest = self._time(now_ns) + 1
        stamped = frame + LINK + self._latest.to_bytes(6, "little")
        return stamped + self._digest(stamped)

    def objection(self, frame: bytes, now_ns: int) -> str:
        """Say why a frame that claims to be signed is not to be believed, if it is not."""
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


KEY_VARIABLE = "TWINPILOT_MAVLINK_KEY"
_KEY = re.compile(r"\s*([0-9a-fA-F]{64})(\s+\*?-)?\s*")  # the dash is what sha256sum adds
_FORM = "should hold 64 hexadecimal digits, as from `printf %s PASSPHRASE | sha256sum`"


def signing_key(settings: MavlinkSettings) -> bytes | None:
    """Read the key from its file or from the environment. No message ever quotes it."""
    if not settings.signing:
        if settings.key_file:
            raise SettingError("vehicle.key_file", "has no effect without `signing: true`")
        return None
    if settings.key_file:
        key, where, text = "vehicle.key_file", "the file", _read(Path(settings.key_file))
    else:
        key, text = "vehicle.signing", os.environ.get(KEY_VARIABLE, "")
        where = f"with no vehicle.key_file, the environment variable {KEY_VARIABLE}"
    if not (found := _KEY.fullmatch(text)):
        raise SettingError(key, f"{where} {_FORM}")
    return bytes.fromhex(found[1])


def _read(file: Path) -> str:
    if _KEY.fullmatch(file.name):
        raise SettingError("vehicle.key_file", "should name a file, and not be the key itself")
    try:
        return read_text(file, 1024, f"it {_FORM}")
    except InputError as error:
        raise SettingError("vehicle.key_file", str(error)) from None

"""Where the signing key comes from. No message ever quotes it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from twinpilot.files import read_text
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.vehicles.mavlink.settings import MavlinkSettings

KEY_VARIABLE = "TWINPILOT_MAVLINK_KEY"
_KEY = re.compile(r"\s*([0-9a-fA-F]{64})(\s+\*?-)?\s*")  # the dash is what sha256sum adds
_FORM = "should hold 64 hexadecimal digits, as from `printf %s PASSPHRASE | sha256sum`"


def signing_key(settings: MavlinkSettings) -> bytes | None:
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

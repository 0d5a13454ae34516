"""Checks that there is a display for `--render`."""

from __future__ import annotations

import os

from twinpilot.extras import require
from twinpilot.runtime.errors import InputError

NO_DISPLAY = "--render needs a display; without one, use --record and twinpilot report"


def require_display() -> None:
    """Raise `InputError` unless pygame can open a window."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = require("pygame")
    try:
        pygame.display.init()
        unseen = pygame.display.get_driver() == "offscreen"
    except pygame.error:
        unseen = True
    if unseen:
        raise InputError(NO_DISPLAY)

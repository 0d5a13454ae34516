"""What the simulators need for `--render`."""

from __future__ import annotations

import os

from twinpilot.extras import require
from twinpilot.runtime.errors import InputError

NO_DISPLAY = "--render needs a display; without one, use --record and twinpilot report"


def require_display() -> None:
    """For those that draw with pygame."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = require("pygame")
    try:
        pygame.display.init()
        unseen = pygame.display.get_driver() == "offscreen"
    except pygame.error:
        unseen = True
    if unseen:
        raise InputError(NO_DISPLAY)

"""The collision predictor's features, which mean the same on every road so that one file serves.

After some signs of slow traffic come two for each of several searches: how soon the best way on
after an action ends in contact, with no margin or a wide one, under one hypothesis.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.road import LIKELY, RESTLESS, SLOWING, SQUEEZE

FEATURES_NAME = "highway-1"
HORIZON_S, HOLD_S = 4.0, 1.0
# Whether with the wide margin, the hypothesis, and for how many seconds if the car cannot stop.
SEARCHES = (
    (True, LIKELY, 20.0),
    (True, RESTLESS, 4.0),
    (True, SQUEEZE, 20.0),
    (True, SLOWING, 20.0),
    (False, LIKELY, 10.0),
    (False, SLOWING, 10.0),
    (False, RESTLESS, 6.0),
)
PER_TRAFFIC = 6
SIZE = PER_TRAFFIC + 2 * len(SEARCHES)


@inlined
def note_contact(contact_s: float, out: NDArray[np.float32]) -> None:
    """Write how near a contact is, on two scales of time."""
    out[0], out[1] = 3 * math.exp(-contact_s / 15), 3 * math.exp(-contact_s / 4)

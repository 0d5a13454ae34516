"""A driver of a few rules: the cheap rival of a trained policy, and its first teacher."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.highway.road import BRAKE, FASTER, KEEP, LEFT, RIGHT, SLOWER
from twinpilot.domains.highway.rss import features as f
from twinpilot.domains.highway.rss.envelope import RssEnvelope
from twinpilot.runtime.types import Action, Situation

COMFORT_S = 0.15  # at the present speed, that is left to spare beyond what is safe
STANDING_ROOM_M = 10.0  # behind what stands, to pull out in
WORTH_A_CHANGE_MPS = 0.6
SETTLED_M = 0.5


def rule_action(envelope: RssEnvelope, situation: Situation) -> Action:
    """Take a lane that leads on or is faster, and else the highest speed that is comfortable."""
    seen = np.empty(f.SIZE, np.float32)
    f.Lanes(envelope).fill(situation, seen)
    lanes = seen[f.LANES : f.JUNCTION].reshape(3, f.PER_LANE)
    spare_m = seen[f.SPARE : f.LANES] * f.SPARE_M - COMFORT_S * seen[f.SPEED] * f.SPEED_MPS
    is_changing = abs(2 * seen[f.OFFSET]) > SETTLED_M
    wanted = [move for move in _better_lanes(seen, lanes) if not is_changing and spare_m[move] > 0]
    if lanes[KEEP, f.STANDING] and lanes[:, f.IS_THERE].sum() > 1 and not is_changing:
        spare_m[[KEEP, FASTER, SLOWER]] -= STANDING_ROOM_M
    headroom_mps, target_mps = seen[[f.HEADROOM, f.TARGET]] * f.DIFFERENCE_MPS
    if headroom_mps > envelope.rules.speed_step_mps / 2:
        wanted += [FASTER] * bool(spare_m[FASTER] >= 0)
    wanted += [KEEP] * bool(
        spare_m[KEEP] >= 0 and target_mps <= headroom_mps + 0.5 and target_mps > -2
    )
    wanted += [SLOWER] * bool(seen[f.SAFE + SLOWER])
    return envelope.action(
        next(move for move in (*wanted, BRAKE, SLOWER) if move in envelope.moves)
    )


def _better_lanes(seen: f.Features, lanes: f.Features) -> list[int]:
    if seen[f.WAY_OUT]:
        return [RIGHT if seen[f.WAY_OUT] > 0 else LEFT]
    gains_mps = lanes[:, f.AFFORDED] * f.DIFFERENCE_MPS * (lanes[:, f.URGENCY] == 0)
    return sorted(
        (side for side in (LEFT, RIGHT) if gains_mps[side] > WORTH_A_CHANGE_MPS),
        key=lambda side: -gains_mps[side],
    )

"""From a scan's stamp to its command over ROS 2, against a relay that computes nothing."""

from __future__ import annotations

from twinpilot.bench import Options, Rows
from twinpilot.bench.latency_rig import Nodes, Relay, figures_of, ratio_of, take_turns

EPISODES = 10  # rounds
TURN_S = 10.0
ARMS: dict[str, Nodes | Relay] = {
    "plain rclpy relay": Relay(),
    "pilot and gate": Nodes({}),
}


def latency(options: Options) -> Rows:
    """The rover, with its planner and recorder. Each ratio is to the plain relay."""
    arms = take_turns([(arm, TURN_S) for arm in ARMS.values()], options, "rounds")
    rows = [{"through": name, **figures_of(turns)} for name, turns in zip(ARMS, arms, strict=True)]
    for row, turns in zip(rows[1:], arms[1:], strict=True):
        row |= {
            "median_ratio": ratio_of(turns, arms[0], 50),
            "p99_ratio": ratio_of(turns, arms[0], 99),
        }
    return rows

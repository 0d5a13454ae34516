"""The networks that learn from a teacher: a plain one for features, and one that sees depth.

Each first makes one row of its inputs, with no weights. Training keeps only those rows.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

WIDTH = 128
ROWS, COLUMNS, PATCH = 12, 40, (4, 2)  # of the pooled image; obstacles are upright, so few rows do
NEAREST_M, FAR_AIM_M = 0.3, 5.0
STATE_SIZE, STATE_WIDTH, CHANNELS = 12, 64, (16, 32, 32)


class Pupil(nn.Module):
    """Maps a feature set to an action, of which each value runs from -1 to 1."""

    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, 2 * WIDTH),
            nn.ReLU(),
            nn.Linear(2 * WIDTH, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, actions),
        )

    def rows(self, *inputs: Tensor) -> Tensor:
        return inputs[0]

    def forward(self, rows: Tensor) -> Tensor:
        action: Tensor = self.layers(rows)
        return action


class DepthPupil(Pupil):
    """Takes the raw depth image, the aim, the velocity, the yaw rate and the way down."""

    def __init__(self, actions: int) -> None:
        super().__init__(CHANNELS[2] * COLUMNS // 4 + STATE_WIDTH, actions)
        self.image = nn.Sequential(
            nn.Conv2d(1, CHANNELS[0], 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(CHANNELS[0], CHANNELS[1], 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(CHANNELS[1], CHANNELS[2], 3, padding=(0, 1)),
            nn.ReLU(),
            nn.Flatten(),
        )
        self.state = nn.Sequential(nn.Linear(STATE_SIZE, STATE_WIDTH), nn.ReLU())

    def rows(self, *inputs: Tensor) -> Tensor:
        depth_m, aim_m, velocity_mps, yaw_rate, down = inputs
        apart_m = aim_m[:, :2].square().sum(dim=1, keepdim=True).sqrt().clamp(min=1e-3)
        course, side = 2 * aim_m[:, :2] / apart_m, (10 * aim_m[:, 1:2] / apart_m).clamp(-1, 1)
        reach, rise = apart_m.clamp(max=FAR_AIM_M) / 2 - 1, (4 * aim_m[:, 2:]).clamp(-1, 1)
        state = course, side, reach, rise, velocity_mps / 2, yaw_rate / 2, 3 * down[:, :2]
        return torch.cat([_nearness(depth_m).flatten(1), *state, down[:, 2:] + 1], dim=1)

    def forward(self, rows: Tensor) -> Tensor:
        image, state = torch.split(rows, [ROWS * COLUMNS, STATE_SIZE], dim=1)
        seen = self.image(image.reshape(-1, 1, ROWS, COLUMNS))
        return super().forward(torch.cat([seen, self.state(state)], dim=1))


def _nearness(depth_m: Tensor) -> Tensor:
    """Return how near the nearest pixel of each patch is. An unknown pixel counts for nothing."""
    known_m = torch.where((depth_m > 0) | (depth_m < -1), depth_m, torch.inf)
    nearness = known_m.clamp(min=NEAREST_M).rsqrt()[:, None]
    sized = nn.functional.interpolate(nearness, (PATCH[0] * ROWS, PATCH[1] * COLUMNS))
    return 3 * nn.functional.max_pool2d(sized, PATCH) - 1.5

"""Train a racing policy with Stable-Baselines3 on a ROS map. Nothing here needs twinpilot."""

import argparse
import heapq
import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import yaml
from numba import njit
from PIL import Image
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

# An F1TENTH car. Lengths run forward from the rear axle, and two discs cover its outline.
WHEELBASE_M, LIDAR_M, DISCS_M, DISC_RADIUS_M = 0.33, 0.27, (0.02, 0.31), 0.21
ACCELERATION_MPS2, BRAKING_MPS2, GRIP_MPS2, STEERING_RADPS = 4.0, 5.0, 6.0, 3.2
BEAMS, FOV_RAD, RANGE_M = 108, 1.5 * math.pi, 10.0
ACTION_SCALE, ACTION_OFFSET = np.array([1.75, 0.4]), np.array([2.25, 0.0])  # m/s and rad
PERIOD_S, EPISODE_STEPS, CRASH_COST = 0.05, 400, 5.0

Car = tuple[float, float, float, float, float]  # x, y, yaw, speed, steering
Command = tuple[float, float]  # speed, steering


@njit
def distances_m(sources: np.ndarray, passable: np.ndarray, cell_m: float) -> np.ndarray:
    """From each cell to the nearest source, by Dijkstra's algorithm."""
    found_m = np.where(sources, 0.0, np.inf)
    queue = [(0.0, cell[0], cell[1]) for cell in np.argwhere(sources)]
    while queue:
        here_m, row, column = heapq.heappop(queue)
        for r in range(max(row - 1, 0), min(row + 2, passable.shape[0])):
            for c in range(max(column - 1, 0), min(column + 2, passable.shape[1])):
                there_m = here_m + cell_m * math.hypot(r - row, c - column)
                if passable[r, c] and there_m < found_m[r, c]:
                    found_m[r, c] = there_m
                    heapq.heappush(queue, (there_m, r, c))
    return found_m


def load_track(path: Path) -> tuple[np.ndarray, np.ndarray, float]:
    """Each cell's distance to a wall and, anticlockwise, to the finish line; and a cell's size."""
    about = yaml.safe_load(path.read_text())
    light = np.asarray(Image.open(path.parent / about["image"]).convert("L"))[::-1] / 255
    free = np.pad((light if about["negate"] else 1 - light) < about["free_thresh"], 1)
    cell_m, rim = about["resolution"], np.pad(np.zeros(light.shape, bool), 1, constant_values=True)
    outer_wall = np.isfinite(distances_m(rim, ~free, cell_m))
    infield = np.argwhere(~free & ~outer_wall)
    if not len(infield):
        raise SystemExit(f"{path}: the free space should be a closed ring")
    row, column = infield[np.hypot(*(infield - infield.mean(axis=0)).T).argmin()]
    line = np.zeros_like(free)  # from the infield, along +x, to the outer wall
    line[row, column : column + outer_wall[row, column:].argmax()] = True
    to_go_m = distances_m(np.roll(line, -1, axis=0) & free, free & ~line, cell_m)
    return distances_m(~free, free, cell_m), to_go_m, cell_m


@njit
def at(grid: np.ndarray, cell_m: float, x: float, y: float) -> float:
    row = min(max(int(y / cell_m), 0), grid.shape[0] - 1)
    return grid[row, min(max(int(x / cell_m), 0), grid.shape[1] - 1)]


@njit
def scan_m(walls_m: np.ndarray, cell_m: float, car: Car) -> np.ndarray:
    """Each beam is the nearer edge of its sector, much as pooling a finer scan would give."""
    x, y = car[0] + LIDAR_M * math.cos(car[2]), car[1] + LIDAR_M * math.sin(car[2])
    edges_m = np.zeros(BEAMS + 1)
    for i in range(BEAMS + 1):
        angle = car[2] + FOV_RAD * (i / BEAMS - 0.5)
        cos, sin, out_m, free_m = math.cos(angle), math.sin(angle), 0.0, cell_m
        while out_m < RANGE_M and free_m > 0:
            out_m += 0.9 * free_m - cell_m / 2  # distances over a grid run a little long
            free_m = at(walls_m, cell_m, x + out_m * cos, y + out_m * sin)
        edges_m[i] = min(out_m, RANGE_M)
    return np.minimum(edges_m[:-1], edges_m[1:])


@njit
def drive(car: Car, command: Command) -> Car:
    """One period of a kinematic bicycle that steers no harder than its tyres hold."""
    x, y, yaw, speed, steering = car
    most_rad = math.atan2(GRIP_MPS2 * WHEELBASE_M, max(speed, command[0]) ** 2)
    turn_rad = min(max(command[1], -most_rad), most_rad) - steering
    steering += min(max(turn_rad, -STEERING_RADPS * PERIOD_S), STEERING_RADPS * PERIOD_S)
    speed += min(max(command[0] - speed, -BRAKING_MPS2 * PERIOD_S), ACCELERATION_MPS2 * PERIOD_S)
    step_m = (car[3] + speed) / 2 * PERIOD_S
    turned = step_m * math.tan((car[4] + steering) / 2) / WHEELBASE_M
    x, y = x + step_m * math.cos(yaw + turned / 2), y + step_m * math.sin(yaw + turned / 2)
    return x, y, yaw + turned, speed, steering


@njit
def clearance_m(walls_m: np.ndarray, cell_m: float, car: Car) -> float:
    cos, sin, least_m = math.cos(car[2]), math.sin(car[2]), math.inf
    for ahead_m in DISCS_M:
        least_m = min(least_m, at(walls_m, cell_m, car[0] + ahead_m * cos, car[1] + ahead_m * sin))
    return least_m - DISC_RADIUS_M - cell_m / 2


class Race(gym.Env):
    """108 ranges and the speed in; speed and steering, from -1 to 1, out."""

    def __init__(self, walls_m: np.ndarray, to_go_m: np.ndarray, cell_m: float) -> None:
        self.observation_space = gym.spaces.Box(0.0, RANGE_M, (BEAMS + 1,))
        self.action_space = gym.spaces.Box(-1.0, 1.0, (2,))
        self.walls, self.to_go = (walls_m, cell_m), (to_go_m, cell_m)
        self.starts_m = np.argwhere((walls_m > 0.6) & np.isfinite(to_go_m))[:, ::-1] * cell_m

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        x, y = self.np_random.choice(self.starts_m).tolist()
        # Facing roughly down the track, so that it also learns to recover.
        yaws = np.linspace(-math.pi, math.pi, 16, endpoint=False)
        yaw = max(yaws, key=lambda a: self.progress_m(x, y, x + np.cos(a) / 3, y + np.sin(a) / 3))
        self.car = (x, y, float(yaw) + self.np_random.uniform(-0.5, 0.5), 0.0, 0.0)
        self.command, self.steps = (0.0, 0.0), 0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple:
        # A command takes a period to reach the motors.
        before, self.car = self.car, drive(self.car, self.command)
        self.command = tuple((action * ACTION_SCALE + ACTION_OFFSET).tolist())
        self.steps += 1
        if clearance_m(*self.walls, self.car) < 0:
            return self.observe(), -CRASH_COST, True, False, {}
        reward = self.progress_m(*before[:2], *self.car[:2])
        return self.observe(), reward, False, self.steps >= EPISODE_STEPS, {}

    def progress_m(self, x: float, y: float, next_x: float, next_y: float) -> float:
        gained_m = at(*self.to_go, x, y) - at(*self.to_go, next_x, next_y)
        return gained_m if abs(gained_m) < 1 else next_y - y  # across the line, which faces +y

    def observe(self) -> np.ndarray:
        return np.append(scan_m(*self.walls, self.car), self.car[3]).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path, help="the YAML of a ring-shaped track")
    parser.add_argument("--steps", type=int, default=600_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True, help="folder for ppo.zip and stats.pkl")
    parser.add_argument("--force", action="store_true", help="replace those of an earlier training")
    arguments = parser.parse_args()
    for file in (arguments.out / "ppo.zip", arguments.out / "stats.pkl"):
        if file.exists() and not arguments.force:
            parser.error(f"{file} exists; name another --out, or add --force to replace it")
    torch.set_num_threads(1)
    track = load_track(arguments.map)
    arguments.out.mkdir(parents=True, exist_ok=True)
    env = VecNormalize(make_vec_env(lambda: Race(*track), n_envs=32, seed=arguments.seed))
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=lambda share_left: 1e-3 * max(share_left, 0),  # the last rollout overshoots
        n_steps=128,
        batch_size=512,
        gamma=0.98,
        policy_kwargs={"log_std_init": -1.0},
        seed=arguments.seed,
        verbose=1,
    )
    model.learn(arguments.steps, log_interval=10)
    model.save(arguments.out / "ppo.zip")
    env.save(arguments.out / "stats.pkl")


if __name__ == "__main__":
    main()

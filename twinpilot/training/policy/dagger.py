"""Trains a policy by imitation alone, as DAgger does (Ross, Gordon and Bagnell, 2011).

The pupil drives, and its teacher says what it would have done in each state that is visited.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from rich.progress import Progress
from torch import Tensor, nn

from twinpilot.config.building import build_domain, build_policy
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.extras import require
from twinpilot.files import check_output, replacing
from twinpilot.policies.description import Description, Input
from twinpilot.policies.driving import FilePolicy
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.standard_readings import DEPTH
from twinpilot.runtime.training_world import Coaching, TrainingWorld, weights_of
from twinpilot.runtime.types import FloatArray
from twinpilot.training.importing.parity import write_checked
from twinpilot.training.importing.torch_export import export
from twinpilot.training.policy.export import Bounded, action_part
from twinpilot.training.policy.ppo import to_domain, to_network
from twinpilot.training.policy.pupils import DepthPupil, Pupil
from twinpilot.training.policy.train import VALIDATION_EPISODES, VALIDATION_SEED
from twinpilot.training.policy.worlds import play, summary

KEY, COACH = "training.teacher", "coach"
EPISODES, MOST_KEPT = 256, 200_000
BATCH, BATCHES_PER_TICK, LEARNING_RATE = 256, 6, 2e-3
TAUGHT_SHARE = 0.15  # of a training, over which the teacher hands the driving over
SMALL_ERROR = 0.1  # a larger one counts linearly, so the pupil picks a side and does not average

Observations = dict[str, NDArray[np.float32]]


class Lesson(NamedTuple):
    """A training world, what the pupil is shown of it, and what the teacher would do there."""

    world: TrainingWorld
    shown: Callable[[], Observations]
    taught: Callable[[], FloatArray]


def teach_policy(
    scenario: Scenario,
    out: Path,
    *,
    steps: int,
    seed: int,
    origin: dict[str, Any],
    progress: Progress,
    force: bool = False,
) -> dict[str, float]:
    """Train a policy on `steps` of its teacher's actions, and return its validation."""
    domain, training = build_domain(scenario), scenario.settings.training
    with explaining(scenario.origins):
        lesson = _lesson(domain, str(training.teacher), EPISODES, seed)
    torch.set_num_threads(1)  # the same result on any number of cores
    torch.manual_seed(seed)
    pupil = _pupil_for(lesson.shown(), len(domain.actions.names))
    _learn(pupil, lesson, domain, -(-steps // EPISODES), np.random.default_rng(seed), progress)
    trial = _lesson(domain, str(training.teacher), VALIDATION_EPISODES, VALIDATION_SEED)
    episodes = play(trial.world, lambda _: _act(pupil, _rows(pupil, trial.shown()), domain))
    with replacing(out) as scratch:
        _write(pupil, lesson.shown(), domain, origin, scratch)
        check_output(out, force=force)  # another may have come meanwhile
    return summary(episodes, weights_of(domain.reward_terms, {}))


def _lesson(domain: Domain, teacher: str, episodes: int, seed: int) -> Lesson:
    if teacher == COACH:
        world = domain.training_world and domain.training_world(episodes, seed)
        if not isinstance(world, Coaching):
            raise SettingError(KEY, "this domain has no coach")
        name = next(iter(domain.features))
        return Lesson(
            world, lambda: {name: world.features()}, lambda: world.coached(world.features())[1]
        )
    if domain.camera_world is None:
        raise SettingError(KEY, "this domain has no camera to learn from another policy with")
    act, seeing = _policy_of(teacher, domain), domain.camera_world(episodes, seed)
    return Lesson(seeing, seeing.observations, lambda: seeing.looking(act(seeing.features())))


def _policy_of(teacher: str, domain: Domain) -> Callable[[NDArray[np.float32]], FloatArray]:
    """Return another scenario's policy, as a function of many rows of features."""
    try:
        scenario = load_scenario(teacher)
        policy = build_policy(scenario, its_domain := build_domain(scenario))
    except InputError as error:
        raise SettingError(KEY, str(error)) from None
    if not (
        isinstance(policy, FilePolicy)
        and policy.network.description.trained_here
        and policy.network.description.inputs[0].features == next(iter(domain.features))
        and its_domain.actions.names == domain.actions.names
    ):
        raise SettingError(KEY, "its policy should be one that was trained on this body's ranges")
    # A session of its own, since the policy's takes one row at a time.
    runtime, description = require("onnxruntime"), policy.network.description
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    file = scenario.settings.policy.file
    session = runtime.InferenceSession(file, options, ["CPUExecutionProvider"])
    given, wanted = description.inputs[0].name, [description.action.output]
    return lambda features: session.run(wanted, {given: features})[0].astype(np.float64)


def _pupil_for(shown: Observations, actions: int) -> Pupil:
    if DEPTH in shown:
        return DepthPupil(actions)
    return Pupil(next(iter(shown.values())).shape[1], actions)


def _rows(pupil: Pupil, shown: Observations) -> Tensor:
    return pupil.rows(*map(torch.from_numpy, shown.values()))


@torch.no_grad()
def _act(pupil: Pupil, rows: Tensor, domain: Domain) -> FloatArray:
    return to_domain(pupil(rows).numpy(), domain.actions)


def _learn(
    pupil: Pupil,
    lesson: Lesson,
    domain: Domain,
    ticks: int,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    optimiser = torch.optim.AdamW(pupil.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=ticks + 1, pct_start=0.05
    )
    kept = _Examples(MOST_KEPT // EPISODES)
    for tick in progress.track(range(ticks), description="training"):
        rows, taught = _rows(pupil, lesson.shown()), lesson.taught()
        kept.add(rows, torch.from_numpy(to_network(taught, domain.actions)).clamp(-1, 1))
        is_pupils = rng.random((EPISODES, 1)) < tick / (TAUGHT_SHARE * ticks)
        step = lesson.world.step(np.where(is_pupils, _act(pupil, rows, domain), taught))
        lesson.world.restart(step.terminated | step.truncated)
        for _ in range(BATCHES_PER_TICK):
            rows, wanted = kept.batch()
            loss = nn.functional.smooth_l1_loss(pupil(rows), wanted, beta=SMALL_ERROR)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        schedule.step()


class _Examples:
    """Keeps the rows of the last `most` ticks, each with the action that was taught."""

    def __init__(self, most: int) -> None:
        self._most, self._ticks, self._tables = most, 0, list[Tensor]()

    def add(self, *parts: Tensor) -> None:
        self._tables = self._tables or [torch.empty(self._most, *each.shape) for each in parts]
        for table, part in zip(self._tables, parts, strict=True):
            table[self._ticks % self._most] = part
        self._ticks += 1

    def batch(self) -> Sequence[Tensor]:
        picked = torch.randint(min(self._ticks, self._most) * EPISODES, (BATCH,))
        return [table.flatten(0, 1)[picked] for table in self._tables]


class _Exported(nn.Module):
    def __init__(self, pupil: Pupil, actions: Continuous) -> None:
        super().__init__()
        self.pupil, self.bounded = pupil, Bounded(actions)

    def forward(self, *inputs: Tensor) -> Tensor:
        action: Tensor = self.bounded(self.pupil(self.pupil.rows(*inputs)))
        return action


@torch.no_grad()
def _write(
    pupil: Pupil, shown: Observations, domain: Domain, origin: dict[str, Any], out: Path
) -> None:
    assert isinstance(domain.actions, Continuous)
    model, action = _Exported(pupil, domain.actions), action_part(domain.actions)
    inputs = tuple(_input(name, values.shape[1:]) for name, values in shown.items())
    examples = {name: torch.from_numpy(values[:1]) for name, values in shown.items()}
    calls = [{name: values[row] for name, values in shown.items()} for row in range(EPISODES)]
    write_checked(
        export(model, examples, [action.output], any_batch=True),
        Description(
            domain=domain.name,
            period_s=domain.period_s,
            inputs=inputs,
            action=action,
            origin=origin,
        ),
        lambda call, _: model(*(torch.from_numpy(call[name][None]) for name in shown))[0].numpy(),
        ((call, False) for call in calls),
        out,
    )


def _input(name: str, shape: tuple[int, ...]) -> Input:
    if name == DEPTH:
        return Input(name=name, shape=shape, reading="depth")
    return Input(name=name, shape=shape, features=name)

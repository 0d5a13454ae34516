"""`--vec-normalize`: the statistics that Stable-Baselines3 keeps outside its checkpoint."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecNormalize

from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.history import add_history
from twinpilot.training.importing.options import Options
from twinpilot.training.importing.pickles import Pickles
from twinpilot.training.importing.source import ONLY_INPUT, Observation, Source, Spread, explained


def add_history_and_normalisation(source: Source, options: Options) -> None:
    """The statistics' shape tells whether training stacked its frames before normalising them."""
    wrapper = _read(options.vec_normalize) if options.vec_normalize else None
    if wrapper is None or not wrapper.norm_obs:
        source.notes.append(
            "Observations are not normalised; if training did so, give --vec-normalize FILE."
        )
        add_history(source, options)
    elif _misfit(source, wrapper) is None:
        _normalise(source, wrapper)
        add_history(source, options)
    else:
        add_history(source, options)
        if problem := _misfit(source, wrapper):
            raise InputError(f"--vec-normalize: {problem}")
        _normalise(source, wrapper)


def _read(path: Path) -> VecNormalize:
    with explained(f"--vec-normalize: cannot load {path}"), Pickles(path) as pickles:
        wrapper = pickles.loads(path.read_bytes())
    if not isinstance(wrapper, VecNormalize):
        raise InputError(f"--vec-normalize: {path} was not written by VecNormalize.save")
    return wrapper


def _statistics(wrapper: VecNormalize) -> dict[str, Any]:
    if isinstance(wrapper.obs_rms, dict):
        return {name: wrapper.obs_rms[name] for name in wrapper.norm_obs_keys or ()}
    return {ONLY_INPUT: wrapper.obs_rms}


def _misfit(source: Source, wrapper: VecNormalize) -> str | None:
    shapes = {name: part.shape for name, part in source.inputs.items()}
    for name, statistics in _statistics(wrapper).items():
        if shapes.get(name) != statistics.mean.shape:
            return (
                f"it is for '{name}' of shape {statistics.mean.shape}, but the policy takes "
                f"{shapes}; give the file of the same run, and --history N if it stacked frames"
            )
    return None


def _normalise(source: Source, wrapper: VecNormalize) -> None:
    graph, inner, limit = source.graph, source.reference, wrapper.clip_obs
    for name, statistics in _statistics(wrapper).items():
        mean, deviation = statistics.mean, np.sqrt(statistics.var + wrapper.epsilon)
        normalised = graph.detach(name)
        centred = graph.add("Sub", name, graph.constant(mean))
        # What float32 loses of a mean matters where the value hardly varies.
        lost = mean - mean.astype(np.float32)
        if (np.abs(lost) > 1e-6 * deviation).any():
            centred = graph.add("Sub", centred, graph.constant(lost))
        scaled = graph.add("Div", centred, graph.constant(deviation))
        graph.add("Clip", scaled, graph.constant(-limit), graph.constant(limit), out=normalised)
        source.spreads[name] = Spread(mean, deviation, farthest=min(limit, 20), measured=True)

    def reference(observation: Observation, first: bool) -> NDArray[Any]:
        is_dict = isinstance(wrapper.obs_rms, dict)
        result = wrapper.normalize_obs(observation if is_dict else observation[ONLY_INPUT])
        return inner(result if isinstance(result, dict) else {ONLY_INPUT: result}, first)

    source.reference = reference

"""Feeds a camera's image to a policy as it is, and leaves all arithmetic on it to the graph."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import Input
from twinpilot.policies.network import Network
from twinpilot.policies.settings import Term
from twinpilot.runtime.domain import Domain, FeatureSet
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import DEPTH, IMAGES
from twinpilot.runtime.types import Situation

SPECIAL_DEPTHS = {"no return": math.inf, "too close": -math.inf, "unknown": math.nan}


class RawImage(NamedTuple):
    """Fills an input with one copy of a reading."""

    reading: str
    shape: tuple[int, ...]

    def fill(self, situation: Situation, out: NDArray[Any]) -> None:
        if self.reading not in situation.readings:
            raise InputError(f"the policy takes the camera's '{self.reading}', and there is none")
        out[...] = situation.readings[self.reading].reshape(self.shape)


def image_named_by(part: Input) -> str | None:
    """Return the image that a file asks for. A mere row of values that is named so is none."""
    name = part.features or part.name
    return part.reading or (name if name in IMAGES and len(_axes(part.shape)) > 1 else None)


def raw_image(part: Input, terms: tuple[Term, ...] | None, domain: Domain) -> RawImage | None:
    """Return what feeds an input that takes a camera's image and nothing else."""
    name = image_named_by(part) if terms is None else terms[0].term
    if name not in IMAGES or terms not in (None, (Term(term=name),)) or not _takes_cameras(domain):
        return None
    refuse_missing_image(name, domain)
    image = domain.sensors.example()[name]
    if _axes(part.shape) not in (_axes(image.shape), (image.size,)):
        height, width = image.shape[:2]
        raise InputError(
            f"input '{part.name}' has shape {part.shape}, and domain.camera gives '{name}' as "
            f"{image.shape}; set domain.camera to the camera that the file is for, or import the "
            f"policy again with --camera {width}x{height}"
        )
    if not np.can_cast(image.dtype, part.dtype):
        raise InputError(f"input '{part.name}' takes {part.dtype}, and '{name}' is {image.dtype}")
    return RawImage(name, part.shape)


def refuse_missing_image(name: str, domain: Domain) -> None:
    """Refuse a term that is an image which the domain could have, but has not."""
    if name in IMAGES and _takes_cameras(domain) and name not in domain.sensors.example():
        kind = "depth" if name == DEPTH else "grey or colour"
        raise InputError(
            f"it takes the camera's '{name}', which the scenario lacks; set domain.camera, with "
            f"the camera's width and height, and {kind} among its images"
        )


def check_special_depths(network: Network, feature_sets: Mapping[str, FeatureSet]) -> None:
    """Refuse a graph that the special values of a real depth image would make useless."""
    depths = [
        network.inputs[name]
        for name, each in feature_sets.items()
        if isinstance(each, RawImage) and each.reading == DEPTH
    ]
    rng = np.random.default_rng(0)
    for meaning, special in SPECIAL_DEPTHS.items() if depths else ():
        for depth_m in depths:
            ordinary_m = rng.uniform(1, 5, depth_m.shape)
            depth_m[...] = np.where(rng.random(depth_m.shape) < 0.25, special, ordinary_m)
        for _ in range(2):  # it may only show by way of the state
            network.run()
        if not (np.isfinite(network.output).all() and np.isfinite(network.uncertainty).all()):
            raise InputError(
                f"its output is not finite if a depth pixel is {special}, which means {meaning}; "
                "import it again with --depth NAME --depth-range NEAR,FAR, which replace those"
            )


def _takes_cameras(domain: Domain) -> bool:
    """In any other domain, `depth` and `image` are the user's own names, and ordinary terms."""
    return hasattr(domain.settings, "camera") and DEPTH in domain.readings


def _axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size > 1)

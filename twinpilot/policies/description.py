"""A policy file describes itself in JSON, under one key of the ONNX model's metadata.

Inputs, the action and the uncertainty have a leading batch axis in the graph, which their shapes
here leave out. State tensors are passed through as they are, so theirs are given whole.
"""

from __future__ import annotations

import base64
import json
import math
import zlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    model_validator,
)

from twinpilot.runtime.errors import InputError

METADATA_KEY = "twinpilot"
FORMAT_VERSION = 1
MOST_VALUES = 1 << 24  # in one tensor


def _not_huge(shape: tuple[int, ...]) -> tuple[int, ...]:
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(f"a tensor may hold at most {MOST_VALUES:,} values")
    return shape


Shape = Annotated[tuple[PositiveInt, ...], AfterValidator(_not_huge)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Input(_Part):
    """One input of the graph. `features` names the domain's feature set that it was trained on."""

    name: str
    shape: Shape
    dtype: Literal["float32", "int64"] = "float32"
    features: str | None = None


class StatePair(_Part):
    """A float32 tensor that is zero after a reset, and otherwise the last call's `output`."""

    input: str
    output: str
    shape: Shape


class DiscreteAction(_Part):
    """A choice, with one logit for each name. An imported policy's names are its indices."""

    kind: Literal["discrete"] = "discrete"
    output: str
    names: tuple[str, ...] = Field(min_length=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)


class MultiDiscreteAction(_Part):
    """Several choices, whose logits come one group after another."""

    kind: Literal["multi_discrete"] = "multi_discrete"
    output: str
    groups: tuple[PositiveInt, ...] = Field(min_length=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(self.groups),)


class ContinuousAction(_Part):
    """An action in numbers, which the graph keeps within the bounds. A null bound is none."""

    kind: Literal["continuous"] = "continuous"
    output: str
    shape: Shape
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]

    @model_validator(mode="after")
    def _one_bound_each(self) -> ContinuousAction:
        if not len(self.low) == len(self.high) == math.prod(self.shape):
            raise ValueError("low and high should have one entry for each value")
        return self


ActionPart = DiscreteAction | MultiDiscreteAction | ContinuousAction


class Packed(_Part):
    """A float32 array as text: little-endian, deflated, and in base 64."""

    shape: Shape
    data: str

    @classmethod
    def of(cls, array: ArrayLike) -> Packed:
        values = np.asarray(array, "<f4")
        return cls(
            shape=values.shape, data=base64.b64encode(zlib.compress(values.tobytes())).decode()
        )

    def array(self) -> NDArray[np.float32]:
        try:
            size = 4 * math.prod(self.shape)
            raw = zlib.decompressobj().decompress(base64.b64decode(self.data), size)
            return np.frombuffer(raw, "<f4").reshape(self.shape)
        except (ValueError, zlib.error):
            raise InputError("its samples are damaged") from None


class Samples(_Part):
    """A sequence of calls to check a policy by, with time as each array's first axis.

    `outputs` is what the action's output has to be, as the source of the policy gave it. `resets`
    lists the calls that a reset comes before.
    """

    inputs: dict[str, Packed]
    outputs: Packed
    resets: tuple[int, ...] = (0,)

    @model_validator(mode="after")
    def _over_time(self) -> Samples:
        if not all(each.shape for each in (self.outputs, *self.inputs.values())):
            raise ValueError("each array should have time as its first axis")
        return self


class Description(_Part):
    """All that a policy file says about its graph, its domain and its origin."""

    format_version: Literal[1] = 1
    domain: str | None = None
    period_s: float | None = Field(default=None, gt=0, le=1e6)
    inputs: tuple[Input, ...] = Field(min_length=1)
    state: tuple[StatePair, ...] = ()
    action: ActionPart = Field(discriminator="kind")
    uncertainty_output: str | None = None
    stochastic: bool = False  # the graph draws random numbers, so no two calls need agree
    samples: Samples | None = None
    origin: dict[str, Any] = Field(default_factory=dict)

    @property
    def trained_here(self) -> bool:
        """Such a policy takes a feature set as it is, and acts in the domain's units."""
        return str(self.origin.get("command")).startswith("twinpilot train policy")


def read_description(metadata: Mapping[str, str]) -> Description:
    """Check and return the description in an ONNX model's metadata."""
    if METADATA_KEY not in metadata:
        raise InputError(
            "it has no twinpilot description; bring it in with `twinpilot policy import`"
        )
    try:
        fields = json.loads(metadata[METADATA_KEY])
        json.dumps(fields, ensure_ascii=False).encode()  # half a surrogate pair cannot be printed
    except (ValueError, RecursionError):
        raise InputError("its description is not JSON") from None
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"it has format version {version} and this twinpilot reads up to "
            f"{FORMAT_VERSION}; upgrade twinpilot"
        )
    try:
        return Description.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"its description is wrong at '{key}': {first['msg']}") from None

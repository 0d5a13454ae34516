"""A policy file describes itself in JSON, under one key of the ONNX model's metadata.

Inputs, the action and the uncertainty have a leading batch axis in the graph, which their shapes
here leave out. State tensors are passed through as they are, so theirs are given whole.

A file has version 2 only if it uses something that version 1 lacks, so that an older twinpilot
opens all the files that it can run.
"""

from __future__ import annotations

import base64
import json
import math
import zlib
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    SerializerFunctionWrapHandler,
    ValidationError,
    computed_field,
    model_serializer,
    model_validator,
)

from twinpilot.runtime.errors import InputError

METADATA_KEY = "twinpilot"
FORMAT_VERSION = 2
MOST_VALUES = 1 << 24  # in one tensor
LONGEST_CHUNK = 1000


def _not_huge(shape: tuple[int, ...]) -> tuple[int, ...]:
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(f"a tensor may hold at most {MOST_VALUES:,} values")
    return shape


Shape = Annotated[tuple[PositiveInt, ...], AfterValidator(_not_huge)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    since_version_2: ClassVar[tuple[str, ...]] = ()

    def _newer_fields(self) -> set[str]:
        fields = type(self).model_fields
        return {
            name for name in self.since_version_2 if getattr(self, name) != fields[name].default
        }

    @model_serializer(mode="wrap")
    def _without_unused_fields(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unused = set(self.since_version_2) - self._newer_fields()
        return {name: value for name, value in serialize(self).items() if name not in unused}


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
            raise InputError("its samples or its initial state are damaged") from None


def _check_names(names: tuple[str, ...], shape: tuple[int, ...]) -> None:
    if names and len(names) != math.prod(shape):
        raise ValueError(f"there are {len(names)} names for {math.prod(shape)} values")


class _Tensor(_Part):
    """`quantity` and `names` say what it is and what each value is, where its source did."""

    name: str
    shape: Shape
    quantity: str | None = None
    names: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _one_name_each(self) -> _Tensor:
        _check_names(self.names, self.shape)
        return self


class Input(_Tensor):
    """One input of the graph. `features` names the domain's feature set that it was trained on.

    One with a `reading` takes that image as the camera gives it, special values included.
    """

    dtype: Literal["float32", "int64", "uint8"] = "float32"
    features: str | None = None
    reading: Literal["depth", "image"] | None = None

    since_version_2 = ("quantity", "names", "reading")


class Output(_Tensor):
    """A float32 output that goes with the action, such as the gains of a joint's controller."""


class StatePair(_Part):
    """A float32 tensor that is `initial` after a reset, and otherwise the last call's `output`."""

    input: str
    output: str
    shape: Shape
    initial: Packed | None = None  # None is zeros

    since_version_2 = ("initial",)

    @model_validator(mode="after")
    def _initial_fits(self) -> StatePair:
        if self.initial is not None and self.initial.shape != self.shape:
            raise ValueError("the initial state should have the state's shape")
        return self

    def after_reset(self) -> NDArray[np.float32]:
        return np.zeros(self.shape, np.float32) if self.initial is None else self.initial.array()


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
    """An action in numbers, which the graph keeps within the bounds. A null bound is none.

    `names` says what each value means, as declared at import. One run gives `chunk` actions, a
    period apart; the shape, bounds and names are those of one action.
    """

    kind: Literal["continuous"] = "continuous"
    output: str
    shape: Shape
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]
    quantity: str | None = None
    names: tuple[str, ...] = ()
    chunk: int = Field(default=1, ge=1, le=LONGEST_CHUNK)

    since_version_2 = ("quantity", "names", "chunk")

    @model_validator(mode="after")
    def _one_bound_each(self) -> ContinuousAction:
        if not len(self.low) == len(self.high) == math.prod(self.shape):
            raise ValueError("low and high should have one entry for each value")
        _check_names(self.names, self.shape)
        _not_huge((self.chunk, *self.shape))
        return self

    def bounds(self) -> NDArray[np.float64]:
        """Return the lowest action and the highest, with infinities where there is no bound."""
        low = [-math.inf if each is None else each for each in self.low]
        high = [math.inf if each is None else each for each in self.high]
        return np.reshape([low, high], (2, *self.shape))


ActionPart = DiscreteAction | MultiDiscreteAction | ContinuousAction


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

    domain: str | None = None
    period_s: float | None = Field(default=None, gt=0, le=1e6)
    inputs: tuple[Input, ...] = Field(min_length=1)
    state: tuple[StatePair, ...] = ()
    action: ActionPart = Field(discriminator="kind")
    outputs: tuple[Output, ...] = ()
    uncertainty_output: str | None = None
    stochastic: bool = False  # the graph draws random numbers, so no two calls need agree
    samples: Samples | None = None
    origin: dict[str, Any] = Field(default_factory=dict)

    since_version_2 = ("outputs",)

    @model_validator(mode="before")
    @classmethod
    def _without_known_version(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("format_version") in (1, FORMAT_VERSION):
            return {name: value for name, value in fields.items() if name != "format_version"}
        return fields

    @computed_field  # type: ignore[prop-decorator]
    @property
    def format_version(self) -> int:
        """The oldest version that holds all of this."""
        parts = (self, self.action, *self.inputs, *self.state)
        takes_bytes = any(part.dtype == "uint8" for part in self.inputs)
        return 2 if takes_bytes or any(part._newer_fields() for part in parts) else 1

    @property
    def chunk(self) -> int:
        return self.action.chunk if isinstance(self.action, ContinuousAction) else 1

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of the action's output, without the batch axis."""
        return self.action.shape if self.chunk == 1 else (self.chunk, *self.action.shape)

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

"""What a policy file says about itself: JSON under one key of the ONNX model's metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from twinpilot.runtime.errors import InputError

METADATA_KEY = "twinpilot"
FORMAT_VERSION = 1


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Input(_Part):
    """A graph input, its shape without the batch axis, and the feature set that fills it."""

    name: str
    shape: tuple[PositiveInt, ...]
    features: str


class DiscreteAction(_Part):
    kind: Literal["discrete"] = "discrete"
    output: str
    names: tuple[str, ...]


class Description(_Part):
    format_version: Literal[1] = 1
    domain: str
    period_s: float = Field(gt=0)
    inputs: tuple[Input, ...] = Field(min_length=1)
    action: DiscreteAction
    uncertainty_output: str
    origin: dict[str, Any] = {}


def read_description(metadata: Mapping[str, str]) -> Description:
    if METADATA_KEY not in metadata:
        raise InputError("it has no twinpilot description; make one with `twinpilot train policy`")
    try:
        fields = json.loads(metadata[METADATA_KEY])
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"it has format version {version} and this twinpilot reads up to "
                f"{FORMAT_VERSION}; upgrade twinpilot"
            )
        return Description.model_validate(fields)
    except json.JSONDecodeError:
        raise InputError("its description is not JSON") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"its description is wrong at '{key}': {first['msg']}") from None

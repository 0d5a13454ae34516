"""Runs a collision predictor, which is an ONNX network from a row of features to a probability."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from twinpilot.policies.network import cause
from twinpilot.policies.providers import open_session
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.prediction import Hazards
from twinpilot.runtime.types import Action, Situation

METADATA_KEY = "twinpilot.predictor"
INPUT, OUTPUT = "features", "probability"
SHIPPED_PREDICTOR = "shipped"  # stands for the file that ships for the domain
LARGEST_FILE_BYTES = 16 << 20


class PredictorDescription(BaseModel):
    """What a predictor's file says about itself, in the ONNX model's metadata."""

    format_version: Literal[1] = 1
    domain: str
    features: str
    horizon_s: float
    origin: dict[str, Any] = {}


def shipped_predictor(domain_name: str) -> Path | None:
    """Return the file that ships for a domain, if one does."""
    folder = Path(__file__).resolve().parent.parent / "scenarios"
    return {each.name: each for each in folder.iterdir()}.get(f"{domain_name}.predictor.onnx")


def hazards_of(domain: Domain, name: str = "") -> Hazards:
    """Return the domain's features of that name, or else its own. Refuse one that has none."""
    if domain.hazards is None:
        raise InputError(
            f"the domain '{domain.name}' has no features for a collision predictor of its "
            f"actions, which are {', '.join(domain.actions.names)}"
        )
    return next((each for each in domain.other_hazards if each.name == name), domain.hazards)


class FilePredictor:
    """A predictor's file, run on the CPU because the gate must not wait for a busy GPU."""

    def __init__(self, path: Path, domain: Domain) -> None:
        hazards_of(domain)
        try:
            self._session = open_session(_read(path), "cpu", fp16=False)
            self.description = _describe(self._session.get_modelmeta().custom_metadata_map)
            self.hazards = hazards_of(domain, self.description.features)
            self._check(domain)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{path}: it is no collision predictor ({cause(error)})") from None

    def probabilities(self, situation: Situation, actions: Sequence[Action]) -> list[float]:
        probabilities: list[float] = self.run(self.hazards.features(situation, actions)).tolist()
        return probabilities

    def run(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        probabilities: NDArray[np.float32] = self._session.run([OUTPUT], {INPUT: features})[0]
        return probabilities

    def _check(self, domain: Domain) -> None:
        """Try the predictor once, which also compiles the features before any tick needs them."""
        described = self.description
        if described.features != self.hazards.name:
            raise InputError(
                f"it is for the domain '{described.domain}' with the features "
                f"'{described.features}', not '{domain.name}' with '{self.hazards.name}'"
            )
        situation = domain.example()
        trial = self.probabilities(situation, [domain.envelope.backup(situation.setpoint)[0]] * 2)
        if len(trial) != 2 or not all(0 <= each <= 1 for each in trial):
            raise InputError("it does not give one probability for each action")


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise InputError(f"it is larger than {LARGEST_FILE_BYTES >> 20} MiB")
        if not path.is_file():
            raise InputError("it is not a file")
        return path.read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror)) from None


def _describe(metadata: dict[str, str]) -> PredictorDescription:
    if METADATA_KEY not in metadata:
        raise InputError("it is no collision predictor; `twinpilot train predictor` makes one")
    try:
        return PredictorDescription.model_validate_json(metadata[METADATA_KEY])
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("format_version",):
            raise InputError("its format is newer than this twinpilot; upgrade it") from None
        raise InputError("its description is damaged; train it again") from None

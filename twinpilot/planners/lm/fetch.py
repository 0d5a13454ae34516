"""Turns `planner.model` into a GGUF file: the user's own, or a publisher's, converted once."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from twinpilot.cache import cache_path, locking, writable_or_fallback
from twinpilot.extras import require
from twinpilot.files import replacing
from twinpilot.runtime.errors import InputError, RunError


class ModelUnavailableError(Exception):
    """The model cannot be had here and now, through no fault of the scenario."""


def names_a_file(model: str) -> bool:
    """Tell whether a model is given by its path, which is anything but `publisher/name`."""
    return model.lower().endswith(".gguf") or model.count("/") != 1 or model[0] in "./~"


def download(name: str, *more_files: str) -> Path:
    """Download a model's published weights and tokenizer, and return their folder."""
    from twinpilot.planners.lm.convert import SOURCE_FILES

    hub = require("huggingface_hub")
    usual = Path(require("huggingface_hub.constants").HF_HUB_CACHE)
    folder = writable_or_fallback(usual, "downloads")
    try:
        files = [
            Path(hub.hf_hub_download(name, file, cache_dir=folder))
            for file in SOURCE_FILES + more_files
        ]
    except Exception as error:  # the hub's errors and those of its HTTP client share no base
        cause = str(error).strip().partition("\n")[0][:160]
        raise ModelUnavailableError(f"{name} could not be downloaded ({cause})") from None
    return files[0].parent


def stored_file(model: str) -> Path:
    """Return where a model's GGUF file is, or will be once it has been fetched."""
    if names_a_file(model):
        return Path(model)
    return cache_path(f"{model.replace('/', '--')}.q8_0.gguf")


def model_file(model: str) -> Path:
    """Return a model's GGUF file, which is first fetched and converted if need be."""
    file = stored_file(model)
    if not (names_a_file(model) or os.path.exists(file)):
        with locking(file.parent):
            if not os.path.exists(file):  # or it came while we waited
                _fetch(model, file)
    return file


def _fetch(name: str, file: Path) -> None:
    try:
        require("gguf")
        from twinpilot.planners.lm.convert import CHAT_FILE, convert_model

        print(f"Fetching {name} and converting it, once, to {file}", file=sys.stderr)
        with replacing(file) as scratch:
            convert_model(download(name, CHAT_FILE), scratch)
    except (InputError, RunError, OSError) as error:
        raise ModelUnavailableError(str(error)) from None

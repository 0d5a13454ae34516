"""A training's folder: the checkpoint that it resumes from, beside its curves."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import lock_descriptor

from twinpilot.files import replacing
from twinpilot.runtime.errors import InputError

FORMAT_VERSION = 1
NAME = "checkpoint.pt"


class Saved(NamedTuple):
    steps: int
    state: dict[str, Any]


class Checkpoint:
    """`lesson` has all that decides what is learned, and only the same lesson may resume."""

    def __init__(self, folder: Path, lesson: Mapping[str, str]) -> None:
        self.file, self._lesson = folder / NAME, dict(lesson)

    def read(self) -> Saved | None:
        if not self.file.exists():
            return None
        try:
            # Plain data only, so that someone else's checkpoint cannot run code.
            stored = torch.load(self.file, weights_only=True)
            version, lesson = stored["format_version"], dict(stored["lesson"])
            saved = Saved(int(stored["steps"]), dict(stored["state"]))
        except Exception:  # torch has an error of another kind for each way to be broken
            raise self.refusal("it is damaged") from None
        if version != FORMAT_VERSION:
            raise self.refusal("another version of twinpilot wrote it")
        if changed := [key for key, value in self._lesson.items() if lesson.get(key) != value]:
            raise self.refusal(f"it is of a training with other {' and '.join(changed)}")
        return saved

    def write(self, saved: Saved) -> None:
        stored = {"format_version": FORMAT_VERSION, "lesson": self._lesson, **saved._asdict()}
        data = BytesIO()  # torch would word a full disk as an error of its own
        torch.save(stored, data)
        with replacing(self.file) as scratch:
            scratch.write_bytes(data.getvalue())

    def refusal(self, problem: str) -> InputError:
        return InputError(
            f"cannot resume from {self.file}: {problem}; name another --out, or delete "
            f"{self.file.parent} to begin again"
        )


@contextmanager
def occupying(folder: Path) -> Iterator[None]:
    """Make the folder, and keep a second training out. The lock goes with the process."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    if not lock_descriptor(handle, blocking=False):
        os.close(handle)
        raise InputError(f"another training is using {folder}; name another --out")
    try:
        for torn in folder.glob(f".{NAME}.*.part"):
            torn.unlink()
        yield
    finally:
        with suppress(OSError):
            folder.rmdir()  # only if nothing was written
        os.close(handle)

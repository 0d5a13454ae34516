"""Implements `twinpilot policy import`."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twinpilot.cli import common
from twinpilot.cli.common import AsJson, Force
from twinpilot.files import check_output
from twinpilot.runtime.errors import InputError

if TYPE_CHECKING:
    from twinpilot.training.importing.importer import Imported


def _flag(name: str, metavar: str | None, text: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, **limits)


def import_policy(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A Stable-Baselines3 .zip, TorchScript, ONNX, or FILE.py:NAME or MODULE:NAME "
            "of a function that returns a torch module.",
        ),
    ],
    out: Annotated[Path, _flag("--out", "FILE", "Written only if it matches the source.")],
    period: Annotated[float | None, _flag("--period", "S", "Seconds between actions.")] = None,
    rate: Annotated[float | None, _flag("--rate", "HZ", "Actions a second.")] = None,
    vec_normalize: Annotated[
        Path | None, _flag("--vec-normalize", "FILE", "What VecNormalize.save wrote.")
    ] = None,
    channels_first: Annotated[
        bool, _flag("--channels-first", None, "A .zip's images arrive with channels first.")
    ] = False,
    shape: Annotated[
        list[str] | None, _flag("--shape", "[NAME=]N,...", "An input's shape, with no batch axis.")
    ] = None,
    output: Annotated[str | None, _flag("--output", "NAME", "Which output is the action.")] = None,
    state: Annotated[
        list[str] | None, _flag("--state", "IN=OUT", "Each state pair of an ONNX graph, or none.")
    ] = None,
    history: Annotated[
        int, _flag("--history", "N", "Stack N observations: oldest first, zeros at first.", min=1)
    ] = 1,
    history_axis: Annotated[
        int | None, _flag("--history-axis", "AXIS", "The axis to stack along.")
    ] = None,
    history_terms: Annotated[
        str | None, _flag("--history-terms", "N,...", "Stack each term of these sizes by itself.")
    ] = None,
    newest_first: Annotated[bool, _flag("--newest-first", None, "Stack newest first.")] = False,
    repeat_first: Annotated[
        bool, _flag("--repeat-first", None, "Fill the history with the first observation.")
    ] = False,
    scale: Annotated[str | None, _flag("--scale", "X,...", "Multiply the action,")] = None,
    offset: Annotated[str | None, _flag("--offset", "X,...", "then add this,")] = None,
    clip: Annotated[str | None, _flag("--clip", "LOW,HIGH", "then clip it.")] = None,
    discrete: Annotated[bool, _flag("--discrete", None, "The output is logits.")] = False,
    groups: Annotated[
        str | None, _flag("--groups", "N,...", "The output is the logits of several choices.")
    ] = None,
    observations: Annotated[
        Path | None, _flag("--observations", "FILE", "From training: .npy or .npz, time first.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Turn a trained policy into one ONNX file, and check that it is still the same policy."""
    check_output(out, force=force)
    from twinpilot.training.importing import importer
    from twinpilot.training.importing.source import Options

    options = Options(
        period=_period(period, rate),
        vec_normalize=vec_normalize,
        channels_first=channels_first,
        shape={
            name: _sizes("--shape", sizes)
            for name, _, sizes in (each.rpartition("=") for each in shape or [])
        },
        output=output,
        state=_pairs(state),
        history=history,
        history_axis=history_axis,
        history_terms=_sizes("--history-terms", history_terms),
        newest_first=newest_first,
        repeat_first=repeat_first,
        scale=_numbers("--scale", scale),
        offset=_numbers("--offset", offset),
        clip=_clip(clip),
        discrete=discrete,
        groups=_sizes("--groups", groups),
        observations=observations,
    )
    with redirect_stdout(sys.stderr):  # trainers and the user's own code print as they load
        imported = importer.import_policy(
            source, out, options, lambda text: common.err.print(text, soft_wrap=True)
        )
    if as_json:
        print(json.dumps(_fields(imported, out)))
    else:
        common.out.print("\n".join(_lines(imported, out)), soft_wrap=True)


def _period(period: float | None, rate: float | None) -> float | None:
    if period is not None and rate is not None:
        raise InputError("give --period or --rate, not both")
    for flag, value in (("--period", period), ("--rate", rate)):
        if value is not None and not 1e-9 < value < 1e9:
            raise InputError(f"{flag} should be a positive number, not {value}")
    return period if rate is None else 1 / rate


def _numbers(flag: str, text: str | None) -> tuple[float, ...]:
    try:
        values = () if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        values = (math.nan,)
    if not all(abs(value) < 1e38 for value in values):
        raise InputError(f"{flag} takes finite numbers with commas between, not '{text}'")
    return values


def _sizes(flag: str, text: str | None) -> tuple[int, ...]:
    values = _numbers(flag, text)
    if not all(value >= 1 and value.is_integer() for value in values):
        raise InputError(f"{flag} takes whole numbers from 1 up, not '{text}'")
    return tuple(map(int, values))


def _clip(text: str | None) -> tuple[float, ...]:
    values = _numbers("--clip", text)
    if values and (len(values) != 2 or values[0] >= values[1]):
        raise InputError(f"--clip takes LOW,HIGH with LOW below HIGH, not '{text}'")
    return values


def _pairs(texts: list[str] | None) -> dict[str, str] | None:
    if not texts:
        return None
    pairs = [text.partition("=") for text in texts if text != "none"]
    if not all(name and output for name, _, output in pairs):
        raise InputError("--state takes IN=OUT, or none")
    return {name: output for name, _, output in pairs}


def _fields(imported: Imported, out: Path) -> dict[str, Any]:
    return {
        "file": str(out),
        "description": imported.description.model_dump(mode="json", exclude={"samples"}),
        "parity": imported.parity._asdict(),
        "notes": imported.notes,
    }


def _lines(imported: Imported, out: Path) -> Iterator[str]:
    description = imported.description
    yield f"Wrote {out} from {description.origin['source']} ({description.origin['algorithm']})"
    for part in description.inputs:
        yield f"  input   {part.name} {list(part.shape)} {part.dtype}"
    for pair in description.state:
        yield f"  state   {pair.input} {list(pair.shape)}"
    yield f"  action  {description.action.kind} {list(description.action.shape)}"
    yield f"  parity  {imported.parity}"
    yield from imported.notes

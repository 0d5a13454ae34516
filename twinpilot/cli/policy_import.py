"""Implements `twinpilot policy import`."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Callable, Iterator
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


def _image_flag(name: str, metavar: str | None, text: str, **limits: Any) -> Any:
    return _flag(name, metavar, text, rich_help_panel="Images", **limits)


def import_policy(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A Stable-Baselines3 .zip, TorchScript, ONNX, a LEAPP bundle's folder or YAML "
            "file, or FILE.py:NAME or MODULE:NAME of a function that returns a torch module.",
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
    names: Annotated[
        str | None, _flag("--names", "NAME,...", "What each value of the action means.")
    ] = None,
    chunk: Annotated[
        int, _flag("--chunk", "N", "The output is N actions, a period apart.", min=1, max=1000)
    ] = 1,
    observations: Annotated[
        Path | None, _flag("--observations", "FILE", "From training: .npy or .npz, time first.")
    ] = None,
    depth: Annotated[
        str | None, _image_flag("--depth", "NAME", "This input is a depth image.")
    ] = None,
    image: Annotated[
        str | None, _image_flag("--image", "NAME", "This input is a grey or colour image.")
    ] = None,
    camera: Annotated[
        str | None, _image_flag("--camera", "WxH[xC]", "The camera's size, if not the network's.")
    ] = None,
    depth_range: Annotated[
        str | None, _image_flag("--depth-range", "NEAR,FAR", "Clip depth, in metres.")
    ] = None,
    depth_fill: Annotated[
        str | None, _image_flag("--depth-fill", "M,M,M", "What NaN or 0, -Inf and +Inf become.")
    ] = None,
    crop: Annotated[
        str | None, _image_flag("--crop", "LEFT,TOP,W,H", "Keep these pixels of the camera's.")
    ] = None,
    resize: Annotated[
        str | None, _image_flag("--resize", "HOW", "nearest, bilinear, area or min.")
    ] = None,
    bgr: Annotated[bool, _image_flag("--bgr", None, "The network takes blue first.")] = False,
    inverse_depth: Annotated[
        bool, _image_flag("--inverse-depth", None, "The network takes 1 / depth.")
    ] = False,
    pixel_mean: Annotated[
        list[str] | None, _image_flag("--pixel-mean", "[NAME=]X,...", "Subtract this from pixels,")
    ] = None,
    pixel_std: Annotated[
        list[str] | None, _image_flag("--pixel-std", "[NAME=]X,...", "then divide by this.")
    ] = None,
    frames: Annotated[
        int, _image_flag("--frames", "N", "As --history, but for images alone.", min=1)
    ] = 1,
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
        shape=_by_name("--shape", shape, _sizes),
        output=output,
        state=_pairs(state),
        history=history,
        history_axis=history_axis,
        history_terms=_sizes("--history-terms", history_terms),
        newest_first=newest_first,
        repeat_first=repeat_first,
        scale=_numbers("--scale", scale),
        offset=_numbers("--offset", offset),
        clip=_interval("--clip", "LOW,HIGH", clip),
        discrete=discrete,
        groups=_sizes("--groups", groups),
        names=_names(names),
        chunk=chunk,
        observations=observations,
        depth=depth,
        image=image,
        camera=_camera(camera),
        crop=_crop(crop),
        resize=resize,
        depth_range=_interval("--depth-range", "NEAR,FAR", depth_range),
        depth_fill=_depth_fill(depth_fill),
        inverse_depth=inverse_depth,
        bgr=bgr,
        pixel_mean=_by_name("--pixel-mean", pixel_mean, _numbers),
        pixel_std=_by_name("--pixel-std", pixel_std, _numbers),
        frames=frames,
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


def _by_name(flag: str, texts: list[str] | None, read: Callable[[str, str], Any]) -> dict[str, Any]:
    pairs = (each.rpartition("=") for each in texts or [])
    return {name: read(flag, values) for name, _, values in pairs}


def _interval(flag: str, form: str, text: str | None) -> tuple[float, ...]:
    values = _numbers(flag, text)
    if values and (len(values) != 2 or values[0] >= values[1]):
        raise InputError(f"{flag} takes {form} with {form.replace(',', ' below ')}, not '{text}'")
    return values


def _names(text: str | None) -> tuple[str, ...]:
    names = () if text is None else tuple(each.strip() for each in text.split(","))
    if not all(names) or len(set(names)) < len(names):
        raise InputError(f"--names takes different names with commas between, not '{text}'")
    return names


def _camera(text: str | None) -> tuple[int, ...]:
    if text is not None and not re.fullmatch(r"[1-9]\d{0,5}[xX][1-9]\d{0,5}([xX][13])?", text):
        raise InputError(f"--camera takes a size such as 640x480, or 640x480x3, not '{text}'")
    return tuple(map(int, re.findall(r"\d+", text or "")))


def _crop(text: str | None) -> tuple[int, ...]:
    values = _numbers("--crop", text)
    if len(values) not in (0, 4) or not all(value.is_integer() for value in values):
        raise InputError(f"--crop takes LEFT,TOP,WIDTH,HEIGHT in pixels, not '{text}'")
    return tuple(map(int, values))


def _depth_fill(text: str | None) -> tuple[float, ...]:
    values = _numbers("--depth-fill", text)
    if len(values) not in (0, 3):
        raise InputError(f"--depth-fill takes the metres for NaN, -Inf and +Inf, not '{text}'")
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
        start = "zero" if pair.initial is None else "its own values"
        yield f"  state   {pair.input} {list(pair.shape)}, from {start}"
    action = description.action
    names = action.names if action.kind == "continuous" else ()
    yield f"  action  {action.kind} {list(description.output_shape)} {', '.join(names)}".rstrip()
    for output in description.outputs:
        yield f"  output  {output.name} {list(output.shape)}"
    yield f"  parity  {imported.parity}"
    yield from imported.notes

"""Imports a policy: loads its source, adds the processing, checks parity and writes the file."""

from __future__ import annotations

import hashlib
import zipfile
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from twinpilot.extras import require_all
from twinpilot.files import replacing
from twinpilot.policies.description import Description
from twinpilot.policies.network import Parity
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.actions import shape_action, undo_choice
from twinpilot.training.importing.bundle import is_bundle, read_bundle, refuse_lone_graph, yaml_of
from twinpilot.training.importing.bundle_source import load_bundle
from twinpilot.training.importing.history import add_history
from twinpilot.training.importing.image_plan import plan_images
from twinpilot.training.importing.images import add_image
from twinpilot.training.importing.onnx_source import load_onnx
from twinpilot.training.importing.parity import (
    read_observations,
    real_calls,
    synthetic_calls,
    write_checked,
)
from twinpilot.training.importing.source import Options, Source, as_input_error
from twinpilot.training.importing.uncertainty import add_uncertainty
from twinpilot.training.importing.user_code import function_file, names_a_function

PICKLE_WARNING = (
    "Checkpoints are pickles, which run code when they are loaded: import only those you trust. "
    "The vehicle only ever loads ONNX."
)
_ONLY_FOR = {
    "--vec-normalize": ("Stable-Baselines3",),
    "--channels-first": ("Stable-Baselines3",),
    "--state": ("ONNX",),
    "--output": ("ONNX", "LEAPP", "TorchScript", "torch.save", "function"),
    "--shape": ("ONNX", "TorchScript", "torch.save", "function"),
}


class Imported(NamedTuple):
    """The result of an import: the file's description, its parity, and notes for the user."""

    description: Description
    parity: Parity
    notes: list[str]


def import_policy(name: str, out: Path, options: Options, warn: Callable[[str], None]) -> Imported:
    """Convert the file or function `name` to the policy file `out`, unless the two then differ."""
    try:
        with as_input_error("it cannot be read"):
            file = function_file(name) if names_a_function(name) else Path(name)
            kind = "function" if names_a_function(name) else _kind(file)
            file = yaml_of(file) if kind == "LEAPP" else file
        _check_flags(kind, options)
        _check_out(out, [file, options.vec_normalize, options.observations])
        with replacing(out) as scratch, as_input_error("it cannot be imported"):
            if kind == "LEAPP":
                source = _load_bundle(file, out, options, warn)
            else:
                source = _load(kind, name, options, warn)
            _add_processing(kind, source, options)
            return _finish(source, _origin(file, name, source, options), options, scratch)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _kind(file: Path) -> str:
    if is_bundle(file):
        return "LEAPP"
    if not file.is_file():
        raise InputError("there is no such file; a function is named as FILE.py:NAME")
    with file.open("rb") as stream:
        if stream.read(2) != b"PK":
            return "ONNX"
    # A checkpoint holds other zip files, so one that is cut off may pass for the last of those.
    if not zipfile.is_zipfile(file) or _starts_late(file):
        raise InputError("it is cut off; copy it again")
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if "data" in names and "policy.pth" in names:
        return "Stable-Baselines3"
    if any(name.endswith("/constants.pkl") for name in names):
        return "TorchScript"
    if any(name.endswith("/data.pkl") for name in names):
        return "torch.save"
    raise InputError("it is a zip file, but not one of Stable-Baselines3 or of torch")


def _starts_late(file: Path) -> bool:
    with zipfile.ZipFile(file) as archive:
        return min((entry.header_offset for entry in archive.infolist()), default=0) > 0


def _check_flags(kind: str, options: Options) -> None:
    if options.history > 1 and options.frames > 1:
        raise InputError("give --history to stack every input or --frames for images, not both")
    for flag in options.given():
        if kind not in _ONLY_FOR.get(flag, (kind,)):
            raise InputError(f"{flag} does not apply to this kind of source ({kind})")
        if flag.startswith("--history-") and options.history == 1:
            raise InputError(f"{flag} needs --history N")
        if flag in ("--newest-first", "--repeat-first") and options.stacked == 1:
            raise InputError(f"{flag} needs --history N or --frames N")


def _check_out(out: Path, sources: Iterable[Path | None]) -> None:
    for read in sources:
        if read is not None and read.exists() and out.exists() and out.samefile(read):
            raise InputError(f"--out would overwrite {read}; choose another file")


def _load_bundle(file: Path, out: Path, options: Options, warn: Callable[[str], None]) -> Source:
    bundle = read_bundle(file)
    _check_out(out, [*bundle.files.values(), *file.parent.glob("*.safetensors")])
    if any(model.parameters.backend != "onnx" for model in bundle.models.values()):
        warn(PICKLE_WARNING)
    return load_bundle(bundle, options)


def _load(kind: str, name: str, options: Options, warn: Callable[[str], None]) -> Source:
    if kind != "ONNX":
        warn(PICKLE_WARNING)
    if kind == "Stable-Baselines3":
        require_all("torch", "stable_baselines3")
        from twinpilot.training.importing.sb3_source import load_sb3

        return load_sb3(Path(name), options)
    if kind == "ONNX":
        source = load_onnx(Path(name), options)
    else:
        require_all("torch")
        from twinpilot.training.importing.torch_source import LOADERS

        source = LOADERS[kind](name, options)
    if kind in ("ONNX", "TorchScript"):
        refuse_lone_graph(Path(name), {*source.inputs, *(pair.input for pair in source.state)})
    return source


def _add_processing(kind: str, source: Source, options: Options) -> None:
    """Add what is done to the observations, from the network outward."""
    images = plan_images(source, options)
    if kind == "Stable-Baselines3":
        from twinpilot.training.importing.sb3_source import add_history_and_normalisation

        add_history_and_normalisation(source, options)
    else:
        if not options.maps_action:  # or the user wants the index, as a number
            undo_choice(source)
        add_history(source, options)
    for plan in images:
        add_image(source, plan)


def _origin(file: Path, name: str, source: Source, options: Options) -> dict[str, Any]:
    origin = {
        "source": file.name,
        "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
        "algorithm": source.algorithm,
        "flags": options.given(),
        **source.origin,
    }
    return origin | ({"function": name.rpartition(":")[2]} if names_a_function(name) else {})


def _finish(source: Source, origin: dict[str, Any], options: Options, file: Path) -> Imported:
    real = read_observations(options.observations, source.inputs) if options.observations else {}
    shape_action(source, options)
    add_uncertainty(source, real)
    graph = source.graph

    def named(tensor: str, name: str) -> str:
        return graph.add("Identity", tensor, out=graph.fresh(name))

    unnamed = "action" if source.action.kind == "continuous" else "logits"
    output = named(source.action.output, source.action_name or unnamed)
    description = Description(
        period_s=options.period or source.period_s,
        inputs=tuple(source.inputs.values()),
        state=tuple(source.state),
        action=source.action.model_copy(update={"output": output}),
        outputs=tuple(source.outputs),
        uncertainty_output=source.uncertainty and named(source.uncertainty, "uncertainty"),
        stochastic=graph.samples([output, *(pair.output for pair in source.state)]),
        origin=origin,
    )
    if description.period_s is None:
        source.notes.append("With no --rate, it will act on every tick of whatever runs it.")
    else:
        source.notes.append(f"It acts every {description.period_s:g} s.")
    if source.algorithm == "DQN" and not real:
        source.notes.append("A DQN's entropy is always high; calibrate it with --observations.")
    if description.stochastic:
        source.notes.append(
            "The graph samples, so the same observation gives different actions. It was compared "
            "with both sides seeded alike, and its samples cannot be checked on the vehicle."
        )
    # Synthetic calls come first, so that the samples give none of the user's data away.
    calls = chain(synthetic_calls(source), real_calls(real))
    model = graph.finish(description)
    parity = write_checked(model, description, source.reference, calls, file, source.last_outputs)
    return Imported(description, parity, source.notes)

"""Reads and checks a LEAPP bundle: a YAML file, the graphs that it wires, and their initial state.

A *port* is an input or an output of a graph, and is written `graph/name`. Graphs run in the order
of the file. This module needs neither leapp nor torch.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from twinpilot.extras import require
from twinpilot.files import sha256_of
from twinpilot.policies.description import MOST_VALUES, Shape
from twinpilot.policies.network import LARGEST_FILE_BYTES
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.source import Observation, as_input_error
from twinpilot.yaml_text import parse_yaml, read_yaml

SUFFIXES = (".yaml", ".yml")
LARGEST_YAML_BYTES = 128 * 1024
MOST_GRAPHS = 64
LARGEST_STATE_BYTES = 8 * MOST_VALUES

Positive = Annotated[float, Field(ge=1e-6, le=1e6)]
Flow = Annotated[dict[str, list[str]], BeforeValidator(lambda flow: flow or {})]


def _from_text(shape: Any) -> Any:
    """Early versions of leapp wrote a shape as text."""
    return parse_yaml(shape, "a shape") if isinstance(shape, str) else shape


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=(), coerce_numbers_to_str=True)


class Port(_Part):
    name: str = Field(pattern=r"^[^/]+$")
    dtype: Literal[
        "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"
    ]
    shape: Annotated[Shape, BeforeValidator(_from_text)]
    kind: str | None = None
    element_names: list[list[str] | str | None] | None = None
    temporal_period_ms: Positive | None = None

    def zeros(self) -> NDArray[Any]:
        return np.zeros(self.shape, self.dtype)


class _Parameters(_Part):
    model_path: str
    sha256sum: str
    backend: Literal["onnx", "jit", "pt2"]
    warp_segments: int = 0


class Model(_Part):
    """One graph. Its file takes the inputs, and gives the outputs, in this order."""

    inputs: list[Port]
    outputs: list[Port] = Field(min_length=1)
    parameters: _Parameters


class _Configs(_Part):
    frequency: Positive | None = None


class _Pipeline(_Part):
    model_config = ConfigDict(extra="forbid")  # unknown wiring could change what it computes

    inputs: Flow
    outputs: Flow
    data_flow: Flow = {}
    feedback_flow: Flow = {}
    initial_values: str | None = None
    configs: _Configs = _Configs()


class _Yaml(_Part):
    models: dict[str, Model] = Field(min_length=1, max_length=MOST_GRAPHS)
    pipeline: _Pipeline


@dataclass(frozen=True)
class Bundle:
    """A bundle whose wiring and files have been checked."""

    fields: dict[str, Any]  # the YAML file as it is
    models: dict[str, Model]
    files: dict[str, Path]  # by graph
    input_ports: dict[str, Port]
    output_ports: dict[str, Port]
    sources: dict[str, str]  # the output that feeds each wired input
    initial: Observation  # for each input that is fed from the step before
    results: list[str]  # the outputs that leave the bundle
    rate_hz: float | None


def is_bundle(path: Path) -> bool:
    return path.is_dir() or (path.suffix.lower() in SUFFIXES and path.is_file())


def yaml_of(path: Path) -> Path:
    """Return the YAML file of a bundle that is named by that file or by its folder."""
    if not path.is_dir():
        return path
    files = [each for each in sorted(path.glob("[!.]*")) if each.suffix.lower() in SUFFIXES]
    if len(files) > 1:  # such as the trainer's settings
        files = [each for each in files if _mentions_a_pipeline(each)]
    if len(files) != 1:
        found = ", ".join(each.name for each in files) or "none"
        raise InputError(f"name a LEAPP bundle's YAML file, or a folder with one; it has {found}")
    return inside(path, files[0].name)


def _mentions_a_pipeline(file: Path) -> bool:
    small = file.is_file() and file.stat().st_size <= LARGEST_YAML_BYTES
    return small and b"pipeline:" in file.read_bytes().replace(b"\0", b"")  # UTF-16 has zeros


def inside(folder: Path, written: str) -> Path:
    """Return a file of the bundle. One whose path leads elsewhere is looked for in the folder."""
    path = PureWindowsPath(written)  # which takes either kind of slash
    file = folder / path.name if path.anchor or ".." in path.parts else folder.joinpath(*path.parts)
    if not file.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{written} links to outside the bundle's folder; copy the file into it")
    if not file.is_file():
        raise InputError(f"{written} is not in the bundle's folder; copy the file into it")
    return file


def read_bundle(file: Path) -> Bundle:
    """Read the bundle of this YAML file. Nothing outside its folder is opened."""
    fields = read_yaml(file, most_bytes=LARGEST_YAML_BYTES)
    described = _validated(fields)
    models, pipeline = described.models, described.pipeline
    inputs, outputs = _ports(models, "inputs"), _ports(models, "outputs")
    if sum(math.prod(port.shape) for port in (*inputs.values(), *outputs.values())) > MOST_VALUES:
        raise InputError(f"its inputs and outputs may hold at most {MOST_VALUES:,} values in all")
    sources = _sources(pipeline, inputs, outputs)
    results = list(_listed(pipeline.outputs))
    for name in set(results) - outputs.keys():
        raise InputError(f"its pipeline gives '{name}', which is no graph's output")
    order = {graph: index for index, graph in enumerate(models)}
    fed_back = {
        name: inputs[name]
        for name, source in sources.items()
        if order[graph_of(source)] >= order[graph_of(name)]
    }
    initial = _initial(file.parent, pipeline.initial_values, fed_back)
    files = _files(file.parent, models)
    rate_hz = pipeline.configs.frequency
    return Bundle(fields, models, files, inputs, outputs, sources, initial, results, rate_hz)


def graph_of(port: str) -> str:
    return port.rpartition("/")[0]


def _validated(fields: Any) -> _Yaml:
    if not isinstance(fields, dict) or not fields.keys() >= {"models", "pipeline"}:
        raise InputError("it is not a LEAPP bundle's YAML, which has `models` and `pipeline`")
    try:
        return _Yaml.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        given = f", and is {first['input']!r:.40}" * (first["type"] == "literal_error")
        raise InputError(f"'{key}' cannot be imported: {first['msg']}{given}") from None


def _ports(models: dict[str, Model], side: str) -> dict[str, Port]:
    ports = {}
    for graph, model in models.items():
        for port in getattr(model, side):
            if (name := f"{graph}/{port.name}") in ports:
                raise InputError(f"'{name}' is among its graph's {side} twice")
            ports[name] = port
    return ports


def _listed(by_graph: dict[str, list[str]]) -> Iterator[str]:
    return (f"{graph}/{name}" for graph, names in by_graph.items() for name in names)


def _sources(
    pipeline: _Pipeline, inputs: dict[str, Port], outputs: dict[str, Port]
) -> dict[str, str]:
    flows = (*pipeline.data_flow.items(), *pipeline.feedback_flow.items())
    wires = [(target, source) for source, targets in flows for target in targets]
    fed = [*(target for target, _ in wires), *_listed(pipeline.inputs)]
    for name in set(fed) - inputs.keys():
        raise InputError(f"its pipeline feeds '{name}', which is no graph's input")
    for name in inputs:
        if fed.count(name) != 1:
            raise InputError(f"its pipeline feeds '{name}' {fed.count(name)} times, and not once")
    for target, source in wires:
        if source not in outputs:
            raise InputError(f"its pipeline reads '{source}', which is no graph's output")
        given, taken = (f"{each.dtype} {each.shape}" for each in (outputs[source], inputs[target]))
        if given != taken:
            raise InputError(f"'{source}' is {given}, but feeds '{target}', which is {taken}")
    return dict(wires)


def _initial(folder: Path, written: str | None, fed_back: dict[str, Port]) -> Observation:
    """Return the state after a reset. As in leapp, it is zero where the bundle gives none."""
    saved = read_initial_values(inside(folder, written)) if written else {}
    for name, values in saved.items():
        if name not in fed_back:
            raise InputError(f"{written} has a value for '{name}', which is not fed back")
        if values.shape != fed_back[name].shape:
            raise InputError(
                f"{written} has shape {values.shape} for '{name}', which is {fed_back[name].shape}"
            )
    return {
        name: saved.get(name, port.zeros()).astype(port.dtype) for name, port in fed_back.items()
    }


def read_initial_values(file: Path) -> Observation:
    if file.stat().st_size > LARGEST_STATE_BYTES:
        raise InputError(f"{file.name} is larger than {LARGEST_STATE_BYTES >> 20} MiB")
    with as_input_error(f"{file.name} is cut off, or is not safetensors"):
        return dict(require("safetensors.numpy").load(file.read_bytes()))


def _files(folder: Path, models: dict[str, Model]) -> dict[str, Path]:
    files = {graph: inside(folder, model.parameters.model_path) for graph, model in models.items()}
    if sum(file.stat().st_size for file in files.values()) > LARGEST_FILE_BYTES:
        raise InputError("its graphs are larger than 1 GiB in all")
    for graph, model in models.items():
        if model.parameters.warp_segments:
            raise InputError(f"the graph '{graph}' runs Warp kernels, which a policy file cannot")
        if sha256_of(files[graph]) != model.parameters.sha256sum.lower():
            raise InputError(
                f"{files[graph].name} does not have the bundle's sha256sum for '{graph}'; "
                "copy it again"
            )
    return files


def refuse_lone_graph(file: Path, input_names: set[str]) -> None:
    """Refuse a graph whose state, by a bundle's file beside it, does not start at zero."""
    for saved in sorted(file.parent.glob("[!.]*_initial_values.safetensors")):
        for port, values in read_initial_values(saved).items():
            graph, _, name = port.rpartition("/")
            if (graph == file.stem or name in input_names) and values.any():
                raise InputError(
                    f"it is part of a LEAPP bundle, and alone would lose the initial '{name}' in "
                    f"{saved.name}; import the bundle's folder or YAML file instead"
                )

"""Builds a scenario from layers: the files that it extends, its own, then the overrides."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from twinpilot.config.scenario import FORMAT_VERSION, Scenario, ScenarioSettings, explaining
from twinpilot.planners.lm.fetch import names_a_file
from twinpilot.policies.predictor import SHIPPED_PREDICTOR
from twinpilot.policies.settings import EXTERNAL
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.geography import refuse_bare_degrees
from twinpilot.yaml_text import EMPTY, parse_yaml, read_yaml, without_empty

SHIPPED = Path(__file__).resolve().parent.parent / "scenarios"
SCHEMA = SHIPPED / "scenario.schema.json"
BUILT_IN_POLICIES = ("random", "backup", "straight", "hostile", "rules", EXTERNAL)
DEEPEST_EXTENSION = 16

KeyPath = tuple[str, ...]

# `policy: x` is short for `policy: {file: x}`, and so on.
SHORTHANDS: dict[KeyPath, KeyPath] = {
    ("policy",): ("policy", "file"),
    ("domain",): ("domain", "name"),
    ("vehicle",): ("vehicle", "name"),
}
# One site's places mean nothing on another, so a layer that lists them inherits none.
_REPLACED_WHOLE: set[KeyPath] = {("domain", "places"), ("domain", "areas")}
# Left empty with nothing to inherit, these would make a file seem to have a guard that it lacks.
_GUARDS: set[KeyPath] = {
    *(("vehicle", key) for key in ("takeover", "deadman", "watch", "confirm")),
    *(("domain", key) for key in ("fence", "no_go")),
}
_PATH_KEYS: dict[str, Callable[[str], bool]] = {
    "policy.file": lambda value: value not in BUILT_IN_POLICIES,
    "gate.predictor": lambda value: value != SHIPPED_PREDICTOR,
    "planner.model": names_a_file,
    "planner.adapter": lambda value: True,
    "planner.examples": lambda value: True,
    "pilot.guidance.options.records": lambda value: True,
    "mission.plan": lambda value: True,
    "mission.model": names_a_file,
    "mission.adapter": lambda value: True,
    "mission.policies.*.file": lambda value: value not in BUILT_IN_POLICIES,
    "mission.skills.*.function": lambda value: ".py:" in value,
    "planner.options.map": lambda value: True,
    "training.teacher": lambda value: bool(Path(value).suffix),
    "vehicle.dbc": lambda value: True,
    "vehicle.key_file": lambda value: True,
    "domain.road": lambda value: bool(Path(value).suffix),
    "sim.routes": lambda value: True,
    "sim.world": lambda value: bool(Path(value).suffix),
}


class Layer(NamedTuple):
    """A set of overrides, with what messages call it and the folder of its relative paths."""

    keys: Mapping[str, Any]
    origin: str
    folder: Path = Path()
    in_file: bool = False


def load_scenario(
    scenario: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    origin: str = "settings",
) -> Scenario:
    """Load a scenario by its name or path. `origin` is what messages call the overrides."""
    return layered_scenario(os.fspath(scenario), [Layer(overrides or {}, origin)])


def layered_scenario(
    scenario: str, overrides: Iterable[Layer], folder: Path = Path(), what: str = "scenario"
) -> Scenario:
    """Load a scenario, and apply each layer of overrides in turn.

    A relative `scenario` is in `folder`, and `what` is what messages call it.
    """
    file = _locate(scenario, folder, what)
    tree: dict[str, Any] = {}
    origins, files = {"": str(file)}, _extension_chain(file, [])
    for source, keys in files:
        _apply(tree, origins, keys, str(source), source.parent)
    for layer in overrides:
        given = layer.keys if layer.in_file else _as_plain(layer.keys)
        _apply(tree, origins, given, layer.origin, layer.folder)
    with explaining(origins):
        settings = ScenarioSettings(**tree)
        if settings.domain.name == "navigation":
            refuse_bare_degrees(settings.domain.own)
    inherited = tuple(str(each) for each, _ in files if each != file or each.parent == SHIPPED)
    loaded = Scenario(name=file.stem, settings=settings, origins=origins, inherited=inherited)
    return _with_plan(loaded, tree, settings.mission.plan) if settings.mission.plan else loaded


def _with_plan(scenario: Scenario, tree: dict[str, Any], file: str) -> Scenario:
    """Add a flight plan's keys as the last layer, so that a record needs the file no more."""
    from twinpilot.config.flight_plans import plan_keys, read_plan

    origins = dict(scenario.origins)
    own = [key for key, origin in origins.items() if key and Path(origin).parent != SHIPPED]

    def is_own(key: str) -> bool:
        return any(f"{each}.".startswith(f"{key}.") or key.startswith(f"{each}.") for each in own)

    plan = read_plan(Path(file))
    with explaining(origins, "domain.origin"):
        try:
            keys = plan_keys(plan, scenario.settings, is_own, simulated=scenario.simulated)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    _apply(tree, origins, keys, file, Path())
    with explaining(origins):
        settings, inherited = ScenarioSettings(**tree), (*scenario.inherited, file)
    return Scenario(name=scenario.name, settings=settings, origins=origins, inherited=inherited)


def recorded_scenario(stored: Any, record: Path, *, trusted: bool = False) -> Scenario:
    """Check the settings that a record has stored, and return them as a scenario."""
    origins = {"": str(record)}
    with explaining(origins, "scenario"):
        settings = ScenarioSettings.model_validate(stored)
    if ":" in settings.domain.name and not trusted:
        # Opening someone's record must not run whatever function it names.
        raise InputError(
            f"{record}: its domain '{settings.domain.name}' is not an installed entry point, and "
            "a record must not choose what code runs; make it one, and record by that name"
        )
    return Scenario(name=record.stem, settings=settings, origins=origins)


def overridden(scenario: Scenario, overrides: Mapping[str, Any], origin: str) -> Scenario:
    """Return a copy of the scenario with the overrides applied."""
    tree, origins = scenario.settings.model_dump(mode="json"), dict(scenario.origins)
    _apply(tree, origins, _as_plain(overrides), origin, Path())
    with explaining(origins):
        return scenario.model_copy(
            update={"settings": ScenarioSettings(**tree), "origins": origins}
        )


def extension(scenario: str, overrides: Mapping[str, Any], file: Path) -> dict[str, Any]:
    """Return what `file` has to hold to be `scenario` with `overrides`, from any folder."""
    parent = _locate(scenario, Path(), "scenario")
    if any(source.resolve() == file.resolve() for source, _ in _extension_chain(parent, [])):
        raise InputError(f"cannot write {file}: the new scenario extends it; name another file")
    if parent.stem != scenario or parent.parent != SHIPPED:
        scenario = os.path.join(os.curdir, os.path.relpath(parent.resolve(), file.parent.resolve()))
    layer: dict[str, Any] = {"extends": scenario}
    for written, value in _leaves(_as_plain(overrides)):
        path = _expand_shorthand(written, value)
        _put_in_layer(layer, path, _resolve_paths(Path(), ".".join(path), value))
    return layer


def _put_in_layer(layer: dict[str, Any], path: KeyPath, value: Any) -> None:
    """Set a key in a layer that will be written to a file.

    A null has to stay, to remove what is inherited. Keys under it come after it, dotted.
    """
    block = layer
    for parent in path[:-1]:
        if block.get(parent, {}) is None:
            layer[".".join(path)] = value
            return
        if not isinstance(block.get(parent), dict):
            block[parent] = {}
        block = block[parent]
    if value != {} or path[-1] not in block or path in _REPLACED_WHOLE:
        block[path[-1]] = value


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Read the KEY=VALUE texts of `--set`, whose values are YAML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment}: write KEY=VALUE, like --set domain.lanes=4")
        if not value.strip():  # as when a shell's variable is not set
            raise InputError(f"--set {assignment}: give a value, or null for none")
        overrides.pop(key.strip(), None)  # so that the last one given is the last one applied
        overrides[key.strip()] = without_empty(parse_yaml(value, f"--set {key}", settings=True))
    return overrides


def _apply(
    tree: dict[str, Any],
    origins: dict[str, str],
    layer: Mapping[str, Any],
    source: str,
    folder: Path,
) -> None:
    """Merge a layer into `tree`, and note `source` as the origin of each key that it sets."""
    _forget_other_vehicle(tree, layer)
    _forget_other_predictor(tree, layer)
    for written, value in _leaves(layer):
        if value is EMPTY and written[0] in ScenarioSettings.model_fields:
            _refuse_empty_guard(tree, written, source)
            continue
        path = _expand_shorthand(written, value)
        key = ".".join(path)
        _put(tree, path, _resolve_paths(folder, key, without_empty(value)))
        origins.pop(key, None)
        origins[key] = source


def _expand_shorthand(written: KeyPath, value: Any) -> KeyPath:
    return written if value in (None, {}) else SHORTHANDS.get(written, written)


def _refuse_empty_guard(tree: dict[str, Any], path: KeyPath, source: str) -> None:
    inherited: Any = tree
    for key in path:
        inherited = inherited.get(key) if isinstance(inherited, dict) else None
    if path[:2] in _GUARDS and inherited is None:
        raise InputError(
            f"{source}: {'.'.join(path)}: it is empty, and so guards nothing; "
            "give it a value, or delete the line"
        )


def _forget_other_vehicle(tree: dict[str, Any], layer: Mapping[str, Any]) -> None:
    """One vehicle's keys mean nothing to another, so `--set vehicle=pybullet` simulates any."""
    if _names_another(tree, layer, "vehicle"):
        tree["vehicle"].clear()


def _forget_other_predictor(tree: dict[str, Any], layer: Mapping[str, Any]) -> None:
    """The predictor that ships for one domain is not asked of a plug-in that takes its place."""
    gate = tree.get("gate")
    is_shipped = isinstance(gate, dict) and gate.get("predictor") == SHIPPED_PREDICTOR
    if is_shipped and _names_another(tree, layer, "domain"):
        del tree["gate"]["predictor"]


def _names_another(tree: dict[str, Any], layer: Mapping[str, Any], block: str) -> bool:
    before = tree.get(block)
    return isinstance(before, dict) and any(
        name not in (None, {}, EMPTY) and before.get("name", name) != name
        for path, name in _leaves(layer)
        if path in ((block,), (block, "name"))
    )


def _locate(name: str, folder: Path, what: str) -> Path:
    shipped = {file.stem: file for file in SHIPPED.glob("*.yaml")}
    if name in shipped:
        return shipped[name]
    path = folder / os.path.expanduser(name)
    if not os.path.isfile(path):
        raise InputError(f"{what} '{name}': there is no such file{_hint(name, path, shipped)}")
    return path


def _hint(name: str, path: Path, shipped: Collection[str]) -> str:
    for suffix in (".yaml", ".yml"):
        if os.path.isfile(f"{path}{suffix}"):
            return f"; did you mean '{name}{suffix}'?"
    if not path.suffix:
        return f" or shipped scenario; {suggest(name, shipped)}"
    return f"; for the shipped scenario, write '{path.stem}'" if path.stem in shipped else ""


def _extension_chain(file: Path, extended_by: list[Path]) -> list[tuple[Path, dict[str, Any]]]:
    """Read a file and all that it extends, and return them with the file itself last."""
    if file.resolve() in extended_by or len(extended_by) > DEEPEST_EXTENSION:
        raise InputError(f"{file}: extends: the files extend each other without end")
    layer = read_yaml(file, settings=True)
    if not isinstance(layer, dict):
        raise InputError(f"{file}: a scenario is a block of keys; begin with `extends: highway`")
    if "vary" in layer or "tables" in layer:
        raise InputError(f"{file}: this is a suite, not a scenario; run it with `twinpilot bench`")
    version = layer.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{file}: format_version: this twinpilot reads up to {FORMAT_VERSION}; upgrade it"
        )
    _refuse_repeats(file, layer)
    if "extends" not in layer:
        return [(file, layer)]
    if (name := layer.pop("extends")) in (None, EMPTY):
        raise InputError(f"{file}: extends: name a scenario, like `extends: highway`")
    parent = _locate(str(name), file.parent, f"{file}: extends")
    return [*_extension_chain(parent, [*extended_by, file.resolve()]), (file, layer)]


def _refuse_repeats(file: Path, layer: Mapping[str, Any]) -> None:
    """YAML sees no repeat in `domain.lanes: 4` beside `domain: {lanes: 5}`."""
    given = (
        _expand_shorthand(path, value) for path, value in _leaves(layer) if value not in ({}, EMPTY)
    )
    for path, count in Counter(given).items():
        if count > 1:
            raise InputError(f"{file}: {'.'.join(path)}: it is given twice; keep one")


def _as_plain(overrides: Mapping[str, Any]) -> Any:
    """Python callers may pass paths and numpy values, which a record could not hold."""

    def convert(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)

    try:
        return json.loads(json.dumps(dict(overrides), default=convert))
    except (TypeError, ValueError):
        raise InputError("settings: give a mapping of keys to numbers, text or lists") from None


def _leaves(block: Mapping[str, Any], above: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield each value that a layer sets, with its path, since blocks merge key by key.

    Only top-level keys are split at dots, since the name of a policy's input may have one.
    """
    for key, value in block.items():
        path = (*above, key) if above else tuple(key.split("."))
        if isinstance(value, dict) and value:
            if path in _REPLACED_WHOLE:
                yield path, {}
            yield from _leaves(value, path)
        else:
            yield path, value


def _put(tree: dict[str, Any], path: KeyPath, value: Any) -> None:
    """Set a key. On an inherited block, null removes it and an empty block changes nothing."""
    *parents, last = path
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    bare = value is None or (value == {} and path not in _REPLACED_WHOLE)
    if not (bare and isinstance(tree.get(last), dict)):
        tree[last] = value
    elif value is None:
        del tree[last]


def _resolve_paths(folder: Path, key: str, value: Any) -> Any:
    """Make the value absolute, from `folder`, if the key names a file."""
    key = next((each for each in _PATH_KEYS if fnmatchcase(key, each)), key)
    if key in _PATH_KEYS and isinstance(value, list):
        return [_resolve_paths(folder, key, each) for each in value]
    if key in _PATH_KEYS and isinstance(value, str) and value and _PATH_KEYS[key](value):
        return os.path.abspath(folder / os.path.expanduser(value))
    return value

"""Implements `twinpilot policy promote`."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import sys
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from twinpilot.cli.common import AsJson, Overrides, err, out, progress_bar
from twinpilot.files import check_writable, replacing, sha256_of
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.vehicle import LARGEST_SEED

if TYPE_CHECKING:
    from twinpilot.config.scenario import Scenario
    from twinpilot.run.comparison import Figures, Paired

PACKAGE = Path(__file__).resolve().parent.parent
WIRING = ("policy.inputs", "policy.output", "policy.period")
LABELS = {
    "success": "successes",
    "crash": "crashes",
    "speed_mps": "speed (m/s)",
    "return": "return",
    "gate_overrides": "gate overrides",
    "plans_requested": "plans requested",
}


def promote(
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The candidate. It stays as it is.")],
    scenario: Annotated[str, typer.Option(help="The simulated scenario to drive both in.")],
    old: Annotated[
        Path | None,
        typer.Argument(metavar="OLD", help="The file to replace. --dry-run can do without."),
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, help="For each policy.")] = 50,
    seed: Annotated[
        int, typer.Option(min=0, max=LARGEST_SEED, help="The first episode's; not a recorded one.")
    ] = 0,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only compare.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace OLD by a worse one too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Drive two policies through the same episodes, and replace OLD unless NEW is worse."""
    from twinpilot.run.comparison import shortfalls, side_by_side

    if old is None and not dry_run:
        raise InputError("name the file to replace as OLD, or add --dry-run to compare only")
    # Whatever a simulator or plug-in prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        arms = _arms(scenario, overrides, new, old)
    target = None if old is None or dry_run else _replaceable(old)
    if target and len({arm.settings.policy.is_rewired for arm in arms.values()}) > 1:
        raise InputError(
            f"{new} has to run without this scenario's {', '.join(WIRING)}, so it cannot just take "
            f"the place of {old}; compare them with --dry-run, then change the scenario's `policy`"
        )
    result: dict[str, Any] = {"episodes": episodes, "seed": seed, "promoted": False, "kept": None}
    try:
        with ExitStack() as stack:
            scratch = target and stack.enter_context(replacing(target))
            copies = Path(stack.enter_context(TemporaryDirectory(prefix="twinpilot-")))
            figures = side_by_side(*(_drive(arms, name, copies, episodes, seed) for name in arms))
            result["worse"] = worse = shortfalls(figures, episodes)
            result["figures"] = {name: each._asdict() for name, each in figures.items()}
            if not as_json:
                out.print(_table(figures, episodes))
            if target is None or scratch is None:
                err.print(f"{_verdict(worse)}. Nothing was changed.", soft_wrap=True)
                return
            if worse and not force:
                raise RunError(f"{_verdict(worse)}. {old} is unchanged; --force replaces it anyway")
            kept = _prepare(target, scratch, copies)
        result |= {"promoted": True, "kept": str(kept)}
    except OSError as error:
        raise RunError(f"nothing was replaced: {error}") from None
    finally:
        if as_json and "figures" in result:
            print(json.dumps(result))
    err.print(f"{_verdict(worse)}. Replaced {target}, and kept it as {kept}", soft_wrap=True)


def _arms(
    name: str, overrides: list[str] | None, new: Path, old: Path | None
) -> dict[str, Scenario]:
    """Return the scenario with the old policy and with the new one, each checked to fit."""
    from twinpilot.config.building import build_domain, build_policy
    from twinpilot.config.loading import load_scenario, parse_overrides
    from twinpilot.config.unused_settings import refuse_unused

    scenario = load_scenario(name, parse_overrides(overrides or []), origin="--set")
    refuse_unused(scenario, unread=["record", "training"], exempt=["policy"])
    if not scenario.simulated:
        raise InputError(
            f"--scenario {name}: its vehicle is real, and policies are compared in simulation; "
            "name a simulator, as with --set vehicle=pybullet or --set vehicle=gymnasium"
        )
    arms = {
        "OLD": _driven_by(scenario, old, "OLD") if old else scenario,
        "NEW": _driven_by(_wired_for(new, scenario), new, "NEW"),
    }
    domain = build_domain(scenario)
    for arm in arms.values():
        build_policy(arm, domain)
    if _file_of(arms["OLD"]) and sha256_of(new) == sha256_of(Path(_file_of(arms["OLD"]))):
        other = old or "the scenario's own"
        raise InputError(f"{new} is the same policy as {other}; there is nothing to compare")
    return arms


def _wired_for(new: Path, scenario: Scenario) -> Scenario:
    """Drop the wiring that an imported policy needs, if the new one was trained by twinpilot."""
    from twinpilot.config.loading import overridden
    from twinpilot.policies.network import Network

    if scenario.settings.policy.is_rewired and Network(new).description.trained_here:
        return overridden(scenario, dict.fromkeys(WIRING), "NEW")
    return scenario


def _driven_by(scenario: Scenario, file: Path, origin: str) -> Scenario:
    from twinpilot.config.loading import overridden

    return overridden(scenario, {"policy.file": os.path.realpath(file)}, origin)


def _file_of(scenario: Scenario) -> str:
    """Return the policy's file, which the loader has made absolute, or "" for a built-in one."""
    file = scenario.settings.policy.file
    return file if os.path.isabs(file) else ""


def _replaceable(old: Path) -> Path:
    """Return the file to replace, which for a link is the file behind it, or raise."""
    target = old.resolve()
    if target.is_relative_to(PACKAGE):
        raise InputError(
            f"{old} is a part of the installed twinpilot; copy it to a folder of your own, name "
            "the copy as OLD and as your scenario's `policy`, or add --dry-run to compare only"
        )
    check_writable(target)
    return target


def _drive(arms: dict[str, Scenario], name: str, copies: Path, episodes: int, seed: int) -> Figures:
    """Drive a copy of the policy, so that what is measured is what gets promoted or kept."""
    from twinpilot.run.comparison import episode_figures

    scenario = arms[name]
    if file := _file_of(scenario):
        scenario = _driven_by(scenario, shutil.copyfile(file, copies / name), name)
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        advance = partial(progress.advance, progress.add_task(name, total=episodes))
        return episode_figures(scenario, episodes, seed, advance)


def _prepare(target: Path, scratch: Path, copies: Path) -> Path:
    """Fill the file that is to replace the target, keep a copy of the target, and return that."""
    _write_through(copies / "NEW", scratch)
    shutil.copymode(target, scratch)
    if sha256_of(target) != sha256_of(copies / "OLD"):
        raise RunError(f"{target} changed during the comparison, and is left alone; compare again")
    kept = _claim_name(target)
    try:
        _write_through(copies / "OLD", kept)
        shutil.copymode(target, kept)
    except BaseException:
        kept.unlink()
        raise
    return kept


def _claim_name(target: Path) -> Path:
    """Create an empty file for the old policy, exclusively so that none is ever written over."""
    for number in itertools.count(1):
        kept = target.with_name(f"{target.stem}.old-{number}{target.suffix}")
        try:
            kept.touch(exist_ok=False)
            break
        except FileExistsError:
            continue
    return kept


def _write_through(source: Path, destination: Path) -> None:
    """Copy a file and sync it to disk, since a robot's computer may lose power at any time."""
    with destination.open("wb") as stream:
        stream.write(source.read_bytes())
        stream.flush()
        os.fsync(stream.fileno())


def _verdict(worse: list[str]) -> str:
    return f"NEW is worse: {'; '.join(worse)}" if worse else "NEW is not worse"


def _table(figures: dict[str, Paired], episodes: int) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(f"per episode, over {episodes}")
    for heading in ("OLD", "NEW", "difference", "95 % interval"):
        table.add_column(heading, justify="right")
    for name, label in LABELS.items():
        old, new, difference, interval = figures[name]
        spread = "unknown" if interval is None else f"± {interval:.3f}"
        table.add_row(label, f"{old:.3f}", f"{new:.3f}", f"{difference:+.3f}", spread)
    return table

"""The suite `startup` times the way to the first command, with an empty cache and then again.

The package is a copy with its bytecode, as pip would leave it, and is mounted read-only where the
system lets a user do that. The model's download is not timed, but its conversion is.
"""

from __future__ import annotations

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import twinpilot
from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import mean_of
from twinpilot.bench.startup_probe import FIRST_COMMAND
from twinpilot.config.loading import load_scenario
from twinpilot.extras import require, require_all
from twinpilot.machine_code import LOG_VARIABLE
from twinpilot.planners.lm.fetch import ModelUnavailableError, download, names_a_file
from twinpilot.runtime.errors import RunError

MOST_ROUNDS = 3
HIGHWAY = ["highway", "--set=sim.config.duration=5"]
ROVER = ["rover", "--set=sim.time_limit=3"]
PROBED = (
    "from twinpilot.bench.startup_probe import install; from twinpilot.cli.main import main; "
    "install(); main()"
)
MOUNTING = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'


class Start(NamedTuple):
    """What one start took. Compiled functions are counted over all processes.

    The `late` ones were compiled or loaded after the first command.
    """

    seconds: float
    compiled: int
    late: list[str]
    files_written: int
    summary: dict[str, Any]


class Installation:
    """A copy of the package in `folder`, from which `twinpilot run` can be started."""

    def __init__(self, folder: Path) -> None:
        self._site, self._log = folder / "site", folder / "log"
        package = Path(twinpilot.__file__).parent
        no_bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package, self._site / "twinpilot", ignore=no_bytecode)
        compileall.compile_dir(self._site, quiet=2)
        mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNTING, str(self._site)]
        self.read_only = bool(shutil.which("unshare")) and (
            subprocess.run([*mounted, "true"], capture_output=True).returncode == 0
        )
        self._python = [*(mounted if self.read_only else []), sys.executable]

    def start(self, arguments: list[str], variables: dict[str, str]) -> Start:
        """Run once, and count files written here and in the caches that `variables` name."""
        caches = filter(None, map(variables.get, ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR")))
        watched = [self._site, *map(Path, caches)]
        path = os.pathsep.join(filter(None, [str(self._site), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
        environment |= {"PYTHONPATH": path, LOG_VARIABLE: str(self._log)}
        self._log.write_text("")
        files, began_s = _files_in(watched), time.monotonic()
        done = subprocess.run(
            [*self._python, "-c", PROBED, "run", *arguments, "--json"],
            capture_output=True,
            text=True,
            cwd=self._site,
            env=environment,
        )
        before, commanded, after = self._log.read_text().partition(FIRST_COMMAND)
        if done.returncode or not commanded:
            raise RunError(f"`run {' '.join(arguments)}` did not drive: {done.stderr.strip()}")
        at_s, *late = after.splitlines()
        compiled = sum(line.startswith("compiled") for line in before.splitlines() + late)
        written = len(_files_in(watched) - files)
        return Start(float(at_s) - began_s, compiled, late, written, json.loads(done.stdout))


def startup(options: Options) -> Rows:
    """Time each scenario. ROS 2 nodes are timed if there is rclpy, and only once, to save time."""
    rounds = min(options.episodes, MOST_ROUNDS)
    cases = {"highway": (HIGHWAY, rounds), "rover": (ROVER, rounds)}
    if find_spec("rclpy"):
        cases["rover, as ROS 2 nodes"] = ([*ROVER, "--ros"], 1)
    flags = [f"--set={key}={json.dumps(value)}" for key, value in options.overrides.items()]
    flags.append(f"--seed={options.seed}")
    offline, rows = _downloaded(options), []
    with tempfile.TemporaryDirectory() as folder:
        installation = Installation(Path(folder))
        for name, (arguments, count) in cases.items():
            pairs = [
                _start_twice(installation, arguments + flags, offline)
                for _ in options.progress.track(range(count), description=name)
            ]
            rows.append({"scenario": name, **_figures(pairs), "read_only": installation.read_only})
    return rows


def _downloaded(options: Options) -> dict[str, str]:
    """Download the model, and give the variables by which a start with an empty cache finds it."""
    require_all("llama_cpp", "gguf")
    from twinpilot.planners.lm.convert import CHAT_FILE

    model = load_scenario("highway", options.overrides, origin="--set").settings.planner.model
    try:
        if not names_a_file(model):
            download(model, CHAT_FILE)
    except ModelUnavailableError as error:
        raise RunError(f"there is no language model: {error}") from None
    folder = require("huggingface_hub.constants").HF_HUB_CACHE
    return {"HF_HUB_CACHE": folder, "HF_HUB_OFFLINE": "1"}


def _start_twice(
    installation: Installation, arguments: list[str], variables: dict[str, str]
) -> list[Start]:
    with tempfile.TemporaryDirectory() as cache:
        empty = variables | {"XDG_CACHE_HOME": cache}
        return [installation.start(arguments, empty) for _ in range(2)]


def _figures(pairs: list[list[Start]]) -> dict[str, Any]:
    firsts, seconds = zip(*pairs, strict=True)
    first_s, second_s = (np.array([each.seconds for each in side]) for side in (firsts, seconds))
    return {
        "proposer": firsts[0].summary["proposer"],
        "first_s": float(first_s.mean()),
        "second_s": float(second_s.mean()),
        "ratio": mean_of(second_s / first_s),
        "compiled_first": max(each.compiled for each in firsts),
        "compiled_second": max(each.compiled for each in seconds),
        "files_written_second": max(each.files_written for each in seconds),
        "readied_mid_drive": max(len(each.late) for each in firsts + seconds),
    }


def _files_in(folders: list[Path]) -> set[tuple[Path, int]]:
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return {(file, file.stat().st_mtime_ns) for file in files}

"""Machine code is compiled once, is never stale, and is ready before the first command."""

import ast
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from filelock import FileLock, Timeout
from support import ROOT, environment

from twinpilot import cache, machine_code
from twinpilot.bench.startup import PROBED, Installation
from twinpilot.bench.startup_probe import FIRST_COMMAND
from twinpilot.machine_code import LOG_VARIABLE
from twinpilot.planners.context import PlannerSettings
from twinpilot.planners.lm.fetch import download

SOURCES = {
    "__init__": "",
    "limits": """
from typing import NamedTuple
import numpy as np
MARGIN, SIDES = 1.0, np.array([10.0, 20.0])
class Car(NamedTuple):
    speed: float
    mass: float
""",
    "inner": """
from toy import limits
from toy.limits import MARGIN
from twinpilot.domains.compiled import inlined
@inlined
def gap(car):
    return car.speed + MARGIN + limits.SIDES[0]
""",
    "outer": """
from toy.inner import gap
from twinpilot.domains.compiled import compiled
@compiled
def risk(car):
    return 2 * gap(car)
""",
    "apart": """
from twinpilot.domains.compiled import compiled
@compiled
def unrelated(x):
    return x + 1
""",
}
PROGRAM = "from toy import limits, outer; print(outer.risk(limits.Car(speed=100.0, mass=0.0)))"
EVERYTHING = (222, ["gap", "risk", "unrelated"])


def forget_what_this_process_knows():
    for name in ("_folder", "_read_module", "_warn_once"):
        getattr(machine_code, name).cache_clear()


class Toy:
    """A package in which one file's compiled code rests on two others."""

    def __init__(self, folder):
        self.package, self.cache, self.log = folder / "toy", folder / "cache", folder / "log"
        self.package.mkdir()
        for name, source in SOURCES.items():
            (self.package / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        assert old in SOURCES[name]
        (self.package / f"{name}.py").write_text(SOURCES[name].replace(old, new))

    def start(self):
        """As a new process would. Gives the result, and the functions that had to be compiled."""
        self.log.write_text("")
        forget_what_this_process_knows()
        machine_code._functions.clear()
        try:
            limits, outer = map(importlib.import_module, ["toy.limits", "toy.outer"])
            importlib.import_module("toy.apart").unrelated(1)
            return outer.risk(limits.Car(speed=100.0, mass=0.0)), self.compiled()
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                del sys.modules[name]

    def folders(self, module):
        return list(self.cache.glob(f"toy.{module}-*"))

    def compiled(self):
        lines = [line.split() for line in self.log.read_text().splitlines()]
        ours = (name for how, name, *_ in lines if how == "compiled" and name.startswith("toy"))
        return sorted(name.rpartition(".")[2] for name in ours)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    toy = Toy(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # which goes by whole seconds and size
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(toy.cache))
    monkeypatch.setenv(LOG_VARIABLE, str(toy.log))
    monkeypatch.setattr(machine_code, "_functions", {})
    monkeypatch.setattr(cache.tempfile, "tempdir", str(tmp_path))
    yield toy
    forget_what_this_process_knows()


@pytest.mark.parametrize(
    ("file", "old", "new", "result"),
    [
        ("inner", "+ MARGIN", "- MARGIN", 218),
        ("limits", "= 1.0", "= 2.0", 224),
        ("limits", "10.0", "30.0", 262),
        ("limits", "speed: float\n    mass", "mass: float\n    speed", 222),
    ],
)
def test_a_change_in_another_file_recompiles_what_rests_on_it(toy, file, old, new, result):
    assert toy.start() == EVERYTHING
    toy.edit(file, old, new)
    assert toy.start() == (result, ["gap", "risk"])


def test_every_import_in_the_package_is_followed():
    for file in (ROOT / "twinpilot").rglob("*.py"):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        _, found = machine_code._read_module(ROOT, module)
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("twinpilot"):
                for each in node.names:
                    assert {node.module, f"{node.module}.{each.name}"} & found, file
            elif isinstance(node, ast.Import):
                assert {each.name for each in node.names if "twinpilot" in each.name} <= found, file


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept_bytes", [0, 8])
def test_a_file_that_a_power_cut_damaged_is_replaced(toy, suffix, kept_bytes):
    toy.start()
    (file,) = toy.cache.glob(f"toy.outer-*/*/*.{suffix}")
    os.truncate(file, kept_bytes)
    assert [toy.start(), toy.start()] == [(222, ["risk"]), (222, [])]


def test_only_folders_that_have_long_been_unused_are_removed(toy):
    toy.start()
    (first,) = toy.folders("outer")
    (toy.cache / "the user's own").mkdir()
    toy.edit("outer", "2 *", "3 *")
    assert (toy.start(), first.exists()) == ((333, ["risk"]), True)
    for folder in toy.cache.iterdir():
        os.utime(folder, (0, 0))
    assert toy.start() == (333, [])
    toy.edit("outer", "2 *", "4 *")
    assert toy.start() == (444, ["risk"])
    assert (first.exists(), len(toy.folders("outer"))) == (False, 2)
    assert (toy.cache / "the user's own").exists()


def test_the_users_own_code_is_cached_where_it_was(toy, monkeypatch):
    theirs = toy.package.parent / "theirs"
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(theirs))
    importlib.import_module("toy.apart")
    users = numba.njit(cache=True)(lambda: 2)
    assert (toy.start()[0], users()) == (222, 2)
    assert [len(list(each.rglob("*.nbi"))) for each in (toy.cache, theirs)] == [3, 1]


def test_a_read_only_cache_that_was_filled_beforehand_is_used(toy, monkeypatch):
    def refusing_the_cache(path, *times, utime=os.utime, **options):
        if toy.cache in Path(path).parents:
            raise PermissionError
        utime(path, *times, **options)

    toy.start()
    monkeypatch.setattr(os, "utime", refusing_the_cache)  # since root may write anywhere
    assert toy.start() == (222, [])
    toy.edit("outer", "2 *", "3 *")
    assert [toy.start(), toy.start()] == [(333, ["risk"]), (333, [])]


def test_on_a_full_disk_code_still_runs(toy, monkeypatch, caplog):
    monkeypatch.setattr(machine_code, "LEAST_FREE_BYTES", 1 << 60)
    assert toy.start() == EVERYTHING
    assert caplog.text.count("Compiled code cannot be kept") == 1


def test_a_folder_that_numba_chooses_for_itself_is_never_used(toy):
    toy.start()
    (inner,) = toy.folders("outer")[0].glob("toy*")
    shutil.rmtree(inner)
    inner.write_text("a file, where the folder should be")
    assert [toy.start(), toy.start()] == [(222, ["risk"]), (222, [])]
    assert not list(toy.package.rglob("*.nbi"))


def test_nothing_is_cached_if_numba_is_told_to_cache_beside_the_source(toy, monkeypatch, caplog):
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "InTreeCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "InTreeCacheLocator")
    assert [toy.start(), toy.start()] == [EVERYTHING] * 2
    assert not list(toy.package.rglob("*.nbi"))
    assert "Compiled code cannot be kept" in caplog.text


def test_a_slow_start_is_explained_once_and_a_warm_one_is_silent(toy, monkeypatch, caplog):
    monkeypatch.setattr(machine_code, "NOTICE_AFTER_S", -1e9)
    assert [toy.start(), toy.start()] == [EVERYTHING, (222, [])]
    assert caplog.text.count("Compiling what this run needs") == 1


def test_each_save_is_made_under_the_lock(toy, monkeypatch):
    def replace(source, target, replace=os.replace):
        with pytest.raises(Timeout):
            FileLock(Path(target).parents[1] / ".lock", blocking=False).acquire()
        saved.append(replace(source, target))

    saved = []
    monkeypatch.setattr(os, "replace", replace)
    toy.start()
    assert len(saved) == 6  # an index and the code, for each function


def test_processes_that_start_together_leave_a_cache_that_works(toy):
    command, folder = [sys.executable, "-c", PROGRAM], toy.package.parent
    both = [
        subprocess.Popen(command, cwd=folder, env=environment(), stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    assert [float(each.communicate()[0]) for each in both] == [222, 222]
    assert toy.start() == (222, ["unrelated"])


def test_a_process_that_keeps_its_lock_is_not_waited_for_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "LOCK_TIMEOUT_S", 0.05)
    other = FileLock(tmp_path / ".lock", blocking=False)
    with cache.locking(tmp_path), cache.locking(tmp_path), pytest.raises(Timeout):
        other.acquire()
    with other:
        assert other.is_locked


def test_with_no_home_to_write_in_a_private_folder_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    spare = tmp_path / f"twinpilot-{os.geteuid()}"
    assert cache.cache_path("model") == spare / "model"
    spare.chmod(0o777)
    assert not cache.cache_path("model").is_relative_to(spare)


DRONE = ["uav", "--set=sim.world=crowd", "--set=sim.time_limit=4"]


def test_a_second_start_compiles_nothing_and_no_start_does_in_mid_drive(tmp_path):
    command = [sys.executable, "-c", PROBED, "run", *DRONE, "--json"]
    for log in (tmp_path / "first", tmp_path / "second"):
        printed = subprocess.check_output(command, env=environment(**{LOG_VARIABLE: str(log)}))
        assert json.loads(printed)["plans_committed"] > 0
        *before, last = log.read_text().splitlines()
        assert last.startswith(FIRST_COMMAND)
    assert {line.split()[0] for line in before} == {"loaded"}


@pytest.mark.slow
def test_a_read_only_installation_without_bytecode_keeps_it_in_the_cache(tmp_path, monkeypatch):
    installation, caches = Installation(tmp_path), {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    if not installation.read_only:
        pytest.skip("this system does not let a user mount a folder")
    for file in list(tmp_path.rglob("*.pyc")):
        file.unlink()
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    first, second = (installation.start(["frozenlake"], caches) for _ in range(2))
    assert list((tmp_path / "cache").rglob("tables.*.pyc"))
    assert (first.compiled > 0, second.compiled, second.files_written) == (True, 0, 0)


@pytest.mark.slow
def test_processes_that_start_together_with_no_home_convert_the_model_once(tmp_path, gguf_file):
    from huggingface_hub.constants import HF_HUB_CACHE

    model = PlannerSettings().model
    download(model, "tokenizer_config.json")
    program = f"from twinpilot.planners.lm.fetch import model_file; print(model_file({model!r}))"
    homeless = environment(HOME=os.devnull, XDG_CACHE_HOME="", TMPDIR=str(tmp_path))
    homeless |= {"HF_HUB_CACHE": HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", program], env=homeless, **pipes) for _ in "ab"]
    said = "".join(each.communicate()[0] for each in both)
    assert ([each.returncode for each in both], said.count("converting it")) == ([0, 0], 1)
    (file,) = tmp_path.rglob("*.gguf")
    assert file.stat().st_size == gguf_file.stat().st_size

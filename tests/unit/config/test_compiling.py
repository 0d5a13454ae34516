"""Machine code is compiled once, is never stale, and is ready before the first command."""

import importlib
import os
import subprocess
import sys

import pytest
from filelock import FileLock, Timeout
from support import environment

from twinpilot import cache
from twinpilot.bench.startup import Installation
from twinpilot.config import compiling
from twinpilot.config.compiling import LOG_VARIABLE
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
@compiled
def unrelated(x):
    return x + 1
""",
}
PROGRAM = "from toy import limits, outer; print(outer.risk(limits.Car(speed=100.0, mass=0.0)))"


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
        try:
            limits, outer = map(importlib.import_module, ["toy.limits", "toy.outer"])
            outer.unrelated(1)
            return outer.risk(limits.Car(speed=100.0, mass=0.0)), self.compiled()
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                del sys.modules[name]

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
    return toy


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
    assert toy.start() == (222, ["gap", "risk", "unrelated"])
    toy.edit(file, old, new)
    assert toy.start() == (result, ["gap", "risk"])


def test_a_comment_recompiles_nothing_and_a_damaged_file_is_replaced(toy):
    toy.start()
    toy.edit("inner", "@inlined", "# A comment.\n@inlined")
    assert toy.start() == (222, [])
    (file,) = (toy.cache / "toy.outer.risk").glob("*.code")
    file.write_bytes(file.read_bytes()[:-100])
    assert [toy.start(), toy.start()] == [(222, ["risk"]), (222, [])]


def test_old_versions_are_cleared_away(toy, monkeypatch):
    monkeypatch.setattr(compiling, "MOST_FILES_PER_FUNCTION", 1)
    toy.start()
    toy.edit("outer", "2 *", "3 *")
    assert [toy.start(), toy.start()] == [(333, ["risk"]), (333, [])]
    assert len(list((toy.cache / "toy.outer.risk").glob("*.code"))) == 1


def test_with_nowhere_to_keep_it_code_still_runs(toy, caplog):
    toy.cache.write_text("a file, where the folder should be")
    assert toy.start()[0] == 222
    assert caplog.text.count("Compiled code cannot be kept") == 1


@pytest.mark.parametrize("part", ["CompileResult", "serialize", "fingerprint"])
def test_a_numba_whose_private_parts_differ_only_costs_time(toy, monkeypatch, part):
    if part == "CompileResult":  # which only loading needs
        toy.start()
    monkeypatch.setattr(compiling, part, None)
    assert [toy.start(), toy.start()] == [(222, ["gap", "risk", "unrelated"])] * 2


def test_a_numba_whose_private_parts_have_moved_only_costs_time(toy, monkeypatch):
    monkeypatch.delitem(sys.modules, compiling.__name__)
    monkeypatch.setitem(sys.modules, "numba.core.compiler_lock", None)
    assert toy.start()[0] == 222 and not toy.cache.exists()


def test_processes_that_start_together_compile_each_function_once(toy):
    command, folder = [sys.executable, "-c", PROGRAM], toy.package.parent
    both = [
        subprocess.Popen(command, cwd=folder, env=environment(), stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    assert [float(each.communicate()[0]) for each in both] == [222, 222]
    assert toy.compiled() == ["gap", "risk"]


def test_a_process_that_keeps_its_turn_is_not_waited_for_without_end(tmp_path, monkeypatch):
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
    installation = Installation(tmp_path)
    shared = {"NUMBA_CACHE_DIR": os.environ["NUMBA_CACHE_DIR"]}
    first, second = (installation.start(DRONE, shared) for _ in range(2))
    assert first.summary["plans_committed"] > 0
    assert (first.late, second.late, second.compiled) == ([], [], 0)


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

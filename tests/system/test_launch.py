"""The table of nodes, the packages that carry it, and `ros2 launch`."""

import ast
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from support import ROOT

import twinpilot
from twinpilot.config.loading import load_scenario
from twinpilot.nodes import main
from twinpilot.nodes.table import NODES, Parameters, nodes_for
from twinpilot.runtime.errors import InputError


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace") / "src/twinpilot"
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "runs", "build", "install")
    return shutil.copytree(ROOT, folder, ignore=litter)


@pytest.fixture(scope="module")
def colcon_install(source):
    workspace = source.parent.parent
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=workspace, check=True)
    return workspace / "install"


def in_workspace(install, command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-c", f"source setup.sh && {command}"],
        cwd=install,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_the_version_is_the_same_wherever_it_stands():
    for_pip = re.findall(r'\bversion="(.*)"', (ROOT / "setup.py").read_text())
    for_ros = re.findall(r"<version>(.*)</version>", (ROOT / "package.xml").read_text())
    assert for_pip == for_ros == [twinpilot.__version__]


def test_each_launch_file_reads_the_table():
    for file in (ROOT / "launch").glob("*.launch.py"):
        imports = {
            n.module for n in ast.parse(file.read_text()).body if isinstance(n, ast.ImportFrom)
        }
        assert imports == {"launch", "twinpilot.nodes.launching"}


def test_every_row_has_its_executable():
    executables = {file.name: file for file in (ROOT / "launch/executables").iterdir()}
    assert executables.keys() == {row.name for row in NODES}
    for name, file in executables.items():
        assert os.access(file, os.X_OK)
        assert f'main("{name}")' in file.read_text()


@pytest.mark.parametrize(
    ("name", "settings", "nodes"),
    [
        ("highway", {}, "gate pilot planner vehicle recorder"),
        ("highway", {"planner.proposer": "none"}, "gate pilot planner vehicle recorder"),
        (ROOT / "tests/samples/v1/generic.yaml", {}, "gate pilot recorder"),
        ("f1tenth", {}, "gate pilot planner recorder"),
        ("f1tenth-gym", {}, "gate watchdog pilot planner recorder"),
        ("turtlebot", {}, "gate watchdog pilot planner recorder"),
        ("turtlebot", {"vehicle": "pybullet"}, "gate pilot planner vehicle recorder"),
    ],
)
def test_a_scenario_gets_the_nodes_that_it_needs(name, settings, nodes):
    assert [row.name for row in nodes_for(load_scenario(name, settings))] == nodes.split()


def test_only_nodes_that_cannot_set_a_vehicle_off_respawn():
    assert [row.name for row in NODES if row.on_exit == "respawn"] == ["watchdog", "planner"]


def test_a_node_that_is_stopped_while_it_starts_is_never_built(monkeypatch):
    module = MagicMock()
    monkeypatch.setitem(sys.modules, "twinpilot.nodes.pilot", module)
    monkeypatch.setattr(
        main, "ros_context", lambda _: nullcontext(signal.raise_signal(signal.SIGINT))
    )
    main.main("pilot")
    module.PilotNode.assert_not_called()


def test_launch_arguments_become_a_run():
    given = {"episodes": "3", "render": "False", "settings": "{domain.lanes: 4}"}
    run = Parameters.from_text(given).run()
    assert (run.episodes, run.render, run.scenario.settings.domain.own["lanes"]) == (3, False, 4)
    for wrong in [{"episodes": "many"}, {"episodes": "0"}, {"settings": "a=b"}]:
        with pytest.raises(InputError):
            Parameters.from_text(wrong).run()


def test_a_wheel_built_from_the_sdist_holds_every_file(source, tmp_path):
    sdist = [sys.executable, "setup.py", "--quiet", "sdist", "--dist-dir", tmp_path]
    subprocess.run(sdist, cwd=source, check=True)
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, *tmp_path.glob("*.tar.gz")], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    names = zipfile.ZipFile(wheel).namelist()
    files = [file for file in (source / "twinpilot").rglob("*") if file.is_file()]
    assert {str(file.relative_to(source)) for file in files} - set(names) == set()
    for folder in ("launch", "rviz"):
        for file in (source / folder).rglob("*"):
            assert file.is_dir() or any(name.endswith(f"/{file.name}") for name in names), file
    assert f"<version>{wheel.name.split('-')[1]}<" in (source / "package.xml").read_text()


@pytest.mark.slow
@pytest.mark.required
def test_colcon_builds_a_package_that_drives(colcon_install):
    prefix = colcon_install / "twinpilot"
    assert (prefix / "share/twinpilot/launch/sim.launch.py").is_file()
    assert (prefix / "share/twinpilot/rviz/navigation.rviz").is_file()
    assert all(os.access(prefix / "lib/twinpilot" / row.name, os.X_OK) for row in NODES)
    where = in_workspace(colcon_install, "python -c 'import twinpilot; print(twinpilot.__file__)'")
    assert where.stdout.startswith(str(prefix))
    done = in_workspace(colcon_install, "twinpilot run highway --json --set planner.proposer=none")
    assert '"successes": 1' in done.stdout, done.stderr


def test_colcon_links_a_package_to_its_source(source, tmp_path):
    linked = shutil.copytree(source, tmp_path / "src/twinpilot")
    build = [sys.executable, "-m", "colcon", "build", "--symlink-install"]
    subprocess.run(build, cwd=tmp_path, check=True)
    prefix = tmp_path / "install/twinpilot"
    launch_file = prefix / "share/twinpilot/launch/sim.launch.py"
    assert launch_file.resolve() == linked / "launch/sim.launch.py"
    assert all(os.access(prefix / "lib/twinpilot" / row.name, os.X_OK) for row in NODES)
    where = in_workspace(prefix.parent, "python -c 'import twinpilot; print(twinpilot.__file__)'")
    assert Path(where.stdout.strip()).resolve() == linked / "twinpilot/__init__.py"
    done = in_workspace(prefix.parent, f"{prefix}/bin/twinpilot mission stop")
    assert done.returncode == 0, done.stderr


needs_ros2 = pytest.mark.skipif(not shutil.which("ros2"), reason="the ros2 command is not on PATH")


@needs_ros2
def test_a_robot_has_no_default_scenario(colcon_install):
    done = in_workspace(colcon_install, "ros2 launch twinpilot robot.launch.py")
    assert done.returncode == 1
    assert "missing required argument 'scenario'" in done.stdout + done.stderr


@needs_ros2
def test_ros2_launch_drives_an_episode(colcon_install):
    settings = "{sim.config.duration: 3, planner.proposer: uniform}"
    launch = f"ros2 launch twinpilot sim.launch.py scenario:=highway settings:='{settings}'"
    done = in_workspace(colcon_install, f"{launch} namespace:=test_{os.getpid()} record:=runs")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Record: runs/highway" in done.stdout
    assert "Traceback" not in done.stdout + done.stderr

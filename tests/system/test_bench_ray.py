"""Jobs on a real Ray cluster. It has namespaces of its own, so it reaches and leaves nothing."""

import fcntl
import importlib.util
import os
import secrets
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest
from conftest import lacking
from support import TWINPILOT, environment, twinpilot, wait_until
from unit.bench.test_bench import LONG, lines_of, written

from twinpilot.bench.training import _train
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.errors import InputError
from twinpilot.workers.cluster import Cluster
from twinpilot.workers.jobs import in_order

APART = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ADDRESS = "127.0.0.1:6379"
SET_FLAGS, UP = 0x8914, 1


def on_a_cluster(check, folder):
    if importlib.util.find_spec("ray") is None:
        lacking("ray")
    if subprocess.run([*APART, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    command = [*APART, sys.executable, __file__, check.__name__, folder]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


def start_cluster(scratch):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    nobody = twinpilot("bench", "frozenlake", "--ray", ADDRESS)
    assert nobody.returncode == 2 and "ray start" in nobody.stderr
    flags = ["--head", "--num-cpus=2", "--node-ip-address=127.0.0.1", "--include-dashboard=false"]
    flags += ["--disable-usage-stats", "--object-store-memory=100000000", f"--temp-dir={scratch}"]
    subprocess.run([Path(TWINPILOT).with_name("ray"), "start", *flags], check=True)


def despite_a_kill(arguments, under_way, folder):
    def busy_worker():
        found = psutil.process_iter(["cmdline"])
        return next((each for each in found if "ray::_perform" in str(each.info["cmdline"])), None)

    with subprocess.Popen([TWINPILOT, *map(str, arguments), "--ray", ADDRESS], cwd=folder) as run:
        wait_until(under_way, "the first results")
        wait_until(busy_worker, "a busy worker").kill()
    assert run.returncode == 0


def episodes(folder):
    file, ledger = written(folder, LONG), folder / "there/unfinished.jsonl"
    arguments = ["bench", file, "--out"]
    despite_a_kill([*arguments, "there"], lambda: ledger.exists() and ledger.read_text(), folder)
    assert twinpilot(*arguments, "here", "--jobs", 1, cwd=folder).returncode == 0
    assert lines_of(folder / "there") == lines_of(folder / "here")

    stranger = twinpilot(*arguments, "no", "--ray", ADDRESS, cwd=folder, RAY_AUTH_TOKEN="wrong")
    assert stranger.returncode == 2 and "token" in stranger.stderr, stranger.stderr

    # A file that differs from process to process stands for one that differs on another node.
    with closing(Cluster(ADDRESS)) as cluster, pytest.raises(InputError, match="other results"):
        in_order(cluster, [partial(len, "/proc/self/stat")])


def trainings(folder):
    arguments = ["train", "reward", "frozenlake", "--steps", 30_000, "--rounds", 2]
    arguments += ["--candidates", 2, "--out"]
    despite_a_kill([*arguments, "there.yaml"], (folder / "there.rounds.md").exists, folder)
    assert twinpilot(*arguments, "here.yaml", "--jobs", 1, cwd=folder).returncode == 0
    here, there = ((folder / f"{each}.rounds.md").read_text() for each in ("here", "there"))
    assert here == there and "Also trained" in here


def seeds(folder):
    jobs = [partial(_train, load_scenario("frozenlake"), seed, 4) for seed in (0, 1)]
    with closing(Cluster(ADDRESS)) as cluster:
        there = in_order(cluster, jobs)
    assert there[0].curve != there[1].curve
    assert there[1].curve == jobs[1]().curve


@pytest.mark.slow
def test_episodes_are_the_same_on_a_cluster_that_loses_a_worker(tmp_path):
    on_a_cluster(episodes, tmp_path)


@pytest.mark.slow
def test_reward_candidates_are_the_same_on_a_cluster_that_loses_a_worker(tmp_path):
    on_a_cluster(trainings, tmp_path)


@pytest.mark.slow
def test_a_training_seed_learns_the_same_on_a_cluster(tmp_path):
    on_a_cluster(seeds, tmp_path)


if __name__ == "__main__":
    assert os.getpid() == 1  # so the cluster ends with this process
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        start_cluster(scratch)
        globals()[sys.argv[1]](Path(sys.argv[2]))

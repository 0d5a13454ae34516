"""Scenes, files and processes that several test modules use."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import TensorProto, helper, numpy_helper

from twinpilot.domains.highway.escape.features import SIZE
from twinpilot.domains.highway.road import ACTION_NAMES
from twinpilot.domains.highway.sensors import OBSERVATION
from twinpilot.runtime.types import Situation, nanoseconds

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
TWINPILOT = str(Path(sys.executable).with_name("twinpilot"))
LEFT, KEEP, RIGHT, FASTER, SLOWER = ((float(index),) for index in range(5))
RULES = {"policy": "rules", "planner.proposer": "none", "gate.predictor": None}
at = nanoseconds


def readings(*others, lane=1, speed=25.0, x=100.0):
    """The ego, and other cars given as (metres ahead, lane, speed) or with a sideways speed too."""
    rows = [(0, lane, speed), *others]
    return {"cars": np.array([[x + r[0], -4.0 * r[1], r[2], sum(r[3:])] for r in rows], float)}


def scene(*others, lane=1, speed=25.0):
    return Situation(readings(*others, lane=lane, speed=speed), (float(lane), float(speed)))


def highway_env(rows=15, **config):
    import gymnasium
    import highway_env  # noqa: F401

    observation = {**OBSERVATION, "vehicles_count": rows}
    return gymnasium.make("highway-fast-v0", config={"observation": observation, **config})


def road_env(road, **config):
    """highway-env's `merge`, `roundabout` or `intersection`, with its own actions."""
    import gymnasium
    import highway_env  # noqa: F401

    if road == "intersection":  # which would change the drivers of every later test
        config["other_vehicles_type"] = "twinpilot.sim.roads.junction_driver.JunctionDriver"
    return gymnasium.make(f"{road}-v0", config=config)


def write_policy(path, logits=(0, 0, 0, 1, 0), uncertainty=0.25, **changes):
    """A real policy file whose output does not depend on its input."""
    description = {
        "format_version": 1,
        "domain": "highway",
        "period_s": 1.0,
        "inputs": [{"name": "features", "shape": [SIZE], "features": "neighbours"}],
        "action": {"kind": "discrete", "output": "logits", "names": ACTION_NAMES},
        "uncertainty_output": "uncertainty",
    } | changes
    nodes, weights, outputs = [], [], []
    for name, values in {"logits": logits, "uncertainty": [uncertainty]}.items():
        nodes.append(helper.make_node("Gemm", ["features", f"{name}_w", f"{name}_b"], [name]))
        weights.append(numpy_helper.from_array(np.zeros((SIZE, len(values)), "f4"), f"{name}_w"))
        weights.append(numpy_helper.from_array(np.array(values, "f4"), f"{name}_b"))
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, len(values)]))
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, SIZE])
    graph = helper.make_graph(nodes, "constant", [features], outputs, weights)
    return _save(graph, description, path)


def write_linear(path, weights, bias=0.0, *, remembering=False, **changes):
    """A continuous policy: obs @ weights + bias, plus its own last output if it remembers."""
    weights = np.array(weights, "f4")
    size, actions = weights.shape
    shapes = {"obs": size, "action": actions} | (
        {"h_in": actions, "h_out": actions} if remembering else {}
    )
    values = {
        name: helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, n])
        for name, n in shapes.items()
    }
    nodes = [
        helper.make_node("Gemm", ["obs", "w", "b"], ["linear"]),
        helper.make_node("Sum", ["linear"] + ["h_in"] * remembering, ["action"]),
        *[helper.make_node("Identity", ["action"], ["h_out"])] * remembering,
    ]
    constants = {"w": weights, "b": np.full(actions, bias, "f4")}
    graph = helper.make_graph(
        nodes,
        "linear",
        [values[name] for name in ("obs", "h_in") if name in values],
        [values[name] for name in ("action", "h_out") if name in values],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    free = [None] * actions
    description = {
        "inputs": [{"name": "obs", "shape": [size]}],
        "state": [{"input": "h_in", "output": "h_out", "shape": [1, actions]}] * remembering,
        "action": {
            "kind": "continuous",
            "output": "action",
            "shape": [actions],
            "low": free,
            "high": free,
        },
    }
    return _save(graph, description | changes, path)


def _save(graph, description, path):
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"twinpilot": json.dumps(description)})
    onnx.save(model, path)
    return path


def flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def environment(**extra):
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, **extra}


def twinpilot(*arguments, cwd=None, **extra_environment):
    return subprocess.run(
        [TWINPILOT, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        cwd=cwd,
        env=environment(**extra_environment),
    )


def run_json(*arguments, **extra_environment):
    done = twinpilot(*arguments, "--json", **extra_environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def events(entries, stream, event_type):
    return [e.event for e in entries if e.stream == stream and isinstance(e.event, event_type)]


def wait_until(condition, what):
    """The limit only keeps a broken test from hanging; it is no claim about speed."""
    give_up = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def in_the_background(step, period_s):
    done = threading.Event()

    def run():
        while not done.wait(period_s):
            step()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()

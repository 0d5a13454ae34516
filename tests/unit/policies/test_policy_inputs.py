"""Images, attitude and thrust: what a drone's policy takes and gives, and what is refused."""

import math

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.spatial.transform import Rotation
from support import TESTS, _save, write_linear

from twinpilot import InputError, Policy
from twinpilot.config.building import build_domain, build_policy
from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.domains.navigation.flight_terms import FLIGHT_TERMS
from twinpilot.policies.trace import compare_with_trace
from twinpilot.runtime.thrust_and_rates import HOLD, NAMES
from twinpilot.runtime.types import Situation

CAMERA = {"domain.camera": {"width": 6, "height": 4, "images": ["depth", "grey"]}}
RATES = {"domain.rates": {}}


def action(**changes):
    free = {"low": [None] * 4, "high": [None] * 4}
    return {"kind": "continuous", "output": "action", "shape": [4]} | free | changes


def write_seeing(path, name="depth", shape=(4, 6), dtype="float32", *, cleans=True, **part):
    """A policy whose four values are each the sum of the pixels. Cleaned, a pixel is 0 to 10."""
    node = helper.make_node
    nodes = [
        node("Cast", [name], ["raw"], to=TensorProto.FLOAT),
        node("IsNaN", ["raw"], ["unknown"]),
        node("Where", ["unknown", "near", "raw"], ["known"]),
        node("Clip", ["known", "near", "far"], ["clean"]),
        node("ReduceSum", ["clean" if cleans else "raw"], ["sum"], keepdims=0),
        node("Mul", ["sum", "ones"], ["action"]),
    ]
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    constants = {"near": 0, "far": 10, "ones": [[1] * 4]}
    graph = helper.make_graph(
        nodes,
        "seeing",
        [helper.make_tensor_value_info(name, kind, [1, *shape])],
        [helper.make_tensor_value_info("action", TensorProto.FLOAT, [1, 4])],
        [numpy_helper.from_array(np.array(v, "f4"), key) for key, v in constants.items()],
    )
    inputs = [{"name": name, "shape": shape, "dtype": dtype, **part}]
    return _save(graph, {"inputs": inputs, "action": action()}, path)


def on_a_drone(file, settings):
    scenario = load_scenario("uav", {"policy.file": str(file), **settings})
    domain = build_domain(scenario)
    return build_policy(scenario, domain), domain.example()


def special_depths():
    depth_m = np.ones((4, 6), np.float32)
    depth_m[0, :3] = math.inf, -math.inf, math.nan
    return depth_m  # cleaned, they add up to 31


def test_format_version_2_still_opens():
    policy, image = Policy(TESTS / "samples/v2/policy.onnx"), np.full((2, 2, 1), 3, np.uint8)
    for _ in range(2):
        assert policy.act(image).tolist() == [[4, 1], [8, 2], [12, 3]]
        assert policy.act(image)[0].tolist() == [7, 4]
        assert policy.act(image)[0].tolist() == [10, 7]
        policy.reset()
    assert policy.outputs["kp"].tolist() == [20, 30]


@pytest.mark.parametrize("pixel", [256, -1, 0.5])
def test_a_pixel_that_is_no_byte_is_refused(pixel):
    with pytest.raises(InputError, match="from 0 to 255"):
        Policy(TESTS / "samples/v2/policy.onnx").act(np.full((2, 2, 1), pixel))


def test_a_policy_alone_takes_special_depths_but_no_millimetres(tmp_path):
    policy = Policy(write_seeing(tmp_path / "p.onnx"))
    assert policy.act(special_depths())[0] == policy.act(special_depths()[None])[0] == 31
    with pytest.raises(InputError, match="metres as floats, not uint16"):
        policy.act(np.ones((4, 6), np.uint16))


@pytest.mark.parametrize(
    ("file", "settings", "expected"),
    [
        ({}, {}, 31),
        ({"name": "x", "features": "depth", "shape": (1, 4, 6)}, {}, 31),
        ({"name": "x", "reading": "depth"}, {}, 31),
        ({"name": "x", "shape": (24,)}, {"policy.inputs": "depth"}, 31),
        ({"name": "image", "shape": (4, 6, 1), "dtype": "uint8"}, {}, 48),
        ({"name": "image"}, {}, 48),
    ],
)
def test_an_image_reaches_the_graph_as_it_is(tmp_path, file, settings, expected):
    policy, example = on_a_drone(write_seeing(tmp_path / "p.onnx", **file), CAMERA | settings)
    seen = {"depth": special_depths(), "image": np.full((4, 6, 1), 2, np.uint8)}
    situation = example._replace(readings={**example.readings, **seen})
    assert policy.evaluate(situation).values.tolist() == [expected] * 4


@pytest.mark.parametrize(
    ("file", "settings", "message"),
    [
        ({}, {}, "set domain.camera, with"),
        ({"name": "x"}, {"policy.inputs": [{"term": "depth", "scale": 2}]}, "set domain.camera"),
        ({"shape": (6, 4)}, CAMERA, r"\(6, 4\), and domain.camera gives .* --camera 6x4"),
        ({"dtype": "uint8"}, CAMERA, "takes uint8, and 'depth' is float32"),
        ({"cleans": False}, CAMERA, "not finite if a depth pixel is inf"),
    ],
)
def test_an_image_that_does_not_fit_is_refused(tmp_path, file, settings, message):
    with pytest.raises(InputError, match=message):
        on_a_drone(write_seeing(tmp_path / "p.onnx", **file), settings)


def test_a_trace_may_hold_raw_depths(tmp_path):
    policy, _ = on_a_drone(write_seeing(tmp_path / "p.onnx"), CAMERA)
    depths = special_depths()[None]
    np.savez(tmp_path / "t.npz", **{"reading/depth": depths, "input/depth": depths})
    domain = build_domain(load_scenario("uav", CAMERA))
    assert compare_with_trace(tmp_path / "t.npz", domain, policy.feature_sets)[0].passed


def test_flight_terms_agree_with_scipy():
    roll, pitch, yaw, world = 0.4, -0.7, 3.5, np.array([1.0, -2.0, 0.5])
    attitude, heading = (
        Rotation.from_euler("xyz", [roll, pitch, yaw]),
        Rotation.from_euler("z", yaw),
    )
    readings = {
        "pose": np.array([3, 4, 5, yaw]),
        "tilt": np.array([roll, pitch]),
        "velocity": np.array([*heading.inv().apply(world), 0]),
    }
    expected = {
        "quaternion": attitude.as_quat(canonical=True),
        "quaternion_wxyz": attitude.as_quat(canonical=True)[[3, 0, 1, 2]],
        "rotation_matrix": attitude.as_matrix(),
        "rotation_columns": attitude.as_matrix().T,
        "position": [3, 4, 5],
        "world_velocity": world,
        "world_goal": [4, 2, -3],
        "airframe_velocity": attitude.inv().apply(world),
        "airframe_goal": attitude.inv().apply([4, 2, -3]),
    }
    for name, term in FLIGHT_TERMS.items():
        term.fill(Situation(readings, (), (7, 6, 2)), out := np.zeros(term.shape, np.float32))
        np.testing.assert_allclose(out, expected[name], atol=1e-5, err_msg=name)


def test_a_drone_that_takes_thrust_offers_them_beside_its_gyro(tmp_path):
    file = write_linear(tmp_path / "p.onnx", np.eye(7, 4), action=action(names=NAMES))
    policy, example = on_a_drone(file, RATES | {"policy.inputs": ["quaternion", "body_rates"]})
    assert policy.evaluate(example).values.tolist() == [0, 0, 0, 1]


def echo(tmp_path, settings, **declared):
    """A drone's policy that gives its last action back."""
    file = write_linear(tmp_path / "p.onnx", np.eye(4), action=action(**declared))
    return on_a_drone(file, {"policy.inputs": "last_action"} | settings)


@pytest.mark.parametrize("term", ["last_action", "last_command"])
def test_after_a_hold_the_last_action_is_a_hover(tmp_path, term):
    policy, example = echo(tmp_path, RATES | {"policy.inputs": term}, names=NAMES)
    policy.evaluate(example)
    assert policy.evaluate(example._replace(setpoint=HOLD)).values == pytest.approx(HOLD[:4])


def test_the_files_names_give_the_order_and_the_scale_the_unit(tmp_path):
    declared = action(names=[*NAMES[1:], "thrust"], low=[-1, -1, -1, 0], high=[1] * 4)
    file = write_linear(tmp_path / "p.onnx", np.zeros((1, 4)), [1, 0, -1, 0.5], action=declared)
    settings = RATES | {"policy.inputs": "speed"}
    with pytest.raises(InputError, match=r"from 0 to 1 m/s².*policy.output.scale"):
        on_a_drone(file, settings)
    policy, example = on_a_drone(file, settings | {"policy.output.scale": [3, 3, 3, 20]})
    assert policy.evaluate(example).values.tolist() == [10, 3, 0, -3]


@pytest.mark.parametrize(
    ("settings", "names", "message"),
    [
        (RATES, (), "does not say what its values mean"),
        (RATES, ("forward", "left", "up", "yaw_rate"), "it gives velocities"),
        (RATES, ("c", "p", "q", "r"), "say which is which with policy.output.order"),
        ({}, NAMES, "set domain.rates"),
        ({"policy.output.order": NAMES}, (), "set domain.rates"),
    ],
)
def test_a_meaning_is_never_guessed(tmp_path, settings, names, message):
    with pytest.raises(InputError, match=message):
        echo(tmp_path, settings, names=names)


def test_no_order_makes_thrust_of_the_shipped_velocities():
    with pytest.raises(InputError, match="it gives velocities"):
        on_a_drone(SHIPPED / "uav.onnx", RATES | {"policy.output.order": NAMES})

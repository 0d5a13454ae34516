"""Importing networks that take images, against torch's and Pillow's own processing."""

import json

import numpy as np
import onnx
import pytest
from onnx import parser
from PIL import Image
from typer.testing import CliRunner

from twinpilot import Policy
from twinpilot.cli.app import app
from twinpilot.policies.network import Network
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing import images, parity

NAN, INF = np.nan, np.inf
# What both CUDA and TensorRT implement.
ON_GPUS = {
    *("Add", "Cast", "Concat", "Div", "Flatten", "Floor", "Gather", "Greater", "Identity", "IsNaN"),
    *("Less", "MatMul", "Max", "Min", "Mul", "Reciprocal", "Reshape", "Sub", "Sum", "Transpose"),
    *("Where", "Clip", "Constant", "Abs"),
}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


@pytest.fixture
def bring_in(tmp_path, out, monkeypatch):
    """Imports a network that gives back its input, so that a test sees every pixel."""
    monkeypatch.setattr(parity, "SYNTHETIC_CALLS_WITH_IMAGES", parity.MOST_SAMPLES + 4)

    def run(inputs, flags="", body="y = Flatten(x)", opset=17):
        header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
        model = parser.parse_model(f"{header} g ({inputs}) => (float[1,N] y) {{ {body} }}")
        onnx.save(model, tmp_path / "source.onnx")
        words = ["policy", "import", tmp_path / "source.onnx", "--out", out, "--json", "--force"]
        done = CliRunner().invoke(app, map(str, [*words, *flags.split()]), catch_exceptions=False)
        assert {node.op_type for node in onnx.load(out).graph.node} <= ON_GPUS
        return Policy(out), json.loads(done.stdout)

    return run


def depth_image(rows, columns):
    random = np.random.default_rng(1)
    image = random.uniform(0.05, 14, (rows, columns)).astype("f4")
    image.put(random.integers(image.size, size=image.size // 20), [NAN, -INF, INF])
    return image


def colour_image(rows, columns):
    return np.random.default_rng(2).integers(256, size=(rows, columns, 3), dtype=np.uint8)


@pytest.mark.parametrize("shape", ["1,2,3", "1,1,2,3", "N,2,3,1", "2,3"])
def test_an_input_named_depth_takes_the_raw_image_with_no_flag(bring_in, shape):
    policy, report = bring_in(f"float[{shape}] depth", body="y = Flatten<axis=0>(depth)")
    [part] = report["description"]["inputs"]
    assert (part["reading"], part["shape"]) == ("depth", [2, 3])
    assert policy.act([[NAN, -INF, INF], [0.5, 3, 25]]).tolist() == [0, 0, 10, 0.5, 3, 25]


@pytest.mark.parametrize(
    ("guard", "expected"),
    [
        ("z = Identity(depth)", [0, 0, 20, 20]),
        ("n = IsNaN(depth) z = Where(n, far, depth)", [20, 0, 20, 20]),
    ],
)
def test_special_values_that_the_network_sees_to_are_left_to_it(bring_in, guard, expected):
    limits = "near = Constant<value = float {0}>() far = Constant<value = float {20}>()"
    body = f"{limits} {guard} c = Clip(z, near, far) y = Flatten(c)"
    policy, _ = bring_in("float[1,2,2] depth", body=body)
    assert policy.act([[NAN, -INF], [INF, 25]]).tolist() == expected


def test_a_vector_named_depth_is_left_as_it_is(bring_in):
    _, report = bring_in("float[1,6] depth", body="y = Flatten(depth)")
    assert report["description"]["format_version"] == 1


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [0.5, 0.5, 4, 0.5, 2, 4]),
        ("--depth-fill=-1,0.25,0", [-1, 0.25, 0, 0.5, 2, 4]),
        ("--inverse-depth", [2, 2, 0.25, 2, 0.5, 0.25]),
        ("--inverse-depth --pixel-mean 1 --pixel-std 0.5", [2, 2, -1.5, 2, -1, -1.5]),
    ],
)
def test_depth_is_clipped_filled_inverted_and_normalised(bring_in, flags, expected):
    policy, _ = bring_in("float[1,2,3] x", f"--depth x --depth-range 0.5,4 {flags}", opset=9)
    for blank in (NAN, 0):
        assert policy.act([[blank, -INF, INF], [0.1, 2, 9]]).tolist() == expected


@pytest.mark.parametrize(
    ("flags", "expected"), [("", [3, 0, 10, 0]), ("--depth-range 0.5,4", [3, 0.5, 4, 0.5])]
)
def test_the_nearest_point_of_an_area_is_a_measured_one(bring_in, flags, expected):
    policy, _ = bring_in("float[1,2,2] x", f"--depth x --camera 6x2 --resize min {flags}")
    image = [[NAN, 0, 3, NAN, 0, NAN], [INF, NAN, 0, 2, -INF, NAN]]
    assert policy.act(image).tolist() == expected


@pytest.mark.parametrize("method", ["nearest", "bilinear", "area", "min"])
@pytest.mark.parametrize("crop", [(0, 0, 32, 24), (3, 2, 27, 17), (5, 1, 5, 4)])
def test_cropping_and_resizing_are_as_in_torch(bring_in, method, crop):
    torch = pytest.importorskip("torch")
    left, top, width, height = crop
    flags = f"--camera 32x24 --crop {left},{top},{width},{height} --resize {method}"
    flags += " --depth-range 0.2,10 --depth-fill 0.2,0.2,10"
    policy, _ = bring_in("float[1,1,6,8] x", f"--depth x {flags}")
    image = depth_image(24, 32)
    cropped = torch.tensor(image)[None, None, top : top + height, left : left + width]
    clean = cropped.nan_to_num(0.2).clamp(0.2, 10)
    if method == "min":
        expected = -torch.nn.functional.adaptive_max_pool2d(-clean, (6, 8))
    else:
        expected = torch.nn.functional.interpolate(clean, (6, 8), mode=method)
    np.testing.assert_allclose(policy.act(image), expected.ravel(), atol=2e-5)


def test_colour_is_reordered_normalised_by_channel_and_laid_out(bring_in):
    image, flags = colour_image(4, 5), "--image x --bgr --pixel-mean 1,2,3 --pixel-std 255"
    expected = (image[..., ::-1] - np.float32([1, 2, 3])) / 255
    policy, report = bring_in("float[1,3,4,5] x", flags)
    assert report["description"]["inputs"][0]["dtype"] == "uint8"
    np.testing.assert_allclose(policy.act(image), expected.transpose(2, 0, 1).ravel(), atol=1e-6)
    policy, _ = bring_in("float[1,4,5,3] x", flags)
    np.testing.assert_allclose(policy.act(image), expected.ravel(), atol=1e-6)


def test_a_network_of_bytes_gets_the_grey_that_pillow_gives(bring_in):
    body = "z = Cast<to=1>(x) y = Flatten(z)"
    policy, _ = bring_in("uint8[1,1,4,5] x", "--image x --camera 5x4x3", body)
    image = colour_image(4, 5)
    assert policy.act(image).tolist() == np.ravel(Image.fromarray(image).convert("L")).tolist()


def test_a_grey_camera_fills_all_three_channels(bring_in):
    policy, _ = bring_in("float[1,3,2,2] x", "--image x --camera 2x2x1")
    assert policy.act(np.uint8([[[1], [2]], [[3], [4]]])).tolist() == [1, 2, 3, 4] * 3


@pytest.mark.parametrize(("shape", "axis"), [("1,2,4,6", 0), ("1,4,6,2", 2), ("1,2,1,4,6", 0)])
@pytest.mark.parametrize("repeats", [False, True])
def test_frames_are_stacked_after_scaling_and_other_inputs_are_not(bring_in, shape, axis, repeats):
    policy, _ = bring_in(
        f"float[{shape}] depth, float[1,2] speed",
        "--frames 2 --pixel-mean 1" + " --repeat-first" * repeats,
        "z = Flatten(depth) y = Concat<axis=1>(z, speed)",
    )
    first, second = np.arange(48.0).reshape(2, 4, 6)
    for _ in range(2):
        policy.reset()
        for before, now in [(first - 1 if repeats else 0 * first, first), (first - 1, second)]:
            expected = [*np.stack([before, now - 1], axis).ravel(), 7, 8]
            assert policy.act({"depth": now, "speed": [7, 8]}).tolist() == expected


def test_depth_and_colour_each_have_their_own_scale(bring_in):
    policy, _ = bring_in(
        "float[1,2,2] depth, float[1,2,2] x",
        "--image x --pixel-std depth=10 --pixel-std x=255",
        "z = Add(depth, x) y = Flatten(z)",
    )
    given = {"depth": np.full((2, 2), 5.0), "x": np.full((2, 2, 1), 255, np.uint8)}
    assert policy.act(given).tolist() == [1.5] * 4


def test_samples_of_a_large_camera_are_small_and_hold_every_special_value(bring_in, out):
    bring_in("float[1,6,8] x", "--depth x --camera 640x480 --resize nearest")
    assert out.stat().st_size < 100_000
    samples = Network(out).description.samples.inputs["x"].array()
    assert all(test(samples).any() for test in (np.isnan, np.isneginf, np.isposinf))


def test_real_observations_are_raw_images(bring_in, tmp_path):
    np.save(tmp_path / "seen.npy", [depth_image(8, 12)] * 3)
    flags = f"--depth x --camera 12x8 --resize area --observations {tmp_path / 'seen.npy'}"
    _, report = bring_in("float[1,4,6] x", flags)
    assert report["parity"]["calls"] == parity.SYNTHETIC_CALLS_WITH_IMAGES + 3


def test_a_wrong_pixel_fails_even_if_the_network_ignores_it(bring_in, monkeypatch, out):
    monkeypatch.setattr(images, "INFINITE_M", 20)
    with pytest.raises(RunError, match="pixels of 'x' differ"):
        bring_in("float[1,4,6] x", "--depth x", "z = Sub(x, x) y = Flatten(z)")
    assert not out.exists()


@pytest.mark.parametrize(
    ("shape", "flags", "message"),
    [
        ("1,4,6", "--camera 12x8", "--camera needs --depth NAME or --image NAME"),
        ("1,4,6", "--depth y", "no input 'y'"),
        ("1,4,6", "--depth x --image x", "the same input"),
        ("1,24", "--depth x", r"\[24\], which is not a depth image"),
        ("1,4,5,6", "--depth x", "give their number with --frames"),
        ("1,4,6", "--depth x --camera 12x8", "is 6x4 and is made from 12x8 pixels"),
        ("1,4,6", "--image x --camera 12x8 --resize min", r"nearest\|bilinear\|area$"),
        ("1,4,6", "--depth x --camera 12,8", "such as 640x480"),
        ("1,4,6", "--depth x --camera 9000x9000", "at most 4,194,304 values"),
        ("1,4,6", "--depth x --camera 12x8 --crop 7,0,6,4", "does not lie within"),
        ("1,4,6", "--depth x --crop 0,0,6,4", "--crop needs --camera"),
        ("1,4,6", "--depth x --inverse-depth", "above 0"),
        ("1,4,6", "--depth x --depth-range 5,1", "NEAR below FAR"),
        ("1,4,6", "--depth x --depth-fill 1", "NaN, -Inf and"),
        ("1,4,6", "--depth x --pixel-std 0", "cannot be 0"),
        ("1,4,6", "--depth x --pixel-mean 1,2,3", "has 3 values"),
        ("1,4,6", "--depth x --pixel-mean y=1", "NAME one of x"),
        ("1,4,6", "--depth x --bgr", "--bgr needs --image NAME"),
        ("1,4,6", "--image x --bgr", "is grey"),
        ("1,4,6", "--depth x --frames 2 --history 2", "not both"),
    ],
)
def test_flags_that_do_not_fit_are_refused(bring_in, shape, flags, message):
    with pytest.raises(InputError, match=message):
        bring_in(f"float[{shape}] x", flags)

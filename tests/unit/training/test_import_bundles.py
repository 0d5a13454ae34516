"""Importing LEAPP bundles: one that the real leapp wrote, changed copies of it, and fresh ones."""

import hashlib
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
import yaml
from onnx import parser
from safetensors.numpy import save_file
from support import TESTS

from twinpilot import Policy
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing import parity
from twinpilot.training.importing.importer import import_policy
from twinpilot.training.importing.source import Options

INITIAL = "walker_initial_values.safetensors"
STILL = {"joint_pos": [0.0, 0.0], "command": [0.0, 0.0, 0.0]}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(TESTS / "samples/leapp", tmp_path / "moved here")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


@pytest.fixture
def bring_in(out, monkeypatch):
    monkeypatch.setattr(parity, "SYNTHETIC_CALLS", 40)
    return lambda path, **flags: import_policy(str(path), out, Options(**flags), print)


@contextmanager
def edited(folder):
    fields = yaml.safe_load((folder / "walker.yaml").read_text())
    yield fields
    (folder / "walker.yaml").write_text(yaml.safe_dump(fields, sort_keys=False))


def replace_text(folder, old, new):
    text = (folder / "walker.yaml").read_text()
    assert old in text
    (folder / "walker.yaml").write_text(text.replace(old, new, 1))


def assert_acts_as_its_source(out):
    from support.bundles import KD, KP, Walker

    policy, source, random = Policy(out), Walker(), np.random.default_rng(3)
    for _ in range(2):
        for _ in range(100):
            given = {"joint_pos": random.normal(size=2), "command": random.normal(size=3)}
            np.testing.assert_allclose(policy.act(given), source.act(**given), atol=1e-5)
        policy.reset()
        source.reset()
    assert {name: each.tolist() for name, each in policy.outputs.items()} == {"kp": KP, "kd": KD}


def test_a_stored_bundle_acts_as_its_source_from_the_first_step(bring_in, folder, out):
    pytest.importorskip("torch")
    bring_in(folder)
    assert_acts_as_its_source(out)
    onnx.checker.check_model(out, full_check=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "backends", [("onnx",) * 3, ("jit", "jit-trace", "jit"), ("onnx", "jit", "pt2"), ("pt2",) * 3]
)
def test_a_bundle_from_the_real_leapp_acts_as_its_source(bring_in, tmp_path, out, backends):
    pytest.importorskip("leapp")
    from support.bundles import export

    export(tmp_path / "walker", backends)
    bring_in(tmp_path / "walker")
    assert_acts_as_its_source(out)


def test_names_kinds_rate_and_everything_else_are_kept(bring_in, folder):
    with edited(folder) as fields:
        fields["pipeline"]["configs"]["robot"] = "biped"
    description = bring_in(folder / "walker.yaml").description
    joints = ("hip", "knee")
    assert [(part.name, part.quantity, part.names) for part in description.inputs] == [
        ("joint_pos", "state/joint/position", joints),
        ("command", None, ()),
    ]
    action = description.action
    assert (action.quantity, action.names) == ("target/joint/position", joints)
    assert [(part.name, part.names) for part in description.outputs] == [
        ("kp", joints),
        ("kd", joints),
    ]
    assert (description.period_s, description.origin["bundle"]) == (0.02, fields)
    assert bring_in(folder, period=0.1).description.period_s == 0.1


@pytest.mark.slow
def test_it_needs_neither_leapp_nor_torch(folder, out):
    code = "import sys; sys.modules['torch'] = sys.modules['leapp'] = None; "
    code += "from twinpilot.cli.main import main; main()"
    command = [sys.executable, "-c", code, "policy", "import", folder, "--out", out]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "continuous [2] hip, knee" in done.stdout, done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("path", [r".\think.onnx", r"C:\runs\think.onnx", "/runs/think.onnx"])
def test_a_bundle_as_another_computer_saved_it_acts_alike(bring_in, folder, out, encoding, path):
    bring_in(folder)
    expected = Policy(out).act(STILL)
    replace_text(folder, "think.onnx", path)
    replace_text(folder, "[1, 7]", "'[1, 7]'")
    file = folder / "walker.yaml"
    file.write_text(file.read_text(), encoding, newline="\r\n")
    (folder / "env.yaml").write_text("seed: 1")
    (folder / "._walker.yaml").write_bytes(b"\0\5pipeline:")
    bring_in(folder)
    assert Policy(out).act(STILL).tolist() == expected.tolist()


def test_a_lone_graph_is_refused_unless_its_state_starts_at_zero(bring_in, folder):
    shutil.copy(folder / "think.onnx", folder / "renamed.onnx")
    for name in ("think.onnx", "renamed.onnx"):
        with pytest.raises(InputError, match="alone would lose the initial 'hidden_in'"):
            bring_in(folder / name)
    save_file({"think/hidden_in": np.zeros((1, 4), "f4")}, folder / INITIAL)
    assert bring_in(folder / "think.onnx").description.format_version == 1


def one_graph(folder, graph, inputs, outputs, **pipeline):
    """Replace the bundle with one of a single graph, whose ports are given as in its YAML."""
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {graph}')
    onnx.save(model, folder / "g.onnx")
    digest = hashlib.sha256((folder / "g.onnx").read_bytes()).hexdigest()
    parameters = {"model_path": "g.onnx", "sha256sum": digest, "backend": "onnx"}
    with edited(folder) as fields:
        fields["models"] = {"g": {"inputs": inputs, "outputs": outputs, "parameters": parameters}}
        fields["pipeline"] = {"inputs": {"g": ["x"]}, "outputs": {"g": ["y"]}, **pipeline}


def port(name, *shape, dtype="float32", **more):
    return {"name": name, "dtype": dtype, "shape": list(shape), **more}


@pytest.mark.parametrize("shape", [(3, 2), (1, 3, 2)])
def test_a_temporal_axis_is_a_chunk_with_its_own_period(bring_in, folder, out, shape):
    labels = {"element_names": ["__temporal_axis__", ["a", "b"]], "temporal_period_ms": 40}
    graph = f"(float{list(shape)} x) => (float{list(shape)} y) {{ y = Neg(x) }}"
    ports = [port("x", *shape, **labels)], [port("y", *shape, **labels)]
    one_graph(folder, graph, *ports, configs={"frequency": 10})
    description, _, notes = bring_in(folder, scale=(1, 10))
    assert (description.chunk, description.period_s) == (3, 0.04)
    assert description.action.names == ("a", "b")
    assert description.inputs[0].names == ("0/a", "0/b", "1/a", "1/b", "2/a", "2/b")
    assert "frequency of 10 Hz" in notes[0]
    assert Policy(out).act([[1, 2], [3, 4], [5, 6]]).tolist() == [[-1, -20], [-3, -40], [-5, -60]]


def test_state_may_be_a_counter_and_an_output_may_be_named_as_an_input(bring_in, folder, out):
    graph = """(float[1,2] x, int64 n) => (float[1,2] y, int64 m, float[1,2] z) <int64 one = {1}>
        { m = Add(n, one) f = Cast<to=1>(n) y = Mul(x, f) z = Neg(x) }"""
    inputs = [port("x", 1, 2), port("n", dtype="int64")]
    outputs = [port("y", 1, 2), port("m", dtype="int64"), port("x", 1, 2)]
    wiring = {"feedback_flow": {"g/m": ["g/n"]}, "initial_values": INITIAL}
    one_graph(folder, graph, inputs, outputs, **wiring)
    replace_text(folder, "- y\n", "- y\n    - x\n")
    save_file({"g/n": np.array(5)}, folder / INITIAL)
    with pytest.raises(InputError, match=r"Candidates: g/y \[1, 2\], g/x \[1, 2\]"):
        bring_in(folder)
    bring_in(folder, output="y")
    policy = Policy(out)
    assert [policy.act([1, 2]).tolist() for _ in range(2)] == [[5, 10], [6, 12]]
    assert [each.tolist() for each in policy.outputs.values()] == [[-1, -2]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("models:", "graphs:", "not a LEAPP bundle's YAML"),
        ("backend: onnx", "backend: trt", r"observe.parameters.backend' cannot .* is 'trt'"),
        ("warp_segments: 0", "warp_segments: 1", "'observe' runs Warp kernels"),
        ("float32", "bfloat16", r"inputs.0.dtype' cannot be imported"),
        ("  data_flow:", "  delays: 1\n  data_flow:", "'pipeline.delays' cannot be imported"),
        ("sha256sum: ", "sha256sum: a", "observe.onnx does not have the bundle's sha256sum"),
        ("frequency: 50", "frequency: 0", "frequency"),
        ("[drive/action]", "[]", "feeds 'drive/action' 0 times"),
        ("[drive/action]", "[drive/act]", "'drive/act', which is no graph's input"),
        ("think/hidden_out:", "think/h:", "'think/h', which is no graph's output"),
        ("[targets, kp, kd]", "[targets, ki]", "'drive/ki', which is no graph's output"),
        ("name: command", "name: joint_pos", "among its graph's inputs twice"),
        ("[1, 7]", "[1, 8]", r"\(1, 8\), but feeds 'think/observation'"),
        ("[1, 3]", "[1, 4]", r"graph 'observe' \(observe.onnx\): it cannot run"),
        ("[1, 3]", "[4096, 4096]", "at most 16,777,216 values in all"),
        (
            "position\n      element_names: [[hip, knee]]\n    - name: kp",
            "position\n      element_names: [[hip]]\n    - name: kp",
            "element_names of 'targets' do not fit",
        ),
        (INITIAL, "lost.safetensors", "lost.safetensors is not in the bundle's folder"),
        (INITIAL, "think.onnx", "think.onnx is cut off, or is not safetensors"),
        ("models:", "#" * 140_000 + "\nmodels:", "at most 128 KiB"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_kept_is_refused_by_name(bring_in, folder, out, old, new, message):
    replace_text(folder, old, new)
    with pytest.raises(InputError, match=message):
        bring_in(folder)
    assert not out.exists()


@pytest.mark.parametrize(
    ("name", "message"), [("think/h", "not fed back"), ("observe/last_action", r"shape \(1, 4\)")]
)
def test_an_initial_value_that_fits_no_state_is_refused(bring_in, folder, name, message):
    save_file({name: np.ones((1, 4), "f4")}, folder / INITIAL)
    with pytest.raises(InputError, match=message):
        bring_in(folder)


def test_nothing_outside_the_folder_is_read(bring_in, folder):
    outside = (folder / "think.onnx").rename(folder.parent / "think.onnx")
    replace_text(folder, "think.onnx", "../think.onnx")
    with pytest.raises(InputError, match="is not in the bundle's folder"):
        bring_in(folder)
    (folder / "think.onnx").symlink_to(outside)
    with pytest.raises(InputError, match="links to outside"):
        bring_in(folder)


def test_no_file_of_the_bundle_is_overwritten(folder):
    for name in ("think.onnx", "walker.yaml", INITIAL):
        with pytest.raises(InputError, match="would overwrite"):
            import_policy(str(folder), folder / name, Options(), print)


def test_a_folder_has_to_hold_one_bundle(bring_in, folder):
    with pytest.raises(InputError, match="it has none"):
        bring_in(folder.parent)
    shutil.copy(folder / "walker.yaml", folder / "old.yaml")
    with pytest.raises(InputError, match=r"it has old\.yaml, walker\.yaml"):
        bring_in(folder)

"""Importing ONNX from elsewhere, and the flags that every source shares."""

import hashlib
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from typer.testing import CliRunner

from twinpilot import Policy
from twinpilot.cli.app import app
from twinpilot.config.building import build_domain, build_policy
from twinpilot.config.loading import load_scenario
from twinpilot.policies.network import Network
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.graph import Graph

ECHO = "(float[1,6] obs) => (float[1,6] y) { y = Identity(obs) }"
SAMPLED = """{
    version = Constant<value = float[1] {2}>()
    mean = Tanh(obs)
    noise = RandomNormalLike(mean)
    drawn = Add(mean, noise)
}"""


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.onnx"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


@pytest.fixture
def bring_in(source, out):
    def run(graph, *flags, opset=17):
        if graph is not None:
            header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
            onnx.save(parser.parse_model(f"{header} g {graph}"), source)
        words = ["policy", "import", source, "--out", out, "--json", "--force", *flags]
        return json.loads(CliRunner().invoke(app, map(str, words), catch_exceptions=False).stdout)

    return run


def uncertainty(network, observation):
    network.inputs["obs"][:] = observation
    network.run()
    return network.uncertainty[0]


def test_the_file_says_where_it_came_from_and_carries_samples(bring_in, source, out):
    report = bring_in(ECHO, "--rate", 50)
    assert report["parity"]["calls"] >= 1000
    description = Network(out).description
    assert description.origin == {
        "source": "source.onnx",
        "sha256": hashlib.sha256(source.read_bytes()).hexdigest(),
        "algorithm": "ONNX",
        "flags": {"--period": 0.02},
    }
    assert (description.period_s, description.uncertainty_output) == (0.02, None)
    assert (description.samples.outputs.shape, description.samples.resets) == ((32, 6), (0, 16))
    onnx.checker.check_model(out, full_check=True)


def test_it_needs_no_torch(bring_in, source, out):
    bring_in(ECHO)
    code = "import sys; sys.modules['torch'] = None; from twinpilot.cli.main import main; main()"
    command = [sys.executable, "-c", code, "policy", "import", source, "--out", out, "--force"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "largest difference 0" in done.stdout


def test_weights_in_a_side_file_are_brought_inside(bring_in, source, out):
    bring_in(ECHO)
    model = onnx.load(source)
    model.graph.node[0].op_type = "Add"
    model.graph.node[0].input.append("bias")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(6, "f4"), "bias"))
    side = source.with_suffix(".onnx.data")
    onnx.save(model, source, save_as_external_data=True, location=side.name, size_threshold=0)
    bring_in(None)
    side.write_bytes(b"1234")
    with pytest.raises(InputError, match="side file with its weights is cut off"):
        bring_in(None)
    side.unlink()
    with pytest.raises(InputError, match=r"source\.onnx\.data, which is missing"):
        bring_in(None)
    assert Policy(out).act(np.zeros(6)).tolist() == [1] * 6


def recurrent(h_in, c_in, h_out, c_out):
    return f"""(float[1,2] obs, float[1,N,2] {h_in}, float[1,N,2] {c_in})
        => (float[1,1,2] {c_out}, float[1,1,2] {h_out}, float[1,2] y) {{
        {h_out} = Add({h_in}, obs)
        {c_out} = Identity({h_in})
        y = Flatten({c_in})
    }}"""


@pytest.mark.parametrize(
    ("names", "flags"),
    [("h_in c_in h_out c_out", ""), ("h0 c0 hn cn", ""), ("a b c d", "--state a=c --state b=d")],
)
def test_state_is_carried_and_reset(bring_in, out, names, flags):
    bring_in(recurrent(*names.split()), *flags.split())
    policy = Policy(out)
    for _ in range(2):
        assert [policy.act([1, 1])[0] for _ in range(4)] == [0, 0, 1, 2]
        policy.reset()


def test_ambiguity_names_the_candidates_and_the_flag(bring_in):
    with pytest.raises(InputError, match=r"--state IN=OUT.*a=d, a=c, b=d, b=c"):
        bring_in(recurrent(*"abcd"))
    two = "(float[1,2] obs) => (float[1,2] a, float[1,2] b) { a = Tanh(obs) b = Relu(obs) }"
    with pytest.raises(InputError, match=r"--output NAME.*a \[1, 2\], b \[1, 2\]"):
        bring_in(two)
    bring_in(two, "--output", "b")


def test_dummy_state_is_dropped_and_logits_are_grouped(bring_in, out):
    graph = """(float[N,4] obs, float[N] state_ins) => (float[N,4] output, float[N] state_outs)
        { output = Neg(obs) state_outs = Identity(state_ins) }"""
    assert bring_in(graph, "--groups", "2,2")["description"]["state"] == []
    assert Policy(out).act([1, 0, 0, 1]).tolist() == [1, 0]


def test_a_graph_that_samples_is_reported_and_goes_on_sampling(bring_in, out):
    report = bring_in(
        f"(float[N,2] obs) => (float[1] version, float[N,2] drawn) {SAMPLED}", opset=9
    )
    assert report["description"]["stochastic"]
    policy = Policy(out)
    assert not np.array_equal(policy.act([0, 0]), policy.act([0, 0]))
    assert not any(each.name == "seed" for n in onnx.load(out).graph.node for each in n.attribute)


def test_an_output_that_is_not_sampled_is_preferred(bring_in):
    graph = f"(float[N,2] obs) => (float[N,2] drawn, float[N,2] mean) {SAMPLED}"
    assert not bring_in(graph)["description"]["stochastic"]
    assert "try --output mean" in str(bring_in(graph, "--output", "drawn")["notes"])


def test_other_types_and_a_missing_batch_axis_are_adapted(bring_in, out):
    bring_in("(double[3] obs) => (double[3] y) { y = Neg(obs) }")
    assert Policy(out).act([1, 2, 3]).tolist() == [-1, -2, -3]


def test_an_open_size_needs_the_shape(bring_in):
    graph = "(float[N,M] obs) => (float[N,M] y) { y = Neg(obs) }"
    with pytest.raises(InputError, match="--shape obs="):
        bring_in(graph)
    assert bring_in(graph, "--shape", 5)["description"]["action"]["shape"] == [5]


@pytest.mark.parametrize("opset", [9, 18])
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [0, 0, 1, 2, 3, 4]),
        ("--newest-first", [3, 4, 1, 2, 0, 0]),
        ("--repeat-first", [1, 2, 1, 2, 3, 4]),
        ("--history-terms 1,1", [0, 1, 3, 0, 2, 4]),
    ],
)
def test_history(bring_in, out, flags, expected, opset):
    bring_in(ECHO, "--history", 3, *flags.split(), opset=opset)
    policy = Policy(out)
    for _ in range(2):
        policy.act([1, 2])
        assert policy.act([3, 4]).tolist() == expected
        policy.reset()


def test_scale_then_offset_then_clip(bring_in, out):
    report = bring_in(ECHO, "--scale", -2, "--offset", "0,1,2,3,4,5", "--clip", "-1,2")
    assert Policy(out).act(np.ones(6)).tolist() == [-1, -1, 0, 1, 2, 2]
    action = report["description"]["action"]
    assert (action["low"], action["high"]) == ([-1] * 6, [2] * 6)


@pytest.mark.parametrize("opset", [9, 18])
@pytest.mark.parametrize("flags", ["--discrete", "--groups 3,3", "--groups 2,4"])
def test_entropy_runs_from_0_to_1(bring_in, out, flags, opset):
    bring_in(ECHO, *flags.split(), opset=opset)
    network = Network(out)
    assert uncertainty(network, np.zeros(6)) == pytest.approx(1, abs=1e-5)
    assert uncertainty(network, [200, 0, 0, 100, 0, 0]) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("flags", [[], ["--discrete"]])
def test_uncertainty_is_calibrated_on_real_observations(bring_in, out, tmp_path, flags):
    real = np.random.default_rng(0).normal(5, [1, 2, 3, 4, 5, 0], (1000, 6))
    np.save(tmp_path / "seen.npy", real)
    assert (
        bring_in(ECHO, "--observations", tmp_path / "seen.npy", *flags)["parity"]["calls"] == 2000
    )
    network = Network(out)
    assert 0.005 < np.mean([uncertainty(network, row) > 1 for row in real]) < 0.025
    assert uncertainty(network, [25, 5, 5, 5, 5, 5]) > 3
    np.save(tmp_path / "seen.npy", real.T)
    with pytest.raises(InputError, match=r"rows of shape \(6,\)"):
        bring_in(ECHO, "--observations", tmp_path / "seen.npy")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rate 0", "positive"),
        ("--rate 1 --period 1", "not both"),
        ("--clip 2,1", "LOW below HIGH"),
        ("--scale nan", "finite numbers"),
        ("--scale 1,2", "needs 1 or 6"),
        ("--groups 2,2", "gives 6 logits"),
        ("--discrete --scale 2", "do not apply to logits"),
        ("--history 4", "does not divide"),
        ("--newest-first", "needs --history"),
        ("--output z", "choose from y"),
        ("--state obs", "IN=OUT"),
        ("--vec-normalize x.pkl", "does not apply"),
        ("--observations missing.npy", "cannot read missing.npy"),
    ],
)
def test_bad_flags(bring_in, out, flags, message):
    with pytest.raises(InputError, match=message):
        bring_in(ECHO, *flags.split())
    assert not out.exists()


def test_a_failed_import_leaves_the_old_file(bring_in, source, out, monkeypatch):
    bring_in(ECHO)
    before = out.read_bytes()
    monkeypatch.setattr(Graph, "clip", lambda self, tensor, low, high: tensor)
    with pytest.raises(RunError, match="differs from its source"):
        bring_in(ECHO, "--clip", "-1,1")
    with pytest.raises(InputError, match="would overwrite"):
        bring_in(None, "--out", source)
    source.write_bytes(source.read_bytes()[:40])
    with pytest.raises(InputError, match="cut off"):
        bring_in(None)
    assert out.read_bytes() == before
    assert sorted(out.parent.iterdir()) == [out, source]


@pytest.mark.parametrize(
    ("outputs", "nodes"),
    [
        ("int64[1] y", "y = ArgMax<axis=1, keepdims=0>(obs)"),
        ("float[1,1] y", "p = Softmax(obs) i = ArgMax<axis=-1>(p) y = Cast<to=1>(i)"),
        ("int64 y", "p = LogSoftmax(obs) i = ArgMax<axis=1>(p) y = Squeeze(i)"),
        ("int64[1,1] y", "cost = Neg(obs) y = ArgMin<axis=1>(cost)"),
        ("int64[1,1] y", "k = Constant<value = int64[1] {1}>() top, y = TopK(obs, k)"),
        (
            "float[1,1] n7, int32[1,1] y",
            "n7 = ReduceMax(obs) drawn = Multinomial(obs) y = Transpose(drawn)",
        ),
        (
            "float[1,1] n7, int64[1,1] y, float[1,6] probabilities",
            "n7 = ReduceMax(obs) probabilities = Softmax(obs) y = ArgMax<axis=1>(obs)",
        ),
    ],
)
def test_a_graph_that_ends_in_its_choice_gives_logits(bring_in, out, outputs, nodes):
    action = bring_in(f"(float[1,6] obs) => ({outputs}) {{ {nodes} }}")["description"]["action"]
    assert (action["kind"], action["output"], len(action["names"])) == ("discrete", "y", 6)
    assert Policy(out).act([0, 1, 0, 0, 3, 2]) == 4
    assert uncertainty(Network(out), [0, 0, 30, 0, 0, 0]) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("flags", [[], ["--discrete"]])
def test_a_choice_drives_the_highway(bring_in, out, flags):
    graph = """(float[1,5,5] obs) => (int64[1] action)
        { row = ReduceMean<axes=[1], keepdims=0>(obs) action = ArgMax<axis=1, keepdims=0>(row) }"""
    bring_in(graph, *flags)
    scenario = load_scenario("highway", {"policy.file": str(out)})
    domain = build_domain(scenario)
    assert build_policy(scenario, domain).evaluate(domain.example()).values.shape == (5,)


def test_several_choices_are_groups_and_a_scaled_one_is_a_number(bring_in, out):
    graph = """(float[1,2] a, float[1,3] b) => (int64[1,2] y)
        { i = ArgMax<axis=1>(a) j = ArgMax<axis=1>(b) y = Concat<axis=1>(i, j) }"""
    observation = {"a": [0, 1], "b": [0, 0, 1]}
    assert bring_in(graph)["description"]["action"]["groups"] == [2, 3]
    assert Policy(out).act(observation).tolist() == [1, 2]
    bring_in(graph, "--scale", 0.5)
    assert Policy(out).act(observation).tolist() == [0.5, 1]
    with pytest.raises(InputError, match=r"among \[2, 3\] already"):
        bring_in(graph, "--groups", "3,2")


def test_a_choice_that_logits_cannot_give_is_refused(bring_in):
    graph = """(float[1,6] obs) => (int64[1,1] y)
        { tied = Sign(obs) y = ArgMax<axis=1, select_last_index=1>(tied) }"""
    with pytest.raises(RunError, match="not always the first of its largest scores"):
        bring_in(graph)


def test_what_an_output_means_is_declared_and_not_read_from_its_name(bring_in, out):
    graph = """(float[1,3] obs) => (float[1,4] motor)
        { picks = Constant<value = int64[4] {0, 1, 2, 0}>() motor = Gather<axis=1>(obs, picks) }"""
    scenario = load_scenario("px4", {"policy.file": str(out), "policy.inputs": "body_goal"})
    domain = build_domain(scenario)
    bring_in(graph)
    values = build_policy(scenario, domain).evaluate(domain.example()._replace(goal=())).values
    assert values.tolist() == [5, 0, 0, 5]
    for names, message in [
        ("thrust,roll_rate,pitch_rate,yaw_rate", "it gives thrust, and this vehicle takes veloc"),
        ("rpm_1,rpm_2,rpm_3,rpm_4", "it gives rpm_1, .* and the domain takes forward, "),
    ]:
        bring_in(graph, "--names", names)
        with pytest.raises(InputError, match=message):
            build_policy(scenario, domain)


@pytest.mark.parametrize(
    ("state", "after", "weights", "flags"),
    [
        ("h_in", "h_out", "", []),
        ("h_in", "h_out", ", float[1] w, float[1,2] b", []),  # every weight is listed as an input
        ("memory", "later", "", ["--state", "memory=later"]),
        ("memory", "later", ", float[1] w, float[1,2] b", ["--state", "memory=later"]),
    ],
)
def test_state_with_an_initializer_starts_from_it(bring_in, out, state, after, weights, flags):
    graph = f"""(float[1,2] obs, float[1,2] {state}{weights}) => (float[1,4] y, float[1,2] {after})
        <float[1,2] {state} = {{5, 7}}, float[1] w = {{2}}, float[1,2] b = {{1, 1}}> {{
        scaled = Mul(obs, w)
        {after} = Add({state}, scaled)
        y = Concat<axis = 1>({after}, b)
    }}"""
    bring_in(graph, *flags)
    policy = Policy(out)
    for _ in range(2):
        assert [policy.act([1, 2]).tolist() for _ in range(2)] == [[7, 11, 1, 1], [9, 15, 1, 1]]
        policy.reset()


def test_a_choice_is_made_from_the_initial_state(bring_in, out):
    bring_in("""(float[1,2] obs, float[1,2] h_in) => (int64[1,1] y, float[1,2] h_out)
        <float[1,2] h_in = {0, 9}> { h_out = Add(h_in, obs) y = ArgMax<axis = 1>(h_out) }""")
    assert Policy(out).act([1, 0]) == 1


def test_an_action_has_names_only_if_they_are_declared(bring_in):
    graph = "(float[1,2] obs) => (float[1,2] thrust) { thrust = Neg(obs) }"
    assert "names" not in bring_in(graph)["description"]["action"]
    described = bring_in(graph, "--names", "thrust, yaw_rate", "--scale", 2)["description"]
    assert described["action"]["names"] == ["thrust", "yaw_rate"]
    assert described["format_version"] == 2


@pytest.mark.parametrize("shape", ["1,6", "1,3,2", "3,2"])
def test_a_chunk_is_scaled_and_named_action_by_action(bring_in, out, shape):
    graph = f"""(float[1,6] obs) => (float[{shape}] y)
        <int64[{shape.count(",") + 1}] s = {{{shape}}}> {{ y = Reshape(obs, s) }}"""
    report = bring_in(graph, "--chunk", 3, "--names", "a,b", "--scale", "1,10", "--clip", "0,40")
    action = report["description"]["action"]
    assert (action["shape"], action["chunk"], action["high"]) == ([2], 3, [40, 40])
    assert Policy(out).act(np.arange(6)).tolist() == [[0, 10], [2, 30], [4, 40]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--names a,b", "2 names for an action of 6 values; if that is several actions"),
        ("--names a,a", "different names"),
        ("--chunk 4", "is not 4 actions"),
        ("--chunk 2 --discrete", "do not apply to logits"),
    ],
)
def test_names_or_a_chunk_that_do_not_fit_are_refused(bring_in, flags, message):
    with pytest.raises(InputError, match=message):
        bring_in(ECHO, *flags.split())

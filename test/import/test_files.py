"""Files as people save them, limits, and what a refusal says."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from command import BUILD
from graphs import floats, parse
from onnx import TensorProto, helper
from runner import CallError, RefusedError

ADD = "(float[n, 300] x) => (float[n, 300] y) { y = Add(x, w) }"
X, W = floats(2, 300), floats(300)


def save_with_external_data(folder, location="weights.bin", **entries):
    model = parse(ADD, w=W)
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("offset", [0, 1, 2, 4099])
def test_external_data_at_any_alignment(runner, target, tmp_path, offset):
    model = save_with_external_data(tmp_path / "modèle", offset=offset)
    (model.parent / "weights.bin").write_bytes(bytes(offset) + W.tobytes())
    np.testing.assert_array_equal(runner.run(model, {"x": X}, target)[0], X + W)


def test_external_data_in_a_download_cache(runner, tmp_path):
    model = save_with_external_data(tmp_path / "blobs")
    (tmp_path / "blobs" / "1234").write_bytes(W.tobytes())
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(model)
    (snapshot / "weights.bin").symlink_to("../blobs/1234")
    np.testing.assert_array_equal(runner.run(snapshot / "model.onnx", {"x": X})[0], X + W)


@pytest.mark.parametrize("location", ["../other.bin", "a/../../other.bin", "link", "absolute"])
def test_external_data_outside_the_folder_is_refused(runner, tmp_path, location):
    other = tmp_path / "other.bin"
    other.write_bytes(W.tobytes())
    model = save_with_external_data(
        tmp_path / "model", other if location == "absolute" else location
    )
    (model.parent / "link").symlink_to(other)
    with pytest.raises(RefusedError, match=r"initializer 'w'.*outside the model's folder"):
        runner.text(model)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, "'absent.bin' cannot be read: No such file"),
        ({"offset": 4}, "ends past the 1200 bytes of 'weights.bin'"),
        ({"offset": -4}, "has the offset '-4'"),
        ({"length": 8}, "needs 1200 bytes, but it holds 8"),
    ],
)
def test_broken_external_data(runner, tmp_path, entries, message):
    (tmp_path / "weights.bin").write_bytes(W.tobytes())
    with pytest.raises(RefusedError, match=message):
        runner.text(save_with_external_data(tmp_path, **entries))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"", "holds no graph"),
        (b"<!DOCTYPE html><html></html>", "not an ONNX model"),
        (parse(ADD, w=W).SerializeToString()[:600], "cut short"),
        (parse(ADD, opset=6, w=W), "opset is 6, but only 7 to"),
        (parse(ADD, opset=99, w=W), "opset is 99"),
        (parse(ADD), "nothing gives the tensor 'w'"),
        (parse("(float x) => (y) { y = Add(x, z) z = Neg(y) }"), "depends on itself"),
        (parse("(float x) => (y) { y = Abs(x) y = Neg(x) }"), "two nodes give the tensor 'y'"),
        (parse("(string[2] x) => (y) { y = Identity(x) }"), "input 'x'.*string is not supported"),
        (parse(f"(float{[1] * 17} x) => (y) {{ y = Abs(x) }}"), "limit of 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(runner, content, message):
    with pytest.raises(RefusedError, match=message):
        runner.text(content)


def test_loose_forms(runner):
    """Nodes out of order, a weight listed as an input, and a wrong output shape."""
    model = parse(
        '(float[n, 300] x, float[300] w) => (float[7] y) { y = Clip(z, "", top) z = Add(x, w) }',
        w=W,
        top=np.float32(0),
    )
    np.testing.assert_array_equal(runner.run(model, {"x": X})[0], np.minimum(X + W, 0))


def test_listed_and_sparse_weights(runner):
    model = parse("() => (a, b) { a = Identity(listed) b = Identity(sparse) }")
    model.graph.initializer.append(
        helper.make_tensor("listed", TensorProto.FLOAT16, [2], [1.5, -2])
    )
    values = helper.make_tensor("sparse", TensorProto.INT8, [2], [-3, 4])
    indices = helper.make_tensor("", TensorProto.INT64, [2, 2], [0, 1, 1, 2])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    listed, sparse = runner.run(model, {})
    assert listed.tolist() == [1.5, -2]
    assert sparse.tolist() == [[0, -3, 0], [0, 0, 4]]


def test_unnamed_and_opaque_dimensions(runner):
    model = parse("(float[?, 1, past, sum] x) => (y) { y = Neg(x) }")
    axes = model.graph.input[0].type.tensor_type.shape.dim
    axes[1].dim_value, axes[3].dim_param = -1, "past + 1"
    assert '[x_0, x_1, past, "past + 1"]' in runner.text(model)
    assert runner.run(model, {"x": floats(2, 3, 4, 9)})[0].shape == (2, 3, 4, 9)


def test_every_unsupported_node_is_listed_at_once(runner):
    model = parse(
        """(float[n] x, bool c) => (y) {
            [first] a = local.Mystery(x)
            [second] b = Multinomial(a)
            [unneeded] unused = local.Other(x)
            [third] d = Softmax<axis = 3>(x)
            y = If(c) <then_branch = t () => (r) { [inner] r = local.Mystery(b) },
                       else_branch = e () => (r) { r = Add(b, d) }>
        }"""
    )
    with pytest.raises(RefusedError) as refusal:
        runner.run(model, {"c": np.array(True)})
    assert str(refusal.value).splitlines()[1:] == [
        "  Multinomial 'second': the operator is not supported",
        "  Softmax 'third': axis 3 is out of range for rank 1",
        "  local.Mystery 'first', 'inner': the operator is not supported",
    ]


def test_ops_carry_the_names_of_their_nodes(runner, target):
    model = parse('(float[3] x, int64[n] i) => (y) { ["/embed/Gather"] y = Gather(x, i) }')
    with pytest.raises(CallError, match="/embed/Gather"):
        runner.run(model, {"x": floats(3), "i": np.array([3])}, target)


def nested_ifs(depth):
    body = "r0 = Neg(x)"
    for level in range(1, depth + 1):
        branches = (
            f"then_branch = t () => (r{level - 1}) {{ {body} }}, else_branch = e () => (x) {{}}"
        )
        body = f"r{level} = If(yes) <{branches}>"
    return parse(f"(float[2] x) => (r{depth}) {{ {body} }}", yes=np.array(True))


def function(name, body):
    return f'<domain: "local", opset_import: ["": 21, "local": 1]> {name} (x) => (y) {{ {body} }}'


def test_nesting_is_limited(runner):
    np.testing.assert_array_equal(runner.run(nested_ifs(30), {"x": floats(2)})[0], -floats(2))
    with pytest.raises(RefusedError, match="limit of 32"):
        runner.text(
            parse("(float x) => (y) { y = local.F(x) }", 21, function("F", "y = local.F(x)"))
        )


def test_expansion_is_limited(runner):
    doubling = [
        function(f"F{i}", f"t = local.F{i + 1}(x) y = local.F{i + 1}(t)") for i in range(30)
    ]
    functions = " ".join([*doubling, function("F30", "y = Neg(x)")])
    with pytest.raises(RefusedError, match="limit of 1000000"):
        runner.text(parse("(float x) => (y) { y = local.F0(x) }", 21, functions))


def test_saved_text_runs_like_the_model(runner, tmp_path):
    (tmp_path / "model.mlir").write_text(runner.text(parse(ADD, w=W)))
    np.testing.assert_array_equal(runner.run(tmp_path / "model.mlir", {"x": X})[0], X + W)


def test_info_lists_unsupported_nodes(tmp_path):
    onnx.save(
        parse("(float[2, 2] x) => (y) { [area] y = Multinomial(x) }"), tmp_path / "model.onnx"
    )
    done = subprocess.run(
        [BUILD / "bin" / "hotshape", "info", "--json", tmp_path / "model.onnx"],
        capture_output=True,
        check=False,
    )
    (node,) = json.loads(done.stdout)["unsupported"]
    assert {"Multinomial", "area"} <= set(node.values())

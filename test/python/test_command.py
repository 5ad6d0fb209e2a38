"""The `hotshape` command against files that NumPy and ONNX write. lit has its other tests."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal


def hotshape(*arguments, status=0):
    result = subprocess.run(["hotshape", *map(str, arguments), "--json"], capture_output=True)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def save_onnx(path, text, rename=None):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)
    for node, output, name in zip(model.graph.node, model.graph.output, rename or [], strict=False):
        node.output[0] = output.name = name
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    ("element", "array"),
    [
        ("f32", np.asfortranarray(np.arange(24, dtype=">f4").reshape(2, 3, 4))),
        ("f16", np.array(1.5, np.float16)),
        ("i64", np.zeros((0, 3), np.int64, order="F")),
        ("ui16", np.arange(300, dtype=">u2")),
        ("i1", np.array([[True, False]])),
    ],
)
def test_npy_files_pass_through(tmp_path, version, element, array):
    kind = f"!hs.tensor<{list(array.shape)}, {element}>"
    model, source = tmp_path / "größe.mlir", tmp_path / "größe.npy"
    model.write_text(f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}")
    with source.open("wb") as file:
        np.lib.format.write_array(file, array, version)
    hotshape("run", model, "--target=ref", f"--input=input0={source}", "--output-dir", tmp_path)
    native = array.astype(array.dtype.newbyteorder("="))
    assert_array_equal(np.load(tmp_path / "output0.npy"), native, strict=True)


def test_a_wrong_element_type_names_both(tmp_path, examples):
    np.save(tmp_path / "x.npy", np.zeros((1, 64)))
    flags = ["--target=ref", f"--input=x={tmp_path}/x.npy"]
    report = hotshape("run", examples / "linear.mlir", *flags, status=1)
    assert "input 'x' expects f16[rows, 64], but got f64[1, 64]" in report["error"]


def test_output_names_stay_inside_the_folder(tmp_path):
    text = """g (float[1] x) => (float[1] a, float[1] b, float[1] c, float[1] d) {
        a = Neg(x)  b = Add(x, x)  c = Mul(x, x)  d = Identity(x) }"""
    model = save_onnx(tmp_path / "m.onnx", text, ["a/b", "a_b", "../up", "\x1b[2J"])
    hotshape("run", model, "--target=ref", "--fill=x=3", "--output-dir", tmp_path / "out")
    files = {str(f.relative_to(tmp_path)): np.load(f).item() for f in tmp_path.rglob("*.npy")}
    assert files == {"out/a_b_0.npy": -3, "out/a_b.npy": 6, "out/_.._up.npy": 9, "out/_[2J.npy": 3}
    assert b"\x1b" not in subprocess.check_output(["hotshape", "info", model])


def test_generated_indices_and_masks_are_usable(tmp_path):
    text = """g (float[5, 2] table, int64[N, L] ids, int64[N, L] Pad_Mask)
        => (float[N, L, 2] y, int64[N, L] m) { y = Gather(table, ids)  m = Identity(Pad_Mask) }"""
    (run,) = hotshape("run", save_onnx(tmp_path / "m.onnx", text))["runs"]
    assert (run["dims"], run["default_dims"]) == ({"L": 64, "N": 1}, ["L", "N"])
    assert "indices below 5" in run["inputs"][1]["origin"]
    assert (run["outputs"][1]["min"], run["outputs"][1]["max"]) == (1, 1)


def test_an_input_that_decides_a_shape_becomes_a_constant(tmp_path):
    text = "g (float[6] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }"
    model, shape = save_onnx(tmp_path / "m.onnx", text), tmp_path / "shape.npy"
    np.save(shape, [3, 2])
    assert [port["name"] for port in hotshape("info", model)["inputs"]] == ["x", "shape"]
    (run,) = hotshape("run", model, f"--input=shape={shape}")["runs"]
    assert [port["name"] for port in run["inputs"]] == ["x"]
    assert run["outputs"][0]["shape"] == [3, 2]
    report = hotshape("run", model, f"--input=shape={shape}", f"--input=z={shape}", status=1)
    assert "no input 'z'" in report["error"]


def test_an_input_that_decides_an_axis_must_be_given(tmp_path):
    text = "g (float[6] x, int64[1] axes) => (float[A, B] y) { y = Unsqueeze(x, axes) }"
    model, axes = save_onnx(tmp_path / "m.onnx", text), tmp_path / "axes.npy"
    np.save(axes, [1])
    assert hotshape("info", model, status=1)["needed_values"] == ["axes"]
    (run,) = hotshape("run", model, f"--input=axes={axes}")["runs"]
    assert run["outputs"][0]["shape"] == [6, 1]


def test_every_command_takes_a_size_that_depends_on_data(tmp_path):
    text = "g (float[N] x) => (int64[1, K] y) { r = Relu(x)  y = NonZero(r) }"
    model, bundle = save_onnx(tmp_path / "m.onnx", text), tmp_path / "m.hsb"
    hotshape("verify", model, "--dim=N=300")
    hotshape("bench", model, "--dim=N=300", "--profile", "--seconds=0.01")
    hotshape("compile", model, "--dim=N=3", "-o", bundle)
    (run,) = hotshape("run", bundle, "--dim=N=5", "--fill=x=1", "--no-compile")["runs"]
    assert run["outputs"][0]["first"] == [0, 1, 2, 3, 4]


def test_info_lists_every_unsupported_op(tmp_path):
    text = "g (float[N, 2, 2] x) => (float[N] y) { d = Multinomial(x)  y = Frobnicate(d) }"
    report = hotshape("info", save_onnx(tmp_path / "m.onnx", text), status=1)
    assert [node["op"] for node in report["unsupported"]] == ["Multinomial", "Frobnicate"]
    assert report["inputs"] == [{"name": "x", "type": "f32", "shape": ["N", 2, 2]}]


def test_onnx_axes_can_be_freed_and_intermediates_exposed(tmp_path):
    text = "g (float[1, 2] x) => (float[1, 2] y) { hidden = Neg(x)  y = Exp(hidden) }"
    flags = ["--shape=x=batchx2", "--range=batch=1:8", "--output=hidden", "--dim=batch=5"]
    (run,) = hotshape("run", save_onnx(tmp_path / "m.onnx", text), *flags, "--fill=x=2")["runs"]
    assert [(y["name"], y["shape"], y["max"]) for y in run["outputs"]] == [("hidden", [5, 2], -2)]


def test_verify_names_the_first_node_that_differs(tmp_path):
    # Long sums in f32 round differently from ref's, which this tolerance does not forgive.
    text = """g (float[8, 9999] x) => (float[8, 8] y) {
        tenth = Constant<value_float = 0.1>()  a = Abs(x)  b = Mul(a, tenth)  c = Transpose(b)
        [product] d = MatMul(b, c)  e = Neg(d)  y = Add(e, e) }"""
    model = save_onnx(tmp_path / "m.onnx", text)
    assert hotshape("verify", model, "--target=cpu")["passed"]
    report = hotshape("verify", model, "--target=cpu", "--tolerance=1e-9", status=1)
    assert not report["passed"]
    assert "'product'" in report["runs"][0]["first_difference"]

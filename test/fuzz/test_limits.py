"""Input past each limit is refused by name, in a process that may map 2 GB.

`pytest --durations=0` shows how long each refusal takes: the files are written during set-up.
"""

import json
import re
import resource
import subprocess

import numpy as np
import onnx
import pytest
from command import BUILD
from onnx import TensorProto, helper

MILLION, DEEP, CAP = 1_000_000, 100_000, 2 * 10**9
TENSOR = "!hs.tensor<[n], f32>"


def model(graph, functions=""):
    header = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
    return onnx.parser.parse_model(f"{header} main {graph} {functions}")


def function(name, body):
    return f'<domain: "local", opset_import: ["": 21, "local": 1]> {name} (x) => (y) {{ {body} }}'


def chain(op, count):
    whole = model("(float[n] v0) => (y) { y = Identity(v0) }")
    whole.graph.output[0].name = f"v{count}"
    for index in range(count):
        whole.graph.node.add(op_type=op, input=[f"v{index}"], output=[f"v{index + 1}"])
    return whole


def doubling_functions():
    bodies = [f"t = local.F{i + 1}(x) y = local.F{i + 1}(t)" for i in range(30)] + ["y = Neg(x)"]
    functions = " ".join(function(f"F{i}", body) for i, body in enumerate(bodies))
    return model("(float x) => (y) { y = local.F0(x) }", functions)


def nested_graphs():
    """Protobuf itself refuses to nest this deep, so the bytes are put together here."""

    def field(tag, payload):
        length = onnx.TensorProto(raw_data=payload).SerializeToString()[1:]
        return bytes([tag << 3 | 2]) + length

    graph = b""
    for _ in range(1000):
        graph = field(1, field(5, field(6, graph)))
    return field(7, graph)


def with_weight(shape):
    whole = model("() => (y) { y = Abs(w) }")
    whole.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=shape, float_data=[1])
    return whole


def with_sparse_weight():
    whole = model("() => (y) { y = Abs(w) }")
    values = helper.make_tensor("w", TensorProto.FLOAT, [1], [1])
    indices = helper.make_tensor("", TensorProto.INT64, [1], [0])
    whole.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**40]))
    return whole


def sized(op, sizes):
    """The op's last input is a constant."""
    constant = f"s = Constant<value_ints = {list(sizes)}>()"
    return model(f"(float[1] x) => (y) {{ {constant} y = {op} }}")


def identity(shape):
    kind = f"!hs.tensor<[{shape}], f32>"
    return f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}"


def long_program():
    ops = "".join(f"%{index + 1} = hs.neg %{index} : !t\n" for index in range(MILLION + 1))
    return f"!t = {TENSOR}\nfunc.func @main(%0: !t) -> !t {{\n{ops}return %0 : !t }}"


def doubling_modules():
    def call(name, callee):
        select = f"hs.select_module [@{callee}](%x) : (!t) -> tuple<!t>"
        return f"""func.func @{name}(%x: !t) -> !t {{
            %a = {select}
            %y = hs.get_tuple_elem %a[0] : tuple<!t>
            %b = {select.replace("%x", "%y")}
            %z = hs.get_tuple_elem %b[0] : tuple<!t>
            return %z : !t }}"""

    calls = [call(f"f{i}" if i else "main", f"f{i + 1}") for i in range(40)]
    last = "func.func @f40(%x: !t) -> !t { %y = hs.tanh %x : !t  return %y : !t }"
    return "\n".join([f"!t = {TENSOR}", *calls, last])


def aliases(count, width):
    lines = (f"#a{i + 1} = [{', '.join([f'#a{i}'] * width)}]\n" for i in range(count))
    return "#a0 = 1\n" + "".join(lines)


def anchors(count, width):
    lines = (f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * width)}]\n" for i in range(count))
    return "a0: &a0 1\n" + "".join(lines)


def array(shape):
    header = json.dumps({"descr": "<f4", "shape": 0}).replace("0}", f"{shape}, ")
    header += "'fortran_order': False}"
    return np.lib.format.magic(1, 0) + len(header).to_bytes(2, "little") + header.encode()


SQUARE = (
    "(float[n, 1] x) => (y) { t = Transpose(x) s = MatMul(x, t) u = Softmax(s) y = MatMul(u, s) }"
)
RUN, ON_REF = "run FILE --target cpu", "run FILE --target ref"
WITH_INPUT = "run plain.mlir --target cpu --input input0=FILE"
SOLUTION = "solution FILE 8x8x8 --target gfx942"
RANK, OPS, LEVELS = "(limit of|limit is) 16", "1000000", "200 levels"
OVERFLOW, MEMORY = "overflow", "out of host memory"

# By the file's name: what makes it, the command, and the refusal.
CASES = {
    "rank.mlir": (lambda: identity(", ".join("1" * 17)), RUN, RANK),
    "rank-of-input.onnx": (lambda: model(f"(float{[1] * 17} x) => (y) {{y = Abs(x)}}"), RUN, RANK),
    "rank-of-weight.onnx": (lambda: with_weight([1] * DEEP), RUN, RANK),
    "rank-of-reshape.onnx": (lambda: sized("Reshape(x, s)", [1] * 1000), RUN, RANK),
    "rank-of-long-reshape.onnx": (lambda: sized("Reshape(x, s)", [1] * 70_000), RUN, "limit of 16"),
    "rank-of-expand.onnx": (lambda: sized("Expand(x, s)", [1] * 17), RUN, RANK),
    "rank-of-unsqueeze.onnx": (lambda: sized("Unsqueeze(x, s)", range(1000)), RUN, RANK),
    "rank.npy": (lambda: array((1,) * 17), WITH_INPUT, RANK),
    "rank-by-flag.mlir": (lambda: identity("n"), f"{RUN} --shape input0=1{'x1' * 16}", "rank"),
    "ops.mlir": (long_program, RUN, OPS),
    "ops-by-submodules.mlir": (doubling_modules, RUN, OPS),
    "ops.onnx": (lambda: chain("Neg", MILLION + 1), RUN, OPS),
    "ops-by-functions.onnx": (doubling_functions, RUN, OPS),
    "ops-by-decomposition.onnx": (lambda: chain("Selu", MILLION // 4), RUN, OPS),
    "nesting.mlir": (lambda: "#a = " + "[" * DEEP, RUN, LEVELS),
    "nesting-of-size.mlir": (lambda: identity("- " * DEEP + "n"), RUN, LEVELS),
    "nesting-of-aliases.mlir": (lambda: aliases(DEEP, 1), RUN, LEVELS),
    "doubling-aliases.mlir": (lambda: aliases(100, 2), RUN, "an alias, written out, is over"),
    "nesting.yaml": (lambda: "[" * DEEP, SOLUTION, LEVELS),
    "nesting-of-blocks.yaml": (lambda: "- " * DEEP, SOLUTION, LEVELS),
    "nesting-of-aliases.yaml": (lambda: anchors(DEEP, 1), SOLUTION, LEVELS),
    "doubling-aliases.yaml": (lambda: anchors(100, 2), SOLUTION, "expand beyond the limit"),
    "nesting.dat": (lambda: b"\x81\xa1a" * DEEP, SOLUTION, LEVELS),
    "nesting.json": (lambda: "[" * DEEP, SOLUTION, LEVELS),
    "nesting.onnx": (nested_graphs, RUN, "limit of 32"),
    "recursion.onnx": (
        lambda: model("(float x) => (y) { y = local.F(x) }", function("F", "y = local.F(x)")),
        RUN,
        "limit of 32",
    ),
    "overflow.mlir": (lambda: identity(f"{2**32}, {2**32}"), RUN, OVERFLOW),
    "overflow-by-flag.mlir": (lambda: identity("n, n"), f"{RUN} --dim n={2**32}", OVERFLOW),
    "overflow.onnx": (lambda: with_weight([2**32, 2**32]), RUN, OVERFLOW),
    "overflow.npy": (lambda: array((2**62,)), WITH_INPUT, OVERFLOW),
    "bytes.npy": (lambda: array((2**40,)), WITH_INPUT, "but the file holds 0"),
    "bytes-of-input.mlir": (lambda: identity("n"), f"{RUN} --dim n={2**40}", MEMORY),
    "bytes-above-the-cap.mlir": (lambda: identity("n"), f"{RUN} --dim n={CAP // 4}", MEMORY),
    "bytes-of-weight.onnx": (lambda: with_weight([2**40]), RUN, "1099511627776"),
    "bytes-of-sparse-weight.onnx": (with_sparse_weight, RUN, MEMORY),
    "bytes-of-constant.onnx": (lambda: sized("ConstantOfShape(s)", [2**40]), RUN, MEMORY),
    "bytes-of-output.onnx": (lambda: sized("Tile(x, s)", [2**40]), RUN, MEMORY),
    "bytes-of-temporary.onnx": (lambda: model(SQUARE), f"{RUN} --dim n={MILLION}", MEMORY),
    "bytes-on-ref.onnx": (lambda: model(SQUARE), f"{ON_REF} --dim n={MILLION}", MEMORY),
    "bytes-of-gemm.txt": (lambda: f"{MILLION}x{MILLION}x1", "gemm FILE --target cpu", MEMORY),
}


@pytest.fixture(params=CASES)
def name(request, tmp_path):
    contents = CASES[request.param][0]()
    if isinstance(contents, onnx.ModelProto):
        contents = contents.SerializeToString()
    data = contents.encode() if isinstance(contents, str) else contents
    (tmp_path / request.param).write_bytes(data)
    (tmp_path / "plain.mlir").write_text(identity("n"))
    return request.param


def test_is_refused(name, tmp_path):
    _, command, refusal = CASES[name]
    # On many cores, the heaps that malloc reserves for each thread would use up the cap.
    done = subprocess.run(
        [BUILD.resolve() / "bin" / "hotshape", *command.replace("FILE", name).split()],
        cwd=tmp_path,
        env={"HOTSHAPE_CACHE_DIR": str(tmp_path / "cache"), "MALLOC_ARENA_MAX": "2"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr[:400]
    assert re.search(refusal, done.stderr.replace(name, "")), done.stderr[:400]

"""Small models in ONNX's text syntax, and random inputs for them."""

from collections.abc import Mapping

import numpy as np
import onnx
from command import Array, check_agreement
from onnx import numpy_helper
from runner import Runner, run_onnxruntime


def parse(graph: str, opset: int = 21, functions: str = "", **weights: Array) -> onnx.ModelProto:
    """`graph` is `(inputs) => (outputs) { nodes }`. The domains are `com.microsoft` and `local`."""
    opsets = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{opsets}]> main {graph} {functions}"
    )
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def floats(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def inputs_for(model: onnx.ModelProto, sizes: Mapping[str, int]) -> dict[str, Array]:
    """Integers are 0 or 1."""
    random, inputs = np.random.default_rng(0), {}
    for port in model.graph.input:
        tensor = port.type.tensor_type
        shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = (
            random.standard_normal(shape) if dtype.kind == "f" else random.integers(0, 2, shape)
        )
        inputs[port.name] = np.asarray(values, dtype)
    return inputs


def check_against_onnxruntime(
    runner: Runner, model: onnx.ModelProto, inputs: Mapping[str, Array], target: str = "ref"
) -> None:
    expected = run_onnxruntime(model, inputs)
    for actual, wanted in zip(runner.run(model, inputs, target), expected, strict=True):
        assert actual.dtype == wanted.dtype
        check_agreement(actual, wanted)

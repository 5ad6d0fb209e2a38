import re

import hotshape
import numpy as np
import onnx.backend.test
import pytest
from hotshape import onnx_backend
from numpy.testing import assert_array_equal
from onnx import helper

X = np.arange(6, dtype=np.float32)


def model_of(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)


def test_runs_a_node():
    outputs = onnx_backend.run_node(helper.make_node("Sub", ["a", "b"], ["c"]), [X, X[:1] + 1])
    assert_array_equal(outputs["c"], X - 1)


def test_a_shape_may_be_an_input():
    model = model_of("g (float[N] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }")
    prepared = onnx_backend.prepare(model)
    for shape in ([2, 3], [3, -1], [2, 3]):
        assert_array_equal(prepared.run([X, np.array(shape)])[0], X.reshape(shape))


def test_each_value_of_an_axis_input_gets_its_own_model():
    model = model_of("g (float[N] x, int64[1] axes) => (float[A, B] y) { y = Unsqueeze(x, axes) }")
    prepared = onnx_backend.prepare(model)
    for axis in (0, 1, 0):
        assert_array_equal(prepared.run([X, np.array([axis])])[0], np.expand_dims(X, axis))
    with pytest.raises(hotshape.UnsupportedModelError) as raised:
        prepared.run({"x": X})
    assert raised.value.needed_values == ["axes"]


def test_lists_unsupported_nodes():
    with pytest.raises(hotshape.UnsupportedModelError) as raised:
        onnx_backend.prepare(
            model_of("g (float[2, 2] x) => (int32[2, 1] y) { y = Multinomial(x) }")
        )
    assert [op for op, _, _ in raised.value.nodes] == ["Multinomial"]


def test_knows_its_devices():
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA:99")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_serves_onnxs_own_runner():
    wanted = re.compile(r"test_(add_bcast|matmul_2d|reshape_one_dim|softmax_example)_cpu$")
    cases = onnx.backend.test.BackendTest(onnx_backend).test_cases["OnnxBackendNodeModelTest"]
    names = list(filter(wanted.match, dir(cases)))
    assert len(names) == 4
    for name in names:
        cases(name).debug()

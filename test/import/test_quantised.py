"""Products of bytes with every kind of zero point, and ONNX Runtime's quantised operators."""

import itertools

import numpy as np
import pytest
from command import check_agreement
from graphs import parse
from onnx.reference import ReferenceEvaluator
from runner import run_onnxruntime

TYPE_PAIRS = list(itertools.product(["uint8", "int8"], repeat=2))


def random_bytes(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8).view(dtype)


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
def test_products_with_zero_points_for_rows_and_columns(runner, x_type, w_type):
    x, x_zero = random_bytes(x_type, 2, 7, 130), random_bytes(x_type, 7)
    w, w_zero = random_bytes(w_type, 130, 40), random_bytes(w_type, 40)
    model = parse(
        f"""({x_type}[b, n, 130] x, {x_type}[n] x_zero) => (y, plain) {{
            y = MatMulInteger(x, w, x_zero, w_zero)  plain = MatMulInteger(x, w) }}""",
        w=w,
        w_zero=w_zero,
    )
    y, plain = runner.run(model, {"x": x, "x_zero": x_zero}, "cpu")
    np.testing.assert_array_equal(y, (np.int32(x) - x_zero[:, None]) @ (np.int32(w) - w_zero))
    np.testing.assert_array_equal(plain, np.int32(x) @ np.int32(w))


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
def test_convolutions_pad_with_the_zero_point(runner, x_type, w_type):
    model = parse(
        f"""({x_type}[b, 6, n, m] x, {x_type} x_zero) => (int32[] y) {{
            y = ConvInteger<pads = [1, 2, 0, 1], strides = [2, 1]>(x, w, x_zero, w_zero) }}""",
        w=random_bytes(w_type, 20, 6, 3, 3),
        w_zero=np.array(9, w_type),
    )
    inputs = {"x": random_bytes(x_type, 2, 6, 8, 5), "x_zero": np.array(77, x_type)}
    expected = ReferenceEvaluator(model).run(None, inputs)[0]
    np.testing.assert_array_equal(runner.run(model, inputs, "cpu")[0], expected)


def test_operators_of_a_statically_quantised_network(runner):
    model = parse(
        """(uint8[b, 8, 3, 5] x, uint8[8, 1, 5] other, uint8[8, b] a)
            => (uint8[] sum, uint8[] product, uint8[] mean, uint8[] y) {
            sum = com.microsoft.QLinearAdd(x, fine, zero, other, coarse, zero, coarse, zero)
            product = com.microsoft.QLinearMul(x, fine, zero, other, fine, zero, coarse, zero)
            mean = com.microsoft.QLinearGlobalAveragePool<channels_last = 0>(
                x, coarse, zero, fine, zero)
            y = com.microsoft.QGemm<transA = 1, transB = 1, alpha = 0.5>(
                a, fine, zero, w, fine, w_zero, bias, coarse, zero) }""",
        fine=np.float32(0.013),
        coarse=np.float32(0.037),
        zero=np.uint8(120),
        w=random_bytes("uint8", 6, 8),
        w_zero=np.uint8(131),
        bias=np.arange(6, dtype=np.int32) * 900,
    )
    shapes = {"x": (2, 8, 3, 5), "other": (8, 1, 5), "a": (8, 2)}
    inputs = {name: random_bytes("uint8", *shape) for name, shape in shapes.items()}
    ours = runner.run(model, inputs, "cpu")
    for actual, wanted in zip(ours, run_onnxruntime(model, inputs), strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
@pytest.mark.parametrize("axis", [0, 1], ids=["scales for filters", "scales for channels"])
def test_products_of_dequantised_tensors(runner, x_type, w_type, axis):
    model = parse(
        f"""({x_type}[b, 72, n, 3] x) => (float[] image, float[] rows) {{
            real = DequantizeLinear(x, scale, zero)
            filters = DequantizeLinear<axis = {axis}>(w, scales, zeros)
            image = Conv<pads = [1, 0, 0, 0]>(real, filters)
            flat = Reshape(x, shape)
            a = DequantizeLinear(flat, scale, zero)
            b = DequantizeLinear<axis = {axis}>(matrix, scales, zeros)
            rows = Gemm<transB = 1>(a, b) }}""",
        scale=np.float32(0.02),
        zero=np.array(77, x_type),
        w=random_bytes(w_type, 72, 72, 2, 1),
        matrix=random_bytes(w_type, 72, 72),
        scales=np.linspace(0.001, 0.1, 72, dtype=np.float32),
        zeros=random_bytes(w_type, 72),
        shape=np.array([-1, 72]),
    )
    inputs = {"x": random_bytes(x_type, 2, 72, 4, 3)}
    expected = ReferenceEvaluator(model).run(None, inputs)
    for actual, wanted in zip(runner.run(model, inputs, "cpu"), expected, strict=True):
        check_agreement(actual, wanted)

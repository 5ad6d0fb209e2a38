"""What ONNX's node cases leave out, against ONNX Runtime: dynamic sizes, old opsets, control flow
and the `com.microsoft` domain."""

import math

import numpy as np
import onnx
import pytest
from command import check_agreement
from graphs import check_against_onnxruntime, floats, inputs_for, parse
from runner import run_onnxruntime, run_reference

SIZES = [{"b": 1, "n": 5, "m": 8}, {"b": 3, "n": 12, "m": 7}]
IMAGE = "(float[b, 4, n, m] x) => (y)"
TOKENS = "(float[b, n, 16] x) => (y)"
SEQUENCE = "(float[4, b, 3] x, int32[b] short) => (y, h)"
WEIGHTS = {
    "w": floats(4, 2, 3, 2),
    "four": floats(4),
    "matrix": floats(16, 16),
    "row": floats(16),
    "packed": floats(16, 48),
    "packed_bias": floats(48),
    "table": floats(20, 16),
    "angles": floats(20, 4),
    "bytes": (floats(16, 16) * 30).astype(np.int8),
    "nibbles": np.random.default_rng(0).integers(0, 256, (5, 1, 8), np.uint8),
    "five": floats(5),
    "scale": np.float32(0.02),
    "up": np.array([1, 1, 2, 3], np.float32),
    "odd": np.array([1, 1, 0.6, 1.5], np.float32),
    "pads": np.array([0, 0, 2, -1, 0, 0, 1, 3]),
    "three": np.array(3),
    "one": np.array(1),
    "four_steps": np.array(4, np.int32),
    "yes": np.array(True),
    **{f"w{gates}": floats(2, 2 * gates, 3) for gates in (1, 3, 4)},
    **{f"r{gates}": floats(2, 2 * gates, 2) for gates in (1, 3, 4)},
    **{f"b{gates}": floats(2, 4 * gates) for gates in (1, 3, 4)},
}
LENGTHS = "lengths = Sub(four_steps, short)"
BOTH_WAYS = 'hidden_size = 2, direction = "bidirectional"'

# A graph, or an opset and a graph.
GRAPHS = {
    "conv same": f"""{IMAGE} {{
        y = Conv<group = 2, strides = [2, 3], auto_pad = "SAME_LOWER">(x, w) }}""",
    "conv transpose": f"""{IMAGE} {{ y = ConvTranspose<group = 2, strides = [2, 3],
        dilations = [1, 2], pads = [1, 0, 0, 2], output_padding = [1, 0]>(x, w, four) }}""",
    "conv transpose same": f"""{IMAGE} {{
        y = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(x, w) }}""",
    "pool indices": """(float[b, 4, n, m] x) => (y, at) { y, at = MaxPool<kernel_shape = [2, 3],
        strides = [2, 2], pads = [1, 0, 0, 1], ceil_mode = 1>(x) }""",
    "resize nearest": f'{IMAGE} {{ y = Resize(x, "", up) }}',
    "resize nearest odd": f'{IMAGE} {{ y = Resize<nearest_mode = "floor">(x, "", odd) }}',
    "resize cubic": f'{IMAGE} {{ y = Resize<mode = "cubic">(x, "", odd) }}',
    "resize 10": (10, f"{IMAGE} {{ y = Resize(x, odd) }}"),
    "upsample 9": (9, f'{IMAGE} {{ y = Upsample<mode = "linear">(x, up) }}'),
    "pad reflect": f'{IMAGE} {{ y = Pad<mode = "reflect">(x, pads) }}',
    "pad 7": (7, f"{IMAGE} {{ y = Pad<pads = [0, 1, 2, 0, 0, 0, 1, 3], value = 2.0>(x) }}"),
    "slice 7": (7, f"{IMAGE} {{ y = Slice<starts = [1], ends = [-1], axes = [2]>(x) }}"),
    "softmax 11": (11, f"{IMAGE} {{ y = Softmax<axis = 2>(x) }}"),
    "clip 7": (7, f"{IMAGE} {{ y = Clip<min = -0.5>(x) }}"),
    "top k 7": (7, "(float[b, n] x) => (y, at) { y, at = TopK<k = 3>(x) }"),
    "uneven split": "(float[b, n] x) => (y, z) { y, z = Split<axis = 1, num_outputs = 2>(x) }",
    "einsum": """(float[b, n, 4] x, float[b, m, 4] z, float[m] v) => (y) {
        y = Einsum<equation = "...ik,...jk,j->i...">(x, z, v) }""",
    "rnn": f"{SEQUENCE} {{ {LENGTHS} y, h = RNN<{BOTH_WAYS}>(x, w1, r1, b1, lengths) }}",
    "gru": f"""{SEQUENCE} {{ {LENGTHS}
        y, h = GRU<{BOTH_WAYS}, linear_before_reset = 1>(x, w3, r3, b3, lengths) }}""",
    "lstm": f"""{SEQUENCE} {{ {LENGTHS}
        y, h = LSTM<{BOTH_WAYS}, clip = 1.5>(x, w4, r4, b4, lengths) }}""",
    "if on a size": f"""{TOKENS} {{ size = Size(x) c = Greater(size, three)
        y = If(c) <then_branch = t () => (float[b, n, 16] r) {{ r = Neg(x) }},
                   else_branch = e () => (float[b, n, 16] r) {{ r = Abs(x) }}> }}""",
    "if on data": f"""{TOKENS} {{ top = ReduceMax<keepdims = 0>(x) c = Greater(top, scale)
        y = If(c) <then_branch = t () => (float[b, n, 16] r) {{ r = Neg(x) }},
                   else_branch = e () => (float[b, n, 16] r) {{ r = Abs(x) }}> }}""",
    "loop": """(float[b, n] x) => (y, all) { y, all = Loop(three, yes, x) <body = step
        (int64 i, bool go, float[b, n] v) => (bool more, float[b, n] next, float[b, n] seen) {
            more = Less(i, one) next = Mul(v, x) seen = Neg(v) }> }""",
    "lstm of any length": f"""(float[n, b, 3] x) => (y, h, c) {{
        y, h, c = LSTM<{BOTH_WAYS}>(x, w4, r4, b4) }}""",
    "loop of any length": """(float[n, 16] x) => (y, all) { shape = Shape<end = 1>(x)
        trips = Squeeze(shape) first = ReduceMax<keepdims = 0>(x)
        last, all = Loop(trips, yes, first) <body = step
            (int64 i, bool go, float v) => (bool more, float next, float[16] seen) {
                more = Identity(go) picked = Gather(x, i) seen = Mul(picked, row)
                top = ReduceMean<keepdims = 0>(seen) next = Add(v, top) }>
        y = Mul(last, row) }""",
    "scan of any length": """(float[b, n, 16] x) => (y, all) { y, all = Scan<num_scan_inputs = 1,
        scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [2], body = step
            (float[16] v, float[b, 16] item) => (float[16] next, float[b, 16] seen) {
                next = Tanh(v) seen = Mul(item, v) }>(row, x) }""",
    "sequence": f"""{IMAGE} {{ parts = SplitToSequence<axis = 1, keepdims = 0>(x)
        last = SequenceAt(parts, three) fewer = SequenceErase(parts, one)
        more = SequenceInsert(fewer, last, one)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(more) }}""",
    "function": f"{TOKENS} {{ t = local.Leak<slope = 0.5>(x) y = local.Leak(t) }}",
    "gelus": f"""{TOKENS} {{ s = com.microsoft.BiasGelu(x, row) t = com.microsoft.FastGelu(s, row)
        u = com.microsoft.Gelu(t) y = com.microsoft.QuickGelu(u) }}""",
    "fused products": """(float[16, n] x) => (y) {
        t = com.microsoft.FusedMatMul<transA = 1, alpha = 0.5>(x, matrix)
        y = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3>(
            t, matrix, row) }""",
    "fused conv": f"""{IMAGE} {{ y = com.microsoft.FusedConv<group = 2, activation = "Clip",
        activation_params = [0.0, 1.0]>(x, w, four) }}""",
    "quantised product": f"{TOKENS} {{ y = com.microsoft.DynamicQuantizeMatMul(x, bytes, scale) }}",
    "4-bit product": f"""{TOKENS} {{
        y = com.microsoft.MatMulNBits<K = 16, N = 5, bits = 4, block_size = 16>(
            x, nibbles, five) }}""",
    "skip norms": """(float[b, n, 16] x, float[b, n, 16] skip) => (y, sum) {
        t, "", "", sum = com.microsoft.SkipLayerNormalization(x, skip, row, row, row)
        y = com.microsoft.SkipSimplifiedLayerNormalization(t, skip, row) }""",
    "embedding norm": """(int32[b, n] ids, int32[b, n] kinds, int32[b, n] mask) => (y, lengths) {
        y, lengths = com.microsoft.EmbedLayerNormalization(
            ids, kinds, table, table, matrix, row, row, mask) }""",
    "attention": """(float[b, n, 16] x, int32[b, n] mask) => (y) {
        y = com.microsoft.Attention<num_heads = 2>(x, packed, packed_bias, mask) }""",
    "attention by length": """(float[b, n, 16] x, int32[b] short) => (y) {
        lengths = Sub(four_steps, short)
        y = com.microsoft.Attention<num_heads = 2>(x, packed, packed_bias, lengths) }""",
    "attention with past": """(float[b, n, 16] x, float[2, b, 2, m, 8] past) => (y, present) {
        y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(
            x, packed, packed_bias, "", past) }""",
    "cross attention": """(float[b, n, 16] q, float[b, m, 16] k, float[b, m, 16] v,
        float[1, 2, n, m] bias) => (y) {
        y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v, packed_bias, "", bias) }""",
    "rotary": """(float[b, n, 16] x, int64[b, n] at) => (y) {
        y = com.microsoft.RotaryEmbedding<interleaved = 1>(x, at, angles, angles) }""",
}
LEAK = """<domain: "local", opset_import: ["": 21]>
    Leak <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }"""


@pytest.mark.parametrize("name", GRAPHS)
def test_agrees_with_onnxruntime(runner, target, name):
    opset, graph = GRAPHS[name] if isinstance(GRAPHS[name], tuple) else (21, GRAPHS[name])
    model = parse(graph, opset, LEAK if "Leak<" in graph else "", **WEIGHTS)
    for sizes in SIZES if target == "ref" else SIZES[-1:]:
        check_against_onnxruntime(runner, model, inputs_for(model, sizes), target)


@pytest.mark.parametrize(("tokens", "past"), [(5, 0), (1, 6)])
def test_group_query_attention(runner, target, tokens, past):
    model = parse(
        """(float[b, n, 64] q, float[b, n, 32] k, float[b, n, 32] v, float[b, 2, m, 16] keys,
            float[b, 2, m, 16] values, int64[b, total] mask) => (y, all_keys, all_values) {
            shape = Shape(mask) length = Gather(shape, one) total = Cast<to = 6>(length)
            used = ReduceSum<keepdims = 0>(mask, axes) end = Sub(used, one) last = Cast<to = 6>(end)
            y, all_keys, all_values = com.microsoft.GroupQueryAttention<
                num_heads = 4, kv_num_heads = 2, do_rotary = 1, local_window_size = 4>(
                q, k, v, keys, values, last, total, angles, angles)
        }""",
        one=np.array(1),
        axes=np.array([1]),
        angles=floats(20, 8),
    )
    inputs = inputs_for(model, {"b": 2, "n": tokens, "m": past, "total": tokens + past})
    inputs["mask"][:] = 1
    inputs["mask"][1, -1] = not past
    check_against_onnxruntime(runner, model, inputs, target)


def test_gelu_keeps_its_digits_in_the_negative_tail(runner, target):
    x = np.linspace(-12, 12, 4801, dtype=np.float32)
    (y,) = runner.run(parse("(float[n] x) => (y) { y = Gelu(x) }"), {"x": x}, target)
    exact = np.array([v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()])
    assert np.all(abs(y - exact) <= 4e-7 * abs(x))
    np.testing.assert_allclose(y[x > -5], exact[x > -5], rtol=1e-3)


def test_a_layer_norm_keeps_its_inputs_type(runner, target):
    x, scale = np.float32([[1, 3]]), np.float16([2, 4])
    model = parse("(float[n, 2] x, float16[2] s) => (y) { y = LayerNormalization(x, s) }")
    (y,) = runner.run(model, {"x": x, "s": scale}, target)
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, [[-2, 4]], rtol=1e-3)


def test_random_transposed_convolutions(runner):
    draw = np.random.default_rng(0)
    for _ in range(100):
        rank, groups = draw.integers(1, 4), draw.integers(1, 3)
        strides, dilations, kernel = (draw.integers(1, top, rank) for top in (4, 3, 5))
        if draw.random() < 0.3:
            dilations, kernel = np.ones(rank, int), strides * draw.integers(1, 3, rank)
        model = parse(
            f"""(float[b, 4, {", ".join("nmn"[:rank])}] x) => (y) {{
                y = ConvTranspose<group = {groups}, strides = {strides.tolist()},
                    dilations = {dilations.tolist()},
                    pads = {draw.integers(0, 2, 2 * rank).tolist()},
                    output_padding = {draw.integers(0, strides).tolist()}>(x, w)
            }}""",
            w=floats(4, 3, *kernel),
        )
        inputs = inputs_for(model, {"b": 2, "n": 3, "m": 4})
        inputs["x"].flat[5] = np.inf  # It must reach the same outputs.
        check_against_onnxruntime(runner, model, inputs)


def test_random_numbers_have_their_distribution_and_a_stream_for_each_node_and_seed(runner, target):
    model = parse(
        """(float[n] x) => (a, b, c) {
            a = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
            b = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
            c = RandomUniform<low = -1.0, high = 3.0, shape = [40000], seed = 7.0>()
        }"""
    )
    a, b, c = runner.run(model, {"x": floats(40000), "random_seed": np.array(0)}, target)
    again = runner.run(model, {"x": floats(40000), "random_seed": np.array(1)}, target)[0]
    np.testing.assert_allclose(np.quantile(a, [0.0228, 0.5, 0.8413]), [-1, 3, 5], atol=0.1)
    np.testing.assert_allclose(np.quantile(c, [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.04)
    assert np.abs(np.corrcoef([a, b, c, np.roll(a, 1), again]) - np.eye(5)).max() < 0.02


def test_determinants_pivot_and_may_be_zero(runner, target):
    model = parse("(float[b, n, n] x) => (float[b] y) { y = Det(x) }")
    x = floats(3, 7, 7)
    x[0, 0, 0], x[1, :, 2] = 0, 0
    check_against_onnxruntime(runner, model, {"x": x}, target)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        *[("q4_0", 18), ("q4_1", 20), ("q5_0", 22), ("q5_1", 24), ("q8_0", 34), ("q8_1", 36)],
        *[("q2_k", 84), ("q3_k", 110), ("q4_k", 144), ("q5_k", 176), ("q6_k", 210)],
        *[("iq4_nl", 18), ("mxfp4", 17)],
    ],
)
def test_gguf_blocks(runner, name, size):
    node = (
        f'DequantizePacked<format = "gguf:{name}", shape = [3, {512 if "_k" in name else 64}]>(x)'
    )
    model = parse(f"(uint8[{6 * size}] x) => (float[3, ?] y) {{ y = {node} }}", opset=29)
    blocks = np.random.default_rng(0).integers(0, 256, (6, size), np.uint8)
    blocks[:, [0, 1, 3, -1, -3]] &= 0xBF  # The scales stay finite.
    inputs = {"x": blocks.ravel()}
    np.testing.assert_array_equal(runner.run(model, inputs), run_reference(model, inputs))


@pytest.mark.parametrize(("aggregate", "transform"), [(0, 1), (1, 2), (2, 0), (3, 0)])
def test_trees_of_unequal_depth_and_missing_features(runner, target, aggregate, transform):
    node = onnx.helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=3,
        aggregate_function=aggregate,
        post_transform=transform,
        tree_roots=[0, 2],
        nodes_modes=onnx.numpy_helper.from_array(np.uint8([0, 3, 1])),
        nodes_featureids=[0, 1, 1],
        nodes_splits=onnx.numpy_helper.from_array(np.float32([0, 0.5, -0.2])),
        nodes_missing_value_tracks_true=[1, 0, 0],
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 0, 1],
        leaf_weights=onnx.numpy_helper.from_array(np.float32([1, -2, 3, -4, 5])),
    )
    model = parse("(float[n, 2] x) => (float[n, 3] y) {}")
    model.graph.node.append(node)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 5))
    x = floats(40, 2)
    x[::7, 0], x[::5, 1] = np.nan, np.nan
    (actual,) = runner.run(model, {"x": x}, target)
    # ONNX Runtime numbers softmax and the logistic function the other way round than the standard.
    (setting,) = (a for a in model.graph.node[0].attribute if a.name == "post_transform")
    setting.i = [0, 2, 1][transform]
    check_agreement(actual, run_onnxruntime(model, {"x": x})[0])

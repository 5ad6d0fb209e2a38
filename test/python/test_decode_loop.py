"""The loop of examples/decode_loop.py beside ONNX Runtime. scripts/check-models adds GPT-2."""

import itertools
import os
import runpy
from pathlib import Path

import hotshape
import numpy as np
import onnx
import onnxruntime
import pytest
from command import check_agreement

TARGETS = os.environ.get("HOTSHAPE_TEST_TARGETS", "cpu").split(",")
PUBLISHED = (
    list(Path(folder).glob("gpt2.onnx")) if (folder := os.getenv("HOTSHAPE_TEST_MODELS")) else []
)
STEPS = 150
# "The capital of France is". After nonsense, GPT-2 reaches steps at which even ONNX Runtime is not
# within the tolerance of an f64 run.
PROMPT = [464, 3139, 286, 4881, 318]

ONE_LAYER = """
    <ir_version: 10, opset_import: ["": 23]>
    main (int64[batch, length] tokens, int64[batch, total] mask,
          float[batch, 2, past, 16] keys, float[batch, 2, past, 16] values)
        => (float[batch, length, 50] logits, float[batch, 2, total, 16] all_keys,
            float[batch, 2, total, 16] all_values) {
      x = Gather(embedding, tokens)
      mixed = MatMul(x, mixer)
      q, k, v = Split<axis = 2, num_outputs = 3>(mixed)
      y, all_keys, all_values = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>(
          q, k, v, "", keys, values)
      sum = Add(x, y)
      logits = MatMul(sum, head)
    }"""


@pytest.fixture(params=["small", *PUBLISHED], ids=lambda file: Path(file).stem)
def file(request, tmp_path):
    if request.param != "small":
        return request.param
    model, random = onnx.parser.parse_model(ONE_LAYER), np.random.default_rng(0)
    for name, shape in {"embedding": (50, 32), "mixer": (32, 96), "head": (32, 50)}.items():
        weight = random.standard_normal(shape, np.float32) / 2
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, tmp_path / "small.onnx")
    return tmp_path / "small.onnx"


class Shadowed:
    """Compares each step with ONNX Runtime, which keeps a cache of its own."""

    def __init__(self, model, file):
        self.model, self.inputs, self.cache = model, model.inputs, None
        self.session = onnxruntime.InferenceSession(file)

    def __call__(self, tokens, mask, *cache):
        names = [port.name for port in self.inputs]
        feed = dict(zip(names, [tokens, mask, *(self.cache or cache)], strict=True))
        outputs, expected = self.model(tokens, mask, *cache), self.session.run(None, feed)
        for pair in zip(outputs, expected, strict=True):
            check_agreement(*pair)
        self.cache = expected[1:]
        return outputs


def decode(examples, model, file, steps):
    generate = runpy.run_path(examples / "decode_loop.py")["generate"]
    prompt = [token % int(model.outputs[0].shape[2]) for token in PROMPT]
    return list(itertools.islice(generate(Shadowed(model, file), prompt), steps))


@pytest.mark.parametrize("target", TARGETS)
def test_no_step_waits_for_the_compiler(examples, file, target):
    model = hotshape.load(file, target, cache=False)
    decode(examples, model, file, STEPS)
    counts = model.statistics()
    assert (counts["calls"], counts["shape_misses"], counts["waited_calls"]) == (STEPS, STEPS, 0)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("tier", ["generic", "specialised"])
def test_a_pinned_tier_agrees_and_waits(examples, file, target, tier):
    model = hotshape.load(file, target, tier=tier, cache=False)
    decode(examples, model, file, 4)
    assert model.statistics()["waited_calls"] > 0

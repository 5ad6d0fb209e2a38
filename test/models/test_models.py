"""Published models, through the command, against ONNX Runtime."""

import functools
import os

import models
import numpy as np
import onnx
import onnxruntime
import pytest
from command import CommandError, check_agreement, hotshape, run_on

TARGETS = [t for t in os.environ.get("HOTSHAPE_TEST_TARGETS", "cpu").split(",") if t != "ref"]


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOTSHAPE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@functools.cache
def session(model):
    return onnxruntime.InferenceSession(model)


def check(model, inputs, *flags):
    _, outputs = run_on("run", model, inputs, flags)
    (actual,) = outputs.values()
    check_agreement(actual, session(model).run(None, inputs)[0])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 32), (3, 77), (8, 128), (2, 512)])
def test_minilm_agrees(target, batch, length):
    check(models.minilm(), models.minilm_inputs(batch, length), "--target", target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("batch", [1, 2, 5])
def test_resnet50_agrees(target, batch):
    check(models.resnet50(), models.resnet50_inputs(batch), "--target", target)


def test_minilm_agrees_on_ref():
    check(models.minilm(), models.minilm_inputs(2, 5), "--target", "ref")


def test_resnet50_agrees_on_ref():
    check(models.resnet50(), models.resnet50_inputs(1), "--target", "ref")


@pytest.mark.parametrize("model", [models.minilm, models.resnet50])
def test_compiles_for_gfx942(model, tmp_path):
    bundle = tmp_path / "model.hsb"
    report = hotshape("compile", model(), "--target", "gfx942", "-o", bundle)
    if "HOTSHAPE_TEST_REQUIRE_HIPRTC" in os.environ:
        assert report["code_generator"] == "hiprtc"
    assert b"amdgcn-amd-amdhsa--gfx942" in bundle.read_bytes()


def test_minilm_knows_its_longest_input():
    assert hotshape("info", models.minilm())["dimensions"]["sequence_length"]["max"] == 512
    with pytest.raises(CommandError, match=r"'sequence_length' must be in \[0, 512\]"):
        run_on("run", models.minilm(), models.minilm_inputs(1, 513), ["--target", "ref"])


def test_an_intermediate_tensor_can_be_exposed():
    inputs = models.minilm_inputs(2, 3)
    flags = ["--target", "ref", "--output", "/Mul_output_0"]
    (mask,) = run_on("run", models.minilm(), inputs, flags)[1].values()
    hidden = inputs["attention_mask"][:, None, None] == 0
    np.testing.assert_array_equal(mask, hidden * np.finfo(np.float32).min)


@pytest.mark.parametrize("target", TARGETS)
def test_minilm_agrees_as_onnxruntime_optimises_it(target, tmp_path):
    path = tmp_path / "optimised.onnx"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(models.minilm(), options)
    assert any(node.domain == "com.microsoft" for node in onnx.load(path).graph.node)
    check(path, models.minilm_inputs(3, 21), "--target", target)


@pytest.mark.parametrize("target", TARGETS)
def test_piper_speaks_for_as_long_as_its_data_says(target):
    """Its noise is scaled to 0. The vocoder's later layers magnify rounding beyond the tolerance,
    also between two settings of ONNX Runtime, so the first layer's result is compared too."""
    model, first_layer = onnx.load(models.piper()), "/dec/conv_pre/Conv_output_0"
    model.graph.output.append(onnx.ValueInfoProto(name=first_layer))
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    for lengths, slowness in (([41], 1), ([9, 23], 1.4)):
        inputs = {
            "input": np.random.default_rng(0).integers(1, 100, (len(lengths), max(lengths))),
            "input_lengths": np.int64(lengths),
            "scales": np.float32([0, slowness, 0]),
        }
        flags = ["--target", target, "--output", "output", "--output", first_layer]
        _, outputs = run_on("run", models.piper(), inputs, flags)
        sound, features = peer.run(None, inputs)
        check_agreement(outputs.pop("output"), sound, 2e-3)
        check_agreement(*outputs.values(), features)

"""Exports published models from PyTorch, whole and with dynamic sizes.

Beside each NAME.onnx it leaves NAME.npz, the inputs to time it with, and NAME.1.npz and so on, at
other shapes. `scripts/check-models` runs it in an environment that has PyTorch.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import diffusers
import models
import numpy as np
import onnx
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.optimizer import optimize_model
from torch import nn

Axes = dict[int, str]

BATCH: Axes = {0: "batch"}
ROWS: Axes = {0: "batch", 1: "length"}
IMAGES: Axes = {0: "batch", 2: "height", 3: "width"}
EAGER = {"attn_implementation": "eager"}


@dataclass(frozen=True)
class Architecture:
    module: Any
    # Takes the module, then the inputs.
    forward: Callable[..., Any]
    # Each input's dynamic axes.
    inputs: dict[str, Axes]
    # Takes the sizes of one shape.
    make_inputs: Callable[..., tuple[Any, ...]]
    # The first is timed. The second is traced, so none of its sizes is 0 or 1.
    shapes: list[tuple[int, ...]]


def padded_mask(batch: int, length: int) -> Any:
    used = torch.randint(1, length + 1, (batch, 1))
    used[0] = length
    return (torch.arange(length) < used).long()


def bert() -> Architecture:
    def make_inputs(batch: int, length: int) -> tuple[Any, ...]:
        ids, types = (torch.randint(limit, (batch, length)) for limit in (30522, 2))
        return ids, padded_mask(batch, length), types

    return Architecture(
        transformers.BertModel.from_pretrained("google-bert/bert-base-uncased", **EAGER),
        lambda model, *inputs: model(*inputs).to_tuple(),
        dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], ROWS),
        make_inputs,
        [(1, 128), (3, 77), (1, 1), (2, 512)],
    )


def vit() -> Architecture:
    return Architecture(
        transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"),
        lambda model, images: model(images).logits,
        {"images": BATCH},
        lambda batch: (torch.randn(batch, 3, 224, 224),),
        [(1,), (2,), (5,)],
    )


def gpt2() -> Architecture:
    layers = 12

    def decode(model: Any, tokens: Any, mask: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(input_ids=tokens, attention_mask=mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    def make_inputs(batch: int, length: int, past: int) -> tuple[Any, ...]:
        cache = (torch.randn(batch, 12, past, 64) for _ in range(2 * layers))
        return torch.randint(50257, (batch, length)), padded_mask(batch, past + length), *cache

    return Architecture(
        transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2", **EAGER),
        decode,
        {"input_ids": ROWS, "attention_mask": {0: "batch", 1: "total"}}
        | {f"past{index}": {0: "batch", 2: "past"} for index in range(2 * layers)},
        make_inputs,
        [(1, 1, 128), (2, 5, 9), (1, 40, 0), (3, 1, 33)],
    )


def whisper_encoder() -> Architecture:
    return Architecture(
        transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder,
        lambda model, sound: model(sound).last_hidden_state,
        {"sound": BATCH},
        lambda batch: (torch.randn(batch, 80, 3000) / 2,),
        [(1,), (2,), (3,)],
    )


def whisper_decoder() -> Architecture:
    def decode(model: Any, tokens: Any, heard: Any) -> Any:
        states = model.model.decoder(tokens, torch.ones_like(tokens), heard, use_cache=False)
        return model.proj_out(states.last_hidden_state)

    return Architecture(
        transformers.WhisperForConditionalGeneration.from_pretrained(
            "openai/whisper-tiny", **EAGER
        ),
        decode,
        {"input_ids": ROWS, "heard": {0: "batch", 1: "frames"}},
        lambda batch, length, frames: (
            torch.randint(51865, (batch, length)),
            torch.randn(batch, frames, 384),
        ),
        [(1, 16, 1500), (2, 5, 301), (1, 1, 1500), (3, 67, 750)],
    )


def random_images(batch: int, height: int, width: int) -> tuple[Any, ...]:
    return (torch.randn(batch, 3, height, width),)


def mobilenet(name: str) -> Architecture:
    return Architecture(
        timm.create_model(name, pretrained=True),
        lambda model, images: model(images),
        {"images": IMAGES},
        random_images,
        [(1, 224, 224), (3, 160, 192), (2, 97, 131), (8, 224, 224)],
    )


def diffusion_unet() -> Architecture:
    return Architecture(
        diffusers.UNet2DModel.from_pretrained("google/ddpm-cifar10-32"),
        lambda model, images, steps: model(images, steps).sample,
        {"images": IMAGES, "steps": BATCH},
        lambda *sizes: (*random_images(*sizes), torch.randint(1000, sizes[:1])),
        [(1, 32, 32), (2, 40, 24), (3, 8, 8), (1, 64, 88)],
    )


def make_unet() -> Any:
    def stage(before: int, after: int) -> Any:
        first, second = (nn.Conv2d(width, after, 3, padding=1) for width in (before, after))
        return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    parts = {
        "down": [stage(3, 32), stage(32, 64), stage(64, 128), stage(128, 256)],
        "grow": [nn.ConvTranspose2d(2 * width, width, 2, 2) for width in (128, 64, 32)],
        "up": [stage(2 * width, width) for width in (128, 64, 32)],
        "head": [nn.Conv2d(32, 2, 1)],
    }
    return nn.ModuleDict({name: nn.ModuleList(layers) for name, layers in parts.items()})


def segment(unet: Any, image: Any) -> Any:
    skips = [unet.down[0](image)]
    for down in unet.down[1:]:
        skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
    x = skips.pop()
    for grow, up in zip(unet.grow, unet.up, strict=True):
        x = up(torch.cat([skips.pop(), grow(x)], 1))
    return unet.head[0](x)


def segmenting_unet() -> Architecture:
    """With random weights. Unlike the other, it has pooling and transposed convolutions."""
    shapes: list[tuple[int, ...]] = [(1, 128, 160), (2, 40, 24), (3, 8, 8), (1, 200, 136)]
    return Architecture(make_unet(), segment, {"images": IMAGES}, random_images, shapes)


def lstm() -> Architecture:
    """The bidirectional LSTM of the text encoder of Kokoro, which turns text into speech."""
    graph = onnx.load(
        hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    ).graph
    node = next(node for node in graph.node if node.op_type == "LSTM")
    stored = {weight.name: weight for weight in graph.initializer}
    ih, hh, bias = (torch.tensor(onnx.numpy_helper.to_array(stored[n])) for n in node.input[1:4])
    weights = {
        "weight_ih": ih,
        "weight_hh": hh,
        "bias_ih": bias[:, :1024],
        "bias_hh": bias[:, 1024:],
    }
    module = nn.LSTM(512, 256, bidirectional=True)
    for name, both in weights.items():
        for suffix, weight in zip(("_l0", "_l0_reverse"), both, strict=True):
            entry, output, forget, cell = weight.chunk(4)
            getattr(module, name + suffix).data = torch.cat([entry, forget, cell, output])
    return Architecture(
        module,
        lambda model, sequence: model(sequence)[0],
        {"sequence": {0: "length", 1: "batch"}},
        lambda length, batch: (torch.randn(length, batch, 512),),
        [(100, 1), (7, 3), (1, 1), (301, 17)],
    )


ARCHITECTURES: dict[str, Callable[[], Architecture]] = {
    "bert-base": bert,
    "vit-base": vit,
    "gpt2": gpt2,
    "whisper-tiny-encoder": whisper_encoder,
    "whisper-tiny-decoder": whisper_decoder,
    "mobilenet-v2": lambda: mobilenet("mobilenetv2_100.ra_in1k"),
    "mobilenet-v3": lambda: mobilenet("mobilenetv3_large_100.ra_in1k"),
    "unet-diffusion": diffusion_unet,
    "unet-segmenting": segmenting_unet,
    "lstm": lstm,
}


def save_inputs(architecture: Architecture, model: Path) -> None:
    for index, sizes in enumerate(architecture.shapes):
        arrays = (tensor.numpy() for tensor in architecture.make_inputs(*sizes))
        file = model.with_suffix(f".{index}.npz" if index else ".npz")
        np.savez(file, **dict(zip(architecture.inputs, arrays, strict=True)))


def export(architecture: Architecture, model: Path, dynamo: bool) -> None:
    wrapper = nn.Sequential(architecture.module).eval()
    wrapper.forward = lambda *inputs: architecture.forward(architecture.module, *inputs)
    exporter: dict[str, Any] = (
        {"dynamic_shapes": {"inputs": tuple(architecture.inputs.values())}}
        if dynamo
        else {"dynamic_axes": architecture.inputs, "opset_version": 17}
    )
    with torch.no_grad():
        torch.onnx.export(
            wrapper,
            architecture.make_inputs(*architecture.shapes[1]),
            model,
            input_names=list(architecture.inputs),
            output_names=["y"],
            dynamo=dynamo,
            **exporter,
        )


def save_optimised(architecture: Architecture, source: Path, model: Path) -> None:
    optimize_model(str(source), opt_level=0).save_model_to_file(str(model))
    save_inputs(architecture, model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="models that it holds already are kept")
    parser.add_argument("--match", default="", metavar="REGEX", help="only the models that match")
    parser.add_argument("--dynamo", action="store_true", help="use torch.export, not TorchScript")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, load in ARCHITECTURES.items():
        model = arguments.folder / f"{name}.onnx"
        if model.with_suffix(".npz").exists() or not re.search(arguments.match, name):
            continue
        torch.manual_seed(0)
        architecture = load()
        # torch.export fixes the length of an LSTM.
        export(architecture, model, arguments.dynamo and load is not lstm)
        if load is bert:
            save_optimised(architecture, model, model.with_stem(f"{name}-optimised"))
            # Only in this older export does the optimiser find the attention and the embedding.
            save_optimised(architecture, models.minilm(), model.with_stem("minilm-optimised"))
        save_inputs(architecture, model)
        print(model, flush=True)


if __name__ == "__main__":
    main()

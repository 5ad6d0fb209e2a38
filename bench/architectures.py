"""Exports common architectures from PyTorch, with random weights and dynamic sizes.

It needs torch, torchvision, transformers and onnx, and may run in an environment of its own:

    python bench/architectures.py FOLDER
    python bench/cpu.py architectures --models FOLDER

Beside each NAME.onnx it leaves the inputs to time it with, as NAME.npz.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import nn

# Deep stacks repeat one layer, so a few are enough to time.
LAYERS = 4


@dataclass(frozen=True)
class Architecture:
    name: str
    module: Any
    # Takes the module, then the inputs.
    forward: Callable[..., Any]
    # Each input's example, and the names of its dynamic axes.
    inputs: dict[str, tuple[Any, dict[int, str]]]


def decode(model: Any, tokens: Any, *past: Any) -> Any:
    cache = transformers.DynamicCache()
    for layer in range(LAYERS):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    logits = model(input_ids=tokens, past_key_values=cache, use_cache=True).logits
    return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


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


def transformer_architectures() -> Iterator[Architecture]:
    eager, rows = {"attn_implementation": "eager"}, {0: "batch", 1: "length"}
    tokens = torch.randint(30000, (1, 128))
    yield Architecture(
        f"BERT-base, {LAYERS} layers, 1x128",
        transformers.BertModel(transformers.BertConfig(num_hidden_layers=LAYERS, **eager)),
        lambda bert, ids, mask: bert(input_ids=ids, attention_mask=mask).last_hidden_state,
        {"ids": (tokens, rows), "mask": (torch.ones_like(tokens), rows)},
    )
    yield Architecture(
        f"ViT-B16, {LAYERS} layers, batch 1",
        transformers.ViTModel(transformers.ViTConfig(num_hidden_layers=LAYERS, **eager)),
        lambda vit, image: vit(image).last_hidden_state,
        {"image": (torch.randn(1, 3, 224, 224), {0: "batch"})},
    )
    yield Architecture(
        f"GPT-2, {LAYERS} layers, one token after 128",
        transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=LAYERS, **eager)),
        decode,
        {"tokens": (tokens[:, :1], rows)}
        | {
            f"past{index}": (torch.randn(1, 12, 128, 64), {0: "batch", 2: "past"})
            for index in range(2 * LAYERS)
        },
    )
    yield Architecture(
        "Whisper-tiny encoder, batch 1",
        transformers.WhisperModel(transformers.WhisperConfig(**eager)).encoder,
        lambda encoder, sound: encoder(sound).last_hidden_state,
        {"sound": (torch.randn(1, 80, 3000), {0: "batch"})},
    )


def other_architectures() -> Iterator[Architecture]:
    yield Architecture(
        "MobileNetV2, batch 1",
        torchvision.models.mobilenet_v2(),
        lambda network, image: network(image),
        {"image": (torch.randn(1, 3, 224, 224), {0: "batch"})},
    )
    yield Architecture(
        "U-Net, 1x128x160",
        make_unet(),
        segment,
        {"image": (torch.randn(1, 3, 128, 160), {0: "batch", 2: "height", 3: "width"})},
    )
    yield Architecture(
        "LSTM, 2 layers of 256, 100 steps",
        nn.LSTM(128, 256, 2),
        lambda lstm, sequence: lstm(sequence)[0],
        {"sequence": (torch.randn(100, 1, 128), {0: "length", 1: "batch"})},
    )


def export(architecture: Architecture, folder: Path) -> None:
    wrapper = nn.Sequential(architecture.module).eval()
    wrapper.forward = lambda *inputs: architecture.forward(architecture.module, *inputs)
    examples = {name: example for name, (example, _) in architecture.inputs.items()}
    torch.onnx.export(
        wrapper,
        tuple(examples.values()),
        folder / f"{architecture.name}.onnx",
        input_names=list(examples),
        output_names=["y"],
        dynamic_axes={name: axes for name, (_, axes) in architecture.inputs.items()},
        dynamo=False,
        opset_version=17,
    )
    np.savez(folder / f"{architecture.name}.npz", **{k: v.numpy() for k, v in examples.items()})


if __name__ == "__main__":
    torch.manual_seed(0)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for family in (other_architectures, transformer_architectures):
        for each in family():
            export(each, Path(sys.argv[1]))

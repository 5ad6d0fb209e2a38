"""What the GPU benchmark runs: programs with dynamic sizes, and the same work in PyTorch."""

import copy
import functools
import itertools
import random
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

Tensors = dict[str, torch.Tensor]
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


@dataclass(frozen=True)
class Workload:
    name: str
    # Gives the model's path. It may write the model into the folder that it is given.
    write_model: Callable[[Path], Path]
    make_inputs: Callable[[], Tensors]
    # Takes the inputs by position.
    peer: Callable[..., torch.Tensor]
    peer_name: str
    flops: float = 0
    is_model: bool = False
    # How the peer wants its inputs laid out.
    prepare: Callable[[torch.Tensor], torch.Tensor] = field(default=lambda tensor: tensor)


def _type(axes: Sequence[object], element: str) -> str:
    return f"!hs.tensor<[{', '.join(map(str, axes))}], {element}>"


def _program(inputs: dict[str, str], lines: Sequence[str], result: str) -> Callable[[Path], Path]:
    """The last line defines `%y`."""

    def write(folder: Path) -> Path:
        ports = ", ".join(
            f'%{name}: {type_} {{hs.name = "{name}"}}' for name, type_ in inputs.items()
        )
        body = "".join(f"  {line}\n" for line in lines)
        text = f"func.func @main({ports}) -> {result} {{\n{body}  return %y : {result}\n}}\n"
        (folder / "model.mlir").write_text(text)
        return folder / "model.mlir"

    return write


def _random(element: str, **shapes: Sequence[int]) -> Callable[[], Tensors]:
    return lambda: {
        name: torch.randn(tuple(shape), device="cuda").to(TYPES[element])
        for name, shape in shapes.items()
    }


def gemm(m: int, n: int, k: int, transposes: str, element: str) -> Workload:
    sizes = {"m": m, "n": n, "k": k}
    logical = {"a": ["m", "k"], "b": ["k", "n"]}
    flips = {name: letter == "T" for name, letter in zip("ab", transposes, strict=True)}
    stored = {name: axes[::-1] if flips[name] else axes for name, axes in logical.items()}
    lines = [
        f"%{name}_view = hs.transpose %{name} permutation {[1, 0] if flips[name] else [0, 1]}"
        f" : {_type(stored[name], element)} -> {_type(axes, element)}"
        for name, axes in logical.items()
    ]
    result = _type("mn", element)
    operands = ", ".join(_type(axes, element) for axes in logical.values())
    lines.append(f"%y = hs.dot %a_view, %b_view : ({operands}) -> {result}")
    return Workload(
        f"GEMM {m}x{n}x{k} {transposes} {element}",
        _program({name: _type(axes, element) for name, axes in stored.items()}, lines, result),
        _random(element, **{name: [sizes[axis] for axis in axes] for name, axes in stored.items()}),
        lambda a, b: (a.T if flips["a"] else a) @ (b.T if flips["b"] else b),
        "cuBLAS",
        2.0 * m * n * k,
    )


def attention(batch: int, length: int, depth: int, causal: bool) -> Workload:
    heads, tensor = 12, _type(["batch", 12, "length", depth], "f16")
    square = ["batch", heads, "length", "length"]
    positions, bias = _type(square, "i64"), _type(square, "f16")
    mask = [
        f"%query = hs.iota along 2 : {positions}",
        f"%key = hs.iota along 3 : {positions}",
        f"%seen = hs.less_equal %key, %query : {positions}",
        *(
            f"%{name}_once = hs.literal dense<{value}> : tensor<f16>\n  %{name} = hs.broadcast"
            f" %{name}_once : {_type([], 'f16')} -> {bias}"
            for name, value in (("open", "0.0"), ("closed", "0xFC00"))
        ),
        f"%mask = hs.select %seen, %open, %closed : {bias}",
    ]
    line = (
        f"%y = hs.attention %q, %k, %v {'bias %mask ' * causal}scale {depth**-0.5:.9e}"
        f" : ({', '.join([tensor] * 3 + [bias] * causal)}) -> {tensor}"
    )
    return Workload(
        f"Attention {batch}x{heads}x{length}x{depth}{' causal' * causal}",
        _program(dict.fromkeys("qkv", tensor), [*(mask * causal), line], tensor),
        _random("f16", **dict.fromkeys("qkv", (batch, heads, length, depth))),
        functools.partial(torch.nn.functional.scaled_dot_product_attention, is_causal=causal),
        "PyTorch",
        4.0 * batch * heads * length**2 * depth / (2 if causal else 1),
    )


def one_op(kind: str, rows: int, columns: int, axis: int, element: str) -> Workload:
    source = _type(["rows", "columns"], element)
    reduced = _type([1, "columns"] if axis == 0 else ["rows", 1], "i64")
    turned = _type(["columns", "rows"], element)
    forms: dict[str, tuple[str, str, Callable[[torch.Tensor], torch.Tensor]]] = {
        "argmax": (
            f"hs.argmax %x along {axis} : {source} -> {reduced}",
            reduced,
            lambda x: x.argmax(axis, keepdim=True),
        ),
        "softmax": (f"hs.softmax %x along {axis} : {source}", source, lambda x: x.softmax(axis)),
        "layer norm": (
            f"hs.normalize layer %x over [1] epsilon 1.0e-5 : {source}",
            source,
            lambda x: torch.nn.functional.layer_norm(x, [columns]),
        ),
        "transpose": (
            f"hs.transpose %x permutation [1, 0] : {source} -> {turned}",
            turned,
            lambda x: x.T.contiguous(),
        ),
    }
    line, result, peer = forms[kind]
    return Workload(
        f"{kind} {rows}x{columns} {element}" + (f" axis {axis}" if kind == "argmax" else ""),
        _program({"x": source}, [f"%y = {line}"], result),
        _random(element, x=(rows, columns)),
        peer,
        "PyTorch",
    )


class _Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, **sizes: int) -> None:
        import transformers

        super().__init__()
        self.bert = transformers.BertModel(
            transformers.BertConfig(**sizes), add_pooling_layer=False
        )

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        return self.bert(ids, mask, types).last_hidden_state


@functools.cache
def network(name: str, element: str) -> Any:
    """With seeded random weights."""
    torch.manual_seed(0)
    if name == "ResNet-50":
        import torchvision

        module = torchvision.models.resnet50().to(memory_format=torch.channels_last)
    elif name == "MiniLM":
        module = _Encoder(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    else:
        module = _Encoder()
    return module.eval().requires_grad_(False).to("cuda", TYPES[element])


def network_inputs(name: str, element: str, batch: int, length: int) -> Tensors:
    if name == "ResNet-50":
        return _random(element, images=(batch, 3, 224, 224))()
    mask = torch.ones(batch, length, dtype=torch.long, device="cuda")
    mask[-1, length * 3 // 4 :] = 0
    return {"ids": torch.randint_like(mask, 30522), "mask": mask, "types": torch.zeros_like(mask)}


def export_network(name: str, element: str, folder: Path) -> Path:
    """With a dynamic batch and length. Later calls find the file."""
    path = folder / f"{name}-{element}.onnx"
    if path.exists():
        return path
    module, inputs = network(name, element), network_inputs(name, element, 2, 16)
    axes = {0: "batch"} if name == "ResNet-50" else {0: "batch", 1: "length"}
    if name != "ResNet-50":  # This exporter writes SDPA in f16 with mismatched types.
        module = copy.deepcopy(module)
        module.bert.set_attn_implementation("eager")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            dynamic_axes=dict.fromkeys(inputs, axes),
            opset_version=17,
            dynamo=False,
        )
    return path


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def model(name: str, element: str, batch: int, length: int = 0) -> Workload:
    return Workload(
        f"{name} {f'{batch}x{length}' if length else f'batch {batch}'} {element}",
        functools.partial(export_network, name, element),
        functools.partial(network_inputs, name, element, batch, length),
        lambda *inputs: network(name, element)(*inputs),
        "PyTorch",
        is_model=True,
        prepare=_channels_last,
    )


def large_gemms() -> Iterator[Workload]:
    for element, transposes in itertools.product(TYPES, ("NN", "NT", "TN", "TT")):
        yield gemm(3840, 4096, 4096, transposes, element)


def odd_gemms() -> Iterator[Workload]:
    draw = random.Random(0)
    yield gemm(1023, 1023, 1023, "NN", "f16")
    for _ in range(10):
        m, n, k = (draw.randrange(901, 2100, 2) for _ in range(3))
        yield gemm(m, n, k, "NN", "f16")


def geometries(file: Path, element: str) -> Iterator[Workload]:
    """From MIOpenGEMM's column-major geometry strings. Leading dimensions are not padded."""
    for line in file.read_text(encoding="utf-8-sig").split():
        value = {key: int(number) for key, number in re.findall(r"([A-Za-z]+)(\d+)", line)}
        yield gemm(
            value["n"], value["m"], value["k"], "NT"[value["tB"]] + "NT"[value["tA"]], element
        )


def attentions() -> Iterator[Workload]:
    for causal in (False, True):
        for batch, length, depth in ((32, 128, 64), (8, 512, 64), (4, 1024, 128), (2, 4096, 64)):
            yield attention(batch, length, depth, causal)


def argmaxes() -> Iterator[Workload]:
    return (one_op("argmax", rows, 128256, 1, "f32") for rows in (1, 4, 16, 64))


def streams() -> Iterator[Workload]:
    """Each reads 256 MB."""
    yield from (one_op("argmax", 8192, 8192, axis, "f32") for axis in (0, 1))
    for kind in ("softmax", "layer norm", "transpose"):
        yield one_op(kind, 8192, 8192, 1, "f32")
        yield one_op(kind, 174760, 768, 1, "f16")


def networks(element: str) -> Iterator[Workload]:
    for batch, length in ((1, 32), (8, 128), (32, 256)):
        yield model("MiniLM", element, batch, length)
    if element == "f16":
        yield from (model("BERT", element, *shape) for shape in ((1, 32), (32, 256)))
    yield from (model("ResNet-50", element, batch) for batch in (1, 8, 32))


SUITES: dict[str, Callable[[], Iterator[Workload]]] = {
    "gemm": large_gemms,
    "odd-gemm": odd_gemms,
    "attention": attentions,
    "argmax": argmaxes,
    "bandwidth": streams,
    "models": functools.partial(networks, "f16"),
    "models-f32": functools.partial(networks, "f32"),
}

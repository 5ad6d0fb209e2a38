"""Loads damaged copies of ONNX's node cases. Each must load or be refused, and never crash or hang.

PYTHONPATH=bench python test/import/fuzz.py FIRST_SEED COUNT [FOLDER FOR CRASHES]
"""

import contextlib
import random
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from conformance import as_array, load_cases
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from runner import CrashError, RefusedError, Runner

EDGES = [-(2**63), -(2**31), -17, -2, -1, 0, 0, 1, 1, 2, 3, 5, 17, 2**20, 2**30, 2**40, 2**63 - 1]


def with_small_inputs_fixed(case: TestCase) -> onnx.ModelProto:
    """So that shapes and axes are in the file, where they can be damaged."""
    assert case.model and case.data_sets
    model = onnx.load_from_string(case.model.SerializeToString())
    for port, value in zip(model.graph.input, map(as_array, case.data_sets[0][0]), strict=False):
        if value.ndim <= 1 and value.size <= 8:
            model.graph.initializer.append(numpy_helper.from_array(value, port.name))
    return model


def damage_port(port: onnx.ValueInfoProto, draw: random.Random) -> None:
    tensor = port.type.tensor_type
    axes, way = tensor.shape.dim, draw.randrange(5)
    if way == 0:
        tensor.elem_type = draw.randrange(18)
    elif way == 1 or not axes:
        axes.add(dim_value=draw.randrange(4))
    elif way == 2:
        del axes[draw.randrange(len(axes)) :]
    elif way == 3:
        draw.choice(axes).dim_param = draw.choice("nm")
    else:
        draw.choice(axes).dim_value = draw.choice(EDGES)


def damage_node(node: onnx.NodeProto, other: onnx.NodeProto, draw: random.Random) -> None:
    way = draw.randrange(6)
    if way == 0:
        node.op_type, node.domain = other.op_type, other.domain
        node.attribute.extend(other.attribute)
    elif way == 1:
        node.input.insert(draw.randrange(len(node.input) + 1), draw.choice(["", *node.input]))
    elif way == 2 and (names := draw.choice([node.input, node.output])):
        del names[draw.randrange(len(names))]
    elif node.attribute:
        attribute = draw.choice(node.attribute)
        attribute.i, attribute.f = draw.choice(EDGES), draw.choice([*EDGES, np.nan, np.inf, 1e-30])
        if attribute.ints:
            attribute.ints[draw.randrange(len(attribute.ints))] = draw.choice(EDGES)
            del attribute.ints[draw.choice([0, 1, 99, 99, 99]) :]


def damage_weight(weight: onnx.TensorProto, draw: random.Random) -> None:
    values = numpy_helper.to_array(weight).copy()
    if values.size and draw.random() < 0.8:
        with np.errstate(all="ignore"):
            values.flat[draw.randrange(values.size)] = np.array(draw.choice(EDGES)).astype(
                values.dtype
            )
    else:
        values = np.resize(values, draw.randrange(5))
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))


def damaged(models: list[onnx.ModelProto], seed: int) -> bytes:
    draw = random.Random(seed)
    model = onnx.load_from_string(draw.choice(models).SerializeToString())
    graph = model.graph
    for _ in range(draw.randint(1, 3)):
        way = draw.randrange(3)
        if way == 0 and graph.input:
            damage_port(draw.choice(graph.input), draw)
        elif way == 1 and graph.initializer:
            damage_weight(draw.choice(graph.initializer), draw)
        else:
            damage_node(draw.choice(graph.node), draw.choice(draw.choice(models).graph.node), draw)
    data = bytearray(model.SerializeToString())
    while draw.random() < 0.2:
        data[draw.randrange(len(data))] = draw.randrange(256)
    return bytes(data)


def find_crashes(
    runner: Runner, models: list[onnx.ModelProto], seeds: range
) -> Iterator[tuple[int, str]]:
    for seed in seeds:
        try:
            with contextlib.suppress(RefusedError):
                runner.text(damaged(models, seed))
        except CrashError as error:
            yield seed, str(error)


def seed_models() -> list[onnx.ModelProto]:
    """Few of the expanded cases, which are long and alike."""
    cases = [c for i, c in enumerate(load_cases()) if "_expanded" not in c.name or i % 10 == 0]
    return list(map(with_small_inputs_fixed, cases))


def main() -> int:
    first, count = int(sys.argv[1]), int(sys.argv[2])
    models, crashes = seed_models(), 0
    for seed, cause in find_crashes(Runner(), models, range(first, first + count)):
        crashes += 1
        print(f"seed {seed}: {cause}", flush=True)
        if len(sys.argv) > 3:
            (Path(sys.argv[3]) / f"{seed}.onnx").write_bytes(damaged(models, seed))
    print(f"{count} files, {crashes} crashes")
    return int(crashes > 0)


if __name__ == "__main__":
    sys.exit(main())

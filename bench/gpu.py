"""Times Hotshape beside PyTorch (cuBLAS, cuDNN, torch.compile) on a GPU, and prints Markdown.

All sides get the same random inputs, and Hotshape's result is checked against PyTorch's. Its
programs have dynamic sizes and default settings. A kernel's time is device time under graph replay;
a model's is the wall time of one call. Times are medians, and a ratio is the fastest peer's time
over ours.

    python bench/gpu.py gemm --match "NN f16"
    python bench/gpu.py all --compile -o results.md
"""

import argparse
import functools
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import gpu_workloads
import migraphx_peer
import numpy as np
import torch
from command import Array, check_agreement, run_on
from gpu_workloads import Workload
from table import Row, measure_each, report_suites

# As many as `hotshape bench --profile` puts into a graph.
CALLS_PER_GRAPH = 10
# Past this, launches cost nothing to speak of, and the power limit matters.
LONG_KERNEL_US = 50
DEEPBENCH_COUNT = 160


def to_numpy(tensor: torch.Tensor) -> Array:
    """bf16 travels as raw pairs of bytes."""
    tensor = tensor.contiguous().cpu()
    array: Array = (
        tensor.view(torch.int16).numpy().view("V2")
        if tensor.dtype == torch.bfloat16
        else tensor.numpy()
    )
    return array


def check(actual: Array, expected: torch.Tensor) -> None:
    if expected.dtype != torch.bfloat16:
        check_agreement(actual, to_numpy(expected))
        return
    widened = (actual.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    check_agreement(widened, to_numpy(expected.float()), tolerance=5e-2)


def wall_time(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times)


def capture(call: Callable[[], object], count: int) -> Callable[[], None]:
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(count):
            call()
    replay: Callable[[], None] = graph.replay
    return replay


def device_time(call: Callable[[], object], seconds: float) -> float:
    replay = capture(call, CALLS_PER_GRAPH)
    times: list[float] = []
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        replay()  # The launch of the timed replay hides behind this one.
        start.record()
        replay()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3 / CALLS_PER_GRAPH)
    return float(statistics.median(times))


def time_peers(
    work: Workload, inputs: Sequence[torch.Tensor], arguments: argparse.Namespace
) -> dict[str, float]:
    call = functools.partial(work.peer, *inputs)
    if not work.is_model:
        return {work.peer_name: device_time(call, arguments.seconds)}
    peers = {"PyTorch": wall_time(call, arguments.seconds)}
    if arguments.compile:
        torch.compiler.reset()
        compiled = functools.partial(torch.compile(work.peer, dynamic=False), *inputs)
        peers["torch.compile, graphs"] = wall_time(capture(compiled, 1), arguments.seconds)
    return peers


def measure(work: Workload, arguments: argparse.Namespace) -> Row:
    tensors = work.make_inputs()
    inputs = [work.prepare(tensor) for tensor in tensors.values()]
    flags = ["--target", "hip" if torch.version.hip else "cuda", "--seconds", arguments.seconds]
    model = work.write_model(arguments.folder)
    arrays = {name: to_numpy(tensor) for name, tensor in tensors.items()}
    report, outputs = run_on("bench", model, arrays, [*flags, "--profile"])
    if arguments.reports:
        print(json.dumps({"work": work.name, **report}), file=arguments.reports, flush=True)
    check(next(iter(outputs.values())), work.peer(*inputs))
    run = report["runs"][0]
    ours = run["median_us" if work.is_model else "device_us"]
    if not work.is_model and ours < LONG_KERNEL_US:
        ours = sum(kernel["median_us"] for kernel in run["kernels"])
    peers = time_peers(work, inputs, arguments)
    if work.is_model and torch.version.hip and (driver := migraphx_peer.find_driver()):
        peers["MIGraphX"] = migraphx_peer.time_model(driver, model, arrays)
    return Row(work.name, ours, peers, work.flops)


def measure_suite(suite: str, failures: list[str], arguments: argparse.Namespace) -> Iterator[Row]:
    if suite.startswith("deepbench-"):
        every = gpu_workloads.geometries(arguments.geometries, suite.removeprefix("deepbench-"))
        works: Iterator[Workload] = itertools.islice(every, 0, DEEPBENCH_COUNT, arguments.every)
    else:
        works = gpu_workloads.SUITES[suite]()
    yield from measure_each(works, arguments, measure, failures)


def parse_arguments(scratch: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    known = [*gpu_workloads.SUITES, "deepbench-f16", "deepbench-f32"]
    add = parser.add_argument
    add("suites", nargs="+", metavar="SUITE", choices=[*known, "all"], help=", ".join(known))
    add("--match", default="", metavar="REGEX", help="only the rows that match")
    add("--seconds", type=float, default=0.3, help="to time each side of a row")
    add("--compile", action="store_true", help="also time torch.compile, which takes minutes")
    add("--geometries", type=Path, metavar="FILE", help="MIOpenGEMM's list, for DeepBench")
    add("--every", type=int, default=1, metavar="N", help="only every Nth DeepBench geometry")
    add("--folder", type=Path, default=scratch, help="keep the exported models here")
    add("--reports", type=argparse.FileType("w"), metavar="FILE", help="for our kernels' profiles")
    add("-o", type=Path, dest="output", metavar="FILE", help="also write here")
    arguments = parser.parse_args()
    if "all" in arguments.suites:
        arguments.suites = known if arguments.geometries else list(gpu_workloads.SUITES)
    if not arguments.geometries and set(arguments.suites) - set(gpu_workloads.SUITES):
        parser.error("DeepBench needs --geometries")
    return arguments


def main() -> int:
    # f32 means f32 on both sides.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    machine = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.\n"
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        arguments = parse_arguments(Path(scratch))
        measure_one = functools.partial(measure_suite, arguments=arguments)
        return report_suites(machine, arguments.suites, measure_one, arguments.output)


if __name__ == "__main__":
    sys.exit(main())

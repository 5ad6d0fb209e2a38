"""Times Hotshape beside ONNX Runtime and NumPy (OpenBLAS) on all cores, and prints Markdown.

All sides get the same random inputs, and Hotshape's result is checked against a peer's. Its
programs have dynamic sizes and default settings. Times are medians, and a ratio is the fastest
peer's time over ours.

    python bench/cpu.py                       the headline rows
    python bench/cpu.py all -o results.md     every suite
    python bench/cpu.py reductions --match softmax
"""

import os

# These would hold OpenBLAS to slower kernels, and it reads them as it loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import models
import numpy as np
import onnxruntime
import threadpoolctl
import workloads
from command import Array, CommandError, check_agreement, hotshape, run_on
from table import Row, format_table
from workloads import Workload

THREADS = len(os.sched_getaffinity(0))
TRACE_REQUESTS = 300
# A peer's idle threads spin for a while, which would slow whoever is timed next.
SETTLING_SECONDS = 0.3


def open_session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def time_once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def median_time(call: Callable[[], object], seconds: float) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        times.append(time_once(call))
    time.sleep(SETTLING_SECONDS)
    return statistics.median(times)


def time_onnxruntime(model: Path, inputs: models.Arrays, seconds: float) -> tuple[float, Array]:
    """Like ours, it writes into memory that is allocated once."""
    session = open_session(model)
    result: Array = session.run(None, inputs)[0]
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    output = onnxruntime.OrtValue.ortvalue_from_numpy(np.empty_like(result))
    binding.bind_ortvalue_output(session.get_outputs()[0].name, output)
    return median_time(lambda: session.run_with_iobinding(binding), seconds), result


def measure(work: Workload, seconds: float) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        model, inputs = work.write_model(Path(folder)), work.make_inputs()
        peers = {}
        peers["ONNX Runtime"], expected = time_onnxruntime(model, inputs, seconds)
        report, outputs = run_on("bench", model, inputs, ["--target", "cpu", "--seconds", seconds])
        check_agreement(next(iter(outputs.values())), expected)
    if formula := work.numpy:
        out = np.empty_like(expected)
        peers["NumPy"] = median_time(lambda: formula(out, *inputs.values()), seconds)
        check_agreement(out, expected)
    return Row(work.name, report["runs"][0]["median_us"], peers, work.flops)


def measure_trace() -> Iterator[Row]:
    """Each request has a shape of its own, and is run once. The model is already loaded."""
    random = np.random.default_rng(0)
    batches = random.integers(1, 17, TRACE_REQUESTS)
    lengths = random.integers(8, 257, TRACE_REQUESTS)
    # The trace's tokens are all unmasked on both sides.
    requests = [
        models.minilm_inputs(batch, length) | {"attention_mask": np.ones((batch, length), np.int64)}
        for batch, length in zip(batches, lengths, strict=True)
    ]
    session = open_session(models.minilm())
    _, outputs = run_on("run", models.minilm(), requests[0], ["--target", "cpu"])
    check_agreement(outputs["last_hidden_state"], session.run(None, requests[0])[0])
    theirs = [time_once(partial(session.run, None, request)) for request in requests]
    time.sleep(SETTLING_SECONDS)
    report = hotshape(
        *("run", models.minilm(), "--target", "cpu"),
        *("--dim", "batch_size=" + ",".join(map(str, batches))),
        *("--dim", "sequence_length=" + ",".join(map(str, lengths))),
    )
    ours = [run["time_us"] for run in report["runs"]]
    name = f"{TRACE_REQUESTS} MiniLM requests, batch 1 to 16, length 8 to 256"
    yield Row(f"{name}: all", sum(ours), {"ONNX Runtime": sum(theirs)})
    yield Row(f"{name}: the slowest", max(ours), {"ONNX Runtime": max(theirs)})


def describe_machine() -> str:
    info = Path("/proc/cpuinfo").read_text()
    processor = re.search(r"model name\s*: (.*)", info)
    blas = ", ".join(
        f"{pool['internal_api']} {pool['version']}, {pool.get('architecture')} kernels"
        for pool in threadpoolctl.threadpool_info()
    )
    return (
        f"{processor[1] if processor else 'CPU'}, {THREADS} threads, load average "
        f"{os.getloadavg()[0]:.1f} at the start. ONNX Runtime {onnxruntime.__version__}; "
        f"NumPy {np.__version__} ({blas}).\n"
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    known = [*workloads.SUITES, "trace"]
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join([*known, "all"]))
    parser.add_argument("--match", default="", metavar="REGEX", help="only the rows that match")
    parser.add_argument("--seconds", type=float, default=1, help="to time each side of a row")
    parser.add_argument(
        "--geometries", type=Path, metavar="FILE", help="MIOpenGEMM geometries for small-gemm"
    )
    parser.add_argument("-o", type=Path, dest="output", metavar="FILE", help="also write here")
    arguments = parser.parse_args()
    arguments.suites = known if "all" in arguments.suites else arguments.suites or ["headline"]
    if unknown := set(arguments.suites) - set(known):
        parser.error(f"there is no suite {', '.join(sorted(unknown))}")
    return arguments


def measure_suite(suite: str, arguments: argparse.Namespace, failures: list[str]) -> Iterator[Row]:
    if suite == "trace":
        yield from measure_trace()
        return
    works = workloads.SUITES[suite]()
    if suite == "small-gemm" and arguments.geometries:
        works = workloads.sample_geometries(arguments.geometries)
    for work in works:
        if not re.search(arguments.match, work.name):
            continue
        try:
            row = measure(work, arguments.seconds)
        except (AssertionError, CommandError) as error:
            failures.append(work.name)
            print(f"{work.name} failed: {error}", file=sys.stderr)
        else:
            print(f"{row.work}: {row.ratio:.2f}x", file=sys.stderr)
            yield row


def main() -> int:
    arguments = parse_arguments()
    parts = [describe_machine()]
    failures: list[str] = []
    for suite in arguments.suites:
        if rows := list(measure_suite(suite, arguments, failures)):
            parts.append(format_table(suite, rows))
    if failures:
        parts.append(f"Failed, and so not timed: {'; '.join(failures)}.\n")
    print("\n".join(parts), end="")
    if arguments.output:
        arguments.output.write_text("\n".join(parts))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

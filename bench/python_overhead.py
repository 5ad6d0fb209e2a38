"""What Python costs: a call, the demo's convolution beside ONNX Runtime's, and starting up.

Run it with the package in PYTHONPATH and the `hotshape` command in PATH.
"""

import json
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import hotshape
import numpy as np
import onnx
import onnxruntime
from table import Row, format_table, format_time

DEMO = Path(__file__).parents[1] / "examples" / "select_module.mlir"
CALLS = 2000


def time_call(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=CALLS, repeat=25)) / CALLS * 1e6


def time_command(*command: str) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(15)) * 1e6


def time_from_cpp(batch: int) -> float:
    flags = ["--target=cpu", f"--dim=batch={batch}", "--json"]
    report = json.loads(subprocess.check_output(["hotshape", "bench", DEMO, *flags]))
    return float(report["runs"][0]["median_us"])


def peer_session(threads: int) -> onnxruntime.InferenceSession:
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        demo (float[batch, 3, 4, 4] data) => (float[batch, 2, 4, 4] y) {
          y = Conv<pads = [1, 1, 1, 1]>(data, w)
        }""")
    weights = np.full((2, 3, 3, 3), 2, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def main() -> None:
    model, rows, overheads = hotshape.load(DEMO, "cpu"), [], []
    for batch in (1, 4):
        data = np.random.default_rng(0).random((batch, 3, 4, 4), np.float32)
        model.wait({"batch": batch})
        model.wait()
        ours, peers = time_call(partial(model, data)), {}
        for label, threads in (("ONNX Runtime", 0), ("ONNX Runtime, one thread", 1)):
            run = partial(peer_session(threads).run, ["y"], {"data": data})
            np.testing.assert_allclose(model(data)[0], run()[0], rtol=1e-5)
            peers[label] = time_call(run)
            del run
        rows.append(Row(f"batch {batch}", ours, peers))
        overheads.append(ours - time_from_cpp(batch))
    print(format_table("The demo's convolution from Python, on the CPU", rows))
    print("Python adds to the C++ call:", ", ".join(map(format_time, overheads)))
    starts = {
        "python -c pass": (sys.executable, "-c", "pass"),
        "python -c 'import hotshape'": (sys.executable, "-c", "import hotshape"),
        "hotshape --help": ("hotshape", "--help"),
    }
    for label, command in starts.items():
        print(f"{label}: {format_time(time_command(*command))}")


if __name__ == "__main__":
    main()

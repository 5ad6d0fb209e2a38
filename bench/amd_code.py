"""Compiles MiniLM and ResNet-50 for AMD chips, and prints what their kernels use as Markdown.

It needs no GPU, and fails if a kernel uses scratch memory. Each compile starts from an empty cache,
and makes both tiers for the shapes below.

    python bench/amd_code.py gfx942 gfx1100 --code-generator llvm
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import models
from command import hotshape

CHIPS = ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030"]
CHIPS += [f"gfx{number}" for number in (1100, 1101, 1102, 1103, 1150, 1151, 1152, 1153, 1200, 1201)]
MODELS = {
    "MiniLM": (models.minilm, ["--dim", "batch_size=1,32", "--dim", "sequence_length=32,128"]),
    "ResNet-50": (models.resnet50, ["--dim", "batch=8"]),
}


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def report_on(name: str, chip: str, route: str) -> bool:
    """Prints one row, and tells whether no kernel uses scratch."""
    locate, dimensions = MODELS[name]
    flags = ["--target", chip, "--no-cache", "--code-generator", route, *dimensions]
    with tempfile.TemporaryDirectory() as folder:
        model, start, used = locate(), time.perf_counter(), processor_seconds()
        (report,) = hotshape("compile", model, *flags, "-o", Path(folder) / "model.hsb")["chips"]
        seconds = f"{time.perf_counter() - start:.1f} | {processor_seconds() - used:.1f}"
    kernels = report["kernels"]
    spilling = [kernel for kernel in kernels if kernel["spilled_bytes"]]
    print(
        f"| {name} | {chip} | {report['code_generator']} | {len(kernels)} | {len(spilling)} "
        f"| {max(kernel['registers'] for kernel in kernels)} "
        f"| {min(kernel['occupancy'] for kernel in kernels)} | {seconds} |",
        flush=True,
    )
    for kernel in spilling:
        print(f"{kernel['kernel']} uses scratch: {kernel['variant']}", file=sys.stderr)
    return not spilling


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("chips", nargs="*", metavar="CHIP", default=CHIPS)
    parser.add_argument("--code-generator", choices=["auto", "hiprtc", "llvm"], default="auto")
    arguments = parser.parse_args()
    columns = ["Model", "Chip", "Route", "Kernels", "With scratch", "Most registers"]
    columns += ["Fewest waves", "Seconds", "Processor seconds"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    results = [
        report_on(name, chip, arguments.code_generator)
        for chip in arguments.chips
        for name in MODELS
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

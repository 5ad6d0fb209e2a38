"""Runs the `hotshape` command of a build folder, and compares its results with a peer's."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Report = dict[str, Any]

BUILD = Path(os.environ.get("HOTSHAPE_BUILD_DIR") or Path(__file__).parents[1] / "build")


class CommandError(RuntimeError):
    pass


def hotshape(*arguments: object) -> Report:
    """The JSON report of one command."""
    words = [str(BUILD / "bin" / "hotshape"), *map(str, arguments), "--json"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CommandError(f"hotshape exited with {done.returncode}: {done.stderr.strip()}")
    report: Report = json.loads(done.stdout)
    return report


def run_on(
    command: str, model: Path, inputs: Mapping[str, Array], flags: Sequence[object] = ()
) -> tuple[Report, dict[str, Array]]:
    """`hotshape run` or `bench` on these inputs: its report, and the outputs by name."""
    with tempfile.TemporaryDirectory() as name:
        folder, given = Path(name), []
        for index, (input_name, array) in enumerate(inputs.items()):
            np.save(folder / f"{index}.npy", array)
            given += ["--input", f"{input_name}={folder / f'{index}.npy'}"]
        report = hotshape(command, model, *given, *flags, "--output-dir", folder / "outputs")
        return report, {file.stem: np.load(file) for file in (folder / "outputs").iterdir()}


def check_agreement(actual: Array, expected: Array, tolerance: float | None = None) -> None:
    """Raises unless the two agree as `hotshape verify` defines it.

    Integers must be equal. For floats, the largest error over the largest expected value must be
    within the tolerance, which by default follows from the type of `actual`.
    """
    if actual.shape != expected.shape:
        raise AssertionError(f"the shape is {actual.shape}, but should be {expected.shape}")
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    if tolerance is None:
        tolerance = {"float16": 1e-2, "bfloat16": 5e-2}.get(actual.dtype.name, 1e-4)
    wide = np.result_type(np.float32, expected.dtype)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(
        actual.astype(wide), expected.astype(wide), rtol=0, atol=tolerance * float(largest)
    )

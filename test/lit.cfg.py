"""Runs every .mlir and .test file below this folder against the programs in the build folder."""

# ruff: noqa: F821 (lit defines `config` and `lit_config`)
import os
from pathlib import Path

import lit.formats

here = Path(__file__).parent
build = Path(lit_config.params.get("build", here.parent / "build"))
llvm = Path(lit_config.params.get("llvm", "/usr/lib/llvm-22"))

config.name = "Hotshape"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(build / "test" / "lit")
config.substitutions.append(("%simulated_rocm", str(build / "test" / "simulated-rocm")))
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), str(llvm / "bin"), os.environ["PATH"]]
)
config.environment["HOTSHAPE_CACHE_DIR"] = str(build / "test" / "cache")
config.environment["HOTSHAPE_LIBRARY"] = str(build / "test" / "no-solutions.json")
for name in ("ROCM_PATH", "ASAN_OPTIONS", "TSAN_OPTIONS"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
config.substitutions.append(("%llvm", str(llvm)))
config.substitutions += [("%examples", str(here.parent / "examples")), ("%build", str(build))]

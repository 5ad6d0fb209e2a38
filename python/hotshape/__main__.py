"""Starts the `hotshape` program that the wheel holds."""

import os
import sys
from pathlib import Path

from hotshape import _native


def main() -> None:
    os.execv(Path(_native.__file__).parent / "bin" / "hotshape", ["hotshape", *sys.argv[1:]])


if __name__ == "__main__":
    main()

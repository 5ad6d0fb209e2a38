"""Fuzzes parsers under libFuzzer. Each input must be read or refused, and never crash or hang.

Example: PYTHONPATH=bench python test/fuzz/fuzz.py onnx hs --seconds 600
"""

import argparse
import subprocess
import sys
from pathlib import Path

from command import BUILD
from samples import FORMATS

HANG_SECONDS = 20


def prepare(parser: str, folder: Path) -> None:
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for index, sample in enumerate(FORMATS[parser].samples()):
        data = sample.encode() if isinstance(sample, str) else sample
        (folder / "corpus" / f"sample-{index}").write_bytes(data)
    words = sorted(FORMATS[parser].words() | {"-1", "2147483648", str(2**63 - 1)})
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words if len(word) < 64))


def fuzz(program: str, parser: str, folder: Path, *flags: str) -> tuple[bool, str]:
    """Whether it found nothing, and its log. Inputs worth keeping and findings stay in `folder`."""
    prepare(parser, folder)
    limits = [f"-max_len={FORMATS[parser].longest}", f"-timeout={HANG_SECONDS}"]
    command = [BUILD.resolve() / "test" / "bin" / program, f"--parser={parser}", "-dict=words"]
    with (folder / "log").open("w") as log:
        done = subprocess.run([*command, *limits, *flags, "corpus"], cwd=folder, stderr=log)
    return done.returncode == 0, (folder / "log").read_text(errors="replace")


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("parsers", nargs="*", help=f"by default all: {', '.join(FORMATS)}")
    options.add_argument("--seconds", type=int, default=600, help="for each parser")
    arguments = options.parse_args()
    if unknown := set(arguments.parsers) - set(FORMATS):
        options.error(f"there is no parser {', '.join(sorted(unknown))}")
    subprocess.run(["ninja", "-C", BUILD, "guided-fuzzer"], check=True)
    findings = 0
    for parser in arguments.parsers or FORMATS:
        folder = BUILD / "fuzz" / parser
        is_clean, log = fuzz(
            "guided-fuzzer", parser, folder, f"-max_total_time={arguments.seconds}"
        )
        print(f"{parser}:", log.splitlines()[-1] if is_clean else f"see {folder}/log", flush=True)
        findings += not is_clean
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())

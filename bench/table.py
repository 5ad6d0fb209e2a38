"""The results of a side-by-side benchmark, as Markdown."""

import argparse
import re
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from command import CommandError


class Named(Protocol):
    @property
    def name(self) -> str: ...


Work = TypeVar("Work", bound=Named)


@dataclass(frozen=True)
class Row:
    """One piece of work. Times are in microseconds."""

    work: str
    ours: float
    peers: dict[str, float]
    flops: float = 0

    @property
    def ratio(self) -> float:
        """The fastest peer's time over ours, so above 1 we are faster."""
        return min(self.peers.values()) / self.ours


def format_time(microseconds: float) -> str:
    if microseconds < 1e3:
        return f"{microseconds:.3g} µs" if microseconds < 100 else f"{microseconds:.0f} µs"
    return f"{microseconds / 1e3:.4g} ms" if microseconds < 1e6 else f"{microseconds / 1e6:.3g} s"


def format_table(title: str, rows: Sequence[Row]) -> str:
    peers = list(dict.fromkeys(peer for row in rows for peer in row.peers))

    def cell(row: Row, time: float | None) -> str:
        if time is None:
            return ""
        rate = f" ({row.flops / time / 1e3:,.0f} GFLOP/s)" if row.flops else ""
        return format_time(time) + rate

    lines = [["Work", "Hotshape", *peers, "Ratio"], ["---"] + ["---:"] * (len(peers) + 2)]
    for row in rows:
        times = [row.ours, *map(row.peers.get, peers)]
        lines.append([row.work, *(cell(row, time) for time in times), f"{row.ratio:.2f}x"])
    text = f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
    if len(rows) > 1:
        ratios = [row.ratio for row in rows]
        mean = statistics.geometric_mean(ratios)
        text += f"\nGeometric mean {mean:.2f}x, least {min(ratios):.2f}x.\n"
    return text


def measure_each(
    works: Iterable[Work],
    arguments: argparse.Namespace,
    measure: Callable[[Work, argparse.Namespace], Row],
    failures: list[str],
) -> Iterator[Row]:
    """A row for each work that `--match` selects. One that fails is added to `failures`."""
    for work in works:
        if not re.search(arguments.match, work.name):
            continue
        try:
            row = measure(work, arguments)
        except (AssertionError, CommandError) as error:
            failures.append(work.name)
            print(f"{work.name} failed: {error}", file=sys.stderr)
        else:
            print(f"{row.work}: {row.ours:.1f} us, {row.ratio:.2f}x", file=sys.stderr)
            yield row


def report_suites(
    machine: str,
    suites: Sequence[str],
    measure: Callable[[str, list[str]], Iterable[Row]],
    output: Path | None,
) -> int:
    """Prints a table for each suite, and gives the exit status. `measure` lists its failures."""
    parts = [machine]
    failures: list[str] = []
    for suite in suites:
        if rows := list(measure(suite, failures)):
            parts.append(format_table(suite, rows))
    if failures:
        parts.append(f"Failed, and so not timed: {'; '.join(failures)}.\n")
    print("\n".join(parts), end="")
    if output:
        output.write_text("\n".join(parts))
    return 1 if failures else 0

"""Writes the dialect's reference page from TableGen's JSON dump, or checks that it is current."""

import argparse
import json
import sys
import textwrap
from pathlib import Path
from typing import Any

Record = dict[str, Any]

FAMILIES = {
    "ComputeOps.td": "Products, windows and reductions",
    "ViewOps.td": "Views and data movement",
    "ProgramOps.td": "Constants, sizes and control",
}
DOMAINS = {
    "Any": "any",
    "Number": "numbers",
    "Float": "floats",
    "Integer": "integers",
    "Bits": "integers, bools",
}


def place(record: Record) -> tuple[str, int]:
    """The file and line of a record's own `def`."""
    file, line = record["!locs"][0].rsplit(":", 1)
    return Path(file).name, int(line)


def description(record: Record) -> str:
    first, _, rest = record["description"].partition("\n")
    return f"{first}\n{textwrap.dedent(rest)}".strip()


def section(title: str, record: Record) -> str:
    summary = record["summary"]
    return f"### `{title}`\n\n{summary[0].upper()}{summary[1:]}.\n\n{description(record)}"


def elementwise_row(row: Record) -> str:
    result = {"Predicate": "bool", "Convert": "any"}.get(row["form"], "the same")
    operands = ", ".join("abc"[: row["arity"]])
    cells = [f"`hs.{row['mnemonic']}`", operands, DOMAINS[row["domain"]], result, row["summary"]]
    return f"| {' | '.join(cells)} |"


def render(records: dict[str, Any]) -> str:
    def instances(base: str) -> list[Record]:
        return sorted((records[name] for name in records["!instanceof"][base]), key=place)

    dialect = records["Hs_Dialect"]
    parts = [
        "<!-- Generated from dialects/hs/*.td by the build target hs-reference. -->",
        "# The `hs` dialect",
        f"{dialect['summary']}.",
        description(dialect),
        "## Types and attributes",
        section("!hs.tensor", records["Hs_Tensor"]),
        *(section(f"#hs.{record['mnemonic']}", record) for record in instances("Hs_Attr")),
        "## Elementwise ops",
        description(records["Hs_ElementwiseOpInterface"]),
        "\n".join(
            ["| Op | Operands | Elements | Result | Meaning |", "|---|---|---|---|---|"]
            + [elementwise_row(row) for row in instances("Hs_Row")]
        ),
    ]
    for file, title in FAMILIES.items():
        parts.append(f"## {title}")
        parts += [
            section(f"hs.{op['opName']}", op) for op in instances("Hs_Op") if place(op)[0] == file
        ]
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    text = render(json.load(sys.stdin))
    if not arguments.check:
        arguments.page.write_text(text)
    elif arguments.page.read_text() != text:
        sys.exit(f"{arguments.page} is out of date: build the target hs-reference")


if __name__ == "__main__":
    main()

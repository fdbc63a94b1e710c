"""Writes the lists in docs/operators.md, between its two marks. The rest of that page is prose."""

import textwrap

from compiler.operators.declined import CASES
from compiler.operators.tables import ROOT, VIEWS, tables

PAGE = ROOT / "docs/operators.md"
START = "<!-- Generated from the compiler's tables. See adding-an-operator.md. -->"
END = "<!-- End of the generated part. -->"


def listing(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 100)


def sections():
    by_family = {}
    for name, family in tables().families.items():
        by_family.setdefault(family, []).append(name)
    views = by_family.pop(VIEWS)
    yield "## Fused"
    for family, names in by_family.items():
        yield f"### {family}"
        yield listing(names)
    yield "## Views"
    yield listing(views)
    yield "## Library calls"
    yield listing(tables().library)
    yield "## Calls that fall back although their operator is listed"
    rows = [f"| {listing(names.split())} | {when} |" for names, when, _ in CASES]
    yield "\n".join(["| Operator | When |", "|---|---|", *rows])


def current_page():
    before, rest = PAGE.read_text().split(START)
    return "\n\n".join([before + START, *sections(), END + rest.split(END)[1]])


if __name__ == "__main__":
    PAGE.write_text(current_page())

"""The tables that end a run."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from gpu_kit.results import Record, Status

SPEED_GOAL = 1.2
BANDWIDTH_GOAL = 0.9
# By part: the figure in the cells, its format, and the title.
TABLES = {
    "latency": ("microseconds", ".0f", "Latency in microseconds"),
    "bandwidth": ("share_of_copy", ".0%", "Bandwidth as a share of a device copy's"),
    "startup": ("seconds", ".2f", "Seconds to the first result"),
}
# Ours, and the peer that it is held against.
RIVALS = {"stoker": "compile", "stoker graphs": "compile graphs"}

# By case, then by contender.
type Figures = dict[str, dict[str, float | None]]


def write_report(records: Sequence[Record], device: str) -> str:
    gpus = (record.figures["gpu"] for record in records if "gpu" in record.figures)
    lines = [f"On {next(gpus, device)}"]
    if device == "sim":
        lines = ["A rehearsal on the simulator: no figure here says anything about a GPU."]
    for part, (_, style, title) in TABLES.items():
        if figures := _figures(records, part):
            lines += ["", title, *_table(figures, style)]
    lines += ["", *_verdicts(records), ""]
    for part in dict.fromkeys(record.part for record in records):
        counts = Counter(record.status for record in records if record.part == part)
        lines.append(f"{part}: {', '.join(f'{counts[s]} {s}' for s in Status if counts[s])}")
    lines += [str(record) for record in records if record.status == Status.FAILED]
    return "\n".join(lines)


def _figures(records: Sequence[Record], part: str) -> Figures:
    figures: Figures = {}
    for record in records:
        if record.part == part and record.contender:
            value = record.figures.get(TABLES[part][0]) if record.status == Status.OK else None
            figures.setdefault(record.case, {})[record.contender] = value
    return figures


def _table(figures: Figures, style: str) -> Iterator[str]:
    contenders = list(dict.fromkeys(name for row in figures.values() for name in row))
    rows = [["", *contenders]]
    for case, row in sorted(figures.items()):
        values = map(row.get, contenders)
        rows.append([case, *("-" if value is None else format(value, style) for value in values)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for case, *cells in rows:
        yield "  ".join([case.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])


def _verdicts(records: Sequence[Record]) -> Iterator[str]:
    """Each says how many cases it covers, since one that failed has no figure."""
    latencies = _figures(records, "latency").values()
    for ours, theirs in RIVALS.items():
        pairs = [(row.get(ours), row.get(theirs)) for row in latencies]
        if ratios := [peer / own for own, peer in pairs if own and peer]:
            yield (
                f"{ours} has {statistics.geometric_mean(ratios):.2f} times the speed of {theirs}: "
                f"the geometric mean of {len(ratios)} of {len(pairs)} cases. "
                f"The goal is {SPEED_GOAL}."
            )
    shares = [row.get("stoker") for row in _figures(records, "bandwidth").values()]
    if shares:
        reached = sum(share >= BANDWIDTH_GOAL for share in shares if share)
        yield f"{reached} of {len(shares)} kernels reach {BANDWIDTH_GOAL:.0%} of a copy's rate."

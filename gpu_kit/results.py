"""Keeps the results on the screen and on disk as they come, since a run may be cut short."""

import enum
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class Status(enum.StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass
class Record:
    part: str
    case: str
    status: str = Status.OK
    detail: str = ""
    contender: str = ""  # Where a case is run several ways.
    figures: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        figures = (
            f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in self.figures.items()
        )
        title = " ".join(filter(None, (self.part, self.case, self.contender)))
        remarks = ", ".join(filter(None, (*figures, self.detail.partition("\n")[0][:160])))
        return f"{self.status:7} {title}{': ' if remarks else ''}{remarks}"


class Results:
    def __init__(self, folder: Path, facts: Mapping[str, object]) -> None:
        self.records: list[Record] = []
        self._folder = folder
        self._facts = facts
        self._start = time.monotonic()
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("log.txt", "report.txt"):
            (folder / name).write_text("")
        self._save(complete=False)

    def add(self, record: Record) -> None:
        self.records.append(record)
        print(f"{time.monotonic() - self._start:4.0f} s  {record}", flush=True)
        self._save(complete=False)

    def log(self, title: str, output: str) -> None:
        with (self._folder / "log.txt").open("a") as log:
            log.write(f"==== {title}\n{output}\n")

    def finish(self, report: str, complete: bool) -> None:
        print(f"\n{report}")
        (self._folder / "report.txt").write_text(report + "\n")
        self._save(complete)

    def _save(self, complete: bool) -> None:
        document = {
            **self._facts,
            "complete": complete,
            "seconds": round(time.monotonic() - self._start),
            "records": [vars(record) for record in self.records],
        }
        partial = self._folder / "results.partial"
        partial.write_text(json.dumps(document, indent=1))
        partial.replace(self._folder / "results.json")

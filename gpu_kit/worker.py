"""The process of one job."""

import faulthandler
import fcntl
import importlib
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpu_kit.jobs import Order
from gpu_kit.results import Record, Status


class OutOfTime(BaseException):
    """Not an `Exception`, which the code that it interrupts might swallow."""


class Session:
    def __init__(self, order: Order) -> None:
        self.device = order.device
        self.folder = Path(order.folder)
        self.log = order.log
        self._order = order
        self._start = time.monotonic()
        # Each job shares this from its first moment, so it is free only when all wait for it.
        self._machine = (self.folder.parent / "machine.lock").open("w")
        fcntl.flock(self._machine, fcntl.LOCK_SH)

    def take_machine(self) -> None:
        """Waits until no other job is working, and keeps it so until this process ends."""
        fcntl.flock(self._machine, fcntl.LOCK_EX)

    def has_used(self, share: float) -> bool:
        """Whether that share of the job's time is gone."""
        return time.monotonic() >= self._time_at(share)

    @contextmanager
    def time_limit(self, share: float) -> Iterator[None]:
        """Raises `OutOfTime` once that share of the job's time is gone."""

        def interrupt(*_: object) -> None:
            raise OutOfTime("it was stopped, to leave time for the rest")

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, max(self._time_at(share) - time.monotonic(), 1e-3))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    @contextmanager
    def case(self, name: str, contender: str = "", quiet: bool = False) -> Iterator[Record]:
        """Reports how the block went, and goes on. A quiet case reports only a failure."""
        record = Record(self._order.part, name, contender=contender)
        try:
            yield record
        except (Exception, OutOfTime) as error:
            traceback.print_exc()
            record.status, record.detail = Status.FAILED, f"{type(error).__name__}: {error}"
        if not quiet or record.status == Status.FAILED:
            with self._order.records.open("a") as records:
                print(json.dumps(vars(record)), file=records)

    def _time_at(self, share: float) -> float:
        return self._start + share * (self._order.deadline - self._start)


def main() -> None:
    order = Order(**json.loads(sys.argv[1]))
    session = Session(order)
    # The log then shows where a crash happened, or what the job was doing when time ran out.
    faulthandler.enable()
    faulthandler.dump_traceback_later(max(order.deadline - time.monotonic() - 1, 1))
    with session.case(order.name, quiet=True):
        module, _, function = order.function.rpartition(".")
        getattr(importlib.import_module(module), function)(session, *order.arguments)
    # Other jobs wait for the machine, and PyTorch takes seconds to shut down.
    os._exit(0)


if __name__ == "__main__":
    main()

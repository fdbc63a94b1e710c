"""Runs each job in a process of its own, so that a crash, a hang or a CUDA fault ends only that."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_kit.results import Record, Results, Status

_POLL_SECONDS = 0.1
_LAST_WORDS = 600


@dataclass(frozen=True)
class Job:
    name: str
    function: str  # "module.function", which takes a `Session` and then the arguments.
    arguments: Sequence[str | int] = ()


@dataclass(frozen=True)
class Order:
    """What a job's process is told."""

    function: str
    arguments: Sequence[str | int]
    part: str
    name: str
    device: str
    folder: str  # Its own. The parent is shared with the other jobs.
    deadline: float  # By time.monotonic(), which all processes share.

    @property
    def log(self) -> Path:
        """All that it prints."""
        return Path(self.folder, "log")

    @property
    def records(self) -> Path:
        return Path(self.folder, "records")


class _Process:
    def __init__(self, order: Order, env: Mapping[str, str]) -> None:
        self.order = order
        order.records.touch()
        self._seen = 0
        command = [sys.executable, "-P", "-u", "-m", "gpu_kit.worker", json.dumps(vars(order))]
        with order.log.open("w") as log:
            self._child = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )

    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def forward(self, results: Results) -> None:
        # A line without its end is still being written.
        for line in self.order.records.read_text().split("\n")[self._seen : -1]:
            self._seen += 1
            results.add(Record(**json.loads(line)))

    def finish(self, results: Results) -> None:
        """Ends what it started too, such as a compiler."""
        status = self._child.poll()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        # A process that hangs inside the driver may never die.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(2)
        self.forward(results)
        output = self.order.log.read_text(errors="replace")
        results.log(f"{self.order.part} {self.order.name}", output)
        if status != 0:
            stopped = "out of time" if time.monotonic() >= self.order.deadline else "interrupted"
            cause = stopped if status is None else f"its process ended with status {status}"
            detail = f"{cause}\n{output[-_LAST_WORDS:]}".strip()
            results.add(Record(self.order.part, self.order.name, Status.FAILED, detail))


@dataclass(frozen=True)
class Pool:
    size: int
    device: str
    scratch: Path
    env: Mapping[str, str]
    results: Results

    def run(self, part: str, jobs: Sequence[Job], deadline: float) -> None:
        waiting = list(jobs)
        running: list[_Process] = []
        try:
            while (waiting or running) and time.monotonic() < deadline:
                while waiting and len(running) < self.size:
                    running.append(self._start(part, waiting.pop(0), deadline, len(jobs)))
                time.sleep(_POLL_SECONDS)
                for process in list(running):
                    process.forward(self.results)
                    if process.has_ended():
                        running.remove(process)
                        process.finish(self.results)
        finally:
            for process in running:
                process.finish(self.results)
        for job in waiting:
            self.results.add(Record(part, job.name, Status.FAILED, "no time was left to start it"))

    def _start(self, part: str, job: Job, deadline: float, peers: int) -> _Process:
        folder = tempfile.mkdtemp(dir=self.scratch)
        order = Order(job.function, job.arguments, part, job.name, self.device, folder, deadline)
        cores = str(max(len(os.sched_getaffinity(0)) // min(peers, self.size), 1))
        shares = dict.fromkeys(("OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), cores)
        return _Process(order, {**self.env, **shares})

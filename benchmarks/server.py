"""The cache server beside nginx, under many connections, with a huge file and a large index."""

import argparse
import hashlib
import http.client
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# The tests know how to start these servers.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from cache_server.processes import Nginx, Process, Stoker, program
from cache_server.wire import batch, integer

MIB = 1 << 20
HOT_MIB = 256
ROUNDS = 3


@dataclass
class Load:
    per_second: float
    cpu_per_request: float
    errors: int


def cpu_seconds(server: Process) -> float:
    threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def run_wrk(server: Process, url: str, connections: int, seconds: int, *more: str) -> Load:
    before = cpu_seconds(server)
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", *more]
    report = subprocess.check_output([str(program("wrk")), *flags, url], text=True)
    errors = " ".join(re.findall(r"(?:Socket errors|3xx responses): (.*)", report))
    return Load(
        per_second=float(re.findall(r"Requests/sec: +(\S+)", report)[0]),
        cpu_per_request=(cpu_seconds(server) - before)
        / int(re.findall(r"(\d+) requests in", report)[0]),
        errors=sum(int(count) for count in re.findall(r"\d+", errors)),
    )


def in_turns(
    seconds: int, connections: int, *targets: tuple[Process, str, *tuple[str, ...]]
) -> list[Load]:
    """Alternates between the targets, so that a drifting machine slows them alike."""
    rounds = [
        [run_wrk(server, url, connections, seconds, *more) for server, url, *more in targets]
        for _ in range(ROUNDS)
    ]
    return [
        Load(
            statistics.median(load.per_second for load in loads),
            statistics.median(load.cpu_per_request for load in loads),
            sum(load.errors for load in loads),
        )
        for loads in zip(*rounds, strict=True)
    ]


def upload(server: Stoker, path: str, body: object, **headers: str) -> None:
    status, answer = server.request("PUT", path, body, **headers)
    if status != 200:
        raise RuntimeError(f"the upload failed: {answer!r}")


def verdict(holds: bool, text: str) -> bool:
    print(f"{'ok  ' if holds else 'MISS'} {text}", flush=True)
    return holds


def describe(load: Load) -> str:
    return f"{load.per_second:,.0f}/s ({load.cpu_per_request * 1e6:,.1f} µs of CPU each)"


def hot_blobs(folder: Path, options: argparse.Namespace) -> Iterator[bool]:
    with (
        Stoker(folder / "stoker", "--threads", 1) as ours,
        Nginx(folder / "nginx", "root .;") as peer,
    ):
        for label, size, connections, target in (
            ("8 KiB", 8 << 10, 64, 1.0),
            ("16 MiB", 16 * MIB, 4, 0.9),
        ):
            data = os.urandom(size)
            name = hashlib.sha256(data).hexdigest()
            upload(ours, f"/cas/{name}", data)
            (peer.folder / name).write_bytes(data)
            own, theirs = in_turns(
                options.seconds,
                connections,
                (ours, f"{ours.url}/cas/{name}"),
                (peer, f"{peer.url}/{name}"),
            )
            ratio = own.per_second / theirs.per_second
            yield verdict(
                ratio >= target and own.errors + theirs.errors == 0,
                f"{label}: {ratio:.2f} of nginx's rate, target {target}. "
                f"Stoker {describe(own)}, nginx {describe(theirs)}",
            )


def connections(folder: Path, options: argparse.Namespace) -> Iterator[bool]:
    with Stoker(folder, "--threads", 1) as server:
        data = os.urandom(8 << 10)
        path = f"/cas/{hashlib.sha256(data).hexdigest()}"
        upload(server, path, data)
        load = run_wrk(server, server.url + path, 1000, options.seconds)
        yield verdict(
            load.errors == 0, f"1,000 connections: {load.errors} errors at {describe(load)}"
        )


def huge_file(folder: Path, options: argparse.Namespace) -> Iterator[bool]:
    block = os.urandom(MIB)

    def pieces() -> Iterator[bytes]:
        return (integer(index) + block[8:] for index in range(options.file_mib))

    expected = hashlib.sha256()
    for piece in pieces():
        expected.update(piece)
    path = f"/cas/{expected.hexdigest()}"
    with Stoker(folder, "--threads", 1, "--hot-size", f"{HOT_MIB}M") as server:
        start = time.monotonic()
        upload(server, path, pieces(), **{"Content-Length": str(options.file_mib * MIB)})
        middle = time.monotonic()
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", path)
        received = hashlib.file_digest(connection.getresponse(), "sha256")
        end = time.monotonic()
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024
        yield verdict(
            peak < 200 and received.digest() == expected.digest(),
            f"{options.file_mib:,} MiB up in {middle - start:.1f} s, "
            f"down in {end - middle:.1f} s: peak memory {peak:.0f} MiB, target 200",
        )


LOOKUPS = """
local keys = io.open("%s", "rb"):read("*a")
local head = "STKK\\1\\0\\0\\0\\0\\0\\0\\0\\1\\0\\0\\0\\0\\0\\0\\0"
function request()
  local start = 32 * (math.random(#keys / 32) - 1)
  return wrk.format("POST", nil, nil, head .. keys:sub(start + 1, start + 32))
end
"""


def fill(server: Stoker, count: int) -> str:
    """Returns a wrk script that looks up any one of the new entries."""
    source = random.Random(count)
    keys = [source.randbytes(32) for _ in range(count)]
    blobs = [source.randbytes(1000) for _ in range(100)]
    for start in range(0, count, 20_000):
        part = keys[start : start + 20_000]
        upload(server, "/v1/entries", batch({key: [source.choice(blobs)] for key in part}))
    (server.folder / "keys").write_bytes(b"".join(keys))
    (server.folder / "lookups.lua").write_text(LOOKUPS % (server.folder / "keys"))
    return str(server.folder / "lookups.lua")


def large_index(folder: Path, options: argparse.Namespace) -> Iterator[bool]:
    counts = options.entries // 10, options.entries
    with (
        Stoker(folder / "few", "--threads", 1) as few,
        Stoker(folder / "many", "--threads", 1) as many,
    ):
        targets = [
            (server, f"{server.url}/v1/lookup", "-s", fill(server, count))
            for server, count in zip((few, many), counts, strict=True)
        ]
        small, large = in_turns(options.seconds, 1, *targets)
        ratio = small.per_second / large.per_second
        failures = (
            small.errors + large.errors + few.metric("misses_total") + many.metric("misses_total")
        )
        yield verdict(
            ratio <= 1.5 and failures == 0,
            f"A lookup among {counts[1]:,} entries takes {ratio:.2f} of one among {counts[0]:,}, "
            f"target 1.5. {describe(large)} and {describe(small)}",
        )


def main() -> None:
    parts = {part.__name__: part for part in (hot_blobs, connections, huge_file, large_index)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--full", action="store_true", help="4 GiB and a million entries")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    options.seconds, options.file_mib, options.entries = (
        (3, 4096, 1_000_000) if options.full else (1, 300, 50_000)
    )
    verdicts: list[bool] = []
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            verdicts += parts[name](Path(folder), options)
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()

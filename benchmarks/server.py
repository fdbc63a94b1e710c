"""The cache server beside nginx, under many connections, with a huge file and a large index."""

import argparse
import hashlib
import http.client
import os
import random
import re
import resource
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


@dataclass(frozen=True)
class Target:
    server: Stoker | Nginx
    path: str
    wrk_flags: tuple[str, ...] = ()


@dataclass
class Load:
    per_second: float
    server_cpu: float  # Seconds for each request, which a busy machine changes less than the rate.
    client_cpu: float
    errors: int


def cpu_seconds(server: Process) -> float:
    threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def cpu_seconds_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_wrk(target: Target, connections: int, seconds: int) -> Load:
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", *target.wrk_flags]
    command = [str(program("wrk")), *flags, target.server.url + target.path]
    server_before, client_before = cpu_seconds(target.server), cpu_seconds_of_ended_children()
    report = subprocess.check_output(command, text=True)
    requests = int(re.findall(r"(\d+) requests in", report)[0])
    if requests == 0:
        sys.exit(f"no request for {target.path} finished in {seconds} s; is the machine busy?")
    errors = " ".join(re.findall(r"(?:Socket errors|3xx responses): (.*)", report))
    return Load(
        per_second=float(re.findall(r"Requests/sec: +(\S+)", report)[0]),
        server_cpu=(cpu_seconds(target.server) - server_before) / requests,
        client_cpu=(cpu_seconds_of_ended_children() - client_before) / requests,
        errors=sum(int(count) for count in re.findall(r"\d+", errors)),
    )


def in_turns(
    options: argparse.Namespace, connections: int, first: Target, second: Target
) -> tuple[Load, Load, float]:
    """The median load of each, and the median over the rounds of the first's rate to the second's.

    They take turns to go first, so that a drifting machine slows them alike.
    """
    loads: dict[Target, list[Load]] = {first: [], second: []}
    for turn in range(options.rounds):
        for target in (second, first) if turn % 2 else (first, second):
            loads[target].append(run_wrk(target, connections, options.seconds))
    ratios = (a.per_second / b.per_second for a, b in zip(*loads.values(), strict=True))
    return median_load(loads[first]), median_load(loads[second]), statistics.median(ratios)


def median_load(loads: list[Load]) -> Load:
    return Load(
        statistics.median(load.per_second for load in loads),
        statistics.median(load.server_cpu for load in loads),
        statistics.median(load.client_cpu for load in loads),
        sum(load.errors for load in loads),
    )


def upload(server: Stoker, path: str, body: object, **headers: str) -> None:
    status, answer = server.request("PUT", path, body, **headers)
    if status != 200:
        raise RuntimeError(f"the upload failed: {answer!r}")


def verdict(holds: bool, text: str) -> bool:
    print(f"{'ok  ' if holds else 'MISS'} {text}", flush=True)
    return holds


def describe(load: Load) -> str:
    return (
        f"{load.per_second:,.0f}/s (CPU for each: server {load.server_cpu * 1e6:,.1f} µs, "
        f"wrk {load.client_cpu * 1e6:,.1f} µs)"
    )


def beside_nginx(
    folder: Path, options: argparse.Namespace, kib: int, connections: int, target: float
) -> bool:
    with (
        Stoker(folder / "stoker", "--threads", 1) as ours,
        Nginx(folder / "nginx", "root .;") as peer,
    ):
        data = os.urandom(kib << 10)
        name = hashlib.sha256(data).hexdigest()
        upload(ours, f"/cas/{name}", data)
        ours.request("GET", f"/cas/{name}")  # It is hot from here on.
        (peer.folder / name).write_bytes(data)
        own, theirs, ratio = in_turns(
            options, connections, Target(ours, f"/cas/{name}"), Target(peer, f"/{name}")
        )
        return verdict(
            ratio >= target and own.errors + theirs.errors == 0,
            f"{kib:,} KiB blobs: {ratio:.2f} of nginx's rate, target {target}. "
            f"Stoker {describe(own)}, nginx {describe(theirs)}",
        )


def small_blobs(folder: Path, options: argparse.Namespace) -> bool:
    return beside_nginx(folder, options, kib=8, connections=64, target=1.0)


def large_blobs(folder: Path, options: argparse.Namespace) -> bool:
    return beside_nginx(folder, options, kib=16 << 10, connections=4, target=0.9)


def connections(folder: Path, options: argparse.Namespace) -> bool:
    with Stoker(folder, "--threads", 1) as server:
        data = os.urandom(8 << 10)
        path = f"/cas/{hashlib.sha256(data).hexdigest()}"
        upload(server, path, data)
        load = run_wrk(Target(server, path), 1000, options.seconds)
        return verdict(
            load.errors == 0, f"1,000 connections: {load.errors} errors at {describe(load)}"
        )


def huge_file(folder: Path, options: argparse.Namespace) -> bool:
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
        return verdict(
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


def large_index(folder: Path, options: argparse.Namespace) -> bool:
    counts = options.entries // 10, options.entries
    with (
        Stoker(folder / "few", "--threads", 1) as few,
        Stoker(folder / "many", "--threads", 1) as many,
    ):
        targets = [
            Target(server, "/v1/lookup", ("-s", fill(server, count)))
            for server, count in zip((few, many), counts, strict=True)
        ]
        small, large, ratio = in_turns(options, 1, *targets)
        failures = (
            small.errors + large.errors + few.metric("misses_total") + many.metric("misses_total")
        )
        return verdict(
            ratio <= 1.5 and failures == 0,
            f"A lookup among {counts[1]:,} entries takes {ratio:.2f} of one among {counts[0]:,}, "
            f"target 1.5. {describe(large)} and {describe(small)}",
        )


def main() -> None:
    parts = {
        part.__name__: part
        for part in (small_blobs, large_blobs, connections, huge_file, large_index)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--full", action="store_true", help="4 GiB and a million entries")
    parser.add_argument("--rounds", type=int, default=7, help="of each comparison (default: 7)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    options.seconds, options.file_mib, options.entries = (
        (3, 4096, 1_000_000) if options.full else (1, 300, 50_000)
    )
    verdicts: list[bool] = []
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            verdicts.append(parts[name](Path(folder), options))
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()

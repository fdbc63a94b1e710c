"""A rollout to 200 agents beside plain downloads, and one server under 5,000 idle agents."""

import argparse
import asyncio
import contextlib
import hashlib
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from bundles import compile_bundle
from safetensors.torch import save_file
from server import MIB, cpu_seconds, cpu_seconds_of_ended_children, verdict
from workloads import Workload, bert

# The tests know how to start these processes.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from cache_server.processes import Process, Stoker, Valkey, wait_until
from fleet_nodes import NEVER_SEEN, Agent, Gate, ScriptedNode, version_of

PIECE = 8 * MIB
ROUNDS = 3


def stoker(*words: object, **environment: str) -> None:
    command = ["stoker", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if result.returncode != 0:
        raise RuntimeError(result.stderr)


@dataclass
class Cost:
    seconds: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu:.2f} s of CPU)"


def measure(action: Callable[[], None], running: list[Process]) -> Cost:
    """The CPU time is that of the running processes, and of all that start and end meanwhile."""

    def cpu() -> float:
        stats = (Path(f"/proc/{each.process.pid}/stat").read_text().split() for each in running)
        of_children = sum(int(stat[15]) + int(stat[16]) for stat in stats) / os.sysconf(
            "SC_CLK_TCK"
        )
        return sum(map(cpu_seconds, running)) + of_children + cpu_seconds_of_ended_children()

    os.sync()
    before, start = cpu(), time.monotonic()
    action()
    return Cost(time.monotonic() - start, cpu() - before)


def blobs_of(server: Stoker, release: str, store: Path) -> tuple[list[str], list[str]]:
    """The digests of what one node fetches: code, and pieces of weights."""
    stoker(
        "prewarm", release, "--arch", "sm_90", "--cache", server.url, STOKER_CACHE_DIR=str(store)
    )
    digests = []
    for file in store.glob("weights/" + "?" * 64):
        data = file.read_bytes()
        pieces = (data[start : start + PIECE] for start in range(0, len(data), PIECE))
        digests += [hashlib.sha256(piece).hexdigest() for piece in pieces]
    return [file.name for file in store.glob("blobs/*/*")], digests


def compare(server: Stoker, agents: list[Agent], name: str, label: str) -> bool:
    code, pieces = blobs_of(server, f"{name}:v1", server.folder / f"{name} store")
    blobs = code + pieces
    size = sum(len(server.request("GET", f"/v1/blobs/{blob}")[1]) for blob in blobs)
    urls = " ".join(f"{server.url}/v1/blobs/{blob}" for blob in blobs)
    curl = f"curl --silent --fail --fail-early --noproxy '*' --remote-name-all {urls}"
    # An agent, too, hashes everything and syncs the weights.
    careful = f"{curl}; openssl sha256 * >/dev/null" + (
        f"; sync {' '.join(pieces)}" if pieces else ""
    )

    def on_each_node(script: str) -> None:
        # In a session each, as the agents are, so that the scheduler treats them alike.
        shells = [
            subprocess.Popen(["sh", "-ec", script], cwd=agent.store, start_new_session=True)
            for agent in agents
        ]
        if {shell.wait() for shell in shells} != {0}:
            raise RuntimeError("a download failed")

    def roll_out() -> None:
        flags = ["--allow-fetched", "--min-ready", str(len(agents))]
        result = Gate(server.url, f"{name}:v1", *flags).verdict()
        if not result["is_ready"] or not all(n["fetched_bytes"] for n in result["nodes"].values()):
            raise RuntimeError(f"the rollout failed, or fetched nothing: {result}")

    def from_empty_stores(action: Callable[[], None]) -> Cost:
        for agent in agents:
            shutil.rmtree(agent.store, ignore_errors=True)
            agent.store.mkdir()
        return measure(action, [server, *agents])

    rounds = []
    for _ in range(ROUNDS):
        plain = from_empty_stores(lambda: on_each_node(f"exec {curl}"))
        hashed = from_empty_stores(lambda: on_each_node(careful))
        rounds.append((plain, hashed, from_empty_stores(roll_out)))
        stoker("fleet", "cancel", name, "--cache", server.url)
        wait_until(lambda: not any(any(agent.store.glob("pins/*")) for agent in agents))
    plain, hashed, ours = (
        Cost(statistics.median(c.seconds for c in costs), statistics.median(c.cpu for c in costs))
        for costs in zip(*rounds, strict=True)
    )
    return verdict(
        ours.seconds <= 2 * plain.seconds,
        f"{len(agents)} agents, {label} ({len(blobs)} blobs, {size / MIB:.2f} MiB each): "
        f"{ours.seconds / plain.seconds:.2f} of curl's time, target 2. Stoker {ours}, "
        f"curl {plain}, curl with SHA-256{' and sync' if pieces else ''} {hashed}",
    )


def push(server: Stoker, name: str, workload: Workload, with_weights: bool = False) -> None:
    bundle, weights = server.folder / f"{name}.stk", server.folder / f"{name}.safetensors"
    compile_bundle(workload, bundle)
    if with_weights:
        save_file(workload.module.state_dict(), weights)
    flags = ["--weights", weights] if with_weights else []
    stoker("push", f"{name}:v1", bundle, "--cache", server.url, *flags)


def wide_layer(mib: int) -> Workload:
    """Its weights, with their file's header, take just under that much."""
    layer = torch.nn.Sequential(torch.nn.Linear(2048, 256 * mib - 8), torch.nn.GELU())
    return Workload(layer.bfloat16(), (torch.zeros(1, 2048).bfloat16(),), ({},))


def rollout(folder: Path, options: argparse.Namespace) -> Iterator[bool]:
    with Stoker(folder / "server") as server, contextlib.ExitStack() as running:
        push(server, "kernels", bert())
        push(server, "weights", wide_layer(options.weights_mib), with_weights=True)

        # With no driver: on a real node, loading the kernels is the work of its own GPU.
        def start(index: int) -> Agent:
            place, flags = folder / f"gpu-{index}", ("--arch", "sm_90")
            agent = Agent(place, server.url, *flags, device="cuda", CUDA_VISIBLE_DEVICES="")
            return running.enter_context(agent)

        with ThreadPoolExecutor(8) as pool:
            agents = list(pool.map(start, range(options.agents)))
        yield compare(server, agents, "kernels", "BERT's kernels")
        yield compare(server, agents, "weights", "a layer with its weights")


async def play_node(server: Stoker, name: str) -> None:
    """Polls as an agent does, and claims to hold whatever is ordered."""
    node, seen = ScriptedNode(name, pool="search", zone="europe-west4-a"), NEVER_SEEN
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    try:
        while True:
            body = node.message(seen, wait_ms=20_000)
            head = f"POST /v1/fleet/polls HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            answer = await reader.readexactly(int(re.findall(r"Content-Length: (\d+)", head)[0]))
            assignment = json.loads(answer)
            node.claim(assignment)
            seen = version_of(assignment)
    finally:
        writer.close()


def resident_mib(process: Process) -> float:
    status = Path(f"/proc/{process.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024


async def hold(server: Stoker, backends: list[Process], options: argparse.Namespace) -> bool:
    count, empty = options.connections, resident_mib(server)
    players = []
    for index in range(count):
        players.append(asyncio.create_task(play_node(server, f"gpu-{index}")))
        await asyncio.sleep(0)
    await asyncio.to_thread(wait_until, lambda: server.metric("fleet_waiting_agents") > 0.9 * count)

    def roll_out() -> None:
        if not Gate(server.url, "kernels:v1", "--min-ready", str(count)).verdict()["is_ready"]:
            raise RuntimeError("the gate failed")

    gate = await asyncio.to_thread(measure, roll_out, [server, *backends])
    before = [cpu_seconds(each) for each in (server, *backends)]
    await asyncio.sleep(options.idle_seconds)
    shares = [
        100 * (cpu_seconds(each) - start) / options.idle_seconds
        for each, start in zip((server, *backends), before, strict=True)
    ]
    memory, waiting = resident_mib(server), server.metric("fleet_waiting_agents")
    start = time.monotonic()
    status = (await asyncio.to_thread(server.request, "GET", "/v1/fleet/nodes"))[1]
    listing = time.monotonic() - start
    dropped = sum(player.done() for player in players)
    verified = sum(node["state"] == "verified" for node in json.loads(status)["nodes"])
    for player in players:
        player.cancel()
    redis = (
        f", and Redis {shares[1]:.1f}% and {resident_mib(backends[0]):.0f} MiB" if backends else ""
    )
    return verdict(
        (dropped, verified) == (0, count),
        f"{count:,} idle agents {'on Redis' if backends else 'on disk'}: "
        f"{waiting:,.0f} polls held, {dropped} dropped. "
        f"The server takes {shares[0]:.1f}% of a core and {memory:.0f} MiB "
        f"({empty:.0f} MiB with none){redis}. A status is {len(status) / MIB:.1f} MiB in "
        f"{listing:.2f} s. A gate with nothing to fetch passes in {gate}",
    )


def idle(folder: Path, options: argparse.Namespace) -> Iterator[bool]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Stoker(folder / "disk") as server:
        push(server, "kernels", wide_layer(1))
        yield asyncio.run(hold(server, [], options))
    with Valkey(folder / "valkey") as valkey, Stoker(folder / "s", "--redis", valkey.url) as server:
        push(server, "kernels", wide_layer(1))
        yield asyncio.run(hold(server, [valkey], options))


def main() -> None:
    parts = {part.__name__: part for part in (rollout, idle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--full", action="store_true", help="200 agents and 5,000 connections")
    parser.add_argument("--agents", type=int, help="in place of 200, or of 10 without --full")
    parser.add_argument("--connections", type=int, help="in place of 5,000, or of 200")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    options.agents = options.agents or (200 if options.full else 10)
    options.connections = options.connections or (5000 if options.full else 200)
    options.weights_mib, options.idle_seconds = (16, 40) if options.full else (4, 2)
    verdicts: list[bool] = []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts or parts:
            verdicts += parts[name](Path(folder), options)
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()

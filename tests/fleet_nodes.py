"""Real agents, and nodes that say what they are told to, for the fleet's tests and benchmark."""

import contextlib
import hashlib
import http.client
import http.server
import json
import subprocess
import threading
from pathlib import Path
from typing import Any, Self

from cache_server.processes import Process, Stoker, wait_until

NEVER_SEEN = "0" * 64


def version_of(assignment: Any) -> str:
    words = [str(assignment["roll_call"]), *(order["id"] for order in assignment["orders"])]
    words += [f"-{name}" for name in assignment["unwanted"]]
    return hashlib.sha256(" ".join(words).encode()).hexdigest()


class Agent(Process):
    """`stoker agent` with a store of its own. It is named after its folder."""

    def __init__(
        self,
        folder: Path,
        url: str,
        *flags: object,
        device: str = "sim",
        prefix: tuple[str, ...] = (),
        **environment: str,
    ) -> None:
        self.name = folder.name
        self.store = folder / "store"
        self.starts = 0
        command = [*prefix, "stoker", "agent", "--cache", url, "--device", device]
        super().__init__(
            folder,
            [*command, *(() if "--name" in flags else ("--name", self.name)), *flags],
            STOKER_CACHE_DIR=str(self.store),
            **environment,
        )

    def start(self) -> None:
        self.starts = self.log.read_text().count("reporting as") if self.log.exists() else 0
        super().start()

    def is_up(self) -> bool:
        return self.log.read_text().count("reporting as") > self.starts

    def wait_for_line(self, text: str, times: int = 1) -> None:
        wait_until(lambda: self.log.read_text().count(text) >= times)


class ScriptedNode:
    """Speaks the agent's protocol, and holds nothing."""

    def __init__(self, name: str, arch: str = "sm_90", driver: int = 13000, **labels: str) -> None:
        gpus = [{"name": "GPU", "arch": arch, "driver": driver, "count": 1}]
        self.node: dict[str, Any] = {"name": name, "labels": labels, "gpus": gpus}
        self.node |= {"releases": [], "roll_call": 0}
        self.sequence = 0
        self.is_known = False

    def message(self, seen: str = NEVER_SEEN, wait_ms: int = 0) -> bytes:
        self.sequence += 1
        report = {"node": self.node, "run": "run", "sequence": self.sequence}
        report |= {"is_known": self.is_known, "is_stopping": False}
        poll = {"version": 1, "report": report, "seen": seen, "wait_ms": wait_ms}
        return json.dumps(poll).encode()

    def poll(self, server: Stoker, seen: str = NEVER_SEEN, wait_ms: int = 0, **headers: str) -> Any:
        message = self.message(seen, wait_ms)
        status, body = server.request("POST", "/v1/fleet/polls", message, **headers)
        if status != 200:
            raise RuntimeError(f"{status}: {body.decode()}")
        self.is_known = True
        return json.loads(body)

    def claim(self, assignment: Any, state: str = "verified", reason: str = "") -> None:
        """From the next message on, this is what it has made of the assignment."""
        rest = {"state": state, "failure": "", "reason": reason}
        self.node["roll_call"] = assignment["roll_call"]
        self.node["releases"] = [
            {"order": order["id"], "release": order["release"], **rest}
            | {"fetched_bytes": 0, "needed_bytes": 0}
            for order in assignment["orders"]
        ]


class Gate:
    """`stoker fleet prewarm --wait`, from the moment that it has placed its order."""

    def __init__(self, url: str, release: str, *flags: str) -> None:
        command = ["stoker", "fleet", "prewarm", release, "--cache", url, "--wait", "--json"]
        self.process = subprocess.Popen(
            [*command, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.log = ""
        self.wait_for_line("Ordered")

    def wait_for_line(self, text: str) -> None:
        assert self.process.stderr
        while text not in self.log:
            if not (line := self.process.stderr.readline()):
                raise RuntimeError(f"the gate ended without saying {text!r}:\n{self.log}")
            self.log += line

    def verdict(self) -> Any:
        """Its JSON, with the nodes by name."""
        out, rest = self.process.communicate()
        self.log += rest
        verdict = json.loads(out)
        if self.process.returncode != (0 if verdict["is_ready"] else 1):
            raise RuntimeError(f"the exit status contradicts {verdict}:\n{self.log}")
        return verdict | {"nodes": {node["name"]: node for node in verdict["nodes"]}}


class Valve:
    """A proxy that lets `passes` downloads of blobs through, and holds the rest until it opens."""

    def __init__(self, server: Stoker, passes: int = 0) -> None:
        self.held = 0
        self.passes = passes
        self.lock = threading.Lock()
        self.opened = threading.Event()
        valve = self

        class Relay(http.server.BaseHTTPRequestHandler):
            def relay(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if "/v1/blobs/" in self.path:
                    valve.admit()
                with contextlib.suppress(OSError, http.client.HTTPException):
                    token = {"Authorization": self.headers.get("Authorization", "")}
                    status, answer = server.request(self.command, self.path, body, **token)
                    self.send_response_only(status)
                    self.send_header("Content-Length", str(len(answer)))
                    self.end_headers()
                    self.wfile.write(answer)

            do_GET = do_POST = relay

        self.proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay)
        self.url = f"http://127.0.0.1:{self.proxy.server_port}"
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()

    def admit(self) -> None:
        with self.lock:
            self.passes -= 1
            if self.passes >= 0:
                return
            self.held += 1
        self.opened.wait()

    def open(self) -> None:
        self.opened.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.open()
        self.proxy.shutdown()
        self.proxy.server_close()


def nodes(server: Stoker, prefix: str = "", **headers: str) -> dict[str, Any]:
    status = json.loads(server.request("GET", f"{prefix}/v1/fleet/nodes", **headers)[1])
    return {node["name"]: node for node in status["nodes"]}


def states(server: Stoker) -> dict[str, str]:
    return {name: node["state"] for name, node in nodes(server).items()}

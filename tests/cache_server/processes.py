"""Real servers on loopback, for the cache server's tests and benchmarks."""

import functools
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).parents[2]
S3_ACCOUNT = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "tests-secret"}


@functools.cache
def program(name: str) -> Path:
    """A program of environment-servers.yml, which the first call installs."""
    script = 'root=$1; source "$root/scripts/environment.sh"; prefix_of servers'
    command = ["bash", "-eO", "inherit_errexit", "-c", script, "bash", str(ROOT)]
    prefix = Path(subprocess.check_output(command, text=True).strip())
    return next(path for folder in ("bin", "sbin") if (path := prefix / folder / name).exists())


_given_ports: set[int] = set()


def free_port() -> int:
    """Below the range of outgoing connections, one of which could take it during a restart."""
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with socket.socket() as probe:
            if port not in _given_ports and probe.connect_ex(("127.0.0.1", port)) != 0:
                _given_ports.add(port)
                return port


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            if condition():
                return
        except (OSError, http.client.HTTPException):
            pass
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up on {condition} after {seconds} s")
        time.sleep(0.05)


def request(
    port: int, method: str, path: str, body: Any = None, **headers: str
) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Process:
    """Runs from construction to the end of a `with`. It can be killed and started again."""

    def __init__(self, folder: Path, command: Sequence[object], **environment: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.log = folder / "log"
        self.command = [str(word) for word in command]
        self.environment = os.environ | environment
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(lambda: self.process.poll() is not None or self.is_up())
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.command} ended:\n{self.log.read_text()[-3000:]}")
        except BaseException:
            self.kill()
            raise

    def is_up(self) -> bool:
        raise NotImplementedError

    def kill(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Stoker(Process):
    """`under` is a command that runs it."""

    def __init__(
        self,
        folder: Path,
        *flags: object,
        directory: Path | str = "data",
        under: Sequence[str] = (),
        **environment: str,
    ) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.starts = 0
        serve = ["stoker", "serve", "--dir", directory, "--listen", f"127.0.0.1:{self.port}"]
        super().__init__(folder, [*under, *serve, *flags], **(S3_ACCOUNT | environment))

    def start(self) -> None:
        self.starts += 1
        super().start()

    def is_up(self) -> bool:
        return len(re.findall("listening on http", self.log.read_text())) == self.starts

    def request(
        self, method: str, path: str, body: Any = None, **headers: str
    ) -> tuple[int, bytes]:
        return request(self.port, method, path, body, **headers)

    def is_ready(self) -> bool:
        return self.request("GET", "/readyz")[0] == 200

    def metric(self, name: str) -> float:
        text = self.request("GET", "/metrics")[1].decode()
        return float(re.findall(rf"^stoker_{name} (\S+)$", text, re.MULTILINE)[0])

    def statistics(self) -> Any:
        return json.loads(self.request("GET", "/v1/stats")[1])["namespaces"]["default"]

    def events(self) -> list[Any]:
        lines = self.log.read_text().splitlines()
        return [json.loads(line) for line in lines if not line.startswith("listening on")]

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if "ThreadSanitizer" in (log := self.log.read_text()):
            raise RuntimeError(log)


class Valkey(Process):
    """It saves nothing, so a restart loses everything."""

    def __init__(self, folder: Path, *flags: object, password: str = "") -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.password = password
        settings = ["--port", self.port, "--bind", "127.0.0.1", "--databases", 64, "--save", ""]
        secrets = ["--requirepass", password, "--masterauth", password] if password else []
        super().__init__(folder, [program("valkey-server"), *settings, *secrets, *flags])

    def call(self, *words: object) -> str:
        command = [str(word) for word in (program("valkey-cli"), "-p", self.port, *words)]
        secret = {"REDISCLI_AUTH": self.password} if self.password else {}
        return subprocess.run(command, capture_output=True, text=True, env=secret).stdout.strip()

    def is_up(self) -> bool:
        return self.call("PING") == "PONG"


def tls_flags(port: int, certificate: Path, key: Path) -> list[object]:
    """For a Valkey or a Sentinel."""
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    return ["--tls-port", port, *files, "--tls-auth-clients", "no"]


class Sentinel(Valkey):
    def __init__(self, folder: Path, master: Valkey, *flags: object, master_port: int = 0) -> None:
        self.port = free_port()
        self.password = ""
        folder.mkdir()
        (folder / "settings").write_text(
            f"port {self.port}\nbind 127.0.0.1\n"
            f"sentinel monitor main 127.0.0.1 {master_port or master.port} 1\n"
            f"sentinel auth-pass main {master.password}\n"
            "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000\n"
        )
        Process.__init__(self, folder, [program("valkey-server"), "settings", "--sentinel", *flags])


class SeaweedFS(Process):
    """An S3 service that checks signatures, with one bucket."""

    def __init__(self, folder: Path) -> None:
        services = ("master", "volume", "filer", "s3")
        self.ports = {
            f"{name}.port{kind}": free_port() for name in services for kind in ("", ".grpc")
        }
        self.url = f"http://127.0.0.1:{self.ports['s3.port']}/cache"
        flags = {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "filer": "true",
            "s3": "true",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 8000,
            "volume.max": 32,
            "s3.port.iceberg": 0,
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
        } | self.ports
        command = [
            program("weed"),
            "server",
            *(f"-{name}={value}" for name, value in flags.items()),
        ]
        super().__init__(folder, command, **S3_ACCOUNT)

    def is_up(self) -> bool:
        # A folder under /buckets is a bucket, and the write shows that there is room for data.
        stored = request(self.ports["filer.port"], "PUT", "/buckets/cache/probe", b"x" * 5000)[0]
        return stored == 201 and request(self.ports["s3.port"], "GET", "/cache")[0] == 403


class Nginx(Process):
    """One worker. `server` is the inside of its server block, and `more` goes beside that."""

    def __init__(self, folder: Path, server: str, more: str = "") -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        folder.mkdir(parents=True, exist_ok=True)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (folder / "nginx.conf").write_text(
            f"""daemon off; user root; master_process off; pid nginx.pid;
            events {{ worker_connections 4096; }}
            http {{
              access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;
              client_max_body_size 0; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
              {more}
              server {{ listen 127.0.0.1:{self.port}; {server} }}
            }}"""
        )
        super().__init__(
            folder, [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        )

    def is_up(self) -> bool:
        return request(self.port, "GET", "/healthz")[0] > 0

"""Real builders that start cold together, through two servers on one Redis."""

import http.server
import threading

import pytest
from cache_server.processes import Stoker


@pytest.fixture
def servers(valkey, tmp_path):
    flags = ["--redis", valkey.url]
    with Stoker(tmp_path / "a", *flags) as first, Stoker(tmp_path / "b", *flags) as second:
        yield first, second


def compiled_together(builder, servers, count):
    processes = [builder.start(servers[index % 2].url) for index in range(count)]
    results = [builder.finish(process) for process in processes]
    assert [warning for result in results for warning in result.warnings] == []
    return sum(result.compiled for result in results)


def test_32_builders_compile_each_kernel_once(builder, servers):
    assert compiled_together(builder, servers, 32) == builder.kernels
    assert servers[0].statistics()["conflicts"] == 0


def test_only_a_killed_holders_kernels_are_compiled_again(builder, servers, valkey):
    uploads = []

    class Relay(http.server.BaseHTTPRequestHandler):
        """Kills the builder as its second upload arrives, and loses that upload."""

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.command == "PUT":
                uploads.append(body)
            if len(uploads) == 2:
                holder.kill()
                return
            status, answer = servers[0].request(self.command, self.path, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)

        do_PUT = do_POST

    with http.server.HTTPServer(("127.0.0.1", 0), Relay) as relay:
        holder = builder.start(f"http://127.0.0.1:{relay.server_port}")
        threading.Thread(target=relay.serve_forever).start()
        holder.communicate()
        relay.shutdown()

    delivered = servers[1].statistics()["entries"]
    assert holder.returncode == -9
    assert 0 < delivered < builder.kernels
    assert valkey.call("KEYS", "stoker:lease:*")
    assert compiled_together(builder, servers, 4) == builder.kernels - delivered

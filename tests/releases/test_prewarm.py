"""What a node fetches, checks and keeps."""

import hashlib
import http.server
import shutil
import subprocess
import threading

import pytest
from cache_server.processes import request
from damaged_kernels import with_blob_replaced

PIECE = 8 << 20


@pytest.fixture
def digests(ci, tmp_path):
    """Those of a bundle's kernel files whose names match a pattern."""

    def find(bundle, pattern):
        folder = tmp_path / "extracted" / bundle.parent.name
        ci.run("inspect", bundle, "--extract", folder)
        return {hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.glob(pattern)}

    return find


def test_a_node_fetches_the_code_of_its_own_gpu_alone(ci, new_machine, models, digests):
    ci.run("push", "search:v1", models.old.bundle)
    images = digests(models.old.bundle, "*.cubin") | digests(models.old.bundle, "*.ptx")
    for arch, files in [("8.6", "*.sm_80.cubin"), ("sm_90", "*.sm_90.cubin"), ("sm_120", "*.ptx")]:
        node = new_machine(arch)
        report = node.json("prewarm", "search:v1", "--device", "sim", STOKER_SIM_ARCH=arch)
        assert (report["state"], report["gpus"][0]["is_simulated"]) == ("verified", True)
        assert node.blobs() & images == digests(models.old.bundle, files) != set()
        assert report["transferred_blobs"] == len(node.blobs())


def test_without_a_driver_it_is_only_fetched(ci, node, models, digests):
    ci.run("push", "search:v1", models.old.bundle)
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert node.prewarm("search:v1", **hidden)["state"] == "fetched"
    result = node.run("prewarm", "search:v1", **hidden)
    assert result.stdout.startswith("fetched search:v1@sha256:")
    assert "Fetching every architecture" in result.stderr
    assert digests(models.old.bundle, "*") <= node.blobs()


@pytest.mark.parametrize(
    ("arch", "driver", "reason", "remedy"),
    [
        ("sm_75", "13.0", "unsupported_gpu", 'Add "sm_75" to its archs.'),
        ("sm_90", "12.8", "old_driver", "Update the NVIDIA driver."),
    ],
)
def test_a_gpu_that_cannot_be_served_is_named(ci, node, models, arch, driver, reason, remedy):
    ci.run("push", "search:v1", models.old.bundle)
    pose = {"STOKER_SIM_ARCH": arch, "STOKER_SIM_DRIVER": driver}
    report = node.json("prewarm", "search:v1", "--device", "sim", status=1, **pose)
    assert (report["state"], report["reason"]) == ("failed", reason)
    assert report["message"].endswith(remedy)
    assert node.blobs() == set()


def test_a_kernel_that_the_driver_refuses_is_not_verified(ci, node, models, tmp_path):
    ci.run("inspect", models.old.bundle, "--extract", tmp_path / "kernels")
    first, second = (path.read_bytes() for path in tmp_path.glob("kernels/*.sm_90.cubin"))
    # The digests are right, but one cubin lacks its kernel's symbol.
    bundle = with_blob_replaced(models.old.bundle.read_bytes(), first, second + b"\0")
    (tmp_path / "scorer.stk").write_bytes(bundle)
    ci.run("push", "search:v1", tmp_path / "scorer.stk")
    report = node.json("prewarm", "search:v1", "--device", "sim", status=1)
    assert report["reason"] == "kernel_load"
    assert list(node.tags("--local").values()) == [[]]


def test_a_changed_kernel_travels_alone_and_a_rollback_moves_nothing(
    ci, node, server, models, digests
):
    old = ci.json("push", "search:prod", models.old.bundle, "--weights", models.weights)["digest"]
    node.prewarm("search:prod")
    before = node.blobs()
    pushed = ci.json("push", "search:prod", models.new.bundle, "--weights", models.weights)
    changed = digests(models.new.bundle, "*") - digests(models.old.bundle, "*")
    assert len(changed) == 4  # A source, two cubins and PTX.
    manifests = 2  # The bundle's manifest and its graph.
    assert pushed["transferred_blobs"] == len(changed) + manifests
    assert node.prewarm("search:prod")["transferred_blobs"] == 2 + manifests
    wanted = digests(models.new.bundle, "*.sm_90.cubin") | digests(models.new.bundle, "*.cu")
    assert (node.blobs() - before) & digests(models.new.bundle, "*") == changed & wanted

    node.run("gc", "--max-size", "0")
    ci.run("release", "tag", f"search@{old}", "prod")
    requests = server.metric("requests_total")
    rolled_back = node.prewarm("search:prod")
    assert (rolled_back["digest"], rolled_back["transferred_blobs"]) == (old, 0)
    assert (
        server.metric("requests_total") - requests <= 2
    )  # The tag, and a late count of the above.


def test_a_pin_outlasts_gc_and_the_limit_until_it_is_removed(ci, node, models, tmp_path):
    digest = ci.json("push", "search:v1", models.old.bundle, "--weights", models.weights)["digest"]
    node.prewarm("search:v1", STOKER_CACHE_SIZE=1)
    held = node.blobs()
    build = ["compile", models.new.archive, "--arch", "sm_86", "-o", tmp_path / "other.stk"]
    node.run(*build, STOKER_CACHE_SIZE=1, STOKER_OFFLINE=1)
    node.run("gc", "--max-size", "0")
    assert (node.blobs(), node.weights()) == (held, [models.weights.read_bytes()])
    assert node.tags("--local") == {digest: ["v1"]}
    assert node.prewarm("search:v1", STOKER_OFFLINE=1)["digest"] == digest
    node.run("release", "delete", "--local", "search:v1")
    assert node.json("gc", "--max-size", "0")["bytes"] == 0
    assert (node.blobs(), node.weights(), node.tags("--local")) == (set(), [], {})


def test_an_evicted_release_is_not_offered(ci, node, models):
    ci.run("push", "search:v1", models.old.bundle)
    ci.run("push", "search:v2", models.new.bundle)
    node.run("inspect", "stoker://search:v1/scorer")
    node.prewarm("search:v2")
    node.run("gc", "--max-size", "0")
    refusal = node.refusal("inspect", "stoker://search:v1/scorer", STOKER_OFFLINE=1)
    assert "It has default/search:v2." in refusal


def test_only_a_trusted_signature_will_do(ci, node, models, new_key):
    (key, public), (other_key, other_public) = new_key(), new_key()
    for signer in ("", other_key):
        ci.run("push", "search:v1", models.old.bundle, STOKER_SIGNING_KEY=signer)
        refused = node.prewarm("search:v1", status=1, STOKER_TRUSTED_KEYS=public)
        assert (refused["reason"], node.blobs()) == ("signature", set())
    ci.run("push", "search:v1", models.old.bundle, STOKER_SIGNING_KEY=key)
    ci.run("release", "tag", "search:v1", "prod")
    for trusted in (public, other_public):
        node.prewarm("search:prod", STOKER_TRUSTED_KEYS=trusted)
    stranger = {"STOKER_TRUSTED_KEYS": new_key()[1], "STOKER_OFFLINE": 1}
    assert "no signature" in node.refusal("inspect", "stoker://search:prod/scorer", **stranger)


def flip_a_bit(path, offset):
    with path.open("r+b") as file:
        byte = path.read_bytes()[offset]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def test_damage_on_the_server_is_refused_and_a_push_mends_it(ci, node, server, models, digests):
    ci.run("push", "search:v1", models.old.bundle)
    cubin = min(digests(models.old.bundle, "*.sm_90.cubin"))
    flip_a_bit(next(server.folder.glob(f"data/blobs/default/blob/*/{cubin}.*")), 200)
    assert node.prewarm("search:v1", status=1)["reason"] == "corrupt"
    assert "lacks default/search:v1" in node.refusal("prewarm", "search:v1", STOKER_OFFLINE=1)
    assert ci.json("push", "search:v1", models.old.bundle)["transferred_blobs"] == 1
    node.prewarm("search:v1")


def test_what_a_damaged_piece_of_weights_left_is_not_kept(ci, node, server, models, large_weights):
    push = ["push", "search:v1", models.old.bundle, "--weights", large_weights]
    ci.run(*push)
    piece = hashlib.sha256(large_weights.read_bytes()[PIECE : 2 * PIECE]).hexdigest()
    flip_a_bit(next(server.folder.glob(f"data/blobs/default/blob/*/{piece}.*")), 1000)
    assert (node.prewarm("search:v1", status=1)["reason"], node.weights()) == ("corrupt", [])
    assert ci.json(*push)["transferred_blobs"] == 1
    node.prewarm("search:v1")
    assert node.weights() == [large_weights.read_bytes()]


def test_a_failure_on_the_node_itself_has_json_too(node):
    report = node.prewarm("search:v1", status=1, STOKER_CACHE_DIR="", XDG_CACHE_HOME="", HOME="")
    assert (report["reason"], "STOKER_CACHE_DIR" in report["message"]) == ("other", True)


def test_damage_on_the_node_costs_only_the_damaged_blobs(ci, node, models, large_weights):
    ci.run("push", "search:v1", models.old.bundle, "--weights", large_weights)
    node.prewarm("search:v1")
    next(node.store.glob("blobs/*/*")).write_bytes(b"")
    flip_a_bit(next(node.store.glob("checkpoints/*/*")), 3 * PIECE + 5)
    assert node.prewarm("search:v1", status=1, STOKER_OFFLINE=1)["reason"] == "not_found"
    assert node.prewarm("search:v1")["transferred_blobs"] == 2
    assert node.weights() == [large_weights.read_bytes()]


def test_a_store_copied_without_its_times_still_serves(ci, node, new_machine, models):
    ci.run("push", "search:v1", models.old.bundle, "--weights", models.weights)
    node.prewarm("search:v1")
    copy = new_machine("copy", STOKER_OFFLINE=1)
    shutil.copytree(node.store, copy.store, symlinks=True, copy_function=shutil.copy)
    shutil.rmtree(node.store)
    copy.prewarm("search:v1")
    assert copy.weights() == [models.weights.read_bytes()]


def stalling_proxy(port, pieces):
    """Passes requests on, but sends only half of each piece after the first few, and then waits."""
    allowed = threading.Semaphore(pieces)
    stalled, done = threading.Semaphore(0), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = request(port, self.command, self.path, sent)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if len(body) < PIECE or allowed.acquire(blocking=False):
                self.wfile.write(body)
                return
            self.wfile.write(body[: PIECE // 2])
            stalled.release()
            done.wait()

        def do_POST(self):
            self.do_GET()

    proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    return proxy, stalled, done


def test_a_killed_download_goes_on_where_it_was(ci, node, server, models, large_weights):
    ci.run("push", "search:v1", models.old.bundle, "--weights", large_weights)
    proxy, stalled, done = stalling_proxy(server.port, pieces=3)
    command = ["stoker", "prewarm", "search:v1", "--cache", f"http://127.0.0.1:{proxy.server_port}"]
    with proxy, subprocess.Popen(command, env=node.environment()) as prewarm:
        # Each of the six workers asks for another piece only once it has written its last.
        all_stalled = all(stalled.acquire(timeout=120) for _ in range(6))
        prewarm.kill()
        done.set()
        proxy.shutdown()
    assert all_stalled
    assert node.prewarm("search:v1", status=1, STOKER_OFFLINE=1)["reason"] == "not_found"
    assert node.prewarm("search:v1")["transferred_bytes"] // PIECE == 9 - 3
    assert node.weights() == [large_weights.read_bytes()]


def test_replicas_that_start_together_all_succeed(ci, node, server, models, large_weights):
    ci.run("push", "search:v1", models.old.bundle, "--weights", large_weights)
    command = ["stoker", "prewarm", "search:v1", "--arch", "sm_90"]
    replicas = [subprocess.Popen(command, env=node.environment()) for _ in range(4)]
    assert [replica.wait() for replica in replicas] == [0] * 4
    assert server.metric("sent_bytes_total") < 10 * PIECE
    assert node.weights() == [large_weights.read_bytes()]


def test_a_full_disk_is_named_and_pins_nothing(ci, node, models, large_weights):
    ci.run("push", "search:v1", models.old.bundle, "--weights", large_weights)
    script = "trap '' XFSZ; ulimit -f 2048; exec stoker prewarm search:v1 --arch sm_90 --json"
    result = subprocess.run(["sh", "-c", script], env=node.environment(), capture_output=True)
    assert (result.returncode, b'"reason": "disk_full"' in result.stdout) == (1, True)
    assert node.json("gc", "--max-size", "0")["bytes"] == 0

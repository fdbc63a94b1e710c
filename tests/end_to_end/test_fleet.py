"""A rollout to real agents with mixed GPUs, through two servers on one Redis."""

import contextlib
import re
import subprocess

from cache_server.processes import Stoker, Valkey, wait_until
from fleet_nodes import Agent, Gate, Valve, nodes
from fleet_releases import ranker
from harness import run_stoker
from safetensors.torch import load_file, save_file

from stoker_capture import eager

PIECE = 8 << 20
# The last needs the PTX, and the one before it takes sm_80's cubins.
HEALTHY = {"a100": "sm_80", "h100": "sm_90", "l4": "sm_89", "b200": "sm_100"}


def make_token(folder, role):
    flags = ["--tokens", folder / "tokens", "--role", role]
    (folder / role).write_text(run_stoker("token", role, *flags).stdout)
    return str(folder / role)


def small_disk(folder):
    """What to run an agent under so that its store has 4 MiB, and what it then says."""
    script = 'mkdir -p store && mount -t tmpfs -o size=4m tmpfs store && exec "$@"'
    mounting = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh")
    if subprocess.run([*mounting, "true"], cwd=folder, capture_output=True).returncode == 0:
        return mounting, "its room on the disk is 4.0 MiB"
    # Where a user may not mount, the kernel still refuses to let a file grow.
    return ("prlimit", f"--fsize={4 << 20}"), "File too large"


def check_runs_offline(agent, release, built, folder):
    save_file({"ids": built.ids}, folder / "in")
    # The loader lists every library that the process opens.
    bare = {"STOKER_OFFLINE": "1", "STOKER_NVRTC": str(folder / "absent"), "LD_DEBUG": "files"}
    files = ["--inputs", folder / "in", "--outputs", folder / agent.name / "out"]
    model = f"stoker://{release}/ranker"
    run = run_stoker("run", model, *files, "--device", "sim", env=agent.environment | bare)
    assert "libstoker_sim" in run.stderr
    assert "libnvrtc" not in run.stderr
    eager.assert_matches_eager(built.module, {"ids": built.ids}, load_file(files[-1]))


def test_a_rollout_with_faults(tmp_path, monkeypatch):
    built = ranker(rows=3 * PIECE // 256 - 100)
    agent_token = make_token(tmp_path, "agent")
    monkeypatch.setenv("STOKER_TOKEN_FILE", make_token(tmp_path, "write,deploy"))
    reader = {"Authorization": "Bearer " + (tmp_path / "agent").read_text().strip()}

    with contextlib.ExitStack() as running:
        valkey = running.enter_context(Valkey(tmp_path / "valkey"))
        flags = ["--redis", valkey.url, "--tokens", tmp_path / "tokens", "--node-timeout", "15s"]
        east, west = (running.enter_context(Stoker(tmp_path / n, *flags)) for n in ("east", "west"))
        # The kernels and one of the three pieces of the weights get through.
        valve = running.enter_context(Valve(east, passes=2))

        def start(name, server, arch, pool="search", **options):
            options |= {"STOKER_SIM_ARCH": arch, "STOKER_TOKEN_FILE": agent_token}
            agent = Agent(tmp_path / name, server.url, "--label", f"pool={pool}", **options)
            return running.enter_context(agent)

        def node(name):
            return nodes(east, **reader)[name]

        healthy = [
            start(name, (east, west)[i % 2], arch) for i, (name, arch) in enumerate(HEALTHY.items())
        ]
        killed = start("killed", valve, "sm_90")
        on_small_disk, no_space = small_disk(tmp_path)
        start("full", west, "sm_90", prefix=on_small_disk)
        start("t4", east, "sm_75")
        bystander = start("bystander", west, "sm_90", pool="speech")
        wait_until(lambda: node("t4")["gpus"])
        digest = built.push(west.url, "search:v1")

        def gate(server, *flags):
            return Gate(server.url, "search:v1", "--selector", "pool=search", *flags)

        # With every node needed, the verdict does not wait for any of them.
        verdict = gate(east).verdict()
        assert (verdict["is_ready"], verdict["archs_to_add"]) == (False, ["sm_75"])
        assert verdict["reason"] == "1 of the nodes cannot take this release"

        wait_until(lambda: node("killed")["releases"][0]["fetched_bytes"] > PIECE // 2)
        assert node("killed")["state"] == "fetching"
        killed.kill()

        # Five of the seven cannot be had, and the gate waits on through the restart of its server.
        waiting = gate(west, "--min-ready", "70%")
        west.kill()
        waiting.wait_for_line("warning: cache server")
        west.start()
        wait_until(lambda: node("killed")["state"] == "lost")
        wait_until(lambda: all(node(name)["state"] == "verified" for name in HEALTHY))
        waiting.wait_for_line("full: failed")
        assert waiting.process.poll() is None

        # Four can.
        passing = gate(east, "--min-ready", "57%")
        assert passing.verdict()["ready"] == 4
        wait_until(lambda: node("full")["state"] == node("t4")["state"] == "failed")
        status = run_stoker("fleet", "status", "--cache", west.url).stdout
        page = west.request("GET", "/", **reader)[1].decode()
        for name, failure, reason in (
            ("killed", "", "no heartbeat for"),
            ("full", "disk_full", no_space),
            ("t4", "unsupported_gpu", "to its archs"),
        ):
            assert node(name)["releases"][0]["failure"] == failure
            assert re.search(f"^{name} .*\n    .*{reason}", status, re.MULTILINE)
            assert reason in page

        # The killed one comes back, goes on from where it was, and makes five.
        valve.open()
        killed.start()
        verdict = waiting.verdict()
        assert (verdict["is_ready"], verdict["digest"], verdict["matched"]) == (True, digest, 7)
        ready = {name for name, node in verdict["nodes"].items() if node["is_ready"]}
        assert ready == {*HEALTHY, "killed"}
        assert 0 < verdict["nodes"]["killed"]["fetched_bytes"] <= 2 * PIECE
        assert node("bystander")["state"] == "idle"
        assert not list(bystander.store.glob("blobs/*"))

    for agent in (*healthy, killed):
        check_runs_offline(agent, "search:v1", built, tmp_path)

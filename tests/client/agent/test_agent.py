"""One real agent and a real server."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from cache_server.processes import Stoker, wait_until
from fleet_nodes import Agent, Gate, Valve, nodes, states
from fleet_releases import ranker
from harness import run_stoker

MIB_OF_ROWS = 4096


@pytest.fixture
def server(tmp_path):
    with Stoker(tmp_path / "server", "--node-timeout", "30s") as server:
        ranker(1).push(server.url, "search:v1")
        yield server


@pytest.fixture
def agent(server, tmp_path):
    with Agent(tmp_path / "gpu", server.url) as agent:
        yield agent


def deploy(server, release, *flags):
    """Returns how many bytes the one node fetched."""
    verdict = Gate(server.url, release, "--timeout", "3m", *flags).verdict()
    assert verdict["is_ready"], verdict
    return verdict["nodes"]["gpu"]["fetched_bytes"]


def offline(agent):
    return os.environ | {"STOKER_CACHE_DIR": str(agent.store), "STOKER_OFFLINE": "1"}


def kept(agent, *tags):
    """Those of the tags that are whole after the store has dropped all that it may."""
    run_stoker("gc", "--max-size", "0", env=offline(agent))

    def is_whole(tag):
        command = ["stoker", "inspect", f"stoker://search:{tag}/ranker"]
        return subprocess.run(command, env=offline(agent), capture_output=True).returncode == 0

    return [tag for tag in tags if is_whole(tag)]


def children(agent):
    pid = agent.process.pid
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_it_keeps_the_previous_release_even_over_a_restart_and_rolls_back_for_nothing(
    server, agent
):
    for version in (2, 3):
        ranker(version).push(server.url, f"search:v{version}")
    first = deploy(server, "search:v1")
    assert 0 < deploy(server, "search:v2") < first
    agent.kill()
    agent.start()
    assert deploy(server, "search:v2") == 0
    assert kept(agent, "v1", "v2") == ["v1", "v2"]
    assert deploy(server, "search:v1") == 0
    deploy(server, "search:v3")
    assert kept(agent, "v1", "v2", "v3") == ["v1", "v3"]
    run_stoker("fleet", "cancel", "search", "--cache", server.url)
    wait_until(lambda: kept(agent, "v1", "v3") == [])


def test_it_keeps_the_previous_release_of_a_tag_that_moves(server, agent):
    old = ranker(1).push(server.url, "search:live")
    deploy(server, "search:live")
    ranker(2).push(server.url, "search:live")
    deploy(server, "search:live")
    kept(agent)
    assert deploy(server, f"search@{old}") == 0


def test_within_its_disk_limit_the_oldest_gives_way_and_the_current_never(server, tmp_path):
    for seed in (1, 2, 3):
        ranker(rows=MIB_OF_ROWS, seed=seed).push(server.url, f"search:s{seed}")
    ranker(rows=2 * MIB_OF_ROWS).push(server.url, "search:large")
    with Agent(tmp_path / "gpu", server.url, "--max-size", "2.6M") as agent:
        for seed in (1, 2, 3):
            deploy(server, f"search:s{seed}")
            assert len(list(agent.store.glob("weights/" + "?" * 64))) == min(seed, 2)
        assert kept(agent, "s1", "s2", "s3") == ["s2", "s3"]
        run_stoker("fleet", "prewarm", "search:large", "--cache", server.url)
        wait_until(lambda: states(server) == {"gpu": "failed"})
        (release,) = nodes(server)["gpu"]["releases"]
        assert (release["failure"], "disk limit" in release["reason"]) == ("disk_full", True)
        assert kept(agent, "s2", "s3") == ["s2", "s3"]


@pytest.mark.parametrize("lost", [".", "blobs", "weights", "checkpoints"])
def test_a_store_wiped_during_the_wait_is_filled_again_before_the_gate_opens(
    server, agent, tmp_path, lost
):
    gate = Gate(server.url, "search:v1", "--min-ready", "2")
    agent.wait_for_line("verified")
    shutil.rmtree(agent.store / lost)
    with Agent(tmp_path / "second", server.url):
        assert gate.verdict()["is_ready"]
    assert "the local store has lost a part of it" in agent.log.read_text()
    run_stoker("prewarm", "search:v1", "--device", "sim", env=offline(agent))


def test_without_a_driver_it_says_fetched(server, tmp_path):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    with Agent(tmp_path / "gpu", server.url, "--arch", "8.0", device="cuda", **hidden):
        deploy(server, "search:v1", "--allow-fetched")
        node = nodes(server)["gpu"]
        assert (node["state"], node["gpus"][0]["arch"]) == ("fetched", "sm_80")
        assert "no kernel was loaded" in node["reason"]


def test_it_takes_only_what_a_trusted_key_has_signed(server, tmp_path):
    key, trusted = tmp_path / "key", tmp_path / "trusted"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    subprocess.run(["openssl", "pkey", "-in", key, "-pubout", "-out", trusted], check=True)
    with Agent(tmp_path / "gpu", server.url, STOKER_TRUSTED_KEYS=str(trusted)):
        gate = Gate(server.url, "search:v1")
        gate.wait_for_line("no signature by a trusted key")
        ranker(1).push(server.url, "search:v1", env=os.environ | {"STOKER_SIGNING_KEY": str(key)})
        assert gate.verdict()["is_ready"]  # By its own next try.


def test_a_prewarm_that_crashes_is_reported_and_one_that_is_replaced_is_ended(server, tmp_path):
    ranker(2).push(server.url, "search:v2")
    with Valve(server) as valve, Agent(tmp_path / "gpu", valve.url) as agent:
        run_stoker("fleet", "prewarm", "search:v1", "--cache", server.url)
        wait_until(lambda: valve.held == 1)
        os.kill(*children(agent), signal.SIGKILL)
        agent.wait_for_line("failed: the prewarming process was killed by signal 9")
        wait_until(lambda: valve.held == 2)
        (stuck,) = children(agent)
        gate = Gate(server.url, "search:v2")
        wait_until(lambda: not Path(f"/proc/{stuck}").exists())
        valve.open()
        assert gate.verdict()["is_ready"]
        assert "libstoker_sim" not in Path(f"/proc/{agent.process.pid}/maps").read_text()


def test_a_prewarm_that_hangs_is_killed_and_given_longer_next_time(server, tmp_path):
    with Valve(server) as valve, Agent(tmp_path / "gpu", valve.url, "--stall-time", "2s") as agent:
        gate = Gate(server.url, "search:v1")
        gate.wait_for_line("made no progress for")
        assert nodes(server)["gpu"]["releases"][0]["failure"] == "stalled"
        agent.wait_for_line("made no progress for 4.0 s")
        valve.open()
        assert gate.verdict()["is_ready"]
        assert children(agent) == []


def test_it_says_goodbye_when_it_is_stopped(server, agent):
    wait_until(lambda: server.metric("fleet_waiting_agents") == 1)
    agent.process.terminate()
    assert agent.process.wait() == 0
    assert states(server) == {"gpu": "stopped"}


def test_two_agents_with_one_name_are_not_one_ready_node(server, agent, tmp_path):
    with Agent(tmp_path / "clone", server.url, "--name", "gpu"):
        gate = Gate(server.url, "search:v1")
        gate.wait_for_line("more than one agent has this name")
        run_stoker("fleet", "cancel", "search", "--cache", server.url)
        assert not gate.verdict()["is_ready"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label pool", "--label: 'pool' is not KEY=VALUE"),
        ("--name a/b", "--name: a node's name"),
        ("--max-size lots", "--max-size: 'lots' is not a size"),
        ("--arch h100", '--arch: "h100" is not a GPU architecture'),
        ("--device tpu", "neither cuda nor sim"),
        ("", "this needs a server"),
    ],
)
def test_a_mistake_is_told_at_the_start(flags, message):
    assert message in run_stoker("agent", *flags.split(), status=2).stderr

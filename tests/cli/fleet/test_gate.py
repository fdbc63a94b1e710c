"""Each way in which the gate could say ready wrongly, with nodes that say what the test likes."""

import json
import subprocess

import pytest
from cache_server.processes import Stoker, Valkey, wait_until
from fleet_nodes import Gate, ScriptedNode
from fleet_releases import ranker
from harness import run_stoker


@pytest.fixture
def server(tmp_path):
    with Stoker(tmp_path / "server", "--node-timeout", "1h") as server:
        ranker(1).push(server.url, "search:v1")
        yield server


def joined(server, *names, **options):
    nodes = [ScriptedNode(name, **options) for name in names]
    for node in nodes:
        node.poll(server)
    return nodes


def obey(server, *nodes, state="verified"):
    for node in nodes:
        node.claim(node.poll(server), state)
        node.poll(server)


def verdict_while_obeying(gate, server, *nodes, state="verified"):
    wait_until(lambda: obey(server, *nodes, state=state) or gate.process.poll() is not None)
    return gate.verdict()


def states(verdict):
    return {name: node["state"] for name, node in verdict["nodes"].items()}


def test_it_passes_at_the_share_and_not_below(server):
    *three, _ = joined(server, "a", "b", "c", "slow")
    gate = Gate(server.url, "search:v1", "--min-ready", "75%")
    verdict = verdict_while_obeying(gate, server, *three)
    assert [verdict[key] for key in ("is_ready", "matched", "needed", "ready")] == [True, 4, 3, 3]
    gate = Gate(server.url, "search:v1", "--min-ready", "76%", "--timeout", "1s")
    verdict = verdict_while_obeying(gate, server, *three)
    assert (verdict["is_ready"], verdict["reason"]) == (False, "timed out after 1.0 s")


def test_a_report_from_before_the_order_does_not_count(server):
    (node,) = joined(server, "gpu")
    assert verdict_while_obeying(Gate(server.url, "search:v1"), server, node)["is_ready"]
    node.node["roll_call"] = 2**62
    node.poll(server)
    verdict = Gate(server.url, "search:v1", "--timeout", "1s").verdict()
    assert (verdict["is_ready"], states(verdict)) == (False, {"gpu": "waiting"})


def test_a_node_that_died_after_it_was_ready_does_not_count(server):
    dead, alive = joined(server, "dead", "alive")
    gate = Gate(server.url, "search:v1")
    obey(server, dead)
    obey(server, alive)
    # The dead one's report is fresh, and only the roll call tells them apart.
    wait_until(lambda: alive.poll(server)["roll_call"])
    obey(server, alive)
    with pytest.raises(subprocess.TimeoutExpired):
        gate.process.wait(1)
    obey(server, dead, state="fetching")  # Or it lives, but finds that its store was wiped.
    with pytest.raises(subprocess.TimeoutExpired):
        gate.process.wait(1)
    assert verdict_while_obeying(gate, server, dead, alive)["is_ready"]


def test_a_lost_node_counts_against_the_share(tmp_path):
    with Stoker(tmp_path, "--node-timeout", "2s") as server:
        ranker(1).push(server.url, "search:v1")
        _, alive = joined(server, "dead", "alive")
        wait_until(lambda: b"no heartbeat" in server.request("GET", "/v1/fleet/nodes")[1])
        gate = Gate(server.url, "search:v1", "--timeout", "1s")
        verdict = verdict_while_obeying(gate, server, alive)
        assert (verdict["is_ready"], verdict["needed"]) == (False, 2)
        assert states(verdict)["dead"] == "lost"


def test_a_node_that_joins_late_gets_the_order_and_is_waited_for(server):
    (first,) = joined(server, "first")
    gate = Gate(server.url, "search:v1")
    (late,) = joined(server, "late")
    obey(server, first)
    gate.wait_for_line("1 of 2 ready, 2 needed")
    assert verdict_while_obeying(gate, server, first, late)["ready"] == 2


def test_the_tag_is_resolved_once(server):
    (node,) = joined(server, "gpu")
    digest = ranker(1).push(server.url, "search:latest")
    gate = Gate(server.url, "search:latest")
    assert ranker(2).push(server.url, "search:latest") != digest
    assert verdict_while_obeying(gate, server, node)["digest"] == digest
    assert node.node["releases"][0]["release"] == f"default/search:latest@{digest}"


def test_a_later_order_for_another_release_fails_it_at_once(server):
    (node,) = joined(server, "gpu")
    ranker(2).push(server.url, "search:v2")
    first, second = Gate(server.url, "search:v1"), Gate(server.url, "search:v2")
    assert verdict_while_obeying(second, server, node)["is_ready"]
    assert "an order for default/search:v2@" in first.verdict()["reason"]


def test_a_later_order_for_some_nodes_takes_those_from_it(server):
    (canary,), (other,) = joined(server, "canary", ring="1"), joined(server, "other")
    ranker(2).push(server.url, "search:v2")
    gate = Gate(server.url, "search:v1")
    run_stoker("fleet", "prewarm", "search:v2", "--selector", "ring=1", "--cache", server.url)
    verdict = verdict_while_obeying(gate, server, canary, other)
    assert (verdict["is_ready"], verdict["nodes"]["canary"]["failure"]) == (False, "superseded")


def test_two_gates_for_one_release_both_pass(server):
    (node,) = joined(server, "gpu")
    gates = [Gate(server.url, "search:v1") for _ in range(2)]
    assert all(verdict_while_obeying(gate, server, node)["is_ready"] for gate in gates)


def test_a_cancelled_order_fails_it(server):
    joined(server, "gpu")
    gate = Gate(server.url, "search:v1")
    run_stoker("fleet", "cancel", "search", "--cache", server.url)
    assert "cancelled" in gate.verdict()["reason"]


def test_fetched_is_ready_only_when_that_is_allowed(server):
    (node,) = joined(server, "gpu", driver=0)
    gate = Gate(server.url, "search:v1", "--timeout", "1s")
    assert not verdict_while_obeying(gate, server, node, state="fetched")["is_ready"]
    gate = Gate(server.url, "search:v1", "--allow-fetched")
    assert verdict_while_obeying(gate, server, node, state="fetched")["is_ready"]


def test_no_matching_node_is_a_failure(server):
    joined(server, "gpu", pool="search")
    command = ["fleet", "prewarm", "search:v1", "--selector", "pool=serach", "--cache", server.url]
    for flags in ([], ["--wait", "--timeout", "100ms"]):
        assert "no node matches pool=serach" in run_stoker(*command, *flags, status=1).stderr


def test_a_gpu_or_driver_that_cannot_be_served_is_told_before_any_node_tries(server):
    joined(server, "fine")
    joined(server, "t4", arch="sm_75")
    joined(server, "old", driver=12040)
    result = run_stoker("fleet", "prewarm", "search:v1", "--wait", "--cache", server.url, status=1)
    assert "2 of the nodes cannot take this release" in result.stderr
    assert "add sm_75 to `archs`" in result.stdout
    assert "Update the NVIDIA driver" in result.stdout


def test_it_does_not_take_the_first_node_back_for_the_whole_fleet(tmp_path):
    with (
        Valkey(tmp_path / "valkey") as valkey,
        Stoker(tmp_path / "server", "--redis", valkey.url, "--node-timeout", "1h") as server,
    ):
        first, _ = joined(server, "first", "yet-to-return")
        valkey.call("FLUSHALL")
        ranker(1).push(server.url, "search:v1")
        first.poll(server)
        gate = Gate(server.url, "search:v1", "--timeout", "1s")
        assert "nodes may be missing" in verdict_while_obeying(gate, server, first)["reason"]


def test_it_outlasts_a_restart_of_the_server(server):
    (node,) = joined(server, "gpu")
    gate = Gate(server.url, "search:v1")
    server.kill()
    gate.wait_for_line("warning: cache server")
    server.start()
    assert verdict_while_obeying(gate, server, node)["is_ready"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("search:v1 --min-ready 95%", 2, "need --wait"),
        ("search:v1 --wait --min-ready 0.95", 2, "--min-ready: '0.95' is neither"),
        ("search:v1 --wait --timeout soon", 2, "--timeout: 'soon' is not a duration"),
        ("search:v1 --selector ,", 2, "--selector: it has no value"),
        ("search", 2, "it has no tag"),
        ("search:v9", 1, "has no release"),
    ],
)
def test_a_mistake_orders_nothing(server, words, status, message):
    result = run_stoker("fleet", "prewarm", *words.split(), "--cache", server.url, status=status)
    assert message in result.stderr
    assert server.metric("fleet_orders_total") == 0


def test_a_failure_before_the_order_has_the_same_json(server):
    def verdict(release, status):
        command = ["fleet", "prewarm", release, "--cache", server.url, "--json"]
        return json.loads(run_stoker(*command, status=status).stdout)

    joined(server, "gpu")
    failed = verdict("search:v9", 1)
    assert failed.keys() == verdict("search:v1", 0).keys()
    assert (failed["is_ready"], failed["digest"], failed["nodes"]) == (False, None, [])
    assert "has no release" in failed["reason"]

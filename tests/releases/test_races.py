"""Processes that share a store, and servers that share Redis, at the same moment."""

import fcntl
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from cache_server.processes import Stoker, Valkey, wait_until
from fleet_nodes import Valve

ROUNDS = 40


def start(node, *words):
    return subprocess.Popen(["stoker", *words], env=node.environment(), stderr=subprocess.PIPE)


def test_a_download_whose_file_was_removed_does_not_vouch_for_another(ci, node, server, models):
    ci.run("push", "search:v1", models.old.bundle, "--weights", models.weights)
    prewarm = ["prewarm", "search:v1", "--arch", "sm_90", "--cache"]
    with Valve(server, passes=1) as early, Valve(server) as late:
        first = start(node, *prewarm, early.url)
        wait_until(lambda: early.held)
        shutil.rmtree(node.store / "weights")
        second = start(node, *prewarm, late.url)
        wait_until(lambda: late.held)
        early.open()
        complaint = first.communicate()[1]
        second.kill()
        second.communicate()
    node.prewarm("search:v1")
    assert node.weights() == [models.weights.read_bytes()]
    assert (first.returncode, b"was removed" in complaint) == (1, True)


@pytest.fixture
def unpinned(ci, node, models):
    """A descriptor of the folder of a store that holds a whole release, which may be evicted."""
    ci.run("push", "search:v1", models.old.bundle, "--weights", models.weights)
    node.prewarm("search:v1")
    node.run("release", "delete", "--local", "search:v1")
    folder = os.open(node.store, os.O_RDONLY)
    yield folder
    os.close(folder)


def test_a_prewarm_does_not_count_on_what_an_eviction_is_removing(node, models, unpinned):
    fcntl.flock(unpinned, fcntl.LOCK_SH)  # As an eviction that has chosen the release.
    prewarm = start(node, "prewarm", "search:v1", "--arch", "sm_90")
    with pytest.raises(subprocess.TimeoutExpired):
        prewarm.wait(1)
    for name in ("blobs", "weights", "releases"):
        (node.store / name).rename(node.store.parent / f"evicted {name}")
    fcntl.flock(unpinned, fcntl.LOCK_UN)
    prewarm.communicate()
    assert prewarm.returncode == 0

    fcntl.flock(unpinned, fcntl.LOCK_SH)  # What is pinned need not wait.
    node.prewarm("search:v1", STOKER_OFFLINE=1)
    assert node.weights() == [models.weights.read_bytes()]


def test_an_eviction_does_not_begin_while_a_release_is_being_taken_up(node, unpinned):
    fcntl.flock(unpinned, fcntl.LOCK_EX)
    gc = start(node, "gc", "--max-size", "0")
    with pytest.raises(subprocess.TimeoutExpired):
        gc.wait(1)
    assert node.blobs()
    fcntl.flock(unpinned, fcntl.LOCK_UN)
    gc.communicate()
    assert not node.blobs()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with (
        Valkey(folder / "valkey") as valkey,
        Stoker(folder / "a", "--redis", valkey.url) as a,
        Stoker(folder / "b", "--redis", valkey.url) as b,
    ):
        yield a, b


def answer(server, method, path, body=None):
    status, text = server.request(method, f"/v1/{path}", body)
    assert status == 200, text
    return text


def at_once(servers, *requests):
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(answer, servers[i % 2], *each) for i, each in enumerate(requests)]
        return [call.result() for call in calls]


def push(ci, server, reference, *files, **variables):
    """Returns the digest and the envelope."""
    digest = ci.json("push", reference, *files, "--cache", server.url, **variables)["digest"]
    return digest, answer(server, "GET", f"releases/{reference}")


def test_a_release_that_gains_a_tag_as_it_loses_its_last_stays(ci, servers, models):
    _, envelope = push(ci, servers[0], "renamed:0", models.old.bundle)
    for tag in range(5 * ROUNDS):
        new = f"releases/renamed:{tag + 1}"
        at_once(servers, ("PUT", new, envelope), ("DELETE", f"releases/renamed:{tag}"))
        assert answer(servers[0], "GET", new) == envelope


def test_of_two_moves_of_a_tag_one_follows_the_other(ci, servers, models):
    files = [[models.old.bundle], [models.new.bundle]]
    files.append([models.old.bundle, "--weights", models.weights])
    first, *others = (push(ci, servers[0], f"moved:{i}", *each)[1] for i, each in enumerate(files))
    for _ in range(ROUNDS):
        answer(servers[0], "PUT", "releases/moved:live", first)
        previous = at_once(servers, *(("PUT", "releases/moved:live", each) for each in others))
        assert previous[0] != previous[1]


def test_two_pushes_keep_both_signatures(ci, servers, models, new_key):
    envelopes = []
    for key, _ in (new_key(), new_key()):
        envelopes.append(
            push(ci, servers[0], "signed:v1", models.old.bundle, STOKER_SIGNING_KEY=key)[1]
        )
        answer(servers[0], "DELETE", "releases/signed:v1")
    for _ in range(ROUNDS):
        at_once(servers, *(("PUT", "releases/signed:v1", each) for each in envelopes))
        (release,) = json.loads(answer(servers[0], "GET", "releases?name=signed"))["releases"]
        assert len(release["signers"]) == 2
        answer(servers[0], "DELETE", "releases/signed:v1")


def test_of_two_orders_the_one_that_stands_keeps_its_release(ci, servers, models):
    orders = {}
    for version in (models.old, models.new):
        digest, envelope = push(ci, servers[0], "ordered:v1", version.bundle)
        order = {"version": 1, "id": "", "sequence": 0, "selector": {}}
        orders[digest] = json.dumps(order | {"release": f"default/ordered@{digest}"})
    answer(servers[0], "DELETE", "releases/ordered:v1")
    answer(servers[0], "PUT", f"releases/ordered@{digest}", envelope)
    for _ in range(ROUNDS):
        placed = at_once(servers, *(("POST", "fleet/orders", each) for each in orders.values()))
        assert len({json.loads(order)["sequence"] for order in placed}) == 2
        (standing,) = json.loads(answer(servers[0], "GET", "fleet/nodes"))["orders"]
        path = "/v1/releases/" + standing["release"].removeprefix("default/")
        status, reason = servers[0].request("DELETE", path)
        assert (status, b"stoker fleet cancel ordered" in reason) == (409, True)

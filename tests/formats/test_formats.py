"""This build opens all that each release has stored. write_fixtures.py made the folders here."""

import json
import tarfile
from pathlib import Path

import pytest
import torch
from cache_server import wire
from cache_server.processes import SeaweedFS, Stoker, Valkey
from fleet_nodes import ScriptedNode
from formats import calls
from formats.places import NAMESPACES, Bucket, Site, stoker_in
from formats.sample_models import Scorer
from harness import export, run_stoker

import stoker

VERSIONS = sorted(Path(__file__).parent.glob("[0-9]*"))
BUNDLES = sorted(Path(__file__).parent.glob("[0-9]*/bundles/*.stk"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def sister(tmp_path_factory):
    """A model like the one in the stores. Its key differs, even from this very compiler."""
    return export(Scorer(), tmp_path_factory.mktemp("sister"), [torch.ones(5, 8)])[1]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with SeaweedFS(tmp_path_factory.mktemp("s3")) as server:
        yield server


def unpack(version, name, folder):
    with tarfile.open(version / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name, json.loads((version / f"{name}.json").read_text())


def as_far_as(old, new):
    """`new` without the fields that later versions have added."""
    if isinstance(old, dict):
        return {key: as_far_as(old[key], new[key]) for key in old}
    if isinstance(old, list):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return new


def trust_for(version, name):
    return {"STOKER_TRUSTED_KEYS": version / "trusted.pem" if name.startswith("signed") else ""}


def run_offline(version, store, release):
    variables = {"STOKER_CACHE_DIR": store, "STOKER_OFFLINE": 1} | trust_for(version, release)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, str(value))
        model = stoker.load(f"stoker://{release}/scorer", device="sim")
    calls.replay(model, version / "bundles/scorer")


def assert_releases_run(version, releases, store, **server):
    for name, digest in releases.items():
        report = stoker_in(
            store,
            "prewarm",
            name,
            "--arch",
            "sm_80,sm_90,sm_120",
            **server,
            **trust_for(version, name),
        )
        assert report["digest"] == digest
        run_offline(version, store, name)


def nearest_key(sister, store, **variables):
    build = ["compile", sister, "--arch", "sm_80", "-o", store.parent / "sister.stk", "--explain"]
    return stoker_in(store, *build, **variables)["explanation"]["nearest_key"]


def assert_answers(site, requests):
    assert [site.fingerprint(*request[:3]) for request in requests] == [r[3] for r in requests]


def assert_keeps_what_is_pinned(version, site, expected, store):
    site.call("GET", "/v1/releases")  # This waits until what Redis has lost is back.
    site.call("POST", "/v1/gc?max_size=0")
    assert_answers(site, expected["pinned"])
    assert_releases_run(version, expected["releases"], store, **site.variables())
    assignment = ScriptedNode("new", pool="search").poll(site, **site.header("node"))
    orders = expected["listings"]["/v1/fleet/nodes"]["orders"]
    assert as_far_as(orders, assignment["orders"]) == orders


def assert_serves_everything(version, site, expected, sister, folder):
    assert as_far_as(expected["listings"], site.listings()) == expected["listings"]
    requests = expected["pinned"] + expected["unpinned"]
    assert_answers(site, requests)
    for method, path, body, _ in requests:
        if path.endswith("/lookup"):  # An upload has every blob and signature checked.
            batch = site.call(method, path, bytes.fromhex(body))
            assert site.call("PUT", path.replace("lookup", "entries"), batch) == wire.key_list([])
    for space, keys in expected["model_keys"].items():
        variables = site.variables(space) | trust_for(version, space)
        assert nearest_key(sister, folder / space, **variables) in keys

    reader = site.header("reader")
    assert site.request("GET", "/v1/releases", **reader)[0] == 200
    assert site.request("POST", "/v1/fleet/roll-calls", **reader)[0] == 403
    assert site.request("POST", "/v1/fleet/roll-calls", **site.header("ci"))[0] == 200
    assert site.request("GET", NAMESPACES["signed"] + "/v1/releases", **reader)[0] == 403
    assert_keeps_what_is_pinned(version, site, expected, folder / "node")


def test_this_version_has_fixtures():
    assert run_stoker("--version").stdout.split()[1] in [folder.name for folder in VERSIONS]


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_bundle_gives_eagers_results(bundle):
    weights = bundle.with_suffix(".safetensors")
    calls.replay(stoker.load(bundle, weights=weights, device="sim"), bundle)


def test_the_graph_in_a_bundle_still_verifies_its_plan(version):
    bundle = version / "bundles/memory.stk"
    run_stoker("verify", bundle, "--weights", bundle.with_suffix(".safetensors"), "--device", "sim")


def test_a_local_store(version, sister, tmp_path):
    store, expected = unpack(version, "store", tmp_path)
    listing = stoker_in(store, "release", "list", "--local")
    assert as_far_as(expected["listing"], listing) == expected["listing"]
    # This removes each record that it cannot read, and each old blob that no record lists.
    assert stoker_in(store, "gc")["freed_bytes"] == 0
    assert as_far_as(expected["usage"], stoker_in(store, "stats")["local"]) == expected["usage"]
    for space, keys in expected["model_keys"].items():
        url = "http://127.0.0.1" + NAMESPACES[space]  # Only for its namespace.
        variables = {"STOKER_CACHE_URL": url, "STOKER_OFFLINE": 1} | trust_for(version, space)
        assert nearest_key(sister, store, **variables) in keys
    stoker_in(store, "gc", "--max-size", "0")
    for release in expected["releases"]:
        run_offline(version, store, release)


def test_a_servers_directory(version, sister, tmp_path):
    folder, expected = unpack(version, "server", tmp_path)
    with Site(folder) as site:
        assert_serves_everything(version, site, expected, sister, tmp_path)


@pytest.mark.parametrize("has_redis_data", [True, False], ids=["both", "s3 alone"])
def test_redis_and_s3(version, sister, s3, tmp_path, has_redis_data):
    folder, expected = unpack(version, "cluster", tmp_path)
    bucket = Bucket(s3, tmp_path.name)
    bucket.upload(folder / "s3")
    with (
        Valkey(folder / ("redis" if has_redis_data else "empty")) as valkey,
        Site(folder / "server", "--redis", valkey.url, "--s3", bucket.url) as site,
    ):
        if has_redis_data:
            assert_serves_everything(version, site, expected, sister, tmp_path)
        else:
            assert_keeps_what_is_pinned(version, site, expected, tmp_path / "node")


def test_an_exported_release(version, tmp_path):
    name, store = "signed/search:v1", tmp_path / "store"
    digest = json.loads((version / "server.json").read_text())["releases"][name]
    with Stoker(tmp_path / "server") as server:
        variables = {"STOKER_CACHE_URL": server.url}
        stoker_in(store, "release", "import", version / "release.stkr", **variables)
        assert_releases_run(version, {name: digest}, store, **variables)

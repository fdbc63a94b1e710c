"""Writes what the `stoker` on PATH stores into a folder named after its version.

docs/cache-formats.md says when to run it.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

sys.path.insert(0, str(Path(__file__).parents[1]))
from cache_server import wire
from cache_server.processes import SeaweedFS, Valkey
from fleet_nodes import ScriptedNode
from formats import calls
from formats.places import NAMESPACES, SETTINGS, Bucket, Site, stoker_in
from formats.sample_models import Branches, Memory, Scorer
from harness import export, run_stoker

from stoker_capture import Declaration, capture

ROLES = {"reader": "read", "ci": "write,bazel,deploy", "node": "agent", "admin": "admin"}
# Large enough to be an object in S3, and nothing once it is compressed.
LARGE = bytes(300 << 10)


def write_bundles(out, work):
    """Returns the archive of the model that the stores hold."""

    def write(name, module, archive, cases, *flags):
        stoker_in(work / "unused", "compile", archive, "-o", out / f"{name}.stk", *flags)
        weights = {key: tensor.clone() for key, tensor in module.state_dict().items()}
        save_file(weights, out / f"{name}.safetensors")
        calls.record(module, cases, out / name)

    out.mkdir()
    flags = {"remembers": ["False", "True"], "pair": ["False", "True"]}
    declaration = Declaration.parse({"x": "f32[batch, 4]"}, {"batch": "1..8"}, flags)
    capture(memory := Memory(), declaration, work / "memory", "//models:memory")
    cases = [({}, {"x": torch.randn(2, 4)})] + [
        ({"remembers": remembers}, {"x": torch.randn(batch, 4), "pair": pair})
        for batch in (1, 2, 7)
        for remembers in (True, False)
        for pair in (False, True)
    ]
    write("memory", memory, work / "memory", cases, "--arch", "sm_90", "--hot-shape", "batch=2")

    def arguments(ids, length):
        tensors = map(torch.tensor, (ids, [length, 9], 0.3))
        return dict(zip(("ids", "counts", "scale"), tensors, strict=True))

    cases = [({}, arguments([5, 0, 7, 1, 0], 3)), ({}, arguments([2, 6, 0, 3, 3, 4], 0))]
    shapes = ({0: torch.export.Dim.DYNAMIC}, None, None)
    module, archive = export(Branches(), work / "branches", cases[0][1].values(), {}, shapes)
    write("branches", module, archive, cases, "--arch", "sm_90")

    module, archive = export(Scorer(), work / "scorer", [x := torch.randn(3, 8)])
    write("scorer", module, archive, [({}, {"x": x})], "--arch", "sm_80,sm_90")
    return archive


def write_shards(weights, folder):
    (folder / "parts").mkdir(parents=True)
    shards = {"scale": "a.safetensors", "shift": "parts/b.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for name, file in shards.items():
        save_file({name: weights[name]}, folder / file)
    return folder


def start_site(folder, *flags):
    folder.mkdir(parents=True)
    (folder / "server.conf").write_text(SETTINGS)
    for name, roles in ROLES.items():
        spaces = "*" if name == "admin" else "default"
        options = ["--tokens", folder / "tokens", "--role", roles, "--namespace", spaces]
        (folder / f"{name}.token").write_text(run_stoker("token", name, *options).stdout)
    return Site(folder, *flags)


def lookup(space, keys):
    return ["POST", NAMESPACES[space] + "/v1/lookup", wire.key_list(keys).hex()]


def add_entries(site, store, archive, key):
    """Returns the models' keys by namespace, and the requests for what is pinned and the rest."""
    models, rest = {}, []
    for space, signer in (("default", ""), ("signed", key)):
        before = set(store.glob("entries*/*/*"))
        build = ["compile", archive, "--arch", "sm_80", "-o", store.parent / "scorer.stk"]
        report = stoker_in(store, *build, STOKER_SIGNING_KEY=signer, **site.variables(space))
        models[space] = report["model_keys"]
        keys = sorted(bytes.fromhex(f.name) for f in set(store.glob("entries*/*/*")) - before)
        assert len(keys) == report["kernels"] + 1
        rest.append(lookup(space, keys))

    large, purged = wire.digest(b"large"), wire.digest(b"purged")
    site.call("PUT", "/v1/entries", wire.batch({large: [LARGE], purged: [b"wrong"]}))
    site.call("DELETE", f"/v1/entries/{purged.hex()}")
    rest.append(["POST", "/v1/missing", wire.key_list([purged, wire.digest(b"absent")]).hex()])
    pinned = [large, *map(bytes.fromhex, models["default"])]
    for name in ("production", "removed"):
        site.call("PUT", f"/v1/pins/{name}", wire.key_list(pinned))
    site.call("DELETE", "/v1/pins/removed")
    return models, [lookup("default", pinned)], rest


def add_bazel_action(site):
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    output = b"an action's output"
    digest = field(1, wire.digest(output).hex().encode()) + bytes([2 << 3, len(output)])
    files = {f"/cas/{wire.digest(data).hex()}": data for data in (output, LARGE)}
    files[f"/ac/{wire.digest(b'action').hex()}"] = field(2, field(1, b"out") + field(2, digest))
    for path, data in files.items():
        site.call("PUT", path, data)
    return [["GET", path, ""] for path in files]


def add_releases(site, store, bundles, key):
    """Returns each one's digest. The ordered one has lost its tag, so only the order keeps it."""
    bundle, weights = bundles / "scorer.stk", bundles / "scorer.safetensors"
    shards = write_shards(load_file(weights), site.folder.parent / "shards")

    def push(reference, *flags, **variables):
        return stoker_in(store, "push", reference, bundle, *flags, **site.variables(), **variables)[
            "digest"
        ]

    ordered = push("search:live", "--weights", weights)
    node = ScriptedNode("gpu-1", pool="search")
    node.poll(site, **site.header("node"))
    for words in (
        ["search:live", "--selector", "pool=search"],
        [f"search@{ordered}", "--selector", "ring=1"],
    ):
        ScriptedNode("gpu-2", driver=0, ring="1").poll(site, **site.header("node"))
        stoker_in(store, "fleet", "prewarm", *words, **site.variables())
    site.call("DELETE", "/v1/fleet/orders/search?selector=ring=1")
    site.call("POST", "/v1/fleet/roll-calls")
    node.claim(node.poll(site, **site.header("node")))
    node.poll(site, **site.header("node"))
    stoker_in(store, "prewarm", "search:live", "--arch", "sm_80", **site.variables())

    releases = {f"search@{ordered}": ordered}
    for name in ("search:live", "search:v2", "signed/search:v1"):
        signer = key if name.startswith("signed/") else ""
        releases[name] = push(name, "--weights", shards, STOKER_SIGNING_KEY=signer)
    for name in ("search:live", "signed/search:v1"):
        stoker_in(store, "prewarm", name, "--arch", "sm_80", **site.variables())
    shutil.rmtree(shards)
    return releases


def fill(site, store, bundles, archive, key):
    """Returns what the tests should find there."""
    models, pinned, rest = add_entries(site, store, archive, key)
    rest += add_bazel_action(site)
    releases = add_releases(site, store, bundles, key)
    return {
        "model_keys": models,
        "releases": releases,
        "pinned": [[*request, site.fingerprint(*request)] for request in pinned],
        "unpinned": [[*request, site.fingerprint(*request)] for request in rest],
        "listings": site.listings(),
    }


def pack(folder, expected, out):
    """Unlike git, an archive keeps the files' times and the empty folders."""

    def without_owner_or_log(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if member.name.endswith("/log") else member

    (out / f"{folder.name}.json").write_text(json.dumps(expected, indent=1) + "\n")
    with tarfile.open(out / f"{folder.name}.tar.xz", "w:xz") as archive:
        archive.add(folder, folder.name, filter=without_owner_or_log)


def write_stores(out, work, archive):
    key, bundles, store = work / "key.pem", out / "bundles", work / "store"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    subprocess.run(
        ["openssl", "pkey", "-in", key, "-pubout", "-out", out / "trusted.pem"], check=True
    )

    with start_site(work / "server") as site:  # It is killed, which leaves SQLite's log to replay.
        expected = fill(site, store, bundles, archive, key)
        export_to = ["release", "export", "signed/search:v1", "-o", out / "release.stkr"]
        stoker_in(store, *export_to, **site.variables())
    (work / "server/data/RESERVE").unlink()  # 16 MiB of nothing, which a start makes again.
    pack(work / "server", expected, out)

    local = {name: expected[name] for name in ("model_keys", "releases")}
    del local["releases"]["search:v2"]
    local["listing"] = stoker_in(store, "release", "list", "--local")
    local["usage"] = stoker_in(store, "stats")["local"]
    del local["usage"]["directory"], local["usage"]["max_bytes"]
    pack(store, local, out)

    cluster = work / "cluster"
    with Valkey(cluster / "redis") as valkey, SeaweedFS(work / "s3") as s3:
        bucket = Bucket(s3, "formats")
        with start_site(cluster / "server", "--redis", valkey.url, "--s3", bucket.url) as site:
            expected = fill(site, work / "other store", bundles, archive, key)
        assert valkey.call("SAVE") == "OK"
        bucket.download(cluster / "s3")
    pack(cluster, expected, out)


def main():
    version = run_stoker("--version").stdout.split()[1]
    folder = Path(__file__).parent / version
    if folder.exists():
        sys.exit(f"{folder} exists. Delete it only if {version} has not been released.")
    for name in [name for name in os.environ if name.startswith("STOKER_CACHE")]:
        del os.environ[name]
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as temporary:
        (out := Path(temporary, "out")).mkdir()
        write_stores(out, out.parent, write_bundles(out / "bundles", out.parent))
        shutil.copytree(out, folder)
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()

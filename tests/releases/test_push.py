"""Pushing, tagging, listing and deleting, and carrying a release to another server."""

import shutil

import pytest
import torch
from cache_server.processes import Stoker
from safetensors.torch import save_file


def test_equal_files_give_one_digest_and_are_uploaded_once(ci, models, tmp_path):
    first = ci.json("push", "search:v1", models.old.bundle, "--weights", models.weights)
    copies = [shutil.copy(path, tmp_path) for path in (models.old.bundle, models.weights)]
    second = ci.json("push", "search:v2", copies[0], "--weights", f"scorer={copies[1]}")
    assert second["digest"] == first["digest"]
    assert (first["transferred_blobs"] > 0, second["transferred_blobs"]) == (True, 0)
    assert ci.tags() == {first["digest"]: ["v1", "v2"]}
    assert ci.json("push", "search:v3", models.old.bundle)["digest"] != first["digest"]


def test_a_tag_moves_and_moves_back(ci, models):
    old = ci.json("push", "search:prod", models.old.bundle)["digest"]
    moved = ci.json("push", "search:prod", models.new.bundle)
    assert moved["previous"] == old
    assert list(ci.tags().items()) == [(moved["digest"], ["prod"]), (old, [])]
    back = ci.json("release", "tag", f"search@{old}", "prod")
    assert (back["previous"], back["transferred_blobs"]) == (moved["digest"], 0)
    assert ci.tags() == {old: ["prod"], moved["digest"]: []}


def test_only_a_tagged_release_survives_eviction(ci, node, server, models):
    old = ci.json("push", "search:prod", models.old.bundle)["digest"]
    new = ci.json("push", "search:prod", models.new.bundle, "--weights", models.weights)["digest"]
    ci.run("gc", "--cache", server.url, "--max-size", "0")
    assert ci.tags() == {new: ["prod"]}
    assert "push it again" in ci.refusal("release", "tag", f"search@{old}", "prod")
    assert node.json("prewarm", "search:prod")["digest"] == new
    ci.run("release", "delete", "search:prod")
    assert ci.json("gc", "--cache", server.url, "--max-size", "0")["bytes"] == 0


def test_a_release_goes_with_its_last_tag(ci, models):
    digest = ci.json("push", "search:v1", models.old.bundle)["digest"]
    ci.run("release", "tag", "search:v1", "prod")
    ci.run("release", "delete", "search:v1")
    assert ci.tags() == {digest: ["prod"]}
    assert "it has the tag prod" in ci.refusal("release", "delete", f"search@{digest}")
    ci.run("release", "delete", "search:prod")
    assert ci.tags() == {}
    assert "has no release search:prod" in ci.refusal("release", "delete", "search:prod")


def test_a_release_that_lacks_a_blob_is_never_published(ci, new_machine, server, models, tmp_path):
    ci.run("push", "search:v1", models.old.bundle)
    envelope = server.request("GET", "/v1/releases/search:v1")[1]
    with Stoker(tmp_path / "empty") as empty:
        assert empty.request("PUT", "/v1/releases/search:v1", envelope)[0] == 409
        assert empty.request("PUT", "/v1/releases/other:v1", envelope)[0] == 400
        assert empty.request("GET", "/v1/releases/search:v1")[0] == 404
        assert new_machine("other", empty.url).tags() == {}


def test_roles_and_namespaces(ci, new_machine, models, tmp_path):
    tokens = {}
    for role in ("read", "write", "admin"):
        flags = ["--tokens", tmp_path / "tokens", "--role", role, "--namespace", "vision"]
        (tmp_path / role).write_text(ci.run("token", role, *flags).stdout)
        tokens[role] = {"STOKER_TOKEN_FILE": tmp_path / role}
    with Stoker(tmp_path / "guarded", "--tokens", tmp_path / "tokens") as guarded:
        user = new_machine("user", guarded.url)
        push = ["push", "vision/search:v1", models.old.bundle]
        assert "lacks the role write" in user.refusal(*push, **tokens["read"])
        user.run(*push, **tokens["write"])
        assert user.prewarm("search:v1", status=1, **tokens["read"])["reason"] == "denied"
        unreadable = {"STOKER_TOKEN_FILE": tmp_path / "absent"}
        assert user.prewarm("vision/search:v1", status=1, **unreadable)["reason"] == "denied"
        in_url = {"STOKER_CACHE_URL": guarded.url + "/ns/vision"}
        assert user.prewarm("search:v1", **tokens["read"], **in_url)["namespace"] == "vision"
        delete = ["release", "delete", "vision/search:v1"]
        assert "lacks the role admin" in user.refusal(*delete, **tokens["write"])
        user.run(*delete, **tokens["admin"])


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        ("search", "it has no tag"),
        ("Search:v1", "a name has"),
        ("search:.v1", "a tag has"),
        ("a/b/c:v1", "a name has"),
        ("search@sha256:12", "a digest is"),
    ],
)
def test_a_malformed_reference_is_wrong_usage(ci, models, reference, problem):
    assert problem in ci.refusal("push", reference, models.old.bundle, status=2)


def test_files_that_a_replica_could_not_load_are_refused(ci, models, tmp_path):
    def refusal(*args, status=1):
        return ci.refusal("push", "search:v1", *args, status=status)

    weights = tmp_path / "wrong.safetensors"
    save_file({"scale": torch.ones(8)}, weights)
    assert "weight shift is missing" in refusal(models.old.bundle, "--weights", weights)
    save_file({"scale": torch.ones(9), "shift": torch.ones(3)}, weights)
    assert "scale is float32[9], but" in refusal(models.old.bundle, "--weights", weights)
    assert "not a Stoker bundle" in refusal(models.old.archive)
    assert "two bundles are named scorer" in refusal(models.old.bundle, models.new.bundle, status=2)
    assert "no bundle has" in refusal(models.old.bundle, "--weights", f"x={weights}", status=2)
    assert ci.tags() == {}


def test_an_import_that_brings_no_tag_says_so(ci, models, tmp_path):
    digest = ci.json("push", "search:v1", models.old.bundle)["digest"]
    ci.run("release", "export", f"search@{digest}", "-o", tmp_path / "file")
    assert "has no tag" in ci.run("release", "import", tmp_path / "file").stderr
    assert "has no tag" not in ci.run("release", "import", tmp_path / "file", "search:v2").stderr


def test_a_file_carries_a_signed_release_to_another_site(
    ci, new_machine, new_key, models, tmp_path
):
    key, public = new_key()
    push = ["push", "vision/search:v1", models.old.bundle, "--weights", models.weights]
    digest = ci.json(*push, STOKER_SIGNING_KEY=key)["digest"]
    file, again = tmp_path / "search.stkr", tmp_path / "again.stkr"
    for path in (file, again):
        ci.run("release", "export", "vision/search:v1", "-o", path)
    whole = file.read_bytes()
    assert whole == again.read_bytes()
    with Stoker(tmp_path / "site") as site:
        node = new_machine("node", site.url, STOKER_TRUSTED_KEYS=public)
        flipped = whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]
        newer = whole[:4] + b"\2" + whole[5:]
        for damaged in (b"", whole[:100], whole[:-1], whole + b"\0", flipped, newer):
            again.write_bytes(damaged)
            assert f"cannot import {again}" in node.refusal("release", "import", again)
        assert node.tags("vision/") == {}
        node.run("release", "import", file)
        assert node.prewarm("vision/search:v1")["digest"] == digest
        assert node.weights() == [models.weights.read_bytes()]
        assert "is unsigned" in node.run("release", "import", file, "other:v1").stderr
        assert node.prewarm("vision/other:v1", status=1)["reason"] == "signature"

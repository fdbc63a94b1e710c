"""Releases on two servers that share Redis and S3."""

from cache_server.processes import SeaweedFS, Stoker, Valkey


def test_a_tagged_release_outlives_all_that_redis_held(
    new_machine, models, large_weights, tmp_path
):
    with Valkey(tmp_path / "valkey") as valkey, SeaweedFS(tmp_path / "s3") as s3:
        flags = ["--redis", valkey.url, "--s3", s3.url]
        with Stoker(tmp_path / "a", *flags) as a, Stoker(tmp_path / "b", *flags) as b:
            ci = new_machine("ci", a.url)
            old = ci.json("push", "search:v1", models.old.bundle, "--weights", large_weights)
            new = ci.json("push", "search:prod", models.new.bundle)
            ci.run("release", "tag", "search:prod", "v2")
            ci.run("release", "tag", "search:v1", "prod")
            assert valkey.call("FLUSHALL") == "OK"

            node = new_machine("node", b.url)
            node.run("gc", "--cache", b.url, "--max-size", "0")
            assert node.tags() == {old["digest"]: ["prod", "v1"], new["digest"]: ["v2"]}
            assert node.prewarm("search:prod")["digest"] == old["digest"]
            assert node.weights() == [large_weights.read_bytes()]
            assert node.prewarm("search:v2")["digest"] == new["digest"]

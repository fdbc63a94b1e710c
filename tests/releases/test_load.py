"""stoker:// wherever a bundle is read."""

import json
import pathlib
import shutil
import subprocess

import pytest
import torch
from mounts import after_mounting
from safetensors.torch import load_file, save_file

import stoker

MODEL = "stoker://search:v1/scorer"


@pytest.fixture
def load(node, monkeypatch):
    def load_on_node(reference=MODEL, offline=True, **options):
        for name, value in (node.variables | {"STOKER_OFFLINE": int(offline)}).items():
            monkeypatch.setenv(name, str(value))
        return stoker.load(reference, device="sim", **options)

    return load_on_node


def assert_is(version, model, models):
    with torch.no_grad():
        torch.testing.assert_close(model(**models.inputs), version.module(**models.inputs))


def test_a_prewarmed_node_needs_no_server_and_no_compiler(ci, node, server, models, load, tmp_path):
    digest = ci.json("push", "search:v1", models.old.bundle, "--weights", models.weights)["digest"]
    node.prewarm("search:v1", "sm_80")
    server.kill()
    for reference in (MODEL, pathlib.Path(MODEL), f"stoker://default/search@{digest}/scorer"):
        assert_is(models.old, load(reference), models)

    alone = {"STOKER_OFFLINE": 1, "STOKER_CACHE_URL": "", "STOKER_NVRTC": tmp_path / "absent"}
    files = ["--inputs", models.inputs_file, "--outputs", tmp_path / "out.safetensors"]
    node.run("run", MODEL, *files, "--device", "sim", **alone)
    outputs = load_file(tmp_path / "out.safetensors")
    torch.testing.assert_close((outputs["0"], outputs["1"]), models.old.module(**models.inputs))
    node.run("verify", MODEL, "--device", "sim", **alone)
    node.run("bench", MODEL, "--device", "sim", "--seconds", "0", **alone)
    assert node.json("inspect", MODEL, **alone)["architectures"] == ["sm_80"]
    other_gpu = alone | {"STOKER_SIM_ARCH": "sm_90"}
    assert "no code for sm_90" in node.refusal("run", MODEL, *files, "--device", "sim", **other_gpu)


@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copy], ids=["with times", "without"])
def test_a_replica_may_mount_the_store_read_only(ci, node, new_machine, models, tmp_path, copy):
    ci.run("push", "search:v1", models.old.bundle, "--weights", models.weights)
    node.prewarm("search:v1")
    build = ["compile", models.old.archive, "--arch", "sm_90", "-o", tmp_path / "built.stk"]
    node.run(*build, STOKER_OFFLINE=1)
    replica = new_machine("replica")
    shutil.copytree(node.store, replica.store, symlinks=True, copy_function=copy)
    read_only = after_mounting(
        'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0"', replica.store
    )

    def run(*words, status=0, offline=1):
        environment = replica.environment(STOKER_OFFLINE=offline)
        command = [*read_only, "stoker", *words]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (result.returncode, "warning" in result.stderr) == (status, False), result.stderr
        return result

    for offline in (1, 0):
        output = tmp_path / f"{offline}.safetensors"
        files = ["--inputs", models.inputs_file, "--outputs", output]
        run("run", MODEL, *files, "--device", "sim", offline=offline)
        outputs = load_file(output)
        torch.testing.assert_close((outputs["0"], outputs["1"]), models.old.module(**models.inputs))
    run("prewarm", "search:v1", "--device", "sim")
    assert json.loads(run(*build, "--json").stdout)["compiled"] == 0

    ci.run("push", "search:v1", models.new.bundle)
    assert "Read-only file system" in run("inspect", MODEL, status=1, offline=0).stderr


def test_online_it_follows_the_tag_and_offline_the_prewarm(ci, node, server, models, load, capfd):
    ci.run("push", "search:v1", models.old.bundle, "--weights", models.weights)
    with pytest.raises(stoker.Error, match="Run `stoker prewarm default/search:v1"):
        load()
    assert_is(models.old, load(offline=False), models)
    assert_is(models.old, load(), models)
    node.prewarm("search:v1")
    ci.run("push", "search:v1", models.new.bundle, "--weights", models.old.archive)
    assert_is(models.new, load(offline=False), models)
    assert_is(models.old, load(), models)
    server.kill()
    assert_is(models.old, load(offline=False), models)
    assert "Using this machine's copy" in capfd.readouterr().err


def test_weights_that_are_given_win_and_the_releases_stay_unfetched(ci, node, models, load):
    ci.run("push", "search:v1", models.old.bundle, "--weights", models.weights)
    model = load(offline=False, weights={"scale": torch.ones(8), "shift": torch.zeros(3)})
    torch.testing.assert_close(model(**models.inputs)[0], models.inputs["x"])
    assert node.weights() == []


def test_a_sharded_checkpoint_shares_its_unchanged_shards(ci, node, models, load, tmp_path):
    folder = tmp_path / "checkpoint"
    (folder / "parts").mkdir(parents=True)
    shards = {"scale": "a.safetensors", "shift": "parts/b.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for name, tensor in models.old.module.state_dict().items():
        save_file({name: tensor}, folder / shards[name])
    ci.run("push", "search:v1", models.old.bundle, "--weights", folder)
    node.prewarm("search:v1")
    save_file({"scale": torch.ones(8)}, folder / shards["scale"])
    ci.run("push", "search:v2", models.old.bundle, "--weights", folder)
    assert node.prewarm("search:v2")["transferred_blobs"] == 1
    assert_is(models.old, load(), models)
    result = load("stoker://search:v2/scorer")(**models.inputs)
    torch.testing.assert_close(result[0], models.inputs["x"])


def test_inspect_sees_the_bundle_that_was_pushed(ci, node, models):
    ci.run("push", "search:v1", models.old.bundle)
    assert node.json("inspect", MODEL, "--source") == ci.json(
        "inspect", models.old.bundle, "--source"
    )
    assert "no model ranker. It has scorer" in node.refusal("inspect", "stoker://search:v1/ranker")
    assert "has no release search:v2" in node.refusal("inspect", "stoker://search:v2/scorer")
    assert "does not name a model" in node.refusal("inspect", "stoker://search:v1", status=2)

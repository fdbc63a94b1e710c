"""A workspace of someone else's, with a Bazel of their own."""

import re
import shutil
import subprocess

import pytest
from distribution_user import ROOT, prefix_of

FROM_ARCHIVE = """\
bazel_dep(name = "stoker")
archive_override(module_name = "stoker", urls = ["{url}"], strip_prefix = "{top}")
"""
WORKSPACE = """\
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
http_archive(name = "stoker", urls = ["{url}"], strip_prefix = "{top}")
load("@stoker//bazel:repositories.bzl", "stoker_repositories")
stoker_repositories()
"""
FROM_GIT = """\
bazel_dep(name = "stoker")
git_override(module_name = "stoker", remote = "{url}", commit = "{commit}")
"""
PROGRAM = """\
cc_binary(
    name = "embed",
    srcs = ["embed.cc"],
    args = ["$(rootpath :encoder.stk)", "$(rootpath :encoder.safetensors)", "sim"],
    copts = ["-std=c++20"],
    data = [":encoder.safetensors", ":encoder.stk"],
    deps = ["@stoker//:runtime"],
)
"""


def build_and_test(user, file, text, *flags, **variables):
    workspace = user.home / "workspace"
    workspace.mkdir()
    for name in ("BUILD", "encoder.py"):
        shutil.copy(ROOT / "examples/encoder" / name, workspace)
    (workspace / file).write_text(text)
    command = ["bazel", "test", "--test_output=all", *flags, "//..."]
    log = user.run(*command, cwd=workspace, **variables)
    assert "ok  batch=64" in log and "1 test passes" in log
    assert "sm_90" in user.run("stoker", "inspect", workspace / "bazel-bin/encoder.stk")
    return workspace


def run_a_program(user, workspace):
    shutil.copy(ROOT / "examples/cmake/embed.cc", workspace)
    with open(workspace / "BUILD", "a") as build:
        build.write(PROGRAM)
    printed = user.run("bazel", "run", "//:embed", cwd=workspace)
    assert len(re.findall(r"^-?\d\.\d+(?:e-\d+)?$", printed, re.MULTILINE)) == 128
    linked = (workspace / "bazel-bin/embed-2.params").read_text()
    assert "curl-stoker" in linked and "prometheus" not in linked


@pytest.mark.parametrize(
    ("major", "file", "text", "flags"),
    [
        (7, "MODULE.bazel", FROM_ARCHIVE, []),
        (7, "WORKSPACE", WORKSPACE, ["--noenable_bzlmod"]),
        (9, "MODULE.bazel", FROM_ARCHIVE, []),
    ],
    ids=["7", "7-workspace", "9"],
)
def test_from_the_archive(user, archive, major, file, text, flags):
    user.install_bazel(major)
    top = archive.name.removesuffix(".tar.gz")
    workspace = build_and_test(user, file, text.format(url=archive.as_uri(), top=top), *flags)
    if (major, file) == (7, "MODULE.bazel"):
        run_a_program(user, workspace)


def test_from_a_git_url(user):
    def git(*words, cwd=user.home / "origin"):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(["git", *identity, *words], cwd=cwd, text=True).strip()

    for name in git("ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\n"):
        if (ROOT / name).exists():
            (user.home / "origin" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, user.home / "origin" / name)
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--message=Stoker")
    text = FROM_GIT.format(url=(user.home / "origin").as_uri(), commit=git("rev-parse", "HEAD"))
    user.install_bazel(7)
    # With our tools and our disk cache, the build from source has little to do.
    state = prefix_of("bazel").parent
    build_and_test(user, "MODULE.bazel", text, STOKER_DEV_DIR=state)

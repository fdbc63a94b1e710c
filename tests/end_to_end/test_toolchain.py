"""The workspace's own Python and NVRTC, and programs that load a model from their runfiles."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXTENSION = 'stoker = use_extension("@stoker//bazel:extensions.bzl", "stoker")\n'
MODEL = """\
import torch
from settings import SCALE

class Model(torch.nn.Module):
    def forward(self, x):
        return x * SCALE
"""
BUILD = """\
load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_model_test")

stoker_model(name = "m", srcs = ["m.py"], factory = "m:Model", inputs = {"x": "f32[4]"})
stoker_model_test(name = "m_test", model = ":m")

cc_binary(name = "in_cpp", srcs = ["main.cc"], data = [":m.stk"], args = ["$(rootpath :m.stk)"],
          deps = ["@stoker//:runtime"])
py_binary(name = "in_python", srcs = ["in_python.py"], data = [":m"], deps = ["@stoker//:python"])
"""
INTERPRETER = f"""\
load("@bazel_tools//tools/python:toolchain.bzl", "py_runtime_pair")

py_runtime(name = "runtime", interpreter_path = "{sys.executable}", python_version = "PY3")
py_runtime_pair(name = "pair", py3_runtime = ":runtime")
toolchain(name = "interpreter", toolchain = ":pair",
          toolchain_type = "@bazel_tools//tools/python:toolchain_type")
"""
MAIN_CC = """\
#include <ATen/ops/ones.h>
#include <iostream>
#include "stoker/model.h"

int main(int, char** argv) {
  auto model = stoker::Model::load(argv[1], {.device = "sim"});
  std::cout << "sum " << model({at::ones({4})})[0].sum().item<float>() << "\\n";
}
"""
MAIN_PY = """\
import stoker, torch
print("sum", stoker.load("m.stk", device="sim")(torch.ones(4)).sum().item(), stoker.__file__)
"""


@pytest.fixture(scope="module")
def workspace(new_workspace):
    workspace = new_workspace("encoder")
    for name, text in {"BUILD": BUILD, "m.py": MODEL, "main.cc": MAIN_CC}.items():
        workspace.write(name, text)
    workspace.write("in_python.py", MAIN_PY)
    workspace.write(".bazelignore", ".venv")
    venv = ["-m", "venv", "--system-site-packages", "--without-pip", workspace.path / ".venv"]
    subprocess.check_call([sys.executable, *venv])
    workspace.module = (workspace.path / "MODULE.bazel").read_text() + EXTENSION
    return workspace


@pytest.fixture
def with_venv(workspace):
    configure(workspace, 'python = ".venv/bin/python"')
    install_settings(workspace, 3)
    return workspace


def configure(workspace, arguments):
    workspace.write("MODULE.bazel", f"{workspace.module}stoker.toolchain({arguments})\n")


def install_settings(workspace, scale):
    """As pip would install a new version of a package."""
    (packages,) = workspace.path.glob(".venv/lib/*/site-packages")
    for old in packages.glob("settings-*.dist-info"):
        shutil.rmtree(old)
    (packages / "settings.py").write_text(f"SCALE = {scale}\n")
    (packages / f"settings-{scale}.dist-info").mkdir()
    (packages / f"settings-{scale}.dist-info/RECORD").write_text("settings.py,,\n")


def actions_run(workspace, *flags):
    record = workspace.path.parent / "actions.json"
    workspace.bazel("build", "//:m", f"--execution_log_json_file={record}", *flags)
    actions = json.loads("[" + record.read_text().replace("\n}{\n", "\n},{\n") + "]")
    return sorted(action["mnemonic"] for action in actions)


def test_programs_find_their_model(with_venv):
    assert "sum 12\n" in with_venv.bazel("run", "//:in_cpp")
    with_venv.write("interpreter/BUILD", INTERPRETER)
    flags = ["--extra_toolchains=//interpreter", "--run_under=env -u PYTHONPATH"]
    log = with_venv.bazel("run", *flags, "//:in_python")
    assert "sum 12.0 " in log and "in_python.runfiles" in log.splitlines()[-1]


def test_a_changed_package_runs_capture_again(with_venv):
    actions_run(with_venv)
    assert actions_run(with_venv) == []
    install_settings(with_venv, 5)
    assert actions_run(with_venv) == ["StokerCapture", "StokerCompile"]


def test_a_changed_nvrtc_runs_compile_again(with_venv, tmp_path):
    for name in ("libnvrtc.so.13", "libnvrtc-builtins.so.13.0"):
        copy = shutil.copy(Path(sys.prefix, "lib", name), tmp_path)
    flag = f"--repo_env=STOKER_NVRTC={tmp_path}/libnvrtc.so.13"
    actions_run(with_venv, flag)
    with open(copy, "ab") as builtins:
        builtins.write(b"\0")
    assert actions_run(with_venv, flag) == ["StokerCompile"]


def test_an_interpreter_and_packages_that_bazel_provides(workspace):
    workspace.write("tools/python.sh", f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    (workspace.path / "tools/python.sh").chmod(0o755)
    workspace.write("tools/site/settings.py", "SCALE = 7\n")
    library = 'py_library(name = "site", srcs = ["site/settings.py"], imports = ["site"], '
    workspace.write(
        "tools/BUILD",
        f'exports_files(["python.sh"])\n{library}visibility = ["//visibility:public"])',
    )
    configure(workspace, 'python_target = "//tools:python.sh", python_deps = ["//tools:site"]')
    assert "1 test passes" in workspace.bazel("test", "//:m_test")


def test_a_python_that_will_not_do_is_named(workspace):
    configure(workspace, 'python = "absent/python"')
    assert "absent/python, which does not run" in workspace.bazel("build", "//:m", status=1)
    configure(workspace, 'python = "none"')
    assert "This needs Python 3.12" in workspace.bazel("build", "//:m", status=1)

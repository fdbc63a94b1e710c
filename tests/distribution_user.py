"""Someone who has Stoker's packages, and no checkout."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PINNED = Path(sys.prefix)
HAS_OWN_TORCH = "STOKER_TEST_REQUIREMENTS" in os.environ

# Bazel 9 has other implicit modules than 7, and refuses an override of one that nothing asks for.
_BAZEL_9_MODULES = [
    *("abseil-cpp", "apple_support", "bazel_features", "rules_apple"),
    *("rules_proto", "rules_shell", "rules_swift"),
]


def _from_dev(script):
    prelude = 'root=$1; source "$root/scripts/environment.sh"; '
    return subprocess.check_output(
        ["bash", "-ec", prelude + script, "dev", ROOT], text=True
    ).strip()


def prefix_of(name):
    return Path(_from_dev(f"prefix_of {name}"))


class User:
    """Has a home folder, an active virtual environment and the system's programs."""

    def __init__(self, home, venv, caches):
        self.home = home
        (home / "bin").mkdir()
        self.env = {
            "HOME": str(home),
            "PATH": f"{venv}/bin:{home}/bin:/usr/bin:/bin",
            "STOKER_CACHE_DIR": str(home / "store"),
            "VIRTUAL_ENV": str(venv),
            "XDG_CACHE_HOME": str(caches),
        }
        if not HAS_OWN_TORCH:
            # As conda's activation would.
            self.env["CONDA_PREFIX"] = str(PINNED)
            for name in ("g++", "gcc"):
                self.add_program(name, f'exec {PINNED}/bin/x86_64-conda-linux-gnu-{name} "$@"')

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for marker in self.home.glob("output/*/DO_NOT_BUILD_HERE"):
            self.run("bazel", "clean", "--expunge", cwd=marker.read_text())

    def add_program(self, name, script):
        (self.home / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.home / "bin" / name).chmod(0o755)

    def install_bazel(self, major):
        """One with none of our settings, but for stand-ins for its registry."""
        prefix = prefix_of({7: "bazel", 9: "bazel9"}[major])
        modules = self.home / "modules"
        _from_dev(f'source "$root/scripts/offline_modules.sh"; write_offline_modules "{modules}"')
        settings = [f"import {modules}/bazelrc", "build --sandbox_add_mount_pair=/tmp"]
        if major == 9:
            settings += _adapt_to_bazel_9(modules)
        (self.home / ".bazelrc").write_text("\n".join(settings))
        (base,) = (prefix / "share/bazel/install").glob("*/")
        startup = f"--install_base={base} --output_user_root={self.home}/output --max_idle_secs=300"
        program = f"JAVA_HOME={prefix}/lib/jvm exec {prefix}/bin/bazel-real"
        self.add_program("bazel", f'{program} {startup} "$@"')

    def run(self, *command, status=0, cwd=None, **variables):
        """Returns what it printed, on either stream."""
        result = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.home,
            env=self.env | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == status, result.stdout
        return result.stdout


def _adapt_to_bazel_9(modules):
    settings = ["common --incompatible_autoload_externally="]
    for name in _BAZEL_9_MODULES:
        with open(modules / "zlib/MODULE.bazel", "a") as file:
            print(f"bazel_dep(name = '{name}')", file=file)
        if not (modules / name).exists():
            (modules / name).mkdir()
            (modules / name / "MODULE.bazel").write_text(f"module(name = '{name}')")
            settings.append(f"common --override_module={name}={modules / name}")
    shell = modules / "rules_shell/shell"
    shell.mkdir()
    (shell / "BUILD").touch()
    (shell / "sh_binary.bzl").write_text(
        "def sh_binary(name, srcs, **_):\n    native.filegroup(name = name, srcs = srcs)\n"
    )
    rc = modules / "bazelrc"
    lines = rc.read_text().splitlines(keepends=True)
    rc.write_text("".join(line for line in lines if "override_repository" not in line))
    return settings

"""Runs a command in a mount namespace of its own, which needs no root."""

import subprocess

import pytest


def after_mounting(script, path):
    """The words to put before a command. `script` runs first, with the path as $0."""
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{script} && exec "$@"', path]
    if subprocess.run([*words, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system does not let a user mount")
    return words

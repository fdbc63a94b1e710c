"""What there is to install: the checkout, Bazel's outputs and the pinned environment."""

import functools
import json
import subprocess
from dataclasses import dataclass
from email.message import Message
from email.parser import Parser
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[1]
DIST_INFO = CHECKOUT / "client/python/stoker.dist-info"


@functools.cache
def metadata() -> Message:
    return Parser().parsestr((DIST_INFO / "METADATA").read_text())


def version() -> str:
    return metadata()["Version"]


@dataclass(frozen=True)
class Build:
    execution_root: Path
    environment: Path
    patchelf: Path

    @functools.cached_property
    def inventory(self) -> dict[str, Any]:
        """See inventory.bzl. Its paths are relative to `execution_root`."""
        listing = self.execution_root / "bazel-out/k8-opt/bin/distribution/inventory.json"
        return json.loads(listing.read_text())

    def run(self, tool: str, *arguments: str | Path) -> str:
        """Runs one of the pinned compiler's programs, such as `nm`."""
        program = self.environment / f"bin/x86_64-conda-linux-gnu-{tool}"
        return subprocess.check_output([program, *arguments], text=True)

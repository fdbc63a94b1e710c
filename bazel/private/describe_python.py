"""Prints what the Bazel rules need to know of the Python that runs this, however old it is."""

import glob
import hashlib
import json
import os
import sys


def digest(file: str) -> str:
    with open(file, "rb") as contents:
        return hashlib.sha256(contents.read()).hexdigest()


def main() -> None:
    folders = [folder for folder in sys.path if os.path.isdir(folder)]
    folders += glob.glob(os.path.join(glob.escape(sys.prefix), "conda-meta"))

    def find(pattern: str) -> "list[str]":
        return [f for top in folders for f in sorted(glob.glob(f"{glob.escape(top)}/{pattern}"))]

    # A RECORD has the digest of each of a package's files, and conda's names have their builds.
    torch = find("torch/version.py")[:1]
    watched = torch + find("torch-*-info/RECORD")
    packages = [
        f"{os.path.basename(os.path.dirname(f))} {digest(f)}" for f in find("*-info/RECORD")
    ]
    packages += [os.path.basename(f) for f in find("*.egg-info") + find("*-*-*.json")]
    description = {
        "version": sys.version_info[:2],
        "identity": [sys.version, *packages, *map(digest, torch)],
        "folders": folders,
        "watched": watched,
        "torch": os.path.dirname(torch[0]) if torch else None,
        "has_safetensors": bool(find("safetensors/__init__.py")),
        "nvrtc": next(iter(find("nvidia/cu13/lib/libnvrtc.so.13")), None),
    }
    print(json.dumps(description))


if __name__ == "__main__":
    main()

"""The licences of what an installed tree carries, or has compiled in."""

import json
from pathlib import Path

_COMPILED_IN = ["include/CLI/CLI.hpp", "include/boost/asio.hpp", "include/nlohmann/json.hpp"]


def write_notices(environment: Path, libraries: list[str], target: Path) -> None:
    wanted = {*_COMPILED_IN, *(f"lib/{name}" for name in libraries)}
    notices = []
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if wanted.isdisjoint(package["files"]):
            continue
        notices.append(f"==== {package['name']} {package['version']}: {package['license']}\n")
        # conda keeps the texts in its cache of downloads.
        texts = sorted(Path(package["extracted_package_dir"], "info/licenses").rglob("*"))
        notices += [text.read_text(errors="replace") for text in texts if text.is_file()]
    target.write_text("\n".join(notices))

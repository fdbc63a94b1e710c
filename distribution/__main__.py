"""`./dev install` and `./dev package` run this, once Bazel has built //distribution:inventory."""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from distribution.build import Build
from distribution.packages import write_archive, write_wheel
from distribution.tree import install


def package(build: Build, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        jobs = [pool.submit(w, build, Path(scratch), output) for w in (write_archive, write_wheel)]
        for job in jobs:
            print(job.result())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--execution-root", "--environment", "--patchelf"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("action", choices=["install", "install-anywhere", "package"])
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    build = Build(arguments.execution_root, arguments.environment, arguments.patchelf)
    try:
        for folder in arguments.folders:
            if arguments.action == "package":
                package(build, folder)
            else:
                install(build, folder, for_this_machine=arguments.action == "install")
    except OSError as error:
        sys.exit(f"dev: {error}")


if __name__ == "__main__":
    main()

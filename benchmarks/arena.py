"""The size of the arena, beside the peak of live intermediate bytes, on real models.

The target is 1.1 times that peak. Convolutions and attention allocate their own results, so the
last columns add the most that those hold at once.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from bundles import build, compile_bundle
from workloads import MODELS

# Batch, then tokens.
TEXT_SHAPES = ["1,128", "3,37", "32,512"]
SHAPES = {"bert": TEXT_SHAPES, "llama": TEXT_SHAPES, "resnet18": ["1", "64"]}
HEADINGS = ["Model", "Sizes", "Arena, MiB", "Live in it", "Ratio", "With the rest", "Live", "Ratio"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=SHAPES)
    models = parser.parse_args().models
    program = build("arena")
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|", flush=True)
    for name in models:
        with tempfile.TemporaryDirectory() as directory:
            bundle = Path(directory, f"{name}.stk")
            compile_bundle(MODELS[name](batch=2), bundle, dynamic=True)
            subprocess.run([program, bundle, *SHAPES[name]], check=True)


if __name__ == "__main__":
    main()

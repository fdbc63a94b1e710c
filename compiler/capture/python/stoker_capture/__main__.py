"""The actions of the Bazel rules: `python -m stoker_capture capture|weights|test SPEC.json`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from stoker_capture.calling import WithScalars
from stoker_capture.declaration import Declaration, describe_sizes, parse_range
from stoker_capture.eager import compare, randomize
from stoker_capture.errors import CaptureError
from stoker_capture.exported import load_exported
from stoker_capture.factory import create_module, create_skeleton, find_factory
from stoker_capture.runner import operator_libraries, run_bundle
from stoker_capture.samples import sample_inputs, sample_sizes
from stoker_capture.variants import capture
from stoker_capture.weights import save_weights

# What bazel/private/*.bzl write.
type Spec = dict[str, Any]


def write_capture(spec: Spec) -> bool:
    declaration = Declaration.parse(spec["inputs"], spec["dims"])
    module = create_skeleton(find_factory(spec["factory"]))
    capture(module, declaration, Path(spec["output"]), spec["target"])
    return True


def write_weights(spec: Spec) -> bool:
    save_weights(create_module(find_factory(spec["factory"])), Path(spec["output"]))
    return True


def test(spec: Spec) -> bool:
    if spec["exported"]:
        module, owner, declaration = load_exported(Path(spec["exported"]))
    else:
        owner = create_module(find_factory(spec["factory"]))
        declaration = Declaration.parse(spec["inputs"], spec["dims"])
        module = WithScalars(owner, declaration.scalars)
    values = {name: parse_range(text, f'values["{name}"]') for name, text in spec["values"].items()}
    if unknown := values.keys() - declaration.inputs.keys():
        raise CaptureError(f"values names {min(unknown)}, which is no input of the model.")
    if any(shape.keys() != declaration.dims.keys() for shape in spec["shapes"]):
        raise CaptureError(f"Each of shapes must give exactly: {', '.join(declaration.dims)}.")

    print("Device:", "the simulator, on the CPU" if spec["device"] == "sim" else spec["device"])
    bundle, stoker = spec["bundle"], spec["stoker"]
    libraries = operator_libraries(bundle, stoker)
    passed = True
    with tempfile.TemporaryDirectory() as directory:
        weights = Path(directory, "weights.safetensors")
        save_weights(randomize(owner), weights)
        for sizes in spec["shapes"] or sample_sizes(declaration):
            inputs = sample_inputs(module, declaration, sizes, values)
            outputs = run_bundle(bundle, weights, inputs, spec["device"], stoker, libraries)
            for comparison in compare(module, inputs, outputs):
                verdict = "ok" if comparison.matches else "MISMATCH"
                print(f"{verdict}  {describe_sizes(sizes)}: {comparison}", flush=True)
                passed &= comparison.matches
    return passed


def main() -> int:
    actions = {"capture": write_capture, "weights": write_weights, "test": test}
    parser = argparse.ArgumentParser(prog="stoker_capture", description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("spec", type=Path)
    arguments = parser.parse_args()
    spec = json.loads(arguments.spec.read_text())
    sys.path[:0] = [os.path.abspath(root) for root in spec["import_roots"]]
    try:
        return 0 if actions[arguments.action](spec) else 1
    except (CaptureError, AssertionError) as error:
        if os.environ.get("STOKER_TRACEBACK"):
            raise
        print(f"{spec['target']}: {error}", file=sys.stderr)
    except subprocess.CalledProcessError as error:
        print(error.stderr or error, file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())

"""The actions of the Bazel rules: `python -m stoker_capture capture|weights|test SPEC.json`."""

import argparse
import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from stoker_capture.calling import WithScalars
from stoker_capture.declaration import Declaration, describe_sizes, parse_range
from stoker_capture.eager import OutputMismatch, compare, randomize
from stoker_capture.errors import CaptureError, error_from, failed_line, internal_error, summary
from stoker_capture.exported import load_exported
from stoker_capture.factory import create_module, create_skeleton, find_factory
from stoker_capture.flags import settings
from stoker_capture.runner import operator_libraries, run_bundle
from stoker_capture.samples import sample_inputs, sample_sizes
from stoker_capture.variants import capture
from stoker_capture.weights import save_weights

# What bazel/private/*.bzl write.
type Spec = dict[str, Any]


def write_capture(spec: Spec) -> bool:
    declaration = Declaration.parse(spec["inputs"], spec["dims"], spec.get("flags"))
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
        module = owner = create_module(find_factory(spec["factory"]))
        declaration = Declaration.parse(spec["inputs"], spec["dims"], spec.get("flags"))
    values = {name: parse_range(text, f'values["{name}"]') for name, text in spec["values"].items()}
    if unknown := values.keys() - declaration.inputs.keys():
        raise CaptureError(f"values names {min(unknown)}, which is no input of the model.")
    if any(shape.keys() != declaration.dims.keys() for shape in spec["shapes"]):
        raise CaptureError(f"Each of shapes must give exactly: {', '.join(declaration.dims)}.")

    os.environ.setdefault("STOKER_TORCH", torch.__path__[0])  # `stoker run` uses its LibTorch.
    print("Device:", "the simulator, on the CPU" if spec["device"] == "sim" else spec["device"])
    bundle, stoker = spec["bundle"], spec["stoker"]
    libraries = operator_libraries(bundle, stoker)
    passed = True
    with tempfile.TemporaryDirectory() as directory:
        weights = Path(directory, "weights.safetensors")
        save_weights(randomize(owner), weights)
        shapes = spec["shapes"] or sample_sizes(declaration)
        for setting, sizes in itertools.product(settings(owner, declaration.flags), shapes):
            integers, flags = declaration.integers_at(sizes), setting.assignments()
            case = ", ".join([*flags, describe_sizes(sizes)])
            eager = WithScalars(module, {**declaration.scalars, **setting.arguments, **integers})
            with setting.applied_to(owner), _blame_model(case):
                inputs = sample_inputs(eager, declaration, sizes, values)
                given = {**inputs, **{name: torch.tensor(n) for name, n in integers.items()}}
                outputs = run_bundle(
                    bundle, weights, given, spec["device"], stoker, libraries, flags
                )
                comparisons = compare(eager, inputs, outputs)
            for comparison in comparisons:
                verdict = "ok" if comparison.matches else "MISMATCH"
                print(f"{verdict}  {case}: {comparison}", flush=True)
                passed &= comparison.matches
    return passed


@contextlib.contextmanager
def _blame_model(case: str) -> Iterator[None]:
    """Explains an exception that came through the model's own code."""
    try:
        yield
    except CaptureError:
        raise
    except Exception as error:
        if not failed_line(error):
            raise
        advice = "If it needs other integers than the test drew, give their range in `values`."
        message = f"At {case}, the eager model failed with {summary(error)}"
        raise error_from(error, message, advice) from error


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
    except subprocess.CalledProcessError as error:
        print(error.stderr or error, file=sys.stderr)
    except Exception as error:
        if os.environ.get("STOKER_TRACEBACK"):
            raise
        expected = isinstance(error, CaptureError | OutputMismatch | OSError)
        print(f"{spec['target']}: {error if expected else internal_error(error)}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())

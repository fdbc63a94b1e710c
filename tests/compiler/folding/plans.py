"""Compiles a few layers with random weights, compares them with eager, and reads their plan."""

import json
import math
from dataclasses import dataclass

import harness
import torch
from torch import nn

from stoker_capture import eager


class Layers(nn.Module):
    """`function` gets the module, whose attributes are `parts`, and then the inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args):
        return self.function(self, *args)


def weight(*shape):
    return nn.Parameter(torch.zeros(shape))


@dataclass
class Plan:
    """In the form of docs/bundle-format.md."""

    compiled: harness.Compiled
    buffers: list
    setup: list
    steps: list  # of each call
    inputs: int
    parameters: int

    @property
    def counts(self):
        """Launches and copies, then library calls."""
        others = self.calls("library") + self.calls("fallback")
        checks = sum(tag == "check" for tag, _ in self.steps)
        return len(self.steps) - len(others) - checks, len(self.calls("library"))

    def calls(self, kind):
        return [step for tag, step in self.steps if tag == "call" and step[0] == kind]

    @property
    def resident_share(self):
        """What must stay on the device between calls, as a share of the module's weights."""
        kept = set(range(self.inputs, self.parameters)) | set(_buffers_in(self.setup))
        types = [self.buffers[number][0] for number in kept & set(_buffers_in(self.steps))]
        size = sum(getattr(torch, dtype).itemsize * math.prod(shape) for dtype, shape in types)
        weights = {x.data_ptr(): x.nbytes for x in self.compiled.module.state_dict().values()}
        return size / sum(weights.values())

    def strides_of(self, call, name):
        number, view = next(value for key, (_, value), _ in call[2] if key == name)
        return view[1] if view else self.buffers[number][1]


def _buffers_in(item):
    match item:
        case ["tensor" | "pointer", [int(number), _]] | ["buffer", int(number)]:
            yield number
        case list():
            for part in item:
                yield from _buffers_in(part)


def plan_of(module, folder, *args, dynamic_shapes=None):
    shapes = dynamic_shapes and (tuple(dynamic_shapes),)
    _, archive = harness.export(module.eval(), folder, args, dynamic_shapes=shapes)
    bundle = archive.with_suffix(".stk")
    flags = "--arch", "sm_90", "-o", bundle, "--json", "--dump-passes"
    result = harness.run_stoker("compile", archive, *flags)
    text = result.stderr.partition("== after plan ==\n")[2].partition("\n")[0]
    parameters, buffers, steps, _, setup = json.loads(text)
    compiled = harness.Compiled(module, bundle, json.loads(result.stdout))
    return Plan(compiled, buffers, steps[:setup], steps[setup:], len(args), parameters)


def check(module, folder, *args, **options):
    with torch.no_grad():
        eager.randomize(module)
    plan = plan_of(module, folder, *args, **options)
    plan.compiled.check(*args)
    return plan

"""PyTorch's own operator samples, as far as they stay within Stoker's tables."""

import functools
import itertools
import sys
import types
import unittest

import torch
from compiler.operators.sample import Sample, in_place
from compiler.operators.tables import tables

# PyTorch's test package takes no more than a base class from this one, and does not install it.
sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))

from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402


def is_covered(sample):
    return bool(sample.calls) and all(tables().entry_for(call.op) for call in sample.calls)


def is_repeatable(sample):
    def draws(call):
        if "dropout_p" in call.arguments:
            return call.arguments["dropout_p"] > 0
        return "dropout" in call.op and call.arguments["train"] and call.arguments["p"] > 0

    return not any(map(draws, sample.calls))


def defined(info):
    """Fills what `empty` leaves open."""

    def function(*args, **kwargs):
        result = info.op(*args, **kwargs)
        return result.fill_(1) if "empty" in info.name else result

    return function


def samples_of(info, dtype):
    """Lazily. A kind of call that a GPU lacks is not Stoker's to make."""
    if dtype not in info.supported_dtypes("cpu") or dtype not in info.supported_dtypes("cuda"):
        return
    function = defined(info)
    torch.manual_seed(0)
    # `info.sample_inputs` walks Python's stack for each sample, which takes longer than the test.
    for given in info.sample_inputs_func(info, "cpu", dtype, False):
        yield Sample(info.full_name, function, (given.input, *given.args), given.kwargs)


def spellings_of(info, sample):
    return [Sample(alias.name, alias.op, sample.args, sample.kwargs) for alias in info.aliases]


def in_place_form(info, sample):
    if info.inplace_variant and torch.is_tensor(sample.args[0]):
        return in_place(sample, info.inplace_variant)
    return None


@functools.cache
def entries():
    """Those with a covered sample among their first. Whole models and linear algebra are slow."""

    def is_relevant(info):
        for dtype in (torch.float32, torch.int64):
            if first := list(itertools.islice(samples_of(info, dtype), 4)):
                return any(map(is_covered, first))
        return False

    return [info for info in op_db if is_relevant(info)]

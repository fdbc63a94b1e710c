"""Gives `table[:size]` a length in terms of the inputs' sizes, where `size` may pass the end.

PyTorch 2.11 takes that length for data, so the model's demands on it would never become guards.
"""

import contextlib
from typing import Any
from unittest import mock

import torch
from torch._subclasses import fake_impls
from torch.fx.experimental.symbolic_shapes import statically_known_true


def clamped_slices() -> contextlib.AbstractContextManager[object]:
    resolve = fake_impls._compute_slice_index

    def clamp(size: Any, index: Any) -> Any:
        if (known := resolve(size, index)) is not None:
            return known
        if statically_known_true(index >= 0):
            return torch.sym_min(index, size)
        if statically_known_true(index < 0):
            return torch.sym_max(index + size, 0)
        return None

    return mock.patch.object(fake_impls, resolve.__name__, clamp)

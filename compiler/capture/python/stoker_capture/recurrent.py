"""Keeps the length of a recurrent layer's input dynamic.

Export records nn.LSTM, nn.GRU and nn.RNN as one operator, but finds its shapes by looping over the
steps, which fixes their number.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._C import DispatchKey

RECURRENT_LAYERS = [torch.ops.aten.gru, torch.ops.aten.lstm]
RECURRENT_LAYERS += [torch.ops.aten.rnn_relu, torch.ops.aten.rnn_tanh]


@contextlib.contextmanager
def recurrent_shapes() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for layer in RECURRENT_LAYERS:
            kernels = {
                DispatchKey.CompositeImplicitAutograd: _results,
                DispatchKey.Autograd: _results,
            }
            patches.enter_context(mock.patch.dict(layer.input.py_kernels, kernels))
            patches.enter_context(mock.patch.dict(layer.input._dispatch_cache, clear=True))
        yield


def _results(
    x: torch.Tensor, hidden: torch.Tensor | Sequence[torch.Tensor], *options: Any
) -> tuple[torch.Tensor, ...]:
    *_, bidirectional, batch_first = options
    states = [hidden] if isinstance(hidden, torch.Tensor) else hidden
    steps = x.transpose(0, 1) if batch_first else x
    output = x.new_empty(*steps.shape[:2], states[0].shape[2] * (2 if bidirectional else 1))
    return output.transpose(0, 1) if batch_first else output, *(
        x.new_empty(s.shape) for s in states
    )

"""The shapes and the random inputs with which a model is tested."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from stoker_capture.calling import Tensors
from stoker_capture.declaration import Declaration, Sizes
from stoker_capture.eager import call

# The simulator is a CPU, so only one dimension at a time is large, and only so large.
_LARGEST_SIZE = 512


def sample_sizes(declaration: Declaration) -> list[Sizes]:
    """Small odd sizes, the least of all ranges, and each dimension at both of its ends."""
    dims = declaration.dims
    small = {
        name: values[min(2 + 4 * index, len(values) - 1)]
        for index, (name, values) in enumerate(dims.items())
    }
    least = {name: values[0] for name, values in dims.items()}
    samples: list[Sizes] = [small, least]
    for name, values in dims.items():
        largest = values[:_LARGEST_SIZE][-1]
        # A variant for size 1 has vector kernels of its own, which need a large size beside it.
        samples += [{**small, name: values[0]}, {**small, name: largest}, {**least, name: largest}]
    return [sizes for index, sizes in enumerate(samples) if sizes not in samples[:index]]


def sample_inputs(
    module: nn.Module,
    declaration: Declaration,
    sizes: Sizes,
    values: Mapping[str, range] | None = None,
    seed: int = 0,
) -> Tensors:
    """Normal floats, padded masks, and integers from `values`, an embedding's rows, or 0..1."""
    generator = torch.Generator().manual_seed(seed)
    values = values or {}
    inputs = {}
    indices = []
    for name, tensor in declaration.inputs.items():
        shape = tensor.shape(sizes)
        if name in values:
            sample = torch.randint(
                values[name].start, values[name].stop, shape, generator=generator
            )
        elif "mask" in name and shape:
            # PyTorch's own key_padding_mask is true where there is no token.
            sample = _padded_mask(shape, generator) ^ ("padding" in name)
        elif tensor.dtype.is_floating_point:
            sample = torch.randn(shape, generator=generator)
        else:
            sample = torch.randint(2, shape, generator=generator)
            indices.append(name)
        inputs[name] = sample.to(tensor.dtype)
    for name, rows in _embedding_rows(module, inputs, indices).items():
        inputs[name].random_(rows, generator=generator)
    return inputs


def _padded_mask(shape: list[int], generator: torch.Generator) -> torch.Tensor:
    """Each row keeps at least one token, and the first row keeps all."""
    lengths = 1 + torch.randint(max(shape[-1], 1), [*shape[:-1], 1], generator=generator)
    lengths.view(-1)[:1] = shape[-1]
    return torch.arange(shape[-1]) < lengths


def _embedding_rows(module: nn.Module, inputs: Tensors, names: list[str]) -> dict[str, int]:
    """For each of the named inputs that indexes an embedding, how many rows that has."""
    rows: dict[str, int] = {}

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(
            self,
            func: Any,
            types: object,
            args: Sequence[Any] = (),
            kwargs: Mapping[str, Any] | None = None,
        ) -> Any:
            if func is torch.ops.aten.embedding.default:
                for name in names:
                    if args[1].untyped_storage() is inputs[name].untyped_storage():
                        rows[name] = min(len(args[0]), rows.get(name, len(args[0])))
            return func(*args, **(kwargs or {}))

    if names:
        with Watch():
            call(copy.deepcopy(module), inputs)
    return rows

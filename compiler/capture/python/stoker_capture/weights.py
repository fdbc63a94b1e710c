"""A module's weights as a safetensors file."""

from collections.abc import Hashable
from pathlib import Path

import safetensors.torch
import torch
from torch import nn


def storage_identity(tensor: torch.Tensor) -> Hashable:
    return tensor.untyped_storage()._cdata  # Not its address, which all empty ones share.


def tensor_identity(tensor: torch.Tensor) -> Hashable:
    """Equal for tied weights."""
    layout = (tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride())
    return (storage_identity(tensor), layout)


def distinct_weights(module: nn.Module) -> dict[str, torch.Tensor]:
    """The state dict with each tied weight once, under its first name."""
    weights: dict[Hashable, tuple[str, torch.Tensor]] = {}
    for name, tensor in module.state_dict().items():
        if isinstance(tensor, torch.Tensor):
            weights.setdefault(tensor_identity(tensor), (name, tensor))
    return dict(weights.values())


def save_weights(module: nn.Module, path: Path) -> None:
    """The runtime resolves the other names of a tied weight."""
    tensors = {}
    storages = set()
    for name, tensor in distinct_weights(module).items():
        # safetensors refuses tensors that overlap.
        shared = storage_identity(tensor) in storages
        storages.add(storage_identity(tensor))
        tensors[name] = (tensor.clone() if shared else tensor).contiguous()
    safetensors.torch.save_file(tensors, path)

"""A module's weights as a safetensors file."""

from collections.abc import Hashable
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from stoker_capture.identity import storage_identity, tensor_identity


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

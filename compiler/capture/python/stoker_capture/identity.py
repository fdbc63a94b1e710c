"""Which tensors share memory."""

from collections.abc import Hashable

import torch


def storage_identity(tensor: torch.Tensor) -> Hashable:
    return tensor.untyped_storage()._cdata  # Not its address, which all empty ones share.


def tensor_identity(tensor: torch.Tensor) -> Hashable:
    """Equal for tied weights."""
    layout = (tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride())
    return (storage_identity(tensor), layout)

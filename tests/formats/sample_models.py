"""Small models that between them use each part of the bundle format."""

import torch
from torch import nn


class Memory(nn.Module):
    """State, a tied weight, a constant, work at load, and flags of both kinds."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4, bias=False)
        self.second = nn.Linear(4, 4, bias=False)
        self.second.weight = self.first.weight
        self.register_buffer("total", torch.randn(4))
        self.register_buffer("offset", torch.randn(4), persistent=False)
        self.remembers = True

    def forward(self, x, pair=False):
        y = self.first(x) + self.second.weight.sum(0) + self.offset + self.total
        if self.remembers:
            self.total.add_(0.5)
        return {"y": y, "x": x} if pair else y


class Branches(nn.Module):
    """A branch, sizes and floats that depend on data, fallbacks, and an input that is written."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(8, 4, dtype=torch.bfloat16)

    def forward(self, ids, counts, scale):
        rows = self.table(ids).float()
        chosen = torch.cond(ids[0] > 3, lambda x: x + 1, lambda x: x * 2, (rows,))
        length = counts[0].item()
        torch._check(length >= 0)
        torch._check(length <= 4)
        counts[1:].add_(1)
        image = chosen[::2].clamp(None, 1).reshape(1, -1, 2, 2)
        image = image.clone(memory_format=torch.channels_last)
        image = image + torch.ones_like(
            image, layout=torch.strided, memory_format=torch.preserve_format
        )
        return (
            image.clone(memory_format=torch.contiguous_format),
            torch.nonzero(ids),
            torch.ones(length) * scale.item(),
            torch.searchsorted(torch.sort(ids).values, ids, side="right"),
        )


class Scorer(nn.Module):
    """One kernel, as every store has a copy of it."""

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(8))
        self.shift = nn.Parameter(torch.randn(8))

    def forward(self, x):
        return x * self.scale + self.shift

"""A small vision model with RegionViT's habits, and the check that both must pass."""

import contextlib
import io

import torch
from torch import nn
from torch.nn import functional

from stoker_capture import eager


class Block(nn.Module):
    def __init__(self, width, window):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.positions = nn.Parameter(torch.zeros(2 * window**2))
        places = torch.arange(window**2)
        self.distances = nn.Buffer(places[:, None] - places + window**2)

    def forward(self, x, batch):
        summaries = x[:, :1].reshape(batch, -1, x.shape[-1])
        summaries = summaries + summaries.mean(1, keepdim=True)
        x = torch.cat([summaries.reshape(-1, 1, x.shape[-1]), x[:, 1:]], 1)
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        scores = q @ k.mT
        scores[:, 1:, 1:] = scores[:, 1:, 1:] + self.positions[self.distances]
        return x + scores.softmax(-1) @ v


def to_windows(image, window):
    batch, width, *size = image.shape
    pixels = functional.unfold(image, window, stride=window).mT
    pixels = pixels.reshape(-1, width, window[0] * window[1]).mT
    return torch.cat([pixels.mean(1, keepdim=True), pixels], 1), (batch, tuple(size))


def to_image(windows, layout, window):
    batch, size = layout
    columns = windows[:, 1:].mT.reshape(batch, -1, windows.shape[-1] * window[0] * window[1])
    return functional.fold(columns.mT, size, window, stride=window)


class Stage(nn.Module):
    def __init__(self, inputs, width, prints):
        super().__init__()
        self.project = nn.Conv2d(inputs, width, 2, stride=2)
        self.blocks = nn.ModuleList(Block(width, 2) for _ in range(2))
        self.window = (2, 2)
        self.prints = prints

    def forward(self, image):
        windows, layout = to_windows(self.project(image), self.window)
        for block in self.blocks:
            if self.prints:
                print(windows.shape)
            windows = block(windows, layout[0])
        return to_image(windows, layout, self.window)


def create(prints):
    return nn.Sequential(Stage(3, 8, prints), Stage(8, 16, prints))


def check(model, front_end, mode, image, printed_lines):
    """Calls twice, so that the second call meets the guards of the first."""
    eager.randomize(model.eval())
    fast = front_end(model)
    with mode(), contextlib.redirect_stdout(io.StringIO()) as printed:
        results = [fast(image.clone()) for _ in range(2)]
    assert len(printed.getvalue().splitlines()) == 2 * printed_lines
    assert torch.equal(*results)
    (name,) = model.forward.__code__.co_varnames[1:2]
    eager.assert_matches_eager(model, {name: image}, eager.flatten(results[0]))

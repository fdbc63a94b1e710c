"""Seeded networks in which the rewrites meet each other, shared layers, views and writes.

STOKER_RANDOM_NETWORKS=0:200 takes other seeds.
"""

import inspect
import os
from random import Random

import pytest
import torch
from compiler.folding.plans import Layers, check, weight
from harness import noise
from torch import nn
from torch.nn import functional as F

SEEDS = range(*map(int, os.environ.get("STOKER_RANDOM_NETWORKS", "0:6").split(":")))

# Each keeps the shape [batch, 4, size, size]. `x` and `y` are earlier results.
REWRITTEN = [
    lambda m, x, y: m.norm(m.conv(x)),
    lambda m, x, y: m.other_norm(m.conv(x)).relu_(),
    lambda m, x, y: m.norm(m.depthwise(x)) + y,
    lambda m, x, y: m.other_norm(m.transposed(x)),
    lambda m, x, y: m.depthwise(x),
    lambda m, x, y: F.conv2d(x, m.a[..., None, None]),
    lambda m, x, y: ((z := x.movedim(1, -1)) @ m.a * m.linear(z).tanh()).movedim(-1, 1),
]
OTHERS = [
    lambda m, x, y: m.norm(x),
    lambda m, x, y: x * y.sigmoid(),
    lambda m, x, y: x.mT + y.flip(1),
    lambda m, x, y: x.softmax(1),
    lambda m, x, y: x * y.mean((2, 3), keepdim=True),
    lambda m, x, y: x - y.amax(2, keepdim=True),
    lambda m, x, y: F.avg_pool2d(x, 3, 1, 1),
    lambda m, x, y: F.group_norm(x, 2, m.a[0], m.a[1].exp()),
    lambda m, x, y: torch.cat([x[:, 1:], y[:, :1]], 1),
    lambda m, x, y: F.pixel_unshuffle(F.interpolate(x, scale_factor=2), 2)[:, ::4],
    lambda m, x, y: x[:, m.a[0].argsort()],
    lambda m, x, y: x.cumsum(1),
    lambda m, x, y: x.mul_(m.a.sum(0).view(4, 1, 1)),
    lambda m, x, y: (x[:, 1].add_(1), x)[1],
]


@pytest.mark.parametrize("seed", SEEDS)
def test_matches_eager(seed, tmp_path):
    draw = Random(seed)
    steps = [
        (draw.choice(draw.choice([REWRITTEN, OTHERS])), max(n - draw.choice([0, 0, 1]), 0), y)
        for n in range(7)
        for y in [draw.randint(0, n)]
    ]
    returned = draw.randint(1, len(steps))
    print(*(f"{a} {b} {inspect.getsource(step)}" for step, a, b in steps), returned)

    def function(m, x):
        values = [x.clone()]
        for step, a, b in steps:
            values.append(step(m, values[a], values[b]))
        return values[-1], values[returned]

    module = Layers(
        function,
        conv=nn.Conv2d(4, 4, 3, padding=1),
        depthwise=nn.Conv2d(4, 4, 3, padding=1, groups=4, bias=False),
        transposed=nn.ConvTranspose2d(4, 4, 3, padding=1, groups=2),
        norm=nn.BatchNorm2d(4),
        other_norm=nn.BatchNorm2d(4),
        linear=nn.Linear(4, 4),
        a=weight(4, 4),
    )
    batch, size = draw.choice([(1, 4), (2, 1), (3, 5), (3, 5)])
    sizes = [dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)] if draw.random() < 0.5 else None
    check(module, tmp_path, noise(batch, 4, size, size), dynamic_shapes=sizes)

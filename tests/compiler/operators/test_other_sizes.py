"""Rules whose indices depend on a size, called at sizes other than the one that was exported."""

import harness
import pytest
import torch
from harness import noise
from torch.export import Dim
from torch.nn import functional as F

import stoker

LENGTHS = range(1, 19)

CASES = {
    "pooling up to the edge": lambda x: (
        *F.max_pool1d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        F.avg_pool1d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
    ),
    "adaptive pooling": lambda x: (F.adaptive_avg_pool1d(x, 5), *F.adaptive_max_pool1d(x, 4, True)),
    "resampling": lambda x: (
        F.interpolate(x, 7, mode="linear", align_corners=True),
        F.interpolate(x, x.shape[2] + 3, mode="nearest-exact"),
        F.interpolate(x[None], scale_factor=(1, 2.5), mode="bicubic"),
    ),
    "padding": lambda x: (
        F.pad(x, (2, 1), "reflect"),
        F.pad(x, (-1, 3), "replicate"),
        F.pad(x, (2, 1), "circular"),
        F.pad(x, (0, -x.shape[2] % 4)),
    ),
    "slices": lambda x: (x[..., -6::2] + 1, x[..., 3:-2] + 1, x[..., x.shape[2] // 2] + 1),
    "windows": lambda x: (x.unfold(2, 3, 2).sum(-1), x.diagonal(1, 1, 2) + 1, x.tril(-1)),
    "differences": lambda x: (x.diff(prepend=x[..., :1] * 2), torch.hstack([x[0], x[0].diff()])),
    "chunks": lambda x: [piece + 1 for piece in x.chunk(3, 2)],
    "moves": lambda x: (
        x.roll(x.shape[2] // 3 - 5, 2).flip(2),
        x.repeat(1, 1, 2).repeat_interleave(2, 2)[..., 1::3],
    ),
    "factories": lambda x: (
        torch.arange(0, x.shape[2], 0.7),
        torch.arange(x.shape[2], 0, -3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_size_is_right_or_refused(name, tmp_path):
    function = CASES[name]
    compiled = harness.compile_model(function, tmp_path, [noise(1, 3, 11)], None, [{2: Dim.AUTO}])
    assert compiled.report["fallback_ops"] == []
    model = compiled.load()
    accepted = []
    for length in LENGTHS:
        x = noise(1, 3, length)
        try:
            result = model(x)
        except stoker.GuardError:
            continue
        harness.assert_matches(compiled.module, (x,), {}, (result, ((x,), {})))
        accepted.append(length)
    assert len(accepted) >= len(LENGTHS) // 3, accepted

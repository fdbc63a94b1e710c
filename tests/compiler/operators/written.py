"""Samples of what op_db lacks: other spellings, core ATen's operators, and some hard cases."""

import functools
import math

import torch
from compiler.operators.sample import Sample
from torch.nn import functional

aten = torch.ops.aten


def call(function, *args, **kwargs):
    return Sample(getattr(function, "__name__", str(function)), function, args, kwargs)


def spellings(t):
    for op in (aten.__and__, aten.__or__, aten.__xor__, aten.__lshift__, aten.__rshift__):
        yield call(op, t(3, 4).abs(), t(4).abs())
    yield call(aten.max.other, t(3, 4), t(4))
    yield call(aten.min.other, t(3, 4), t(4))
    yield call(aten.fill, t(3, 4), 2)
    yield call(aten.narrow, t(3, 7), 1, -4, 3)
    yield call(aten.tensor_split, t(3, 7), 3, 1)
    yield call(aten.tensor_split, t(3, 7), [-1, 2, 9], 1)
    yield call(aten.zero, t(3, 4))
    yield call(aten.copy, t(3, 4), t(4).double())
    yield call(aten._to_copy, t(3, 4), dtype=torch.float64)
    yield call(aten.type_as, t(3, 4), t(1).double())
    yield call(aten._unsafe_view, t(3, 4), [2, 6])
    yield call(aten._unsafe_index, t(3, 4), [None, torch.tensor([3, -1, 0])])
    for op in (aten.alias, aten.detach, aten.lift_fresh_copy, aten.real, aten.conj):
        yield call(op, t(3, 4))
    for op in (aten.resolve_conj, aten.resolve_neg, aten.numpy_T, aten.matrix_H):
        yield call(op, t(3, 4))
    for op in (aten.dropout, aten.feature_dropout, aten.alpha_dropout, aten.feature_alpha_dropout):
        yield call(op, t(2, 3, 4), 0.5, False)


def normalizations(t):
    for op in (aten._softmax, aten._log_softmax):
        yield call(op, t(3, 4, 5), 1, False)
    statistics = t(3), t(3).abs() + 1
    yield call(
        aten._native_batch_norm_legit_no_training, t(2, 3, 4), t(3), t(3), *statistics, 0.1, 1e-3
    )
    yield call(aten.batch_norm, t(2, 3, 4), t(3), None, *statistics, False, 0.1, 1e-3, True)
    yield call(aten.instance_norm, t(2, 3, 4), t(3), t(3), None, None, True, 0.1, 1e-3, True)
    yield call(aten.instance_norm, t(2, 3, 4), t(3), t(3), *statistics, False, 0.1, 1e-3, True)
    for dim, shape in ((0, (2, 1, 1)), (2, (1, 1, 4)), (-1, ())):
        yield call(aten._weight_norm, t(2, 3, 4), t(*shape), dim)
    yield call(aten.norm, t(3, 4), 3, [1], True)
    yield call(aten.norm, t(3, 4))


def windows(t):
    for count in (1, 2, 3):
        x = t(2, 2, *(5, 4, 3)[:count])
        for op in ("reflection_pad", "replication_pad"):
            yield call(getattr(aten, f"{op}{count}d"), x, [2, -1, 1, 2, 0, 1][: 2 * count])
        for op in ("upsample_nearest", "_upsample_nearest_exact"):
            yield call(getattr(aten, f"{op}{count}d"), x, [8, 6, 5][:count], *[1.7] * count)
        yield call(getattr(aten, f"max_pool{count}d"), x, 3, 2, 1, 1, True)
        # Few distinct values, so that there are ties.
        ties = x.sign().masked_fill(x > 6, math.nan) if x.is_floating_point() else x
        for image in (ties, ties.log()):
            yield call(getattr(aten, f"max_pool{count}d_with_indices"), image, 2, 1, 1, 2)
            yield call(getattr(aten, f"adaptive_max_pool{count}d"), image, [2] * count)
    yield call(aten._adaptive_avg_pool2d, t(2, 2, 7, 5), [3, 4])
    yield call(aten._adaptive_avg_pool3d, t(2, 2, 7, 5, 2), [3, 4, 3])
    for options in ({}, {"stride": (2, 3)}, {"padding": (1, 2), "dilation": (2, 1), "stride": 2}):
        blocks = functional.unfold(torch.zeros(2, 7, 8), (2, 3), **options).shape
        yield call(functional.fold, t(*blocks), (7, 8), (2, 3), **options)
        yield call(functional.fold, t(2, *blocks), (7, 8), (2, 3), **options)


def indexing(t):
    def assign(x, mask, dim):
        x = x.clone()
        x[(slice(None),) * dim + (mask,)] = 1
        return x

    for dim, shape in ((0, (2, 3, 4)), (0, (2,)), (1, (3,)), (1, (3, 4))):
        yield call(assign, t(2, 3, 4), torch.rand(shape) < 0.5, dim)
    yield call(functional.one_hot, torch.tensor([[0, 4], [2, 2]]), 5)
    yield call(aten.repeat_interleave, t(2, 3), 2, 1)
    yield call(aten.repeat_interleave, t(2, 3), 3)


def write_after(view):
    """Whether a result shares its input's memory only shows once one of them is written."""

    def function(x):
        x = x.clone()
        view(x).zero_()
        return x

    return function


def views_or_copies(t):
    last = torch.channels_last
    views = {
        "ravel": lambda x: x.ravel(),
        "ravel of a line with gaps": lambda x: x[0, 0, :, 0].ravel(),
        "flatten of a line with gaps": lambda x: x[0, 0, :, 0].flatten(),
        "reshape that merges what is adjacent": lambda x: x[:, :2].reshape(2, -1),
        "reshape that cannot": lambda x: x[:, :2].reshape(-1),
        "contiguous": lambda x: x.contiguous(),
        "contiguous after a transpose": lambda x: x.mT.contiguous(),
        "channels last": lambda x: x.contiguous(memory_format=last),
        "channels last already": lambda x: x.permute(0, 3, 1, 2).contiguous(memory_format=last),
        "channels last after a transpose": lambda x: x.mT.contiguous(memory_format=last),
        "to channels last after a slice": lambda x: x[:, :2].to(memory_format=last),
        "to channels last with one channel": lambda x: x.view(6, 1, 4, 5).to(memory_format=last),
        "to its own type": lambda x: x.mT.to(x.dtype),
        "to a copy": lambda x: x.to(copy=True),
        "type_as": lambda x: x.mT.type_as(x),
        "dropout": lambda x: functional.dropout(x, training=False),
        "a copy of a view": lambda x: torch.t_copy(x[0, 0]),
        "repeat once": lambda x: x.repeat(1, 1, 1, 1),
        "no padding": lambda x: functional.pad(x, (0, 0)),
        "a crop": lambda x: functional.pad(x, (-1, 0)),
        "cat of one": lambda x: torch.cat([x]),
    }
    for name, view in views.items():
        yield Sample(f"write to {name}", write_after(view), (t(2, 3, 4, 5),))


def library_calls(t):
    geometry = [2, 1], [1, 0], [1, 1], False, [0, 0], 2
    if t().is_floating_point():
        yield call(aten.convolution, t(2, 4, 5, 5), t(6, 2, 3, 3), t(6), *geometry)
        switches = False, False, True, False
        yield call(aten._convolution, t(2, 4, 5, 5), t(6, 2, 3, 3), None, *geometry, *switches)
    if t().dtype == torch.int8:
        yield call(aten._int_mm, t(24, 8), t(8, 16))
    if t().dtype == torch.float32:
        yield call(scaled_mm, t(16, 32), t(16, 32), t().abs(), t().abs())


def scaled_mm(a, b, *scales):
    a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn)
    return torch._scaled_mm(a, b.t(), *scales, out_dtype=torch.float32)


def written_samples(dtype):
    """Those that eager accepts in this dtype. `t` makes a tensor of it from its sizes."""
    torch.manual_seed(0)
    make = functools.partial(torch.testing.make_tensor, device="cpu", dtype=dtype)
    t = lambda *sizes: make(sizes)
    groups = [spellings, indexing, views_or_copies, library_calls]
    if dtype.is_floating_point:
        groups += [normalizations, windows]
    samples = [] if dtype == torch.bool else [s for group in groups for s in group(t)]
    return [sample for sample in samples if sample.calls]

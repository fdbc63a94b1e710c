"""Sizes that pass through Python's floats. In them 90 * 0.7 is just below 63."""

import math

import harness
import pytest
import torch
from torch.export import Dim
from torch.nn import functional as F

import stoker


def line(length):
    return torch.randn(1, 2, length, generator=torch.Generator().manual_seed(0))


def for_any_length(function, folder, *flags):
    sizes = [{2: Dim.AUTO}]
    return harness.compile_model(function, folder, [line(20)], dynamic_shapes=sizes, flags=flags)


def test_interpolation_by_any_factor(tmp_path):
    def function(x):
        small = F.interpolate(x, scale_factor=0.7, mode="linear")
        return small, F.interpolate(small, scale_factor=2.3).softmax(-1)

    compiled = for_any_length(function, tmp_path, "--hot-shape", "args_0.size(2)=170")
    assert compiled.report["fallback_ops"] == []
    for length in 9, 20, 90, 170:
        compiled.check(line(length))


def test_interpolation_that_may_leave_a_size_as_it_is(tmp_path):
    compiled = for_any_length(lambda x: F.interpolate(x, scale_factor=1.25), tmp_path)
    assert compiled.report["fallback_ops"] == ["aten.upsample_nearest1d.vec"]
    compiled.check(line(3))


def test_rounded_products_roots_and_quotients(tmp_path):
    def function(x):
        n = x.shape[2]
        sizes = math.trunc(n * 0.7), torch.sym_int(n**0.5), torch.sym_int(1000 / n)
        return [torch.arange(size) + x.sum() for size in sizes]

    compiled = for_any_length(function, tmp_path)
    for length in 16, 17, 90:
        compiled.check(line(length))


def test_int_holds_for_the_sizes_that_give_the_same_number(tmp_path):
    compiled = for_any_length(lambda x: x[..., : int(x.shape[2] * 0.7)] + 1, tmp_path)
    compiled.check(line(21))
    with pytest.raises(stoker.GuardError, match=r"0\.7.* == 14, but .* 22"):
        compiled.load()(line(22))


def test_a_size_that_export_regrouped_is_checked(tmp_path):
    compiled = for_any_length(lambda x: x.new_ones(torch.sym_int(x.shape[2] * 0.7 * 10)), tmp_path)
    compiled.check(line(30))
    with pytest.raises(stoker.Error, match=r"test_float_sizes\.py:\d+"):
        compiled.load()(line(90))

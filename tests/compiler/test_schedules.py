"""Each schedule is chosen where it should be, and gives eager's answer at its edges."""

import re
from math import inf

import harness
import pytest
import torch
from harness import noise
from torch.export import Dim
from torch.nn import functional as F


def kernels_of(compiled):
    """Each kernel's own function, without the device code before it."""
    folder = compiled.bundle.parent / "kernels"
    harness.run_stoker("inspect", compiled.bundle, "--extract", folder)
    return {path.stem: path.read_text().split('extern "C"')[1] for path in folder.glob("*.cu")}


def kinds_of(compiled):
    return sorted(name.rpartition("_")[0] for name in kernels_of(compiled))


def checked(function, folder, *args, dynamic_shapes=None):
    compiled = harness.compile_model(function, folder, args, dynamic_shapes=dynamic_shapes)
    assert compiled.report["fallback_ops"] == []
    compiled.check(*args)
    return compiled


def test_a_thread_starts_several_loads_before_it_computes(tmp_path):
    (source,) = kernels_of(checked(F.gelu, tmp_path, noise(1001, 1004))).values()
    fetch, compute = source.split("for (int k = 0; k < 2; ++k)")[1:]
    assert "load<4>" in fetch
    assert "normal_cdf" not in fetch
    assert "normal_cdf" in compute
    assert "load" not in compute


def test_no_index_is_divided_by_a_size(tmp_path):
    def function(x):
        return x.roll(-3, 2).flip(1) + x[0, :, :1] + F.pad(x, (2, 1), mode="circular")[..., 3:]

    sizes = [{0: Dim("a", max=9), 1: Dim("b", max=99), 2: Dim("c", min=5, max=999)}]
    compiled = checked(function, tmp_path, noise(2, 3, 7), dynamic_shapes=sizes)
    for source in kernels_of(compiled).values():
        assert re.search(r", n\d+, n\d+\)", source)  # a size, and its inverse
        assert not re.search(r"(quotient|modulo)\(\w+, n\d+\)| [/%] ", source)
    for shape in (1, 1, 5), (9, 99, 6), (3, 64, 128), (2, 7, 999):
        compiled.check(noise(*shape))


TRANSPOSES = {
    "whole tiles": ((64, 128), lambda x: x.T.contiguous()),
    "ragged tiles": ((70, 9), lambda x: x.T.contiguous()),
    "to channels last": ((2, 24, 5, 8), lambda x: x.permute(0, 2, 3, 1).contiguous()),
    "from channels last": ((2, 7, 7, 40), lambda x: x.permute(0, 3, 1, 2).contiguous()),
    "beside a plain load": ((3, 40, 40), lambda x: x + x.mT.relu() * x[0, 0]),
    "padded": ((20, 33), lambda x: F.pad(x.T, (0, 4))),
    "more than shared memory holds": ((9, 16, 16), lambda x: sum(x.mT.unbind()).contiguous()),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", TRANSPOSES)
def test_a_transpose_goes_through_tiles(tmp_path, name, dtype):
    shape, function = TRANSPOSES[name]
    assert kinds_of(checked(function, tmp_path, noise(*shape, dtype=dtype))) == ["transpose"]


@pytest.mark.parametrize("dtype", [torch.int8, torch.float64])
def test_a_transpose_of_any_size(tmp_path, dtype):
    sizes = [{0: Dim("a", max=5), 1: Dim("b", max=200), 2: Dim("c", max=200)}]
    example = (noise(2, 3, 4) * 50).to(dtype)
    compiled = checked(lambda x: x.mT.contiguous(), tmp_path, example, dynamic_shapes=sizes)
    assert kinds_of(compiled) == ["transpose"] * 2
    for shape in (1, 1, 1), (2, 64, 16), (1, 16, 65), (5, 33, 80), (1, 200, 192):
        compiled.check((noise(*shape) * 50).to(dtype))


@pytest.mark.parametrize("turned", [torch.bool, torch.int8, torch.float16, torch.float64])
@pytest.mark.parametrize("plain", [torch.int8, torch.float32])
def test_the_two_sides_of_a_tile_may_differ_in_type(tmp_path, turned, plain):
    x, y = (noise(64, 64) * 3).to(plain), (noise(64, 64) * 2).round().to(turned)
    assert kinds_of(checked(lambda x, y: x * y.T, tmp_path, x, y)) == ["transpose"]


STATISTICS = {
    "softmax": (lambda x, dim: x.softmax(dim), 2),
    "logsumexp": (lambda x, dim: x.logsumexp(dim), 1),
    "variance": (lambda x, dim: x.var(dim), 1),
}


def awkward_rows(length):
    """Rows that defeat one-pass formulas."""
    ramp = torch.linspace(0, 30, length)
    outlier, masked, infinite = noise(3, length)
    outlier[0] = 1e4
    masked[: length - 3] = -inf
    infinite[length // 2] = inf
    return [ramp, -ramp, ramp / 100 + 1e4, outlier, masked, infinite, torch.full_like(ramp, -inf)]


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("name", STATISTICS)
def test_a_long_row_is_read_once_for_its_statistics(tmp_path, name, dim):
    statistic, reads = STATISTICS[name]
    rows = awkward_rows(20_000 if dim == 1 else 1000)

    def as_input(row):
        return row.expand(4, -1).movedim(1, dim).contiguous()

    compiled = checked(lambda x: statistic(x, dim), tmp_path, as_input(rows[0]))
    (source,) = kernels_of(compiled).values()
    assert (source.count("chunk = 0"), source.count("&in0[")) == (reads, reads)
    for row in rows[1:]:
        compiled.check(as_input(row))


def test_an_outlier_at_the_start_of_a_long_row_costs_no_accuracy(tmp_path):
    x = noise(16, 20_000)
    x[:, 0] = torch.linspace(1e4, 1.1e4, 16)
    checked(lambda x: x.var(1), tmp_path, x)


@pytest.mark.parametrize(("name", "launches"), [("softmax", 3), ("variance", 2)])
def test_pieces_of_a_row_are_read_once_for_its_statistics(tmp_path, name, launches):
    statistic, _ = STATISTICS[name]
    rows = [row[None] for row in awkward_rows(50_000)]
    compiled = checked(lambda x: statistic(x, 1), tmp_path, rows[0])
    assert compiled.report["launches"] == launches
    for row in rows[1:]:
        compiled.check(row)


@pytest.mark.parametrize(
    ("shape", "dim", "kinds"),
    [
        ((100_000,), 0, ["row_reduction"] * 2),
        ((200, 40_000), 1, ["row_reduction"]),
        ((3000, 64), 0, ["column_reduction"] * 2),
        ((2, 1100, 12), 1, ["column_reduction"] * 2),
        ((1100, 3), 0, ["column_reduction", "row_reduction"]),
        ((500, 64), 0, ["column_reduction"]),
    ],
)
def test_a_reduction_with_few_outputs_is_split(tmp_path, shape, dim, kinds):
    x = noise(*shape)
    compiled = checked(lambda x: x.sum(dim), tmp_path, x)
    assert kinds_of(compiled) == kinds
    assert not any("atomic" in source for source in kernels_of(compiled).values())


def test_a_row_of_any_length_gets_a_team_that_suits_it(tmp_path):
    sizes = [{0: Dim("rows"), 1: Dim("length")}]
    compiled = checked(lambda x: x.softmax(1), tmp_path, noise(3, 5), dynamic_shapes=sizes)
    held = [source for source in kernels_of(compiled).values() if "chunk" not in source]
    assert len(held) == 4
    for length in 1, 511, 512, 513, 516, 8191, 8192, 8193, 8196:
        compiled.check(noise(2, length))


def test_a_row_stays_in_registers_only_if_all_that_it_needs_fits(tmp_path):
    def source(function, *args):
        (text,) = kernels_of(checked(function, tmp_path / str(len(args)), *args)).values()
        return text

    def several(*parts):
        return sum(part / part.sum(1, keepdim=True) for part in parts)

    rows = noise(4, 2, 16_384).abs().unbind()
    assert "chunk" not in source(several, rows[0].clone())
    assert "chunk" in source(several, *(row.clone() for row in rows))

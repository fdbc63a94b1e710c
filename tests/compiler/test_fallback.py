"""What is not fused runs in ATen, between kernels that still are."""

import harness
import pytest
import torch
from torch.export import Dim
from torch.nn import functional as F

import stoker

X = torch.randn(5, 6, generator=torch.Generator().manual_seed(0))


def test_several_outputs(tmp_path):
    def function(x):
        values, positions = (x * 2).topk(3)
        return values + positions, torch.linalg.qr(x.T)[1].abs()

    report = harness.check(function, tmp_path, X)
    assert report["fallback_ops"] == ["aten.linalg_qr.default", "aten.topk.default"]


def test_several_outputs_in_out(tmp_path):
    def function(x, values, positions):
        torch.max(x * 2, 1, out=(values[:, 0], positions))
        ordered = torch.sort(x, out=(torch.empty_like(x), torch.empty_like(x, dtype=torch.long)))
        return values + 1, ordered[0] + ordered[1]

    harness.check(function, tmp_path, X, X + 1, torch.zeros(5, dtype=torch.long))


def test_types_that_only_aten_knows(tmp_path):
    def rotate(x):
        turned = torch.view_as_complex(x.view(5, 3, 2) + 1) * torch.polar(x[:, :3] ** 2, x[:, 3:])
        return torch.view_as_real(turned.T).flatten(1) - 1

    harness.check(rotate, tmp_path, X)


def test_a_clone_reaches_aten_as_memory_of_its_own(tmp_path):
    def function(x):
        pairs = torch.view_as_complex(x.flatten()[1:7].clone().view(3, 2))
        return x[2].clone().as_strided((2,), (1,), 0) + 0, pairs.abs()

    harness.check(function, tmp_path, X)


def test_a_rule_that_declines_leaves_no_check_behind(tmp_path):
    def function(x):
        return x.view(torch.uint8), (x + 1).view(torch.int64)

    harness.check(function, tmp_path, X)
    harness.compile_model(function, tmp_path, [X], dynamic_shapes=[{0: Dim.AUTO}]).check(X[1:])


def test_the_simulator_refuses_integer_products(tmp_path):
    compiled = harness.compile_model(lambda x: torch.einsum("ij,kj", x, x), tmp_path, [X.long()])
    with pytest.raises(stoker.Error, match="CUDA has no such operator for int64"):
        compiled.load()


def test_sizes_that_depend_on_data(tmp_path):
    def function(x):
        count = (x[0] > 0).sum().item()
        torch._check(count >= 0)
        return x.gt(0).nonzero() * 2, x[x > 0].softmax(0), torch.arange(count) + x[0, 0].item()

    compiled = harness.compile_model(function, tmp_path, [X])
    for x in X, X.abs(), -X.abs():
        compiled.check(x)


def test_views_at_positions_that_depend_on_data(tmp_path):
    def function(x, places):
        start, end = places.tolist()
        pieces = torch.tensor_split(x + 1, places, 1)
        return x[start:end] * 2, x[start] + 1, *(piece.softmax(0) for piece in pieces)

    compiled = harness.compile_model(function, tmp_path, [X, torch.tensor([1, 3])])
    for places in [1, 3], [0, 9], [-4, -1], [4, 2]:
        compiled.check(X, torch.tensor(places))


def test_an_assertion_on_data_is_kept(tmp_path):
    def function(x, count):
        n = count.item()
        torch._check(n >= 1)
        torch._check(n <= 5)
        return x[:n] * 2

    compiled = harness.compile_model(function, tmp_path, [X, torch.tensor(2)])
    compiled.check(X, torch.tensor(5))
    with pytest.raises(stoker.Error, match="5"):
        compiled.load()(X, torch.tensor(6))


def test_floats_that_depend_on_sizes(tmp_path):
    def function(x):
        return (
            x / x.shape[0] ** 0.5,
            F.leaky_relu(x, 1 / x.shape[0]),
            x[: torch.sym_int(x.shape[0] / 2)],
        )

    compiled = harness.compile_model(function, tmp_path, [X], dynamic_shapes=[{0: Dim.AUTO}])
    compiled.check(X)
    compiled.check(X.repeat(2, 1))


def test_random_operators_draw_from_pytorchs_generator(tmp_path):
    def function(x):
        torch.rand(3)  # unused, but it moves the generator on
        return torch.rand_like(x) - torch.rand_like(x), F.dropout(x, 0.5, training=True)

    model = harness.compile_model(function, tmp_path, [X]).load()
    torch.manual_seed(1)
    first, second = model(X), model(X)
    torch.manual_seed(1)
    torch.testing.assert_close((first, second), (function(X), function(X)))
    assert not torch.equal(first[0], second[0])


def test_batch_norm_in_training_updates_its_statistics(tmp_path):
    class Twice(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(6)

        def forward(self, x):
            return self.norm(x), self.norm.running_mean + 0

    module = Twice()
    model = harness.compile_model(module, tmp_path, [X]).load()
    with torch.no_grad():
        torch.testing.assert_close([model(X), model(X)], [module(X), module(X)])


def test_cond_on_data_and_on_a_size(tmp_path):
    def function(x):
        def small(y):
            return torch.cond(y.shape[0] > 6, torch.sin, lambda z: z.softmax(0), (y,))

        return torch.cond(x.sum() > 0, lambda y: y @ y[:1].repeat(6, 1), small, (x * 2,)) + 1

    compiled = harness.compile_model(
        function, tmp_path, [X], dynamic_shapes=[{0: Dim("n", max=20)}]
    )
    assert compiled.report["fallback_ops"] == []
    for x in X.abs(), -X.abs(), -X.abs().repeat(2, 1):
        compiled.check(x)


def test_results_hold_when_libraries_choose_other_strides(tmp_path, monkeypatch):
    def function(image, kernel):
        q = F.conv2d(image, kernel).relu()
        attended = F.scaled_dot_product_attention(q, q, q).transpose(1, 2).reshape(2, 6, -1)
        return (attended @ attended.mT).view(2, -1) + 1, q.sort(1).values.view(-1)

    monkeypatch.setenv("STOKER_SIM_VARY_LAYOUTS", "1")
    generator = torch.Generator().manual_seed(0)
    image, kernel = (torch.randn(*s, generator=generator) for s in [(2, 3, 8, 10), (4, 3, 3, 3)])
    harness.check(function, tmp_path, image, kernel / 4)

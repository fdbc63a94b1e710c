import math

import pytest
import torch
from torch import nn

from stoker_capture import Declaration
from stoker_capture.eager import (
    Float64Results,
    assert_matches_eager,
    randomize,
    run_eager,
    run_float64,
)
from stoker_capture.exported import load_exported
from stoker_capture.samples import sample_inputs, sample_sizes


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(1000, 8)
        self.norm = nn.BatchNorm1d(8)
        self.mixing = torch.eye(8)

    def forward(self, ids, mask):
        x = self.norm(self.embedding(ids).transpose(1, 2)).transpose(1, 2)
        x = x.float() @ self.mixing @ torch.ones(8, 8).triu()
        return x.masked_fill(~mask[..., None], torch.finfo(x.dtype).min), ids + 1


@pytest.fixture
def case():
    module = randomize(Model().eval())
    declaration = Declaration.parse({"ids": "i64[4, 9]", "mask": "bool[4, 9]"}, {})
    inputs = sample_inputs(module, declaration, {})
    return module, inputs, dict(run_eager(module, inputs))


def test_samples_reach_the_whole_embedding_and_are_padded(case):
    _, inputs, _ = case
    assert 500 < inputs["ids"].max() < 1000
    assert inputs["mask"][:, 0].all()
    assert not inputs["mask"].all()


def test_randomize_changes_every_float_and_keeps_variances_positive():
    module = Model()
    before = {name: x.clone() for name, x in module.state_dict().items() if x.is_floating_point()}
    after = randomize(module).state_dict()
    assert all((after[name] != tensor).all() for name, tensor in before.items())
    assert (module.norm.running_var > 0).all()


def test_eager_matches_itself_against_a_reference_that_is_really_float64(case):
    module, inputs, outputs = case
    assert run_float64(module, inputs)["0"].dtype == torch.float64
    assert 0 < assert_matches_eager(module, inputs, outputs)[0].eager_error < 1e-5


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("0", lambda x: x + 1e-4),
        ("0", lambda x: x.where(x > -1e30, 0)),
        ("0", lambda x: x.where(x < 0, math.nan)),
        ("0", lambda x: x.double()),
        ("0", lambda x: x[:1]),
        ("1", lambda x: x + 1),
    ],
)
def test_a_fault_is_a_mismatch(case, name, fault):
    module, inputs, outputs = case
    outputs[name] = fault(outputs[name])
    with pytest.raises(AssertionError):
        assert_matches_eager(module, inputs, outputs)


def test_an_exported_program_serves_as_its_own_reference(case, tmp_path):
    module, inputs, _ = case
    shapes = [{0: torch.export.Dim("batch", min=2, max=6)}] * 2
    program = torch.export.export(module, tuple(inputs.values()), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "m.pt2")
    loaded, _, declaration = load_exported(tmp_path / "m.pt2")
    assert list(declaration.dims.values()) == [range(2, 7)]
    inputs = sample_inputs(loaded, declaration, sample_sizes(declaration)[0])
    assert assert_matches_eager(loaded, inputs, run_eager(module, inputs))[0].eager_error < 1e-5


def test_an_operator_without_a_float64_kernel_runs_in_float32():
    a, b = torch.ones(2, 4, 4, dtype=torch.float64), torch.ones(2, 4, 4, dtype=torch.float64)
    with Float64Results():
        product = torch._grouped_mm(a, b)
    torch.testing.assert_close(product, a @ b)

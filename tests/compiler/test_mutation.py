"""In-place operators, views and state behave as in eager, or the model is refused."""

import harness
import pytest
import torch
from models.checking import build
from torch.export import Dim

import stoker
from stoker_capture import Declaration


def matrix(rows=4, columns=4):
    return torch.arange(rows * columns, dtype=torch.float32).view(rows, columns)


def through_views(x):
    y = x * 2
    row, before = y[1], y + 0
    y.T[::2] += 1
    y.diagonal().zero_()
    return y, row, before


def reads_what_it_overwrites(x):
    x.copy_(x.T + x.flip(0))
    x[1:] = x[:-1].clone()
    return x.sum(0)


def swaps_its_inputs(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)
    return x - y


def keeps_an_intermediate_version(x):
    first = x.index_copy(0, torch.arange(1), x[2:3])
    x[0] = 7
    second = x.clone()
    x[1] = 8
    return first, second


def reshape_copies_only_sometimes(x):
    y = x + 1
    y.reshape(-1).mul_(2)
    y.T.reshape(-1).zero_()
    y.contiguous().add_(1)
    y.T.contiguous().zero_()
    y.to(torch.float32).add_(1)
    y.to(torch.float32, copy=True).zero_()
    return y


def views_a_scalar(x):
    x[1, 1].movedim(0, -1).zero_()
    return x + 1


def falls_back_in_place(x):
    y = x.clone()
    y[1:].cumsum_(1)
    x.index_put_((torch.tensor([0, 0]),), y[:2], accumulate=True)
    torch.sort(y[0], descending=True)[0].neg_()
    return y


def falls_back_into_two_views(x):
    low, high = (x[:2] * 2).unbind()
    torch.aminmax(x, dim=0, out=(low, high))
    left, right = (x * 3).view(4, 2, 2).chunk(2, 1)
    torch._foreach_add_([left, right], 1)
    y = x * 4
    even, odd = y[::2], y[1::2]
    torch._foreach_neg_([even, odd])
    return low, left, even


def transposes_its_own_tensors(x):
    x.detach_()[1:].t_().add_(1)
    return (x + 1).t_().unsqueeze_(0)


@pytest.mark.parametrize(
    "function",
    [
        through_views,
        reads_what_it_overwrites,
        swaps_its_inputs,
        keeps_an_intermediate_version,
        reshape_copies_only_sometimes,
        views_a_scalar,
        falls_back_in_place,
        falls_back_into_two_views,
        transposes_its_own_tensors,
    ],
)
def test_writes_match_eager(tmp_path, function):
    args = [matrix() + 100 * n for n in range(function.__code__.co_argcount)]
    harness.check(function, tmp_path, *args)


def test_a_functional_export_still_writes_its_inputs(tmp_path):
    module = harness.Function(reads_what_it_overwrites)
    program = torch.export.export(module, (matrix(),)).run_decompositions()
    torch.export.save(program, tmp_path / "model.pt2")
    report = harness.compile_archives([tmp_path / "model.pt2"], tmp_path / "model.stk")
    harness.Compiled(module, tmp_path / "model.stk", report).check(matrix())


def test_outputs_alias_an_input_only_where_eagers_do(tmp_path):
    def function(x):
        return x[1], x.clone(), x + 1, x + 1, torch.zeros(2), torch.zeros(2)

    x = matrix()
    view, *fresh = harness.compile_model(function, tmp_path, [x]).load()(x)
    view.fill_(-1)
    assert (x[1] == -1).all()
    assert len({tensor.untyped_storage().data_ptr() for tensor in [x, *fresh]}) == 1 + len(fresh)


def test_splits_and_added_axes_view_the_input(tmp_path):
    def function(x):
        splits = *x.hsplit(2), *x.vsplit([1]), *x.tensor_split([-1, 1, 9], 1)[::2]
        return *splits, *torch.atleast_3d(x).dsplit(1), *torch.atleast_2d(x[0], x[1, 1])

    x = matrix()
    compiled = harness.compile_model(function, tmp_path, [x])
    results = compiled.load()(x)
    x.neg_()
    torch.testing.assert_close(tuple(results), function(x), rtol=0, atol=0)


def test_views_that_a_fallback_takes_of_an_input_are_views(tmp_path):
    def function(x, count):
        x.add_(1)
        rows = count.item()
        torch._check(rows >= 0)
        bits = x.view(torch.int32)
        views = x.as_strided((2, 2), (1, 2), 1), bits, bits[1].unsqueeze(0), x[:rows]
        return *views, *x.tensor_split([x.shape[0] - 1]), bits.T.reshape(-1)

    args = matrix(), torch.tensor(2)
    compiled = harness.compile_model(function, tmp_path, args, dynamic_shapes=[{0: Dim.AUTO}, None])
    given, own = matrix(5), matrix(5)
    got, expected = compiled.load()(given, args[1]), function(own, args[1])
    given.neg_()
    own.neg_()
    torch.testing.assert_close(tuple(got), expected, rtol=0, atol=0)


def test_a_view_by_a_fallback_follows_an_input_that_was_copied(tmp_path):
    model = harness.compile_model(lambda x: x.view(torch.int32), tmp_path, [torch.ones(4)]).load()
    memory = torch.ones(9)
    model(memory[1::2]).zero_()
    assert memory.tolist() == [1, 0, 1, 0, 1, 0, 1, 0, 1]


def test_as_strided_refuses_an_input_whose_layout_would_show(tmp_path):
    def function(x, y, z):
        fixed = z.clone(memory_format=torch.contiguous_format)
        return [t.as_strided((3,), (2,), 1) + 0 for t in (x, y + 1, fixed)]

    dense, transposed, shifted = matrix(4, 4), matrix(4, 4).T, matrix(5, 4)[1:]
    compiled = harness.compile_model(function, tmp_path, [dense.clone() for _ in range(3)])
    compiled.check(dense, shifted, transposed)
    for args in [transposed, dense, dense], [shifted, dense, dense], [dense, transposed, dense]:
        with pytest.raises(stoker.GuardError, match=r"test_mutation\.py:\d+.*strides \[4, 1\]"):
            compiled.load()(*args)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_remainder_rounds_its_divisor_to_a_half_type(tmp_path, dtype):
    def function(x):
        return torch.stack([x % 0.1, x.fmod(0.1), x.clone().remainder_(torch.tensor(0.1))])

    x = torch.linspace(0.1, 3.3, 8).to(dtype)
    assert torch.equal(harness.compile_model(function, tmp_path, [x]).load()(x), function(x))


class Cache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(2, 8, 4))

    def forward(self, key, position):
        self.keys.index_copy_(1, position, key)
        return self.keys.sum(1)


def test_a_cache_is_updated_where_it_lies(tmp_path):
    key = torch.ones(2, 1, 4)
    compiled = harness.compile_model(Cache(), tmp_path, (key, torch.tensor([0])))
    assert compiled.report["launches"] == 2  # the update and the sum, and no copy
    model = compiled.load()
    totals = [model(key * n, torch.tensor([n]))[0, 0].item() for n in (1, 2, 3)]
    assert totals == [1, 3, 6]

    model(key, torch.tensor([8]))
    with pytest.raises(stoker.Error, match="out of range"):
        model.check()
    assert model(key * 0, torch.tensor([0]))[0, 0] == 6


def test_aliasing_that_depends_on_a_size_is_checked(tmp_path):
    def function(x):
        y = x + 1
        y.T.reshape(-1).zero_()  # a copy, unless y has one row
        return y

    compiled = harness.compile_model(function, tmp_path, [matrix()], dynamic_shapes=[{0: Dim.AUTO}])
    compiled.check(matrix(3))
    with pytest.raises(stoker.GuardError, match=r"test_mutation\.py:\d+"):
        compiled.load()(matrix(1))


def test_a_reshape_that_is_a_view_at_some_sizes_is_not_taken_for_a_copy(tmp_path):
    class Stepped(torch.nn.Module):
        def forward(self, x):
            y = x + 1
            y[:, ::2].reshape(-1).zero_()  # a view if the rows are of even length
            return y

    declaration = Declaration.parse({"x": "f32[n,m]"}, {"n": "1..8", "m": "2..8"})
    compiled = build(Stepped(), declaration, tmp_path)
    compiled.check(matrix(3, 5))
    for columns in 4, 6:
        with pytest.raises(stoker.GuardError, match=r"test_mutation\.py:\d+"):
            compiled.load()(matrix(3, columns))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.t_(),
        lambda x: x.add_(1).swapaxes_(0, 1),
        lambda x: torch.complex(x, x).transpose_(0, 1),  # a fallback
    ],
)
def test_a_change_of_strides_that_would_be_lost_is_refused(tmp_path, change):
    with pytest.raises(harness.CompileError, match=r"(?s)test_mutation\.py:\d+.*strides.*Use"):
        harness.compile_model(change, tmp_path, [matrix()])


def writes_an_element_twice(x):
    y = x + 1
    torch._foreach_add_([y[:2], y[1:]], 1)
    return y


def writes_through_another_dtype(x):
    y = x + 1
    y.view(torch.int32).zero_()
    return y


def writes_overlapping_windows(x):
    y = x + 1
    y.unfold(1, 2, 1).fill_(0)
    return y


def strides_into_a_view(x):
    return x[1:].as_strided((2, 2), (1, 1), 0) + 1


@pytest.mark.parametrize(
    "function",
    [
        writes_an_element_twice,
        writes_through_another_dtype,
        writes_overlapping_windows,
        strides_into_a_view,
    ],
)
def test_what_cannot_be_followed_is_refused_with_its_line(tmp_path, function):
    with pytest.raises(harness.CompileError, match=r"(?s)test_mutation\.py:\d+.*clone"):
        harness.compile_model(function, tmp_path, [matrix()])
    assert not (tmp_path / "model.stk").exists()


def test_a_write_that_the_compiler_does_not_know_is_refused_at_load(tmp_path):
    """An export does not say what a custom operator writes. Stoker's own capture does."""

    @torch.library.custom_op("mutation_test::double", mutates_args=["x"])
    def double(x: torch.Tensor) -> None:
        x.mul_(2)

    def function(x):
        double(x)
        return x + 1

    with pytest.raises(stoker.Error, match=r"(?s)test_mutation\.py:\d+.*writes"):
        harness.compile_model(function, tmp_path, [matrix()]).load()


def test_a_custom_operator_may_return_the_tensor_that_it_wrote(tmp_path):
    class Twice(torch.nn.Module):
        def __init__(self, on_the_input):
            super().__init__()
            self.on_the_input = on_the_input

        def forward(self, x):
            y = x if self.on_the_input else x + 1
            return torch.ops.returning_test.double_(y).add_(1) + 0

    declaration = Declaration.parse({"x": "f32[4, 4]"}, {})
    with torch.library._scoped_library("returning_test", "DEF") as library:
        library.define("double_(Tensor(a!) x) -> Tensor(a!)")
        library.impl("double_", lambda x: x.mul_(2), "CompositeExplicitAutograd")
        build(Twice(False), declaration, tmp_path / "own").check(matrix())
        with pytest.raises(harness.CompileError, match=r"(?s)test_mutation\.py:\d+.*clone"):
            build(Twice(True), declaration, tmp_path / "input")


def test_state_that_overlaps_other_state_is_refused(tmp_path):
    class Overlapping(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("whole", torch.zeros(4))
            self.register_buffer("half_of_it", self.whole[2:])

        def forward(self, x):
            self.half_of_it.add_(1)
            return x + self.whole

    with pytest.raises(harness.CompileError, match="shares memory"):
        harness.compile_model(Overlapping(), tmp_path, [matrix()])

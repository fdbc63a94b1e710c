import functools
import itertools
import random
import time

import numpy as np
import pytest
import torch
import transformers as hf
from models.cases import SMALL
from models.checking import build
from torch import nn

from stoker_capture import CaptureError, Declaration, capture

VECTOR = Declaration.parse({"x": "f32[3]"}, {})
CALLS = 0
COUNTS = [0]
SCALES = {}
FIRST = True


class Holder:
    kept = None
    uses = 0


class Slotted:
    __slots__ = ("first",)


class Model(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.holder = Holder()
        self.holder.count = torch.zeros(())
        self.calls = 0
        self.first = True
        self.seen = set()
        self.slotted = Slotted()
        self.array = np.zeros(1)
        self.ticket = itertools.count()
        self.scales = iter(range(100))
        self.history = []
        self.previous = torch.zeros(3)
        self.register_buffer("total", torch.zeros(3), persistent=False)

    def forward(self, x):
        return self.step(self, x)


def counts_calls(self, x):
    self.calls += 1
    return x * self.calls


def keeps_its_input(self, x):
    difference = x - self.previous
    self.previous = x
    return difference


def grows_a_list(self, x):
    self.history.append(x + 1)
    return torch.stack(self.history).sum(0)


def allocates_on_first_use(self, x):
    if self.holder.kept is None:
        self.holder.kept = torch.zeros_like(x)
    return self.holder.kept.add_(x) + 1


def fills_a_table_once(self, x):
    if self.holder.kept is None:
        self.holder.kept, self.calls = torch.arange(3), 3
    return x + self.holder.kept


def keeps_what_it_never_reads(self, x):
    self.holder.kept = x.sin()
    return self.holder.kept + 1


def assigns_a_buffer(self, x):
    self.total = self.total + x
    return self.total + 1


def writes_in_place(self, x):
    return x * self.holder.count.add_(1)


def counts_in_a_global(self, x):
    global CALLS
    CALLS += 1
    return x * CALLS


def counts_in_a_global_list(self, x):
    COUNTS[0] += 1
    return x * COUNTS[0]


def counts_in_a_class(self, x):
    Holder.uses += 1
    return x * Holder.uses


def fills_a_global_once(self, x):
    return x * SCALES.setdefault("scale", 3)


def draws_from_a_seed(self, x):
    return x * random.Random(0).random() + np.random.default_rng(0).random()


def counts_in_a_closure():
    calls = 0

    def step(self, x):
        nonlocal calls
        calls += 1
        return x if calls < 50 else -x

    return step


def is_first_in_a_closure():
    first = True

    def step(self, x):
        nonlocal first
        scale, first = 2 if first else 3, False
        return x * scale

    return step


def counts_in_a_default(self, x, calls=[0]):  # noqa: B006
    calls[0] += 1
    return x if calls[0] < 50 else -x


def counts_in_its_function(self, x):
    counts_in_its_function.calls = getattr(counts_in_its_function, "calls", 0) + 1
    return x if counts_in_its_function.calls < 50 else -x


def waits_for_a_full_window(self, x):
    self.history.append(x)
    return x if len(self.history) < 4 else self.history[-4]


def is_first_in_an_attribute(self, x):
    if self.first:
        self.first = False
        x = x * 2
    return x + 1


def is_first_in_a_global(self, x):
    global FIRST
    if FIRST:
        FIRST = False
        return x
    return x + 1


def is_first_in_a_set(self, x):
    if "x" not in self.seen:
        self.seen.add("x")
        return x + 2
    return x + 1


def is_first_in_a_slot(self, x):
    scale = getattr(self.slotted, "first", 2)
    self.slotted.first = 3
    return x * scale


def is_first_in_an_array(self, x):
    scale, self.array[0] = float(self.array[0]), 3
    return x * scale


def keeps_its_first_input(self, x):
    if self.holder.kept is None:
        self.holder.kept = x.mean()
    return x - self.holder.kept


def calibrates_a_buffer_once(self, x):
    if self.first:
        self.first = False
        self.total.copy_(x)
    return x - self.total


def scales_a_buffer_once(self, x):
    if self.first:
        self.first = False
        self.total = self.total + 1
    return x - self.total


def draws_a_table_once(self, x):
    if self.holder.kept is None:
        self.holder.kept = torch.randn(3)
    return x + self.holder.kept


def fills_a_buffer_once(self, x):
    if self.first:
        self.first = False
        self.total[::2] = torch.tensor([1.0, 2.0])
    return x + self.total


def assigns_a_buffer_once(self, x):
    if self.first:
        self.first = False
        self.total = torch.arange(3.0)
    return x + self.total


def resets_a_buffer_after_use(self, x):
    y = x + self.total
    self.total.fill_(2)
    return y


def logs_once(self, x):
    if self.first:
        self.first = False
        print(x.sin().shape)
    return x + 1


@functools.cache
def table(device):
    return torch.arange(3, device=device)


def reads_a_cached_function(self, x):
    return x + table(x.device)


@pytest.mark.filterwarnings("ignore:The tensor attribute")
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (counts_calls, "changes the Python value self.calls"),
        (counts_in_a_global, r"value CALLS.\s+CALLS \+= 1"),
        (counts_in_a_global_list, r"value COUNTS.0.\s+COUNTS"),
        (counts_in_a_class, r"value Holder.uses.\s+Holder"),
        (lambda self, x: x + random.random(), "draws a random number"),
        (lambda self, x: x + random.gauss(), "draws a random number"),
        (lambda self, x: x + np.random.rand(), "draws a random number"),
        (lambda self, x: x + np.random.default_rng().random(), "draws a random number"),
        (keeps_its_input, r"reads self.previous.*\s+difference = "),
        (grows_a_list, r"reads self.history.0.*\s+return torch.stack"),
        (allocates_on_first_use, r"reads self.holder.kept.*\s+return self.holder"),
        (counts_in_a_closure(), r"value calls.\s+calls \+= 1"),
        (counts_in_a_default, "value counts_in_a_default.__defaults__"),
        (counts_in_its_function, "value counts_in_its_function.calls"),
        (waits_for_a_full_window, r"value self.history.\s+self.history.append"),
        (lambda self, x: x * (next(self.ticket) > 50), "value self.ticket"),
        (lambda self, x: x * next(self.scales), r"second call.*\s+.lambda"),
        (lambda self, x: x * time.time_ns(), r"second call.*\s+.lambda"),
        (is_first_in_an_attribute, r"second call.*\s+if self.first"),
        (is_first_in_a_global, r"second call.*\s+if FIRST"),
        (is_first_in_a_closure(), r"second call.*\s+scale, first ="),
        (is_first_in_a_set, r'second call.*\s+if "x" not in'),
        (is_first_in_a_slot, r"second call.*\s+return x . scale"),
        (is_first_in_an_array, r"second call.*\s+return x . scale"),
        (calibrates_a_buffer_once, r"second call.*\s+if self.first"),
        (scales_a_buffer_once, r"second call.*\s+if self.first"),
        (keeps_its_first_input, r"reads self.holder.kept.*\s+return x - "),
        (draws_a_table_once, r"reads self.holder.kept.*\s+return x \+ "),
    ],
)
def test_state_that_the_graph_would_lose_is_refused(step, message, tmp_path):
    with pytest.raises(CaptureError, match=rf"test_python_state.py:\d+: .*{message}"):
        capture(Model(step), VECTOR, tmp_path)


@pytest.mark.parametrize(
    "step",
    [
        fills_a_table_once,
        keeps_what_it_never_reads,
        assigns_a_buffer,
        writes_in_place,
        fills_a_global_once,
        draws_from_a_seed,
        fills_a_buffer_once,
        assigns_a_buffer_once,
        resets_a_buffer_after_use,
        logs_once,
        reads_a_cached_function,
    ],
)
def test_other_models_match_eager_on_every_call(step, tmp_path):
    module = Model(step)
    model = build(module, VECTOR, tmp_path).load()
    assert (module.holder.kept, module.calls, module.holder.count) == (None, 0, 0)
    for x in torch.randn(3, 3):
        torch.testing.assert_close(model(x), module(x))


def test_state_at_one_size_alone_is_refused(tmp_path):
    module = Model(lambda self, x: counts_calls(self, x) if x.shape[0] == 1 else x + 1)
    with pytest.raises(CaptureError, match="self.calls"):
        capture(module, Declaration.parse({"x": "f32[n]"}, {"n": "1..8"}), tmp_path)


def test_a_remembered_size_is_refused_but_a_table_may_grow(tmp_path):
    def divides_by_the_longest(self, x):
        self.calls = max(self.calls, x.shape[0])
        return x / self.calls

    def grows_a_table(self, x):
        if x.shape[0] > self.calls:
            self.calls, self.holder.kept = x.shape[0], torch.arange(x.shape[0])
        return x + self.holder.kept[: x.shape[0]]

    declaration = Declaration.parse({"x": "f32[n]"}, {"n": "2..8"})
    with pytest.raises(CaptureError, match=r"sizes of an earlier call.\s+return x / self.calls"):
        capture(Model(divides_by_the_longest), declaration, tmp_path)
    assert len(capture(Model(grows_a_table), declaration, tmp_path)) == 1


def test_a_cache_that_grows_is_refused_as_state_and_as_a_result(tmp_path):
    class Decoder(nn.Module):
        def __init__(self, llama):
            super().__init__()
            self.llama, self.cache = llama, hf.DynamicCache()

        def forward(self, input_ids):
            return self.llama(input_ids, past_key_values=self.cache).last_hidden_state

    llama = hf.LlamaModel(hf.LlamaConfig(**SMALL | {"num_hidden_layers": 1}))
    declaration = Declaration.parse({"input_ids": "i64[1, 3]"}, {})
    with pytest.raises(CaptureError, match="self.cache.layers.0.keys"):
        capture(Decoder(llama), declaration, tmp_path)
    with pytest.raises(CaptureError, match='add "use_cache": "False" to inputs'):
        capture(llama, declaration, tmp_path)
    declaration = Declaration.parse({"input_ids": "i64[1, 3]", "use_cache": "False"}, {})
    assert len(capture(llama, declaration, tmp_path)) == 1

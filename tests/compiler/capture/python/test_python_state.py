import random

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


class Holder:
    kept = None
    uses = 0


class Model(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.holder = Holder()
        self.holder.count = torch.zeros(())
        self.calls = 0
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
    ],
)
def test_other_models_match_eager_on_every_call(step, tmp_path):
    module = Model(step)
    model = build(module, VECTOR, tmp_path).load()
    assert (module.holder.kept, module.calls, module.holder.count) == (None, 0, 0)
    for x in torch.randn(3, 3):
        torch.testing.assert_close(model(x), module(x))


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

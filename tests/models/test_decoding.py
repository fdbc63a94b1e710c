"""Llama with grouped-query attention, whose static cache is the compiled model's state."""

import torch
import transformers as hf
from models.cases import SMALL
from models.checking import assert_few_fallbacks, build

from stoker_capture import Declaration, eager

BATCH, PROMPT, STEPS, CACHE_LENGTH = 2, 5, 8, 16


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        config = hf.LlamaConfig(**SMALL, num_key_value_heads=2)
        self.llama = hf.LlamaForCausalLM(config)
        self.cache = hf.StaticCache(config, max_cache_len=CACHE_LENGTH)
        self.cache.early_initialization(BATCH, 2, config.head_dim, torch.float32, "cpu")

    def forward(self, input_ids, attention_mask):
        return self.llama(input_ids, attention_mask, past_key_values=self.cache).logits


class Generation(torch.nn.Module):
    """A prefill and then a call for each further token, as one function of all the tokens."""

    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, tokens, mask):
        calls = tokens.split([PROMPT] + [1] * STEPS, dim=1)
        return [self.step(input_ids, mask) for input_ids in calls]


def test_prefill_and_eight_steps_match_eager_and_repeat_after_a_reset(tmp_path):
    decoder = eager.randomize(Decoder())
    declaration = Declaration.parse(
        {"input_ids": f"i64[{BATCH}, seq]", "attention_mask": f"i64[{BATCH}, {CACHE_LENGTH}]"},
        {"seq": f"1..{CACHE_LENGTH}"},
    )
    compiled = build(decoder, declaration, tmp_path)
    assert_few_fallbacks(compiled.report)
    model = compiled.load()

    mask = torch.ones(BATCH, CACHE_LENGTH, dtype=torch.long)
    mask[1, :2] = 0
    for seed in range(2):
        tokens = torch.randint(96, (BATCH, PROMPT + STEPS), generator=torch.manual_seed(seed))
        inputs = {"tokens": tokens, "mask": mask}
        outputs = eager.call(Generation(model), inputs)
        model.check()
        assert len(eager.assert_matches_eager(Generation(decoder), inputs, outputs)) == 1 + STEPS
        model.reset_state()

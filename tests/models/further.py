"""More architectures than there is time for on every change: ./dev test tests/models/further.py"""

import pytest
import timm
import torch
import transformers as hf
from models.cases import SMALL, TOKENS, images, text
from models.checking import Case, assert_few_fallbacks, check
from torch import nn

GROUPED = SMALL | {"num_key_value_heads": 2, "use_cache": False}


def deberta():
    config = hf.DebertaV2Config(
        **SMALL, relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]
    )
    return hf.DebertaV2Model(config)


def clip():
    words = SMALL | {"bos_token_id": 0, "eos_token_id": 2}
    pictures = SMALL | {"image_size": 16, "patch_size": 8}
    return hf.CLIPModel(hf.CLIPConfig(text_config=words, vision_config=pictures))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.down, self.up = (
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(4, b), nn.SiLU())
            for a, b in [(3, 8), (8, 16), (24, 8)]
        )
        self.last = nn.ConvTranspose2d(8, 3, 2, stride=2)

    def forward(self, x):
        skip = self.first(x)
        low = self.down(nn.functional.max_pool2d(skip, 2))
        high = nn.functional.interpolate(low, size=skip.shape[2:], mode="bilinear")
        return self.last(self.up(torch.cat([high, skip], 1)))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerDecoderLayer(32, 4, 48, batch_first=True)
        self.decoder = nn.TransformerDecoder(layer, 1)

    def forward(self, target, memory, padding_mask):
        causal = nn.Transformer.generate_square_subsequent_mask(target.shape[1], target.device)
        return self.decoder(
            target, memory, causal, memory_key_padding_mask=padding_mask, tgt_is_causal=True
        )


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(96, 16)
        self.lstm = nn.LSTM(16, 16, batch_first=True, bidirectional=True)
        self.head = nn.Linear(32, 5)

    def forward(self, ids):
        return self.head(self.lstm(self.embedding(ids))[0]).log_softmax(-1)


CASES = {
    "mistral": text(lambda: hf.MistralForCausalLM(hf.MistralConfig(**GROUPED, sliding_window=5))),
    "qwen3": text(lambda: hf.Qwen3ForCausalLM(hf.Qwen3Config(**GROUPED, head_dim=8))),
    "deberta": text(deberta),
    "clip": Case(
        clip,
        TOKENS | {"pixel_values": "f32[pictures, 3, 16, 16]"},
        {"batch": "1..8", "seq": "1..64", "pictures": "1..8"},
        [(3, 7, 2), (1, 1, 1)],
    ),
    "efficientnet": images(lambda: timm.create_model("test_efficientnet"), 32),
    "unet": Case(
        UNet,
        {"x": "f32[batch, 3, height, width]"},
        {"batch": "1..8", "height": "4..64", "width": "4..64"},
        [(2, 9, 14), (1, 4, 4)],
    ),
    "transformer_decoder": Case(
        Decoder,
        {
            "target": "f32[batch, target, 32]",
            "memory": "f32[batch, seq, 32]",
            "padding_mask": "bool[batch, seq]",
        },
        {"batch": "1..8", "seq": "1..64", "target": "1..64"},
        [(3, 7, 5), (1, 1, 1)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_eager(name, tmp_path):
    assert_few_fallbacks(check(CASES[name], tmp_path))


def test_an_lstm_matches_eager_through_the_fallback(tmp_path):
    dims = {"batch": "1..8", "seq": "1..64"}
    report = check(Case(Tagger, {"ids": "i64[batch, seq]"}, dims, [(3, 7), (1, 1)]), tmp_path)
    assert report["fallback_ops"] == ["aten.lstm.input"]

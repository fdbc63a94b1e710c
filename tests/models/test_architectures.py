"""Small configurations of well-known architectures, with random weights."""

import pytest
import torch
import transformers as hf
from models.cases import SMALL, batches, images, text, translation
from models.checking import assert_few_fallbacks, check
from timm.models import ConvNeXt
from torchvision import models as vision
from transformers.models.whisper.modeling_whisper import WhisperEncoder


def gpt2():
    config = hf.GPT2Config(
        vocab_size=96, n_embd=32, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0
    )
    config.use_cache = False
    return hf.GPT2LMHeadModel(config)


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(**SMALL, num_key_value_heads=2, use_cache=False))


def t5():
    config = hf.T5Config(
        vocab_size=96, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4, use_cache=False
    )
    return hf.T5ForConditionalGeneration(config)


def whisper_encoder():
    config = hf.WhisperConfig(
        num_mel_bins=8,
        max_source_positions=12,
        d_model=32,
        encoder_layers=2,
        encoder_attention_heads=4,
        encoder_ffn_dim=48,
    )
    return WhisperEncoder(config)


def mobilenet_v3():
    """One block of each kind: with and without expansion, squeeze-excitation and a residual."""
    block = vision.mobilenetv3.InvertedResidualConfig
    blocks = [
        block(16, 3, 16, 16, True, "RE", 2, 1, 1.0),
        block(16, 3, 32, 24, False, "RE", 2, 1, 1.0),
        block(24, 5, 32, 24, True, "HS", 1, 1, 1.0),
    ]
    return vision.MobileNetV3(blocks, last_channel=32, num_classes=10)


def vit():
    return hf.ViTForImageClassification(hf.ViTConfig(**SMALL, image_size=32, patch_size=8))


def swin():
    """The first stage has shifted windows, and pads its 10 x 10 patches to whole ones."""
    config = hf.SwinConfig(
        image_size=40, embed_dim=16, depths=[2, 1], num_heads=[2, 4], window_size=4
    )
    return hf.SwinForImageClassification(config)


CASES = {
    "bert": text(lambda: hf.BertModel(hf.BertConfig(**SMALL))),
    "gpt2": text(gpt2),
    "llama": text(llama),
    "t5": translation(t5),
    "whisper_encoder": batches(whisper_encoder, "input_features", 8, 24),
    "resnet18": images(lambda: vision.resnet18(num_classes=10), 40),
    "mobilenet_v3": images(mobilenet_v3, 32),
    "convnext": images(lambda: ConvNeXt(depths=(1,) * 4, dims=(8, 8, 16, 16)), 64),
    "vit": images(vit, 32, "pixel_values"),
    "swin": images(swin, 40, "pixel_values"),
}
# The most launches, and the library calls, of one inference. benchmarks/calls.py has full sizes.
CALLS = {"bert": (9, 11), "llama": (17, 12), "resnet18": (18, 21)}


@pytest.mark.parametrize("name", CASES)
def test_float32_matches_eager(name, tmp_path):
    report = check(CASES[name], tmp_path)
    assert_few_fallbacks(report)
    if name in CALLS:
        launches, library_calls = CALLS[name]
        assert report["launches"] <= launches
        assert (report["library_calls"], report["fallback_calls"]) == (library_calls, 0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["llama", "mobilenet_v3"])
def test_half_precision_matches_eager(name, dtype, tmp_path):
    assert_few_fallbacks(check(CASES[name], tmp_path, dtype))

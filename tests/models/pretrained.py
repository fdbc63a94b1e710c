"""Models from the Hugging Face Hub, with their weights: ./dev test tests/models/pretrained.py"""

import dataclasses

import pytest
import timm
import transformers as hf
from models.cases import batches, images, text, translation
from models.checking import assert_few_fallbacks, check


def from_hub(auto_class, name, **options):
    return lambda: auto_class.from_pretrained(name, **options)


CASES = {
    "bert": text(from_hub(hf.AutoModel, "google-bert/bert-base-uncased")),
    "distilbert": text(from_hub(hf.AutoModel, "distilbert/distilbert-base-uncased")),
    "gpt2": text(from_hub(hf.AutoModelForCausalLM, "openai-community/gpt2", use_cache=False)),
    "smollm2": text(
        from_hub(hf.AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct", use_cache=False)
    ),
    "t5": translation(from_hub(hf.AutoModelForSeq2SeqLM, "google-t5/t5-small", use_cache=False)),
    "whisper_encoder": batches(
        lambda: hf.AutoModel.from_pretrained("openai/whisper-tiny").encoder,
        "input_features",
        80,
        3000,
    ),
    "resnet18": images(lambda: timm.create_model("resnet18.a1_in1k", pretrained=True), 224),
    "vit": images(
        from_hub(hf.AutoModelForImageClassification, "google/vit-base-patch16-224"),
        224,
        "pixel_values",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_eager(name, tmp_path):
    case = CASES[name]
    # One small call each, because the simulator and the float64 reference run on the CPU.
    case = dataclasses.replace(case, shapes=case.shapes[:1] if "seq" in case.dims else [(1,)])
    assert_few_fallbacks(check(case, tmp_path, randomize=False))

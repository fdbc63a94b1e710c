"""Ranks sentences against a query with the compiled model, and shows its error against eager."""

import argparse
from pathlib import Path

import minilm
import transformers

from stoker_capture.eager import assert_matches_eager
from stoker_capture.runner import run_bundle

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="How do I keep my bread from going stale?")
    parser.add_argument("--built", type=Path, default=HERE / "bazel-bin")
    parser.add_argument("--device", default="sim")
    arguments = parser.parse_args()

    sentences = (HERE / "sentences.txt").read_text().splitlines()
    tokenizer = transformers.AutoTokenizer.from_pretrained(minilm.CHECKPOINT)
    tokens = tokenizer([arguments.query, *sentences], padding=True, return_tensors="pt")
    inputs = {name: tokens[name] for name in ("input_ids", "attention_mask")}
    bundle, weights = arguments.built / "minilm.stk", arguments.built / "minilm.safetensors"
    outputs = run_bundle(bundle, weights, inputs, arguments.device)

    scores = outputs["0"][1:] @ outputs["0"][0]
    print(arguments.query)
    for index in scores.argsort(descending=True)[:3]:
        print(f"  {scores[index]:5.2f}  {sentences[index]}")
    print(*assert_matches_eager(minilm.create().eval(), inputs, outputs))


if __name__ == "__main__":
    main()

"""Downloads the checkpoint (90 MB), so that the build itself needs no network."""

import shutil

from huggingface_hub import hf_hub_download
from minilm import CHECKPOINT

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]

if __name__ == "__main__":
    CHECKPOINT.mkdir(exist_ok=True)
    for name in FILES:
        cached = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name)
        shutil.copyfile(cached, CHECKPOINT / name)

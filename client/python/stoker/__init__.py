"""Runs models that Stoker compiled.

model = stoker.load("encoder.stk", weights="model.safetensors", device="cuda")
output = model(input_ids=ids, attention_mask=mask)
"""

from stoker._errors import Error, GuardError
from stoker._model import Model, load

__all__ = ["Error", "GuardError", "Model", "load"]

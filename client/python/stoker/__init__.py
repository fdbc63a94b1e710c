"""Runs models that Stoker compiled, and compiles modules as they are called.

model = stoker.load("encoder.stk", weights="model.safetensors", device="cuda")
output = model(input_ids=ids, attention_mask=mask)
fast = stoker.compile(module)
"""

from stoker._compile import compile
from stoker._errors import Error, GuardError
from stoker._model import Model, load

__all__ = ["Error", "GuardError", "Model", "compile", "load"]

"""One call of an operator, and the forms in which it can be made."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


@dataclass(frozen=True)
class Call:
    op: str
    arguments: dict  # by name, with the schema's defaults


class Recorder(TorchDispatchMode):
    """In inference mode it sees composite operators whole, as export does."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        parameters = func._schema.arguments
        arguments = {parameter.name: parameter.default_value for parameter in parameters}
        arguments.update(zip(list(arguments), args, strict=False), **(kwargs or {}))
        self.calls.append(Call(str(func), arguments))
        return func(*args, **(kwargs or {}))


@dataclass
class Sample:
    name: str
    function: Callable
    args: tuple
    kwargs: dict = field(default_factory=dict)

    @property
    def tensors(self):
        return [leaf for leaf in self._flat[0] if isinstance(leaf, torch.Tensor)]

    def __call__(self, *tensors):
        """The results as a flat list, with `tensors` in the place of the sample's own."""
        given = iter(tensors)
        leaves, spec = self._flat
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        args, kwargs = pytree.tree_unflatten(leaves, spec)
        return pytree.tree_leaves(self.function(*args, **kwargs))

    @functools.cached_property
    def calls(self):
        """The ATen calls that it makes. Empty if eager refuses it, or gives other than tensors."""
        if any(tensor.layout != torch.strided for tensor in self.tensors):
            return []
        with torch.inference_mode():
            tensors = [copy.deepcopy(tensor) for tensor in self.tensors]
            try:
                with Recorder() as recorder:
                    results = self(*tensors)
            except (RuntimeError, TypeError, ValueError, IndexError, AssertionError):
                return []
        return recorder.calls if all(map(torch.is_tensor, results)) else []

    @functools.cached_property
    def _flat(self):
        is_size = lambda value: isinstance(value, torch.Size)
        return pytree.tree_flatten((self.args, self.kwargs), is_leaf=is_size)

    def __str__(self):
        brief = lambda x: f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"
        args, kwargs = pytree.tree_map_only(torch.Tensor, brief, (self.args, self.kwargs))
        words = [*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())]
        return f"{self.name}({', '.join(words)})"


def in_place(sample, method):
    """Calls `method` on a copy, and shows the copy as well as the result."""

    def function(first, *args, **kwargs):
        target = first.clone()
        return method(target, *args, **kwargs), target

    return replace(sample, name=f"{sample.name}_", function=function)


def strided(sample):
    """Each tensor becomes a view, taken inside the model, with gaps and its dimensions reversed."""

    def reversed_dims(x):
        return x.permute(tuple(reversed(range(x.dim()))))

    def spread(x):
        return torch.stack([torch.zeros_like(x), x])

    def function(*stored):
        return sample(*(reversed_dims(x[..., 1]) for x in stored))

    stored = tuple(reversed_dims(spread(x)).contiguous() for x in sample.tensors)
    return Sample(f"strided {sample}", function, stored)

"""Nested inputs and outputs, as the pytree specs in a bundle describe them."""

import ast
import collections
import contextlib
import importlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from stoker._errors import Error, GuardError

_LEAF_TYPES = (torch.Tensor, bool, int, float, str, type(None))


def _type_names(node: Mapping[str, Any]) -> Iterator[str]:
    if node["type"] == "collections.namedtuple":
        yield node["context"]
    elif node["type"] is not None:
        yield node["type"]
    for child in node["children_spec"]:
        yield from _type_names(child)


def _register(name: str) -> None:
    module, _, kind = name.rpartition(".")
    if module == "torch.return_types":
        pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE[name] = getattr(torch.return_types, kind)
    elif match := re.fullmatch(r"(\w+)\(([\w,]*)\)", name):
        # The model's own class may not be installed here, so one with its fields stands in.
        pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE[name] = collections.namedtuple(match[1], match[2])
    elif module.startswith("transformers."):
        # Hugging Face registers an output class when its module is imported. Importing runs code,
        # so a bundle cannot ask for any other package.
        importlib.import_module(module)


def parse_spec(text: str, model: str) -> pytree.TreeSpec:
    """Reads what `treespec_dumps` wrote."""
    for name in _type_names(json.loads(text)[1]):
        if name not in pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
            with contextlib.suppress(ImportError, AttributeError, ValueError):
                _register(name)
    try:
        return pytree.treespec_loads(text)
    except NotImplementedError as error:
        raise Error(
            f"{model}: its inputs or outputs use a class that is not registered: {error}\n"
            "Import the module that registers it before you load the model."
        ) from None


class Parameters:
    """The parameters of `forward()` that a model was captured with."""

    def __init__(self, names: Sequence[str], spec: pytree.TreeSpec, model: str) -> None:
        args, kwargs = spec.children()
        self._model = model
        self._positional = [
            names[i] if i < len(names) else f"args_{i}" for i in range(args.num_children)
        ]
        specs = zip(
            [*self._positional, *kwargs.context],
            [*args.children(), *kwargs.children()],
            strict=True,
        )
        # The runtime adds the flags that are attributes.
        self._specs = {name: child for name, child in specs if not name.startswith("self.")}
        defaults = (name.partition("=") for name in names[args.num_children :])
        self._defaults = {name: ast.literal_eval(text) for name, _, text in defaults if text}

    def flatten(
        self, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> list[tuple[str, object]]:
        """Returns a call's leaves with their names, in the order that the runtime takes them."""
        # Where a keyword argument stood among forward()'s parameters is not recorded.
        if len(args) > len(self._positional):
            raise self._refusal(f"{len(args)} arguments were given by position")
        given = dict(zip(self._positional, args, strict=False))
        for name, value in kwargs.items():
            if name in given or name not in self._specs:
                problem = "was given twice" if name in given else "is unknown"
                raise self._refusal(f'input "{name}" {problem}')
            given[name] = value

        leaves: list[tuple[str, object]] = []
        for name, spec in self._specs.items():
            if name not in given and name not in self._defaults:
                raise self._refusal(f'input "{name}" is missing')
            self._gather(name, given.get(name, self._defaults.get(name)), spec, leaves)
        return leaves

    def _gather(
        self, name: str, value: object, spec: pytree.TreeSpec, leaves: list[tuple[str, object]]
    ) -> None:
        if spec.is_leaf():
            if not isinstance(value, _LEAF_TYPES):
                raise self._mismatch(name, value, "a tensor or a scalar")
            leaves.append((name, value))
            return
        for (key, item), child in zip(self._items(name, value, spec), spec.children(), strict=True):
            self._gather(f"{name}.{key}", item, child, leaves)

    def _items(self, name: str, value: object, spec: pytree.TreeSpec) -> list[tuple[Any, object]]:
        if spec.type in (dict, collections.OrderedDict):
            if not isinstance(value, Mapping) or value.keys() != set(spec.context):
                raise self._mismatch(name, value, f"a dict with the keys {spec.context}")
            return [(key, value[key]) for key in spec.context]
        if spec.type in (tuple, list, collections.namedtuple):
            if not isinstance(value, tuple | list) or len(value) != spec.num_children:
                raise self._mismatch(name, value, f"a sequence of {spec.num_children}")
            return list(enumerate(value))
        if isinstance(value, spec.type):
            items, context = pytree.SUPPORTED_NODES[spec.type].flatten_fn(value)
            if context == spec.context and len(items) == spec.num_children:
                return list(enumerate(items))
        raise self._mismatch(name, value, f"a {spec.type.__name__} with {spec.context}")

    def _mismatch(self, name: str, value: object, expected: str) -> GuardError:
        actual = type(value).__name__
        if isinstance(value, Mapping):
            actual += f" with the keys {list(value)}"
        elif isinstance(value, tuple | list):
            actual += f" of {len(value)}"
        return GuardError(
            f"{self._model}: {name} is a {actual}, but this model was built for {expected}."
        )

    def _refusal(self, problem: str) -> GuardError:
        names = list(self._specs)
        if len(names) > len(self._positional):
            names.insert(len(self._positional), "*")
        return GuardError(f"{self._model}: {problem}. This model takes ({', '.join(names)}).")

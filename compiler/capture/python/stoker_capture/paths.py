"""The dotted names of nested inputs: "pair.0" is `pair[0]`, and "batch.ids" is `batch["ids"]`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from torch.utils import _pytree as pytree

from stoker_capture.errors import CaptureError


def nest(leaves: Mapping[str, object], prefix: str = "") -> dict[str, Any]:
    """Builds tuples from numbered leaves, and dicts with sorted keys from the rest."""
    groups: dict[str, dict[str, object]] = defaultdict(dict)
    for path, leaf in sorted(leaves.items()):
        key, _, rest = path.partition(".")
        groups[key][rest] = leaf
    return {key: _value(items, prefix + key) for key, items in groups.items()}


def _value(items: Mapping[str, object], path: str) -> object:
    if "" in items:
        if len(items) > 1:
            raise CaptureError(f"inputs has both {path} and {path}.{max(items)}. Remove one.")
        return items[""]
    children = nest(items, path + ".")
    if not any(key.isdecimal() for key in children):
        return children
    positions = [str(index) for index in range(len(children))]
    if missing := [position for position in positions if position not in children]:
        raise CaptureError(
            f"inputs numbers the items of {path}, but lacks {path}.{missing[0]}. "
            "Number all of them from 0 for a tuple, or none for a dict."
        )
    return tuple(children[position] for position in positions)


def leaf_paths(arguments: Mapping[str, object]) -> list[str]:
    """The name of each leaf, in the order in which PyTorch flattens them."""
    leaves, _ = pytree.tree_flatten_with_path(dict(arguments))
    return [".".join(pytree.keystr((key,)).strip(".[]'") for key in path) for path, _ in leaves]


def guard_source(path: str) -> str:
    """How PyTorch's guards spell a leaf."""
    keys = (key if key.isdecimal() else repr(key) for key in path.split("."))
    return "L" + "".join(f"[{key}]" for key in keys)

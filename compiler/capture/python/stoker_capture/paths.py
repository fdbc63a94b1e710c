"""The dotted names of nested inputs: "pair.0" is `pair[0]`, and "batch.ids" is `batch["ids"]`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec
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


def user_inputs(program: ExportedProgram) -> dict[str, tuple[InputSpec, fx.Node]]:
    """Each leaf of the call, under the name that the bundle has for it."""
    nodes = program.graph.find_nodes(op="placeholder")
    pairs = zip(program.graph_signature.input_specs, nodes, strict=True)
    leaves = [(spec, node) for spec, node in pairs if spec.kind == InputKind.USER_INPUT]
    args, kwargs = pytree.tree_unflatten(range(len(leaves)), program.call_spec.in_spec)
    signature = program.module_call_graph[0].signature
    names = (signature and signature.forward_arg_names) or [f"args_{i}" for i in range(len(args))]
    paths = leaf_paths(dict(zip(names, args, strict=False)) | kwargs)
    return dict(zip(paths, leaves, strict=True))


def guard_source(path: str) -> str:
    """How PyTorch's guards spell a leaf."""
    keys = (key if key.isdecimal() else repr(key) for key in path.split("."))
    return "L" + "".join(f"[{key}]" for key in keys)

"""Integer arguments that vary.

Export cannot tie an integer to a named dimension. So it gets a *carrier*, a tensor of that length,
and the model gets the carrier's length. Afterwards the graph is made to take the integer itself.
"""

import contextlib
import sys
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, SymIntArgument
from torch.utils import _pytree as pytree

from stoker_capture.errors import is_model_code, is_user_code
from stoker_capture.paths import user_inputs


def carrier(value: int) -> torch.Tensor:
    return torch.empty(value, dtype=torch.bool)


@contextlib.contextmanager
def unpack_carriers(
    module: nn.Module, arguments: object, carriers: Collection[torch.Tensor]
) -> Iterator[None]:
    """Gives `module` a length wherever `arguments`, its (args, kwargs), have one of `carriers`.

    Like a tensor's size, it passes for an `int` in the user's code.
    """
    leaves, _ = pytree.tree_flatten_with_path(arguments)
    places = {path for path, leaf in leaves if any(leaf is tensor for tensor in carriers)}

    def unpack(module: nn.Module, args: Any, kwargs: Any) -> Any:
        return pytree.tree_map_with_path(
            lambda path, leaf: leaf.shape[0] if path in places else leaf, (args, kwargs)
        )

    with contextlib.ExitStack() as stack:
        if places:
            hook = module.register_forward_pre_hook(unpack, prepend=True, with_kwargs=True)
            stack.enter_context(hook)
        for file in _model_files(module, with_libraries=bool(places)):
            stack.enter_context(mock.patch.object(file, "isinstance", _isinstance, create=True))
        yield


def replace_carriers(program: ExportedProgram, names: Collection[str]) -> None:
    for name, (spec, node) in user_inputs(program).items():
        if name not in names:
            continue
        length = node.meta["val"] = node.meta["val"].shape[0]
        node.meta.pop("tensor_meta", None)
        is_fixed = isinstance(length, int)
        spec.arg = ConstantArgument(node.name, length) if is_fixed else SymIntArgument(node.name)
        for size in list(node.users):
            size.replace_all_uses_with(node)
            program.graph.erase_node(size)
            for output in program.graph_signature.output_specs:
                if output.arg.name == size.name:
                    output.arg.name = node.name


def _isinstance(value: object, kinds: Any) -> bool:
    """A SymInt is no int, so `isinstance(size, int)` would take the branch that eager does not."""
    return isinstance(value, kinds) or (isinstance(value, torch.SymInt) and isinstance(0, kinds))


def _model_files(module: nn.Module, with_libraries: bool) -> Iterator[ModuleType]:
    """The user's Python modules, and those of libraries that define the model's classes."""
    defining = {kind.__module__ for child in module.modules() for kind in type(child).__mro__}
    for name, loaded in list(sys.modules.items()):
        file = getattr(loaded, "__dict__", {}).get("__file__")
        if not isinstance(file, str):
            continue
        if is_model_code(file) if with_libraries and name in defining else is_user_code(file):
            yield loaded

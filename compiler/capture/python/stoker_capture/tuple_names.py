"""Names the kinds of tuple that PyTorch can take apart but not save. `stoker.load` knows them."""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from torch.export import ExportedProgram
from torch.utils import _pytree as pytree


def named_tuples(program: ExportedProgram) -> contextlib.AbstractContextManager[object]:
    known = pytree.SUPPORTED_SERIALIZED_TYPES
    names = {}
    for spec in _nodes(*program.call_spec):
        if spec.type is collections.namedtuple and spec.context not in known:
            names[spec.context] = f"{spec.context.__name__}({','.join(spec.context._fields)})"
        elif getattr(spec.type, "__module__", None) == "torch.return_types":
            names[spec.type] = f"torch.return_types.{spec.type.__name__}"
    entries = {k: pytree._SerializeNodeDef(k, name, None, None) for k, name in names.items()}
    return mock.patch.dict(known, entries)


def _nodes(*specs: Any) -> Iterator[Any]:
    for spec in specs:
        yield spec
        yield from _nodes(*spec.children())

"""Puts autocast's casts into the exported graph.

Export records an operator before autocast sees it, so by default the casts leave no node.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.fx.experimental import proxy_tensor
from torch.utils import _pytree as pytree

from stoker_capture import autocast
from stoker_capture.autocast_rules import Call, policies, with_casts
from stoker_capture.errors import error_at, line_in_trace


@contextlib.contextmanager
def record_autocast() -> Iterator[None]:
    """Goes with `cuda_autocast`."""
    decompose = proxy_tensor.maybe_handle_decomp

    def expand(recorder: Any, operator: OpOverload, args: Any, kwargs: Any) -> Any:
        call = Call(operator, args, kwargs)
        if dtype := autocast.region_dtype():
            if operator in policies():
                with recorder, autocast.without_autocast():
                    return with_casts(call, dtype).run()
            if operator.namespace not in ("aten", "prim"):
                raise autocast.cannot_autocast(operator)
            if _casts_inside(call):
                with recorder:
                    return operator.decompose(*args, **kwargs)
        return decompose(recorder, operator, args, kwargs)

    with mock.patch.object(proxy_tensor, "maybe_handle_decomp", expand):
        yield


def refuse_implicit_autocast(program: ExportedProgram) -> None:
    """Dynamo traces the branches of torch.cond, and keeps a region there as a node."""
    regions = (torch.ops.higher_order.wrap_with_autocast, torch.amp._enter_autocast)
    for branch in program.graph.find_nodes(op="get_attr"):
        graphs = (m.graph for m in program.graph_module.get_submodule(branch.target).modules())
        if any(node.target in regions for graph in graphs for node in graph.nodes):
            raise error_at(
                line_in_trace(next(iter(branch.users)).stack_trace or ""),
                "A branch of this torch.cond enters torch.autocast.",
                "Put the region around torch.cond, or cast explicitly in the branch.",
            )


def _casts_inside(call: Call) -> bool:
    """Whether `call` is made of other operators, of which autocast changes any."""
    if not call.operator.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd):
        return False
    tensors = [x for x in pytree.tree_leaves((call.args, call.kwargs)) if torch.is_tensor(x)]
    if not any(tensor.is_floating_point() for tensor in tensors):
        return False
    fake_mode: Any = torch._guards.detect_fake_mode(tensors)
    changed = []

    def watch(inner: Call, dtype: torch.dtype) -> Call:
        cast = with_casts(inner, dtype)
        changed.append(_dtypes(cast) != _dtypes(inner))
        return cast

    # On copies, so that the trial writes nothing and binds no data-dependent size.
    with (
        mock.patch.object(autocast, "with_casts", watch),
        fake_mode.shape_env.ignore_fresh_unbacked_symbols(),
    ):
        copies = pytree.tree_map_only(torch.Tensor, torch.clone, (call.args, call.kwargs))
        Call(call.operator, *copies).run()
    return any(changed)


def _dtypes(call: Call) -> list[torch.dtype]:
    leaves = pytree.tree_leaves((call.args, call.kwargs))
    dtypes = (leaf.dtype if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves)
    return [dtype for dtype in dtypes if isinstance(dtype, torch.dtype)]

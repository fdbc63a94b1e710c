"""Puts autocast's casts into the exported graph.

Export records an operator before autocast sees it, so by default the casts leave no node.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._C import DispatchKey
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from stoker_capture import autocast
from stoker_capture.autocast_rules import policies, with_casts
from stoker_capture.errors import error_at, line_in_trace
from stoker_capture.expansion import Call, Expansion, expanding

_KEYS = {"cpu": DispatchKey.AutocastCPU, "cuda": DispatchKey.AutocastCUDA}


def record_autocast() -> contextlib.AbstractContextManager[object]:
    """Goes with `cuda_autocast`."""

    def expansion(call: Call) -> Expansion | None:
        if not (dtype := autocast.region_dtype()):
            return None

        def run_with_casts() -> Any:
            with autocast.without_autocast():
                return with_casts(call, dtype).run()

        if call.operator in policies():
            return run_with_casts
        if call.operator.namespace not in ("aten", "prim"):
            raise autocast.cannot_autocast(call.operator)
        return _parts_if_cast(call, "cpu")

    return expanding(expansion)


def record_own_autocast() -> contextlib.AbstractContextManager[object]:
    """For tensors on the device that they will run on, so that PyTorch's own rules apply."""

    def expansion(call: Call) -> Expansion | None:
        devices = {tensor.device.type for tensor in call.tensors}
        device = "cuda" if "cuda" in devices else "cpu"
        if not torch.is_autocast_enabled(device):
            return None
        if call.operator.has_kernel_for_dispatch_key(_KEYS[device]):
            return lambda: call.operator._op_dk(_KEYS[device], *call.args, **call.kwargs)
        return _parts_if_cast(call, device)

    return expanding(expansion)


def refuse_implicit_autocast(program: ExportedProgram) -> None:
    """Before 2.16, PyTorch keeps a region in a branch of torch.cond as a node."""
    regions = (torch.ops.higher_order.wrap_with_autocast, torch.amp._enter_autocast)
    for branch in program.graph.find_nodes(op="get_attr"):
        graphs = (m.graph for m in program.graph_module.get_submodule(branch.target).modules())
        if any(node.target in regions for graph in graphs for node in graph.nodes):
            raise error_at(
                line_in_trace(next(iter(branch.users)).stack_trace or ""),
                "A branch of this torch.cond enters torch.autocast.",
                "Put the region around torch.cond, or cast explicitly in the branch.",
            )


def _parts_if_cast(call: Call, device: str) -> Expansion | None:
    """If `call` is made of other operators, of which autocast changes any."""
    if not call.operator.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd):
        return None
    if not any(tensor.is_floating_point() for tensor in call.tensors):
        return None
    with_autocast = _dtypes_inside(call)
    with (
        contextlib.suppress(RuntimeError),  # Its operands may only fit once they are cast.
        torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEYS[device])),
    ):
        if _dtypes_inside(call) == with_autocast:
            return None
    return lambda: call.operator.decompose(*call.args, **call.kwargs)


def _dtypes_inside(call: Call) -> list[torch.dtype]:
    """Those of every result on the way."""
    fake_mode: Any = torch._guards.detect_fake_mode(call.tensors)
    dtypes: list[torch.dtype] = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(
            self,
            func: Any,
            types: object,
            args: Sequence[Any] = (),
            kwargs: Mapping[str, Any] | None = None,
        ) -> Any:
            result = func(*args, **(kwargs or {}))
            dtypes.extend(x.dtype for x in pytree.tree_leaves(result) if torch.is_tensor(x))
            return result

    # On copies, so that the trial writes nothing and binds no data-dependent size.
    with fake_mode.shape_env.ignore_fresh_unbacked_symbols():
        copies = pytree.tree_map_only(torch.Tensor, torch.clone, (call.args, call.kwargs))
        with Watch():
            Call(call.operator, *copies).run()
    return dtypes

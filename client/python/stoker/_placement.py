"""Where a graph runs. A compiled graph has one device, but one of Dynamo's may also use the CPU."""

import re

import torch
from torch import fx
from torch.utils import _pytree as pytree

from stoker._errors import Error
from stoker_capture.dynamo_graph import LEAVE_TO_PYTORCH, first_line
from stoker_capture.errors import error_at

_CPU = torch.device("cpu")


def parse_device(device: object) -> str:
    if not re.fullmatch(r"sim|cuda(:\d+)?", str(device)):
        raise Error(
            f'the device is "{device}". Write "cuda", "cuda:N", or "sim" for the simulator.'
        )
    return str(device)


def device_of(graph: fx.Graph, wanted: str) -> torch.device:
    """The one GPU that Dynamo's graph uses, or else the CPU."""
    found = _CPU
    for node in graph.nodes:
        for tensor in filter(torch.is_tensor, pytree.tree_leaves(node.meta.get("example_value"))):
            if tensor.device in (_CPU, found):
                continue
            if found != _CPU or not tensor.is_cuda or wanted not in ("cuda", str(tensor.device)):
                raise error_at(
                    first_line((node, *node.users)),
                    f"This uses a tensor on {tensor.device}, but the graph runs on "
                    f"{wanted if found == _CPU else found}.",
                    f"Keep the model and its inputs on one device. {LEAVE_TO_PYTORCH}",
                )
            found = tensor.device
    return found


def keep_transfers_copies(graph: fx.Graph) -> None:
    """With all tensors on one device `x.cpu()` would be `x` itself, and share its later writes."""
    for node in graph.nodes:
        packet = getattr(node.target, "overloadpacket", None)
        if packet in (torch.ops.aten.to, torch.ops.aten.type_as):
            source, result = node.args[0], node.meta["val"]
            if source.meta["val"].device != result.device:
                node.target = torch.ops.aten._to_copy.default
                node.args, node.kwargs = (source,), {"dtype": result.dtype}


def positions_on_cpu(values: list[object]) -> list[int]:
    return [i for i, value in enumerate(values) if torch.is_tensor(value) and value.is_cpu]

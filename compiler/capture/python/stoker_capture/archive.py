"""Writes a .pt2 archive that holds no weights, and is the same bytes on every machine."""

import inspect
import json
import operator
import re
import zipfile
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._export.serde import serialize as serde
from torch.export import ExportedProgram

from stoker_capture.errors import CaptureError, error_at, line_in_trace, portable_path, summary
from stoker_capture.identity import storage_identity, tensor_identity
from stoker_capture.tuple_names import named_tuples

_FRAME = re.compile(r'(?<=File ")[^"]+(?=", line)')


def write_archive(program: ExportedProgram, notes: Mapping[str, object], path: Path) -> None:
    """`notes` go to extra/stoker.json, with the arguments that custom operators write."""
    weights = _payload_config(program.state_dict, "weight", tensor_identity)
    constants = _payload_config(program.constants, "tensor", storage_identity)
    files = {
        "archive_format": b"pt2",
        "archive_version": b"0",
        "models/model.json": _graph(program),
        "data/weights/model_weights_config.json": _json({"config": weights}),
        "data/constants/model_constants_config.json": _json({"config": constants}),
        "extra/stoker.json": _json({**notes, "writes": _written_arguments(program)}),
    }
    for name, entry in constants.items():
        files[f"data/constants/{entry['path_name']}"] = _storage_bytes(program.constants[name])
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in files.items():
            # A ZipInfo has a fixed date, where a bare name would get today's.
            archive.writestr(zipfile.ZipInfo(f"{path.stem}/{name}"), contents)


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


def _nodes(program: ExportedProgram) -> list[torch.fx.Node]:
    return [node for module in program.graph_module.modules() for node in module.graph.nodes]


def _graph(program: ExportedProgram) -> bytes:
    traces = {node.name: node.stack_trace or "" for node in _nodes(program)}
    for node in _nodes(program):
        if stack := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = _FRAME.sub(lambda match: portable_path(match[0]), stack)
        node.meta.pop("from_node", None)  # It holds addresses.
        _make_savable(node)
    try:
        with (
            named_tuples(program),
            # Beside the graph it would pickle the weights, and so touch all their memory.
            mock.patch.object(serde, "serialize_torch_artifact", return_value=b""),
        ):
            return serde.serialize(program).exported_program
    except Exception as error:
        failed = re.match(r"Failed serializing node (\w+)", str(error))
        line = line_in_trace(traces.get(failed[1], "")) if failed else None
        raise error_at(
            line,
            f"PyTorch cannot save this in a graph: {summary(error.__cause__ or error)}",
            "Write it with tensor operators."
            if line
            else "Return only tensors, and tuples, lists and dicts of them.",
        ) from error


def _make_savable(node: torch.fx.Node) -> None:
    """The compiler reads a size from its recorded expression, so the way to it can be left out."""
    if node.target is torch.ops.higher_order.cond:
        # PyTorch would list a size among the operands as a tensor.
        operands: Any = node.args[3]
        nodes = (operand for operand in operands if isinstance(operand, torch.fx.Node))
        node.update_arg(3, tuple(x for x in nodes if torch.is_tensor(x.meta["val"])))
    elif (
        isinstance(node.meta.get("val"), torch.SymInt | torch.SymBool)
        and inspect.isroutine(node.target)
        and node.target not in {*serde._SYM_OPS, operator.getitem}
    ):
        node.target, node.args = operator.add, (0, 0)  # For math.ceil, torch.sym_sum and the like.


def _payload_config(
    tensors: Mapping[str, Any], prefix: str, identity: Callable[[torch.Tensor], Hashable]
) -> dict[str, dict[str, object]]:
    """Tensors of one identity share a file name, which is how a reader knows that they are tied."""
    file_names: dict[Hashable, str] = {}
    config = {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor) or type(tensor.data) is not torch.Tensor:
            raise CaptureError(
                f"{name} is a {type(tensor).__name__}, which only a pickle can hold. "
                "Make it a plain tensor."
            )
        config[name] = {
            "path_name": file_names.setdefault(identity(tensor), f"{prefix}_{len(file_names)}"),
            "is_param": isinstance(tensor, torch.nn.Parameter),
            "use_pickle": False,
            "tensor_meta": serde._dataclass_to_dict(serde.serialize_tensor_meta(tensor)),
        }
    return config


def _storage_bytes(tensor: torch.Tensor) -> bytes:
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy().tobytes()


def _written_arguments(program: ExportedProgram) -> dict[str, list[str]]:
    """The compiler knows ATen's operators, but has no schema for any other."""
    writes = {}
    for node in _nodes(program):
        if isinstance(node.target, torch._ops.OpOverload) and node.target.namespace != "aten":
            arguments = node.target._schema.arguments
            writes[str(node.target)] = [
                argument.name for argument in arguments if argument.is_write
            ]
    return writes

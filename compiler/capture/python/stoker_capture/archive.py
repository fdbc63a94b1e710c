"""Writes a .pt2 archive that holds no weights, and is the same bytes on every machine."""

import json
import math
import re
import zipfile
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._export.serde import serialize as serde
from torch.export import ExportedProgram

from stoker_capture.errors import CaptureError, portable_path, summary
from stoker_capture.identity import storage_identity, tensor_identity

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
    for node in _nodes(program):
        if stack := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = _FRAME.sub(lambda match: portable_path(match[0]), stack)
        node.meta.pop("from_node", None)  # It holds addresses.
        if node.target is torch.ops.higher_order.cond:
            # PyTorch would list a size as a tensor. A branch has the expressions of its sizes.
            operands = (
                x for x in node.args[3] if torch.is_tensor(getattr(x, "meta", {}).get("val"))
            )
            node.update_arg(3, tuple(operands))
    try:
        # Export records these two on sizes, but cannot save them.
        with mock.patch.object(serde, "_SYM_OPS", serde._SYM_OPS | {math.floor, math.ceil}):
            # Beside the graph it would pickle the weights, and so touch all their memory.
            with mock.patch.object(serde, "serialize_torch_artifact", return_value=b""):
                return serde.serialize(program).exported_program
    except Exception as error:
        raise CaptureError(
            f"PyTorch cannot save the exported program: {summary(error)}\n"
            "Return only tensors, and tuples, lists and dicts of them."
        ) from error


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

"""A graph of ATen operators as an exported program in which every tensor is an input."""

from typing import Any

import torch
from torch import fx
from torch._export.verifier import TrainingIRVerifier
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as specs
from torch.utils import _pytree as pytree

from stoker_capture.dynamo_graph import dynamo_fake_mode, results_of

_ARGUMENTS: dict[type, Any] = {
    torch.Tensor: specs.TensorArgument,
    torch.SymInt: specs.SymIntArgument,
    torch.SymBool: specs.SymBoolArgument,
    torch.SymFloat: specs.SymFloatArgument,
}


def lift_constants(module: fx.GraphModule) -> list[torch.Tensor]:
    """Makes the graph's own tensors its last inputs, and returns them."""
    constants: list[torch.Tensor] = []
    body = next(node for node in module.graph.nodes if node.op != "placeholder")
    lifted = []
    for node in module.graph.find_nodes(op="get_attr"):
        if isinstance(tensor := getattr(module, node.target), torch.Tensor):
            with module.graph.inserting_before(body):
                placeholder = module.graph.placeholder(f"constant_{len(constants)}")
            placeholder.meta["val"] = node.meta["val"]
            node.replace_all_uses_with(placeholder)
            constants.append(tensor)
            lifted.append(node)
    for node in lifted:
        module.graph.erase_node(node)
    return constants


def drop_unused_tensors(module: fx.GraphModule) -> list[int]:
    """Returns the positions of the inputs that stay. An integer may give a size its value."""
    kept = []
    for position, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if node.users or not torch.is_tensor(node.meta["val"]):
            kept.append(position)
        else:
            module.graph.erase_node(node)
    return kept


def as_program(module: fx.GraphModule) -> ExportedProgram:
    """It takes its inputs by position, and returns a tuple."""
    inputs = tuple(module.graph.find_nodes(op="placeholder"))
    outputs = tuple(results_of(module.graph))
    signature = specs.ExportGraphSignature(
        [specs.InputSpec(specs.InputKind.USER_INPUT, _argument(x), None) for x in inputs],
        [specs.OutputSpec(specs.OutputKind.USER_OUTPUT, _argument(x), None) for x in outputs],
    )
    call = ModuleCallSignature(
        [], [], pytree.tree_structure((inputs, {})), pytree.tree_structure(outputs)
    )
    sizes = dynamo_fake_mode().shape_env
    ranges = {symbol: bounds for symbol, bounds in sizes.var_to_range.items() if bounds.is_int}
    calls = [ModuleCallEntry("", call)]
    program = ExportedProgram(
        module, module.graph, signature, {}, ranges, calls, verifiers=[TrainingIRVerifier]
    )
    program._guards_code = []  # Dynamo checks them.
    return program


def _argument(value: Any) -> specs.ArgumentSpec:
    if not isinstance(value, fx.Node):
        return specs.ConstantArgument("", value)
    for kind, argument in _ARGUMENTS.items():
        if isinstance(value.meta["val"], kind):
            return argument(value.name)
    return specs.ConstantArgument(value.name, value.meta["val"])

"""Gives all variants of a model the same tensor attributes, in the same order.

Export keeps only those that a variant uses, but the runtime matches their state by position.
"""

from collections.abc import Sequence

from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument


def align_attributes(programs: Sequence[ExportedProgram]) -> None:
    donors = {
        name: (node, program.constants[name])
        for program in programs
        for name, node in _attributes(program).items()
    }
    for program in programs:
        graph, signature = program.graph, program.graph_signature
        inputs = [node for node in graph.nodes if node.op == "placeholder"]
        specs = dict(zip(inputs, signature.input_specs, strict=True))
        own = _attributes(program)
        later = (n for n in graph.nodes if n not in own.values() and not _is_weight(specs.get(n)))
        anchor = next(later)
        for name, (donor, tensor) in donors.items():
            if name in own:
                anchor.prepend(own[name])
                continue
            with graph.inserting_before(anchor):
                node = graph.placeholder(donor.name)
            node.target, node.meta["val"] = node.name, donor.meta["val"]
            specs[node] = InputSpec(InputKind.CONSTANT_TENSOR, TensorArgument(node.name), name)
            program.constants[name] = tensor
        signature.input_specs[:] = [specs[node] for node in graph.nodes if node in specs]


def _attributes(program: ExportedProgram) -> dict[str, fx.Node]:
    """Leaves out the literals of `torch.tensor`, which nothing can write."""
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    constants = program.graph_signature.inputs_to_lifted_tensor_constants
    return {name: nodes[node] for node, name in constants.items() if "lifted_tensor" not in name}


def _is_weight(spec: InputSpec | None) -> bool:
    return spec is not None and spec.kind in (InputKind.PARAMETER, InputKind.BUFFER)

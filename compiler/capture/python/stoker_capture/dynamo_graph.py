"""Turns a graph of torch.compile's into one of ATen operators, as export would have recorded it.

The graph is traced again with Dynamo's own symbolic sizes, so whatever that assumes becomes one of
Dynamo's guards, and the program needs none of its own.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._export.utils import _compiling_state_context
from torch._guards import TracingContext
from torch._library.utils import zip_schema
from torch._subclasses.fake_tensor import is_fake
from torch.export._trace import _ignore_backend_decomps
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils import _pytree as pytree

from stoker_capture.autocast_recording import record_own_autocast
from stoker_capture.default_dtype import cast_to_default_dtype
from stoker_capture.errors import CaptureError, SourceLine, error_at, line_in_trace, summary
from stoker_capture.expansion import expanding
from stoker_capture.identity import storage_identity
from stoker_capture.versions import unsupported

LEAVE_TO_PYTORCH = (
    "To leave it to PyTorch, move it into a function that has @torch.compiler.disable."
)

_KEPT_METADATA = ("val", "unbacked_bindings")
_AUTOCAST = (torch.amp._enter_autocast, torch.amp._exit_autocast)
# What Dynamo records for `x.data = y`, by its version.
_SETS_DATA = (torch.Tensor.set_, getattr(torch.ops.aten, "shallow_copy_data_", None))
# No input requires a gradient here, so these change nothing.
_AUTOGRAD_MODES = (
    torch._C._set_grad_enabled,
    torch.autograd.grad_mode._enter_inference_mode,
    torch.autograd.grad_mode._exit_inference_mode,
)


@dataclass(frozen=True)
class AtenGraph:
    module: fx.GraphModule  # Takes what Dynamo's graph takes.
    written: set[int]  # The positions of the inputs that it writes.
    # For a result that is the very object that an input or an earlier result is, as after
    # `contiguous()`, the position of that among the inputs followed by the results.
    repeats: dict[int, int]
    leaves_gradients: bool | None  # What it sets torch.is_grad_enabled() to, if it does.


def line_of(node: fx.Node) -> SourceLine | None:
    return line_in_trace(node.stack_trace or "")


def first_line(nodes: Iterable[fx.Node]) -> SourceLine | None:
    return next(filter(None, map(line_of, nodes)), None)


def results_of(graph: fx.Graph) -> list[Any]:
    results: Any = graph.output_node().args[0]
    return list(results)


def dynamo_fake_mode() -> Any:
    return TracingContext.get().fake_mode


def retrace(graph: fx.GraphModule, examples: Sequence[object]) -> AtenGraph:
    nodes = graph.graph.find_nodes(op="placeholder")
    # vmap and its kin do their work below the level at which export records.
    composite = not any(
        "functorch" in str(getattr(n.target, "__module__", "")) for n in _nodes(graph)
    )
    repeats: dict[int, int] = {}

    def replay(*args: object) -> Any:
        results = _Replay(graph).run(*args)
        repeats.update(_repeats(args, results))
        return results

    with (
        dynamo_fake_mode(),
        _keep_settings(graph),
        torch.inference_mode(False),
        torch.no_grad(),
        enable_python_dispatcher(),
        _ignore_backend_decomps(),
        _compiling_state_context(),
        record_own_autocast() if composite else contextlib.nullcontext(),
        expanding(cast_to_default_dtype) as offered,
        fx.traceback.preserve_node_meta(),
    ):
        inputs = [_stand_in(node, value) for node, value in zip(nodes, examples, strict=True)]
        layouts = [_layout(x) for x in inputs]
        module = make_fx(replay, pre_dispatch=composite)(*inputs)
    if not offered and any(map(_computes_a_tensor, module.graph.nodes)):
        raise CaptureError(unsupported("capture would miss autocast's casts."))
    for node in reversed(_nodes(module)):
        line = line_of(node)
        node.meta = {key: node.meta[key] for key in _KEPT_METADATA if key in node.meta}
        if line:  # Alone, so that the compiler never names a frame of Stoker's own.
            node.stack_trace = f'File "{line.file}", line {line.number}'
        if node.target in _AUTOGRAD_MODES:
            node.graph.erase_node(node)
        elif node.op == "get_attr" and is_fake(getattr(node.graph.owning_module, str(node.target))):
            line = first_line(node.users)
            raise error_at(line, "This uses a tensor that no operator made.", LEAVE_TO_PYTORCH)
    written = _written_inputs(module.graph)
    for position, layout in enumerate(layouts):
        if not _has_layout(inputs[position], layout):
            raise error_at(
                line_of(written[position]) if position in written else None,
                "This changes an input's memory, shape or strides in place.",
                "Use copy_() to change its values, or a form that returns a view.",
            )
    modes = graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    changed = bool(modes) and modes[-1].args[0] != torch.is_grad_enabled()
    return AtenGraph(module, set(written), repeats, modes[-1].args[0] if changed else None)


def _nodes(module: fx.GraphModule) -> list[fx.Node]:
    graphs = (child.graph for child in module.modules() if isinstance(child, fx.GraphModule))
    return [node for graph in graphs for node in graph.nodes]


def _repeats(inputs: Sequence[object], results: Sequence[object]) -> Iterator[tuple[int, int]]:
    first: dict[int, int] = {}
    for position, value in enumerate((*inputs, *results)):
        original = first.setdefault(id(value), position)
        if position >= len(inputs) and original != position and torch.is_tensor(value):
            yield position - len(inputs), original


def _computes_a_tensor(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and torch.is_tensor(node.meta.get("val"))


def _written_inputs(graph: fx.Graph) -> dict[int, fx.Node]:
    """By position, with the last node that writes each."""
    inputs = [node.meta["val"] for node in graph.find_nodes(op="placeholder")]
    positions = {storage_identity(x): i for i, x in enumerate(inputs) if torch.is_tensor(x)}
    written = {}
    for node in graph.nodes:
        if not isinstance(node.target, torch._ops.OpOverload):
            continue
        for parameter, value in zip_schema(node.target._schema, node.args, node.kwargs):
            for operand in pytree.tree_leaves(value) if parameter.is_write else []:
                if operand and (storage := storage_identity(operand.meta["val"])) in positions:
                    written[positions[storage]] = node
    return written


def _stand_in(node: fx.Node, example: object) -> object:
    """A tensor with the input's symbolic layout, and none of its history."""
    value = node.meta.get("example_value")
    if isinstance(value, torch.SymInt):
        return value
    line = first_line(node.users)
    if (
        type(example) not in (torch.Tensor, torch.nn.Parameter)
        or not isinstance(value, torch.Tensor)
        or value.layout != torch.strided
        or value.is_nested
    ):
        message = f"This takes a {type(example).__name__}, but Stoker takes plain, dense tensors."
        raise error_at(line, message, LEAVE_TO_PYTORCH)
    # Dynamo's own stand-in has the layout that the graph leaves it with.
    if (sizes := TracingContext.get().tensor_to_context.get(example)) is not None:
        value = dynamo_fake_mode().from_tensor(
            example, static_shapes=False, symbolic_context=sizes, source=sizes.tensor_source
        )
    # Dynamo traces a result of random.random() as float32, and then passes float64.
    argument = node.meta["grapharg"]  # A NumPy array is passed as a tensor too, but counts as one.
    is_float = argument.pass_arg_as_tensor and not argument.is_tensor and value.is_floating_point()
    dtype = torch.float64 if is_float else value.dtype
    return torch.empty_strided(value.shape, value.stride(), dtype=dtype, device=value.device)


@contextlib.contextmanager
def _keep_settings(graph: fx.GraphModule) -> Iterator[None]:
    """A compiled graph would not change PyTorch's global settings, so Dynamo's must not."""
    before = torch._C._dynamo.guards.GlobalStateGuard()
    yield
    if not before.check():
        calls = (node for node in reversed(graph.graph.nodes) if node.op == "call_function")
        raise error_at(
            next((line_of(node) for node in calls if "example_value" not in node.meta), None),
            f"This leaves a setting of PyTorch's changed: {before.reason().strip()}.",
            "Change it in a `with` block, or before the call.",
        )


def _layout(x: object) -> tuple[object, ...]:
    if not isinstance(x, torch.Tensor):
        return ()
    return storage_identity(x), x.dtype, x.shape, x.stride(), x.storage_offset()


def _has_layout(x: object, layout: tuple[object, ...]) -> bool:
    return str(_layout(x)) == str(layout)  # Comparing the sizes themselves would add guards.


class _Replay(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__(graph)
        self.extra_traceback = False

    def run_node(self, node: fx.Node) -> Any:
        value = node.meta.get("example_value")
        if node.target == "item" and isinstance(value, torch.SymFloat) and value.node.has_hint():
            # A Python float that has varied arrives in a tensor. This guards its value instead.
            return guard_scalar(value)
        try:
            return super().run_node(node)
        except CaptureError:
            raise
        except Exception as error:
            message = f"PyTorch cannot trace this: {summary(error)}"
            raise error_at(line_of(node), message, LEAVE_TO_PYTORCH) from error

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if target in _AUTOGRAD_MODES:
            return None
        if target is torch._C._autograd._get_data_attr:  # type: ignore[attr-defined]
            return args[0].detach()  # The tracer would not see `x.data`.
        if target in _SETS_DATA and len(args) == 2:
            is_same = _has_layout(args[0], _layout(args[1]))  # As after `x.data += y`.
            return args[0] if is_same else args[0].set_(args[1])
        if target in _AUTOCAST:
            with torch._C.DisableTorchFunction():  # The tracer would record it, and not run it.
                return target(*args)
        if target is torch.ops.higher_order.tag_activation_checkpoint:
            return _Replay(args[0]).run(*args[1:])
        return super().call_function(target, args, kwargs)

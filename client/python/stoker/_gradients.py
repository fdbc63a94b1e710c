"""A compiled graph computes no gradients. This says so to whoever wants one."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import fx, nn

from stoker._errors import Error
from stoker_capture.dynamo_graph import first_line, results_of
from stoker_capture.errors import error_at

_ADVICE = "Call it under torch.no_grad() or torch.inference_mode(), and train the eager model."

type Graph = Callable[..., list[Any]]


def refuse_requested_gradients(graph: fx.Graph, examples: Sequence[object]) -> None:
    """Parameters require a gradient by default, which is no sign that anybody wants one."""
    differentiable = _differentiable_results(graph)
    has_tangents = torch.autograd.forward_ad._current_level >= 0
    for node, example in zip(graph.find_nodes(op="placeholder"), examples, strict=True):
        if not isinstance(example, torch.Tensor):
            continue
        asked = example.requires_grad and example.is_leaf and not isinstance(example, nn.Parameter)
        gains_one = _requires_gradient(node) and not example.requires_grad
        if (asked and differentiable) or gains_one or has_tangents:
            message = "This needs a gradient, but Stoker computes none."
            raise error_at(first_line(node.users), message, _ADVICE)


def with_failing_backward(compiled: Graph, graph: fx.Graph, written: Collection[int]) -> Graph:
    """A result that has a gradient in eager gets one too, which raises if it is ever computed.

    So do the inputs at the `written` positions, whose history would lack the write.
    """
    traced = _differentiable_results(graph)
    if not traced and not torch.is_grad_enabled():
        return compiled
    expected = [
        i for i, x in enumerate(graph.find_nodes(op="placeholder")) if _requires_gradient(x)
    ]

    def call(*inputs: Any) -> list[Any]:
        outputs = compiled(*inputs)
        sources = [i for i, x in enumerate(inputs) if getattr(x, "requires_grad", False)]
        differentiable = traced
        if sources != expected:  # Dynamo does not always notice `requires_grad_()` on a parameter.
            tensors = ((i, x) for i, x in enumerate(outputs) if torch.is_tensor(x))
            differentiable = [i for i, x in tensors if x.is_floating_point() or x.is_complex()]
        if sources and differentiable:
            with torch.enable_grad():
                results = [outputs[i] for i in differentiable]
                marked = _NoBackward.apply(results, *(inputs[i] for i in sources))
            for position, output in zip(differentiable, marked, strict=True):
                outputs[position] = output
        for position in sources:
            if position in written and _has_history(inputs[position]):
                with torch.enable_grad():
                    _NoBackwardInPlace.apply(inputs[position])
        return outputs

    return call


def _differentiable_results(graph: fx.Graph) -> list[int]:
    return [i for i, node in enumerate(results_of(graph)) if _requires_gradient(node)]


def _has_history(tensor: torch.Tensor) -> bool:
    return (tensor if tensor._base is None else tensor._base).grad_fn is not None


def _requires_gradient(node: object) -> bool:
    value = node.meta.get("example_value") if isinstance(node, fx.Node) else None
    return isinstance(value, torch.Tensor) and value.requires_grad


class _NoBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, outputs: list[torch.Tensor], *sources: torch.Tensor) -> Any:
        return tuple(output.detach() for output in outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        raise Error(
            "backward() reached the result of a model that Stoker compiled, which computes no "
            f"gradients.\n{_ADVICE}"
        )


class _NoBackwardInPlace(_NoBackward):
    @staticmethod
    def forward(ctx: Any, *written: Any) -> Any:
        ctx.mark_dirty(*written)
        return written

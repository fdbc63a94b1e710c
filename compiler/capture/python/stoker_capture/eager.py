"""What "matches eager" means. `stoker_model_test` and Stoker's own tests share this definition.

With every weight randomised, a result may be as far from float64 eager as `ERROR_FACTOR` times
eager in the model's own dtype is, plus a floor. Integers are exact.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from stoker_capture.calling import Tensors, bind, inference, uncompiled_branches
from stoker_capture.weights import distinct_weights

ERROR_FACTOR = 4
# Relative to an output's largest magnitude. Eager can be exact by luck; these are a few roundings.
FLOORS = {torch.float64: 1e-12, torch.float32: 1e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}

# Tensors by position in the flattened result, as `stoker run` names them: "0", "1", ...
type Outputs = Mapping[str, torch.Tensor]


class OutputMismatch(AssertionError):
    """Results differ from eager's."""


@dataclass(frozen=True)
class Comparison:
    """One output's largest errors against float64 eager."""

    output: str
    error: float
    eager_error: float
    allowed: float

    @property
    def matches(self) -> bool:
        return self.error <= self.allowed

    def __str__(self) -> str:
        return (
            f"output {self.output}: error {self.error:.1e} against float64 "
            f"(eager's is {self.eager_error:.1e}, allowed {self.allowed:.1e})"
        )


def randomize(module: nn.Module, seed: int = 0) -> nn.Module:
    """Redraws the floating-point state dict: zero biases and unit scales hide whole branches.

    Tensors outside the state dict are constants of the bundle, and stay.
    """
    generator = torch.Generator().manual_seed(seed)
    parameters = dict(module.named_parameters(remove_duplicate=False))
    for name, tensor in distinct_weights(module).items():
        if not tensor.is_floating_point():
            continue
        if bool((tensor > 0).all()) and (name not in parameters or tensor.dim() <= 1):
            # A scale or a variance, which must stay positive. A tiny learned one hides a branch.
            values = 0.5 + torch.rand(tensor.shape, generator=generator)
            values = values if name in parameters else values * tensor
        else:
            fan_in = math.prod(tensor.shape[1:]) if tensor.dim() > 1 else 16
            values = torch.randn(tensor.shape, generator=generator) / math.sqrt(max(fan_in, 1))
        tensor.copy_(torch.where(tensor.isinf(), tensor, values))
    return module


def run_eager(module: nn.Module, inputs: Tensors) -> Outputs:
    """Runs copies, so that a model that writes its state or its inputs starts afresh each time."""
    return call(copy.deepcopy(module), {name: tensor.clone() for name, tensor in inputs.items()})


def run_float64(module: nn.Module, inputs: Tensors) -> Outputs:
    module, inputs = float64_copy((module, {name: x.clone() for name, x in inputs.items()}))
    with Float64Results():
        return call(module, inputs)


def float64_copy[T](value: T) -> T:
    """Unlike `module.double()`, this reaches the tensors in plain objects, such as a KV cache."""
    copies: dict[int, object] = {}
    value = copy.deepcopy(value, copies)
    for tensor in copies.values():
        if isinstance(tensor, torch.Tensor):
            tensor.data = widen(tensor.data)
    return value


def compare(module: nn.Module, inputs: Tensors, outputs: Outputs) -> list[Comparison]:
    return compare_outputs(outputs, run_eager(module, inputs), run_float64(module, inputs))


def compare_outputs(outputs: Outputs, eager: Outputs, exact: Outputs) -> list[Comparison]:
    """Raises OutputMismatch if `outputs` differ from eager's in number, shape or dtype."""
    got, expected = (
        {name: (tensor.dtype, list(tensor.shape)) for name, tensor in sorted(tensors.items())}
        for tensors in (outputs, eager)
    )
    if got != expected:
        raise OutputMismatch(f"The outputs are {got}, but eager's are {expected}.")
    return [compare_output(name, outputs[name].cpu(), eager[name], exact[name]) for name in eager]


def assert_matches_eager(module: nn.Module, inputs: Tensors, outputs: Outputs) -> list[Comparison]:
    comparisons = compare(module, inputs, outputs)
    if failures := [str(comparison) for comparison in comparisons if not comparison.matches]:
        raise OutputMismatch("The results do not match eager:\n" + "\n".join(failures))
    return comparisons


def flatten(result: object) -> Outputs:
    leaves = enumerate(pytree.tree_leaves(result))
    return {str(index): torch.as_tensor(leaf) for index, leaf in leaves if leaf is not None}


def call(module: nn.Module, inputs: Tensors) -> Outputs:
    args, kwargs = bind(module, inputs)
    with inference(), uncompiled_branches():
        return flatten(module(*args, **kwargs))


def compare_output(
    name: str, got: torch.Tensor, eager: torch.Tensor, exact: torch.Tensor
) -> Comparison:
    if not eager.is_floating_point():
        error = 0.0 if torch.equal(got, eager) else max(1, _largest(got.double() - eager.double()))
        return Comparison(name, error, 0.0, 0.0)
    floor = FLOORS[eager.dtype]
    # NaN, infinity and masks of finfo.min would swamp the other errors, so they are checked apart.
    ordinary = (eager.abs() < torch.finfo(eager.dtype).max / 2) & exact.isfinite()
    extremes_match = torch.allclose(got[~ordinary], eager[~ordinary], floor, 0, equal_nan=True)
    got, eager, exact = (tensor[ordinary].double() for tensor in (got, eager, exact))
    eager_error = _largest(eager - exact)
    error = _largest(got - exact) if extremes_match else math.inf
    return Comparison(
        name, error, eager_error, ERROR_FACTOR * eager_error + floor * _largest(exact)
    )


def _largest(tensor: torch.Tensor) -> float:
    return float(tensor.abs().max()) if tensor.numel() else 0.0


def widen(tree: Any) -> Any:
    """`tree` with its floating-point tensors in float64."""

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.double() if tensor.is_floating_point() else tensor

    return pytree.tree_map_only(torch.Tensor, convert, tree)


def _run_widest(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Some operators, such as a mixture of experts' grouped product, stop at float32."""
    try:
        return operator(*args, **kwargs)
    except RuntimeError as error:
        if operator._schema.is_mutable or "Double" not in str(error):
            raise

    def narrow(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.float() if tensor.dtype == torch.float64 else tensor

    args, kwargs = pytree.tree_map_only(torch.Tensor, narrow, (args, kwargs))
    return operator(*args, **kwargs)


class Float64Results(TorchDispatchMode):
    """Widens what factories and casts return, which `module.double()` does not reach."""

    supports_higher_order_operators = True

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is torch.ops.aten._assert_tensor_metadata.default:
            return None
        if func is torch.ops.higher_order.cond:
            predicate, if_true, if_false, operands = args
            with self:
                return (if_true if predicate else if_false)(*operands)
        if isinstance(func, torch._ops.HigherOrderOperator):
            return widen(func(*args, **(kwargs or {})))
        result = _run_widest(func, args, kwargs or {})
        aliases = any(returned.alias_info for returned in func._schema.returns)
        return (
            result if aliases and func is not torch.ops.aten.lift_fresh.default else widen(result)
        )

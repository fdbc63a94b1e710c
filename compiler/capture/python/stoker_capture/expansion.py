"""Has the tracer record other operators in place of one that the model calls."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch._ops import OpOverload
from torch.fx.experimental import proxy_tensor
from torch.utils import _pytree as pytree

# Runs a call as the operators that the graph should have in its place.
type Expansion = Callable[[], Any]


class Call(NamedTuple):
    operator: OpOverload
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    @property
    def tensors(self) -> list[torch.Tensor]:
        return list(filter(torch.is_tensor, pytree.tree_leaves((self.args, self.kwargs))))

    def run(self) -> Any:
        return self.operator(*self.args, **self.kwargs)


@contextlib.contextmanager
def expanding(expansion: Callable[[Call], Expansion | None]) -> Iterator[set[OpOverload]]:
    """Gives the operators that `expansion` has been asked about."""
    decompose = proxy_tensor.maybe_handle_decomp
    offered: set[OpOverload] = set()

    def expand(recorder: Any, operator: OpOverload, args: Any, kwargs: Any) -> Any:
        offered.add(operator)
        if run := expansion(Call(operator, args, kwargs)):
            with recorder:
                return run()
        return decompose(recorder, operator, args, kwargs)

    with mock.patch.object(proxy_tensor, "maybe_handle_decomp", expand):
        yield offered

"""Results that share memory, with an input or with each other, and the strides of results.

After a graph break, Python may write through one and read through another, and strides decide
whether a `reshape` there copies. A compiled graph lays its results out as it likes, so it returns
the memory once, and the views and eager's strides are made here.
"""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._prims_common import is_contiguous_or_false

from stoker_capture.dynamo_graph import results_of
from stoker_capture.identity import storage_identity

aten = torch.ops.aten


@dataclass(frozen=True)
class _View:
    """Each field is a position among the graph's results, but for the `base` of an input."""

    result: int
    base: int
    of_input: bool
    sizes: slice
    strides: slice
    offset: int


class Aliases:
    def __init__(self, graph: fx.Graph, repeats: Mapping[int, int]) -> None:
        """Changes what `graph` returns into what `restore` needs."""
        self._graph = graph
        self._repeats = repeats
        self._results = results_of(graph)
        self._count = len(self._results)
        self._views: list[_View] = []
        self._strides: dict[int, slice] = {}

        bases = {_storage(node): node for node in reversed(graph.nodes)}
        inputs = graph.find_nodes(op="placeholder")
        groups = collections.defaultdict(list)
        for position, node in enumerate(self._results):
            storage = _storage(node)
            if storage is not None and _is_plain_view(node.meta["val"], bases[storage].meta["val"]):
                groups[bases[storage]].append(position)
        for base, positions in groups.items():
            if base in inputs:
                self._add_views(positions, inputs.index(base), of_input=True)
            elif len(positions) > 1 or _is_expanded(self._results[positions[0]].meta["val"]):
                place = self._append([base]).start
                self._keep_strides(place)
                self._add_views(positions, place, of_input=False)
            else:
                self._keep_strides(positions[0])
        # PyTorch cannot save a graph with no result.
        graph.output_node().args = (tuple(self._results or [None]),)
        del self._graph, self._results

    def restore(self, inputs: Sequence[Any], results: list[Any]) -> list[Any]:
        for place, strides in self._strides.items():
            base = results[place]
            if list(base.stride()) != results[strides]:
                results[place] = base.new_empty_strided(base.shape, results[strides]).copy_(base)
        for view in self._views:
            base = (inputs if view.of_input else results)[view.base]
            base = base.detach() if base.requires_grad else base
            offset = base.storage_offset() + results[view.offset]
            results[view.result] = base.as_strided(
                results[view.sizes], results[view.strides], offset
            )
        for position, original in self._repeats.items():
            results[position] = (*inputs, *results)[original]
        return results[: self._count]

    def _keep_strides(self, place: int) -> None:
        node = self._results[place]
        if not is_contiguous_or_false(node.meta["val"]):  # The runtime keeps that much.
            self._strides[place] = self._append_each(aten.sym_stride.int, node)

    def _add_views(self, positions: list[int], base: int, of_input: bool) -> None:
        for position in positions:
            node, self._results[position] = self._results[position], None
            sizes = self._append_each(aten.sym_size.int, node)
            strides = self._append_each(aten.sym_stride.int, node)
            offset = self._append([self._number(aten.sym_storage_offset.default, node)]).start
            self._views.append(_View(position, base, of_input, sizes, strides, offset))

    def _append(self, values: Sequence[object]) -> slice:
        self._results += values
        return slice(len(self._results) - len(values), len(self._results))

    def _append_each(self, operator: Any, tensor: fx.Node) -> slice:
        axes = range(tensor.meta["val"].dim())
        return self._append([self._number(operator, tensor, axis) for axis in axes])

    def _number(self, operator: Any, tensor: fx.Node, *axis: int) -> fx.Node | int:
        value = operator(tensor.meta["val"], *axis)
        if isinstance(value, int):
            return value
        with self._graph.inserting_before(self._graph.output_node()):
            node = self._graph.call_function(operator, (tensor, *axis))
        node.meta["val"] = value
        return node


def _storage(node: object) -> object:
    value = node.meta.get("val") if isinstance(node, fx.Node) else None
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return storage_identity(value) if is_dense else None  # type: ignore[arg-type]


def _is_expanded(tensor: torch.Tensor) -> bool:
    return any(isinstance(stride, int) and stride == 0 for stride in tensor.stride())


def _is_plain_view(view: torch.Tensor, base: torch.Tensor) -> bool:
    return view.dtype == base.dtype and not (view.is_conj() or view.is_neg())

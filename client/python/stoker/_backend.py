"""The torch.compile backend. Weights are inputs of Dynamo's graphs, and stay inputs of ours."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from stoker import _native, _placement
from stoker._aliases import Aliases
from stoker._command import build_and_load
from stoker._errors import Error, GuardError
from stoker._gradients import refuse_requested_gradients, with_failing_backward
from stoker._unloading import unload_with
from stoker_capture import standalone
from stoker_capture.dynamo_graph import first_line, results_of, retrace
from stoker_capture.errors import CaptureError, error_at, internal_error
from stoker_capture.identity import storage_identity

_log = logging.getLogger("stoker")
_SHARING = (
    "stoker: %s: %s: PyTorch runs the calls in which a written input shares memory with another"
)


def compile_graph(
    graph: fx.GraphModule,
    examples: Sequence[object],
    *,
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
    name: str = "torch.compile",
) -> Callable[..., Any]:
    options = options or {}
    if unknown := [*(options.keys() - {"device"}), *filter(None, [mode])]:
        raise Error(f'the stoker backend has no "{unknown[0]}". Its one option is "device".')
    wanted = _placement.parse_device(options.get("device", "cuda"))
    name = re.sub(r"[^\w.]", "_", name)  # `torch.compile(name=)` gives any, and it names a file.
    with _stoker_errors():
        device = _placement.device_of(graph.graph, wanted)
        if wanted != "sim" and device.type == "cpu":
            return _leave_on_cpu(graph, examples)
        refuse_requested_gradients(graph.graph, examples)
        compiled = _CompiledGraph(graph, examples, device, name)
        return with_failing_backward(compiled, graph.graph, compiled.written)


@contextlib.contextmanager
def _stoker_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, Error) or os.environ.get("STOKER_TRACEBACK"):
            raise
        expected = isinstance(error, CaptureError | OSError)
        raise Error(str(error) if expected else internal_error(error)) from None


def _leave_on_cpu(graph: fx.GraphModule, examples: Sequence[object]) -> Callable[..., Any]:
    """Between two graph breaks, a model on a GPU may well work on CPU tensors alone."""
    line = first_line(graph.graph.nodes)
    if not torch.cuda.is_available() or any(isinstance(x, torch.nn.Parameter) for x in examples):
        raise error_at(
            line,
            "This works on CPU tensors, but Stoker compiles for GPUs.",
            'Move the model and its inputs to a GPU, or ask for the device "sim", the simulator.',
        )
    _log.warning("stoker: %s: PyTorch runs this, since it uses no GPU", line or "a graph")
    return graph.forward


class _CompiledGraph:
    def __init__(
        self, graph: fx.GraphModule, examples: Sequence[object], device: torch.device, name: str
    ) -> None:
        aten = retrace(graph, examples)
        line = first_line(graph.graph.nodes)
        self._eager = graph.forward
        self._report_sharing = functools.cache(lambda: _log.warning(_SHARING, name, line))
        self._device = device
        self._simulated = device.type == "cpu"
        self.written = aten.written
        self._leaves_gradients = aten.leaves_gradients

        self._aliases = Aliases(aten.module.graph, aten.repeats)
        self._kept = standalone.drop_unused_tensors(aten.module)
        results = [getattr(x, "meta", {}).get("val") for x in results_of(aten.module.graph)]
        self._cpu_inputs = self._cpu_outputs = []
        if not self._simulated:
            self._cpu_inputs = _placement.positions_on_cpu([examples[i] for i in self._kept])
            self._cpu_outputs = _placement.positions_on_cpu(results)
            _placement.keep_transfers_copies(aten.module.graph)
        self._constants = [x.to(device) for x in standalone.lift_constants(aten.module)]

        program = standalone.as_program(aten.module)
        self._handle = build_and_load(program, "sim" if self._simulated else str(device), name)
        unload_with(self, self._handle)

    def __call__(self, *arguments: Any) -> list[Any]:
        inputs = [arguments[position] for position in self._kept]
        for position in self._cpu_inputs:
            inputs[position] = inputs[position].to(self._device)
        try:
            _, outputs = _native.call(self._handle, inputs + self._constants)
        except GuardError:
            if not _share_memory(inputs):
                raise
            self._report_sharing()
            return list(self._eager(*arguments))
        if self._simulated:
            _native.invoke("check", self._handle)
        for position in self._cpu_inputs:
            if self._kept[position] in self.written:
                arguments[self._kept[position]].copy_(inputs[position])
        for position in self._cpu_outputs:
            outputs[position] = outputs[position].cpu()
        if self._leaves_gradients is not None:
            torch.set_grad_enabled(self._leaves_gradients)
        return self._aliases.restore(arguments, outputs)


def _share_memory(inputs: Sequence[Any]) -> bool:
    """Dynamo has no guard for this. The runtime refuses to write such inputs, before it starts."""
    storages = [storage_identity(x) for x in inputs if torch.is_tensor(x)]
    return len(set(storages)) < len(storages)

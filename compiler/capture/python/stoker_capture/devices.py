"""Capture runs on a CPU. This finds the code that would have done something else on a GPU."""

import contextlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch._subclasses import FakeTensor
from torch.overrides import TorchFunctionMode

from stoker_capture.errors import SourceLine, is_model_code, is_user_code, report_at, warn_at
from stoker_capture.monitoring import calls_from_model
from stoker_capture.rehearsal import Call, Moment, Rehearsal
from stoker_capture.snapshot import PythonState

_EXEMPTION = "# stoker: any-device"
_ADVICE = (
    f'Keep the GPU\'s branch alone or, if both compute the same, end the line with "{_EXEMPTION}".'
)
_MESSAGE = "This tests the device, and capture takes the CPU's branch."
_ON_A_GPU = {
    "device": torch.device("cuda", 0),
    "is_cuda": True,
    "is_cpu": False,
    "get_device": lambda: 0,
}
_GPU_QUERIES = {
    query
    for owner in (torch.cuda, torch.accelerator, torch.backends.cudnn)
    for name in (
        "is_available",
        "is_initialized",
        "is_bf16_supported",
        "device_count",
        "current_accelerator",
    )
    if (query := getattr(owner, name, None))
}


def report_device_tests(rehearsal: Rehearsal, on_cpu: Call, state: PythonState) -> None:
    """Calls the model with tensors that claim to be on a GPU, and compares.

    A difference is refused in the user's code. After one in a library, which is a warning, or on
    an exempt line, the line that asked is told the truth, and the search goes on.
    """
    truthful: set[SourceLine] = set()
    questions: list[Moment] = []

    def pretend(line: SourceLine) -> bool:
        if line in truthful or _EXEMPTION in line.text:
            return False
        questions.append(rehearsal.now(line))
        return True

    def call_on_gpu() -> Call:
        questions.clear()
        with state.restored(), _tensors_on_gpu(pretend):
            return rehearsal.first_call()

    with calls_from_model(_GPU_QUERIES) as queries:
        on_gpu = call_on_gpu()
    for line in (line for line in queries if _EXEMPTION not in line.text):
        report_at(line, _MESSAGE, _ADVICE)
    # Such as `assert x.device == device`, which fails once only one side is told the truth.
    innocent = {moment.line for taken in on_gpu.jumps.values() for _, moment in taken}
    innocent -= {moment.line for moment in on_gpu.detours(on_cpu)}
    while parting := rehearsal.parting(on_cpu, on_gpu):
        asker = next((q.line for q in reversed(questions) if q.time < parting.time), None)
        if not asker:
            return
        lines = [parting.line or asker, asker]
        excused = truthful and on_gpu.error and parting.line in innocent
        if not excused and _EXEMPTION not in lines[0].text:
            line = next((line for line in lines if is_user_code(line.file)), lines[0])
            source = "" if line == asker else f" See also {asker}."
            report_at(line, _MESSAGE + source, _ADVICE)
        truthful.add(asker)
        on_gpu = call_on_gpu()


@contextlib.contextmanager
def warn_of_gpu_queries() -> Iterator[None]:
    """For a factory, which mostly asks only to choose where to put the model."""
    with calls_from_model(_GPU_QUERIES) as lines:
        yield
    for line in (line for line in lines if is_user_code(line.file) and _EXEMPTION not in line.text):
        warn_at(
            line,
            "The model is built with this machine's answer. If it computes the same with a GPU, "
            f'end the line with "{_EXEMPTION}".',
        )


@contextlib.contextmanager
def _tensors_on_gpu(pretend: Callable[[SourceLine], bool]) -> Iterator[None]:
    """Only for the lines of the model that `pretend` accepts. PyTorch itself still sees a CPU."""

    def attribute(truth: Any, on_gpu: object) -> property:
        def get(tensor: torch.Tensor) -> object:
            caller = sys._getframe(1)
            file = caller.f_code.co_filename
            if is_model_code(file) and pretend(SourceLine(file, caller.f_lineno)):
                return on_gpu
            return truth.__get__(tensor)

        return property(get)

    with contextlib.ExitStack() as stack:
        for kind in (FakeTensor, torch.Tensor):
            for name, on_gpu in _ON_A_GPU.items():
                truth = inspect.getattr_static(kind, name)
                stack.enter_context(mock.patch.object(kind, name, attribute(truth, on_gpu)))
        with _StayOnCpu():
            yield


class _StayOnCpu(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        named = dict(kwargs or {})
        if func is torch.Tensor.cuda:
            return args[0]
        if func is not torch.device:
            args = [torch.device("cpu") if _names_gpu(arg) else arg for arg in args]
            if _names_gpu(named.get("device")) or isinstance(named.get("device"), int):
                named["device"] = torch.device("cpu")
        return func(*args, **named)


def _names_gpu(value: object) -> bool:
    return isinstance(value, torch.device | str) and bool(re.fullmatch(r"cuda(:\d+)?", str(value)))

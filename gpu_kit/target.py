"""The device under test. All that differs between a GPU and a rehearsal's CPU is here."""

import contextlib
import copy
import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from building import build_bundle
from workloads import MODELS, Workload

import stoker
from gpu_kit.worker import Session
from stoker_capture.eager import randomize

# The runtime captures a shape after its second call, and again when an input's address changes.
WARM_UP_CALLS = 5
_TINY = {"bert": {"layers": 1, "tokens": 8}, "llama": {"layers": 1, "tokens": 8}}


class Target:
    def __init__(self, session: Session) -> None:
        self.is_gpu = session.device == "cuda"
        self.name = session.device
        self.torch_device = "cuda" if self.is_gpu else "cpu"
        capability = torch.cuda.get_device_capability() if self.is_gpu else (9, 0)
        self.architecture = "sm_{}{}".format(*capability)
        self._log = session.log
        self._bundles = (session.folder / f"model{number}.stk" for number in itertools.count())
        torch.set_grad_enabled(False)

    def size[T](self, real: T, rehearsed: T) -> T:
        return real if self.is_gpu else rehearsed

    def synchronize(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize()

    @contextlib.contextmanager
    def side_stream(self) -> Iterator[None]:
        """A stream that is busy, so that work which went to any other would run too early."""
        if not self.is_gpu:
            yield
            return
        self.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            busy = torch.zeros(4096, 4096, device="cuda")
            for _ in range(20):
                torch.mm(busy, busy)
            yield
        self.synchronize()

    def model(self, name: str, dtype: str, **sizes: int) -> Workload:
        """With random weights, on the CPU."""
        tiny = _TINY.get(name, {"pixels": 32})
        workload = MODELS[name](getattr(torch, dtype), **self.size({}, tiny) | sizes)
        randomize(workload.module)
        return workload

    def place(self, workload: Workload) -> Workload:
        """A copy on the device."""
        module = copy.deepcopy(workload.module).to(self.torch_device)
        args = tuple(x.to(self.torch_device) for x in workload.args)
        return replace(workload, module=module, args=args)

    def build(self, workload: Workload, dynamic: bool = False) -> Path:
        """Exports on the CPU, as a build machine does."""
        bundle = next(self._bundles)
        build_bundle(workload, bundle, [self.architecture], dynamic)
        return bundle

    def load(self, bundle: Path, workload: Workload, cuda_graphs: bool = False) -> stoker.Model:
        weights = workload.module.state_dict()
        return stoker.load(bundle, weights=weights, device=self.name, cuda_graphs=cuda_graphs)

    @contextlib.contextmanager
    def replay_required(self) -> Iterator[None]:
        """The runtime goes on after a capture that failed, and only prints a warning."""
        before = self._log.stat().st_size
        with warnings.catch_warnings(action="always"):
            yield
        printed = self._log.read_bytes()[before:].decode(errors="replace")
        if failure := re.search("could not capture a CUDA graph.*", printed):
            raise AssertionError(failure[0])


def turn_off_tf32() -> None:
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False

"""Time to the first result in a new process, with empty caches and with those of a cold start."""

import os
import time

import torch
from building import build_bundle

from gpu_kit.results import Status
from gpu_kit.target import Target
from gpu_kit.worker import Session

_CACHES = ("STOKER_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


def start(session: Session, name: str, contender: str) -> None:
    """The clock starts with the weights in host memory, and with the device's context made."""
    tool, _, state = contender.partition(" ")
    kept = session.folder.parent / f"startup-{name}-{tool}"
    kept.mkdir(exist_ok=True)
    os.environ.update({variable: str(kept / variable) for variable in _CACHES})
    bundle, finished = kept / "model.stk", kept / "finished"

    target = Target(session)
    workload = target.model(name, "bfloat16")
    args = [x.to(target.torch_device) for x in workload.args]
    target.synchronize()
    with session.case(name, contender) as record:
        if state == "cached" and not finished.exists():
            record.status, record.detail = Status.SKIPPED, "no cold start filled its caches"
            return
        begin = time.perf_counter()
        if tool == "stoker":
            if state == "cold":
                build_bundle(workload, bundle, [target.architecture])
                record.figures["build_seconds"] = time.perf_counter() - begin
            target.load(bundle, workload)(*args)
        else:
            module = workload.module.to(target.torch_device)
            (torch.compile(module, dynamic=False) if tool == "compile" else module)(*args)
        target.synchronize()
        record.figures["seconds"] = time.perf_counter() - begin
        finished.touch()

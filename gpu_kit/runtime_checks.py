"""What the simulator cannot show of the runtime: real streams, pinned memory and huge tensors."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from building import Reference, run_stoker
from torch import nn
from workloads import Workload

import stoker
from gpu_kit.checks import Function
from gpu_kit.target import WARM_UP_CALLS, Target, turn_off_tf32
from gpu_kit.worker import Session
from stoker_capture.eager import randomize

THREADS = 4


def _perceptron() -> Workload:
    """Kernels and library calls in turn, so that the order between them matters."""
    layers = nn.Sequential(
        nn.LayerNorm(64), nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64), nn.Softmax(-1)
    )
    return Workload(randomize(layers.eval()), (torch.randn(32, 64),), ({0: "batch"},))


def _on_side_streams(target: Target, cuda_graphs: bool) -> None:
    workload = _perceptron()
    placed = target.place(workload)
    model = target.load(target.build(workload), workload, cuda_graphs)

    def work(number: int) -> None:
        for call in range(WARM_UP_CALLS + 1):
            with target.side_stream():
                x = placed.args[0].roll(number + call, -1)
                result = model(x).clone()
            Reference(placed.module, [x]).require_match(result)

    if cuda_graphs:
        with target.replay_required():
            work(0)
    else:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(work, range(THREADS)))


def _bad_index(target: Target) -> None:
    workload = Workload(nn.Embedding(10, 8), (torch.tensor([1, 2, 3]),), ())
    model = target.load(target.build(workload), workload)
    model(torch.tensor([1, 10, 3], device=target.torch_device))
    try:
        model.check()
    except stoker.Error:
        placed = target.place(workload)
        Reference(placed.module, placed.args).require_match(model(*placed.args))
    else:
        raise AssertionError("an index out of range was not reported")


def _wide_offsets(target: Target) -> None:
    """Offsets pass 2**31."""
    shape = target.size((524289, 4096), (17, 4096))
    module = Function(lambda x: (x + 1, x.amax(1)))
    workload = Workload(module, (torch.empty(shape, dtype=torch.int8),), ())
    model = target.load(target.build(workload), workload)
    x = torch.randint(100, shape, dtype=torch.int8, device=target.torch_device)
    x[-1, -1] = 111
    if not all(map(torch.equal, model(x), module(x))):
        raise AssertionError("the results differ from eager's")


def _extremes(target: Target) -> None:
    """NaN, infinities and subnormals, which a GPU's instructions treat in their own ways."""
    values = [torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1e-40, 1.0, -3.0, 70000.0]
    pairs = torch.cartesian_prod(*[torch.tensor(values)] * 2)
    module = Function(
        lambda x: (
            *(x.relu(), x.clamp(-1, 1), x.amax(1), x.argmax(1), x.softmax(1), x.sigmoid()),
            *(x.tanh(), x[:, 0].maximum(x[:, 1]), x > 0, x.half(), x.bfloat16()),
        )
    )
    workload = Workload(module, (pairs,), ())
    args = target.place(workload).args
    Reference(module, args).require_match(target.load(target.build(workload), workload)(*args))


def runtime(session: Session) -> None:
    target = Target(session)
    turn_off_tf32()
    with session.case("threads on side streams"):
        _on_side_streams(target, cuda_graphs=False)
    with session.case("graph replay on side streams"):
        _on_side_streams(target, cuda_graphs=True)
    with session.case("extreme values"):
        _extremes(target)
    with session.case("an index out of range"):
        _bad_index(target)
    with session.case("offsets past 32 bits"):
        _wide_offsets(target)


def commands(session: Session) -> None:
    """The C++ runtime, in a process with no Python."""
    target = Target(session)
    bundle = target.build(_perceptron())
    for command in ("verify", "bench", "bench --cuda-graphs"):
        with session.case(f"stoker {command}") as record:
            report = run_stoker(*command.split(), bundle, "--device", target.name)
            record.detail = f"its report follows\n{report}"
            if "--cuda-graphs" in command and not all(c["replayed"] for c in report["cases"]):
                raise AssertionError("it ran, but not from a graph")


def front_ends(session: Session) -> None:
    """Those that capture a module which is already on the device."""
    target = Target(session)
    turn_off_tf32()
    placed = target.place(_perceptron())
    compilers: dict[str, Callable[[], Callable[..., object]]] = {
        "stoker.compile": lambda: stoker.compile(placed.module, device=target.name),
        "the torch.compile backend": lambda: torch.compile(
            placed.module, backend="stoker", options={"device": target.name}
        ),
    }
    for name, create in compilers.items():
        with session.case(name):
            Reference(placed.module, placed.args).require_match(create()(*placed.args))

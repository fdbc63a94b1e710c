"""Export sees the first call on a CPU, but its graph will stand for every call on a GPU."""

from torch import nn

from stoker_capture.declaration import Declaration, Sizes
from stoker_capture.devices import report_device_tests
from stoker_capture.errors import failed_line, summary, warn_at
from stoker_capture.python_state import refuse_python_state, refuse_remembered_sizes
from stoker_capture.rehearsal import Rehearsal
from stoker_capture.snapshot import PythonState
from stoker_capture.untraced import report_seeding


def check_other_calls(
    module: nn.Module, declaration: Declaration, sizes: Sizes, state: PythonState
) -> None:
    rehearsal = Rehearsal(module, declaration.example(sizes))
    with state.restored() as outside:
        with report_seeding():
            first = rehearsal.first_call()
        if first.error:
            message = "Capture cannot check what follows this for state and tests of the device"
            warn_at(failed_line(first.error), f"{message}: {summary(first.error)}")
        else:
            refuse_python_state(rehearsal, first, outside)
    if state.was_changed and not first.error:
        others = {name: _neighbour(size, declaration.dims[name]) for name, size in sizes.items()}
        if others != sizes:
            with state.restored():
                refuse_remembered_sizes(rehearsal, first, declaration.example(others))
    report_device_tests(rehearsal, first, state)


def _neighbour(size: int, sizes: range) -> int:
    return size + 1 if size + 1 in sizes else max(size - 1, sizes[0])

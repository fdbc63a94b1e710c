"""Watches Python code run, for what no mode of PyTorch's can intercept."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping


@contextlib.contextmanager
def monitor(callbacks: Mapping[int, Callable[..., object]]) -> Iterator[None]:
    """`callbacks` has a function for each event of `sys.monitoring` to report."""
    monitoring = sys.monitoring
    tool = next(tool for tool in (3, 4, 5, 2) if monitoring.get_tool(tool) is None)
    monitoring.use_tool_id(tool, "stoker")
    for event, callback in callbacks.items():
        monitoring.register_callback(tool, event, callback)
    monitoring.set_events(tool, sum(callbacks))
    monitoring.restart_events()
    try:
        yield
    finally:
        monitoring.set_events(tool, 0)
        monitoring.free_tool_id(tool)

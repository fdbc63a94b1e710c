"""Calls a model's factory, for a large model without allocating or initialising its weights."""

import contextlib
import importlib
import random
import warnings
from collections.abc import Callable, Iterator

import numpy
import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from stoker_capture.autocast import remember_autocast_requests
from stoker_capture.devices import warn_of_gpu_queries
from stoker_capture.errors import CaptureError, error_from, summary

type Factory = Callable[[], object]

# Up to here, building the real weights takes about a second, and no factory can tell.
_SMALL_MODEL_BYTES = 256 << 20


class _TooLarge(BaseException):
    """Not an Exception, so that it passes through the factory's own handlers."""


def find_factory(name: str) -> Factory:
    """Imports "module:function"."""
    module_name, _, function = name.partition(":")
    try:
        with remember_autocast_requests(), warn_of_gpu_queries():
            module = importlib.import_module(module_name)
    except Exception as error:
        message = f'Importing the factory "{name}" failed with {summary(error)}'
        advice = "List the files that it imports in srcs or deps, and those that it reads in data."
        raise error_from(error, message, advice) from error
    factory: Factory | None = getattr(module, function, None)
    if not callable(factory):
        raise CaptureError(f'The factory is "{name}", but {module_name} defines no {function}().')
    return factory


def create_module(factory: Factory) -> nn.Module:
    """Seeded, so that the capture, the weights file and the test all see one model."""
    random.seed(0)
    numpy.random.seed(0)
    torch.manual_seed(0)
    try:
        with remember_autocast_requests(), warn_of_gpu_queries():
            module = factory()
    except Exception as error:
        advice = "A factory takes no arguments. List the files that it reads in data."
        raise error_from(error, f"The factory failed with {summary(error)}", advice) from error
    if not isinstance(module, nn.Module):
        raise CaptureError(f"The factory returned {type(module).__name__}, not a torch.nn.Module.")
    return module.eval()


def create_skeleton(factory: Factory, small_model_bytes: int = _SMALL_MODEL_BYTES) -> nn.Module:
    """Like `create_module`, but a large model's parameters are memory that is never touched."""
    with contextlib.suppress(_TooLarge), _parameters_limited_to(small_model_bytes):
        return create_module(factory)
    with contextlib.suppress(CaptureError):
        with _meta_parameters(), warnings.catch_warnings(action="ignore"):
            module = create_module(factory)
        if _constants_are_real(module):
            for parameter in module.parameters():
                untouched = torch.empty_like(parameter, device="cpu")
                torch.utils.swap_tensors(parameter, nn.Parameter(untouched, requires_grad=False))
            return module
    # The factory needs its weights' values.
    return create_module(factory)


@contextlib.contextmanager
def _parameters_limited_to(budget: int) -> Iterator[None]:
    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal budget
        budget -= parameter.nbytes
        if budget < 0:
            raise _TooLarge

    with register_module_parameter_registration_hook(count):
        yield


@contextlib.contextmanager
def _meta_parameters() -> Iterator[None]:
    def to_meta(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        # In place, because the factory may register the same object again to tie two weights.
        if type(parameter) is nn.Parameter and not parameter.is_meta:
            meta = nn.Parameter(parameter.to("meta"), parameter.requires_grad)
            torch.utils.swap_tensors(parameter, meta)

    with register_module_parameter_registration_hook(to_meta):
        yield


def _constants_are_real(module: nn.Module) -> bool:
    """Whether the tensors that a bundle holds by value are those of a real run of the factory.

    One that was computed from a parameter is on the meta device. One that was drawn at random is
    off, because meta parameters draw no numbers before it.
    """
    weights = module.state_dict(keep_vars=True)
    weight_ids = {id(tensor) for tensor in weights.values()}
    constants = [
        value
        for child in module.modules()
        for value in torch.utils._pytree.tree_leaves(vars(child))
        if isinstance(value, torch.Tensor) and id(value) not in weight_ids
    ]
    if any(tensor.is_meta for tensor in (*constants, *module.buffers())):
        return False
    unused_generator = torch.Generator().manual_seed(0)
    return not constants or torch.equal(torch.get_rng_state(), unused_generator.get_state())

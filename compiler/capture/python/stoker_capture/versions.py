"""The versions of PyTorch that capture is tested with. It relies on their private functions."""

import contextlib
import logging
import re
from collections.abc import Iterator

import torch

_OLDEST, _NEWEST = (2, 11), (2, 16)
_TESTED = "PyTorch {}.{} to {}.{}".format(*_OLDEST, *_NEWEST)


def _installed() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))


def is_tested() -> bool:
    return _OLDEST <= _installed() <= _NEWEST


def unsupported(reason: str) -> str:
    return f"Stoker cannot work with PyTorch {torch.__version__}: {reason}\nInstall {_TESTED}."


def untested_note() -> str:
    """A line to add to a failure that a change in PyTorch may have caused."""
    return "" if is_tested() else f"\nStoker is tested with {_TESTED}, not {torch.__version__}."


@contextlib.contextmanager
def importing_internals() -> Iterator[None]:
    if _installed() < _OLDEST:
        raise ImportError(unsupported("it is too old."))
    try:
        yield
    except (AttributeError, ImportError) as error:
        if is_tested():
            raise
        raise ImportError(unsupported(str(error))) from error


def warn_if_untested() -> None:
    if not is_tested():
        message = "warning: Stoker is tested with %s. It will try %s."
        logging.getLogger(__name__).warning(message, _TESTED, torch.__version__)

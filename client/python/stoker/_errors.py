"""The exceptions, which mirror the C++ runtime's."""


class Error(RuntimeError):
    """Something that you can mend. The message says what was wrong, where, and what to do."""

    __module__ = "stoker"


class GuardError(Error):
    """A call outside the inputs that a model was built for."""

    __module__ = "stoker"

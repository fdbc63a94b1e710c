"""The rule's `flags`, as attributes of a loaded model."""

from typing import Any

from stoker import _native
from stoker._errors import GuardError


class HasFlags:
    """Refuses to set any other attribute, which would look as if it changed the model."""

    _handle: int
    _name: str

    def __getattr__(self, name: str) -> Any:
        flags = {} if name.startswith("_") else self._flags()
        if name in flags:
            return flags[name]
        if any(flag.startswith(name + ".") for flag in flags):
            return _Submodule(self, name)
        raise AttributeError(f"this model has no attribute or flag {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
            return
        if not isinstance(value, bool | int | float | str | None):
            raise GuardError(f"{self._name}: a {type(value).__name__} is no value for a flag.")
        try:
            _native.invoke("set_flag", self._handle, name, [value])
        except GuardError as error:
            raise GuardError(f"{self._name}: {error}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *{flag.partition(".")[0] for flag in self._flags()}]

    def _flags(self) -> dict[str, object]:
        return dict(zip(*_native.invoke("flags", self._handle), strict=True))


class _Submodule:
    """What `model.head` gives, for the flag "head.use_det"."""

    def __init__(self, model: HasFlags, path: str) -> None:
        vars(self).update(_model=model, _path=path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, f"{self._path}.{name}")

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._model, f"{self._path}.{name}", value)

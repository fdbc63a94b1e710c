"""Runs operators on fake tensors and numbers their results: equal numbers mean equal values."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensorMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

_aten = torch.ops.aten
_OVERWRITES = (_aten.copy_, _aten.fill_, _aten.zero_)
_PLAIN = (int, float, complex, str, torch.dtype, torch.SymInt, torch.SymFloat, torch.SymBool)
# A size or number that comes from a tensor's values has another name in each call.
_UNBACKED = re.compile(r"\b(u|zuf)\d+\b")


class Value(NamedTuple):
    number: int  # Of a storage's contents.
    view: str


class Step(NamedTuple):
    operator: object
    operands: tuple[Value | str, ...] = ()
    result: int = 0

    @property
    def sources(self) -> list[int]:
        return [operand.number for operand in self.operands if isinstance(operand, Value)]


class Dataflow(TorchDispatchMode):
    """Enter it inside `fake_mode`. Real tensors are neither read nor written."""

    supports_higher_order_operators = True

    def __init__(self, fake_mode: FakeTensorMode, on_step: Callable[[int], None]) -> None:
        super().__init__()
        self.steps: list[Step] = []  # By number.
        self.read: set[int] = set()
        self.contents: dict[torch.UntypedStorage, int] = {}
        self.initial: dict[torch.UntypedStorage, int] = {}  # For those of real tensors.
        self.written: set[torch.UntypedStorage] = set()
        self._fake_mode = fake_mode
        self._on_step = on_step
        self._numbers: dict[Step, int] = {}
        self._fakes: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def number(self, step: Step) -> int:
        if step not in self._numbers:
            self._numbers[step] = len(self.steps)
            self.steps.append(step)
        return self._numbers[step]

    def value(self, leaf: object) -> Value | str:
        if not isinstance(leaf, torch.Tensor):
            return _text(leaf) if isinstance(leaf, _PLAIN) else type(leaf).__name__
        fake = self._fake(leaf)
        view = _text((fake.dtype, fake.shape, fake.stride(), fake.storage_offset()))
        return Value(self.contents.get(fake.untyped_storage(), -1), view)

    def storage(self, tensor: torch.Tensor) -> torch.UntypedStorage:
        return self._fake(tensor).untyped_storage()

    def ancestors(self, numbers: Iterable[int]) -> set[int]:
        found = set(numbers)
        for number in reversed(range(len(self.steps))):
            if number in found:
                found.update(self.steps[number].sources)
        return found

    def descendants(self, numbers: Iterable[int]) -> set[int]:
        """Of `numbers`, and of every random step."""
        found = set(numbers)
        for number, step in enumerate(self.steps):
            is_random = torch.Tag.nondeterministic_seeded in getattr(step.operator, "tags", ())
            if is_random or not found.isdisjoint(step.sources):
                found.add(number)
        return found

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is torch.ops.prim.device.default:
            return func(*args)
        if func is _aten.lift_fresh.default and not self._fake_mode.is_our_fake(args[0]):
            return self._record(Step(func, (_digest(args[0]),)), func(*args))
        # A fake mode would really run `counter.add_(1)` on a real tensor.
        args, named = pytree.tree_map_only(torch.Tensor, self._fake, (args, kwargs or {}))
        written = [tensor.untyped_storage() for tensor in _written_by(func, args, named)]
        for storage in written:
            if storage in self.initial and storage not in self.written:
                self.contents[storage] = self.initial[storage]
                self.written.add(storage)
        leaves = pytree.tree_leaves((args, named))
        if func is torch.ops.higher_order.cond:
            with self:
                leaves += pytree.tree_leaves([branch(*args[3]) for branch in args[1:3]])
        step = Step(func, (*map(self.value, leaves), *named))
        return self._record(step, func(*args, **named), written)

    def _record(self, step: Step, result: Any, written: Sequence[torch.UntypedStorage] = ()) -> Any:
        """A view leaves no trace, since it has its storage's number."""
        storages = [x.untyped_storage() for x in pytree.tree_leaves(result) if torch.is_tensor(x)]
        changed = [*written, *(storage for storage in storages if storage not in self.contents)]
        for index, storage in enumerate(changed):
            self.contents[storage] = self.number(step._replace(result=index))
            self._on_step(self.contents[storage])
        if changed or not storages:
            overwrites = getattr(step.operator, "overloadpacket", None) in _OVERWRITES
            self.read.update(step.sources[overwrites:])
        return result

    def _fake(self, tensor: torch.Tensor) -> torch.Tensor:
        if self._fake_mode.is_our_fake(tensor):
            return tensor
        if id(tensor) not in self._fakes:
            fake = self._fake_mode.from_tensor(tensor)
            self._fakes[id(tensor)] = tensor, fake
            if (storage := fake.untyped_storage()) not in self.initial:
                number = self.number(Step("real", result=len(self.initial)))
                self.contents[storage] = self.initial[storage] = number
        return self._fakes[id(tensor)][1]


def _written_by(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[torch.Tensor]:
    if not isinstance(func, torch._ops.OpOverload) or not func._schema.is_mutable:
        return []
    written = [
        args[index] if index < len(args) else kwargs.get(parameter.name)
        for index, parameter in enumerate(func._schema.arguments)
        if parameter.alias_info and parameter.alias_info.is_write
    ]
    return list(filter(torch.is_tensor, pytree.tree_leaves(written)))


def _text(value: object) -> str:
    return _UNBACKED.sub("u", repr(value))


def _digest(literal: torch.Tensor) -> str:
    with torch._C._DisableTorchDispatch():
        data = literal.contiguous().flatten().view(torch.uint8).numpy()
    return hashlib.sha256(data.tobytes()).hexdigest()

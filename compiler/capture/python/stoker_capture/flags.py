"""The rule's `flags`: attributes and arguments that get a variant for each of their values.

In a bundle every flag is a scalar input. That of an attribute is named "self.NAME".
"""

import contextlib
import inspect
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, InputSpec
from torch.utils import _pytree as pytree

from stoker_capture.errors import CaptureError

_ATTRIBUTE = "self."
_MOST_SETTINGS = 64


@dataclass(frozen=True)
class Setting:
    """A value for each flag."""

    arguments: Mapping[str, object]
    attributes: Mapping[str, object]
    defaults: Mapping[str, object]  # Those of forward(), for the arguments that have one.

    def assignments(self) -> list[str]:
        """As `stoker run --flag` takes them."""
        return [f"{name}={value}" for name, value in {**self.arguments, **self.attributes}.items()]

    @contextlib.contextmanager
    def applied_to(self, module: nn.Module) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for path, value in self.attributes.items():
                parent, _, name = path.rpartition(".")
                owner = operator.attrgetter(parent)(module) if parent else module
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            yield

    def record_in(self, program: ExportedProgram) -> None:
        """Adds the attributes to the program's inputs, and the defaults to its parameters."""
        call = program.module_call_graph[0].signature
        assert call is not None
        inputs: dict[str, Any] = {
            _ATTRIBUTE + path: value for path, value in self.attributes.items()
        }
        args, kwargs = pytree.tree_unflatten(range(call.in_spec.num_leaves), call.in_spec)
        call.in_spec = pytree.tree_structure((args, kwargs | inputs))
        defaults = [f"{name}={value!r}" for name, value in self.defaults.items()]
        call.forward_arg_names = [*(call.forward_arg_names or []), *defaults]
        body = next(node for node in program.graph.nodes if node.op != "placeholder")
        for value in inputs.values():
            with program.graph.inserting_before(body):
                node = program.graph.placeholder("flag")
            node.target, node.meta["val"] = node.name, value
            spec = InputSpec(InputKind.USER_INPUT, ConstantArgument(node.name, value), None)
            program.graph_signature.input_specs.append(spec)


def settings(module: nn.Module, flags: Mapping[str, Sequence[object]]) -> list[Setting]:
    """Every combination of values. The first has the module's own, where they are listed."""
    if (count := math.prod(map(len, flags.values()))) > _MOST_SETTINGS:
        raise CaptureError(
            f"flags has {count} combinations of values, and the limit is {_MOST_SETTINGS}. "
            "Declare an integer that varies in inputs, and pass any other number as a tensor."
        )
    parameters = inspect.signature(module.forward).parameters if flags else {}
    arguments, attributes, defaults = {}, {}, {}
    for name, values in flags.items():
        path = name.removeprefix(_ATTRIBUTE)
        if name.partition(".")[0] not in parameters:
            with contextlib.suppress(AttributeError):
                own = repr(operator.attrgetter(path)(module))
                attributes[path] = sorted(values, key=lambda value: repr(value) != own)
                continue
            if path != name or all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
                raise CaptureError(
                    f'flags names "{name}", which is neither an attribute of '
                    f"{type(module).__name__} nor a parameter of its forward()."
                )
        arguments[name] = values
        if name in parameters and repr(parameters[name].default) in map(repr, values):
            defaults[name] = parameters[name].default
    return [
        Setting(given, assigned, defaults)
        for given in _combinations(arguments)
        for assigned in _combinations(attributes)
    ]


def _combinations(choices: Mapping[str, Sequence[object]]) -> list[dict[str, object]]:
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]

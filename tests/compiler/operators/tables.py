"""What the compiler knows of operators, asked of the compiler itself."""

import functools
import os
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch

ROOT = Path(__file__).parents[3]
VIEWS = "Views"


@dataclass(frozen=True)
class Tables:
    families: dict  # of each rule's name
    library: set
    # By an overload's full name, such as "aten.add_.Tensor".
    writes: dict
    aliases: set
    in_place: dict

    def entry_for(self, op):
        """The rule or library call that serves an overload, if any does."""
        namespace, name, overload = op.split(".")
        if namespace != "aten":
            return None
        if name in self.library:
            return name
        plain = [self.in_place[op]] if op in self.in_place else [name, name.removesuffix("_copy")]
        candidates = (entry for name in plain for entry in (f"{name}.{overload}", name))
        return next((entry for entry in candidates if entry in self.families), None)


@functools.cache
def schemas():
    return {
        f"aten.{schema.name.removeprefix('aten::')}.{schema.overload_name or 'default'}": schema
        for schema in torch._C._jit_get_all_schemas()
        if schema.name.startswith("aten::") and is_dispatched(schema)
    }


def is_dispatched(schema):
    """TorchScript has operators of its own on lists and strings, which export never records."""
    return torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))


@functools.cache
def tables():
    command = [ROOT / "dev", "bazel", "run", "//tests/compiler/operators:print_tables"]
    question = "".join(
        " ".join([op, str(len(schema.returns)), *(argument.name for argument in schema.arguments)])
        + "\n"
        for op, schema in schemas().items()
    )
    printed = subprocess.run(
        os.environ.get("STOKER_PRINT_TABLES", command),  # one that is built already
        input=question,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    rows = defaultdict(list)
    for line in printed.stdout.splitlines():
        kind, *fields = line.split("\t")
        rows[kind].append(fields)
    writes = defaultdict(set)
    for op, argument in rows["writes"]:
        writes[op].add(argument)
    return Tables(
        families=dict(rows["rule"]),
        library={name for name, _ in rows["library"]},
        writes=writes,
        aliases={op for op, _ in rows["aliases"]},
        in_place=dict(rows["in place"]),
    )

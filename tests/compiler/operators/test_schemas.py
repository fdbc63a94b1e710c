"""Holds compiler/capture/operator_effects.cc and the rules' names against PyTorch itself."""

import copy
import itertools

import pytest
import torch
from compiler.operators import op_db
from compiler.operators.sample import Recorder, Sample
from compiler.operators.tables import VIEWS, schemas, tables


def written_by(schema):
    return {a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write}


def returns_view(schema):
    return any(r.alias_info and not r.alias_info.is_write for r in schema.returns)


def name_of(op):
    return op.split(".")[1]


def test_the_tables_name_real_operators():
    known = {name for op in schemas() for name in (name_of(op), op.removeprefix("aten."))}
    assert {*tables().families, *tables().library} - known == set()


def test_every_view_is_known_to_alias():
    """Even one that has a rule, since a rule may decline a call."""
    views = {op for op, schema in schemas().items() if returns_view(schema) and "._test_" not in op}
    assert sorted(views - tables().aliases) == []


def test_view_rules_are_those_of_operators_that_alias():
    wrong = [
        op
        for op in schemas()
        if (entry := tables().entry_for(op)) in tables().families
        and entry.split(".")[0] == name_of(op)
        and (tables().families[entry] == VIEWS) != (op in tables().aliases)
    ]
    assert wrong == []


def test_an_in_place_name_means_that_the_first_argument_is_written():
    wrong = [
        op
        for op in tables().in_place
        if schemas()[op].arguments[0].name not in written_by(schemas()[op])
    ]
    assert wrong == []


def test_the_compiler_knows_the_writes_of_its_operators_and_of_every_out():
    """The runtime refuses a plan with any other write."""

    def missed(op, schema):
        outs = {a.name for a in schema.arguments if a.kwarg_only and schema.returns}
        writes = written_by(schema) if tables().entry_for(op) else written_by(schema) & outs
        return writes - tables().writes[op]

    assert [op for op, schema in schemas().items() if missed(op, schema)] == []


def test_the_compiler_invents_no_write():
    statistics = {"running_mean", "running_var"}  # which the norms' schemas keep quiet about
    invented = [
        op
        for op, schema in schemas().items()
        if tables().writes[op] - written_by(schema) - statistics
    ]
    assert invented == []


class AliasFinder(Recorder):
    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if not written_by(func._schema) and memory_of(result) & memory_of((args, kwargs)):
            self.found.add(str(func))
        return result


def memory_of(tree):
    tensors = Sample("", None, (tree,)).tensors
    return {x.untyped_storage().data_ptr() for x in tensors if x.layout == torch.strided} - {0}


@pytest.mark.filterwarnings("ignore")
def test_no_operator_returns_its_input_unbeknown():
    finder = AliasFinder()
    for info in op_db.op_db:
        for sample in itertools.islice(op_db.samples_of(info, torch.float32), 6):
            if sample.calls:
                with torch.inference_mode():
                    tensors = [copy.deepcopy(tensor) for tensor in sample.tensors]
                    with finder:
                        sample(*tensors)
    assert "aten.atleast_1d.default" in finder.found
    assert sorted(op for op in finder.found - tables().aliases if op.startswith("aten.")) == []

"""Random operators, shapes, strides, dtypes, views and mutation, against eager.

STOKER_RANDOM_GRAPHS=FIRST:END runs other seeds than the few that CI does.
"""

import os

import harness
import pytest
import torch
from random_graphs import RandomGraph

import stoker

FIRST, END = map(int, os.environ.get("STOKER_RANDOM_GRAPHS", "0:120").split(":"))
# A test takes this many seeds. All but the first have fixed sizes and share one bundle, which
# spares an export and a process for each.
GROUP = 10


def check_together(graphs, folder):
    def run(*args):
        return [graph.function(*args[2 * n : 2 * n + 2]) for n, graph in enumerate(graphs)]

    harness.check(run, folder, *[tensor for graph in graphs for tensor in graph.arguments()])


def check_with_dynamic_sizes(graph, folder):
    arguments = graph.arguments()
    sizes = [dict.fromkeys(range(tensor.dim()), torch.export.Dim.AUTO) for tensor in arguments]
    compiled = harness.compile_model(graph.function, folder, arguments, dynamic_shapes=sizes)
    compiled.check(*arguments)
    for growth in (1, 4):
        resized = graph.arguments(lambda size, growth=growth: size + growth * (size > 1))
        try:
            graph.function(*harness.clone(resized))
        except (RuntimeError, IndexError):
            continue
        try:
            compiled.check(*resized)
        except stoker.GuardError:
            exported = torch.export.export(
                compiled.module, tuple(graph.arguments()), dynamic_shapes=(tuple(sizes),)
            ).module()
            with pytest.raises((AssertionError, RuntimeError)):
                exported(*resized)


def explained(graph, check, *args):
    try:
        check(*args)
    except BaseException as error:
        error.add_note(str(graph))
        raise


@pytest.mark.parametrize("first", range(FIRST, END, GROUP))
def test_random_graphs_match_eager(first, tmp_path):
    dynamic, *fixed = map(RandomGraph, range(first, first + GROUP))
    try:
        check_together(fixed, tmp_path)
    except Exception:
        for graph in fixed:
            explained(graph, check_together, [graph], tmp_path)
        raise
    explained(dynamic, check_with_dynamic_sizes, dynamic, tmp_path)

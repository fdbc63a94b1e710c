"""PyTorch's operator samples, and ours, through export, the compiler and the simulator.

Each test takes a few. STOKER_OPERATOR_SAMPLES=N takes N of every operator, and "all" all.
STOKER_OPERATORS=diff,hstack takes all of those alone.
"""

import functools
import itertools
import os
import random
import sys

import pytest
import torch
from compiler.operators import op_db
from compiler.operators.batches import Runner
from compiler.operators.declined import FUSED_DTYPES, is_declined
from compiler.operators.sample import strided
from compiler.operators.tables import tables
from compiler.operators.written import written_samples

WANTED = set(filter(None, os.environ.get("STOKER_OPERATORS", "").split(",")))
PER_OPERATOR = os.environ.get("STOKER_OPERATOR_SAMPLES", "all" if WANTED else None)
OPERATORS_IN_SLICE = 3

pytestmark = pytest.mark.filterwarnings("ignore")  # op_db calls much that is deprecated


def usable(samples):
    return (s for s in samples if s and op_db.is_covered(s) and op_db.is_repeatable(s))


def reached(sample):
    return {tables().entry_for(call.op) for call in sample.calls}


def is_wanted(sample):
    return not WANTED or not WANTED.isdisjoint(reached(sample))


@functools.cache
def wanted_entries():
    def calls_one(info):
        given = (op_db.samples_of(info, dtype) for dtype in (torch.float32, torch.int64))
        first = [sample for samples in given for sample in itertools.islice(samples, 4)]
        spellings = [other for sample in first for other in op_db.spellings_of(info, sample)]
        return any(map(is_wanted, first + spellings))

    return list(filter(calls_one, op_db.entries())) if WANTED else op_db.entries()


FORMS = {
    "plain": lambda info, sample: sample,
    "strided": lambda info, sample: strided(sample) if sample.tensors else None,
    "in_place": op_db.in_place_form,
    "dynamic": lambda info, sample: sample if sample.tensors else None,
}


def chosen_samples(dtype, form):
    chance = random.Random(f"{dtype} {form}")
    count = sys.maxsize if PER_OPERATOR == "all" else int(PER_OPERATOR or 1)

    def some_of(info):
        samples = list(op_db.samples_of(info, dtype))
        chance.shuffle(samples)
        formed = (FORMS[form](info, sample) for sample in samples)
        return list(itertools.islice(usable(formed), count))

    entries = wanted_entries()
    if not PER_OPERATOR:
        groups = filter(None, map(some_of, chance.sample(entries, len(entries))))
        return [group[0] for group in itertools.islice(groups, OPERATORS_IN_SLICE)]
    written = [] if form == "in_place" else written_samples(dtype)
    formed = (FORMS[form](None, sample) for sample in filter(is_wanted, written))
    return [*itertools.chain.from_iterable(map(some_of, entries)), *filter(None, formed)]


def assert_no_failures(outcome):
    assert not outcome.failures, "\n".join(outcome.failures)
    assert outcome.counts["fused"] > outcome.counts["refused by torch.export"]


@pytest.mark.parametrize(
    ("dtype", "form"),
    [
        *itertools.product(FUSED_DTYPES, ["plain", "strided", "in_place"]),
        (torch.float32, "dynamic"),
    ],
    ids=lambda value: str(value).removeprefix("torch."),
)
def test_samples_match_eager(dtype, form, tmp_path):
    samples = chosen_samples(dtype, form)
    if WANTED and not any(map(is_telling, samples)):
        assert WANTED <= {*tables().families, *tables().library}, "no rule has such a name"
        pytest.skip("no sample is fused in this dtype and form")
    assert samples
    assert_no_failures(Runner(tmp_path, dynamic=form == "dynamic").run(samples))


def one_sample_for_each_operator():
    chance = random.Random(0)
    samples = written_samples(torch.float32)
    seen = set().union(*map(reached, samples))

    def add_if_new(sample):
        if reached(sample) - seen:
            seen.update(reached(sample))
            samples.append(sample)

    for sample in written_samples(torch.int8):
        add_if_new(sample)
    for info in op_db.entries():
        given = op_db.samples_of(info, torch.float32), op_db.samples_of(info, torch.int64)
        candidates = next(filter(None, (list(itertools.islice(g, 100)) for g in given)))
        chance.shuffle(candidates)
        for sample in itertools.islice(filter(is_telling, usable(candidates)), 3):
            for spelling in usable([sample, *op_db.spellings_of(info, sample)]):
                add_if_new(spelling)
    return samples


def is_telling(sample):
    has_elements = all(tensor.numel() for tensor in sample.tensors)
    return has_elements and not any(map(is_declined, sample.calls))


def test_every_operator_in_the_tables_matches_eager_without_the_fallback(tmp_path):
    outcome = Runner(tmp_path).run(one_sample_for_each_operator())
    unreached = sorted({*tables().families, *tables().library} - outcome.fused)
    if unreached:
        outcome.failures.append(f"No sample reaches {unreached}. Add some to written.py.")
    assert_no_failures(outcome)

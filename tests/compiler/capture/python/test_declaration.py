import re

import pytest
import torch

from stoker_capture import CaptureError, Declaration
from stoker_capture.samples import sample_sizes


@pytest.mark.parametrize("text", ["f32[batch,3]", "float32[ batch, 3 ]", "torch.float32[batch, 3]"])
def test_spellings_of_a_type_have_one_meaning(text):
    tensor = Declaration.parse({"x": text}, {"batch": " 1 .. 64"}).inputs["x"]
    assert (tensor.dtype, tensor.shape({"batch": 5})) == (torch.float32, [5, 3])


def test_derived_sizes():
    tensor = Declaration.parse({"x": "bool[2*n, n + 1, n*3-1, 0]"}, {"n": "1..9"}).inputs["x"]
    assert tensor.shape({"n": 5}) == [10, 6, 14, 0]
    assert [str(axis) for axis in tensor.axes] == ["2*n", "n+1", "3*n-1", "0"]


@pytest.mark.parametrize(
    ("text", "dims", "message"),
    [
        ("f32", {}, 'inputs["x"] is "f32"'),
        ("f33[2]", {}, 'unknown dtype "f33"'),
        ("f32[n*n]", {"n": "1..2"}, 'the size "n*n"'),
        ("f32[2 3]", {}, 'the size "2 3"'),
        ("f32[-1]", {}, 'the size "-1"'),
        ("f32[n]", {}, '"n", which dims lacks'),
        ("f32[n]", {"n": "9..1"}, 'dims["n"] is "9..1"'),
        ("f32[n]", {"n": "1-9"}, 'dims["n"] is "1-9"'),
        ("f32[n-2]", {"n": "1..9"}, "negative size at n=1"),
        ("f32[2]", {"n": "1..9"}, 'No input uses dims["n"]'),
    ],
)
def test_a_mistake_is_named(text, dims, message):
    with pytest.raises(CaptureError, match=re.escape(message)):
        Declaration.parse({"x": text}, dims)


def test_a_model_test_visits_both_ends_of_each_range():
    samples = sample_sizes(Declaration.parse({"x": "f32[a, b]"}, {"a": "1..64", "b": "4..9999"}))
    assert {"a": 1, "b": 4} in samples
    assert {sizes["a"] for sizes in samples} == {1, 3, 64}
    assert {sizes["b"] for sizes in samples} == {4, 10, 515}

"""Exports that are easy to misread."""

import json
import re
import zipfile

import pytest
import torch
from harness import Compiled, CompileError, compile_archives, compile_model, export, run_stoker
from torch.export import Dim

import stoker


def compile_program(program, module, folder):
    torch.export.save(program, folder / "model.pt2")
    bundle = folder / "model.stk"
    return Compiled(module, bundle, compile_archives([folder / "model.pt2"], bundle))


def test_an_input_and_a_buffer_may_share_a_name(tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("cache", torch.ones(3))

        def forward(self, cache):
            return cache.add_(self.cache) * 2

    program = torch.export.export(Model(), (torch.ones(3),)).run_decompositions({})
    compile_program(program, Model(), tmp_path).check(torch.arange(3.0))


def test_weights_with_no_values_are_not_tied(tmp_path):
    def create():
        return torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))

    with torch.device("meta"):
        program = torch.export.export(create(), (torch.ones(2, 3),))
    compiled = compile_program(program, create(), tmp_path)
    compiled.check(torch.randn(2, 3))
    with pytest.raises(stoker.Error, match="does not hold the values"):
        stoker.load(compiled.bundle, weights=tmp_path / "model.pt2", device="sim")


def test_sizes_may_depend_on_conditions(tmp_path):
    def function(x):
        size = torch.sym_ite(x.size(0) > 4, x.size(0) & 3, x.size(0) * 3)
        return x * size + (x.sum() > 0).item()

    compiled = compile_model(function, tmp_path, (torch.ones(6),), None, [{0: Dim.DYNAMIC}])
    compiled.check(torch.ones(7))
    compiled.check(-torch.ones(3))


def test_a_guard_finds_its_input_whatever_the_key(tmp_path):
    def function(inputs):
        return inputs["a'b]"] if inputs["a'b]"].size(0) % 5 else inputs["ab"]

    def given(first, second):
        return {"ab": torch.ones(first), "a'b]": torch.ones(second)}

    sizes = [{key: {0: Dim.DYNAMIC} for key in given(0, 0)}]
    compiled = compile_model(function, tmp_path, (given(3, 4),), None, sizes)
    compiled.check(given(5, 6))
    with pytest.raises(stoker.GuardError, match="a'b] has 5"):
        compiled.check(given(6, 5))


@pytest.mark.parametrize("strict", [False, True])
def test_a_guard_finds_a_keyword_argument(strict, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, unused, *, first, second):
            return first + 1 if first.size(0) % 5 else second

    def given(first, second):
        return {"second": torch.ones(second), "first": torch.ones(first)}

    sizes = {"unused": None, "first": {0: Dim.DYNAMIC}, "second": {0: Dim.DYNAMIC}}
    program = torch.export.export(Model(), (2,), given(3, 4), dynamic_shapes=sizes, strict=strict)
    compiled = compile_program(program, Model(), tmp_path)
    compiled.check(2, **given(6, 5))
    with pytest.raises(stoker.GuardError, match="first has 5"):
        compiled.check(2, **given(5, 6))


def test_two_inputs_cannot_have_one_name(tmp_path):
    inputs = {"a.b": torch.ones(2), "a": {"b": torch.ones(2)}}
    with pytest.raises(CompileError, match=r"two of its inputs have the name args_0\.a\.b"):
        compile_model(lambda d: d["a.b"] - d["a"]["b"], tmp_path, (inputs,))


def test_an_archive_may_be_zipped_again_and_hold_other_files(tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.arange(100_000) % 7  # larger than the file that holds it

        def forward(self):
            return self.table.clone()

    module, archive = export(Model(), tmp_path, ())
    again = tmp_path / "again.pt2"
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(again, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
        new.writestr("model/extra/models/tokenizer.json", "{}")
    bundle = tmp_path / "model.stk"
    Compiled(module, bundle, compile_archives([again], bundle)).check()


def renamed(value, name):
    """Puts `name` into every name of an input, weight, module, node, symbol and file."""
    if isinstance(value, dict):
        return {renamed(key, name): renamed(item, name) for key, item in value.items()}
    if isinstance(value, list):
        return [renamed(item, name) for item in value]
    if isinstance(value, str) and value.startswith("["):
        return json.dumps(renamed(json.loads(value), name))
    return re.sub("secret|test_reading", lambda _: name, value) if isinstance(value, str) else value


def test_names_never_reach_cuda_source(tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.secret_norm = torch.nn.LayerNorm(4)
            self.secret_table = torch.randn(5, 4)

        def forward(self, secret_ids, extra):
            return self.secret_norm(self.secret_table[secret_ids]) + extra["secret_key"]

    def kernels_of(archive):
        bundle, folder = archive.with_suffix(".stk"), archive.with_suffix("")
        compile_archives([archive], bundle)
        run_stoker("inspect", bundle, "--extract", folder)
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    arguments = (torch.tensor([1, 2]), {"secret_key": torch.ones(4)})
    _, plain = export(Model(), tmp_path, arguments, None, ({0: Dim.DYNAMIC}, {"secret_key": None}))
    # PyTorch cannot trace such names, so they are put into its archive.
    name = "secret\"; */ \\\n#error é\n/* '"
    hostile = tmp_path / 'secret";\n*.pt2'
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(hostile, "w") as new:
        for member in old.namelist():
            contents = old.read(member)
            if member.endswith(".json"):
                contents = json.dumps(renamed(json.loads(contents), name))
            new.writestr(member, contents)

    kernels = kernels_of(hostile)
    assert name + "_ids" in run_stoker("inspect", hostile.with_suffix(".stk")).stdout
    assert kernels == kernels_of(plain) and any(file.endswith(".cu") for file in kernels)
    assert not any(b"secret" in contents for contents in kernels.values())

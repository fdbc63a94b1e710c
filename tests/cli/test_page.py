"""`stoker inspect --html`."""

import json
from html.parser import HTMLParser
from types import SimpleNamespace

import harness
import pytest
import torch

NAME = """<img src=x onerror='f("&amp;")'>"""


class Page(HTMLParser):
    """Each element, with its attributes and all the text inside it."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self.open = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append(SimpleNamespace(tag=tag, attributes=dict(attributes), text=""))
        if tag != "meta":
            self.open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        for element in self.open:
            element.text += data

    def texts(self, tag):
        return [element.text for element in self.elements if element.tag == tag]

    def of_class(self, name):
        return [e for e in self.elements if name in e.attributes.get("class", "").split()]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleDict({"<b>": torch.nn.Linear(8, 8)})

    def forward(self, inputs):
        x = inputs[NAME]
        return (self.layers["<b>"](x.sin()).sort().values + x).softmax(-1)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    compiled = harness.compile_model(Model(), folder, [{NAME: torch.ones(4, 8)}])
    return compiled.bundle.rename(folder / "<i>.stk")


@pytest.fixture(scope="module")
def page(bundle):
    return Page(harness.run_stoker("inspect", bundle, "--html").stdout)


def test_each_node_has_the_colour_of_its_kernel(bundle, page):
    report = json.loads(harness.run_stoker("inspect", bundle, "--json", "--source").stdout)
    cards = page.of_class("kernel")
    assert len({card.attributes["style"] for card in cards}) == len(report["kernels"]) == 2
    assert len(page.of_class("row")) == report["nodes"] + 1  # and the return
    *sources, prelude = page.texts("pre")
    for kernel, card, source in zip(report["kernels"], cards, sources, strict=True):
        assert prelude + source == kernel["source"]
        assert f"Moves {kernel['bytes_moved']} B" in card.text
        rows = page.of_class(card.attributes["id"])
        assert {row.attributes["style"] for row in rows} == {card.attributes["style"]}
        assert len(rows) == len(kernel["operators"])
        assert all(any(op in row.text for row in rows) for op in kernel["operators"])
    ((fallback,), (library,)) = page.of_class("fallback"), page.of_class("library")
    assert "aten.sort.default" in fallback.text and "test_page.py:" in fallback.text
    assert "aten.linear.default" in library.text
    assert {"1 x aten.sort.default", *report["variants"][0]["guards"]} <= set(page.texts("li"))


def test_names_stay_text_and_nothing_is_loaded(page):
    assert page.texts("title") == page.texts("h1") == ["<i>.stk"]
    assert f"inputs.{NAME}: float32[4, 8]" in page.texts("li")
    tips = {element.attributes.get("title") for element in page.elements}
    assert {f"inputs.{NAME}", "layers.<b>.weight, layers.<b>.bias"} <= tips
    for element in page.elements:
        assert element.tag not in ("img", "b", "i", "script", "link")
        assert "src" not in element.attributes and "onerror" not in element.attributes
        assert element.attributes.get("href", "#").startswith("#")


def test_it_is_not_also_json(bundle):
    assert "--html" in harness.run_stoker("inspect", bundle, "--html", "--json", status=2).stderr

import re

from compiler.operators import manual
from compiler.operators.tables import ROOT


def test_the_page_of_operators_is_current():
    assert manual.PAGE.read_text() == manual.current_page(), (
        "Run: PYTHONPATH=tests ./dev python -m compiler.operators.manual"
    )


def test_the_guide_quotes_its_rule_as_it_stands():
    guide = (ROOT / "docs/adding-an-operator.md").read_text()
    source = (ROOT / "compiler/lowering/arithmetic_rules.cc").read_text()
    quotes = re.findall(r"```cpp\n(.*?)```", guide, re.DOTALL)
    assert quotes
    assert [quote for quote in quotes if quote not in source] == []

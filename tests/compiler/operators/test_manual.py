from compiler.operators import manual


def test_the_page_of_operators_is_current():
    assert manual.PAGE.read_text() == manual.current_page(), (
        "Run: PYTHONPATH=tests ./dev python -m compiler.operators.manual"
    )

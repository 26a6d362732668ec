import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaussmix.io.number_grammar import find_decimal_marks, parse_number


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("5.2%", ".", 0.052),
        ("5,2 %", ",", 0.052),
        ("(5.2%)", ".", -0.052),
        ("(5.2)%", ".", -0.052),
        ("1e1%", ".", 0.1),
        ("-$1,234.50", ".", -1234.5),
        ("$-3", ".", -3),
        ("($3)", ".", -3),
        ("$(3)", ".", -3),
        ("1.234,5 €", ",", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("12,34,567", ".", 1234567),
        ("−１２．５", ".", -12.5),
        ("1.5D+02", ".", 150),
        (" .5\n", ".", 0.5),
    ],
)
def test_parse_number(text, decimal, expected):
    assert parse_number(text, decimal) == expected
    assert decimal in find_decimal_marks(text)


@pytest.mark.parametrize(
    "text", ["", "%", "5 kg", "$5%", "(5", "5)", "1,23.4", "0,125.0", "1_000", "nan", "10²", "--1"]
)
def test_invalid_text_is_nan(text):
    assert math.isnan(parse_number(text, "."))
    assert find_decimal_marks(text) == ""


@pytest.mark.parametrize(("text", "expected"), [("1,234", ".,"), ("0,125", ","), ("1.5", "."), ("1.234e5", ".")])
def test_find_decimal_marks(text, expected):
    assert find_decimal_marks(text) == expected


@settings(derandomize=True, deadline=None)
@given(st.decimals(-(10**9), 10**9, places=3))
def test_formatted_decimals_round_trip(value):
    assert parse_number(f"{value:,f}", ".") == float(value)
    assert parse_number(f"{value:,f}%".translate(str.maketrans(".,", ",.")), ",") == float(value / 100)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gaussmix.digits.notation import find_decimal_marks, parse_number
from gaussmix.digits.values import parse_table


def parse_rows(rows, decimal=None, uncertain=(), spaced=()):
    """Parse `rows`, in which the texts in `uncertain` and `spaced` have those flags."""
    masks = (np.array([[text in texts for text in row] for row in rows]) for texts in (uncertain, spaced))
    return parse_table(rows, decimal, *masks)


@given(st.floats(-1e12, 1e12), st.sampled_from(["{:,.2f}", "{:.4e}", "{:+.0f}", "{:,.0f}", "{:g}"]))
def test_values_agree_with_python(number, number_format):
    text = number_format.format(number)
    swapped = text.translate(str.maketrans(".,", ",."))
    assert parse_number(text, ".") == parse_number(swapped, ",") == float(text.replace(",", ""))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[("($1,200)", -1200), ("-$3.50", -3.5), ("(2.5%)", -0.025), ("1,23,456.5", 123456.5), ("5.", 5)],
        *[("7.1%", 0.071), ("0·193", 0.193), ("12·345", 12.345), ("-0.31**", -0.31), ("448'307", 448307)],
    ],
)
def test_notations(text, expected):
    assert parse_number(text, ".") == expected


@pytest.mark.parametrize(
    "text", ["", "-", ".", "1.2.3", "1,23,4", "(12", "1-2", "--1", "e5", "1e", "12,", "1%2", "$5%", "10*", "·5", "[1]"]
)
def test_malformed_numbers(text):
    assert find_decimal_marks(text) == ""


def test_ambiguous_separator_follows_its_column_and_then_its_table():
    assert parse_rows([["1,234", "1,234"], ["5,5", "6.5"]]).numbers.tolist() == [[1.234, 1234], [5.5, 6.5]]
    numbers, doubtful, notes = parse_rows([["1,234", "0,125", "1.234"]])
    assert (numbers.tolist(), doubtful.any(), notes) == ([[1.234, 0.125, 1234]], False, ())


def test_comma_without_evidence_is_doubtful():
    numbers, doubtful, notes = parse_rows([["1,234"]])
    assert (numbers, doubtful) == (1234, True)
    assert "group thousands" in notes[0]
    assert not parse_rows([["1,234"], ["567"]]).doubtful.any()


def test_conflicting_decimal_marks_give_no_value():
    numbers, _, notes = parse_rows([["1,234"], ["1,5"], ["2.5"]])
    assert_array_equal(numbers[:, 0], [np.nan, 1.5, 2.5])
    assert "both decimal marks" in notes[0]


def test_values_that_depend_on_an_uncertain_separator_are_doubtful():
    numbers, doubtful, notes = parse_rows([["26,71", "13,915", "7"]], uncertain=["26,71"])
    assert (numbers.tolist(), doubtful.tolist()) == ([[26.71, 13.915, 7]], [[False, True, False]])
    assert notes == ("Column 2: the comma in 13,915 is taken to be the decimal mark.",)
    assert parse_rows([["26.71", "13,915"]], uncertain=["13,915"]).doubtful.tolist() == [[False, True]]


def test_one_misread_dot_does_not_change_the_decimal_mark():
    rows = [[text, "13,915"] for text in ("26,71", "53.49", "20.18", "14.87", "44.75")]
    assert parse_rows(rows).numbers[:, 1].tolist() == [13915] * 5


def test_explicit_decimal_mark():
    numbers = parse_rows([["1,234", "1.234", "1.5", None, ""]], ",").numbers
    assert_array_equal(numbers, [[1.234, 1234, np.nan, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("rows", "spaced", "expected", "is_doubtful"),
    [
        ([[None, "0.34"], ["", "(0.7)"], [None, "1.2"], ["", "(0.1)"]], (), 0.1, False),
        ([[None, None], ["", "(0.7)"]], (), 0.7, False),  # the estimate is rejected
        ([["0.3*", "1.0"], ["(0.7)", "(0.2)"]], (), 0.2, False),
        ([[None, "-0.3"], ["", "(-2.1)"]], (), -2.1, False),  # a t statistic
        ([["0.3", "1.0"], ["(0.7)", "(0.2)"], ["0.4", "1.1"], ["(0.1)", "(0.5)"]], (), 0.5, True),
        ([["52.6", "(0.5)"], ["96.9", "(1.6)"]], ("(0.5)", "(1.6)"), 1.6, False),
        ([["-52.6", "(0.5)"], ["96.9", "(1.6)"]], (), 1.6, True),
        ([["52.6", "(0.5)"], ["96.9", "(1.6)"]], (), -1.6, True),
        ([[None, "900", "950"], [None, "(400)", "(420)"]], (), -420, False),  # revenue and cost
        ([["$9", "$8"], ["($4)", "($5)"]], (), -5, False),
        ([["12", "7"], ["3", "(5)"]], (), -5, False),
        ([["12", "-7"], ["3", "(5)"]], (), -5, True),
    ],
)
def test_parentheses_follow_the_layout(rows, spaced, expected, is_doubtful):
    values = parse_rows(rows, spaced=spaced)
    assert (values.numbers[-1, -1], values.doubtful[-1, -1]) == (expected, is_doubtful)

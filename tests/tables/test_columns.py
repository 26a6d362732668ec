"""Which columns are read, and how they are selected."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gaussmix.io.tables import parse_text

TEXT = 'name,Body_Mass,"Height, cm",Café\na,1,2,3\nb,4,5,6\n'


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("body_mass", ("Body_Mass",)),
        ("CAFE\u0301, body mass", ("Café", "Body_Mass")),
        ("height, cm", ("Height, cm",)),
        ("Café,Height, cm", ("Café", "Height, cm")),
        ("4,2", ("Café", "Body_Mass")),
        ([3, 1], ("Café", "Body_Mass")),
        (["Height, cm"], ("Height, cm",)),
    ],
)
def test_columns_by_name_or_number(selection, expected):
    table = parse_text(TEXT, selection)
    assert table.columns == expected
    assert table.values[0].tolist() == [{"Body_Mass": 1, "Height, cm": 2, "Café": 3}[name] for name in expected]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("weight", "no column 'weight'. The columns are 'name', 'Body_Mass'"),
        ("name", r"'name', data row 1 \(line 2\): 'a' is not a number"),
        ("café,Café", "named twice"),
        ([7], "no column at index 7"),
        ("", "no column"),
    ],
)
def test_bad_selections(selection, message):
    with pytest.raises(ValueError, match=message):
        parse_text(TEXT, selection)


def test_exact_name_takes_precedence_over_case_insensitive_match():
    assert parse_text("ab,AB\n1,2\n", "AB").values.tolist() == [[2]]
    with pytest.raises(ValueError, match="could be any of 'ab', 'AB'"):
        parse_text("ab,AB\n1,2\n", "Ab")


def make_table_text(first_column, name="k"):
    return f"{name},x\n" + "".join(f"{value},{0.5 + row}\n" for row, value in enumerate(first_column))


@pytest.mark.parametrize("numbers", [range(20), range(1, 21), np.random.default_rng(0).permutation(20) + 1])
def test_row_numbers_are_left_out_unless_selected(numbers):
    table = parse_text(make_table_text(numbers))
    assert (table.columns, table.notes) == (("x",), ("Left out 'k' (row numbers).",))
    assert_array_equal(parse_text(make_table_text(numbers), "k").values[:, 0], numbers)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("year", range(1990, 2010)), ("k", [1, 2, 3]), ("NO", [12, 7, 30, 9]), ("id", [1.5, 2.5, 9]), ("k", [1, 2] * 9)],
)
def test_measurements_that_resemble_row_numbers_stay(name, numbers):
    assert parse_text(make_table_text(numbers, name)).columns == (name, "x")


def test_a_column_of_mostly_text_is_named_with_its_numbers():
    table = parse_text(make_table_text(["<LOD", "<LOD", "0.3"]))
    assert table.notes == ("Left out 'k' (2 cells of text such as '<LOD' and 1 of numbers).",)


def test_weights_are_not_a_measurement():
    table = parse_text("x,Count,y\n1,2,3\n,,\n4,0,6\n", weights="count")
    assert (table.columns, table.values.tolist(), table.weights.tolist()) == (("x", "y"), [[1, 3], [4, 6]], [2, 0])


@pytest.mark.parametrize(("weight", "expected"), [("-1", "-1"), ("", "missing")])
def test_a_bad_weight_is_reported_with_its_row(weight, expected):
    with pytest.raises(ValueError, match=rf"line 3\): the weight is {expected}"):
        parse_text(f"x,w\n1,2\n4,{weight}\n", weights="w")


def test_a_table_is_an_array_with_names():
    table = parse_text(TEXT)
    assert np.asarray(table) is table.values
    assert (len(table), table.shape, table.has_header, table.values.flags.c_contiguous) == (2, (2, 3), True, True)

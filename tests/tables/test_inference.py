"""Percentages, code columns, numeric headers, preambles and encodings."""

import io
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import get_shared_path

from gaussmix.cli.terminal import format_message
from gaussmix.io.number_grammar import parse_number
from gaussmix.io.tables import parse_text, read_table

RNG = np.random.default_rng(0)
SPECTRA = RNG.random((12, 9)).round(3)


def format_rows(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def add_measurement(name, cells):
    return format_rows([(name, "x"), *((cell, row + 0.5) for row, cell in enumerate(cells))], ";")


@pytest.mark.parametrize("name", ["pov.csv", "loess.xlsx", "3-spiral.arff", "FT1.csv", "example_hto.csv"])
def test_reported_files(name):
    expected = json.loads(get_shared_path("data/reported/expected.json").read_text())[name]
    table = read_table(get_shared_path(f"data/reported/{name}"))
    assert (len(table), list(table.columns)) == (expected["rows"], expected["columns"])
    assert_allclose(table.values.mean(axis=0), expected["means"])


def test_percentages_are_fractions():
    table = parse_text(add_measurement("rate", ["5.2%", "-0.07 %", "NA", "1e1%", "-999%"]), missing=-999)
    assert_array_equal(table.values[:, 0], [0.052, -0.0007, np.nan, 0.1, np.nan])
    assert "as fractions" in table.notes[0]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.decimals(0, 10**7, places=2), min_size=1, max_size=5),
    st.sampled_from(["{}", "{}%", "-{} %", "({})", "({}%)", "({})%", "${}", "-${}", "(${})", "{} €", "−{}"]),
    st.sampled_from(".,"),
)
def test_column_parser_agrees_with_scalar_grammar(values, template, decimal):
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    cells = [template.format(f"{value:,f}".translate(marks)) for value in values]
    table = parse_text(format_rows([("v", "w"), *((cell, "a") for cell in cells)], "\t"), decimal=decimal)
    assert table.values[:, 0].tolist() == [parse_number(cell, decimal) for cell in cells]


@pytest.mark.parametrize(
    ("name", "cells", "content"),
    [
        ("Zip Code", [95608, 95758, 95608, ""], "postcodes"),
        ("billingZIP", [95608, "95758-1234", 95608, 2134], "postcodes"),
        ("Order Date", [45296, 45296, 45310], "dates"),
        ("PLZ", [10115, 80331, 10115], "postcodes"),
        ("Phone", [2025550143, 3125550198, 2025550143], "phone numbers"),
        ("mobile_no", ["+447700900123", "+447700900456"], "phone numbers"),
        ("Account Number", [48213377, 10293847, 48213377], "identifiers"),
        ("InvoiceNo", [536365, 536365, "C536379", 536366], "identifiers"),
        ("Invoice", [489434, 489434, 489435], "identifiers"),
        ("Order #", [1001, 1001, 1002], "identifiers"),
        ("SKU", [40012, 40012, 51877], "identifiers"),
        ("CustomerID", ["17850.0", "17850.0", "", "13047.0"], "identifiers"),
        ("store_id", [3, 1, 3, 2], "identifiers"),
        ("country code", [44, 1, 44], "codes"),
        ("branch", ["00501", "10001", "00501"], "codes with leading zeros"),
    ],
)
def test_codes_are_left_out(name, cells, content):
    table = parse_text(add_measurement(name, cells))
    assert (table.columns, table.notes) == (("x",), (f"Left out {name!r} ({content}).",))


def test_code_column_can_be_selected():
    assert parse_text(add_measurement("zip", ["02134", "10001"]), "zip").values.tolist() == [[2134], [10001]]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("phone", [35, 120, 0, 35]),
        ("Invoice", [120, 4500, 38000]),
        ("invoice", [12000.5, 45000.25]),
        ("Account Balance", [48213, 10293, 48213]),
        ("zip", [0.5, 3.25]),
        ("lines of code", [1200, 340, 1200]),
        ("Reynolds number", [20000, 45000, 20000]),
        ("number of orders", [120, 450, 120]),
        ("pipe ID (mm)", [100, 150, 100]),
        ("sales to date", [45296, 31000, 52000]),
        ("uric acid", [310, 420, 310]),
        ("wind direction", ["005", "270", "090"]),
        ("population", [95608, 95758, 95608]),
        ("cell number", [1200000, 4500000, 1200000]),
        ("lot", [12000, 45000, 12000]),
        ("index", [101, 99, 101]),
    ],
)
def test_measurements_are_kept_whatever_their_name(name, cells):
    assert parse_text(add_measurement(name, cells)).columns == (name, "x")


def test_invalid_cell_among_fractions_is_reported_whatever_the_name():
    with pytest.raises(ValueError, match="'1O' is not a number"):
        parse_text(add_measurement("id", [1.5, 2.5, "1O"]))


@pytest.mark.parametrize("corner", [None, "Sample", ""])
@pytest.mark.parametrize(
    "names",
    [
        np.arange(9) * 50 + 450.5,
        np.arange(4000, 3982, -2),
        np.geomspace(0.1, 0.9, 9).round(4),
        [412, 443, 490, 510, 560, 620, 665, 681, 709],
        [1990, 2000, 2005, 2010, 2015, 2016, 2017, 2018, 2019],
    ],
)
def test_numeric_header_is_recognized(names, corner):
    rows = [list(names), *SPECTRA.tolist()]
    if corner is not None:
        rows = [[f"S{i}" if i else corner, *row] for i, row in enumerate(rows)]
    table = parse_text(format_rows(rows))
    assert table.columns == tuple(map(str, names))
    assert_array_equal(table.values, SPECTRA)


def test_ambiguous_first_row_names_the_header_option():
    text = format_rows([[2.5, 10, 63], *SPECTRA[:, :3]])
    with pytest.raises(ValueError, match="header=True or header=False") as caught:
        parse_text(text)
    assert "--header or --no-header" in format_message(caught.value)
    assert format_message(pickle.loads(pickle.dumps(caught.value))) == format_message(caught.value)
    assert [len(parse_text(text, header=header)) for header in (True, False)] == [12, 13]


def test_random_headerless_tables_keep_their_first_row():
    rng = np.random.default_rng(1)
    for _ in range(150):
        shape = rng.integers(15, 40), rng.integers(2, 10)
        X = (rng.normal(size=shape) + rng.choice([0, 10]) * np.arange(shape[1])).round(rng.choice([1, 4]))
        assert_array_equal(parse_text(format_rows(X)).values, X)


@pytest.mark.parametrize("preamble", ["zeta,err\n350,10\nrho,err\n2500,10\n", "Run 7\ngain,offset\n3,1\n\n"])
def test_settings_above_the_table_are_skipped(preamble):
    table = parse_text(preamble + format_rows([("x", "y"), *SPECTRA[:, :2]]))
    assert table.columns == ("x", "y") and "above the table" in table.notes[0]
    assert_array_equal(table.values, SPECTRA[:, :2])


@pytest.mark.parametrize("preamble", ["a,b\n1,2\n3,4\n", "a,b\n1,2\n3,4\n\n"])
def test_two_tables_name_the_skip_option(preamble):
    text, line_count = preamble + format_rows([("x", "y"), *SPECTRA[:, :2]]), preamble.count("\n")
    with pytest.raises(ValueError, match=f"skip={line_count}"):
        parse_text(text)
    assert_array_equal(parse_text(text, skip=line_count).values, SPECTRA[:, :2])


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ("Рост", "Вес")),
        ("cp1251", ("Температура, °C", "Давление")),
        ("cp1250", ("Długość", "Szerokość")),
        ("cp1250", ("Délka křídla", "Šířka")),
        ("cp1252", ("Længde", "Højde")),
        ("cp1252", ("Area m²", "Price £")),
        ("cp932", ("身長", "体重")),
        ("gb18030", ("温度", "湿度")),
        ("big5", ("身高", "體重")),
        ("euc-kr", ("온도", "습도")),
    ],
)
def test_legacy_encodings_are_detected_and_named(encoding, names):
    table = read_table(io.BytesIO(format_rows([names, *SPECTRA[:, :2]], ";").encode(encoding)))
    assert table.columns == names
    assert table.notes[0].startswith("Read the text as ")

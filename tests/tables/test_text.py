"""Text files as people save and type them."""

import numpy as np
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal

from gaussmix.io.tables import parse_text, read_table

NAN = np.nan
XY = [[1.5, 20], [2.25, -3], [1234.5, 7]]

SAME_TABLE = {
    "commas": "x,y\n1.5,20\n2.25,-3\n1234.5,7\n",
    "no final line end": "x,y\n1.5,20\n2.25,-3\n1234.5,7",
    "windows": "x,y\r\n1.5,20\r\n2.25,-3\r\n1234.5,7\r\n",
    "old mac": "x,y\r1.5,20\r2.25,-3\r1234.5,7\r",
    "doubled carriage returns": "x,y\r\r\n1.5,20\r\r\n2.25,-3\r\r\n1234.5,7\r\r\n",
    "semicolons": "x;y\n1.5;20\n2.25;-3\n1234.5;7\n",
    "tabs": "x\ty\n1.5\t20\n2.25\t-3\n1234.5\t7\n",
    "uneven tabs": "x\ty\n1.5\t\t20\n2.25\t-3\n1234.5\t\t7\n",
    "aligned": "      x   y\n    1.5  20\n   2.25  -3  \n 1234.5   7\n",
    "markdown": "| x | y |\n|---|--:|\n| 1.5 | 20 |\n| 2.25 | -3 |\n| 1234.5 | 7 |\n",
    "fenced": "```csv\nx,y\n1.5,20\n2.25,-3\n1234.5,7\n```\n",
    "decimal commas": "x;y\n1,5;20\n2,25;-3\n1234,5;7\n",
    "decimal commas and tabs": "x\ty\n1,5\t20\n2,25\t-3\n1234,5\t7\n",
    "decimal commas and spaces": "x y\n1,5 20\n2,25 -3\n1234,5 7\n",
    "quoted decimal commas": 'x,y\n"1,5",20\n"2,25",-3\n"1234,5",7\n',
    "thousands commas": 'x,y\n1.5,20\n2.25,-3\n"1,234.5",7\n',
    "thousands points": "x;y\n1,5;20\n2,25;-3\n1.234,5;7\n",
    "thousands spaces": "x;y\n1,5;20\n2,25;-3\n1\u00a0234,5;7\n",
    "thousands apostrophes": "x;y\n1.5;20\n2.25;-3\n1'234.5;7\n",
    "sep line": "sep=;\nx;y\n1,5;20\n2,25;-3\n1234,5;7\n",
    "comments": '# a 5" nail, 2020\nx,y\n1.5,20\n# 9,9\n#8,8\n2.25,-3\n% "note\n1234.5,7\n# end\n',
    "header in a comment": "# made today\n# x y\n1.5 20\n2.25 -3\n1234.5 7\n",
    "title": "Results, spring 2020\n\nx,y\n1.5,20\n2.25,-3\n1234.5,7\n",
    "padded title": "Results,\n,\nx,y\n1.5,20\n2.25,-3\n1234.5,7\n",
    "title over aligned columns": "Run 7 of 12\nx y\n1.5 20\n2.25 -3\n1234.5 7\n",
    "export details": "Instrument,ABC\nRuns,3\n\nx,y\n1.5,20\n2.25,-3\n1234.5,7\n",
    "group names": "Inputs,Outputs\nx,y\n1.5,20\n2.25,-3\n1234.5,7\n",
    "units row": "x,y\nmm,kg\n1.5,20\n2.25,-3\n1234.5,7\n",
    "blank rows": "\n\nx,y\n\n1.5,20\n,\n2.25,-3\n  \n1234.5,7\n,\n,\n\n",
    "padded cells": " x , y \n 1.5 , 20 \n2.25\u00a0,\t-3\n1234.5 ,7\n",
    "spaces before quotes": '"x", "y"\n"1.5", "20"\n"2.25", "-3"\n"1,234.5", "7"\n',
    "trailing separator": "x,y,\n1.5,20,\n2.25,-3,\n1234.5,7,\n",
    "trailing separator in the rows": "x,y\n1.5,20,\n2.25,-3,\n1234.5,7,\n",
    "trailing separator in the header": "x,y,\n1.5,20\n2.25,-3\n1234.5,7\n",
    "trailing separator now and then": "x,y\n1.5,20,\n2.25,-3\n1234.5,7,,\n",
    "totals": "x,y\n1.5,20\n2.25,-3\n1234.5,7\nTotal,24\n",
    "labelled summaries": "name,x,y\na,1.5,20\nb,2.25,-3\nc,1234.5,7\n,,\nMean,412.75,8\nSD,711,11\n",
    "footnote": "x,y\n1.5,20\n2.25,-3\n1234.5,7\n\nSource: the survey, 2020, table 4\n",
    "padded footnote": "x,y\n1.5,20\n2.25,-3\n1234.5,7\n,\nSource: the survey,\n",
    "other ways to type": "x,y\n１.５,+20\n225e-2,−3\n1.2345D+03,7.\n",
    "money": 'x,y\n$1.50,20 €\n$2.25,-3 €\n"$1,234.50",7 €\n',
    "brackets for losses": "x,y\n1.5,20\n2.25,(3)\n1234.5,7\n",
    "units in cells": "x,y\n1.5 mm,2000%\n2.25mm,(300%)\n1234.5 mm,700 %\n",
    "pandas index": ",x,y\n0,1.5,20\n1,2.25,-3\n2,1234.5,7\n",
    "pandas index saved twice": "Unnamed: 0,x,y\n5,1.5,20\n9,2.25,-3\n2,1234.5,7\n",
    "R table": '"x" "y"\n"1" 1.5 20\n"2" 2.25 -3\n"3" 1234.5 7\n',
    "pandas printout": "        x   y\n0     1.5  20\n1    2.25  -3\n2  1234.5   7\n",
    "aligned phrases": "city      x       y\nNew York  1.5     20\nLa Paz    2.25    -3\nRome      1234.5  7\n",
    "text and dates": 'day,x,note,y\n2020-01-02,1.5,"a, ""b""\nc",20\n2020-01-03,2.25,d,-3\n2020-01-04,1234.5,,7\n',
    "inch marks": 'x,size,y\n1.5,big 5" nail,20\n2.25,pin,-3\n1234.5,pin,7\n',
    "rows named like comments": "tag,x,y\n#12,1.5,20\n#13,2.25,-3\n#14,1234.5,7\n",
    "one row named like a comment": "colour,x,y\n#ff0000,1.5,20\nred,2.25,-3\nblue,1234.5,7\n",
    "a column named #": "#,x,y\n1,1.5,20\n2,2.25,-3\n3,1234.5,7\n",
    "identifiers": "patient_id,x,y\n907,1.5,20\n13,2.25,-3\n551,1234.5,7\n",
    "dates as numbers": "date,x,y\n20200131,1.5,20\n20200131,2.25,-3\n20200201,1234.5,7\n",
    "a category called average": "grade,x,y\naverage,1.5,20\ngood,2.25,-3\naverage,1234.5,7\n",
    "a named column with no values": "x,remarks,y\n1.5,,20\n2.25,,-3\n1234.5,,7\n",
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_reads_the_same_table(text):
    table = parse_text(text)
    assert table.columns == ("x", "y")
    assert_array_equal(table.values, XY)
    assert len(table.original) == 3


@pytest.mark.parametrize(
    ("text", "columns", "values"),
    [
        ("1.5,20\n2,3\n", ("column1", "column2"), [[1.5, 20], [2, 3]]),
        ("10,20\n2,3\n", ("column1", "column2"), [[10, 20], [2, 3]]),
        ("10 200\n2 300\n", ("column1", "column2"), [[10, 200], [2, 300]]),
        ("a 1.5 u\nb 2 v\n", ("column2",), [[1.5], [2]]),
        ("Title\n1.5,20\n2.5,3\n", ("column1", "column2"), [[1.5, 20], [2.5, 3]]),
        ("NA,NA\n1.5,?\n2,3\n", ("column1", "column2"), [[NAN, NAN], [1.5, NAN], [2, 3]]),
        ("4.5\n", ("column1",), [[4.5]]),
        ("x,y\n1,2\n", ("x", "y"), [[1, 2]]),
        ("body mass\n1.5\n2\n", ("body mass",), [[1.5], [2]]),
        ("Galaxy speeds\nv\n1.5\n2\n", ("v",), [[1.5], [2]]),
        ("x\n1,5\n2,25\n2,5\n", ("x",), [[1.5], [2.25], [2.5]]),
        ("x\n1,5\n2,25\n3,5\n", ("x",), [[1.5], [2.25], [3.5]]),
        ("1,5\n2,05\n", ("column1",), [[1.5], [2.05]]),
        ("1,5\n2\n3,5\n", ("column1",), [[1.5], [2], [3.5]]),
        ('x\n"1,234"\n567\n', ("x",), [[1234], [567]]),
        ("x;y\n1,234;2\n2,345;3\n", ("x", "y"), [[1.234, 2], [2.345, 3]]),
        ("x;y\n1.234;2,5\n2.345;3\n", ("x", "y"), [[1234, 2.5], [2345, 3]]),
        ("x\ty\n1,234\t2.5\n2,345\t3\n", ("x", "y"), [[1234, 2.5], [2345, 3]]),
        ("Mass, kg;Height, m\n1,5;2,5\n3,5;4,5\n", ("Mass, kg", "Height, m"), [[1.5, 2.5], [3.5, 4.5]]),
        ("name,x\nLot 1000 A,2\nLot 2000 B,3\n", ("x",), [[2], [3]]),
        ("sepal length  petal width\n1.5  2\n3  4\n", ("sepal length", "petal width"), [[1.5, 2], [3, 4]]),
        ("x\ty\tz\n1\t\t3\n\t5\t6\n7\t8\t\n", ("x", "y", "z"), [[1, NAN, 3], [NAN, 5, 6], [7, 8, NAN]]),
        ("land,2019,2020\nA,15,7\nB,3,4\n", ("2019", "2020"), [[15, 7], [3, 4]]),
        (",0,1\n0,1.5,2\n1,3,4\n", ("0", "1"), [[1.5, 2], [3, 4]]),
        ("0,1,2\n" + "0.5,1.5,2.5\n" * 5, ("0", "1", "2"), [[0.5, 1.5, 2.5]] * 5),
        ("x,x,\n1.5,2,3.5\n4,5,6\n", ("x", "x_2", "column3"), [[1.5, 2, 3.5], [4, 5, 6]]),
        ('"mass\n(kg)",Na\n1.5,2\n', ("mass (kg)", "Na"), [[1.5, 2]]),
        ("x,y\n#N/A,2\n3,4\n", ("x", "y"), [[NAN, 2], [3, 4]]),
        ("name,x\nAda King Lovelace,1\nJohn von Neumann,\n", ("x",), [[1], [NAN]]),
        ("n\n" + "".join(f"{i}\n" for i in range(20)), ("n",), [[i] for i in range(20)]),
    ],
)
def test_reads(text, columns, values):
    table = parse_text(text)
    assert table.columns == columns
    assert_array_equal(table.values, values)


@pytest.mark.parametrize("mark", ["", "NA", "n/a", "NaN", "null", "None", "?", ".", "-", "***", "#DIV/0!", " NA "])
def test_missing_marks(mark):
    assert_array_equal(parse_text(f"x,y\n1.5,{mark}\n{mark},2\n").values, [[1.5, NAN], [NAN, 2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (",,\n,,\n", "no rows"),
        ("x,y\n", "no rows"),
        ("x,y\na,b\nc,d\n", r"no column of numbers.*'x', 'y' \(text\)"),
        ("x,y\n1,2\n\n# c\n3,oops\n5,6\n", r"'y', data row 2 \(line 5\): 'oops' is not a number"),
        ("x,y\n3,oops\n5,6\n7,8\n", r"'y', data row 1 \(line 2\): 'oops'"),
        ("3.5,oops\n5,6\n7,8\n", r"'column2', data row 1 \(line 1\): 'oops'"),
        ("x\noops\n5\n7\n", r"data row 1 \(line 2\): 'oops'"),
        ("x\n5\n7\noops\n", r"data row 3 \(line 4\): 'oops'"),
        ("body mass\nabout 3\n5\n7\n", r"data row 1 \(line 2\): 'about 3'"),
        ("x,y\n1,2\n3,4\noops,6\n", r"data row 3 \(line 4\): 'oops'"),
        ("x,y\n1,2\n3,4\nx,y\n5,6\n", r"data row 3 \(line 4\): 'x'"),
        ('t,y\n"a\nb",2\nc,4\nd,1O\n', r"data row 3 \(line 5\): '1O'"),
        ("x,y\n1,10²\n3,4\n5,6\n", "'10²' is not a number"),
        ("x,y\n1,5k\n3,7k\n5,300\n", r"line 4\): '300' is not a number in 'k'"),
        ("x,y\n1,5 mm\n3,7 mm\n5,3 cm\n", "'3 cm' is not a number in 'mm'"),
        ("x,y\n1,2\n3,-inf\n", r"'y', data row 2 \(line 3\): the value is infinite"),
        ("x;y\n1,5;2\n2,5;3\n3.5;4\n", r"line 4\): '3.5' does not fit a column with a decimal comma"),
        ("x\ty\n1,234\t2\n2,345\t3\n", r"'1,234' could be 1234 or 1.234.*decimal='point'"),
        ("x;y\n1.234;2\n950;3\n", r"'1.234' could be 1234 or 1.234.*decimal='point'"),
        ("12,5\n7,3\n" * 10, "one number or two.*decimal='comma' or separator='comma'"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", r"Line 1 names 2 columns, but the rows below it have 4"),
        ("x,y\n1,2\n3,4\n1,234,5\n6,7\n", "Line 4 has 3 cells"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "Line 4 has 2 cells"),
        ("t x y\na 1 2\nb 3 4\nc 5\n", "Line 4 has 2 cells"),
        ("1,2\n1,2,3\n4,5,6\n7,8,9\n", "Line 1 has 2 cells"),
        ('x,t\n1,a\n2,"b\n3,c\n4,d\n', "Line 3 opens a quote"),
        ("x,y\n1,2\n3,4\n5,\x1b[2J\n", r"'\\x1b\[2J' is not a number"),
    ],
)
def test_names_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_text(text)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("x\ty\n1,234\t2\n", {"decimal": "point"}, [[1234, 2]]),
        ("x\ty\n1,234\t2\n", {"decimal": ","}, [[1.234, 2]]),
        ("x:y\n1:2\n", {"separator": ":"}, [[1, 2]]),
        ("1,5\n2,5\n", {"separator": "none"}, [[1.5], [2.5]]),
        ("1,5\n2,5\n", {"decimal": "comma"}, [[1.5], [2.5]]),
        ("x\n1,500\n2,500\n", {"decimal": "point"}, [[1500], [2500]]),
        ("5,3\n1,2\n", {"header": True}, [[1, 2]]),
        ("2019,2020\n1,2\n", {"header": False}, [[2019, 2020], [1, 2]]),
        ("7,7\nx,y\n1,2\n", {"skip": 1}, [[1, 2]]),
        ("x,y\nn.d.,-999.0\n1,2\n", {"missing": ["N.D.", -999]}, [[NAN, NAN], [1, 2]]),
        ("x,y\ninf,1\n1,2\n", {"missing": "inf"}, [[NAN, 1], [1, 2]]),
        ("x,y\n1,oops\n2,3\n", {"exclude": "y"}, [[1], [2]]),
    ],
)
def test_options(text, options, values):
    assert_array_equal(parse_text(text, **options).values, values)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("names", [("Variété", "NG/m²"), ("Größe", "Preis €"), ("°C", "µg"), ("año", "x")])
def test_encodings(tmp_path, encoding, names):
    path = tmp_path / "DATA.CSV"
    path.write_bytes((";".join(names) + "\r\n1,5;20\r\n2,25;-3\r\n1234,5;7\r\n").encode(encoding))
    table = read_table(path)
    assert table.columns == names
    assert_array_equal(table.values, XY)


def test_another_encoding_can_be_named(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes("身長,体重\n1,2\n".encode("shift_jis"))
    assert read_table(path, encoding="shift_jis").columns == ("身長", "体重")


def test_an_unlabelled_row_of_totals_is_left_out():
    rows = np.random.default_rng(0).uniform(1, 9, (30, 2)).round(2)
    table = parse_text("x,y\n" + "".join(f"{x:.2f},{y:.2f}\n" for x, y in [*rows, rows.sum(axis=0)]))
    assert_array_equal(table.values, rows)
    assert "totals" in table.notes[0]


def test_original_keeps_cells_as_written():
    table = parse_text("code,x,\nA007,1.50,\n,,\n=B1,NA,\n")
    assert table.original.to_pydict() == {"code": ["A007", "=B1"], "x": ["1.50", "NA"]}


@pytest.mark.filterwarnings("error")
def test_infinities_in_a_longer_table_raise_with_no_warning():
    with pytest.raises(ValueError, match=r"line 2.*infinite"):
        parse_text("x,y\ninf,1\n-inf,inf\n" + "1.5,2\n" * 10)


def test_arrow_threads_hold_no_python_bytes(monkeypatch):
    """A thread that frees them during the interpreter's shutdown hangs the process."""
    inputs, read_csv = [], pyarrow.csv.read_csv
    monkeypatch.setattr(pyarrow.csv, "read_csv", lambda data, *options: inputs.append(data) or read_csv(data, *options))
    parse_text("x,y\n1.5,2\n3,4\n")
    assert inputs and all(data.is_mutable for data in inputs)  # a view of bytes is immutable

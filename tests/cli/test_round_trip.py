"""Labelled output keeps every input cell."""

import codecs
import csv
import datetime
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

SUFFIXES = ["csv", "xlsx", "parquet"]
quick = settings(
    max_examples=25, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)

INTEGERS = st.integers(-(10**22), 10**22).map(str) | st.integers(10**12, 2**63 - 1).map(str)
FLOATS = st.floats(-1e30, 1e30).map(repr)
DECIMALS = st.decimals(-(10**8), 10**8, places=14).map("{:f}".format)
CODES = st.from_regex(r"0[0-9]{1,4}|[0-9]\.[0-9]0|\+[0-9]{9}|1E[0-9]", fullmatch=True)
WORDS = st.text('ab é身,;"\n', max_size=5).map("w{}w".format)


def read_columns(path):
    """Read an output with libraries other than those that wrote it, where there is one."""
    if path.endswith(".parquet"):
        return pq.read_table(path).to_pydict()
    if path.endswith(".xlsx"):
        rows = list(openpyxl.load_workbook(path).active.values)
    else:
        with open(path, encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))
    return {name: cells for name, *cells in zip(*rows, strict=True)}


def make_column(*strategies):
    return st.one_of(st.lists(cells, min_size=3, max_size=3) for cells in (*strategies, st.one_of(strategies)))


@pytest.mark.parametrize("suffix", SUFFIXES)
@quick
@given(fitted=make_column(INTEGERS, FLOATS, DECIMALS), carried=make_column(INTEGERS, FLOATS, DECIMALS, CODES, WORDS))
def test_text_cells_round_trip(gaussmix, mixture, suffix, fitted, carried):
    with open("in.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("x", "y", "other"), *zip(fitted, [0.5] * 3, carried, strict=True)])
    assert gaussmix(f"predict model.json in.csv -o out.{suffix}").status == 0
    output = read_columns(f"out.{suffix}")
    for expected, actual in zip(fitted, output["x"], strict=True):
        decimal_places = len(expected.partition(".")[2])
        assert actual == expected or Decimal(expected) in (
            Decimal(str(actual)),
            Decimal(f"{actual:.{decimal_places}f}"),
        )
    for expected, actual in zip(carried, output["other"], strict=True):
        if isinstance(actual, str):
            assert actual == expected
        else:
            assert Decimal(str(actual)) == Decimal(expected)
            assert not expected.startswith(("+", "00", "1E")) and (
                expected[-1] != "0" or float(expected) % 1 == 0 or "e" in expected
            )


@pytest.mark.parametrize("suffix", SUFFIXES)
@quick
@given(
    integer=st.integers(-(2**63), 2**63 - 1),
    number=st.floats(allow_nan=False, allow_infinity=False),
    decimal=st.decimals(-(10**20), 10**20, places=4),
    date=st.dates(datetime.date(1, 1, 1)),
    nanoseconds=st.integers(-(10**18), 10**18) | st.integers(-(10**9), 10**9).map(lambda seconds: seconds * 10**9),
)
def test_typed_cells_round_trip(gaussmix, mixture, suffix, integer, number, decimal, date, nanoseconds):
    columns = {"x": [0.5], "y": [1.5], "integer": [integer], "number": [number], "date": [date]}
    columns["decimal"] = pa.array([decimal], pa.decimal128(38, 4))
    columns["time"] = pa.array([nanoseconds], pa.timestamp("ns"))
    columns["duration"] = pa.array([nanoseconds], pa.duration("ns"))
    pq.write_table(pa.table(columns), "in.parquet")
    assert gaussmix(f"predict model.json in.parquet -o out.{suffix}").status == 0
    row = {name: cells[0] for name, cells in read_columns(f"out.{suffix}").items()}
    assert (int(row["integer"]), float(row["number"]), Decimal(str(row["decimal"]))) == (integer, number, decimal)
    assert str(row["date"])[:10] == date.isoformat()
    assert (pd.Timestamp(row["time"]), pd.Timedelta(row["duration"])) == (
        pd.Timestamp(nanoseconds),
        pd.Timedelta(nanoseconds),
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_workbook_cells_are_kept(gaussmix, mixture, suffix):
    workbook = openpyxl.Workbook()
    workbook.active.append(["x", "y", "barcode", "mixed", "duration", "time", "text"])
    duration, time = datetime.timedelta(hours=26, seconds=3), datetime.time(7, 30)
    workbook.active.append([0.5, 1, 4006381333931, 12, duration, time, "1.10"])
    workbook.active.append([1.5, 2, 4006381333948, "#DIV/0!", datetime.timedelta(0), time, "007"])
    workbook.save("in.xlsx")
    assert gaussmix(f"predict model.json in.xlsx -o out.{suffix}").status == 0
    output = read_columns(f"out.{suffix}")
    assert list(map(str, output["barcode"])) == ["4006381333931", "4006381333948"]
    assert output["mixed"] == [12 if suffix == "xlsx" else "12", "#DIV/0!"]
    assert list(map(pd.Timedelta, output["duration"])) == [duration, datetime.timedelta(0)]
    assert (str(output["time"][0])[:8], output["text"]) == ("07:30:00", ["1.10", "007"])


@pytest.mark.parametrize("label", ["Total", None])
def test_workbook_keeps_its_number_formats_and_the_types_above_a_totals_row(gaussmix, mixture, label):
    workbook, date = openpyxl.Workbook(), datetime.datetime(2026, 3, 1)
    sheet, formats = workbook.create_sheet("Sales"), ["yyyy-mm-dd", '"$"#,##0.00', "0%", "00000"]
    sheet["B2"] = "Sales"
    sheet.append([None, "date", "x", "y", "zip", "price"])
    for currency in "$€" * 5:
        sheet.append([None, date, 1.5, 0.25, 501, 3])
        for cell, code in zip(sheet[sheet.max_row][1:], [*formats, f'"{currency}"0'], strict=True):
            cell.number_format = code
    sheet.append([None, label, 15, 2.5])
    workbook.save("in.xlsx")
    assert gaussmix("predict model.json in.xlsx -o out.xlsx").status == 0
    *_, last_row = openpyxl.load_workbook("out.xlsx").active.iter_rows(max_col=5)
    assert [cell.value for cell in last_row] == [date, 1.5, 0.25, 501, 3]
    assert [cell.number_format for cell in last_row] == [*formats, "General"]


def test_notation_of_measurements_is_kept(gaussmix, mixture):
    Path("in.csv").write_text("x;y\n1,10;5,2%\n1.234,50;7%\nn.d.;-1%\n-999,00;0%\n")
    for suffix in SUFFIXES:
        assert gaussmix(f"predict model.json in.csv --missing n.d. --missing -999 -o out.{suffix}").status == 0
        assert read_columns(f"out.{suffix}")["y"] == ["5,2%", "7%", "-1%", "0%"]
    assert read_columns("out.csv")["x"] == ["1.10", "1234.50", "n.d.", "-999.00"]
    assert read_columns("out.xlsx")["x"] == [1.1, 1234.5, "n.d.", -999]
    assert read_columns("out.parquet")["x"] == [1.1, 1234.5, None, -999]
    assert openpyxl.load_workbook("out.xlsx").active["A2"].number_format == "0.00"


def test_nanosecond_timestamps_need_no_pandas(mixture):
    times = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))
    nested = pa.ListArray.from_arrays([0, 1], times)
    columns = {"x": [0.5], "y": [1.5], "t": times, "utc": times.cast(pa.timestamp("ns", "UTC")), "list": nested}
    pq.write_table(pa.table(columns), "in.parquet")
    script = (
        "import sys; sys.modules['pandas'] = None; from gaussmix.cli import main\n"
        "for out in sys.argv[1:]: assert main(['predict', 'model.json', 'in.parquet', '-o', out]) == 0"
    )
    subprocess.run([sys.executable, "-c", script, "out.csv", "out.xlsx"], check=True)
    for path in ("out.csv", "out.xlsx"):
        output = read_columns(path)
        assert (output["t"], output["utc"]) == (["2023-11-14 22:13:20.123456789"], ["2023-11-14 22:13:20.123456789Z"])
        assert ".123456789" in output["list"][0]


@pytest.mark.parametrize(("encoding", "expected"), [("utf-8", False), ("utf-8-sig", True), ("utf-16", True)])
def test_csv_output_keeps_the_byte_order_mark(gaussmix, mixture, X, encoding, expected):
    Path("in.csv").write_text(Path("data.csv").read_text(), encoding=encoding)
    for line in ("predict model.json in.csv -o out.csv", "fit in.csv -k 1 --covariance diag --labels out.csv"):
        assert gaussmix(line).status == 0
        assert Path("out.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"name") == expected

"""Workbooks, Parquet, npy, streams, and the public files."""

import datetime
import decimal
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import get_shared_path

from gaussmix.io.tables import read_table

X = np.random.default_rng(0).normal(size=(12, 3)).round(6)
MESSY = [
    "azodyn.csv",
    "concrete_bom.csv",
    "ecoli.data",
    "gistemp.csv",
    "ozoneNA.csv",
    "real_estate.xlsx",
    "seeds_dataset.txt",
    "water-treatment.data",
]


@pytest.mark.parametrize("name", MESSY)
def test_messy_files(name):
    expected = json.loads(get_shared_path("data/messy/expected.json").read_text(encoding="utf-8"))[name]
    table = read_table(get_shared_path(f"data/messy/{name}"))
    assert (len(table), table.original.num_columns) == (expected["rows"], expected["columns"])
    assert (table.has_header, np.isnan(table.values).sum()) == (expected["has_header"], expected["missing_cells"])
    means = dict(zip(table.columns, np.nanmean(table.values, axis=0), strict=True))
    for column in expected["numeric_columns"]:
        name = column["name"] or f"column{column['position'] + 1}"
        if name in means or not column["id_or_code"]:
            assert_allclose(means.pop(name), column["mean"], rtol=1e-9)
    assert not means


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_a_sheet_with_a_title_an_offset_dates_and_totals(tmp_path):
    day = datetime.date(2024, 5, 1)
    rows = [[None, i + 1, day, i % 2 == 0, *row] for i, row in enumerate(X.tolist())]
    header = [None, "No.", "day", "ok", "a", "b", "c"]
    table = read_table(
        write_workbook(
            tmp_path / "T.XLSX", S=[[], [None, "Survey"], [], header, *rows, [], [None, "Total", None, None, 1, 2, 3]]
        )
    )
    assert table.columns == ("a", "b", "c")
    assert_array_equal(table.values, X)
    assert table.original["day"].to_pylist() == [day] * 12
    assert all(word in " ".join(table.notes) for word in ("Survey", "Total", "row numbers", "dates", "true or false"))


def test_native_numbers_beside_numbers_stored_as_text(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", S=[["x", "y"], [1.234, "NA"], ["2,5", 3], ["1.000,5", "#DIV/0!"]])
    assert_array_equal(read_table(path).values, [[1.234, np.nan], [2.5, 3], [1000.5, np.nan]])


def test_invalid_cell_in_a_sheet_is_located(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", S=[[], ["x", "y"], [1, 2], [3, "oops"], [5, 6]])
    with pytest.raises(ValueError, match=r"t.xlsx: Column 'y', data row 2 \(row 4 of the sheet\): 'oops'"):
        read_table(path)


def test_choice_of_sheet(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", Notes=[["Version", 2]], Empty=[], Data=X.tolist(), More=(2 * X).tolist())
    assert_array_equal(read_table(path).values, X)
    assert "Read the sheet 'Data'" in read_table(path).notes[0]
    for sheet in ("more", "4", 3):
        assert_array_equal(read_table(path, sheet=sheet).values, 2 * X)
    with pytest.raises(ValueError, match=r"no sheet 'Other'. The sheets are 'Notes'"):
        read_table(path, sheet="Other")
    with pytest.raises(ValueError, match="'Empty' is empty"):
        read_table(path, sheet="Empty")


def test_parquet_types(tmp_path):
    columns = {
        "small": pa.array([1, None, 3], pa.int8()),
        "single": pa.array([0.5, 1.5, None], pa.float32()),
        "exact": [decimal.Decimal("1.25"), decimal.Decimal("2.50"), None],
        "typed": pa.array(["1.5", "NA", "2"], pa.large_string()),
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "when": [datetime.datetime(2020, 1, 1)] * 3,
        "list": [[1], [2], []],
        "nothing": pa.nulls(3),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table.columns == ("small", "single", "exact", "typed")
    assert_array_equal(table.values, [[1, 0.5, 1.25, 1.5], [np.nan, 1.5, 2.5, np.nan], [3, np.nan, np.nan, 2]])
    assert table.original.column_names == list(columns)
    with pytest.raises(ValueError, match="'when' holds dates"):
        read_table(tmp_path / "t.parquet", "when")


def test_parquet_from_pandas_loses_its_index_and_keeps_empty_rows(tmp_path):
    pd.DataFrame({"x": [1.5, np.nan, 2]}, index=[7, 3, 90]).to_parquet(tmp_path / "t.pq")
    assert_array_equal(read_table(tmp_path / "t.pq").values, [[1.5], [np.nan], [2]])


@pytest.mark.parametrize(
    "array",
    [
        X,
        np.asfortranarray(X),
        X.astype(">f4"),
        X.astype(np.float16),
        X[:, 0],
        (X * 9).astype(int),
        X > 0,
        np.arange(24).reshape(2, 12).T,
    ],
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "t.npy", array)
    table = read_table(tmp_path / "t.npy")
    assert_array_equal(table.values, array.reshape(12, -1))
    assert_array_equal(table.original[0].to_pylist(), array.reshape(12, -1)[:, 0])


def test_npy_with_named_fields(tmp_path):
    np.save(tmp_path / "t.npy", np.array([("a", 1.5, 7), ("b", 2.5, 3)], [("name", "U3"), ("x", "f8"), ("y", "i2")]))
    table = read_table(tmp_path / "t.npy")
    assert (table.columns, table.values.tolist()) == (("x", "y"), [[1.5, 7], [2.5, 3]])


def save_to_bytes(save, *arguments):
    stream = io.BytesIO()
    save(stream, *arguments)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (save_to_bytes(np.save, np.array([{}, 1], object)), "pickled"),
        (save_to_bytes(np.save, np.zeros((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (save_to_bytes(np.save, X + 1j), "complex128"),
        (save_to_bytes(np.save, X)[:-8], "truncated"),
        (save_to_bytes(np.save, X)[:20], "damaged"),
        (save_to_bytes(np.save, np.zeros((0, 2))), "no rows"),
        (save_to_bytes(np.save, np.array([[1, 2], [3, np.inf]])), "'column2', row 2: the value is infinite"),
        (save_to_bytes(np.savez, X, X), "holds 'arr_0.npy', 'arr_1.npy', not a single table"),
        (save_to_bytes(lambda stream: pq.write_table(pa.table({"x": [1]}), stream))[:-9], "damaged or truncated"),
        (gzip.compress(b"x\n1\n")[:-9], "gzip file is damaged"),
        (b"\x89PNG\r\n\x1a\n" + np.random.default_rng(0).bytes(3000), "an image"),
        (np.random.default_rng(0).bytes(3000), "not text"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\x80\x04\x95", "pickle, which is never loaded"),
        (b"SQLite format 3\0", "SQLite"),
        (b"<!DOCTYPE html><table>", "HTML"),
        (save_to_bytes(lambda stream: pd.DataFrame(X).to_feather(stream)), "Feather"),
        (save_to_bytes(lambda stream: pd.DataFrame(X, columns=list("abc")).to_stata(stream)), "Stata"),
        ("x,y\n1,2\n".encode("utf-16-le"), "encoding='utf-16-le'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_input_names_the_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read_table(io.BytesIO(content))


def test_open_files(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes("année,y\n1,2\n".encode("cp1252"))
    with path.open("rb") as binary, path.open(encoding="cp1252") as text:
        assert read_table(binary).columns == read_table(text).columns == ("année", "y")

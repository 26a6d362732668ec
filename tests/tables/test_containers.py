"""Compressed files, JSON, ARFF and directories of Parquet parts."""

import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gaussmix.io.tables import open_chunks, parse_text, read_table

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)).round(4), columns=["x", "y"])
ARFF_HEADER = "% a comment\n@RELATION t\n\n@ATTRIBUTE x REAL\n@attribute\t'y'\tnumeric\n@DATA\n"


def make_zip(data, **other_members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {"data/t": data, "__MACOSX/._t": b"", "README.txt": b"Text", **other_members}.items():
            archive.writestr(name, content)
    return stream.getvalue()


def encode_frame(format_name):
    stream = io.BytesIO()
    match format_name:
        case "csv":
            FRAME.to_csv(stream, index=False)
        case "jsonl":
            FRAME.to_json(stream, orient="records", lines=True)
        case "json":
            FRAME.to_json(stream, orient="records", indent=2)
        case "arff":
            stream.write((ARFF_HEADER + FRAME.to_csv(index=False, header=False)).encode())
        case "parquet":
            FRAME.to_parquet(stream)
        case "xlsx":
            FRAME.to_excel(stream, index=False)
        case "npy":
            np.save(stream, FRAME.to_numpy())
    return stream.getvalue()


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, make_zip]


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
@pytest.mark.parametrize("format_name", ["csv", "jsonl", "json", "arff", "parquet", "xlsx", "npy"])
def test_every_format_in_every_container(tiny_blocks, tmp_path, format_name, compress):
    path = tmp_path / "table"
    path.write_bytes(compress(encode_frame(format_name)))
    assert_array_equal(read_table(path).values, FRAME)
    with open_chunks(path) as chunks:
        assert_array_equal(np.concatenate(list(chunks)), FRAME)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_truncated_archive_is_rejected(compress):
    with pytest.raises(ValueError, match="damaged or truncated"):
        read_table(io.BytesIO(compress(encode_frame("csv"))[:-30]))


def test_zip_of_several_tables_lists_them():
    with pytest.raises(ValueError, match=r"'data/t', .*'other', not a single table"):
        read_table(io.BytesIO(make_zip(b"x\n1\n", other=b"y\n2\n")))


@pytest.mark.parametrize("text", ['```json\n[{"x": 1},\n{"x": 2}]\n```', '// export\n{"x": 1}\n# note\n{"x": 2}'])
def test_json_comments_and_code_fences_are_skipped(text):
    assert parse_text(text).values.tolist() == [[1], [2]]


def test_json_keeps_literals_late_keys_and_nested_values():
    table = parse_text(
        '{"x": 1.10, "id": 12345678901234567891, "tags": [1.50, "é"], "at": {"lat": 3}}\n\n'
        '{"x": null, "day": "2024-05-01", "ok": true, "at": {"lat": 4.5}}\n'
    )
    assert table.columns == ("x", "at.lat")
    assert_array_equal(table.values, [[1.1, 3], [np.nan, 4.5]])
    assert table.original.to_pydict() == {
        "x": ["1.10", None],
        "id": ["12345678901234567891", None],
        "tags": ['[1.50, "é"]', None],
        "at.lat": ["3", "4.5"],
        "day": [None, "2024-05-01"],
        "ok": [None, "true"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FRAME.to_json(), "not a table of records"),
        (FRAME.to_json(orient="split", indent=1), "not a table of records"),
        (FRAME.to_json(orient="values"), "not a table of records"),
        ('{"x": 1}\n{"x": 2\n', "Line 2, character 8 is not valid JSON"),
        ('{"x": 1}\n{"x": 2}\n{"x": "oops"}\n', "'x', row 3: 'oops'"),
        ("[]", "no rows"),
        ("[" * 100_000, "JSON"),
        (ARFF_HEADER + "1,2\n3\n", "ARFF file is invalid"),
        ("@relation t\n@attribute x wrong\n@data\n1\n", "ARFF file is invalid.*line 2"),
    ],
    ids=range(9),
)
def test_invalid_records_are_rejected(text, message):
    with pytest.raises(ValueError, match=message):
        parse_text(text)


def test_arff_strings_dates_missing_values_and_sparse_rows():
    table = parse_text(
        "@relation t\n@attribute 'body mass' real\n@attribute note string\n@attribute day date 'yyyy-MM-dd'\n"
        "@attribute kind {a,b}\n@attribute n integer\n@data\n"
        "1.50,'x, y',2024-05-01,b,7\n% a comment\n?,z,2024-05-02,a,9\n{0 2.5,1 w,2 2024-05-03}\n"
    )
    assert table.columns == ("body mass", "n")
    assert_array_equal(table.values, [[1.5, 7], [np.nan, 9], [2.5, 0]])
    assert table.original["note"].to_pylist() == ["x, y", "z", "w"]


def test_parquet_parts_are_read_in_natural_order(tmp_path):
    for index in range(12):
        part = FRAME[25 * index : 25 * index + 25]
        part[["y", "x"] if index % 2 else ["x", "y"]].to_parquet(tmp_path / f"part.{index}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert_array_equal(read_table(tmp_path).values, FRAME)
    FRAME[["x"]].to_parquet(tmp_path / "other.parquet")
    with pytest.raises(ValueError, match="other columns"):
        read_table(tmp_path)


def test_partition_keys_are_kept_as_cells(tmp_path):
    FRAME.assign(year=np.repeat([2023, 2024], 150)).to_parquet(tmp_path, partition_cols=["year"])
    table = read_table(tmp_path)
    assert_array_equal(table.values, FRAME)
    assert table.original["year"].to_pylist() == ["2023"] * 150 + ["2024"] * 150


def test_pandas_index_and_periods_are_left_out_with_or_without_pandas(tmp_path):
    frequencies = ["Y", "Q", "Q-MAR", "M", "W", "W-WED", "D"]
    periods = {frequency: pd.period_range("1969-11-20", periods=300, freq=frequency) for frequency in frequencies}
    index = pd.MultiIndex.from_arrays([FRAME.x * 3, np.arange(300) % 7], names=["depth", "plot"])
    FRAME.assign(**periods).set_axis(index).to_parquet(tmp_path / "t.parquet")
    expected = [["x", "y"], {name: list(map(str, values)) for name, values in periods.items()}]
    table = read_table(tmp_path / "t.parquet")
    assert [list(table.columns), table.original.select(frequencies).to_pydict()] == expected
    assert "Left out 'depth', 'plot' (a pandas index)." in table.notes
    assert read_table(tmp_path / "t.parquet", "plot").values.max() == 6
    script = (
        "import json, sys, gaussmix as gm; sys.modules['pandas'] = None; t = gm.read_table(sys.argv[1]);"
        "print(json.dumps([t.columns, t.original.select(sys.argv[2:]).to_pydict()]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "t.parquet", *frequencies])
    assert json.loads(output) == expected


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_npy_3_field_names_are_utf8(tmp_path):
    np.save(tmp_path / "t.npy", np.array([(1.5, 2.5)], [("身長", "f8"), ("рост", "f8")]))
    assert read_table(tmp_path / "t.npy").columns == ("身長", "рост")


@pytest.mark.parametrize("in_place", [False, True])
def test_file_replaced_between_passes_is_rejected(tiny_blocks, tmp_path, in_place):
    path = tmp_path / "t.npy"
    np.save(path, FRAME)
    os.utime(path, (0, 0))
    with open_chunks(path) as chunks:
        list(chunks)
        np.save(path if in_place else tmp_path / "new.npy", -FRAME)
        if not in_place:
            (tmp_path / "new.npy").replace(path)
        with pytest.raises(ValueError, match=r"t\.npy: The file changed"):
            list(chunks)

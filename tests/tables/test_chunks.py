"""Large files, read in blocks: the same values as a small one, and errors that still name the row."""

import csv
import io
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gaussmix.io.tables import open_chunks, read_table

X = np.random.default_rng(0).normal(size=(400, 3))
X[::17, 1] = np.nan


def write_lines(path, lines, encoding="utf-8"):
    path.write_bytes("\n".join(lines).encode(encoding))
    return path


def read_streamed(path, **options):
    with open_chunks(path, **options) as chunks:
        parts = list(chunks)
        assert len(parts) > 1 and chunks.table is None
        assert_array_equal(np.concatenate(list(chunks)), np.concatenate(parts))
        table = read_table(path, **options)
        assert (chunks.columns, chunks.notes, chunks.n_rows) == (table.columns, table.notes, len(table))
    assert_array_equal(np.concatenate(parts), table.values)
    assert len(table.original) == len(table)
    return table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ","), ("   ", ".")])
def test_text(tiny_blocks, tmp_path, separator, decimal, encoding):
    rows = [
        [str(i), '"été\nx"' if i > 300 and separator.strip() else "t", *(str(v).replace(".", decimal) for v in row)]
        for i, row in enumerate(X)
    ]
    lines = [separator.join(row) for row in [["n", "t", "a", "b", "c"], *rows]]
    lines[200:200] = ["# a comment", "", separator * 4]
    assert_array_equal(read_streamed(write_lines(tmp_path / "t.csv", lines, encoding)).values, X)


def test_column_format_inferred_from_later_blocks(tiny_blocks, tmp_path):
    lines = ["late;counts;whole;words;never;x"]
    lines += [
        f"{'' if i < 300 else '2,5'};{min(i, 390)};{7 if i < 350 else '1.234'};{'' if i < 200 else 'w'};;0,5"
        for i in range(400)
    ]
    table = read_streamed(write_lines(tmp_path / "t.csv", lines))
    assert table.columns == ("late", "counts", "whole", "x")
    assert_array_equal(table.values[[0, -1]], [[np.nan, 0, 7, 0.5], [2.5, 390, 1234, 0.5]])


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(np.float32)])
def test_npy(tiny_blocks, tmp_path, array):
    np.save(tmp_path / "t.npy", array)
    assert_array_equal(read_streamed(tmp_path / "t.npy").values, array)
    assert_array_equal(read_streamed(tmp_path / "t.npy", columns="3,1").values, array[:, [2, 0]])


def test_parquet_with_weights(tiny_blocks, tmp_path):
    weights = np.arange(400) % 3
    pq.write_table(
        pa.table({"w": weights, "a": X[:, 0], "t": ["t"] * 400, "b": X[:, 1]}),
        tmp_path / "t.parquet",
        row_group_size=150,
    )
    assert_array_equal(read_streamed(tmp_path / "t.parquet", weights="w").values, X[:, :2])
    with open_chunks(tmp_path / "t.parquet", weights="w") as chunks:
        assert_array_equal(np.concatenate([w for _, w in chunks.with_weights()]), weights)


def test_a_long_pipe(tiny_blocks):
    stream = io.BytesIO()
    np.savetxt(stream, X)
    with open_chunks(io.BytesIO(stream.getvalue())) as chunks:
        assert_array_equal(np.concatenate(list(chunks)), X)


def test_text_is_parsed_once_and_a_small_file_is_one_chunk(request, tmp_path):
    np.savetxt(tmp_path / "t.txt", X)
    with open_chunks(tmp_path / "t.txt") as chunks:
        assert [len(chunk) for chunk in chunks] == [len(chunks.table)] == [400]
    request.getfixturevalue("tiny_blocks")
    with open_chunks(tmp_path / "t.txt") as chunks:
        (tmp_path / "t.txt").unlink()
        assert_array_equal(np.concatenate(list(chunks)), X)
        sample = chunks.sample(50)
    assert len(sample) == 50 and np.isin(sample[:, 0], X[:, 0]).all() and np.isin(sample[:, 0], X[300:, 0]).any()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("1,oops", r"data row 777 \(line 778\): 'oops'"),
        ("1,2,3", "Line 778 has 3 cells"),
        ("inf,1", r"row 777 \(line 778\).*infinite"),
    ],
)
def test_late_invalid_row_is_named_and_leaves_no_temporary_file(tiny_blocks, tmp_path, monkeypatch, bad, message):
    opened = []
    make_temporary_file = tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **kw: opened.append(make_temporary_file(dir=tmp_path, **kw)) or opened[-1]
    )
    path = write_lines(tmp_path / "t.csv", ["x,y", *["1.5,2.5"] * 776, bad, *["1.5,2.5"] * 200])
    with pytest.raises(ValueError, match=message), open_chunks(path):
        pass
    assert [file.closed for file in opened] == [True]
    assert list(tmp_path.iterdir()) == [path]


def test_blank_rows_and_a_footer_that_span_blocks(tiny_blocks, tmp_path):
    for padding in range(0, 100, 7):
        lines = ["x,y", *["1.5,2.5"] * (300 + padding), "Total,9", *[","] * 200]
        assert len(read_streamed(write_lines(tmp_path / "t.csv", lines))) == 300 + padding


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(
        st.tuples(st.floats(allow_infinity=False), st.text('ab ,;"\n\t|é#', max_size=6), st.floats(-1e3, 1e3)),
        min_size=1,
        max_size=120,
    ),
    dialect=st.sampled_from([(",", "."), (",", ","), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", ".")]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_csv_module_output_round_trips(tiny_blocks, rows, dialect, quoting, line_end):
    separator, decimal = dialect
    rows = [(0.25, "", 0.25), *rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerow(["x", "t", "y"])
    writer.writerows([repr(x).replace(".", decimal), "w" + t, repr(y).replace(".", decimal)] for x, t, y in rows)
    table = read_table(io.StringIO(text.getvalue()))
    assert_array_equal(table.values, [(x, y) for x, _, y in rows])
    assert table.original["t"].to_pylist() == ["w" + t for _, t, _ in rows]

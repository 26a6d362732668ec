import datetime
import decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

from gaussmix.app import clipboard, sources
from gaussmix.app.image_cells import convert_reading
from gaussmix.app.sheet import Document
from gaussmix.digits import Reading

nan = np.nan


@pytest.mark.parametrize(
    ("locale", "text", "names", "numbers"),
    [
        ("en_US", "a\tb\r\n1.5\t2\r\n3\t\r\n", ("a", "b"), [[1.5, 2], [3, nan]]),
        ("en_US", "1,234\n2,500\n", ("column1",), [[1234], [2500]]),
        ("de_DE", "1,234\n2,500\n", ("column1",), [[1.234], [2.5]]),
        ("de_DE", "a\tb\n1.234\t7\n2.500\t8\n", ("a", "b"), [[1234, 7], [2500, 8]]),
        ("de_DE", "a\tb\n1.5\t7\n2.25\t8\n", ("a", "b"), [[1.5, 7], [2.25, 8]]),
        ("en_US", "a\tb\n1,5\t7\n2,25\t8\n", ("a", "b"), [[1.5, 7], [2.25, 8]]),
        ("en_US", "a,b\n1.5,2\n3.5,4\n", ("a", "b"), [[1.5, 2], [3.5, 4]]),
        ("en_US", "a,b\n1,200\n3,400\n", ("a", "b"), [[1, 200], [3, 400]]),
        ("de_DE", "a,b\n1,2\n3,4\n", ("a", "b"), [[1, 2], [3, 4]]),
        ("en_US", "body mass\n5\n\n7\n", ("body mass",), [[5], [nan], [7]]),
        ("es_ES", "a\tb\n1.234\t7\n2.500\t8\n", ("a", "b"), [[1234, 7], [2500, 8]]),
        ("fr_FR", "a\tb\n1.234\t7\n2.500\t8\n", ("a", "b"), [[1.234, 7], [2.5, 8]]),
        ("en_US", "42", ("column1",), [[42]]),
    ],
)
def test_pasted_text_is_parsed_in_the_locale(set_locale, locale, text, names, numbers):
    set_locale(locale)
    sheet = sources.read_sheet(text)
    assert sheet.names == names
    assert_array_equal(sheet.cells.numbers, numbers)


def test_pasted_cells_with_invalid_text_are_shown_for_correction():
    sheet = sources.read_sheet("a\tb\n1\t2\n3\tfour\n5\t6\n7\t8\n")
    with pytest.raises(ValueError, match="Row 2 of column 'b' holds 'four'"):
        sheet.extract_samples(sheet.find_measurement_columns())


def test_unfitted_columns_are_kept_and_excluded(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("id;code_id;name;x\n1;007;ann;1,5\n2;008;bo;2,5\n5;009;;3,5\n")
    sheet = sources.read_sheet(path)
    assert sheet.to_arrow().to_pydict() == {
        "id": [1, 2, 5],
        "code_id": ["007", "008", "009"],
        "name": ["ann", "bo", None],
        "x": [1.5, 2.5, 3.5],
    }
    assert sheet.find_measurement_columns() == [3]
    assert sheet.to_arrow(keep_number_text=True)["x"].to_pylist() == [1.5, 2.5, 3.5]


def test_long_identifiers_keep_every_digit(tmp_path):
    pyarrow.parquet.write_table(pa.table({"id": [2**60 + 1, 2**60 + 9], "x": [0.5, 1.5]}), tmp_path / "t.parquet")
    sheet = sources.read_sheet(tmp_path / "t.parquet")
    assert sheet.to_arrow()["id"].to_pylist() == [2**60 + 1, 2**60 + 9]
    assert clipboard.create_mime_data(sheet.cells).text().startswith(f"{2**60 + 1}\t0.5")


def test_unedited_typed_columns_are_saved_unchanged(tmp_path):
    table = pa.table(
        {
            "time": pa.array([1, 2_000_000_001, 3], pa.timestamp("ns")),
            "day": [datetime.date(1850, 1, day) for day in (1, 2, 3)],
            "duration": pa.array([5000, 6000, None], pa.duration("ns")),
            "price": [decimal.Decimal(text) for text in ("1.10", "2.25", "3.00")],
            "x": [0.5, 1.5, 2.5],
        }
    )
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    sheet = sources.read_sheet(tmp_path / "t.parquet")
    assert sheet.to_arrow().equals(table)
    assert sheet.delete_cells(rows=[0]).rename_column(0, "t").to_arrow()["t"].equals(table["time"][1:])


def test_text_file_cells_are_saved_as_written(tmp_path):
    (tmp_path / "t.csv").write_text("code_id,x,rate\n007,1.10,5.2%\n012,2.50,7%\n130,3,1.0%\n")
    sheet = sources.read_sheet(tmp_path / "t.csv")
    expected = {"code_id": ["007", "012", "130"], "x": ["1.10", "2.50", "3"], "rate": ["5.2%", "7%", "1.0%"]}
    assert sheet.to_arrow(keep_number_text=True).to_pydict() == expected
    assert sheet.extract_samples([0]).values.ravel().tolist() == [7, 12, 130]
    assert clipboard.create_mime_data(sheet.cells).text().startswith("007\t1.1\t0.052\n")


def make_reading(cells, numbers, confidence=None, **fields):
    boxes = [[(j, i, j + 1, i + 1) for j in range(len(row))] for i, row in enumerate(cells)]
    confidence = confidence or np.ones(np.shape(numbers)).tolist()
    return Reading(cells=cells, confidence=confidence, boxes=boxes, numbers=np.array(numbers), **fields)


def test_unread_header_is_dropped_and_low_confidence_cells_are_flagged():
    reading = make_reading(
        cells=[[None, None, None], [None, "1.5", None], [None, "2.5", ""]],
        numbers=[[nan, nan, nan], [nan, 1.5, nan], [nan, 2.5, nan]],
        confidence=[[0, 0, 0], [0, 1, 0.4], [0, 0.95, 1]],
        header_row_count=1,
    )
    sheet = convert_reading(reading, Document())
    assert clipboard.create_mime_data(sheet.cells).text() == "?\t1.5\t?\n?\t2.5\t\n"
    flagged = [(i, j, origin.box) for i, j, origin in sheet.cells.list_flagged_cells()]
    assert flagged == [(0, 2, (2, 1, 3, 2)), (1, 1, (1, 2, 2, 3))]


def test_header_row_labels_and_doubtful_cells_reach_the_sheet():
    reading = make_reading(
        cells=[["13,915", "5.2%"], ["12", "(0.7)"]],
        numbers=[[13915, 0.052], [12, -0.7]],
        header=("Sales", "Growth"),
        row_labels=("North", "2020"),
        doubtful=[[True, False], [False, True]],
    )
    sheet = convert_reading(reading, Document())
    assert (
        clipboard.format_text(sheet.cells, sheet.header)
        == "label\tSales\tGrowth\nNorth\t13915\t0.052\n2020\t12\t-0.7\n"
    )
    assert sheet.find_measurement_columns() == [1, 2]
    assert [(i, j) for i, j, _ in sheet.cells.list_flagged_cells()] == [(0, 1), (1, 2)]


def test_header_rows_are_dropped_and_labels_replace_their_column():
    reading = make_reading(
        cells=[[None, "2023", "2024"], [None, "1.5", "2.5"], [None, "3.5", "4.5"]],
        numbers=[[nan, 2023, 2024], [nan, 1.5, 2.5], [nan, 3.5, 4.5]],
        header=("Region", "2023", "2024"),
        row_labels=("", "North", "South"),
        header_row_count=1,
        label_column=0,
    )
    sheet = convert_reading(reading, Document())
    assert sheet.to_arrow().to_pydict() == {"Region": ["North", "South"], "2023": [1.5, 3.5], "2024": [2.5, 4.5]}
    assert not sheet.cells.list_flagged_cells()


def test_identifier_column_of_an_image_is_excluded_with_a_note(monkeypatch):
    numbers = [[1000 + 7 * row, row**2 + 0.5] for row in range(10)]
    reading = make_reading([[f"{x:g}" for x in row] for row in numbers], numbers, header=("Customer ID", "Spend"))
    monkeypatch.setattr(sources, "read_image", lambda *_, **__: reading)
    sheet = sources.read_sheet(sources.ImageRegion(Document(image=np.zeros((9, 9, 4))), (0, 0, 9, 9)))
    assert sheet.find_measurement_columns() == [1]
    assert "Customer ID" in sheet.document.notes[0]


def test_invalid_option_for_pasted_cells_is_reported():
    with pytest.raises(ValueError, match="'absent'"):
        sources.read_sheet("a\tb\n1.5\t2\n3.5\t4\n", {"exclude": "absent"})

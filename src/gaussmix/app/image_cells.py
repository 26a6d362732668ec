"""Converts the reading of an image to a sheet, with a warning on each cell that needs checking."""

import numpy as np

from gaussmix.app.sheet import REJECTED_MARK, Box, Cells, Document, ImageOrigin, Sheet, is_digit_code
from gaussmix.io.tables.columns import make_column_names
lazy from gaussmix.digits import Reading

_MIN_UNFLAGGED_CONFIDENCE = 0.99
_LABEL_COLUMN_NAME = "label"


def convert_reading(reading: Reading, document: Document) -> Sheet:
    """Return the sheet, without the header's rows. It is empty if no numbers were found in the document's image."""
    if not reading:
        document.notes = ("No numbers found in the image. Drag a rectangle around them to read that part.",)
        return Sheet(document=document)
    is_text = np.array(reading.confidence) == 0
    is_blank = np.array(reading.cells, object) == ""
    is_text_column = (is_text | is_blank).all(axis=0)
    cells = _convert_cells(reading, is_text_column, document.image_region)
    document.notes = reading.notes
    header_row_count, label_column = reading.header_row_count, reading.label_column

    header = [""] * cells.shape[1]
    if reading.header is not None:
        header = list(reading.header)
    elif header_row_count:  # without Tesseract, only names that are numbers, such as years, are known
        header = [text or "" for text in reading.cells[header_row_count - 1]]

    if reading.row_labels is not None:
        if label_column is None:
            labelled = Cells.create_empty(cells.shape[0], cells.shape[1] + 1)
            labelled[:, 1:] = cells
            cells, header, label_column = labelled, ["", *header], 0
        _write_row_labels(cells, label_column, reading.row_labels)
        header[label_column] = header[label_column] or _LABEL_COLUMN_NAME
    return Sheet(tuple(make_column_names(header, cells.shape[1])), cells[header_row_count:, :], document)


def _write_row_labels(cells: Cells, column: int, labels: tuple[str, ...]) -> None:
    """Store each label as text, never as a number. A row without one keeps its cell."""
    for row, label in enumerate(labels):
        if label:
            origin = cells.origins[row, column]
            cells.numbers[row, column], cells.texts[row, column] = np.nan, label
            cells.origins[row, column] = origin and ImageOrigin(origin.box)


def _convert_cells(reading: Reading, is_text_column: np.ndarray, region: Box | None) -> Cells:
    cells = Cells.create_empty(*reading.numbers.shape)
    cells.numbers[:] = reading.numbers
    for (row, column), number in np.ndenumerate(reading.numbers):
        text = reading.cells[row][column]
        if text == "":
            continue
        # A number has no text, so that the table shows the value that a copy will hold.
        if text is None or np.isnan(number) or is_digit_code(text):
            cells.texts[row, column] = text or REJECTED_MARK
        warning = None if is_text_column[column] else _get_warning(reading, row, column)
        cells.origins[row, column] = ImageOrigin(_translate_box(reading.boxes[row][column], region), warning)
    return cells


def _get_warning(reading: Reading, row: int, column: int) -> str | None:
    text, confidence = reading.cells[row][column], reading.confidence[row][column]
    if text is None:
        return "Not read. Type it from the image."
    if np.isnan(reading.numbers[row, column]):
        return f"The value of {text} is unclear. Type the number."
    if reading.doubtful and reading.doubtful[row][column]:
        return f"Read as {text}, in which a separator or the parentheses are ambiguous. Check the value."
    if confidence < _MIN_UNFLAGGED_CONFIDENCE:
        return f"Read as {text} with {confidence:.1%} confidence. Check it against the image."
    return None


def _translate_box(box: Box | None, region: Box | None) -> Box | None:
    """Convert `box` from the coordinates of `region` to those of the whole image."""
    if box is None or region is None:
        return box
    (left, top, right, bottom), (x, y, _, _) = box, region
    return left + x, top + y, right + x, bottom + y

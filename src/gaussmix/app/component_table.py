"""Shows each component's size, weight, means and standard deviations."""

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QObject, QSize, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTableView, QWidget

from gaussmix.app.sheet import Cells, FitRecord
from gaussmix.app.table_model import RIGHT_ALIGNMENT, ROOT_INDEX, Index, Role
from gaussmix.distributions.number_formats import format_percent
from gaussmix.inference.summary import Summary
from gaussmix.inference.tables import TableCell, TableRows, transpose_rows
from gaussmix.io.number_grammar import parse_number
from gaussmix.plot.style import get_hex_color

_MAX_VISIBLE_ROWS, _MAX_RESIZED_COLUMNS = 6, 50


class _ComponentModel(QAbstractTableModel):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._rows: TableRows = [[]]

    def set_rows(self, rows: TableRows) -> None:
        """Show `rows`, of which the first is the header."""
        self.beginResetModel()
        self._rows = rows
        self.endResetModel()

    def rowCount(self, parent: Index = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self._rows) - 1

    def columnCount(self, parent: Index = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self._rows[0])

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> str | None:
        is_column_name = role == Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._rows[0][section].text if is_column_name else None

    def data(self, index: Index, role: int = Role.DisplayRole) -> str | QColor | Qt.AlignmentFlag | None:
        cell = self._rows[index.row() + 1][index.column()]
        if role == Role.DisplayRole:
            return f"{cell.text} {cell.suffix}".rstrip()
        if cell.component is not None:
            return QColor(get_hex_color(cell.component)) if role == Role.DecorationRole else None
        return RIGHT_ALIGNMENT if role == Role.TextAlignmentRole else None


def _build_rows(summary: Summary) -> TableRows:
    """Each component's row is followed by that of its standard errors, if there are any."""
    header, *rows = summary.build_component_rows(format_fraction=format_percent)
    if summary.bootstrap is None:
        return [header, *rows]
    error_header, *error_rows = summary.build_error_rows(format_fraction=format_percent)
    n_features = len(summary.feature_names)
    interleaved = [header]
    for row, errors in zip(rows, error_rows, strict=True):
        leading_errors = dict(zip(error_header[1:-n_features], errors[1:-n_features], strict=True))
        leading = [leading_errors.get(name, TableCell("")) for name in header[1:-n_features]]
        interleaved += [row, [TableCell("std. error"), *leading, *errors[-n_features:]]]
    return interleaved


def convert_to_cells(summary: Summary) -> tuple[Cells, list[str]]:
    """Return the table as it is shown, and its header. Each standard deviation gets a column of its own."""
    spread_name = "scale" if summary.result.options.is_student else "sd"
    columns = []
    for name, *cells in transpose_rows(_build_rows(summary)):
        columns.append([name.text, *(cell.text.removeprefix("~") for cell in cells)])
        deviations = [cell.suffix.partition("± ")[2] for cell in cells]
        if any(deviations):
            columns.append([f"{name.text} {spread_name}", *deviations])
    header, *rows = zip(*columns, strict=True)
    result = Cells.create_empty(len(rows), len(header))
    result.numbers[:] = [[parse_number(text, ".") for text in row] for row in rows]
    result.texts[:] = np.where(np.isnan(result.numbers), np.array(rows, object), np.array(None))
    return result, list(header)


class ComponentTable(QTableView):
    """The summary's table of components. It is hidden while there is no fit."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._model = _ComponentModel(self)
        self.setModel(self._model)
        self.setAccessibleName("Component table")
        self.setWordWrap(False)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setIconSize(QSize(10, 10))
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(0)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 3)
        self.hide()

    def set_fit(self, fit: FitRecord | None) -> None:
        self.setVisible(fit is not None)
        self._model.set_rows([[]] if fit is None else _build_rows(fit.summary))
        if fit is not None:
            self.setToolTip(f"Each component's size, weight, mean posterior probability and {fit.summary.moment_names}")
        for column in range(min(self._model.columnCount(), _MAX_RESIZED_COLUMNS)):
            self.resizeColumnToContents(column)

    def sizeHint(self) -> QSize:
        rows_height = min(self._model.rowCount(), _MAX_VISIBLE_ROWS) * self.verticalHeader().defaultSectionSize()
        height = rows_height + self.horizontalHeader().sizeHint().height() + 2 * self.frameWidth()
        if self.horizontalHeader().length() > self.maximumViewportSize().width():
            height += self.horizontalScrollBar().sizeHint().height()
        return QSize(super().sizeHint().width(), height)

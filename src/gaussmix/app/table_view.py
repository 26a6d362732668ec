"""The grid, and the operations on its selection."""

import numpy as np
from PySide6.QtCore import QItemSelection, QItemSelectionModel, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QAbstractItemDelegate, QHeaderView, QTableView, QWidget

from gaussmix.app import clipboard
from gaussmix.app.sheet import Cells, ImageOrigin
from gaussmix.app.table_model import Rectangle, TableModel

_PLACEHOLDER = "Paste cells, or an image of numbers, with Ctrl+V.\n\nOr drop a file here, or open one with Ctrl+O."
_CLICK_TOLERANCE = 4  # pixels of the image
_MAX_RESIZED_COLUMNS, _MAX_COLUMN_WIDTH = 50, 240


class TableView(QTableView):
    """Works from the selection's rectangles, never its cells, which may be millions."""

    current_cell_changed = Signal()

    def __init__(self, model: TableModel, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._model = model
        self.setModel(model)
        self.setAccessibleName("Table")
        self.setWordWrap(False)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        for header in (self.horizontalHeader(), self.verticalHeader()):
            # To learn whether its column is selected, a header would query the model for every row on each repaint.
            header.setSelectionModel(QItemSelectionModel(model, header))
        self.horizontalHeader().setResizeContentsPrecision(40)
        self.horizontalHeader().setMinimumSectionSize(64)
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.selectionModel().currentChanged.connect(self.current_cell_changed)
        self._saved_document = model.sheet.document
        self._saved_selection: list[Rectangle] = []
        model.modelAboutToBeReset.connect(self._save_selection)
        model.modelReset.connect(self._restore_selection)
        model.modelReset.connect(self._resize_columns)

    def get_selected_rectangles(self) -> list[Rectangle]:
        selection = self.selectionModel().selection()
        ranges = map(selection.at, range(selection.count()))
        return [np.s_[area.top() : area.bottom() + 1, area.left() : area.right() + 1] for area in ranges]

    def get_selected_indices(self) -> tuple[list[int], list[int]]:
        """Return the rows and the columns that the selection intersects."""
        row_mask, column_mask = (np.zeros(length, bool) for length in self._model.sheet.cells.shape)
        for rows, columns in self.get_selected_rectangles():
            row_mask[rows] = column_mask[columns] = True
        return np.flatnonzero(row_mask).tolist(), np.flatnonzero(column_mask).tolist()

    def has_whole_columns(self) -> bool:
        """Return whether the selection consists of whole columns, as after a click on their headers."""
        rectangles, all_rows = self.get_selected_rectangles(), slice(0, self._model.rowCount())
        return bool(rectangles) and all(rows == all_rows for rows, _ in rectangles)

    def extract_selection(self) -> tuple[Cells, tuple[str, ...]]:
        """Return the selection (by default, all cells) as one rectangle, and the header of whole columns."""
        sheet, rectangles = self._model.sheet, self.get_selected_rectangles()
        if not rectangles:
            return sheet.cells, sheet.header
        rows, columns = self.get_selected_indices()
        unselected_mask = np.ones(sheet.cells.shape, bool)
        for rectangle in rectangles:
            unselected_mask[rectangle] = False
        cells = sheet.cells[np.ix_(rows, columns)]
        is_blank = unselected_mask[np.ix_(rows, columns)]
        cells.numbers[is_blank], cells.texts[is_blank], cells.origins[is_blank] = np.nan, None, None
        has_header = sheet.header and self.has_whole_columns()
        return cells, tuple(sheet.names[column] for column in columns) if has_header else ()

    def paste_text(self, text: str) -> None:
        """Write copied cells over the table, from the selection's first cell. One cell fills the selection."""
        rows, columns = self.get_selected_indices()
        lines = clipboard.split_cells(text)
        names = set(self._model.sheet.names)
        if self.has_whole_columns() and len(lines) > 1 and lines[0] and names.issuperset(lines[0]):
            lines = lines[1:]  # the header that a copy of whole columns includes
        cells = self._model.number_format.parse_cells(lines)
        if cells.shape == (1, 1):
            self._fill_selection(cells, "Paste")
        else:
            self._model.write_blocks([(rows[0], columns[0], cells)], "Paste")
            self.select_cell(rows[0], columns[0])

    def clear_cells(self) -> None:
        self._fill_selection(Cells.create_empty(1, 1), "Clear")

    def mark_checked(self) -> None:
        """Accept the selected cells as they were read, and select the next flagged cell."""
        cells = self._model.sheet.cells
        blocks = [
            (rows.start, columns.start, block)
            for rows, columns in self.get_selected_rectangles()
            if (block := cells[rows, columns]).list_flagged_cells()
        ]
        if blocks:
            self._model.write_blocks(blocks, "Mark as checked")
        self.select_next_flagged_cell()

    def delete_rows(self) -> None:
        rows, _ = self.get_selected_indices()
        if rows:
            self._model.replace_sheet(self._model.sheet.delete_cells(rows=rows), "Delete rows")

    def delete_columns(self) -> None:
        _, columns = self.get_selected_indices()
        if columns:
            self._model.replace_sheet(self._model.sheet.delete_cells(columns=columns), "Delete columns")

    def insert_row(self) -> None:
        """Add an empty row below the selection, or at the end."""
        rows, columns = self.get_selected_indices()
        row = rows[-1] + 1 if rows else self._model.rowCount()
        self._model.replace_sheet(self._model.sheet.insert_row(row), "Insert row")
        self.select_cell(row, columns[0] if columns else 0)

    def get_current_origin(self) -> ImageOrigin | None:
        index, origins = self.currentIndex(), self._model.sheet.cells.origins
        return origins[index.row(), index.column()] if index.isValid() else None

    def select_cell(self, row: int, column: int) -> None:
        index = self._model.index(row, column)
        self.selectionModel().setCurrentIndex(index, QItemSelectionModel.SelectionFlag.ClearAndSelect)

    def select_cell_at_pixel(self, x: float, y: float) -> None:
        for row, column, origin in self._model.sheet.cells.list_image_cells():
            if origin.box is not None:
                left, top, right, bottom = origin.box
                if max(left - x, x - right, top - y, y - bottom) <= _CLICK_TOLERANCE:
                    self.select_cell(row, column)

    def select_next_flagged_cell(self) -> None:
        current = (self.currentIndex().row(), self.currentIndex().column())
        positions = [(row, column) for row, column, _ in self._model.sheet.cells.list_flagged_cells()]
        if positions:
            self.select_cell(*next((position for position in positions if position > current), positions[0]))

    def scroll_to_last_column(self) -> None:
        """Make the last column visible, without changing the selection or the visible rows."""
        self.scrollTo(self._model.index(max(self.rowAt(0), 0), self._model.columnCount() - 1))

    def finish_editing(self) -> None:
        """Commit the open editor, which a shortcut would otherwise bypass."""
        if editor := self.indexWidget(self.currentIndex()):
            self.commitData(editor)
            self.closeEditor(editor, QAbstractItemDelegate.EndEditHint.NoHint)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._model.columnCount():
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().color(QPalette.ColorRole.PlaceholderText))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect(), flags, _PLACEHOLDER)

    def _fill_selection(self, cell: Cells, action_name: str) -> None:
        blocks = []
        for rows, columns in self.get_selected_rectangles():
            cells = Cells.create_empty(rows.stop - rows.start, columns.stop - columns.start)
            cells[:, :] = cell
            blocks.append((rows.start, columns.start, cells))
        if blocks:
            self._model.write_blocks(blocks, action_name)

    def _save_selection(self) -> None:
        self._saved_document = self._model.sheet.document
        self._saved_selection = self.get_selected_rectangles()

    def _restore_selection(self) -> None:
        """Keep the selection when rows or columns are added or deleted; start at the top left of another document."""
        model, selection = self._model, QItemSelection()
        if self._saved_document is not model.sheet.document:
            self.scrollToTop()
            self.horizontalScrollBar().setValue(0)
            return
        for rows, columns in self._saved_selection:
            first = model.index(rows.start, columns.start)
            if first.isValid():
                last = model.index(min(rows.stop, model.rowCount()) - 1, min(columns.stop, model.columnCount()) - 1)
                selection.select(first, last)
                self.selectionModel().setCurrentIndex(first, QItemSelectionModel.SelectionFlag.NoUpdate)
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.Select)

    def _resize_columns(self) -> None:
        for column in range(min(self._model.columnCount(), _MAX_RESIZED_COLUMNS)):
            width = max(self.sizeHintForColumn(column) + 12, self.horizontalHeader().sectionSizeHint(column))
            self.setColumnWidth(column, min(width, _MAX_COLUMN_WIDTH))
        self.updateGeometries()  # the scroll range, which Qt would update only later

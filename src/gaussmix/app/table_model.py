"""Presents a sheet to Qt, and makes every change to it undoable."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QUndoCommand, QUndoStack

from gaussmix.app.number_format import NumberFormat
from gaussmix.app.sheet import Cells, ImageOrigin, Sheet

type Index = QModelIndex | QPersistentModelIndex
type Rectangle = tuple[slice, slice]
Role = Qt.ItemDataRole

ROOT_INDEX = QModelIndex()
RIGHT_ALIGNMENT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_FLAGS = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable | Qt.ItemFlag.ItemIsEditable
_FLAGGED_BACKGROUND, _FLAGGED_FOREGROUND = QColor("#FFD98A"), QColor("black")
# Looked up once: a repaint asks for several roles of every visible cell, and access to Qt's enums is slow.
_DISPLAY, _EDIT, _ALIGNMENT = int(Role.DisplayRole), int(Role.EditRole), int(Role.TextAlignmentRole)
_BACKGROUND, _FOREGROUND, _TOOLTIP = int(Role.BackgroundRole), int(Role.ForegroundRole), int(Role.ToolTipRole)


class _SwapCommand[Value](QUndoCommand):
    """A command that is its own inverse: `swap` stores a value and returns the previous one."""

    def __init__(self, text: str, swap: Callable[[Value], Value], value: Value) -> None:
        super().__init__(text)
        self._swap, self._value = swap, value

    def redo(self) -> None:
        self._value = self._swap(self._value)

    def undo(self) -> None:
        self.redo()


class TableModel(QAbstractTableModel):
    """The current sheet and its undo stack. Cells are formatted only when they scroll into view.

    `revision` increases with every change, undo included.
    """

    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.sheet = Sheet()
        self.undo_stack = QUndoStack(self, undoLimit=200)
        self.number_format = NumberFormat()
        self.revision = 0

    @property
    def is_modified(self) -> bool:
        """Whether the sheet differs from the one last loaded or saved."""
        return bool(self.sheet.names) and not self.undo_stack.isClean()

    def load_sheet(self, sheet: Sheet) -> None:
        """Show a newly read sheet, as one undoable step."""
        self.replace_sheet(sheet, f"Load {sheet.document.title}".replace("&", "&&"))
        self.undo_stack.setClean()

    def replace_sheet(self, sheet: Sheet, action_name: str) -> None:
        """Show an edited copy of the sheet, as one undoable step."""
        self.undo_stack.push(_SwapCommand(action_name, self._swap_sheet, sheet))

    def write_blocks(self, blocks: Sequence[tuple[int, int, Cells]], action_name: str) -> None:
        """Write each block of cells at its (top, left), growing the sheet to hold it, as one undoable step."""
        self.undo_stack.beginMacro(action_name)
        for top, left, cells in blocks:
            bottom, right = top + cells.shape[0], left + cells.shape[1]
            if bottom > self.rowCount() or right > self.columnCount():
                self.replace_sheet(self.sheet.grow_to(bottom, right), action_name)
            rectangle = np.s_[top:bottom, left:right]
            # A corrected cell keeps its box in the image, and loses its warning.
            for row, column, origin in self.sheet.cells[rectangle].list_image_cells():
                cells.origins[row, column] = ImageOrigin(origin.box)
            self.undo_stack.push(_SwapCommand(action_name, self._swap_cells, (rectangle, cells)))
        self.undo_stack.endMacro()

    def _swap_sheet(self, sheet: Sheet) -> Sheet:
        self.beginResetModel()
        previous, self.sheet = self.sheet, sheet
        self.endResetModel()
        self._notify_change()
        return previous

    def _swap_cells(self, patch: tuple[Rectangle, Cells]) -> tuple[Rectangle, Cells]:
        (rows, columns), cells = patch
        previous = self.sheet.cells[rows, columns]
        self.sheet.cells[rows, columns] = cells
        self.dataChanged.emit(self.index(rows.start, columns.start), self.index(rows.stop - 1, columns.stop - 1))
        self._notify_change()
        return (rows, columns), previous

    def _notify_change(self) -> None:
        self.revision += 1
        self.changed.emit()

    def rowCount(self, parent: Index = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.sheet.cells.numbers)

    def columnCount(self, parent: Index = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.sheet.names)

    def flags(self, index: Index) -> Qt.ItemFlag:
        return _FLAGS if index.isValid() else Qt.ItemFlag.NoItemFlags

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> str | None:
        if role != _DISPLAY:
            return None
        return self.sheet.names[section] if orientation == Qt.Orientation.Horizontal else str(section + 1)

    def data(self, index: Index, role: int = _DISPLAY) -> str | QColor | Qt.AlignmentFlag | None:
        if not index.isValid():
            return None
        cells, position = self.sheet.cells, (index.row(), index.column())
        if role in (_DISPLAY, _EDIT):
            return cells.texts[position] or self.number_format.format_number(cells.numbers[position])
        if role == _ALIGNMENT:
            return None if math.isnan(cells.numbers[position]) else RIGHT_ALIGNMENT
        origin = cells.origins[position]
        if origin is None or not origin.warning:
            return None
        if role == _TOOLTIP:
            return origin.warning
        return {_BACKGROUND: _FLAGGED_BACKGROUND, _FOREGROUND: _FLAGGED_FOREGROUND}.get(role)

    def setData(self, index: Index, value: object, role: int = _EDIT) -> bool:
        if role != _EDIT or not index.isValid():
            return False
        if value != self.data(index, _EDIT):
            cell = self.number_format.parse_cells([[str(value)]])
            self.write_blocks([(index.row(), index.column(), cell)], "Edit")
        return True

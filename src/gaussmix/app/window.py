"""The main window: its panes, menus and toolbar, and the connections between them."""

import html
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QSize, Qt
from PySide6.QtGui import QAction, QCloseEvent, QDropEvent, QIcon, QImage, QKeySequence
from PySide6.QtWidgets import (
    QApplication,
    QInputDialog,
    QLabel,
    QMainWindow,
    QMenu,
    QProgressBar,
    QSplitter,
    QToolButton,
)

from gaussmix.app import clipboard, help_dialogs
from gaussmix.app.component_table import convert_to_cells
from gaussmix.app.file_actions import FileActions
from gaussmix.app.fit_actions import FitActions
from gaussmix.app.fit_panel import FitPanel
from gaussmix.app.image_view import ImageView
from gaussmix.app.images import convert_to_qimage
from gaussmix.app.sheet import Document
from gaussmix.app.table_model import TableModel
from gaussmix.app.table_view import TableView
from gaussmix.app.worker import USER_ERRORS, Worker, describe_error

_Key = QKeySequence.StandardKey
_Icon = QIcon.ThemeIcon

_RESULT_COMMANDS = ("Add labels", "Copy components", "Save model…", "Save report…")
_TOOLBAR_GROUPS = (
    {"Open…": _Icon.DocumentOpen, "Read again…": _Icon.ViewRefresh, "Save table…": _Icon.DocumentSave},
    {"Paste": _Icon.EditPaste, "Copy": _Icon.EditCopy},
    {"Undo": _Icon.EditUndo, "Redo": _Icon.EditRedo},
    {"Next cell to check": _Icon.GoNext, "Mark as checked": _Icon.ToolsCheckSpelling},
    {"Fit": _Icon.MediaPlaybackStart, "Add labels": _Icon.ListAdd},
)


class Window(QMainWindow):
    """An image, the table, and the fit, side by side. `commands` has each action by its name."""

    def __init__(self) -> None:
        super().__init__()
        self.model = TableModel(self)
        self.worker = Worker(self)
        self.file_actions = FileActions(self.model, self.worker, self)
        self.fit_actions = FitActions(self.model, self.worker)
        self.table = TableView(self.model, self)
        self.image_view = ImageView(self)
        self.commands: dict[str, QAction] = {}
        self._document: Document | None = None
        self._create_file_menu()
        self._create_edit_menu()
        self._create_mixture_menu()
        self._create_help_menu()
        self._create_toolbar()
        self.fit_panel = FitPanel(self.commands["Fit"], [self.commands[name] for name in _RESULT_COMMANDS], self)
        self._create_panes()
        self._create_status_bar()
        self._connect_signals()
        self.setAcceptDrops(True)
        self._refresh_widgets()
        self.table.setFocus()

    def show_status(self, message: str) -> None:
        self.status.setText(message)
        self.status.setToolTip(f"<p>{html.escape(message)}</p>")

    def open_path(self, path: str | os.PathLike[str]) -> None:
        """Read a table or an image from a file, in the background."""
        self.file_actions.open_source(Path(path))

    def dragEnterEvent(self, event: QDropEvent) -> None:
        mime_data = event.mimeData()
        if mime_data.hasUrls() or mime_data.hasImage() or mime_data.hasText():
            event.setDropAction(Qt.DropAction.CopyAction)  # a move would delete the cells from the spreadsheet
            event.accept()

    dragMoveEvent = dragEnterEvent

    def dropEvent(self, event: QDropEvent) -> None:
        self.dragEnterEvent(event)
        self._run_command(lambda: self._paste_mime_data(event.mimeData(), as_new_table=True))

    def closeEvent(self, event: QCloseEvent) -> None:
        self.table.finish_editing()
        self.worker.wait_for_save()
        # A copy does not count as saving, because an X11 clipboard empties when its owner exits.
        if not self.file_actions.confirm_discard():
            event.ignore()
            return
        self.worker.cancel()
        self.fit_panel.plot.set_fit(None)

    def _create_file_menu(self) -> None:
        add_command, files = partial(self._add_command, self.menuBar().addMenu("&File")), self.file_actions
        add_command("&Open…", files.choose_file, _Key.Open)
        add_command("Open Parquet &directory…", files.choose_directory)
        add_command("&Read again…", files.read_again, "Ctrl+R")
        add_command("&Save table…", files.save_table, _Key.Save)
        add_command("&Quit", self.close, "Ctrl+Q")

    def _create_edit_menu(self) -> None:
        menu, table, undo_stack = self.menuBar().addMenu("&Edit"), self.table, self.model.undo_stack
        for name, action, keys in (
            ("Undo", undo_stack.createUndoAction(self), _Key.Undo),
            ("Redo", undo_stack.createRedoAction(self), _Key.Redo),
        ):
            action.setShortcuts(keys)
            action.setIconText(name)  # the toolbar's text, which must not grow with the menu's
            menu.addAction(action)
            self.commands[name] = action
        menu.addSeparator()
        n_undo_entries = len(menu.actions())
        add_command = partial(self._add_command, menu)
        add_command("Cu&t", self._cut_selection, _Key.Cut)
        add_command("&Copy", self._copy_selection, _Key.Copy)
        add_command("&Paste", self._paste_clipboard, _Key.Paste)
        add_command("Paste as &new table", partial(self._paste_clipboard, as_new_table=True), "Ctrl+Shift+V")
        add_command("C&lear", table.clear_cells, _Key.Delete)
        menu.addSeparator()
        add_command("&Insert row", table.insert_row)
        add_command("Delete ro&ws", table.delete_rows)
        add_command("Delete colu&mns", table.delete_columns)
        add_command("Ren&ame column…", self._rename_column)
        menu.addSeparator()
        add_command("N&ext cell to check", table.select_next_flagged_cell, "F8")
        add_command("Mark as c&hecked", table.mark_checked, "Ctrl+K")
        table.addActions(menu.actions()[n_undo_entries:])

    def _create_mixture_menu(self) -> None:
        add_command = partial(self._add_command, self.menuBar().addMenu("&Mixture"))
        add_command("&Fit", self._fit_selection, "F5")
        add_command("&Cancel", self._cancel_task, "Esc")
        add_command("Add &labels", self.fit_actions.add_labels, "Ctrl+L")
        add_command("Copy c&omponents", self._copy_components, "Ctrl+Shift+C")
        add_command("Save &model…", partial(self._save_result, "model", ".json", self.fit_actions.save_model))
        add_command("Save &report…", partial(self._save_result, "report", ".html", self.fit_actions.save_report))

    def _create_help_menu(self) -> None:
        add_command = partial(self._add_command, self.menuBar().addMenu("&Help"))
        add_command("&How to use", partial(help_dialogs.show_guide, self), "F1")
        add_command("&Keyboard shortcuts", partial(help_dialogs.show_shortcuts, self, self.commands.values()))
        add_command("&About gaussmix", partial(help_dialogs.show_about, self))

    def _add_command(self, menu: QMenu, text: str, handler: Callable[[], object], keys: _Key | str = "") -> None:
        action = menu.addAction(text)
        action.setShortcuts([QKeySequence(keys)] if isinstance(keys, str) else QKeySequence.keyBindings(keys))
        action.triggered.connect(lambda: self._run_command(handler))
        self.commands[text.replace("&", "")] = action

    def _run_command(self, handler: Callable[[], object]) -> None:
        self.table.finish_editing()
        try:
            handler()
        except USER_ERRORS as error:
            self.show_status(describe_error(error))

    def _create_toolbar(self) -> None:
        toolbar = self.addToolBar("Toolbar")
        toolbar.setMovable(False)
        toolbar.setIconSize(QSize(16, 16))
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        for group in _TOOLBAR_GROUPS:
            if toolbar.actions():
                toolbar.addSeparator()
            for name, icon in group.items():
                action = self.commands[name]
                action.setIcon(QIcon.fromTheme(icon))
                action.setToolTip(f"{name.removesuffix('…')} ({action.shortcut().toString()})")
                toolbar.addAction(action)

    def _create_panes(self) -> None:
        splitter = QSplitter(self, childrenCollapsible=False)
        for pane in (self.image_view, self.table, self.fit_panel):
            splitter.addWidget(pane)
        splitter.setSizes([400, 420, 580])
        self.setCentralWidget(splitter)
        self.resize(self.screen().availableSize().boundedTo(QSize(1400, 860)))

    def _create_status_bar(self) -> None:
        self.status = QLabel(self, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        # A fixed height, or the panes would be resized with each message.
        self.status.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 2)
        self._progress_bar = QProgressBar(self, maximum=0)
        self._progress_bar.setMaximumWidth(120)
        self._cancel_button, self._flagged_button = QToolButton(self), QToolButton(self)
        self._cancel_button.setDefaultAction(self.commands["Cancel"])
        self._flagged_button.clicked.connect(self.commands["Next cell to check"].trigger)
        self.statusBar().addPermanentWidget(self.status, stretch=1)
        for widget in (self._progress_bar, self._cancel_button, self._flagged_button):
            self.statusBar().addPermanentWidget(widget)

    def _connect_signals(self) -> None:
        for state_signal in (self.model.changed, self.fit_actions.fitted, self.worker.busy_changed):
            state_signal.connect(self._refresh_widgets)
        for message_signal in (
            self.worker.progressed,
            self.worker.failed,
            self.file_actions.message_posted,
            self.fit_actions.message_posted,
            self.fit_panel.plot.worker.failed,
        ):
            message_signal.connect(self.show_status)
        self.model.undo_stack.cleanChanged.connect(self._refresh_title)
        self.file_actions.loaded.connect(self.table.setFocus)
        self.fit_actions.labels_added.connect(self.table.scroll_to_last_column)
        self.table.current_cell_changed.connect(self._highlight_current_cell)
        self.table.horizontalHeader().sectionDoubleClicked.connect(self.commands["Rename column…"].trigger)
        self.image_view.clicked.connect(self.table.select_cell_at_pixel)
        self.image_view.region_selected.connect(self._read_region)

    def _refresh_widgets(self) -> None:
        sheet, is_busy = self.model.sheet, self.worker.is_busy
        document = sheet.document
        if document is not self._document:
            self._document = document
            self.image_view.setVisible(document.image is not None)
            image = QImage() if document.image is None else convert_to_qimage(document.image)
            self.image_view.set_image(image, document.image_region)
        flagged_cells = [] if document.image is None else sheet.cells.list_flagged_cells()
        self.image_view.set_flagged_boxes(origin.box for _, _, origin in flagged_cells if origin.box)
        self._flagged_button.setText(f"{len(flagged_cells)} to check (F8)")
        self._flagged_button.setVisible(bool(flagged_cells))
        self._highlight_current_cell()
        self._refresh_title()
        self.fit_panel.options.set_column_names(sheet.names)
        self.fit_panel.set_fit(document.fit, self.fit_actions.is_outdated())
        self._progress_bar.setVisible(is_busy)
        self._cancel_button.setVisible(is_busy)
        enabled_states = {
            ("Cancel",): is_busy,
            ("Read again…",): self.file_actions.can_read_again,
            ("Insert row",): bool(sheet.names),
            ("Next cell to check", "Mark as checked"): bool(flagged_cells),
            ("Fit", "Save table…"): bool(sheet.names) and not is_busy,
            _RESULT_COMMANDS: document.fit is not None and not is_busy,
        }
        for names, is_enabled in enabled_states.items():
            for name in names:
                self.commands[name].setEnabled(is_enabled)

    def _refresh_title(self) -> None:
        title = self.model.sheet.document.title
        self.setWindowTitle(f"{title}{'*' * self.model.is_modified} – gaussmix" if title else "gaussmix")

    def _highlight_current_cell(self) -> None:
        origin = self.table.get_current_origin()
        self.image_view.highlight_cell(origin.box if origin else None)

    def _read_region(self, left: int, top: int, right: int, bottom: int) -> None:
        self._run_command(lambda: self.file_actions.read_region(left, top, right, bottom))

    def _paste_clipboard(self, as_new_table: bool = False) -> None:
        self._paste_mime_data(QApplication.clipboard().mimeData(), as_new_table)

    def _paste_mime_data(self, mime_data: QMimeData | None, as_new_table: bool) -> None:
        content = clipboard.extract_content(mime_data)
        if content is None:
            raise ValueError("The clipboard is empty. Copy some cells or an image of numbers first.")
        rows, columns = self.table.get_selected_indices()
        is_partly_selected = rows and (len(rows), len(columns)) != self.model.sheet.cells.shape
        if isinstance(content, str) and is_partly_selected and not as_new_table:
            self.table.paste_text(content)
            self.show_status("Pasted over the selection. Ctrl+Shift+V pastes as a new table.")
        else:
            self.file_actions.open_source(content)

    def _copy_selection(self) -> None:
        cells, header = self.table.extract_selection()
        if not cells.numbers.size:
            raise ValueError("There is nothing to copy yet.")
        QApplication.clipboard().setMimeData(clipboard.create_mime_data(cells, header))
        if cells.shape == self.model.sheet.cells.shape:
            self.file_actions.record_full_copy()
        n_rows, n_columns = cells.shape
        n_flagged = len(cells.list_flagged_cells())
        warning = f", {n_flagged} still to check" if n_flagged else ""
        self.show_status(f"Copied {n_rows:,} × {n_columns:,} cells{warning}.")

    def _copy_components(self) -> None:
        cells, header = convert_to_cells(self.fit_actions.get_fit().summary)
        QApplication.clipboard().setMimeData(clipboard.create_mime_data(cells, header))
        self.show_status("Copied the table of components.")

    def _cut_selection(self) -> None:
        if not self.table.get_selected_rectangles():
            raise ValueError("Select the cells to cut.")
        self._copy_selection()
        self.table.clear_cells()

    def _rename_column(self) -> None:
        sheet = self.model.sheet
        _, columns = self.table.get_selected_indices()
        if len(columns) != 1:
            raise ValueError("Select the one column to rename.")
        name, is_accepted = QInputDialog.getText(self, "Rename column", "Name:", text=sheet.names[columns[0]])
        if is_accepted and name.strip() and self.model.sheet is sheet:
            self.model.replace_sheet(sheet.rename_column(columns[0], name.strip()), "Rename column")

    def _fit_selection(self) -> None:
        rows, columns = self.table.get_selected_indices()
        # A single cell is only the cursor, and Select All is not a choice of columns.
        if len(rows) * len(columns) <= 1:
            columns = self.model.sheet.find_measurement_columns()
        elif len(columns) == self.model.columnCount() and len(self.table.get_selected_rectangles()) == 1:
            columns = self.model.sheet.find_measurement_columns() or columns
        self.fit_actions.fit_columns(columns, self.fit_panel.options.get_request())
        self.table.setFocus()

    def _cancel_task(self) -> None:
        self.worker.cancel()
        self.show_status("Cancelled.")

    def _save_result(self, content_name: str, suffix: str, save: Callable[[Path], None]) -> None:
        path = self.file_actions.choose_save_path(content_name, {content_name.capitalize(): suffix})
        if path is not None:
            save(path)

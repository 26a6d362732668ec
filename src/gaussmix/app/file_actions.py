"""Opens and saves documents, and asks before edits are discarded."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from gaussmix.app.file_types import TABLE_SUFFIXES, format_name_filter, list_open_filters
from gaussmix.app.messages import format_message
from gaussmix.app.reading_dialog import ReadingDialog
from gaussmix.app.sheet import Sheet
from gaussmix.app.sources import ImageRegion, ReadOptions, Source, is_image, read_sheet
from gaussmix.app.table_model import TableModel
from gaussmix.app.worker import Worker, describe_error
from gaussmix.io.table_writers import get_output_format, write_table

_TABLE_FORMATS = {"CSV": ".csv", "Excel": ".xlsx", "Parquet": ".parquet"}
_READ_ERROR_HINT = "File > Read again (Ctrl+R) has the reading options."
_Button = QMessageBox.StandardButton


class FileActions(QObject):
    """Each action runs in the background, and emits a status message when it ends."""

    message_posted = Signal(str)
    loaded = Signal()

    def __init__(self, model: TableModel, worker: Worker, window: QWidget) -> None:
        super().__init__(window)
        self._model, self._worker, self._window = model, worker, window
        self._last_source: Source | None = None
        self._last_options: ReadOptions = {}
        self._copied_revision = -1
        self._directory = Path.cwd()

    @property
    def can_read_again(self) -> bool:
        return self._last_source is not None

    def record_full_copy(self) -> None:
        """Record that the clipboard has the whole table, so that the next table may replace it without a prompt."""
        self._copied_revision = self._model.revision

    def choose_file(self) -> None:
        filters = ";;".join(list_open_filters())
        name, _ = QFileDialog.getOpenFileName(self._window, "Open a table or an image", str(self._directory), filters)
        if name:
            self.open_source(Path(name))

    def choose_directory(self) -> None:
        name = QFileDialog.getExistingDirectory(self._window, "Open a directory of Parquet files", str(self._directory))
        if name:
            self.open_source(Path(name))

    def open_source(self, source: Source, options: ReadOptions | None = None) -> None:
        """Read `source` as a new table. This cancels a running read or fit."""
        self._worker.wait_for_save()
        if self._copied_revision != self._model.revision and not self.confirm_discard():
            return
        self._last_source, self._last_options = source, options or {}
        if isinstance(source, Path):
            self._directory = source.absolute().parent
        error_hint = "" if is_image(source) else _READ_ERROR_HINT
        self._worker.start("Reading", lambda _: read_sheet(source, options), self._show_sheet, error_hint)

    def read_region(self, left: int, top: int, right: int, bottom: int) -> None:
        """Read a rectangle of the current image, with the options last chosen for an image."""
        options = self._last_options if self._last_source is not None and is_image(self._last_source) else {}
        self.open_source(ImageRegion(self._model.sheet.document, (left, top, right, bottom)), options)

    def read_again(self) -> None:
        source = self._last_source
        if source is None:
            raise ValueError("Open or paste something first.")
        dialog = ReadingDialog(source, self._last_options, self._window)
        if dialog.exec():
            self.open_source(source, dialog.get_options())

    def confirm_discard(self) -> bool:
        """Offer to save a modified table. Return False if the user cancels, or the save fails."""
        if not self._model.is_modified:
            return True
        buttons = _Button.Save | _Button.Discard | _Button.Cancel
        answer = QMessageBox.question(self._window, "gaussmix", "Save the changes to the table?", buttons, _Button.Save)
        if answer != _Button.Save:
            return answer == _Button.Discard
        try:
            self.save_table()
        except (ValueError, ImportError) as error:
            self.message_posted.emit(describe_error(error))
        self._worker.wait_for_save()
        return not self._model.is_modified

    def save_table(self) -> None:
        path = self.choose_save_path("table", _TABLE_FORMATS)
        if path is None:
            return
        output_format = get_output_format(path, self._model.rowCount())
        table = self._model.sheet.to_arrow(keep_number_text=output_format in ("csv", "tsv"))
        revision, document = self._model.revision, self._model.sheet.document

        def write_file(temporary_path: Path) -> None:
            write_table(temporary_path, [table], byte_order_mark=document.has_byte_order_mark)

        def mark_saved() -> None:
            if self._model.revision == revision:
                self._model.undo_stack.setClean()
            self.message_posted.emit(f"Saved {path}.")

        self._worker.save_file(path, write_file, mark_saved)

    def choose_save_path(self, content_name: str, formats: dict[str, str]) -> Path | None:
        """Ask where to save, suggesting a name such as sales-model.json. `formats` maps descriptions to suffixes."""
        suffixes = {format_name_filter(description, [suffix]): suffix for description, suffix in formats.items()}
        dialog = QFileDialog(self._window, f"Save {content_name}", str(self._directory), ";;".join(suffixes))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.filterSelected.connect(lambda name_filter: dialog.setDefaultSuffix(suffixes[name_filter]))
        default_suffix = next(iter(formats.values()))
        dialog.setDefaultSuffix(default_suffix)
        dialog.selectFile(f"{self._get_document_stem()}-{content_name}{default_suffix}")
        if not dialog.exec():
            return None
        path = Path(dialog.selectedFiles()[0])
        self._directory = path.parent
        return path

    def _get_document_stem(self) -> str:
        path = self._model.sheet.document.path
        if path is None:
            return "pasted"
        stem = Path(path.stem)
        return stem.stem if stem.suffix.lower() in TABLE_SUFFIXES else path.stem  # as in sales.csv.gz

    def _show_sheet(self, sheet: Sheet) -> None:
        self._model.load_sheet(sheet)
        n_rows, n_columns = sheet.cells.shape
        sentences = [f"Rows: {n_rows:,}. Columns: {n_columns:,}."] if n_columns else []
        sentences += map(format_message, sheet.document.notes)
        if n_columns and not sheet.header:
            sentences.append("Double-click a header to name its column.")
        if n_columns and sheet.document.image is not None and sheet.document.image_region is None:
            sentences.append("Drag a rectangle on the image to read only that part.")
        self.message_posted.emit(" ".join(sentences))
        self.loaded.emit()

"""Asks for the reading options that apply to a source."""

from pathlib import Path
from typing import cast

from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QSpinBox, QWidget

from gaussmix.app.file_types import COMPRESSED_SUFFIXES, TYPED_SUFFIXES, WORKBOOK_SUFFIXES
from gaussmix.app.messages import HEADER_CHOICES, OPTION_LABELS
from gaussmix.app.sources import ReadOptions, Source, is_image

_CHOICES: dict[str, dict[str, str | bool]] = {
    "decimal": {"point": ".", "comma": ","},
    "header": HEADER_CHOICES,
    "separator": {"comma": ",", "semicolon": ";", "tab": "tab", "space": "space", "none": "none"},
}


class ReadingDialog(QDialog):
    """A form with the options of `read_table` that apply to `source`, initialized from `options`."""

    def __init__(self, source: Source, options: ReadOptions, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Read again")
        form = QFormLayout(self)
        self.editors = {name: self._create_editor(name, options.get(name)) for name in list_option_names(source)}
        for name, editor in self.editors.items():
            form.addRow(OPTION_LABELS[name], editor)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel, self)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form.addRow(buttons)

    def get_options(self) -> ReadOptions:
        """Return the options that differ from their defaults."""
        values = {name: _get_editor_value(editor) for name, editor in self.editors.items()}
        return cast(ReadOptions, {name: value for name, value in values.items() if value is not None})

    def _create_editor(self, name: str, value: object) -> QComboBox | QSpinBox | QLineEdit:
        if name in _CHOICES:
            combo_box = QComboBox(self)
            combo_box.addItem("automatic", None)
            for text, choice in _CHOICES[name].items():
                combo_box.addItem(text, choice)
                if choice == value:
                    combo_box.setCurrentText(text)
            return combo_box
        if name == "skip":
            return QSpinBox(self, maximum=1_000_000, value=value if isinstance(value, int) else 0)
        return QLineEdit(str(value or ""), self)


def list_option_names(source: Source) -> list[str]:
    if is_image(source):
        return ["decimal"]
    if not isinstance(source, Path):
        return ["decimal", "separator", "header", "skip", "missing", "exclude"]
    path = source.with_suffix("") if source.suffix.lower() in COMPRESSED_SUFFIXES else source
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return ["sheet", "decimal", "header", "skip", "missing", "exclude"]
    if path.suffix.lower() in TYPED_SUFFIXES or source.is_dir():
        return ["missing", "exclude"]
    return ["decimal", "separator", "header", "skip", "missing", "exclude", "encoding"]


def _get_editor_value(editor: QComboBox | QSpinBox | QLineEdit) -> str | int | None:
    if isinstance(editor, QComboBox):
        return editor.currentData()
    return (editor.value() if isinstance(editor, QSpinBox) else editor.text()) or None

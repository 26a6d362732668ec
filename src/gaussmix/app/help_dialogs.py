"""The dialogs of the Help menu."""

import html
from collections.abc import Iterable
from importlib.metadata import version

from PySide6.QtCore import qVersion
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMessageBox, QWidget

_GUIDE = """
<ol>
<li><b>Load.</b> Paste a screenshot or spreadsheet cells, or open or drop a file.</li>
<li><b>Check.</b> Amber cells need checking against the image: correct them, or mark them as checked. A ? was not read.
Drag a rectangle on the image to read only that part. The wheel zooms, and the right button pans.</li>
<li><b>Copy.</b> With no selection, Copy takes the whole table. Paste it before you quit.</li>
<li><b>Fit.</b> Select columns by their headers, or none for all measurements, and press Fit. The slider shows the
fit's steps. More options has weights, known labels and standard errors. Add labels adds each row's component as a
column, and Copy components copies the table of components.</li>
</ol>
"""


def show_guide(parent: QWidget) -> None:
    QMessageBox.about(parent, "How to use gaussmix", _GUIDE)


def show_shortcuts(parent: QWidget, actions: Iterable[QAction]) -> None:
    rows = []
    for action in actions:
        if keys := action.shortcut().toString(QKeySequence.SequenceFormat.NativeText):
            rows.append(f"<tr><td>{html.escape(action.iconText())}&nbsp;&nbsp;</td><td>{html.escape(keys)}</td></tr>")
    QMessageBox.about(parent, "Keyboard shortcuts", f"<table>{''.join(rows)}</table>")


def show_about(parent: QWidget) -> None:
    text = f"gaussmix {version('gaussmix')}\nGaussian mixtures for tables and screenshots.\n\nQt {qVersion()}"
    QMessageBox.about(parent, "About gaussmix", text)

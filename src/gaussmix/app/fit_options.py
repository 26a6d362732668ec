"""The controls that set a fit's options."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QGridLayout,
    QLabel,
    QSpinBox,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gaussmix.app.messages import OPTION_LABELS
from gaussmix.fitting.m_step.structures import COVARIANCE_TYPES, LOW_RANK, describe_structure
from gaussmix.fitting.m_step.student import MAX_DOF

_NO_COLUMN = "(none)"
_MORE_COLUMN_COUNT = 2

type _Editor = QCheckBox | QComboBox | QSpinBox | QDoubleSpinBox


class FitRequest(NamedTuple):
    """Keyword arguments of `fit`, the columns that hold weights and known labels, and the size of any bootstrap."""

    keywords: dict[str, Any]
    weights: str | None = None
    known_labels: str | None = None
    n_resamples: int = 0


class FitOptionsForm(QWidget):
    """A row of the common options with `fit_button`, above a section of the others that starts collapsed."""

    def __init__(self, fit_button: QWidget, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._column_names: tuple[str, ...] = ()
        self.n_components = self._create_spin_box(1000, "auto", "The number of components")
        self.structure = self._create_combo_box(COVARIANCE_TYPES, "The covariance structure; auto compares them all")
        for index, name in enumerate(COVARIANCE_TYPES[1:], start=1):
            self.structure.setItemData(index, describe_structure(name), Qt.ItemDataRole.ToolTipRole)
        self.family = self._create_combo_box(["gaussian", "t"], "Student-t components have heavy tails")
        self.noise = QCheckBox(OPTION_LABELS["noise"], self)
        self.noise.setToolTip("Add a uniform background for outliers; their component is -1")
        self.rank = self._create_spin_box(1000, "auto", "The number of axes of each low_rank covariance")
        self.dof = QDoubleSpinBox(self, decimals=1, minimum=0, maximum=MAX_DOF)
        self.dof.setSpecialValueText("auto")
        self.dof.setToolTip("Of all Student-t components; auto fits each component's")
        self.assignment = self._create_combo_box(
            ["soft", "hard"], "Soft divides each row among the components; hard assigns it to one"
        )
        self.weights = self._create_combo_box([_NO_COLUMN], "The column that holds each row's weight")
        self.weight_type = self._create_combo_box(
            ["auto", "frequency", "sampling"], "Counts of rows, or survey weights; auto takes integers as counts"
        )
        self.known_labels = self._create_combo_box([_NO_COLUMN], "The column of classes, empty where unknown")
        self.dtype = self._create_combo_box(["auto", "float64", "float32"], "auto keeps float64 accuracy")
        self.n_resamples = self._create_spin_box(100_000, "none", "Adds standard errors; 999 is usual")
        self.prior = QCheckBox(OPTION_LABELS["prior"], self)
        self.prior.setToolTip("Regularize small components with the default prior (MAP)")
        self.more_button = QToolButton(self, autoRaise=True)
        self.more_button.setCheckable(True)
        self.more_button.setMinimumWidth(1)  # or a long text would widen the pane
        self.more_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._more_section = QWidget(self)
        self._more_editors: dict[str, _Editor] = {
            "assignment": self.assignment,
            "dtype": self.dtype,
            "rank": self.rank,
            "dof": self.dof,
            "sample_weight": self.weights,
            "weight_type": self.weight_type,
            "labels": self.known_labels,
            "n_resamples": self.n_resamples,
        }
        self._create_layout(fit_button)
        for combo_box in self.findChildren(QComboBox):
            combo_box.currentIndexChanged.connect(self._refresh_widgets)
        for spin_box in self.n_components, self.rank, self.dof, self.n_resamples:
            spin_box.installEventFilter(self)
            spin_box.valueChanged.connect(self._refresh_widgets)
        for button in self.prior, self.more_button:
            button.toggled.connect(self._refresh_widgets)
        self._refresh_widgets()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Let a typed digit replace a spin box's "auto" or "none". Qt would reject "auto5", and so ignore the key."""
        is_digit = isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.text().isdecimal()
        if is_digit and isinstance(watched, QAbstractSpinBox) and watched.text() == watched.specialValueText():
            watched.selectAll()
        return False

    def get_request(self) -> FitRequest:
        """A disabled control has no effect."""
        keywords = {
            "n_components": self.n_components.value() or "auto",
            "covariance_type": self.structure.currentText(),
            "family": self.family.currentText(),
            "noise": self.noise.isChecked(),
            "rank": (self.rank.isEnabled() and self.rank.value()) or "auto",
            "dof": (self.dof.isEnabled() and self.dof.value()) or None,
            "assignment": self.assignment.currentText(),
            "weight_type": self.weight_type.currentText() if self.weight_type.isEnabled() else "auto",
            "dtype": self.dtype.currentText(),
            "prior": self.prior.isEnabled() and self.prior.isChecked(),
        }
        weights, known_labels = self.weights.currentData(), self.known_labels.currentData()
        return FitRequest(keywords, weights, known_labels, self.n_resamples.value())

    def set_column_names(self, names: tuple[str, ...]) -> None:
        """Offer these columns, and keep each choice that is still among them."""
        if names == self._column_names:
            return
        self._column_names = names
        for combo_box in self.weights, self.known_labels:
            chosen = combo_box.currentData()
            combo_box.clear()
            combo_box.addItem(_NO_COLUMN)
            for name in names:
                combo_box.addItem(name, name)
            combo_box.setCurrentIndex(names.index(chosen) + 1 if chosen in names else 0)

    def _refresh_widgets(self) -> None:
        is_low_rank, is_expanded = self.structure.currentText() == LOW_RANK, self.more_button.isChecked()
        self.rank.setEnabled(is_low_rank)
        self.prior.setEnabled(not is_low_rank)
        self.dof.setEnabled(self.family.currentText() == "t")
        self.weight_type.setEnabled(self.weights.currentIndex() > 0)
        self._more_section.setVisible(is_expanded)
        self.more_button.setArrowType(Qt.ArrowType.DownArrow if is_expanded else Qt.ArrowType.RightArrow)
        changed_names = ", ".join(self._list_changed_options())  # they apply even while the section is collapsed
        self.more_button.setText(f"More options: {changed_names}" if changed_names else "More options")

    def _list_changed_options(self) -> list[str]:
        """Return the labels of the collapsible section's enabled controls that differ from their defaults."""
        editors = {**self._more_editors, "prior": self.prior}
        return [OPTION_LABELS[name] for name, editor in editors.items() if editor.isEnabled() and _is_changed(editor)]

    def _create_spin_box(self, maximum: int, zero_text: str, tool_tip: str) -> QSpinBox:
        spin_box = QSpinBox(self, minimum=0, maximum=maximum)
        spin_box.setSpecialValueText(zero_text)
        spin_box.setToolTip(tool_tip)
        return spin_box

    def _create_combo_box(self, choices: Sequence[str], tool_tip: str) -> QComboBox:
        combo_box = QComboBox(self, minimumContentsLength=7)
        combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        combo_box.addItems(choices)
        combo_box.setToolTip(tool_tip)
        return combo_box

    def _create_layout(self, fit_button: QWidget) -> None:
        common_grid, more_grid, layout = QGridLayout(), QGridLayout(self._more_section), QVBoxLayout(self)
        common = {"n_components": self.n_components, "covariance_type": self.structure, "family": self.family}
        for column, (name, editor) in enumerate(common.items()):
            common_grid.addWidget(self._create_label(name, editor), 0, column)
            common_grid.addWidget(editor, 1, column)
        common_grid.addWidget(self.noise, 1, len(common))
        common_grid.addWidget(fit_button, 1, len(common) + 1)
        # Labels stand beside these editors, which leaves more height for the plot.
        for index, (name, more_editor) in enumerate(self._more_editors.items()):
            row, column = divmod(index, _MORE_COLUMN_COUNT)
            more_grid.addWidget(self._create_label(name, more_editor), row, 2 * column)
            more_grid.addWidget(more_editor, row, 2 * column + 1)
            more_grid.setColumnStretch(2 * column + 1, 1)
        more_grid.addWidget(self.prior, 0, 2 * _MORE_COLUMN_COUNT)
        more_grid.setVerticalSpacing(2)
        layout.addLayout(common_grid)
        layout.addWidget(self.more_button)
        layout.addWidget(self._more_section)
        for each_layout in layout, more_grid:
            each_layout.setContentsMargins(0, 0, 0, 0)
        controls = *common.values(), self.noise, fit_button, self.more_button, *self._more_editors.values(), self.prior
        for first, second in pairwise(controls):
            self.setTabOrder(first, second)

    def _create_label(self, name: str, editor: QWidget) -> QLabel:
        editor.setAccessibleName(OPTION_LABELS[name])
        return QLabel(OPTION_LABELS[name], self)


def _is_changed(editor: _Editor) -> bool:
    """Every default is the first choice, zero, or unchecked."""
    if isinstance(editor, QCheckBox):
        return editor.isChecked()
    return (editor.currentIndex() if isinstance(editor, QComboBox) else editor.value()) > 0

"""The options of a fit, its summary, its plot, and a slider through its steps."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QLabel, QPushButton, QSlider, QSplitter, QVBoxLayout, QWidget

from gaussmix.app.component_table import ComponentTable
from gaussmix.app.fit_options import FitOptionsForm
from gaussmix.app.plot_view import PlotView
from gaussmix.app.sheet import FitRecord

_PLACEHOLDER = "Select columns by their headers, or none for all measurements, and press Fit."
_MAX_LISTED_NOTES = 2


class FitPanel(QWidget):
    """Has a button for `fit_action`, and one for each of `result_actions`."""

    def __init__(self, fit_action: QAction, result_actions: list[QAction], parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._fit: FitRecord | None = None
        self.options = FitOptionsForm(self._create_button(fit_action), self)
        self.summary = QLabel(_PLACEHOLDER, self, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.component_table = ComponentTable(self)
        self.plot = PlotView(self)
        self._splitter = QSplitter(Qt.Orientation.Vertical, self)
        self._splitter.addWidget(self.component_table)
        self._splitter.addWidget(self.plot)
        self._splitter.setStretchFactor(1, 1)
        self.slider = QSlider(Qt.Orientation.Horizontal, self)
        self.slider.setAccessibleName("Step")
        self.slider.setEnabled(False)
        self.slider.valueChanged.connect(self._show_step)
        self._step_label = QLabel("Steps", self)
        self._step_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("Step 0000"))
        self._create_layout(result_actions)

    def set_fit(self, fit: FitRecord | None, is_outdated: bool) -> None:
        self.summary.setText(_PLACEHOLDER if fit is None else _format_summary(fit, is_outdated))
        if fit is self._fit:
            return
        self._fit = fit
        self.component_table.set_fit(fit)
        table_height = self.component_table.sizeHint().height()
        self._splitter.setSizes([table_height, self._splitter.height() - self._splitter.handleWidth() - table_height])
        self.slider.setEnabled(fit is not None)
        self.slider.setMaximum(0 if fit is None else len(fit.result.history) - 1)
        self.slider.setValue(self.slider.maximum())
        self._show_step(self.slider.value())

    def _show_step(self, index: int) -> None:
        step_name = "Result" if index == self.slider.maximum() else f"Step {index}"
        self._step_label.setText("Steps" if self._fit is None else step_name)
        self.plot.set_fit(self._fit, index)

    def _create_layout(self, result_actions: list[QAction]) -> None:
        slider_row, button_row = QHBoxLayout(), QHBoxLayout()
        slider_row.addWidget(self._step_label)
        slider_row.addWidget(self.slider)
        for action in result_actions:
            button_row.addWidget(self._create_button(action))
        layout = QVBoxLayout(self)
        layout.addWidget(self.options)
        layout.addWidget(self.summary)
        layout.addWidget(self._splitter, stretch=1)
        layout.addLayout(slider_row)
        layout.addLayout(button_row)

    def _create_button(self, action: QAction) -> QPushButton:
        button = QPushButton(action.text().replace("&", ""), self)
        button.setEnabled(action.isEnabled())
        button.clicked.connect(action.trigger)
        action.enabledChanged.connect(button.setEnabled)
        return button


def _format_summary(fit: FitRecord, is_outdated: bool) -> str:
    summary, result = fit.summary, fit.result
    heading = f"{summary.describe_components()}, covariance {summary.describe_covariance()}."
    sentences = [f"{summary.describe_data()}."]
    sentences.append(
        f"Log-likelihood {result.log_likelihood:,.1f}, BIC {result.bic:,.1f}, entropy {result.entropy:.2f}."
    )
    if thresholds := summary.describe_thresholds():
        sentences.append(f"{thresholds.removesuffix('.')}.")
    if summary.is_unfinished:
        sentences.append("The fit did not converge.")
    sentences += summary.notes[:_MAX_LISTED_NOTES]
    if len(summary.notes) > _MAX_LISTED_NOTES:
        sentences.append("The report has more notes.")
    if is_outdated:
        sentences.append("The table has changed since this fit.")
    return f"{heading}\n{' '.join(sentences)}"

"""Shows a fit, rendered off the GUI thread so that the slider stays responsive."""

from collections.abc import Callable
from functools import cache

import numpy as np
from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget
lazy from matplotlib.figure import Figure

from gaussmix.app.images import convert_to_qimage
from gaussmix.app.sheet import FitRecord
from gaussmix.app.worker import ProgressCallback, Worker
from gaussmix.plot.fit_history import HistoryPlotter
from gaussmix.plot.style import create_detached_figure

_DPI_RANGE = 72, 96  # a small pane gets smaller text, down to the smallest that is legible


class PlotView(QWidget):
    """One step of a fit, above its objective curve. The last step is the result."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(320, 260)
        self.setAccessibleName("Plot")
        self.image = QImage()
        self.worker = Worker(self)
        self._fit: FitRecord | None = None
        self._step_index = 0
        self._get_plotter: Callable[[], HistoryPlotter] | None = None
        self._render_timer = QTimer(self, singleShot=True, interval=30)
        self._render_timer.timeout.connect(self._start_render)

    @property
    def is_up_to_date(self) -> bool:
        return not self._render_timer.isActive() and not self.worker.is_busy

    def sizeHint(self) -> QSize:
        return QSize(560, 480)

    def set_fit(self, fit: FitRecord | None, step_index: int = 0) -> None:
        if fit is not self._fit:
            self.worker.cancel()
            self._fit, self.image = fit, QImage()
            # The plotter is built by the first render, off the GUI thread.
            self._get_plotter = None if fit is None else cache(lambda: HistoryPlotter(fit.result, fit.samples))
            self.update()
        self._step_index = step_index
        if not self._render_timer.isActive():
            self._render_timer.start()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._render_timer.start()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("white"))
            painter.drawImage(self.rect(), self.image)

    def _start_render(self) -> None:
        get_plotter, step_index = self._get_plotter, self._step_index
        if get_plotter is None or self.size().isEmpty():
            return
        if self.worker.is_busy:  # one render at a time; steps passed in the meantime are skipped
            self._render_timer.start()
            return
        logical_dpi = float(np.clip(min(self.width() / 6.4, self.height() / 5.6), *_DPI_RANGE))
        size = (self.width() / logical_dpi, self.height() / logical_dpi)
        dpi = logical_dpi * self.devicePixelRatioF()

        def render_pixels(report_progress: ProgressCallback) -> np.ndarray:
            figure = create_detached_figure(size, dpi)
            draw_step(figure, get_plotter(), step_index)
            report_progress("Drawing")
            figure.canvas.draw()
            return np.asarray(figure.canvas.buffer_rgba())  # type: ignore[attr-defined]

        self.worker.start("Drawing", render_pixels, self._set_pixels)

    def _set_pixels(self, pixels: np.ndarray) -> None:
        self.image = convert_to_qimage(pixels)
        self.update()


def draw_step(figure: Figure, plotter: HistoryPlotter, step_index: int) -> None:
    """Draw the mixture at one step, with the same layout and limits for every step, above a small objective curve."""
    grid = figure.add_gridspec(2, height_ratios=[6, 1])
    mixture_figure, curve_figure = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    plotter.draw_overview(mixture_figure.add_subplot(), step_index)
    curve_axes = curve_figure.add_subplot()
    plotter.draw_objective(curve_axes, step_index)
    if legend := curve_axes.get_legend():
        legend.remove()  # the title names the current step's event
    objective_name = curve_axes.get_ylabel().replace("\n", " ")
    curve_axes.set_title(plotter.describe_step(step_index), loc="left", fontsize="small", pad=3)
    curve_axes.set_title(f"{objective_name} by step", loc="right", fontsize="small", pad=3)
    curve_axes.set(xlabel="", ylabel="", xticks=[], yticks=[], ymargin=0.25)

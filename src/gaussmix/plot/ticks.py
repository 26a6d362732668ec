"""Tick placement and formatting that keep the labels of a narrow axis from overlapping."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axis import XAxis
from matplotlib.ticker import MaxNLocator, ScalarFormatter

_CHARACTER_WIDTH = 0.65  # of a digit, in units of the font size
_SUFFIXES = {1e9: "B", 1e6: "M", 1e3: "k"}
_MIN_ABBREVIATED, _MAX_ABBREVIATED = 1e4, 1e12  # years stay as they are


class NonOverlappingLocator(MaxNLocator):
    """Places at most `max_intervals` + 1 ticks on an x axis, and fewer if their labels would overlap."""

    def __init__(self, max_intervals: int) -> None:
        super().__init__(max_intervals, steps=[1, 2, 2.5, 5, 10], min_n_ticks=1)
        self._max_intervals = max_intervals

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        for n_intervals in range(self._max_intervals, 0, -1):
            self.set_params(nbins=n_intervals)
            ticks = super().tick_values(vmin, vmax)
            if self._has_room(ticks, abs(vmax - vmin)):
                break
        return ticks

    def _has_room(self, ticks: Sequence[float], data_width: float) -> bool:
        axis = self.axis
        if not isinstance(axis, XAxis) or len(ticks) < 2 or not data_width:
            return True
        labels = axis.get_major_formatter().format_ticks(list(ticks))
        font_size = float(axis.majorTicks[0].label1.get_fontsize())
        label_width = (max(map(len, labels)) + 1) * _CHARACTER_WIDTH * font_size
        axis_width = 72 * axis.axes.bbox.width / axis.axes.figure.dpi
        return axis_width * (ticks[1] - ticks[0]) / data_width >= label_width


class AbbreviatingFormatter(ScalarFormatter):
    """Writes large round ticks as 250k or 1.5M, and others as Matplotlib does."""

    _unit: float | None = None

    def set_locs(self, locs: Sequence[float]) -> None:
        super().set_locs(list(locs))
        magnitude = np.abs(locs).max(initial=0)
        self._unit = None
        if _MIN_ABBREVIATED < magnitude < _MAX_ABBREVIATED and len(locs) > 1:
            unit = next(unit for unit in _SUFFIXES if magnitude >= unit)
            if abs(locs[1] - locs[0]) >= unit / 100:
                self._unit = unit

    def __call__(self, x: float, pos: int | None = None) -> str:
        if self._unit is None:
            return super().__call__(x, pos)
        return self.fix_minus(f"{x / self._unit:g}{_SUFFIXES[self._unit]}") if x else "0"

    def get_offset(self) -> str:
        return super().get_offset() if self._unit is None else ""

"""Times plots of a million samples, and the window with 100,000: python benchmarks/pictures.py

Each figure is the best of three runs, so compiling and importing are left out. The window is painted offscreen.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication

import gaussmix as gm
from gaussmix.app.window import Window
from gaussmix.plot.report import write_report
from gaussmix.plot.style import create_detached_figure


def print_timing(name: str, task: Callable[[], object], n_operations: int = 1) -> None:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        task()
        seconds.append(time.perf_counter() - start)
    print(f"| {name} | {1000 * min(seconds) / n_operations:,.0f} |", flush=True)


def make_clusters(n_samples: int, n_features: int) -> tuple[gm.Mixture, np.ndarray]:
    means = 3 * np.random.default_rng(0).normal(size=(5, n_features))
    mixture = gm.Mixture(np.full(5, 0.2), means, np.tile(np.eye(n_features), (5, 1, 1)))
    return mixture, mixture.sample(n_samples, random_state=0)


def render_plot(plot: Callable[..., object], mixture: gm.Mixture, X: np.ndarray) -> None:
    figure = create_detached_figure((8, 6), dpi=100)
    plot(mixture, X, figure.add_subplot())
    figure.canvas.draw()


def time_plots(directory: Path) -> None:
    for n_features in (1, 2, 4, 20):
        mixture, X = make_clusters(1_000_000, n_features)
        print_timing(f"`mixture`, 1,000,000 × {n_features}", partial(render_plot, gm.plot.mixture, mixture, X))
    mixture, X = make_clusters(1_000_000, 4)
    print_timing("`uncertainty`, 1,000,000 × 4", partial(render_plot, gm.plot.uncertainty, mixture, X))
    print_timing("`write_report`, 1,000,000 × 4", partial(write_report, directory / "report.html", gm.fit(X, 5), X))


def time_window(directory: Path) -> None:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application, path = QApplication([]), directory / "rows.csv"
    np.savetxt(path, make_clusters(100_000, 8)[1], fmt="%.4f", delimiter=",", header=",".join("abcdefgh"), comments="")
    window = Window()
    window.resize(1360, 760)
    window.show()

    def open_file() -> None:
        window.open_path(path)
        while window.worker.is_busy:
            application.processEvents()
            time.sleep(0.001)

    def scroll_table() -> None:
        for row in range(0, 100_000, 1000):
            window.table.verticalScrollBar().setValue(row)
            application.processEvents()

    print_timing("Window: open 100,000 × 8", open_file)
    print_timing("Window: scroll to a new page", scroll_table, n_operations=100)
    window.table.selectColumn(1)
    print_timing("Window: the same, with a column selected", scroll_table, n_operations=100)
    print_timing("Window: copy that column", window.commands["Copy"].trigger)
    application.clipboard().clear()


if __name__ == "__main__":
    print("| Task | ms |\n|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        time_plots(Path(temporary_directory))
        time_window(Path(temporary_directory))

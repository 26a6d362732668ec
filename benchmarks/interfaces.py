"""Times each feature through each interface, and its growth at ten times the samples.

python benchmarks/interfaces.py [interfaces] [processes] [growth] [--match TEXT]

interfaces  Milliseconds on one sample, a small table and a large one, after a warm-up on the small one. The command
            line runs in this process, and its time includes reading the CSV file. The window is offscreen, and has
            the table open already; its fit keeps the history and summarizes the result.
processes   Seconds of whole commands in a fresh process, imports included.
growth      Seconds and peak memory at 1x and 10x. The memory is what a call adds to the resident set. Needs Linux.

A first run after an installation includes compilation, so repeat it.
"""

import argparse
import ctypes
import gc
import io
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from common import best_time, header, random_mixture, row
from PySide6.QtWidgets import QApplication

import gaussmix as gm
from gaussmix import cli
from gaussmix.app.fit_options import FitRequest
from gaussmix.app.window import Window
from gaussmix.plot.report import write_report
from gaussmix.plot.style import create_detached_figure

N_FEATURES, N_COMPONENTS = 11, 7
N_WIDE_FEATURES, WIDE_SAMPLE_DIVISOR, RANK = 173, 13, 3
MIN_WIDE_SAMPLES = 211
N_RESAMPLES = 19
MISSING_FRACTION, LABELLED_FRACTION = 0.03, 0.1
LABEL_COLUMN = "known"
GIVEN_MODEL = {"n_components": N_COMPONENTS, "covariance_type": "full"}
FLAGS = {"n_components": "-k", "covariance_type": "--covariance", "rank": "--rank", "family": "--family"}


def count_wide_samples(n_samples):
    return max(n_samples // WIDE_SAMPLE_DIVISOR, MIN_WIDE_SAMPLES)


class Dataset:
    """Samples of one mixture, with the files and fits that the tasks start from. Each is made on first use."""

    def __init__(self, directory, n_samples, variant="plain"):
        self.directory, self.variant = directory, variant
        n_features = N_FEATURES
        if variant == "wide":
            n_samples, n_features = count_wide_samples(n_samples), N_WIDE_FEATURES
        rng = np.random.default_rng(n_features)
        self.truth = random_mixture(n_features, N_COMPONENTS, rng, separation=np.sqrt(n_features) + 3)
        X, components = self.truth.sample_with_labels(n_samples, rng)
        self.X, self.labels = X.round(5), None
        if variant == "incomplete":
            self.X[rng.random(X.shape) < MISSING_FRACTION] = np.nan
            self.X[0, 0] = np.nan  # even a single sample is incomplete
        if variant == "labelled":
            self.labels = np.where(rng.random(n_samples) < LABELLED_FRACTION, components, -1)
        self.columns = [f"x{feature}" for feature in range(n_features)]

    @cached_property
    def csv_path(self):
        path = self.directory / f"{self.variant}-{len(self.X)}.csv"
        table = pa.table([pa.array(values, from_pandas=True) for values in self.X.T], names=self.columns)
        if self.labels is not None:
            table = table.append_column(LABEL_COLUMN, pa.array(self.labels))
        pyarrow.csv.write_csv(table, path)
        return path

    @cached_property
    def model_path(self):
        path = self.csv_path.with_suffix(".json")
        gm.save(self.truth.rename_columns(self.columns), path)
        return path

    @cached_property
    def result(self):
        return gm.fit(self.X, **GIVEN_MODEL)

    @cached_property
    def estimator(self):
        return gm.GaussianMixture(**GIVEN_MODEL).fit(self.truth.sample(2000, random_state=0))


create_dataset = cache(Dataset)


def run_command(*arguments):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        status = cli.main(list(map(str, arguments)))
    if status:
        raise RuntimeError(errors.getvalue())


class WindowDriver:
    """Runs one action of the window, and waits for its background task."""

    def __init__(self):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        os.environ["QT_LOGGING_RULES"] = "default.warning=false"  # that platform warns at each change of layout
        self.application, self.window, self.errors = QApplication([]), Window(), []
        self.window.model.undo_stack.setUndoLimit(1)  # or every table that was opened stays in memory
        self.plot = self.window.fit_panel.plot
        for worker in self.window.worker, self.plot.worker:
            worker.failed.connect(lambda message: self.errors.append(message))
        self.window.resize(1360, 860)
        self.window.show()

    def wait_until(self, condition):
        while not condition():
            time.sleep(0.001)
            self.application.processEvents()
        if self.errors:
            raise RuntimeError(self.errors.pop())

    def wait_for_worker(self):
        self.wait_until(lambda: not self.window.worker.is_busy)

    def open_file(self, dataset):
        self.window.model.undo_stack.setClean()
        self.window.open_path(dataset.csv_path)
        self.wait_for_worker()

    def fit_table(self, dataset, options=GIVEN_MODEL, n_resamples=0):
        known_labels = None if dataset.labels is None else LABEL_COLUMN
        request = FitRequest(options, known_labels=known_labels, n_resamples=n_resamples)
        self.window.fit_actions.fit_columns(list(range(len(dataset.columns))), request)
        self.wait_for_worker()
        self.plot.set_fit(None)  # drawing is a task of its own

    def draw_result(self):
        record = self.window.fit_actions.get_fit()
        self.plot.set_fit(record, len(record.result.history) - 1)
        self.wait_until(lambda: self.plot.is_up_to_date)
        self.plot.set_fit(None)

    def add_labels(self):
        self.window.fit_actions.add_labels()
        self.window.model.undo_stack.undo()

    def fit_and_save_report(self, dataset):
        self.fit_table(dataset)
        self.window.fit_actions.save_report(dataset.directory / "report.html")
        self.wait_for_worker()


get_driver = cache(WindowDriver)


# A task takes a dataset, does any preparation, and returns the call to time.


def create_window_task(action, needs_fit=False):
    def prepare_call(dataset):
        driver = get_driver()
        driver.open_file(dataset)
        if needs_fit:
            driver.fit_table(dataset)
        return partial(action, driver, dataset)

    return prepare_call


def list_fit_arguments(dataset, options):
    arguments = ["fit", dataset.csv_path]
    for name, value in options.items():
        arguments += [f"--{name}"] if value is True else [FLAGS[name], value]
    return arguments if dataset.labels is None else [*arguments, "--known-labels", LABEL_COLUMN]


def create_fit_tasks(**changes):
    options = GIVEN_MODEL | changes
    return {
        "function": lambda data: partial(gm.fit, data.X, labels=data.labels, **options),
        "estimator": lambda data: partial(gm.GaussianMixture(**options).fit, data.X, labels=data.labels),
        "command line": lambda data: partial(run_command, *list_fit_arguments(data, options)),
        "window": create_window_task(lambda driver, data: driver.fit_table(data, options)),
    }


def render_plot(result, X):
    figure = create_detached_figure((8, 6), dpi=100)
    gm.plot.mixture(result, X, figure.add_subplot())
    figure.canvas.draw()


def prepare_outlier_test(dataset):
    mixture = dataset.estimator.mixture_
    mixture.is_outlier(dataset.X[:1])  # the first call finds the density's level sets, whatever the samples
    return partial(mixture.is_outlier, dataset.X)


def list_predict_arguments(dataset):
    return ["predict", dataset.model_path, dataset.csv_path, "--labels", dataset.directory / "labels.csv"]


def list_outlier_arguments(dataset):
    return ["outliers", dataset.csv_path, "-o", dataset.directory / "outliers.csv"]


def list_report_arguments(dataset):
    return [*list_fit_arguments(dataset, GIVEN_MODEL), "--report", dataset.directory / "report.html"]


def create_command_task(list_arguments):
    return lambda data: partial(run_command, *list_arguments(data))


FIXED = {"means": [0, 3]}
FEATURES = {
    "read a CSV file": {
        "function": lambda data: partial(gm.read_table, data.csv_path),
        "window": create_window_task(WindowDriver.open_file),
    },
    "fit, size given": create_fit_tasks(),
    "fit, size auto": create_fit_tasks(n_components="auto"),
    "default fit: size and structure auto": create_fit_tasks(n_components="auto", covariance_type="auto"),
    "fit, low rank": create_fit_tasks(covariance_type="low_rank", rank=RANK),
    "fit, Student-t": create_fit_tasks(family="t"),
    "fit, noise": create_fit_tasks(noise=True),
    "fit, known labels": create_fit_tasks(),
    "fit, fixed means": {
        "function": lambda data: partial(gm.fit, data.X, start=data.truth, fixed=FIXED, **GIVEN_MODEL),
        "estimator": lambda data: partial(
            gm.GaussianMixture(means_init=data.truth.means, fixed=FIXED, **GIVEN_MODEL).fit, data.X
        ),
    },
    "fit, missing values": create_fit_tasks(),
    "log density": {
        "function": lambda data: partial(data.truth.logpdf, data.X),
        "estimator": lambda data: partial(data.estimator.score_samples, data.X),
    },
    "predict labels": {
        "function": lambda data: partial(data.truth.predict, data.X),
        "estimator": lambda data: partial(data.estimator.predict, data.X),
        "command line": create_command_task(list_predict_arguments),
        "window": create_window_task(lambda driver, _: driver.add_labels(), needs_fit=True),
    },
    "impute": {"function": lambda data: partial(data.truth.impute, data.X)},
    "flag outliers": {"function": prepare_outlier_test},
    "fit the outlier detector": {
        "estimator": lambda data: partial(gm.GaussianMixtureOutlierDetector().fit_predict, data.X),
        "command line": create_command_task(list_outlier_arguments),
    },
    "summary": {"function": lambda data: partial(lambda result: result.summary().to_text(), data.result)},
    f"fit and {N_RESAMPLES} bootstrap resamples": {
        "function": lambda data: lambda: gm.bootstrap(gm.fit(data.X, **GIVEN_MODEL), data.X, N_RESAMPLES, 0),
        "command line": create_command_task(
            lambda data: [*list_fit_arguments(data, GIVEN_MODEL), "--bootstrap", N_RESAMPLES]
        ),
        "window": create_window_task(lambda driver, data: driver.fit_table(data, n_resamples=N_RESAMPLES)),
    },
    "plot": {
        "function": lambda data: partial(render_plot, data.result, data.X),
        "window": create_window_task(lambda driver, _: driver.draw_result(), needs_fit=True),
    },
    "fit and report": {
        "function": lambda data: (
            lambda: write_report(data.directory / "report.html", gm.fit(data.X, **GIVEN_MODEL), data.X)
        ),
        "command line": create_command_task(list_report_arguments),
        "window": create_window_task(WindowDriver.fit_and_save_report),
    },
}
VARIANTS = {
    "fit, low rank": "wide",
    "fit, known labels": "labelled",
    "fit, missing values": "incomplete",
    "impute": "incomplete",
}
ONE_SAMPLE_FEATURES = {"log density", "predict labels", "impute", "flag outliers"}
GROWTH_IN_ALL_INTERFACES = {"read a CSV file", "fit, size given", "predict labels"}


def get_dataset(options, n_samples, feature=None):
    return create_dataset(options.directory, n_samples, VARIANTS.get(feature, "plain"))


def iterate_tasks(options, includes_interface):
    """Yield each selected feature and interface with a function from n_samples to its call, until the time limit."""
    for feature, tasks in FEATURES.items():
        for index, (interface, task) in enumerate(tasks.items()):
            if options.match not in f"{feature} {interface}" or not includes_interface(feature, index):
                continue
            if time.monotonic() > options.deadline:
                print(f"\nStopped at --time-limit, before {feature} ({interface}). Select the rest with --match.")
                return

            def prepare_call(n_samples, task=task, feature=feature):
                return task(get_dataset(options, n_samples, feature))

            yield feature, interface, prepare_call


def describe_wide_shapes(*sample_counts):
    counts = " and ".join(f"{count_wide_samples(count):,}" for count in sample_counts)
    return f"{N_COMPONENTS} components. The low-rank fit has {counts} samples of {N_WIDE_FEATURES} features."


def time_interfaces(options):
    print(f"\nMilliseconds. {describe_wide_shapes(options.small, options.large)}")
    header("feature", "interface", "one sample", *(f"{n:,} × {N_FEATURES}" for n in (options.small, options.large)))
    for feature, interface, prepare_call in iterate_tasks(options, lambda *_: True):
        prepare_call(options.small)()
        has_one_sample = feature in ONE_SAMPLE_FEATURES and interface != "window"
        cells = [1000 * best_time(prepare_call(1), repeats=200, budget=0.1)[0] if has_one_sample else ""]
        cells += [1000 * best_time(prepare_call(n), budget=0.2)[0] for n in (options.small, options.large)]
        row(feature, interface, *cells)


def time_processes(options):
    one_sample, small = (get_dataset(options, n_samples) for n_samples in (1, options.small))
    commands = {
        "--help": ["--help"],
        "predict, one sample": list_predict_arguments(one_sample),
        "fit": ["fit", small.csv_path],
        "fit -k --report": list_report_arguments(small),
        "outliers": list_outlier_arguments(small),
    }
    header(f"`gaussmix`, {options.small:,} × {N_FEATURES}", "seconds")
    for name, arguments in commands.items():
        command = [sys.executable, "-m", "gaussmix", *map(str, arguments)]
        row(name, best_time(partial(subprocess.run, command, check=True, capture_output=True), repeats=2, budget=2)[0])


def read_memory_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measure_call(call):
    """Return the seconds of one call, and the megabytes by which its peak exceeds the resident set before it."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    baseline = read_memory_megabytes("VmRSS")
    seconds, _ = best_time(call, repeats=1)
    return seconds, max(read_memory_megabytes("VmHWM") - baseline, 0.0)


def measure_growth(options):
    create_dataset.cache_clear()
    sample_counts = options.base, 10 * options.base
    print(f"\n1x is {options.base:,} × {N_FEATURES}. {describe_wide_shapes(*sample_counts)}")
    header("feature", "interface", "1x seconds", "10x seconds", "ratio", "1x MB", "10x MB", "10x data MB")
    for feature, interface, prepare_call in iterate_tasks(
        options, lambda feature, index: index == 0 or feature in GROWTH_IN_ALL_INTERFACES
    ):
        prepare_call(options.small)()
        seconds, peaks = zip(*(measure_call(prepare_call(n_samples)) for n_samples in sample_counts), strict=True)
        data_megabytes = get_dataset(options, sample_counts[1], feature).X.nbytes / 1e6
        row(feature, interface, *seconds, seconds[1] / seconds[0], *peaks, data_megabytes)


PARTS = {"interfaces": time_interfaces, "processes": time_processes, "growth": measure_growth}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="by default, all")
    parser.add_argument("--match", default="", help="only the rows whose feature and interface contain this text")
    parser.add_argument("--small", type=int, default=437, help="the samples of the small table")
    parser.add_argument("--large", type=int, default=47_017, help="the samples of the large table")
    parser.add_argument("--base", type=int, default=23_011, help="the samples at 1x")
    parser.add_argument("--time-limit", type=float, default=220, help="the seconds after which no row is started")
    options = parser.parse_args()
    options.deadline = time.monotonic() + options.time_limit
    with tempfile.TemporaryDirectory() as directory:
        options.directory = Path(directory)
        for part in options.parts or PARTS:
            PARTS[part](options)


if __name__ == "__main__":
    main()

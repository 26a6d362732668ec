"""Runs one task at a time off the GUI thread."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from gaussmix.app.messages import format_message
from gaussmix.io.atomic import write_atomically

type ProgressCallback = Callable[[str], None]

USER_ERRORS = (ValueError, OSError, ImportError)


class _Job[Result]:
    """A task on its own thread. It touches no Qt object, so it may outlive the window."""

    def __init__(
        self,
        status: str,
        task: Callable[[ProgressCallback], Result],
        on_success: Callable[[Result], None],
        error_hint: str,
    ) -> None:
        self.status = status
        self.on_success = on_success
        self.error_hint = error_hint
        self.is_cancelled = False
        self.is_save = False
        self.future: Future[Result] = Future()
        threading.Thread(target=self._run, args=(task,), daemon=True).start()

    def _run(self, task: Callable[[ProgressCallback], Result]) -> None:
        try:
            self.future.set_result(task(self._report_progress))
        except Exception as error:
            self.future.set_exception(error)

    def _report_progress(self, status: str) -> None:
        if self.is_cancelled:
            raise CancelledError
        self.status = status


class Worker(QObject):
    """Starts a task in the background, and delivers its result or its error on the GUI thread."""

    busy_changed = Signal(bool)
    progressed = Signal(str)
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._job: _Job[Any] | None = None
        self._timer = QTimer(self, interval=15)
        self._timer.timeout.connect(self._poll)

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def start[Result](
        self,
        status: str,
        task: Callable[[ProgressCallback], Result],
        on_success: Callable[[Result], None],
        error_hint: str = "",
    ) -> None:
        """Run `task(report_progress)`, then pass its result to `on_success`. Any running task but a save is cancelled.

        `report_progress(status)` raises once the task is cancelled. `error_hint` follows a ValueError's message.
        """
        self.wait_for_save()
        self.cancel()
        self._job = _Job(status, task, on_success, error_hint)
        self._timer.start()
        self.busy_changed.emit(True)
        self.progressed.emit(status)

    def save_file(self, path: Path, write: Callable[[Path], None], on_success: Callable[[], None]) -> None:
        """Run `write` on a temporary file, which replaces `path` unless the task is cancelled first."""

        def write_file(report_progress: ProgressCallback) -> None:
            try:
                with write_atomically(path) as temporary_path:
                    write(temporary_path)
                    report_progress("Saving")
            except OSError as error:  # which may name the temporary file
                cause = error.strerror or str(error)
                raise OSError(f"Cannot write {path}: {cause}.") from error

        self.start("Saving", write_file, lambda _: on_success())
        assert self._job is not None
        self._job.is_save = True

    def wait_for_save(self) -> None:
        """Block until a save in progress ends, and deliver its outcome."""
        if self._job is not None and self._job.is_save:
            wait([self._job.future])
            self._poll()

    def cancel(self) -> None:
        """Discard the running task's result at once; the task itself stops at its next progress report."""
        if self._job is not None:
            self._job.is_cancelled = True
            self._clear_job()

    def _clear_job(self) -> None:
        self._job = None
        self._timer.stop()
        self.busy_changed.emit(False)

    def _poll(self) -> None:
        job = self._job
        if job is None:
            return
        if not job.future.done():
            self.progressed.emit(job.status)
            return
        self._clear_job()
        error = job.future.exception()
        if error is None:
            job.on_success(job.future.result())
        elif isinstance(error, ValueError):
            self.failed.emit(f"{format_message(error)} {job.error_hint}".rstrip())
        else:
            self.failed.emit(describe_error(error))


def describe_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return format_message(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"

import errno
import os
import threading

import pytest
from PySide6.QtCore import QObject

from gaussmix.app.worker import Worker


@pytest.fixture
def worker(qapp):
    owner = QObject()
    yield Worker(owner)


def test_task_runs_on_another_thread_and_result_arrives_on_gui_thread(qtbot, worker):
    results = []
    worker.start(
        "",
        lambda report_progress: threading.get_ident(),
        lambda thread_id: results.extend([thread_id, threading.get_ident()]),
    )
    qtbot.waitUntil(lambda: not worker.is_busy)
    assert results[0] != results[1] == threading.get_ident()


def test_cancel_frees_worker_and_stops_task_at_next_progress_report(qtbot, worker):
    resume, ended, results = threading.Event(), threading.Event(), []

    def run_task(report_progress):
        resume.wait()
        try:
            report_progress("running")
            results.append("continued")
        finally:
            ended.set()

    worker.start("", run_task, results.append)
    worker.cancel()
    assert not worker.is_busy
    resume.set()
    ended.wait()
    worker.start("", lambda report_progress: "next", results.append)
    qtbot.waitUntil(lambda: not worker.is_busy)
    assert results == ["next"]


def test_error_becomes_a_message(qtbot, worker):
    with qtbot.waitSignal(worker.failed) as failure:
        worker.start("", lambda report_progress: float("x"), print)
    assert "could not convert" in failure.args[0]


def test_cancelled_save_keeps_old_file_and_finished_save_replaces_it(qtbot, worker, tmp_path):
    path, resume, saved = tmp_path / "out.txt", threading.Event(), []
    path.write_text("old")
    worker.save_file(
        path, lambda temporary_path: resume.wait() and temporary_path.write_text("cancelled"), lambda: saved.append(1)
    )
    qtbot.waitUntil(lambda: len(list(tmp_path.iterdir())) == 2)
    worker.cancel()
    resume.set()
    qtbot.waitUntil(lambda: list(tmp_path.iterdir()) == [path])
    assert path.read_text() == "old"
    worker.save_file(path, lambda temporary_path: temporary_path.write_text("new"), lambda: saved.append(2))
    worker.wait_for_save()
    assert (path.read_text(), saved) == ("new", [2])


def test_write_failure_is_one_line_that_names_the_target(qtbot, worker, tmp_path):
    def fail(temporary_path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(temporary_path))

    with qtbot.waitSignal(worker.failed) as failure:
        worker.save_file(tmp_path / "out.csv", fail, print)
    assert failure.args == [f"Cannot write {tmp_path / 'out.csv'}: {os.strerror(errno.ENOSPC)}."]
    assert not list(tmp_path.iterdir())

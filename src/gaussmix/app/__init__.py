"""The GUI: paste a table or an image of one, check it, copy it out, or fit a mixture to it."""

import os
import signal
import sys

lazy from PySide6.QtCore import QCoreApplication, QtMsgType, qInstallMessageHandler
lazy from PySide6.QtWidgets import QApplication

from gaussmix.extras import require
lazy from gaussmix.app.window import Window

_QT_LIBRARIES_ADVICE = (
    "On Debian or Ubuntu, run: sudo apt install libegl1 libgl1 libfontconfig1 libdbus-1-3 libglib2.0-0 "
    "libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)
_DISPLAY_ADVICE = "Run it on a desktop or over `ssh -X`, or install a virtual display (Debian's xvfb) and use xvfb-run."


def main(path: str | os.PathLike[str] | None = None) -> int:
    """Show the window, with the table or image at `path` if given, and return the exit status once it closes."""
    error_message = _check_requirements()
    if error_message:
        print(f"gaussmix: {error_message}", file=sys.stderr)
        return 1

    application = _create_application()

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_DFL)  # a handler in Python cannot run inside Qt's event loop
    window = Window()
    window.show()
    if path is not None:
        window.open_path(path)
    return application.exec()


def _check_requirements() -> str | None:
    """Return a message that names the missing requirement and how to install it, or None."""
    try:
        for module in ("PySide6", "matplotlib", "jinja2", "PIL"):
            require(module, extra="app")
    except ImportError as error:
        return str(error)
    try:
        require("PySide6.QtWidgets", extra="app")
    except ImportError as error:
        return f"Qt could not load ({error}). {_QT_LIBRARIES_ADVICE}"
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        return f"There is no display to open a window on. {_DISPLAY_ADVICE}"
    return None


def _create_application() -> QCoreApplication:
    warnings: list[str] = []

    def handle_qt_message(kind: QtMsgType, context: object, message: str) -> None:
        # Qt raises nothing when it cannot reach a display: it logs, then aborts with a core dump.
        if kind != QtMsgType.QtFatalMsg:
            warnings.append(message)
            return
        cause = (warnings or [message])[0].rstrip(".")
        advice = _DISPLAY_ADVICE if "connect to display" in cause else _QT_LIBRARIES_ADVICE
        print(f"gaussmix: Qt could not open a window ({cause}). {advice}", file=sys.stderr, flush=True)
        os._exit(1)

    qInstallMessageHandler(handle_qt_message)
    application = QApplication.instance() or QApplication(["gaussmix"])
    qInstallMessageHandler(None)
    return application

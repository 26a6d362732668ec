import os

import pytest

os.environ["QT_QPA_PLATFORM"] = "offscreen"  # and so a clipboard that is not the developer's own

from PySide6.QtCore import QLocale


@pytest.fixture(autouse=True)
def set_locale():
    """Each test starts in US English, and may call this to work in another locale."""
    original = QLocale()
    QLocale.setDefault(QLocale("en_US"))
    yield lambda name: QLocale.setDefault(QLocale(name))
    QLocale.setDefault(original)

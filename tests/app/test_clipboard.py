import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PySide6.QtCore import QLocale, QMimeData, QUrl

from gaussmix.app import clipboard
from gaussmix.app.images import convert_to_qimage
from gaussmix.app.number_format import NumberFormat
from gaussmix.app.sheet import Cells


@pytest.mark.parametrize(
    ("locale", "text", "number"),
    [
        ("en_US", "1,234.5", 1234.5),
        ("en_US", " -.5e3 ", -500),
        ("en_US", "−2", -2),
        ("en_US", "1.1%", 0.011),
        ("en_US", "1,5", math.nan),
        ("en_US", "inf", math.nan),
        ("de_DE", "1.234,5", 1234.5),
        ("de_DE", "1,234", 1.234),
        ("de_DE", "1.5", 1.5),
        ("de_DE", "0.125", 0.125),
        ("fr_FR", "1 234,5", 1234.5),
        ("fr_FR", "1\u00a0234,5", 1234.5),
        ("fr_FR", "1.234", 1.234),
        ("es_ES", "1.234", 1234),
        ("it_IT", "1.234", 1234),
        ("sv_SE", "1,5e-05", 1.5e-5),
        ("de_CH", "1'234.5", 1234.5),
        ("de_CH", "1,234", math.nan),
        ("en_US", "5.2%", 0.052),
        ("C", "1,5", math.nan),
    ],
)
def test_numbers_are_parsed_in_the_locale(set_locale, locale, text, number):
    set_locale(locale)
    assert_array_equal(NumberFormat().parse_number(text), number)


@pytest.mark.parametrize(("locale", "text"), [("en_US", "1234.5\t-3\n1e-20\t\n"), ("de_DE", "1234,5\t-3\n1e-20\t\n")])
def test_numbers_are_copied_in_the_locale(set_locale, locale, text):
    cells = NumberFormat().parse_cells([["1234.5", "-3"], ["1e-20", ""]])
    set_locale(locale)
    mime_data = clipboard.create_mime_data(cells)
    assert mime_data.text() == text
    assert re.findall(r'sdval="(.*?)"', mime_data.html()) == ["1234.5", "-3.0", "1e-20"]


def test_text_is_escaped_as_formula_and_markup():
    mime_data = clipboard.create_mime_data(
        NumberFormat().parse_cells([["=1+1", "@SUM(A1)", " +cmd|x", "<b>x</b>"]]), ["-A1+1", "b", "c", "d"]
    )
    assert mime_data.text() == "'-A1+1\tb\tc\td\n'=1+1\t'@SUM(A1)\t' +cmd|x\t<b>x</b>\n"
    assert mime_data.html().count("mso-number-format") == mime_data.html().count(";@") == 8
    assert "<b>" not in mime_data.html()


texts = st.text("ab='+@\t\n\" 名", min_size=1).filter(str.strip)
values = st.one_of(st.floats(allow_infinity=False, allow_subnormal=False), texts)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["en_US", "de_DE", "fr_FR", "ar_EG"]), st.lists(st.tuples(values, values), min_size=1, max_size=4)
)
def test_copy_and_paste_round_trip(set_locale, locale, rows):
    set_locale(locale)
    cells = Cells.create_empty(len(rows), 2)
    for (i, j), value in np.ndenumerate(np.array(rows, object)):
        (cells.texts if isinstance(value, str) else cells.numbers)[i, j] = value
    pasted = NumberFormat().parse_cells(clipboard.split_cells(clipboard.create_mime_data(cells).text()))
    assert_array_equal(pasted.numbers, cells.numbers)
    assert_array_equal(pasted.texts, cells.texts)


def test_split_handles_crlf_and_unbalanced_quotes():
    assert clipboard.split_cells("1\t2\r\n3\t\r\n") == [["1", "2"], ["3", ""]]
    assert clipboard.split_cells('"big" one\t2\n3\t4') == [['"big" one', "2"], ["3", "4"]]


def test_text_takes_precedence_over_image_unless_it_is_a_url():
    mime_data, image = QMimeData(), convert_to_qimage(np.zeros((2, 2), np.uint8))
    assert clipboard.extract_content(None) is None
    assert clipboard.extract_content(mime_data) is None
    mime_data.setImageData(image)
    assert clipboard.extract_content(mime_data) == image
    mime_data.setText("1\t2")
    assert clipboard.extract_content(mime_data) == "1\t2"
    mime_data.setText("https://example.org/table.png")
    assert clipboard.extract_content(mime_data) == image
    mime_data.setUrls([QUrl.fromLocalFile("/mime_data/a b.csv")])
    assert clipboard.extract_content(mime_data) == Path("/mime_data/a b.csv")


def test_numbers_round_trip_in_every_qt_locale():
    numbers = [0, -3, 1234, 1.234, -1234.5, 1234567.25, 0.125, 1.5e-5, -2.5e22, 1e-300, 0.1 + 0.2]
    locales = QLocale.matchingLocales(
        QLocale.Language.AnyLanguage, QLocale.Script.AnyScript, QLocale.Country.AnyCountry
    )
    assert len(locales) > 500
    for locale in locales:
        QLocale.setDefault(locale)
        number_format = NumberFormat()
        assert [number_format.parse_number(number_format.format_number(x)) for x in numbers] == numbers, locale.name()
        native_texts = {
            1234: f"1{locale.groupSeparator()}234",
            -12345.5: locale.toString(-12345.5, "f", 1),
            1.5e-5: locale.toString(1.5e-5, "e", 1),
        }
        for number, text in native_texts.items():
            assert number_format.parse_number(text) == number, (locale.name(), text)

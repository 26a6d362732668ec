import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaussmix.io.formulas import escape_formulas, unescape_formula


@pytest.mark.parametrize(
    "text",
    ["=1+1", " =A1", "\t@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", "-a", "+cmd", "-E1", "-$A", "- ab", "-1 E1", "＝1+1"],
)
def test_formulas_are_escaped(text):
    assert escape_formulas(text) == f"'{text}"


@pytest.mark.parametrize(
    "text", ["", "-", "-1.5", "-5.2%", "-$1,200.00", "+3 kg", "-1.5e-3", "-.5", "-inf", "a=b", "'=1+1"]
)
def test_inert_text_is_unchanged(text):
    assert escape_formulas(text) == text


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("'=+-@ \n\u00a0a1(.", max_size=6), min_size=1), st.booleans())
def test_columns_and_strings_agree(cells, reversible):
    escaped = [escape_formulas(cell, reversible=reversible) for cell in cells]
    assert escape_formulas(pa.array(cells), reversible=reversible).to_pylist() == escaped
    if reversible:
        assert list(map(unescape_formula, escaped)) == cells

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PySide6.QtCore import QItemSelection, QItemSelectionModel, Qt

from gaussmix.app.number_format import NumberFormat
from gaussmix.app.sheet import REJECTED_MARK, Cells, ImageOrigin, Sheet
from gaussmix.app.table_model import TableModel
from gaussmix.app.table_view import TableView

Role = Qt.ItemDataRole


def make_model():
    model = TableModel()
    model.replace_sheet(Sheet(("a", "b", "c"), NumberFormat().parse_cells([["1", "2", "x"], ["3", "", "y"]])), "Load")
    return model


def get_displayed_texts(model):
    return [[model.index(i, j).data() for j in range(model.columnCount())] for i in range(model.rowCount())]


def select_range(view, top, left, bottom, right):
    block = QItemSelection(view.model().index(top, left), view.model().index(bottom, right))
    view.selectionModel().select(block, QItemSelectionModel.SelectionFlag.Select)


@pytest.fixture
def view(qtbot):
    view = TableView(make_model())
    qtbot.addWidget(view)
    view.show()
    return view


def test_model_passes_qt_model_tester(qtmodeltester):
    model = make_model()
    qtmodeltester.check(model)
    assert get_displayed_texts(model) == [["1", "2", "x"], ["3", "", "y"]]


def test_typing_edits_a_cell_and_undo_reverts_it(qtbot, view):
    view.select_cell(1, 1)
    qtbot.keyClick(view, "4")
    qtbot.keyClicks(view.indexWidget(view.currentIndex()), ".5")
    view.finish_editing()
    assert view.model().sheet.cells.numbers[1, 1] == 4.5
    view.model().undo_stack.undo()
    assert get_displayed_texts(view.model())[1] == ["3", "", "y"]


def test_paste_past_the_edge_grows_the_table_in_one_step(view):
    view.select_cell(1, 2)
    view.paste_text("7\t8\n9\tz\n")
    assert get_displayed_texts(view.model()) == [["1", "2", "x", ""], ["3", "", "7", "8"], ["", "", "9", "z"]]
    view.model().undo_stack.undo()
    assert get_displayed_texts(view.model()) == get_displayed_texts(make_model())


def test_one_pasted_cell_fills_the_selection(view):
    select_range(view, 0, 0, 1, 1)
    view.paste_text("0\n")
    assert get_displayed_texts(view.model()) == [["0", "0", "x"], ["0", "0", "y"]]


def test_whole_columns_are_copied_with_header_and_pasted_without(view):
    select_range(view, 0, 0, 1, 0)
    select_range(view, 0, 2, 1, 2)
    cells, names = view.extract_selection()
    assert (names, cells.numbers[:, 0].tolist(), cells.texts[:, 1].tolist()) == (("a", "c"), [1, 3], ["x", "y"])
    view.selectColumn(1)
    view.paste_text("a\n1\n3\n")
    assert get_displayed_texts(view.model()) == [["1", "1", "x"], ["3", "3", "y"]]


def test_disjoint_selection_copies_no_unselected_cell(view):
    select_range(view, 0, 1, 0, 1)
    select_range(view, 1, 0, 1, 0)
    cells, names = view.extract_selection()
    assert names == ()
    assert_array_equal(cells.numbers, [[np.nan, 2], [3, np.nan]])


edits = st.tuples(
    st.sampled_from(["paste_text", "clear_cells", "insert_row", "delete_rows", "delete_columns"]),
    st.integers(0, 5),
    st.integers(0, 5),
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(edits=st.lists(edits, max_size=6))
def test_edits_undo_and_redo_exactly(qapp, edits):
    view = TableView(model := make_model())
    states = [(model.sheet.names, get_displayed_texts(model))]
    for name, row, column in edits:
        if model.sheet.cells.numbers.size:
            view.select_cell(row % model.rowCount(), column % model.columnCount())
            getattr(view, name)(*[f"{row}\tq\n{column}"] * (name == "paste_text"))
            states.append((model.sheet.names, get_displayed_texts(model)))
    for step, expected in ((model.undo_stack.undo, states[-2::-1]), (model.undo_stack.redo, states[1:])):
        for state in expected:
            step()
            assert (model.sheet.names, get_displayed_texts(model)) == state


def test_cell_is_flagged_until_corrected_or_checked(view):
    model = view.model()
    model.sheet.cells.origins[0, 1] = ImageOrigin((1, 2, 3, 4), "Low confidence")
    model.sheet.cells.origins[1, 0] = ImageOrigin((5, 6, 7, 8), "Low confidence")
    assert model.index(0, 1).data(Role.BackgroundRole) is not None
    view.select_next_flagged_cell()
    view.mark_checked()
    assert view.get_current_origin().box == (5, 6, 7, 8)
    model.setData(view.currentIndex(), "8")
    assert (model.sheet.cells.list_flagged_cells(), view.get_current_origin().box) == ([], (5, 6, 7, 8))
    assert model.index(0, 1).data() == "2"
    model.undo_stack.undo()
    assert model.index(1, 0).data(Role.ToolTipRole) == "Low confidence"


def test_typed_numbers_follow_the_locale_and_codes_keep_their_digits(qapp, set_locale):
    set_locale("de_DE")
    model = make_model()
    for text in ("1.234,5", "007", "12345678901234567891"):
        model.setData(model.index(0, 0), text)
        expected = text.replace(".", "")
        assert (model.index(0, 0).data(), model.index(0, 0).data(Role.EditRole)) == (expected, expected)


def test_text_in_numeric_column_raises_but_rejected_cell_is_missing():
    sheet = Sheet(("a", "b"), NumberFormat().parse_cells([["1", "2"], [REJECTED_MARK, "tow"]]))
    assert_array_equal(sheet.extract_samples([0]).values, [[1], [np.nan]])
    with pytest.raises(ValueError, match="Row 2 of column 'b' holds 'tow'"):
        sheet.extract_samples([0, 1])


def test_column_names_stay_unique():
    assert Sheet(("a",), Cells.create_empty(1, 1)).append_result_column("a", np.ones(1)).names == ("a", "a_2")
    with pytest.raises(ValueError, match="already"):
        Sheet(("a", "b"), Cells.create_empty(1, 2)).rename_column(0, "b")


def test_painting_queries_only_visible_rows(qtbot):
    queried_rows = set()

    class RecordingModel(TableModel):
        def flags(self, index):
            queried_rows.add(index.row())
            return super().flags(index)

    view = TableView(model := RecordingModel())
    qtbot.addWidget(view)
    view.show()
    model.replace_sheet(Sheet(("a", "b", "c"), Cells.create_empty(100_000, 3)), "Load")
    view.selectColumn(1)
    view.scrollToBottom()
    view.grab()
    assert view.get_selected_indices()[1] == [1]
    assert 99_999 in queried_rows
    assert len(queried_rows) < 200

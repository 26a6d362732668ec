"""Parquet columns of float lists, as embeddings are stored."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from synthetic import compute_agreement, make_clusters

import gaussmix as gm
from gaussmix.cli.entry import main

X, LABELS = make_clusters(0, [40, 40], [np.zeros(5), np.full(5, 8)])
X = X.astype(np.float32)


@pytest.fixture
def write_file(tmp_path):
    def write(vectors, **others):
        columns = {"id": np.arange(len(X)), "text": [f"text {i}" for i in range(len(X))], "embedding": vectors}
        pq.write_table(pa.table(columns | others), tmp_path / "vectors.parquet")
        return tmp_path / "vectors.parquet"

    return write


@pytest.mark.parametrize("list_type", [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 5)])
def test_elements_are_the_features(write_file, list_type):
    table = gm.read_table(write_file(pa.array(X.tolist(), list_type)))
    assert table.columns == tuple(f"embedding[{j}]" for j in range(5))
    assert_array_equal(table, X)
    assert "embedding" not in " ".join(table.notes)


def test_absent_vector_is_a_row_of_missing_values(write_file):
    assert np.isnan(gm.read_table(write_file([None, *X[1:]]))).sum(axis=1).tolist() == [5] + [0] * 79


def test_name_selects_or_excludes_every_element(write_file):
    path = write_file(list(X), score=X[:, 0] + 1)
    assert_array_equal(gm.read_table(path, columns="embedding"), X)
    assert gm.read_table(path, exclude="embedding").columns == ("score",)


def test_lists_of_several_lengths_are_left_out(write_file):
    table = gm.read_table(write_file([*X[:-1], X[-1, :3]], score=X[:, 0]))
    assert table.columns == ("score",)
    assert "embedding" in " ".join(table.notes)


def test_labelled_output_keeps_the_lists(write_file, tmp_path):
    path, model, output = write_file(list(X)), tmp_path / "model.json", tmp_path / "labelled.parquet"
    gm.save(gm.fit(path, 2), model)
    assert not main(["predict", str(model), str(path), "-o", str(output)])
    labelled = pq.read_table(output)
    assert labelled.column_names == ["id", "text", "embedding", "component", "probability", "log_density"]
    assert labelled["embedding"] == pq.read_table(path)["embedding"]
    assert compute_agreement(LABELS, labelled["component"].to_numpy()) == 1

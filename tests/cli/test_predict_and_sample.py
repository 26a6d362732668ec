"""`gaussmix predict` and `sample`, and the tables that they write."""

import csv
import datetime
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm

import gaussmix as gm

ROWS = np.array([[0.5, -1], [3, 3.25], [1, 1.5]])
READERS = {
    "csv": pd.read_csv,
    "TSV": lambda path: pd.read_csv(path, sep="\t"),
    "xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    "parquet": pd.read_parquet,
}


def assert_labels(frame, mixture, rows=ROWS):
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    joint = np.column_stack([w * multivariate_normal(m, c).pdf(rows) for w, m, c in parts])
    assert_array_equal(frame["component"], joint.argmax(axis=1))
    assert_allclose(frame["probability"], joint.max(axis=1) / joint.sum(axis=1))
    assert_allclose(frame["log_density"], np.log(joint.sum(axis=1)))


@pytest.fixture
def run_predict(gaussmix, mixture):
    def run(text, options=""):
        Path("new.csv").write_text(text, encoding="utf-8")
        process = gaussmix(f"predict model.json new.csv {options}")
        assert process.status == 0, process.err
        return pd.read_csv(io.StringIO(process.out)) if process.out else None

    return run


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x,y\n0.5,-1\n3,3.25\n1,1.5\n", ""),
        ("other;Y;note;X\n7;-1;a;0,5\n8;3,25;b;3\noops;1,5;c;1\n", ""),
        ("0.5 -1\n3 3.25\n1 1.5\n", ""),
        ("a,0.5,-1\nb,3,3.25\nc,1,1.5\n", ""),
        ("v,u\n-1,0.5\n3.25,3\n1.5,1\n", "--columns u,v"),
        ("x,y\n0.5,-1\n3,3.25\n1,1.5\n", "--columns y,x"),
    ],
)
def test_columns_are_matched(run_predict, mixture, text, options):
    assert_labels(run_predict(text, options), mixture)


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (None, "u,v\n0.5,-1\n3,3.25\n1,1.5\n"),
        (None, "column1,column2,n\n0.5,-1,4\n3,3.25,4\n1,1.5,7\n"),
        (["column1", "column2"], "u,v\n0.5,-1\n3,3.25\n1,1.5\n"),
        (["column1", "column2"], "a,0.5,-1\nb,3,3.25\nc,1,1.5\n"),
        (["column2", "column3"], "0.5,-1\n3,3.25\n1,1.5\n"),
        (["column2", "column1"], "-1,0.5\n3.25,3\n1.5,1\n"),
        (["column1", "column3"], "0.5,9,-1\n3,9,3.25\n1,9,1.5\n"),
    ],
)
def test_a_model_from_a_file_with_no_header(run_predict, mixture, names, text):
    gm.save(gm.Mixture(mixture.weights, mixture.means, mixture.covariances, names), "model.json")
    assert_labels(run_predict(text), mixture)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("x,z\n1,2\n", "model.json new.csv", "lacks the model's 'y'"),
        ("1.5,2,3\n", "model.json new.csv", "--columns"),
        ("x,y\n1,2\n", "model.json new.csv --columns x", "--columns names 1"),
        ("x,y\n1,2\n", "model.json new.csv -o model.json", "would replace the input"),
        ("x,y\n1,2\n", "new.csv model.json", "new.csv"),
        ("x,y\n1,oops\n", "model.json new.csv", "oops"),
    ],
)
def test_invalid_input_is_rejected(gaussmix, mixture, text, line, cause):
    Path("new.csv").write_text(text)
    run = gaussmix(f"predict {line}")
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1) and cause in run.err


@pytest.mark.parametrize("suffix", READERS)
def test_every_format_has_the_original_columns_and_the_labels(run_predict, mixture, suffix):
    run_predict('note;x;n;y;\n"a, ""b""\nc";0,5;7;-1;\n身長;3;8;3,25;\nd;1;9;1,5;\n', f"--labels out.{suffix}")
    frame = READERS[suffix](f"out.{suffix}")
    assert list(frame.columns) == ["note", "x", "n", "y", "component", "probability", "log_density", "cluster"]
    assert (frame["note"].tolist(), frame["n"].tolist()) == (['a, "b"\nc', "身長", "d"], [7, 8, 9])
    assert_array_equal(frame[["x", "y"]], ROWS)
    assert_labels(frame, mixture)


def test_parquet_types_suit_the_whole_of_a_long_file(run_predict):
    last = "0.5,1,2.5,oops,007\n"
    run_predict("x,y,late,word,code\n" + "0.5,1,2,3,4\n" * 100_000 + last, "-o out.parquet")
    frame = pd.read_parquet("out.parquet")[["late", "word", "code"]]
    assert frame.iloc[[0, -1]].to_numpy().tolist() == [[2.0, "3", "4"], [2.5, "oops", "007"]]


def test_rows_with_missing_values_keep_their_index(run_predict):
    frame = run_predict("x,y,component\nNA,NA,a\n,,\n2.5,,b\n,,\n")
    assert_array_equal(frame["component_2"], [0, np.nan, 1])
    assert_allclose(
        frame["log_density"], [0, np.nan, np.log(0.6 * norm.pdf(2.5) + 0.4 * norm.pdf(2.5, 2, 2))], atol=1e-12
    )


def test_text_stays_text_in_a_spreadsheet(run_predict):
    cells = ["=1+1", "@SUM(A1)", "-2+cmd|'x'!A0", "+A1", "007", "-5", "-", "<r>&</r>", "{=1}", "12345678901234567890"]
    text = "=name,x,y\n" + "".join(f"{cell},1.50,-2\n" for cell in cells)
    run_predict(text, "-o out.xlsx")
    written = [row[0] for row in openpyxl.load_workbook("out.xlsx").active.iter_rows()]
    assert [cell.value for cell in written] == ["=name", *cells]
    assert {cell.data_type for cell in written} == {"s"}
    run_predict(text, "-o out.csv")
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=name", *("'" + cell for cell in cells[:4]), *cells[4:]]
    assert rows[1][1:3] == ["1.50", "-2"]


@pytest.mark.parametrize("suffix", READERS)
def test_typed_columns_pass_through(gaussmix, mixture, suffix):
    when = datetime.datetime(2024, 5, 1, 12, 30)
    extra = {"when": [when] * 3, "ok": [True, False, True], "list": [[1], [], None], "bytes": [b"\xff"] * 3}
    pq.write_table(pa.table({"y": ROWS[:, 1], "x": ROWS[:, 0], **extra}), "new.parquet")
    assert gaussmix(f"predict model.json new.parquet -o out.{suffix}").status == 0
    frame = READERS[suffix](f"out.{suffix}")
    assert (pd.to_datetime(frame["when"]).tolist(), frame["ok"].tolist()) == ([when] * 3, [True, False, True])
    assert_labels(frame, mixture)


def test_saved_estimators_and_gaussians(run_predict, X):
    frame, text = pd.DataFrame(X, columns=["x", "y"]), "y,x\n-1,0.5\n19,9\n"
    new = pd.DataFrame({"x": [0.5, 9], "y": [-1, 19]})
    for estimator in (gm.GaussianMixture(2), gm.BayesianGaussianMixture(n_components=2)):
        gm.save(estimator.fit(frame), "model.json")
        assert_array_equal(run_predict(text)["component"], estimator.predict(new))
    gm.save(gm.GaussianMixtureClassifier().fit(frame, ["near"] * 120 + ["far"] * 80), "model.json")
    assert run_predict(text)["class"].tolist() == ["near", "far"]
    gm.save(gm.Gaussian.fit(frame), "model.json")
    assert_allclose(
        run_predict(text)["log_density"], multivariate_normal(X.mean(axis=0), np.cov(X.T, bias=True)).logpdf(new)
    )


def test_samples_follow_the_model_and_the_seed(gaussmix, mixture):
    first, repeated, other = (
        gaussmix(f"sample model.json -n 20000 --component --seed {seed}").out for seed in (1, 1, 2)
    )
    assert first == repeated != other
    frame = pd.read_csv(io.StringIO(first))
    assert (list(frame.columns), len(frame)) == (["x", "y", "component"], 20000)
    assert_allclose(frame["component"].mean(), 0.4, atol=0.02)
    assert_allclose(frame.groupby("component").mean(), mixture.means, atol=0.1)
    assert_allclose(frame[frame["component"] == 1][["x", "y"]].cov(), mixture.covariances[1], rtol=0.1)


def test_a_long_sample_does_not_repeat_itself(gaussmix, mixture):
    assert gaussmix("sample model.json -n 600000 --seed 0 -o out.parquet").status == 0
    assert pd.read_parquet("out.parquet")["x"].nunique() == 600_000
    assert "1,048,575" in gaussmix("sample model.json -n 2000000 -o out.xlsx").err

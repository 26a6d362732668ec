"""`gaussmix outliers`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gaussmix as gm
from gaussmix.io.tables import chunks, npy


@pytest.fixture
def frame():
    """Three correlated columns. Row 7 has an ordinary value that contradicts the others, and row 9 no measurement."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 1)) + 0.1 * rng.normal(size=(400, 3))
    values[7], values[9], values[11, 0] = [1, -1, 1], np.nan, np.nan
    table = pd.DataFrame(values, columns=["x", "=y", "z"]).assign(name=[f"r{i}" for i in range(400)])
    table.to_csv("t.csv", index=False)
    return table


def test_contradicting_cell_is_flagged_and_named(gaussmix, frame):
    run = gaussmix("outliers t.csv")
    scored = pd.read_csv(io.StringIO(run.out))
    assert scored["name"].tolist() == frame["name"].tolist()
    assert scored["outlier_score"].idxmax() == 7 and scored["z_score"][7] < -5
    assert scored["unusual_column"][7] == "'=y"
    assert scored["is_outlier"].tolist() == (scored["outlier_score"] > 0).tolist()
    expected = gm.GaussianMixtureOutlierDetector().fit_predict(frame.iloc[:, :3]) == -1
    assert scored["is_outlier"].tolist() == expected.tolist()
    assert f"Flagged {scored['is_outlier'].sum()} of 400 rows" in run.err
    assert scored.loc[9, ["outlier_score", "unusual_column", "z_score"]].isna().all()
    assert scored["unusual_column"][11] != "x" and not scored["is_outlier"][11]


@pytest.mark.parametrize("output", ["out.xlsx", "out.parquet"])
def test_contamination_sets_the_flagged_fraction(gaussmix, frame, output):
    assert gaussmix(f"outliers t.csv --contamination 10% -k 1 -o {output}").status == 0
    scored = pd.read_excel(output, engine="openpyxl") if output.endswith("xlsx") else pd.read_parquet(output)
    assert 0.07 < scored["is_outlier"].mean() < 0.13 and scored["unusual_column"][7] == "=y"


def test_streamed_file_gives_the_same_scores(gaussmix, monkeypatch, frame):
    np.save("t.npy", frame.iloc[:, :3].to_numpy())
    expected = pd.read_csv(io.StringIO(gaussmix("outliers t.npy").out))
    monkeypatch.setattr(chunks, "MAX_IN_MEMORY_BYTES", 900)
    monkeypatch.setattr(npy, "BLOCK_BYTES", 900)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(gaussmix("outliers t.npy").out)), expected)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("--contamination 5", "--contamination"), ("-o t.csv", "would replace the input"), ("-k 900", "--components 900")],
)
def test_bad_input_gets_one_line(gaussmix, frame, line, cause):
    before = Path("t.csv").read_bytes()
    run = gaussmix(f"outliers t.csv {line}")
    assert run.status in (1, 2) and run.out == "" and run.err.count("\n") == 1 and cause in run.err
    assert Path("t.csv").read_bytes() == before

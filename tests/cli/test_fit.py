"""`gaussmix fit` and `demo`."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from gaussmix.io.models import load
from gaussmix.io.tables import chunks, inputs, npy, segments


@pytest.fixture
def run_fit(gaussmix):
    def run(line):
        process = gaussmix(f"fit {line} --json")
        assert process.status == 0, process.err
        return json.loads(process.out)

    return run


def test_json_matches_cluster_moments(run_fit, X):
    result = run_fit("data.csv -k 2 --covariance FULL --model m.json")
    clusters = X[:120], X[120:]
    assert (result["rows"], result["columns"], result["missing_cells"]) == (200, ["x", "y"], 0)
    assert_allclose(result["weights"], [0.6, 0.4])
    assert_allclose(result["means"], [cluster.mean(axis=0) for cluster in clusters])
    assert_allclose(result["covariances"], [np.cov(cluster.T, bias=True) for cluster in clusters], rtol=1e-6)
    parts = zip(result["weights"], result["means"], result["covariances"], strict=True)
    log_likelihood = np.log(sum(w * multivariate_normal(m, c).pdf(X) for w, m, c in parts)).sum()
    assert_allclose([result["log_likelihood"], result["bic"]], [log_likelihood, 11 * np.log(200) - 2 * log_likelihood])
    assert (load("m.json").columns, load("m.json").means.tolist()) == (("x", "y"), result["means"])


def test_default_fit_selects_model_and_prints_notes(gaussmix, X):
    with open("data.csv", "a") as file:
        file.write("incomplete,NA,20.5\n")
    run = gaussmix("fit data.csv")
    assert run.out.startswith("201 rows, 2 columns, 1 missing cell\n2 components, covariance ")
    assert "by BIC" in run.out and "chosen" in run.out and f"{X[:120, 0].mean():.2f} ±" in run.out
    assert "Left out 'name' (text)." in run.err and "\r" not in run.err


def test_equivalent_single_component_models_are_listed_once(gaussmix, X):
    assert "Best of 3 models" in gaussmix("fit data.csv -k 1").out


def test_model_options_reach_the_fit(run_fit, gaussmix, X):
    assert run_fit("data.csv -k 2 --covariance vvi --equal-weights")["weights"] == [0.5, 0.5]
    assert run_fit("data.csv --max-components 1")["n_components"] == 1
    assert run_fit("data.csv -k 2 --prior")["log_prior"] != 0
    assert run_fit("data.csv -k 2 --columns Y")["columns"] == run_fit("data.csv -k 2 --exclude x")["columns"] == ["y"]
    counts = 200 * np.array(run_fit("data.csv -k 4 --covariance full --hard")["weights"])
    assert_allclose(counts, counts.round())
    assert "by ICL" in gaussmix("fit data.csv --covariance full --criterion icl").out


def test_a_weight_counts_as_repeated_rows(run_fit, X):
    weights = np.arange(200) % 3
    pd.DataFrame({"x": X[:, 0], "n": weights, "y": X[:, 1]}).to_csv("weighted.csv", index=False)
    np.save("repeated.npy", X.repeat(weights, axis=0))
    weighted, repeated = (
        run_fit(f"{file} -k 2 --covariance full") for file in ("weighted.csv --weights n", "repeated.npy")
    )
    for key in ("means", "covariances", "log_likelihood"):
        assert_allclose(weighted[key], repeated[key], rtol=1e-6)


@pytest.mark.parametrize("file", ["t.csv", "t.npy --columns 1,2", "t.csv --weights w", "t.npy --weights 3"])
def test_a_streamed_file_gives_the_same_fit_and_labels(run_fit, monkeypatch, X, file):
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "w": np.random.default_rng(0).uniform(size=200)})
    frame.to_csv("t.csv", index=False)
    np.save("t.npy", frame.to_numpy())
    in_memory = run_fit(f"{file} -k 2 --covariance full --labels whole.parquet")
    for module, name in [
        (segments, "BLOCK_BYTES"),
        (segments, "FIRST_SEGMENT_BYTES"),
        (segments, "FOOTER_BYTES"),
        (npy, "BLOCK_BYTES"),
        (chunks, "BLOCK_BYTES"),
        (chunks, "MAX_IN_MEMORY_BYTES"),
        (inputs, "MAX_BUFFERED_BYTES"),
    ]:
        monkeypatch.setattr(module, name, 900)
    streamed = run_fit(f"{file} -k 2 --covariance full --labels streamed.parquet")
    assert (streamed["rows"], streamed["columns"]) == (200, in_memory["columns"])
    assert_allclose(streamed["covariances"], in_memory["covariances"], rtol=1e-6)
    pd.testing.assert_frame_equal(pd.read_parquet("streamed.parquet"), pd.read_parquet("whole.parquet"))


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", **settings) as local_cluster:
        yield local_cluster


def test_cluster_fit_matches_local_fit_after_worker_loss(run_fit, monkeypatch, cluster, X):
    from gaussmix.cli import executors

    pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "n": np.arange(200) % 3}).to_csv("t.csv", index=False)
    line, scatter, worker_counts = "t.csv -k 2 --covariance full --weights n", executors._scatter_chunks, []

    def scatter_and_remove_worker(client, workers, table):
        worker_counts.append(len(workers))
        rows = scatter(client, workers, table)
        if len(workers) == 2:
            cluster.sync(cluster.scheduler.remove_worker, workers[0], stimulus_id="test")
        return rows

    monkeypatch.setattr(executors, "_scatter_chunks", scatter_and_remove_worker)
    remote = run_fit(f"{line} --scheduler {cluster.scheduler_address}")
    assert (worker_counts, remote["columns"]) == ([2, 1], ["x", "y"])
    assert_allclose(remote["covariances"], run_fit(line)["covariances"], rtol=1e-6)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent.csv", "absent.csv: No such file"),
        (".", "directory"),
        ("bad.csv", "line 3"),
        ("data.csv -k 0", "-k"),
        ("data.csv -k many", "many"),
        ("data.csv -k 500", "500"),
        ("data.csv -k 3 --max-components 2", "--max-components"),
        ("data.csv --covariance round", "'round'"),
        ("data.csv --rank 1 --covariance full", "--rank needs --covariance low_rank; got --covariance full"),
        ("data.csv --rank 2", "--rank must be below"),
        ("data.csv --rank 1 --prior", "--prior cannot be combined with --covariance low_rank"),
        ("data.csv --dof 3 --family gaussian", "--dof needs --family t"),
        ("data.csv --dof nan", "--dof"),
        ("data.csv --weight-type sampling", "--weights"),
        ("data.csv --bootstrap 1", "--bootstrap"),
        ("data.csv --bootstrap 99999999", "--bootstrap"),
        ("data.csv --known-labels name -k 2", "200 classes"),
        ("data.csv --known-labels z", "no column 'z'"),
        ("data.csv --columns x,z", "no column 'z'"),
        ("data.csv --sheet 2", "not a workbook"),
        ("data.csv --encoding klingon", "klingon"),
        ("data.csv --device abacus", "abacus"),
        ("data.csv --device cuda:99", "cuda:99"),
        ("data.csv --labels data.csv", "would replace the input"),
        ("data.csv --report link.csv", "would replace the input"),
        ("data.csv --labels ./old.json", "both name"),
        ("data.csv --labels out.doc", ".xlsx"),
        ("data.csv --labels absent/out.csv", "absent"),
        ("data.csv --report .", "directory"),
        ("data.csv --labels - --json", "--json"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(gaussmix, X, line, cause):
    Path("bad.csv").write_text("x,y\n1,2\n3,oops\n5,6\n")
    Path("old.json").write_text("previous")
    Path("link.csv").symlink_to("data.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = gaussmix(f"fit {line} --model old.json")
    assert run.status in (1, 2) and run.out == ""
    assert run.err.startswith("gaussmix: ") and run.err.count("\n") == 1 and cause in run.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_late_failure_replaces_no_output(gaussmix, X):
    with open("data.csv", "a") as file:
        file.write("a" * 40_000 + ",0.5,0.5\n")
    Path("old.json").write_text("previous")
    run = gaussmix("fit data.csv -k 2 --model old.json --labels out.xlsx")
    assert run.status == 1 and "longer than" in run.err
    assert Path("old.json").read_text() == "previous"
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "old.json"]


def test_control_characters_in_names_are_escaped(gaussmix, X):
    text = Path("data.csv").read_text().replace("name,x,y", "\x1b[2Jn,\x1b]0;x\x07,身長\u202e")
    Path("data.csv").write_text(text, encoding="utf-8")
    run = gaussmix("fit data.csv -k 2")
    assert not set("\x1b\x07\u202e") & set(run.out + run.err)
    assert "\\x1b]0;x\\x07" in run.out and "身長" in run.out


def test_summary_fits_terminal_width_and_resolves_close_means(gaussmix, monkeypatch):
    monkeypatch.setenv("COLUMNS", "70")
    rows = np.random.default_rng(0).normal(size=(300, 9)) + np.repeat([0, 40, 80], 100)[:, None]
    np.save("t.npy", rows * [1, 1e-12, *[1] * 7] + [1.7e9, *[0] * 8])
    out = gaussmix("fit t.npy -k 3 --covariance diag").out
    assert max(map(len, out.splitlines()[3:])) <= 70
    assert f"{1.7e9 + rows[100:200, 0].mean():.2f}" in out and "e-11" in out


def test_demo_and_report(gaussmix, X):
    run = gaussmix("demo")
    assert run.status == 0 and "344 rows, 4 columns, 8 missing cells" in run.out
    assert sum(map(int, re.findall(r"([0-9]+) Gentoo", run.out))) == 123
    assert "Gorman" in run.out and "Gorman" in Path("gaussmix-demo.html").read_text(encoding="utf-8")
    run = gaussmix(["fit", str(Path("data.csv").resolve()), "-k", "1", "--columns", "x", "--report", "r.html"])
    assert run.status == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert "data.csv" in page and str(Path.cwd()) not in page


def test_without_the_plot_extra_the_demo_runs_and_a_report_is_refused(gaussmix, monkeypatch, X):
    for name in [name for name in sys.modules if name.startswith(("matplotlib", "gaussmix.plot"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    demo, fit = gaussmix("demo"), gaussmix("fit data.csv --report r.html")
    assert (demo.status, fit.status) == (0, 1)
    assert "'plot' extra" in demo.err and "'plot' extra" in fit.err
    assert not list(Path().glob("*.html"))


def test_wildcard_must_match_one_file(gaussmix, X):
    assert gaussmix("fit d*.csv -k 1 --covariance diag").out.startswith("200 rows")
    Path("data2.csv").touch()
    assert "matches 2 files" in gaussmix("fit d*.csv").err


def test_errors_and_notes_name_flags(gaussmix, run_fit):
    Path("t.csv").write_text("x,y\n1,2\n3,n.d.\n5,6\n")
    assert "add it to --missing if" in gaussmix("fit t.csv").err
    Path("t.csv").write_text("2019,2020\n1,2\n3,7\n5,6\n")
    assert "set --no-header if" in run_fit("t.csv -k 1 --covariance diag")["notes"][0]

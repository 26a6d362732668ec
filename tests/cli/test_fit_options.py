"""The robust, wide-data and inference options of `gaussmix fit`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm
from gaussmix.cli.terminal import format_message
from gaussmix.io.fit_messages import describe_diagnostic, mark_options


@pytest.fixture
def run_fit(gaussmix):
    def run(line):
        process = gaussmix(f"fit {line} --json")
        assert process.status == 0, process.err
        return json.loads(process.out, parse_constant=pytest.fail)

    return run


def test_low_rank_student_and_dtype_options_reach_the_fit(run_fit, X):
    low_rank = run_fit("data.csv -k 2 --rank 1")
    loadings, noise_variances = np.array(low_rank["loadings"]), np.array(low_rank["noise_variances"])
    assert (low_rank["covariance_type"], low_rank["rank"]) == ("low_rank", 1)
    assert_allclose(low_rank["covariances"], loadings @ loadings.mT + noise_variances[:, None] * np.eye(2))
    student = run_fit("data.csv -k 2 --dof 4 --covariance full --dtype float32 --model m.json")
    assert (student["family"], student["dofs"], gm.load("m.json").dofs.tolist()) == ("t", [4, 4], [4, 4])
    assert_allclose(student["means"], gm.fit(X, 2, family="t", dof=4).mixture.means, atol=1e-2)


def test_noise_is_component_minus_one(run_fit, gaussmix, X):
    with open("data.csv", "a") as file:
        file.write("a,-40,50\nb,45,-30\nc,60,70\n")
    result = run_fit("data.csv -k 2 --covariance full --noise --labels out.csv --model m.json")
    labels = pd.read_csv("out.csv")
    assert np.flatnonzero(labels["component"] == -1).tolist() == [200, 201, 202] and "cluster" not in labels
    assert_allclose(sum(result["weights"]) + result["noise_weight"], 1)
    assert gaussmix("predict m.json data.csv").out == Path("out.csv").read_text()


def test_labels_add_the_cluster_where_components_share_one(run_fit):
    rng = np.random.default_rng(0)
    np.save("t.npy", np.concatenate([rng.gamma(3, size=1000), rng.normal(40, 1, 300)]))
    result = run_fit("t.npy -k 3 --covariance full --labels out.csv")
    labels = pd.read_csv("out.csv")
    assert_array_equal(labels["cluster"], np.array(result["clusters"])[labels["component"]])
    assert_array_equal(labels["cluster"] == labels["cluster"][0], np.arange(1300) < 1000)
    assert len(result["thresholds"]) == 2


@pytest.mark.parametrize(
    ("weight", "assumed", "other"), [(20, "frequency", "sampling"), (20.5, "sampling", "frequency")]
)
def test_assumed_weight_type_is_stated(run_fit, X, weight, assumed, other):
    pd.DataFrame({"x": X[:, 0], "w": weight}).to_csv("t.csv", index=False)
    sizes = {"frequency": 200 * weight, "sampling": 200}
    automatic, given = (run_fit(f"t.csv -k 2 --weights W --weight-type {name}") for name in ("auto", other))
    assert f"'w' as {assumed} weights" in automatic["notes"][-1] and f"--weight-type {other}" in automatic["notes"][-1]
    assert given["notes"] == []
    assert_allclose([automatic["effective_size"], given["effective_size"]], [sizes[assumed], sizes[other]])


@pytest.mark.parametrize(("cells", "unknown"), [(("ill", "well"), ""), (("0", "1"), "-1"), (("2.0", "10.0"), "NA")])
def test_known_labels_order_the_components(run_fit, X, cells, unknown):
    classes = np.repeat([cells[1], unknown, cells[0]], [3, 194, 3])
    pd.DataFrame({"x": X[:, 0], "state": classes, "y": X[:, 1]}).to_csv("t.csv", index=False)
    result = run_fit("t.csv --known-labels state --labels out.csv")
    assert result["columns"] == ["x", "y"] and "6 rows from 'state'" in result["notes"][-1]
    assert_allclose(result["weights"], [0.4, 0.6])
    labels = pd.read_csv("out.csv", dtype=str)
    expected = np.repeat([name.removesuffix(".0") for name in cells[::-1]], [120, 80])
    assert labels["component" if cells[0] == "0" else "class"].tolist() == expected.tolist()


def test_bootstrap_reaches_the_json_and_the_summary(run_fit, gaussmix, X):
    line = "data.csv -k 2 --covariance full --bootstrap 50"
    result, expected = run_fit(line), gm.bootstrap(gm.fit(X, 2), X, 50, 0)
    assert_allclose(result["standard_errors"]["means"], expected.standard_errors.means)
    assert_allclose(result["confidence_interval"]["low"]["weights"], expected.confidence_interval().low.weights)
    assert run_fit(f"{line} --seed 1")["standard_errors"] != result["standard_errors"]
    assert "50 bootstrap resamples" in gaussmix(f"fit {line}").out


def test_diagnostics_and_errors_name_flags():
    message = format_message(describe_diagnostic(gm.Diagnostic("growth_stopped", value=30)))
    assert "at 30" in message and message.endswith("set --components.")
    text = "rank 'n_components' of noise, for n_components=5 and noise=True."
    assert format_message(mark_options(text)) == "--rank 'n_components' of noise, for --components 5 and --noise."

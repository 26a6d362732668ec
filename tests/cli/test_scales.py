"""`gaussmix predict` on data whose scale differs from the model's."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gaussmix as gm

MODEL = gm.Mixture([0.5, 0.5], [[170, 0.03], [170, 0.07]], [[100, 1e-4], [100, 1e-4]], ["height", "rate"])
FRAME = pd.DataFrame(MODEL.sample(200, 0), columns=MODEL.columns).round(4)


@pytest.mark.parametrize(
    ("column", "factor"), [("height", 1), ("height", 10), ("height", 1 / 2.54), ("rate", 100), ("rate", 0.01)]
)
def test_change_of_units_gets_a_warning(gaussmix, column, factor):
    gm.save(MODEL, "model.json")
    FRAME.assign(**{column: FRAME[column] * factor}).to_csv("new.csv", index=False)
    run = gaussmix("predict model.json new.csv")
    warnings = [line for line in run.err.splitlines() if line.startswith("WARNING")]
    assert run.status == 0 and [f"'{column}'" in line for line in warnings] == [True] * (factor != 1)


@pytest.mark.parametrize("file", ["new.csv", "new.xlsx"])
@pytest.mark.parametrize(("version", "scale"), [(1, 100), (1, 1), (2, 1)])
def test_percentages_take_the_scale_of_a_format_1_model(gaussmix, file, version, scale):
    scales = np.array([1, scale])
    gm.save(gm.Mixture(MODEL.weights, MODEL.means * scales, MODEL.covariances * scales**2, MODEL.columns), "model.json")
    Path("model.json").write_text(json.dumps(json.loads(Path("model.json").read_text()) | {"version": version}))
    FRAME.assign(rate=FRAME.rate.map("{:.2%}".format)).to_csv("new.csv", index=False)
    with pd.ExcelWriter("new.xlsx", engine="xlsxwriter") as writer:
        FRAME.to_excel(writer, index=False)
        writer.sheets["Sheet1"].set_column(1, 1, None, writer.book.add_format({"num_format": "0.00%"}))
    run = gaussmix(f"predict model.json {file} -o out.csv")
    is_decisive = FRAME.rate != 0.05
    assert_array_equal(pd.read_csv("out.csv").component[is_decisive], FRAME.rate[is_decisive] > 0.05)
    assert ("format 1" in run.err) == (version == 1 and (scale == 100 or file == "new.csv"))
    assert "WARNING" not in run.err

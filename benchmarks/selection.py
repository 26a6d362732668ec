"""Model selection, beside mclust (Debian's r-cran-mclust), which is timed if it is installed."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
from common import SHARED, best_time, header, row
from sklearn.metrics import adjusted_rand_score

import gaussmix as gm

TIMEOUT_SECONDS = 120
MCLUST = """
suppressMessages(library(mclust))
X <- read.csv(commandArgs(TRUE)[1]); X$label <- NULL
times <- c()
while (length(times) < 5 && sum(times) < 3) {
  start <- Sys.time(); mclustBIC(X, verbose = FALSE); times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(min(times))
"""


def time_mclust(path):
    if "--alone" in sys.argv or not shutil.which("Rscript"):
        return np.nan
    try:
        return float(subprocess.check_output(["Rscript", "-e", MCLUST, path], timeout=TIMEOUT_SECONDS))
    except subprocess.TimeoutExpired:
        return np.nan


def main():
    references = json.loads((SHARED / "reference/mclust_selection.json").read_text())["sets"]
    header(
        "table",
        "chosen",
        "mclust's",
        "BIC lower by",
        "smallest cluster",
        "ARI",
        "mclust's ARI",
        "ms",
        "mclust ms",
        "faster",
    )
    for name in [*references, *(name for name in ("wdbc", "gvhd_pos", "gvhd_control") if name not in references)]:
        path = SHARED / f"tables/{name}.csv"
        frame = pd.read_csv(path)
        X = frame.drop(columns="label", errors="ignore").to_numpy(float)
        seconds, result = best_time(lambda: gm.fit(X, covariance_type="auto"))  # noqa: B023
        labels, mclust_choice, mclust_seconds = (
            result.mixture.predict(X),
            references.get(name, {}).get("chosen"),
            time_mclust(path),
        )
        row(
            name,
            f"{result.covariance_type} {len(result.mixture)}",
            f"{mclust_choice['model']} {mclust_choice['G']}" if mclust_choice else "",
            f"{-mclust_choice['bic'] - result.bic:.1f}" if mclust_choice else "",
            int(np.bincount(labels).min()),
            adjusted_rand_score(frame["label"], labels) if "label" in frame else "",
            (mclust_choice or {}).get("ari") or "",
            1e3 * seconds,
            1e3 * mclust_seconds,
            mclust_seconds / seconds,
        )


if __name__ == "__main__":
    main()

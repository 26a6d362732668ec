"""Time and peak resident memory of `gaussmix fit` and `predict` on large files, beside a fit in memory.

python benchmarks/large_files.py [--gigabytes 0.3 3] [--formats npy csv parquet] [--directory DIR]

The rows are sorted by cluster, which is the hard case for a search on a sample. Each run is a fresh process, timed from
start to exit. The directory needs about twice the largest size free. Needs Linux or macOS.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

N_FEATURES, N_COMPONENTS, BATCH_ROWS = 8, 5, 200_000
BYTES_PER_NUMBER = {"npy": 8, "csv": 9.3, "parquet": 8}
COLUMN_NAMES = [f"x{j}" for j in range(N_FEATURES)]

IN_MEMORY_SCRIPT = """
import json, sys, numpy, gaussmix
X = numpy.load(sys.argv[1]) if sys.argv[1].endswith(".npy") else gaussmix.read_table(sys.argv[1])
print(json.dumps({"log_likelihood": gaussmix.fit(X, int(sys.argv[2])).log_likelihood}))
"""

# A child's peak starts at its parent's, so a parent that has loaded nothing does the measuring.
MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak / 1e6)
"""


def generate_batches(n_rows):
    rng = np.random.default_rng(0)
    means = rng.normal(0, 2, (N_COMPONENTS, N_FEATURES))
    factors = np.eye(N_FEATURES) + rng.normal(0, 0.3, (N_COMPONENTS, N_FEATURES, N_FEATURES))
    for k, cluster_size in enumerate(np.diff(np.linspace(0, n_rows, N_COMPONENTS + 1).astype(int))):
        for start in range(0, cluster_size, BATCH_ROWS):
            noise = rng.normal(size=(min(BATCH_ROWS, cluster_size - start), N_FEATURES))
            yield (means[k] + noise @ factors[k]).round(6)


def write_file(path, n_rows):
    if path.suffix == ".npy":
        with path.open("wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": (n_rows, N_FEATURES)}
            np.lib.format.write_array_header_1_0(file, header)
            for rows in generate_batches(n_rows):
                file.write(rows.astype("<f8").data)
        return
    writer_class = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer_class(path, pa.schema([(name, pa.float64()) for name in COLUMN_NAMES])) as writer:
        for rows in generate_batches(n_rows):
            writer.write_table(pa.table(list(rows.T), names=COLUMN_NAMES))


def measure_command(*arguments):
    """Seconds, peak megabytes, and the log-likelihood if the command printed one."""
    command = [sys.executable, "-c", MEASURE_SCRIPT, sys.executable, *map(str, arguments)]
    *output_lines, measurements = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()
    return *map(float, measurements.split()), json.loads(output_lines[0])["log_likelihood"] if output_lines else None


def run_benchmarks(path):
    model, labels = path.with_name("model.json"), path.with_name("labels.parquet")
    fit = ["-m", "gaussmix", "fit", path, "-k", N_COMPONENTS, "--covariance", "full", "--json", "--model", model]
    yield "fit, streamed", measure_command(*fit)
    yield "fit, in memory", measure_command("-c", IN_MEMORY_SCRIPT, path, N_COMPONENTS)
    yield "predict to Parquet", measure_command("-m", "gaussmix", "predict", model, path, "--labels", labels)
    labels.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[0.3, 3])
    parser.add_argument("--formats", nargs="+", choices=BYTES_PER_NUMBER, default=list(BYTES_PER_NUMBER))
    parser.add_argument("--directory", help="where the files are made (default: the temporary directory)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        warm_up = Path(directory, "small.npy")
        write_file(warm_up, 300_000)
        list(run_benchmarks(warm_up))  # compiles the kernels
        print(f"{N_FEATURES} columns, {N_COMPONENTS} components, full covariances\n")
        print("| file | GB | rows | run | seconds | peak MB | log-likelihood per row |\n|---|---|---|---|---|---|---|")
        for gigabytes in options.gigabytes:
            for file_format in options.formats:
                path = Path(directory, f"table.{file_format}")
                n_rows = int(gigabytes * 1e9 / (BYTES_PER_NUMBER[file_format] * N_FEATURES))
                write_file(path, n_rows)
                for name, (seconds, peak, log_likelihood) in run_benchmarks(path):
                    per_row = "" if log_likelihood is None else f"{log_likelihood / n_rows:.7f}"
                    file = f"{file_format} | {path.stat().st_size / 1e9:.2f} | {n_rows:,}"
                    print(f"| {file} | {name} | {seconds:.1f} | {peak:.0f} | {per_row} |", flush=True)
                path.unlink()


if __name__ == "__main__":
    main()

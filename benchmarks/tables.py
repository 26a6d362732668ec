"""Times `read_table` on large CSV files beside pyarrow alone, and checks that the numbers agree.

python benchmarks/tables.py [--rows 2000000] [--columns 8]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gaussmix.io.tables import read_table


def write_files(directory, n_rows, n_columns):
    """Yield each file's description, its path, and the options that pyarrow needs."""
    rng = np.random.default_rng(0)
    numbers = {f"x{j}": rng.normal(10 * j, 3, n_rows).round(6) for j in range(n_columns)}
    with_missing = {name: pa.array(values, mask=rng.random(n_rows) < 0.05) for name, values in numbers.items()}
    species = pa.array(["setosa", "versicolor", "virginica"]).take(rng.integers(3, size=n_rows))
    path = directory / "table.csv"
    pyarrow.csv.write_csv(pa.table(numbers), path)
    yield "clean", path, {}
    path.write_bytes(path.read_bytes().replace(b",", b";").replace(b".", b","))
    decimal_comma_options = {
        "parse_options": pyarrow.csv.ParseOptions(delimiter=";"),
        "convert_options": pyarrow.csv.ConvertOptions(decimal_point=","),
    }
    yield "semicolons, decimal commas", path, decimal_comma_options
    pyarrow.csv.write_csv(pa.table({**with_missing, "species": species}), path)
    yield "quoted text, missing values", path, {}


def read_with_pyarrow(path, options):
    table = pyarrow.csv.read_csv(path, **options)
    return np.column_stack([column.to_numpy() for column in table.columns if pa.types.is_floating(column.type)])


def measure_min_seconds(repeats, function, *arguments, **options):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments, **options)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--columns", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(f"{options.rows:,} rows of {options.columns} columns; best of {options.repeats}, in seconds\n")
    print("| file | MB | pyarrow to a table | pyarrow to an array | read_table |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for name, path, arrow_options in write_files(Path(directory), options.rows, options.columns):
            np.testing.assert_array_equal(read_table(path).values, read_with_pyarrow(path, arrow_options))
            seconds = [
                measure_min_seconds(options.repeats, pyarrow.csv.read_csv, path, **arrow_options),
                measure_min_seconds(options.repeats, read_with_pyarrow, path, arrow_options),
                measure_min_seconds(options.repeats, read_table, path),
            ]
            print(f"| {name} | {path.stat().st_size / 1e6:.0f} | " + " | ".join(f"{s:.2f}" for s in seconds) + " |")


if __name__ == "__main__":
    main()

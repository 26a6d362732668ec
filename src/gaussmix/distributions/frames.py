"""Puts imputed values back into the kind of container that the samples came in."""

import numpy as np

from gaussmix.distributions.validation import Samples


def fill_like(X: Samples, completed: np.ndarray, is_missing: np.ndarray) -> Samples:
    """For a frame or table, a copy in which only the columns that had missing values are replaced; else `completed`."""
    features = np.flatnonzero(is_missing.any(axis=0)).tolist()
    if hasattr(X, "iloc") and X.ndim == 1:  # a pandas Series
        return type(X)(completed.ravel(), index=X.index, name=X.name)
    if hasattr(X, "isetitem"):  # pandas
        frame = X.copy()
        if features:
            frame.isetitem(features, completed[:, features])
        return frame
    if hasattr(X, "with_columns"):  # Polars
        return X.with_columns(**{X.columns[j]: completed[:, j] for j in features})
    if hasattr(X, "set_column"):  # Arrow
        table = X.select(range(X.num_columns))
        if features:
            replacements = type(X).from_pydict({str(j): completed[:, j] for j in features})
            for j in features:
                table = table.set_column(j, X.column_names[j], replacements[str(j)])
        return table
    return completed

"""Model files: JSON that holds only numbers and text, exact on a round trip. `docs/model-file.md` has the format."""

import json
import math
import os
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

lazy from sklearn.base import BaseEstimator

from gaussmix.distributions.gaussian import Gaussian
from gaussmix.distributions.mixture import Mixture
from gaussmix.fitting.result import FitResult
from gaussmix.io.atomic import write_atomically
from gaussmix.io.model_values import decode_density, encode_density
lazy from gaussmix.io.estimator_records import decode_estimator, encode_estimator

FORMAT, VERSION = "gaussmix", 2

type SavedModel = Gaussian | Mixture | BaseEstimator


class ModelFile(NamedTuple):
    model: SavedModel
    version: int


def save(model: SavedModel | FitResult, path: str | os.PathLike[str]) -> None:
    """Write a model as JSON, atomically.

    Parameters
    ----------
    model : Gaussian, Mixture, FitResult or fitted estimator
        A `FitResult`, or one of scikit-learn's own mixtures, is saved as its `Mixture`.
    path : str or path-like

    Examples
    --------
    >>> mixture = Mixture([0.25, 0.75], [[0], [3]], [1, 2])
    >>> save(mixture, "model.json")
    >>> load("model.json") == mixture
    True
    """
    model = model.mixture if isinstance(model, FitResult) else model
    record = encode_density(model) if isinstance(model, Gaussian | Mixture) else encode_estimator(model)
    text = json.dumps({"format": FORMAT, "version": VERSION, **record}, allow_nan=False)
    with write_atomically(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def load(path: str | os.PathLike[str]) -> Any:  # the type depends on the file, and a union would force callers to cast
    """Read a file that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Gaussian, Mixture or estimator

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not a model file, or of a newer format version.

    Examples
    --------
    >>> save(Mixture([0.25, 0.75], [[0], [3]], [1, 2], columns=["height"]), "model.json")
    >>> model = load("model.json")
    >>> model.columns, model.weights
    (('height',), array([0.25, 0.75]))
    """
    return read_model_file(path).model


def read_model_file(path: str | os.PathLike[str]) -> ModelFile:
    """Like `load`, and also return the file's format version."""
    try:
        record = json.loads(Path(path).read_bytes(), parse_float=_parse_finite, parse_constant=_reject_number)
    except OverflowError as error:
        raise ValueError(f"The model in {path} is damaged: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is truncated, or is not a gaussmix model file: it is not valid JSON ({error})."
        ) from None
    if not isinstance(record, dict) or record.get("format") != FORMAT or type(record.get("version")) is not int:
        raise ValueError(f"{path} is JSON, but not a gaussmix model file.")
    if record["version"] > VERSION:
        raise ValueError(
            f"{path} has format version {record['version']}, which is newer than this gaussmix reads ({VERSION}). "
            "Upgrade gaussmix."
        )
    try:
        model = decode_density(record) if record["kind"] in ("Gaussian", "Mixture") else decode_estimator(record)
    except KeyError as error:
        raise ValueError(f"The model in {path} is damaged: {error} is missing or unknown.") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"The model in {path} is damaged: {error}") from None
    return ModelFile(model, record["version"])


def _parse_finite(literal: str) -> float:
    value = float(literal)
    return value if math.isfinite(value) else _reject_number(literal)


def _reject_number(literal: str) -> NoReturn:
    raise OverflowError(f"the number {literal[:40]} is out of range.")

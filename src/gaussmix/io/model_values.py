"""Gaussians and mixtures as plain JSON values. `docs/model-file.md` has the format."""

from typing import Any

import numpy as np

from gaussmix.compute.covariance import Covariance, DiagonalCovariance, FullCovariance, LowRankCovariance
from gaussmix.compute.parameters import NoiseComponent
from gaussmix.distributions.gaussian import Gaussian
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.parameter_validation import (
    as_dofs,
    as_low_rank_covariances,
    as_parameter,
    as_shaped_parameter,
    create_mixture_parameters,
)
from gaussmix.distributions.predictive import Estimation
from gaussmix.distributions.validation import as_number

type Record = dict[str, Any]  # a JSON object


def encode_density(model: Gaussian | Mixture) -> Record:
    parameters = model.parameters
    arrays = _get_covariance_arrays(parameters.covariances)
    if isinstance(model, Gaussian):
        values = {key.replace("covariances", "covariance"): stack[0].tolist() for key, stack in arrays.items()}
        return {"kind": "Gaussian", "columns": model.columns, "mean": model.mean.tolist(), **values}
    arrays = {"weights": model.weights, "means": model.means, **arrays}
    if parameters.dofs is not None:
        arrays["dofs"] = parameters.dofs
    record: Record = {"kind": "Mixture", "columns": model.columns}
    record |= {key: array.tolist() for key, array in arrays.items()}
    if noise := parameters.noise:
        record["noise"] = {"weight": float(noise.weight), "log_widths": noise.log_widths.tolist()}
    if model.estimation:
        record["estimation"] = model.estimation._asdict()
    return record


def decode_density(record: Record) -> Gaussian | Mixture:
    if record["kind"] == "Gaussian":
        return _decode_gaussian(record)
    weights, means = as_parameter(record["weights"], "weights"), as_parameter(record["means"], "means")
    if means.ndim != 2:
        raise ValueError(f"means must have the shape (n_components, n_features); got {means.shape}.")
    dofs = as_dofs(record["dofs"], len(means)) if "dofs" in record else None
    noise = _decode_noise(record["noise"], means.shape[1]) if "noise" in record else None
    estimation = _decode_estimation(record["estimation"]) if "estimation" in record else None
    parameters = create_mixture_parameters(weights, means, _decode_covariances(record, *means.shape), dofs, noise)
    return Mixture.from_parameters(parameters, record["columns"], estimation)


def _get_covariance_arrays(covariances: Covariance) -> dict[str, np.ndarray]:
    if isinstance(covariances, LowRankCovariance):
        return {"loadings": covariances.loadings, "noise_variances": covariances.noise_variances}
    if isinstance(covariances, DiagonalCovariance):
        return {"variances": covariances.variances}
    return {"covariances": covariances.values}


def _decode_covariances(record: Record, n_components: int, n_features: int) -> Covariance:
    shape = n_components, n_features
    if "loadings" in record:
        return as_low_rank_covariances(record["loadings"], record["noise_variances"])
    if "variances" in record:
        return DiagonalCovariance.from_variances(as_shaped_parameter(record["variances"], shape, "variances"))
    return FullCovariance(as_shaped_parameter(record["covariances"], (*shape, n_features), "covariances"))


def _decode_gaussian(record: Record) -> Gaussian:
    if "covariance" in record:
        return Gaussian(record["mean"], record["covariance"], record["columns"])
    stacks: Record = {key: [record[key]] for key in ("variances", "loadings", "noise_variances") if key in record}
    mixture = decode_density({"kind": "Mixture", "columns": None, "weights": [1], "means": [record["mean"]], **stacks})
    return Gaussian.from_parameters(mixture.parameters, record["columns"])


def _decode_noise(record: Record, n_features: int) -> NoiseComponent:
    log_widths = as_shaped_parameter(record["log_widths"], (n_features,), "log_widths")
    return NoiseComponent(as_number(record["weight"], "The noise weight"), log_widths)


def _decode_estimation(record: Record) -> Estimation:
    if not isinstance(covariance_type := record["covariance_type"], str):
        raise ValueError(f"covariance_type must be a string; got {covariance_type!r}.")
    prior_dof = as_number(record.get("prior_dof", 0), "prior_dof")
    return Estimation(as_number(record["sample_count"], "sample_count"), covariance_type, prior_dof)

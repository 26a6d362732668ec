"""Low-rank covariances by Woodbury's identity, in O(n_features x rank) per sample and component.

With z a sample's deviation in units of the noise, U the axes and e their excess variances, the squared distance is
|z|^2 - sum(e / (1 + e) * (U z)^2). The projections U z also give the sketch of the sample covariance.
"""

from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from gaussmix.compute.array_api.blocks import Block, BlockPlan, choose_origins
from gaussmix.compute.batch import Array
from gaussmix.compute.covariance import LowRankCovariance
from gaussmix.compute.devices import cast_to_device, get_float_dtype
from gaussmix.compute.parameters import LOG_2PI, MixtureParameters

# Of a sample's weight; below this it is left out of a component's moments.
_MIN_RESPONSIBILITIES = {"float64": 1e-14, "float32": 1e-7}


class LowRankEvaluator:
    def __init__(self, parameters: MixtureParameters, like: Array, has_missing: bool) -> None:
        covariances = parameters.covariances
        assert isinstance(covariances, LowRankCovariance)
        self.xp, self.has_missing = array_namespace(like), has_missing
        (axes, excesses), deviations = covariances.spectrum, covariances.noise_deviations
        self.shape = n_components, rank, n_features = axes.shape
        self.origins = choose_origins(parameters, has_missing, 1 / deviations[:, 0], get_float_dtype(like))
        offsets, basis = parameters.means - self.origins, axes / deviations
        precisions = 1 / covariances.noise_variances
        self.centres, self.basis = cast_to_device(self.origins, like), cast_to_device(basis, like)
        self.noise_precisions = cast_to_device(precisions, like)
        self.excesses = cast_to_device(excesses, like)
        # Each component's rows give, in one product, the projections on its axes and the norm's cross term.
        maps = np.concatenate([basis, (precisions * offsets)[:, None]], axis=1)
        self.maps = cast_to_device(maps.reshape(-1, n_features), like)
        self.offset_norms = cast_to_device((precisions * offsets**2).sum(axis=1, keepdims=True), like)
        self.offset_projections = cast_to_device(basis @ offsets[:, :, None], like)
        self.shares_noise = bool((precisions == precisions[:1]).all())
        self.plan = BlockPlan(max(n_components * (rank + 1), n_features, has_missing * rank**2), None)

    def evaluate_block(self, X: Array, n_slabs: int) -> Block:
        return (
            _SharedOriginBlock(self, X) if len(self.origins) == 1 and not self.has_missing else _CentredBlock(self, X)
        )


def _mark_members(responsibilities: Array) -> Array:
    """Whether each sample counts toward each component's moments: (n_components, n_samples)."""
    xp = array_namespace(responsibilities)
    threshold = _MIN_RESPONSIBILITIES[get_float_dtype(responsibilities)]
    return responsibilities > threshold * xp.sum(responsibilities, axis=0)


def _find_members(responsibilities: Array) -> list[Array]:
    xp, is_member = array_namespace(responsibilities), _mark_members(responsibilities)
    return [xp.nonzero(is_member[k, :])[0] for k in range(responsibilities.shape[0])]


def _sum_sketch(deviations: Array, projections: Array, weights: Array) -> tuple[Array, Array]:
    """From (n_samples, n_features), (rank, n_samples) and (n_samples,): the sum, and the sketch of the scatter."""
    xp = array_namespace(deviations)
    products = xp.concat([weights[None, :], projections * weights]) @ deviations
    return products[0, :], xp.concat([weights[None, :] @ (deviations * deviations), products[1:, :]])


class _SharedOriginBlock:
    """Complete samples: one matrix product projects them for all components."""

    missing_offsets = 0.0

    def __init__(self, evaluator: LowRankEvaluator, X: Array) -> None:
        xp, (n_components, rank, _) = evaluator.xp, evaluator.shape
        self.evaluator, self.centred = evaluator, X - evaluator.centres
        mapped = xp.reshape(evaluator.maps @ self.centred.T, (n_components, rank + 1, X.shape[0]))
        self.projections, self.squares = mapped[:, :rank, :], self.centred * self.centred
        precisions = evaluator.noise_precisions[:1, :] if evaluator.shares_noise else evaluator.noise_precisions
        norms = precisions @ self.squares.T - 2 * mapped[:, rank, :] + evaluator.offset_norms
        squared_projections = self.projections - evaluator.offset_projections
        squared_projections *= squared_projections
        shrinkages = (evaluator.excesses / (1 + evaluator.excesses))[:, None, :]
        self.half_distances = (norms - (shrinkages @ squared_projections)[:, 0, :])[None, :, :] / 2

    def sum_moments(self, responsibilities: Array, moment_weights: Array) -> tuple[Array, Array]:
        xp, weights, products = self.evaluator.xp, moment_weights[0, :, :], []
        for k, members in enumerate(_find_members(responsibilities[0, :, :])):
            weighted = xp.take(self.projections[k, :, :], members, axis=1) * xp.take(weights[k, :], members)
            products.append(weighted @ xp.take(self.centred, members, axis=0))
        # The sums must leave out the same samples as the products. Zeros also keep subnormal numbers out of BLAS.
        weights = xp.where(_mark_members(responsibilities[0, :, :]), weights, 0.0)
        return weights @ self.centred, xp.concat([(weights @ self.squares)[:, None, :], xp.stack(products)], axis=1)

    def impute(self, responsibilities: Array) -> Array:
        return self.centred + self.evaluator.centres


class _Completion(NamedTuple):
    """Samples under one component. `latent_covariances`, (n_samples, rank, rank), is None without missing values."""

    deviations: Array
    latent_covariances: Array | None
    missing_offsets: Array | float


class _CentredBlock:
    """Samples centred on each component in turn, with missing values replaced by their conditional means."""

    def __init__(self, evaluator: LowRankEvaluator, X: Array) -> None:
        xp, self.evaluator, self.X = evaluator.xp, evaluator, X
        half_distances, offsets = [], []
        for k in range(evaluator.shape[0]):
            deviations, _, missing_offsets = self._complete_samples(X, k)
            excesses = evaluator.excesses[k, :]
            explained = (deviations @ evaluator.basis[k, :, :].T) ** 2 @ (excesses / (1 + excesses))
            half_distances.append(((deviations * deviations) @ evaluator.noise_precisions[k, :] - explained) / 2)
            offsets.append(missing_offsets)
        self.half_distances = xp.stack(half_distances)[None, :, :]
        self.missing_offsets = xp.stack(offsets)[None, :, :] if evaluator.has_missing else 0.0

    def _get_factors(self, k: int) -> tuple[Array, Array, Array]:
        """Component k's noise precisions, W^T, and W^T divided by the noise variances."""
        evaluator = self.evaluator
        precisions = evaluator.noise_precisions[k, :]
        weighted = evaluator.basis[k, :, :] * evaluator.xp.sqrt(evaluator.excesses[k, :])[:, None]
        return precisions, weighted / precisions, weighted

    def _sum_over_missing(self, mask: Array, left: Array, right: Array) -> Array:
        """Per sample, left[:, M] @ right[:, M].T over its missing features M: (n_samples, rank, rank)."""
        xp, (_, rank, n_features) = self.evaluator.xp, self.evaluator.shape
        pairs = xp.reshape(left[:, None, :] * right, (rank * rank, n_features))
        return xp.reshape(mask @ pairs.T, (mask.shape[0], rank, rank))

    def _complete_samples(self, X: Array, k: int) -> _Completion:
        xp, deviations = self.evaluator.xp, X - self.evaluator.centres[k, :]
        if not self.evaluator.has_missing:
            return _Completion(deviations, None, 0.0)
        is_missing, excesses = xp.isnan(X), self.evaluator.excesses[k, :]
        mask, deviations = xp.astype(is_missing, X.dtype), xp.where(is_missing, xp.zeros_like(X), deviations)
        precisions, loadings, weighted = self._get_factors(k)
        identity = xp.eye(excesses.shape[0], dtype=X.dtype, device=device(X))
        latent_precisions = identity + self._sum_over_missing(1 - mask, loadings, weighted)
        latent_covariances = xp.linalg.inv(latent_precisions)
        latent_means = (latent_covariances @ (deviations @ weighted.T)[:, :, None])[:, :, 0]
        log_ratios = xp.sum(xp.log1p(excesses)) - xp.linalg.slogdet(latent_precisions)[1]
        offsets = (mask @ (LOG_2PI - xp.log(precisions)) + log_ratios) / 2
        return _Completion(deviations + mask * (latent_means @ loadings), latent_covariances, offsets)

    def _sketch_conditional_covariances(self, mask: Array, latent_covariances: Array, weights: Array, k: int) -> Array:
        """The sketch of the weighted sum of diag(noise[M]) + W[M] @ latent_covariance @ W[M].T."""
        xp, (_, rank, n_features) = self.evaluator.xp, self.evaluator.shape
        (precisions, loadings, _), basis = self._get_factors(k), self.evaluator.basis[k, :, :]
        weighted_mask = mask.T * weights

        def apply_to_loadings(matrices: Array) -> Array:
            sums = weighted_mask @ xp.reshape(matrices, (mask.shape[0], rank * rank))
            return (xp.reshape(sums, (n_features, rank, rank)) @ loadings.T[:, :, None])[:, :, 0].T

        noise = xp.sum(weighted_mask, axis=1) / precisions
        variances = noise + xp.sum(apply_to_loadings(latent_covariances) * loadings, axis=0)
        products = apply_to_loadings(self._sum_over_missing(mask, basis, loadings) @ latent_covariances)
        return xp.concat([variances[None, :], products + basis * noise])

    def sum_moments(self, responsibilities: Array, moment_weights: Array) -> tuple[Array, Array]:
        xp, sums, sketches = self.evaluator.xp, [], []
        for k, members in enumerate(_find_members(responsibilities[0, :, :])):
            X = xp.take(self.X, members, axis=0)
            deviations, latent_covariances, _ = self._complete_samples(X, k)
            projections = self.evaluator.basis[k, :, :] @ deviations.T
            total, sketch = _sum_sketch(deviations, projections, xp.take(moment_weights[0, k, :], members))
            if latent_covariances is not None:
                mask, weights = xp.astype(xp.isnan(X), X.dtype), xp.take(responsibilities[0, k, :], members)
                sketch = sketch + self._sketch_conditional_covariances(mask, latent_covariances, weights, k)
            sums.append(total)
            sketches.append(sketch)
        return xp.stack(sums), xp.stack(sketches)

    def impute(self, responsibilities: Array) -> Array:
        return sum(
            (self._complete_samples(self.X, k).deviations + self.evaluator.centres[k, :])
            * responsibilities[0, k, :, None]
            for k in range(self.evaluator.shape[0])
        )

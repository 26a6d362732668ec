"""Diagonal and full covariances as a few matrix products that serve all components at once.

Each sample, less an origin, becomes the terms [1, x], or [1, x, x^2] for diagonal covariances.
"""

import numpy as np
from array_api_compat import array_namespace, device

from gaussmix.compute.array_api.blocks import BlockPlan, choose_origins
from gaussmix.compute.batch import Array
from gaussmix.compute.devices import cast_to_device, get_float_dtype
from gaussmix.compute.parameters import LOG_2PI, MixtureParameters

_SLAB_SIZE = 2048


class ExplicitEvaluator:
    def __init__(self, parameters: MixtureParameters, like: Array, has_missing: bool) -> None:
        covariances = parameters.explicit_covariances
        self.xp, self.has_missing, self.is_diagonal = array_namespace(like), has_missing, covariances.is_diagonal
        self.shape = n_components, n_rows, n_features = covariances.values.shape
        inverse_scales = np.sqrt(covariances.compute_precision_diagonals())
        self.origins = choose_origins(parameters, has_missing, inverse_scales, get_float_dtype(like))
        maps = self._create_linear_maps(parameters)
        self.maps, self.centres = cast_to_device(maps, like), cast_to_device(self.origins[:, None, :], like)
        self.precisions = cast_to_device(covariances.compute_precisions().values, like) if has_missing else None
        per_component = n_rows * (n_features if has_missing else 1) + 1
        self.plan = BlockPlan(max(n_components * per_component, len(self.origins) * maps.shape[2]), _SLAB_SIZE)

    def _create_linear_maps(self, parameters: MixtureParameters) -> np.ndarray:
        """Per origin, the matrix that takes terms to half the squared distances; if full, to vectors of that norm."""
        offsets = (parameters.means - self.origins)[:, None, :]
        factors = parameters.explicit_covariances.precision_factors
        if self.is_diagonal:
            whitened = factors * offsets
            constants = (whitened**2).sum(axis=2, keepdims=True)
            maps = np.concatenate([constants, -2 * whitened * factors, factors**2], axis=2) / 2
        else:
            maps = np.concatenate([-factors @ offsets.mT, factors], axis=2) * 0.5**0.5
        return maps.reshape(len(self.origins), -1, maps.shape[2])

    def evaluate_block(self, X: Array, n_slabs: int) -> ExplicitBlock:
        return ExplicitBlock(self, self.xp.reshape(X, (n_slabs, 1, X.shape[0] // n_slabs, X.shape[1])))


class ExplicitBlock:
    def __init__(self, evaluator: ExplicitEvaluator, X: Array) -> None:
        self.evaluator, xp = evaluator, evaluator.xp
        (n_slabs, _, slab_size, _), (n_components, n_rows, _) = X.shape, evaluator.shape
        self.missing_offsets, self.conditional_covariances = 0.0, None
        centred = X - evaluator.centres
        if evaluator.has_missing:
            centred = self._condition_on_observed(centred, xp.isnan(X))
        ones = xp.ones((n_slabs, len(evaluator.origins), 1, slab_size), dtype=X.dtype, device=device(X))
        squares = [(centred * centred).mT] if evaluator.is_diagonal else []
        self.terms = xp.concat([ones, centred.mT, *squares], axis=2)
        mapped = xp.reshape(evaluator.maps @ self.terms, (n_slabs, n_components, n_rows, slab_size))
        self.half_distances = (
            mapped[:, :, 0, :] if evaluator.is_diagonal else xp.linalg.vector_norm(mapped, axis=2) ** 2
        )

    def _condition_on_observed(self, centred: Array, is_missing: Array) -> Array:
        """The method of `cpu.missing`, with each sample's block of the precision padded by the identity."""
        xp, precisions = self.evaluator.xp, self.evaluator.precisions
        assert precisions is not None
        centred = xp.where(is_missing, xp.zeros_like(centred), centred)
        mask = xp.astype(is_missing, centred.dtype)
        constant = 0.5 * LOG_2PI * xp.sum(mask, axis=-1)
        if self.evaluator.is_diagonal:
            self.missing_offsets = constant - 0.5 * xp.sum(mask * xp.log(precisions), axis=-1)
            self.conditional_covariances = mask / precisions
            return centred
        pair_mask = mask[..., None] * mask[..., None, :]
        identity = xp.eye(mask.shape[-1], dtype=mask.dtype, device=device(mask))
        blocks = precisions[:, None, :, :] * pair_mask + identity * (1 - mask)[..., None]
        self.missing_offsets = constant - 0.5 * xp.linalg.slogdet(blocks)[1]
        self.conditional_covariances = xp.linalg.inv(blocks) * pair_mask
        return centred - xp.sum(self.conditional_covariances * (centred @ precisions)[..., None, :], axis=-1)

    def sum_moments(self, responsibilities: Array, moment_weights: Array) -> tuple[Array, Array]:
        xp, shape, is_diagonal = self.evaluator.xp, self.evaluator.shape, self.evaluator.is_diagonal
        (n_components, _, n_features), (n_slabs, n_origins, n_terms, slab_size) = shape, self.terms.shape
        weighted = moment_weights[:, :, None, :] if is_diagonal else moment_weights[:, :, None, :] * self.terms
        products = xp.reshape(weighted, (n_slabs, n_origins, -1, slab_size)) @ self.terms.mT
        products = xp.reshape(xp.sum(products, axis=0), (n_components, -1, n_terms))
        scatters = products[:, :, 1 + n_features :] if is_diagonal else products[:, 1:, 1:]
        if self.conditional_covariances is not None:
            flat = xp.reshape(self.conditional_covariances, (*responsibilities.shape, -1))
            scatters = scatters + xp.reshape(xp.sum(responsibilities[:, :, None, :] @ flat, axis=0), shape)
        return products[:, 0, 1 : 1 + n_features], scatters if is_diagonal else (scatters + scatters.mT) / 2

    def impute(self, responsibilities: Array) -> Array:
        xp, n_features = self.evaluator.xp, self.evaluator.shape[2]
        completed = self.terms[:, :, 1 : 1 + n_features, :] + self.evaluator.centres.mT
        return xp.reshape(xp.sum(completed * responsibilities[:, :, None, :], axis=1).mT, (-1, n_features))

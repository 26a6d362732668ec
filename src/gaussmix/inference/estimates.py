"""One array per kind of parameter: the layout of estimates, of their standard errors and of interval limits."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, eq=False)
class ParameterArrays:
    """A value for each parameter of a mixture. For Student-t components, the covariances are the scale matrices.

    Attributes
    ----------
    weights : ndarray of shape (n_components,)
    means, standard_deviations : ndarray of shape (n_components, n_features)
    covariances : ndarray of shape (n_components, n_features, n_features) or None
        None if the matrices of all resamples would exceed 2**26 numbers.
    dofs : ndarray of shape (n_components,) or None
        Of Student-t components.
    noise_weight : ndarray of shape () or None
        Of the noise component.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Gaussian([0, 0], [[1, 0], [0, 1]]).sample(100, random_state=0)
    >>> errors = gm.bootstrap(gm.fit(X, 1), X, n_resamples=20).standard_errors
    >>> errors.covariances.shape, errors.dofs
    ((1, 2, 2), None)
    """

    weights: np.ndarray
    means: np.ndarray
    standard_deviations: np.ndarray
    covariances: np.ndarray | None
    dofs: np.ndarray | None
    noise_weight: np.ndarray | None


def map_arrays(function: Callable[..., np.ndarray], *arguments: ParameterArrays) -> ParameterArrays:
    """Apply `function` to the corresponding arrays of all `arguments`."""
    columns = ([getattr(argument, field.name) for argument in arguments] for field in fields(ParameterArrays))
    return ParameterArrays(*(None if arrays[0] is None else function(*arrays) for arrays in columns))  # type: ignore[arg-type]

"""Student-t distributions and their mixtures."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.covariance import Covariance
from gaussmix.distributions.elliptical import EllipticalDensity
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.parameter_validation import as_dofs


class StudentComponent(EllipticalDensity):
    """One component of a `StudentMixture`: a multivariate Student-t distribution.

    `mean` is its location and `covariance` its scale matrix.

    Examples
    --------
    >>> component = StudentMixture([1], [0], [1], dofs=3)[0]
    >>> component.dof, round(component.ellipse(0.95).distance, 3)
    (3.0, 3.182)
    """

    def __repr__(self) -> str:
        return f"<StudentComponent with dof={self.dof:g} and n_features={self.n_features}>"

    @property
    def dof(self) -> float:
        """The degrees of freedom."""
        assert self._dof is not None
        return self._dof


class StudentMixture(Mixture):
    """An immutable mixture of multivariate Student-t distributions, with every method of `Mixture`.

    `means` are the components' locations. `covariances` and `variances` are their **scale matrices** and the diagonals
    of those, which are finite for any degrees of freedom. A component's covariance is its scale matrix times
    ``dof / (dof - 2)``, and is infinite for ``dof <= 2``.

    Parameters
    ----------
    weights : array-like of shape (n_components,)
    means : array-like of shape (n_components, n_features)
    covariances : array-like
        The scale matrices, in any of the shapes that `Mixture` takes.
    dofs : float or array-like of shape (n_components,)
        Positive degrees of freedom.
    columns : iterable of str, optional
    noise_weight : float, default 0
    noise_widths : array-like of shape (n_features,), optional
        As in `Mixture`.

    Examples
    --------
    >>> m = StudentMixture([0.5, 0.5], [0, 10], [1, 1], dofs=[1, 30])
    >>> m.predict([1, 9, 100])
    array([0, 1, 0])
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike | Covariance,
        dofs: ArrayLike,
        columns: Iterable[str] | None = None,
        *,
        noise_weight: float = 0.0,
        noise_widths: ArrayLike | None = None,
    ) -> None:
        super().__init__(weights, means, covariances, columns, noise_weight=noise_weight, noise_widths=noise_widths)
        self._set_parameters(replace(self.parameters, dofs=as_dofs(dofs, len(self))), self.columns)

    @property
    def dofs(self) -> np.ndarray:
        """The degrees of freedom: (n_components,)."""
        assert self.parameters.dofs is not None
        return self.parameters.dofs

"""The geometry that a Gaussian and a Student-t distribution share."""

import math
from functools import cached_property

import numpy as np

from gaussmix.distributions.axes import find_leading_axes, orient_axes
from gaussmix.distributions.density import Density
from gaussmix.distributions.distances import compute_enclosed_mass, find_squared_distances
from gaussmix.distributions.ellipse import Ellipse
from gaussmix.distributions.parameter_validation import freeze_array
from gaussmix.distributions.validation import Samples, as_count, as_probability


class EllipticalDensity(Density):
    """A single component, whose contours are ellipsoids about its mean."""

    @property
    def mean(self) -> np.ndarray:
        """The centre: (n_features,)."""
        return self.parameters.means[0]

    @property
    def covariance(self) -> np.ndarray:
        """(n_features, n_features). For a Student-t distribution, this is the scale matrix."""
        return self._dense_covariances[0]

    @property
    def _dof(self) -> float | None:
        return None if self.parameters.dofs is None else float(self.parameters.dofs[0])

    @cached_property
    def _root(self) -> np.ndarray:
        """The lower Cholesky factor."""
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def _svd(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The SVD of the root, which keeps small variances that an eigendecomposition would lose."""
        directions, deviations, rotation = np.linalg.svd(self._root)
        signs = orient_axes(directions)
        return freeze_array(deviations**2), freeze_array(directions * signs), rotation * signs[:, None]

    def mahalanobis(self, X: Samples) -> np.ndarray:
        """Compute each sample's Mahalanobis distance (not its square) from the mean, over its observed values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> import gaussmix as gm
        >>> gm.Gaussian(0, 4).mahalanobis([2, -6])
        array([1., 3.])
        """
        return self._compute_distances(X)[:, 0]

    def principal_axes(self, n_axes: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Find the eigenvalues and eigenvectors of `covariance`, largest first.

        Parameters
        ----------
        n_axes : int, optional
            The number of leading axes; all by default. A few axes of a diagonal or low-rank covariance are found
            without forming an (n_features, n_features) matrix.

        Returns
        -------
        variances : ndarray of shape (n_axes,)
        directions : ndarray of shape (n_features, n_axes)
            Unit vectors, each with its largest entry positive.

        Examples
        --------
        >>> import gaussmix as gm
        >>> variances, directions = gm.Gaussian([0, 0], [[34, 12], [12, 41]]).principal_axes(1)
        >>> variances.round(6), directions[:, 0].round(6)
        (array([50.]), array([0.6, 0.8]))
        """
        count = self.n_features if n_axes is None else as_count(n_axes, "n_axes")
        if count > self.n_features:
            raise ValueError(f"n_axes must be at most n_features={self.n_features}; got {n_axes}.")
        if axes := find_leading_axes(self.parameters.covariances, count):
            return axes
        variances, directions, _ = self._svd
        return variances[:count], directions[:, :count]

    def ellipse(self, mass: float | None = None, *, distance: float | None = None) -> Ellipse:
        """Find the contour that encloses a probability, or that lies at a Mahalanobis distance.

        Parameters
        ----------
        mass : float, default 0.95
        distance : float, optional
            In place of `mass`.

        Returns
        -------
        Ellipse

        Examples
        --------
        >>> import gaussmix as gm
        >>> round(gm.Gaussian(0, 1).ellipse(0.95).distance, 2)
        1.96
        """
        if distance is None:
            mass = 0.95 if mass is None else as_probability(mass, "mass")
            return Ellipse(self, math.sqrt(find_squared_distances(1 - mass, self.n_features, self._dof)), mass)
        if mass is not None or not 0 < distance < math.inf:
            raise ValueError(f"Give either a mass or a positive distance, not mass={mass} and distance={distance}.")
        return Ellipse(self, distance, compute_enclosed_mass(distance**2, self.n_features, self._dof))

"""A contour of a Gaussian or a Student-t distribution."""

from dataclasses import dataclass

import numpy as np

from gaussmix.distributions.parameter_validation import freeze_array
from gaussmix.distributions.validation import Samples
lazy from gaussmix.distributions.elliptical import EllipticalDensity


@dataclass(frozen=True)
class Ellipse:
    """The points at one Mahalanobis distance from a component's mean, in any number of features.

    Attributes
    ----------
    gaussian : Gaussian or StudentComponent
    distance : float
    mass : float
        The probability inside.

    Examples
    --------
    >>> import gaussmix as gm
    >>> gm.Gaussian([0, 0], [[1, 0], [0, 9]]).ellipse(distance=2).semi_axes
    array([6., 2.])
    """

    gaussian: EllipticalDensity
    distance: float
    mass: float

    @property
    def center(self) -> np.ndarray:
        """The component's mean: (n_features,)."""
        return self.gaussian.mean

    @property
    def semi_axes(self) -> np.ndarray:
        """Half the length of each axis, longest first: (n_features,)."""
        return freeze_array(self.distance * np.sqrt(self.gaussian.principal_axes()[0]))

    @property
    def directions(self) -> np.ndarray:
        """Each axis's unit vector, one per column: (n_features, n_features)."""
        return self.gaussian.principal_axes()[1]

    def contains(self, X: Samples) -> np.ndarray:
        """Test whether each sample lies inside or on the ellipse.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of bool of shape (n_samples,)

        Examples
        --------
        >>> import gaussmix as gm
        >>> gm.Gaussian(0, 1).ellipse(0.95).contains([1.9, 2.0])
        array([ True, False])
        """
        return self.gaussian.mahalanobis(X) <= self.distance

"""Stacks of covariance matrices. Only these classes know how each form is stored."""

from gaussmix.compute.covariance.base import Covariance, ExplicitCovariance, Regression, SecondMoments
from gaussmix.compute.covariance.explicit import DiagonalCovariance, FullCovariance
from gaussmix.compute.covariance.low_rank import CovarianceSketch, LowRankCovariance

__all__ = [
    "Covariance",
    "CovarianceSketch",
    "DiagonalCovariance",
    "ExplicitCovariance",
    "FullCovariance",
    "LowRankCovariance",
    "Regression",
    "SecondMoments",
]

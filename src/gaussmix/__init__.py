"""Gaussian mixtures: the right fit first time, many times faster, with pictures.

Names load on first use, so that a command pays only for the libraries it needs.
"""

from importlib import import_module
from types import ModuleType

lazy from gaussmix.distributions.ellipse import Ellipse
lazy from gaussmix.distributions.gaussian import Gaussian
lazy from gaussmix.distributions.mixture import Mixture
lazy from gaussmix.distributions.prior import NormalInverseWishart
lazy from gaussmix.distributions.student import StudentMixture
lazy from gaussmix.estimators.bayesian import BayesianGaussianMixture
lazy from gaussmix.estimators.classifier import GaussianMixtureClassifier
lazy from gaussmix.estimators.gaussian_mixture import GaussianMixture
lazy from gaussmix.estimators.interop import from_sklearn, to_sklearn
lazy from gaussmix.estimators.outlier_detector import GaussianMixtureOutlierDetector
lazy from gaussmix.fitting.adaptation import adapt
lazy from gaussmix.fitting.diagnostics import Diagnostic
lazy from gaussmix.fitting.many import fit_many
lazy from gaussmix.fitting.result import Candidate, FitResult, Progress
lazy from gaussmix.io.file_api import bootstrap, fit, likelihood_ratio_test
lazy from gaussmix.io.models import load, save
lazy from gaussmix.io.tables import open_chunks, read_table

__version__ = "0.2.0"

__all__ = [
    "BayesianGaussianMixture",
    "Candidate",
    "Diagnostic",
    "Ellipse",
    "FitResult",
    "Gaussian",
    "GaussianMixture",
    "GaussianMixtureClassifier",
    "GaussianMixtureOutlierDetector",
    "Mixture",
    "NormalInverseWishart",
    "Progress",
    "StudentMixture",
    "adapt",
    "bootstrap",
    "fit",
    "fit_many",
    "from_sklearn",
    "likelihood_ratio_test",
    "load",
    "open_chunks",
    "read_table",
    "save",
    "to_sklearn",
]


def __getattr__(name: str) -> ModuleType:
    # These need extras, so they are kept from help() and `import *`, which load every listed name.
    if name not in ("digits", "plot"):
        raise AttributeError(f"module 'gaussmix' has no attribute {name!r}")
    return import_module(f"gaussmix.{name}")

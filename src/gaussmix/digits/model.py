"""The parameters of a trained reader, its two classifiers, and its file format."""

import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from gaussmix.compute.jit import compile_kernel
from gaussmix.digits.alphabet import CLASSES
from gaussmix.digits.glyphs import N_FEATURES
from gaussmix.distributions.blocks import iterate_blocks
from gaussmix.distributions.mixture import Mixture
from gaussmix.fitting.adaptation import adapt
from gaussmix.io.atomic import write_atomically

DEFAULT_MODEL_PATH = Path(__file__).with_name("reader.npz")
CLASSIFIERS = ("gaussian", "neighbors", "both")
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 100_000_000
N_NEIGHBORS = 5
RELEVANCE = 4.0

type Layer = tuple[np.ndarray, np.ndarray]


def check_classifier(classifier: str) -> None:
    if classifier not in CLASSIFIERS:
        raise ValueError(f"classifier must be one of {', '.join(CLASSIFIERS)}; got {classifier!r}.")


def embed_patches(layers: Sequence[Layer], patches: np.ndarray) -> np.ndarray:
    """Map glyph patches, (n_samples, N_FEATURES), to their embedding, (n_samples, n_features)."""
    *hidden_layers, (output_weights, output_bias) = layers
    activations = patches
    for weights, bias in hidden_layers:
        activations = activations @ weights
        activations += bias
        np.maximum(activations, 0, out=activations)
    return activations @ output_weights + output_bias


@dataclass(frozen=True, eq=False)
class ReaderModel:
    """A trained reader. `train` returns one, `save` and `load_model` store and restore it, and `read` uses it.

    A class is an index into `gaussmix.digits.alphabet.CLASSES`, whose first ten are the digits.

    Attributes
    ----------
    layers : tuple of (ndarray, ndarray)
        The weights and biases of the network that embeds a glyph's patch in `n_features` features.
    examples : ndarray of shape (n_examples, n_features)
        Embedded glyphs, for the nearest-neighbour classifier.
    example_classes : ndarray of int of shape (n_examples,)
    mixtures : tuple of Mixture
        The Gaussian classifier's model of each of `classes`.
    classes : ndarray of int of shape (n_classes,)
        The classes that the training included.
    class_prior : ndarray of shape (n_classes,)
        Their prior probabilities.

    Examples
    --------
    >>> model = load_model()
    >>> model.examples.shape[1], len(model.mixtures) == len(model.classes)
    (20, True)
    """

    layers: tuple[Layer, ...]
    examples: np.ndarray
    example_classes: np.ndarray
    mixtures: tuple[Mixture, ...]
    classes: np.ndarray
    class_prior: np.ndarray

    def probabilities(self, features: np.ndarray, classifier: str) -> np.ndarray:
        """Classify embedded glyphs.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        classifier : {"gaussian", "neighbors", "both"}
            As for `read`.

        Returns
        -------
        ndarray of shape (n_samples, len(CLASSES))
            Rows sum to 1.

        Examples
        --------
        >>> model = load_model()
        >>> model.probabilities(model.mixtures[7].means[:1], "gaussian").argmax(axis=1)
        array([7])
        """
        check_classifier(classifier)
        if classifier == "neighbors":
            return self._count_votes(features)
        posterior = self._compute_posterior(features)
        if classifier == "both":
            posterior = 0.8 * posterior + 0.2 * self._count_votes(features)
        return posterior

    def adapted(self, features: np.ndarray, classes: np.ndarray) -> ReaderModel:
        """Create a copy whose Gaussian class models are MAP-adapted to labelled glyphs.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        classes : ndarray of int of shape (n_samples,)

        Returns
        -------
        ReaderModel

        Examples
        --------
        >>> model = load_model()
        >>> adapted = model.adapted(model.mixtures[7].sample(20, random_state=0), np.full(20, 7))
        >>> adapted.mixtures[7] == model.mixtures[7], adapted.mixtures[8] == model.mixtures[8]
        (False, True)
        """
        mixtures = tuple(
            adapt(mixture, features[classes == label], relevance=RELEVANCE) if label in classes else mixture
            for label, mixture in zip(self.classes, self.mixtures, strict=True)
        )
        return replace(self, mixtures=mixtures)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as plain arrays in NumPy's .npz format.

        Parameters
        ----------
        path : str or path-like
            The file, which is written atomically.

        Examples
        --------
        >>> load_model().save("copy.npz")
        """
        arrays = {
            f"{kind}{i}": array for i, layer in enumerate(self.layers) for kind, array in zip("wb", layer, strict=True)
        }
        arrays |= {
            "format": np.array(FORMAT_VERSION),
            "examples": self.examples.astype(np.float16),
            "example_classes": self.example_classes.astype(np.uint8),
            "component_classes": np.repeat(self.classes, [len(mixture) for mixture in self.mixtures]),
            "weights": self._joint_mixture.weights,
            "means": self._joint_mixture.means,
            "covariances": self._joint_mixture.covariances,
        }
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    @cached_property
    def _joint_mixture(self) -> Mixture:
        """All class models as one mixture, so that one pass scores them."""
        weights = [prior * mixture.weights for prior, mixture in zip(self.class_prior, self.mixtures, strict=True)]
        return Mixture(
            np.concatenate(weights),
            np.concatenate([mixture.means for mixture in self.mixtures]),
            np.concatenate([mixture.covariances for mixture in self.mixtures]),
        )

    def _compute_posterior(self, features: np.ndarray) -> np.ndarray:
        starts = np.cumsum([0] + [len(mixture) for mixture in self.mixtures[:-1]])
        log_joint = self._joint_mixture.log_joint(features.astype(np.float64))
        joint = np.exp((log_joint - log_joint.max(axis=1, keepdims=True)).clip(-60).astype(np.float32))
        posterior = np.zeros((len(features), len(CLASSES)))
        posterior[:, self.classes] = np.add.reduceat(joint, starts, axis=1)
        return posterior / posterior.sum(axis=1, keepdims=True)

    def _count_votes(self, features: np.ndarray) -> np.ndarray:
        votes = np.zeros((len(features), len(CLASSES)))
        half_norms = (self.examples**2).sum(axis=1) / 2  # squared
        for block in iterate_blocks(len(features), 64):  # a block of distances stays in the cache
            _accumulate_votes(features[block] @ self.examples.T, half_norms, self.example_classes, votes[block])
        return votes


@compile_kernel
def _accumulate_votes(products: np.ndarray, half_norms: np.ndarray, classes: np.ndarray, votes: np.ndarray) -> None:
    distances, nearest = np.zeros(N_NEIGHBORS, np.float32), np.zeros(N_NEIGHBORS, np.int64)
    for i in range(len(products)):
        max_distance = np.float32(np.inf)
        distances[:] = max_distance
        for j in range(len(classes)):
            distance = half_norms[j] - products[i, j]  # ranks as the squared distance does
            if distance < max_distance:
                slot = N_NEIGHBORS - 1
                while slot > 0 and distances[slot - 1] > distance:
                    distances[slot], nearest[slot] = distances[slot - 1], nearest[slot - 1]
                    slot -= 1
                distances[slot], nearest[slot] = distance, j
                max_distance = distances[N_NEIGHBORS - 1]
        for example in nearest:
            votes[i, classes[example]] += 1 / N_NEIGHBORS


def load_model(path: str | os.PathLike[str] | None = None) -> ReaderModel:
    """Read a model that `ReaderModel.save` or `gaussmix train-reader` wrote.

    Parameters
    ----------
    path : str or path-like, optional
        The model's npz file. The default is the shipped one.

    Returns
    -------
    ReaderModel

    Raises
    ------
    ValueError
        If the file is not a reader model.

    Examples
    --------
    >>> load_model().save("copy.npz")
    >>> load_model("copy.npz").classes[:10]
    array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
    """
    path = DEFAULT_MODEL_PATH if path is None else path
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_MODEL_BYTES:,} bytes")
            file.seek(0)
            return _build_model(dict(np.load(file, allow_pickle=False)))
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, MemoryError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a model from gaussmix train-reader ({error}).") from None


def _build_model(arrays: dict[str, np.ndarray]) -> ReaderModel:
    if arrays.get("format") != FORMAT_VERSION:
        raise ValueError(f"its format is {arrays.get('format')}, not {FORMAT_VERSION}")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("it contains NaN or an infinity")
    layer_count = sum(f"w{i}" in arrays for i in range(len(arrays)))
    layers = tuple((arrays[f"w{i}"].astype(np.float32), arrays[f"b{i}"].astype(np.float32)) for i in range(layer_count))
    examples, labels = arrays["examples"], arrays["example_classes"]
    component_classes = arrays["component_classes"]
    n_features = embed_patches(layers, np.zeros((1, N_FEATURES), np.float32)).shape[1]
    if (
        examples.shape != (len(labels), n_features)
        or arrays["means"].shape != (len(component_classes), n_features)
        or labels.shape < (N_NEIGHBORS,)
        or not np.isin(np.concatenate([labels, component_classes]), range(len(CLASSES))).all()
    ):
        raise ValueError("its array shapes or class indices are inconsistent")
    classes, weights = np.unique(component_classes).astype(np.int64), arrays["weights"]
    masks = [component_classes == label for label in classes]
    means, covariances = arrays["means"], arrays["covariances"]
    mixtures = tuple(Mixture(weights[mask] / weights[mask].sum(), means[mask], covariances[mask]) for mask in masks)
    prior = np.array([weights[mask].sum() for mask in masks])
    return ReaderModel(layers, examples.astype(np.float32), labels.astype(np.int64), mixtures, classes, prior)


@cache
def load_default_model() -> ReaderModel:
    return load_model()

"""Trains a reader: first the network that embeds glyph patches, then both classifiers on its embedding."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from gaussmix.digits.alphabet import CLASSES, MISSEGMENTED, OTHER
from gaussmix.digits.glyphs import N_FEATURES
from gaussmix.digits.model import Layer, ReaderModel, embed_patches
from gaussmix.digits.synthesis import LabelledPatches, generate_patches
from gaussmix.digits.typefaces import Typeface, load_typefaces
from gaussmix.estimators.classifier import GaussianMixtureClassifier


class TrainingRound(NamedTuple):
    line_fraction: float
    schedule: tuple[tuple[float, int], ...]  # learning rates, with the number of epochs at each


HIDDEN_LAYER_SIZES = (320, 128, 48)
EMBEDDING_SIZE = 20
ROUNDS = (
    TrainingRound(0.15, ((2e-3, 3), (5e-4, 1))),
    TrainingRound(0.3, ((1e-3, 3), (3e-4, 1))),
    TrainingRound(0.55, ((7e-4, 3), (2e-4, 2), (4e-5, 2))),
)
MIN_LINES, MAX_LINES = 500, 500_000
LINES_PER_CHUNK = 500
ISOLATED_PER_LINE_RANGE, TARGET_ISOLATED_COUNT = (0.4, 6.0), 30_000  # a short training would have too few otherwise
N_EXAMPLES = 5000
SAMPLES_PER_COMPONENT = 3000
N_COMPONENTS = 2
N_COMPONENTS_BY_CLASS = {CLASSES.index(OTHER): 8, CLASSES.index(MISSEGMENTED): 8}  # these contain many shapes

type Source = str | os.PathLike[str]
type ProgressCallback = Callable[[str], object]


def train(
    sources: Source | Iterable[Source], *, n_lines: int = 15_000, progress: ProgressCallback | None = None
) -> ReaderModel:
    """Train a reader on fonts or glyph images.

    Parameters
    ----------
    sources : path or iterable of paths
        Font files, directories of them, or directories with one subdirectory of glyph images per class.
    n_lines : int
        The number of random lines to render, from 500 to 500,000. Memory grows by about 25 kB a line.
    progress : callable, optional
        Called with a message at each stage.

    Returns
    -------
    ReaderModel

    Examples
    --------
    The smallest training, on a font that Matplotlib ships:

    >>> from matplotlib.font_manager import findfont
    >>> from PIL import Image, ImageDraw, ImageFont
    >>> from gaussmix.digits import read
    >>> font_path = findfont("DejaVu Sans")
    >>> model = train(font_path, n_lines=500)
    >>> image = Image.new("L", (200, 45), "white")
    >>> ImageDraw.Draw(image).text((15, 10), "1,230.5     -64", "black", ImageFont.truetype(font_path, 20))
    >>> read(image, model=model).cells
    [['1,230.5', '-64']]
    """
    sources = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not sources:
        raise ValueError("sources must contain at least one font file or directory of glyph images; got none.")
    if not MIN_LINES <= n_lines <= MAX_LINES:
        raise ValueError(f"n_lines must be from {MIN_LINES:,} to {MAX_LINES:,}; got {n_lines}.")
    faces = [face for source in sources for face in load_typefaces(source)]
    report_progress, rng = progress or (lambda _: None), np.random.default_rng(0)
    layers, patches, labels = train_embedding(faces, n_lines, rng, report_progress)
    report_progress("Fitting the class models.")
    return fit_classifiers(layers, patches, labels, rng)


def train_embedding(
    faces: Sequence[Typeface], n_lines: int, rng: np.random.Generator, report_progress: ProgressCallback
) -> tuple[tuple[Layer, ...], np.ndarray, np.ndarray]:
    """Train a small classification network. Return its embedding layers, and the last round's patches and labels.

    Most candidates are obviously missegmented, so each round renders new lines and mines them for hard examples.
    """
    batch_size = int(np.clip(n_lines // 40, 100, 512))
    isolated_per_line = float(np.clip(TARGET_ISOLATED_COUNT / n_lines, *ISOLATED_PER_LINE_RANGE))
    network = MLPClassifier(
        HIDDEN_LAYER_SIZES,
        alpha=2e-5 * batch_size,
        batch_size=batch_size,
        warm_start=True,
        random_state=np.random.RandomState(0),
    )
    patches, labels = np.zeros((0, N_FEATURES), np.float32), np.zeros(0, np.int64)
    for number, (line_fraction, schedule) in enumerate(ROUNDS, start=1):
        report_progress(f"Learning features, round {number} of {len(ROUNDS)}.")
        chunks = [(patches[::2], labels[::2])]
        line_count = round(line_fraction * n_lines)
        for start in range(0, line_count, LINES_PER_CHUNK):
            chunk_size = min(LINES_PER_CHUNK, line_count - start)
            chunk = generate_patches(faces, chunk_size, int(isolated_per_line * chunk_size), rng)
            chunks.append(_select_hard_examples(network if number > 1 else None, *chunk, rng))
        patches, labels = map(np.concatenate, zip(*chunks, strict=True))
        del chunks
        labels[: len(CLASSES)] = range(len(CLASSES))  # warm_start needs every class, even one that the fonts lack
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for learning_rate, epoch_count in schedule:
                network.set_params(learning_rate_init=learning_rate, max_iter=epoch_count).fit(patches, labels)
    return _extract_embedding_layers(network, patches), patches[len(CLASSES) :], labels[len(CLASSES) :]


def _select_hard_examples(
    network: MLPClassifier | None, patches: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> LabelledPatches:
    keep_probabilities = np.where(labels == CLASSES.index(MISSEGMENTED), 0.15, 0.6)
    if network is not None:
        true_probabilities = (network.predict_proba(patches) * (network.classes_ == labels[:, None])).sum(axis=1)
        keep_probabilities = keep_probabilities / 4 + 8 * (1 - true_probabilities)
    is_kept = rng.random(len(labels)) < keep_probabilities
    return patches[is_kept], labels[is_kept]


def _extract_embedding_layers(network: MLPClassifier, patches: np.ndarray) -> tuple[Layer, ...]:
    """Return the network without its output layer, projected onto the principal axes of its last hidden layer."""
    *layers, (last_weights, last_bias) = zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True)
    # Weight decay leaves subnormal weights in dead units, and those are very slow to multiply.
    layers = [(np.where(np.abs(weights) < 1e-6, 0, weights), bias) for weights, bias in layers]
    hidden = embed_patches([*layers, (last_weights, last_bias)], patches[:: max(1, len(patches) // 50_000)])
    axes = np.linalg.eigh(np.cov(hidden.T)).eigenvectors[:, -EMBEDDING_SIZE:].astype(np.float32)
    return (*layers, (last_weights @ axes, (last_bias - hidden.mean(axis=0)) @ axes))


def fit_classifiers(
    layers: tuple[Layer, ...], patches: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> ReaderModel:
    classes, counts = np.unique(labels, return_counts=True)
    fractions = np.sqrt(counts) / np.sqrt(counts).sum()  # so that rare classes have enough neighbours to win a vote
    component_counts = {label: N_COMPONENTS_BY_CLASS.get(label, N_COMPONENTS) for label in classes.tolist()}
    example_groups, sample_groups = [], []
    for (label, n_components), fraction in zip(component_counts.items(), fractions, strict=True):
        members = rng.permutation(np.flatnonzero(labels == label))
        example_groups.append(members[: round(N_EXAMPLES * fraction)])
        sample_groups.append(members[: SAMPLES_PER_COMPONENT * n_components])
    samples = np.concatenate(sample_groups)
    classifier = GaussianMixtureClassifier(component_counts, prior=True, class_prior=counts / counts.sum())
    classifier.fit(embed_patches(layers, patches[samples]), labels[samples])
    examples = rng.permutation(np.concatenate(example_groups))
    return ReaderModel(
        layers=layers,
        examples=embed_patches(layers, patches[examples]),
        example_classes=labels[examples],
        mixtures=tuple(classifier.mixtures_),
        classes=classes,
        class_prior=classifier.class_prior_,
    )

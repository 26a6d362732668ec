"""Draws the manual's plots into docs/images: python scripts/gallery.py"""

from importlib.resources import files
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from PIL import Image, ImageSequence

import gaussmix as gm

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
PENGUINS_PATH = str(files("gaussmix") / "data" / "penguins.csv")
MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]

CORRELATED = gm.Gaussian([20.0, 50.0], [[34.0, 12.0], [12.0, 41.0]], columns=["x", "y"])
OVERLAPPING = gm.Mixture(
    [0.3, 0.25, 0.2, 0.15, 0.1],
    [[0.0, 0.0], [1.0, 0.3], [5.5, 2.5], [6.5, -1.5], [-2.5, 3.8]],
    [
        [[3.3, 2.2], [2.2, 1.73]],
        [[2.9, -2.28], [-2.28, 2.12]],
        [[2.15, -0.88], [-0.88, 0.66]],
        [[0.46, 0.27], [0.27, 1.11]],
        [[0.36, 0.0], [0.0, 0.25]],
    ],
    columns=["x", "y"],
)


def quantize_image(image: Image.Image, n_colors: int) -> Image.Image:
    """Return `image` with a palette, which makes its file several times smaller. The background stays white."""
    indexed = image.convert("RGB").quantize(n_colors, Image.Quantize.MAXCOVERAGE, kmeans=200)
    palette = np.reshape(indexed.getpalette(), (-1, 3))
    palette[np.argmax(indexed.histogram())] = 255
    indexed.putpalette(palette.ravel().tolist())
    return indexed


def save_figure(name: str) -> None:
    path = IMAGE_DIRECTORY / f"{name}.png"
    pyplot.savefig(path, dpi=100)
    pyplot.close()
    with Image.open(path) as image:
        quantize_image(image, 256).save(path, optimize=True)


def save_animation(result: gm.FitResult, X: pd.DataFrame) -> None:
    path = IMAGE_DIRECTORY / "learning.gif"
    gm.plot.animation(result, X, frames=18, fps=2.5).save(path, dpi=90)
    pyplot.close()
    with Image.open(path) as animation:
        timed_frames = [(np.asarray(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(animation)]
    frames, durations = zip(*timed_frames, strict=True)
    # With one palette for all frames, each stores only the pixels that changed.
    strip, (height, width, _) = quantize_image(Image.fromarray(np.vstack(frames)), 63), frames[0].shape
    first, *rest = (strip.crop((0, top, width, top + height)) for top in range(0, strip.height, height))
    first.save(path, save_all=True, append_images=rest, duration=list(durations), loop=0)


def main() -> None:
    matplotlib.use("agg")
    IMAGE_DIRECTORY.mkdir(exist_ok=True)

    flippers = gm.read_table(PENGUINS_PATH, ["flipper_length_mm"])
    gm.plot.mixture(gm.fit(flippers, 2), flippers)
    save_figure("one-column")

    bills = gm.read_table(PENGUINS_PATH, MEASUREMENTS[:2])
    bill_result = gm.fit(bills, 3)
    gm.plot.mixture(bill_result, bills, mass=(0.5, 0.95))
    save_figure("two-columns")
    gm.plot.uncertainty(bill_result, bills)
    save_figure("uncertainty")
    _, axes = pyplot.subplots(1, 2, figsize=(11, 5), layout="constrained", subplot_kw={"projection": "3d"})
    for ax, kind in zip(axes, ("surface", "contours"), strict=True):
        gm.plot.surface(bill_result, bills, ax, kind=kind)
    save_figure("surface")

    penguins = gm.read_table(PENGUINS_PATH, MEASUREMENTS)
    result = gm.fit(penguins, 3)
    gm.plot.pairs(result, penguins)
    save_figure("pairs")
    gm.plot.principal(result, penguins)
    save_figure("principal")
    gm.plot.discriminant(result, penguins)
    save_figure("discriminant")
    gm.plot.profiles(result, standardize=True)
    save_figure("profiles")
    gm.plot.selection(gm.fit(penguins))
    save_figure("selection")

    million = pd.DataFrame(OVERLAPPING.sample(1_000_000, random_state=0), columns=OVERLAPPING.columns)
    gm.plot.mixture(gm.fit(million), million)
    save_figure("million")
    gm.plot.geometry(CORRELATED)
    save_figure("geometry")
    prior = gm.NormalInverseWishart([18.0, 47.0], shrinkage=2.0, dof=4.0, scale=240 * np.eye(2))
    gm.plot.ml_and_map(
        pd.DataFrame(CORRELATED.sample(500, random_state=0), columns=CORRELATED.columns), prior, sizes=(3, 6, 20, 100)
    )
    save_figure("ml-and-map")

    X = pd.DataFrame(OVERLAPPING.sample(800, random_state=1), columns=OVERLAPPING.columns)
    history_result = gm.fit(X, keep_history=True)
    gm.plot.history(history_result, X)
    save_figure("history")
    save_animation(history_result, X)


if __name__ == "__main__":
    main()

"""Time the reader on one thread: python benchmarks/reader/speed.py [DIRECTORY]

An image's time is the best of three. It includes decoding the file, but not importing, compiling or loading the model.
"""

import os
import sys
import timeit
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cv2
import numpy as np

from gaussmix import digits
from gaussmix.digits.model import CLASSIFIERS

cv2.setNumThreads(1)
directory = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[3] / "shared/screenshots"
files = sorted(directory.glob("*.png"))
print("| classifier | mean ms | median ms | slowest ms |\n|---|---|---|---|")
for classifier in CLASSIFIERS:
    runs = (partial(digits.read, file, classifier=classifier) for file in files)
    times = 1000 * np.array([min(timeit.repeat(run, number=1, repeat=3)) for run in runs])
    print(f"| {classifier} | {times.mean():.1f} | {np.median(times):.1f} | {times.max():.1f} |")

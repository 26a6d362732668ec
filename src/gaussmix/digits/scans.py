"""Removes the noise and the tilt of a scanned page."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gaussmix.compute.jit import compile_kernel
from gaussmix.digits.layout import Box, estimate_background

MAX_SKEW_DEGREES = 3.0
MIN_DRIFT_PIXELS = 2  # a smaller rise across the image's width does not affect the reading
MIN_SHARPNESS_GAIN = 1.03
STRIP_COUNT = 16
MIN_NOISE_LEVEL = 2  # the median difference between adjacent pixels, which is 0 in a screenshot


class DeskewedImage(NamedTuple):
    grey: np.ndarray
    to_original: np.ndarray | None  # the affine map, (2, 3), or None if the image was not tilted
    original_shape: tuple[int, ...]

    def restore_box(self, box: Box) -> Box:
        """Return the bounding box, in the original image, of `box` in the deskewed one."""
        if self.to_original is None:
            return box
        left, top, right, bottom = box
        corners = np.array([[x, y, 1] for x in (left, right) for y in (top, bottom)]) @ self.to_original.T
        corners = corners.round().clip(0, self.original_shape[::-1]).astype(int)
        (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        return left, top, right, bottom


def denoise_image(grey: np.ndarray) -> np.ndarray:
    """Replace the noise away from the text by the local background. An image without noise is returned as it is."""
    if min(grey.shape) < 32:
        return grey
    rows = grey[:: len(grey) // 16]
    noise_level = np.median(cv2.absdiff(rows[:, 1:], rows[:, :-1]))  # about one standard deviation
    if noise_level < MIN_NOISE_LEVEL:
        return grey
    reduced = cv2.resize(grey, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    background = cv2.resize(cv2.medianBlur(reduced, 21), grey.shape[::-1], interpolation=cv2.INTER_LINEAR)
    # This blur divides the noise by 3.5, so the threshold is over 5 standard deviations.
    is_signal = cv2.absdiff(cv2.GaussianBlur(grey, (0, 0), 1), background) > 1.5 * noise_level + 4
    return np.where(is_signal, cv2.GaussianBlur(grey, (0, 0), 0.5), background)


def deskew_image(grey: np.ndarray) -> DeskewedImage:
    drift = _estimate_drift(grey)
    if not drift:
        return DeskewedImage(grey, None, grey.shape)
    height, width = grey.shape
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), math.degrees(math.atan(drift / width)), 1)
    margins = np.abs([drift * height // width, drift]) // 2 + 1  # the corners must stay inside
    rotation[:, 2] += margins
    size = (2 * margins + (width, height)).tolist()
    rotated = cv2.warpAffine(grey, rotation, size, flags=cv2.INTER_CUBIC, borderValue=[estimate_background(grey)])
    return DeskewedImage(rotated, cv2.invertAffineTransform(rotation), grey.shape)


def _estimate_drift(grey: np.ndarray) -> int:
    """Return how many pixels the text lines fall across the image's width, by the projection profile method."""
    height, width = grey.shape
    max_drift = math.ceil(width * math.tan(math.radians(MAX_SKEW_DEGREES)))
    if width < 8 * STRIP_COUNT or height < 2:
        return 0
    strips = np.array_split(cv2.absdiff(grey[1:], grey[:-1]), STRIP_COUNT, axis=1)
    profiles = np.array([cv2.reduce(strip, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() for strip in strips], float)
    profiles -= profiles.mean(axis=1, keepdims=True)
    drifts = np.arange(-max_drift, max_drift + 1)
    sharpness = _measure_sharpness(profiles, drifts)
    best = sharpness.argmax()
    is_tilted = abs(drifts[best]) >= MIN_DRIFT_PIXELS and sharpness[best] > MIN_SHARPNESS_GAIN * sharpness[max_drift]
    return int(drifts[best]) if is_tilted else 0


@compile_kernel
def _measure_sharpness(profiles: np.ndarray, drifts: np.ndarray) -> np.ndarray:
    """Return the energy of the sum of the vertical strips' profiles, when sheared by each of `drifts`."""
    strip_count, height = profiles.shape
    sharpness = np.zeros(len(drifts))
    for i in range(len(drifts)):
        total = np.zeros(height + 2 * abs(drifts[i]))
        for strip in range(strip_count):
            offset = abs(drifts[i]) - round(drifts[i] * ((strip + 0.5) / strip_count - 0.5))
            shifted = total[offset:]
            for y in range(height):
                shifted[y] += profiles[strip, y]
        for value in total:
            sharpness[i] += value * value
    return sharpness

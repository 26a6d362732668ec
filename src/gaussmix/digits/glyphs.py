"""Segments a line of text into candidate glyphs, and describes each as a small greyscale patch with its size.

No threshold separates touching glyphs without breaking thin ones, so every plausible span between two cut positions
is a candidate, and the classifier chooses. A patch is positioned by the line's top and baseline, not by the glyph's
own bounding box: that distinguishes a dot from a comma.
"""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.jit import compile_kernel

MIN_DIGIT_PIXELS = 5.2  # the smallest height that is trained on

# A strip is the line resampled so that digits are DIGIT_HEIGHT samples tall. These lengths are in samples.
DIGIT_HEIGHT = 12
ASCENT_ROWS, DESCENT_ROWS = 3, 4
PATCH_ROWS = ASCENT_ROWS + DIGIT_HEIGHT + DESCENT_ROWS
STRIP_PADDING = 10
PATCH_COLUMNS, CONTEXT_COLUMNS = 10, 3  # across a candidate, and on each side of it
CONTEXT_STEP = 2.0
MIN_PATCH_WIDTH = 0.65 * DIGIT_HEIGHT  # a dot is not stretched to the width of a digit
MAX_GLYPH_WIDTH = 1.75 * DIGIT_HEIGHT
MAX_SEGMENTS_PER_GLYPH = 14
FOREGROUND_THRESHOLD = 0.12
N_PIXELS = PATCH_ROWS * (PATCH_COLUMNS + 2 * CONTEXT_COLUMNS)
N_FEATURES = N_PIXELS + 3  # also the width, the size in pixels, and whether the glyph is isolated


class Candidates(NamedTuple):
    """The candidate glyphs of one line. The line is a sequence of segments, and a candidate is a run of them."""

    segments: np.ndarray  # (n_candidates, 2): the first segment, and one past the last; sorted
    spans: np.ndarray  # (n_candidates, 2): left and right, in pixels
    tight_spans: np.ndarray  # the same without the antialiased edges, for measuring gaps
    descents: np.ndarray  # (n_candidates,): how far each extends below the baseline, in digit heights
    features: np.ndarray  # (n_candidates, N_FEATURES)
    height: float  # of a digit, in pixels


def segment_line(foreground: np.ndarray) -> Candidates:
    """Return the candidates of one line of text; `foreground` is 0 on the background and positive on the text."""
    foreground = _normalize_contrast(foreground)
    top, baseline = _find_top_and_baseline(foreground)
    height = max(baseline - top, 3.0)
    strip = _resample_strip(foreground, baseline - height, height)
    segments, spans = _enumerate_candidates(strip)
    pixels_per_sample = height / DIGIT_HEIGHT
    pixel_spans = (spans - STRIP_PADDING) * pixels_per_sample
    tight_spans = (_tighten_spans(strip, spans) - STRIP_PADDING) * pixels_per_sample
    features = _extract_patches(strip, spans, height)
    return Candidates(segments, pixel_spans, tight_spans, _measure_descents(features), features, height)


def find_glyph_bounds(foreground: np.ndarray) -> tuple[int, int, int, int]:
    """Return the top, bottom, left and right of an isolated glyph, without its antialiased edges."""
    rows, columns = (np.flatnonzero(foreground.max(axis=axis) > 0.25 * foreground.max()) for axis in (1, 0))
    return rows[0], rows[-1] + 1, columns[0], columns[-1] + 1


def extract_isolated_patch(foreground: np.ndarray) -> np.ndarray:
    """Return the features, (1, N_FEATURES), of a glyph with no baseline, so that only its shape is known."""
    foreground = _normalize_contrast(foreground)
    top, bottom, left, right = find_glyph_bounds(foreground)
    size = float(max(bottom - top, right - left))
    strip = _resample_strip(foreground[top:bottom, left:right].copy(), (bottom - top - size) / 2, size)
    spans = np.array([[STRIP_PADDING, STRIP_PADDING + (right - left) * DIGIT_HEIGHT / size]])
    features = _extract_patches(strip, spans, size)
    features[:, -1] = 1
    return features


def _normalize_contrast(foreground: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(foreground / foreground.max(), dtype=np.float32)


@compile_kernel
def _find_crossing(profile: np.ndarray, level: float) -> float:
    """Return the subpixel position at which `profile` first rises through `level`."""
    previous = 0.0
    for y in range(len(profile)):
        if profile[y] >= level:
            return y - 0.5 + (level - previous) / (profile[y] - previous)
        previous = profile[y]
    return 0.0


@compile_kernel
def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    median, min_cost = 0.0, np.inf
    for value in values:
        cost = 0.0
        for i in range(len(values)):
            cost += weights[i] * abs(values[i] - value)
        if cost < min_cost:
            median, min_cost = value, cost
    return median


@compile_kernel
def _find_top_and_baseline(foreground: np.ndarray) -> tuple[float, float]:
    """Return the median top and bottom of the glyphs, so that parentheses and commas do not count."""
    height, width = foreground.shape
    is_occupied = np.zeros(width + 1, np.bool_)
    for y in range(height):
        for x in range(width):
            is_occupied[x] |= foreground[y, x] > 0.3
    tops, bottoms, masses = np.zeros(width), np.zeros(width), np.zeros(width)
    profile, reversed_profile = np.zeros(height), np.zeros(height)
    occupied_rows = 0
    for y in range(height):
        for x in range(width):
            if foreground[y, x] > 0.3:
                occupied_rows += 1
                break
    count = start = 0
    for end in range(width + 1):
        if is_occupied[end]:
            continue
        run_width = end - start
        part_count = max(1, int(run_width / (0.75 * occupied_rows))) if run_width else 0  # one per touching glyph
        for part in range(part_count):
            peak = 0.0
            for y in range(height):
                row_max = 0.0
                for x in range(start + run_width * part // part_count, start + run_width * (part + 1) // part_count):
                    row_max = max(row_max, foreground[y, x])
                    masses[count] += foreground[y, x]
                profile[y] = reversed_profile[height - 1 - y] = row_max
                peak = max(peak, row_max)
            tops[count] = _find_crossing(profile, 0.4 * peak)
            bottoms[count] = height - _find_crossing(reversed_profile, 0.4 * peak)
            if bottoms[count] - tops[count] < 0.5 * occupied_rows:
                masses[count] *= 0.01
            count += 1
        start = end + 1
    return _compute_weighted_median(tops[:count], masses), _compute_weighted_median(bottoms[:count], masses)


@compile_kernel
def _interpolate_rows(source: np.ndarray, centre: float, step: float, out: np.ndarray) -> None:
    """Add to `out` the triangle-filtered mean of the rows of `source` about `centre`; rows outside it are 0."""
    radius, total = max(step, 1.0), 0.0
    first, last = int(np.ceil(centre - 0.5 - radius)), int(np.floor(centre - 0.5 + radius))
    for i in range(first, last + 1):
        total += 1 - abs(i + 0.5 - centre) / radius
    for i in range(max(first, 0), min(last + 1, len(source))):
        weight = np.float32((1 - abs(i + 0.5 - centre) / radius) / total)
        for j in range(len(out)):
            out[j] += weight * source[i, j]


@compile_kernel
def _resample_strip(foreground: np.ndarray, top: float, height: float) -> np.ndarray:
    """Return the line at the standard size, with shape (n_columns, PATCH_ROWS)."""
    step, width = height / DIGIT_HEIGHT, foreground.shape[1]
    transposed, row = np.zeros((width, PATCH_ROWS), np.float32), np.zeros(width, np.float32)
    for y in range(PATCH_ROWS):
        row[:] = 0
        _interpolate_rows(foreground, top + (y - ASCENT_ROWS + 0.5) * step, step, row)
        for x in range(width):
            transposed[x, y] = row[x]
    strip = np.zeros((int(width / step) + 1 + 2 * STRIP_PADDING, PATCH_ROWS), np.float32)
    for x in range(len(strip)):
        _interpolate_rows(transposed, (x - STRIP_PADDING + 0.5) * step, step, strip[x])
    return strip


@compile_kernel
def _classify_columns(strip: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return whether each column has foreground, is a local minimum of the projection, and may border a dot."""
    width, midline, baseline = len(strip), ASCENT_ROWS + DIGIT_HEIGHT // 2, ASCENT_ROWS + DIGIT_HEIGHT
    projection, base = np.zeros(width), np.zeros(width)
    is_occupied, is_base_only = np.zeros(width, np.bool_), np.zeros(width, np.bool_)
    for x in range(2, width - 2):
        for y in range(PATCH_ROWS):
            projection[x] += strip[x, y]
            is_occupied[x] |= strip[x, y] > FOREGROUND_THRESHOLD
        base[x] = max(strip[x, baseline - 1], strip[x, baseline])
        is_base_only[x] = max(strip[x, midline], strip[x, midline + 2], 0.1) < 0.5 * base[x]
    is_minimum, is_dot_edge = np.zeros(width, np.bool_), np.zeros(width, np.bool_)
    for x in range(2, width - 2):
        is_minimum[x] = projection[x - 1] > projection[x] <= projection[x + 1]
        # A dot that touches a digit may leave no minimum in the projection, but does along the baseline.
        rises = base[x - 2] >= base[x - 1] <= base[x] and base[x - 1] + 0.15 < max(base[x], base[x + 1])
        fell = max(base[x - 2], base[x - 3], base[x - 4]) > base[x - 1] + 0.15
        is_dot_edge[x] = is_base_only[x] != is_base_only[x - 1] or (rises and fell)
    return is_occupied, is_minimum, is_dot_edge


@compile_kernel
def _enumerate_candidates(strip: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's range of segments and its span in samples, both with shape (n_candidates, 2)."""
    width = len(strip)
    is_occupied, is_minimum, is_dot_edge = _classify_columns(strip)
    lefts, rights = np.zeros(2 * width), np.zeros(2 * width)
    segment_count = start = 0
    for end in range(width):
        if is_occupied[end]:
            continue
        left, may_touch = float(start), end - start > 0.72 * DIGIT_HEIGHT
        for x in range(start + 1, end + 1):
            if x < end:
                is_cut = is_minimum[x] or (may_touch and is_dot_edge[x] and not is_minimum[x + 1])
                if not (is_cut and left + 1.5 <= x < end - 1):
                    continue
            right = x + 0.5 if x < end and is_minimum[x] else float(x)
            part_count = 1 + int((right - left) / (0.5 * DIGIT_HEIGHT)) if may_touch else 1
            for part in range(part_count):
                lefts[segment_count] = left + (right - left) * part / part_count
                rights[segment_count] = left + (right - left) * (part + 1) / part_count
                segment_count += 1
            left = right
        start = end + 1
    capacity = MAX_SEGMENTS_PER_GLYPH * segment_count
    segments, spans = np.zeros((capacity, 2), np.int64), np.zeros((capacity, 2))
    count = 0
    for first in range(segment_count):
        for last in range(first, min(segment_count, first + MAX_SEGMENTS_PER_GLYPH)):
            if last > first and (rights[last] - lefts[first] > MAX_GLYPH_WIDTH or lefts[last] - rights[last - 1] > 2):
                break
            segments[count, 0], segments[count, 1] = first, last + 1
            spans[count, 0], spans[count, 1] = lefts[first], rights[last]
            count += 1
    return segments[:count], spans[:count]


@compile_kernel
def _tighten_spans(strip: np.ndarray, spans: np.ndarray) -> np.ndarray:
    column_max, tight_spans = np.zeros(len(strip)), np.zeros((len(spans), 2))
    for x in range(len(strip)):
        for y in range(PATCH_ROWS):
            column_max[x] = max(column_max[x], strip[x, y])
    for i in range(len(spans)):
        left, right, peak = int(spans[i, 0]), int(np.ceil(spans[i, 1])), 0.0
        for x in range(left, right):
            peak = max(peak, column_max[x])
        tight_spans[i, 0] = left + _find_crossing(column_max[left:right], 0.4 * peak)
        tight_spans[i, 1] = right - _find_crossing(column_max[left:right][::-1], 0.4 * peak)
    return tight_spans


@compile_kernel
def _measure_descents(features: np.ndarray) -> np.ndarray:
    descents, upward_profile = np.zeros(len(features)), np.zeros(DESCENT_ROWS + DIGIT_HEIGHT // 2)
    for i in range(len(features)):
        peak = 0.0
        for y in range(len(upward_profile)):
            upward_profile[y] = 0
            for column in range(PATCH_COLUMNS):
                upward_profile[y] = max(upward_profile[y], features[i, (column + 1) * PATCH_ROWS - 1 - y])
            peak = max(peak, upward_profile[y])
        descents[i] = (DESCENT_ROWS - _find_crossing(upward_profile, 0.4 * peak + 1e-6)) / DIGIT_HEIGHT
    return descents


@compile_kernel
def _extract_patches(strip: np.ndarray, spans: np.ndarray, height: float) -> np.ndarray:
    features = np.zeros((len(spans), N_FEATURES), np.float32)
    for i in range(len(spans)):
        left, right, out = spans[i, 0], spans[i, 1], features[i]
        step = max(right - left, MIN_PATCH_WIDTH) / PATCH_COLUMNS
        for column in range(PATCH_COLUMNS):
            centre = (left + right) / 2 + (column + 0.5 - PATCH_COLUMNS / 2) * step
            overlap = min(centre + step / 2, right) - max(centre - step / 2, left)
            if overlap > 0:
                _interpolate_rows(strip, centre, step, out[column * PATCH_ROWS : (column + 1) * PATCH_ROWS])
                for y in range(PATCH_ROWS):
                    out[column * PATCH_ROWS + y] *= overlap / step
        for column in range(CONTEXT_COLUMNS):
            left_index = (PATCH_COLUMNS + 2 * column) * PATCH_ROWS
            right_index = left_index + PATCH_ROWS
            distance = (column + 0.5) * CONTEXT_STEP
            _interpolate_rows(strip, left - distance, 0.75 * CONTEXT_STEP, out[left_index:right_index])
            _interpolate_rows(strip, right + distance, 0.75 * CONTEXT_STEP, out[right_index : right_index + PATCH_ROWS])
        out[N_PIXELS] = 3 * ((right - left) / DIGIT_HEIGHT - 0.7)
        out[N_PIXELS + 1] = np.log(min(height, 24.0) / DIGIT_HEIGHT)
    return features

"""Finds the text in an image: separates it from fills and grid lines, and groups it into phrases on lines."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from gaussmix.compute.jit import compile_kernel

type Box = tuple[int, int, int, int]  # left, top, right, bottom

# Lengths are in digit heights, and contrasts in grey levels.
MIN_HORIZONTAL_RULE, MIN_VERTICAL_RULE = 3.5, 1.55  # a straight run this long is background; a parenthesis is 1.4
PHRASE_GAP = 0.85
MIN_FOREGROUND_CONTRAST, MIN_TEXT_CONTRAST, MIN_RULE_CONTRAST = 12, 24, 7
MIN_TEXT_PIXELS = 5
MAX_PHRASES = 50_000


class Phrase(NamedTuple):
    """Text on one line with no wide gap or rule in it."""

    line: int
    box: Box
    foreground: np.ndarray | None  # within the box; None if it cannot be a complete line of text
    has_faint_minus: bool = False


class Page(NamedTuple):
    phrases: list[Phrase]  # line by line, left to right
    rules: np.ndarray  # true along vertical grid lines and the sides of fills
    text_height: float


def find_text(grey: np.ndarray) -> Page:
    edges = _detect_edges(grey)
    components = _measure_components(edges)
    height = _estimate_text_height(components)
    phrases: list[Phrase] = []
    rules = np.zeros(grey.shape, bool)
    for top, bottom, band_height in _split_bands(edges, components, height) if height else ():
        band = _Band(grey, top, bottom, band_height)
        rules[top:bottom] = band.rules
        for line, boxes in enumerate(band.find_lines(), start=phrases[-1].line + 1 if phrases else 0):
            phrases += [phrase for box in boxes if (phrase := band.extract_phrase(line, box))]
            if len(phrases) > MAX_PHRASES:
                raise ValueError(f"The image has more than {MAX_PHRASES:,} text regions. Crop it to the numbers.")
    return Page(phrases, rules, height)


def _make_kernel(width: float, height: float) -> np.ndarray:
    return np.ones((int(height) | 1, int(width) | 1), np.uint8)


def _compute_gradients(grey: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positive and the negative part of each pixel's difference from the previous one along `axis`."""
    previous = np.concatenate([grey[:1], grey[:-1]] if axis == 0 else [grey[:, :1], grey[:, :-1]], axis=axis)
    return cv2.subtract(grey, previous), cv2.subtract(previous, grey)


def _detect_edges(grey: np.ndarray) -> np.ndarray:
    """Return a mask of edges, without the long horizontal ones that would connect all text to its grid."""
    horizontal = cv2.max(*_compute_gradients(grey, 1))
    kernel = _make_kernel(21, 1)
    vertical = cv2.max(*(cv2.morphologyEx(part, cv2.MORPH_TOPHAT, kernel) for part in _compute_gradients(grey, 0)))
    gradient = cv2.max(horizontal, vertical)
    local_max = cv2.dilate(gradient, _make_kernel(15, 15))
    return gradient > cv2.max(local_max // 4, MIN_FOREGROUND_CONTRAST)  # type: ignore[call-overload]


def _find_component_boxes(mask: np.ndarray) -> np.ndarray:
    """Return the boxes, (n, 4), of the connected components of `mask`."""
    boxes = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:, :4].astype(np.int64)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def _measure_components(edges: np.ndarray) -> np.ndarray:
    """Return each component's top, width and height, (n, 3). Height comes from variance, so a comma adds little."""
    count, labels, stats, centroids = cv2.connectedComponentsWithStats(edges.view(np.uint8))
    indices = np.flatnonzero(edges)
    pixel_labels = labels.ravel()[indices].astype(np.intp)
    deviations = indices // edges.shape[1] - centroids[pixel_labels, 1]
    squares = np.bincount(pixel_labels, deviations**2, count)[1:]
    heights = np.minimum(stats[1:, cv2.CC_STAT_HEIGHT], np.sqrt(12 * squares / stats[1:, cv2.CC_STAT_AREA]) + 0.5)
    return np.column_stack([stats[1:, cv2.CC_STAT_TOP], stats[1:, cv2.CC_STAT_WIDTH], heights])


def _estimate_text_height(components: np.ndarray) -> float:
    """Return the height of most glyphs, or 0 if there are none."""
    _, widths, heights = components[components[:, 2] > MIN_TEXT_PIXELS].T
    if not len(heights):
        return 0.0
    glyph_counts = np.where(heights > 3.5 * widths, 0.001, np.minimum(widths / heights, 6))  # thin ones are rules
    order = heights.argsort()
    cumulative_weights = (glyph_counts * np.minimum(heights, 40))[order].cumsum()
    return float(heights[order][np.searchsorted(cumulative_weights, 0.55 * cumulative_weights[-1])] - 1)


def _split_bands(edges: np.ndarray, components: np.ndarray, height: float) -> Iterator[tuple[int, int, float]]:
    """Yield each band's top, bottom and text height. Large text has its own band, or its stems would count as rules."""
    borders = np.flatnonzero(np.diff(edges.any(axis=1), prepend=False, append=False))
    components, previous_bottom = components[components[:, 0].argsort()], 0
    for i, (top, bottom) in enumerate(borders.reshape(-1, 2).tolist()):
        if bottom - top < 1.4 * height:
            continue
        first, end = np.searchsorted(components[:, 0], [top, bottom])
        band_height = _estimate_text_height(components[first:end])
        if band_height > 1.35 * height:
            top = int(top + borders[2 * i - 1]) // 2 if i else 0
            bottom = int(bottom + borders[2 * i + 2]) // 2 if 2 * i + 2 < len(borders) else len(edges)
            if top > previous_bottom:
                yield previous_bottom, top, height
            yield top, bottom, band_height
            previous_bottom = bottom
    if previous_bottom < len(edges):
        yield previous_bottom, len(edges), height


def _detect_vertical_rules(grey: np.ndarray, kernel: np.ndarray, height: float) -> np.ndarray:
    """Return a mask of where the horizontal gradient is about constant along the whole of `kernel`."""
    masks = []
    for gradient in _compute_gradients(grey, 1):
        # Horizontal rules interrupt a vertical one. Only strong edges are bridged, or JPEG noise would form rules.
        strong = cv2.threshold(gradient, 3 * MIN_RULE_CONTRAST, 0, cv2.THRESH_TOZERO)[1]
        gradient = cv2.max(gradient, cv2.morphologyEx(strong, cv2.MORPH_CLOSE, _make_kernel(1, max(0.3 * height, 3))))
        minimum = cv2.erode(gradient, kernel, borderValue=[0])
        masks.append((minimum >= MIN_RULE_CONTRAST) & (minimum > cv2.dilate(gradient, kernel) // 3))
    return cv2.dilate((masks[0] | masks[1]).view(np.uint8), kernel).view(bool)


@compile_kernel
def _suppress_background(
    foreground: np.ndarray, padded: np.ndarray, rules: np.ndarray, radius: int, max_width: int
) -> None:
    """Between rules, limit `foreground` to each pixel's distance from the modal grey level there."""
    row_count, column_count = foreground.shape
    counts, sums = np.zeros(32, np.int64), np.zeros(32, np.int64)
    for y in range(row_count):
        start = 0
        for end in range(1, column_count + 1):
            if end < column_count and not rules[y, end]:
                continue
            if 3 < end - start < min(max_width, column_count):
                counts[:] = 0
                sums[:] = 0
                for offset in range(-2, 3):
                    row = padded[min(max(y + offset * radius // 2, 0), row_count - 1) + 1]
                    for x in range(start + 1, end + 1, 1 + (end - start) // 32):
                        counts[row[x] >> 3] += 1
                        sums[row[x] >> 3] += row[x]
                mode = 0
                for level in range(32):
                    if counts[level] > counts[mode]:
                        mode = level
                background = sums[mode] // counts[mode]
                for x in range(start, end):
                    foreground[y, x] = min(foreground[y, x], abs(padded[y + 1, x + 1] - background))
            if end < column_count:  # rescaling leaves a faint halo along a rule
                step = abs(float(padded[y + 1, end + 1]) - float(padded[y + 1, end]))
                for x in range(max(end - 3, 0), min(end + 3, column_count)):
                    foreground[y, x] *= foreground[y, x] > (0.9 if end - 1 <= x <= end else 0.5) * min(step, 100)
            start = end


def estimate_background(grey: np.ndarray) -> int:
    """Return the border's median grey level, or the interior's mode if the border runs along rules."""
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    level = int(np.partition(border, len(border) // 2)[len(border) // 2])
    if min(grey.shape) < 12:
        return level
    interior = grey[2:-2, 2:-2][:: 1 + len(grey) // 64].ravel()
    counts = np.bincount(interior >> 4, minlength=16)
    if counts.max() > 0.4 * len(interior) and 3 * counts[level >> 4] < counts.max():
        return int(np.median(interior[interior >> 4 == counts.argmax()]))
    return level


def _merge_superscripts(groups: list[np.ndarray], boxes: np.ndarray) -> list[np.ndarray]:
    """Merge each line of components into the next if it consists of superscripts to that line's glyphs."""
    merged: list[np.ndarray] = []
    for group in groups:
        if merged and boxes[merged[-1], 3].min() > boxes[group, 1].min():
            upper, lower = boxes[merged[-1], None], boxes[group]
            lower_heights = lower[:, 3] - lower[:, 1]
            overlaps = upper[..., 3] - lower[:, 1] > 0.2 * lower_heights
            follows = np.abs(upper[..., 0] - lower[:, 2]) < 1.2 * lower_heights
            if (overlaps & follows).any(axis=1).mean() > 0.5:
                group = np.concatenate([merged.pop(), group])
        merged.append(group)
    return merged


def _has_faint_minus(margin: np.ndarray, peak: int) -> bool:
    """Return whether `margin`, the foreground left of a phrase's first clear glyph, has a horizontal stroke."""
    if len(margin) < 4 or margin.shape[1] < 2 or margin.max() < MIN_RULE_CONTRAST:
        return False
    quarter = len(margin) // 4
    stroke = int(margin[quarter:-quarter].min(axis=1).max())
    noise = int(max(margin[:quarter].max(), margin[-quarter:].max()))
    return stroke > max(MIN_RULE_CONTRAST, 0.05 * peak, 3 * noise)


class _Band:
    """A horizontal band of the image, with its foreground extracted both as dark on light and as light on dark."""

    def __init__(self, image: np.ndarray, top: int, bottom: int, height: float) -> None:
        self.top, self.height, self.image_shape = top, height, image.shape
        grey = image[top:bottom]
        background = [estimate_background(grey)]
        self.padded = cv2.copyMakeBorder(grey, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=background)
        vertical_length = MIN_VERTICAL_RULE * height + 1
        if len(image) > 1.4 * height + 1:  # in an image of one row, the rules are no longer than the image
            vertical_length = min(vertical_length, len(image) - 1)
        horizontal_length = MIN_HORIZONTAL_RULE * height
        if len(image) > 2.6 * height and image.shape[1] > 1.6 * height + 4:  # likewise in a narrow column
            horizontal_length = min(horizontal_length, image.shape[1] - 4)
        kernels = _make_kernel(horizontal_length, 1), _make_kernel(1, vertical_length)
        closings = (cv2.erode(cv2.dilate(grey, kernel, borderValue=background), kernel) for kernel in kernels)
        openings = (cv2.dilate(cv2.erode(grey, kernel, borderValue=background), kernel) for kernel in kernels)
        self.dark = cv2.subtract(cv2.min(*closings), grey)
        self.light = cv2.subtract(grey, cv2.max(*openings))
        self.rules = _detect_vertical_rules(grey, kernels[1], height)
        # With the wrong polarity, text yields the counters of its own glyphs, which are harmless, and the background
        # between it and a nearby rule, which must be suppressed.
        foreground = cv2.max(self.dark, self.light)
        _suppress_background(foreground, self.padded, self.rules, round(0.25 * height), round(20 * height))
        contrast = cv2.max(foreground, cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _make_kernel(3, 3)) // 2)
        local_contrast = cv2.dilate(contrast, _make_kernel(17, 13))
        threshold = cv2.max(local_contrast // 5, MIN_FOREGROUND_CONTRAST)  # type: ignore[call-overload]
        boxes = _find_component_boxes(foreground > threshold)
        lefts, tops, rights, bottoms = boxes.T
        near_rule = cv2.dilate(self.rules.view(np.uint8), _make_kernel(3, 1))
        is_on_rule = near_rule[(tops + bottoms) // 2, (lefts + rights) // 2] > 0
        is_rule_fragment = is_on_rule & (rights - lefts <= max(0.25 * height, 2))
        self.components = boxes[~is_rule_fragment]

    def find_lines(self) -> Iterator[list[Box]]:
        """Yield the boxes of each line's phrases."""
        boxes, height = self.components, self.height
        heights, centres = boxes[:, 3] - boxes[:, 1], (boxes[:, 1] + boxes[:, 3]) / 2
        is_tall = (heights >= max(0.65 * height, MIN_TEXT_PIXELS - 1)) & (heights <= 2.4 * height)
        if not is_tall.any():
            return
        order = np.flatnonzero(is_tall)[centres[is_tall].argsort()]
        groups = np.split(order, np.flatnonzero(np.diff(centres[order]) > 0.45 * height) + 1)
        groups = _merge_superscripts(groups, boxes)
        tops = np.array([np.sort(boxes[group, 1])[len(group) // 2] for group in groups])
        bottoms = np.array([np.sort(boxes[group, 3])[len(group) // 2] for group in groups])
        # Dots and dashes join the nearest line, if they lie within it.
        line_centres = (tops + bottoms) / 2 + 0.1 * height
        lines = np.searchsorted((line_centres[1:] + line_centres[:-1]) / 2, centres)
        is_inside = (centres > tops[lines] - 0.1 * height) & (boxes[:, 1] < bottoms[lines] + 0.05 * height)
        for index, group in enumerate(groups):
            lines[group] = index
        kept = np.flatnonzero(is_tall | (is_inside & (heights < height)))
        kept = kept[np.lexsort((boxes[kept, 0], lines[kept]))]
        members_by_line = np.split(kept, np.flatnonzero(np.diff(lines[kept])) + 1)
        for members, top, bottom in zip(members_by_line, tops, bottoms, strict=True):
            yield self._merge_components(boxes[members], top, bottom)

    def _merge_components(self, boxes: np.ndarray, top: int, bottom: int) -> list[Box]:
        previous_rights = np.maximum.accumulate(boxes[:, 2])[:-1]
        rule_counts = np.concatenate([[0], self.rules[(top + bottom) // 2].cumsum()])
        gaps = boxes[1:, 0] - previous_rights
        is_wide = gaps > PHRASE_GAP * max(self.height, min(bottom - top, 1.2 * self.height))
        has_rule = rule_counts[boxes[1:, 0]] > rule_counts[np.minimum(previous_rights + 1, len(rule_counts) - 1)]
        starts = np.concatenate([[0], np.flatnonzero(is_wide | ((gaps > 1) & has_rule)) + 1])
        corners = np.minimum.reduceat(boxes[:, :2], starts), np.maximum.reduceat(boxes[:, 2:], starts)
        return [tuple(box) for box in np.hstack(corners).tolist()]

    def extract_phrase(self, line: int, box: Box) -> Phrase | None:
        """Return the phrase in `box`, or None for noise, a dashed rule or texture."""
        left, top, right, bottom = box
        width, height = right - left, bottom - top
        region = self.padded[top : bottom + 2, left : right + 2]
        border = np.sort(np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]]))
        background = estimate_background(region) if width > 1.5 * self.height else border[len(border) // 2]
        source = self.dark if cv2.mean(region[1:-1, 1:-1])[0] < background else self.light
        left, top = max(left - 1, 0), max(top - 1, 0)
        foreground = source[top : bottom + 1, left : right + 1]
        peak = int(foreground.max())
        half_ranges = border[len(border) // 2 :] - border[: (len(border) + 1) // 2]
        if peak < MIN_TEXT_CONTRAST or half_ranges.min() > 0.25 * peak:
            return None
        image_box = (left, self.top + top, left + foreground.shape[1], self.top + top + len(foreground))
        if height < max(0.5 * self.height, MIN_TEXT_PIXELS - 1):
            is_dash = 0.3 * self.height < width < 2.5 * self.height and width > 1.5 * height
            return Phrase(line, image_box, None) if is_dash else None
        is_unreadable = len(foreground) > 2.6 * self.height or self._is_clipped(image_box, foreground, peak)
        margin_right = max(left + int((foreground.max(axis=0) > 0.3 * peak).argmax()) - 1, 0)
        margin = source[top + 1 : bottom, max(margin_right - max(round(0.4 * self.height), 2), 0) : margin_right]
        return Phrase(line, image_box, None if is_unreadable else foreground, _has_faint_minus(margin, peak))

    def _is_clipped(self, box: Box, foreground: np.ndarray, peak: int) -> bool:
        """Return whether the image's edge crosses the phrase. An image trimmed to its text touches all four edges."""
        (row_count, column_count), (left, top, right, bottom) = self.image_shape, box
        if left and top and right < column_count and bottom < row_count:
            return False
        sides = zip((left == 0, right == column_count), (foreground[:, 0], foreground[:, -1]), strict=True)
        if any(is_at_edge and side.max() > 0.6 * peak for is_at_edge, side in sides):
            text_top, text_bottom = self.components[:, 1].min(), self.components[:, 3].max()
            return not (text_top + self.top <= 1 and text_bottom + self.top >= row_count - 1)
        return (top == 0 or bottom == row_count) and len(foreground) - 1 < 0.88 * self.height

"""Renders random text with the degradations of a screenshot, and labels every candidate glyph in it."""

from collections.abc import Sequence

import cv2
import numpy as np

from gaussmix.digits.alphabet import CLASSES, MISSEGMENTED, NOISE, OTHER, get_class_index
from gaussmix.digits.glyphs import MIN_DIGIT_PIXELS, extract_isolated_patch, find_glyph_bounds, segment_line
from gaussmix.digits.random_text import ISOLATED_GLYPHS, SUPERSCRIPTS, generate_text, sample_characters
from gaussmix.digits.typefaces import OVERSAMPLED_HEIGHT, Sprite, Typeface

MIN_HINTED_HEIGHT = 7  # of a digit, in pixels
MIN_ISOLATED_PIXELS = 7  # a smaller plus, comma or letter that is about square is indistinguishable from a dot

type LabelledPatches = tuple[np.ndarray, np.ndarray]  # features (n, N_FEATURES) and class indices (n,)


def _decorate_zero(zero: Sprite, slashed: bool, weight: float) -> Sprite:
    """Add the central dot or slash that few fonts have, and that makes a 0 resemble an 8."""
    rows, columns = zero.bitmap.shape
    overlay = np.zeros((4 * rows, 4 * columns), np.uint8)
    dx, dy = np.array([0.25, -0.28] if slashed else [0, 0.04]) * overlay.shape[::-1]
    start, end = ((round(2 * columns + side * dx), round(2 * rows + side * dy)) for side in (-1, 1))
    cv2.line(overlay, start, end, [255], max(round(4 * rows * weight * (0.6 if slashed else 1)), 1))
    downscaled = cv2.resize(overlay, (columns, rows), interpolation=cv2.INTER_AREA)
    return zero._replace(bitmap=np.maximum(zero.bitmap, downscaled))


def _render_sprite(face: Typeface, character: str, rng: np.random.Generator, height: int, aliased: bool) -> Sprite:
    if character not in SUPERSCRIPTS:
        return face.render_glyph(character, rng, height, aliased)
    sprite = face.render_glyph(SUPERSCRIPTS[character], rng, round(0.7 * height), aliased)
    return sprite._replace(top=sprite.top - round(rng.uniform(0.35, 0.6) * height))


def _render_sprites(face: Typeface, text: str, rng: np.random.Generator, height: int, aliased: bool) -> list[Sprite]:
    sprites = [_render_sprite(face, character, rng, height, aliased) for character in text]
    (zero_draw, dot_draw), weight = rng.random(2), rng.uniform(0.1, 0.2)
    for i, (character, sprite) in enumerate(zip(text, sprites, strict=True)):
        rows, columns = sprite.bitmap.shape
        if character == "0" and zero_draw < 0.15 and not sprite.bitmap[rows // 2, columns // 2]:
            sprites[i] = _decorate_zero(sprite, zero_draw < 0.05, weight)
        elif character == "." and dot_draw < 0.15 and not face.fixed_height:
            # Hinting can round a dot's overshoot up to a whole pixel.
            sprites[i] = sprite._replace(top=sprite.top + min(height // 9, 2))
        elif character == "*":  # TeX sets significance stars as superscripts
            sprites[i] = sprite._replace(top=sprite.top + round((weight - 0.16) * 2 * height))
    return sprites


def _typeset_line(
    face: Typeface, text: str, rng: np.random.Generator, height: int, aliased: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the line's image, and the fraction of each glyph's mass that lies left of each pixel border."""
    sprites = _render_sprites(face, text, rng, height, aliased)
    tracking, jitter = rng.normal(0.005, 0.035) * height, rng.uniform(0, 0.055) * height  # origins snap to pixels
    separator_advance = min(rng.uniform(0.5, 2.5), 1)  # some fonts set dots and commas tightly
    kerning = rng.uniform(0, 0.2) * height * (rng.random() < 0.25)  # moves a dot under a 7
    advances = [
        sprite.advance + tracking - kerning * (text[i : i + 2] in ("7.", "7,")) for i, sprite in enumerate(sprites)
    ]
    origins = height + np.cumsum([0, *np.maximum(advances, 1)])
    for i, (character, sprite) in enumerate(zip(text, sprites, strict=True)):
        if character in ".,":
            half_reduction = (1 - separator_advance) * sprite.advance / 2
            origins[i:] -= half_reduction
            origins[i + 1 :] -= half_reduction
    origins = np.rint(origins + rng.normal(0, jitter, len(origins))).astype(int)
    line = np.zeros((3 * height, origins[-1] + 2 * height), np.uint8)
    masses = np.zeros((len(text), line.shape[1] + 1))
    dot_opacity = min(rng.uniform(0.4, 2.2), 1)  # some fonts have very faint dots
    for character, origin, sprite, mass in zip(text, origins, sprites, masses, strict=False):
        left, top = max(origin + sprite.left, 0), max(2 * height + sprite.top, 0)
        region = line[top : top + sprite.bitmap.shape[0], left : left + sprite.bitmap.shape[1]]
        bitmap = sprite.bitmap[: region.shape[0], : region.shape[1]]
        np.maximum(region, (bitmap * dot_opacity).astype(np.uint8) if character == "." else bitmap, out=region)
        mass[left + 1 : left + 1 + bitmap.shape[1]] = bitmap.sum(axis=0)
    masses = masses.cumsum(axis=1)
    return line, masses / np.maximum(masses[:, -1:], 1)


def _rescale_image(image: np.ndarray, x_factor: float, y_factor: float, interpolation: int) -> np.ndarray:
    rows, columns = image.shape
    size = max(round(columns * x_factor), 1), max(round(rows * y_factor), 1)
    return cv2.resize(image, size, interpolation=interpolation)


def _render_line(face: Typeface, text: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the foreground of `text` after rasterization, rescaling and compression, and `_typeset_line`'s masses."""
    height = float(np.exp(rng.uniform(np.log(MIN_DIGIT_PIXELS), np.log(14 if rng.random() < 0.8 else 32))))
    hinting_draw, weight_draw, subpixel_draw, rescaling_draw, jpeg_draw, scan_draw = rng.random(6)
    if hinting_draw < 0.35 or face.fixed_height:
        height = face.fixed_height or max(height, MIN_HINTED_HEIGHT)
        line, masses = _typeset_line(face, text, rng, round(height), aliased=hinting_draw < 0.03)
    else:
        line, masses = _typeset_line(face, text, rng, OVERSAMPLED_HEIGHT, aliased=False)
        if weight_draw < 0.25:
            line = cv2.dilate(line, np.ones(rng.integers(1, 4, 2), np.uint8))
        line = np.roll(line, rng.integers(-3, 4), axis=0)
        scale = height / OVERSAMPLED_HEIGHT
        line = _rescale_image(line, scale * rng.uniform(0.85, 1.15), scale, cv2.INTER_AREA)
    foreground: np.ndarray = line.astype(np.float32) / 255
    if subpixel_draw < 0.45:  # in greyscale, subpixel antialiasing is a horizontal blur
        spread = rng.uniform(0.05, 0.22)
        foreground = cv2.filter2D(foreground, -1, np.array([[spread, 1 - 2 * spread, spread]], np.float32))
    foreground = np.maximum(foreground, 0) ** np.float32(np.exp(rng.normal(-0.05, 0.22)))
    if rescaling_draw < 0.25:
        factor = rng.uniform(max(0.6, MIN_DIGIT_PIXELS / height), 1.6)
        if rescaling_draw < 0.12:
            foreground = cv2.GaussianBlur(foreground, (5, 5), rng.uniform(0.3, 0.6))
        interpolation = [cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA][rng.integers(3)]
        foreground = _rescale_image(foreground, factor, factor, interpolation)
    if height > 12 and scan_draw < 0.25:
        foreground = _add_scanner_noise(foreground, height, rng)
    elif jpeg_draw < 0.22:
        foreground = _add_jpeg_artifacts(foreground, rng)
    return np.maximum(foreground, 0), masses


def _add_scanner_noise(foreground: np.ndarray, height: float, rng: np.random.Generator) -> np.ndarray:
    blurred = cv2.GaussianBlur(foreground, (0, 0), rng.uniform(0.02, 0.07) * height)
    noise_level = rng.uniform(0.005, 0.04) * blurred.max()
    return blurred + np.asarray(rng.normal(noise_level, noise_level, blurred.shape), np.float32)


def _add_jpeg_artifacts(foreground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    background, contrast = rng.uniform(225, 255), rng.uniform(110, 225)
    grey = np.clip(background - contrast * foreground, 0, 255).astype(np.uint8)
    _, encoded = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])
    decoded = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    return (np.float32(background) - decoded) / np.float32(contrast)


def _generate_line_patches(face: Typeface, rng: np.random.Generator) -> LabelledPatches:
    text = generate_text(rng)
    foreground, masses = _render_line(face, text, rng)
    left, top, width, height = cv2.boundingRect((foreground > 0.22 * foreground.max()).view(np.uint8))
    if height < 4:
        raise KeyError(text)
    left, top = max(left - 1, 0), max(top - 1, 0)
    candidates = segment_line(foreground[top : top + height + 2, left : left + width + 2])
    if not len(candidates.spans):
        raise KeyError(text)
    borders = np.rint((candidates.spans + left) * (masses.shape[1] - 1) / foreground.shape[1]).astype(int)
    borders = borders.clip(0, masses.shape[1] - 1)
    coverage = masses[:, borders[:, 1]] - masses[:, borders[:, 0]]  # (n_glyphs, n_candidates)
    match = 2 * coverage - coverage.sum(axis=0)  # 1 for all of one glyph and nothing else
    deficit = np.where(match > 0.35, match.max(axis=1, keepdims=True) - match, 1).min(axis=0)
    labels = np.array([get_class_index(character) for character in text])[match.argmax(axis=0)]
    is_glyph, is_noise = deficit < 0.14, coverage.sum(axis=0) < 0.02
    is_missegmented = (deficit > 0.24) & ~is_noise  # candidates between the two thresholds are ambiguous
    labels[is_missegmented], labels[is_noise] = CLASSES.index(MISSEGMENTED), CLASSES.index(NOISE)
    is_kept = is_glyph | is_noise | is_missegmented
    return candidates.features[is_kept], labels[is_kept]


def _warp_glyph(bitmap: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Distort a glyph image at about its original size, which is likely the size of the images to be classified."""
    padded = np.pad(bitmap.astype(np.float32) / 255, 2 + max(bitmap.shape) // 2)
    linear = np.diag(rng.uniform(0.8, 1.2, 2)) + rng.normal(0, 0.05, (2, 2))
    return cv2.warpAffine(padded, np.column_stack([linear, rng.random(2)]), padded.shape[::-1]) ** rng.uniform(0.7, 1.5)


def _resembles_dot(foreground: np.ndarray) -> bool:
    top, bottom, left, right = find_glyph_bounds(foreground)
    short_side, long_side = sorted((bottom - top, right - left))
    return long_side < MIN_ISOLATED_PIXELS and long_side <= 1.5 * short_side


def _generate_isolated_patch(face: Typeface, rng: np.random.Generator) -> LabelledPatches:
    character = sample_characters(rng, ISOLATED_GLYPHS)
    bitmap = face.sample_image(character, rng)
    if bitmap is None or rng.random() < 0.4:
        foreground, _ = _render_line(face, character, rng)
    else:
        foreground = _warp_glyph(bitmap, rng)
    if foreground.max() < 0.1 or (character != "." and _resembles_dot(foreground)):
        raise KeyError(character)
    return extract_isolated_patch(foreground), np.array([get_class_index(character)])


def _generate_texture_patches(rng: np.random.Generator) -> LabelledPatches:
    """Return patches of smoothed noise, which stand for photographs and icons."""
    size = rng.integers(7, 20)
    noise = rng.normal(size=(size, rng.integers(size // 2, 3 * size))).astype(np.float32)
    texture = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.6, 2.5), sigmaY=rng.uniform(0.6, 2.5))
    features = segment_line(np.maximum(texture - np.quantile(texture, rng.uniform(0.2, 0.7)), 0)).features
    features = features[rng.permutation(len(features))[:5]]
    return features, np.full(len(features), CLASSES.index(OTHER))


def generate_patches(
    faces: Sequence[Typeface], n_lines: int, n_isolated: int, rng: np.random.Generator
) -> LabelledPatches:
    """Return the labelled patches of about `n_lines` random lines and `n_isolated` isolated glyphs."""
    batches = [_generate_texture_patches(rng) for _ in range(n_lines // 40)]
    for generate in [_generate_line_patches] * n_lines + [_generate_isolated_patch] * n_isolated:
        try:
            batches.append(generate(faces[int(rng.integers(len(faces)))], rng))
        except KeyError:  # the font lacks a character, or the result is illegible
            continue
    features, labels = zip(*batches, strict=True)
    return np.concatenate(features), np.concatenate(labels)

import numpy as np
import pytest
from PIL import Image

from gaussmix.digits import read

ROWS = [["3.25", "-40"], ["17", "8.5"]]


def test_every_image_type_gives_the_same_cells(draw_table, tmp_path):
    image = draw_table(ROWS).convert("RGB")
    grey = np.asarray(image.convert("L"))
    sources = [image.convert(mode) for mode in ("L", "LA", "P", "CMYK", "F")]
    sources += [np.asarray(image), np.asarray(image)[:, :, ::-1], grey[:, :, None], np.asfortranarray(grey)]
    sources += [grey / 255, grey.astype(np.uint16) * 257, grey.astype(int), grey > 128]
    for suffix in ("png", "bmp", "gif", "tiff", "webp"):
        image.save(tmp_path / f"table.{suffix}", lossless=True)
        sources.append(tmp_path / f"table.{suffix}")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    for source in [*sources, str(tmp_path / "deep.png"), tmp_path / "turned.jpg"]:
        assert read(source).cells == ROWS


def test_damaged_files_are_refused(draw_table, tmp_path):
    draw_table(ROWS).save(path := tmp_path / "table.png")
    content_bytes = path.read_bytes()
    for content in (
        b"",
        b"1,2,3\n",
        content_bytes[:20],
        content_bytes[: len(content_bytes) // 2],
        content_bytes[:60] + bytes(99) + content_bytes[159:],
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"table\.png is damaged"):
            read(path)
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "absent.png")


@pytest.mark.parametrize("side", [7000, 10_000, 50_000])
def test_oversized_images_are_refused_from_their_headers(tmp_path, side):
    (tmp_path / "huge.pgm").write_text(f"P5 {side} {side} 255\n")
    with pytest.raises(ValueError, match="40,000,000"):
        read(tmp_path / "huge.pgm")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(5), "shape"),
        (np.zeros((3, 20, 20)), "shape"),
        (np.zeros((0, 4)), "no pixels"),
        (np.full((4, 4), np.nan), "NaN"),
    ],
)
def test_invalid_arrays_are_refused(array, message):
    with pytest.raises(ValueError, match=message):
        read(array)


def test_random_small_images_are_read_without_error():
    rng = np.random.default_rng(0)
    for _ in range(150):
        pixels = rng.random(rng.integers(1, 25, 2)) < rng.random()
        reading = read(np.kron(pixels, np.ones(rng.integers(1, 4, 2))))
        assert reading.numbers.shape[0] == len(reading.cells) == len(reading.boxes)

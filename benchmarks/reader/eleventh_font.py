"""Train on glyph images of ten fonts and label those of an eleventh, for each font in turn.

    python benchmarks/reader/eleventh_font.py [LINES]

Each font gives one image of each of twelve classes. The fonts are those of scripts/build_reader_model.py.
"""

import runpy
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from gaussmix import digits

FAMILIES = [
    *("Liberation Sans", "Liberation Serif", "Liberation Mono", "DejaVu Sans", "DejaVu Sans Mono", "Noto Sans"),
    *("Carlito", "Caladea", "Roboto", "PT Serif", "JetBrains Mono"),
]
CLASSES = {digit: digit for digit in "0123456789"} | {"dot": ".", "bar": "-"}


def draw_glyph(file, character):
    image = Image.new("L", (32, 32), 255)
    ImageDraw.Draw(image).text((16, 24), character, 0, ImageFont.truetype(file, 20), anchor="ms")
    return image


def main():
    list_font_files = runpy.run_path(Path(__file__).resolve().parents[2] / "scripts/build_reader_model.py")[
        "list_font_files"
    ]
    files = {family: list_font_files([family])[0] for family in FAMILIES}
    settings = {"n_lines": int(sys.argv[1])} if sys.argv[1:] else {}
    print("| held-out font | gaussian | neighbors | both |\n|---|---|---|---|")
    for held_out, held_out_file in files.items():
        with tempfile.TemporaryDirectory() as directory:
            for name, character in CLASSES.items():
                Path(directory, name).mkdir()
                for family in files.keys() - {held_out}:
                    draw_glyph(files[family], character).save(Path(directory, name, f"{family}.png"))
            model = digits.train(directory, **settings)
        results = []
        for classifier in ("gaussian", "neighbors", "both"):
            predictions = {
                c: digits.read_glyph(draw_glyph(held_out_file, c), model=model, classifier=classifier)[0]
                for c in CLASSES.values()
            }
            errors = [f", {character} as {actual}" for character, actual in predictions.items() if actual != character]
            results.append(f"{len(predictions) - len(errors)} of {len(predictions)}{''.join(errors)}")
        print(f"| {held_out} | {' | '.join(results)} |", flush=True)


if __name__ == "__main__":
    main()

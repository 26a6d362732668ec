"""Score the reader on directories of screenshots.

    python benchmarks/reader/accuracy.py [--browser DIRECTORY...] [--applications DIRECTORY...]

Each directory has a truth.json, as render_browser.py and render_applications.py write. Browser images are scored by
text and position with each classifier, and application images by value; the scorers are in ../shared/screenshots.
With --unseen-fonts, the model is trained without any font of ../shared/screenshots or a close relative of one, and is
cached at that path.
"""

import argparse
import json
import runpy
from collections import Counter, defaultdict
from pathlib import Path

from gaussmix import digits

ROOT = Path(__file__).resolve().parents[2]
SCORERS = ROOT.parent / "shared/screenshots"
HELD_OUT_FAMILIES = {
    *("Liberation Sans", "TeX Gyre Heros", "Liberation Serif", "TeX Gyre Termes", "Liberation Mono"),
    *("DejaVu Sans", "Wine Tahoma", "DejaVu Sans Mono", "Hack"),
    *("Noto Sans", "Open Sans", "Noto Sans Mono", "Carlito", "Lato", "Caladea"),
}
SETTINGS = {
    "gaussian": {"classifier": "gaussian"},
    "gaussian, not adapted": {"classifier": "gaussian", "adapt": False},
    "neighbors": {"classifier": "neighbors"},
    "both": {"classifier": "both"},
}


def load_unseen_fonts_model(path):
    if not path.exists():
        build = runpy.run_path(ROOT / "scripts/build_reader_model.py")
        fonts = build["list_font_files"](family for family in build["FAMILIES"] if family not in HELD_OUT_FAMILIES)
        digits.train(fonts, n_lines=build["LINE_COUNT"], progress=print).save(path)
    return digits.load_model(path)


def load_truths(directory):
    return json.loads((directory / "truth.json").read_text("utf-8"))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def score_browser_images(directory, model):
    score_cells = runpy.run_path(SCORERS / "score.py")["score"]
    print_row(directory.name, "cells", "right", "wrong", "rejected", "lost")
    for name, settings in SETTINGS.items():
        counts = Counter()
        for file_name, truth in load_truths(directory).items():
            reading = digits.read(directory / file_name, model=model, **settings)
            counts.update(score_cells(truth["cells"], reading.cells))
        right = f"{counts['right'] / counts['cells']:.2%}"
        print_row(name, counts["cells"], right, counts["wrong"], counts["declined"], counts["lost"])


def score_application_images(directory, model):
    score_values = runpy.run_path(SCORERS / "applications/score.py")["score_image"]
    counts_by_kind = defaultdict(Counter)
    for file_name, truth in load_truths(directory).items():
        reading = digits.read(directory / file_name, model=model)
        decimal = "," if "european" in file_name else "."
        has_standard_errors = "stars" in file_name or "plusminus" in file_name
        counts = score_values(truth["cells"], reading, decimal, parentheses_are_negative=not has_standard_errors)
        expected = Counter(filter(None, truth.get("header", []) + truth.get("labels", [])))
        if expected:
            actual = Counter((reading.header or ()) + (reading.row_labels or ()))
            counts.update({"labels": expected.total(), "labels right": (expected & actual).total()})
        counts_by_kind[file_name.split("-")[0]] += counts
    counts_by_kind["all"] = sum(counts_by_kind.values(), Counter())
    print_row(directory.name, "cells", "right", "wrong", "rejected", "lost", "extra", "labels right")
    for kind, counts in counts_by_kind.items():
        right = f"{counts['plain right'] / counts['plain']:.1%}"
        errors = (counts[outcome] for outcome in ("wrong", "rejected", "lost", "extra"))
        print_row(kind, counts["plain"], right, *errors, f"{counts['labels right']} of {counts['labels']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--browser", nargs="+", type=Path, default=[], metavar="DIRECTORY")
    parser.add_argument("--applications", nargs="+", type=Path, default=[], metavar="DIRECTORY")
    parser.add_argument("--unseen-fonts", type=Path, metavar="MODEL.npz")
    options = parser.parse_args()
    model = load_unseen_fonts_model(options.unseen_fonts) if options.unseen_fonts else None
    for directory in options.browser:
        score_browser_images(directory, model)
    for directory in options.applications:
        score_application_images(directory, model)


if __name__ == "__main__":
    main()

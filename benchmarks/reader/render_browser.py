"""Render screenshots of random tables in Chromium, and write their expected cells to truth.json.

    python benchmarks/reader/render_browser.py DIRECTORY [--count 150] [--seed 0]

Needs Debian's chromium, and the fonts of scripts/build_reader_model.py.
"""

import argparse
import io
import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

FONTS = [
    *("Liberation Sans", "Liberation Serif", "Liberation Mono", "DejaVu Sans", "DejaVu Sans Mono", "DejaVu Serif"),
    *("Noto Sans", "Noto Sans Mono", "Noto Serif", "Open Sans", "Carlito", "Caladea", "Lato", "Hack", "Roboto"),
    *("Inter", "Cantarell", "PT Sans", "PT Serif", "JetBrains Mono", "TeX Gyre Heros", "TeX Gyre Pagella", "Go"),
]
WORDS = (
    "Total,Price,Qty,ID,Year,Sales,Loss,x,y,Q1,Q2,No.,Score,Cost ($),Ratio %,SD,lo,Bias,Size,Oil,ISO,Week 1,e,B,S,pH"
)
FORMATS = ["{:.0f}", "{:.0f}", "{:.1f}", "{:.2f}", "{:.3f}", "{:.5f}", "{:,.0f}", "{:,.2f}", "{:.1f}%", "{:+.2f}"]
FORMATS += ["{:.2e}", "{:.3E}", "${:,.2f}", "({:,.2f})", "({:,.0f})", "{:.4g}"]
FRAME = (255, 0, 255)  # surrounds each table, to locate it


def generate_table(rng):
    """Return rows of text, and whether the first is a header."""
    height, width = rng.choice([(1, 1), (rng.randint(3, 12), 1), (1, rng.randint(2, 6))] + [(0, 0)] * 4)
    if not height:
        height, width = rng.randint(2, 12), rng.randint(2, 6)
    translation = str.maketrans(".,", ",.") if rng.random() < 0.08 else {}
    minus = "−" if rng.random() < 0.15 else "-"
    empty_fraction = 0.12 if height > 3 and width > 2 and rng.random() < 0.3 else 0
    columns = []
    for _ in range(width):
        number_format, exponent, signed = rng.choice(FORMATS), rng.uniform(0, 5), rng.random() < 0.4
        column = []
        for _ in range(height):
            value, negative = 10 ** (exponent + rng.uniform(-1, 0.7)), signed and rng.random() < 0.4
            if number_format[0] == "(":
                text = number_format.format(value) if negative else number_format[1:-1].format(value)
            else:
                text = number_format.format(-value if negative else value).replace("$-", "-$")
            column.append(text.translate(translation).replace("-", minus))
        columns.append(column)
    rows = [list(row) for row in zip(*columns, strict=True)]
    for row in rows[1:]:
        for j in rng.sample(range(width), width - 1):
            row[j] = "" if rng.random() < empty_fraction else row[j]
    header = height > 1 and rng.random() < 0.4
    return [rng.sample(WORDS.split(","), width)] * header + rows, header


def generate_html(rng, rows, header, font):
    style = rng.choice(["grid", "grid", "zebra", "rules", "plain", "terminal", "heat"])
    dark = rng.random() < 0.25
    background, foreground = rng.choice([("#1e1e1e", "#d4d4d4"), ("#000", "#fff"), ("#002b36", "#93a1a1")] if dark else
                            [("#fff", "#000"), ("#fff", "#333"), ("#f6f3ea", "#222"), ("#fff", "#666")])  # fmt: skip
    line = rng.choice(["#444", "#888"] if dark else ["#d4d4d4", "#999", "#000"])
    size, bold, red = rng.randint(11, 20), rng.random() < 0.15, rng.random() < 0.2
    cell = f"padding:{rng.randint(1, 6)}px {rng.randint(3 if style == 'grid' else 6, 14)}px;white-space:pre;"
    cell += f"text-align:{rng.choice(['left', 'right', 'right', 'center'])};"
    cell += {"grid": f"border:1px solid {line};", "rules": f"border-bottom:1px solid {line};"}.get(style, "")
    filled_header, body = rng.random() < 0.4, ""
    for i, row in enumerate(rows):
        body += "<tr>"
        for text in row:
            cell_style = cell
            if header and i == 0:
                cell_style += "font-weight:bold;" + "background:#2f5597;color:#fff;" * filled_header
            elif style == "heat" and rng.random() < 0.6:
                fill = [rng.randint(30, 255) for _ in range(3)]
                cell_style += (
                    f"background:rgb{tuple(fill)};color:{'#000' if np.dot(fill, [0.3, 0.6, 0.1]) > 130 else '#fff'}"
                )
            else:
                cell_style += f"background:{'#333' if dark else '#e8edf3'};" * (style == "zebra" and i % 2)
                cell_style += f"color:{'#f66' if dark else '#d00'};" * (red and text.startswith(("-", "−", "(")))
            body += f'<td style="{cell_style}">{text}</td>'
    body = f'<table style="border-collapse:collapse;font:inherit;color:inherit">{body}</table>'
    if style == "terminal":
        font = rng.choice([name for name in FONTS if "Mono" in name])
        widths, gap = [max(map(len, column)) for column in zip(*rows, strict=True)], " " * rng.randint(1, 3)
        body = "\n".join(gap.join(map(str.rjust, row, widths, strict=False)) for row in rows)
    box = f"display:inline-block;white-space:pre;padding:{rng.randint(2, 14)}px;"
    box += f"background:{background};color:{foreground};"
    box += f"font:{'bold' * bold} {size}px '{font}'"
    return f'<div style="{box}">{body}</div>', [f"font:{font}", f"style:{style}"] + ["bold"] * bold, size


def crop_to_frame(image, trim):
    """Return the part of `image` inside the frame colour, without `trim` pixels that may be blended with it."""
    framed = (np.asarray(image.convert("RGB")) == FRAME).all(axis=2)
    ys, xs = np.nonzero(framed)
    inside = ~framed[ys.min() + 8 : ys.max() - 8, xs.min() + 8 : xs.max() - 8]
    rows, columns = np.nonzero(inside.sum(1) > 9)[0] + ys.min() + 8, np.nonzero(inside.sum(0) > 9)[0] + xs.min() + 8
    return image.convert("RGB").crop(
        tuple(map(int, (columns[0] + trim, rows[0] + trim, columns[-1] + 1 - trim, rows[-1] + 1 - trim)))
    )


def render_tables(rng, count, scratch):
    column_count, row_count, width, height = 3, 5, 1300, 600
    for _ in range(0, count, column_count * row_count):
        scale, lcd, hinting = rng.choice([1, 1, 1, 1.25, 1.5, 2]), rng.random() < 0.5, rng.choice(["none", "slight"])
        page, items = f'<meta charset="utf-8"><body style="margin:0;background:rgb{FRAME}">', []
        for slot in range(column_count * row_count):
            rows, header = generate_table(rng)
            html, tags, size = generate_html(rng, rows, header, rng.choice(FONTS))
            left, top = slot % column_count * width, slot // column_count * height
            page += f'<div style="position:absolute;left:{left + 20}px;top:{top + 20}px">{html}</div>'
            box = [round(v * scale) for v in (left, top, left + width, top + height)]
            items.append((box, rows, header, tags + ["lcd"] * lcd + ["small"] * (size * scale < 14)))
        (scratch / "page.html").write_text(page, "utf-8")
        (scratch / "fonts.conf").write_text(
            '<fontconfig><include>/etc/fonts/fonts.conf</include><match target="font"><edit name="rgba" mode="assign">'
            f"<const>{'rgb' if lcd else 'none'}</const></edit></match></fontconfig>"
        )
        flags = f"--headless --no-sandbox --hide-scrollbars --disable-background-networking --user-data-dir={scratch}/c"
        flags += f" --force-device-scale-factor={scale} --font-render-hinting={hinting} --screenshot={scratch}/page.png"
        flags += f" --window-size={column_count * width},{row_count * height + 200}"
        flags += f" --{'enable' if lcd else 'disable'}-lcd-text"
        environment = os.environ | {"FONTCONFIG_FILE": str(scratch / "fonts.conf")}
        command = ["chromium", *flags.split(), (scratch / "page.html").as_uri()]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        screenshot = Image.open(scratch / "page.png")
        for box, *rest in items:
            yield crop_to_frame(screenshot.crop(box), trim=1), *rest


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    rng, truth = random.Random(options.seed), {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for number, (image, rows, header, tags) in enumerate(render_tables(rng, options.count, Path(scratch))):
            degradation_draw = rng.random()
            if degradation_draw < 0.12:
                image.save(stored := io.BytesIO(), "JPEG", quality=rng.randint(70, 90))
                image, tags = Image.open(stored), [*tags, "jpeg"]
            elif degradation_draw < 0.24:
                factor = rng.uniform(0.9 if "small" in tags else 0.7, 1.4)
                method = rng.choice([Image.BILINEAR, Image.BICUBIC, Image.LANCZOS])
                image, tags = image.resize([round(v * factor) for v in image.size], method), [*tags, "rescaled"]
            image.save(options.directory / f"{number:03}.png")
            truth[f"{number:03}.png"] = {"cells": [[None] * len(rows[0])] * header + rows[header:], "tags": tags}
    (options.directory / "truth.json").write_text(json.dumps(truth), "utf-8")


if __name__ == "__main__":
    main()

"""Render random tables in real applications, and write their expected cells to truth.json.

    xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/reader/render_applications.py DIRECTORY [PROGRAM...]

Needs openpyxl, pandas, the fonts of scripts/build_reader_model.py, and Debian's libreoffice-calc, libreoffice-gtk3,
gnumeric, xterm, xvfb, xdotool, fonts-adf-gillius, texlive-latex-recommended, texlive-fonts-recommended and
poppler-utils.
The scorer takes the decimal mark and the meaning of parentheses from "european" and "stars" in a file's name.
"""

import argparse
import io
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont, ImageGrab, ImageOps

COLUMN_NAMES = ["Total", "Price", "Weight", "Year", "Sales", "Loss", "Score", "Cost", "Ratio", "SD", "Bias", "Size"]
COLUMN_NAMES += ["Q1", "Week 2", "Unit cost", "Height", "Min", "Max", "pH", "Count"]
ROW_LABELS = ["Oslo", "Lima", "North", "South", "Control", "Placebo", "Iron", "Zinc", "Site 4", "Baseline", "Oil"]
ROW_LABELS += ["New York", "Wheat", "Barley", "Model B", "Female", "Male", "Other", "Spring", "Autumn"]
FORMATS = ["{:.0f}", "{:.1f}", "{:.2f}", "{:.2f}", "{:.3f}", "{:,.0f}", "{:,.0f}", "{:,.2f}", "{:.1f}%", "{:.4g}"]
SHEET_FONTS = [("Carlito", 11)] * 5 + [("Liberation Sans", 10)] * 2 + [("Carlito", 10), ("Carlito", 12)]
SHEET_FONTS += [("DejaVu Sans", 10), ("Liberation Serif", 11), ("Noto Sans", 10), ("Caladea", 11), ("Lato", 9)]
JOURNAL_FONTS = ["Open Sans:light", "Lato:light", "Gillius ADF", "Roboto Condensed", "TeX Gyre Heros Cn:italic"]
LATEX_FONTS = ["", "", r"\usepackage{mathptmx}", r"\usepackage{mathpazo}"]
LATEX_SANS = r"\usepackage{helvet}\renewcommand{\familydefault}{\sfdefault}"
TERMINAL_BOX = (4, 4, 890, 570)  # inside the window with the smallest font
MARKER = (255, 0, 255)  # fills the cell diagonally past the table, to locate the table's corner


def generate_column(rng, row_count, formats=FORMATS):
    number_format, exponent, is_signed = rng.choice(formats), rng.uniform(0, 2.5), rng.random() < 0.4
    exponent += 1.7 * ("," in number_format)
    signs = [-1 if is_signed and rng.random() < 0.4 else 1 for _ in range(row_count)]
    values = [sign * 10 ** (exponent + rng.uniform(-0.6, 0.5)) for sign in signs]
    return [number_format.format(value).replace("$-", "-$") for value in values]


def generate_table(rng, formats=FORMATS):
    """Return the header, the row labels and the rows of numbers."""
    row_count, column_count = rng.randint(3, 11), rng.randint(2, 5)
    columns = [generate_column(rng, row_count, formats) for _ in range(column_count)]
    rows = [list(row) for row in zip(*columns, strict=True)]
    return ["Name", *rng.sample(COLUMN_NAMES, column_count)], rng.sample(ROW_LABELS, row_count), rows


def build_truth(header, labels, rows):
    return {"cells": [[None] * len(header), *([None, *row] for row in rows)], "header": header, "labels": labels}


@contextmanager
def start_program(command):
    process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def capture_when_stable(previous, is_ready):
    """Return a screenshot that differs from `previous`, satisfies `is_ready` and has stopped changing."""
    screenshot = None
    for _ in range(200):
        earlier, screenshot = screenshot, ImageGrab.grab().convert("RGB")
        if screenshot == earlier and screenshot != previous and is_ready(screenshot):
            return screenshot
        time.sleep(0.8)
    raise TimeoutError("The window was not drawn.")


def find_marker(image):
    rows, columns = np.nonzero((np.asarray(image) == MARKER).all(axis=2))
    return (int(columns.min()), int(rows.min())) if len(rows) > 50 else None


def add_sheet(workbook, rng):
    """Add a sheet with a random table at A1; return the file name's suffix and the truth."""
    header, labels, rows = generate_table(rng, [*FORMATS, "${:,.2f}", "£{:,.0f}"])
    suffix = rng.choice(["plain"] * 5 + ["european", "accounting"])
    if suffix == "european":
        translation = str.maketrans(".,", "," + rng.choice("... '"))
        rows = [[text.translate(translation) for text in row] for row in rows]
    elif suffix == "accounting":
        rows = [[f"({text[1:]})" if text[0] == "-" else text for text in row] for row in rows]
    sheet, (font_name, font_size), has_borders = workbook.create_sheet(), rng.choice(SHEET_FONTS), rng.random() < 0.2
    for row_index, row in enumerate([header, *([label, *row] for label, row in zip(labels, rows, strict=True))]):
        for column_index, text in enumerate(row):
            cell = sheet.cell(row_index + 1, column_index + 1, text)
            cell.font = Font(name=font_name, size=font_size, bold=row_index == 0)
            cell.alignment = Alignment(horizontal="right" if row_index and column_index else "left")
            cell.border = Border(*[Side("thin" if has_borders else None)] * 4)
            if rng.random() < 0.03:
                cell.fill = PatternFill("solid", fgColor=rng.choice(["FFFF00", "C6EFCE", "FFC7CE"]))
            sheet.column_dimensions[cell.column_letter].width = 13
    sheet.cell(len(rows) + 2, len(header) + 1).fill = PatternFill("solid", fgColor="FF00FF")
    first = sheet.cell(rng.randint(2, len(rows)), rng.randint(2, len(header)))
    last = sheet.cell(rng.randint(first.row, len(rows) + 1), rng.randint(first.column, len(header)))
    sheet.sheet_view.showGridLines = rng.random() < 0.8
    selection = sheet.sheet_view.selection[0]
    selection.activeCell = first.coordinate
    selection.sqref = f"{first.coordinate}:{last.coordinate}" if rng.random() < 0.5 else first.coordinate
    return suffix, build_truth(header, labels, rows)


def render_spreadsheet(program, rng, count, scratch):
    """Yield each sheet as a whole window and as a crop, with or without the row and column headings."""
    workbook, path = Workbook(), scratch / f"{program}.xlsx"
    workbook.active["A1"].fill = PatternFill("solid", fgColor="FF00FF")  # locates the grid's origin
    workbook.active.sheet_view.selection[0].activeCell = workbook.active.sheet_view.selection[0].sqref = "E9"
    sheets = [add_sheet(workbook, rng) for _ in range(count)]
    workbook.save(path)
    calc = ["soffice", f"-env:UserInstallation={scratch.as_uri()}/profile", "--norestore", "--nologo"]
    window = ["xdotool", "search", "--sync", "--onlyvisible", "--name", path.name]
    width, height = rng.choice([(1100, 700), (1400, 860)])
    with start_program([*(calc if program == "calc" else ["gnumeric", "--no-splash"]), path]):
        subprocess.run([*window, "windowmove", "0", "0", "windowsize", str(width), str(height)], check=True)
        time.sleep(10)
        subprocess.run(["xdotool", "key", "Escape"], check=True)  # closes the tip of the day
        subprocess.run([*window, "windowfocus", "mousemove", "1590", "990"], check=True)
        screenshot = capture_when_stable(None, find_marker)
        left, top = find_marker(screenshot)
        for suffix, truth in sheets:
            subprocess.run(["xdotool", "key", "ctrl+Next"], check=True)
            screenshot = capture_when_stable(screenshot, find_marker)
            right, bottom = find_marker(screenshot)
            pixels = np.array(screenshot)
            pixels[(pixels == MARKER).all(axis=2)] = 255
            image = Image.fromarray(pixels)
            yield f"window-{program}-{suffix}", image.crop((0, 0, width, height)), truth
            if rng.random() < 0.6:
                yield f"sheet-{program}-{suffix}", image.crop((left, top, right + 3, bottom + 2)), truth
            else:
                numbered = [[str(number), *row] for number, row in enumerate(truth["cells"], start=1)]
                cells = [["", *truth["cells"][0]], *numbered]
                yield f"sheet-{program}-{suffix}", image.crop((0, top - 19, right + 3, bottom + 2)), {"cells": cells}


def generate_latex_table(rng, kind):
    """Return a tabular environment and its truth."""
    header, labels, rows = generate_table(rng, FORMATS[:6] + ["{:.1f}%"] * (kind == "plain"))
    sources = [list(row) for row in rows]
    if kind == "stars":
        labels, rows, sources = [text for label in labels[:5] for text in (label, "")], [], []
        for _ in labels[::2]:
            estimates = [(f"{rng.gauss(0, 1):.3f}", "*" * rng.choice([0, 0, 1, 2, 3])) for _ in header[1:]]
            errors = [f"({rng.random():.3f})" for _ in header[1:]]
            rows += [[value + stars for value, stars in estimates], errors]
            sources += [[f"{value}$^{{{stars}}}$" for value, stars in estimates], errors]
    for row, source in zip(rows, sources, strict=True):
        if kind == "footnotes":
            for index in rng.sample(range(len(row)), 1):
                mark, command = rng.choice([("¹", "1"), ("²", "2"), ("³", "3"), ("ᵃ", "a"), ("†", r"\dagger")])
                row[index], source[index] = row[index] + mark, f"{source[index]}$^{{{command}}}$"
        elif kind == "scientific":
            probability, count = f"{rng.random():.3f}", f"{rng.randint(10**4, 10**7):,}"
            row[0], source[0] = probability.replace(".", "·"), probability.replace(".", r"\textperiodcentered{}")
            row[1], source[1] = count.replace(",", " "), count.replace(",", r"\,")
            if len(row) > 2:
                exponent = rng.randint(-9, 9)
                row[2], source[2] = f"{probability}×10^{exponent}", rf"${probability}\times10^{{{exponent}}}$"
        elif kind == "errors-stars":
            mean, error = f"{rng.uniform(10, 99):.1f}", f"{rng.uniform(0, 4):.1f}"
            row[0], source[0] = f"{mean} ± {error}", rf"${mean} \pm {error}$"
            row[-1:], source[-1] = [mean, f"({error})"], f"{mean} ({error})"
    lines = [" & ".join([label, *source]) + r"\\" for label, source in zip(labels, sources, strict=True)]
    body = "\n".join(lines).replace("%", r"\%").replace("& -", rng.choice(["& $-$", "& $-$", "& -", "& --"]))
    columns = "l" + rng.choice("rrcl") * (len(header) - 1)
    table = rf"\begin{{tabular}}{{{columns}}}\toprule {' & '.join(header)}\\\midrule {body}\bottomrule\end{{tabular}}"
    return table, build_truth(header + [""] * (kind == "errors-stars"), labels, rows)


def crop_to_content(image, margin):
    background = image.getpixel((0, 0))
    box = ImageChops.difference(image, Image.new(image.mode, image.size, background)).getbbox()
    return ImageOps.expand(image.crop(box), margin, background)


def render_latex(rng, count, scratch):
    """Yield PDF pages at screen resolutions, small journal tables and tilted scans."""
    for font in [*LATEX_FONTS, LATEX_SANS]:
        kinds = rng.choices(["plain", "stars", "footnotes", "scientific", "errors-stars"], [6, 1, 1, 1, 1], k=count)
        tables = [generate_latex_table(rng, kind) for kind in kinds]
        preamble = r"\documentclass{article}\usepackage[paperwidth=6in,paperheight=3in,margin=.2in]{geometry}"
        preamble += r"\usepackage{booktabs}\pagestyle{empty}" + font
        pages = "\n\\newpage\n".join(table for table, _ in tables)
        (scratch / "tables.tex").write_text(rf"{preamble}\begin{{document}}{pages}\end{{document}}")
        subprocess.run(["pdflatex", "-halt-on-error", "tables.tex"], cwd=scratch, check=True, capture_output=True)
        for page, (kind, (_, truth)) in enumerate(zip(kinds, tables, strict=True), start=1):
            source = rng.choice(["pdf", "paper", "scan"]) if kind == "plain" else "pdf"
            ranges = {"pdf": (80 if kind == "plain" else 96, 160), "paper": (54, 72), "scan": (150, 240)}
            dpi = rng.randint(*ranges[source])
            oversampling = rng.choice([1, 3]) if source == "paper" else 1
            command = f"pdftoppm -gray -r {dpi * oversampling} -f {page} -l {page} tables.pdf"
            output = subprocess.run(command.split(), cwd=scratch, check=True, capture_output=True).stdout
            image = crop_to_content(Image.open(io.BytesIO(output)).reduce(oversampling), rng.randint(3, 14))
            if source == "scan":
                image = image.rotate(rng.uniform(-2, 2), Image.BICUBIC, expand=True, fillcolor=255)
                pixels = 25 + 0.85 * np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1))))
                pixels += np.random.default_rng(page).normal(0, rng.uniform(2, 8), pixels.shape)
                image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            yield f"{source}-{dpi}dpi-{kind}", image, truth


def render_journal_tables(rng, count, scratch):
    """Yield tables with digits 5 to 7 pixels tall, in light and narrow fonts that the model is not trained on."""
    for _ in range(2 * count):
        header, labels, rows = generate_table(rng, FORMATS[:6])
        font_pattern, size = rng.choice(JOURNAL_FONTS), rng.uniform(7.5, 10)
        path = subprocess.run(["fc-match", "-f", "%{file}", font_pattern], check=True, capture_output=True).stdout
        font, pitch = ImageFont.truetype(path.decode(), 4 * size), round(4 * size * rng.uniform(1.3, 1.9))
        image = Image.new("L", (1600, pitch * (len(rows) + 3)), 255)
        draw, colour, anchor = ImageDraw.Draw(image), rng.choice([0, 0, 70]), rng.choice(["ls", "rs", "ms"])
        for i, row in enumerate([header, *([label, *row] for label, row in zip(labels, rows, strict=True))]):
            for j, text in enumerate(row):
                draw.text((200 + 221 * j, pitch * (i + 2)), text, colour, font, anchor=anchor)
        yield (
            f"journal-{font_pattern.split()[0]}-{size:.1f}px",
            crop_to_content(image.reduce(4), 4),
            build_truth(header, labels, rows),
        )


def render_terminal(rng, count, scratch):
    """Yield NumPy and pandas output in xterm, in bitmap and outline fonts."""
    for index in range(count):
        kind = rng.choice(["numpy", "repr", "pandas", "describe"])
        values = np.random.default_rng(rng.getrandbits(32)).normal(5, 30, (rng.randint(3, 9), rng.randint(2, 5)))
        values = values.round(rng.randint(1, 3))
        if kind in ("numpy", "repr"):
            text = str(values) if kind == "numpy" else repr(values)
            lines = text.translate(str.maketrans("", "", "ary()[],")).splitlines()
            truth = {"cells": [line.split() for line in lines]}
        else:
            frame = pd.DataFrame(
                values, columns=[name.lower() for name in rng.sample(COLUMN_NAMES[:12], len(values.T))]
            )
            text = (frame if kind == "pandas" else frame.describe().drop(["25%", "50%", "75%"])).to_string()
            header, *rows = (line.split() for line in text.splitlines())
            rows = [[row[0] if kind == "pandas" else None, *row[1:]] for row in rows]
            truth = {"cells": [["", *[None] * len(header)], *rows], "header": ["", *header]}
        (scratch / "output.txt").write_text("\x1b[?25l\n" + "".join(f" {line}\n" for line in text.splitlines()))
        font = ["-fa", rng.choice(["DejaVu Sans Mono", "Liberation Mono", "Noto Sans Mono", "Hack"])]
        font += ["-fs", str(rng.randint(9, 13))]
        if index % 3 == 0:
            font = ["-fn", rng.choice(["fixed", "fixed", "7x13", "7x14", "8x13", "9x15", "10x20"])]
        foreground, background = rng.choice([("black", "white"), ("gray85", "gray12")])
        options = [*font, "-fg", foreground, "-bg", background, "-geometry", "150x45+0+0"]
        with start_program(["xterm", *options, "-e", f"cat {scratch}/output.txt; sleep 200"]):
            screenshot = capture_when_stable(None, lambda image: np.ptp(image.crop(TERMINAL_BOX)) > 100)
        yield f"terminal-{kind}", crop_to_content(screenshot.crop(TERMINAL_BOX), 6), truth
        capture_when_stable(None, lambda image: np.ptp(image.crop(TERMINAL_BOX)) < 100)


def render_heatmaps(rng, count, scratch):
    for _ in range(count):
        size, is_integer = rng.randint(3, 8), rng.random() < 0.5
        values = np.random.default_rng(rng.getrandbits(32)).uniform(-1, 1, (size, size))
        values = (200 * values**4).round() if is_integer else values.round(2)
        rows = [[f"{value:.{0 if is_integer else 2}f}" for value in row] for row in values]
        figure = Figure((rng.uniform(5, 7), rng.uniform(4, 5)), rng.choice([80, 100, 120]), layout="tight")
        axes = figure.subplots()
        heatmap = axes.imshow(values, cmap=rng.choice(["viridis", "Blues", "RdBu", "magma", "coolwarm"]))
        for (row, column), value in np.ndenumerate(values):
            colour = "black" if np.dot(heatmap.to_rgba(value)[:3], [0.3, 0.6, 0.1]) > 0.5 else "white"
            axes.text(column, row, rows[row][column], ha="center", va="center", color=colour)
        axes.set_xticks(range(size), [name[:4] for name in rng.sample(COLUMN_NAMES[:12], size)])
        axes.set_yticks(range(size), labels := rng.sample(ROW_LABELS, size))
        if rng.random() < 0.75:
            figure.colorbar(heatmap)
        figure.savefig(stored := io.BytesIO(), format="png")
        yield "heatmap", Image.open(stored), {"cells": [[None, *row] for row in rows], "labels": labels}


RENDERERS = {
    "calc": lambda *arguments: render_spreadsheet("calc", *arguments),
    "gnumeric": lambda *arguments: render_spreadsheet("gnumeric", *arguments),
    "latex": render_latex,
    "journal": render_journal_tables,
    "xterm": render_terminal,
    "matplotlib": render_heatmaps,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("programs", nargs="*", choices=RENDERERS, default=list(RENDERERS))
    parser.add_argument("--count", type=int, default=16, help="tables per program, and per font in LaTeX")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    truth_path = options.directory / "truth.json"
    truths = json.loads(truth_path.read_text("utf-8")) if truth_path.exists() else {}
    for program in options.programs:
        rng = random.Random(f"{program} {options.seed}")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            for index, (name, image, truth) in enumerate(RENDERERS[program](rng, options.count, Path(scratch))):
                file_name = f"{name}-{index:02}.png"
                image.save(options.directory / file_name)
                truths[file_name] = truth
        truth_path.write_text(json.dumps(truths), "utf-8")


if __name__ == "__main__":
    main()

import json
import subprocess
import sys

import pytest

from gaussmix.cli import main
from gaussmix.digits.labels import MISSING_TESSERACT_NOTE

CHARACTERS = {digit: digit for digit in "0123456789"} | {"dot": ".", "bar": "-"}


@pytest.fixture
def run_command(capsys, monkeypatch, tmp_path, draw_table):
    monkeypatch.chdir(tmp_path)
    draw_table([["Cost", "Rate"], ["(1,200.50)", "12%"], ["7", ""]], grid="#ccc").save("table.png")

    def run_command(command):
        status = main(command.split())
        return status, *capsys.readouterr()

    return run_command


def test_output_formats(run_command, without_tesseract):
    assert run_command("read table.png") == (
        0,
        "?\t?\n(1,200.50)\t12%\n7\t\n",
        f"table.png: {MISSING_TESSERACT_NOTE}\ntable.png: 2 cells rejected as text or unclear.\n",
    )
    assert run_command("read table.png --csv")[1] == '?,?\n"(1,200.50)",12%\n7,\n'
    assert run_command("read table.png --csv --numbers")[1] == "?,?\n-1200.5,0.12\n7,\n"
    assert json.loads(run_command("read ./table.png --json")[1]) == {
        "table.png": [[None, None], ["(1,200.50)", "12%"], ["7", ""]]
    }
    details = json.loads(run_command("read table.png --details")[1])["table.png"]
    assert (details["numbers"][2], details["confidence"][0], details["boxes"][2][1]) == ([7, None], [0, 0], None)


def test_header_and_labels_are_written_as_text(run_command, draw_table, with_tesseract):
    rows = [["Name", "=Total"], ["@home", "-1.5"], ["North", "2"]]
    draw_table(rows, size=18).save("labels.png")
    assert run_command("read labels.png --csv --numbers") == (0, "Name,'=Total\n'@home,-1.5\nNorth,2\n", "")
    details = json.loads(run_command("read labels.png --details")[1])["labels.png"]
    assert (details["header"], details["row_labels"]) == (["Name", "=Total"], ["", "@home", "North"])


def test_wildcards_are_expanded(run_command, draw_table):
    draw_table([["5"]]).save("second.png")
    assert list(json.loads(run_command("read *.png --json")[1])) == ["second.png", "table.png"]


def test_reading_does_not_import_scikit_learn(run_command):
    code = "import sys, gaussmix.cli as c; sys.exit(c.main(['read', 'table.png']) or 'sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode == 0


def test_unreadable_images_are_reported_and_the_rest_are_read(run_command, draw_table, tmp_path):
    (tmp_path / "damaged.png").write_text("?")
    (tmp_path / "other").mkdir()
    draw_table([["words"]]).save("other/table.png")
    status, stdout, stderr = run_command("read damaged.png absent.png table.png other --json")
    assert status == 1
    assert {name: len(rows) for name, rows in json.loads(stdout).items()} == {"table.png": 3, "other/table.png": 0}
    assert all(
        message in stderr for message in ("damaged.png is damaged", "absent.png: No such file", "no numbers found")
    )


def test_training_on_glyph_directories(run_command, draw_glyph, draw_table, tmp_path):
    (tmp_path / "unlabelled").mkdir()
    for name, character in CHARACTERS.items():
        (directory := tmp_path / "glyphs" / name).mkdir(parents=True)
        for face in ("DejaVuSans", "DejaVuSansMono", "STIXGeneral", "cmss10"):
            draw_glyph(character, face).save(directory / f"{face}.png")
        for metadata_file in (
            directory / ".DS_Store",
            directory / "._1.png",
            directory.parent / "notes.txt",
            tmp_path / "unlabelled/Thumbs.db",
        ):
            metadata_file.write_bytes(b"\0")
        draw_glyph(character, "DejaVuSerif").save(f"unlabelled/{name}.png")
    assert run_command("train-reader glyphs -o mine.npz --lines 1500")[0] == 0
    labels = json.loads(run_command("read --glyphs unlabelled --model mine.npz --json")[1])
    assert labels == {f"{name}.png": character for name, character in CHARACTERS.items()}
    draw_table([["-30.5", "64"], ["12", "7.89"]], size=20).save("plain.png")
    assert run_command("read plain.png --model mine.npz")[1] == "-30.5\t64\n12\t7.89\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train-reader table.png -o out.npz", "cannot be read as a font"),
        ("train-reader . -o out.npz", "no images of 0, 1"),
        ("train-reader absent.ttf -o out.npz", "No such file"),
        ("train-reader table.png -o table.png", "would replace the input"),
        ("train-reader table.png -o out.npz --lines 9", "--lines must be from 500"),
        ("read table.png --model table.png", "is not a model"),
    ],
)
def test_invalid_arguments(run_command, tmp_path, command, message):
    status, stdout, stderr = run_command(command)
    assert (status, stdout) == (1, "")
    assert message in stderr
    assert not (tmp_path / "out.npz").exists()


def test_a_file_name_stays_text(run_command, draw_glyph):
    draw_glyph("5").save("=1+1.png")
    assert run_command("read --glyphs =1+1.png")[1] == "./=1+1.png\t5\n"

"""Rebuild the shipped reader model from openly licensed fonts, as Debian 12 packages them.

sudo apt-get install $(python scripts/build_reader_model.py --packages)
python scripts/build_reader_model.py
"""

import argparse
from pathlib import Path

# Family: its Debian package, and its files under /usr/share.
FAMILIES = {
    "Andika": ("fonts-sil-andika", "fonts/truetype/andika/Andika-{Regular,Bold}.ttf"),
    "Anonymous Pro": ("fonts-anonymous-pro", "fonts/truetype/anonymous-pro/Anonymous Pro{, B}.ttf"),
    "B612": ("fonts-b612", "fonts/opentype/b612/B612-{Regular}.otf"),
    "Cabin": ("fonts-cabin", "fonts/opentype/cabin/Cabin-{Regular,Bold,Italic}.otf"),
    "Caladea": ("fonts-crosextra-caladea", "fonts/truetype/crosextra/Caladea-{Regular,Bold,Italic}.ttf"),
    "Cantarell": ("fonts-cantarell", "fonts/opentype/cantarell/Cantarell-{Regular,Bold}.otf"),
    "Carlito": ("fonts-crosextra-carlito", "fonts/truetype/crosextra/Carlito-{Regular,Bold,Italic}.ttf"),
    "Charis SIL": ("fonts-sil-charis", "fonts/truetype/charis/CharisSIL-{Regular,Bold,Italic}.ttf"),
    "Clear Sans": ("fonts-clear-sans", "fonts/truetype/clear-sans/ClearSans-{Regular,Bold,Light}.ttf"),
    "Comic Neue": ("fonts-comic-neue", "fonts/opentype/comic-neue/ComicNeue-{Bold}.otf"),
    "Courier Prime": ("fonts-courier-prime", "fonts/opentype/courier-prime/Courier Prime{, Bold, Code}.otf"),
    "DejaVu Sans": ("fonts-dejavu-core", "fonts/truetype/dejavu/DejaVuSans{,-Bold}.ttf"),
    "DejaVu Sans Mono": ("fonts-dejavu-core", "fonts/truetype/dejavu/DejaVuSansMono{,-Bold}.ttf"),
    "DejaVu Serif": ("fonts-dejavu-core", "fonts/truetype/dejavu/DejaVuSerif{,-Bold}.ttf"),
    "Fira Code": ("fonts-firacode", "fonts/truetype/firacode/FiraCode-{Regular,Bold}.ttf"),
    "FreeMono": ("fonts-freefont-ttf", "fonts/truetype/freefont/FreeMono{,Bold}.ttf"),
    "Go": ("fonts-go", "fonts/fonts-go/Go-{Regular,Bold,Mono,Mono-Bold}.ttf"),
    "Hack": ("fonts-hack", "fonts/truetype/hack/Hack-{Regular,Bold}.ttf"),
    "Inconsolata": ("fonts-inconsolata", "fonts/truetype/inconsolata/{Inconsolata}.otf"),
    "Inter": ("fonts-inter", "fonts/opentype/inter/Inter-{Regular,Bold,Italic}.otf"),
    "JetBrains Mono": ("fonts-jetbrains-mono", "fonts/truetype/jetbrains-mono/JetBrainsMono-{Regular,Bold}.ttf"),
    "Karla": ("fonts-karla", "fonts/truetype/karla/Karla-{Regular,Bold}.otf"),
    "Latin Modern": (
        "fonts-lmodern",
        "texmf/fonts/opentype/public/lm/lm{roman10-regular,roman8-regular,roman12-regular,roman10-bold,sans10-regular,mono10-regular}.otf",
    ),
    "Lato": ("fonts-lato", "fonts/truetype/lato/Lato-{Regular,Bold}.ttf"),
    "League Mono": ("fonts-league-mono", "fonts/opentype/league-mono/LeagueMono-{Regular,Bold}.otf"),
    "Liberation Mono": ("fonts-liberation2", "fonts/truetype/liberation2/LiberationMono-{Regular,Bold}.ttf"),
    "Liberation Sans": ("fonts-liberation2", "fonts/truetype/liberation2/LiberationSans-{Regular,Bold,Italic}.ttf"),
    "Liberation Serif": ("fonts-liberation2", "fonts/truetype/liberation2/LiberationSerif-{Regular,Bold,Italic}.ttf"),
    "Linux Libertine": (
        "fonts-linuxlibertine",
        "fonts/opentype/linux-libertine/Lin{Libertine_R,Libertine_RB,Biolinum_R}.otf",
    ),
    "Manrope": ("fonts-manrope", "fonts/truetype/manrope/Manrope-{Regular,Bold}.ttf"),
    "Misc Fixed": ("xfonts-base", "fonts/X11/misc/{6x13,7x14,8x13,9x15,10x20}.pcf.gz"),
    "Mononoki": ("fonts-mononoki", "fonts/truetype/mononoki/mononoki-{Regular,Bold}.ttf"),
    "Noto Sans": ("fonts-noto-core", "fonts/truetype/noto/NotoSans-{Regular,Bold}.ttf"),
    "Noto Sans Mono": ("fonts-noto-mono", "fonts/truetype/noto/NotoSansMono-{Regular,Bold}.ttf"),
    "Noto Serif": ("fonts-noto-core", "fonts/truetype/noto/NotoSerif-{Regular,Bold}.ttf"),
    "Open Sans": ("fonts-open-sans", "fonts/truetype/open-sans/OpenSans-{Regular,Bold,Italic}.ttf"),
    "Oxygen": ("fonts-oxygen", "fonts/truetype/oxygen/Oxygen{-Sans,-Sans-Bold,Mono-Regular}.ttf"),
    "PT Mono": ("fonts-paratype", "fonts/truetype/paratype/PTM{55,75}F.ttf"),
    "PT Sans": ("fonts-paratype", "fonts/truetype/paratype/PT{S55,S75,S56,N57}F.ttf"),
    "PT Serif": ("fonts-paratype", "fonts/truetype/paratype/PTF{55,75}F.ttf"),
    "Quicksand": ("fonts-quicksand", "fonts/truetype/quicksand/Quicksand-{Regular,Medium}.ttf"),
    "Roboto": (
        "fonts-roboto-unhinted",
        "fonts/truetype/roboto/unhinted/RobotoTTF/Roboto-{Regular,Bold,Italic,Light}.ttf",
    ),
    "Roboto Slab": ("fonts-roboto-slab", "fonts/opentype/roboto/slab/RobotoSlab-{Regular,Bold}.otf"),
    "Sora": ("fonts-sora", "fonts/opentype/sora/Sora-{Regular,Bold}.otf"),
    "TeX Gyre Adventor": ("fonts-texgyre", "texmf/fonts/opentype/public/tex-gyre/texgyreadventor-{regular}.otf"),
    "TeX Gyre Bonum": ("fonts-texgyre", "texmf/fonts/opentype/public/tex-gyre/texgyrebonum-{regular}.otf"),
    "TeX Gyre Heros": (
        "fonts-texgyre",
        "texmf/fonts/opentype/public/tex-gyre/texgyreheros{-regular,-bold,cn-regular}.otf",
    ),
    "TeX Gyre Pagella": ("fonts-texgyre", "texmf/fonts/opentype/public/tex-gyre/texgyrepagella-{regular,bold}.otf"),
    "TeX Gyre Schola": ("fonts-texgyre", "texmf/fonts/opentype/public/tex-gyre/texgyreschola-{regular,bold}.otf"),
    "TeX Gyre Termes": ("fonts-texgyre", "texmf/fonts/opentype/public/tex-gyre/texgyretermes-{regular,bold}.otf"),
    "Wine Tahoma": ("fonts-wine", "wine/fonts/tahoma{,bd}.ttf"),
}
LINE_COUNT = 200_000


def list_font_files(families):
    files = []
    for family in families:
        prefix, styles, suffix = FAMILIES[family][1].replace("}", "{").split("{")
        files += [Path("/usr/share", prefix + style + suffix) for style in styles.split(",")]
    return files


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--packages", action="store_true", help="print the Debian packages needed, and exit")
    parser.add_argument("--output", type=Path, help="the model file to write (default: the shipped one)")
    options = parser.parse_args()
    if options.packages:
        print(*sorted({package for package, _ in FAMILIES.values()}))
        return
    from gaussmix.digits import train
    from gaussmix.digits.model import DEFAULT_MODEL_PATH

    train(list_font_files(FAMILIES), n_lines=LINE_COUNT, progress=print).save(options.output or DEFAULT_MODEL_PATH)


if __name__ == "__main__":
    main()

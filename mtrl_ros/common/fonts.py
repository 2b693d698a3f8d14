"""Text in pictures, with a fallback to the installed fonts for each missing glyph."""

import importlib.util
import itertools
import logging
import os
from functools import cache
from pathlib import Path

from PIL import ImageDraw, ImageFont

_log = logging.getLogger(__name__)

_FONT_SUFFIXES = ".ttf", ".otf", ".ttc"
_PROBE_SIZE_PX = 16  # large enough that no glyph equals the missing-glyph box
_NONCHARACTER = "\uffff"  # no font has a glyph for it
_LINE_HEIGHT, _ASCENT = 1.3, 1.0  # in font sizes

_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def can_render(text: str) -> bool:
    """Return whether the installed fonts have a glyph for every character of `text`."""
    return all(map(_find_font_path, text))


def measure_text(text: str, size_px: int) -> tuple[float, float]:
    """Return the width and height, in pixels, of `text` at the font size `size_px`."""
    lines = text.split("\n")
    width_px = max(_measure_width(_split_runs(line, size_px)) for line in lines)
    return width_px, len(lines) * size_px * _LINE_HEIGHT


def draw_text(
    draw: ImageDraw.ImageDraw,
    position: tuple[float, float],
    text: str,
    colour: str,
    size_px: int,
    *,
    centred: bool = False,
    halo_px: int = 0,
) -> None:
    """Draw text. A character that no installed font has is written as its code point, [U+5BA2].

    Args:
        draw: The image to draw on.
        position: The top left corner in pixels or, if `centred`, the centre.
        text: One or more lines.
        colour: The colour of the glyphs.
        size_px: The font size.
        centred: Whether each line is centred on `position`.
        halo_px: The width of a white outline round the glyphs.
    """
    top = position[1] - centred * measure_text(text, size_px)[1] / 2
    for line_index, line in enumerate(text.split("\n")):
        runs = _split_runs(line, size_px)
        x = position[0] - centred * _measure_width(runs) / 2
        baseline = top + (line_index * _LINE_HEIGHT + _ASCENT) * size_px
        for run, font in runs:
            draw.text(
                (x, baseline), run, colour, font, "ls", stroke_width=halo_px, stroke_fill="white"
            )
            x += font.getlength(run)


def load_default_font(size_px: int) -> _Font:
    """Return DejaVu Sans at `size_px`, or Pillow's own font where that is not installed."""
    return _load_font(_list_font_paths()[0], size_px) or ImageFont.load_default(size_px)


def _split_runs(line: str, size_px: int) -> list[tuple[str, _Font]]:
    """Split `line` into the longest substrings that share a font."""
    runs: list[tuple[str, _Font]] = []
    for path, characters in itertools.groupby(line, _find_font_path):
        if path and (font := _load_font(path, size_px)):
            runs.append(("".join(characters), font))
        else:
            escaped = (c if c.isascii() else f"[U+{ord(c):04X}]" for c in characters)
            runs.append(("".join(escaped), load_default_font(size_px)))
    return runs


def _measure_width(runs: list[tuple[str, _Font]]) -> float:
    return sum(font.getlength(run) for run, font in runs)


@cache
def _find_font_path(character: str) -> Path | None:
    """Return the first font file that has a glyph for `character`."""
    if character.isascii():
        return _list_font_paths()[0]
    for path in _list_font_paths():
        font = _load_font(path, _PROBE_SIZE_PX)
        if font and _rasterise(font, character) != _rasterise(font, _NONCHARACTER):
            return path
    _warn_of_missing_font()
    return None


def _rasterise(font: ImageFont.FreeTypeFont, character: str) -> tuple[object, bytes]:
    return font.getbbox(character), bytes(font.getmask(character))


@cache
def _warn_of_missing_font() -> None:
    _log.warning(
        "no installed font has all characters of a name, so pictures show their code points; "
        "install one, such as fonts-noto-cjk for Chinese, Japanese and Korean"
    )


def _load_font(path: Path, size_px: int) -> ImageFont.FreeTypeFont | None:
    try:
        # Pillow also searches the system's directories for the file name.
        return ImageFont.truetype(str(path), size_px)
    except OSError:  # absent, corrupt, or a bitmap font without that size
        return None


@cache
def _list_font_paths() -> list[Path]:
    """Return Matplotlib's DejaVu Sans, then the installed fonts, regular ones first."""
    # Importing Matplotlib would take a second.
    spec = importlib.util.find_spec("matplotlib")
    package_directory = Path(spec.origin).parent if spec and spec.origin else Path()
    data_directories = [
        os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share",
        *(os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(":"),
    ]
    directories = [Path.home() / ".fonts", *(Path(path, "fonts") for path in data_directories)]
    paths = [
        path
        for directory in directories
        for path in directory.rglob("*")
        if path.suffix.lower() in _FONT_SUFFIXES and "LastResort" not in path.name  # only boxes
    ]
    paths.sort(key=lambda path: ("regular" not in path.name.lower(), path))
    return [package_directory / "mpl-data/fonts/ttf/DejaVuSans.ttf", *paths]

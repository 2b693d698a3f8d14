"""Pictures never show a missing glyph as a box."""

from pathlib import Path

import matplotlib as mpl
import pytest
from PIL import Image, ImageDraw

from mtrl_ros.common import fonts

# Matplotlib's DejaVu Sans lacks this letter, and its STIX font has it.
FALLBACK_LETTER = "\N{SCRIPT SMALL G}"


@pytest.fixture(autouse=True)
def font_directory(tmp_path, monkeypatch):
    """The only directory that is searched for fonts."""
    for variable in ("HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS"):
        monkeypatch.setenv(variable, str(tmp_path))
    (directory := tmp_path / "fonts").mkdir()
    clear_caches()
    yield directory
    clear_caches()


def clear_caches():
    fonts._list_font_paths.cache_clear()
    fonts._find_font_path.cache_clear()


def render_text(text):
    image = Image.new("L", (400, 40), "white")
    fonts.draw_text(ImageDraw.Draw(image), (5, 5), text, "black", 16)
    return image.tobytes()


def test_missing_glyph_is_drawn_as_its_code_point():
    assert fonts.can_render("Küche Işık Кухня")
    assert not fonts.can_render("客厅")
    assert render_text("客厅") == render_text("[U+5BA2][U+5385]") != render_text("卧室")


def test_installed_font_supplies_a_missing_glyph(font_directory):
    assert not fonts.can_render(FALLBACK_LETTER)
    escaped = render_text(FALLBACK_LETTER)
    (font_directory / "corrupt.ttf").write_bytes(b"not a font")
    font_path = Path(mpl.get_data_path(), "fonts/ttf/STIXGeneral.ttf")
    if not font_path.exists():
        pytest.skip("this Matplotlib is packaged without its fonts")
    (font_directory / font_path.name).symlink_to(font_path)
    clear_caches()
    assert fonts.can_render(FALLBACK_LETTER)
    assert render_text(FALLBACK_LETTER) not in (escaped, render_text(""))

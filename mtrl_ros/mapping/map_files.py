"""Reads Nav2's map files, keepout masks and speed masks."""

import warnings
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import (
    MAX_PATH_LENGTH,
    add_error_context,
    parse_line,
    parse_number,
    quote_value,
    read_yaml,
    validate_mapping,
)
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import (
    FREE,
    MAX_PIXELS,
    OCCUPIED,
    UNKNOWN,
    Cells,
    OccupancyMap,
    check_pixel_count,
    parse_origin,
    parse_resolution,
)

# Some map savers write a free threshold with which their own "unknown" grey, 205, would load as
# free.
_FREE_THRESH_CAP = 0.196
_GREYS = np.arange(256)
_NEGATE = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


def load_map(path: str | Path) -> OccupancyMap:
    """Read the Nav2 map YAML file at `path` and its image. Raises `MtrlError` if invalid."""
    with add_error_context(path):
        floor_map = _read_map_file(Path(path), _build_trinary_table)
        floor_map.check_floor()
        return floor_map


def load_keepout(path: str | Path) -> OccupancyMap:
    """Read the Nav2 keepout mask at `path`. The robot must stay off its OCCUPIED cells."""
    with add_error_context(path):
        return _read_map_file(Path(path), _build_trinary_table)


def load_speed_mask(path: str | Path) -> OccupancyMap:
    """Read the Nav2 speed mask at `path`. Cells are 0 to 100 or UNKNOWN, as in Nav2's server."""
    with add_error_context(path):
        return _read_map_file(Path(path), _build_percentage_table)


def _read_map_file(
    path: Path, build_table: Callable[[str, Floats, float, float], Cells]
) -> OccupancyMap:
    if path.suffix.lower() in (".pgm", ".png", ".bmp"):
        raise MtrlError("this is an image; give the map's YAML file")
    required = ("image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh")
    metadata = validate_mapping(read_yaml(path), required, None)
    resolution_m, origin = (
        parse_resolution(metadata["resolution"]),
        parse_origin(metadata["origin"]),
    )
    lookup_table = build_table(*_parse_thresholds(metadata))
    image = _find_image(path.parent, metadata["image"])
    with add_error_context(f"image {image}"):
        grey, opaque = _read_image(image)
    cells = lookup_table[grey]
    cells[~opaque] = UNKNOWN
    return OccupancyMap(cells[::-1].copy(), resolution_m, origin)


def _parse_thresholds(metadata: dict[str, Any]) -> tuple[str, Floats, float, float]:
    """Return the mode, the occupancy of each of 256 greys, and the free and occupied thresholds."""
    mode, negate = metadata.get("mode") or "trinary", metadata["negate"]
    if not isinstance(mode, str) or mode.lower() not in ("trinary", "scale", "raw"):
        raise MtrlError(f"mode must be trinary, scale or raw, not {quote_value(mode)}")
    if not isinstance(negate, str) or negate.lower() not in _NEGATE:
        raise MtrlError(f"negate must be 0, 1, true or false, not {quote_value(negate)}")
    occupied = parse_number(metadata["occupied_thresh"], "occupied_thresh", 0, 1)
    free = parse_number(metadata["free_thresh"], "free_thresh", 0, occupied)
    occupancy = (_GREYS if _NEGATE[negate.lower()] else 255 - _GREYS) / 255
    return mode.lower(), occupancy, free, occupied


def _build_trinary_table(mode: str, occupancy: Floats, free: float, occupied: float) -> Cells:
    """Return FREE, OCCUPIED or UNKNOWN for each grey level."""
    if mode == "raw":
        return OccupancyMap.from_occupancy(_GREYS[None], 1.0, Pose()).cells[0]
    lookup_table = np.full(256, UNKNOWN, np.int8)
    lookup_table[occupancy >= occupied] = OCCUPIED
    lookup_table[occupancy <= min(free, _FREE_THRESH_CAP)] = FREE
    return lookup_table


def _build_percentage_table(mode: str, occupancy: Floats, free: float, occupied: float) -> Cells:
    if mode == "raw":
        return np.where(_GREYS <= OCCUPIED, _GREYS, UNKNOWN).astype(np.int8)
    if mode == "scale":
        return np.rint(np.interp(occupancy, (free, occupied), (FREE, OCCUPIED))).astype(np.int8)
    return _build_trinary_table(mode, occupancy, free, occupied)


def _find_image(directory: Path, name: object) -> Path:
    # A copied map often still has the absolute path from the computer that saved it.
    recorded_path = PureWindowsPath(parse_line(name, "image", MAX_PATH_LENGTH))
    for image in (directory / recorded_path.as_posix(), directory / recorded_path.name):
        if image.is_file():
            return image
    raise MtrlError(f"its image {name} does not exist")


def _read_image(path: Path) -> tuple[NDArray[np.uint8], Mask]:
    """Return each pixel's grey level, and whether it is fully opaque."""
    Image.preinit()  # registers the formats below; otherwise Pillow imports all its plugins
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=("PPM", "PNG", "BMP", "JPEG")) as image:
                check_pixel_count(image.height, image.width)
                return _convert_to_grey(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise MtrlError(f"it has more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise MtrlError("it is not a PGM, PNG, BMP or JPEG image") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise MtrlError(f"it is cut off or unreadable ({error})") from error


def _convert_to_grey(image: Image.Image) -> tuple[NDArray[np.uint8], Mask]:
    grey = np.empty((image.height, image.width), np.uint8)
    opaque = np.ones(grey.shape, bool)
    # Convert in bands, as RGBA takes four times the memory.
    band_rows = max(1, 1_000_000 // image.width)
    for top in range(0, image.height, band_rows):
        rows = slice(top, min(top + band_rows, image.height))
        part = image.crop((0, top, image.width, rows.stop))
        if part.mode.startswith("I"):  # 16 bits, which Pillow would clip instead of scaling.
            grey[rows] = np.rint(np.asarray(part) / 257)
        elif part.mode == "L" and "transparency" not in part.info:
            grey[rows] = np.asarray(part)
        else:
            colour = part.convert("RGBA")
            grey[rows] = np.asarray(colour.convert("RGB").convert("L", (1 / 3, 1 / 3, 1 / 3, 0)))
            opaque[rows] = np.asarray(colour.getchannel("A")) == 255
    return grey, opaque

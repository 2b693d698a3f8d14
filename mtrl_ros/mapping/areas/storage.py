"""Stores an areas file with its sidecar files: a picture, a copy of the map, and backups."""

import itertools
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, write_atomically
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.areas.files import read_areas, write_areas
from mtrl_ros.mapping.areas.picture import draw_areas


def get_picture_path(file: Path) -> Path:
    """Return the path of the picture that belongs to the areas `file`."""
    return file.with_suffix(".picture.png")  # A plain .png may be the map's own image.


def get_map_path(file: Path) -> Path:
    """Return the path of the map copy that belongs to the areas `file`."""
    return file.with_suffix(".map.npz")


def load_saved_areas(file: Path) -> tuple[Area, ...]:
    """Return the areas in `file`, or an empty tuple if it is missing or empty."""
    with add_error_context(file):
        is_empty = not file.exists() or not file.stat().st_size
    return () if is_empty else read_areas(file)


def load_saved_map(file: Path) -> OccupancyMap | None:
    """Return the copy of the map that the areas in `file` were made on, or None if it has none.

    The copy is needed because a new SLAM run usually overwrites the original.
    """
    if not (path := get_map_path(file)).exists():
        return None
    try:
        with add_error_context(path), path.open("rb") as stream, np.load(stream) as arrays:
            origin = Pose(*arrays["origin"].tolist())
            return OccupancyMap(arrays["cells"], float(arrays["resolution_m"]), origin)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise MtrlError(f"{path}: this copy of the areas' map is damaged; delete it") from error


def save_areas(file: Path, areas: Sequence[Area], floor_map: OccupancyMap | None) -> Path | None:
    """Write `areas` to `file` and, if `floor_map` is given, the map copy and the picture.

    A file that already holds these areas is left unchanged, with its comments. A file with other
    content is backed up first. Returns the backup's path, or None.
    """
    backup = None
    if not (file.exists() and _are_equal(load_saved_areas(file), areas)):
        backup = _create_backup(file) if file.exists() and file.stat().st_size else None
        with add_error_context(file):
            # New areas must never lie beside the old map.
            get_map_path(file).unlink(missing_ok=True)
        write_areas(file, areas)
    if floor_map:
        cropped_map = floor_map.crop()
        with (
            write_atomically(get_map_path(file)) as temporary_path,
            temporary_path.open("wb") as stream,
        ):
            np.savez_compressed(stream, **vars(cropped_map))
        draw_areas(get_picture_path(file), floor_map, areas)
    return backup


def _are_equal(areas: Sequence[Area], others: Sequence[Area]) -> bool:
    return [area.to_json() for area in areas] == [area.to_json() for area in others]


def _create_backup(file: Path) -> Path:
    paths = (file.with_suffix(f".backup_{number}{file.suffix}") for number in itertools.count(1))
    backup = next(path for path in paths if not path.exists())
    for source, target in ((file, backup), (get_map_path(file), get_map_path(backup))):
        if source.exists():
            with write_atomically(target) as temporary_path:
                shutil.copyfile(source, temporary_path)
    return backup
